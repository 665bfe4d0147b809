/* One file that is read while it is being written. */
#include "readers/record_file.h"
#include "tests/readers/binary.h"

typedef struct follower {
    usp_record_rules rules;
    usp_writer saved;
    usp_buffer got;
    bool held_back;
} follower;

static follower follower_of(const usp_reader_options *options, bool holds_back)
{
    follower f = { 0 };
    assert_ok(usp_record_rules_init(&f.rules, options, &test_err));
    f.rules.reads_growth = true;
    f.rules.holds_back = holds_back;
    return f;
}

static void follower_clear(follower *f)
{
    usp_buffer_clear(&f->saved.buffer);
    usp_buffer_clear(&f->got);
}

/* Gives the file these bytes, goes on from the saved position to its end, and saves again. */
static usp_status visit(follower *f, const void *data, size_t size)
{
    const char *path = fresh_file(data, size);
    usp_record_file *file;
    usp_parser in = { .at = f->saved.buffer.data, .left = f->saved.buffer.size };
    usp_status st = in.left ? usp_record_file_restore(&in, NULL, &f->rules, &file, &test_err)
                            : usp_record_file_open(path, &f->rules, &file, &test_err);
    assert_false(in.failed);
    if (st != USP_OK)
        return st;
    usp_record_list list = { 0 };
    while (st == USP_OK) {
        st = usp_record_file_take(file, 3, &list, &test_err);
        describe_list(&list, &f->got);
    }
    assert_int_equal(usp_record_file_take(file, 3, &list, &test_err), st);
    assert_int_equal(list.count, 0);
    f->held_back = usp_record_file_held_back(file);
    f->saved.buffer.size = 0;
    assert_int_equal(usp_record_file_save(file, &f->saved, NULL), USP_OK);
    usp_record_list_free(&list);
    usp_record_file_free(file);
    return st;
}

#define assert_got(f, text) assert_bytes((f).got, text, strlen(text))

/* In steps of `step` bytes, which must give what one reading of the finished file does. */
static void check_growth(usp_reader_options options, int wrap, const usp_buffer *data, size_t piece,
                         size_t step)
{
    if (options.kind > USP_READER_TFRECORD ||
        (options.kind == USP_READER_LINES && wrap >= WRAP_ZLIB))
        options.compression = compression_of(wrap);
    usp_buffer stored = wrapped(wrap, data, piece), want = { 0 };
    describe_file(fresh_file(stored.data, stored.size), &options, 9, &want);
    assert_true(want.size > 20);
    follower f = follower_of(&options, true);
    for (size_t size = 0; size < stored.size; size += step)
        assert_fails(visit(&f, stored.data, size), USP_END, "");
    for (int again = 0; again < 2; again++)
        assert_fails(visit(&f, stored.data, stored.size), USP_END, "");
    assert_false(f.held_back);
    assert_bytes(f.got, want.data, want.size - strlen("<end>"));
    follower_clear(&f);
    usp_buffer_clear(&stored);
    usp_buffer_clear(&want);
}

static void test_a_file_may_grow_by_one_byte_at_a_time(void **state)
{
    (void)state;
    usp_buffer want = { 0 }, frames = sample_frames(24, 8, &want), text = { 0 }, wide = { 0 };
    append(&text, TEXT("\xEF\xBB\xBFone\r\n\n\r\nfour\rfour\nfive\r\n"));
    append(&wide, TEXT("\xFF\xFEh\0\n\0\xE9\0\n\0a\0\r\0\n\0b\0\n\0c\0\n\0"));
    usp_reader_options utf16 = { .skip_header_lines = 1, .encoding = "UTF-16" };
    for (int wrap = 0; wrap < WRAP_COUNT; wrap += (int)case_stride) {
        check_growth(options_of("tfrecord"), wrap, &frames, 60, 1);
        check_growth(options_of("lines"), wrap, &text, 16, 1);
        check_growth(options_of("lines,header=2"), wrap, &text, 16, 1);
        check_growth(options_of("fixed:5,header=4,footer=3,hop=3"), wrap, &text, 16, 1);
        check_growth(options_of("fixed:2,hop=7"), wrap, &text, 16, 1);
    }
    check_growth(utf16, VARIANT_PLAIN, &wide, 0, 1);
    check_growth(options_of("file"), VARIANT_GZIP, &text, 0, 1);
    usp_buffer_clear(&wide);
    usp_buffer_clear(&text);
    usp_buffer_clear(&frames);
    usp_buffer_clear(&want);
}

static void test_a_file_may_grow_across_access_points(void **state)
{
    (void)state;
    usp_buffer want = { 0 }, frames = sample_frames(600000, 3000, &want);
    usp_buffer text = sample_text(1, 600000);
    text.data[text.size - 1] = '\n';
    for (int wrap = 0; wrap < WRAP_COUNT; wrap += (int)case_stride) {
        check_growth(options_of("tfrecord"), wrap, &frames, 20000, 50001);
        check_growth(options_of("lines"), wrap, &text, 20000, 50001);
    }
    usp_buffer_clear(&text);
    usp_buffer_clear(&frames);
    usp_buffer_clear(&want);
}

