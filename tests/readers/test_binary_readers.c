/* TFRecord, fixed-length and whole-file readers: records, keys, damage and options. */
#include "tests/readers/binary.h"

/* The records up to the first error, which must be `status` with `text` in its message. */
static void assert_stops(const char *path, usp_reader_options options, const char *records,
                         usp_status status, const char *text)
{
    usp_reader *reader = reader_of((const char *[]){ path, NULL }, &options);
    if (records[0])
        assert_read(reader, 99, records);
    usp_record_list list = { 0 };
    assert_fails(usp_reader_read(reader, 0, &list, &test_err), status, text);
    assert_read(reader, 1, "<end>");
    assert_int_equal(usp_reader_num_work_units_completed(reader), status == USP_END);
    usp_record_list_free(&list);
    usp_reader_free(reader);
}

static usp_buffer recorded(const char *name)
{
    const char *root = getenv("srcdir"); /* set by make check */
    char path[4096];
    snprintf(path, sizeof path, "%s/tests/readers/tensorflow/%s", root ? root : ".", name);
    usp_buffer bytes = { 0 };
    assert_true(usp_buffer_reserve(&bytes, 4096));
    int fd = open(path, O_RDONLY);
    assert_true(fd >= 0);
    ssize_t size = read(fd, bytes.data, 4096);
    assert_in_range(size, 1, 4095);
    bytes.size = (size_t)size;
    close(fd);
    return bytes;
}

static void test_frames_come_whole_from_every_codec(void **state)
{
    (void)state;
    usp_buffer want = { 0 }, got = { 0 }, frames = sample_frames(300000, 900, &want);
    usp_reader_options options = options_of("tfrecord");
    for (int wrap = 0; wrap < WRAP_COUNT; wrap++) {
        const char *path = wrapped_file(wrap, &frames, 30000);
        for (int named = 0; named < 2; named++) {
            options.compression = named ? compression_of(wrap) : USP_COMPRESSION_DEFAULT;
            describe_file(path, &options, named ? 1 : 77, &got);
            assert_bytes(got, want.data, want.size);
        }
    }
    usp_buffer_clear(&frames);
    usp_buffer_clear(&want);
    usp_buffer_clear(&got);
}

static bool ends_with(const usp_buffer *text, const char *end)
{
    return text->size >= strlen(end) &&
           memcmp(text->data + text->size - strlen(end), end, strlen(end)) == 0;
}

/* The file gives some of the right records and then one error. Returns false if it gives none. */
static bool fails_cleanly(const void *data, size_t size, const usp_buffer *want, usp_buffer *got)
{
    describe_file(fresh_file(data, size), &(usp_reader_options){ .kind = USP_READER_TFRECORD }, 2,
                  got);
    bool failed = ends_with(got, "<data><end>");
    got->size -= strlen(failed ? "<data><end>" : "<end>");
    assert_true(starts_with(want->data, want->size, got));
    assert_true(got->size == 0 || ends_with(got, "|"));
    return failed;
}

static void test_d9_tensorflows_files_cut_or_changed_at_every_byte(void **state)
{
    (void)state;
    static const char *const names[] = { "five.plain.tfrecord", "five.gzip.tfrecord",
                                         "five.zlib.tfrecord" };
    usp_buffer want = { 0 }, got = { 0 };
    for (size_t i = 0; i < 3; i++) {
        usp_buffer file = recorded(names[i]);
        describe_file(fresh_file(file.data, file.size),
                      &(usp_reader_options){ .kind = USP_READER_TFRECORD }, 9, &want);
        assert_memory_equal(want.data, "f:0=abc|f:19=|f:35=", 19);

        size_t clean_cuts = 0;
        for (size_t size = 1; size < file.size; size++)
            clean_cuts += !fails_cleanly(file.data, size, &want, &got);
        assert_int_equal(clean_cuts, i ? 0 : 4); /* exactly between two frames */

        for (size_t bit = 0; bit < file.size * 8; bit += 3) {
            file.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
            if (!fails_cleanly(file.data, file.size, &want, &got)) {
                assert_true(i > 0); /* a compressed file has bits that mean nothing */
                assert_int_equal(got.size, want.size - strlen("<end>"));
            }
            file.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
        }
        usp_buffer_clear(&file);
    }
    usp_buffer_clear(&want);
    usp_buffer_clear(&got);
}

