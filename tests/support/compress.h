/* Compresses test data in every way that the readers tell apart. */
#ifndef USP_TESTS_COMPRESS_H
#define USP_TESTS_COMPRESS_H

#include <unspool/source.h>

#include "src/core/buffer.h"

typedef enum test_variant {
    VARIANT_PLAIN,
    VARIANT_GZIP,            /* one member, with a deflate block for each piece */
    VARIANT_GZIP_MEMBERS,    /* a member for each piece, with every header field; then zeros */
    VARIANT_LZ4_LINKED,      /* one frame, with a block for each piece and a content checksum */
    VARIANT_LZ4_INDEPENDENT, /* the same, also with block checksums and the content size */
    VARIANT_LZ4_FRAMES,      /* a frame for each piece, and skippable frames before and after */
    VARIANT_LZ4_LEGACY,      /* a block for each piece; has no checksum and no end mark */
    VARIANT_ZSTD,            /* one frame, with a block for each piece and a checksum */
    VARIANT_ZSTD_FRAMES,     /* a frame for each piece, and skippable frames before and after */
    VARIANT_COUNT,
} test_variant;

const char *variant_name(test_variant variant);
usp_codec variant_codec(test_variant variant);

/* Appends to `out`. The data is cut into pieces of `piece` bytes, or is one piece if that is 0.
 * Access points need more than 128 KiB of data, and for lz4 more than 256 KiB. */
void compress_bytes(test_variant variant, const void *data, size_t size, size_t piece,
                    usp_buffer *out);

/* The same into a scratch file, whose path is returned. */
const char *compressed_file(const char *name, test_variant variant, const void *data, size_t size,
                            size_t piece);

/* Appends a skippable frame with a payload of `size` bytes. */
void append_skippable_frame(usp_buffer *out, uint32_t size);

/* Seeded lines of made-up words, `size` bytes in all. It compresses about as prose does. */
usp_buffer sample_text(uint64_t seed, size_t size);

#endif
