#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "tests/readers/lines.h"

#define BOM "\xEF\xBB\xBF"

static void test_what_a_line_is(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        size_t size;
        int64_t header;
        const char *want;
        size_t want_size;
    } cases[] = {
        { TEXT(""), 0, TEXT("") },
        { TEXT("\n"), 0, TEXT("f:1=|") },
        { TEXT("a\n\n \nb"), 0, TEXT("f:1=a|f:2=|f:3= |f:4=b|") },
        { TEXT("a\r\n\r\nb\r\n"), 0, TEXT("f:1=a|f:2=|f:3=b|") },
        { TEXT("a\rb\r\r\nc\r"), 0, TEXT("f:1=a\rb\r|f:2=c\r|") },
        { TEXT("a\n\r"), 0, TEXT("f:1=a|f:2=\r|") },
        { TEXT("a\0b\n\xFF\xFE\n"), 0, TEXT("f:1=a\0b|f:2=\xFF\xFE|") },
        { TEXT(BOM), 0, TEXT("") },
        { TEXT(BOM "\n"), 0, TEXT("f:1=|") },
        { TEXT(BOM BOM "x\n" BOM "y"), 0, TEXT("f:1=" BOM "x|f:2=" BOM "y|") },
        { TEXT("\xEF\xBB"), 0, TEXT("f:1=\xEF\xBB|") },
        { TEXT(BOM "h\n" BOM "x\ny\n"), 1, TEXT("f:2=" BOM "x|f:3=y|") },
        { TEXT("h\r\n\nx"), 2, TEXT("f:3=x|") },
        { TEXT("h\nh"), 2, TEXT("") },
        { TEXT("h\n"), INT64_MAX, TEXT("") },
    };
    usp_buffer got = { 0 }, want = { 0 };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        want.size = 0;
        append(&want, cases[i].want, cases[i].want_size); /* the file is read twice */
        append(&want, cases[i].want, cases[i].want_size);
        append(&want, TEXT("<end>"));
        for (test_variant v = 0; v < VARIANT_COUNT; v++) {
            const char *path = compressed_file("f", v, cases[i].text, cases[i].size, 2);
            usp_reader_options options = { .skip_header_lines = cases[i].header };
            usp_reader *reader = reader_of((const char *[]){ path, path, NULL }, &options);
            got.size = 0;
            describe_rest(reader, 1 + v % 3, &got);
            assert_bytes(got, want.data, want.size);
            assert_int_equal(usp_reader_num_work_units_completed(reader), 2);
            usp_reader_free(reader);
            unlink(path);
        }
    }
    usp_buffer_clear(&got);
    usp_buffer_clear(&want);
}

static void test_long_files_and_lines_come_whole_and_in_full_reads(void **state)
{
    (void)state;
    enum { HEADER = 6000, MOST = 1000 };
    usp_buffer text = sample_text(1, 4 << 20);
    memset(text.data + 600000, 'x', 3 << 20);
    text.data[text.size - 1] = '\n';
    const char *paths[] = { scratch_file("plain", text.data, text.size),
                            compressed_file("lz4", VARIANT_LZ4_LINKED, text.data, text.size, 0),
                            NULL };
    usp_reader *reader = reader_of(paths, &(usp_reader_options){ .skip_header_lines = HEADER });
    usp_record_list lines = { 0 };
    for (size_t file = 0; file < 2; file++) {
        const uint8_t *at = text.data, *end = text.data + text.size;
        int64_t line = 1;
        for (; line <= HEADER; line++)
            at = (const uint8_t *)rawmemchr(at, '\n') + 1;
        while (at < end) {
            assert_ok(usp_reader_read_up_to(reader, MOST, 0, &lines, &test_err));
            assert_string_equal(lines.name, paths[file]);
            assert_int_equal(usp_record_list_place(&lines, 0), line);
            for (size_t i = 0; i < lines.count; i++, line++) {
                size_t size = (size_t)((const uint8_t *)rawmemchr(at, '\n') - at);
                assert_int_equal(lines.values[i].size, size);
                assert_true(memcmp(lines.values[i].data, at, size) == 0);
                at += size + 1;
            }
            assert_true(lines.count == MOST || at == end);
        }
    }
    assert_read(reader, 1, "<end>");
    usp_reader_free(reader);
    assert_string_equal(lines.name, paths[1]);
    usp_record_list_free(&lines);
    usp_buffer_clear(&text);
}