static void test_d10_damage_is_named_after_the_good_frames(void **state)
{
    (void)state;
    usp_reader_options options = options_of("tfrecord");
    usp_buffer file = { 0 };
    append_frame(&file, TEXT("abc"));
    append_frame(&file, TEXT("de"));
    assert_stops(fresh_file(file.data, 30), options, "f:0=abc|", USP_EDATA,
                 "f:19: the file is cut short inside a TFRecord header");
    assert_stops(fresh_file(file.data, 36), options, "f:0=abc|", USP_EDATA,
                 "f:19: the file is cut short inside a TFRecord frame");

    usp_buffer zlib = wrapped(WRAP_ZLIB, &file, 0);
    append(&zlib, TEXT("junk"));
    assert_stops(fresh_file(zlib.data, zlib.size), options, "f:0=abc|f:19=de|", USP_EDATA,
                 "damaged zlib data: incorrect header check");
    zlib.data[zlib.size - 5] ^= 1;
    assert_stops(fresh_file(zlib.data, zlib.size - 4), options, "f:0=abc|f:19=de|", USP_EDATA,
                 "damaged zlib data: the checksum is wrong");

    file.data[31] ^= 1;
    assert_stops(fresh_file(file.data, file.size), options, "f:0=abc|", USP_EDATA,
                 "f:19: damaged TFRecord frame: the payload's checksum is wrong");
    file.data[19] ^= 1;
    assert_stops(fresh_file(file.data, file.size), options, "f:0=abc|", USP_EDATA,
                 "f:19: damaged TFRecord frame: the length's checksum is wrong");
    assert_stops(fresh_file(TEXT("a line of plain text\n")), options, "", USP_EDATA,
                 "f:0: damaged, or not a TFRecord file");
    usp_buffer_clear(&zlib);
    usp_buffer_clear(&file);
}

static void test_a_first_length_may_be_a_magic(void **state)
{
    (void)state;
    static const size_t sizes[] = { 0x8B1F, 0x088B1F, 0x9D1F, 0x9C78, 0x0178 };
    usp_buffer text = sample_text(1, 0x088B1F), file = { 0 }, got = { 0 };
    usp_reader_options options = options_of("tfrecord");
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        file.size = 0;
        append_frame(&file, text.data, sizes[i]);
        describe_file(fresh_file(file.data, file.size), &options, 1, &got);
        assert_int_equal(got.size, strlen("f:0=|<end>") + sizes[i]);
        assert_memory_equal(got.data + 4, text.data, sizes[i]);
    }

    /* The other magics are lengths of hundreds of megabytes: zstd, lz4, skippable and zip. */
    static const uint64_t huge[] = { 0xFD2FB528, 0x184D2204, 0x184D2A50, 0x04034B50, UINT64_MAX };
    options.max_record = 1 << 20;
    for (size_t i = 0; i < sizeof huge / sizeof *huge; i++) {
        file.size = 0;
        append_header(&file, huge[i]);
        assert_stops(fresh_file(file.data, file.size), options, "", USP_ERECORD,
                     " bytes are over max_record (1048576 bytes)");
    }
    usp_buffer_clear(&text);
    usp_buffer_clear(&file);
    usp_buffer_clear(&got);
}

static void test_other_binary_files_are_decoded_only_when_asked(void **state)
{
    (void)state;
    const char *path = fresh_file(TEXT("\x1F\x8B\x08x"));
    assert_stops(path, options_of("fixed:2"), "f:0=\x1F\x8B|f:1=\x08x|", USP_END, "");
    assert_stops(path, options_of("file"), "f=\x1F\x8B\x08x|", USP_END, "");
    assert_stops(path, options_of("lines,compression=none"), "f:1=\x1F\x8B\x08x|", USP_END, "");
    assert_stops(path, options_of("fixed:5"), "", USP_EDATA,
                 "4 of 5 bytes; the file starts like a compressed one");

    usp_buffer text = { 0 };
    append(&text, TEXT("abcd"));
    for (int wrap = 0; wrap < WRAP_COUNT; wrap++) {
        path = wrapped_file(wrap, &text, 3);
        usp_reader_options options = options_of("file,compression=auto");
        if (wrap < WRAP_ZLIB)
            assert_stops(path, options, "f=abcd|", USP_END, "");
        for (options.compression = USP_COMPRESSION_GZIP;
             options.compression <= USP_COMPRESSION_ZLIB; options.compression++) {
            bool right = options.compression == compression_of(wrap);
            if (right || wrap != VARIANT_LZ4_FRAMES) /* the zstd command reads those too */
                assert_stops(path, options, right ? "f=abcd|" : "", right ? USP_END : USP_EDATA,
                             "");
        }
    }
    assert_stops(fresh_file("\0\0\0\0\0", 5), options_of("file,compression=gzip"), "", USP_EDATA,
                 "compression is gzip, but the file does not start as such");
    assert_stops(fresh_file("", 0), options_of("tfrecord,compression=zlib"), "", USP_EDATA,
                 "cut short");
    usp_buffer_clear(&text);
}

/* From the rule: a record that fits is given, and a byte in neither a record nor a gap is an error.
 */
