/* Saving and restoring the binary readers, and their use of memory. */
#include "tests/readers/binary.h"
#include "tests/support/failing.h"

static long countdown; /* the allocation that brings it to 0 fails */
static long allocations;

static bool fails_now(void)
{
    allocations++;
    return countdown > 0 && --countdown == 0;
}

static void test_d7_restore_at_every_record_of_every_codec(void **state)
{
    (void)state;
    static const char *const readers[] = { "tfrecord", "fixed:7,header=3,footer=5", "fixed:9,hop=4",
                                           "fixed:2,hop=11,footer=13", "file" };
    usp_buffer want = { 0 }, frames = sample_frames(40, 8, &want);
    for (int wrap = 0; wrap < WRAP_COUNT; wrap++) {
        usp_buffer stored = wrapped(wrap, &frames, 50);
        const char *paths[] = { fresh_file(stored.data, stored.size), scratch_path("missing"),
                                scratch_file("cut", stored.data, stored.size - 1),
                                scratch_path("f"), NULL };
        for (size_t i = 0; i < sizeof readers / sizeof *readers; i++) {
            usp_reader_options options = options_of(readers[i]);
            options.compression = i ? compression_of(wrap) : USP_COMPRESSION_DEFAULT;
            check_every_restore(paths, &options, 1, 4096);
        }
        assert_int_equal(unlink(paths[2]), 0);
        usp_buffer_clear(&stored);
    }
    usp_buffer_clear(&frames);
    usp_buffer_clear(&want);
}

static void test_d7_restore_at_every_record_across_access_points(void **state)
{
    (void)state;
    static const char *const readers[] = { "tfrecord", "fixed:150K,hop=70K,footer=140K",
                                           "fixed:9,hop=200K" };
    usp_buffer want = { 0 }, frames = sample_frames(800 << 10, 150 << 10, &want);
    for (int wrap = 0; wrap < WRAP_COUNT; wrap += (int)case_stride) {
        const char *paths[] = { wrapped_file(wrap, &frames, 20000), NULL };
        for (size_t i = 0; i < sizeof readers / sizeof *readers; i++) {
            usp_reader_options options = options_of(readers[i]);
            options.compression = compression_of(wrap);
            check_every_restore(paths, &options, 1, wrap == VARIANT_PLAIN ? 4096 : 70000);
        }
    }
    usp_buffer_clear(&frames);
    usp_buffer_clear(&want);
}

static usp_bytes save_after(usp_reader *reader, size_t count)
{
    usp_record_list list = { 0 };
    assert_ok(usp_reader_read_up_to(reader, count, 0, &list, &test_err));
    assert_int_equal(list.count, count);
    usp_record_list_free(&list);
    return save(reader);
}

static void test_zlib_is_entered_midway_and_still_verified(void **state)
{
    (void)state;
    usp_buffer want = { 0 }, got = { 0 }, frames = sample_frames(1 << 20, 100, &want);
    usp_buffer stored = wrapped(WRAP_ZLIB, &frames, 20000);
    const char *paths[] = { fresh_file(stored.data, stored.size), NULL };
    usp_reader *reader = reader_of(paths, &(usp_reader_options){ .kind = USP_READER_TFRECORD });
    usp_bytes saved = save_after(reader, 12000);

    memset(stored.data + stored.size / 8, 0xFF,
           64); /* decoding from the start would stumble here */
    for (int damaged = 0; damaged < 2; damaged++) {
        stored.data[stored.size - 1] ^= (uint8_t)damaged;
        fresh_file(stored.data, stored.size);
        assert_ok(restore(reader, saved));
        got.size = 0;
        describe_rest(reader, 1000, &got);
        const char *end = damaged ? "<data><end>" : "<end>";
        size_t size = got.size - strlen(end);
        assert_true(size > 100000);
        assert_memory_equal(got.data + size, end, strlen(end));
        assert_memory_equal(got.data, want.data + want.size - strlen("<end>") - size, size);
    }
    usp_reader_free(reader);
    usp_bytes_free(&saved);
    usp_buffer_clear(&stored);
    usp_buffer_clear(&frames);
    usp_buffer_clear(&want);
    usp_buffer_clear(&got);
}

static void test_other_options_are_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "tfrecord", "the reader is 'tfrecord', but the state was saved with 'fixed'" },
        { "fixed:2,compression=auto",
          "compression is 'auto', but the state was saved with 'none'" },
        { "fixed:3", "record_bytes is 3, but the state was saved with 2" },
        { "fixed:2,header=1", "header_bytes" },
        { "fixed:2,footer=1", "footer_bytes" },
        { "fixed:2,hop=1", "hop_bytes" },
        { "fixed:2,hop=2,compression=none", "" },
    };
    const char *paths[] = { fresh_file(TEXT("abcd")), NULL };
    usp_reader_options options = options_of("fixed:2");
    usp_reader *reader = reader_of(paths, &options);
    usp_bytes saved = save_after(reader, 1);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        usp_reader_free(reader);
        options = options_of(cases[i][0]);
        reader = reader_of(paths, &options);
        assert_fails(restore(reader, saved), cases[i][1][0] ? USP_EMISMATCH : USP_OK, cases[i][1]);
    }
    assert_read(reader, 9, "f:1=cd|");
    usp_reader_free(reader);
    usp_bytes_free(&saved);
}

