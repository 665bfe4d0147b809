/* Each op against plain expected values. The tests run twice: on constants, whose shapes are known
 * while building, and on placeholders whose every size is unknown. */
#include <math.h>
#include <unspool/gradients.h>
#include <unspool/nn.h>
#include <unspool/summary.h>

#include "src/core/tensor.h"
#include "tests/graph/fixture.h"

#define S USP_SHAPE
#define IN(dtype, shape, ...) input(TENSOR(dtype, shape, __VA_ARGS__))
#define F32(shape, ...) IN(USP_FLOAT32, shape, __VA_ARGS__)
#define F64(shape, ...) IN(USP_FLOAT64, shape, __VA_ARGS__)
#define I32(shape, ...) IN(USP_INT32, shape, __VA_ARGS__)
#define EMPTY(dtype, ...) input(tensor_of(dtype, S(__VA_ARGS__), NULL, 0))

static const usp_dtype numbers[] = { USP_FLOAT32, USP_FLOAT64, USP_INT8, USP_UINT8,
                                     USP_INT16,   USP_INT32,   USP_INT64 };
static bool unknown_sizes;

static usp_value *input(const usp_tensor *tensor)
{
    if (!unknown_sizes)
        return usp_constant(graph, tensor);
    usp_shape shape = { .rank = tensor->rank };
    for (int i = 0; i < shape.rank; i++)
        shape.sizes[i] = USP_ANY;
    return feed(usp_placeholder(graph, NULL, tensor->dtype, shape), tensor);
}

#define TYPE(dtype, count) usp_shape_text(dtype, 1, &(int64_t){ count }).text

static void arithmetic(void **state)
{
    (void)state;
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        usp_dtype d = numbers[i];
        usp_value *a = IN(d, S(3), 6, 20, 9), *b = IN(d, S(3), 3, 5, 9);
        assert_value(usp_add(a, b), TYPE(d, 3), 9, 25, 18);
        assert_value(usp_sub(a, b), TYPE(d, 3), 3, 15, 0);
        assert_value(usp_mul(a, b), TYPE(d, 3), 18, 100, 81);
        assert_value(usp_div(a, b), TYPE(d, 3), 2, 4, 1);
    }
    assert_value(usp_div(F32(S(3), 1, -1, 0), F32(S(1), 0)), "float32[3]", INFINITY, -INFINITY,
                 NAN);
    assert_value(usp_div(I32(S(3), -7, 7, INT32_MIN), I32(S(3), 2, -2, -1)), "int32[3]", -3, -3,
                 INT32_MIN);
    assert_value(usp_div(IN(USP_INT64, S(1), -0x1p63), IN(USP_INT64, S(1), -1)), "int64[1]",
                 -0x1p63);
    assert_value(usp_add(I32(S(1), INT32_MAX), I32(S(1), 1)), "int32[1]", INT32_MIN);
    assert_value(usp_mul(I32(S(1), 65536), I32(S(1), 65537)), "int32[1]", 65536);
    assert_value(usp_sub(IN(USP_UINT8, S(1), 1), IN(USP_UINT8, S(1), 2)), "uint8[1]", 255);
    assert_fails(FETCH(usp_div(I32(S(1), 1), I32(S(2), 256, 0))), USP_EINVAL,
                 "element 1 of the integer divisor is 0");

    assert_value(usp_sub(F32(S(2, 1), 10, 20), F32(S(3), 1, 2, 3)), "float32[2,3]", 9, 8, 7, 19, 18,
                 17);
    assert_empty(usp_add(EMPTY(USP_FLOAT32, 2, 0), F32(S(1), 1)), "float32[2,0]");
    assert_fails(FETCH(usp_add(F32(S(2), 1, 2), F32(S(3), 1, 2, 3))), USP_EINVAL,
                 "shapes do not broadcast: float32[2] and float32[3]");
}

