#include <math.h>

#include "ops/linalg.h"
#include "tests/graph/fixture.h"

#define S USP_SHAPE
#define F32(shape, ...) usp_constant(graph, TENSOR(USP_FLOAT32, shape, __VA_ARGS__))
#define F64(shape, ...) usp_constant(graph, TENSOR(USP_FLOAT64, shape, __VA_ARGS__))
#define UNKNOWN(shape) usp_placeholder(graph, NULL, USP_FLOAT64, shape)

static void only_the_lower_triangle_is_read(void **state)
{
    (void)state;
    assert_value(usp_cholesky(F64(S(2, 2, 2), 4, NAN, 2, 10, 1, 99, -1, 5)), "float64[2,2,2]", 2, 0,
                 1, 3, 1, 0, -1, 2);
    assert_value(usp_cholesky(F32(S(2, 2), 4, INFINITY, 2, 10)), "float32[2,2]", 2, 0, 1, 3);
    usp_value *lower = F32(S(2, 2), 2, NAN, 1, 4), *b = F32(S(2, 1), 2, 9);
    assert_value(usp_triangular_solve(lower, false, b), "float32[2,1]", 1, 2);
    assert_value(usp_triangular_solve(lower, true, b), "float32[2,1]", -0.125, 2.25);
    assert_value(usp_triangular_product(lower, false, b), "float32[2,1]", 4, 38);
    assert_value(usp_mirror_lower(lower), "float32[2,2]", 2, 1, 1, 4);
}

static void the_first_bad_matrix_is_named(void **state)
{
    (void)state;
    static const double bad[][3] = { { 1, 2, 1 },
                                     { 1, 1, 1 },
                                     { 0, 0, 1 },
                                     { -1, 0, 1 },
                                     { NAN, 0, 1 },
                                     { 1, NAN, 1 },
                                     { 1, 0, NAN },
                                     { INFINITY, 0, 1 },
                                     { 1, INFINITY, 1 },
                                     { 1, 0, INFINITY },
                                     { 1, -INFINITY, INFINITY } };
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        for (usp_dtype dtype = USP_FLOAT32; dtype; dtype = dtype == USP_FLOAT32 ? USP_FLOAT64 : 0) {
            const usp_tensor *a = TENSOR(dtype, S(3, 1, 2, 2), 1, 0, 0, 1, bad[i][0], 0, bad[i][1],
                                         bad[i][2], 0, 0, 0, 0);
            assert_fails(FETCH(usp_cholesky(usp_constant(graph, a))), USP_EINVAL,
                         "the matrix is not positive definite in batch member [1,0]");
        }
    assert_fails(FETCH(usp_triangular_solve(F64(S(2, 2, 2), 1, 0, 0, 1, 1, 1, 1, 0), false,
                                            F64(S(2, 1), 1, 1))),
                 USP_EINVAL, "element 1 of the diagonal is 0 in batch member [1]");
}

static void shapes_are_checked_when_they_are_known(void **state)
{
    (void)state;
    usp_value *square = UNKNOWN(S(2, 3, 3)), *any = UNKNOWN(S(USP_ANY, USP_ANY));
    assert_string_equal(type_of(usp_cholesky(UNKNOWN(S(USP_ANY, USP_ANY, 3)))), "float64[?,3,3]");
    assert_string_equal(
        type_of(usp_triangular_solve(square, false, UNKNOWN(S(5, USP_ANY, USP_ANY, 4)))),
        "float64[5,2,3,4]");
    assert_refused(usp_cholesky(UNKNOWN(S(2, 3))), "square matrices");
    assert_refused(usp_cholesky(UNKNOWN(S(3))), "square matrices");
    assert_refused(usp_cholesky(usp_cast(square, USP_INT32)), "float32 or float64");
    assert_refused(usp_cholesky(UNKNOWN(S(USP_ANY, INT64_C(1) << 31))), "below 2^31");
    assert_refused(usp_triangular_solve(square, false, UNKNOWN(S(3))), "as many rows");
    assert_refused(usp_triangular_solve(square, false, UNKNOWN(S(1, 3))), "as many rows");
    assert_refused(usp_triangular_solve(square, false, UNKNOWN(S(3, 3, 1))), "do not broadcast");
    assert_refused(usp_triangular_solve(square, false, F32(S(3, 1), 1, 2, 3)), "dtypes differ");
    assert_null(usp_cholesky(NULL));
    assert_null(usp_triangular_solve(NULL, false, NULL));
    feed(any, TENSOR(USP_FLOAT64, S(1, 2), 1, 2));
    assert_fails(FETCH(usp_cholesky(any)), USP_EINVAL, "square matrices");
    assert_fails(FETCH(usp_triangular_solve(F64(S(2, 2), 1, 0, 0, 1), false, any)), USP_EINVAL,
                 "as many rows");
}

