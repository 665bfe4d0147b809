/* Gradients, built as nodes of the same graph. These are builders: <unspool/graph.h> says how they
 * fail and who owns the result. docs/training.md is the guide. */
#ifndef UNSPOOL_GRADIENTS_H
#define UNSPOOL_GRADIENTS_H

#include <unspool/ops.h>

/* Stores in out[i] the gradient of `y`, or of the sum of its elements, with respect to xs.items[i].
 * All are float32 or float64 values, and a gradient has the dtype and shape of its x.
 * Errors: an x that `y` does not depend on, and an op on the way that has no gradient. All of `out`
 *         is then NULL, and nodes that were already added stay unused. */
USP_API void usp_gradients(usp_value *y, usp_list xs, usp_value **out);

/* `x`, which gradients take for a constant. */
USP_API usp_value *usp_stop_gradient(usp_value *x);

/* The gradient of a table that only usp_gather() reads is sparse: zeros, with rows[i] added to row
 * ids[i]. Ids may repeat. The whole table is made only in a run that fetches it or computes with
 * it. Returns whether `gradient` is sparse, and if so stores its two parts. */
USP_API bool usp_sparse_parts(const usp_value *gradient, usp_value **ids, usp_value **rows);

#endif