static usp_tensor *random_tensor(test_rng *rng, usp_dtype dtype, usp_shape shape)
{
    double values[1024];
    size_t count = 1;
    for (int i = 0; i < shape.rank; i++)
        count *= (size_t)shape.sizes[i];
    for (size_t i = 0; i < count; i++)
        values[i] = dtype == USP_BOOL ? (double)rng_below(rng, 2) : (double)rng_below(rng, 19) - 9;
    return tensor_of(dtype, shape, values, count);
}

/* The element of `t` that element `index` of a result shaped like `out` comes from. */
static double broadcast_at(const usp_tensor *t, const usp_tensor *out, size_t index)
{
    size_t at = 0, stride = 1;
    for (int back = 1; back <= t->rank; back++) {
        size_t size = (size_t)out->shape[out->rank - back], own = (size_t)t->shape[t->rank - back];
        at += index % size % own * stride;
        index /= size;
        stride *= own;
    }
    return number_at(t, at);
}

static void broadcasting_matches_indexing(void **state)
{
    (void)state;
    test_rng rng = { .seed = 1 };
    for (int trial = 0; trial < 300; trial++) {
        int64_t full[4], widest[4] = { 1, 1, 1, 1 };
        usp_tensor *t[3];
        for (int i = 0; i < 4; i++)
            full[i] = 1 + (int64_t)rng_below(&rng, 5);
        for (int k = 0; k < 3; k++) {
            usp_shape shape = { .rank = (int)rng_below(&rng, 5) };
            for (int i = 0, axis = 4 - shape.rank; i < shape.rank; i++, axis++)
                shape.sizes[i] = rng_below(&rng, 3) ? (widest[axis] = full[axis]) : 1;
            t[k] = random_tensor(&rng, k ? USP_FLOAT32 : USP_BOOL, shape);
        }
        usp_value *a = input(t[1]), *b = input(t[2]);
        assert_ok(FETCH(usp_select(input(t[0]), a, b), usp_sub(a, b)));
        assert_int_equal(usp_tensor_count(results), widest[0] * widest[1] * widest[2] * widest[3]);
        for (size_t i = 0; i < usp_tensor_count(&results[0]); i++)
            assert_true(number_at(&results[0], i) ==
                        broadcast_at(t[broadcast_at(t[0], results, i) ? 1 : 2], results, i));
        for (size_t i = 0; i < usp_tensor_count(&results[1]); i++)
            assert_true(number_at(&results[1], i) ==
                        broadcast_at(t[1], &results[1], i) - broadcast_at(t[2], &results[1], i));
    }
}

static void activations(void **state)
{
    (void)state;
    for (usp_dtype d = USP_FLOAT32; d <= USP_FLOAT64; d++) {
        usp_value *x = IN(d, S(6), -1000, -1, 0, 0.5, 1000, NAN);
        assert_value(usp_tanh(x), TYPE(d, 6), -1, -0.7615941559557649, 0, 0.46211715726000974, 1,
                     NAN);
        assert_value(usp_sigmoid(x), TYPE(d, 6), 0, 0.2689414213699951, 0.5, 0.6224593312018546, 1,
                     NAN);
        assert_value(usp_relu(x), TYPE(d, 6), 0, 0, 0, 0.5, 1000, NAN);
    }
}

static void check_product(test_rng *rng, usp_dtype dtype, bool ta, bool tb)
{
    int64_t m = 1 + (int64_t)rng_below(rng, 30), n = 1 + (int64_t)rng_below(rng, 30),
            k = 1 + (int64_t)rng_below(rng, 30);
    usp_tensor *a = random_tensor(rng, dtype, ta ? S(k, m) : S(m, k));
    usp_tensor *b = random_tensor(rng, dtype, tb ? S(n, k) : S(k, n));
    assert_ok(FETCH(usp_matmul_transposed(input(a), ta, input(b), tb)));
    assert_true(results->shape[0] == m && results->shape[1] == n);
    for (int64_t i = 0; i < m; i++) {
        for (int64_t j = 0; j < n; j++) {
            double sum = 0;
            for (int64_t p = 0; p < k; p++)
                sum += number_at(a, (size_t)(ta ? p * m + i : i * k + p)) *
                       number_at(b, (size_t)(tb ? j * k + p : p * n + j));
            assert_true(number_at(results, (size_t)(i * n + j)) == sum);
        }
    }
}

