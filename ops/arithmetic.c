/* Element-wise arithmetic on two tensors. */
#include <math.h>

#include "ops/gradient.h"
#include "ops/wide.h"

enum { ADD, SUB, MUL, DIV };

/* Of two NaNs the processor yields the first, and the compiler may swap the terms of a sum or a
 * product in one part of a loop and not in another. So a NaN in `a` stands for both terms. */
#define FLOAT_LOOPS(dtype, type, unused)                              \
    USP_BINARY_LOOP(add_##type, type, type, (a + (isnan(a) ? a : b))) \
    USP_BINARY_LOOP(sub_##type, type, type, (a - b))                  \
    USP_BINARY_LOOP(mul_##type, type, type, (a * (isnan(a) ? a : b))) \
    USP_BINARY_LOOP(div_##type, type, type, (a / b))

/* Unsigned, because signed overflow is undefined; so is dividing the least value by -1. */
#define INTEGER_LOOPS(dtype, type, unused)                               \
    USP_BINARY_LOOP(add_##type, type, type, ((uint64_t)a + (uint64_t)b)) \
    USP_BINARY_LOOP(sub_##type, type, type, ((uint64_t)a - (uint64_t)b)) \
    USP_BINARY_LOOP(mul_##type, type, type, ((uint64_t)a * (uint64_t)b)) \
    USP_BINARY_LOOP(div_##type, type, type, quotient(a, b))

static inline int64_t quotient(int64_t a, int64_t b)
{
    return b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
}

USP_EACH_FLOAT(FLOAT_LOOPS, )
USP_EACH_INTEGER(INTEGER_LOOPS, )

static usp_loop *const loops[][USP_DTYPE_LIMIT] = {
    [ADD] = { USP_WITH_WIDE(add) },
    [SUB] = { USP_WITH_WIDE(sub) },
    [MUL] = { USP_WITH_WIDE(mul) },
    [DIV] = { USP_WITH_WIDE(div) },
};

/* The gradient of one input, before it is summed to that input's shape. */
static usp_value *partial(const usp_node *node, size_t input, usp_value *dy)
{
    switch (node->op - usp_arithmetic_ops) {
    case ADD:
        return dy;
    case SUB:
        return input ? usp_neg(dy) : dy;
    case MUL:
        return usp_mul(dy, node->inputs[1 - input]);
    default:
        return usp_div(input ? usp_mul(usp_neg(dy), usp_output(node, 0)) : dy, node->inputs[1]);
    }
}

static void binary_grad(const usp_grad_call *call)
{
    for (size_t i = 0; i < 2; i++)
        if (call->wanted[i])
            call->dx[i] = usp_unbroadcast(call->node, i, partial(call->node, i, call->dy[0]));
}

#define BINARY(row) .detail = loops[row], .shape = usp_binary_shape, .grad = binary_grad

const usp_op usp_arithmetic_ops[] = {
    [ADD] = { .name = "add", BINARY(ADD), .run = usp_binary_run, .loop = usp_loop_of_input },
    [SUB] = { .name = "sub", BINARY(SUB), .run = usp_binary_run, .loop = usp_loop_of_input },
    [MUL] = { .name = "mul", BINARY(MUL), .run = usp_binary_run, .loop = usp_loop_of_input },
    [DIV] = { .name = "div", BINARY(DIV), .run = usp_divide_run, .loop = usp_loop_of_floats },
    { 0 },
};

void usp_add_tensors(const usp_tensor *a, const usp_tensor *b, const usp_tensor *out)
{
    usp_strip strip = { usp_tensor_count(out), out->data, { a->data, b->data }, .step = { 1, 1 } };
    usp_loop_for(loops[ADD], out->dtype)(&strip);
}

usp_value *usp_add(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_arithmetic_ops[ADD], USP_LIST(a, b));
}

usp_value *usp_sub(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_arithmetic_ops[SUB], USP_LIST(a, b));
}

usp_value *usp_mul(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_arithmetic_ops[MUL], USP_LIST(a, b));
}

usp_value *usp_div(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_arithmetic_ops[DIV], USP_LIST(a, b));
}
