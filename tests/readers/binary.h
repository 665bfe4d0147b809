/* What the tests of the binary readers share. */
#ifndef USP_TESTS_READERS_BINARY_H
#define USP_TESTS_READERS_BINARY_H

#include <zlib.h>

#include "src/core/tfrecord.h"
#include "tests/readers/lines.h"

/* The variants of compress.h, and zlib as one stream or as one for each piece. */
enum { WRAP_ZLIB = VARIANT_COUNT, WRAP_ZLIB_STREAMS, WRAP_COUNT };

static inline void append_zlib_stream(const uint8_t *data, size_t size, size_t piece,
                                      usp_buffer *out)
{
    z_stream z = { .next_in = (uint8_t *)data };
    assert_int_equal(deflateInit(&z, 1), Z_OK);
    do {
        z.avail_in = (uInt)(piece && piece < size ? piece : size);
        size -= z.avail_in;
        z.avail_out = 2 * z.avail_in + 64;
        assert_true(usp_buffer_reserve(out, z.avail_out));
        z.next_out = out->data + out->size;
        assert_int_equal(deflate(&z, size ? Z_BLOCK : Z_FINISH), size ? Z_OK : Z_STREAM_END);
        out->size = (size_t)(z.next_out - out->data);
    } while (size);
    deflateEnd(&z);
}

static inline usp_buffer wrapped(int wrap, const usp_buffer *data, size_t piece)
{
    usp_buffer out = { 0 };
    size_t at = 0;
    if (wrap < WRAP_ZLIB) {
        compress_bytes((test_variant)wrap, data->data, data->size, piece, &out);
        return out;
    }
    for (; wrap == WRAP_ZLIB_STREAMS && piece && data->size - at > piece; at += piece)
        append_zlib_stream(data->data + at, piece, 0, &out);
    append_zlib_stream(data->data + at, data->size - at, piece, &out);
    return out;
}

/* Rewriting a file in place can wait for the disk. */
static inline const char *fresh_file(const void *data, size_t size)
{
    static const char *path;
    path = path ? path : scratch_path("f");
    unlink(path);
    int fd = open(path, O_WRONLY | O_CREAT, 0600);
    assert_int_equal(size ? write(fd, data, size) : 0, size);
    assert_int_equal(close(fd), 0);
    return path;
}

static inline const char *wrapped_file(int wrap, const usp_buffer *data, size_t piece)
{
    usp_buffer stored = wrapped(wrap, data, piece);
    const char *path = fresh_file(stored.data, stored.size);
    usp_buffer_clear(&stored);
    return path;
}

static inline usp_compression compression_of(int wrap)
{
    static const usp_compression table[] = { USP_COMPRESSION_NONE, USP_COMPRESSION_GZIP,
                                             USP_COMPRESSION_LZ4, USP_COMPRESSION_ZSTD };
    return wrap < WRAP_ZLIB ? table[variant_codec((test_variant)wrap)] : USP_COMPRESSION_ZLIB;
}

static inline usp_reader_options options_of(const char *text)
{
    usp_reader_options options = { 0 };
    assert_ok(usp_reader_options_parse(&options, text, &test_err));
    return options;
}

static inline void append_header(usp_buffer *out, uint64_t size)
{
    uint8_t header[USP_TFRECORD_HEADER];
    memcpy(header, &size, sizeof size);
    usp_tfrecord_sign(header, sizeof size);
    append(out, header, sizeof header);
}

static inline void append_frame(usp_buffer *out, const void *data, size_t size)
{
    uint32_t check = usp_tfrecord_check(data, size);
    append_header(out, size);
    append(out, data, size);
    append(out, &check, sizeof check);
}

/* Frames of seeded text, each shorter than `longest`. `want` gets what describe_rest() should give
 * for them in a file named "f". */
static inline usp_buffer sample_frames(size_t size, size_t longest, usp_buffer *want)
{
    usp_buffer text = sample_text(1, size), frames = { 0 };
    test_rng rng = { .seed = 2 };
    for (size_t at = 0, n; at + longest < size; at += n) {
        char key[32];
        n = rng_below(&rng, longest);
        append(want, key, (size_t)snprintf(key, sizeof key, "f:%zu=", frames.size));
        append(want, text.data + at, n);
        append(want, "|", 1);
        append_frame(&frames, text.data + at, n);
    }
    append(want, TEXT("<end>"));
    usp_buffer_clear(&text);
    return frames;
}

/* Everything that a new reader gives for one file. */
static inline void describe_file(const char *path, const usp_reader_options *options, size_t most,
                                 usp_buffer *out)
{
    usp_reader *reader = reader_of((const char *[]){ path, NULL }, options);
    out->size = 0;
    describe_rest(reader, most, out);
    usp_reader_free(reader);
}

#endif
