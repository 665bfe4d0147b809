#include "src/core/tensor.h"

#include <stdlib.h>

#include "src/core/error.h"

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [0] = { "invalid", 0 },           [USP_FLOAT32] = { "float32", 4 },
    [USP_FLOAT64] = { "float64", 8 }, [USP_INT8] = { "int8", 1 },
    [USP_UINT8] = { "uint8", 1 },     [USP_INT16] = { "int16", 2 },
    [USP_INT32] = { "int32", 4 },     [USP_INT64] = { "int64", 8 },
    [USP_BOOL] = { "bool", 1 },       [USP_STRING] = { "string", sizeof(usp_string) },
};

static size_t row_of(usp_dtype dtype)
{
    return (size_t)dtype < sizeof dtypes / sizeof *dtypes ? (size_t)dtype : 0;
}

size_t usp_dtype_size(usp_dtype dtype)
{
    return dtypes[row_of(dtype)].size;
}

const char *usp_dtype_name(usp_dtype dtype)
{
    return dtypes[row_of(dtype)].name;
}

size_t usp_tensor_count(const usp_tensor *tensor)
{
    size_t count = 1;
    for (int i = 0; i < tensor->rank; i++)
        count *= (size_t)tensor->shape[i];
    return count;
}

usp_status usp_tensor_new(usp_dtype dtype, int rank, const int64_t *shape, usp_tensor *out,
                          usp_error *err)
{
    usp_tensor tensor = { .dtype = dtype, .rank = rank };
    size_t bytes = 0;
    usp_status st = usp_shape_check("tensor", dtype, rank, shape, &bytes, err);
    for (int i = 0; st == USP_OK && i < rank; i++)
        tensor.shape[i] = shape[i];
    *out = (usp_tensor){ 0 };
    if (st != USP_OK)
        return st;

    usp_tensor_storage *storage =
        calloc(1, sizeof *storage + USP_TENSOR_ALIGN + bytes + USP_TENSOR_SLACK);
    if (!storage)
        return usp_fail(err, USP_ENOMEM, "out of memory for %s", usp_tensor_text(&tensor).text);
    char *start = (char *)(storage + 1);
    tensor.owner = storage;
    tensor.data = start + -(uintptr_t)start % USP_TENSOR_ALIGN;
    for (size_t i = 0; dtype == USP_STRING && i < bytes / sizeof(usp_string); i++)
        ((usp_string *)tensor.data)[i].data = "";
    *out = tensor;
    return USP_OK;
}

usp_status usp_tensor_copy(const usp_tensor *tensor, usp_tensor *out, usp_error *err)
{
    usp_tensor copy = { 0 };
    usp_status st = usp_tensor_check("tensor", tensor, err);
    if (st == USP_OK)
        st = usp_tensor_new(tensor->dtype, tensor->rank, tensor->shape, &copy, err);
    if (st == USP_OK && tensor->data) {
        memcpy(copy.data, tensor->data, usp_tensor_bytes(tensor));
        st = usp_tensor_own_strings(&copy, err);
    }
    if (st != USP_OK)
        usp_tensor_free(&copy);
    *out = copy;
    return st;
}

void usp_tensor_free(usp_tensor *tensor)
{
    if (!tensor)
        return;
    usp_tensor_storage *storage = tensor->owner;
    if (storage)
        free(storage->strings);
    free(storage);
    *tensor = (usp_tensor){ 0 };
}
