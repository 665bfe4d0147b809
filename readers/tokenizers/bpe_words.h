/* The ids of words, through one thread's cache of a fixed size. */
#ifndef USP_READERS_TOKENIZERS_BPE_WORDS_H
#define USP_READERS_TOKENIZERS_BPE_WORDS_H

#include "readers/tokenizers/vocab.h"

typedef struct usp_bpe_words {
    const usp_vocab *vocab;
    void *memory;
    struct usp_word_entry *entries;
    uint8_t *ring;
    uint64_t ring_used; /* ever */
    usp_buffer room;    /* for merging a long word */
} usp_bpe_words;

/* False when out of memory. Clear it in either case. */
bool usp_bpe_words_init(usp_bpe_words *words, const usp_vocab *vocab);
void usp_bpe_words_clear(usp_bpe_words *words);

/* Stores the ids of 1 to USP_SPLIT_ROOM words, which start at `at` and follow one another, and
 * returns their end, or NULL when out of memory. The text and `ids` lie in usp_buffers, with an id
 * for each byte.
 */
int32_t *usp_bpe_words_encode(usp_bpe_words *words, const uint8_t *text, size_t at,
                              const uint32_t *ends, size_t count, int32_t *ids);

#endif
