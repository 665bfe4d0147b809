#include "tests/graph/gradient_cases.h"

#include <unspool/gradients.h>
#include <unspool/nn.h>
#include <unspool/parsing.h>

#include "ops/classifier.h"

#define S USP_SHAPE
#define REAL(number) usp_scalar(graph, USP_FLOAT64, number)
#define INTS(shape, ...) usp_constant(graph, TENSOR(USP_INT32, shape, __VA_ARGS__))

#define FORMULA(name, formula)                   \
    static usp_value *name##_case(usp_value **x) \
    {                                            \
        return formula;                          \
    }

FORMULA(add, usp_add(x[0], x[1]))
FORMULA(sub, usp_sub(x[0], x[1]))
FORMULA(mul, usp_mul(x[0], x[1]))
FORMULA(mul_self, usp_mul(x[0], x[0]))
FORMULA(div, usp_div(x[0], usp_add(x[1], REAL(2))))
FORMULA(maximum, usp_maximum(x[0], x[1]))
FORMULA(minimum, usp_minimum(x[0], x[1]))
FORMULA(neg, usp_neg(x[0]))
FORMULA(sqrt, usp_sqrt(usp_add(x[0], REAL(2))))
FORMULA(square, usp_square(x[0]))
FORMULA(exp, usp_exp(x[0]))
FORMULA(log, usp_log(usp_add(x[0], REAL(2))))
FORMULA(tanh, usp_tanh(x[0]))
FORMULA(sigmoid, usp_sigmoid(x[0]))
FORMULA(relu, usp_relu(x[0]))
FORMULA(cast, usp_cast(x[0], USP_FLOAT64))
FORMULA(select, usp_select(usp_less(x[0], REAL(0)), usp_mul(x[0], x[1]), x[2]))
FORMULA(matmul, usp_matmul(x[0], x[1]))
FORMULA(matmul_a, usp_matmul_transposed(x[0], true, x[1], false))
FORMULA(matmul_b, usp_matmul_transposed(x[0], false, x[1], true))
FORMULA(matmul_ab, usp_matmul_transposed(x[0], true, x[1], true))
FORMULA(gather, usp_gather(x[0], INTS(S(2, 2), 3, 0, 3, 1)))
FORMULA(gathers,
        usp_mul(usp_gather(x[0], INTS(S(2, 2), 3, 0, 3, 1)), usp_gather(x[0], INTS(USP_SCALAR, 3))))
FORMULA(linear, usp_linear(x[0], x[1], x[2]))
FORMULA(tied, usp_matmul_transposed(usp_gather(x[0], INTS(S(2), 2, 2)), false, x[0], true))
FORMULA(slice, usp_slice(x[0], -2, 1, 2))
FORMULA(rest, usp_slice(x[0], 1, 1, USP_ANY))
FORMULA(at, usp_at(x[0], -2, 2))
FORMULA(concat, usp_concat(USP_LIST(x[0], x[1], x[0]), -1))
FORMULA(reshape, usp_reshape(x[0], S(USP_ANY, 4)))
FORMULA(transpose, usp_transpose(x[0], (int[]){ 1, 2, 0 }))
FORMULA(sum, usp_reduce_sum(x[0], 1))
FORMULA(sum_all, usp_reduce_sum(x[0], USP_ALL_AXES))
FORMULA(mean, usp_reduce_mean(x[0], -1))
FORMULA(mean_first, usp_reduce_mean(x[0], 0))
FORMULA(after, usp_after(USP_LIST(REAL(0)), x[0]))
FORMULA(dropout, usp_dropout(x[0], REAL(0.4), 7, INTS(USP_SCALAR, 3)))
FORMULA(reciprocal, usp_reciprocal(usp_add(x[0], REAL(2))))
FORMULA(rsqrt, usp_rsqrt(usp_add(x[0], REAL(2))))
FORMULA(log1p, usp_log1p(usp_mul(x[0], REAL(0.5))))
FORMULA(expm1, usp_expm1(x[0]))
FORMULA(softplus, usp_softplus(x[0]))
FORMULA(sin, usp_sin(x[0]))
FORMULA(cos, usp_cos(x[0]))
FORMULA(abs, usp_abs(x[0]))
FORMULA(sign, usp_add(x[0], usp_sign(x[0])))
FORMULA(floor, usp_add(x[0], usp_floor(x[0])))
FORMULA(ceil, usp_add(x[0], usp_ceil(x[0])))
FORMULA(round, usp_add(x[0], usp_round(x[0])))
FORMULA(pow, usp_pow(usp_add(x[0], REAL(2)), x[1]))
FORMULA(mod, usp_mod(usp_mul(x[0], REAL(9)), usp_add(x[1], REAL(2))))
FORMULA(floor_div, usp_add(x[0], usp_floor_div(x[0], REAL(0.3))))
FORMULA(add_n, usp_add_n(USP_LIST(x[0], x[1], x[0])))
FORMULA(reduce_max, usp_reduce_max(x[0], 1))
FORMULA(reduce_min, usp_reduce_min(x[0], -1))
FORMULA(reduce_prod, usp_reduce_prod(x[0], -2))
FORMULA(reduce_logsumexp, usp_reduce_logsumexp(x[0], 0))
FORMULA(softmax, usp_softmax(x[0], -1))
FORMULA(log_softmax, usp_log_softmax(x[0], USP_ALL_AXES))
FORMULA(cumsum, usp_cumsum(x[0], 1))
FORMULA(expand_dims, usp_expand_dims(x[0], -2))
FORMULA(reverse, usp_reverse(x[0], 1))
FORMULA(squeeze, usp_squeeze(x[0], -2))
FORMULA(stack, usp_stack(USP_LIST(x[0], x[1], x[0]), -2))
FORMULA(tile, usp_tile(x[0], -2, INTS(USP_SCALAR, 3)))
FORMULA(pad, usp_pad(x[0], -2, 1, 2))
FORMULA(slice_from, usp_slice_from(x[0], -2, INTS(USP_SCALAR, 1), INTS(USP_SCALAR, 2)))
FORMULA(reverse_sequence, usp_reverse_sequence(x[0], INTS(S(2), 2, 3), 0, 1))
FORMULA(reshape_to, usp_reshape_to(x[0], INTS(S(2), 4, -1)))
FORMULA(broadcast_to, usp_broadcast_to(x[0], INTS(S(3), 2, 3, 2)))
FORMULA(matrix_diag, usp_matrix_diag(x[0]))
FORMULA(matrix_diag_part, usp_matrix_diag_part(x[0]))
FORMULA(batch_matmul,
        usp_batch_matmul(usp_batch_matmul(x[0], false, x[1], false), true, x[2], true))
