#include "tests/learn/linear_fit.h"

#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unspool/linear.h>

#include "learn/folder.h"
#include "learn/safetensors.h"
#include "tests/support/failing.h"
#include "tests/support/support.h"

enum { EXAMPLES = 4 };

static atomic_long countdown; /* the allocation that fails, or 0 */
static int fuse;              /* the batch at which the process is killed, or 0 */

static bool fails_now(void)
{
    return countdown > 0 && --countdown == 0;
}

/* Waiting for the disk would take most of the time, and a killed process does not need it. */
int __wrap_fsync(int fd)
{
    (void)fd;
    return 0;
}

/* Batches that are a function of their number. The labels are random, so validation soon worsens.
 */
typedef struct source {
    uint64_t seed, length, at;
    int32_t words[EXAMPLES][2], labels[EXAMPLES];
    usp_linear_feature feature;
} source;

static usp_status next(void *context, usp_linear_batch *out, usp_error *err)
{
    (void)err;
    source *s = context;
    if (fuse && !--fuse)
        raise(SIGKILL);
    if (s->at == s->length)
        return USP_END;
    test_rng rng = { .seed = s->seed * 1000 + s->at++ };
    for (size_t i = 0; i < EXAMPLES; i++) {
        s->words[i][0] = (int32_t)rng_below(&rng, 5);
        s->words[i][1] = (int32_t)rng_below(&rng, 5) - 1;
        s->labels[i] = (int32_t)rng_below(&rng, 3);
    }
    s->feature =
        (usp_linear_feature){ "w", .values = { USP_INT32, 2, { EXAMPLES, 2 }, .data = s->words } };
    *out = (usp_linear_batch){ EXAMPLES, &s->feature, 1, .labels = s->labels };
    return USP_OK;
}

static usp_status start(void *context, usp_error *err)
{
    (void)err;
    ((source *)context)->at = 0;
    return USP_OK;
}

static usp_status save(void *context, usp_string *position, usp_error *err)
{
    (void)err;
    *position = (usp_string){ (const char *)&((source *)context)->at, sizeof(uint64_t) };
    return USP_OK;
}

static usp_status restore(void *context, usp_string position, usp_error *err)
{
    (void)err;
    memcpy(&((source *)context)->at, position.data, sizeof(uint64_t));
    return USP_OK;
}

#define INPUT(seed, length) \
    (&(usp_linear_input){   \
        .context = &(source){ seed, length, .at = 0 }, start, next, save, restore })

static usp_status open_model(const char *folder, usp_linear_optimizer optimizer,
                             usp_linear_classifier **out)
{
    const usp_column columns[] = { usp_sparse_column_with_hash_bucket("w", 7),
                                   usp_crossed_column((const char *[]){ "w", "w" }, 2, 20, 0) };
    const usp_linear_options options = {
        .columns = columns, 2, 3, optimizer, .clip_norm = 0.5, .threads = 1
    };
    return usp_linear_open(folder, &options, out, &test_err);
}

/* Passes of 5 batches until validation stops them. Gives the step at which it did. */
static usp_status whole_job(const char *folder, usp_linear_optimizer optimizer, int64_t *step)
{
    usp_linear_classifier *model = NULL;
    usp_monitor *monitor = NULL;
    const usp_validation_monitor_options validation = {
        .data = INPUT(99, 1), 3, true, .early_stopping_rounds = 6
    };
    usp_status st = open_model(folder, optimizer, &model);
    if (st == USP_OK)
        st = usp_validation_monitor_new(&validation, &monitor, &test_err);
    usp_linear_fit_options fit = { .save_every = 4, .monitors = &monitor, .monitor_count = 1 };
    for (; st == USP_OK && fit.pass < 9 && !usp_validation_result_of(monitor)->early_stopped;
         fit.pass++)
        st = usp_linear_fit(model, INPUT((uint64_t)fit.pass, 5), &fit, &test_err);
    if (st == USP_OK)
        *step = usp_linear_step(model);
    usp_monitor_free(monitor);
    usp_linear_free(model);
    return st;
}

/* It covers the weights, the optimizer, the monitors and the position. */
static uint64_t checksum_of(const char *folder)
{
    char *path = usp_path_join(folder, "linear.safetensors");
    usp_safetensors file;
    assert_ok(usp_safetensors_read(path, &file, &test_err));
    uint64_t sum = strtoull(usp_metadata_text(file.metadata, "checksum"), NULL, 16);
    usp_safetensors_clear(&file);
    free(path);
    return sum;
}

static const char *new_folder(void)
{
    static int count;
    char name[32];
    snprintf(name, sizeof name, "job%d", count++);
    return scratch_path(name);
}

