/* usp_gradients(), and the ops that start and stop a gradient. */
#include "ops/gradient.h"

#include "src/graph/region.h"

enum { STOP_GRADIENT, FILL };

const usp_grad_sum usp_gradient_sum = { .add = usp_add,
                                        .is_sparse = usp_is_sparse,
                                        .join = usp_sparse_join };

void usp_grad_unchanged(const usp_grad_call *call)
{
    call->dx[0] = call->dy[0];
}

usp_value *usp_node_like(usp_node_spec spec, usp_value *like)
{
    usp_value *inputs[3] = { 0 };
    for (size_t i = 0; i < spec.inputs.count; i++)
        inputs[i] = spec.inputs.items[i];
    spec.inputs.items = inputs;
    if (!like || !usp_is_tensor(like) || !usp_sizes_known(&like->type))
        inputs[spec.inputs.count++] = like;
    if (like) {
        spec.graph = like->node->graph;
        spec.type = like->type;
    }
    return usp_node_add(&spec);
}

void usp_take_like(const usp_call *call, size_t input_count)
{
    if (call->in_count > input_count)
        *call->out = *call->in[input_count];
}

static usp_status fill_shape(const usp_call *call, usp_error *err)
{
    usp_take_like(call, 0);
    if (call->out->dtype == USP_STRING)
        return usp_wrong_type("numbers or bool", call->out, err);
    return USP_OK;
}

static usp_status fill_run(usp_call *call, usp_error *err)
{
    (void)err;
    double number = *(const double *)call->attrs;
    if (usp_tensor_count(call->out))
        usp_cast_tensor(&(usp_tensor){ .dtype = USP_FLOAT64, .data = &number },
                        &(usp_tensor){ .dtype = call->out->dtype, .data = call->out->data });
    usp_repeat_first(call->out);
    return USP_OK;
}

const usp_op usp_gradient_ops[] = {
    [STOP_GRADIENT] = { .name = "stop_gradient",
                        .flags = USP_OP_PURE | USP_OP_VIEW | USP_OP_NO_GRAD,
                        .shape = usp_shape_of_input },
    [FILL] = { .name = "fill",
               .flags = USP_OP_PURE | USP_OP_NO_GRAD,
               .shape = fill_shape,
               .run = fill_run },
    { 0 },
};

usp_value *usp_stop_gradient(usp_value *x)
{
    return usp_apply(&usp_gradient_ops[STOP_GRADIENT], USP_LIST(x));
}

usp_value *usp_scalar_like(const usp_value *x, double number)
{
    return x ? usp_scalar(x->node->graph, x->type.dtype, number) : NULL;
}

usp_value *usp_fill_like(usp_value *x, double number)
{
    usp_node_spec spec = { .op = &usp_gradient_ops[FILL],
                           .attrs = &number,
                           .attrs_size = sizeof number };
    return usp_node_like(spec, x);
}

double usp_filled_with(const usp_value *fill)
{
    return *(const double *)fill->node->attrs;
}

usp_value *usp_zeros_like(usp_value *x)
{
    return usp_fill_like(x, 0);
}

static bool differentiable(usp_graph *graph, const usp_value *value)
{
    if (!value)
        usp_graph_refuse(graph, "gradients", "y or an x is NULL");
    else if (value->node->graph != graph)
        usp_graph_refuse(graph, "gradients", "'%s' belongs to another graph", value->node->name);
    else if (value->node->region != usp_region_current(graph))
        usp_graph_refuse(graph, "gradients",
                         "the border of a loop or a branch lies between here and '%s'",
                         value->node->name);
    else if (!usp_is_float(value->type.dtype))
        usp_graph_refuse(graph, "gradients", "'%s' is not float32 or float64", value->node->name);
    else
        return true;
    return false;
}

static bool differentiate(usp_value *y, usp_list xs, usp_value **out)
{
    const usp_value *any = y || !xs.count || !xs.items ? y : xs.items[0];
    usp_graph *graph = any ? any->node->graph : NULL;
    if (!differentiable(graph, y))
        return false;
    for (size_t i = 0; i < xs.count; i++)
        if (!differentiable(graph, xs.items ? xs.items[i] : NULL))
            return false;

    usp_value *ones = usp_fill_like(y, 1);
    if (!ones || !usp_backprop(USP_LIST(y), &ones, xs, out, &usp_gradient_sum))
        return false;
    for (size_t i = 0; i < xs.count; i++)
        if (!out[i])
            return usp_graph_refuse(graph, "gradients", "no gradient flows from '%s' to '%s'",
                                    y->node->name, xs.items[i]->node->name) != NULL;
    return true;
}

void usp_gradients(usp_value *y, usp_list xs, usp_value **out)
{
    if (!differentiate(y, xs, out))
        for (size_t i = 0; i < xs.count; i++)
            out[i] = NULL;
}