static void test_counters_and_reset(void **state)
{
    (void)state;
    const char *paths[] = { scratch_text("a", "h\n1\n2\n"),    scratch_text("empty", ""),
                            scratch_text("b", "h\n3\n4\n5\n"), scratch_text("c", "h\n6\n7\n"),
                            scratch_text("d", "h\n8\n"),       NULL };
    usp_reader *reader = reader_of(paths, &(usp_reader_options){ .skip_header_lines = 1 });
    assert_read(reader, 2, "a:2=1|a:3=2|");
    assert_counters(reader, 2, 0); /* no read has run into its end */
    assert_read(reader, 2, "b:2=3|b:3=4|");
    assert_counters(reader, 4, 2);
    assert_read(reader, 2, "b:4=5|");
    assert_counters(reader, 5, 3);
    assert_read(reader, 1, "c:2=6|");
    usp_reader_reset(reader);
    assert_counters(reader, 0, 0);
    assert_read(reader, 1, "d:2=8|");
    assert_read(reader, 1, "<end>");
    assert_read(reader, 9, "<end>");
    assert_counters(reader, 1, 1);
    usp_reader_free(reader);
}

static void test_an_encoding_is_converted_and_its_bom_dropped(void **state)
{
    (void)state;
    const char *paths[] = { scratch_file("u", TEXT("\xFF\xFE\xE9\0\r\0\n\0z\0")), NULL };
    usp_reader *reader = reader_of(paths, &(usp_reader_options){ .encoding = "UTF-16LE" });
    assert_read(reader, 9, "u:1=é|u:2=z|");
    usp_reader_free(reader);
}

static void test_d9_later_members_are_read_and_a_cut_is_no_clean_end(void **state)
{
    (void)state;
    usp_buffer stored = { 0 }, got = { 0 };
    compress_bytes(VARIANT_GZIP, TEXT("one\ntw"), 0, &stored);
    size_t first_member = stored.size;
    compress_bytes(VARIANT_GZIP, TEXT("o\nthree\n"), 0, &stored);
    static const char all[] = "g:1=one|g:2=two|g:3=three|<end>";
    for (size_t size = first_member + 1; size <= stored.size; size++) {
        const char *paths[] = { scratch_file("g", stored.data, size), NULL };
        usp_reader *reader = reader_of(paths, NULL);
        got.size = 0;
        if (size < stored.size) {
            assert_ok(describe_read(reader, 9, &got));
            assert_true(starts_with(all, sizeof all, &got)); /* so never the half line "tw" */
            assert_read(reader, 9, "<data>");
            assert_int_equal(usp_reader_num_work_units_completed(reader), 0);
        } else {
            describe_rest(reader, 9, &got);
            assert_bytes(got, all, sizeof all - 1);
        }
        usp_reader_free(reader);
        unlink(paths[0]);
    }
    usp_buffer_clear(&stored);
    usp_buffer_clear(&got);
}

