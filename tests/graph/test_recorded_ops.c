/* The ordinary ops against TensorFlow 1.14, whose values record_ops.py wrote. Each test runs with
 * constants, and again with placeholders of which building knows nothing. */
#include <stdio.h>
#include <unspool/assertions.h>
#include <unspool/gradients.h>

#include "ops/family.h"
#include "tests/graph/recorded.h"

#define S USP_SHAPE
#define ALL USP_ALL_AXES
#define REAL(number) usp_scalar(graph, USP_FLOAT64, number)
#define SINGLE(number) usp_scalar(graph, USP_FLOAT32, number)

typedef usp_value *along(usp_value *x, int axis);

static bool unknown_sizes;

static usp_value *in(const char *name)
{
    return unknown_sizes ? recorded_input(name) : recorded_constant(name);
}

static usp_value *whole(int number)
{
    const usp_tensor *tensor = TENSOR(USP_INT32, USP_SCALAR, number);
    return unknown_sizes ? feed(usp_placeholder(graph, NULL, USP_INT32, USP_SCALAR), tensor)
                         : usp_constant(graph, tensor);
}

/* It lasts until the next call. */
static const char *named(const char *front, const char *back)
{
    static char name[100];
    snprintf(name, sizeof name, "%s%s", front, back);
    return name;
}

static void with_gradient(usp_value *y, usp_value *x, const char *name)
{
    char of_gradient[128];
    usp_value *dx = NULL;
    usp_gradients(usp_add(usp_mul(y, y), y), USP_LIST(x), &dx);
    snprintf(of_gradient, sizeof of_gradient, "%s/dx", name);
    assert_recorded(y, name);
    assert_recorded(dx, of_gradient);
}

#define PLAIN(op, x) assert_recorded(usp_##op(x), #op)
#define OF_CUBE(op) with_gradient(usp_##op(cube), cube, #op " of cube")

static void element_wise(void **state)
{
    (void)state;
    usp_value *edges = in("edges"), *cube = in("cube"), *grid = in("grid"), *flags = in("flags");
    PLAIN(abs, edges);
    PLAIN(floor, usp_slice(edges, 0, 1, 7));
    PLAIN(ceil, usp_slice(edges, 0, 1, 7));
    PLAIN(round, usp_slice(edges, 0, 1, 7));
    PLAIN(reciprocal, edges);
    PLAIN(log1p, edges);
    PLAIN(expm1, edges);
    PLAIN(softplus, edges);
    PLAIN(is_nan, edges);
    PLAIN(is_inf, edges);
    PLAIN(is_finite, edges);
    PLAIN(rsqrt, cube);
    OF_CUBE(abs);
    OF_CUBE(sign);
    OF_CUBE(sin);
    OF_CUBE(cos);
    OF_CUBE(softplus);
    OF_CUBE(expm1);
    assert_recorded(usp_abs(grid), "abs of grid");
    assert_recorded(usp_sign(grid), "sign of grid");

    usp_value *base = in("base"), *exponent = in("exponent"), *reals = in("reals");
    with_gradient(usp_pow(base, exponent), base, "pow");
    with_gradient(usp_pow(base, exponent), exponent, "pow by exponent");
    assert_recorded(usp_mod(grid, in("divisors")), "mod");
    assert_recorded(usp_floor_div(grid, in("divisors")), "floor_div");
    assert_recorded_failure(usp_mod(grid, grid), "mod by 0", "element 4 of the integer divisor");
    with_gradient(usp_mod(cube, reals), reals, "mod of cube");
    assert_recorded(usp_floor_div(cube, reals), "floor_div of cube");
    with_gradient(usp_clip_by_value(reals, REAL(-0.75), REAL(1)), reals, "clip");
    assert_recorded(usp_clip_by_value(grid, whole(2), whole(1)), "crossed clip");
    with_gradient(usp_add_n(USP_LIST(cube, usp_abs(cube), cube)), cube, "add_n");

    PLAIN(logical_not, flags);
    assert_recorded(usp_logical_and(flags, usp_at(flags, 0, 1)), "logical_and");
    assert_recorded(usp_logical_or(flags, usp_at(flags, 0, 1)), "logical_or");
    assert_recorded(usp_logical_xor(flags, usp_at(flags, 0, 1)), "logical_xor");
}

