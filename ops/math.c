/* Element-wise functions beyond arithmetic and activations. */
#include <math.h>

#include "ops/gradient.h"
#include "ops/unary.h"
#include "ops/wide.h"

enum { NEG, SQRT, SQUARE, EXP, LOG, MAXIMUM, MINIMUM };

#define FLOAT_LOOPS(type, suffix)                                            \
    USP_UNARY_LOOP(neg, type, -x)                                            \
    USP_UNARY_LOOP(sqrt, type, sqrt##suffix(x))                              \
    USP_UNARY_LOOP(square, type, (x * x))                                    \
    USP_UNARY_LOOP(exp, type, exp##suffix(x))                                \
    USP_UNARY_LOOP(log, type, log##suffix(x))                                \
    USP_BINARY_LOOP(maximum_##type, type, type, (a > b || isnan(a) ? a : b)) \
    USP_BINARY_LOOP(minimum_##type, type, type, (a < b || isnan(a) ? a : b))

#define INTEGER_LOOPS(dtype, type, unused)                       \
    USP_UNARY_LOOP(neg, type, 0 - (uint64_t)x)                   \
    USP_UNARY_LOOP(square, type, ((uint64_t)x * (uint64_t)x))    \
    USP_BINARY_LOOP(maximum_##type, type, type, (a > b ? a : b)) \
    USP_BINARY_LOOP(minimum_##type, type, type, (a < b ? a : b))

FLOAT_LOOPS(float, f)
FLOAT_LOOPS(double, )
USP_EACH_INTEGER(INTEGER_LOOPS, )

static usp_loop *const loops[][USP_DTYPE_LIMIT] = {
    [NEG] = { USP_WITH_WIDE(neg) },
    [SQRT] = { USP_EACH_FLOAT(USP_BY_DTYPE, sqrt) },
    [SQUARE] = { USP_WITH_WIDE(square) },
    [EXP] = { USP_EACH_FLOAT(USP_BY_DTYPE, exp) },
    [LOG] = { USP_EACH_FLOAT(USP_BY_DTYPE, log) },
    [MAXIMUM] = { USP_EACH_NUMBER(USP_BY_DTYPE, maximum) },
    [MINIMUM] = { USP_EACH_NUMBER(USP_BY_DTYPE, minimum) },
};

usp_status usp_unary_shape(const usp_call *call, usp_error *err)
{
    usp_loop *const *by_dtype = call->node->op->detail;
    if (!by_dtype[call->in[0]->dtype])
        return usp_wrong_type(by_dtype[USP_INT32] ? "numbers" : "float32 or float64", call->in[0],
                              err);
    return usp_shape_of_input(call, err);
}

usp_status usp_unary_run(usp_call *call, usp_error *err)
{
    (void)err;
    usp_loop_of_input(call->node)(&(usp_strip){ .count = usp_tensor_count(call->out),
                                                .out = call->out->data,
                                                .in = { call->in[0]->data } });
    return USP_OK;
}

static void unary_grad(const usp_grad_call *call)
{
    usp_value *x = call->node->inputs[0], *y = usp_output(call->node, 0), *dy = call->dy[0];
    switch (call->node->op - usp_math_ops) {
    case NEG:
        call->dx[0] = usp_neg(dy);
        break;
    case SQRT:
        call->dx[0] = usp_div(dy, usp_mul(y, usp_scalar_like(y, 2)));
        break;
    case SQUARE:
        call->dx[0] = usp_mul(dy, usp_mul(x, usp_scalar_like(x, 2)));
        break;
    case EXP:
        call->dx[0] = usp_mul(dy, y);
        break;
    default:
        call->dx[0] = usp_div(dy, x);
    }
}

/* A tie gives half to each side. */
static void extreme_grad(const usp_grad_call *call)
{
    const usp_node *node = call->node;
    usp_value *dy = call->dy[0], *tie = usp_equal(node->inputs[0], node->inputs[1]);
    usp_value *share = usp_select(tie, usp_mul(dy, usp_scalar_like(dy, 0.5)), dy);
    for (size_t i = 0; i < 2; i++) {
        if (!call->wanted[i])
            continue;
        usp_value *own = node->inputs[i], *other = node->inputs[1 - i];
        usp_value *loses =
            node->op == &usp_math_ops[MAXIMUM] ? usp_less(own, other) : usp_greater(own, other);
        call->dx[i] = usp_unbroadcast(node, i, usp_select(loses, usp_scalar_like(dy, 0), share));
    }
}

#define UNARY(row)                                                        \
    .detail = loops[row], .shape = usp_unary_shape, .run = usp_unary_run, \
    .loop = usp_loop_of_input, .grad = unary_grad
#define EXTREME(row)                                                        \
    .detail = loops[row], .shape = usp_binary_shape, .run = usp_binary_run, \
    .loop = usp_loop_of_input, .grad = extreme_grad

const usp_op usp_math_ops[] = {
    [NEG] = { .name = "neg", UNARY(NEG) },
    [SQRT] = { .name = "sqrt", UNARY(SQRT) },
    [SQUARE] = { .name = "square", UNARY(SQUARE) },
    [EXP] = { .name = "exp", UNARY(EXP) },
    [LOG] = { .name = "log", UNARY(LOG) },
    [MAXIMUM] = { .name = "maximum", EXTREME(MAXIMUM) },
    [MINIMUM] = { .name = "minimum", EXTREME(MINIMUM) },
    { 0 },
};

usp_value *usp_neg(usp_value *x)
{
    return usp_apply(&usp_math_ops[NEG], USP_LIST(x));
}

usp_value *usp_sqrt(usp_value *x)
{
    return usp_apply(&usp_math_ops[SQRT], USP_LIST(x));
}

usp_value *usp_square(usp_value *x)
{
    return usp_apply(&usp_math_ops[SQUARE], USP_LIST(x));
}

usp_value *usp_exp(usp_value *x)
{
    return usp_apply(&usp_math_ops[EXP], USP_LIST(x));
}

usp_value *usp_log(usp_value *x)
{
    return usp_apply(&usp_math_ops[LOG], USP_LIST(x));
}

usp_value *usp_maximum(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_math_ops[MAXIMUM], USP_LIST(a, b));
}

usp_value *usp_minimum(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_math_ops[MINIMUM], USP_LIST(a, b));
}
