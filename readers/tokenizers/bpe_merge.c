#include "readers/tokenizers/bpe_merge.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "src/core/random.h"

#define EMPTY UINT64_MAX

enum {
    NO_RANK = USP_BPE_LIMIT,
    NO_ID = USP_BPE_LIMIT,
    MOST_KICKS = 200,
    PLACE_BITS = 6, /* a key is a rank and then a place, so the least key is the next merge */
    PLACES = 1 << PLACE_BITS,
    NO_KEY = NO_RANK << PLACE_BITS,
    GROUP = 16,
};

void *usp_bpe_table_new(size_t size, void **memory)
{
    const size_t page = 2 << 20;
    size_t unit = size < page / 4 ? 64 : page;
    size = (size + unit - 1) / unit * unit;
    uint8_t *table = *memory = calloc(1, size + unit);
    if (!table)
        return NULL;
    table += -(uintptr_t)table % unit;
    if (unit == page)
        madvise(table, size, MADV_HUGEPAGE);
    return table;
}

static inline uint64_t pair_of(int32_t left, int32_t right)
{
    return ((uint64_t)left << USP_BPE_BITS | (uint64_t)right) << USP_BPE_BITS;
}

static inline uint64_t *slot_of(const usp_merges *merges, uint64_t pair, int which)
{
    return &merges->slots[(pair >> USP_BPE_BITS) * merges->factors[which] >> merges->shift];
}

static inline int32_t key_of(const usp_merges *merges, int32_t left, int32_t right, size_t place)
{
    uint64_t pair = pair_of(left, right);
    uint64_t a = *slot_of(merges, pair, 0) ^ pair, b = *slot_of(merges, pair, 1) ^ pair;
    uint64_t rank = a < b ? a : b;
    __builtin_prefetch(&merges->merged[rank < NO_RANK ? rank : 0]);
    return (int32_t)((rank < NO_RANK ? rank : NO_RANK) << PLACE_BITS | place);
}

static bool insert(usp_merges *merges, uint64_t entry)
{
    uint64_t *slot = slot_of(merges, entry, 0);
    for (int kicks = 0; kicks < MOST_KICKS; kicks++) {
        uint64_t evicted = *slot;
        *slot = entry;
        if (evicted == EMPTY)
            return true;
        entry = evicted;
        slot = slot_of(merges, entry, slot == slot_of(merges, entry, 0));
    }
    return false;
}

static bool insert_all(usp_merges *merges, const usp_merge *list, size_t count)
{
    for (size_t rank = count; rank--;) {
        const usp_merge *merge = &list[rank];
        merges->merged[rank] = merge->merged;
        if (key_of(merges, merge->left, merge->right, 0) == NO_KEY &&
            !insert(merges, pair_of(merge->left, merge->right) | rank))
            return false;
    }
    return true;
}

bool usp_merges_build(usp_merges *merges, const usp_merge *list, size_t count)
{
    int bits = 4;
    while (((size_t)1 << bits) < count * 5 / 2)
        bits++;
    for (uint64_t attempt = 0;; attempt++) {
        size_t size = sizeof *merges->slots << (bits + attempt / 8);
        free(merges->memory);
        merges->slots = usp_bpe_table_new(size + count * sizeof *merges->merged, &merges->memory);
        if (!merges->slots)
            return false;
        merges->merged = (int32_t *)((uint8_t *)merges->slots + size);
        memset(merges->slots, 0xFF, size);
        merges->shift = 64 - bits - (int)(attempt / 8);
        for (uint64_t i = 0; i < 2; i++)
            merges->factors[i] = usp_random(usp_random_key(attempt, 0), i) | 1;
        if (insert_all(merges, list, count))
            return true;
    }
}

void usp_merges_clear(usp_merges *merges)
{
    free(merges->memory);
    *merges = (usp_merges){ 0 };
}

static inline int32_t least_of(const int32_t *keys, size_t count)
{
    int32_t least = NO_KEY;
    for (size_t i = 0; i < count; i++)
        least = keys[i] < least ? keys[i] : least;
    return least;
}