static void reduction(along *reduce, const char *name)
{
    usp_value *cube = in("cube");
    with_gradient(reduce(cube, 0), cube, named(name, " 0"));
    with_gradient(reduce(cube, 1), cube, named(name, " 1"));
    with_gradient(reduce(cube, -1), cube, named(name, " -1"));
    with_gradient(reduce(cube, ALL), cube, named(name, " None"));
    assert_recorded(reduce(in("none"), 1), named(name, " of none"));
}

#define OF_GRID(op) assert_recorded(usp_##op(in("grid"), 1), #op " of grid")

static void reductions(void **state)
{
    (void)state;
    reduction(usp_reduce_max, "reduce_max");
    reduction(usp_reduce_min, "reduce_min");
    reduction(usp_reduce_prod, "reduce_prod");
    reduction(usp_reduce_logsumexp, "reduce_logsumexp");
    usp_value *cube = in("cube"), *ties = in("ties");
    with_gradient(usp_softmax(cube, 1), cube, "softmax");
    with_gradient(usp_log_softmax(cube, 1), cube, "log_softmax");
    with_gradient(usp_cumsum(cube, 1), cube, "cumsum");
    OF_GRID(reduce_max);
    OF_GRID(reduce_min);
    OF_GRID(reduce_prod);
    OF_GRID(argmax);
    OF_GRID(argmin);
    OF_GRID(cumsum);
    assert_recorded(usp_argmax(cube, 1), "argmax");
    assert_recorded(usp_argmin(cube, 0), "argmin");
    assert_recorded_failure(usp_argmax(in("none"), 1), "argmax of none",
                            "of float32[2,0] is empty");
    assert_recorded(usp_reduce_all(in("flags"), 0), "reduce_all");
    assert_recorded(usp_reduce_any(in("flags"), 0), "reduce_any");
    with_gradient(usp_reduce_max(ties, 1), ties, "tied reduce_max");
    with_gradient(usp_reduce_prod(ties, 1), ties, "reduce_prod with zeros");
    assert_recorded(usp_reduce_logsumexp(in("far"), 1), "far reduce_logsumexp");
}

static void arrays(void **state)
{
    (void)state;
    usp_value *words = in("words"), *cube = in("cube"), *grid = in("grid"), *parts[3];
    assert_recorded(usp_expand_dims(words, -2), "expand_dims");
    assert_recorded(usp_squeeze(usp_slice(words, 0, 0, 1), 0), "squeeze");
    assert_recorded(usp_stack(USP_LIST(words, usp_reverse(words, 0)), -1), "stack");
    usp_unstack(cube, 1, 3, parts);
    assert_recorded(parts[0], "unstack/0");
    assert_recorded(parts[1], "unstack/1");
    assert_recorded(parts[2], "unstack/2");
    assert_recorded(usp_tile(words, 1, whole(2)), "tile");
    assert_recorded(usp_tile(cube, 1, whole(0)), "tile of nothing");
    assert_recorded(usp_pad(cube, 1, 1, 2), "pad");
    assert_recorded(usp_pad(words, -1, 0, 1), "pad of words");
    assert_recorded(usp_slice_from(cube, 1, whole(1), whole(2)), "slice");
    assert_recorded(usp_reverse(cube, 1), "reverse");
    assert_recorded(usp_reverse_sequence(cube, in("lengths"), 1, 0), "reverse_sequence");
    assert_recorded(usp_reverse_sequence(cube, in("columns"), 1, 2), "time-major reverse_sequence");
    assert_recorded_failure(usp_reverse_sequence(grid, usp_add(in("lengths"), whole(1)), 1, 0),
                            "long reverse_sequence", "length 4 (element 0) is not in 0 to 3");
    assert_recorded(usp_one_hot(grid, 4, USP_FLOAT32), "one_hot");
    assert_recorded(usp_sequence_mask(grid, whole(3)), "sequence_mask");
    assert_recorded(usp_sequence_mask(usp_cast(grid, USP_INT64), whole(3)), "sequence_mask");
}

