#include <math.h>
#include <stdio.h>
#include <sys/stat.h>

#include "tests/learn/training.h"
#include "tests/support/failing.h"

#define S USP_SHAPE
#define ERR (&test_err)

static size_t allocations, fail_at;
static bool stop;
static usp_monitor *monitors[8];
static size_t monitor_count;
static usp_monitor_set *set;
static usp_value *x, *twice; /* x is fed the step */
static char valid[] = "valid";

static bool fails_now(void)
{
    return ++allocations == fail_at;
}

static usp_monitor **next(void)
{
    return &monitors[monitor_count++];
}

static void free_monitors(void)
{
    usp_monitor_set_free(set);
    set = NULL;
    for (; monitor_count; monitors[monitor_count] = NULL)
        usp_monitor_free(monitors[--monitor_count]);
}

static int setup(void **state)
{
    graph_setup(state);
    happened[0] = '\0';
    x = usp_placeholder(graph, "x", USP_FLOAT64, USP_SCALAR);
    twice = usp_named("twice", usp_add(x, x));
    return 0;
}

static int teardown(void **state)
{
    free_monitors();
    return graph_teardown(state);
}

static void begin(const usp_trainee *trainee, int64_t max_steps)
{
    if (!set)
        assert_ok(usp_monitor_set_new(monitors, monitor_count, &set, ERR));
    assert_ok(usp_monitor_set_begin(set, trainee, max_steps, &stop, ERR));
}

static usp_status step(int64_t number)
{
    usp_tensor fed = { .dtype = USP_FLOAT64, .data = &(double){ (double)number } };
    usp_run request = { &(usp_feed){ x, &fed }, 1, USP_LIST(twice), NOTHING };
    usp_status st = usp_monitored_step(set, session, number, &request, 0, results, &stop, ERR);
    if (st == USP_OK)
        assert_true(number_at(results, 0) == 2.0 * (double)number);
    return st;
}

/* With a model, each step has a checkpoint. Returns the last step made. */
static int64_t steps(int64_t first, int64_t last, model *m)
{
    int64_t number = first;
    for (; number <= last && !stop; number++) {
        if (m)
            m->checkpoint = number;
        assert_ok(step(number));
    }
    return number - 1;
}

static void calls_out_of_order_are_refused(void **state)
{
    (void)state;
    static recorder r;
    usp_list fetches;
    assert_ok(usp_monitor_new(&recorder_hooks, &r, next(), ERR));
    usp_monitor *m = monitors[0];
    assert_fails(usp_monitor_end(m, ERR), USP_ESTATE, "'recorder': end was called without begin");
    assert_fails(usp_monitor_step_begin(m, 1, &fetches, ERR), USP_ESTATE, "without begin");
    assert_ok(usp_monitor_begin(m, NULL, 5, &stop, ERR));
    assert_fails(usp_monitor_begin(m, NULL, 5, &stop, ERR), USP_ESTATE, "begin was called twice");

    assert_fails(usp_monitor_epoch_end(m, 0, ERR), USP_ESTATE, "epoch 0, but none awaits");
    assert_fails(usp_monitor_epoch_begin(m, -1, ERR), USP_EINVAL, "negative");
    assert_ok(usp_monitor_epoch_begin(m, 0, ERR));
    assert_fails(usp_monitor_epoch_begin(m, 1, ERR), USP_ESTATE, "epoch 0 is still open");
    assert_fails(usp_monitor_epoch_end(m, 1, ERR), USP_ESTATE, "epoch 1, but epoch 0 awaits");

    assert_fails(usp_monitor_step_begin(m, -1, &fetches, ERR), USP_EINVAL, "negative");
    assert_fails(usp_monitor_step_begin(m, 6, &fetches, ERR), USP_EINVAL, "above max_steps, 5");
    assert_fails(usp_monitor_step_end(m, -1, NULL, &stop, ERR), USP_ESTATE, "none awaits");
    assert_ok(usp_monitor_step_begin(m, 5, &fetches, ERR));
    assert_fails(usp_monitor_step_begin(m, 5, &fetches, ERR), USP_ESTATE, "step 5 is still open");
    assert_fails(usp_monitor_step_end(m, 4, NULL, &stop, ERR), USP_ESTATE, "but step 5 awaits");
    assert_fails(usp_monitor_post_step(m, 5, &stop, ERR), USP_ESTATE, "none awaits");
    assert_fails(usp_monitor_save(m, &(usp_bytes){ 0 }, ERR), USP_ESTATE, "before step_end");
    assert_ok(usp_monitor_step_end(m, 5, NULL, &stop, ERR));
    assert_ok(usp_monitor_post_step(m, 5, &stop, ERR));
    assert_fails(usp_monitor_post_step(m, 5, &stop, ERR), USP_ESTATE, "none awaits");
    assert_ok(usp_monitor_epoch_end(m, 0, ERR));
    assert_ok(usp_monitor_end(m, ERR));
    assert_happened("epoch0 b5 e5 p5 epoch0 ");
    assert_ok(usp_monitor_begin(m, NULL, USP_NO_STEP, &stop, ERR));

    assert_fails(usp_every_n_new(&recorder_hooks, &r, (usp_schedule){ 0, 1 }, &m, ERR), USP_EINVAL,
                 "every_n is 0");
    assert_int_equal(r.freed, 1);
    assert_fails(usp_monitor_new(&(usp_monitor_hooks){ 0 }, NULL, &m, ERR), USP_EINVAL, "a name");
    monitors[1] = monitors[0];
    assert_fails(usp_monitor_set_new(monitors, 2, &set, ERR), USP_EINVAL, "comes twice");
    monitors[1] = NULL;
}

