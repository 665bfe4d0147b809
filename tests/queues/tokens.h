/* Savers of int32 "tokens" with one state, "sum": the total of a sequence's earlier segments. */
#ifndef USP_TESTS_QUEUES_TOKENS_H
#define USP_TESTS_QUEUES_TOKENS_H

#include <unspool/saver.h>

#include "tests/support/support.h"

usp_saver_options token_options(int64_t batch_size, int64_t num_unroll, int64_t capacity);
usp_saver *saver_of(usp_saver_options options);
usp_saver *token_saver(int64_t batch_size, int64_t num_unroll, int64_t capacity);

/* Inserts first, first + 1, ... */
usp_status insert_range(usp_saver *saver, const char *key, int32_t first, int64_t steps,
                        int64_t timeout_ms, usp_error *err);

usp_status save_sums(usp_batch *batch, usp_error *err);

/* What a consumer has been given. */
typedef struct tally {
    usp_saver *saver;
    int64_t batches, steps, sum;
} tally;

/* Takes one batch, saves its state and counts it. */
usp_status take_one(tally *t, int64_t timeout_ms, usp_error *err);

/* Takes batches into a tally until that fails. */
usp_status take_all(void *t, usp_error *err);

#endif
