#include "tests/readers/sources.h"

enum { TEXT_SIZE = 1200 << 10, PIECE = 23456, LARGEST_POINT = 66000, MOST_POINTS = 16 };

static usp_buffer text;

typedef struct point_list {
    size_t count;
    usp_point *points[MOST_POINTS];
} point_list;

static usp_point *through_bytes(const usp_point *point)
{
    usp_writer out = { 0 };
    usp_point_write(point, &out);
    assert_false(out.failed);
    assert_true(out.buffer.size < LARGEST_POINT);
    usp_parser in = { .at = out.buffer.data, .left = out.buffer.size };
    usp_point *copy;
    assert_ok(usp_point_read(&in, &copy, &test_err));
    assert_true(!in.failed && in.left == 0);
    assert_int_equal(usp_point_offset(copy), usp_point_offset(point));
    usp_buffer_clear(&out.buffer);
    return copy;
}

/* Reads the source to its end and frees it. Each point is kept as it comes back from bytes. */
static point_list collect(usp_source *source, uint64_t offset, usp_buffer *got)
{
    point_list list = { 0 };
    uint64_t last = 0;
    got->size = 0;
    while (read_more(source, 10007, got) == USP_OK) {
        const usp_point *point = usp_source_point(source);
        assert_in_range(usp_point_offset(point), last, offset + got->size);
        if (usp_point_offset(point) > last) {
            assert_true(usp_point_offset(point) - last >= 128 << 10);
            assert_true(list.count < MOST_POINTS);
            list.points[list.count++] = through_bytes(point);
            last = usp_point_offset(point);
        }
    }
    assert_int_equal(test_err.status, USP_END);
    usp_source_free(source);
    return list;
}

static point_list points_of(const char *path, const char *encoding)
{
    usp_source *source;
    usp_buffer got = { 0 };
    assert_ok(open_at(path, encoding, NULL, 0, &source));
    point_list list = collect(source, 0, &got);
    usp_buffer_clear(&got);
    return list;
}

static void release(point_list *list)
{
    while (list->count)
        usp_point_unref(list->points[--list->count]);
}

static bool has_points(test_variant variant)
{
    return variant != VARIANT_PLAIN && variant != VARIANT_ZSTD;
}

static void test_every_point_resumes(void **state)
{
    (void)state;
    usp_buffer got = { 0 };
    test_rng rng = { .seed = 1 };
    for (test_variant v = 0; v < VARIANT_COUNT; v++) {
        const char *path = compressed_file(variant_name(v), v, text.data, text.size, PIECE);
        point_list list = points_of(path, NULL);
        assert_true(list.count >= (has_points(v) ? 4 : 0));
        for (size_t i = 0; i <= list.count; i++) {
            usp_point *point = i < list.count ? list.points[i] : through_bytes(NULL);
            uint64_t offset = usp_point_offset(point);
            if (i % 2 || !point)
                offset += rng_below(&rng, text.size - offset + 1);
            usp_source *source;
            assert_ok(open_at(path, NULL, point, offset, &source));
            got.size = 0;
            assert_int_equal(read_rest(source, 1 << 18, &got), USP_END);
            assert_bytes(got, text.data + offset, text.size - offset);
        }
        release(&list);
    }
    usp_buffer_clear(&got);
}

/* Deflate blocks of a few bytes end at every bit, and points among them must still be sparse. */
static void test_points_among_tiny_blocks_and_after_a_resume(void **state)
{
    (void)state;
    enum { SIZE = 800 << 10 };
    usp_buffer got = { 0 };
    static const test_variant variants[] = { VARIANT_GZIP, VARIANT_LZ4_LINKED };
    for (size_t i = 0; i < 2; i++) {
        const char *path = compressed_file("tiny", variants[i], text.data, SIZE, 61);
        point_list first = points_of(path, NULL);
        uint64_t offset = usp_point_offset(first.points[0]);
        usp_source *source;
        assert_ok(open_at(path, NULL, first.points[0], offset, &source));
        point_list second = collect(source, offset, &got);
        assert_int_equal(second.count, first.count);
        for (size_t k = 0; k < second.count; k++) {
            offset = usp_point_offset(second.points[k]);
            assert_int_equal(offset, usp_point_offset(first.points[k]));
            assert_ok(open_at(path, NULL, second.points[k], offset, &source));
            got.size = 0;
            assert_int_equal(read_rest(source, 1 << 18, &got), USP_END);
            assert_bytes(got, text.data + offset, SIZE - offset);
        }
        release(&first);
        release(&second);
    }
    usp_buffer_clear(&got);
}

