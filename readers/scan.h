/* Passes over raw bytes. Each vectorised kernel has a plain twin that gives the same answer.
 * Except for usp_count_byte(), they may read 64 bytes past the end, as a usp_buffer allows. */
#ifndef USP_READERS_SCAN_H
#define USP_READERS_SCAN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "src/core/level.h"

static inline bool usp_is_space(uint8_t byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

/* Whether there is nothing but ASCII white space and line ends. */
static inline bool usp_is_blank(const uint8_t *text, size_t size, uint8_t delimiter)
{
    /* Backwards, since lines are indented far more often than they are padded. */
    while (size && (usp_is_space(text[size - 1]) || text[size - 1] == delimiter))
        size--;
    return size == 0;
}

enum {
    USP_SAW_UNUSUAL = 1, /* a NUL or a byte outside ASCII */
    USP_SAW_CR = 2,
};

#define USP_SCAN_SPARE 16 /* entries of `ends` that may be written beyond the last */

typedef struct usp_scanner {
    /* Stores base + i for each delimiter text[i], returns how many, and adds to the flags `seen`.
     */
    size_t (*lines)(const uint8_t *text, size_t size, uint8_t delimiter, uint32_t base,
                    uint32_t *ends, unsigned *seen);
    size_t (*count)(const uint8_t *text, size_t size, uint8_t byte);
    /* Each gives the index of the first such byte, or `size`. */
    size_t (*unusual)(const uint8_t *text, size_t size);
    size_t (*bare_cr)(const uint8_t *text, size_t size);
} usp_scanner;

const usp_scanner *usp_scanner_at(usp_level level);

static inline const usp_scanner *usp_scanner_best(void)
{
    return usp_scanner_at(usp_cpu_level());
}

static inline size_t usp_count_byte(const uint8_t *text, size_t size, uint8_t byte)
{
    return usp_scanner_best()->count(text, size, byte);
}

#endif
