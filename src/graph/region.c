#include "src/graph/region.h"

#include <search.h>
#include <stdlib.h>

#include "src/core/error.h"

const usp_op usp_argument_op = { .name = "argument", .flags = USP_OP_FED | USP_OP_NO_GRAD };

static _Thread_local usp_region *innermost;

typedef struct known {
    const usp_value *value;
    size_t index;
} known;

static int compare_known(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const known *)left)->value;
    uintptr_t b = (uintptr_t)((const known *)right)->value;
    return (a > b) - (a < b);
}

static const known *recall(void *const *tree, const usp_value *value)
{
    known *const *found = tfind(&(known){ .value = value }, tree, compare_known);
    return found ? *found : NULL;
}

static bool remember(void **tree, const usp_value *value, size_t index)
{
    known *entry = malloc(sizeof *entry);
    if (entry)
        *entry = (known){ value, index };
    if (entry && tsearch(entry, tree, compare_known))
        return true;
    free(entry);
    return false;
}

usp_region *usp_region_current(const usp_graph *graph)
{
    usp_region *region = innermost;
    while (region && region->graph != graph)
        region = region->next_open;
    return region;
}

void usp_region_suspend(usp_region *region)
{
    innermost = region->next_open;
}

void usp_region_resume(usp_region *region)
{
    innermost = region;
}

usp_region *usp_region_open(usp_graph *graph, const char *what, usp_region *forward)
{
    usp_region *parent = usp_region_current(graph);
    if (parent && parent->depth == USP_DEEPEST_REGION) {
        usp_graph_refuse(graph, what, "loops and branches nest at most %d deep",
                         USP_DEEPEST_REGION);
        return NULL;
    }
    usp_region *region = calloc(1, sizeof *region);
    if (!region) {
        usp_graph_no_memory(graph, what);
        return NULL;
    }
    *region = (usp_region){ .graph = graph,
                            .parent = parent,
                            .forward = forward,
                            .depth = parent ? parent->depth + 1 : 1,
                            .next_open = innermost };
    pthread_mutex_lock(&graph->lock);
    region->next_in_graph = graph->regions;
    graph->regions = region;
    pthread_mutex_unlock(&graph->lock);
    usp_region_resume(region);
    return region;
}

/* What is not a tensor keeps its owner, by which ops know a variable's reference. */
static usp_status add_argument(usp_region *region, const usp_tensor *type, usp_argument argument,
                               usp_value **out, usp_error *err)
{
    usp_node_spec spec = { .op = &usp_argument_op, .type = *type };
    if (argument.source && !usp_is_tensor(argument.source))
        spec.owner = argument.source->node->owner;
    if (!usp_buffer_reserve(&region->arguments, sizeof argument))
        return usp_no_memory(err);
    usp_status st = usp_node_make(region->graph, region, &spec, &argument.value, err);
    if (st != USP_OK)
        return st;
    size_t index = usp_argument_count(region);
    usp_buffer_append(&region->arguments, &argument, sizeof argument);
    *out = argument.value;
    return remember(&region->known, argument.value, index) &&
                   (!argument.source || remember(&region->known, argument.source, index))
               ? USP_OK
               : usp_no_memory(err);
}

usp_value *usp_region_declare(usp_region *region, const usp_tensor *type)
{
    usp_value *value = NULL;
    usp_error err;
    return add_argument(region, type, (usp_argument){ .saved = USP_NOT_SAVED }, &value, &err) ==
                   USP_OK
               ? value
               : usp_graph_fail(region->graph, usp_argument_op.name, &err);
}

size_t usp_argument_index(const usp_region *region, const usp_value *value)
{
    const known *found = value->node->region == region ? recall(&region->known, value) : NULL;
    return found ? found->index : SIZE_MAX;
}

bool usp_is_invariant(const usp_value *value)
{
    const usp_region *region = value->node->region;
    return value->node->op == &usp_argument_op &&
           usp_is_captured(usp_argument_at(region, usp_argument_index(region, value)));
}

