/* ISA-L as an accelerator for zlib, inside one deflate block at a time.
 *
 * zlib reads and checks the block's header, and is kept up to date with the text. So it can take
 * over between any two calls here, and does so wherever the data is damaged or cut: what is
 * accepted, what is delivered and what is said do not depend on the decoder. */
#ifndef USP_READERS_CODECS_ISAL_H
#define USP_READERS_CODECS_ISAL_H

#define ZLIB_CONST
#include <stdbool.h>
#include <stdint.h>
#include <zlib.h>

/* False if the library was built without ISA-L, or with UNSPOOL_CPU=portable. */
bool usp_isal_usable(void);

/* zlib's crc32(), from ISA-L if that is usable. */
uint32_t usp_crc32(uint32_t crc, const uint8_t *data, size_t size);

typedef struct usp_isal usp_isal;

/* NULL if out of memory. Release it with free(). */
usp_isal *usp_isal_new(void);

/* A place between two codes, and the input from there on, which must be less than 2 GiB. */
typedef struct usp_bits {
    uint8_t spare; /* how many bits at the top of last_byte come first; up to 7 */
    uint8_t last_byte;
    const uint8_t *next, *end;
} usp_bits;

typedef enum usp_isal_outcome {
    USP_ISAL_GOES_ON, /* it needs more input if it gave no text */
    USP_ISAL_BLOCK_ENDS,
    USP_ISAL_DECLINES, /* nothing has moved, and the rest of the block is zlib's */
} usp_isal_outcome;

/* Starts a block. The next call's bits must hold its whole header. */
void usp_isal_begin(usp_isal *isal);

/* Decodes on from `bits` and moves them. `zlib` lends its window; add the text to that afterwards.
 */
usp_isal_outcome usp_isal_decode(usp_isal *isal, z_stream *zlib, usp_bits *bits, uint8_t *out,
                                 uint32_t capacity, size_t *size);

#endif