FORMULA(central_crop, usp_central_crop(x[0], 0.5))
FORMULA(unsorted_segment_sum,
        usp_unsorted_segment_sum(x[0], INTS(S(2, 2), 2, -1, 0, 2), INTS(USP_SCALAR, 4)))

static usp_value *unstack_case(usp_value **x)
{
    usp_value *parts[3];
    usp_unstack(x[0], -2, 3, parts);
    return usp_mul(parts[0], parts[2]);
}

static usp_value *sparse_to_dense_case(usp_value **x)
{
    usp_parsed sparse = { x[0], usp_cast(INTS(S(3, 2), 1, 2, 0, 0, 1, 0), USP_INT64),
                          usp_cast(INTS(S(2), 2, 3), USP_INT64) };
    return usp_sparse_to_dense(sparse, x[1]);
}

static usp_value *split_case(usp_value **x)
{
    usp_value *parts[3];
    usp_split(x[0], -1, 3, parts);
    return usp_mul(parts[0], parts[2]);
}

/* Three rows: one that is reset midway, one that starts anew and is cut short, and an idle one. */
static usp_value *layer_case(usp_value **x, bool lstm)
{
    usp_rnn_inputs in = { x[0],      x[1],           x[2], x[3], x[4], .h = x[5], .reset_h = x[6],
                          .c = x[7], .reset_c = x[8] };
    in.length = INTS(S(3), 3, 2, 3);
    in.position = INTS(S(3, 3), 7, 0, 1, 0, 1, 2, -1, -1, -1);
    usp_rnn_outputs out = lstm ? usp_lstm(&in) : usp_gru(&in);
    usp_value *parts[] = { usp_reshape(out.y, S(3, 6)), out.h, out.c };
    return usp_concat((usp_list){ parts, lstm ? 3 : 2 }, 1);
}

/* Only some of the inputs and outputs have a gradient. */
static usp_value *last_c_case(usp_value **x)
{
    usp_value *bias = usp_constant(graph, TENSOR(USP_FLOAT64, S(4), 0.5, 1, -1, 0));
    return usp_lstm(
               &(usp_rnn_inputs){ x[0], usp_reshape(bias, S(4, 1)), x[1], bias, .bias_hh = bias })
        .c;
}

FORMULA(lstm, layer_case(x, true))
FORMULA(gru, layer_case(x, false))
FORMULA(sum_runs, usp_sum_runs(x[0], INTS(S(4), 0, 1, 1, 4)))
FORMULA(class_losses, usp_class_losses(x[0], INTS(S(3), 1, 0, 1)))