/* A word that fits the bits of `alive`, between two ids that merge with nothing. */
static size_t merge_short(const usp_merges *merges, int32_t *out, size_t count)
{
    int32_t ids[PLACES], keys[PLACES];
    ids[0] = ids[count + 1] = NO_ID;
    for (size_t i = 1; i < count; i++) {
        ids[i] = out[i - 1];
        keys[i] = key_of(merges, out[i - 1], out[i], i);
    }
    ids[count] = out[count - 1];
    uint64_t alive = UINT64_MAX;
    for (int32_t key; (key = least_of(keys + 1, count - 1)) < NO_KEY;) {
        size_t at = (size_t)key % PLACES;
        uint64_t later = alive & (UINT64_MAX - 1) << at;
        size_t right = (size_t)__builtin_ctzll(later);
        size_t after = (size_t)__builtin_ctzll(later & (later - 1));
        size_t before = 63 - (size_t)__builtin_clzll(alive & ~(UINT64_MAX << at));
        alive ^= (uint64_t)1 << right;
        ids[at] = merges->merged[key >> PLACE_BITS];
        keys[right] = NO_KEY;
        keys[at] = key_of(merges, ids[at], ids[after], at);
        keys[before] = key_of(merges, ids[before], ids[at], before);
    }
    size_t kept = 0;
    for (alive = alive >> 1 & ~(UINT64_MAX << count); alive; alive &= alive - 1)
        out[kept++] = ids[__builtin_ctzll(alive) + 1];
    return kept;
}

/* A word of any length. A token keeps the place of its first byte; its second and last places hold
 * minus its length. Groups of keys are the leaves of a tournament, whose winner is merged next. */
typedef struct long_word {
    int32_t *ids, *keys;
    uint64_t *tree; /* rank and place; node i has the children 2i and 2i + 1 */
    size_t count, groups;
} long_word;

static inline size_t next_place(const long_word *word, size_t at)
{
    return at + (at + 1 < word->count && word->ids[at + 1] < 0 ? (size_t)-word->ids[at + 1] : 1);
}

static inline uint64_t winner_of(const long_word *word, size_t group)
{
    uint64_t key = (uint64_t)least_of(word->keys + group * GROUP, GROUP);
    return key >> PLACE_BITS << 32 | (group * GROUP + key % GROUP);
}

static inline void replay(const long_word *word, size_t group)
{
    uint64_t winner = winner_of(word, group), *tree = word->tree;
    for (size_t node = word->groups + group; node && tree[node] != winner; node /= 2) {
        tree[node] = winner;
        winner = tree[node ^ 1] < winner ? tree[node ^ 1] : winner;
    }
}

static void start_tournament(const usp_merges *merges, const long_word *word)
{
    uint64_t *tree = word->tree;
    for (size_t i = 0; i < word->groups * GROUP; i++)
        word->keys[i] = i + 1 < word->count
                            ? key_of(merges, word->ids[i], word->ids[i + 1], i % GROUP)
                            : NO_KEY;
    for (size_t group = 0; group < word->groups; group++)
        tree[word->groups + group] = winner_of(word, group);
    for (size_t node = word->groups - 1; node; node--)
        tree[node] = tree[2 * node] < tree[2 * node + 1] ? tree[2 * node] : tree[2 * node + 1];
    tree[0] = UINT64_MAX;
}

static size_t merge_long(const usp_merges *merges, const long_word *word)
{
    int32_t *ids = word->ids, *keys = word->keys;
    start_tournament(merges, word);
    for (uint64_t winner; (winner = word->tree[1]) >> 32 != NO_RANK;) {
        size_t at = (uint32_t)winner, right = next_place(word, at), after = next_place(word, right);
        ids[at] = merges->merged[winner >> 32];
        ids[at + 1] = ids[after - 1] = -(int32_t)(after - at);
        keys[right] = NO_KEY;
        keys[at] = key_of(merges, ids[at], after < word->count ? ids[after] : NO_ID, at % GROUP);
        if (at) {
            size_t before = at - (ids[at - 1] < 0 ? (size_t)-ids[at - 1] : 1);
            keys[before] = key_of(merges, ids[before], ids[at], before % GROUP);
            if (before / GROUP != at / GROUP)
                replay(word, before / GROUP);
        }
        if (right / GROUP != at / GROUP)
            replay(word, right / GROUP);
        replay(word, at / GROUP);
    }
    size_t kept = 0;
    for (size_t at = 0; at < word->count; at = next_place(word, at))
        ids[kept++] = ids[at];
    return kept;
}

bool usp_merges_apply(const usp_merges *merges, int32_t *ids, size_t *count, usp_buffer *room)
{
    if (*count <= PLACES - 2) {
        *count = *count < 2 ? *count : merge_short(merges, ids, *count);
        return true;
    }
    long_word word = { .ids = ids, .count = *count, .groups = (*count + GROUP - 1) / GROUP };
    if (!usp_buffer_reserve(room,
                            word.groups * (2 * sizeof *word.tree + GROUP * sizeof *word.keys)))
        return false;
    word.tree = (uint64_t *)room->data;
    word.keys = (int32_t *)(word.tree + 2 * word.groups);
    *count = merge_long(merges, &word);
    return true;
}
