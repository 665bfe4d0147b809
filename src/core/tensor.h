/* Tensor helpers that are not public. */
#ifndef USP_CORE_TENSOR_H
#define USP_CORE_TENSOR_H

#include <unspool/base.h>

/* What usp_tensor.owner points at. The elements follow, aligned for any vector load. */
typedef struct usp_tensor_storage {
    char *strings;
} usp_tensor_storage;

#define USP_TENSOR_ALIGN 64
#define USP_TENSOR_SLACK 256 /* writable bytes after the elements, for whole-vector stores */

static inline size_t usp_tensor_bytes(const usp_tensor *tensor)
{
    return usp_tensor_count(tensor) * usp_dtype_size(tensor->dtype);
}

/* Checks dtype, rank and shape, and gives the size in bytes. `what` starts the message. */
usp_status usp_shape_check(const char *what, usp_dtype dtype, int rank, const int64_t *shape,
                           size_t *bytes, usp_error *err);

/* The same for a caller's tensor, which must also have data unless it is empty. */
usp_status usp_tensor_check(const char *what, const usp_tensor *tensor, usp_error *err);

/* Whether dtype, rank and shape agree. */
bool usp_tensor_alike(const usp_tensor *a, const usp_tensor *b);

/* False if it is of float32, and holds a NaN or an infinity. */
bool usp_all_finite(const usp_tensor *tensor);

/* For a tensor from usp_tensor_new(): copies in the bytes that its strings point at, so elements
 * of every dtype can be moved with memcpy and then one call to this. Does nothing to numbers.
 * Zeroed elements become empty strings. */
usp_status usp_tensor_own_strings(usp_tensor *tensor, usp_error *err);

/* "float32[3,?]", for messages: usp_shape_text(...).text */
typedef struct usp_shape_name {
    char text[16 + 21 * USP_MAX_RANK];
} usp_shape_name;

usp_shape_name usp_shape_text(usp_dtype dtype, int rank, const int64_t *shape);

static inline usp_shape_name usp_tensor_text(const usp_tensor *tensor)
{
    return usp_shape_text(tensor->dtype, tensor->rank, tensor->shape);
}

#endif
