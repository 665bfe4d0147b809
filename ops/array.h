/* What array.c and stack.c share with other families. */
#ifndef USP_OPS_ARRAY_H
#define USP_OPS_ARRAY_H

#include "ops/family.h"

usp_status usp_gather_shape(const usp_call *call, usp_error *err);

/* Checks that `x` has as many elements as `out`, and works out that one's unknown size. */
usp_status usp_reshape_type(const usp_tensor *x, usp_tensor *out, usp_error *err);

/* For the gradient of a reshape. */
usp_value *usp_reshape_like(usp_value *gradient, usp_value *like);

/* The one type that all the inputs must have, with each size that any of them knows. */
usp_status usp_common_type(const usp_call *call, usp_tensor *type, usp_error *err);

/* Adds a node that cuts its input into alike parts, which are all NULL after a failure. */
void usp_add_parts(const usp_node_spec *spec, usp_value **parts);

/* For the gradient of such a node: joins those of the parts, with zeros where none flows. */
usp_value *usp_join_gradients(const usp_grad_call *call, usp_value *(*join)(usp_list, int),
                              int axis);

bool usp_is_stack(const usp_value *value);

#endif