static void every_n_fires_on_schedule(void **state)
{
    (void)state;
    static const struct {
        usp_schedule schedule;
        int64_t first, last, max_steps;
        const char *fires;
    } rows[] = {
        { { 3, 1 }, 1, 9, USP_NO_STEP, "1 4 7 " },
        { { 3, 1 }, 1, 9, 9, "1 4 7 9 " },
        { { 3, 2 }, 0, 9, USP_NO_STEP, "0 1 2 5 8 " },
        { { 3, -1 }, 1, 9, USP_NO_STEP, "3 6 9 " },
        { { 10, 1 }, 50, 74, USP_NO_STEP, "50 60 70 " },
        { { INT64_MAX, 1 }, 1, 3, USP_NO_STEP, "1 " },
    };
    static recorder r = { .brief = true };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        assert_ok(usp_every_n_new(&recorder_hooks, &r, rows[i].schedule, next(), ERR));
        begin(NULL, rows[i].max_steps);
        steps(rows[i].first, rows[i].last, NULL);
        assert_happened(rows[i].fires);
        free_monitors();
    }

    usp_list fetches;
    assert_ok(usp_every_n_new(&recorder_hooks, &r, (usp_schedule){ 3, 1 }, next(), ERR));
    begin(NULL, USP_NO_STEP);
    for (int64_t i = 1; i <= 5; i++) { /* with no post_step */
        assert_int_equal(usp_monitor_fires(monitors[0], i), i != 2);
        assert_ok(usp_monitor_step_begin(monitors[0], i, &fetches, ERR));
        assert_ok(usp_monitor_step_end(monitors[0], i, NULL, &stop, ERR));
    }
    assert_happened("1 3 4 5 ");
}

static void end_follows_up_a_final_step_that_did_not_fire(void **state)
{
    (void)state;
    static recorder r;
    assert_ok(usp_every_n_new(&recorder_hooks, &r, (usp_schedule){ 3, 1 }, next(), ERR));
    begin(NULL, USP_NO_STEP);
    steps(1, 2, NULL);
    assert_ok(usp_monitor_set_end(set, ERR));
    assert_happened("b1 e1 p1 p2 ");
    begin(NULL, USP_NO_STEP);
    steps(3, 4, NULL);
    assert_ok(usp_monitor_set_end(set, ERR));
    assert_happened("b4 e4 p4 ");
}

