/* Gives each op its turn with the handlers, and keeps what they make of it. */
#include "src/graph/transform.h"

#include <search.h>
#include <stdlib.h>

#include "src/core/error.h"
#include "src/core/sized.h"

static int compare_inner(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const usp_inner *)left)->key;
    uintptr_t b = (uintptr_t)((const usp_inner *)right)->key;
    return (a > b) - (a < b);
}

static usp_inner *find_inner(const usp_transform_info *info, const void *key)
{
    usp_inner *const *found = tfind(&(usp_inner){ .key = key }, &info->inner, compare_inner);
    return found ? *found : NULL;
}

usp_inner *usp_transform_inner(usp_transform_info *info, const void *key, bool add)
{
    usp_inner *entry = find_inner(info, key);
    if (entry || !add || !(entry = calloc(1, sizeof *entry)))
        return entry;
    entry->key = key;
    if (tsearch(entry, &info->inner, compare_inner))
        return entry;
    free(entry);
    return NULL;
}

/* NULL for an op outside the view, or one in a loop that has not been copied. */
static const usp_image *image_of(const usp_transform_info *info, const usp_node *node)
{
    if (usp_is_inner(node, info->home)) {
        const usp_inner *inner = find_inner(info, node);
        return inner ? &inner->image : NULL;
    }
    size_t place = usp_subgraph_place(&info->view, node);
    return place == USP_OUTSIDE ? NULL : &info->images[place];
}

static usp_value *output_of(const usp_image *image, size_t index)
{
    return image && image->first ? usp_op_output(image->first, image->first->index + index) : NULL;
}

usp_value *usp_transformed(const usp_transform_info *info, const usp_value *value)
{
    return info && value ? output_of(image_of(info, value->node), value->index) : NULL;
}

usp_graph *usp_transform_graph(const usp_transform_info *info)
{
    return info->how.into;
}

void *usp_transform_context(const usp_transform_info *info)
{
    return info->how.context;
}

usp_list usp_transform_controls(const usp_transform_info *info)
{
    return info->turn ? info->turn->controls : (usp_list){ 0 };
}

usp_value *usp_transform_op_if_inside_handler(usp_transform_info *info, usp_value *op,
                                              bool keep_if_possible)
{
    const usp_image *image = op ? image_of(info, op->node) : NULL;
    if (image)
        return image->first;
    return keep_if_possible && usp_value_graph(op) == info->how.into ? op : NULL;
}

static usp_value *keep_control(usp_transform_info *info, usp_value *op)
{
    return usp_transform_op_if_inside_handler(info, op, true);
}

usp_value *usp_keep_if_possible_handler(usp_transform_info *info, usp_value *input)
{
    return usp_value_graph(input) == info->how.into
               ? input
               : usp_replace_with_placeholder_handler(info, input);
}

static usp_status check_made(const usp_transform_info *info, const usp_value *value, usp_error *err)
{
    if (value && value->node->graph != info->how.into)
        return usp_fail(err, USP_EINVAL, "a handler gave '%s', which belongs to another graph",
                        value->node->name);
    return USP_OK;
}

static usp_status map_input(usp_transform_info *info, const usp_value *old, usp_edge edge,
                            usp_value **out, usp_error *err)
{
    const usp_node *source = edge.value->node;
    const usp_image *image = edge.as_is ? NULL : image_of(info, source);
    bool kept = edge.as_is || (!image && !usp_is_tensor(old));
    *out = kept                               ? edge.value
           : image                            ? output_of(image, edge.value->index)
           : usp_is_inner(source, info->home) ? NULL /* ignored */
                                              : info->how.input_handler(info, edge.value);
    if (!*out)
        return USP_OK;
    if (!usp_is_tensor(old) && (image ? !image->faithful : source->graph != info->how.into))
        return usp_fail(err, USP_EINVAL, "'%s' is not a tensor, so it must be copied too",
                        source->name);
    usp_status st = check_made(info, *out, err);
    return st == USP_OK && usp_is_tensor(old) ? usp_keep_sizes(old, out, false, err) : st;
}

