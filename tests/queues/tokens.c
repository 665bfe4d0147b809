#include "tests/queues/tokens.h"

usp_saver_options token_options(int64_t batch_size, int64_t num_unroll, int64_t capacity)
{
    static const usp_field tokens = { .name = "tokens", .dtype = USP_INT32 };
    static const usp_field sum = { .name = "sum", .dtype = USP_INT64 };
    static const char *const prefix = "block:";
    return (usp_saver_options){ .size = sizeof(usp_saver_options),
                                .batch_size = batch_size,
                                .num_unroll = num_unroll,
                                .capacity = capacity,
                                .sequences = &tokens,
                                .sequence_count = 1,
                                .states = &sum,
                                .state_count = 1,
                                .key_prefixes = &prefix,
                                .key_prefix_count = 1 };
}

usp_saver *saver_of(usp_saver_options options)
{
    usp_saver *saver = NULL;
    assert_ok(usp_saver_new(&options, &saver, &test_err));
    return saver;
}

usp_saver *token_saver(int64_t batch_size, int64_t num_unroll, int64_t capacity)
{
    return saver_of(token_options(batch_size, num_unroll, capacity));
}

usp_status insert_range(usp_saver *saver, const char *key, int32_t first, int64_t steps,
                        int64_t timeout_ms, usp_error *err)
{
    usp_tensor tokens;
    usp_status st = usp_tensor_new(USP_INT32, 1, &steps, &tokens, err);
    if (st != USP_OK)
        return st;
    for (int32_t i = 0; i < steps; i++)
        ((int32_t *)tokens.data)[i] = first + i;
    st = usp_saver_insert(saver, &(usp_sequence){ .key = key, .sequences = &tokens }, timeout_ms,
                          err);
    usp_tensor_free(&tokens);
    return st;
}

static int64_t row_sum(const usp_batch *batch, int64_t row)
{
    const int32_t *tokens = usp_batch_sequences(batch, "tokens")->data;
    int64_t sum = 0;
    for (int32_t i = 0; i < usp_batch_length(batch)[row]; i++)
        sum += tokens[row * usp_batch_num_unroll(batch) + i];
    return sum;
}

usp_status save_sums(usp_batch *batch, usp_error *err)
{
    usp_tensor sums;
    usp_status st = usp_tensor_copy(usp_batch_state(batch, "sum"), &sums, err);
    if (st != USP_OK)
        return st;
    for (int64_t row = 0; row < usp_batch_size(batch); row++)
        ((int64_t *)sums.data)[row] += row_sum(batch, row);
    st = usp_batch_save_state(batch, "sum", &sums, err);
    usp_tensor_free(&sums);
    return st;
}

usp_status take_one(tally *t, int64_t timeout_ms, usp_error *err)
{
    usp_batch *batch = NULL;
    usp_status st = usp_saver_next(t->saver, timeout_ms, &batch, err);
    if (st != USP_OK)
        return st;
    t->batches++;
    for (int64_t row = 0; row < usp_batch_size(batch); row++) {
        t->steps += usp_batch_length(batch)[row];
        t->sum += row_sum(batch, row);
    }
    st = usp_batch_state(batch, "sum") ? save_sums(batch, err) : USP_OK;
    usp_batch_release(batch);
    /* A save that a cancel overtook: the next take tells why. */
    return st == USP_ECANCELLED ? USP_OK : st;
}

usp_status take_all(void *t, usp_error *err)
{
    usp_status st = USP_OK;
    while (st == USP_OK)
        st = take_one(t, USP_FOREVER, err);
    return st;
}
