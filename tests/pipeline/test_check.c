#include "tests/pipeline/job.h"

#include <stdatomic.h>
#include <stdio.h>
#include <unspool/check.h>

#include "pipeline/check_lengths.h"
#include "pipeline/check_padding.h"
#include "tests/support/failing.h"

static atomic_int countdown; /* the allocation that brings it to 0 fails */

static bool fails_now(void)
{
    return countdown > 0 && atomic_fetch_sub(&countdown, 1) == 1;
}

/* The rules for rows, a batch at a time. */
static int64_t plain_batches(const uint32_t *lengths, size_t count, size_t rows, int64_t unroll,
                             bool pack)
{
    int64_t left[200] = { 0 };
    size_t next = 0;
    for (int64_t batches = 0;; batches++) {
        bool busy = false;
        for (size_t row = 0; row < rows; row++) {
            while (next < count && (pack ? left[row] < unroll : !left[row]))
                left[row] += lengths[next++];
            busy |= left[row] > 0;
            left[row] = left[row] > unroll ? left[row] - unroll : 0;
        }
        if (!busy)
            return batches;
    }
}

static void the_row_model_follows_the_rules(void **state)
{
    (void)state;
    static const size_t sizes[] = { 1, 2, 7, 63, 64, 65, 200 };
    for (uint64_t seed = 0; seed < 300; seed += case_stride) {
        test_rng rng = { .seed = seed };
        size_t rows = sizes[rng_below(&rng, COUNT(sizes))], count = rng_below(&rng, 1000);
        uint64_t unroll = 1 + rng_below(&rng, seed % 2 ? 3 : 100);
        uint32_t lengths[1000];
        int64_t tokens = 0;
        /* A few last for thousands of batches, some of them for about 2048. */
        for (size_t i = 0; i < count; i++)
            tokens += lengths[i] = (uint32_t)(rng_below(&rng, 100) ? 1 + rng_below(&rng, 1 + seed)
                                              : i % 2 ? 1 + rng_below(&rng, 6000 * unroll)
                                                      : (2046 + rng_below(&rng, 4)) * unroll);
        usp_row_model *model = usp_row_model_new((int64_t)rows, (int64_t)unroll);
        assert_non_null(model);
        for (size_t at = 0, part; at < count; at += part) {
            part = rng_below(&rng, count - at + 1);
            usp_row_model_add(model, lengths + at, part);
        }
        usp_unroll_cost cost = usp_row_model_cost(model, tokens);
        usp_row_model_free(model);
        assert_int_equal(cost.padded.batches,
                         plain_batches(lengths, count, rows, cost.unroll, false));
        assert_int_equal(cost.packed.batches,
                         plain_batches(lengths, count, rows, cost.unroll, true));
        assert_int_equal(cost.packed.padding,
                         cost.packed.batches * (int64_t)(rows * unroll) - tokens);
    }
}

static void the_longest_sequence_divides_exactly(void **state)
{
    (void)state;
    static const int64_t unrolls[] = { 1, 3, 46341, 1 << 30, INT32_MAX - 1, INT32_MAX };
    for (size_t i = 0; i < COUNT(unrolls); i++) {
        usp_row_model *model = usp_row_model_new(1, unrolls[i]);
        assert_non_null(model);
        usp_row_model_add(model, &(uint32_t){ INT32_MAX }, 1);
        usp_unroll_cost cost = usp_row_model_cost(model, INT32_MAX);
        usp_row_model_free(model);
        assert_int_equal(cost.padded.batches, (INT32_MAX - 1) / unrolls[i] + 1);
        assert_int_equal(cost.packed.batches, cost.padded.batches);
    }
}

