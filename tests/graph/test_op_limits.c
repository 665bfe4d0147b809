/* What TensorFlow cannot answer for in test_recorded_ops.c: tails, static shapes, sizes past the
 * kernels' buffers, the text of errors, and bad input. */
#include <math.h>
#include <unspool/assertions.h>
#include <unspool/control.h>
#include <unspool/gradients.h>
#include <unspool/handles.h>

#include "tests/graph/fixture.h"

#define S USP_SHAPE
#define ALL USP_ALL_AXES
#define HUGE_SIZE (INT64_C(1) << 40)
#define F32(shape, ...) usp_constant(graph, TENSOR(USP_FLOAT32, shape, __VA_ARGS__))
#define F64(shape, ...) usp_constant(graph, TENSOR(USP_FLOAT64, shape, __VA_ARGS__))
#define I32(shape, ...) usp_constant(graph, TENSOR(USP_INT32, shape, __VA_ARGS__))
#define WHOLE(number) usp_scalar(graph, USP_INT64, (double)(number))
#define LATE(number) usp_after(NOTHING, WHOLE(number)) /* building does not know it */
#define assert_run_fails(value, text) assert_fails(RUN(value), USP_EINVAL, text)

static usp_value *gradient(usp_value *y, usp_value *x)
{
    usp_gradients(y, USP_LIST(x), &x);
    return x;
}

static void tails_keep_their_precision(void **state)
{
    (void)state;
    usp_value *x = F64(S(5), -700, -40, 0, 30, 800), *tiny = F64(S(2), 1e-300, -1e-10);
    assert_value(usp_softplus(x), "float64[5]", exp(-700), exp(-40), log(2), 30 + exp(-30), 800);
    assert_value(gradient(usp_softplus(x), x), "float64[5]", exp(-700), exp(-40), 0.5, 1 - exp(-30),
                 1);
    assert_value(usp_softplus(F32(S(2), -80, 100)), "float32[2]", exp(-80), 100);
    assert_value(usp_log1p(tiny), "float64[2]", 1e-300, -1e-10 - 5e-21);
    assert_value(usp_expm1(tiny), "float64[2]", 1e-300, -1e-10 + 5e-21);
    assert_value(gradient(usp_expm1(x), x), "float64[5]", exp(-700), exp(-40), 1, exp(30),
                 INFINITY);

    usp_value *logits = F64(S(3, 2), -50, 0, 1e300, 1e300, -INFINITY, 7);
    assert_value(usp_reduce_logsumexp(logits, 1), "float64[3]", exp(-50), 1e300, 7);
    assert_value(usp_log_softmax(logits, 1), "float64[3,2]", -50, -exp(-50), -log(2), -log(2),
                 -INFINITY, 0);
    assert_value(usp_softmax(logits, 1), "float64[3,2]", exp(-50), 1, 0.5, 0.5, 0, 1);
    assert_value(gradient(usp_reduce_logsumexp(logits, 1), logits), "float64[3,2]", exp(-50), 1,
                 0.5, 0.5, 0, 1);
    assert_value(usp_floor(F32(S(2), -INFINITY, -0x1p40)), "float32[2]", -INFINITY, -0x1p40);
    usp_value *zero = F64(S(1), 0);
    assert_value(gradient(usp_pow(zero, F64(S(1), 0)), zero), "float64[1]", 0);
}

static void nan_is_never_lost(void **state)
{
    (void)state;
    usp_value *x = F32(S(3, 3), NAN, 1, 2, 1, NAN, NAN, INFINITY, 1, NAN);
    assert_value(usp_reduce_max(x, 1), "float32[3]", NAN, NAN, NAN);
    assert_value(usp_reduce_min(x, 1), "float32[3]", NAN, NAN, NAN);
    assert_value(usp_reduce_logsumexp(x, 1), "float32[3]", NAN, NAN, NAN);
    assert_value(usp_argmax(x, 1), "int64[3]", 0, 1, 2);
    assert_value(usp_argmin(x, 1), "int64[3]", 0, 1, 2);
    usp_value *row = usp_at(x, 0, 0), *half = F32(S(1), 1.5);
    assert_value(usp_softmax(row, 0), "float32[3]", NAN, NAN, NAN);
    assert_value(usp_sign(row), "float32[3]", NAN, 1, 1);
    assert_value(usp_clip_by_value(row, usp_neg(half), half), "float32[3]", NAN, 1, 1.5);
}

