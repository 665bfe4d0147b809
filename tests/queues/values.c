#include "tests/queues/values.h"

usp_dtype random_dtype(test_rng *rng)
{
    static const usp_dtype dtypes[] = { USP_FLOAT32, USP_FLOAT64, USP_INT8, USP_UINT8, USP_INT16,
                                        USP_INT32,   USP_INT64,   USP_BOOL, USP_STRING };
    return dtypes[rng_below(rng, sizeof dtypes / sizeof *dtypes)];
}

void random_elements(test_rng *rng, usp_dtype dtype, void *data, size_t count)
{
    static const char text[] = "abc\0defghij\xff klmnopqrstuvw\nxyz0123456789ABCDEFGHIJKLMNOPQ";
    if (dtype == USP_STRING) {
        for (size_t i = 0; i < count; i++) {
            usp_string *string = (usp_string *)data + i;
            string->size = rng_below(rng, 12);
            string->data = string->size ? text + rng_below(rng, sizeof text - 12) : NULL;
        }
        return;
    }
    for (size_t i = 0; i < count * usp_dtype_size(dtype); i++)
        ((uint8_t *)data)[i] = (uint8_t)rng_below(rng, dtype == USP_BOOL ? 2 : 256);
}

usp_tensor random_tensor(test_rng *rng, usp_dtype dtype, int rank, const int64_t *shape)
{
    usp_tensor tensor;
    assert_ok(usp_tensor_new(dtype, rank, shape, &tensor, &test_err));
    random_elements(rng, dtype, tensor.data, usp_tensor_count(&tensor));
    return tensor;
}

static bool string_matches(const usp_string *got, const usp_string *want)
{
    size_t size = want ? want->size : 0;
    return got->data && got->size == size && got->data[size] == '\0' &&
           (!size || memcmp(got->data, want->data, size) == 0);
}

bool elements_match(usp_dtype dtype, const void *got, const void *want, size_t count)
{
    if (dtype == USP_STRING) {
        for (size_t i = 0; i < count; i++)
            if (!string_matches((const usp_string *)got + i,
                                want ? (const usp_string *)want + i : NULL))
                return false;
        return true;
    }
    size_t bytes = count * usp_dtype_size(dtype);
    if (want)
        return memcmp(got, want, bytes) == 0;
    for (size_t i = 0; i < bytes; i++)
        if (((const uint8_t *)got)[i])
            return false;
    return true;
}

void spoil_tensor(usp_tensor *tensor)
{
    if (!tensor->data)
        return;
    if (tensor->dtype == USP_STRING) {
        const usp_string *strings = tensor->data;
        for (size_t i = 0; i < usp_tensor_count(tensor); i++)
            memset((char *)strings[i].data, '#', strings[i].size);
    }
    memset(tensor->data, 0xA5, usp_tensor_count(tensor) * usp_dtype_size(tensor->dtype));
    usp_tensor_free(tensor);
}
