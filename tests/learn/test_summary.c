/* What is written is read back by field number and with a bitwise CRC, not by the library's means.
 */
#include <float.h>
#include <glob.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unspool/monitors.h>

#include "learn/event_record.h"
#include "tests/graph/fixture.h"

#define S USP_SHAPE
#define ERR (&test_err)
#define LOSS "0a0b0a046c6f7373150000003f"

static const char *hex(const void *data, size_t size)
{
    static char text[512];
    assert_true(2 * size < sizeof text);
    text[0] = '\0';
    for (size_t i = 0; i < size; i++)
        (void)snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)data)[i]);
    return text;
}

static usp_string bytes_of(usp_value *summary)
{
    assert_ok(FETCH(summary));
    assert_true(results->dtype == USP_STRING && results->rank == 0);
    return *(usp_string *)results->data;
}

static const char *hex_of(usp_value *summary)
{
    usp_string bytes = bytes_of(summary);
    return hex(bytes.data, bytes.size);
}

static uint64_t varint(const char **at)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte = (uint8_t)(*at)[0];
        ++*at;
        value |= (uint64_t)(byte & 127) << shift;
        if (byte < 128)
            break;
    }
    return value;
}

/* The bytes of a message's first field of this number, or NULL. */
static usp_string field(usp_string message, uint64_t number)
{
    for (const char *at = message.data; at && at < message.data + message.size;) {
        uint64_t key = varint(&at), type = key & 7;
        size_t size = type == 2 ? varint(&at) : type == 1 ? 8 : type == 5 ? 4 : 0;
        const char *start = at;
        if (type == 0)
            varint(&at);
        at += size;
        if (key >> 3 == number)
            return (usp_string){ start, (size_t)(at - start) };
    }
    return (usp_string){ 0 };
}

static int whole_in(usp_string bytes)
{
    return bytes.data ? (int)varint(&bytes.data) : 0;
}

static void load(usp_string bytes, size_t index, void *out, size_t size)
{
    assert_true(bytes.data && (index + 1) * size <= bytes.size);
    memcpy(out, bytes.data + index * size, size);
}

static double double_in(usp_string bytes, size_t index)
{
    double value = 0;
    load(bytes, index, &value, sizeof value);
    return value;
}

static void assert_check_follows(const char *data, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < 8 * size; i++)
        crc = crc >> 1 ^ ((crc ^ (uint8_t)data[i / 8] >> i % 8) & 1 ? 0x82f63b78 : 0);
    uint32_t check = (~crc >> 15 | ~crc << 17) + 0xa282ead8;
    assert_memory_equal(data + size, &check, sizeof check);
}

static void describe(usp_string event, FILE *out)
{
    usp_string version = field(event, 3), value = field(field(event, 5), 1), tag = field(value, 1);
    int step = whole_in(field(event, 2));
    float scalar = 0;
    assert_true(double_in(field(event, 1), 0) > 1e9);
    if (version.data) {
        fprintf(out, "%.*s ", (int)version.size, version.data);
    } else if (tag.data) {
        load(field(value, 2), 0, &scalar, sizeof scalar);
        fprintf(out, "%.*s@%d=%g ", (int)tag.size, tag.data, step, scalar);
    } else {
        fprintf(out, "session%d@%d ", whole_in(field(field(event, 7), 1)), step);
    }
}

/* The events of a folder's files, in the order of their names. */
static const char *events_in(const char *folder)
{
    static char text[1024], data[4096];
    glob_t found;
    (void)snprintf(text, sizeof text, "%s/events.out.tfevents.[0-9]*.*", folder);
    assert_int_equal(glob(text, 0, NULL, &found), 0);
    FILE *out = fmemopen(text, sizeof text, "w");
    assert_non_null(out);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        FILE *file = fopen(found.gl_pathv[i], "rb");
        assert_non_null(file);
        size_t total = fread(data, 1, sizeof data, file);
        fclose(file);
        for (uint64_t at = 0, size = 0; at < total; at += size + 16) {
            assert_true(at + 16 <= total);
            assert_check_follows(data + at, 8);
            memcpy(&size, data + at, 8);
            assert_true(at + size + 16 <= total);
            assert_check_follows(data + at + 12, size);
            describe((usp_string){ data + at + 12, size }, out);
        }
    }
    fclose(out);
    globfree(&found);
    return text;
}