static void describe_fixed(const uint8_t *text, int64_t size, const usp_reader_options *o,
                           usp_buffer *out)
{
    int64_t end = size - o->footer_bytes, accounted = o->header_bytes;
    out->size = 0;
    for (int64_t i = 0, at = o->header_bytes; at + o->record_bytes <= end;
         i++, at += o->hop_bytes) {
        char key[32];
        append(out, key, (size_t)snprintf(key, sizeof key, "f:%d=", (int)i));
        append(out, text + at, (size_t)o->record_bytes);
        append(out, "|", 1);
        accounted = at + (o->record_bytes > o->hop_bytes ? o->record_bytes : o->hop_bytes);
    }
    if (end < o->header_bytes || end > accounted)
        append(out, TEXT("<data>"));
    append(out, TEXT("<end>"));
}

static void test_fixed_records_in_every_small_layout_and_some_large(void **state)
{
    (void)state;
    usp_buffer text = sample_text(1, 700000), want = { 0 }, got = { 0 };
    test_rng rng = { .seed = 3 };
    for (unsigned round = 0; round < 400; round += case_stride) {
        uint64_t scale = round < 380 ? 1 : 40000;
        int wrap = round % 3 ? (int)rng_below(&rng, WRAP_COUNT) : VARIANT_PLAIN;
        text.size = rng_below(&rng, 17 * scale);
        const char *path = wrapped_file(wrap, &text, 5 * scale);
        for (int layout = 0; layout < (scale == 1 ? 8 : 1); layout++) {
            usp_reader_options o = { .kind = USP_READER_FIXED,
                                     .compression = compression_of(wrap) };
            o.record_bytes = 1 + (int64_t)rng_below(&rng, 4 * scale);
            o.hop_bytes = (int64_t)(scale + rng_below(&rng, 6 * scale));
            o.header_bytes = (int64_t)rng_below(&rng, 5 * scale);
            o.footer_bytes = (int64_t)rng_below(&rng, 5 * scale);
            describe_fixed(text.data, (int64_t)text.size, &o, &want);
            describe_file(path, &o, 1 + rng_below(&rng, 4), &got);
            assert_bytes(got, want.data, want.size);
        }
    }
    usp_buffer_clear(&text);
    usp_buffer_clear(&want);
    usp_buffer_clear(&got);
}

static void test_a_partial_fixed_record_is_named(void **state)
{
    (void)state;
    const char *path = fresh_file(TEXT("abcdefgh"));
    assert_stops(path, options_of("fixed:3"), "f:0=abc|f:1=def|", USP_EDATA,
                 "f:2: the last record is cut short: it has 2 of 3 bytes");
    assert_stops(path, options_of("fixed:3,hop=2"), "f:0=abc|f:1=cde|f:2=efg|", USP_EDATA,
                 "f:3: the last record is cut short: it has 2 of 3 bytes");
    assert_stops(path, options_of("fixed:2,hop=5"), "f:0=ab|f:1=fg|", USP_END, "");
    assert_stops(path, options_of("fixed:1,header=5,footer=4"), "", USP_EDATA,
                 "f: the file is cut short: it has 8 bytes, and its header and footer take 9");
    assert_stops(fresh_file("", 0), options_of("fixed:3"), "", USP_END, "");
}

static void test_what_is_not_wanted_of_a_plain_file_is_not_read(void **state)
{
    (void)state;
    const char *path = fresh_file("", 0);
    int fd = open(path, O_WRONLY);
    assert_int_equal(pwrite(fd, "a", 1, (off_t)256 << 30), 1);
    assert_int_equal(pwrite(fd, "b", 1, (off_t)768 << 30), 1);
    assert_int_equal(close(fd), 0);
    assert_stops(path, options_of("fixed:1,header=256G,hop=512G"), "f:0=a|f:1=b|", USP_END, "");
    assert_stops(path, options_of("file"), "", USP_ERECORD,
                 "f: the file is longer than max_record");
}

static void test_whole_files(void **state)
{
    (void)state;
    const char *paths[] = { scratch_text("a", "\xEF\xBB\xBF"
                                              "1\r"),
                            scratch_text("empty", ""),
                            scratch_path("missing"),
                            scratch_text("long", "123456"),
                            compressed_file("z", VARIANT_GZIP, TEXT("12345"), 0),
                            compressed_file("long.z", VARIANT_GZIP, TEXT("123456"), 0),
                            NULL };
    usp_reader_options options = options_of("file,compression=auto");
    options.max_record = 5;
    usp_reader *reader = reader_of(paths, &options);
    usp_buffer got = { 0 };
    describe_rest(reader, 9, &got);
    append(&got, "", 1);
    assert_string_equal(got.data, "a=\xEF\xBB\xBF"
                                  "1\r|empty=|<not found><record>z=12345|<record><end>");
    assert_counters(reader, 3, 3);
    usp_reader_free(reader);
    usp_buffer_clear(&got);
}