static void test_d10_an_error_comes_once_after_the_good_records(void **state)
{
    (void)state;
    usp_buffer stored = { 0 };
    compress_bytes(VARIANT_GZIP, TEXT("1\n2\n"), 0, &stored);
    stored.data[stored.size - 8] ^= 1;
    const char *paths[] = { scratch_file("corrupt", stored.data, stored.size),
                            scratch_path("missing"),
                            scratch_path("."),
                            scratch_file("xz", TEXT("\3757zXZ\0")),
                            scratch_text("long", "1234\r\n12345\nlost\n"),
                            scratch_text("good", "3\n"),
                            NULL };
    static const char *const reads[][2] = {
        { "corrupt:1=1|corrupt:2=2|", "" },
        { "<data>", "corrupt: byte " },
        { "<not found>", "missing: " },
        { "<io>", "it is a directory" },
        { "<data>", "xz is not supported" },
        { "long:1=1234|", "" },
        { "<record>", "long:2: the line is longer than max_record (4 bytes)" },
        { "good:1=3|", "" },
        { "<end>", "" },
    };
    usp_reader *reader = reader_of(paths, &(usp_reader_options){ .max_record = 4 });
    for (size_t i = 0; i < sizeof reads / sizeof *reads; i++) {
        assert_read(reader, 100, reads[i][0]);
        assert_non_null(strstr(test_err.message, reads[i][1]));
    }
    assert_counters(reader, 4, 1);
    usp_reader_free(reader);
    usp_buffer_clear(&stored);
}

static void test_a_huge_line_is_refused_without_reading_it_all(void **state)
{
    (void)state;
    const char *paths[] = { scratch_text("sparse", "first\n"), NULL };
    assert_int_equal(truncate(paths[0], INT64_C(1) << 36), 0);
    usp_reader *reader = reader_of(paths, &(usp_reader_options){ .max_record = 1 << 20 });
    assert_read(reader, 9, "sparse:1=first|");
    assert_read(reader, 9, "<record>");
    usp_reader_free(reader);
}

typedef struct script {
    const usp_status *statuses;
    const char *path;
    int64_t last_index;
} script;

static usp_status follow_script(void *context, int64_t index, int64_t timeout_ms, const char **name,
                                usp_error *err)
{
    script *s = context;
    (void)timeout_ms;
    s->last_index = index;
    *name = s->path;
    usp_status st = *s->statuses++;
    return st == USP_EIO ? usp_error_set(err, st, "the catalogue is offline") : st;
}

static void test_a_callback_may_time_out_fail_or_end_and_go_on(void **state)
{
    (void)state;
    static const usp_status statuses[] = { USP_ETIMEOUT, USP_OK, USP_EIO, USP_END, USP_OK, USP_OK };
    script s = { .statuses = statuses, .path = scratch_text("a", "1\n") };
    usp_reader *reader;
    assert_ok(usp_reader_new(follow_script, &s, NULL, &reader, &test_err));
    assert_read(reader, 9, "<timeout>");
    assert_read(reader, 9, "a:1=1|");
    assert_int_equal(s.last_index, 0);
    assert_read(reader, 9, "<io>");
    assert_string_equal(test_err.message, "the catalogue is offline");
    assert_read(reader, 9, "<end>");
    assert_read(reader, 9, "a:1=1|");
    assert_int_equal(s.last_index, 1);
    s.path = NULL;
    assert_read(reader, 9, "<invalid>");
    usp_reader_free(reader);
}

typedef struct gate {
    sem_t entered, open;
    const char *path;
} gate;

static usp_status wait_at_gate(void *context, int64_t index, int64_t timeout_ms, const char **name,
                               usp_error *err)
{
    gate *g = context;
    (void)index, (void)timeout_ms, (void)err;
    sem_post(&g->entered);
    sem_wait(&g->open);
    *name = g->path;
    return USP_OK;
}

typedef struct waiting_read {
    pthread_t thread;
    usp_reader *reader;
    usp_status status;
} waiting_read;

static void *read_forever(void *argument)
{
    waiting_read *w = argument;
    usp_record_list lines = { 0 };
    w->status = usp_reader_read(w->reader, USP_FOREVER, &lines, NULL);
    usp_record_list_free(&lines);
    return NULL;
}