static void scalars_and_records_match_known_bytes(void **state)
{
    (void)state;
    usp_value *loss = usp_scalar_summary("loss", usp_scalar(graph, USP_FLOAT32, 0.5));
    assert_string_equal(hex_of(loss), LOSS);
    usp_bytes record;
    usp_event event = { .wall_time = 1, .step = 7, .summary = bytes_of(loss) };
    assert_ok(usp_event_record(&event, &record, ERR));
    assert_string_equal(hex(record.data, record.size),
                        "1a00000000000000129bd82d09000000000000f03f10072a0d" LOSS "862c9a2f");
    usp_bytes_free(&record);
    assert_string_equal(hex_of(usp_scalar_summary("z", usp_scalar(graph, USP_INT64, 0))),
                        "0a080a017a1500000000");

    usp_value *pair = usp_constant(graph, TENSOR(USP_INT8, S(2), 1, 2));
    assert_refused(usp_scalar_summary("a", pair), "takes a scalar, not int8[2]");
    assert_refused(usp_histogram_summary("a", loss), "takes numbers, not string[]");
    assert_refused(usp_histogram_summary("", pair), "the tag is empty");
    assert_refused(usp_histogram_summary("caf\xc3", pair), "is not UTF-8");
}

static void merging_joins_and_refuses_a_repeated_tag(void **state)
{
    (void)state;
    assert_refused(usp_merge_all_summaries(graph), "no summary");
    usp_value *half = usp_scalar(graph, USP_FLOAT64, 0.5), *loss = usp_scalar_summary("loss", half);
    usp_value *both = usp_merge_summaries(USP_LIST(loss, usp_scalar_summary("a", half)));
    assert_string_equal(hex_of(both), LOSS "0a080a0161150000003f");
    assert_string_equal(hex_of(usp_merge_all_summaries(graph)), LOSS "0a080a0161150000003f");
    assert_string_equal(hex_of(usp_merge_summaries(USP_LIST(usp_constant(graph, STRINGS(""))))),
                        "");
    assert_fails(FETCH(usp_merge_summaries(USP_LIST(both, loss))), USP_EINVAL,
                 "the tag 'loss' comes twice");
    assert_fails(FETCH(usp_merge_summaries(USP_LIST(usp_constant(graph, STRINGS("\n\x7f"))))),
                 USP_EINVAL, "not a serialized Summary");
    assert_refused(usp_merge_summaries(USP_LIST(half)), "takes strings");
}

static void histograms_count_between_their_limits(void **state)
{
    (void)state;
    enum { COUNT = 700 };
    double numbers[COUNT] = { 0, 1e-12, -1e-12, 1e-12 * 1.1, 1e30, -1e30 }, sum = 0, squares = 0;
    test_rng rng = { .seed = 1 };
    for (size_t i = 0; i < COUNT; i++) {
        if (i >= 6)
            numbers[i] = (double)rng_below(&rng, 2000) / 100 - 10;
        sum += numbers[i];
        squares += numbers[i] * numbers[i];
    }
    usp_value *x = usp_placeholder(graph, "x", USP_FLOAT64, S(USP_ANY));
    usp_value *summary = usp_histogram_summary("w", x);
    feed(x, tensor_of(USP_FLOAT64, S(COUNT), numbers, COUNT));
    usp_string h = field(field(bytes_of(summary), 1), 5), limits = field(h, 6);
    const double totals[] = { -1e30, 1e30, COUNT, sum, squares };
    for (size_t i = 0; i < 5; i++)
        assert_true(double_in(field(h, i + 1), 0) == totals[i]);

    double low = -INFINITY, before = 1;
    assert_int_equal(limits.size, field(h, 7).size);
    for (size_t b = 0; b < limits.size / sizeof(double); b++) {
        double high = double_in(limits, b), inside = 0;
        for (size_t i = 0; i < COUNT; i++)
            inside += low <= numbers[i] && numbers[i] < high;
        assert_true(high > low && double_in(field(h, 7), b) == inside && inside + before > 0);
        if (high != 0 && fabs(high) != DBL_MAX) {
            double k = log(fabs(high) / 1e-12) / log(1.1);
            assert_true(fabs(k - round(k)) < 1e-9 && fabs(high) < 1e20);
            assert_true(!inside || fabs(low) < 1e-11 || low == -DBL_MAX ||
                        fabs(fabs(log(high / low)) - log(1.1)) < 1e-9);
        }
        low = high;
        before = inside;
    }
    assert_true(low == DBL_MAX);

    feed(x, TENSOR(USP_FLOAT64, S(1), DBL_MAX));
    h = field(field(bytes_of(summary), 1), 5);
    assert_true(double_in(field(h, 6), 0) * 1.1 >= 1e20 && double_in(field(h, 7), 1) == 1);
    feed(x, tensor_of(USP_FLOAT64, S(0), NULL, 0));
    h = field(field(bytes_of(summary), 1), 5);
    assert_true(double_in(field(h, 3), 0) == 0 && field(h, 7).size == sizeof(double));
    feed(x, TENSOR(USP_FLOAT64, S(2), 1, INFINITY));
    assert_fails(FETCH(summary), USP_EINVAL, "'w': element 1 is infinite");
}