static void matmul(void **state)
{
    (void)state;
    assert_value(usp_matmul(F32(S(2, 3), 1, 2, 3, 4, 5, 6), F32(S(3, 1), 1, 0, -2)), "float32[2,1]",
                 -5, -8);
    assert_value(usp_linear(F32(S(2, 2), 1, 2, 3, 4), F32(S(1, 2), 1, -2), F32(S(1), 10)),
                 "float32[2,1]", 7, 5);
    assert_value(usp_matmul(EMPTY(USP_FLOAT64, 1, 0), EMPTY(USP_FLOAT64, 0, 2)), "float64[1,2]", 0,
                 0);
    assert_empty(usp_matmul(F32(S(1, 1), 1), EMPTY(USP_FLOAT32, 1, 0)), "float32[1,0]");
    assert_fails(FETCH(usp_matmul(F32(S(1, 2), 1, 2), F32(S(1, 2), 1, 2))), USP_EINVAL,
                 "inner sizes differ: float32[1,2] and float32[1,2]");
    test_rng rng = { .seed = 2 };
    for (int i = 0; i < 32; i++)
        check_product(&rng, i & 4 ? USP_FLOAT32 : USP_FLOAT64, i & 1, i & 2);
}

static void comparisons_and_select(void **state)
{
    (void)state;
    usp_value *flags = IN(USP_BOOL, S(3), 1, 0, 1);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        usp_value *a = IN(numbers[i], S(3), 1, 2, 3), *b = usp_scalar(graph, numbers[i], 2);
        assert_value(usp_equal(a, b), "bool[3]", 0, 1, 0);
        assert_value(usp_not_equal(a, b), "bool[3]", 1, 0, 1);
        assert_value(usp_less(a, b), "bool[3]", 1, 0, 0);
        assert_value(usp_less_equal(a, b), "bool[3]", 1, 1, 0);
        assert_value(usp_greater(a, b), "bool[3]", 0, 0, 1);
        assert_value(usp_greater_equal(a, b), "bool[3]", 0, 1, 1);
        assert_value(usp_select(flags, b, usp_add(a, a)), TYPE(numbers[i], 3), 2, 4, 2);
    }
    usp_value *nan = F32(S(1), NAN);
    assert_value(usp_less_equal(nan, nan), "bool[1]", 0);
    assert_value(usp_not_equal(nan, nan), "bool[1]", 1);
    assert_value(usp_less(IN(USP_INT8, S(1), -1), IN(USP_INT8, S(1), 1)), "bool[1]", 1);
    assert_value(usp_equal(flags, IN(USP_BOOL, S(1), 0)), "bool[3]", 0, 1, 0);
    assert_value(usp_select(flags, IN(USP_BOOL, S(3), 0, 0, 1), flags), "bool[3]", 0, 0, 1);

    usp_value *words = input(STRINGS("", "ab", "abc")), *word = input(STRINGS("ab"));
    assert_value(usp_equal(words, word), "bool[3]", 0, 1, 0);
    assert_value(usp_not_equal(words, word), "bool[3]", 1, 0, 1);
    assert_ok(FETCH(usp_select(flags, words, input(STRINGS("x")))));
    assert_string_equal(joined(results), "|x|abc|");
}

