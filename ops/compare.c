/* Comparisons, and choosing by their result. */
#include "ops/broadcast.h"
#include "ops/gradient.h"

enum { EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL, SELECT };

#define LOOPS(dtype, type, unused)                            \
    USP_BINARY_LOOP(equal_##type, type, uint8_t, a == b)      \
    USP_BINARY_LOOP(not_equal_##type, type, uint8_t, a != b)  \
    USP_BINARY_LOOP(less_##type, type, uint8_t, a < b)        \
    USP_BINARY_LOOP(less_equal_##type, type, uint8_t, a <= b) \
    USP_BINARY_LOOP(greater_##type, type, uint8_t, a > b)     \
    USP_BINARY_LOOP(greater_equal_##type, type, uint8_t, a >= b)

static bool same_string(usp_string a, usp_string b)
{
    return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}

USP_EACH_NUMBER(LOOPS, )
USP_BINARY_LOOP(equal_string, usp_string, uint8_t, same_string(a, b))
USP_BINARY_LOOP(not_equal_string, usp_string, uint8_t, !same_string(a, b))

#define EVERY_DTYPE(name) \
    [USP_BOOL] = name##_uint8_t, [USP_STRING] = name##_string, USP_EACH_NUMBER(USP_BY_DTYPE, name)

static usp_loop *const loops[][USP_DTYPE_LIMIT] = {
    [EQUAL] = { EVERY_DTYPE(equal) },
    [NOT_EQUAL] = { EVERY_DTYPE(not_equal) },
    [LESS] = { USP_EACH_NUMBER(USP_BY_DTYPE, less) },
    [LESS_EQUAL] = { USP_EACH_NUMBER(USP_BY_DTYPE, less_equal) },
    [GREATER] = { USP_EACH_NUMBER(USP_BY_DTYPE, greater) },
    [GREATER_EQUAL] = { USP_EACH_NUMBER(USP_BY_DTYPE, greater_equal) },
};

static usp_status compare_shape(const usp_call *call, usp_error *err)
{
    usp_status st = usp_binary_shape(call, err);
    call->out->dtype = USP_BOOL;
    return st;
}

/* One condition for a whole strip is the usual case: a mask of rows. */
#define SELECT_LOOP(dtype, type, unused)                                                 \
    static void select_##type(const usp_strip *strip)                                    \
    {                                                                                    \
        typedef type element;                                                            \
        const usp_strip s = *strip;                                                      \
        const uint8_t *condition = s.in[0];                                              \
        const element *a = s.in[1], *b = s.in[2];                                        \
        element *out = s.out;                                                            \
        int side = *condition ? 1 : 2;                                                   \
        if (!s.step[0] && s.step[side])                                                  \
            memcpy(out, s.in[side], s.count * sizeof *out);                              \
        else                                                                             \
            for (size_t i = 0; i < s.count; i++)                                         \
                out[i] = condition[i * s.step[0]] ? a[i * s.step[1]] : b[i * s.step[2]]; \
    }

USP_EACH_NUMBER(SELECT_LOOP, )
SELECT_LOOP(USP_STRING, usp_string, )

static usp_status select_shape(const usp_call *call, usp_error *err)
{
    if (call->in[0]->dtype != USP_BOOL)
        return usp_wrong_type("a bool condition", call->in[0], err);
    if (call->in[1]->dtype != call->in[2]->dtype)
        return usp_mismatch("dtypes differ", call->in[1], call->in[2], err);
    call->out->dtype = call->in[1]->dtype;
    return usp_broadcast_shape(call, err);
}

static usp_loop *select_loop(const usp_node *node)
{
    static usp_loop *const by_dtype[USP_DTYPE_LIMIT] = { [USP_BOOL] = select_uint8_t,
                                                         [USP_STRING] = select_usp_string,
                                                         USP_EACH_NUMBER(USP_BY_DTYPE, select) };
    return by_dtype[node->inputs[1]->type.dtype];
}

static usp_status select_run(usp_call *call, usp_error *err)
{
    (void)err;
    usp_broadcast(call, select_loop(call->node));
    return USP_OK;
}

static void select_grad(const usp_grad_call *call)
{
    const usp_node *node = call->node;
    usp_value *dy = call->dy[0], *zero = usp_scalar_like(dy, 0);
    if (call->wanted[1])
        call->dx[1] = usp_unbroadcast(node, 1, usp_select(node->inputs[0], dy, zero));
    if (call->wanted[2])
        call->dx[2] = usp_unbroadcast(node, 2, usp_select(node->inputs[0], zero, dy));
}

#define COMPARES(row)                                                                             \
    .flags = USP_OP_NO_GRAD, .detail = loops[row], .shape = compare_shape, .run = usp_binary_run, \
    .loop = usp_loop_of_input

const usp_op usp_compare_ops[] = {
    [EQUAL] = { .name = "equal", COMPARES(EQUAL) },
    [NOT_EQUAL] = { .name = "not_equal", COMPARES(NOT_EQUAL) },
    [LESS] = { .name = "less", COMPARES(LESS) },
    [LESS_EQUAL] = { .name = "less_equal", COMPARES(LESS_EQUAL) },
    [GREATER] = { .name = "greater", COMPARES(GREATER) },
    [GREATER_EQUAL] = { .name = "greater_equal", COMPARES(GREATER_EQUAL) },
    [SELECT] = { .name = "select",
                 .shape = select_shape,
                 .run = select_run,
                 .loop = select_loop,
                 .grad = select_grad },
    { 0 },
};

usp_value *usp_equal(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_compare_ops[EQUAL], USP_LIST(a, b));
}

usp_value *usp_not_equal(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_compare_ops[NOT_EQUAL], USP_LIST(a, b));
}

usp_value *usp_less(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_compare_ops[LESS], USP_LIST(a, b));
}

usp_value *usp_less_equal(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_compare_ops[LESS_EQUAL], USP_LIST(a, b));
}

usp_value *usp_greater(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_compare_ops[GREATER], USP_LIST(a, b));
}

usp_value *usp_greater_equal(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_compare_ops[GREATER_EQUAL], USP_LIST(a, b));
}

usp_value *usp_select(usp_value *condition, usp_value *a, usp_value *b)
{
    return usp_apply(&usp_compare_ops[SELECT], USP_LIST(condition, a, b));
}