static void test_a_point_inside_a_foreign_frame_resumes(void **state)
{
    (void)state;
    enum { THIRD = TEXT_SIZE / 3 };
    usp_buffer stored = { 0 }, got = { 0 };
    compress_bytes(VARIANT_ZSTD, text.data, THIRD, PIECE, &stored);
    compress_bytes(VARIANT_GZIP, text.data + THIRD, THIRD, PIECE, &stored);
    compress_bytes(VARIANT_LZ4_LINKED, text.data + 2 * THIRD, THIRD, PIECE, &stored);
    const char *path = scratch_file("mixed", stored.data, stored.size);
    point_list list = points_of(path, NULL);
    assert_true(list.count >= 5);
    for (size_t i = 0; i < list.count; i++) {
        uint64_t offset = usp_point_offset(list.points[i]);
        usp_source *source;
        assert_ok(open_at(path, NULL, list.points[i], offset, &source));
        got.size = 0;
        assert_int_equal(read_rest(source, 1 << 18, &got), USP_END);
        assert_bytes(got, text.data + offset, text.size - offset);
    }
    release(&list);
    usp_buffer_clear(&stored);
    usp_buffer_clear(&got);
}

static void test_a_resume_skips_earlier_bytes_and_still_verifies(void **state)
{
    (void)state;
    static const struct {
        test_variant variant;
        size_t from_end;
        const char *cause;
    } cases[] = {
        { VARIANT_GZIP, 8, "the checksum is wrong" },
        { VARIANT_GZIP, 4, "the length is wrong" },
        { VARIANT_LZ4_LINKED, 1, "the checksum is wrong" },
        { VARIANT_LZ4_INDEPENDENT, 1, "the checksum is wrong" },
    };
    usp_buffer stored = { 0 }, got = { 0 };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        stored.size = 0;
        compress_bytes(cases[i].variant, text.data, text.size, PIECE, &stored);
        point_list list = points_of(scratch_file("sound", stored.data, stored.size), NULL);
        memset(stored.data + 100, 0xFF, stored.size / 2);
        stored.data[stored.size - cases[i].from_end] ^= 1;

        const char *path = scratch_file("damaged", stored.data, stored.size);
        usp_point *last = list.points[list.count - 1];
        uint64_t offset = usp_point_offset(last);
        usp_source *source;
        assert_ok(open_at(path, NULL, last, offset, &source));
        got.size = 0;
        assert_fails(read_rest(source, 1 << 18, &got), USP_EDATA, cases[i].cause);
        assert_bytes(got, text.data + offset, text.size - offset);
        release(&list);
    }
    usp_buffer_clear(&stored);
    usp_buffer_clear(&got);
}

