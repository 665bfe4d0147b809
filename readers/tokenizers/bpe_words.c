/* A short word and its few ids fit an entry of the table. Any other word's text and ids go in a
 * ring, which its entry points into until the ring has come round. */
#include "readers/tokenizers/bpe_words.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "readers/tokenizers/bpe.h"

enum {
    SET_BITS = 17, /* a set is two entries, the newer first, in one cache line */
    SHORT_BYTES = 15,
    FEW_IDS = 4,
    COUNT_SHIFT = 24,
    IN_RING = -1,
    LONGEST = 250, /* that is cached */
    RING_SIZE = 2 << 20,
    MOST_IN_RING = LONGEST + LONGEST * sizeof(int32_t),
};

/* A short word's bytes and then zeros, or a long one's hash. The last byte is the size. */
typedef struct word_key {
    uint64_t low, high;
} word_key;

typedef struct usp_word_entry {
    word_key key;
    union {
        int32_t ids[FEW_IDS]; /* the last has their number in its top byte, or is IN_RING */
        struct {
            uint64_t place; /* what `ring_used` was */
            uint32_t count;
        };
    };
} entry;

bool usp_bpe_words_init(usp_bpe_words *words, const usp_vocab *vocab)
{
    size_t table_size = 2 * sizeof(entry) << SET_BITS;
    *words = (usp_bpe_words){ .vocab = vocab };
    words->entries = usp_bpe_table_new(table_size + RING_SIZE, &words->memory);
    if (words->entries)
        words->ring = (uint8_t *)words->entries + table_size;
    return words->entries != NULL;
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

static inline bool same(word_key a, word_key b)
{
    return ((a.low ^ b.low) | (a.high ^ b.high)) == 0;
}

static void put_in_ring(usp_bpe_words *words, entry *to, const uint8_t *text, size_t size,
                        const int32_t *ids, size_t count)
{
    if (RING_SIZE - words->ring_used % RING_SIZE < MOST_IN_RING)
        words->ring_used += RING_SIZE - words->ring_used % RING_SIZE;
    uint8_t *at = words->ring + words->ring_used % RING_SIZE;
    to->place = words->ring_used;
    to->count = (uint32_t)count;
    to->ids[FEW_IDS - 1] = IN_RING;
    memcpy(at, text, size);
    memcpy(at + size, ids, count * sizeof *ids);
    words->ring_used += size + count * sizeof *ids;
}

/* A word whose ids are not in its set. */
static __attribute__((noinline)) int32_t *encode_rare(usp_bpe_words *words, const uint8_t *text,
                                                      size_t size, word_key key, entry *set,
                                                      int32_t *ids)
{
    if (size > LONGEST)
        return encode(words, text, size, ids);
    entry *own = set + !same(set->key, key);
    bool known = same(own->key, key);
    if (known && words->ring_used - own->place <= RING_SIZE) {
        const uint8_t *at = words->ring + own->place % RING_SIZE;
        if (size <= SHORT_BYTES || memcmp(at, text, size) == 0) {
            memcpy(ids, at + size, own->count * sizeof *ids);
            return ids + own->count;
        }
    }
    int32_t *end = encode(words, text, size, ids);
    if (!end)
        return NULL;
    if (!known) {
        set[1] = set[0];
        own = set;
        own->key = key;
    }
    if (size <= SHORT_BYTES && end - ids <= FEW_IDS) {
        memset(end, 0, sizeof own->ids);
        memcpy(own->ids, ids, sizeof own->ids);
        own->ids[FEW_IDS - 1] |= (int32_t)(end - ids) << COUNT_SHIFT;
    } else {
        put_in_ring(words, own, text, size, ids, (size_t)(end - ids));
    }
    return end;
}

static __attribute__((noinline)) word_key long_key(const uint8_t *text, size_t size)
{
    size = size <= LONGEST ? size : LONGEST + 1; /* which no entry has */
    return (word_key){ XXH3_64bits(text, size), htole64((uint64_t)size << 56) };
}

static inline word_key key_of(const uint8_t *text, size_t size)
{
    static const uint8_t masks[2 * sizeof(word_key)] = { 255, 255, 255, 255, 255, 255, 255, 255,
                                                         255, 255, 255, 255, 255, 255, 255, 255 };
    if (__builtin_expect(size > SHORT_BYTES, 0))
        return long_key(text, size);
    word_key key, mask;
    memcpy(&key, text, sizeof key);
    memcpy(&mask, masks + sizeof mask - size, sizeof mask);
    return (word_key){ key.low & mask.low, (key.high & mask.high) | htole64((uint64_t)size << 56) };
}

static inline entry *set_of(entry *entries, word_key key)
{
    uint64_t hash = (key.low ^ key.high * 0xC2B2AE3D27D4EB4F) * 0x9E3779B97F4A7C15;
    return entries + 2 * (hash >> (64 - SET_BITS));
}

int32_t *usp_bpe_words_encode(usp_bpe_words *words, const uint8_t *text, size_t at,
                              const uint32_t *ends, size_t count, int32_t *ids)
{
    /* The entries are fetched together, so that their waits for memory overlap. */
    word_key keys[USP_SPLIT_ROOM];
    entry *sets[USP_SPLIT_ROOM], *entries = words->entries;
    for (size_t i = 0, from = at; i < count; from = ends[i++]) {
        word_key key = keys[i] = key_of(text + from, ends[i] - from);
        __builtin_prefetch(sets[i] = set_of(entries, key));
    }
    for (size_t i = 0; i < count; i++) {
        const entry *own = sets[i] + !same(sets[i]->key, keys[i]);
        int32_t last = own->ids[FEW_IDS - 1];
        if (__builtin_expect(!same(own->key, keys[i]) || last == IN_RING, 0)) {
            size_t from = i ? ends[i - 1] : at;
            if (!(ids = encode_rare(words, text + from, ends[i] - from, keys[i], sets[i], ids)))
                return NULL;
            continue;
        }
        memcpy(ids, own->ids, sizeof own->ids);
        ids[FEW_IDS - 1] = last & ((1 << COUNT_SHIFT) - 1);
        ids += last >> COUNT_SHIFT;
    }
    return ids;
}
