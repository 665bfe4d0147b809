/* The parts of the editor that know particular ops: placeholders, checks of sizes, the export. */
#include <stdio.h>
#include <stdlib.h>
#include <unspool/control.h>

#include "ops/family.h"
#include "src/core/sized.h"
#include "src/graph/session.h"
#include "src/graph/transform.h"

static usp_value *placeholder_like(usp_graph *graph, const char *name, const usp_value *value)
{
    usp_shape shape = { .rank = value->type.rank };
    memcpy(shape.sizes, value->type.shape, sizeof shape.sizes);
    return usp_placeholder(graph, name, value->type.dtype, shape);
}

usp_value *usp_replace_with_placeholder_handler(usp_transform_info *info, usp_value *input)
{
    usp_graph *graph = usp_transform_graph(info);
    char *wanted = NULL;
    if (!input || !usp_is_tensor(input))
        return usp_graph_refuse(graph, "placeholder", "can stand only for a tensor");
    const char *slash = strrchr(input->node->name, '/');
    if (asprintf(&wanted, "geph__%s_%zu", slash ? slash + 1 : input->node->name, input->index) < 0)
        return usp_graph_no_memory(graph, "placeholder");
    pthread_mutex_lock(&graph->lock);
    char *name = usp_transform_name(info, wanted);
    usp_value *placeholder = name ? placeholder_like(graph, name, input) : NULL;
    pthread_mutex_unlock(&graph->lock);
    free(name);
    free(wanted);
    return placeholder;
}

usp_status usp_keep_sizes(const usp_value *old, usp_value **value, bool exactly, usp_error *err)
{
    usp_status st = usp_check_replacement(old, *value, err);
    usp_shape shape = { .rank = old->type.rank };
    bool differs = false;
    for (int i = 0; st == USP_OK && i < shape.rank; i++) {
        shape.sizes[i] = old->type.shape[i];
        differs |=
            shape.sizes[i] != (*value)->type.shape[i] && (exactly || shape.sizes[i] != USP_ANY);
    }
    usp_graph *graph = (*value)->node->graph;
    if (differs && !(*value = usp_with_shape(*value, shape)))
        return usp_transform_failure(graph, err);
    return st;
}

typedef struct export
{
    const usp_inference *what;
    usp_graph *graph;
    usp_subgraph *view, *outputs;
    usp_subgraph *frozen; /* the variables */
    usp_tensor *values;   /* one for each of those */
    usp_reroute *inputs;
    usp_transform_info *info;
}
export;

static bool only_for_dropout(const usp_node *node, size_t input)
{
    return node->op == usp_dropout_ops && input > 0;
}

/* The view has all that is needed, so what comes from outside it is for a dropout. */
static usp_value *leave_out(usp_transform_info *info, usp_value *input)
{
    (void)info;
    (void)input;
    return NULL;
}

static usp_value *named_like(usp_transform_info *info, const usp_value *op, usp_value *value)
{
    char *name = value ? usp_transform_name(info, op->node->name) : NULL;
    value = name ? usp_named(name, value) : NULL;
    free(name);
    return value;
}

static usp_value *export_op(usp_transform_info *info, usp_value *op, usp_list inputs)
{
    const export *e = usp_transform_context(info);
    usp_list controls = usp_transform_controls(info);
    if (op->node->op == usp_dropout_ops)
        return controls.count || usp_subgraph_has(e->outputs, op)
                   ? named_like(info, op, usp_after(controls, inputs.items[0]))
                   : inputs.items[0];
    if (!usp_subgraph_has(e->frozen, op->node->owner->outputs))
        return usp_copy_op_handler(info, op, inputs);

    if (usp_is_variable(op)) {
        usp_tensor *value = &e->values[usp_subgraph_place(e->frozen, op->node)];
        usp_value *constant = usp_constant(e->graph, value);
        usp_tensor_free(value);
        return named_like(info, op, constant);
    }
    if (usp_is_tensor(op) && !(op->node->op->flags & USP_OP_STORES)) /* reads it again */
        return named_like(info, op, usp_after(controls, usp_transformed(info, usp_op_owner(op))));
    return usp_graph_refuse(e->graph, "export", "'%s' is frozen, and cannot be changed",
                            op->node->owner->name);
}

