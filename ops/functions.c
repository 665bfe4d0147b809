/* Element-wise powers, and functions that stay exact where 1 + x or exp(x) would not. */
#include <math.h>

#include "ops/gradient.h"
#include "ops/unary.h"

enum { RECIPROCAL, RSQRT, LOG1P, EXPM1, SOFTPLUS, SIN, COS, POW };

#define LOOPS(type, f)                                                              \
    USP_UNARY_LOOP(reciprocal, type, 1 / x)                                         \
    USP_UNARY_LOOP(rsqrt, type, 1 / sqrt##f(x))                                     \
    USP_UNARY_LOOP(log1p, type, log1p##f(x))                                        \
    USP_UNARY_LOOP(expm1, type, expm1##f(x))                                        \
    USP_UNARY_LOOP(softplus, type, (x > 0 ? x : 0) + log1p##f(exp##f(-fabs##f(x)))) \
    USP_UNARY_LOOP(sin, type, sin##f(x))                                            \
    USP_UNARY_LOOP(cos, type, cos##f(x))                                            \
    USP_BINARY_LOOP(pow_##type, type, type, pow##f(a, b))

LOOPS(float, f)
LOOPS(double, )

static usp_loop *const loops[][USP_DTYPE_LIMIT] = {
    [RECIPROCAL] = { USP_EACH_FLOAT(USP_BY_DTYPE, reciprocal) },
    [RSQRT] = { USP_EACH_FLOAT(USP_BY_DTYPE, rsqrt) },
    [LOG1P] = { USP_EACH_FLOAT(USP_BY_DTYPE, log1p) },
    [EXPM1] = { USP_EACH_FLOAT(USP_BY_DTYPE, expm1) },
    [SOFTPLUS] = { USP_EACH_FLOAT(USP_BY_DTYPE, softplus) },
    [SIN] = { USP_EACH_FLOAT(USP_BY_DTYPE, sin) },
    [COS] = { USP_EACH_FLOAT(USP_BY_DTYPE, cos) },
    [POW] = { USP_EACH_FLOAT(USP_BY_DTYPE, pow) },
};

static usp_value *slope(const usp_node *node)
{
    usp_value *x = node->inputs[0], *y = usp_output(node, 0);
    switch (node->op - usp_function_ops) {
    case RECIPROCAL:
        return usp_neg(usp_square(y));
    case RSQRT:
        return usp_mul(usp_square(y), usp_mul(y, usp_scalar_like(y, -0.5)));
    case LOG1P:
        return usp_reciprocal(usp_add(x, usp_scalar_like(x, 1)));
    case EXPM1:
        return usp_exp(x);
    case SOFTPLUS:
        return usp_sigmoid(x);
    case SIN:
        return usp_cos(x);
    default:
        return usp_neg(usp_sin(x));
    }
}

static void unary_grad(const usp_grad_call *call)
{
    call->dx[0] = usp_mul(call->dy[0], slope(call->node));
}

static usp_status pow_shape(const usp_call *call, usp_error *err)
{
    if (!usp_is_float(call->in[0]->dtype))
        return usp_wrong_type("float32 or float64", call->in[0], err);
    return usp_binary_shape(call, err);
}

/* Neither side is NaN at a base of 0, where the plain formulas give 0 times infinity. */
static void pow_grad(const usp_grad_call *call)
{
    const usp_node *node = call->node;
    usp_value *base = node->inputs[0], *exponent = node->inputs[1], *dy = call->dy[0];
    usp_value *zero = usp_scalar_like(dy, 0), *one = usp_scalar_like(dy, 1);
    if (call->wanted[0]) {
        usp_value *lower = usp_select(usp_equal(exponent, zero), zero, usp_sub(exponent, one));
        call->dx[0] =
            usp_unbroadcast(node, 0, usp_mul(dy, usp_mul(exponent, usp_pow(base, lower))));
    }
    if (call->wanted[1]) {
        usp_value *positive = usp_greater(base, zero);
        usp_value *power = usp_select(positive, usp_output(node, 0), zero);
        usp_value *logarithm = usp_log(usp_select(positive, base, one));
        call->dx[1] = usp_unbroadcast(node, 1, usp_mul(dy, usp_mul(power, logarithm)));
    }
}

#define UNARY(row)                                                        \
    .detail = loops[row], .shape = usp_unary_shape, .run = usp_unary_run, \
    .loop = usp_loop_of_input, .grad = unary_grad

const usp_op usp_function_ops[] = {
    [RECIPROCAL] = { .name = "reciprocal", UNARY(RECIPROCAL) },
    [RSQRT] = { .name = "rsqrt", UNARY(RSQRT) },
    [LOG1P] = { .name = "log1p", UNARY(LOG1P) },
    [EXPM1] = { .name = "expm1", UNARY(EXPM1) },
    [SOFTPLUS] = { .name = "softplus", UNARY(SOFTPLUS) },
    [SIN] = { .name = "sin", UNARY(SIN) },
    [COS] = { .name = "cos", UNARY(COS) },
    [POW] = { .name = "pow",
              .detail = loops[POW],
              .shape = pow_shape,
              .run = usp_binary_run,
              .loop = usp_loop_of_input,
              .grad = pow_grad },
    { 0 },
};

usp_value *usp_reciprocal(usp_value *x)
{
    return usp_apply(&usp_function_ops[RECIPROCAL], USP_LIST(x));
}

usp_value *usp_rsqrt(usp_value *x)
{
    return usp_apply(&usp_function_ops[RSQRT], USP_LIST(x));
}

usp_value *usp_log1p(usp_value *x)
{
    return usp_apply(&usp_function_ops[LOG1P], USP_LIST(x));
}

usp_value *usp_expm1(usp_value *x)
{
    return usp_apply(&usp_function_ops[EXPM1], USP_LIST(x));
}

usp_value *usp_softplus(usp_value *x)
{
    return usp_apply(&usp_function_ops[SOFTPLUS], USP_LIST(x));
}

usp_value *usp_sin(usp_value *x)
{
    return usp_apply(&usp_function_ops[SIN], USP_LIST(x));
}

usp_value *usp_cos(usp_value *x)
{
    return usp_apply(&usp_function_ops[COS], USP_LIST(x));
}

usp_value *usp_pow(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_function_ops[POW], USP_LIST(a, b));
}