static void integers_wrap(void **state)
{
    (void)state;
    usp_value *least = WHOLE(INT64_MIN), *step = WHOLE(INT64_C(1) << 62);
    assert_value(usp_abs(least), "int64[]", -0x1p63);
    assert_value(usp_floor_div(least, WHOLE(-1)), "int64[]", -0x1p63);
    assert_value(usp_mod(least, WHOLE(-1)), "int64[]", 0);
    assert_value(usp_range(least, step, step), "int64[3]", -0x1p63, -0x1p62, 0);
    assert_value(usp_range(step, least, least), "int64[2]", 0x1p62, -0x1p62);
    usp_value *bytes = usp_constant(graph, TENSOR(USP_INT8, S(2), 127, 2));
    assert_value(usp_reduce_prod(bytes, 0), "int8[]", -2);
    assert_value(usp_cumsum(bytes, 0), "int8[2]", 127, -127);
    assert_value(usp_reduce_max(usp_slice(bytes, 0, 0, 0), 0), "int8[]", -128);
    assert_value(usp_abs(usp_cast(usp_neg(bytes), USP_UINT8)), "uint8[2]", 129, 254);
}

static void building_knows_the_sizes_that_it_can(void **state)
{
    (void)state;
    usp_value *x = usp_placeholder(graph, "x", USP_FLOAT32, S(USP_ANY, 3));
    usp_value *rows = usp_size_of(x, 0), *columns = usp_size_of(x, -1);
    usp_value *state_sizes = usp_stack(USP_LIST(rows, usp_scalar(graph, USP_INT32, 5)), 0);
    assert_value(columns, "int32[]", 3); /* with x unfed */
    assert_string_equal(type_of(usp_zeros(state_sizes, USP_FLOAT32)), "float32[?,5]");
    assert_string_equal(type_of(usp_ones(usp_shape_of(x), USP_INT8)), "int8[?,3]");
    assert_string_equal(type_of(usp_tile(x, 1, columns)), "float32[?,9]");
    assert_string_equal(type_of(usp_sequence_mask(rows, columns)), "bool[3]");
    assert_string_equal(type_of(usp_slice_from(x, 0, rows, columns)), "float32[3,3]");
    assert_string_equal(type_of(usp_unsorted_segment_sum(x, rows, columns)), "float32[3,?,3]");
    assert_string_equal(type_of(usp_reshape_to(I32(S(2), 1, 2), usp_sizes(graph, S(-1, 1)))),
                        "int32[2,1]");
    assert_value(usp_ones(usp_sizes(graph, USP_SCALAR), USP_INT8), "int8[]", 1);

    usp_value *ones = usp_ones(state_sizes, USP_INT8);
    feed(x, TENSOR(USP_FLOAT32, S(1, 3), 1, 2, 3));
    assert_value(ones, "int8[1,5]", 1, 1, 1, 1, 1);
    feed(x, tensor_of(USP_FLOAT32, S(0, 3), NULL, 0));
    assert_empty(ones, "int8[0,5]");
}

