/* Element-wise functions of one float tensor. */
#include "ops/gradient.h"
#include "ops/nn/kernels.h"

enum { TANH, SIGMOID, RELU };

typedef void unary_loop(size_t count, const void *in, void *out);

#define LOOP(name, type, formula)                                      \
    static void name##_##type(size_t count, const void *in, void *out) \
    {                                                                  \
        for (size_t i = 0; i < count; i++) {                           \
            const type x = ((const type *)in)[i];                      \
            ((type *)out)[i] = (formula);                              \
        }                                                              \
    }

/* The fused layers' own, so that a cell written by hand has the same speed and values. */
#define KERNEL(dtype, type, name)                                      \
    static void name##_##type(size_t count, const void *in, void *out) \
    {                                                                  \
        usp_nn_kernels_for(dtype)->name(count, in, out);               \
    }

USP_EACH_FLOAT(KERNEL, tanh)
USP_EACH_FLOAT(KERNEL, sigmoid)
LOOP(relu, float, x < 0 ? 0 : x) /* keeps NaN */
LOOP(relu, double, x < 0 ? 0 : x)

static unary_loop *const loops[][USP_DTYPE_LIMIT] = {
    [TANH] = { USP_EACH_FLOAT(USP_BY_DTYPE, tanh) },
    [SIGMOID] = { USP_EACH_FLOAT(USP_BY_DTYPE, sigmoid) },
    [RELU] = { USP_EACH_FLOAT(USP_BY_DTYPE, relu) },
};

static usp_status unary_shape(const usp_call *call, usp_error *err)
{
    if (!usp_is_float(call->in[0]->dtype))
        return usp_wrong_type("float32 or float64", call->in[0], err);
    return usp_shape_of_input(call, err);
}

static usp_status unary_run(usp_call *call, usp_error *err)
{
    (void)err;
    unary_loop *const *by_dtype = call->node->op->detail;
    by_dtype[call->out->dtype](usp_tensor_count(call->out), call->in[0]->data, call->out->data);
    return USP_OK;
}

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

#define UNARY(row) .detail = loops[row], .shape = unary_shape, .run = unary_run, .grad = unary_grad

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
