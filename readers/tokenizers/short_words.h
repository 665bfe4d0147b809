/* A perfect hash of a vocabulary's short words. A look-up is one probe with no branch, so known
 * and unknown words cost the same and nothing is mispredicted. */
#ifndef USP_READERS_TOKENIZERS_SHORT_WORDS_H
#define USP_READERS_TOKENIZERS_SHORT_WORDS_H

#include <string.h>

#include "readers/tokenizers/word_table.h"

#define USP_SHORT_WORD 12 /* bytes */

/* The word is padded with NULs, which text never holds. */
typedef struct usp_short_word {
    uint64_t head;
    uint32_t tail;
    int32_t id;
} usp_short_word;

typedef struct usp_short_words {
    usp_short_word *slots;
    uint32_t *pilots; /* per bucket: the number that sends its words to free slots */
    uint64_t seeds[2];
    unsigned slot_shift, bucket_shift;
} usp_short_words;

/* False when out of memory. Clear it in either case. */
bool usp_short_words_build(usp_short_words *index, const usp_word_table *table);
void usp_short_words_clear(usp_short_words *index);

/* Reads USP_SHORT_WORD bytes, whatever `size` is. */
static inline usp_short_word usp_short_word_load(const uint8_t *word, size_t size)
{
#define USP_BYTES(n) ((UINT64_C(1) << 8 * (n)) - 1)
    static const uint64_t heads[] = { 0,
                                      USP_BYTES(1),
                                      USP_BYTES(2),
                                      USP_BYTES(3),
                                      USP_BYTES(4),
                                      USP_BYTES(5),
                                      USP_BYTES(6),
                                      USP_BYTES(7),
                                      UINT64_MAX,
                                      UINT64_MAX,
                                      UINT64_MAX,
                                      UINT64_MAX,
                                      UINT64_MAX };
    static const uint32_t tails[] = {
        [9] = USP_BYTES(1), USP_BYTES(2), USP_BYTES(3), USP_BYTES(4)
    };
#undef USP_BYTES
    usp_short_word key = { 0 };
    memcpy(&key.head, word, sizeof key.head);
    memcpy(&key.tail, word + sizeof key.head, sizeof key.tail);
    key.head &= heads[size];
    key.tail &= tails[size];
    return key;
}

static inline uint64_t usp_short_word_hash(const usp_short_words *index, usp_short_word key)
{
    __uint128_t product = (__uint128_t)(key.head ^ index->seeds[0]) * (key.tail ^ index->seeds[1]);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline size_t usp_short_word_slot(const usp_short_words *index, uint64_t hash,
                                         uint32_t pilot)
{
    return (size_t)(((hash ^ pilot) * UINT64_C(0x9E3779B97F4A7C15)) >> index->slot_shift);
}

/* The id of a word of 1 to USP_SHORT_WORD bytes, or `unknown`. */
static inline int32_t usp_short_words_find(const usp_short_words *index, const uint8_t *word,
                                           size_t size, int32_t unknown)
{
    usp_short_word key = usp_short_word_load(word, size);
    uint64_t hash = usp_short_word_hash(index, key);
    const usp_short_word *slot =
        &index->slots[usp_short_word_slot(index, hash, index->pilots[hash >> index->bucket_shift])];
    int32_t id = slot->id;
    __asm__("" : "+r"(id)); /* loaded in any case, so that the choice below is not a branch */
    return ((slot->head ^ key.head) | (slot->tail ^ key.tail)) ? unknown : id;
}

#endif
