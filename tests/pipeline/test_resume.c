/* A restored pipeline goes on with the very next batch. */
#include "tests/pipeline/job.h"

static int64_t any_threads(job *j)
{
    return (int64_t)rng_below(&j->rng, 4);
}

static int64_t count_batches(job *j)
{
    static ref_batch batch;
    run r = { .job = j };
    while (!run_is_far_enough(&r) && ref_next(&j->corpus, &r.place, &batch) == USP_OK)
        ;
    return r.place.steps;
}

static void assert_same_bytes(const usp_bytes *a, const usp_bytes *b)
{
    assert_int_equal(a->size, b->size);
    assert_memory_equal(a->data, b->data, a->size);
}

/* Into the running pipeline, or a new one, or twice, or by way of a second checkpoint. */
static void interrupt(run *r)
{
    uint64_t way = rng_below(&r->job->rng, 4);
    run_mark mark = run_checkpoint(r);
    if (way == 0)
        run_restore(r, &mark);
    else
        run_reopen(r, &mark, any_threads(r->job));
    if (way == 2)
        run_restore(r, &mark);
    if (way == 3) {
        run_mark second = run_checkpoint(r);
        assert_same_bytes(&mark.bytes, &second.bytes);
        run_restore(r, &second);
        usp_bytes_free(&second.bytes);
    }
    usp_bytes_free(&mark.bytes);
}

/* Before the first batch and after the last, and in between about `times` times. */
static void interrupt_often(job *j, int64_t times)
{
    int64_t batches = count_batches(j);
    run r = run_start(j, any_threads(j));
    usp_status st = USP_OK;
    while (st == USP_OK && !run_is_far_enough(&r)) {
        if (r.place.steps == 0 || r.place.steps >= batches - 1 ||
            (int64_t)rng_below(&j->rng, (uint64_t)batches) < times)
            interrupt(&r);
        st = run_step(&r);
    }
    interrupt(&r);
    if (st != USP_OK)
        assert_int_equal(run_step(&r), st);
    usp_pipeline_free(r.pipeline);
}

static void interrupt_a_random_job(job *j)
{
    interrupt_often(j, 20);
}

static void test_random_jobs(void **state)
{
    (void)state;
    for_random_jobs(100000, 200, interrupt_a_random_job);
}

static void test_after_every_batch(void **state)
{
    (void)state;
    static const int64_t splits[] = { USP_SPLIT_LINE, USP_SPLIT_PARAGRAPH, USP_SPLIT_FILE, 70 };
    /* An odd stride still meets each split, and each way to pack and shuffle. */
    for (size_t i = 0; i < 4 * COUNT(splits); i += case_stride | 1) {
        job j;
        job_init(&j, 48);
        j.has_state = true;
        usp_options *options = &j.corpus.options;
        options->batch_size = 3;
        options->unroll = 16;
        options->epochs = 2;
        options->shuffle_window = 150;
        options->targets = true;
        options->pack = i & 1;
        options->shuffle = i & 2;
        options->split = splits[i / 4];
        for (test_variant variant = 0; variant < VARIANT_COUNT; variant++)
            job_add_sample(&j, variant, variant == VARIANT_PLAIN ? 300 : 110, 40);
        ref_prepare(&j.corpus);
        interrupt_often(&j, INT64_MAX);
        job_free(&j);
    }
}

/* Checkpoints of one job with two thread counts, then jumps back and forth between them. */
static void jump_about(job *j)
{
    enum { MARKS = 6 };
    run_mark marks[MARKS];
    uint64_t stride = 2 * (uint64_t)count_batches(j) / MARKS + 2;
    run one = run_start(j, 1), many = run_start(j, 4);
    many.impatient = true;
    for (int i = 0; i < MARKS; i++) {
        int64_t steps = (int64_t)rng_below(&j->rng, stride);
        run_steps(&one, steps);
        run_steps(&many, steps);
        marks[i] = run_checkpoint(&one);
        run_mark other = run_checkpoint(&many);
        assert_same_bytes(&marks[i].bytes, &other.bytes);
        usp_bytes_free(&other.bytes);
    }
    for (int i = 0; i < MARKS; i++) {
        run_restore(&many, &marks[rng_below(&j->rng, MARKS)]);
        run_steps(&many, (int64_t)rng_below(&j->rng, stride));
    }
    for (int i = 0; i < MARKS; i++)
        usp_bytes_free(&marks[i].bytes);
    usp_pipeline_free(one.pipeline);
    usp_pipeline_free(many.pipeline);
}