static void a_step_serves_every_monitor(void **state)
{
    (void)state;
    static recorder a = { .stop_at = 2 }, b = { .fail_at = 3 };
    a.fetch = twice;
    b.fetch = x;
    assert_ok(usp_monitor_new(&recorder_hooks, &a, next(), ERR));
    assert_ok(usp_monitor_new(&recorder_hooks, &b, next(), ERR));
    begin(NULL, USP_NO_STEP);
    assert_int_equal(steps(1, 9, NULL), 2);
    assert_happened("b1 b1 e1=2 e1=1 p1 p1 b2 b2 e2=4 e2=2 p2 p2 ");

    assert_fails(step(3), USP_ESTATE, "monitor 'recorder': broke down");
    assert_happened("b3 b3 e3=6 ");

    usp_run unfed = { .targets = USP_LIST(twice) };
    assert_fails(usp_monitored_step(set, session, 4, &unfed, 0, NULL, &stop, ERR), USP_EINVAL, "x");
    assert_ok(step(4));
    assert_false(stop);
    assert_happened("b4 b4 b4 b4 e4=8 e4=4 p4 p4 ");
}

static void print_tensor_makes_one_line(void **state)
{
    (void)state;
    usp_tensor big;
    assert_ok(usp_tensor_new(USP_INT16, 2, (int64_t[]){ 2, 600 }, &big, ERR));
    ((int16_t *)big.data)[1199] = -7;
    usp_value *w = usp_named("w", usp_constant(graph, TENSOR(USP_FLOAT32, S(2), 1, 2)));
    usp_print_tensor_options options = {
        .values = USP_LIST(usp_scalar(graph, USP_FLOAT32, 0.5), w),
        .labels = (const char *[]){ "loss", NULL },
        .print = note_line,
    };
    assert_ok(usp_print_tensor_new(&options, next(), ERR));
    options.values = USP_LIST(
        usp_constant(graph, TENSOR(USP_FLOAT32, S(2, 2), 0.1, 16777216, NAN, -INFINITY)),
        usp_constant(graph, STRINGS("\x1b[2J\n")), usp_less(x, twice), usp_constant(graph, &big),
        usp_slice(w, 0, 0, 0), usp_scalar(graph, USP_FLOAT64, 0.1 + 0.2));
    options.labels = (const char *[]){ "a\n", "b", "c", "d", "e", "f" };
    options.first_n = -1;
    options.every_n = 60;
    assert_ok(usp_print_tensor_new(&options, next(), ERR));
    usp_tensor_free(&big);
    begin(NULL, USP_NO_STEP);
    assert_int_equal(steps(1, 101, NULL), 101);
    assert_happened("Step 1: loss = 0.5, w = [1 2]|"
                    "Step 60: a\\n = [[0.1 16777216] [nan -inf]], b = [\\x1b[2J\\n], c = true, "
                    "d = [[0 0 0 ... 0 0 0] [0 0 0 ... 0 0 -7]], e = [], f = 0.30000000000000004|"
                    "Step 101: loss = 0.5, w = [1 2]|");
    options.values = USP_LIST(usp_group(graph, USP_LIST(w)));
    assert_fails(usp_print_tensor_new(&options, next(), ERR), USP_EINVAL, "not a tensor");
}

static const usp_validation_monitor_options patient = {
    .data = valid, .every_n = 10, .early_stopping = true, .early_stopping_rounds = 20
};

static void check_validation(usp_validation_monitor_options options, model m, int64_t last,
                             int64_t best_step, double best_value)
{
    usp_trainee trainee = trainee_of(&m, NULL);
    assert_ok(usp_validation_monitor_new(&options, next(), ERR));
    begin(&trainee, USP_NO_STEP);
    assert_int_equal(steps(1, 65, &m), last);
    assert_ok(usp_monitor_set_end(set, ERR));
    const usp_validation_result *result = usp_validation_result_of(monitors[0]);
    assert_int_equal(result->best_step, best_step);
    assert_true(isnan(best_value) ? isnan(result->best_value) : result->best_value == best_value);
    assert_int_equal(result->early_stopped, last < 65);
    free_monitors();
}

static void validation_stops_early(void **state)
{
    (void)state;
    model m = { .losses = { 0, 0.9, 0.5, 0.5, 0.6 } };
    check_validation(patient, m, 40, 20, 0.5);
    assert_happened("valid10 valid20 valid30 valid40 ");
    check_validation((usp_validation_monitor_options){ .data = valid, .every_n = 30 }, m, 65, -1,
                     NAN);
    assert_happened("valid30 valid60 ");

    usp_validation_monitor_options options = patient;
    options.metric = "accuracy";
    options.maximize = true;
    check_validation(options, m, 40, 20, -0.5);
    options.early_stopping_rounds = 0;
    check_validation(options, m, 10, 10, -0.9);
    check_validation(patient, (model){ .losses = { 0, NAN, 1, NAN, NAN } }, 40, 20, 1);
}

