/* The system's libraries are not instrumented, so the ranges that the parsers lend them are checked
 * here, on the way in. */
#include <jansson.h>

#include "tests/fuzz/fuzz.h"

void *__asan_region_is_poisoned(void *data, size_t size);
uint64_t __real_XXH3_64bits(const void *data, size_t size);
uint64_t __real_XXH3_64bits_withSeed(const void *data, size_t size, uint64_t seed);
json_t *__real_json_loadb(const char *text, size_t size, size_t flags, json_error_t *error);
int __real_LZ4_decompress_safe_usingDict(const char *from, char *to, int size, int room,
                                         const char *history, int history_size);

static bool is_ours(const void *data, size_t size)
{
    return !__asan_region_is_poisoned((void *)data, size);
}

uint64_t __wrap_XXH3_64bits(const void *data, size_t size)
{
    require(is_ours(data, size));
    return __real_XXH3_64bits(data, size);
}

uint64_t __wrap_XXH3_64bits_withSeed(const void *data, size_t size, uint64_t seed)
{
    require(is_ours(data, size));
    return __real_XXH3_64bits_withSeed(data, size, seed);
}

json_t *__wrap_json_loadb(const char *text, size_t size, size_t flags, json_error_t *error)
{
    require(is_ours(text, size));
    return __real_json_loadb(text, size, flags, error);
}

int __wrap_LZ4_decompress_safe_usingDict(const char *from, char *to, int size, int room,
                                         const char *history, int history_size)
{
    require(is_ours(from, (size_t)size) && is_ours(to, (size_t)room) &&
            is_ours(history, (size_t)history_size));
    return __real_LZ4_decompress_safe_usingDict(from, to, size, room, history, history_size);
}