static void a_killed_job_ends_as_an_unbroken_one(void **state)
{
    (void)state;
    for (int adam = 0; adam < 2; adam++) {
        usp_linear_optimizer optimizer = adam ? USP_LINEAR_ADAM : USP_LINEAR_FTRL;
        const char *whole = new_folder();
        int64_t last = 0, step = 0;
        fuse = 1000;
        assert_ok(whole_job(whole, optimizer, &last));
        int reads = 1000 - fuse;
        fuse = 0;
        assert_in_range(last, 9, 30);
        uint64_t wanted = checksum_of(whole);
        assert_ok(whole_job(whole, optimizer, &step));
        assert_int_equal(checksum_of(whole), wanted);

        /* In training, between passes, and in each validation, the one that stops it too. */
        for (int read = reads; read > 0; read -= (adam ? 7 : 1) * (int)case_stride) {
            const char *folder = new_folder();
            int status = 0;
            pid_t child = fork();
            if (!child) {
                fuse = read;
                _exit(whole_job(folder, optimizer, &step));
            }
            assert_int_equal(waitpid(child, &status, 0), child);
            assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
            assert_ok(whole_job(folder, optimizer, &step));
            assert_int_equal(step, last);
            assert_int_equal(checksum_of(folder), wanted);
        }
    }
}

static int64_t three_passes(const char *folder, int64_t max_steps)
{
    usp_linear_classifier *model;
    assert_ok(open_model(folder, USP_LINEAR_FTRL, &model));
    for (usp_linear_fit_options fit = { .max_steps = max_steps }; fit.pass < 3; fit.pass++)
        assert_ok(usp_linear_fit(model, INPUT((uint64_t)fit.pass, 2), &fit, &test_err));
    int64_t step = usp_linear_step(model);
    usp_linear_free(model);
    return step;
}

static void raising_max_steps_skips_no_pass(void **state)
{
    (void)state;
    const char *whole = new_folder(), *in_parts = new_folder();
    assert_int_equal(three_passes(whole, 0), 6);
    for (int64_t limit = 1; limit < 6; limit++)
        assert_int_equal(three_passes(in_parts, limit), limit);
    assert_int_equal(three_passes(in_parts, 0), 6);
    assert_int_equal(checksum_of(in_parts), checksum_of(whole));
}

static void a_lack_of_memory_is_an_error_and_the_job_resumes(void **state)
{
    (void)state;
    const char *whole = new_folder();
    int64_t step;
    countdown = 1000000;
    assert_ok(whole_job(whole, USP_LINEAR_FTRL, &step));
    long allocations = 1000000 - countdown;
    countdown = 0;
    /* USP_TEST_ALL=1 tries every one. */
    for (long n = 1; n < allocations;
         n += getenv("USP_TEST_ALL") ? 1 : allocations / 30 * case_stride) {
        const char *folder = new_folder();
        countdown = n;
        usp_status st = whole_job(folder, USP_LINEAR_FTRL, &step);
        countdown = 0;
        assert_fails(st, USP_ENOMEM, "");
        assert_ok(whole_job(folder, USP_LINEAR_FTRL, &step));
        assert_int_equal(checksum_of(folder), checksum_of(whole));
    }
}

static void count_line(void *context, const char *line)
{
    assert_non_null(strstr(line, ": loss = "));
    ++*(int *)context;
}

static void monitors_print_export_and_belong_to_their_pass(void **state)
{
    (void)state;
    usp_linear_classifier *model;
    usp_monitor *monitors[2];
    int lines = 0;
    assert_ok(open_model(scratch_path("watched"), USP_LINEAR_FTRL, &model));
    usp_value *loss = usp_graph_find(usp_linear_graph(model), "loss");
    const usp_print_tensor_options print = {
        .values = USP_LIST(loss), .every_n = 4, .print = count_line, .context = &lines
    };
    assert_ok(usp_print_tensor_new(&print, &monitors[0], &test_err));
    assert_ok(usp_export_monitor_new(&(usp_export_monitor_options){ .every_n = 3 }, &monitors[1],
                                     &test_err));
    usp_linear_fit_options fit = { .max_steps = 3, .monitors = monitors, .monitor_count = 2 };
    assert_ok(usp_linear_fit(model, INPUT(0, 6), &fit, &test_err));
    fit.max_steps = 0;
    assert_ok(usp_linear_fit(model, INPUT(0, 6), &fit, &test_err));
    assert_int_equal(usp_linear_step(model), 6);
    assert_int_equal(lines, 2); /* steps 1 and 5 */

    usp_linear_input endless = { .context = &(source){ .length = 1 }, .next = next };
    assert_fails(usp_linear_fit(model, &endless, &fit, &test_err), USP_EMISMATCH,
                 "saves its position");
    assert_fails(usp_linear_fit(model, INPUT(0, 6), NULL, &test_err), USP_EMISMATCH,
                 "2 monitors, not 0");
    assert_fails(usp_linear_fit(model, NULL, &fit, &test_err), USP_EINVAL, "needs `next`");
    assert_ok(usp_linear_fit(model, &endless, &(usp_linear_fit_options){ .pass = 1 }, &test_err));
    assert_int_equal(usp_linear_step(model), 7);
    usp_monitor_free(monitors[0]);
    usp_monitor_free(monitors[1]);
    usp_linear_free(model);

    assert_ok(open_model(scratch_path("watched/export/00000004"), USP_LINEAR_FTRL, &model));
    assert_int_equal(usp_linear_step(model), 4);
    usp_linear_free(model);
}

