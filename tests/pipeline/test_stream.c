/* The pipeline's batches equal the reference's, for any files and options. */
#include "tests/pipeline/job.h"

#include <stdio.h>

static void check_cr_warnings(const ref_corpus *corpus, const char *warnings, bool all_was_read)
{
    for (const ref_file *f = corpus->files; f < corpus->files + corpus->file_count; f++) {
        char start[REF_KEY];
        snprintf(start, sizeof start, "%s: a CR without LF", f->path);
        assert_in_range(count_of(warnings, start), f->has_bare_cr && all_was_read, f->has_bare_cr);
    }
}

static void check_whole_job(job *j)
{
    const char *warnings = collect_warnings(&j->corpus.options);
    run r = run_start(j, (int64_t)rng_below(&j->rng, 5));
    r.impatient = rng_below(&j->rng, 8) == 0;
    usp_status st = run_steps(&r, INT64_MAX);
    check_cr_warnings(&j->corpus, warnings,
                      st == USP_END && !usp_pipeline_progress(r.pipeline)->skipped);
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

static void test_random_jobs_at_the_real_block_size(void **state)
{
    (void)state;
    for_random_jobs(LARGE_JOBS + 100, 12, check_whole_job);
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

static void test_the_limit_on_combining_marks(void **state)
{
    (void)state;
    char text[8192], *end = text;
    for (int marks = 1000; marks <= 1001; marks++) {
        end = stpcpy(end, "a\na");
        for (int i = 0; i < marks; i++)
            end = stpcpy(end, i % 2 ? "\u0301" : "\u0323");
        end = stpcpy(end, "\n");
    }
    for (int i = 0; i < 4; i++) {
        job j;
        job_init(&j, 500);
        j.corpus.options.batch_size = 1;
        j.corpus.options.tokens = i % 2 ? USP_TOKENS_WORDS : USP_TOKENS_CHARS;
        j.corpus.options.on_error = i / 2 ? USP_ON_ERROR_REPLACE : USP_ON_ERROR_STOP;
        job_set_vocab(&j, (const char *[]){ "<unk>", "a", "\u0301", NULL });
        job_add_file(&j, VARIANT_PLAIN, text, (size_t)(end - text), 0);
        ref_prepare(&j.corpus);
        run r = run_start(&j, 2);
        run_finish(&r, i / 2 ? USP_END : USP_ERECORD);
        assert_int_equal(r.place.sequences, 3);
        job_free(&j);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(test_random_jobs, job_report),
        cmocka_unit_test_teardown(test_random_jobs_at_the_real_block_size, job_report),
        cmocka_unit_test(test_a_long_blank_line_after_a_paragraph),
        cmocka_unit_test(test_a_long_blank_line_after_a_bom),
        cmocka_unit_test(test_the_limit_on_combining_marks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
