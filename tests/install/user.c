/* A user's program: prints the tokens of each row of each batch of a file. */
#include <stdio.h>
#include <unspool/unspool.h>

static void print_rows(usp_batch *batch)
{
    const usp_tensor *tokens = usp_batch_sequences(batch, "tokens");
    for (int64_t row = 0; row < tokens->shape[0]; row++) {
        const int32_t *ids = (const int32_t *)tokens->data + row * tokens->shape[1];
        for (int64_t step = 0; step < usp_batch_length(batch)[row]; step++)
            putchar(ids[step]);
        putchar('|');
    }
    putchar('\n');
}

int main(int argc, char **argv)
{
    usp_options options;
    usp_options_init(&options, sizeof options);
    options.batch_size = 2;
    options.unroll = 4;

    usp_error err;
    usp_pipeline *pipeline;
    usp_batch *batch;
    usp_status st = usp_pipeline_open((const char *const *)argv + 1, (size_t)argc - 1, &options,
                                      &pipeline, &err);
    if (st == USP_OK) {
        while ((st = usp_pipeline_next(pipeline, USP_FOREVER, &batch, &err)) == USP_OK) {
            print_rows(batch);
            usp_batch_release(batch);
        }
        usp_pipeline_free(pipeline);
    }
    if (st != USP_END)
        fprintf(stderr, "%s\n", err.message);
    return st != USP_END;
}