static void validation_needs_a_new_checkpoint(void **state)
{
    (void)state;
    model m = { 0 };
    usp_trainee trainee = trainee_of(&m, NULL);
    assert_ok(usp_validation_monitor_new(&patient, next(), ERR));
    assert_fails(usp_monitor_begin(monitors[0], NULL, 9, &stop, ERR), USP_EINVAL, "evaluate");
    begin(&trainee, USP_NO_STEP);
    steps(1, 15, NULL);
    m.checkpoint = 15;
    assert_int_equal(steps(16, 70, NULL), 70);
    assert_happened("valid15 ");
    assert_int_equal(usp_validation_result_of(monitors[0])->best_step, 20);
    free_monitors();

    usp_validation_monitor_options options = patient;
    options.metric = "auc";
    assert_ok(usp_validation_monitor_new(&options, next(), ERR));
    begin(&trainee, USP_NO_STEP);
    assert_fails(step(10), USP_EINVAL, "the evaluation has no metric 'auc'");
    m.broken = true;
    assert_fails(step(11), USP_EIO, "monitor 'ValidationMonitor': cannot evaluate");
    options.data = NULL;
    assert_fails(usp_validation_monitor_new(&options, next(), ERR), USP_EINVAL, "needs data");
}

static void exports_keep_the_latest(void **state)
{
    (void)state;
    model m = { 0 };
    usp_trainee trainee = trainee_of(&m, scratch_path("model"));
    const char *folder = scratch_path("model/export");
    assert_ok(usp_export_monitor_new(&(usp_export_monitor_options){ .every_n = 2, NULL, 2 }, next(),
                                     ERR));
    assert_null(usp_validation_result_of(monitors[0]));
    assert_fails(usp_monitor_begin(monitors[0], NULL, 9, &stop, ERR), USP_EINVAL, "export_to");
    begin(&trainee, USP_NO_STEP);
    assert_ok(step(1)); /* with no checkpoint */
    assert_ok(usp_monitor_set_end(set, ERR));
    assert_string_equal(listing_of(folder), "");

    /* What a killed job left goes, and what is not an export stays. */
    assert_int_equal(mkdir(scratch_path("model/export/.export.unspool-tmp"), 0777), 0);
    scratch_text("model/export/.export.unspool-tmp/half", "");
    assert_int_equal(mkdir(scratch_path("model/export/1"), 0777), 0);
    scratch_text("model/export/00000002", "a file");
    begin(&trainee, USP_NO_STEP);
    steps(1, 6, &m);
    assert_ok(usp_monitor_set_end(set, ERR));
    assert_happened("export1 export3 export5 export6 ");
    assert_string_equal(listing_of(folder), "00000002 00000005 00000006 1 ");
    assert_string_equal(listing_of(scratch_path("model/export/00000006")), "weights6 ");

    begin(&trainee, USP_NO_STEP);
    m = (model){ .checkpoint = 7, .broken = true };
    assert_fails(step(7), USP_EIO, "cannot export");
    assert_string_equal(listing_of(folder), "00000002 00000005 00000006 1 ");
}

/* A training loop's checkpoint writer, and what it wrote at each step. */
static struct {
    usp_bytes state;
    size_t happened;
} checkpoints[64];

static usp_status write_checkpoint(void *self, int64_t number, bool *wish, usp_error *err)
{
    (void)wish;
    ((model *)self)->checkpoint = number;
    if (checkpoints[number].state.data)
        return USP_OK;
    checkpoints[number].happened = strlen(happened);
    return usp_monitor_set_save(set, &checkpoints[number].state, err);
}

