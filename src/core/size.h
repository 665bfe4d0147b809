#ifndef USP_CORE_SIZE_H
#define USP_CORE_SIZE_H

#include <stdbool.h>
#include <stdint.h>

#define USP_SIZE_UNITS "KMGT" /* powers of 1024 */

/* Reads a size such as 100, 16K or 2GiB, and moves `*at` past it. False if there is none, or if it
 * does not fit. */
bool usp_size_parse(const char **at, int64_t *value);

#endif
