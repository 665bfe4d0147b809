/* Element-wise logic, and tests of floats. */
#include <math.h>

#include "ops/gradient.h"
#include "ops/unary.h"

enum { LOGICAL_NOT, LOGICAL_AND, LOGICAL_OR, LOGICAL_XOR };

USP_UNARY_LOOP(negate, uint8_t, !x)
USP_BINARY_LOOP(both, uint8_t, uint8_t, (a & b))
USP_BINARY_LOOP(either, uint8_t, uint8_t, (a | b))
USP_BINARY_LOOP(just_one, uint8_t, uint8_t, (a ^ b))

static usp_loop *const loops[][USP_DTYPE_LIMIT] = {
    [LOGICAL_NOT] = { [USP_BOOL] = negate_uint8_t },
    [LOGICAL_AND] = { [USP_BOOL] = both },
    [LOGICAL_OR] = { [USP_BOOL] = either },
    [LOGICAL_XOR] = { [USP_BOOL] = just_one },
};

static usp_status logic_shape(const usp_call *call, usp_error *err)
{
    for (size_t i = 0; i < call->in_count; i++)
        if (call->in[i]->dtype != USP_BOOL)
            return usp_wrong_type("bool", call->in[i], err);
    call->out->dtype = USP_BOOL;
    return usp_broadcast_shape(call, err);
}

#define LOGIC(row) \
    .flags = USP_OP_NO_GRAD, .detail = loops[row], .loop = usp_loop_of_input, .shape = logic_shape

const usp_op usp_logic_ops[] = {
    [LOGICAL_NOT] = { .name = "logical_not", LOGIC(LOGICAL_NOT), .run = usp_unary_run },
    [LOGICAL_AND] = { .name = "logical_and", LOGIC(LOGICAL_AND), .run = usp_binary_run },
    [LOGICAL_OR] = { .name = "logical_or", LOGIC(LOGICAL_OR), .run = usp_binary_run },
    [LOGICAL_XOR] = { .name = "logical_xor", LOGIC(LOGICAL_XOR), .run = usp_binary_run },
    { 0 },
};

usp_value *usp_logical_not(usp_value *x)
{
    return usp_apply(&usp_logic_ops[LOGICAL_NOT], USP_LIST(x));
}

usp_value *usp_logical_and(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_logic_ops[LOGICAL_AND], USP_LIST(a, b));
}

usp_value *usp_logical_or(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_logic_ops[LOGICAL_OR], USP_LIST(a, b));
}

usp_value *usp_logical_xor(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_logic_ops[LOGICAL_XOR], USP_LIST(a, b));
}

static usp_value *floats(const char *op, usp_value *x)
{
    if (x && !usp_is_float(x->type.dtype))
        return usp_graph_refuse(x->node->graph, op, "takes float32 or float64, not %s",
                                usp_tensor_text(&x->type).text);
    return x;
}

usp_value *usp_is_nan(usp_value *x)
{
    x = floats("is_nan", x);
    return usp_not_equal(x, x);
}

usp_value *usp_is_inf(usp_value *x)
{
    x = floats("is_inf", x);
    return usp_equal(usp_abs(x), usp_scalar_like(x, INFINITY));
}

usp_value *usp_is_finite(usp_value *x)
{
    x = floats("is_finite", x);
    return usp_less(usp_abs(x), usp_scalar_like(x, INFINITY));
}