static void a_fed_constant_cannot_change_a_static_shape(void **state)
{
    (void)state;
    usp_value *two = WHOLE(2), *zero = WHOLE(0), *x = F32(S(2), 1, 2);
    usp_value *sizes = usp_stack(USP_LIST(two), 0), *part = usp_slice_from(x, 0, zero, WHOLE(2));
    usp_value *all[] = { usp_zeros(sizes, USP_INT8),
                         usp_tile(x, 0, two),
                         usp_zeros(usp_stack(USP_LIST(LATE(1), two), 0), USP_INT8),
                         usp_range(WHOLE(0), two, WHOLE(1)),
                         usp_unsorted_segment_sum(x, WHOLE(0), two),
                         usp_slice_from(F32(S(3), 1, 2, 3), 0, WHOLE(0), two) };
    usp_value *reshaped = usp_reshape_to(x, sizes), *dx = gradient(part, x);
    for (size_t i = 0; i < sizeof all / sizeof(usp_value *); i++) {
        feed(two, TENSOR(USP_INT64, USP_SCALAR, 3));
        assert_run_fails(all[i], "the result's shape is not the one that was built");
        feed(two, TENSOR(USP_INT64, USP_SCALAR, 2));
        assert_ok(FETCH(all[i]));
    }
    feed(two, TENSOR(USP_INT64, USP_SCALAR, 3));
    feed(zero, TENSOR(USP_INT64, USP_SCALAR, 1));
    assert_run_fails(reshaped, "element counts differ");
    assert_run_fails(part, "start 1 and size 2 do not fit axis 0 of float32[2]");
    assert_run_fails(dx, "start 1 and size 2 do not fit");
}

static void bad_sizes_are_errors(void **state)
{
    (void)state;
    usp_value *x = F32(S(2, 2), 1, 2, 3, 4), *big = LATE(HUGE_SIZE), *parts[3];
    assert_run_fails(usp_zeros(usp_stack(USP_LIST(big, big), 0), USP_INT8), "too large");
    assert_run_fails(usp_zeros(usp_stack(USP_LIST(LATE(-1)), 0), USP_INT8), "size 0 is -1");
    assert_run_fails(usp_reshape_to(x, usp_stack(USP_LIST(LATE(-1), LATE(-1)), 0)), "worked out");
    assert_run_fails(usp_tile(x, 0, LATE(INT64_C(1) << 62)), "is too large");
    assert_run_fails(usp_tile(x, 0, LATE(-2)), "the count is -2");
    assert_run_fails(usp_slice_from(x, 0, big, WHOLE(0)), "start 1099511627776 and size 0");
    assert_run_fails(usp_slice_from(x, 0, LATE(-1), WHOLE(1)), "the start is -1");
    assert_run_fails(usp_unsorted_segment_sum(x, WHOLE(0), LATE(-1)), "segments is -1");
    assert_run_fails(usp_range(WHOLE(INT64_MIN), big, WHOLE(1)), "are too many");
    assert_run_fails(usp_range(F64(USP_SCALAR, 0), F64(USP_SCALAR, NAN), F64(USP_SCALAR, 1)),
                     "nan");
    assert_run_fails(usp_reverse_sequence(x, I32(S(2), 1, -1), 1, 0), "length -1 (element 1)");
    assert_run_fails(usp_squeeze(usp_tile(x, 0, LATE(1)), 0), "axis 0 of float32[2,2] is not 1");

    assert_refused(usp_pad(x, 0, INT64_MAX, 1), "cannot add");
    assert_refused(usp_pad(x, 0, 0, -1), "cannot add 0 and -1 entries to float32[2,2]");
    assert_refused(usp_one_hot(big, -1, USP_INT8), "the depth is -1");
    assert_refused(usp_one_hot(big, INT64_MAX, USP_INT8), "too large");
    assert_refused(usp_matrix_diag(usp_placeholder(graph, NULL, USP_INT8, S(HUGE_SIZE))),
                   "too large");
    assert_refused(usp_zeros(usp_range(big, big, big), USP_INT8), "sizes whose count is known");
    assert_refused(usp_squeeze(usp_tile(x, 0, big), ALL), "name the axis");
    assert_refused(usp_stack(USP_LIST(x, usp_at(x, 0, 0)), 0), "float32[2,2] and float32[2]");
    assert_refused(usp_add_n(USP_LIST(x, usp_slice(x, 0, 0, 1))), "add_n: parts differ");
    usp_unstack(x, 0, 3, parts);
    assert_refused(parts[2], "axis 0 of float32[2,2] is not 3");
    assert_refused(
        usp_batch_matmul(usp_stack(USP_LIST(x, x), 0), false, usp_expand_dims(x, 0), false),
        "the batches differ");
    assert_refused(usp_matrix_diag_part(usp_slice(x, 0, 0, 1)), "square matrices");
    usp_value *deep = usp_reshape(x, S(1, 1, 1, 1, 1, 1, 2, 2));
    assert_refused(usp_matrix_diag(deep), "can have no more axes");
    assert_refused(usp_stack(USP_LIST(deep), 0), "can have no more axes");
}

