/* A TensorArray in a run. Its gradients are arrays too, which hang on it. All of it is the run's
 * own memory. */
#ifndef USP_OPS_CONTROL_SLOTS_H
#define USP_OPS_CONTROL_SLOTS_H

#include <unspool/tensor_array.h>

#include "ops/gradient.h"

/* How a tensor relates to slots. */
typedef enum usp_array_layout {
    USP_ONE_SLOT,    /* it is the element at an index */
    USP_SOME_SLOTS,  /* its rows are the elements at some indices */
    USP_FIRST_SLOTS, /* its rows are the elements from slot 0 on */
    USP_RUNS_OF_ROWS /* runs of its rows, of some lengths, are the elements from slot 0 on */
} usp_array_layout;

typedef struct usp_array usp_array;

/* `element` may have unknown sizes. */
usp_status usp_array_new(const usp_call *call, const usp_tensor *element, unsigned flags,
                         int64_t size, usp_array **out, usp_error *err);
usp_status usp_array_size(const usp_array *array, int32_t *out, usp_error *err);
usp_status usp_array_close(const usp_call *call, usp_array *array, usp_error *err);
void usp_array_free(const usp_call *call, usp_array *array); /* and its gradients; may be NULL */

/* The gradient with this number. It adds up what is put in a slot, and has zeros in the others. */
usp_status usp_array_gradient(const usp_call *call, usp_array *array, size_t number,
                              usp_array **out, usp_error *err);

/* `where` is the index, the indices, NULL or the lengths. */
usp_status usp_array_put(const usp_call *call, usp_array *array, usp_array_layout layout,
                         const usp_tensor *where, const usp_tensor *value, usp_error *err);

/* Gives `out`, which comes with its static type, its sizes and memory from usp_call_alloc(). From a
 * gradient, it must come with all its sizes. Otherwise runs of rows take no `where`, and store
 * their lengths in `lengths`, whose memory is of the same kind. */
usp_status usp_array_take(const usp_call *call, usp_array *array, usp_array_layout layout,
                          const usp_tensor *where, usp_tensor *out, usp_tensor *lengths,
                          usp_error *err);

#endif
