/* The decoded bytes of one file. The codec is known by the file's first bytes, never its name.
 *
 * Threads: one caller per source at a time. */
#ifndef UNSPOOL_SOURCE_H
#define UNSPOOL_SOURCE_H

#include <unspool/base.h>

typedef enum usp_codec {
    USP_CODEC_PLAIN,
    USP_CODEC_GZIP,
    USP_CODEC_LZ4,
    USP_CODEC_ZSTD,
    USP_CODEC_ZLIB, /* has no magic, so only a reader comes to use it */
} usp_codec;

/* How a reader learns a file's codec. Binary records may begin with a codec's magic by chance. */
typedef enum usp_compression {
    USP_COMPRESSION_DEFAULT,
    /* By its first bytes. A TFRecord file is plain if it starts with a valid frame header, and
     * otherwise may also be zlib. */
    USP_COMPRESSION_AUTO,
    USP_COMPRESSION_NONE,
    /* A file that is anything else is USP_EDATA. */
    USP_COMPRESSION_GZIP,
    USP_COMPRESSION_LZ4,
    USP_COMPRESSION_ZSTD,
    USP_COMPRESSION_ZLIB,
} usp_compression;

typedef struct usp_source usp_source;

/* "plain", "gzip", "lz4", "zstd" or "zlib". Static storage. */
USP_API const char *usp_codec_name(usp_codec codec);

/* Opens a file, a pipe, or "-" for standard input. With an `encoding` that iconv knows, the text
 * is converted to UTF-8, and each unit that is invalid in it becomes the byte 0xFF. With NULL the
 * bytes are left as they are.
 * Ownership: yours until usp_source_free().
 * Errors:    USP_ENOTFOUND; USP_EIO; USP_EINVAL for an unknown encoding; USP_EDATA for a
 *            compression format that is recognised but not supported. */
USP_API usp_status usp_source_open(const char *path, const char *encoding, usp_source **out,
                                   usp_error *err);
USP_API void usp_source_free(usp_source *source);

USP_API usp_codec usp_source_codec(const usp_source *source);

/* Reads between 1 and `capacity` bytes; it waits on a pipe only while it has nothing to return.
 * Errors: USP_END after the last byte. USP_EDATA and USP_EIO name the file and offset, come after
 *         the bytes before them and repeat on later calls. */
USP_API usp_status usp_source_read(usp_source *source, void *buffer, size_t capacity, size_t *size,
                                   usp_error *err);

#endif
