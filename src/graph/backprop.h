/* Reverse-mode differentiation: walks a graph backward and has each row build its gradient. */
#ifndef USP_GRAPH_BACKPROP_H
#define USP_GRAPH_BACKPROP_H

#include "src/graph/node.h"

/* How the gradients from a value's several users are summed. Dense ones are added as they come, so
 * that a run need not keep them all; sparse ones are joined at the end. */
typedef struct usp_grad_sum {
    usp_value *(*add)(usp_value *a, usp_value *b);
    bool (*is_sparse)(const usp_value *gradient);
    usp_value *(*join)(usp_list sparse);
    /* May be NULL. Sees each gradient on its way to a value; one that it takes is not summed. */
    bool (*takes)(void *context, const usp_value *value, usp_value *gradient);
    void *context;
} usp_grad_sum;

/* Given a gradient in `dys` for each of `ys`, builds one in `dxs` for each of `xs`: NULL where no y
 * depends on it. All values are floats of one graph, and there is at least one y.
 * Returns false, with the error in the graph, if it fails. */
bool usp_backprop(usp_list ys, usp_value *const *dys, usp_list xs, usp_value **dxs,
                  const usp_grad_sum *sum);

/* Tells whether a gradient could flow from each of `ys` to one of `xs`, and from one of `ys` to
 * each of `xs`. Either answer may be NULL. Fails likewise. */
bool usp_trace(usp_list ys, usp_list xs, bool *varies, bool *matters);

#endif
