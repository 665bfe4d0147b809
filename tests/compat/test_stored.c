/* The graph library's files of each release still open, and go on as an unbroken job does. Given a
 * folder, this program stores them there instead, for record_stored.py. */
#include <glob.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <unspool/input_ops.h>
#include <unspool/linear.h>

#include "src/core/file.h"
#include "tests/graph/fixture.h"

static const char *folder;

static const char *in_folder(const char *name)
{
    static char path[3 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

/* It lasts until the next call. */
static usp_string stored(const char *name)
{
    static char data[1 << 16];
    FILE *file = fopen(in_folder(name), "rb");
    assert_non_null(file);
    size_t size = fread(data, 1, sizeof data, file);
    fclose(file);
    assert_in_range(size, 1, sizeof data - 1);
    return (usp_string){ data, size };
}

/* ---- A reader in a graph, with a record that a failed run gave back ---- */

static usp_value *reader_of_three_lines(void)
{
    scratch_text("lines.txt", "one\ntwo\nthree\n");
    assert_int_equal(chdir(scratch_path("")), 0); /* a state has the name as it was given */
    usp_component name = { .dtype = USP_STRING };
    usp_value *names =
        usp_graph_queue(graph, &(usp_queue_options){ .components = &name, .component_count = 1 });
    assert_ok(RUN(usp_enqueue(
        names,
        USP_LIST(usp_constant(graph, &(usp_tensor){ .dtype = USP_STRING,
                                                    .data = &(usp_string){ "lines.txt", 9 } })))));
    return usp_file_reader(names, NULL);
}

static void store_reader(void **state)
{
    (void)state;
    usp_value *reader = reader_of_three_lines(), *line = usp_output_of(usp_read(reader), 1);
    assert_ok(FETCH(line));
    assert_fails(FETCH(usp_decode_raw(line, USP_INT32, true)), USP_EINVAL, "decode_raw");
    assert_ok(FETCH(usp_serialize_state(reader)));
    const usp_string *bytes = results[0].data;
    assert_ok(usp_file_replace(in_folder("reader"), bytes->data, bytes->size, &test_err));
}

static void a_reader_goes_on(void **state)
{
    (void)state;
    usp_string bytes = stored("reader");
    usp_value *reader = reader_of_three_lines(), *key = usp_read(reader);
    usp_tensor saved = { .dtype = USP_STRING, .data = &bytes };
    assert_ok(RUN(usp_restore_state(reader, usp_constant(graph, &saved))));
    assert_value(usp_num_records_produced(reader), "int64[]", 1);
    assert_ok(FETCH(usp_output_of(key, 1)));
    assert_string_equal(joined(results), "two|");
    assert_ok(FETCH(key));
    assert_string_equal(joined(results), "lines.txt:3|");
}

/* ---- Monitors: early stopping whose best lies before the save, and a user's own ---- */

static int64_t step, fired;

static usp_status latest(void *context, int64_t *out, usp_error *err)
{
    (void)context, (void)err;
    *out = step;
    return USP_OK;
}

static usp_status evaluate(void *context, int64_t at, void *data, usp_metrics *out, usp_error *err)
{
    (void)context, (void)data, (void)err;
    static usp_metric loss = { .name = "loss" };
    loss.value = 0.5 + fabs((double)at - 4);
    *out = (usp_metrics){ &loss, 1 };
    return USP_OK;
}

static usp_status note_step(void *self, int64_t at, bool *stop, usp_error *err)
{
    (void)self, (void)stop, (void)err;
    fired = fired * 100 + at;
    return USP_OK;
}

static usp_status save_fired(void *self, usp_string *bytes, usp_error *err)
{
    (void)self, (void)err;
    *bytes = (usp_string){ (const char *)&fired, sizeof fired };
    return USP_OK;
}

static usp_status restore_fired(void *self, usp_string bytes, uint32_t version, usp_error *err)
{
    (void)self;
    if (version != 7 || bytes.size != sizeof fired)
        return usp_error_set(err, USP_EDATA, "not what was saved");
    memcpy(&fired, bytes.data, sizeof fired);
    return USP_OK;
}

static void monitor(bool resume)
{
    usp_monitor *monitors[2];
    usp_monitor_set *set;
    usp_monitor_hooks hooks = { .name = "own",
                                .post_step = note_step,
                                .version = 7,
                                .save = save_fired,
                                .restore = restore_fired };
    usp_validation_monitor_options early = {
        .data = &step, .every_n = 2, .early_stopping = true, .early_stopping_rounds = 8
    };
    assert_ok(usp_every_n_new(&hooks, NULL, (usp_schedule){ .every_n = 3 }, monitors, &test_err));
    assert_ok(usp_validation_monitor_new(&early, monitors + 1, &test_err));
    assert_ok(usp_monitor_set_new(monitors, 2, &set, &test_err));
    step = resume ? 7 : 0, fired = 0;
    if (resume) {
        usp_string bytes = stored("monitors");
        assert_ok(usp_monitor_set_restore(set, bytes.data, bytes.size, &test_err));
    }
    bool stop;
    usp_trainee trainee = { .latest_checkpoint = latest, .evaluate = evaluate };
    assert_ok(usp_monitor_set_begin(set, &trainee, USP_NO_STEP, &stop, &test_err));
    usp_run nothing = { .targets = USP_LIST(usp_scalar(graph, USP_INT32, 0)) };
    while (!stop && step < (resume ? 99 : 7))
        assert_ok(usp_monitored_step(set, session, ++step, &nothing, 0, NULL, &stop, &test_err));

    if (resume) {
        const usp_validation_result *result = usp_validation_result_of(monitors[1]);
        assert_true(result->early_stopped && result->best_step == 4 && result->best_value == 0.5);
        assert_int_equal(step, 12);
        assert_int_equal(fired, 3060912);
    } else {
        usp_bytes bytes;
        assert_ok(usp_monitor_set_save(set, &bytes, &test_err));
        assert_ok(usp_file_replace(in_folder("monitors"), bytes.data, bytes.size, &test_err));
        usp_bytes_free(&bytes);
    }
    usp_monitor_set_free(set);
    usp_monitor_free(monitors[0]);
    usp_monitor_free(monitors[1]);
}

static void store_monitors(void **state)
{
    (void)state;
    monitor(false);
}

static void monitors_go_on(void **state)
{
    (void)state;
    monitor(true);
}

/* ---- A linear classifier ---- */

static int32_t position, examples_read;

static usp_status next_example(void *context, usp_linear_batch *out, usp_error *err)
{
    (void)context, (void)err;
    static int32_t a, b, label;
    static float x;
    static const usp_linear_feature features[] = {
        { "a", .values = { .dtype = USP_INT32, .rank = 1, .shape = { 1 }, .data = &a } },
        { "b", .values = { .dtype = USP_INT32, .rank = 1, .shape = { 1 }, .data = &b } },
        { "x", .values = { .dtype = USP_FLOAT32, .rank = 1, .shape = { 1 }, .data = &x } },
    };
    a = position % 5, b = position % 3, x = (float)(position % 4), label = a > b;
    position++, examples_read++;
    *out = (usp_linear_batch){ 1, features, 3, &label, NULL };
    return USP_OK;
}

static usp_status save_position(void *context, usp_string *bytes, usp_error *err)
{
    (void)context, (void)err;
    *bytes = (usp_string){ (const char *)&position, sizeof position };
    return USP_OK;
}

static usp_status restore_position(void *context, usp_string bytes, usp_error *err)
{
    (void)context;
    if (bytes.size != sizeof position)
        return usp_error_set(err, USP_EDATA, "not what was saved");
    memcpy(&position, bytes.data, sizeof position);
    return USP_OK;
}

/* Returns the probability of class 1 for one example. */
static float fit(const char *model_dir, int64_t steps)
{
    const usp_column columns[] = { usp_sparse_column_with_hash_bucket("a", 11),
                                   usp_crossed_column((const char *[]){ "a", "b" }, 2, 23, 5),
                                   usp_real_valued_column("x", 1) };
    usp_linear_options options = { .columns = columns, .column_count = 3 };
    usp_linear_input input = { .next = next_example,
                               .save = save_position,
                               .restore = restore_position };
    usp_linear_classifier *classifier;
    position = examples_read = 0;
    assert_ok(usp_linear_open(model_dir, &options, &classifier, &test_err));
    assert_ok(usp_linear_fit(classifier, &input, &(usp_linear_fit_options){ .max_steps = steps },
                             &test_err));
    usp_linear_batch batch;
    float odds[2];
    position = 39;
    next_example(NULL, &batch, NULL);
    assert_ok(usp_linear_predict_proba(classifier, &batch, odds, &test_err));
    usp_linear_free(classifier);
    return odds[1];
}

static void store_classifier(void **state)
{
    (void)state;
    fit(folder, 22);
    assert_int_equal(examples_read, 22 + 1);
}

static void a_classifier_goes_on(void **state)
{
    (void)state;
    usp_string bytes = stored("linear.safetensors");
    (void)mkdir(scratch_path("resumed"), 0700);
    scratch_file("resumed/linear.safetensors", bytes.data, bytes.size);
    float resumed = fit(scratch_path("resumed"), 39);
    assert_int_equal(examples_read, 39 - 22 + 1);
    assert_float_equal(resumed, fit(scratch_path("unbroken"), 39), 1e-5);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest stores[] = { graph_test(store_reader), graph_test(store_monitors),
                                         graph_test(store_classifier) };
    const struct CMUnitTest tests[] = { graph_test(a_reader_goes_on), graph_test(monitors_go_on),
                                        graph_test(a_classifier_goes_on) };
    if (argc == 2) {
        folder = argv[1];
        return cmocka_run_group_tests(stores, NULL, NULL);
    }

    const char *root = getenv("srcdir"); /* set by make check */
    char here[PATH_MAX];
    glob_t releases;
    if (chdir(root ? root : ".") || !getcwd(here, sizeof here) ||
        glob("tests/compat/stored/*/graph", 0, NULL, &releases))
        return 1;
    int failed = 0;
    for (size_t i = 0; i < releases.gl_pathc; i++) {
        char path[2 * PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", here, releases.gl_pathv[i]);
        folder = path;
        failed += cmocka_run_group_tests(tests, NULL, NULL);
    }
    folder = NULL;
    globfree(&releases);
    return failed;
}
