/* gzip sources against zlib on its own: the same text, access points, verdict and words. */
#include <pthread.h>
#include <stdlib.h>

#include "readers/codecs/isal.h"
#include "readers/codecs/point.h"
#include "src/core/crc32c.h"
#include "tests/readers/sources.h"

enum { GZIP_MODE = MAX_WBITS + 16, SPACING = 128 << 10, WINDOW = 32 << 10, HEADER = 10 };

/* Falling back to zlib hides any fault of the quicker decoder, so what it decodes is counted. */
static size_t by_zlib;

int __real_inflate(z_stream *z, int flush);
int __wrap_inflate(z_stream *z, int flush);
int __wrap_inflate(z_stream *z, int flush)
{
    uInt room = z->avail_out;
    int code = __real_inflate(z, flush);
    by_zlib += room - z->avail_out;
    return code;
}

/* UNSPOOL_TEST_ROUNDS multiplies the random cases. */
static uint64_t rounds(uint64_t usual)
{
    const char *factor = getenv("UNSPOOL_TEST_ROUNDS");
    return usual * (factor ? strtoull(factor, NULL, 10) : 1);
}

/* Prose, with stretches of noise, of one byte, and of repeats from as far back as there is. */
static usp_buffer mixed_text(test_rng *rng, size_t size)
{
    usp_buffer text = sample_text(rng_below(rng, 1000), size);
    for (size_t at = rng_below(rng, size); at < size; at += rng_below(rng, size / 2)) {
        uint64_t kind = rng_below(rng, 3), end = at + rng_below(rng, size / 8);
        for (size_t back = WINDOW - 262; at < end && at < size; at++)
            text.data[at] = kind == 0                 ? (uint8_t)rng_below(rng, 256)
                            : kind == 1 && at >= back ? text.data[at - back]
                                                      : 'x';
    }
    return text;
}

/* One member. With `varied`, each piece has its own kind of blocks and its own kind of flush. */
static usp_buffer deflated(test_rng *rng, const usp_buffer *text, size_t piece, bool varied)
{
    static const int strategies[] = { Z_DEFAULT_STRATEGY, Z_DEFAULT_STRATEGY, Z_FIXED,
                                      Z_HUFFMAN_ONLY, Z_RLE };
    static const int flushes[] = { Z_BLOCK, Z_PARTIAL_FLUSH, Z_SYNC_FLUSH, Z_FULL_FLUSH };
    usp_buffer out = { 0 };
    z_stream z = { 0 };
    int memory = varied ? 5 + (int)rng_below(rng, 5) : 9;
    assert_int_equal(deflateInit2(&z, 1, Z_DEFLATED, GZIP_MODE, memory, Z_DEFAULT_STRATEGY), Z_OK);
    assert_true(usp_buffer_reserve(&out, 2 * text->size + 1000));
    z.next_in = text->data;
    z.next_out = out.data;
    z.avail_out = (uInt)out.capacity;
    for (size_t left = text->size, size; left; left -= size) {
        size = varied ? 1 + rng_below(rng, piece) : piece;
        size = size < left ? size : left;
        z.avail_in = 0;
        if (varied)
            assert_int_equal(
                deflateParams(&z, (int)rng_below(rng, 5), strategies[rng_below(rng, 5)]), Z_OK);
        z.avail_in = (uInt)size;
        int flush = flushes[rng_below(rng, 4)];
        assert_int_equal(deflate(&z, size == left && flush == Z_BLOCK ? Z_NO_FLUSH : flush), Z_OK);
    }
    assert_int_equal(deflate(&z, Z_FINISH), Z_STREAM_END);
    out.size = z.total_out;
    deflateEnd(&z);
    return out;
}

typedef struct boundary {
    uint64_t decoded, stored;
    uint32_t crc;
    uint8_t spare_bits;
} boundary;

typedef struct verdict {
    usp_buffer text;
    usp_buffer points; /* boundary */
    char words[100];   /* empty for a sound member */
} verdict;

static verdict ask_zlib(const uint8_t *stored, size_t size)
{
    verdict v = { 0 };
    z_stream z = { .next_in = stored, .avail_in = (uInt)size };
    assert_int_equal(inflateInit2(&z, GZIP_MODE), Z_OK);
    int code;
    uint64_t last = 0;
    do {
        assert_true(usp_buffer_reserve(&v.text, WINDOW));
        z.next_out = v.text.data + v.text.size;
        z.avail_out = WINDOW;
        code = __real_inflate(&z, Z_BLOCK);
        v.text.size = z.total_out;
        if ((z.data_type & 192) == 128 && z.total_out - last >= SPACING) {
            boundary b = { z.total_out, z.total_in, (uint32_t)z.adler, z.data_type & 7 };
            append(&v.points, &b, sizeof b);
            last = z.total_out;
        }
    } while (code == Z_OK || (code == Z_BUF_ERROR && z.data_type & 128));

    if (code == Z_BUF_ERROR)
        snprintf(v.words, sizeof v.words, "byte %zu: the file is cut short", size);
    else if (code != Z_STREAM_END && strncmp(z.msg, TEXT("incorrect")) == 0)
        strcpy(v.words, " is wrong");
    else if (code != Z_STREAM_END)
        snprintf(v.words, sizeof v.words, "byte %lu: damaged gzip data: %s", z.total_in, z.msg);
    inflateEnd(&z);
    return v;
}

