/* Puts a tensor's axes in another order. */
#include "ops/family.h"

typedef struct permutation {
    int from[USP_MAX_RANK];
} permutation;

static usp_status transpose_shape(const usp_call *call, usp_error *err)
{
    const permutation *p = call->attrs;
    const usp_tensor *x = call->in[0];
    unsigned seen = 0;
    *call->out = *x;
    for (int i = 0; i < x->rank; i++) {
        int axis = p->from[i];
        if (axis < 0 || axis >= x->rank || (seen >> axis & 1))
            return usp_fail(err, USP_EINVAL, "axis %d is repeated, or is not an axis of %s", axis,
                            usp_tensor_text(x).text);
        seen |= 1U << axis;
        call->out->shape[i] = x->shape[axis];
    }
    return USP_OK;
}

static usp_status transpose_run(usp_call *call, usp_error *err)
{
    (void)err;
    const permutation *p = call->attrs;
    const usp_tensor *x = call->in[0], *out = call->out;
    size_t stride[USP_MAX_RANK] = { 0 }, bytes = usp_dtype_size(x->dtype), piece = bytes;
    for (int i = x->rank; i-- > 0;) {
        stride[i] = bytes;
        bytes *= (size_t)x->shape[i];
    }
    int moved = x->rank; /* the axes after these stay last, and are copied whole */
    for (; moved > 0 && p->from[moved - 1] == moved - 1; moved--)
        piece *= (size_t)x->shape[moved - 1];

    int64_t index[USP_MAX_RANK] = { 0 };
    for (size_t done = 0, offset = 0; done < bytes; done += piece) {
        memcpy((char *)out->data + done, (const char *)x->data + offset, piece);
        for (int i = moved; i-- > 0;) {
            offset += stride[p->from[i]];
            if (++index[i] < out->shape[i])
                break;
            offset -= stride[p->from[i]] * (size_t)index[i];
            index[i] = 0;
        }
    }
    return USP_OK;
}

static void transpose_grad(const usp_grad_call *call)
{
    const permutation *p = call->node->attrs;
    int back[USP_MAX_RANK] = { 0 };
    for (int i = 0; i < call->dy[0]->type.rank; i++)
        back[p->from[i]] = i;
    call->dx[0] = usp_transpose(call->dy[0], back);
}

const usp_op usp_transpose_ops[] = {
    { .name = "transpose",
      .flags = USP_OP_PURE,
      .shape = transpose_shape,
      .run = transpose_run,
      .grad = transpose_grad },
    { 0 },
};

usp_value *usp_transpose(usp_value *x, const int *axes)
{
    permutation p = { 0 };
    int rank = x ? x->type.rank : 0;
    for (int i = 0; i < rank; i++) {
        int axis = axes ? axes[i] : rank - 1 - i;
        p.from[i] = axis < 0 && axis >= -rank ? axis + rank : axis;
    }
    return usp_node_add(&(usp_node_spec){
        .op = usp_transpose_ops, .inputs = USP_LIST(x), .attrs = &p, .attrs_size = sizeof p });
}
