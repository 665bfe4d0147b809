/* Arrays of tensors that live within one run: what a loop reads its steps from and writes them to.
 * These are builders: <unspool/graph.h> says how they fail and who owns the results. docs/loops.md
 * is the guide. Indices, sizes and lengths are int32 or int64. */
#ifndef UNSPOOL_TENSOR_ARRAY_H
#define UNSPOOL_TENSOR_ARRAY_H

#include <unspool/ops.h>

#define USP_MAX_ARRAY_SIZE (1 << 24)

/* An array at one point in the order of its writes. Each write yields a later one, and whatever
 * must see the write uses that. A loop that writes has `flow` as one of its variables. */
typedef struct usp_tensor_array {
    usp_value *handle;       /* not a tensor */
    usp_value *flow;         /* a float32 scalar of 0, which carries order and gradients */
    usp_shape element_shape; /* as far as it is known here */
} usp_tensor_array;

enum {
    USP_DYNAMIC_SIZE = 1,     /* a write past the end makes it longer */
    USP_CLEAR_AFTER_READ = 2, /* a read frees the element, and a second read fails */
    USP_INFER_SHAPE = 4,      /* all elements must have the shape of the first one written */
    USP_ARRAY_DEFAULTS = USP_CLEAR_AFTER_READ | USP_INFER_SHAPE,
};

/* Each execution makes a new array, with a scalar `size` of empty slots. */
USP_API usp_tensor_array usp_tensor_array_new(usp_value *size, usp_dtype dtype,
                                              usp_shape element_shape, unsigned flags);

/* Each slot is written once: slot `index` with `value`; slot indices[i] with row i; slot i with row
 * i; slot i with the next lengths[i] rows, which must use all the rows and fill all the slots. */
USP_API usp_tensor_array usp_tensor_array_write(usp_tensor_array array, usp_value *index,
                                                usp_value *value);
USP_API usp_tensor_array usp_tensor_array_scatter(usp_tensor_array array, usp_value *indices,
                                                  usp_value *value);
USP_API usp_tensor_array usp_tensor_array_unstack(usp_tensor_array array, usp_value *value);
USP_API usp_tensor_array usp_tensor_array_split(usp_tensor_array array, usp_value *value,
                                                usp_value *lengths);

/* One element; some or all along a new first axis; all joined along their own first axis. Reading a
 * slot that was not written fails the run. */
USP_API usp_value *usp_tensor_array_read(usp_tensor_array array, usp_value *index);
USP_API usp_value *usp_tensor_array_gather(usp_tensor_array array, usp_value *indices);
USP_API usp_value *usp_tensor_array_stack(usp_tensor_array array);
USP_API usp_value *usp_tensor_array_concat(usp_tensor_array array);

/* The slots, written or not, as an int32 scalar. */
USP_API usp_value *usp_tensor_array_size(usp_tensor_array array);

/* A target that frees the elements before the run ends. Any later use fails. */
USP_API usp_value *usp_tensor_array_close(usp_tensor_array array);

/* The same array, once the dependencies have run. */
USP_API usp_tensor_array usp_tensor_array_identity(usp_tensor_array array, usp_list dependencies);

#endif