static void a_writer_keeps_its_file_whole(void **state)
{
    (void)state;
    const char *folder = scratch_path("new/logs");
    usp_event_writer *writer, *same;
    assert_ok(usp_event_writer_open(folder, &writer, ERR));
    assert_ok(usp_event_writer_open(scratch_path("new/logs/."), &same, ERR));
    assert_string_equal(usp_event_writer_path(writer), usp_event_writer_path(same));
    usp_event_writer_free(same);
    assert_ok(usp_event_writer_add_scalar(writer, 300, "größe", 2.5, ERR));
    assert_fails(usp_event_writer_add_scalar(writer, -1, "a", 1, ERR), USP_EINVAL,
                 "step -1 is negative");
    assert_fails(usp_event_writer_add_summary(writer, 1, (usp_string){ "\n\x7f", 2 }, ERR),
                 USP_EINVAL, "not a serialized Summary");

    struct rlimit usual, small;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    small = (struct rlimit){ 100, usual.rlim_max }; /* within the next record */
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &small), 0);
    usp_status st = usp_event_writer_add_scalar(writer, 301, "lost", 1, ERR);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_fails(st, USP_EIO, "cannot write");
    assert_string_equal(events_in(folder), "brain.Event:2 größe@300=2.5 ");
    assert_ok(usp_event_writer_add_session_event(writer, 302, USP_SESSION_STOP, ERR));
    assert_string_equal(events_in(folder), "brain.Event:2 größe@300=2.5 session2@302 ");
    usp_event_writer_free(writer);

    assert_fails(usp_event_writer_open(scratch_text("file", ""), &writer, ERR), USP_EIO,
                 "Not a directory");
    scratch_text("new/events.out.tfevents.9000000000.zzz", "");
    assert_ok(usp_event_writer_open(scratch_path("new"), &writer, ERR));
    assert_non_null(strstr(usp_event_writer_path(writer), "tfevents.9000000001."));
    usp_event_writer_free(writer);
}

/* Runs a saver of "x", which is the step, after restoring `saved`; or saves that at step 5. */
static void train(usp_summary_saver_options options, int first, int last, usp_bytes *saved)
{
    usp_trainee trainee = { .model_dir = scratch_path("model") };
    usp_monitor *saver;
    usp_monitor_set *set;
    bool stop;
    assert_ok(usp_summary_saver_new(&options, &saver, ERR));
    assert_ok(usp_monitor_set_new(&saver, 1, &set, ERR));
    if (first > 1)
        assert_ok(usp_monitor_set_restore(set, saved->data, saved->size, ERR));
    assert_ok(usp_monitor_set_begin(set, &trainee, USP_NO_STEP, &stop, ERR));
    for (int32_t step = first; step <= last; step++) {
        usp_feed fed = { usp_graph_find(graph, "x"), &(usp_tensor){ USP_INT32, .data = &step } };
        usp_run request = { &fed, 1, .targets = USP_LIST(fed.value) };
        assert_ok(usp_monitored_step(set, session, step, &request, 0, NULL, &stop, ERR));
        if (step == 5)
            assert_ok(usp_monitor_set_save(set, saved, ERR));
    }
    assert_ok(usp_monitor_set_end(set, ERR));
    usp_monitor_set_free(set);
    usp_monitor_free(saver);
}

static void a_saver_marks_where_each_run_starts(void **state)
{
    (void)state;
    usp_value *x = usp_placeholder(graph, "x", USP_INT32, USP_SCALAR);
    usp_summary_saver_options options = { .summary = usp_scalar_summary("x", x), .every_n = 3 };
    usp_bytes saved = { 0 };
    train(options, 1, 9, &saved);
    train(options, 6, 10, &saved);
    assert_string_equal(events_in(scratch_path("model")),
                        "brain.Event:2 session1@1 x@1=1 x@4=4 x@7=7 "
                        "brain.Event:2 session1@6 x@7=7 x@10=10 ");
    usp_bytes_free(&saved);

    options = (usp_summary_saver_options){ .graph = graph, .output_dir = scratch_path("output") };
    train(options, 1, 2, &saved);
    assert_ok(usp_event_writer_open(scratch_path("given"), &options.writer, ERR));
    train(options, 1, 2, &saved);
    usp_event_writer_free(options.writer);
    assert_string_equal(events_in(scratch_path("output")), "brain.Event:2 session1@1 x@1=1 ");
    assert_string_equal(events_in(scratch_path("given")), "brain.Event:2 session1@1 x@1=1 ");

    usp_monitor *saver;
    assert_fails(usp_summary_saver_new(&(usp_summary_saver_options){ .summary = x }, &saver, ERR),
                 USP_EINVAL, "not int32[]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(scalars_and_records_match_known_bytes),
        graph_test(merging_joins_and_refuses_a_repeated_tag),
        graph_test(histograms_count_between_their_limits),
        graph_test(a_writer_keeps_its_file_whole),
        graph_test(a_saver_marks_where_each_run_starts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
