/* A job is run again and again with its 1st, 2nd, 3rd... allocation failing, on whichever thread
 * makes it. What it delivers must be right, and it must never end early in silence. The linker
 * sends allocations here. */
#include "tests/pipeline/job.h"

#include <stdatomic.h>

#include "pipeline/stream.h"
#include "tests/support/failing.h"

static atomic_int countdown;       /* the allocation that brings it to 0 fails */
static _Thread_local bool in_test; /* as opposed to in the library */

static bool fails_now(void)
{
    return !in_test && atomic_fetch_sub(&countdown, 1) == 1;
}

static usp_status take_batches(run *r, int64_t count)
{
    static ref_batch expected;
    usp_status st = USP_OK;
    for (int64_t i = 0; i < count && st == USP_OK; i++) {
        usp_batch *batch;
        in_test = false;
        st = usp_pipeline_next(r->pipeline, PATIENCE_MS, &batch, &test_err);
        in_test = true;
        if (st != USP_ENOMEM)
            assert_int_equal(st, ref_next(&r->job->corpus, &r->place, &expected));
        if (st == USP_OK) {
            run_compare(r, batch, &expected);
            usp_batch_release(batch);
        }
    }
    return st;
}

static usp_status restore_in_place(run *r)
{
    usp_bytes bytes;
    in_test = false;
    usp_status st = usp_pipeline_checkpoint(r->pipeline, &bytes, &test_err);
    if (st == USP_OK)
        st = usp_pipeline_restore(r->pipeline, bytes.data, bytes.size, &test_err);
    in_test = true;
    usp_bytes_free(&bytes);
    return st;
}

static void attempt(job *j)
{
    const char *paths[] = { j->corpus.files[0].path, j->corpus.files[1].path };
    run r = { .job = j };
    in_test = false;
    usp_status st = usp_pipeline_open_blocks(paths, COUNT(paths), &j->corpus.options,
                                             j->corpus.block_size, &r.pipeline, &test_err);
    in_test = true;
    if (st == USP_OK)
        st = take_batches(&r, 3);
    if (st == USP_OK) {
        /* A checkpoint or restore that fails leaves the pipeline usable. */
        st = restore_in_place(&r);
        assert_true(st == USP_OK || st == USP_ENOMEM);
        st = take_batches(&r, INT64_MAX);
    }
    if (st == USP_ENOMEM && r.pipeline) {
        assert_true(countdown <= 0);
        assert_ok(restore_in_place(&r));
        st = take_batches(&r, INT64_MAX);
    }
    assert_int_equal(st, r.pipeline ? USP_END : USP_ENOMEM);
    usp_pipeline_free(r.pipeline);
}

static void test_every_allocation_may_fail(void **state)
{
    (void)state;
    static const char text[] = "a b\r\ne\u0301 \xFF a\n\nb b a a b a b a\nc\n\n\na a\nb c b a\na\n";
    static const struct {
        int64_t tokens, split;
        bool shuffle;
        test_variant variant;
    } cases[] = {
        { USP_TOKENS_BYTES, USP_SPLIT_LINE, false, VARIANT_GZIP },
        { USP_TOKENS_WORDS, USP_SPLIT_LINE, true, VARIANT_LZ4_LINKED },
        { USP_TOKENS_CHARS, USP_SPLIT_PARAGRAPH, true, VARIANT_ZSTD },
        { USP_TOKENS_BYTES, 20, false, VARIANT_LZ4_LEGACY },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        job j;
        job_init(&j, 16);
        usp_options *options = &j.corpus.options;
        options->batch_size = 2;
        options->unroll = 3;
        options->threads = 2;
        options->targets = true;
        options->pack = i % 2;
        options->on_error = USP_ON_ERROR_REPLACE;
        options->tokens = cases[i].tokens;
        options->split = cases[i].split;
        options->shuffle = cases[i].shuffle;
        options->shuffle_window = 32;
        if (options->tokens != USP_TOKENS_BYTES)
            job_set_vocab(&j, (const char *[]){ "<unk>", "<eos>", "a", "b", "\u00E9", NULL });
        job_add_file(&j, cases[i].variant, text, sizeof text - 1, 20);
        job_add_file(&j, VARIANT_PLAIN, text, sizeof text - 1, 0);
        ref_prepare(&j.corpus);
        int nth = 0;
        do {
            countdown = ++nth;
            attempt(&j);
        } while (countdown <= 0);
        assert_true(nth > 50);
        countdown = 0;
        job_free(&j);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(test_every_allocation_may_fail) };
    in_test = true;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
