/* What the rows' `grad` functions share. */
#ifndef USP_OPS_GRADIENT_H
#define USP_OPS_GRADIENT_H

#include <unspool/gradients.h>

#include "ops/family.h"
#include "src/graph/backprop.h"

extern const usp_grad_sum usp_gradient_sum;

/* The `grad` of an op that yields its input unchanged. */
void usp_grad_unchanged(const usp_grad_call *call);

/* A scalar of x's dtype, and a tensor of x's dtype and shape whose elements are all `number`. */
usp_value *usp_scalar_like(const usp_value *x, double number);
usp_value *usp_fill_like(usp_value *x, double number);
double usp_filled_with(const usp_value *fill);

/* Adds a node with at most two inputs whose output has the type of `like`. That becomes one more
 * input only if it has unknown sizes, so a run seldom has to keep it just for its shape. The row's
 * `shape` starts with usp_take_like(), giving the number of the other inputs. */
usp_value *usp_node_like(usp_node_spec spec, usp_value *like);
void usp_take_like(const usp_call *call, size_t input_count);

/* For a node that broadcasts: sums `gradient`, shaped like its output, to the shape of an input. */
usp_value *usp_unbroadcast(const usp_node *node, size_t input, usp_value *gradient);

/* The same for any value that broadcasts to the gradient's shape. */
usp_value *usp_sum_like(usp_value *gradient, usp_value *like);

/* A sparse gradient of `table`, and the sum of several of one table. */
usp_value *usp_sparse(usp_value *table, usp_value *ids, usp_value *rows);
bool usp_is_sparse(const usp_value *gradient);
usp_value *usp_sparse_join(usp_list gradients);

/* The same table's gradient with other parts. */
usp_value *usp_sparse_with(usp_value *gradient, usp_value *ids, usp_value *rows);

/* Replaces the parts by equivalent ones with ascending int64 ids, where each id's first row is the
 * sum of its rows. The last id repeats, with rows of zeros, to keep the count. */
void usp_merge_rows(usp_value **ids, usp_value **rows);

/* Whether a value is a product whose left side is transposed, as a weight's gradient is. */
bool usp_is_outer_product(const usp_value *value);

/* Checks the parts' types against the table's, and then, in a run, that each id is a row. */
usp_status usp_check_sparse(const usp_tensor *table, const usp_tensor *ids, const usp_tensor *rows,
                            usp_error *err);
usp_status usp_check_ids(const usp_tensor *table, const usp_tensor *ids, usp_error *err);

static inline int64_t usp_id_at(const usp_tensor *ids, size_t i)
{
    return ids->dtype == USP_INT32 ? ((const int32_t *)ids->data)[i]
                                   : ((const int64_t *)ids->data)[i];
}

/* Of a float32 or float64 scalar. */
static inline double usp_real_of(const usp_tensor *scalar)
{
    return scalar->dtype == USP_FLOAT32 ? *(const float *)scalar->data
                                        : *(const double *)scalar->data;
}

static inline bool usp_sizes_known(const usp_tensor *type)
{
    for (int i = 0; i < type->rank; i++)
        if (type->shape[i] == USP_ANY)
            return false;
    return true;
}

#endif
