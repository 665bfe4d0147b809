/* Loops and branches, with gradients. These are builders: <unspool/graph.h> says how they fail and
 * who owns the results, which are all NULL after a failure. docs/loops.md is the guide. */
#ifndef UNSPOOL_CONTROL_H
#define UNSPOOL_CONTROL_H

#include <unspool/ops.h>

/* Builds a loop's condition or body, or a branch, and stores its results in `out`. It is called
 * once, on the builder's thread, and all that this thread builds meanwhile runs with it. It may use
 * any value from outside. What it builds cannot be fed, fetched or used outside. */
typedef void usp_body(void *context, usp_list in, usp_value **out);

/* While `condition` of the loop's variables yields true, a bool scalar, replaces them with what
 * `body` yields. They start as `initial`, whose static types they keep: a size that changes must be
 * USP_ANY there, which usp_with_shape() can make it. Stores their last values in `out`. */
USP_API void usp_while_loop(usp_body *condition, usp_body *body, void *context, usp_list initial,
                            usp_value **out);

/* Runs one of two branches, by a bool scalar. They take nothing, and each yields `count` tensors of
 * the same dtypes and ranks as the other's. */
USP_API void usp_cond(usp_value *predicate, usp_body *if_true, usp_body *if_false, void *context,
                      size_t count, usp_value **out);

/* Applies `function` to row i of each of `elements`, which have equally many, for each i. It yields
 * `count` tensors, and each of `out` is one of them stacked along a new first axis. */
USP_API void usp_map_fn(usp_body *function, void *context, usp_list elements, size_t count,
                        usp_value **out);

/* `x` with another static shape, which each run checks. It may know more sizes, or fewer. */
USP_API usp_value *usp_with_shape(usp_value *x, usp_shape shape);

#endif
