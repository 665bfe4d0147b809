/* Element-wise functions of one float tensor. */
#include "ops/gradient.h"
#include "ops/nn/kernels.h"
#include "ops/unary.h"

enum { TANH, SIGMOID, RELU };

/* The fused layers' own, so that a cell written by hand has the same speed and values. */
#define FLOAT_LOOPS(dtype, type, unused)                                            \
    static void tanh_##type(const usp_strip *strip)                                 \
    {                                                                               \
        usp_nn_kernels_for(dtype)->tanh(strip->count, strip->in[0], strip->out);    \
    }                                                                               \
    static void sigmoid_##type(const usp_strip *strip)                              \
    {                                                                               \
        usp_nn_kernels_for(dtype)->sigmoid(strip->count, strip->in[0], strip->out); \
    }                                                                               \
    USP_UNARY_LOOP(relu, type, x < 0 ? 0 : x) /* keeps NaN */

USP_EACH_FLOAT(FLOAT_LOOPS, )

static usp_loop *const loops[][USP_DTYPE_LIMIT] = {
    [TANH] = { USP_EACH_FLOAT(USP_BY_DTYPE, tanh) },
    [SIGMOID] = { USP_EACH_FLOAT(USP_BY_DTYPE, sigmoid) },
    [RELU] = { USP_EACH_FLOAT(USP_BY_DTYPE, relu) },
};

static void unary_grad(const usp_grad_call *call)
{
    usp_value *y = usp_output(call->node, 0), *dy = call->dy[0];
    if (call->node->op == &usp_activation_ops[RELU]) {
        usp_value *zero = usp_scalar_like(y, 0);
        call->dx[0] = usp_select(usp_less_equal(y, zero), zero, dy);
    } else if (call->node->op == &usp_activation_ops[TANH]) {
        call->dx[0] = usp_mul(dy, usp_sub(usp_scalar_like(y, 1), usp_square(y)));
    } else {
        call->dx[0] = usp_mul(dy, usp_mul(y, usp_sub(usp_scalar_like(y, 1), y)));
    }
}

#define UNARY(row)                                                        \
    .detail = loops[row], .shape = usp_unary_shape, .run = usp_unary_run, \
    .loop = usp_loop_of_input, .grad = unary_grad

const usp_op usp_activation_ops[] = {
    [TANH] = { .name = "tanh", UNARY(TANH) },
    [SIGMOID] = { .name = "sigmoid", UNARY(SIGMOID) },
    [RELU] = { .name = "relu", UNARY(RELU) },
    { 0 },
};

usp_value *usp_tanh(usp_value *x)
{
    return usp_apply(&usp_activation_ops[TANH], USP_LIST(x));
}

usp_value *usp_sigmoid(usp_value *x)
{
    return usp_apply(&usp_activation_ops[SIGMOID], USP_LIST(x));
}

usp_value *usp_relu(usp_value *x)
{
    return usp_apply(&usp_activation_ops[RELU], USP_LIST(x));
}