static void test_checkpoints_ignore_threads_and_restore_in_any_order(void **state)
{
    (void)state;
    for_random_jobs(200000, 150, jump_about);
}

static void change_epochs(run *r, const run_mark *mark)
{
    usp_options *options = &r->job->corpus.options;
    int64_t before = options->epochs;
    options->epochs = (int64_t)rng_below(&r->job->rng, before ? 4 : 6);
    if (options->epochs == 0 && options->pack && options->unroll > 8)
        options->epochs = 4;
    bool allowed = mark->place.drained
                       ? options->epochs == before
                       : options->epochs == 0 || options->epochs > mark->place.epoch;
    if (allowed)
        return;
    usp_pipeline *other = job_open(r->job, 1);
    assert_fails(usp_pipeline_restore(other, mark->bytes.data, mark->bytes.size, &test_err),
                 USP_EMISMATCH, "--epochs");
    usp_pipeline_free(other);
    options->epochs = before;
}

static void change_options_midway(job *j)
{
    uint64_t stride = (uint64_t)count_batches(j) / 2 + 3;
    run r = run_start(j, any_threads(j));
    for (int i = 0; i < 5; i++) {
        run_steps(&r, (int64_t)rng_below(&j->rng, stride));
        run_mark mark = run_checkpoint(&r);
        j->corpus.options.on_error = (int64_t)rng_below(&j->rng, 3);
        j->corpus.options.max_record = job_random_max_record(j);
        change_epochs(&r, &mark);
        run_reopen(&r, &mark, any_threads(j));
        usp_bytes_free(&mark.bytes);
    }
    run_steps(&r, INT64_MAX);
    usp_pipeline_free(r.pipeline);
}

static void test_on_error_max_record_and_epochs_may_change(void **state)
{
    (void)state;
    for_random_jobs(300000, 200, change_options_midway);
}

/* Files large enough that a resume starts from an access point. */
static void test_at_the_real_block_size(void **state)
{
    (void)state;
    static const struct {
        test_variant variants[3];
        int64_t split;
        bool shuffle;
    } cases[] = {
        { { VARIANT_GZIP, VARIANT_LZ4_LINKED, VARIANT_PLAIN }, USP_SPLIT_LINE, false },
        { { VARIANT_LZ4_INDEPENDENT, VARIANT_GZIP, VARIANT_PLAIN }, USP_SPLIT_LINE, true },
        { { VARIANT_PLAIN, VARIANT_GZIP_MEMBERS, VARIANT_ZSTD_FRAMES }, 16 << 10, true },
        { { VARIANT_PLAIN, VARIANT_LZ4_LINKED, VARIANT_GZIP }, 300 << 10, false },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        job j;
        job_init(&j, REAL_BLOCK);
        j.rng.seed = i;
        usp_options *options = &j.corpus.options;
        options->batch_size = REF_ROWS;
        options->unroll = REF_UNROLL;
        options->pack = cases[i].split == USP_SPLIT_LINE;
        options->split = cases[i].split;
        options->shuffle = cases[i].shuffle;
        options->shuffle_window = 2 * REAL_BLOCK;
        for (size_t f = 0; f < COUNT(cases[i].variants); f++)
            job_add_sample(&j, cases[i].variants[f], 3 * REAL_BLOCK + 40000 * f, 50000);
        ref_prepare(&j.corpus);
        interrupt_often(&j, 10);
        job_free(&j);
    }
}

static void test_random_jobs_at_the_real_block_size(void **state)
{
    (void)state;
    for_random_jobs(LARGE_JOBS, 8, jump_about);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(test_random_jobs, job_report),
        cmocka_unit_test(test_after_every_batch),
        cmocka_unit_test_teardown(test_checkpoints_ignore_threads_and_restore_in_any_order,
                                  job_report),
        cmocka_unit_test_teardown(test_on_error_max_record_and_epochs_may_change, job_report),
        cmocka_unit_test(test_at_the_real_block_size),
        cmocka_unit_test_teardown(test_random_jobs_at_the_real_block_size, job_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