static void cast(void **state)
{
    (void)state;
    for (usp_dtype from = USP_FLOAT32; from <= USP_BOOL; from++) {
        for (usp_dtype to = USP_FLOAT32; to <= USP_BOOL; to++) {
            usp_value *x = IN(from, S(3), 0, 1, from == USP_BOOL ? 1 : 100);
            assert_value(usp_cast(x, to), TYPE(to, 3), 0, 1,
                         from == USP_BOOL || to == USP_BOOL ? 1 : 100);
        }
    }
    usp_value *x = F64(S(5), -1.9, 1.9, 1e30, -INFINITY, NAN);
    assert_value(usp_cast(x, USP_INT8), "int8[5]", -1, 1, 127, -128, 0);
    assert_value(usp_cast(x, USP_UINT8), "uint8[5]", 0, 1, 255, 0, 0);
    assert_value(usp_cast(x, USP_INT64), "int64[5]", -1, 1, 0x1p63, -0x1p63, 0);
    assert_value(usp_cast(F32(S(2), 0.25, -0.0), USP_BOOL), "bool[2]", 1, 0);
    assert_value(usp_cast(I32(S(2), 257, -1), USP_UINT8), "uint8[2]", 1, 255);
    assert_value(usp_cast(IN(USP_INT8, S(1), -3), USP_INT64), "int64[1]", -3);

    test_rng rng = { .seed = 3 };
    usp_tensor *many = random_tensor(&rng, USP_INT16, S(700));
    assert_ok(FETCH(usp_cast(input(many), USP_FLOAT64)));
    for (size_t i = 0; i < 700; i++)
        assert_true(number_at(results, i) == number_at(many, i));
}

static void gather(void **state)
{
    (void)state;
    usp_value *table = F32(S(3, 2), 1, 2, 3, 4, 5, 6);
    assert_value(usp_gather(table, I32(S(2, 2), 2, 0, 1, 2)), "float32[2,2,2]", 5, 6, 1, 2, 3, 4, 5,
                 6);
    assert_value(usp_gather(table, usp_scalar(graph, USP_INT64, 1)), "float32[2]", 3, 4);
    assert_empty(usp_gather(table, EMPTY(USP_INT32, 0)), "float32[0,2]");
    assert_ok(FETCH(usp_gather(input(STRINGS("a", "bc")), I32(S(3), 1, 1, 0))));
    assert_string_equal(joined(results), "bc|bc|a|");
    assert_fails(FETCH(usp_named("embed", usp_gather(table, I32(S(2), 0, 3)))), USP_EINVAL,
                 "gather 'embed': id 3 (element 1) is not a row of float32[3,2]");
    assert_fails(FETCH(usp_gather(table, I32(S(1), -1))), USP_EINVAL, "id -1");
    assert_fails(FETCH(usp_gather(table, IN(USP_INT64, S(1), 0x1p32))), USP_EINVAL, "4294967296");
}

static void slices_and_joins(void **state)
{
    (void)state;
    usp_value *x = I32(S(2, 3, 2), 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11), *parts[3];
    assert_value(usp_slice(x, 1, 1, USP_ANY), "int32[2,2,2]", 2, 3, 4, 5, 8, 9, 10, 11);
    assert_value(usp_slice(x, -1, 0, 1), "int32[2,3,1]", 0, 2, 4, 6, 8, 10);
    assert_empty(usp_slice(x, 1, 3, USP_ANY), "int32[2,0,2]");
    assert_value(usp_at(x, 0, 1), "int32[3,2]", 6, 7, 8, 9, 10, 11);
    assert_value(usp_at(x, 1, 2), "int32[2,2]", 4, 5, 10, 11);
    assert_fails(FETCH(usp_slice(x, 1, 2, 2)), USP_EINVAL,
                 "start 2 and size 2 do not fit axis 1 of int32[2,3,2]");
    assert_fails(FETCH(usp_at(x, 0, 2)), USP_EINVAL, "do not fit axis 0");

    usp_split(x, 1, 3, parts);
    assert_value(parts[1], "int32[2,1,2]", 2, 3, 8, 9);
    assert_value(usp_concat(USP_LIST(parts[2], EMPTY(USP_INT32, 2, 0, 2), parts[0]), 1),
                 "int32[2,2,2]", 4, 5, 0, 1, 10, 11, 6, 7);
    assert_value(usp_concat(USP_LIST(parts[0], parts[1]), 0), "int32[4,1,2]", 0, 1, 6, 7, 2, 3, 8,
                 9);
    assert_fails(FETCH(usp_concat(USP_LIST(x, parts[0]), 0)), USP_EINVAL,
                 "int32[2,3,2] and int32[2,1,2]");
    usp_split(x, 1, 2, parts);
    assert_fails(FETCH(parts[0]), USP_EINVAL, "axis 1 of int32[2,3,2] is not 2 equal parts");

    usp_value *words = input(STRINGS("a", "bc"));
    assert_ok(FETCH(usp_concat(USP_LIST(words, usp_slice(words, 0, 0, 1)), 0)));
    assert_string_equal(joined(results), "a|bc|a|");
}