static void test_a_position_that_does_not_fit_is_refused(void **state)
{
    (void)state;
    const char *gzip = compressed_file("g", VARIANT_GZIP, text.data, 300000, PIECE);
    const char *lz4 = compressed_file("l", VARIANT_LZ4_LINKED, text.data, 300000, PIECE);
    const char *small = compressed_file("s", VARIANT_GZIP, text.data, 100, 0);
    const char *plain = scratch_file("p", text.data, 300000);
    point_list list = points_of(gzip, NULL);
    usp_point *point = list.points[0];
    uint64_t at = usp_point_offset(point);
    usp_source *source;
    assert_fails(open_at(lz4, NULL, point, at, &source), USP_EMISMATCH,
                 "the file is lz4, but the saved position is in gzip");
    assert_fails(open_at(plain, NULL, point, at, &source), USP_EMISMATCH, "the file is plain");
    assert_fails(open_at(small, NULL, point, at, &source), USP_EMISMATCH, "ends before");
    assert_fails(open_at(gzip, NULL, point, 300001, &source), USP_EMISMATCH, "ends before");
    assert_fails(open_at(plain, NULL, NULL, 300001, &source), USP_EMISMATCH, "ends before");
    assert_fails(open_at(gzip, NULL, point, at - 1, &source), USP_EINVAL, "does not fit");
    assert_fails(open_at(gzip, "LATIN1", point, at, &source), USP_EINVAL, "does not fit");
    assert_null(source);
    release(&list);
    assert_int_equal(points_of(gzip, "LATIN1").count, 0);
}

static void test_a_damaged_point_is_refused_or_harmless(void **state)
{
    (void)state;
    enum { FIELDS = 80, SIZE = 300000 };
    usp_buffer got = { 0 };
    static const test_variant variants[] = { VARIANT_GZIP, VARIANT_LZ4_LINKED };
    for (size_t i = 0; i < 2; i++) {
        const char *path = compressed_file("d", variants[i], text.data, SIZE, PIECE);
        point_list list = points_of(path, NULL);
        uint64_t offset = usp_point_offset(list.points[list.count - 1]);
        usp_writer out = { 0 };
        usp_point_write(list.points[list.count - 1], &out);
        size_t refused = 0;
        for (size_t at = 0; at < FIELDS; at++) {
            usp_point *point;
            usp_parser in = { .at = out.buffer.data, .left = at };
            assert_ok(usp_point_read(&in, &point, &test_err));
            assert_true(in.failed && !point);

            out.buffer.data[at] ^= 0x88;
            in = (usp_parser){ .at = out.buffer.data, .left = out.buffer.size };
            assert_ok(usp_point_read(&in, &point, &test_err));
            out.buffer.data[at] ^= 0x88;
            assert_true(in.failed == !point);
            refused += in.failed;

            /* Only a wrong decoded offset, in bytes 2 to 9, is beyond what a checksum can see. */
            usp_source *source;
            got.size = 0;
            if (point && open_at(path, NULL, point, offset, &source) == USP_OK &&
                read_rest(source, 1 << 16, &got) == USP_END && at > 9)
                assert_bytes(got, text.data + offset, SIZE - offset);
            usp_point_unref(point);
        }
        assert_true(refused >= 12);
        usp_buffer_clear(&out.buffer);
        release(&list);
    }
    usp_buffer_clear(&got);
}

static void test_cancelling_ends_a_skip(void **state)
{
    (void)state;
    usp_cancel *cancel;
    assert_ok(usp_cancel_new(true, &cancel, &test_err));
    usp_cancel_set(cancel);
    usp_source_spec spec = { .name = "z", .cancel = cancel };
    const char *path = compressed_file("z", VARIANT_ZSTD, text.data, 1000, 0);
    assert_ok(usp_file_open(AT_FDCWD, path, &spec.fd, &spec.size, &test_err));
    usp_source *source;
    assert_fails(usp_source_open_at(&spec, NULL, 900, &source, &test_err), USP_ECANCELLED, "z: ");
    assert_int_equal(fcntl(spec.fd, F_GETFD), -1);
    usp_cancel_free(cancel);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_point_resumes),
        cmocka_unit_test(test_points_among_tiny_blocks_and_after_a_resume),
        cmocka_unit_test(test_a_point_inside_a_foreign_frame_resumes),
        cmocka_unit_test(test_a_resume_skips_earlier_bytes_and_still_verifies),
        cmocka_unit_test(test_a_position_that_does_not_fit_is_refused),
        cmocka_unit_test(test_a_damaged_point_is_refused_or_harmless),
        cmocka_unit_test(test_cancelling_ends_a_skip),
    };
    text = sample_text(1, TEXT_SIZE);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    usp_buffer_clear(&text);
    return failed;
}
