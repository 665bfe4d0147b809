/* Element-wise functions with steps or corners: signs, rounding, remainders and clipping. */
#include <math.h>

#include "ops/gradient.h"
#include "ops/unary.h"

enum { ABS, SIGN, FLOOR, CEIL, ROUND, FLOOR_DIV, MOD };

/* fmod()'s remainder has the sign of the dividend, and ours that of the divisor. */
static double real_mod(double a, double b)
{
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Dividing the least value by -1 is undefined. */
static int64_t whole_mod(int64_t a, int64_t b)
{
    int64_t rest = b == -1 ? 0 : a % b;
    return rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

static int64_t whole_floor_div(int64_t a, int64_t b)
{
    return b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b - (a % b && (a < 0) != (b < 0));
}

#define FLOAT_LOOPS(type, f)                                       \
    USP_UNARY_LOOP(abs, type, fabs##f(x))                          \
    USP_UNARY_LOOP(sign, type, x > 0 ? 1 : x < 0 ? -1 : x)         \
    USP_UNARY_LOOP(floor, type, floor##f(x))                       \
    USP_UNARY_LOOP(ceil, type, ceil##f(x))                         \
    USP_UNARY_LOOP(round, type, nearbyint##f(x))                   \
    USP_BINARY_LOOP(floor_div_##type, type, type, floor##f(a / b)) \
    USP_BINARY_LOOP(mod_##type, type, type, real_mod(a, b))

#define INTEGER_LOOPS(dtype, type, unused)                               \
    USP_UNARY_LOOP(abs, type, x > 0 ? (uint64_t)x : 0 - (uint64_t)x)     \
    USP_UNARY_LOOP(sign, type, x > 0 ? 1 : x ? -1 : 0)                   \
    USP_BINARY_LOOP(floor_div_##type, type, type, whole_floor_div(a, b)) \
    USP_BINARY_LOOP(mod_##type, type, type, whole_mod(a, b))

FLOAT_LOOPS(float, f)
FLOAT_LOOPS(double, )
USP_EACH_INTEGER(INTEGER_LOOPS, )

static usp_loop *const loops[][USP_DTYPE_LIMIT] = {
    [ABS] = { USP_EACH_NUMBER(USP_BY_DTYPE, abs) },
    [SIGN] = { USP_EACH_NUMBER(USP_BY_DTYPE, sign) },
    [FLOOR] = { USP_EACH_FLOAT(USP_BY_DTYPE, floor) },
    [CEIL] = { USP_EACH_FLOAT(USP_BY_DTYPE, ceil) },
    [ROUND] = { USP_EACH_FLOAT(USP_BY_DTYPE, round) },
    [FLOOR_DIV] = { USP_EACH_NUMBER(USP_BY_DTYPE, floor_div) },
    [MOD] = { USP_EACH_NUMBER(USP_BY_DTYPE, mod) },
};

static void abs_grad(const usp_grad_call *call)
{
    call->dx[0] = usp_mul(call->dy[0], usp_sign(call->node->inputs[0]));
}

static void flat_grad(const usp_grad_call *call)
{
    for (size_t i = 0; i < call->node->input_count; i++)
        if (call->wanted[i])
            call->dx[i] = usp_zeros_like(call->node->inputs[i]);
}

static void mod_grad(const usp_grad_call *call)
{
    const usp_node *node = call->node;
    usp_value *dy = call->dy[0];
    if (call->wanted[0])
        call->dx[0] = usp_unbroadcast(node, 0, dy);
    if (call->wanted[1])
        call->dx[1] = usp_unbroadcast(
            node, 1, usp_mul(usp_neg(dy), usp_floor_div(node->inputs[0], node->inputs[1])));
}

#define UNARY(row) \
    .detail = loops[row], .shape = usp_unary_shape, .run = usp_unary_run, .loop = usp_loop_of_input
#define DIVIDES(row)                                                        \
    .detail = loops[row], .shape = usp_binary_shape, .run = usp_divide_run, \
    .loop = usp_loop_of_floats

const usp_op usp_piecewise_ops[] = {
    [ABS] = { .name = "abs", UNARY(ABS), .grad = abs_grad },
    [SIGN] = { .name = "sign", UNARY(SIGN), .grad = flat_grad },
    [FLOOR] = { .name = "floor", UNARY(FLOOR), .grad = flat_grad },
    [CEIL] = { .name = "ceil", UNARY(CEIL), .grad = flat_grad },
    [ROUND] = { .name = "round", UNARY(ROUND), .grad = flat_grad },
    [FLOOR_DIV] = { .name = "floor_div", DIVIDES(FLOOR_DIV), .grad = flat_grad },
    [MOD] = { .name = "mod", DIVIDES(MOD), .grad = mod_grad },
    { 0 },
};

usp_value *usp_abs(usp_value *x)
{
    return usp_apply(&usp_piecewise_ops[ABS], USP_LIST(x));
}

usp_value *usp_sign(usp_value *x)
{
    return usp_apply(&usp_piecewise_ops[SIGN], USP_LIST(x));
}

usp_value *usp_floor(usp_value *x)
{
    return usp_apply(&usp_piecewise_ops[FLOOR], USP_LIST(x));
}

usp_value *usp_ceil(usp_value *x)
{
    return usp_apply(&usp_piecewise_ops[CEIL], USP_LIST(x));
}

usp_value *usp_round(usp_value *x)
{
    return usp_apply(&usp_piecewise_ops[ROUND], USP_LIST(x));
}

usp_value *usp_floor_div(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_piecewise_ops[FLOOR_DIV], USP_LIST(a, b));
}

usp_value *usp_mod(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_piecewise_ops[MOD], USP_LIST(a, b));
}

/* Not by maximum and minimum, which would halve the gradient of an element that is on a bound. */
usp_value *usp_clip_by_value(usp_value *x, usp_value *low, usp_value *high)
{
    usp_value *capped = usp_select(usp_greater(x, high), high, x);
    return usp_select(usp_less(capped, low), low, capped);
}