static void reshape(void **state)
{
    (void)state;
    usp_value *x = F64(S(2, 3), 1, 2, 3, 4, 5, 6);
    assert_value(usp_reshape(x, S(3, USP_ANY)), "float64[3,2]", 1, 2, 3, 4, 5, 6);
    assert_value(usp_reshape(F32(S(1, 1), 7), USP_SCALAR), "float32[]", 7);
    assert_empty(usp_reshape(EMPTY(USP_INT8, 0, 3), S(2, USP_ANY)), "int8[2,0]");
    assert_fails(FETCH(usp_reshape(x, S(4, USP_ANY))), USP_EINVAL, "float64[2,3] and float64[4,?]");
    assert_fails(FETCH(usp_reshape(x, S(3))), USP_EINVAL, "element counts differ");
}

static void variables_and_order(void **state)
{
    (void)state;
    usp_value *v = usp_variable(graph, "v", USP_INT32, S(2)), *x = I32(S(2), 1, 2);
    assert_value(usp_assign(v, x), "int32[2]", 1, 2);
    usp_value *add = usp_assign_add(v, x);
    assert_value(add, "int32[2]", 2, 4);
    assert_value(usp_after(USP_LIST(add), x), "int32[2]", 1, 2);
    assert_ok(RUN(usp_group(graph, USP_LIST(add))));
    assert_value(usp_after(USP_LIST(add), v), "int32[2]", 5, 10);
    assert_fails(FETCH(usp_assign(v, I32(S(1), 1))), USP_EINVAL, "the value is int32[1]");
    assert_value(v, "int32[2]", 5, 10);
}

static void summaries(void **state)
{
    (void)state;
    usp_value *loss = usp_scalar_summary("loss", F64(USP_SCALAR, 0.5));
    assert_ok(FETCH(usp_merge_summaries(USP_LIST(loss))));
    assert_int_equal(((usp_string *)results->data)->size, 13);
    assert_memory_equal(((usp_string *)results->data)->data, "\n\v\n\4loss\x15\0\0\0?", 13);
    assert_fails(FETCH(usp_histogram_summary("w", F32(S(2), 1, NAN))), USP_EINVAL, "1 is NaN");
}

static void math(void **state)
{
    (void)state;
    usp_value *x = F32(S(3), 4, -1, NAN), *y = F64(S(2), 1, 4), *n = IN(USP_INT8, S(2), -128, 12);
    assert_value(usp_neg(x), "float32[3]", -4, 1, NAN);
    assert_value(usp_neg(n), "int8[2]", -128, -12);
    assert_value(usp_square(x), "float32[3]", 16, 1, NAN);
    assert_value(usp_square(n), "int8[2]", 0, -112);
    assert_value(usp_sqrt(x), "float32[3]", 2, NAN, NAN);
    assert_value(usp_exp(y), "float64[2]", 2.718281828459045, 54.598150033144236);
    assert_value(usp_log(y), "float64[2]", 0, 1.3862943611198906);
    assert_value(usp_maximum(x, F32(S(2, 1), 0, NAN)), "float32[2,3]", 4, 0, NAN, NAN, NAN, NAN);
    assert_value(usp_minimum(x, F32(S(2, 1), 0, NAN)), "float32[2,3]", 0, -1, NAN, NAN, NAN, NAN);
    assert_value(usp_maximum(n, usp_zeros_like(n)), "int8[2]", 0, 12);
    assert_value(usp_minimum(n, usp_zeros_like(n)), "int8[2]", -128, 0);
    assert_value(usp_stop_gradient(usp_zeros_like(x)), "float32[3]", 0, 0, 0);
    assert_refused(usp_sqrt(n), "takes float32 or float64");
    assert_refused(usp_neg(IN(USP_BOOL, S(1), 1)), "takes numbers");
    assert_refused(usp_zeros_like(input(STRINGS("a"))), "takes numbers or bool");
    assert_refused(usp_zeros_like(usp_group(graph, NOTHING)), "is not a tensor");
}

