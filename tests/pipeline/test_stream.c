/* The pipeline's batches equal the reference's, for any files and options. */
#include "tests/pipeline/job.h"

#include <stdio.h>

static void check_whole_job(job *j)
{
    run r = run_start(j, 1 + (int64_t)rng_below(&j->rng, 4));
    usp_status st = run_steps(&r, INT64_MAX);
    /* The end repeats, and so does an error. */
    if (st != USP_OK)
        assert_int_equal(run_step(&r), st);
    usp_pipeline_free(r.pipeline);
}

static void test_random_jobs(void **state)
{
    (void)state;
    for_random_jobs(0, 1500, check_whole_job);
}

static void test_a_long_blank_line_after_a_paragraph(void **state)
{
    (void)state;
    for (int blank = 0; blank < 60; blank++) {
        for (int before = 1; before <= 8; before += 7) {
            char text[128];
            int size = snprintf(text, sizeof text, "%0*d\n\nabcdef\r\nghijkl\r\n%*s\r\nlast",
                                before, 0, blank, "");
            job j;
            job_init(&j, 12);
            j.corpus.options.batch_size = 2;
            j.corpus.options.split = USP_SPLIT_PARAGRAPH;
            j.corpus.options.on_error = USP_ON_ERROR_SKIP;
            j.corpus.options.max_record = before == 1 ? 30 : 14;
            job_add_file(&j, VARIANT_PLAIN, text, (size_t)size, 0);
            job_add_file(&j, VARIANT_LZ4_LEGACY, text, (size_t)size, 0);
            ref_prepare(&j.corpus);
            check_whole_job(&j);
            job_free(&j);
        }
    }
}

static void test_a_long_blank_line_after_a_bom(void **state)
{
    (void)state;
    for (int blank = 0; blank < 1600; blank += blank < 30 || blank % 512 > 495 ? 1 : 31) {
        char text[1700];
        int size = snprintf(text, sizeof text, "\uFEFF%*s\na\nb\n\nc\n\nd", blank, "");
        job j;
        job_init(&j, blank < 30 ? 12 : (size_t)blank + 2);
        j.corpus.options.batch_size = 2;
        j.corpus.options.split = USP_SPLIT_PARAGRAPH;
        j.corpus.options.shuffle = true;
        j.corpus.options.shuffle_window = 1;
        job_add_file(&j, VARIANT_PLAIN, text, (size_t)size, 0);
        job_add_file(&j, VARIANT_LZ4_LEGACY, text, (size_t)size, 0);
        ref_prepare(&j.corpus);
        check_whole_job(&j);
        job_free(&j);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(test_random_jobs, job_report),
        cmocka_unit_test(test_a_long_blank_line_after_a_paragraph),
        cmocka_unit_test(test_a_long_blank_line_after_a_bom),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