/* Gradients are built under the graph's lock. */
static bool save(usp_region *forward, usp_value *value, size_t *index)
{
    const known *found = recall(&forward->places, value);
    *index = found ? found->index : usp_list_of(&forward->saved).count;
    return found ||
           (usp_list_add(&forward->saved, value) && remember(&forward->places, value, *index));
}

usp_status usp_region_reach(usp_region *region, usp_value **value, usp_error *err)
{
    usp_value *source = *value;
    usp_region *home = source->node->region;
    if (home == region)
        return USP_OK;
    if (!region)
        return usp_fail(err, USP_EINVAL,
                        "'%s' is inside another loop or branch, which must return it",
                        source->node->name);

    size_t saved = USP_NOT_SAVED;
    if (home && home == region->forward) {
        /* What the forward region captured is the same in every execution, so it is not saved. */
        size_t own = usp_argument_index(home, source);
        if (own != SIZE_MAX && usp_is_captured(usp_argument_at(home, own))) {
            *value = usp_argument_at(home, own)->source;
            return usp_region_reach(region, value, err);
        }
        if (!save(home, source, &saved))
            return usp_no_memory(err);
    } else {
        usp_status st = usp_region_reach(region->parent, &source, err);
        if (st != USP_OK)
            return st;
    }
    const known *there = recall(&region->known, source);
    if (!there)
        return add_argument(region, &source->type,
                            (usp_argument){ .source = source, .saved = saved }, value, err);
    *value = usp_argument_at(region, there->index)->value;
    return USP_OK;
}

static usp_status add_result(usp_region *region, size_t index, usp_value *value, usp_error *err)
{
    if (!value)
        return usp_fail(err, USP_EINVAL, "result %zu is NULL", index);
    if (value->node->graph != region->graph)
        return usp_fail(err, USP_EINVAL, "'%s' belongs to another graph", value->node->name);
    if (!usp_is_tensor(value))
        return usp_fail(err, USP_EINVAL, "result %zu, '%s', is not a tensor", index,
                        value->node->name);
    usp_status st = usp_region_reach(region, &value, err);
    return st != USP_OK || usp_list_add(&region->results, value) ? st : usp_no_memory(err);
}

bool usp_region_close(usp_region *region, const char *what, usp_list results)
{
    usp_error err;
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < results.count; i++)
        st = add_result(region, i, results.items[i], &err);
    usp_region_suspend(region);
    if (st != USP_OK)
        usp_graph_fail(region->graph, what, &err);
    return st == USP_OK;
}

usp_value *usp_region_node(usp_node_spec spec)
{
    spec.graph = spec.regions[0]->graph;
    usp_buffer inputs = { 0 };
    bool ok =
        usp_buffer_append(&inputs, spec.inputs.items, spec.inputs.count * sizeof(usp_value *));
    for (size_t r = 0; r < USP_MOST_REGIONS && spec.regions[r]; r++)
        for (size_t i = 0; ok && i < usp_argument_count(spec.regions[r]); i++)
            if (usp_is_captured(usp_argument_at(spec.regions[r], i)))
                ok = usp_list_add(&inputs, usp_argument_at(spec.regions[r], i)->source);
    spec.inputs = usp_list_of(&inputs);
    spec.output_count++;
    usp_value *first = ok ? usp_node_add(&spec) : usp_graph_no_memory(spec.graph, spec.op->name);
    usp_buffer_clear(&inputs);
    return first;
}

void usp_regions_free(usp_graph *graph)
{
    while (graph->regions) {
        usp_region *region = graph->regions;
        graph->regions = region->next_in_graph;
        usp_buffer_clear(&region->arguments);
        usp_buffer_clear(&region->results);
        usp_buffer_clear(&region->saved);
        tdestroy(region->known, free);
        tdestroy(region->places, free);
        free(region);
    }
}