/* The envelope is sound here, so only the reader's own checks stand between it and nonsense. */
static void test_a_place_that_no_reader_could_reach_is_refused(void **state)
{
    (void)state;
    static const usp_format format = { .magic = "USPREADR", .kind = "state", .version = 1 };
    enum { COUNT_FROM_END = 8 + 1 + 1 };
    usp_buffer want = { 0 }, frames = sample_frames(40, 8, &want);
    const char *paths[] = { fresh_file(frames.data, frames.size), NULL };
    for (int fixed = 0; fixed < 2; fixed++) {
        usp_reader_options options = options_of(fixed ? "fixed:4,hop=1G" : "tfrecord");
        usp_reader *reader = reader_of(paths, &options);
        usp_bytes saved = save_after(reader, 1);
        usp_buffer body = { 0 };
        uint32_t version;
        assert_ok(usp_unseal(&format, "", saved.data, saved.size, &body, &version, &test_err));
        for (int shift = 0; shift < 64; shift++) {
            usp_writer out = { 0 };
            memcpy(body.data + body.size - COUNT_FROM_END, &(uint64_t){ UINT64_C(1) << shift }, 8);
            usp_put_raw(&out, body.data, body.size);
            usp_bytes_free(&saved);
            assert_ok(usp_seal(&format, &out, &saved, &test_err));
            assert_fails(restore(reader, saved), shift ? USP_EDATA : USP_OK,
                         shift ? "no sense" : "");
        }
        usp_bytes_free(&saved);
        usp_buffer_clear(&body);
        usp_reader_free(reader);
    }
    usp_buffer_clear(&frames);
    usp_buffer_clear(&want);
}

/* Reads the file, saving and restoring after each read. What it gets must be right. */
static usp_status read_and_restore(const char *path, const usp_reader_options *options,
                                   const usp_buffer *data)
{
    usp_reader *reader;
    usp_record_list list = { 0 };
    size_t at = 0, before = options->kind == USP_READER_TFRECORD ? USP_TFRECORD_HEADER : 0;
    usp_status st = usp_reader_open(&path, 1, options, &reader, &test_err);
    while (st == USP_OK) {
        usp_bytes saved = { 0 };
        st = usp_reader_read_up_to(reader, 40, 0, &list, &test_err);
        for (size_t i = 0; i < list.count; i++) {
            assert_true(
                memcmp(list.values[i].data, data->data + at + before, list.values[i].size) == 0);
            at += list.values[i].size + (before ? USP_TFRECORD_OVERHEAD : 0);
        }
        if (st == USP_OK)
            st = usp_reader_serialize_state(reader, &saved, &test_err);
        if (st == USP_OK)
            st = usp_reader_restore_state(reader, saved.data, saved.size, &test_err);
        usp_bytes_free(&saved);
    }
    assert_true(st != USP_END || at == data->size);
    usp_record_list_free(&list);
    usp_reader_free(reader);
    return st;
}

static void test_any_allocation_may_fail(void **state)
{
    (void)state;
    usp_buffer want = { 0 }, frames = sample_frames(280000, 9000, &want);
    static const struct {
        const char *reader;
        int wrap;
    } cases[] = { { "tfrecord", VARIANT_PLAIN },
                  { "tfrecord", WRAP_ZLIB },
                  { "fixed:4000,compression=zstd", VARIANT_ZSTD_FRAMES },
                  { "file,compression=lz4", VARIANT_LZ4_LINKED } };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        usp_reader_options options = options_of(cases[i].reader);
        frames.size -= options.record_bytes ? frames.size % (size_t)options.record_bytes : 0;
        const char *path = wrapped_file(cases[i].wrap, &frames, 50000);
        long failures = 0;
        do {
            countdown = ++failures;
            usp_status st = read_and_restore(path, &options, &frames);
            if (st != USP_END)
                assert_fails(st, countdown ? USP_END : USP_ENOMEM, "out of memory");
        } while (countdown == 0);
        countdown = 0;
        assert_true(failures > 20);
    }
    usp_buffer_clear(&frames);
    usp_buffer_clear(&want);
}

static void test_reading_does_not_allocate_for_each_record(void **state)
{
    (void)state;
    usp_buffer want = { 0 }, frames = sample_frames(2 << 20, 100, &want);
    append_header(&frames, (uint64_t)2 << 30);
    const char *paths[] = { fresh_file(frames.data, frames.size), NULL };
    usp_reader *reader = reader_of(paths, &(usp_reader_options){ .kind = USP_READER_TFRECORD,
                                                                 .max_record = (int64_t)2 << 30 });
    usp_record_list list = { 0 };
    usp_status st = USP_OK;
    allocations = 0;
    while (st == USP_OK)
        st = usp_reader_read(reader, 0, &list, &test_err);
    assert_fails(st, USP_EDATA, "cut short inside a TFRecord frame");
    assert_true(usp_reader_num_records_produced(reader) > 40000);
    assert_in_range(allocations, 1, 25);
    usp_record_list_free(&list);
    usp_reader_free(reader);
    usp_buffer_clear(&frames);
    usp_buffer_clear(&want);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_d7_restore_at_every_record_of_every_codec),
        cmocka_unit_test(test_d7_restore_at_every_record_across_access_points),
        cmocka_unit_test(test_zlib_is_entered_midway_and_still_verified),
        cmocka_unit_test(test_other_options_are_refused),
        cmocka_unit_test(test_a_place_that_no_reader_could_reach_is_refused),
        cmocka_unit_test(test_any_allocation_may_fail),
        cmocka_unit_test(test_reading_does_not_allocate_for_each_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
