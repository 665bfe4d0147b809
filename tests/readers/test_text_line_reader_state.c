#include <sys/stat.h>

#include "tests/readers/lines.h"

static void test_d7_restore_at_every_line_of_every_codec(void **state)
{
    (void)state;
    static const char text[] = "\xEF\xBB\xBFone\r\n\xEF\xBB\xBFtwo\n\n\r\nfive\rfive\nsix\r";
    const char *paths[VARIANT_COUNT + 6] = { 0 };
    size_t count = 0;
    for (test_variant v = 0; v < VARIANT_COUNT; v++)
        paths[count++] = compressed_file(variant_name(v), v, TEXT(text), 5);

    usp_buffer cut = { 0 };
    compress_bytes(VARIANT_GZIP, TEXT(text), 0, &cut);
    paths[count++] = scratch_file("cut", cut.data, cut.size - 1);
    paths[count++] = scratch_text("empty", "");
    paths[count++] = scratch_path("missing");
    paths[count++] = scratch_text("long", "1\n2\n3\na line that is too long\n5\n");
    paths[count++] = scratch_text("last", "1\n2\n3\n");
    for (int64_t header = 0; header < 3; header++) {
        usp_reader_options options = { .skip_header_lines = header, .max_record = 20 };
        check_every_restore(paths, &options, 1, 4096);
        options.encoding = "LATIN1";
        check_every_restore(paths, &options, 1 + (size_t)header, 4096);
    }
    usp_buffer_clear(&cut);
}

static void test_d7_restore_at_every_line_across_access_points(void **state)
{
    (void)state;
    usp_buffer text = sample_text(1, 900 << 10);
    test_rng rng = { .seed = 1 };
    for (size_t i = 0; i < text.size; i++) /* few and long lines, so that each can be tried */
        if (text.data[i] == '\n' && rng_below(&rng, 500))
            text.data[i] = ' ';
    for (test_variant v = 0; v < VARIANT_COUNT; v++) {
        const char *paths[] = { compressed_file("big", v, text.data, text.size, 20000), NULL };
        check_every_restore(paths, NULL, 1, v == VARIANT_PLAIN ? 4096 : 70000);
    }
    usp_buffer_clear(&text);
}

static void change_byte(const char *path, off_t offset)
{
    uint8_t byte;
    int fd = open(path, O_RDWR);
    assert_int_equal(pread(fd, &byte, 1, offset), 1);
    byte ^= 1;
    assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
    assert_int_equal(close(fd), 0);
}

/* Lines of ten bytes: "000000001" and so on. */
static const char *numbered_file(const char *name, test_variant variant, int count)
{
    usp_buffer text = { 0 };
    for (int i = 1; i <= count; i++) {
        char line[16];
        append(&text, line, (size_t)snprintf(line, sizeof line, "%09d\n", i));
    }
    const char *path = compressed_file(name, variant, text.data, text.size, 30000);
    usp_buffer_clear(&text);
    return path;
}

static usp_bytes save_after(const char *const *paths, size_t count)
{
    usp_reader *reader = reader_of(paths, NULL);
    usp_record_list lines = { 0 };
    assert_ok(usp_reader_read_up_to(reader, count, 0, &lines, &test_err));
    usp_bytes saved = save(reader);
    usp_record_list_free(&lines);
    usp_reader_free(reader);
    return saved;
}

static void test_d7_a_failed_restore_leaves_the_reader_as_it_was(void **state)
{
    (void)state;
    const char *paths[] = { numbered_file("n", VARIANT_PLAIN, 3000), NULL };
    usp_bytes saved = save_after(paths, 2000);
    usp_reader *reader = reader_of(paths, NULL);
    assert_read(reader, 1, "n:1=000000001|");

    static const struct {
        off_t offset;
        const char *message;
    } edits[] = { { 0, "n: the file has changed at its start" },
                  { 4095, "at its start" },
                  { 20000 - 4096, "before the position" },
                  { 19999, "before the position" } };
    for (size_t i = 0; i < sizeof edits / sizeof *edits; i++) {
        change_byte(paths[0], edits[i].offset);
        assert_fails(restore(reader, saved), USP_EMISMATCH, edits[i].message);
        change_byte(paths[0], edits[i].offset);
    }
    for (size_t i = 0; i < saved.size; i++) {
        assert_fails(restore(reader, (usp_bytes){ saved.data, i }), USP_EDATA, "reader state");
        ((uint8_t *)saved.data)[i] ^= 4;
        assert_fails(restore(reader, saved), USP_EDATA, "reader state");
        ((uint8_t *)saved.data)[i] ^= 4;
    }
    assert_int_equal(truncate(paths[0], 29999), 0);
    assert_fails(restore(reader, saved), USP_EMISMATCH, "shrunk from 30000 to 29999 bytes");
    assert_int_equal(unlink(paths[0]), 0);
    assert_fails(restore(reader, saved), USP_ENOTFOUND, "n: cannot open");
    assert_int_equal(mkfifo(paths[0], 0600), 0);
    assert_fails(restore(reader, saved), USP_EMISMATCH, "no longer a regular file");

    assert_counters(reader, 1, 0);
    assert_read(reader, 1, "n:2=000000002|");
    usp_reader_free(reader);
    usp_bytes_free(&saved);
}

