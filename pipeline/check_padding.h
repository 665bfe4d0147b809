/* Counts the batches that the saver would make of some lengths, without making them. */
#ifndef USP_PIPELINE_CHECK_PADDING_H
#define USP_PIPELINE_CHECK_PADDING_H

#include <unspool/check.h>

typedef struct usp_row_model usp_row_model;

/* NULL when out of memory. rows * unroll is under 2^31. */
usp_row_model *usp_row_model_new(int64_t rows, int64_t unroll);
void usp_row_model_free(usp_row_model *model);

/* The next sequences, each of 1 to INT32_MAX steps. */
void usp_row_model_add(usp_row_model *model, const uint32_t *lengths, size_t count);

/* If the input ends here, with `tokens` steps in all. */
usp_unroll_cost usp_row_model_cost(const usp_row_model *model, int64_t tokens);

#endif
