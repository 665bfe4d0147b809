/* Byte pair encoding of one word: the pair of lowest rank is merged, leftmost first, until none is
 * left that has a rank. */
#ifndef USP_READERS_TOKENIZERS_BPE_MERGE_H
#define USP_READERS_TOKENIZERS_BPE_MERGE_H

#include "src/core/buffer.h"

/* Ids and ranks are below this, so that two ids and a rank fit 64 bits. */
#define USP_BPE_BITS 21
#define USP_BPE_LIMIT ((1 << USP_BPE_BITS) - 1)

typedef struct usp_merge {
    int32_t left, right, merged;
} usp_merge;

/* Zeros for a table that is read at random, in huge pages if the system gives them: otherwise
 * nearly every look-up misses the TLB. `*memory` is for free(). NULL when out of memory. */
void *usp_bpe_table_new(size_t size, void **memory);

/* A cuckoo table: a pair is in one of two slots, so looking it up takes no branch. */
typedef struct usp_merges {
    uint64_t *slots; /* left, right and rank; all ones if empty */
    void *memory;
    uint64_t factors[2];
    int shift;
    int32_t *merged; /* by rank */
} usp_merges;

/* A merge's rank is its index; of two for one pair, the later counts. False when out of memory.
 * Clear it in either case. */
bool usp_merges_build(usp_merges *merges, const usp_merge *list, size_t count);
void usp_merges_clear(usp_merges *merges);

/* Merges `*count` ids in place, in O(n log n) time and 5n bytes of `room`. False when out of
 * memory. */
bool usp_merges_apply(const usp_merges *merges, int32_t *ids, size_t *count, usp_buffer *room);

#endif