static void add_training_monitors(recorder *r, model *m)
{
    static const usp_monitor_hooks writer = { .name = "writer", .post_step = write_checkpoint };
    assert_ok(usp_every_n_new(&recorder_hooks, r, (usp_schedule){ 7, 2 }, next(), ERR));
    assert_ok(usp_monitor_new(&writer, m, next(), ERR));
    assert_ok(usp_validation_monitor_new(&patient, next(), ERR));
    assert_ok(usp_every_n_new(&recorder_hooks, r, (usp_schedule){ 9, -1 }, next(), ERR));
    assert_ok(usp_monitor_set_new(monitors, monitor_count, &set, ERR));
}

static void a_run_resumed_at_any_step_does_the_same(void **state)
{
    (void)state;
    static recorder r;
    static model m = { .losses = { 0, 0.9, 0.5, 0.5, 0.6 } };
    static char whole[sizeof happened];
    usp_trainee trainee = trainee_of(&m, NULL);
    add_training_monitors(&r, &m);
    begin(&trainee, USP_NO_STEP);
    assert_int_equal(steps(1, 60, NULL), 40);
    memcpy(whole, happened, sizeof whole);
    int64_t count = r.count;
    checkpoints[41].happened = strlen(happened); /* one more, written after the stop */
    assert_ok(usp_monitor_set_save(set, &checkpoints[41].state, ERR));

    for (int64_t i = 1; i <= 41; i++) {
        usp_bytes saved = checkpoints[i].state;
        free_monitors();
        happened[0] = '\0';
        r = (recorder){ 0 };
        m.checkpoint = i < 40 ? i : 40;
        add_training_monitors(&r, &m);
        assert_ok(usp_monitor_set_restore(set, saved.data, saved.size, ERR));
        begin(&trainee, USP_NO_STEP);
        assert_int_equal(steps(m.checkpoint + 1, 60, NULL), 40);
        assert_happened(whole + checkpoints[i].happened);
        assert_int_equal(r.count, count);
        const usp_validation_result *result = usp_validation_result_of(monitors[2]);
        assert_true(result->early_stopped && result->best_step == 20 && result->best_value == 0.5);
    }

    usp_bytes last = checkpoints[41].state;
    usp_validation_monitor_options other = patient;
    other.maximize = true;
    usp_monitor_free(monitors[2]);
    assert_ok(usp_validation_monitor_new(&other, &monitors[2], ERR));
    assert_fails(usp_monitor_restore(monitors[2], last.data, last.size, ERR), USP_EMISMATCH,
                 "of 4 monitors, not 1");
    free_monitors();
    add_training_monitors(&r, &m);
    assert_ok(usp_monitor_set_restore(set, last.data, last.size, ERR));
    for (int i = 1; i <= 41; i++)
        usp_bytes_free(&checkpoints[i].state);
    assert_ok(usp_monitor_save(monitors[2], &last, ERR));
    assert_ok(usp_validation_monitor_new(&other, next(), ERR));
    assert_fails(usp_monitor_restore(monitors[4], last.data, last.size, ERR), USP_EMISMATCH,
                 "the lowest 'loss', not the highest 'loss'");
    usp_bytes_free(&last);
}

static void saved_state_is_checked(void **state)
{
    (void)state;
    static recorder r = { .count = 5 }, other;
    usp_monitor_hooks hooks = recorder_hooks;
    usp_bytes saved;
    assert_ok(usp_monitor_new(&hooks, &r, next(), ERR));
    begin(NULL, USP_NO_STEP);
    assert_ok(usp_monitor_set_epoch_begin(set, 3, ERR));
    assert_ok(usp_monitor_save(monitors[0], &saved, ERR));
    assert_fails(usp_monitor_restore(monitors[0], saved.data, saved.size, ERR), USP_ESTATE,
                 "after begin");
    hooks.version = 1;
    assert_ok(usp_monitor_new(&hooks, &other, next(), ERR));
    assert_fails(usp_monitor_restore(monitors[1], saved.data, saved.size, ERR), USP_EDATA,
                 "saved by version 2, but this is version 1");
    hooks.name = "another";
    assert_ok(usp_monitor_new(&hooks, &other, next(), ERR));
    assert_fails(usp_monitor_restore(monitors[2], saved.data, saved.size, ERR), USP_EMISMATCH,
                 "that of 'recorder'");

    hooks = recorder_hooks;
    hooks.version = 3;
    assert_ok(usp_monitor_new(&hooks, &other, next(), ERR));
    for (size_t i = 0; i < saved.size; i++) {
        assert_fails(usp_monitor_restore(monitors[3], saved.data, i, ERR), USP_EDATA, "damaged");
        ((uint8_t *)saved.data)[i] ^= 1;
        assert_fails(usp_monitor_restore(monitors[3], saved.data, saved.size, ERR), USP_EDATA,
                     "damaged");
        ((uint8_t *)saved.data)[i] ^= 1;
    }
    assert_int_equal(other.count, 0);
    assert_ok(usp_monitor_restore(monitors[3], saved.data, saved.size, ERR));
    assert_true(other.count == 5 && other.restored_version == 2);
    assert_ok(usp_monitor_begin(monitors[3], NULL, USP_NO_STEP, &stop, ERR));
    assert_ok(usp_monitor_epoch_end(monitors[3], 3, ERR));
    usp_bytes_free(&saved);
}

