/* gcc would put the four lanes in one vector, whose multiplies are far slower than scalar ones. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("no-tree-vectorize")
#endif

#include "readers/codecs/xxh32.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* XXH32_state_t. Its layout has held over xxHash's releases, while its fields' names have not. */
typedef union library_state {
    XXH32_state_t state;
    struct {
        uint32_t length;
        uint32_t has_stripe;
        uint32_t lanes[USP_XXH32_LANES];
        uint8_t tail[USP_XXH32_STRIPE];
        uint32_t tail_size;
        uint32_t reserved;
    } fields;
} library_state;

_Static_assert(sizeof(XXH32_state_t) == sizeof((library_state){ 0 }.fields),
               "the layout of XXH32_state_t has changed");

static library_state to_library(const usp_xxh32 *hash)
{
    library_state s = { .fields = { .length = (uint32_t)hash->length,
                                    .has_stripe = hash->length >= USP_XXH32_STRIPE,
                                    .tail_size = hash->length % USP_XXH32_STRIPE } };
    memcpy(s.fields.lanes, hash->lanes, sizeof hash->lanes);
    memcpy(s.fields.tail, hash->tail, sizeof hash->tail);
    return s;
}

static void from_library(usp_xxh32 *hash, const library_state *s, uint64_t length)
{
    hash->length = length;
    memcpy(hash->lanes, s->fields.lanes, sizeof hash->lanes);
    memcpy(hash->tail, s->fields.tail, sizeof hash->tail);
}

void usp_xxh32_start(usp_xxh32 *hash)
{
    library_state s = { 0 };
    XXH32_reset(&s.state, 0);
    from_library(hash, &s, 0);
}

void usp_xxh32_add(usp_xxh32 *hash, const void *data, size_t size)
{
    library_state s = to_library(hash);
    XXH32_update(&s.state, data, size);
    from_library(hash, &s, hash->length + size);
}

uint32_t usp_xxh32_digest(const usp_xxh32 *hash)
{
    library_state s = to_library(hash);
    return XXH32_digest(&s.state);
}

uint32_t usp_xxh32_of(const void *data, size_t size)
{
    return XXH32(data, size, 0);
}