static void bad_axes_and_dtypes_are_refused(void **state)
{
    (void)state;
    usp_value *(*const along[])(usp_value *, int) = {
        usp_reduce_max,       usp_reduce_prod, usp_argmin,  usp_cumsum,      usp_softmax,
        usp_reduce_logsumexp, usp_reverse,     usp_squeeze, usp_expand_dims, usp_size_of,
    };
    usp_value *x = F32(S(1), 1), *n = WHOLE(1), *words = usp_constant(graph, STRINGS("a"));
    for (size_t i = 0; i < sizeof along / sizeof *along; i++) {
        assert_refused(along[i](x, 2), "axis 2");
        assert_refused(along[i](x, -3), "axis -3");
        assert_null(along[i](NULL, 0));
    }
    assert_refused(usp_cumsum(x, ALL), "takes one axis");
    assert_refused(usp_tile(x, ALL, n), "takes one axis");
    assert_refused(usp_reverse_sequence(x, I32(S(1), 1), 0, -1), "both time and batch");
    assert_refused(usp_reduce_max(words, 0), "takes numbers, not string[1]");
    assert_refused(usp_reduce_all(x, 0), "takes bool");
    assert_refused(usp_logical_or(usp_less(x, x), x), "takes bool, not float32[1]");
    assert_refused(usp_pow(n, n), "float32 or float64");
    assert_refused(usp_softmax(n, ALL), "float32 or float64");
    assert_refused(usp_is_nan(n), "is_nan: takes float32 or float64");
    assert_refused(usp_tile(x, 0, x), "an int32 or int64 scalar as the count");
    assert_refused(usp_fill(I32(S(1), 1), x), "fill: takes a scalar");
    assert_refused(usp_range(n, n, I32(USP_SCALAR, 1)), "dtypes differ");
    assert_refused(usp_sequence_mask(x, n), "sequence_mask: takes int32 or int64 lengths");
    assert_refused(usp_one_hot(n, 2, USP_STRING), "not string");
    assert_refused(usp_unsorted_segment_sum(words, n, n), "takes numbers");
    assert_refused(usp_central_crop(x, 1), "[height, width, depth]");
    assert_refused(usp_central_crop(x, NAN), "the fraction nan");
    assert_refused(usp_decode_base64(x), "takes strings");
    assert_refused(usp_decode_raw(words, USP_BOOL, true), "makes numbers, not bool");
    assert_refused(usp_assert_positive(words, NULL), "assert_positive: takes numbers");
    assert_refused(usp_assert(x, NULL), "a bool condition");
}

/* None may walk the huge axis. */
static void empty_tensors_take_no_time(void **state)
{
    (void)state;
    usp_value *x = usp_zeros(usp_sizes(graph, S(HUGE_SIZE, 0, 2)), USP_FLOAT32), *parts[2];
    usp_unstack(x, 2, 2, parts);
    usp_value *all[] = {
        usp_reverse(x, 1),
        usp_tile(x, 1, WHOLE(HUGE_SIZE)),
        usp_pad(x, 2, 1, 1),
        parts[1],
        usp_stack(USP_LIST(x, x), 1),
        usp_cumsum(x, 1),
        usp_softmax(x, 2),
        usp_reduce_prod(x, 2),
        usp_matrix_diag(parts[0]),
        usp_batch_matmul(x, false, x, true),
        usp_central_crop(x, 0.5),
        usp_unsorted_segment_sum(x, WHOLE(0), WHOLE(1)),
        usp_add_n(USP_LIST(x)),
    };
    for (size_t i = 0; i < sizeof all / sizeof(usp_value *); i++) {
        assert_ok(FETCH(gradient(all[i], x), all[i]));
        assert_int_equal(usp_tensor_count(&results[0]) + usp_tensor_count(&results[1]), 0);
    }
    assert_run_fails(usp_shape_of(x), "int32 cannot hold the size 1099511627776");
}

