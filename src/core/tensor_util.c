#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "src/core/error.h"
#include "src/core/tensor.h"

usp_status usp_shape_check(const char *what, usp_dtype dtype, int rank, const int64_t *shape,
                           size_t *bytes, usp_error *err)
{
    size_t size = usp_dtype_size(dtype);
    if (!size)
        return usp_fail(err, USP_EINVAL, "%s: %d is not a dtype", what, (int)dtype);
    if (rank < 0 || rank > USP_MAX_RANK)
        return usp_fail(err, USP_EINVAL, "%s: rank %d is not in 0 to %d", what, rank, USP_MAX_RANK);

    /* Empty axes are left out, so that no product of some of the axes can overflow either. */
    bool empty = false;
    for (int i = 0; i < rank; i++) {
        empty |= shape[i] == 0;
        if (shape[i] < 0 || __builtin_mul_overflow(size, shape[i] ? shape[i] : 1, &size) ||
            size > PTRDIFF_MAX / 2)
            return usp_fail(err, USP_EINVAL, "%s: %s is %s", what,
                            usp_shape_text(dtype, rank, shape).text,
                            shape[i] < 0 ? "not a full shape" : "too large");
    }
    *bytes = empty ? 0 : size;
    return USP_OK;
}

usp_status usp_tensor_check(const char *what, const usp_tensor *tensor, usp_error *err)
{
    size_t bytes = 0;
    if (!tensor)
        return usp_fail(err, USP_EINVAL, "%s: no tensor given", what);
    usp_status st = usp_shape_check(what, tensor->dtype, tensor->rank, tensor->shape, &bytes, err);
    if (st == USP_OK && bytes && !tensor->data)
        return usp_fail(err, USP_EINVAL, "%s: %s has no data", what, usp_tensor_text(tensor).text);
    return st;
}

bool usp_tensor_alike(const usp_tensor *a, const usp_tensor *b)
{
    return a->dtype == b->dtype && a->rank == b->rank &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

usp_status usp_tensor_own_strings(usp_tensor *tensor, usp_error *err)
{
    if (tensor->dtype != USP_STRING)
        return USP_OK;

    usp_string *items = tensor->data;
    size_t count = usp_tensor_count(tensor), total = 1;
    for (size_t i = 0; i < count; i++)
        if (__builtin_add_overflow(total, items[i].size, &total) || ++total > PTRDIFF_MAX)
            return usp_no_memory(err);
    char *strings = malloc(total);
    if (!strings)
        return usp_no_memory(err);

    char *at = strings;
    for (size_t i = 0; i < count; i++) {
        if (items[i].size)
            memcpy(at, items[i].data, items[i].size);
        items[i].data = at;
        at += items[i].size;
        *at++ = '\0';
    }
    usp_tensor_storage *storage = tensor->owner;
    free(storage->strings);
    storage->strings = strings;
    return USP_OK;
}

usp_shape_name usp_shape_text(usp_dtype dtype, int rank, const int64_t *shape)
{
    usp_shape_name name;
    char *at = name.text, *end = at + sizeof name.text;
    at += snprintf(at, (size_t)(end - at), "%s[", usp_dtype_name(dtype));
    for (int i = 0; i < rank && i < USP_MAX_RANK; i++) {
        if (i)
            *at++ = ',';
        if (shape[i] < 0)
            *at++ = '?';
        else
            at += snprintf(at, (size_t)(end - at), "%" PRId64, shape[i]);
    }
    memcpy(at, "]", 2);
    return name;
}

bool usp_all_finite(const usp_tensor *tensor)
{
    const float *values = tensor->data;
    size_t count = tensor->dtype == USP_FLOAT32 ? usp_tensor_count(tensor) : 0;
    int finite = true;
    for (size_t i = 0; i < count; i++)
        finite &= isfinite(values[i]) != 0;
    return finite;
}
