#ifndef USP_CORE_SIZE_H
#define USP_CORE_SIZE_H

#include <stdbool.h>
#include <stdint.h>

#define USP_SIZE_UNITS "KMGT" /* powers of 1024 */

static inline uint64_t usp_least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* How many parts of that size it takes to hold `size`. */
static inline uint64_t usp_parts(uint64_t size, uint64_t part)
{
    return (size + part - 1) / part;
}

/* Reads a size such as 100, 16K or 2GiB, and moves `*at` past it. False if there is none, or if it
 * does not fit. */
bool usp_size_parse(const char **at, int64_t *value);

#endif
