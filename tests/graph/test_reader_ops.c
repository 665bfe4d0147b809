/* The readers as ops, and whole input graphs on a coordinator's threads. */
#include <dirent.h>
#include <stdio.h>
#include <unistd.h>
#include <unspool/input_ops.h>

#include "ops/family.h"
#include "tests/graph/fixture.h"
#include "tests/queues/threads.h"

#define START(threads, ...) \
    usp_runner_repeat_enqueues(c, session, USP_LIST(__VA_ARGS__), threads, &test_err)

static usp_value *string_queue(int64_t capacity)
{
    return usp_graph_queue(
        graph, &(usp_queue_options){ .size = sizeof(usp_queue_options),
                                     .capacity = capacity,
                                     .components = &(usp_component){ .dtype = USP_STRING },
                                     .component_count = 1 });
}

static void fill(usp_value *queue, const usp_tensor *items, bool close)
{
    assert_ok(RUN(usp_enqueue_many(queue, USP_LIST(usp_constant(graph, items)))));
    if (close)
        assert_ok(RUN(usp_close_queue(queue, false)));
}

static usp_value *lines_of(usp_value *read)
{
    return usp_output_of(read, 1);
}

static void assert_strings(usp_value *value, const char *text)
{
    assert_ok(FETCH(value));
    assert_string_equal(joined(results), text);
}

static void assert_counters(usp_value *reader, double records, double files)
{
    assert_value(usp_num_records_produced(reader), "int64[]", records);
    assert_value(usp_num_work_units_completed(reader), "int64[]", files);
}

static void fail_after(usp_value *read)
{
    usp_value *zero = usp_scalar(graph, USP_INT32, 0);
    assert_fails(FETCH(usp_div(zero, zero), read), USP_EINVAL, "divisor");
}

static void lines_come_with_keys_and_counters(void **state)
{
    (void)state;
    const char *a = scratch_text("a", "head\n1\r\n\n3\n"), *b = scratch_text("b", "head\n4\n5");
    usp_value *names = string_queue(0);
    usp_value *reader = usp_file_reader(names, &(usp_reader_options){ .skip_header_lines = 1 });
    usp_value *one = usp_read(reader), *some = usp_read_up_to(reader, 5);
    assert_string_equal(type_of(one), "string[]");
    assert_string_equal(type_of(lines_of(some)), "string[?]");
    assert_fails(FETCH(one), USP_ETIMEOUT, "timed out");

    fill(names, STRINGS(a, scratch_path("missing"), scratch_text("empty", ""), b), true);
    assert_strings(lines_of(one), "1|");
    assert_counters(reader, 1, 0);
    assert_ok(FETCH(some, lines_of(some)));
    char keys[512];
    snprintf(keys, sizeof keys, "%s:3|%s:4|", a, a);
    assert_string_equal(joined(results), keys);
    assert_string_equal(joined(&results[1]), "|3|");
    assert_fails(FETCH(one), USP_ENOTFOUND, "missing");
    assert_strings(lines_of(some), "4|5|");
    assert_fails(FETCH(one), USP_END, "closed and empty");
    assert_counters(reader, 5, 3);
}

static void every_kind_of_reader_is_an_op(void **state)
{
    (void)state;
    static const char frame[] = "\3\0\0\0\0\0\0\0\xb0\x99\x49\x0e"
                                "abc\x6e\x57\xf1\x21";
    const struct {
        usp_reader_options options;
        const char *path, *place, *value;
    } cases[] = {
        { { .kind = USP_READER_TFRECORD },
          scratch_file("t", frame, sizeof frame - 1),
          ":0",
          "abc|" },
        { { .kind = USP_READER_FIXED, .record_bytes = 2, .header_bytes = 1 },
          scratch_text("f", "hab"),
          ":0",
          "ab|" },
        { { .kind = USP_READER_FILE }, scratch_text("w", "a\nb"), "", "a\nb|" },
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        usp_value *names = string_queue(0);
        usp_value *some = usp_read_up_to(usp_file_reader(names, &cases[i].options), 5);
        fill(names, STRINGS(cases[i].path), true);
        fail_after(some);
        assert_ok(FETCH(some, lines_of(some)));
        char key[512];
        snprintf(key, sizeof key, "%s%s|", cases[i].path, cases[i].place);
        assert_string_equal(joined(results), key);
        assert_string_equal(joined(&results[1]), cases[i].value);
        assert_fails(FETCH(some), USP_END, "closed and empty");
    }
}

