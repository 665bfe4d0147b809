/* Dropout. The mask is a function of seed, step and place, so the gradient computes it again. */
#include "ops/gradient.h"
#include "src/core/random.h"

/* A draw decides two elements. Clearing bits, unlike a branch, costs the same for any mask. */
#define KERNEL(type, word)                                                                      \
    static void drop_##type(size_t count, const void *in, void *out, uint64_t key, double rate) \
    {                                                                                           \
        const uint64_t least = (uint64_t)(rate * 0x1p32);                                       \
        const type scale = (type)(rate < 1 ? 1 / (1 - rate) : 0);                               \
        uint64_t draw = 0;                                                                      \
        for (size_t i = 0; i < count; i++) {                                                    \
            draw = i % 2 ? draw >> 32 : usp_random(key, i / 2);                                 \
            union {                                                                             \
                type real;                                                                      \
                word bits;                                                                      \
            } y = { ((const type *)in)[i] * scale };                                            \
            y.bits &= 0 - (word)((uint32_t)draw >= least);                                      \
            ((type *)out)[i] = y.real;                                                          \
        }                                                                                       \
    }

KERNEL(float, uint32_t)
KERNEL(double, uint64_t)

static usp_status dropout_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *rate = call->in[1], *step = call->in[2];
    if (!usp_is_float(call->in[0]->dtype))
        return usp_wrong_type("float32 or float64", call->in[0], err);
    if (!usp_is_float(rate->dtype) || rate->rank)
        return usp_wrong_type("a float scalar as the rate", rate, err);
    if (!usp_is_index(step->dtype) || step->rank)
        return usp_wrong_type("an int32 or int64 scalar as the step", step, err);
    return usp_shape_of_input(call, err);
}

static usp_status dropout_run(usp_call *call, usp_error *err)
{
    const usp_tensor *x = call->in[0];
    double rate = usp_real_of(call->in[1]);
    if (!(rate >= 0 && rate <= 1))
        return usp_fail(err, USP_EINVAL, "the rate %g is not from 0 to 1", rate);
    uint64_t seed = *(const uint64_t *)call->attrs;
    uint64_t key = usp_random_key(seed, (uint64_t)usp_id_at(call->in[2], 0));
    if (x->dtype == USP_FLOAT32)
        drop_float(usp_tensor_count(x), x->data, call->out->data, key, rate);
    else
        drop_double(usp_tensor_count(x), x->data, call->out->data, key, rate);
    return USP_OK;
}

static void dropout_grad(const usp_grad_call *call)
{
    const usp_node *node = call->node;
    call->dx[0] =
        usp_dropout(call->dy[0], node->inputs[1], *(const uint64_t *)node->attrs, node->inputs[2]);
}

const usp_op usp_dropout_ops[] = {
    { .name = "dropout",
      .flags = USP_OP_PURE,
      .shape = dropout_shape,
      .run = dropout_run,
      .grad = dropout_grad },
    { 0 },
};

usp_value *usp_dropout(usp_value *x, usp_value *rate, uint64_t seed, usp_value *step)
{
    return usp_node_add(&(usp_node_spec){ .op = usp_dropout_ops,
                                          .inputs = USP_LIST(x, rate, step),
                                          .attrs = &seed,
                                          .attrs_size = sizeof seed });
}