/* One run reads them all. */
static usp_status freeze(export *e, usp_error *err)
{
    if (usp_session_graph(e->what->freeze) != e->view->graph)
        return usp_fail(err, USP_EINVAL, "the session to freeze runs another graph");
    usp_status st =
        usp_subgraph_filter(e->view, &(usp_matcher){ .type = "variable" }, &e->frozen, err);
    if (st != USP_OK || !e->frozen->count)
        return st;
    e->values = calloc(e->frozen->count, sizeof *e->values);
    if (!e->values)
        return usp_no_memory(err);
    const usp_run run = { .fetches = usp_subgraph_ops(e->frozen) };
    return usp_session_run(e->what->freeze, &run, USP_SESSION_TIMEOUT, e->values, err);
}

static usp_status add_inputs(export *e, usp_error *err)
{
    usp_list inputs = e->what->inputs;
    for (size_t i = 0; i < inputs.count; i++) {
        usp_value *input = inputs.items[i];
        char *name = NULL;
        if (!usp_is_tensor(input))
            return usp_fail(err, USP_EINVAL, "input '%s' is not a tensor", input->node->name);
        if (input->index && asprintf(&name, "%s_%zu", input->node->name, input->index) < 0)
            return usp_no_memory(err);
        char *vacant = usp_transform_name(e->info, name ? name : input->node->name);
        e->inputs[i] =
            (usp_reroute){ .from = input,
                           .to = vacant ? placeholder_like(e->graph, vacant, input) : NULL };
        free(name);
        free(vacant);
    }
    return usp_graph_check(e->graph, err);
}

static void give_counterparts(const export *e)
{
    const usp_inference *what = e->what;
    for (size_t i = 0; what->new_outputs && i < what->outputs.count; i++) {
        usp_value *output = what->outputs.items[i], *copy = usp_transformed(e->info, output);
        for (size_t j = 0; j < what->inputs.count; j++)
            copy = e->inputs[j].from == output ? e->inputs[j].to : copy;
        what->new_outputs[i] = copy;
    }
    for (size_t i = 0; what->new_inputs && i < what->inputs.count; i++)
        what->new_inputs[i] = e->inputs[i].to;
}

static usp_status build(export *e, usp_error *err)
{
    const usp_inference *what = e->what;
    usp_status st = usp_subgraph_walk(what->outputs, what->inputs, only_for_dropout, &e->view, err);
    if (st == USP_OK)
        st = usp_subgraph_new(what->outputs, &e->outputs, err);
    for (size_t i = 0; st == USP_OK && i < what->outputs.count; i++)
        if (what->outputs.items[i]->node->region)
            st = usp_fail(err, USP_EINVAL, "output '%s' is inside a loop or a branch",
                          what->outputs.items[i]->node->name);
    if (st == USP_OK && what->freeze)
        st = freeze(e, err);
    if (st == USP_OK)
        st = usp_graph_new(&e->graph, err);
    if (st == USP_OK && !(e->inputs = calloc(what->inputs.count + 1, sizeof *e->inputs)))
        st = usp_no_memory(err);
    const usp_transformer how = { .into = e->graph,
                                  .reroutes = e->inputs,
                                  .reroute_count = what->inputs.count,
                                  .op_handler = export_op,
                                  .input_handler = leave_out,
                                  .context = e };
    if (st == USP_OK)
        st = usp_transform_new(e->view, &how, &e->info, err);
    if (st != USP_OK)
        return st;
    e->info->ignores = only_for_dropout;
    st = add_inputs(e, err);
    return st == USP_OK ? usp_transform_run(e->info, err) : st;
}

usp_status usp_export_inference(const usp_inference *what, usp_graph **out, usp_error *err)
{
    usp_inference taken = { 0 };
    export e = { .what = &taken };
    usp_status st = what ? USP_TAKE_SIZED(usp_inference, new_inputs, what, &taken, err)
                         : usp_fail(err, USP_EINVAL, "nothing to export");
    if (st == USP_OK)
        st = build(&e, err);
    if (st == USP_OK)
        give_counterparts(&e);
    *out = st == USP_OK ? e.graph : NULL;
    for (size_t i = 0; e.values && i < e.frozen->count; i++)
        usp_tensor_free(&e.values[i]);
    usp_transform_info_free(e.info);
    usp_subgraph_free(e.view);
    usp_subgraph_free(e.outputs);
    usp_subgraph_free(e.frozen);
    free(e.values);
    free(e.inputs);
    if (st != USP_OK)
        usp_graph_free(e.graph);
    return st;
}