static void sizes(void **state)
{
    (void)state;
    usp_value *grid = in("grid"), *lengths = usp_stack(USP_LIST(whole(3), whole(2)), 0);
    assert_recorded(usp_shape_of(in("cube")), "shape");
    assert_recorded(usp_size_of(in("cube"), ALL), "size");
    assert_recorded(usp_ones_like(in("flags")), "ones_like");
    usp_value *text = usp_squeeze(usp_constant(graph, STRINGS("x")), ALL);
    assert_recorded(usp_fill(lengths, text), "fill");
    assert_recorded(usp_zeros(lengths, USP_INT16), "zeros");
    assert_recorded(usp_broadcast_to(usp_expand_dims(grid, 1), usp_sizes(graph, S(2, 2, 2, 3))),
                    "broadcast_to");
    assert_recorded_failure(usp_broadcast_to(grid, lengths), "broadcast_to fewer",
                            "int32[2,3] does not broadcast to int32[3,2]");
    assert_recorded(usp_reshape_to(grid, lengths), "reshape");
    assert_recorded(usp_reshape_to(grid, usp_stack(USP_LIST(whole(-1), whole(2)), 0)), "reshape");
    assert_recorded(usp_range(whole(7), whole(-2), whole(-3)), "range");
    assert_recorded(usp_range(SINGLE(0), SINGLE(0.3), SINGLE(0.1)), "real range");
    assert_recorded_failure(usp_range(whole(3), whole(1), whole(1)), "backward range",
                            "steps of 1 do not lead from 3 to 1");
    assert_recorded_failure(usp_range(whole(1), whole(3), whole(0)), "still range", "steps of 0");
}

static void matrices_and_images(void **state)
{
    (void)state;
    usp_value *cube = in("cube"), *image = in("image");
    PLAIN(matrix_diag, in("grid"));
    assert_recorded(usp_matrix_diag(in("none")), "matrix_diag of none");
    assert_recorded_failure(usp_matrix_diag(REAL(1)), "matrix_diag of a scalar", "not float64[]");
    with_gradient(usp_matrix_diag(usp_at(cube, 0, 0)), cube, "matrix_diag of a plane");
    usp_value *products = usp_batch_matmul(cube, false, cube, true);
    with_gradient(products, cube, "batch_matmul");
    PLAIN(matrix_diag_part, products);

    with_gradient(usp_central_crop(image, 0.5), image, "central_crop");
    assert_recorded(usp_central_crop(usp_stack(USP_LIST(image, usp_neg(image)), 0), 0.2),
                    "central_crop of a batch");
    assert_recorded_failure(usp_central_crop(image, 0), "central_crop of 0", "the fraction 0 ");
    assert_recorded_failure(usp_central_crop(image, 1.5), "central_crop of 1.5", "fraction 1.5");
    usp_value *tall = usp_placeholder(graph, NULL, USP_UINT8, S(100, 37, 1));
    const int64_t *kept = recorded("central_crop sizes")->data;
    for (int n = 1; n <= 100; n++, kept += 2)
        assert_memory_equal(usp_central_crop(tall, n / 100.0)->type.shape, kept, 2 * sizeof *kept);
}

static void segments(void **state)
{
    (void)state;
    usp_value *cube = in("cube"), *grid = in("grid"), *ids = in("ids");
    with_gradient(usp_unsorted_segment_sum(cube, ids, whole(4)), cube, "unsorted_segment_sum");
    assert_recorded(usp_unsorted_segment_sum(grid, ids, whole(3)), "unsorted_segment_sum of grid");
    assert_recorded(usp_unsorted_segment_sum(grid, whole(1), whole(2)),
                    "unsorted_segment_sum by one id");
    assert_recorded(usp_unsorted_segment_sum(in("large"), usp_zeros_like(in("large")), whole(1)),
                    "wrapped unsorted_segment_sum");
    assert_recorded_failure(usp_unsorted_segment_sum(grid, ids, whole(2)), "too few segments",
                            "id 2 (element 0) is not below the 2 segments");
    assert_recorded_failure(usp_unsorted_segment_sum(grid, usp_at(ids, 0, 0), whole(3)),
                            "ids of another shape", "int32[2,3] and int64[3]");
}

