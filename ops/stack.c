/* Ops that add an axis or take one away, on any dtype. */
#include "ops/array.h"
#include "ops/axis.h"

enum { EXPAND_DIMS, SQUEEZE, STACK, UNSTACK };

static usp_status expand_shape(const usp_call *call, usp_error *err)
{
    return usp_add_axis(call->in[0], usp_axis_of(call->node), 1, call->out, err);
}

/* Also that of squeeze, which is an unstack into one part. */
static usp_status unstack_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *x = call->in[0];
    int axis = usp_axis_of(call->node);
    usp_status st = usp_check_axis(x, axis, err);
    if (st == USP_OK && !usp_sizes_fit(x->shape[usp_axis_in(x, axis)], (int64_t)call->out_count))
        return usp_fail(err, USP_EINVAL, "the size of axis %d of %s is not %zu", axis,
                        usp_tensor_text(x).text, call->out_count);
    for (size_t i = 0; st == USP_OK && i < call->out_count; i++)
        st = usp_drop_axis(x, axis, &call->out[i], err);
    return st;
}

usp_status usp_common_type(const usp_call *call, usp_tensor *type, usp_error *err)
{
    *type = *call->in[0];
    for (size_t i = 1; i < call->in_count; i++) {
        if (!usp_types_fit(type, call->in[i]))
            return usp_mismatch("parts differ", type, call->in[i], err);
        for (int axis = 0; axis < type->rank; axis++)
            if (type->shape[axis] == USP_ANY)
                type->shape[axis] = call->in[i]->shape[axis];
    }
    return USP_OK;
}

static usp_status stack_shape(const usp_call *call, usp_error *err)
{
    usp_tensor part;
    usp_status st = usp_common_type(call, &part, err);
    if (st != USP_OK)
        return st;
    return usp_add_axis(&part, usp_axis_of(call->node), (int64_t)call->in_count, call->out, err);
}

static usp_status stack_run(usp_call *call, usp_error *err)
{
    (void)err;
    usp_lines l = usp_lines_of(call->out, usp_axis_of(call->node));
    size_t bytes = l.inner * usp_dtype_size(call->out->dtype);
    for (size_t i = 0; bytes && l.outer && i < l.size; i++)
        usp_copy_rows((char *)call->out->data + i * bytes, l.size * bytes, call->in[i]->data, bytes,
                      l.outer, bytes);
    return USP_OK;
}

static usp_status unstack_run(usp_call *call, usp_error *err)
{
    (void)err;
    usp_lines l = usp_lines_of(call->in[0], usp_axis_of(call->node));
    size_t bytes = l.inner * usp_dtype_size(call->out->dtype);
    for (size_t i = 0; bytes && l.outer && i < l.size; i++)
        usp_copy_rows(call->out[i].data, bytes, (const char *)call->in[0]->data + i * bytes,
                      l.size * bytes, l.outer, bytes);
    return USP_OK;
}

static void expand_grad(const usp_grad_call *call)
{
    call->dx[0] = usp_squeeze(call->dy[0], usp_axis_of(call->node));
}

static void squeeze_grad(const usp_grad_call *call)
{
    call->dx[0] = usp_expand_dims(call->dy[0], usp_axis_of(call->node));
}

static void stack_grad(const usp_grad_call *call)
{
    usp_unstack(call->dy[0], usp_axis_of(call->node), call->node->input_count, call->dx);
}

static void unstack_grad(const usp_grad_call *call)
{
    call->dx[0] = usp_join_gradients(call, usp_stack, usp_axis_of(call->node));
}

const usp_op usp_stack_ops[] = {
    [EXPAND_DIMS] = { .name = "expand_dims",
                      .flags = USP_OP_PURE | USP_OP_VIEW,
                      .shape = expand_shape,
                      .grad = expand_grad },
    [SQUEEZE] = { .name = "squeeze",
                  .flags = USP_OP_PURE | USP_OP_VIEW,
                  .shape = unstack_shape,
                  .grad = squeeze_grad },
    [STACK] = { .name = "stack",
                .flags = USP_OP_PURE,
                .shape = stack_shape,
                .run = stack_run,
                .grad = stack_grad },
    [UNSTACK] = { .name = "unstack",
                  .flags = USP_OP_PURE,
                  .shape = unstack_shape,
                  .run = unstack_run,
                  .grad = unstack_grad },
    { 0 },
};

usp_value *usp_expand_dims(usp_value *x, int axis)
{
    return usp_apply_along(&usp_stack_ops[EXPAND_DIMS], USP_LIST(x), axis);
}

usp_value *usp_squeeze(usp_value *x, int axis)
{
    if (axis != USP_ALL_AXES || !x || !usp_is_tensor(x))
        return usp_apply_along(&usp_stack_ops[SQUEEZE], USP_LIST(x), axis);
    if (!usp_sizes_known(&x->type))
        return usp_graph_refuse(x->node->graph, "squeeze", "name the axis, as %s has unknown sizes",
                                usp_tensor_text(&x->type).text);
    usp_shape shape = { 0 };
    for (int i = 0; i < x->type.rank; i++)
        if (x->type.shape[i] != 1)
            shape.sizes[shape.rank++] = x->type.shape[i];
    return usp_reshape(x, shape);
}

usp_value *usp_stack(usp_list parts, int axis)
{
    return usp_apply_along(&usp_stack_ops[STACK], parts, axis);
}

bool usp_is_stack(const usp_value *value)
{
    return value->node->op == &usp_stack_ops[STACK];
}

void usp_unstack(usp_value *x, int axis, size_t count, usp_value **parts)
{
    usp_add_parts(&(usp_node_spec){ .op = &usp_stack_ops[UNSTACK],
                                    .inputs = USP_LIST(x),
                                    .output_count = count,
                                    .attrs = &axis,
                                    .attrs_size = sizeof axis },
                  parts);
}
