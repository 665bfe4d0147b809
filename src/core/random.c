#include "src/core/random.h"

enum { ROUNDS = 8, LEAST_HALF_BITS = 4 };

/* A Feistel network over the next power of four, applied again until it lands inside the range. */
uint64_t usp_permute(uint64_t key, uint64_t count, uint64_t index)
{
    unsigned half = LEAST_HALF_BITS;
    while (half < 32 && UINT64_C(1) << (2 * half) < count)
        half++;
    uint64_t mask = (UINT64_C(1) << half) - 1;
    do {
        uint64_t left = index >> half, right = index & mask;
        for (uint64_t round = 0; round < ROUNDS; round++) {
            uint64_t mixed = left ^ (usp_random(key, right * ROUNDS + round) & mask);
            left = right;
            right = mixed;
        }
        index = left << half | right;
    } while (index >= count);
    return index;
}