static void a_failed_run_gives_its_records_back(void **state)
{
    (void)state;
    usp_value *names = string_queue(0), *reader = usp_file_reader(names, NULL);
    usp_value *one = usp_read(reader), *four = usp_read_up_to(reader, 4);
    fill(names, STRINGS(scratch_text("a", "1\n2\n3\n4\n5\n6\n"), scratch_text("b", "7\n")), true);
    fail_after(four);
    assert_counters(reader, 0, 0);
    assert_strings(lines_of(one), "1|");
    assert_fails(FETCH(one, usp_dequeue(string_queue(0))), USP_ETIMEOUT, "dequeue");
    assert_counters(reader, 1, 0);
    assert_strings(lines_of(one), "2|");
    assert_strings(lines_of(four), "3|4|");

    fail_after(one);
    usp_value *reset = usp_reset_reader(reader);
    assert_counters(usp_after(USP_LIST(reset), reader), 0, 0);
    assert_strings(lines_of(one), "7|");
}

static void a_state_goes_on_in_another_session(void **state)
{
    (void)state;
    usp_value *names = string_queue(0), *reader = usp_file_reader(names, NULL);
    usp_value *one = usp_read(reader), *two = usp_read_up_to(reader, 2);
    fill(names, STRINGS(scratch_text("a", "1\n2\n3\n4\n5\n")), true);
    assert_strings(lines_of(one), "1|");
    fail_after(two);
    assert_ok(FETCH(usp_serialize_state(reader)));
    usp_value *saved = usp_constant(graph, results);
    ((char *)((usp_string *)results->data)->data)[20] ^= 1;
    usp_value *damaged = usp_constant(graph, results);

    usp_session_free(session);
    assert_ok(usp_session_new(graph, &session, &test_err));
    assert_counters(reader, 0, 0);
    assert_fails(RUN(usp_restore_state(reader, damaged)), USP_EDATA, "restore_state");
    usp_value *other = usp_file_reader(names, &(usp_reader_options){ .encoding = "latin1" });
    assert_fails(RUN(usp_restore_state(other, saved)), USP_EMISMATCH, "encoding is 'latin1'");
    for (int round = 0; round < 2; round++) {
        assert_ok(RUN(usp_restore_state(reader, saved)));
        assert_counters(reader, 1, 0);
        assert_ok(FETCH(two, lines_of(two)));
        assert_non_null(strstr(joined(results), "/a:3|"));
        assert_string_equal(joined(&results[1]), "2|3|");
        assert_strings(lines_of(one), "4|");
        fail_after(one);
    }
}

static void mistakes_are_refused(void **state)
{
    (void)state;
    usp_value *names = string_queue(0), *reader = usp_file_reader(names, NULL);
    usp_value *ints = usp_graph_queue(
        graph, &(usp_queue_options){ .size = sizeof(usp_queue_options),
                                     .components = &(usp_component){ .dtype = USP_INT32 },
                                     .component_count = 1 });
    assert_refused(usp_file_reader(ints, NULL), "must be one string[], but is int32[]");
    assert_refused(usp_file_reader(names, &(usp_reader_options){ .max_record = -1 }), "max_record");
    assert_refused(usp_read(names), "is not a file_reader");
    assert_refused(usp_dequeue(reader), "is not a queue");
    assert_refused(usp_read_up_to(reader, 0), "at least one record");
    assert_refused(usp_restore_state(reader, usp_read_up_to(reader, 1)),
                   "takes string[], not string[?]");

    usp_tensor *name = STRINGS("a");
    ((usp_string *)name->data)->size = 2;
    fill(names, name, false);
    assert_fails(FETCH(usp_read(reader)), USP_EINVAL, "has a NUL");

    usp_coordinator *c = NULL;
    assert_ok(usp_coordinator_new(&c, &test_err));
    usp_value *x = usp_placeholder(graph, "x", USP_STRING, USP_SCALAR);
    usp_value *put = usp_enqueue(names, USP_LIST(x)),
              *other = usp_enqueue(string_queue(0), USP_LIST(x));
    assert_fails(START(0, put), USP_EINVAL, "0 threads");
    assert_fails(START(1, x), USP_EINVAL, "'x' is not an enqueue");
    assert_fails(START(1, put, other), USP_EINVAL, "fill both");
    assert_fails(START(1, put), USP_EINVAL, "'x': needed, but not fed");
    assert_fails(START(1, usp_enqueue(ints, USP_LIST(x))), USP_EINVAL, "takes int32[]");
    usp_session_close(session);
    assert_fails(START(1, usp_enqueue(names, USP_LIST(usp_read(reader)))), USP_ECANCELLED,
                 "closed");
    assert_false(usp_coordinator_should_stop(c));
    usp_coordinator_free(c);
}