static void test_a_compressed_file_is_recognised_and_entered_midway(void **state)
{
    (void)state;
    const char *paths[] = { numbered_file("c", VARIANT_GZIP, 200000), NULL };
    usp_bytes saved = save_after(paths, 199999);
    usp_reader *reader = reader_of(paths, NULL);
    struct stat info;
    assert_int_equal(stat(paths[0], &info), 0);

    for (off_t at = 0; at < 64; at++) /* decoding from the start would stumble here */
        change_byte(paths[0], info.st_size / 4 + at);
    assert_ok(restore(reader, saved));
    assert_read(reader, 9, "c:200000=000200000|");
    assert_read(reader, 9, "<end>");

    change_byte(paths[0], info.st_size - 100);
    assert_fails(restore(reader, saved), USP_EMISMATCH, "before the position");
    usp_reader_free(reader);
    usp_bytes_free(&saved);
}

static void test_files_may_move_grow_and_be_added(void **state)
{
    (void)state;
    usp_bytes saved = save_after((const char *[]){ scratch_text("m", "1\n2"), NULL }, 1);
    assert_int_equal(unlink(scratch_path("m")), 0);
    assert_int_equal(mkdir(scratch_path("elsewhere"), 0700), 0);
    const char *paths[] = { scratch_text("elsewhere/m", "1\n2 and more\n"),
                            scratch_text("added", "3\n"), NULL };
    usp_reader *reader = reader_of(paths, NULL);
    assert_ok(restore(reader, saved));
    assert_read(reader, 9, "m:2=2|");
    assert_read(reader, 9, "added:1=3|");
    usp_reader_free(reader);
    usp_bytes_free(&saved);
}

static void test_another_list_or_other_options_are_refused(void **state)
{
    (void)state;
    const char *empty = scratch_text("empty", ""), *a = scratch_text("a", "1\n2\n");
    usp_bytes saved = save_after((const char *[]){ empty, a, NULL }, 1);
    const struct {
        const char *paths[3];
        usp_reader_options options;
        const char *message;
    } cases[] = {
        { { empty }, { 0 }, "the list does not start with the 2 file name(s)" },
        { { a, a }, { 0 }, "the list" },
        { { empty, a }, { .skip_header_lines = 3 }, "is 3, but the state was saved with 0" },
        { { empty, a }, { .encoding = "LATIN1" }, "'LATIN1', but the state was saved with ''" },
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        usp_reader *reader = reader_of(cases[i].paths, &cases[i].options);
        assert_fails(restore(reader, saved), USP_EMISMATCH, cases[i].message);
        usp_reader_free(reader);
    }
    usp_bytes_free(&saved);
}

static usp_status name_by_index(void *context, int64_t index, int64_t timeout_ms, const char **name,
                                usp_error *err)
{
    (void)timeout_ms, (void)err;
    *name = ((const char **)context)[index];
    return *name ? USP_OK : USP_END;
}

static void test_d7_names_taken_since_the_save_are_asked_for_again(void **state)
{
    (void)state;
    const char *paths[] = { scratch_text("a", "1\n2\n"), scratch_text("b", "3\n4\n"),
                            scratch_text("c", "5\n"), NULL };
    usp_reader *reader;
    assert_ok(usp_reader_new(name_by_index, paths, NULL, &reader, &test_err));
    assert_read(reader, 1, "a:1=1|");
    usp_reader_reset(reader);
    assert_read(reader, 1, "b:1=3|");
    usp_bytes saved = save(reader);
    for (int round = 0; round < 2; round++) {
        assert_counters(reader, 1, 0);
        assert_read(reader, 9, "b:2=4|");
        assert_read(reader, 9, "c:1=5|");
        assert_read(reader, 9, "<end>");
        assert_ok(restore(reader, saved));
    }
    usp_reader_free(reader);
    usp_bytes_free(&saved);
}

/* The envelope is sound here, so only the reader's own checks stand between it and nonsense. */
static void test_fields_are_checked(void **state)
{
    (void)state;
    static const usp_format format = { .magic = "USPREADR", .kind = "state", .version = 1 };
    const char *paths[] = { scratch_text("a", "1\n2\n"), NULL };
    usp_bytes saved = save_after(paths, 1);
    usp_buffer body = { 0 };
    uint32_t version;
    assert_ok(usp_unseal(&format, "", saved.data, saved.size, &body, &version, &test_err));
    usp_bytes_free(&saved);
    usp_reader *reader = reader_of(paths, NULL);
    append(&body, "", 1);
    for (size_t size = 0; size <= body.size; size++) {
        usp_writer out = { 0 };
        usp_put_raw(&out, body.data, size);
        assert_ok(usp_seal(&format, &out, &saved, &test_err));
        bool whole = size == body.size - 1;
        assert_fails(restore(reader, saved), whole ? USP_OK : USP_EDATA, whole ? "" : "damaged");
        usp_bytes_free(&saved);
    }
    assert_read(reader, 9, "a:2=2|");
    usp_reader_free(reader);
    usp_buffer_clear(&body);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_d7_restore_at_every_line_of_every_codec),
        cmocka_unit_test(test_d7_restore_at_every_line_across_access_points),
        cmocka_unit_test(test_d7_a_failed_restore_leaves_the_reader_as_it_was),
        cmocka_unit_test(test_d7_names_taken_since_the_save_are_asked_for_again),
        cmocka_unit_test(test_a_compressed_file_is_recognised_and_entered_midway),
        cmocka_unit_test(test_files_may_move_grow_and_be_added),
        cmocka_unit_test(test_another_list_or_other_options_are_refused),
        cmocka_unit_test(test_fields_are_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