static usp_status begin_all_kinds(usp_value *summary, const usp_trainee *trainee)
{
    usp_print_tensor_options print = { .values = USP_LIST(x), .every_n = 10, .print = note_line };
    usp_summary_saver_options save = { .summary = summary, .every_n = 10 };
    usp_status st = usp_print_tensor_new(&print, next(), ERR);
    if (st == USP_OK)
        st = usp_summary_saver_new(&save, next(), ERR);
    if (st == USP_OK)
        st = usp_validation_monitor_new(&patient, next(), ERR);
    if (st == USP_OK)
        st = usp_export_monitor_new(&(usp_export_monitor_options){ .every_n = 10, NULL, 1 }, next(),
                                    ERR);
    if (st == USP_OK)
        st = usp_monitor_set_new(monitors, monitor_count, &set, ERR);
    return st == USP_OK ? usp_monitor_set_begin(set, trainee, USP_NO_STEP, &stop, ERR) : st;
}

static void a_quiet_step_allocates_nothing(void **state)
{
    (void)state;
    model m = { .losses = { 9, 8, 7, 6 } };
    usp_trainee trainee = trainee_of(&m, scratch_path("quiet"));
    assert_ok(begin_all_kinds(usp_scalar_summary("x", x), &trainee));
    steps(1, 2, &m);
    for (int64_t i = 3; i <= 35; i++) {
        allocations = 0;
        steps(i, i, &m);
        assert_int_equal(allocations > 0, i % 10 == 1);
    }
}

static void each_allocation_may_fail(void **state)
{
    (void)state;
    usp_value *summary =
        usp_merge_summaries(USP_LIST(usp_scalar_summary("x", x), usp_histogram_summary("h", x)));
    model m = { .checkpoint = 1 };
    usp_trainee trainee = trainee_of(&m, scratch_path("starved"));
    size_t n = 0;
    do {
        usp_bytes saved = { 0 };
        happened[0] = '\0';
        allocations = 0;
        fail_at = ++n;
        usp_status st = begin_all_kinds(summary, &trainee);
        if (st == USP_OK)
            st = step(10);
        if (st == USP_OK)
            st = usp_monitor_set_save(set, &saved, ERR);
        if (st == USP_OK)
            st = usp_monitor_set_end(set, ERR);
        if (st == USP_OK)
            st = usp_monitor_set_restore(set, saved.data, saved.size, ERR);
        fail_at = 0;
        assert_int_equal(st, allocations >= n ? USP_ENOMEM : USP_OK);
        usp_bytes_free(&saved);
        free_monitors();
    } while (allocations >= n);
    assert_true(n > 50);
}

#define monitor_test(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        monitor_test(calls_out_of_order_are_refused),
        monitor_test(every_n_fires_on_schedule),
        monitor_test(end_follows_up_a_final_step_that_did_not_fire),
        monitor_test(a_step_serves_every_monitor),
        monitor_test(print_tensor_makes_one_line),
        monitor_test(validation_stops_early),
        monitor_test(validation_needs_a_new_checkpoint),
        monitor_test(exports_keep_the_latest),
        monitor_test(a_run_resumed_at_any_step_does_the_same),
        monitor_test(saved_state_is_checked),
        monitor_test(a_quiet_step_allocates_nothing),
        monitor_test(each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