static void reductions(void **state)
{
    (void)state;
    usp_value *x = I32(S(2, 3, 2), 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12);
    assert_value(usp_reduce_sum(x, 0), "int32[3,2]", 8, 10, 12, 14, 16, 18);
    assert_value(usp_reduce_sum(x, 1), "int32[2,2]", 9, 12, 27, 30);
    assert_value(usp_reduce_sum(x, -1), "int32[2,3]", 3, 7, 11, 15, 19, 23);
    assert_value(usp_reduce_sum(x, USP_ALL_AXES), "int32[]", 78);
    assert_value(usp_reduce_mean(usp_cast(x, USP_FLOAT32), 1), "float32[2,2]", 3, 4, 9, 10);
    assert_value(usp_reduce_sum(F32(S(3), 1e8, 1, -1e8), 0), "float32[]", 1);
    assert_value(usp_reduce_sum(IN(USP_INT8, S(2), 127, 1), 0), "int8[]", -128);
    assert_value(usp_reduce_sum(EMPTY(USP_FLOAT32, 2, 0), 1), "float32[2]", 0, 0);
    assert_value(usp_reduce_mean(EMPTY(USP_FLOAT32, 0), 0), "float32[]", NAN);
    assert_empty(usp_reduce_sum(EMPTY(USP_FLOAT32, 2, 0), 0), "float32[0]");
    assert_value(usp_add_n(USP_LIST(usp_add_n(USP_LIST(I32(S(2), 1, 2))), I32(S(2), 3, 4))),
                 "int32[2]", 4, 6);
    assert_refused(usp_reduce_sum(x, 3), "has no axis 3");
    assert_refused(usp_reduce_mean(x, 0), "takes float32 or float64");

    double wide[2 * 601], sums[601];
    for (int i = 0; i < 601; i++)
        sums[i] = (wide[i] = i) + (wide[601 + i] = 2 * i);
    x = input(tensor_of(USP_FLOAT64, S(2, 601), wide, 2 * 601));
    assert_value(usp_reduce_mean(x, 1), "float64[2]", 300, 600);
    assert_ok(FETCH(usp_reduce_sum(x, 0)));
    check_tensor(results, "float64[601]", sums, 601, __FILE__, __LINE__);
}

static void transpose(void **state)
{
    (void)state;
    usp_value *x = I32(S(2, 3, 2), 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12);
    assert_value(usp_transpose(x, NULL), "int32[2,3,2]", 1, 7, 3, 9, 5, 11, 2, 8, 4, 10, 6, 12);
    assert_value(usp_transpose(x, (int[]){ 1, 0, -1 }), "int32[3,2,2]", 1, 2, 7, 8, 3, 4, 9, 10, 5,
                 6, 11, 12);
    assert_value(usp_transpose(I32(USP_SCALAR, 5), NULL), "int32[]", 5);
    assert_empty(usp_transpose(EMPTY(USP_INT8, 0, 3), NULL), "int8[3,0]");
    assert_refused(usp_transpose(x, (int[]){ 0, 1, 1 }), "axis 1 is repeated");
    assert_refused(usp_transpose(x, (int[]){ 0, 1, -4 }), "axis -4");
}