static void test_a_waiting_callback_holds_up_only_reads(void **state)
{
    (void)state;
    gate g = { .path = scratch_text("a", "1\n2\n") };
    sem_init(&g.entered, 0, 0);
    sem_init(&g.open, 0, 0);
    waiting_read w;
    assert_ok(usp_reader_new(wait_at_gate, &g, NULL, &w.reader, &test_err));
    assert_int_equal(pthread_create(&w.thread, NULL, read_forever, &w), 0);
    sem_wait(&g.entered);

    usp_bytes saved;
    usp_record_list lines = { 0 };
    usp_reader_reset(w.reader);
    assert_ok(usp_reader_serialize_state(w.reader, &saved, &test_err));
    assert_fails(usp_reader_restore_state(w.reader, saved.data, saved.size, &test_err), USP_ESTATE,
                 "waiting for a file name");
    assert_fails(usp_reader_read(w.reader, 5, &lines, &test_err), USP_ETIMEOUT, "another thread");

    sem_post(&g.open);
    assert_int_equal(pthread_join(w.thread, NULL), 0);
    assert_int_equal(w.status, USP_OK);
    assert_read(w.reader, 1, "a:2=2|");
    usp_bytes_free(&saved);
    usp_record_list_free(&lines);
    usp_reader_free(w.reader);
}

static usp_status always_name(void *context, int64_t index, int64_t timeout_ms, const char **name,
                              usp_error *err)
{
    (void)index, (void)timeout_ms, (void)err;
    *name = context;
    return USP_OK;
}

static void test_endless_empty_files_respect_the_timeout(void **state)
{
    (void)state;
    usp_reader *reader;
    usp_record_list lines = { 0 };
    void *path = (void *)scratch_text("empty", "");
    assert_ok(usp_reader_new(always_name, path, NULL, &reader, &test_err));
    assert_fails(usp_reader_read(reader, 5, &lines, &test_err), USP_ETIMEOUT, "no records");
    usp_record_list_free(&lines);
    usp_reader_free(reader);
}

static void test_a_pipe_flows_and_can_be_cancelled(void **state)
{
    (void)state;
    const char *paths[] = { scratch_path("fifo"), NULL };
    assert_int_equal(mkfifo(paths[0], 0600), 0);
    int fd = open(paths[0], O_RDWR);
    assert_int_equal(write(fd, TEXT("1\n2\n3")), 5);
    waiting_read w = { .reader = reader_of(paths, NULL) };
    assert_true(usp_reader_supports_serialize(w.reader));
    assert_read(w.reader, 9, "fifo:1=1|fifo:2=2|");
    assert_int_equal(write(fd, TEXT("4\n5")), 3);
    assert_read(w.reader, 9, "fifo:3=34|");

    usp_bytes saved;
    assert_false(usp_reader_supports_serialize(w.reader));
    assert_fails(usp_reader_serialize_state(w.reader, &saved, &test_err), USP_EINVAL, "a pipe");

    assert_int_equal(pthread_create(&w.thread, NULL, read_forever, &w), 0);
    usleep(10000);
    usp_reader_cancel(w.reader);
    assert_int_equal(pthread_join(w.thread, NULL), 0);
    assert_int_equal(w.status, USP_ECANCELLED);
    assert_read(w.reader, 1, "<cancelled>");
    usp_reader_free(w.reader);
    close(fd);
}

enum { SHARED_LINES = 20000, SHARED_FILES = 5, THREADS = 4 };

typedef struct sharing {
    usp_reader *reader;
    const char *path;
    atomic_int seen[SHARED_LINES];
    atomic_int faults, threads;
} sharing;

static usp_status name_shared(void *context, int64_t index, int64_t timeout_ms, const char **name,
                              usp_error *err)
{
    (void)timeout_ms, (void)err;
    *name = ((sharing *)context)->path;
    return index < SHARED_FILES ? USP_OK : USP_END;
}

static void *share(void *argument)
{
    sharing *s = argument;
    size_t most = 1 + 13 * (size_t)s->threads++;
    usp_record_list lines = { 0 };
    usp_status st;
    while ((st = usp_reader_read_up_to(s->reader, most, USP_FOREVER, &lines, NULL)) == USP_OK) {
        for (size_t i = 0; i < lines.count; i++) {
            long number = strtol(lines.values[i].data, NULL, 10);
            s->faults += number + 1 != usp_record_list_place(&lines, i);
            s->seen[number]++;
        }
    }
    s->faults += st != USP_END;
    usp_record_list_free(&lines);
    return NULL;
}

