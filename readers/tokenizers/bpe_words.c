#include "readers/tokenizers/bpe_words.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "readers/tokenizers/bpe.h"

enum {
    SHORT_BYTES = 15,
    SHORT_IDS = 4,
    SHORT_SET_BITS = 16, /* a set is two entries, the newer first, in one cache line */
    COUNT_SHIFT = 24,
    LONG_BYTES = 46,
    LONG_IDS = 20,
    LONG_BITS = 14,
};

typedef struct short_key {
    uint64_t low, high; /* the bytes, then zeros, and the size in the last byte */
} short_key;

typedef struct usp_short_entry {
    short_key key;
    int32_t ids[SHORT_IDS]; /* the last has their number in its top byte */
} short_entry;

typedef struct usp_long_entry {
    uint8_t size, count, text[LONG_BYTES];
    int32_t ids[LONG_IDS];
} long_entry;

bool usp_bpe_words_init(usp_bpe_words *words, const usp_vocab *vocab)
{
    size_t short_size = 2 * sizeof(short_entry) << SHORT_SET_BITS;
    *words = (usp_bpe_words){ .vocab = vocab };
    uint8_t *memory =
        usp_bpe_table_new(short_size + (sizeof(long_entry) << LONG_BITS), &words->memory);
    if (!memory)
        return false;
    words->short_entries = (short_entry *)memory;
    words->long_entries = (long_entry *)(memory + short_size);
    return true;
}

void usp_bpe_words_clear(usp_bpe_words *words)
{
    free(words->memory);
    usp_buffer_clear(&words->room);
}

static int32_t *encode(usp_bpe_words *words, const uint8_t *text, size_t size, int32_t *ids)
{
    const usp_bpe *bpe = words->vocab->bpe;
    int32_t entry = bpe->ignore_merges ? usp_word_table_find(&words->vocab->table, text, size) : -1;
    if (entry >= 0 && entry < bpe->spelled) {
        *ids = usp_bpe_id_of(bpe, entry);
        return ids + 1;
    }
    size_t count = 0;
    for (size_t i = 0; i < size; i++) {
        int32_t id = bpe->byte_ids[text[i]];
        if (id >= 0)
            ids[count++] = id;
        else if (bpe->unk >= 0 && !(bpe->fuse_unk && i && bpe->byte_ids[text[i - 1]] < 0))
            ids[count++] = bpe->unk;
    }
    return usp_merges_apply(&bpe->merges, ids, &count, &words->room) ? ids + count : NULL;
}

static long_entry *long_entry_of(const usp_bpe_words *words, const uint8_t *text, size_t size)
{
    return &words->long_entries[XXH3_64bits(text, size) >> (64 - LONG_BITS)];
}

/* A word that is not among the short entries. `set` is where it would be, if it is short. */
static __attribute__((noinline)) int32_t *encode_rare(usp_bpe_words *words, const uint8_t *text,
                                                      size_t size, short_key key, short_entry *set,
                                                      int32_t *ids)
{
    if (size > LONG_BYTES)
        return encode(words, text, size, ids);
    long_entry *entry = long_entry_of(words, text, size);
    if (entry->size == size && memcmp(entry->text, text, size) == 0) {
        memcpy(ids, entry->ids, sizeof entry->ids);
        return ids + entry->count;
    }
    int32_t *end = encode(words, text, size, ids);
    if (!end || end - ids > LONG_IDS)
        return end;
    if (size <= SHORT_BYTES && end - ids <= SHORT_IDS) {
        memset(end, 0, sizeof set->ids);
        set[1] = set[0];
        set->key = key;
        memcpy(set->ids, ids, sizeof set->ids);
        set->ids[SHORT_IDS - 1] |= (int32_t)(end - ids) << COUNT_SHIFT;
    } else {
        entry->size = (uint8_t)size;
        entry->count = (uint8_t)(end - ids);
        memcpy(entry->text, text, sizeof entry->text);
        memcpy(entry->ids, ids, sizeof entry->ids);
    }
    return end;
}

/* Any longer word gets a size that no entry has. */
static inline short_key key_of(const uint8_t *text, size_t size)
{
    static const uint8_t masks[2 * sizeof(short_key)] = { 255, 255, 255, 255, 255, 255, 255, 255,
                                                          255, 255, 255, 255, 255, 255, 255, 255 };
    short_key key, mask;
    size = size <= SHORT_BYTES ? size : SHORT_BYTES + 1;
    memcpy(&key, text, sizeof key);
    memcpy(&mask, masks + sizeof mask - size, sizeof mask);
    return (short_key){ key.low & mask.low,
                        (key.high & mask.high) | htole64((uint64_t)size << 56) };
}

static inline short_entry *set_of(short_entry *entries, short_key key)
{
    uint64_t hash =
        (key.low ^ (key.high * 0xC2B2AE3D27D4EB4F >> 7) ^ key.high) * 0x9E3779B97F4A7C15;
    return entries + 2 * (hash >> (64 - SHORT_SET_BITS));
}

static inline uint64_t difference(short_key a, short_key b)
{
    return (a.low ^ b.low) | (a.high ^ b.high);
}

int32_t *usp_bpe_words_encode(usp_bpe_words *words, const uint8_t *text, size_t at,
                              const uint32_t *ends, size_t count, int32_t *ids)
{
    /* The entries are fetched together, so that their waits for memory overlap. */
    short_key keys[USP_SPLIT_ROOM];
    short_entry *sets[USP_SPLIT_ROOM], *entries = words->short_entries;
    for (size_t i = 0, from = at; i < count; from = ends[i++]) {
        short_key key = keys[i] = key_of(text + from, ends[i] - from);
        __builtin_prefetch(sets[i] = set_of(entries, key));
    }
    for (size_t i = 0; i < count; i++) {
        short_key key = keys[i];
        short_entry *set = sets[i];
        const short_entry *entry = set + (difference(set->key, key) != 0);
        if (__builtin_expect(difference(entry->key, key) != 0, 0)) {
            size_t from = i ? ends[i - 1] : at;
            if (!(ids = encode_rare(words, text + from, ends[i] - from, key, set, ids)))
                return NULL;
            continue;
        }
        int32_t last = entry->ids[SHORT_IDS - 1];
        memcpy(ids, entry->ids, sizeof entry->ids);
        ids[SHORT_IDS - 1] = last & ((1 << COUNT_SHIFT) - 1);
        ids += last >> COUNT_SHIFT;
    }
    return ids;
}