static void strings(void **state)
{
    (void)state;
    usp_value *plain = in("plain"), *raw = in("raw");
    assert_recorded(usp_encode_base64(plain, false), "encode_base64");
    assert_recorded(usp_encode_base64(plain, true), "padded encode_base64");
    assert_recorded(usp_decode_base64(in("encode_base64")), "plain");
    assert_recorded(usp_decode_base64(in("padded encode_base64")), "plain");
    PLAIN(decode_base64, in("digits"));
    for (int i = 0; i < recorded("bad digits")->shape[0]; i++) {
        char index[16];
        snprintf(index, sizeof index, "%d", i);
        assert_recorded_failure(usp_decode_base64(usp_at(in("bad digits"), 0, i)),
                                named("bad digits ", index), "element 0 is not ");
    }

    for (usp_dtype dtype = USP_FLOAT32; dtype <= USP_INT64; dtype++)
        for (int little = 0; little < 2; little++) {
            const char *name = named(little ? "little " : "big ", usp_dtype_name(dtype));
            assert_recorded(usp_decode_raw(raw, dtype, little), name);
            assert_memory_equal(results->data, recorded(name)->data, usp_tensor_bytes(results));
        }
    assert_recorded(usp_decode_raw(usp_constant(graph, STRINGS("", "")), USP_INT16, true),
                    "decode_raw of empty strings");
    assert_recorded_failure(usp_decode_raw(plain, USP_UINT8, true), "ragged decode_raw",
                            "element 1 has 1 bytes, but the first has 0");
    assert_recorded_failure(usp_decode_raw(usp_at(plain, 0, 3), USP_INT16, true), "odd decode_raw",
                            "3 bytes are not a whole number of int16");
}

static void assert_verdict(usp_value *check, const char *name, int probe)
{
    if (number_at(recorded(name), (size_t)probe))
        assert_ok(RUN(check));
    else
        assert_fails(RUN(check), USP_EINVAL, name);
}

#define VERDICT(check, ...) assert_verdict(usp_##check(__VA_ARGS__, NULL), #check, i)

static void assertions(void **state)
{
    (void)state;
    for (int i = 0; i < recorded("probes")->shape[0]; i++) {
        usp_value *x = usp_at(in("probes"), 0, i), *zero = SINGLE(0);
        VERDICT(assert_negative, x);
        VERDICT(assert_non_positive, x);
        VERDICT(assert_positive, x);
        VERDICT(assert_non_negative, x);
        VERDICT(assert_equal, x, zero);
        VERDICT(assert_none_equal, x, zero);
        VERDICT(assert_less, x, zero);
        VERDICT(assert_less_equal, x, zero);
        VERDICT(assert_greater, x, zero);
        VERDICT(assert_greater_equal, x, zero);
        assert_int_equal(RUN(usp_assert(usp_less(x, zero), NULL)), i ? USP_EINVAL : USP_OK);
    }
    assert_recorded_failure(usp_assert_type(usp_named("x", in("grid")), USP_FLOAT32, "bad"),
                            "assert_type", "bad: 'x' must be float32, but is int32[");
}

static void every_row_is_tested(void **state)
{
    (void)state;
    for (const usp_op *const *family = recorded_families; *family; family++)
        assert_family_tested(*family);
}

#define EACH_OP                                                                              \
    graph_test(element_wise), graph_test(reductions), graph_test(arrays), graph_test(sizes), \
        graph_test(matrices_and_images), graph_test(segments), graph_test(strings),          \
        graph_test(assertions)

int main(void)
{
    const struct CMUnitTest constants[] = { EACH_OP };
    const struct CMUnitTest placeholders[] = { EACH_OP, cmocka_unit_test(every_row_is_tested) };
    recorded_load("tests/graph/ops.json");
    int failed = cmocka_run_group_tests(constants, NULL, NULL);
    unknown_sizes = true;
    return failed + cmocka_run_group_tests(placeholders, NULL, NULL);
}
