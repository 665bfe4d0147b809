/* Building: the kept error, static shapes and names. */
#include "tests/graph/fixture.h"

#define ANY USP_ANY
#define F32(...) usp_placeholder(graph, NULL, USP_FLOAT32, USP_SHAPE(__VA_ARGS__))
#define I32(...) usp_placeholder(graph, NULL, USP_INT32, USP_SHAPE(__VA_ARGS__))

static void first_error_is_reported_once(void **state)
{
    (void)state;
    usp_value *y = usp_tanh(usp_add(usp_matmul(F32(2, 3), F32(4, 5)), F32(5)));
    assert_null(y);
    assert_null(usp_add(F32(1), I32(1)));
    usp_session *other = NULL;
    assert_fails(usp_session_new(graph, &other, &test_err), USP_EINVAL, "");
    assert_string_equal(test_err.message,
                        "matmul: inner sizes differ: float32[2,3] and float32[4,5]");
    assert_null(other);
    assert_ok(usp_graph_check(graph, &test_err));

    /* Between runs, an error stops only a run that asks for what was not built. */
    usp_value *bad = usp_tanh(I32(1));
    assert_value(usp_scalar(graph, USP_INT32, 7), "int32[]", 7);
    assert_fails(FETCH(bad), USP_EINVAL, "tanh: takes float32 or float64, not int32[1]");
    assert_fails(FETCH(bad), USP_EINVAL, "fetch 0 is NULL");
}

static void null_passes_through(void **state)
{
    (void)state;
    usp_value *parts[2] = { F32(1), F32(1) };
    usp_split(NULL, 0, 2, parts);
    assert_null(parts[0]);
    assert_null(parts[1]);
    assert_null(usp_named("x", usp_reshape(usp_cast(usp_relu(NULL), USP_INT8), USP_SCALAR)));
    assert_null(usp_assign(NULL, NULL));
    assert_null(usp_concat(NOTHING, 0));
    assert_null(usp_state_of(usp_saver_batch(NULL, NULL), "h"));
    assert_null(usp_scalar(NULL, USP_INT32, 1));
    assert_null(usp_value_name(NULL));
    assert_null(usp_value_type(NULL));
    assert_ok(usp_graph_check(graph, &test_err));

    assert_refused(usp_add(F32(1), NULL), "add: input 1 is NULL");
    assert_refused(usp_after(USP_LIST(NULL), F32(1)), "is NULL");
    assert_refused(usp_group(graph, USP_LIST(F32(1), NULL)), "is NULL");
    assert_refused(usp_assign(NULL, F32(1)), "no variable given");
    assert_refused(usp_save_state(NULL, "h", F32(1)), "input 0 is NULL");
}

static void mismatches_name_both_sides(void **state)
{
    (void)state;
    assert_refused(usp_add(F32(2), I32(2)), "add: dtypes differ: float32[2] and int32[2]");
    assert_refused(usp_less(F32(ANY, 3), F32(2)),
                   "less: shapes do not broadcast: float32[?,3] and float32[2]");
    assert_refused(usp_matmul(F32(2), F32(2, 2)), "matrices: float32[2] and float32[2,2]");
    assert_refused(usp_matmul(I32(2, 2), I32(2, 2)), "takes float32 or float64 matrices");
    assert_refused(usp_matmul(F32(2, 2), I32(2, 2)), "dtypes differ");
    assert_refused(usp_matmul_transposed(F32(2, 3), true, F32(3, 2), false),
                   "float32[2,3] transposed and float32[3,2]");
    assert_refused(usp_matmul(F32(1, 1LL << 31), F32(ANY, 1)), "over 2^31 - 1");
    assert_refused(usp_concat(USP_LIST(F32(2, 3), F32(2, 4)), 0),
                   "concat: parts differ: float32[2,3] and float32[2,4]");
    assert_refused(usp_concat(USP_LIST(F32(2), I32(2)), 0), "float32[2] and int32[2]");
    assert_refused(usp_concat(USP_LIST(F32(2, 2), F32(2)), 1), "float32[2,2] and float32[2]");
    assert_refused(usp_reshape(F32(ANY, 4), USP_SHAPE(6)), "float32[?,4] and float32[6]");
    assert_refused(usp_select(F32(1), F32(1), F32(1)), "takes a bool condition, not float32[1]");
    usp_value *flag = usp_scalar(graph, USP_BOOL, 1);
    assert_refused(usp_select(flag, F32(1), I32(1)), "float32[1] and int32[1]");
    assert_refused(usp_add(flag, flag), "add: takes numbers, not bool[]");

    usp_value *v = usp_variable(graph, "v", USP_FLOAT32, USP_SHAPE(2));
    assert_refused(usp_assign(v, F32(3)), "'v' is float32[2], but the value is float32[3]");
    assert_refused(usp_assign(F32(2), v), "is not a variable");
    assert_refused(usp_assign_add(usp_variable(graph, NULL, USP_BOOL, USP_SCALAR), flag),
                   "numbers");
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    usp_value *parts[1];
    assert_refused(usp_placeholder(graph, NULL, 0, USP_SCALAR), "0 is not a dtype");
    assert_refused(usp_placeholder(graph, NULL, USP_BOOL, (usp_shape){ .rank = 9 }), "rank 9");
    assert_refused(F32(-2), "not a full shape");
    assert_refused(F32(1LL << 40, ANY, 1LL << 40), "too large");
    assert_refused(usp_add(F32(1LL << 40, 1), F32(1LL << 40)), "too large");
    assert_refused(usp_constant(graph, NULL), "no tensor given");
    assert_refused(usp_scalar(graph, USP_UINT8, 256), "uint8 cannot hold 256");
    assert_refused(usp_scalar(graph, USP_INT32, 0.5), "int32 cannot hold 0.5");
    assert_refused(usp_scalar(graph, USP_INT64, 0x1p63), "int64 cannot hold");
    assert_refused(usp_scalar(graph, USP_STRING, 0), "not string");
    assert_refused(usp_cast(F32(1), USP_STRING), "cannot convert float32[1] to string");
    assert_refused(usp_gather(F32(2), F32(1)), "int32 or int64 ids");
    assert_refused(usp_gather(usp_scalar(graph, USP_INT8, 0), I32(1)), "a table with rows");
    assert_refused(usp_gather(F32(1, 1), I32(1, 1, 1, 1, 1, 1, 1, 1)), "too many axes");
    assert_refused(usp_slice(F32(2), 1, 0, 1), "float32[2] has no axis 1");
    assert_refused(usp_at(F32(2), -2, 0), "has no axis -2");
    assert_refused(usp_slice(F32(ANY), 0, -1, 1), "start -1");
    assert_refused(usp_slice(F32(2), 0, 1, INT64_MAX), "do not fit");
    assert_refused(usp_reshape(F32(4), USP_SHAPE(ANY, ANY)), "cannot be worked out");
    assert_refused(usp_reshape(F32(0), USP_SHAPE(ANY, 0)), "cannot be worked out");
    usp_split(F32(2), 0, 0, parts);
    assert_fails(usp_graph_check(graph, &test_err), USP_EINVAL, "split: takes 1 to 65536 parts");
    assert_refused(usp_tanh(usp_named("all", usp_group(graph, NOTHING))), "'all' is not a tensor");
    assert_refused(usp_length_of(F32(1)), "is not a batch");

    usp_graph *other = NULL;
    assert_ok(usp_graph_new(&other, &test_err));
    usp_value *stranger = usp_placeholder(other, "stranger", USP_FLOAT32, USP_SHAPE(1));
    assert_refused(usp_add(F32(1), stranger), "'stranger' belongs to another graph");
    assert_fails(FETCH(stranger), USP_EINVAL, "belongs to another graph");
    usp_graph_free(other);
}

