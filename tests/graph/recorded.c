#include "tests/graph/recorded.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>

#include "ops/family.h"

static json_t *entries;
static usp_tensor *tensors; /* an entry's "place" is its index */
static size_t tensor_count;

static double number_in(const json_t *item)
{
    return json_is_string(item) ? strtod(json_string_value(item), NULL) : json_number_value(item);
}

/* Strings are recorded as hexadecimal digits. */
static void read_strings(const json_t *data, usp_tensor *tensor)
{
    size_t count = json_array_size(data), total = 1;
    for (size_t i = 0; i < count; i++)
        total += json_string_length(json_array_get(data, i)) / 2;
    char *bytes = malloc(total), *at = bytes;
    assert_non_null(bytes);
    for (size_t i = 0; i < count; i++) {
        const char *hex = json_string_value(json_array_get(data, i));
        ((usp_string *)tensor->data)[i] = (usp_string){ at, strlen(hex) / 2 };
        for (; hex[0] && hex[1]; hex += 2)
            *at++ = (char)strtol((char[]){ hex[0], hex[1], 0 }, NULL, 16);
    }
    usp_status st = usp_tensor_own_strings(tensor, &test_err);
    free(bytes);
    assert_ok(st);
}

#define SET_FLOAT(its_dtype, type, unused) \
    if (dtype == (its_dtype))              \
        ((type *)tensor->data)[i] = (type)number_in(json_array_get(data, i));
#define SET_INTEGER(its_dtype, type, unused) \
    if (dtype == (its_dtype))                \
        ((type *)tensor->data)[i] = (type)json_integer_value(json_array_get(data, i));

static void read_tensor(const json_t *entry, usp_tensor *tensor)
{
    const json_t *sizes = json_object_get(entry, "shape"), *data = json_object_get(entry, "data");
    const char *dtype_name = json_string_value(json_object_get(entry, "dtype"));
    usp_dtype dtype = USP_FLOAT32;
    while (dtype <= USP_STRING && strcmp(usp_dtype_name(dtype), dtype_name) != 0)
        dtype++;
    int64_t shape[USP_MAX_RANK] = { 0 };
    for (size_t i = 0; i < json_array_size(sizes) && i < USP_MAX_RANK; i++)
        shape[i] = json_integer_value(json_array_get(sizes, i));
    assert_ok(usp_tensor_new(dtype, (int)json_array_size(sizes), shape, tensor, &test_err));
    assert_int_equal(usp_tensor_count(tensor), json_array_size(data));
    if (dtype == USP_STRING)
        read_strings(data, tensor);
    for (size_t i = 0; i < json_array_size(data); i++) {
        USP_EACH_FLOAT(SET_FLOAT, )
        USP_EACH_INTEGER(SET_INTEGER, )
        SET_INTEGER(USP_BOOL, uint8_t, )
    }
}

void recorded_load(const char *path)
{
    while (tensor_count)
        usp_tensor_free(&tensors[--tensor_count]);
    free(tensors);
    json_decref(entries);

    char full[4096];
    const char *root = getenv("srcdir"), *name = NULL;
    snprintf(full, sizeof full, "%s/%s", root ? root : "..", path);
    json_error_t error;
    entries = json_load_file(full, 0, &error);
    tensors = calloc(json_object_size(entries) + 1, sizeof *tensors);
    assert_non_null(tensors);
    if (!entries)
        fail_msg("%s: %s", full, error.text);
    json_t *entry = NULL;
    json_object_foreach (entries, name, entry) {
        if (json_object_get(entry, "error"))
            continue;
        json_object_set_new(entry, "place", json_integer((json_int_t)tensor_count));
        read_tensor(entry, &tensors[tensor_count++]);
    }
}

const usp_tensor *recorded(const char *name)
{
    const json_t *place = json_object_get(json_object_get(entries, name), "place");
    if (!place)
        fail_msg("no tensor '%s' was recorded", name);
    return &tensors[json_integer_value(place)];
}

usp_value *recorded_constant(const char *name)
{
    return usp_constant(graph, recorded(name));
}

usp_value *recorded_input(const char *name)
{
    const usp_tensor *tensor = recorded(name);
    usp_shape shape = { .rank = tensor->rank };
    for (int i = 0; i < shape.rank; i++)
        shape.sizes[i] = USP_ANY;
    return feed(usp_placeholder(graph, NULL, tensor->dtype, shape), tensor);
}

static bool agree(const usp_tensor *got, const usp_tensor *want, size_t i, double slack)
{
    if (want->dtype == USP_STRING) {
        usp_string a = ((usp_string *)got->data)[i], b = ((usp_string *)want->data)[i];
        return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
    }
    size_t width = usp_dtype_size(want->dtype);
    if (!usp_is_float(want->dtype))
        return memcmp((char *)got->data + i * width, (char *)want->data + i * width, width) == 0;
    double a = number_at(got, i), b = number_at(want, i);
    return isfinite(b) ? fabs(a - b) <= slack * (1 + fabs(b)) : a == b || (isnan(a) && isnan(b));
}

void check_recorded_tensor(const usp_tensor *tensor, const char *name, double slack,
                           const char *file, int line)
{
    const usp_tensor *want = recorded(name);
    if (slack == 0)
        slack = want->dtype == USP_FLOAT32 ? 1e-6 : 1e-13;
    if (!usp_tensor_alike(tensor, want)) {
        print_error("%s is %s, but TensorFlow gave %s\n", name, usp_tensor_text(tensor).text,
                    usp_tensor_text(want).text);
        _fail(file, line);
    }
    for (size_t i = 0; i < usp_tensor_count(want); i++) {
        if (agree(tensor, want, i, slack))
            continue;
        if (want->dtype == USP_STRING)
            print_error("element %zu of %s is not TensorFlow's '%s'\n", i, name,
                        ((usp_string *)want->data)[i].data);
        else
            print_error("element %zu of %s is %.17g, but TensorFlow gave %.17g\n", i, name,
                        number_at(tensor, i), number_at(want, i));
        _fail(file, line);
    }
}

void check_recorded_failure(usp_value *value, const char *name, const char *text, const char *file,
                            int line)
{
    if (!json_object_get(json_object_get(entries, name), "error")) {
        print_error("no failure '%s' was recorded\n", name);
        _fail(file, line);
    }
    check_status(RUN(value), USP_EINVAL, text, file, line);
}