static int by_value(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

static void bins_are_exact_and_percentiles_close_at_any_scale(void **state)
{
    (void)state;
    for (uint64_t bits = 0; bits < 64; bits++) {
        test_rng rng = { .seed = bits };
        uint32_t all[100];
        usp_lengths *lengths = calloc(2, sizeof *lengths);
        assert_non_null(lengths);
        for (size_t i = 0; i < COUNT(all); i++) {
            uint64_t top = UINT64_C(1) << (bits < 32 ? rng_below(&rng, bits + 1) : bits - 32);
            all[i] = (uint32_t)(top - rng_below(&rng, i % 3 ? top / 4 + 1 : 2));
            usp_lengths_add(&lengths[i % 2], all[i]);
        }
        qsort(all, COUNT(all), sizeof *all, by_value);
        usp_length_bin bins[USP_CHECK_MAX_BINS];
        usp_check_report report = { .sequences = COUNT(all), .longest = all[99], .bins = bins };
        usp_lengths_merge(&lengths[0], &lengths[1]);
        usp_lengths_summarize(lengths, &report);
        free(lengths);

        assert_int_equal(report.shortest, all[0]);
        assert_in_range(report.median, all[49], all[49] + (all[49] > 65536 ? all[49] / 1000 : 0));
        assert_in_range(report.p99, all[98], all[99]);
        size_t at = 0;
        for (const usp_length_bin *bin = report.bins; bin < report.bins + report.bin_count; bin++) {
            size_t first = at;
            while (at < COUNT(all) && all[at] >= bin->least && all[at] <= bin->most)
                at++;
            assert_int_equal(bin->count, at - first);
        }
        assert_int_equal(at, COUNT(all));
    }
}

/* Awkward text in any codec, with any options. */
static void compare_with_batches(job *j)
{
    usp_options options = j->corpus.options;
    const char *paths[COUNT(j->corpus.files)];
    for (size_t i = 0; i < j->corpus.file_count; i++)
        paths[i] = j->corpus.files[i].path;
    options.tokens = j->custom ? USP_TOKENS_BYTES : options.tokens;
    options.tokenize = NULL;
    options.end_token = j->custom ? USP_NO_TOKEN : options.end_token;
    usp_check_report *report;
    assert_ok(usp_check(paths, j->corpus.file_count, &options, NULL, &report, &test_err));

    options.shuffle = false;
    options.epochs = options.shards = options.world = 1;
    options.rank = 0;
    options.on_error = options.on_error == USP_ON_ERROR_STOP ? USP_ON_ERROR_SKIP : options.on_error;
    const usp_unroll_cost *cost = &report->unrolls[rng_below(&j->rng, report->unroll_count)];
    options.unroll = cost->unroll;
    usp_pipeline *pipeline;
    usp_batch *batch;
    assert_ok(usp_pipeline_open(paths, j->corpus.file_count, &options, &pipeline, &test_err));
    while (usp_pipeline_next(pipeline, PATIENCE_MS, &batch, &test_err) == USP_OK)
        usp_batch_release(batch);
    assert_int_equal(test_err.status, report->bad_files ? USP_EDATA : USP_END);
    const usp_progress *made = usp_pipeline_progress(pipeline);
    if (!report->bad_files) {
        assert_int_equal(options.pack ? cost->packed.batches : cost->padded.batches, made->steps);
        assert_int_equal(report->sequences, made->sequences);
        assert_int_equal(report->tokens, made->tokens);
        assert_int_equal(report->replaced, made->replaced);
        assert_int_equal(report->bad_records, made->skipped + made->replaced);
    }
    usp_pipeline_free(pipeline);
    usp_check_report_free(report);
}

static void the_figures_are_those_of_real_batches(void **state)
{
    (void)state;
    for_random_jobs(0, 150, compare_with_batches);
}

typedef struct listener {
    char heard[1024];
    int patience;
} listener;

static bool hear(void *context, const usp_problem *problem)
{
    listener *self = context;
    size_t size = strlen(self->heard);
    (void)snprintf(self->heard + size, sizeof self->heard - size, "%s:%d ",
                   strrchr(problem->file, '/') + 1, (int)problem->line);
    return --self->patience != 0;
}

static usp_status check_four(usp_check_options check, listener *to, usp_check_report **report)
{
    static const char *paths[4];
    if (!paths[0]) {
        paths[0] = scratch_text("a", "\xFF\nfine\n\xFF\n\xFF\n");
        paths[1] = scratch_path("missing");
        paths[2] = scratch_text("cut.gz", "\x1F\x8B\x08");
        paths[3] = scratch_text("b", "good\n\xFF\n\xFF\n");
    }
    check.problem = hear;
    check.context = to;
    return usp_check(paths, COUNT(paths), NULL, &check, report, &test_err);
}

static void limits_hide_records_but_count_them(void **state)
{
    (void)state;
    static const struct {
        int64_t most, per_file;
        const char *heard;
    } cases[] = {
        { 0, 0, "a:1 a:3 a:4 missing:-1 cut.gz:-1 b:2 b:3 " },
        { 0, 1, "a:1 missing:-1 cut.gz:-1 b:2 " },
        { 1, 0, "a:1 missing:-1 cut.gz:-1 " },
        { 3, 2, "a:1 a:3 missing:-1 cut.gz:-1 b:2 " },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        listener to = { .patience = -1 };
        usp_check_report *report;
        const usp_check_options check = { .most_records = cases[i].most,
                                          .most_records_per_file = cases[i].per_file };
        assert_ok(check_four(check, &to, &report));
        assert_string_equal(to.heard, cases[i].heard);
        assert_int_equal(report->bad_records, 5);
        assert_int_equal(report->bad_files, 2);
        usp_check_report_free(report);
    }
}

static void a_callback_stops_it_at_once(void **state)
{
    (void)state;
    for (int patience = 1; patience <= 7; patience++) {
        listener to = { .patience = patience };
        usp_check_report *report;
        assert_fails(check_four((usp_check_options){ 0 }, &to, &report), USP_ECANCELLED,
                     "cancelled");
        assert_null(report);
        assert_int_equal(count_of(to.heard, " "), patience);
    }
}

/* Lack of memory must not pass for a bad file, or for a clean one. */
static void fail_each_allocation(usp_check_options check, int64_t sequences)
{
    usp_check_report *report;
    listener expected = { .patience = -1 };
    assert_ok(check_four(check, &expected, &report));
    usp_check_report_free(report);
    int nth = 0;
    do {
        listener to = { .patience = -1 };
        countdown = ++nth;
        usp_status st = check_four(check, &to, &report);
        assert_true(st == USP_OK || (st == USP_ENOMEM && countdown <= 0));
        if (st == USP_OK) {
            assert_string_equal(to.heard, expected.heard);
            assert_int_equal(report->sequences, sequences);
        }
        usp_check_report_free(report);
    } while (countdown <= 0);
    countdown = 0;
    assert_true(nth > 20);
}

static void every_allocation_may_fail(void **state)
{
    (void)state;
    fail_each_allocation((usp_check_options){ 0 }, 2);
    fail_each_allocation((usp_check_options){ .reader = "lines" }, 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_row_model_follows_the_rules),
        cmocka_unit_test(the_longest_sequence_divides_exactly),
        cmocka_unit_test(bins_are_exact_and_percentiles_close_at_any_scale),
        cmocka_unit_test_teardown(the_figures_are_those_of_real_batches, job_report),
        cmocka_unit_test(limits_hide_records_but_count_them),
        cmocka_unit_test(a_callback_stops_it_at_once),
        cmocka_unit_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