static void dropout(void **state)
{
    (void)state;
    enum { SIZE = 4001 };
    double threes[SIZE], want[SIZE];
    size_t kept = 0;
    for (size_t i = 0; i < SIZE; i++) { /* a saved job resumes only while this holds */
        uint32_t draw = (uint32_t)(usp_random(usp_random_key(9, 5), i / 2) >> i % 2 * 32);
        threes[i] = 3;
        want[i] = draw < 1U << 30 ? 0 : 4;
        kept += want[i] != 0;
    }
    assert_in_range(kept, 2900, 3100);
    usp_value *x = input(tensor_of(USP_FLOAT32, S(SIZE), threes, SIZE));
    usp_value *rate = F32(USP_SCALAR, 0.25), *step = I32(USP_SCALAR, 5);
    assert_ok(FETCH(usp_dropout(x, rate, 9, step),
                    usp_dropout(usp_cast(x, USP_FLOAT64), rate, 9, step),
                    usp_dropout(x, rate, 9, I32(USP_SCALAR, 6)), usp_dropout(x, rate, 10, step)));
    check_tensor(&results[0], "float32[4001]", want, SIZE, __FILE__, __LINE__);
    check_tensor(&results[1], "float64[4001]", want, SIZE, __FILE__, __LINE__);
    assert_memory_not_equal(results[0].data, results[2].data, SIZE * sizeof(float));
    assert_memory_not_equal(results[0].data, results[3].data, SIZE * sizeof(float));

    x = F32(S(2), 7, INFINITY);
    assert_value(usp_dropout(x, F64(USP_SCALAR, 0), 9, step), "float32[2]", 7, INFINITY);
    assert_value(usp_dropout(x, F64(USP_SCALAR, 1), 9, step), "float32[2]", 0, 0);
    assert_fails(FETCH(usp_dropout(x, F64(USP_SCALAR, 1.5), 9, step)), USP_EINVAL, "the rate 1.5");
    assert_refused(usp_dropout(x, x, 9, step), "a float scalar as the rate");
    assert_refused(usp_dropout(x, rate, 9, rate), "as the step");
}

/* With weights of 0, each sigmoid is a half and each candidate state 0. test_nn.c has the rest. */
static void fused_layers(void **state)
{
    (void)state;
    usp_value *zeros = F32(S(4, 1), 0, 0, 0, 0), *bias = usp_reshape(zeros, S(4));
    usp_value *x = F32(S(1, 2, 1), 5, 6), *start = F32(S(1, 1), 8);
    usp_rnn_inputs in = { x, zeros, zeros, bias, bias, .c = start };
    assert_value(usp_lstm(&in).c, "float32[1,1]", 2);
    zeros = usp_slice(zeros, 0, 0, 3);
    bias = usp_slice(bias, 0, 0, 3);
    in = (usp_rnn_inputs){ x, zeros, zeros, bias, bias, .h = start };
    assert_value(usp_gru(&in).y, "float32[1,2,1]", 4, 2);
    assert_value(usp_softmax_cross_entropy(bias, I32(USP_SCALAR, 1)).sum, "float32[]", log(3));
}

static void every_row_is_tested(void **state)
{
    (void)state;
    assert_rows_tested(false);
}

#define EACH_OP                                                                                 \
    graph_test(arithmetic), graph_test(broadcasting_matches_indexing), graph_test(activations), \
        graph_test(matmul), graph_test(comparisons_and_select), graph_test(cast),               \
        graph_test(gather), graph_test(slices_and_joins), graph_test(reshape),                  \
        graph_test(variables_and_order), graph_test(math), graph_test(reductions),              \
        graph_test(transpose), graph_test(dropout), graph_test(summaries),                      \
        graph_test(fused_layers)

int main(void)
{
    const struct CMUnitTest constants[] = { EACH_OP };
    const struct CMUnitTest placeholders[] = { EACH_OP, cmocka_unit_test(every_row_is_tested) };
    int failed = cmocka_run_group_tests(constants, NULL, NULL);
    unknown_sizes = true;
    return failed + cmocka_run_group_tests(placeholders, NULL, NULL);
}
