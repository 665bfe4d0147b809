/* A perfect hash of a vocabulary's short words. A look-up is one probe with no branch, so known
 * and unknown words cost the same and nothing is mispredicted. */
#ifndef USP_READERS_TOKENIZERS_SHORT_WORDS_H
#define USP_READERS_TOKENIZERS_SHORT_WORDS_H

#include <string.h>

#include "readers/tokenizers/word_table.h"

#define USP_SHORT_WORD 12 /* bytes */

/* In place of an id: some longer words begin like this one, so ask the whole table. */
#define USP_LONG_WORD INT32_MIN

/* A word padded with NULs. A longer one keeps 11 bytes and ends in 0xFF, and a line end, which
 * counts as length 0, is 0xFF alone. Text holds neither byte. */
typedef struct usp_short_word {
    uint64_t head;
    uint32_t tail;
    int32_t id;
} usp_short_word;

typedef struct usp_short_words {
    usp_short_word *slots;
    uint32_t *pilots;  /* per bucket: the number that sends its words to free slots */
    uint64_t seeds[2]; /* odd */
    unsigned slot_shift, bucket_shift;
} usp_short_words;

/* False when out of memory. Clear it in either case. */
bool usp_short_words_build(usp_short_words *index, const usp_word_table *table, int32_t line_end);
void usp_short_words_clear(usp_short_words *index);

/* By length, where USP_SHORT_WORD + 1 stands for all above: a key is (bytes & keep) | set. */
extern const struct usp_key_mask {
    usp_short_word keep, set;
} usp_key_masks[USP_SHORT_WORD + 2];

/* Reads USP_SHORT_WORD bytes, whatever `size` is. */
static inline usp_short_word usp_short_word_load(const uint8_t *word, size_t size)
{
    const struct usp_key_mask *mask =
        &usp_key_masks[size > USP_SHORT_WORD ? USP_SHORT_WORD + 1 : size];
    usp_short_word key = { 0 };
    memcpy(&key.head, word, sizeof key.head);
    memcpy(&key.tail, word + sizeof key.head, sizeof key.tail);
    key.head = (key.head & mask->keep.head) | mask->set.head;
    key.tail = (key.tail & mask->keep.tail) | mask->set.tail;
    return key;
}

static inline uint64_t usp_short_word_hash(const usp_short_words *index, usp_short_word key)
{
    return key.head * index->seeds[0] + key.tail * index->seeds[1];
}

static inline size_t usp_short_word_slot(const usp_short_words *index, uint64_t hash,
                                         uint32_t pilot)
{
    return (size_t)(hash * pilot >> index->slot_shift);
}

/* The one slot that may hold the key. */
static inline const usp_short_word *usp_short_words_probe(const usp_short_words *index,
                                                          usp_short_word key)
{
    uint64_t hash = usp_short_word_hash(index, key);
    return &index->slots[usp_short_word_slot(index, hash,
                                             index->pilots[hash >> index->bucket_shift])];
}

static inline int32_t usp_short_word_id(const usp_short_word *slot, usp_short_word key,
                                        int32_t unknown)
{
    int32_t id = slot->id;
    __asm__("" : "+r"(id)); /* loaded in any case, so that the choice below is not a branch */
    return ((slot->head ^ key.head) | (slot->tail ^ key.tail)) ? unknown : id;
}

/* The id, `unknown` or USP_LONG_WORD. */
static inline int32_t usp_short_words_find(const usp_short_words *index, const uint8_t *word,
                                           size_t size, int32_t unknown)
{
    usp_short_word key = usp_short_word_load(word, size);
    return usp_short_word_id(usp_short_words_probe(index, key), key, unknown);
}

#endif