static void a_gradient_of_the_wrong_size_fails_the_run(void **state)
{
    (void)state;
    usp_value *x = feed(usp_placeholder(graph, "x", USP_FLOAT32, S(USP_ANY, USP_ANY, USP_ANY)),
                        TENSOR(USP_FLOAT32, S(2, 1, 1), 1, 2));
    usp_value *ys[] = { usp_tile(x, 0, LATE(2)), usp_slice_from(x, 0, WHOLE(0), LATE(1)),
                        usp_central_crop(x, 0.5) };
    for (size_t i = 0; i < sizeof ys / sizeof(usp_value *); i++) {
        usp_value *d[2];
        usp_gradients(ys[i], USP_LIST(x, ys[i]), d);
        feed(d[1], TENSOR(USP_FLOAT32, S(3, 1, 1), 1, 2, 3));
        assert_run_fails(d[0], "float32[2,1,1]");
    }
}

static usp_value *waves(usp_shape shape, double count)
{
    usp_value *steps = usp_range(F32(USP_SCALAR, 0), F32(USP_SCALAR, count), F32(USP_SCALAR, 1));
    return usp_reshape(usp_sin(steps), shape);
}

static void large_inputs_match_their_parts(void **state)
{
    (void)state;
    usp_value *a = waves(S(3, 67, 35), 3 * 67 * 35), *b = waves(S(3, 35, 41), 3 * 35 * 41),
              *each[3];
    for (int i = 0; i < 3; i++)
        each[i] = usp_matmul(usp_at(a, 0, i), usp_at(b, 0, i));
    assert_ok(RUN(usp_assert_equal(usp_batch_matmul(a, false, b, false),
                                   usp_stack((usp_list){ each, 3 }, 0), NULL)));

    usp_value *x = waves(S(7, 50, 101), 7 * 50 * 101), *powers = usp_exp(x);
    usp_value *plain = usp_div(powers, usp_expand_dims(usp_reduce_sum(powers, 1), 1));
    usp_value *gap = usp_abs(usp_sub(usp_softmax(x, 1), plain));
    assert_ok(RUN(usp_assert_less(gap, F32(S(1), 1e-7), NULL)));
}

static void base64_takes_any_length(void **state)
{
    (void)state;
    static char bytes[1540];
    test_rng rng = { .seed = 1 };
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)rng_below(&rng, 256);
    usp_string string = { 0 };
    usp_tensor tensor = { .dtype = USP_STRING, .data = &string };
    usp_value *x = feed(usp_placeholder(graph, NULL, USP_STRING, USP_SCALAR), &tensor);
    for (int pad = 0; pad < 2; pad++) {
        usp_value *text = usp_encode_base64(x, pad), *same = usp_equal(usp_decode_base64(text), x);
        for (size_t size = 0; size <= sizeof bytes; size++) {
            string = (usp_string){ size ? bytes : NULL, size };
            assert_ok(FETCH(same, text));
            assert_tensor(results, "bool[]", 1);
            assert_int_equal(((usp_string *)results[1].data)->size,
                             pad ? (size + 2) / 3 * 4 : (4 * size + 2) / 3);
        }
    }
    assert_run_fails(usp_decode_base64(usp_constant(graph, STRINGS("YQ", "YQ\x1bQ"))),
                     "element 1 is not web-safe base64: byte 2 of 4 is '\\x1b'");
}

/* From a row's length and text: its mask, a part of a stored tensor, and the text in base64. */
static void for_a_row(void *handle, usp_list in, usp_value **out)
{
    usp_value *length = in.items[0], *stored = usp_get_session_tensor(handle, USP_INT32, S(4));
    usp_value *check = usp_assert_non_negative(length, NULL);
    out[0] = usp_sequence_mask(usp_after(USP_LIST(check), length), WHOLE(3));
    out[1] = usp_slice_from(stored, 0, length, WHOLE(2));
    out[2] = usp_encode_base64(in.items[1], false);
    assert_refused(usp_get_session_handle(length), "cannot stand in a loop");
}