static void test_threads_share_a_reader(void **state)
{
    (void)state;
    static sharing s;
    usp_buffer text = { 0 };
    for (int i = 0; i < SHARED_LINES; i++) {
        char line[32];
        append(&text, line, (size_t)snprintf(line, sizeof line, "%20d\n", i));
    }
    s.path = compressed_file("shared", VARIANT_GZIP, text.data, text.size, 30000);
    assert_ok(usp_reader_new(name_shared, &s, NULL, &s.reader, &test_err));
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, share, &s), 0);
    for (int i = 0; i < 20; i++) {
        usp_bytes saved;
        assert_ok(usp_reader_serialize_state(s.reader, &saved, &test_err));
        usp_bytes_free(&saved);
    }
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    assert_int_equal(s.faults, 0);
    for (int i = 0; i < SHARED_LINES; i++)
        assert_int_equal(s.seen[i], SHARED_FILES);
    assert_counters(s.reader, SHARED_FILES * SHARED_LINES, SHARED_FILES);
    usp_reader_free(s.reader);
    usp_buffer_clear(&text);
}

static void test_wrong_calls(void **state)
{
    (void)state;
    static const struct {
        usp_reader_options options;
        const char *message;
    } cases[] = {
        { { .skip_header_lines = -1 }, "skip_header_lines" },
        { { .max_record = -1 }, "max_record" },
        { { .max_record = INT64_MAX }, "max_record" },
        { { .encoding = "klingon" }, "klingon" },
    };
    usp_reader *reader;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_fails(usp_reader_open(NULL, 0, &cases[i].options, &reader, &test_err), USP_EINVAL,
                     cases[i].message);
    assert_fails(usp_reader_new(NULL, NULL, NULL, &reader, &test_err), USP_EINVAL, "callback");
    assert_null(reader);

    reader = reader_of((const char *[]){ NULL }, NULL);
    assert_read(reader, 0, "<invalid>");
    assert_read(reader, 1, "<end>");
    usp_reader_free(reader);

    char key[5];
    usp_record_list lines = { 0 };
    const char *path = scratch_text("name", "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n");
    reader =
        reader_of((const char *[]){ path, NULL }, &(usp_reader_options){ .skip_header_lines = 8 });
    assert_ok(usp_reader_read_up_to(reader, 2, 0, &lines, &test_err));
    usp_reader_free(reader);
    assert_int_equal(usp_record_list_key(&lines, 1, key, sizeof key), strlen(path) + strlen(":10"));
    assert_memory_equal(key, path, 4);
    assert_int_equal(key[4], '\0');
    assert_int_equal(usp_record_list_key(&lines, 2, key, sizeof key), 0);
    assert_string_equal(key, "");
    assert_int_equal(usp_record_list_place(&lines, 2), -1);
    usp_record_list_free(&lines);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_a_line_is),
        cmocka_unit_test(test_long_files_and_lines_come_whole_and_in_full_reads),
        cmocka_unit_test(test_counters_and_reset),
        cmocka_unit_test(test_an_encoding_is_converted_and_its_bom_dropped),
        cmocka_unit_test(test_d9_later_members_are_read_and_a_cut_is_no_clean_end),
        cmocka_unit_test(test_d10_an_error_comes_once_after_the_good_records),
        cmocka_unit_test(test_a_huge_line_is_refused_without_reading_it_all),
        cmocka_unit_test(test_a_callback_may_time_out_fail_or_end_and_go_on),
        cmocka_unit_test(test_a_waiting_callback_holds_up_only_reads),
        cmocka_unit_test(test_endless_empty_files_respect_the_timeout),
        cmocka_unit_test(test_a_pipe_flows_and_can_be_cancelled),
        cmocka_unit_test(test_threads_share_a_reader),
        cmocka_unit_test(test_wrong_calls),
    };
    alarm(120); /* a read that waits wrongly fails the test rather than hanging it */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
