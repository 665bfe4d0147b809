/* Tensors: making, checking, copying and naming. */
#include "tests/support/support.h"

#include "src/core/tensor.h"

static void new_tensors_are_zeroed_aligned_and_have_slack(void **state)
{
    (void)state;
    static const struct {
        usp_dtype dtype;
        const char *name;
        size_t size;
    } cases[] = {
        { USP_FLOAT32, "float32", 4 }, { USP_FLOAT64, "float64", 8 }, { USP_INT8, "int8", 1 },
        { USP_UINT8, "uint8", 1 },     { USP_INT16, "int16", 2 },     { USP_INT32, "int32", 4 },
        { USP_INT64, "int64", 8 },     { USP_BOOL, "bool", 1 },
    };
    static const uint8_t zeros[15 * 8];
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        usp_tensor x;
        assert_string_equal(usp_dtype_name(cases[i].dtype), cases[i].name);
        assert_ok(usp_tensor_new(cases[i].dtype, 2, (int64_t[]){ 3, 5 }, &x, &test_err));
        assert_int_equal(usp_tensor_bytes(&x), 15 * cases[i].size);
        assert_int_equal((uintptr_t)x.data % USP_TENSOR_ALIGN, 0);
        assert_memory_equal(x.data, zeros, usp_tensor_bytes(&x));
        memset(x.data, 1, usp_tensor_bytes(&x) + USP_TENSOR_SLACK);
        usp_tensor_free(&x);
        assert_null(x.data);
    }
}

static void scalars_and_empty_tensors(void **state)
{
    (void)state;
    usp_tensor x;
    assert_ok(usp_tensor_new(USP_INT32, 0, NULL, &x, &test_err));
    assert_int_equal(usp_tensor_count(&x), 1);
    usp_tensor_free(&x);

    const usp_tensor empty = { .dtype = USP_STRING, .rank = 2, .shape = { 4, 0 } };
    assert_ok(usp_tensor_copy(&empty, &x, &test_err));
    assert_true(usp_tensor_alike(&x, &empty));
    assert_int_equal(usp_tensor_count(&x), 0);
    usp_tensor_free(&x);
}

static void wrong_shapes_are_refused(void **state)
{
    (void)state;
    const int64_t big = INT64_C(1) << 32;
    const struct {
        int dtype, rank;
        int64_t shape[USP_MAX_RANK + 1];
        const char *text;
    } cases[] = {
        { 0, 0, { 0 }, "0 is not a dtype" },
        { -1, 0, { 0 }, "-1 is not a dtype" },
        { USP_STRING + 1, 0, { 0 }, "is not a dtype" },
        { USP_INT8, -1, { 0 }, "rank -1" },
        { USP_INT8, USP_MAX_RANK + 1, { 0 }, "rank 9" },
        { USP_INT8, 2, { 3, -1 }, "int8[3,?] is not a full shape" },
        { USP_INT8, 2, { big, big }, "too large" },
        { USP_INT8, 3, { 0, big, big }, "too large" },
        { USP_INT64, 1, { INT64_C(1) << 61 }, "too large" },
        { USP_INT8, 1, { INT64_MAX }, "too large" },
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        usp_tensor x = { .rank = 1, .data = &x };
        assert_fails(usp_tensor_new(cases[i].dtype, cases[i].rank, cases[i].shape, &x, &test_err),
                     USP_EINVAL, cases[i].text);
        assert_null(x.data);
    }
    const usp_tensor hollow = { .dtype = USP_INT32, .rank = 1, .shape = { 2 } };
    assert_fails(usp_tensor_check("x", &hollow, &test_err), USP_EINVAL, "x: int32[2] has no data");
    assert_fails(usp_tensor_check("x", NULL, &test_err), USP_EINVAL, "x: no tensor");
}

static void a_copy_is_deep_and_the_callers_memory_is_never_freed(void **state)
{
    (void)state;
    int32_t values[] = { 1, 2, 3 };
    usp_tensor mine = { .dtype = USP_INT32, .rank = 1, .shape = { 3 }, .data = values }, copy;
    assert_ok(usp_tensor_copy(&mine, &copy, &test_err));
    values[1] = 9;
    usp_tensor_free(&mine);
    assert_memory_equal(copy.data, ((int32_t[]){ 1, 2, 3 }), sizeof values);
    usp_tensor_free(&copy);
    usp_tensor_free(&copy);
    usp_tensor_free(NULL);
}

static void strings_are_owned_and_terminated(void **state)
{
    (void)state;
    char text[] = "ab\0cdef";
    usp_string items[] = { { text, 4 }, { NULL, 0 }, { text + 4, 2 } };
    usp_tensor mine = { .dtype = USP_STRING, .rank = 1, .shape = { 3 }, .data = items }, x;
    assert_ok(usp_tensor_new(USP_STRING, 1, mine.shape, &x, &test_err));
    assert_string_equal(((usp_string *)x.data)[2].data, "");
    usp_tensor_free(&x);

    assert_ok(usp_tensor_copy(&mine, &x, &test_err));
    memset(text, '#', sizeof text);
    usp_string *got = x.data;
    got[1] = got[2];
    assert_ok(usp_tensor_own_strings(&x, &test_err)); /* from its own earlier storage */
    assert_int_equal(got[0].size, 4);
    assert_memory_equal(got[0].data, "ab\0c", 5);
    assert_string_equal(got[1].data, "de");
    assert_string_equal(got[2].data, "de");
    usp_tensor_free(&x);

    items[0].size = items[2].size = SIZE_MAX / 2 + 1;
    assert_fails(usp_tensor_copy(&mine, &x, &test_err), USP_ENOMEM, "out of memory");
    assert_null(x.data);
}

static void alike_looks_at_dtype_rank_and_used_axes(void **state)
{
    (void)state;
    const usp_tensor x = { .dtype = USP_INT32, .rank = 2, .shape = { 2, 3 } };
    usp_tensor y[4] = { x, x, x, x };
    y[0].shape[2] = 7;
    y[1].shape[1] = 7;
    y[2].rank = 1;
    y[3].dtype = USP_FLOAT32;
    for (int i = 0; i < 4; i++)
        assert_int_equal(usp_tensor_alike(&x, &y[i]), i == 0);
}

static void the_longest_shape_has_room_for_its_name(void **state)
{
    (void)state;
    int64_t shape[USP_MAX_RANK];
    for (int i = 0; i < USP_MAX_RANK; i++)
        shape[i] = INT64_MAX;
    usp_shape_name name = usp_shape_text(USP_FLOAT64, USP_MAX_RANK, shape);
    assert_int_equal(strlen(name.text), strlen("float64[") + 20 * (size_t)USP_MAX_RANK);
    name = usp_shape_text(USP_BOOL, 0, NULL);
    assert_string_equal(name.text, "bool[]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(new_tensors_are_zeroed_aligned_and_have_slack),
        cmocka_unit_test(scalars_and_empty_tensors),
        cmocka_unit_test(wrong_shapes_are_refused),
        cmocka_unit_test(a_copy_is_deep_and_the_callers_memory_is_never_freed),
        cmocka_unit_test(strings_are_owned_and_terminated),
        cmocka_unit_test(alike_looks_at_dtype_rank_and_used_axes),
        cmocka_unit_test(the_longest_shape_has_room_for_its_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