typedef struct meddler {
    usp_linear_classifier *model;
    usp_trainee trainee;
    double losses[6];
} meddler;

static usp_status meet(void *self, const usp_trainee *trainee, int64_t max_steps, usp_error *err)
{
    (void)max_steps, (void)err;
    ((meddler *)self)->trainee = *trainee;
    return USP_OK;
}

/* The step's batch is already on its way in. */
static usp_status meddle(void *self, int64_t step, usp_list *fetches, usp_error *err)
{
    (void)fetches;
    meddler *m = self;
    usp_metrics metrics;
    assert_ok(usp_linear_evaluate(m->model, INPUT(99, 2), 0, &metrics, err));
    m->losses[step - 1] = usp_metric_value(metrics, "loss");
    if (step == 4) {
        int64_t saved = USP_NO_STEP;
        assert_ok(m->trainee.latest_checkpoint(m->trainee.context, &saved, err));
        assert_int_equal(saved, 2);
        assert_ok(m->trainee.evaluate(m->trainee.context, saved, INPUT(99, 2), &metrics, err));
        assert_true(usp_metric_value(metrics, "loss") == m->losses[2] &&
                    m->losses[2] != m->losses[3]);
        assert_fails(usp_linear_fit(m->model, INPUT(0, 1), NULL, &test_err), USP_ESTATE, "middle");
    }
    return USP_OK;
}

static void a_monitor_may_evaluate_in_the_middle_of_a_step(void **state)
{
    (void)state;
    const char *folders[] = { new_folder(), new_folder() };
    for (size_t i = 0; i < 2; i++) {
        meddler m = { 0 };
        usp_monitor *monitor;
        const usp_monitor_hooks hooks = { .name = "meddler",
                                          meet,
                                          .step_begin = i ? meddle : NULL };
        assert_ok(open_model(folders[i], USP_LINEAR_FTRL, &m.model));
        assert_ok(usp_monitor_new(&hooks, &m, &monitor, &test_err));
        const usp_linear_fit_options fit = { .save_every = 2,
                                             .monitors = &monitor,
                                             .monitor_count = 1 };
        assert_ok(usp_linear_fit(m.model, INPUT(0, 5), &fit, &test_err));
        usp_monitor_free(monitor);
        usp_linear_free(m.model);
    }
    assert_int_equal(checksum_of(folders[0]), checksum_of(folders[1]));
}

static void one_fit_at_a_time_has_a_folder(void **state)
{
    (void)state;
    const char *folder = new_folder();
    usp_linear_classifier *model;
    int lock;
    assert_ok(usp_folder_lock(folder, &lock, &test_err));
    assert_ok(open_model(folder, USP_LINEAR_FTRL, &model));
    assert_fails(usp_linear_fit(model, INPUT(0, 1), NULL, &test_err), USP_ESTATE, "locked");
    close(lock);
    usp_linear_free(model);
}

static void the_example_passes_its_own_check(void **state)
{
    (void)state;
    char *argv[] = { "examples/linear_classifier", NULL };
    pid_t child = 0;
    int status = 1;
    assert_int_equal(posix_spawn(&child, argv[0], NULL, NULL, argv, environ), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int run_fit_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_killed_job_ends_as_an_unbroken_one),
        cmocka_unit_test(raising_max_steps_skips_no_pass),
        cmocka_unit_test(a_lack_of_memory_is_an_error_and_the_job_resumes),
        cmocka_unit_test(monitors_print_export_and_belong_to_their_pass),
        cmocka_unit_test(a_monitor_may_evaluate_in_the_middle_of_a_step),
        cmocka_unit_test(one_fit_at_a_time_has_a_folder),
        cmocka_unit_test(the_example_passes_its_own_check),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
