/* Counter-based random numbers: draw n of a key is a pure function, so nothing needs saving and
 * threads cannot change a result. Shuffled streams depend on every bit here; docs/shuffle.md is
 * the definition. */
#ifndef USP_CORE_RANDOM_H
#define USP_CORE_RANDOM_H

#include <stdint.h>

/* Output n of SplitMix64 seeded with `key`. */
static inline uint64_t usp_random(uint64_t key, uint64_t n)
{
    uint64_t z = key + (n + 1) * UINT64_C(0x9E3779B97F4A7C15);
    z = (z ^ (z >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94D049BB133111EB);
    return z ^ (z >> 31);
}

/* A key for a purpose under a key. Mixed twice, so that related seeds share no draws. */
static inline uint64_t usp_random_key(uint64_t key, uint64_t purpose)
{
    return usp_random(usp_random(key, 0), purpose);
}

/* Draw n, scaled to [0, bound). */
static inline uint64_t usp_random_below(uint64_t key, uint64_t n, uint64_t bound)
{
    return (uint64_t)(((__uint128_t)usp_random(key, n) * bound) >> 64);
}

/* Element `index` of a permutation of [0, count), in constant time and memory. */
uint64_t usp_permute(uint64_t key, uint64_t count, uint64_t index);

#endif
