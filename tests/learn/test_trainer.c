/* The trainer from C. tests/cli has its results and its refusals. */
#include <math.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>
#include <unspool/trainer.h>

#include "tests/support/failing.h"
#include "tests/support/support.h"

static atomic_long countdown; /* the allocation that fails, or 0 */

static bool fails_now(void)
{
    return countdown > 0 && --countdown == 0;
}

static usp_status open_trainer(const char *folder, const char *valid, usp_trainer **out)
{
    static const char *text;
    if (!text)
        text = scratch_text("train.txt", "a b c\nb c a a\nc\n");
    usp_options stream;
    usp_options_init(&stream, sizeof stream);
    stream.batch_size = stream.unroll = 2;
    stream.tokens = USP_TOKENS_WORDS;
    stream.epochs = 0;
    stream.threads = 1;
    usp_train_options options;
    usp_train_options_init(&options, sizeof options);
    options.hidden = options.embed = 3;
    options.valid = valid;
    options.valid_every = 2;
    return usp_trainer_open(folder, &text, 1, &stream, &options, out, &test_err);
}

static void count_line(void *context, const char *line)
{
    assert_non_null(strstr(line, "loss = "));
    ++*(int *)context;
}

static void callers_monitors_watch_export_and_are_saved(void **state)
{
    (void)state;
    const char *folder = scratch_path("watched");
    int lines = 0;
    for (int run = 1; run <= 2; run++) {
        usp_trainer *trainer;
        usp_monitor *print, *export;
        assert_ok(open_trainer(folder, NULL, &trainer));
        const usp_print_tensor_options printing = { .values = USP_LIST(usp_graph_find(
                                                        usp_trainer_graph(trainer), "loss")),
                                                    .every_n = 4,
                                                    .print = count_line,
                                                    .context = &lines };
        assert_ok(usp_print_tensor_new(&printing, &print, &test_err));
        assert_ok(usp_export_monitor_new(&(usp_export_monitor_options){ 0 }, &export, &test_err));
        assert_ok(usp_trainer_add_monitor(trainer, print, &test_err));
        assert_ok(usp_trainer_add_monitor(trainer, export, &test_err));
        for (int step = 0; step < 3; step++)
            assert_ok(usp_trainer_step(trainer, &test_err));
        assert_fails(usp_trainer_add_monitor(trainer, print, &test_err), USP_ESTATE, "before");
        assert_ok(usp_trainer_finish(trainer, &test_err));
        assert_fails(usp_trainer_step(trainer, &test_err), USP_ESTATE, "finished");
        assert_int_equal(usp_trainer_progress(trainer)->stream->steps, 3 * run);
        assert_int_equal(usp_trainer_progress(trainer)->parameters, 15 + 12 * 8 + 15 + 5);
        assert_int_equal(lines, run); /* steps 1 and 5 */
        usp_trainer_free(trainer);
        usp_monitor_free(print);
        usp_monitor_free(export);
    }
    usp_model *model;
    assert_ok(usp_model_open(scratch_path("watched/export/00000006"), &model, &test_err));
    usp_model_free(model);

    usp_trainer *trainer, *second;
    assert_ok(open_trainer(folder, NULL, &trainer));
    assert_fails(open_trainer(folder, NULL, &second), USP_ESTATE, "another trainer");
    assert_fails(usp_trainer_begin(trainer, &test_err), USP_EMISMATCH, "4 monitors, not 2");
    usp_trainer_free(trainer);
}

static bool take_text(void *context, const char *text, size_t size)
{
    (void)text;
    *(size_t *)context += size;
    return true;
}

/* Trains up to a step, and gives the loss on `valid`. */
static usp_status whole_job(const char *folder, const char *valid, int64_t steps, double *loss)
{
    usp_trainer *trainer;
    usp_status st = open_trainer(folder, valid, &trainer);
    while (st == USP_OK && usp_trainer_progress(trainer)->stream->steps < steps)
        st = usp_trainer_step(trainer, &test_err);
    if (st == USP_OK)
        st = usp_trainer_finish(trainer, &test_err);
    usp_trainer_free(trainer);

    usp_model *model = NULL;
    usp_evaluation evaluation = { .loss = NAN };
    size_t written = 0;
    const usp_sample_options sample = { sizeof sample,      "a", 2, 1, .write = take_text,
                                        .context = &written };
    if (st == USP_OK)
        st = usp_model_open(folder, &model, &test_err);
    if (st == USP_OK)
        st = usp_model_evaluate(model, &valid, 1, NULL, NULL, NULL, &evaluation, &test_err);
    if (st == USP_OK)
        st = usp_model_sample(model, &sample, &test_err);
    usp_model_free(model);
    *loss = evaluation.loss;
    return st;
}

static void a_lack_of_memory_is_an_error_and_the_job_resumes(void **state)
{
    (void)state;
    const char *valid = scratch_text("valid.txt", "a c\n");
    double wanted, loss;
    countdown = 1000000;
    assert_ok(whole_job(scratch_path("whole"), valid, 3, &wanted));
    long allocations = 1000000 - countdown;
    /* USP_TEST_ALL=1 tries every one, which takes minutes. */
    for (long n = 1; n < allocations; n += getenv("USP_TEST_ALL") ? 1 : allocations / 12) {
        char name[32];
        (void)snprintf(name, sizeof name, "failing%ld", n);
        const char *folder = scratch_path(name);
        countdown = n;
        usp_status st = whole_job(folder, valid, 3, &loss);
        countdown = 0;
        if (st != USP_OK) {
            assert_fails(st, USP_ENOMEM, "");
            assert_ok(whole_job(folder, valid, 3, &loss));
        }
        assert_true(loss == wanted);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(callers_monitors_watch_export_and_are_saved),
        cmocka_unit_test(a_lack_of_memory_is_an_error_and_the_job_resumes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
