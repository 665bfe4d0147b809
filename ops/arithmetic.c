/* Element-wise arithmetic on two tensors. */
#include "ops/broadcast.h"

enum { ADD, SUB, MUL, DIV };

#define FLOAT_LOOPS(dtype, type, unused)             \
    USP_BINARY_LOOP(add_##type, type, type, (a + b)) \
    USP_BINARY_LOOP(sub_##type, type, type, (a - b)) \
    USP_BINARY_LOOP(mul_##type, type, type, (a * b)) \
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
    [ADD] = { USP_EACH_NUMBER(USP_BY_DTYPE, add) },
    [SUB] = { USP_EACH_NUMBER(USP_BY_DTYPE, sub) },
    [MUL] = { USP_EACH_NUMBER(USP_BY_DTYPE, mul) },
    [DIV] = { USP_EACH_NUMBER(USP_BY_DTYPE, div) },
};

static usp_status div_run(usp_call *call, usp_error *err)
{
    const usp_tensor *divisor = call->in[1];
    if (!usp_is_float(divisor->dtype) && usp_tensor_count(call->out)) {
        const uint64_t zero = 0;
        size_t width = usp_dtype_size(divisor->dtype), count = usp_tensor_count(divisor);
        for (size_t i = 0; i < count; i++)
            if (memcmp((const char *)divisor->data + i * width, &zero, width) == 0)
                return usp_fail(err, USP_EINVAL, "element %zu of the integer divisor is 0", i);
    }
    return usp_binary_run(call, err);
}

const usp_op usp_arithmetic_ops[] = {
    [ADD] = { .name = "add",
              .detail = loops[ADD],
              .shape = usp_binary_shape,
              .run = usp_binary_run },
    [SUB] = { .name = "sub",
              .detail = loops[SUB],
              .shape = usp_binary_shape,
              .run = usp_binary_run },
    [MUL] = { .name = "mul",
              .detail = loops[MUL],
              .shape = usp_binary_shape,
              .run = usp_binary_run },
    [DIV] = { .name = "div", .detail = loops[DIV], .shape = usp_binary_shape, .run = div_run },
    { 0 },
};

void usp_add_tensors(const usp_tensor *a, const usp_tensor *b, const usp_tensor *out)
{
    usp_strip strip = { usp_tensor_count(out), out->data, { a->data, b->data }, { 1, 1 } };
    loops[ADD][out->dtype](&strip);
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