static void forget(verdict *v)
{
    usp_buffer_clear(&v->text);
    usp_buffer_clear(&v->points);
}

/* Returns whether the member is sound. */
static bool assert_as_zlib(const uint8_t *stored, size_t size, size_t capacity)
{
    verdict v = ask_zlib(stored, size);
    usp_buffer got = { 0 };
    usp_status st = decode(stored, size, NULL, capacity, &got);
    /* A member that ends early has stray bytes behind it, which zlib does not look at. */
    if (*v.words && !(v.words[0] == ' ' && strstr(test_err.message, "cut short inside a gzip m")))
        assert_fails(st, USP_EDATA, v.words);
    assert_int_equal(st, *v.words ? USP_EDATA : USP_END);
    assert_bytes(got, v.text.data, v.text.size);
    usp_buffer_clear(&got);
    forget(&v);
    return st == USP_END;
}

static size_t any_capacity(test_rng *rng)
{
    return 1 + rng_below(rng, (uint64_t)1 << (6 + rng_below(rng, 14)));
}

static void assert_point(const usp_point *point, const boundary *b, const usp_buffer *stored,
                         const usp_buffer *text)
{
    usp_writer saved = { 0 };
    usp_put_u64(&saved, b->decoded);
    usp_put_u32(&saved, b->crc);
    usp_put_u8(&saved, b->spare_bits);
    usp_put_u8(&saved, stored->data[b->stored - 1]);
    usp_put_blob(&saved, text->data + b->decoded - WINDOW, WINDOW);
    assert_int_equal(point->decoded_offset, b->decoded);
    assert_int_equal(point->stored_offset, b->stored);
    assert_bytes(point->saved, saved.buffer.data, saved.buffer.size);
    usp_buffer_clear(&saved.buffer);
}

/* The source is opened anew at some points, and must find the same later ones. */
static void test_every_point_is_one_of_zlibs_to_the_bit(void **state)
{
    (void)state;
    unsigned spare_bits_seen = 0;
    for (uint64_t seed = 0; seed < rounds(10); seed++) {
        test_rng rng = { .seed = seed };
        usp_buffer text = mixed_text(&rng, 1000000), got = { 0 };
        usp_buffer stored = deflated(&rng, &text, (size_t)1000 << seed % 4 * 3, true);
        verdict v = ask_zlib(stored.data, stored.size);
        const char *path = scratch_file("points", stored.data, stored.size);
        const boundary *next = (const boundary *)v.points.data;
        usp_source *source;
        assert_ok(open_at(path, NULL, NULL, 0, &source));
        for (uint64_t last = 0;
             read_more(source, any_capacity(&rng) % SPACING + 1, &got) == USP_OK;) {
            usp_point *point = usp_source_point(source);
            if (usp_point_offset(point) == last || usp_point_offset(point) == text.size)
                continue;
            last = point->decoded_offset;
            assert_true((const uint8_t *)next < v.points.data + v.points.size);
            spare_bits_seen |= 1U << next->spare_bits;
            assert_point(point, next++, &stored, &text);
            if (rng_below(&rng, 2)) {
                usp_source *old = source;
                assert_ok(open_at(path, NULL, point, got.size, &source));
                usp_source_free(old);
            }
        }
        assert_int_equal(test_err.status, USP_END);
        assert_true((const uint8_t *)next == v.points.data + v.points.size ||
                    next->decoded == text.size);
        assert_bytes(got, text.data, text.size);
        usp_source_free(source);
        assert_int_equal(unlink(path), 0);
        forget(&v);
        usp_buffer_clear(&stored);
        usp_buffer_clear(&text);
        usp_buffer_clear(&got);
    }
    assert_int_equal(spare_bits_seen, 0xFF);
}

static void test_isal_decodes_all_of_a_sound_file(void **state)
{
    (void)state;
    test_rng rng = { .seed = 1 };
    usp_buffer text = sample_text(1, 700000);
    for (size_t piece = 4000; piece < 1000000; piece *= 15) {
        usp_buffer stored = deflated(&rng, &text, piece, false);
        for (size_t capacity = 100; capacity < 2000000; capacity *= 21) {
            by_zlib = 0;
            assert_true(assert_as_zlib(stored.data, stored.size, capacity));
            assert_int_equal(by_zlib, usp_isal_usable() ? 0 : text.size);
        }
        usp_buffer_clear(&stored);
    }
    usp_buffer stored = deflated(&rng, &text, 200, false);
    by_zlib = 0;
    assert_true(assert_as_zlib(stored.data, stored.size, 1 << 18));
    assert_true(by_zlib > text.size * 99 / 100);
    usp_buffer_clear(&stored);
    usp_buffer_clear(&text);
}

