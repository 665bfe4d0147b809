#include "ops/broadcast.h"

#include "src/core/cpu.h"

/* Shapes line up at their last axes. */
static int64_t size_from_end(const usp_tensor *tensor, int back)
{
    return back < tensor->rank ? tensor->shape[tensor->rank - 1 - back] : 1;
}

usp_status usp_broadcast_shape(const usp_call *call, usp_error *err)
{
    usp_tensor *out = call->out;
    out->rank = 0;
    for (size_t i = 0; i < call->in_count; i++)
        if (out->rank < call->in[i]->rank)
            out->rank = call->in[i]->rank;

    for (int back = 0; back < out->rank; back++) {
        int64_t size = 1;
        const usp_tensor *from = call->in[0];
        for (size_t i = 0; i < call->in_count; i++) {
            int64_t own = size_from_end(call->in[i], back);
            if (own == 1 || (own == USP_ANY && size != 1))
                continue;
            if (size != 1 && !usp_sizes_fit(size, own))
                return usp_mismatch("shapes do not broadcast", from, call->in[i], err);
            size = own;
            from = call->in[i];
        }
        out->shape[out->rank - 1 - back] = size;
    }
    return USP_OK;
}

typedef struct axis {
    size_t size;
    size_t stride[USP_MAX_OPERANDS]; /* in elements; 0 where the input repeats */
} axis;

/* Lists the output's axes, innermost first, joining those that every input crosses alike. */
static int join_axes(const usp_call *call, axis *axes)
{
    size_t inner[USP_MAX_OPERANDS] = { 1, 1, 1 };
    int count = 0;
    for (int back = 0; back < call->out->rank; back++) {
        axis next = { .size = (size_t)size_from_end(call->out, back) };
        if (next.size == 1)
            continue;
        bool joins = count > 0;
        for (size_t i = 0; i < call->in_count && i < USP_MAX_OPERANDS; i++) {
            size_t own = (size_t)size_from_end(call->in[i], back);
            next.stride[i] = own == 1 ? 0 : inner[i];
            inner[i] *= own;
            joins = joins && next.stride[i] == axes[count - 1].stride[i] * axes[count - 1].size;
        }
        if (joins)
            axes[count - 1].size *= next.size;
        else
            axes[count++] = next;
    }
    if (!count)
        axes[count++] = (axis){ 1, { 1, 1, 1 } };
    return count;
}

void usp_broadcast(const usp_call *call, usp_loop *loop)
{
    size_t total = usp_tensor_count(call->out);
    if (!total)
        return;
    axis axes[USP_MAX_RANK];
    int rank = join_axes(call, axes);
    usp_strip strip = { .count = axes[0].size };
    size_t width[USP_MAX_OPERANDS] = { 0 }, offset[USP_MAX_OPERANDS] = { 0 };
    size_t index[USP_MAX_RANK] = { 0 }, out_width = usp_dtype_size(call->out->dtype);
    for (size_t i = 0; i < call->in_count; i++) {
        width[i] = usp_dtype_size(call->in[i]->dtype);
        strip.step[i] = axes[0].stride[i];
    }

    for (size_t done = 0; done < total; done += strip.count) {
        strip.out = (char *)call->out->data + done * out_width;
        for (size_t i = 0; i < call->in_count; i++)
            strip.in[i] = (const char *)call->in[i]->data + offset[i] * width[i];
        loop(&strip);

        for (int a = 1; a < rank; a++) {
            bool wraps = ++index[a] == axes[a].size;
            for (size_t i = 0; i < USP_MAX_OPERANDS; i++)
                offset[i] += axes[a].stride[i] - (wraps ? axes[a].stride[i] * axes[a].size : 0);
            if (!wraps)
                break;
            index[a] = 0;
        }
    }
}

usp_loop *usp_loop_for(usp_loop *const *loops, usp_dtype dtype)
{
    bool wide = dtype == USP_FLOAT32 && loops[USP_WIDE_LOOP] && usp_cpu_avx2();
    return loops[wide ? USP_WIDE_LOOP : dtype];
}

usp_loop *usp_loop_of_input(const usp_node *node)
{
    return usp_loop_for(node->op->detail, node->inputs[0]->type.dtype);
}

usp_loop *usp_loop_of_floats(const usp_node *node)
{
    return usp_is_float(node->inputs[0]->type.dtype) ? usp_loop_of_input(node) : NULL;
}

usp_status usp_binary_shape(const usp_call *call, usp_error *err)
{
    if (call->in[0]->dtype != call->in[1]->dtype)
        return usp_mismatch("dtypes differ", call->in[0], call->in[1], err);
    if (!usp_loop_of_input(call->node))
        return usp_wrong_type("numbers", call->in[0], err);
    call->out->dtype = call->in[0]->dtype;
    return usp_broadcast_shape(call, err);
}

usp_status usp_binary_run(usp_call *call, usp_error *err)
{
    (void)err;
    usp_broadcast(call, usp_loop_of_input(call->node));
    return USP_OK;
}

usp_status usp_divide_run(usp_call *call, usp_error *err)
{
    const usp_tensor *divisor = call->in[1];
    const uint64_t zero = 0;
    size_t width = usp_dtype_size(divisor->dtype), count = usp_tensor_count(divisor);
    bool checks = !usp_is_float(divisor->dtype) && usp_tensor_count(call->out);
    for (size_t i = 0; checks && i < count; i++)
        if (memcmp((const char *)divisor->data + i * width, &zero, width) == 0)
            return usp_fail(err, USP_EINVAL, "element %zu of the integer divisor is 0", i);
    return usp_binary_run(call, err);
}