static void empty_batches_and_matrices_pass(void **state)
{
    (void)state;
    usp_value *none = usp_constant(graph, tensor_of(USP_FLOAT64, S(2, 0, 0), NULL, 0));
    assert_empty(usp_cholesky(none), "float64[2,0,0]");
    assert_empty(usp_triangular_solve(none, true, none), "float64[2,0,0]");
    usp_value *lower = F64(S(2, 2), 1, 0, 2, 3), *slope = NULL;
    usp_value *x = usp_triangular_solve(
        lower, false, usp_constant(graph, tensor_of(USP_FLOAT64, S(0, 2, 1), NULL, 0)));
    assert_empty(x, "float64[0,2,1]");
    usp_gradients(x, USP_LIST(lower), &slope);
    assert_value(slope, "float64[2,2]", 0, 0, 0, 0);
}

/* Numbers from -1 to 1 that follow no pattern. */
static usp_value *noise(usp_dtype dtype, usp_shape shape)
{
    double count = 1;
    for (int i = 0; i < shape.rank; i++)
        count *= (double)shape.sizes[i];
    usp_value *i = usp_range(F64(USP_SCALAR, 1), F64(USP_SCALAR, count + 1), F64(USP_SCALAR, 1));
    return usp_cast(usp_reshape(usp_sin(usp_square(i)), shape), dtype);
}

static void assert_close(usp_value *got, usp_value *want)
{
    assert_ok(FETCH(usp_reduce_max(usp_abs(usp_sub(got, want)), USP_ALL_AXES),
                    usp_reduce_max(usp_abs(want), USP_ALL_AXES)));
    double limit = got->type.dtype == USP_FLOAT32 ? 1e-4 : 1e-13;
    assert_true(number_at(results, 0) < limit * number_at(results + 1, 0));
}

static void assert_same_on_any_threads(usp_value *value)
{
    usp_tensor got[2];
    for (int i = 0; i < 2; i++) {
        usp_session *other = NULL;
        assert_ok(usp_session_new(graph, &other, &test_err));
        assert_ok(usp_session_set_threads(other, 1 + 2 * i, &test_err));
        usp_session *kept = session;
        session = other;
        assert_ok(FETCH(value));
        assert_ok(usp_tensor_copy(results, &got[i], &test_err));
        session = kept;
        usp_session_free(other);
    }
    assert_memory_equal(got[0].data, got[1].data, usp_tensor_bytes(got));
    usp_tensor_free(&got[0]);
    usp_tensor_free(&got[1]);
}

/* The reference is batch_matmul on a copy of the matrix for each right side. */
static void check_pairing(usp_dtype dtype, usp_shape matrices, usp_shape sides, bool transpose)
{
    usp_value *root = noise(dtype, matrices), *b = noise(dtype, sides), *slope = NULL;
    usp_value *k = usp_fill_like(usp_matrix_diag_part(root), (double)sides.sizes[sides.rank - 2]);
    usp_value *a = usp_add(usp_batch_matmul(root, false, root, true), usp_matrix_diag(k));
    usp_value *lower = usp_cholesky(a), *x = usp_triangular_solve(lower, transpose, b);
    assert_close(usp_batch_matmul(lower, false, lower, true), a);
    usp_value *copies = usp_add(lower, usp_zeros_like(usp_slice(x, -1, 0, 1)));
    assert_close(usp_batch_matmul(copies, transpose, x, false), b);
    assert_close(usp_triangular_product(lower, transpose, x), b);

    usp_gradients(usp_square(x), USP_LIST(lower), &slope);
    usp_value *back = usp_triangular_solve(copies, !transpose, usp_mul(x, usp_scalar_like(x, -2)));
    usp_value *each = usp_batch_matmul(transpose ? x : back, false, transpose ? back : x, true);
    assert_close(slope, usp_lower_triangle(usp_sum_like(each, lower), 1));
    assert_same_on_any_threads(slope);
}

static void batches_broadcast(void **state)
{
    const usp_shape cases[][2] = {
        { S(3, 3), S(3, 1) },
        { S(3, 3), S(2, 300, 3, 1) },
        { S(2, 3, 3), S(260, 1, 3, 1) },
        { S(3, 1, 2, 2), S(4, 3, 5, 2, 1) },
        { S(2, 1, 3, 1, 2, 2), S(5, 1, 2, 2, 3) },
        { S(500, 2, 2), S(2, 1) },
        { S(40, 40), S(40, 260) },
        { S(130, 130), S(2, 130, 1) },
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        for (int j = 0; j < 2; j++) {
            check_pairing(j ? USP_FLOAT32 : USP_FLOAT64, cases[i][0], cases[i][1], (i + j) % 2);
            assert_int_equal(graph_teardown(state) | graph_setup(state), 0);
        }
}

static void every_row_is_tested(void **state)
{
    (void)state;
    assert_family_tested(usp_cholesky_ops);
    assert_family_tested(usp_triangular_ops);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(only_the_lower_triangle_is_read),
        graph_test(the_first_bad_matrix_is_named),
        graph_test(shapes_are_checked_when_they_are_known),
        graph_test(empty_batches_and_matrices_pass),
        graph_test(batches_broadcast),
        cmocka_unit_test(every_row_is_tested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
