/* What is particular to a caller's tokenizer. A share of all random jobs also runs through one. */
#include "tests/pipeline/job.h"

#include <pthread.h>

/* An id for each letter but 'z', which has none, and '!', which it refuses. */
typedef struct letters {
    int32_t base, ids[256];
    size_t lengths[32];
    usp_status interrupt; /* of the next call */
    pthread_t caller;
} letters;

static usp_status tokenize(void *context, const usp_string *texts, size_t count,
                           const int32_t **ids, const size_t **lengths, usp_error *err)
{
    letters *l = context;
    assert_true(pthread_equal(l->caller, pthread_self()));
    usp_status st = l->interrupt;
    l->interrupt = USP_OK;
    if (st != USP_OK)
        return usp_error_set(err, st, "interrupted");
    for (size_t i = 0, total = 0; i < count; total += l->lengths[i++]) {
        l->lengths[i] = 0;
        for (const char *at = texts[i].data; at < texts[i].data + texts[i].size; at++) {
            if (*at == '!')
                return usp_error_set(err, USP_ERECORD, "no shouting");
            if (*at != 'z')
                l->ids[total + l->lengths[i]++] = l->base + *at - 'a';
        }
    }
    *ids = l->ids;
    *lengths = l->lengths;
    return USP_OK;
}

static usp_pipeline *open_with(letters *l, int64_t on_error)
{
    const char *path = scratch_text("letters", "ab\nzz\nc\nd!\n\xffz\nef\n");
    usp_options options;
    usp_options_init(&options, sizeof options);
    options.batch_size = options.unroll = 1;
    options.tokens = USP_TOKENS_CUSTOM;
    options.on_error = on_error;
    usp_pipeline *pipeline;
    assert_fails(usp_pipeline_open(&path, 1, &options, &pipeline, &test_err), USP_EINVAL,
                 "needs a tokenizer");
    options.tokenize = tokenize;
    options.tokenize_context = l;
    l->caller = pthread_self();
    assert_ok(usp_pipeline_open(&path, 1, &options, &pipeline, &test_err));
    return pipeline;
}

static void expect_token(usp_pipeline *pipeline, int32_t id)
{
    usp_batch *batch;
    assert_ok(usp_pipeline_next(pipeline, PATIENCE_MS, &batch, &test_err));
    assert_int_equal(*(const int32_t *)usp_batch_sequences(batch, "tokens")->data, id);
    usp_batch_release(batch);
}

static void test_a_refused_text_is_a_bad_record_and_an_interruption_loses_nothing(void **state)
{
    (void)state;
    letters l = { .interrupt = USP_ECANCELLED };
    usp_pipeline *pipeline = open_with(&l, USP_ON_ERROR_STOP);
    usp_batch *batch;
    assert_fails(usp_pipeline_next(pipeline, PATIENCE_MS, &batch, &test_err), USP_ECANCELLED,
                 "tokenizer: interrupted");
    l.interrupt = USP_END;
    assert_fails(usp_pipeline_next(pipeline, PATIENCE_MS, &batch, &test_err), USP_ESTATE, "");
    for (int32_t id = 0; id < 3; id++)
        expect_token(pipeline, id);
    assert_fails(usp_pipeline_next(pipeline, PATIENCE_MS, &batch, &test_err), USP_ERECORD,
                 "letters:4: the tokenizer failed: no shouting");

    usp_bytes saved;
    assert_ok(usp_pipeline_checkpoint(pipeline, &saved, &test_err));
    usp_pipeline_free(pipeline);
    pipeline = open_with(&l, USP_ON_ERROR_SKIP);
    assert_ok(usp_pipeline_restore(pipeline, saved.data, saved.size, &test_err));
    expect_token(pipeline, 4);
    assert_int_equal(usp_pipeline_progress(pipeline)->skipped, 2);
    usp_pipeline_free(pipeline);

    l.base = 1;
    pipeline = open_with(&l, USP_ON_ERROR_SKIP);
    assert_fails(usp_pipeline_restore(pipeline, saved.data, saved.size, &test_err), USP_EMISMATCH,
                 "another tokenizer");
    expect_token(pipeline, 1);
    usp_pipeline_free(pipeline);
    usp_bytes_free(&saved);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_refused_text_is_a_bad_record_and_an_interruption_loses_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
