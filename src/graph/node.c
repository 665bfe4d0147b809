/* Adds a node: checks its edges, infers its types and names it. */
#include "src/graph/node.h"

#include <stdlib.h>

#include "src/core/error.h"
#include "src/core/tensor.h"
#include "src/graph/attrs.h"
#include "src/graph/region.h"

bool usp_types_fit(const usp_tensor *a, const usp_tensor *b)
{
    bool fit = a->dtype == b->dtype && a->rank == b->rank;
    for (int i = 0; fit && i < a->rank; i++)
        fit = usp_sizes_fit(a->shape[i], b->shape[i]);
    return fit;
}

usp_status usp_type_bytes(const usp_tensor *type, int64_t unknown, size_t *bytes, usp_error *err)
{
    int64_t shape[USP_MAX_RANK];
    for (int i = 0; i < USP_MAX_RANK; i++)
        shape[i] = type->shape[i] == USP_ANY ? unknown : type->shape[i];
    return usp_shape_check("output", type->dtype, type->rank, shape, bytes, err);
}

static bool is_settled(const usp_tensor *type)
{
    for (int i = 0; i < type->rank; i++)
        if (type->shape[i] == USP_ANY)
            return false;
    return true;
}

static usp_value *edge_at(const usp_node_spec *spec, size_t i)
{
    const usp_list *list = i < spec->inputs.count ? &spec->inputs : &spec->controls;
    return list->items ? list->items[i < spec->inputs.count ? i : i - spec->inputs.count] : NULL;
}

static usp_graph *graph_of(const usp_node_spec *spec)
{
    if (spec->graph)
        return spec->graph;
    for (size_t i = 0; i < spec->inputs.count + spec->controls.count; i++)
        if (edge_at(spec, i))
            return edge_at(spec, i)->node->graph;
    return NULL;
}

static usp_status connect(usp_node *node, const usp_node_spec *spec, usp_error *err)
{
    size_t count = node->input_count + node->control_count;
    node->inputs = calloc(count + 1, sizeof(usp_value *));
    if (!node->inputs)
        return usp_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        usp_value *value = edge_at(spec, i);
        if (!value)
            return usp_fail(err, USP_EINVAL, "input %zu is NULL", i);
        if (value->node->graph != node->graph)
            return usp_fail(err, USP_EINVAL, "'%s' belongs to another graph", value->node->name);
        bool handle = i < node->op->handle_count || (i == 0 && (node->op->flags & USP_OP_HANDLE)) ||
                      node->regions[0];
        if (i < node->input_count && !handle && !usp_is_tensor(value))
            return usp_fail(err, USP_EINVAL, "'%s' is not a tensor", value->node->name);
        node->inputs[i] = value;
        usp_status st = usp_region_reach(node->region, &node->inputs[i], err);
        if (st != USP_OK)
            return st;
    }
    return USP_OK;
}

static usp_status infer(usp_node *node, const usp_node_spec *spec, usp_error *err)
{
    const usp_tensor **in = calloc(node->input_count + 1, sizeof(usp_tensor *));
    usp_tensor *out = calloc(node->output_count, sizeof *out);
    usp_status st = USP_OK;
    if (!in || !out) {
        st = usp_no_memory(err);
        goto done;
    }
    node->settled = true;
    for (size_t i = 0; i < node->input_count; i++) {
        in[i] = &spec->inputs.items[i]->type;
        node->settled &= is_settled(in[i]);
    }
    out[0] = spec->type;
    if (node->op->shape)
        st = node->op->shape(&(usp_call){ .node = node,
                                          .attrs = node->attrs,
                                          .in = in,
                                          .in_count = node->input_count,
                                          .out = out,
                                          .out_count = node->output_count },
                             err);
    for (size_t i = 0; st == USP_OK && i < node->output_count; i++) {
        size_t bytes = 0;
        out[i].data = out[i].owner = NULL;
        node->outputs[i] = (usp_value){ .node = node, .index = i, .type = out[i] };
        if (out[i].dtype)
            st = usp_type_bytes(&out[i], 1, &bytes, err);
        node->settled &= st == USP_OK && is_settled(&out[i]);
    }
done:
    free(in);
    free(out);
    return st;
}