static void the_ops_run_in_a_loop(void **state)
{
    (void)state;
    usp_value *lengths = I32(S(2), 2, 1), *texts = usp_constant(graph, STRINGS("a", "bc")), *out[3];
    usp_map_fn(for_a_row, usp_get_session_handle(I32(S(4), 5, 6, 7, 8)), USP_LIST(lengths, texts),
               3, out);
    assert_string_equal(type_of(out[0]), "bool[2,3]");
    assert_value(out[0], "bool[2,3]", 1, 1, 0, 1, 0, 0);
    assert_value(out[1], "int32[2,2]", 7, 8, 6, 7);
    assert_ok(FETCH(out[2]));
    assert_string_equal(joined(results), "YQ|YmM|");
    feed(lengths, TENSOR(USP_INT32, S(2), 1, -4));
    assert_run_fails(out[0], "-4 >= 0 does not hold");
}

#define OPTIONS(...) (&(usp_assert_options){ 0, __VA_ARGS__ })

static void a_failed_assertion_shows_the_values(void **state)
{
    (void)state;
    usp_value *x = usp_named("x", I32(S(5), -1, 0, 2, 3, 4));
    usp_value *words = usp_named("words", usp_constant(graph, STRINGS("a", "b\n")));
    assert_run_fails(usp_assert_non_positive(x, OPTIONS(.message = "bad")),
                     "bad: 2 <= 0 does not hold at element 2; 'x' is [-1 0 2...]");
    assert_run_fails(usp_assert_non_positive(x, OPTIONS(.summarize = 4)), "is [-1 0 2 3...]");
    assert_run_fails(usp_assert_non_positive(x, OPTIONS(.summarize = -1)), "is [-1 0 2 3 4]");
    assert_run_fails(
        usp_assert_non_positive(x, OPTIONS("bad", USP_LIST(words, usp_less(x, x)), 2)),
        "': the condition does not hold at element 2; [\"a\" \"b\\n\"]; [false false...]");
    assert_run_fails(usp_assert_less(x, usp_named("y", I32(S(2, 1), 9, 3)), NULL),
                     "3 < 3 does not hold at element 8; 'x' is [-1 0 2...]; 'y' is [9 3]");
    assert_run_fails(usp_assert_none_equal(words, words, NULL), "\"a\" != \"a\" does not hold");
    assert_run_fails(usp_assert_equal(F32(S(1), 0.1), F32(S(1), 1 + 0x1p-23), NULL),
                     "0.1 == 1.0000001 does");
    usp_value *many = usp_ones(usp_sizes(graph, S(100000)), USP_INT8);
    assert_run_fails(usp_assert_negative(many, OPTIONS(.summarize = -1)), " 1 1 1 1");
    assert_string_equal(test_err.message + strlen(test_err.message) - 3, "...");

    usp_value *fails = usp_assert_positive(x, NULL), *none = usp_slice(x, 0, 0, 0);
    assert_value(usp_with_dependencies(USP_LIST(usp_assert_positive(none, NULL),
                                                usp_assert_type(x, USP_INT32, NULL),
                                                usp_assert_rank(x, 1, NULL)),
                                       x),
                 "int32[5]", -1, 0, 2, 3, 4);
    assert_run_fails(usp_with_dependencies(USP_LIST(fails), words), "-1 > 0");
    assert_refused(usp_assert_rank(x, 2, NULL),
                   "assert_rank: 'x' must be of rank 2, but is int32[5]");
    assert_refused(usp_assert_positive(x, OPTIONS(.data = USP_LIST(NULL))), "input 1 is NULL");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(tails_keep_their_precision),
        graph_test(nan_is_never_lost),
        graph_test(integers_wrap),
        graph_test(building_knows_the_sizes_that_it_can),
        graph_test(a_fed_constant_cannot_change_a_static_shape),
        graph_test(bad_sizes_are_errors),
        graph_test(bad_axes_and_dtypes_are_refused),
        graph_test(empty_tensors_take_no_time),
        graph_test(a_gradient_of_the_wrong_size_fails_the_run),
        graph_test(large_inputs_match_their_parts),
        graph_test(base64_takes_any_length),
        graph_test(the_ops_run_in_a_loop),
        graph_test(a_failed_assertion_shows_the_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