static usp_value *cross_entropy_case(usp_value **x)
{
    usp_loss loss = usp_softmax_cross_entropy(x[0], INTS(S(2, 2), 4, USP_NO_TARGET, 0, 2));
    return usp_div(loss.sum, loss.count);
}

const gradient_case gradient_cases[] = {
    { "add", add_case, 2, { { 2, { 2, 3 } }, { 2, { 2, 3 } } } },
    { "add", add_case, 2, { { 3, { 2, 1, 3 } }, { 2, { 4, 1 } } } },
    { "sub", sub_case, 2, { { 2, { 1, 3 } }, { 2, { 2, 1 } } } },
    { "mul", mul_case, 2, { { 0 }, { 2, { 2, 3 } } } },
    { "mul", mul_case, 2, { { 4, { 2, 1, 2, 1 } }, { 4, { 1, 3, 1, 2 } } } },
    { "mul", mul_self_case, 1, { { 2, { 1, 3 } } } },
    { "div", div_case, 2, { { 2, { 2, 1 } }, { 1, { 3 } } } },
    { "maximum", maximum_case, 2, { { 2, { 4, 1 } }, { 1, { 3 } } } },
    { "minimum", minimum_case, 2, { { 2, { 4, 1 } }, { 1, { 3 } } } },
    { "neg", neg_case, 1, { { 1, { 5 } } } },
    { "sqrt", sqrt_case, 1, { { 1, { 5 } } } },
    { "square", square_case, 1, { { 1, { 5 } } } },
    { "exp", exp_case, 1, { { 1, { 5 } } } },
    { "log", log_case, 1, { { 1, { 5 } } } },
    { "tanh", tanh_case, 1, { { 1, { 5 } } } },
    { "sigmoid", sigmoid_case, 1, { { 1, { 5 } } } },
    { "relu", relu_case, 1, { { 1, { 12 } } } },
    { "cast", cast_case, 1, { { 1, { 5 } } } },
    { "select", select_case, 3, { { 2, { 8, 1 } }, { 1, { 3 } }, { 0 } } },
    { "matmul", matmul_case, 2, { { 2, { 2, 3 } }, { 2, { 3, 4 } } } },
    { "matmul", matmul_a_case, 2, { { 2, { 3, 2 } }, { 2, { 3, 4 } } } },
    { "matmul", matmul_b_case, 2, { { 2, { 2, 3 } }, { 2, { 4, 3 } } } },
    { "matmul", matmul_ab_case, 2, { { 2, { 3, 2 } }, { 2, { 4, 3 } } } },
    { "linear", linear_case, 3, { { 2, { 2, 3 } }, { 2, { 4, 3 } }, { 1, { 4 } } } },
    { "gather", gather_case, 1, { { 1, { 5 } } } },
    { "gather", gathers_case, 1, { { 3, { 4, 2, 3 } } } },
    { "gather", tied_case, 1, { { 2, { 4, 3 } } } },
    { "slice", slice_case, 1, { { 3, { 2, 4, 3 } } } },
    { "slice", rest_case, 1, { { 2, { 2, 4 } } } },
    { "at", at_case, 1, { { 3, { 2, 4, 3 } } } },
    { "sparse_to_dense", sparse_to_dense_case, 2, { { 1, { 3 } }, { 0 } } },
    { "split", split_case, 1, { { 2, { 2, 6 } } } },
    { "concat", concat_case, 2, { { 2, { 2, 3 } }, { 2, { 2, 1 } } } },
    { "reshape", reshape_case, 1, { { 3, { 2, 3, 2 } } } },
    { "transpose", transpose_case, 1, { { 3, { 2, 3, 4 } } } },
    { "reduce_sum", sum_case, 1, { { 3, { 2, 3, 4 } } } },
    { "reduce_sum", sum_all_case, 1, { { 2, { 3, 4 } } } },
    { "reduce_mean", mean_case, 1, { { 2, { 3, 4 } } } },
    { "reduce_mean", mean_first_case, 1, { { 2, { 3, 4 } } } },
    { "after", after_case, 1, { { 1, { 3 } } } },
    { "dropout", dropout_case, 1, { { 2, { 3, 5 } } } },
    { "reciprocal", reciprocal_case, 1, { { 1, { 5 } } } },
    { "rsqrt", rsqrt_case, 1, { { 1, { 5 } } } },
    { "log1p", log1p_case, 1, { { 1, { 5 } } } },
    { "expm1", expm1_case, 1, { { 1, { 5 } } } },
    { "softplus", softplus_case, 1, { { 1, { 5 } } } },
    { "sin", sin_case, 1, { { 1, { 5 } } } },
    { "cos", cos_case, 1, { { 1, { 5 } } } },
    { "abs", abs_case, 1, { { 1, { 5 } } } },
    { "sign", sign_case, 1, { { 1, { 5 } } } },
    { "floor", floor_case, 1, { { 1, { 5 } } } },
    { "ceil", ceil_case, 1, { { 1, { 5 } } } },
    { "round", round_case, 1, { { 1, { 5 } } } },
    { "pow", pow_case, 2, { { 2, { 2, 1 } }, { 1, { 3 } } } },
    { "mod", mod_case, 2, { { 2, { 4, 1 } }, { 1, { 3 } } } },
    { "floor_div", floor_div_case, 1, { { 1, { 5 } } } },
    { "add_n", add_n_case, 2, { { 2, { 2, 3 } }, { 2, { 2, 3 } } } },
    { "reduce_max", reduce_max_case, 1, { { 3, { 2, 3, 2 } } } },
    { "reduce_min", reduce_min_case, 1, { { 3, { 2, 3, 2 } } } },
    { "reduce_prod", reduce_prod_case, 1, { { 3, { 2, 3, 2 } } } },
    { "reduce_logsumexp", reduce_logsumexp_case, 1, { { 3, { 2, 3, 2 } } } },
    { "softmax", softmax_case, 1, { { 3, { 2, 3, 2 } } } },
    { "log_softmax", log_softmax_case, 1, { { 3, { 2, 3, 2 } } } },
    { "cumsum", cumsum_case, 1, { { 3, { 2, 3, 2 } } } },
    { "expand_dims", expand_dims_case, 1, { { 3, { 2, 3, 2 } } } },
    { "reverse", reverse_case, 1, { { 3, { 2, 3, 2 } } } },
    { "squeeze", squeeze_case, 1, { { 3, { 2, 1, 3 } } } },
    { "stack", stack_case, 2, { { 2, { 2, 3 } }, { 2, { 2, 3 } } } },
    { "unstack", unstack_case, 1, { { 3, { 2, 3, 2 } } } },
    { "tile", tile_case, 1, { { 3, { 2, 2, 3 } } } },
    { "pad", pad_case, 1, { { 3, { 2, 2, 3 } } } },
    { "slice_from", slice_from_case, 1, { { 3, { 2, 4, 3 } } } },
    { "reverse_sequence", reverse_sequence_case, 1, { { 3, { 3, 2, 2 } } } },
    { "reshape_to", reshape_to_case, 1, { { 3, { 2, 3, 2 } } } },
    { "broadcast_to", broadcast_to_case, 1, { { 2, { 3, 1 } } } },
    { "matrix_diag", matrix_diag_case, 1, { { 2, { 2, 3 } } } },
    { "matrix_diag_part", matrix_diag_part_case, 1, { { 3, { 2, 3, 3 } } } },
    { "batch_matmul",
      batch_matmul_case,
      3,
      { { 3, { 2, 2, 3 } }, { 3, { 2, 3, 4 } }, { 3, { 2, 1, 2 } } } },
    { "central_crop", central_crop_case, 1, { { 4, { 2, 4, 5, 2 } } } },
    { "unsorted_segment_sum", unsorted_segment_sum_case, 1, { { 3, { 2, 2, 3 } } } },
    { "lstm",
      lstm_case,
      9,
      { { 3, { 3, 3, 4 } },
        { 2, { 8, 4 } },
        { 2, { 8, 2 } },
        { 1, { 8 } },
        { 1, { 8 } },
        { 2, { 3, 2 } },
        { 1, { 2 } },
        { 2, { 3, 2 } },
        { 1, { 2 } } } },
    { "sum_runs", sum_runs_case, 1, { { 2, { 4, 2 } } } },
    { "class_losses", class_losses_case, 1, { { 2, { 3, 1 } } } },
    { "class_losses", class_losses_case, 1, { { 2, { 3, 4 } } } },
    { "lstm", last_c_case, 2, { { 3, { 2, 3, 1 } }, { 2, { 4, 1 } } } },
    { "gru",
      gru_case,
      7,
      { { 3, { 3, 3, 4 } },
        { 2, { 6, 4 } },
        { 2, { 6, 2 } },
        { 1, { 6 } },
        { 1, { 6 } },
        { 2, { 3, 2 } },
        { 1, { 2 } } } },
    { "softmax_cross_entropy", cross_entropy_case, 1, { { 3, { 2, 2, 5 } } } },
    { 0 },
};

const gradient_exemption gradient_exemptions[] = {
    { "read", "its input is a variable: see a_reread_variable_is_the_variable" },
    { "merge_rows", "made by clipping and Adam, which test_optimizers compares with PyTorch" },
    { "sum_squares", "made by clipping" },
    { "scaled", "made by clipping" },
    { 0 },
};
