#include "readers/tokenizers/short_words.h"

#include <stdlib.h>

#include "src/core/random.h"

enum { MOST_PILOTS = 1 << 14, LARGEST_BUCKET = 64 };

#define BYTES(n) (UINT64_MAX >> (64 - 8 * (n)))

_Alignas(64) const struct usp_key_mask usp_key_masks[] = {
    { .set.head = 0xFF },
    { .keep.head = BYTES(1) },
    { .keep.head = BYTES(2) },
    { .keep.head = BYTES(3) },
    { .keep.head = BYTES(4) },
    { .keep.head = BYTES(5) },
    { .keep.head = BYTES(6) },
    { .keep.head = BYTES(7) },
    { .keep.head = BYTES(8) },
    { .keep.head = BYTES(8), .keep.tail = BYTES(1) },
    { .keep.head = BYTES(8), .keep.tail = BYTES(2) },
    { .keep.head = BYTES(8), .keep.tail = BYTES(3) },
    { .keep.head = BYTES(8), .keep.tail = BYTES(4) },
    { .keep.head = BYTES(8), .keep.tail = BYTES(3), .set.tail = 0xFF000000 },
};

/* The words of each bucket, as lists. */
typedef struct buckets {
    usp_short_word *words;
    int32_t *next, *first;
    uint32_t *size;
    size_t word_count, count;
} buckets;

void usp_short_words_clear(usp_short_words *index)
{
    free(index->slots);
    free(index->pilots);
    *index = (usp_short_words){ 0 };
}

static bool try_pilot(usp_short_words *index, const buckets *lists, size_t bucket, uint32_t pilot)
{
    usp_short_word *taken[LARGEST_BUCKET];
    size_t count = 0;
    for (int32_t i = lists->first[bucket]; i >= 0; i = lists->next[i]) {
        uint64_t hash = usp_short_word_hash(index, lists->words[i]);
        usp_short_word *slot = &index->slots[usp_short_word_slot(index, hash, pilot)];
        if (slot->head) {
            while (count)
                *taken[--count] = (usp_short_word){ 0 };
            return false;
        }
        *slot = lists->words[i];
        taken[count++] = slot;
    }
    index->pilots[bucket] = pilot;
    return true;
}

/* Places the fullest buckets first, while there is most room. */
static bool try_seeds(usp_short_words *index, const buckets *lists)
{
    uint32_t largest = 0;
    memset(lists->first, -1, lists->count * sizeof *lists->first);
    memset(lists->size, 0, lists->count * sizeof *lists->size);
    for (size_t i = 0; i < lists->word_count; i++) {
        size_t bucket = usp_short_word_hash(index, lists->words[i]) >> index->bucket_shift;
        lists->next[i] = lists->first[bucket];
        lists->first[bucket] = (int32_t)i;
        if (++lists->size[bucket] > largest)
            largest = lists->size[bucket];
    }
    if (largest > LARGEST_BUCKET)
        return false;
    for (uint32_t size = largest; size > 0; size--)
        for (size_t bucket = 0; bucket < lists->count; bucket++)
            for (uint64_t n = 0; lists->size[bucket] == size &&
                                 !try_pilot(index, lists, bucket, (uint32_t)usp_random(0, n) | 1);)
                if (++n == MOST_PILOTS)
                    return false;
    return true;
}

/* One key for each word, but only one for the long words that begin alike. */
static bool list_keys(buckets *lists, const usp_word_table *table, int32_t line_end)
{
    usp_word_table beginnings = { 0 };
    bool ok = true;
    lists->words[lists->word_count++] =
        (usp_short_word){ .head = usp_key_masks[0].set.head, .id = line_end };
    for (int32_t id = 0; ok && id < table->size; id++) {
        usp_string word = usp_word_text(table, id);
        bool fresh = word.size > 0;
        if (word.size > USP_SHORT_WORD) {
            int32_t known = beginnings.size;
            int32_t found = usp_word_table_add(&beginnings, word.data, USP_SHORT_WORD - 1, 0);
            ok = found >= 0;
            fresh = found == known;
        }
        if (fresh) {
            usp_short_word *key = &lists->words[lists->word_count++];
            *key = usp_short_word_load((const uint8_t *)word.data, word.size);
            key->id = word.size > USP_SHORT_WORD ? USP_LONG_WORD : id;
        }
    }
    usp_word_table_clear(&beginnings);
    return ok;
}

bool usp_short_words_build(usp_short_words *index, const usp_word_table *table, int32_t line_end)
{
    size_t words = (size_t)table->size + 1;
    unsigned bits = 4;
    while (((size_t)1 << bits) * 7 < words * 10)
        bits++;
    size_t slots = (size_t)1 << bits;
    buckets lists = { .count = slots / 4 };
    index->slot_shift = 64 - bits;
    index->bucket_shift = 64 - (bits - 2);
    index->slots = aligned_alloc(64, slots * sizeof *index->slots);
    index->pilots = calloc(lists.count, sizeof *index->pilots);
    lists.words = calloc(words, sizeof *lists.words);
    lists.next = calloc(words, sizeof *lists.next);
    lists.first = calloc(lists.count, sizeof *lists.first);
    lists.size = calloc(lists.count, sizeof *lists.size);
    bool ok =
        index->slots && index->pilots && lists.words && lists.next && lists.first && lists.size;
    ok = ok && list_keys(&lists, table, line_end);

    /* The words differ, so nearly every seed will do; the ids do not depend on which. */
    for (uint64_t attempt = 1; ok; attempt++) {
        memset(index->slots, 0, slots * sizeof *index->slots);
        index->seeds[0] = usp_random(attempt, 0) | 1;
        index->seeds[1] = usp_random(attempt, 1) | 1;
        if (try_seeds(index, &lists))
            break;
    }
    free(lists.words);
    free(lists.next);
    free(lists.first);
    free(lists.size);
    return ok;
}