/* Among these are codes that are incomplete yet decode to the right text, which gzip refuses. */
static void test_every_flipped_bit_and_cut_of_a_small_member(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < rounds(2); seed++) {
        test_rng rng = { .seed = seed };
        usp_buffer text = sample_text(seed, 300);
        usp_buffer stored = deflated(&rng, &text, 300, seed % 2);
        for (size_t at = HEADER; at < stored.size; at++) {
            assert_false(assert_as_zlib(stored.data, at, 1000));
            for (int bit = 0; bit < 8; bit++) {
                stored.data[at] ^= (uint8_t)(1 << bit);
                assert_as_zlib(stored.data, stored.size, 1000);
                stored.data[at] ^= (uint8_t)(1 << bit);
            }
        }
        usp_buffer_clear(&stored);
        usp_buffer_clear(&text);
    }
}

/* zlib takes over in the middle of a block, after text that it never saw being decoded. */
static void test_damage_and_cuts_deep_in_a_member(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < rounds(4); seed++) {
        test_rng rng = { .seed = seed };
        usp_buffer text = mixed_text(&rng, seed % 2 ? 30000 : 150000);
        usp_buffer stored = deflated(&rng, &text, 100000, true);
        for (int i = 0; i < 25; i++) {
            size_t at = HEADER + rng_below(&rng, stored.size - HEADER - 8);
            assert_false(assert_as_zlib(stored.data, at, any_capacity(&rng)));
            uint8_t sound[8];
            memcpy(sound, stored.data + at, sizeof sound);
            for (size_t k = rng_below(&rng, sizeof sound) + 1; k--;)
                stored.data[at + k] ^= (uint8_t)rng_below(&rng, 256);
            assert_as_zlib(stored.data, stored.size, any_capacity(&rng));
            memcpy(stored.data + at, sound, sizeof sound);
        }
        usp_buffer_clear(&stored);
        usp_buffer_clear(&text);
    }
}

typedef struct feeder {
    int fd;
    test_rng rng;
    const usp_buffer *bytes;
} feeder;

static void *feed(void *argument)
{
    feeder *f = argument;
    for (size_t at = 0, size; at < f->bytes->size; at += size) {
        size = 1 + rng_below(&f->rng, (uint64_t)1 << rng_below(&f->rng, 13));
        size = size < f->bytes->size - at ? size : f->bytes->size - at;
        if (write(f->fd, f->bytes->data + at, size) < 0)
            break;
    }
    close(f->fd);
    return NULL;
}

/* In packet mode, each read of the pipe gets one write. */
static void test_a_pipe_may_split_the_bytes_anywhere(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < rounds(6); seed++) {
        test_rng rng = { .seed = seed };
        usp_buffer text = mixed_text(&rng, 200000), got = { 0 };
        usp_buffer stored = deflated(&rng, &text, 30000, true);
        stored.size -= seed % 2 * (1 + rng_below(&rng, stored.size / 2));
        verdict v = ask_zlib(stored.data, stored.size);
        int fds[2];
        assert_int_equal(pipe2(fds, O_DIRECT), 0);
        feeder f = { fds[1], rng, &stored };
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, feed, &f), 0);
        usp_source *source;
        usp_source_spec spec = { .name = "pipe", .fd = fds[0], .size = USP_SIZE_OF_PIPE };
        assert_ok(usp_source_open_at(&spec, NULL, 0, &source, &test_err));
        assert_fails(read_rest(source, any_capacity(&rng), &got), seed % 2 ? USP_EDATA : USP_END,
                     v.words);
        assert_int_equal(pthread_join(thread, NULL), 0);
        assert_bytes(got, v.text.data, v.text.size);
        forget(&v);
        usp_buffer_clear(&stored);
        usp_buffer_clear(&text);
        usp_buffer_clear(&got);
    }
}

static void test_checksums_do_not_depend_on_isal(void **state)
{
    (void)state;
    assert_int_equal(usp_crc32c_portable((const uint8_t *)"123456789", 9), 0xE3069283);
    usp_buffer text = sample_text(2, 3000);
    for (size_t size = 0; size < 2900; size += 1 + size / 16) {
        const uint8_t *data = text.data + size % 61;
        assert_int_equal(usp_crc32c(data, size), usp_crc32c_portable(data, size));
        assert_int_equal(usp_crc32((uint32_t)size, data, size), crc32_z(size, data, size));
    }
    usp_buffer_clear(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_point_is_one_of_zlibs_to_the_bit),
        cmocka_unit_test(test_isal_decodes_all_of_a_sound_file),
        cmocka_unit_test(test_every_flipped_bit_and_cut_of_a_small_member),
        cmocka_unit_test(test_damage_and_cuts_deep_in_a_member),
        cmocka_unit_test(test_a_pipe_may_split_the_bytes_anywhere),
        cmocka_unit_test(test_checksums_do_not_depend_on_isal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
