/* What the tests of sources share. */
#ifndef USP_TESTS_READERS_SOURCES_H
#define USP_TESTS_READERS_SOURCES_H

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "readers/codecs/source.h"
#include "src/core/file.h"
#include "tests/support/compress.h"
#include "tests/support/support.h"

/* A literal as the two arguments for its bytes and their number. */
#define TEXT(literal) literal, sizeof(literal) - 1

#define assert_bytes(buffer, bytes, count)                 \
    do {                                                   \
        assert_int_equal((buffer).size, count);            \
        assert_true(starts_with(bytes, count, &(buffer))); \
    } while (0)

static inline bool starts_with(const void *data, size_t size, const usp_buffer *start)
{
    return start->size <= size && (!start->size || memcmp(data, start->data, start->size) == 0);
}

static inline void append(usp_buffer *buffer, const void *data, size_t size)
{
    assert_true(usp_buffer_append(buffer, data, size));
}

/* Appends what one read gives. */
static inline usp_status read_more(usp_source *source, size_t capacity, usp_buffer *out)
{
    size_t size = SIZE_MAX;
    assert_true(usp_buffer_reserve(out, capacity));
    out->data[out->size + capacity] = '!';
    usp_status st = usp_source_read(source, out->data + out->size, capacity, &size, &test_err);
    assert_int_equal(out->data[out->size + capacity], '!');
    assert_in_range(size, st == USP_OK ? 1 : 0, st == USP_OK ? capacity : 0);
    out->size += size;
    return st;
}

/* Appends the rest, frees the source and returns its last status, which must repeat. */
static inline usp_status read_rest(usp_source *source, size_t capacity, usp_buffer *out)
{
    usp_status st = USP_OK;
    while (st == USP_OK)
        st = read_more(source, capacity, out);
    usp_error first = test_err;
    test_err = (usp_error){ 0 };
    assert_int_equal(read_more(source, capacity, out), st);
    assert_string_equal(test_err.message, first.message);
    usp_source_free(source);
    return st;
}

/* Decodes a file of these bytes into `out`, which is emptied first. */
static inline usp_status decode(const void *stored, size_t size, const char *encoding,
                                size_t capacity, usp_buffer *out)
{
    usp_source *source;
    const char *path = scratch_file("stored", stored, size);
    out->size = 0;
    usp_status st = usp_source_open(path, encoding, &source, &test_err);
    assert_int_equal(unlink(path), 0); /* rewriting a file in place can wait for the disk */
    return st == USP_OK ? read_rest(source, capacity, out) : st;
}

static inline usp_status open_at(const char *path, const char *encoding, usp_point *point,
                                 uint64_t offset, usp_source **out)
{
    usp_source_spec spec = { .name = path, .encoding = encoding };
    assert_ok(usp_file_open(AT_FDCWD, path, &spec.fd, &spec.size, &test_err));
    return usp_source_open_at(&spec, point, offset, out, &test_err);
}

#endif