static usp_status run_forever(void *request, usp_error *err)
{
    return usp_session_run(session, request, USP_FOREVER, NULL, err);
}

static usp_status wait_for(usp_value *value)
{
    return usp_session_run(session, &(usp_run){ .fetches = USP_LIST(value) }, USP_FOREVER, results,
                           &test_err);
}

static int open_files(void)
{
    DIR *dir = opendir("/proc/self/fd");
    int count = 0;
    assert_non_null(dir);
    while (readdir(dir))
        count++;
    closedir(dir);
    return count;
}

/* A reader of a pipe that stays silent. Close both ends afterwards. */
static usp_value *silent_reader(int ends[2])
{
    char path[64];
    assert_int_equal(pipe(ends), 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", ends[0]);
    usp_value *names = string_queue(0);
    fill(names, STRINGS(path), true);
    return usp_file_reader(names, NULL);
}

static void closing_the_session_ends_reads_and_closes_files(void **state)
{
    (void)state;
    int before = open_files(), ends[2];
    usp_run reads[] = { { .targets = USP_LIST(usp_read(silent_reader(ends))) },
                        { .targets = USP_LIST(usp_read(usp_file_reader(string_queue(0), NULL))) } };
    call calls[4];
    for (int i = 0; i < 4; i++)
        call_start_blocked(&calls[i], run_forever, &reads[i % 2]);
    usp_session_close(session);
    for (int i = 0; i < 4; i++)
        assert_fails(call_finish(&calls[i]), USP_ECANCELLED, "the session was closed");
    close(ends[0]);
    close(ends[1]);
    assert_int_equal(open_files(), before);
}

enum { FILES = 12, LINES = 150 };

/* The line's number among all the files is its text. */
static usp_tensor *write_files(void)
{
    const char *paths[FILES];
    for (int f = 0; f < FILES; f++) {
        char name[16], text[LINES * 8], *at = text;
        for (int i = 0; i < LINES; i++)
            at += sprintf(at, "%d\n", f * LINES + i);
        snprintf(name, sizeof name, "part%d", f);
        paths[f] = scratch_text(name, text);
    }
    return strings_of(paths, FILES);
}

/* files -> names -> two readers -> shuffle queue -> batches -> the queue that is returned */
static usp_value *start_input(usp_coordinator *c, const usp_tensor *paths)
{
    usp_value *files = string_queue(0), *names = string_queue(2);
    usp_queue_options options = { .size = sizeof options,
                                  .kind = USP_QUEUE_RANDOM_SHUFFLE,
                                  .capacity = 64,
                                  .min_after_dequeue = 32,
                                  .components = &(usp_component){ .dtype = USP_STRING },
                                  .component_count = 1 };
    usp_value *mixed = usp_graph_queue(graph, &options);
    options.kind = USP_QUEUE_FIFO;
    options.capacity = 2;
    options.min_after_dequeue = 0;
    options.components = &(usp_component){ USP_STRING, 1, { USP_ANY } };
    usp_value *batches = usp_graph_queue(graph, &options);
    usp_value *one = usp_read(usp_file_reader(names, NULL));
    usp_value *some = usp_read_up_to(usp_file_reader(names, NULL), 20);

    fill(files, paths, true);
    usp_session_set_timeout(session, 0); /* which runners ignore */
    assert_ok(START(1, usp_enqueue(names, USP_LIST(usp_dequeue(files)))));
    assert_ok(START(2, usp_enqueue(mixed, USP_LIST(lines_of(one))),
                    usp_enqueue_many(mixed, USP_LIST(lines_of(some)))));
    assert_ok(START(2, usp_enqueue(batches, USP_LIST(usp_dequeue_up_to(mixed, 7)))));
    return batches;
}

typedef struct tally {
    usp_value *batch, *failure;
    atomic_int seen[FILES * LINES];
} tally;

/* Every third run fails after taking its batch, and the others may time out. */
static usp_status consume(void *argument, usp_error *err)
{
    tally *t = argument;
    usp_tensor batch = { 0 };
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK; i++) {
        bool fails = i % 3 == 0;
        usp_run request = { .fetches = { &t->batch, 1 }, .targets = { &t->failure, fails } };
        st = usp_session_run(session, &request, 1, &batch, err);
        for (int64_t k = 0; st == USP_OK && k < batch.shape[0]; k++)
            t->seen[strtol(((usp_string *)batch.data)[k].data, NULL, 10)]++;
        if (st == USP_ETIMEOUT || (fails && st == USP_EINVAL))
            st = USP_OK;
    }
    usp_tensor_free(&batch);
    return st;
}