static void test_a_pipe_gives_what_has_arrived(void **state)
{
    (void)state;
    int ends[2];
    char path[32], want[64];
    assert_int_equal(pipe(ends), 0);
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    usp_reader_options options = options_of("fixed:2,hop=4");
    usp_reader *reader = reader_of((const char *[]){ path, NULL }, &options);
    assert_int_equal(write(ends[1], TEXT("ab..cd.")), 7);
    snprintf(want, sizeof want, "%d:0=ab|%d:1=cd|", ends[0], ends[0]);
    assert_read(reader, 9, want);
    assert_int_equal(write(ends[1], TEXT(".ef..g")), 6);
    snprintf(want, sizeof want, "%d:2=ef|", ends[0]);
    assert_read(reader, 9, want);
    close(ends[1]);
    assert_read(reader, 9, "<data>");
    usp_reader_free(reader);
    close(ends[0]);
}

static void test_options_from_text(void **state)
{
    (void)state;
    usp_reader_options o = { .max_record = 7 };
    assert_ok(usp_reader_options_parse(&o, "fixed:2k,hop=3,footer=1M,header=4G,compression=zlib",
                                       &test_err));
    static const char *const wrong[][2] = {
        { "", "a reader is" },
        { "files", "not 'files'" },
        { "fixed", "fixed:N" },
        { "fixed:0", "from 1" },
        { "fixed:-1", "from 1" },
        { "fixed:4x", "fixed:N" },
        { "fixed:4 ", "fixed:N" },
        { "fixed:9999999999999999999", "fixed:N" },
        { "fixed:9999999999999G", "fixed:N" },
        { "fixed:4,", "not ''" },
        { "fixed:4,hop=", "not 'hop='" },
        { "tfrecord,hop=1,x", "not 'hop=1'" },
        { "lines,compression=gzip2", "header=LINES or compression=" },
        { "file,compression=xz", "not 'compression=xz'" },
    };
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        assert_fails(usp_reader_options_parse(&o, wrong[i][0], &test_err), USP_EINVAL, wrong[i][1]);
    assert_true(o.kind == USP_READER_FIXED && o.compression == USP_COMPRESSION_ZLIB);
    assert_true(o.record_bytes == 2048 && o.hop_bytes == 3 && o.footer_bytes == 1 << 20);
    assert_true(o.header_bytes == (int64_t)4 << 30 && o.max_record == 7);
    assert_int_equal(options_of("lines,header=2").skip_header_lines, 2);
}

static void test_options_that_do_not_fit_are_refused(void **state)
{
    (void)state;
    static const struct {
        usp_reader_options options;
        const char *message;
    } cases[] = {
        { { .kind = USP_READER_FILE + 1 }, "not a kind of reader" },
        { { .compression = USP_COMPRESSION_ZLIB + 1 }, "not a compression" },
        { { .record_bytes = 4 }, "record_bytes is for the fixed reader, not the lines reader" },
        { { .kind = USP_READER_TFRECORD, .skip_header_lines = 1 }, "is for the lines reader" },
        { { .kind = USP_READER_FILE, .encoding = "LATIN1" }, "encoding is for the lines reader" },
        { { .kind = USP_READER_FIXED }, "record_bytes must be from 1" },
        { { .kind = USP_READER_FIXED, .record_bytes = 5, .max_record = 4 },
          "max_record (4), not 5" },
        { { .kind = USP_READER_FIXED, .record_bytes = 1, .hop_bytes = -1 }, "negative" },
        { { .kind = USP_READER_FIXED, .record_bytes = 1, .hop_bytes = INT64_MAX }, "over 2^60" },
        { { .kind = USP_READER_FIXED, .record_bytes = 1, .footer_bytes = 1 << 30 },
          "footer_bytes" },
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        usp_reader *reader;
        assert_fails(usp_reader_open(NULL, 0, &cases[i].options, &reader, &test_err), USP_EINVAL,
                     cases[i].message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_frames_come_whole_from_every_codec),
        cmocka_unit_test(test_d9_tensorflows_files_cut_or_changed_at_every_byte),
        cmocka_unit_test(test_d10_damage_is_named_after_the_good_frames),
        cmocka_unit_test(test_a_first_length_may_be_a_magic),
        cmocka_unit_test(test_other_binary_files_are_decoded_only_when_asked),
        cmocka_unit_test(test_fixed_records_in_every_small_layout_and_some_large),
        cmocka_unit_test(test_a_partial_fixed_record_is_named),
        cmocka_unit_test(test_what_is_not_wanted_of_a_plain_file_is_not_read),
        cmocka_unit_test(test_whole_files),
        cmocka_unit_test(test_a_pipe_gives_what_has_arrived),
        cmocka_unit_test(test_options_from_text),
        cmocka_unit_test(test_options_that_do_not_fit_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
