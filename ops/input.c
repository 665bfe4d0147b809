/* Handles: the values that stand for a queue or a reader. */
#include "ops/input.h"

const usp_op usp_handle_ops[] = {
    { .name = "handle_after", .flags = USP_OP_NO_GRAD },
    { 0 },
};

static const usp_node *owner_of(const usp_value *handle)
{
    return handle->node->op == usp_handle_ops ? handle->node->owner : handle->node;
}

bool usp_is_handle(const usp_value *value)
{
    return value && owner_of(value)->op->cancel;
}

usp_value *usp_handle_after(usp_list dependencies, usp_value *handle)
{
    usp_graph *graph = handle->node->graph;
    usp_value *done = usp_group(graph, dependencies);
    return usp_node_add(&(usp_node_spec){ .op = usp_handle_ops,
                                          .graph = graph,
                                          .controls = USP_LIST(done, handle),
                                          .owner = owner_of(handle) });
}

const usp_node *usp_handle_owner(usp_value *handle, const usp_op *kind, const usp_node_spec *spec)
{
    if (handle && owner_of(handle)->op == kind)
        return owner_of(handle);
    if (handle)
        usp_graph_refuse(handle->node->graph, spec->op->name, "'%s' is not a %s",
                         handle->node->name, kind->name);
    for (size_t i = 0; !handle && spec->inputs.items && i < spec->inputs.count; i++)
        if (spec->inputs.items[i])
            usp_graph_refuse(spec->inputs.items[i]->node->graph, spec->op->name, "no %s given",
                             kind->name);
    return NULL;
}

usp_value *usp_handle_apply(usp_value *handle, const usp_op *kind, const usp_node_spec *given)
{
    usp_node_spec spec = *given;
    spec.owner = usp_handle_owner(handle, kind, &spec);
    if (!spec.owner)
        return NULL;
    spec.graph = spec.owner->graph;
    if (handle->node != spec.owner || spec.owner->control_count)
        spec.controls = (usp_list){ &handle, 1 };
    return usp_node_add(&spec);
}

usp_status usp_wait_outcome(const usp_call *call, usp_status st, usp_error *err)
{
    if (atomic_load(call->run->closed))
        return usp_fail(err, USP_ECANCELLED, "the session was closed during the run");
    return st == USP_ETIMEOUT ? usp_node_blame(call->node, st, err) : st;
}

usp_value *usp_output_of(usp_value *value, size_t index)
{
    if (!value)
        return NULL;
    usp_node *node = value->node;
    if (index >= node->output_count)
        return usp_graph_refuse(node->graph, "output_of", "'%s' has no output %zu: it has %zu",
                                node->name, index, node->output_count);
    return &node->outputs[index];
}