/* Such a file has no end mark, so it seems finished after each block. */
static void test_legacy_lz4_may_grow_by_whole_blocks(void **state)
{
    (void)state;
    usp_buffer text = sample_text(1, 512 << 10);
    usp_buffer stored = wrapped(VARIANT_LZ4_LEGACY, &text, 256 << 10);
    uint32_t first_block;
    memcpy(&first_block, stored.data + 4, sizeof first_block);
    check_growth(options_of("fixed:1K"), VARIANT_LZ4_LEGACY, &text, 256 << 10, 8 + first_block);
    usp_buffer_clear(&stored);
    usp_buffer_clear(&text);
}

static void test_a_growing_frame_whose_length_is_a_magic_is_held_back(void **state)
{
    (void)state;
    usp_buffer text = sample_text(1, 0x8B1F), frame = { 0 };
    append_frame(&frame, text.data, text.size);
    follower f = follower_of(&(usp_reader_options){ .kind = USP_READER_TFRECORD }, true);
    for (size_t size = 1; size < 20; size++) {
        assert_fails(visit(&f, frame.data, size), USP_END, "");
        assert_true(f.held_back);
    }
    assert_fails(visit(&f, frame.data, frame.size), USP_END, "");
    assert_int_equal(f.got.size, strlen("f:0=|") + text.size);
    append(&frame, TEXT("damage is still damage"));
    assert_fails(visit(&f, frame.data, frame.size), USP_EDATA, "checksum is wrong");
    follower_clear(&f);
    usp_buffer_clear(&frame);
    usp_buffer_clear(&text);
}

static void test_a_held_line_is_still_limited(void **state)
{
    (void)state;
    follower f = follower_of(&(usp_reader_options){ .max_record = 2 }, true);
    assert_fails(visit(&f, TEXT("a\nbc\r")), USP_END, "");
    assert_true(f.held_back);
    assert_fails(visit(&f, TEXT("a\nbc\r\ndef")), USP_ERECORD, "f:3: the line is longer");
    assert_got(f, "f:1=a|f:2=bc|");
    follower_clear(&f);
}

static void test_a_record_that_was_taken_may_not_grow(void **state)
{
    (void)state;
    follower f = follower_of(NULL, false);
    assert_fails(visit(&f, TEXT("a")), USP_END, "");
    assert_fails(visit(&f, TEXT("a")), USP_END, "");
    assert_fails(visit(&f, TEXT("a\nb")), USP_END, "");
    assert_fails(visit(&f, TEXT("a\nb\r\nc")), USP_END, "");
    assert_fails(visit(&f, TEXT("a\nb\r\ncd\n")), USP_EMISMATCH, "f:3: the line was read without");
    assert_got(f, "f:1=a|f:2=b|f:3=c|");
    follower_clear(&f);

    f = follower_of(&(usp_reader_options){ .kind = USP_READER_FILE }, false);
    assert_fails(visit(&f, TEXT("a")), USP_END, "");
    assert_fails(visit(&f, TEXT("a")), USP_END, "");
    assert_fails(visit(&f, TEXT("ab")), USP_EMISMATCH, "f: the file has grown since it was read");
    assert_got(f, "f=a|");
    follower_clear(&f);
}

static void test_a_take_may_be_limited_in_bytes(void **state)
{
    (void)state;
    usp_buffer text = sample_text(1, 1 << 20);
    for (int fixed = 0; fixed < 2; fixed++) {
        usp_reader_options options = options_of(fixed ? "fixed:1K" : "lines");
        follower f = follower_of(&options, false);
        f.rules.take_bytes = 10000;
        usp_record_file *file;
        usp_record_list list = { 0 };
        assert_ok(
            usp_record_file_open(fresh_file(text.data, text.size), &f.rules, &file, &test_err));
        assert_ok(usp_record_file_take(file, SIZE_MAX, &list, &test_err));
        assert_in_range(list.values[list.count - 1].data - list.values[0].data, 9000, 10000);
        usp_record_list_free(&list);
        usp_record_file_free(file);
    }
    usp_buffer_clear(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_file_may_grow_by_one_byte_at_a_time),
        cmocka_unit_test(test_a_file_may_grow_across_access_points),
        cmocka_unit_test(test_legacy_lz4_may_grow_by_whole_blocks),
        cmocka_unit_test(test_a_growing_frame_whose_length_is_a_magic_is_held_back),
        cmocka_unit_test(test_a_held_line_is_still_limited),
        cmocka_unit_test(test_a_record_that_was_taken_may_not_grow),
        cmocka_unit_test(test_a_take_may_be_limited_in_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