static void static_shapes_keep_what_is_known(void **state)
{
    (void)state;
    assert_string_equal(type_of(usp_add(F32(ANY, 1, ANY, 2), F32(3, ANY, 1, ANY))),
                        "float32[3,?,?,2]");
    assert_string_equal(type_of(usp_equal(F32(ANY, 3), F32(3))), "bool[?,3]");
    assert_string_equal(type_of(usp_matmul(F32(ANY, 3), F32(ANY, 5))), "float32[?,5]");
    assert_string_equal(type_of(usp_gather(F32(9, 4), I32(ANY, 2))), "float32[?,2,4]");
    assert_string_equal(type_of(usp_slice(F32(ANY, 5), 0, 1, 2)), "float32[2,5]");
    assert_string_equal(type_of(usp_slice(F32(ANY, 5), 1, 1, ANY)), "float32[?,4]");
    assert_string_equal(type_of(usp_at(F32(ANY, 5, 2), 1, 4)), "float32[?,2]");
    assert_string_equal(type_of(usp_concat(USP_LIST(F32(ANY, 2), F32(3, 4)), -1)), "float32[3,6]");
    assert_string_equal(type_of(usp_concat(USP_LIST(F32(ANY, 2), F32(3, 2)), 0)), "float32[?,2]");
    assert_string_equal(type_of(usp_reshape(F32(3, 4), USP_SHAPE(ANY, 2))), "float32[6,2]");
    assert_string_equal(type_of(usp_reshape(F32(ANY, 4), USP_SHAPE(ANY, 8))), "float32[?,8]");
}

static void names_are_unique_and_found(void **state)
{
    (void)state;
    usp_value *x = usp_placeholder(graph, "tanh_1", USP_FLOAT32, USP_SHAPE(4));
    usp_value *a = usp_tanh(x), *b = usp_tanh(x), *parts[2];
    assert_string_equal(usp_value_name(a), "tanh_2");
    assert_string_equal(usp_value_name(b), "tanh_3");
    assert_ptr_equal(usp_graph_find(graph, "tanh_1"), x);

    usp_split(x, 0, 2, parts);
    assert_ptr_equal(usp_named("halves", parts[1]), parts[1]);
    assert_string_equal(usp_value_name(parts[0]), "halves");
    assert_ptr_equal(usp_graph_find(graph, "halves"), parts[0]);
    assert_ptr_equal(usp_graph_find(graph, "halves:0"), parts[0]);
    assert_ptr_equal(usp_graph_find(graph, "halves:1"), parts[1]);

    assert_refused(usp_graph_find(graph, "halves:2"), "no output 'halves:2': the node has 2");
    assert_refused(usp_graph_find(graph, "halves:"), "no output");
    assert_refused(usp_graph_find(graph, "halves:1x"), "no output");
    assert_refused(usp_graph_find(graph, "half\x1b"), "no node is named 'half\\x1");
    assert_refused(usp_named("halves", a), "the name 'halves' is taken");
    assert_refused(usp_variable(graph, "halves", USP_INT8, USP_SCALAR), "is taken");
    assert_refused(usp_named("a:0", a), "has a ':'");
    assert_refused(usp_named("", a), "is empty");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(first_error_is_reported_once),     graph_test(null_passes_through),
        graph_test(mismatches_name_both_sides),       graph_test(bad_arguments_are_refused),
        graph_test(static_shapes_keep_what_is_known), graph_test(names_are_unique_and_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
