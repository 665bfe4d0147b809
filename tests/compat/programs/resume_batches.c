/* Written for release 0.1, and never edited: see docs/compatibility.md.
 *
 * Usage: resume_batches CHECKPOINT STEPS FILE...
 * Prints the next STEPS batches, with a state that counts the bytes of each row's line so far. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unspool/unspool.h>

enum { ROWS = 2, UNROLL = 6 };

static usp_status show(usp_batch *batch, usp_error *err)
{
    const usp_string *keys;
    usp_status st = usp_batch_key(batch, &keys, err);
    if (st != USP_OK)
        return st;

    const int32_t *tokens = usp_batch_sequences(batch, "tokens")->data;
    const int32_t *length = usp_batch_length(batch);
    const int32_t *before = usp_batch_state(batch, "seen")->data;
    int32_t after[ROWS];
    for (int row = 0; row < ROWS; row++) {
        after[row] = before[row] + length[row];
        printf("%" PRId64 " [", usp_batch_step(batch));
        for (int t = 0; t < length[row]; t++)
            putchar(tokens[row * UNROLL + t]);
        printf("] %" PRId32 " %s\n", after[row], length[row] ? keys[row].data : "idle");
    }
    usp_tensor seen = { .dtype = USP_INT32, .rank = 1, .shape = { ROWS }, .data = after };
    return usp_batch_save_state(batch, "seen", &seen, err);
}

static usp_status work(usp_pipeline *pipeline, const char *checkpoint, long steps, usp_error *err)
{
    int32_t zero = 0;
    usp_tensor initial = { .dtype = USP_INT32, .data = &zero };
    usp_status st = usp_pipeline_add_state(pipeline, "seen", &initial, err);
    if (st == USP_OK)
        st = usp_pipeline_load(pipeline, checkpoint, err);
    if (st == USP_ENOTFOUND) /* the first run */
        st = USP_OK;

    for (long step = 0; st == USP_OK && step < steps; step++) {
        usp_batch *batch;
        st = usp_pipeline_next(pipeline, USP_FOREVER, &batch, err);
        if (st == USP_OK)
            st = show(batch, err);
        usp_batch_release(batch);
    }
    if (st != USP_OK && st != USP_END)
        return st;
    if (st == USP_END) {
        const usp_progress *totals = usp_pipeline_progress(pipeline);
        printf("%" PRId64 " lines, %" PRId64 " bytes\n", totals->sequences, totals->tokens);
    }
    return usp_pipeline_save(pipeline, checkpoint, err);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        return 2;
    usp_options options;
    usp_options_init(&options, sizeof options);
    options.batch_size = ROWS;
    options.unroll = UNROLL;
    options.shuffle = true;
    options.seed = 3;

    usp_pipeline *pipeline;
    usp_error err;
    usp_status st = usp_pipeline_open((const char *const *)argv + 3, (size_t)argc - 3, &options,
                                      &pipeline, &err);
    if (st == USP_OK)
        st = work(pipeline, argv[1], strtol(argv[2], NULL, 10), &err);
    usp_pipeline_free(pipeline);
    if (st != USP_OK)
        fprintf(stderr, "%s\n", err.message);
    return st == USP_OK ? 0 : st == USP_EMISMATCH ? 3 : 1;
}