/* `edges` is NULL for the node's own. `values` has room for them. */
static usp_status map_edges(usp_transform_info *info, usp_turn *turn, const usp_edge *edges,
                            size_t count, usp_value **values, usp_error *err)
{
    const usp_node *node = turn->node;
    turn->inputs = (usp_list){ values, node->input_count };
    turn->controls = (usp_list){ values + node->input_count, 0 };
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < count; i++) {
        usp_edge edge = edges ? edges[i] : (usp_edge){ .value = node->inputs[i] };
        if (i < node->input_count) {
            st = map_input(info, node->inputs[i], edge, &values[i], err);
            continue;
        }
        usp_value *op =
            edge.as_is ? edge.value : info->how.control_handler(info, edge.value->node->outputs);
        st = check_made(info, op, err);
        if (op)
            values[node->input_count + turn->controls.count++] = op;
    }
    return st;
}

usp_status usp_transform_failure(usp_graph *graph, usp_error *err)
{
    usp_status st = usp_graph_check(graph, err);
    return st != USP_OK ? st : usp_fail(err, USP_EINVAL, "the handler gave NULL");
}

static usp_status take_turn(usp_transform_info *info, const usp_node *node, const usp_edge *edges,
                            size_t count, usp_buffer *values, usp_image *image, usp_error *err)
{
    if (!usp_buffer_reserve(values, count * sizeof(usp_value *)))
        return usp_no_memory(err);
    usp_turn turn = { .node = node }, *outer = info->turn;
    usp_status st = map_edges(info, &turn, edges, count, (usp_value **)values->data, err);
    if (st != USP_OK)
        return usp_node_blame(node, st, err);
    info->turn = &turn;
    usp_value *made = info->how.op_handler(info, usp_output(node, 0), turn.inputs);
    info->turn = outer;

    st = made ? check_made(info, made, err) : usp_transform_failure(info->how.into, err);
    *image = (usp_image){ made, made == turn.copy || made == node->outputs };
    for (size_t i = 0; st == USP_OK && i < node->output_count; i++)
        if (usp_is_tensor(&node->outputs[i]))
            st = usp_check_replacement(&node->outputs[i], output_of(image, i), err);
    return st == USP_OK ? st : usp_node_blame(node, st, err);
}

usp_status usp_transform_region(usp_transform_info *info, const usp_region *region, usp_error *err)
{
    usp_buffer ops = { 0 }, values = { 0 };
    usp_status st = usp_region_ops(region, info->ignores, &ops, NULL, err);
    for (size_t i = 0; st == USP_OK && i < usp_list_of(&ops).count; i++) {
        const usp_node *node = usp_list_of(&ops).items[i]->node;
        if (node->op == &usp_argument_op)
            continue;
        usp_inner *inner = usp_transform_inner(info, node, true);
        st = inner ? take_turn(info, node, NULL, node->input_count + node->control_count, &values,
                               &inner->image, err)
                   : usp_no_memory(err);
    }
    usp_buffer_clear(&ops);
    usp_buffer_clear(&values);
    return st;
}

/* A loop is younger than the ops in it, so from the back it is met first. */
static usp_status check_inner_ops(usp_transform_info *info, usp_error *err)
{
    for (size_t place = info->view.count; place-- > 0;) {
        const usp_node *node = info->view.ops[place]->node;
        if (!usp_is_inner(node, info->home)) {
            for (size_t r = 0; r < USP_MOST_REGIONS && node->regions[r]; r++)
                if (!usp_transform_inner(info, node->regions[r], true))
                    return usp_no_memory(err);
            continue;
        }
        const usp_region *region = node->region;
        while (region && !find_inner(info, region))
            region = region->parent;
        if (!region)
            return usp_fail(err, USP_EINVAL, "'%s' is in the view, but its loop or branch is not",
                            node->name);
    }
    return USP_OK;
}