static usp_status enter(usp_graph *graph, usp_node *node, const char *name, usp_error *err)
{
    if (graph->node_count == graph->node_capacity) {
        size_t capacity = 2 * graph->node_capacity + 64;
        usp_node **nodes = realloc(graph->nodes, capacity * sizeof(usp_node *));
        if (!nodes)
            return usp_no_memory(err);
        graph->nodes = nodes;
        graph->node_capacity = capacity;
    }
    node->id = graph->node_count;
    usp_status st = usp_node_name(node, name, err);
    if (st == USP_OK)
        graph->nodes[graph->node_count++] = node;
    return st;
}

static usp_status build(usp_graph *graph, usp_node *node, const usp_node_spec *spec, usp_error *err)
{
    memcpy(node->regions, spec->regions, sizeof node->regions);
    node->graph = graph;
    node->op = spec->op;
    node->owner = spec->owner ? spec->owner : node;
    node->input_count = spec->inputs.count;
    node->control_count = spec->controls.count;
    node->attrs = spec->attrs_size ? usp_attrs_new(spec->attrs, spec->attrs_size)
                                   : usp_attrs_share(spec->shared_attrs);
    if (spec->attrs_size && !node->attrs)
        return usp_no_memory(err);
    usp_status st = connect(node, spec, err);
    if (st == USP_OK)
        st = infer(node, spec, err);
    if (st != USP_OK)
        return st;
    pthread_mutex_lock(&graph->lock);
    st = enter(graph, node, spec->name, err);
    pthread_mutex_unlock(&graph->lock);
    return st;
}

bool usp_node_stores(const usp_node *node)
{
    bool stores = node->op->flags & USP_OP_STORES;
    for (size_t i = 0; i < USP_MOST_REGIONS && node->regions[i]; i++)
        stores |= node->regions[i]->stores;
    return stores;
}

usp_status usp_node_make(usp_graph *graph, usp_region *region, const usp_node_spec *spec,
                         usp_value **out, usp_error *err)
{
    size_t outputs = spec->output_count ? spec->output_count : 1;
    usp_node *node = calloc(1, sizeof *node + outputs * sizeof *node->outputs);
    if (!node)
        return usp_no_memory(err);
    node->output_count = outputs;
    node->region = region;
    usp_status st = build(graph, node, spec, err);
    if (st != USP_OK) {
        usp_attrs_drop(node->attrs, NULL);
        free(node->inputs);
        free(node);
        return st;
    }
    if (region) {
        region->stores |= usp_node_stores(node);
        region->first_id = region->end_id ? region->first_id : node->id;
        region->end_id = node->id + 1;
    }
    *out = node->outputs;
    return USP_OK;
}

/* A node with no edges, such as a constant or a variable, is the same in every iteration. */
static usp_status choose_region(const usp_graph *graph, const usp_node_spec *spec,
                                usp_region **region, usp_error *err)
{
    const usp_op *op = spec->op;
    bool rises = !spec->inputs.count && !spec->controls.count && !spec->owner &&
                 !spec->regions[0] && !(op->flags & USP_OP_WAITS);
    bool fits = !(op->flags & USP_OP_WAITS) && !op->commit &&
                ((op->flags & USP_OP_NESTS) || (!spec->owner && !op->open));
    *region = rises ? NULL : usp_region_current(graph);
    return fits || !*region
               ? USP_OK
               : usp_fail(err, USP_EINVAL, "cannot stand in a loop or a branch; build it outside");
}

usp_value *usp_node_add(const usp_node_spec *spec)
{
    usp_graph *graph = graph_of(spec);
    usp_region *region = NULL;
    usp_value *first = NULL;
    usp_error err;
    if (graph && choose_region(graph, spec, &region, &err) == USP_OK &&
        usp_node_make(graph, region, spec, &first, &err) == USP_OK)
        return first;
    if (spec->op->free_attrs && !spec->shared_attrs)
        spec->op->free_attrs(spec->attrs);
    return usp_graph_fail(graph, spec->op->name, &err);
}