static void an_input_graph_delivers_each_line_once(void **state)
{
    (void)state;
    static tally t;
    usp_coordinator *c = NULL;
    assert_ok(usp_coordinator_new(&c, &test_err));
    usp_value *zero = usp_scalar(graph, USP_INT32, 0);
    t.failure = usp_div(zero, zero);
    t.batch = usp_dequeue(start_input(c, write_files()));

    call calls[3];
    for (int i = 0; i < 3; i++)
        call_start(&calls[i], consume, &t);
    for (int i = 0; i < 3; i++)
        assert_fails(call_finish(&calls[i]), USP_END, "closed");
    assert_ok(usp_coordinator_join(c, USP_FOREVER, &test_err));
    for (int i = 0; i < FILES * LINES; i++)
        assert_int_equal(t.seen[i], 1);
    usp_coordinator_free(c);
}

static void the_first_error_reaches_the_consumer(void **state)
{
    (void)state;
    usp_coordinator *c = NULL;
    assert_ok(usp_coordinator_new(&c, &test_err));
    usp_tensor *paths = write_files();
    const char *missing = scratch_path("missing");
    ((usp_string *)paths->data)[3] = (usp_string){ missing, strlen(missing) };
    usp_value *batch = usp_dequeue(start_input(c, paths));
    usp_status st = USP_OK;
    while (st == USP_OK)
        st = wait_for(batch);
    assert_fails(st, USP_ENOTFOUND, "missing: cannot open");
    assert_fails(usp_coordinator_join(c, USP_FOREVER, &test_err), USP_ENOTFOUND, "missing");
    usp_coordinator_free(c);
}

static void runners_end_at_a_stop_or_a_close(void **state)
{
    (void)state;
    usp_coordinator *c = NULL;
    int ends[2];
    assert_ok(usp_coordinator_new(&c, &test_err));
    usp_value *out = string_queue(1), *idle = usp_file_reader(string_queue(0), NULL);
    assert_ok(START(2, usp_enqueue(out, USP_LIST(usp_read(silent_reader(ends)))),
                    usp_enqueue(out, USP_LIST(usp_read(idle)))));
    assert_fails(usp_coordinator_join(c, 10, &test_err), USP_ETIMEOUT, "4 threads");
    usp_coordinator_request_stop(c, NULL);
    assert_ok(usp_coordinator_join(c, USP_FOREVER, &test_err));
    assert_fails(wait_for(usp_dequeue(out)), USP_ECANCELLED, "cancelled");
    usp_coordinator_free(c);
    close(ends[0]);
    close(ends[1]);

    assert_ok(usp_coordinator_new(&c, &test_err));
    out = string_queue(1);
    assert_ok(START(2, usp_enqueue_many(out, USP_LIST(usp_constant(graph, STRINGS("again"))))));
    assert_ok(wait_for(usp_dequeue(out)));
    assert_ok(RUN(usp_close_queue(out, true)));
    assert_ok(usp_coordinator_join(c, USP_FOREVER, &test_err));

    assert_ok(wait_for(usp_dequeue(start_input(c, write_files()))));
    usp_session_close(session);
    assert_fails(usp_coordinator_join(c, USP_FOREVER, &test_err), USP_ECANCELLED, "session");
    usp_coordinator_free(c);
}

static void every_row_is_tested(void **state)
{
    (void)state;
    assert_family_tested(usp_reader_ops);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(lines_come_with_keys_and_counters),
        graph_test(every_kind_of_reader_is_an_op),
        graph_test(a_failed_run_gives_its_records_back),
        graph_test(a_state_goes_on_in_another_session),
        graph_test(mistakes_are_refused),
        graph_test(closing_the_session_ends_reads_and_closes_files),
        graph_test(an_input_graph_delivers_each_line_once),
        graph_test(the_first_error_reaches_the_consumer),
        graph_test(runners_end_at_a_stop_or_a_close),
        cmocka_unit_test(every_row_is_tested),
    };
    start_watchdog();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