/* Copies keep their gradient's number, which later gradients in their graph must not get. */
static void reserve_gradient_numbers(usp_graph *from, usp_graph *into)
{
    pthread_mutex_lock(&from->lock);
    size_t used = from->gradient_number;
    pthread_mutex_unlock(&from->lock);
    pthread_mutex_lock(&into->lock);
    if (into->gradient_number < used)
        into->gradient_number = used;
    pthread_mutex_unlock(&into->lock);
}

usp_status usp_transform_run(usp_transform_info *info, usp_error *err)
{
    reserve_gradient_numbers(info->view.graph, info->how.into);
    usp_status st = check_inner_ops(info, err);
    if (st == USP_OK)
        st = usp_edits_apply(info, err);
    if (st == USP_OK)
        st = usp_scope_choose(info, err);
    usp_buffer values = { 0 };
    for (size_t i = 0; st == USP_OK && i < info->order_count; i++) {
        size_t place = info->order[i], first = info->first_edge[place];
        st = take_turn(info, info->view.ops[place]->node, &info->edges[first],
                       info->first_edge[place + 1] - first, &values, &info->images[place], err);
    }
    usp_buffer_clear(&values);
    return st;
}

usp_status usp_transform_new(const usp_subgraph *view, const usp_transformer *how,
                             usp_transform_info **out, usp_error *err)
{
    usp_transform_info *info = calloc(1, sizeof *info);
    *out = NULL;
    if (!info)
        return usp_no_memory(err);
    info->view = (usp_subgraph){ .graph = view->graph,
                                 .ops = calloc(view->count + 1, sizeof(usp_value *)),
                                 .count = view->count };
    info->images = calloc(view->count + 1, sizeof *info->images);
    if (!info->view.ops || !info->images) {
        usp_transform_info_free(info);
        return usp_no_memory(err);
    }
    memcpy(info->view.ops, view->ops, view->count * sizeof(usp_value *));
    info->home = usp_region_current(view->graph);
    if (how)
        info->how = *how;
    if (!info->how.into)
        info->how.into = view->graph;
    if (!info->how.op_handler)
        info->how.op_handler = usp_copy_op_handler;
    if (!info->how.input_handler)
        info->how.input_handler = usp_replace_with_placeholder_handler;
    if (!info->how.control_handler)
        info->how.control_handler = keep_control;
    *out = info;
    return USP_OK;
}

void usp_transform_info_free(usp_transform_info *info)
{
    if (!info)
        return;
    tdestroy(info->inner, free);
    free(info->view.ops);
    free(info->images);
    free(info->scope);
    free(info->first_edge);
    free(info->edges);
    free(info->order);
    free(info);
}

usp_status usp_transform(const usp_subgraph *view, const usp_transformer *transformer,
                         usp_transform_info **out, usp_error *err)
{
    usp_transform_info *info = NULL;
    usp_transformer how = { 0 };
    usp_status st = view ? USP_TAKE_SIZED(usp_transformer, context, transformer, &how, err)
                         : usp_fail(err, USP_EINVAL, "no view given");
    if (st == USP_OK)
        st = usp_transform_new(view, &how, &info, err);
    if (st == USP_OK)
        st = usp_graph_check(info->how.into, err);
    if (st == USP_OK)
        st = usp_transform_run(info, err);
    if (st == USP_OK)
        st = usp_graph_check(info->how.into, err);
    if (out)
        *out = st == USP_OK ? info : NULL;
    if (!out || st != USP_OK)
        usp_transform_info_free(info);
    return st;
}

usp_status usp_subgraph_copy(const usp_subgraph *view, usp_graph *into, const char *scope,
                             usp_transform_info **out, usp_error *err)
{
    return usp_transform(view, &(usp_transformer){ .into = into, .dst_scope = scope }, out, err);
}
