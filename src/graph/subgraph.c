/* Views. A node refers only to older ones, so each walk is one pass over the ids. */
#include "src/graph/subgraph.h"

#include <stdlib.h>

#include "src/core/error.h"
#include "src/graph/matcher.h"

enum { FED = 1, READ_INSIDE = 2, READ_OUTSIDE = 4, REACHED = 8 };

/* Flags for each value of a graph whose lock is held. A node's are those of its first output. */
typedef struct marks {
    size_t *first; /* by node id */
    uint8_t *flags;
} marks;

static usp_status marks_new(const usp_graph *graph, marks *m, usp_error *err)
{
    size_t values = 0;
    *m = (marks){ .first = calloc(graph->node_count + 1, sizeof *m->first) };
    for (size_t id = 0; m->first && id < graph->node_count; id++) {
        m->first[id] = values;
        values += graph->nodes[id]->output_count;
    }
    m->flags = m->first ? calloc(values + 1, 1) : NULL;
    return m->flags ? USP_OK : usp_no_memory(err);
}

static void marks_free(marks *m)
{
    free(m->first);
    free(m->flags);
}

static uint8_t *mark_of(const marks *m, const usp_value *value)
{
    return &m->flags[m->first[value->node->id] + value->index];
}

usp_status usp_list_check(const char *what, usp_list list, usp_graph **graph, usp_error *err)
{
    if (list.count && !list.items)
        return usp_fail(err, USP_EINVAL, "%s 0 is NULL", what);
    for (size_t i = 0; !*graph && i < list.count; i++)
        *graph = usp_value_graph(list.items[i]);
    for (size_t i = 0; i < list.count; i++) {
        const usp_value *value = list.items[i];
        usp_status st = !value && *graph ? usp_graph_check(*graph, err) : USP_OK;
        if (!value)
            return st != USP_OK ? st : usp_fail(err, USP_EINVAL, "%s %zu is NULL", what, i);
        if (value->node->graph != *graph)
            return usp_fail(err, USP_EINVAL, "%s '%s' belongs to another graph", what,
                            value->node->name);
    }
    return USP_OK;
}

/* Has room for `capacity` ops, and none yet. */
static usp_status view_new(usp_graph *graph, size_t capacity, usp_subgraph **out, usp_error *err)
{
    usp_subgraph *view = calloc(1, sizeof *view);
    usp_value **ops = calloc(capacity + 1, sizeof(usp_value *));
    if (!view || !ops) {
        free(view);
        free(ops);
        return usp_no_memory(err);
    }
    *view = (usp_subgraph){ .graph = graph, .ops = ops };
    *out = view;
    return USP_OK;
}

void usp_subgraph_free(usp_subgraph *view)
{
    if (!view)
        return;
    usp_buffer_clear(&view->inputs);
    usp_buffer_clear(&view->outputs);
    free(view->ops);
    free(view);
}

int usp_compare_ops_by_age(const void *left, const void *right)
{
    size_t a = (*(usp_value *const *)left)->node->id, b = (*(usp_value *const *)right)->node->id;
    return (a > b) - (a < b);
}

static void sort_ops(usp_subgraph *view)
{
    size_t given = view->count;
    qsort(view->ops, given, sizeof(usp_value *), usp_compare_ops_by_age);
    view->count = 0;
    for (size_t i = 0; i < given; i++)
        if (!view->count || view->ops[view->count - 1] != view->ops[i])
            view->ops[view->count++] = view->ops[i];
}

size_t usp_subgraph_place(const usp_subgraph *view, const usp_node *node)
{
    const usp_value *key = node->outputs;
    usp_value **found =
        bsearch(&key, view->ops, view->count, sizeof(usp_value *), usp_compare_ops_by_age);
    return found && *found == key ? (size_t)(found - view->ops) : USP_OUTSIDE;
}

usp_status usp_subgraph_of(usp_graph *graph, const usp_node *const *nodes, size_t count,
                           usp_subgraph **out, usp_error *err)
{
    *out = NULL;
    usp_status st = view_new(graph, count, out, err);
    if (st != USP_OK)
        return st;
    for (size_t i = 0; i < count; i++)
        (*out)->ops[(*out)->count++] = usp_output(nodes[i], 0);
    sort_ops(*out);
    return USP_OK;
}

static bool list_boundary(usp_subgraph *view, const marks *m)
{
    const usp_region *home = usp_region_current(view->graph);
    for (size_t i = 0; i < view->count; i++)
        *mark_of(m, view->ops[i]) |= REACHED;
    for (size_t id = 0; id < view->graph->node_count; id++) {
        const usp_node *node = view->graph->nodes[id];
        bool inside = *mark_of(m, node->outputs) & REACHED;
        for (size_t i = 0; i < node->input_count; i++) {
            usp_value *input = node->inputs[i];
            if (inside && !(*mark_of(m, input->node->outputs) & REACHED) &&
                !(*mark_of(m, input) & READ_INSIDE) && !usp_list_add(&view->inputs, input))
                return false;
            *mark_of(m, input) |= inside ? READ_INSIDE : READ_OUTSIDE;
        }
    }
    for (size_t i = 0; i < view->count; i++)
        for (size_t j = 0; j < view->ops[i]->node->output_count; j++) {
            usp_value *output = view->ops[i] + j;
            bool only_inside = (*mark_of(m, output) & (READ_INSIDE | READ_OUTSIDE)) == READ_INSIDE;
            if (usp_is_tensor(output) && !only_inside && !usp_is_inner(output->node, home) &&
                !usp_list_add(&view->outputs, output))
                return false;
        }
    return true;
}

/* Gives a view its inputs and outputs and hands it to the user, or frees it. */
static usp_status publish(usp_status st, usp_subgraph *view, usp_subgraph **out, usp_error *err)
{
    if (st == USP_OK) {
        marks m;
        pthread_mutex_lock(&view->graph->lock);
        st = marks_new(view->graph, &m, err);
        if (st == USP_OK && !list_boundary(view, &m))
            st = usp_no_memory(err);
        pthread_mutex_unlock(&view->graph->lock);
        marks_free(&m);
    }
    if (st != USP_OK)
        usp_subgraph_free(view);
    *out = st == USP_OK ? view : NULL;
    return st;
}

static usp_status graph_of_ops(usp_list ops, usp_graph **graph, usp_error *err)
{
    usp_status st = usp_list_check("op", ops, graph, err);
    return st == USP_OK && !*graph ? usp_fail(err, USP_EINVAL, "no op given") : st;
}

usp_status usp_subgraph_new(usp_list ops, usp_subgraph **out, usp_error *err)
{
    usp_graph *graph = NULL;
    usp_subgraph *view = NULL;
    usp_status st = graph_of_ops(ops, &graph, err);
    if (st == USP_OK)
        st = view_new(graph, ops.count, &view, err);
    if (st == USP_OK) {
        for (size_t i = 0; i < ops.count; i++)
            view->ops[view->count++] = ops.items[i]->node->outputs;
        sort_ops(view);
    }
    return publish(st, view, out, err);
}

usp_status usp_subgraph_all(usp_graph *graph, usp_subgraph **out, usp_error *err)
{
    *out = NULL;
    if (!graph)
        return usp_fail(err, USP_EINVAL, "no graph given");
    usp_subgraph *view = NULL;
    pthread_mutex_lock(&graph->lock);
    usp_status st = usp_subgraph_of(graph, (const usp_node *const *)graph->nodes, graph->node_count,
                                    &view, err);
    pthread_mutex_unlock(&graph->lock);
    return publish(st, view, out, err);
}

static void reach(const marks *m, const usp_value *value, bool the_node)
{
    if (the_node || !(*mark_of(m, value) & FED))
        *mark_of(m, value->node->outputs) |= REACHED;
}

static usp_status walk_back(const usp_graph *graph, const marks *m, usp_edge_test *ignores,
                            size_t *count, usp_error *err)
{
    usp_buffer inputs = { 0 }, owners = { 0 };
    usp_status st = USP_OK;
    for (size_t id = graph->node_count; st == USP_OK && id-- > 0;) {
        const usp_node *node = graph->nodes[id];
        if (!(*mark_of(m, node->outputs) & REACHED))
            continue;
        ++*count;
        st = usp_list_needs(node, ignores, &inputs, &owners, err);
        while (inputs.size)
            reach(m, usp_list_pop(&inputs), false);
        while (owners.size)
            reach(m, usp_list_pop(&owners), true);
        for (size_t i = 0; i < node->control_count; i++)
            reach(m, node->inputs[node->input_count + i], true);
    }
    usp_buffer_clear(&inputs);
    usp_buffer_clear(&owners);
    return st;
}

static void mark_fed(const marks *m, usp_list fed)
{
    for (size_t i = 0; i < fed.count; i++)
        *mark_of(m, fed.items[i]) |= FED;
}

usp_status usp_subgraph_walk(usp_list roots, usp_list fed, usp_edge_test *ignores,
                             usp_subgraph **out, usp_error *err)
{
    usp_graph *graph = NULL;
    *out = NULL;
    usp_status st = graph_of_ops(roots, &graph, err);
    if (st == USP_OK)
        st = usp_list_check("input", fed, &graph, err);
    if (st != USP_OK)
        return st;

    marks m;
    size_t count = 0;
    pthread_mutex_lock(&graph->lock);
    st = marks_new(graph, &m, err);
    if (st == USP_OK) {
        mark_fed(&m, fed);
        for (size_t i = 0; i < roots.count; i++)
            reach(&m, roots.items[i], false);
        st = walk_back(graph, &m, ignores, &count, err);
    }
    if (st == USP_OK)
        st = view_new(graph, count, out, err);
    for (size_t id = 0; st == USP_OK && id < graph->node_count; id++)
        if (*mark_of(&m, graph->nodes[id]->outputs) & REACHED)
            (*out)->ops[(*out)->count++] = graph->nodes[id]->outputs;
    pthread_mutex_unlock(&graph->lock);
    marks_free(&m);
    return st;
}

usp_status usp_subgraph_needed(usp_list roots, usp_list fed, usp_subgraph **out, usp_error *err)
{
    usp_subgraph *view = NULL;
    usp_status st = usp_subgraph_walk(roots, fed, NULL, &view, err);
    return publish(st, view, out, err);
}

/* A loop's tape leads to the arrays that were made in it. */
static bool is_mutable(const usp_node *node)
{
    bool found = node->op->flags & USP_OP_MUTABLE;
    for (size_t r = 0; r < USP_MOST_REGIONS && node->regions[r]; r++)
        for (size_t id = node->regions[r]->first_id; id < node->regions[r]->end_id; id++)
            found |= (node->graph->nodes[id]->op->flags & USP_OP_MUTABLE) != 0;
    return found;
}

/* Returns whether it has reached a node for the first time. */
static bool reach_arrays(const usp_node *user, const marks *m, const usp_subgraph *shared)
{
    bool more = false;
    for (size_t i = 0; i < user->input_count; i++) {
        const usp_value *handle = user->inputs[i];
        uint8_t *mark = mark_of(m, handle->node->outputs);
        if (!usp_is_tensor(handle) && !(*mark & REACHED) && is_mutable(handle->node) &&
            !usp_subgraph_has(shared, handle)) {
            *mark |= REACHED;
            more = true;
        }
    }
    return more;
}

static void mark_dependents(const usp_subgraph *view, const marks *m)
{
    for (size_t i = 0; i < view->count; i++) {
        const usp_node *node = view->ops[i]->node;
        bool depends = false;
        for (size_t j = 0; j < node->input_count + node->control_count; j++)
            depends |= (j < node->input_count && (*mark_of(m, node->inputs[j]) & FED)) ||
                       (*mark_of(m, node->inputs[j]->node->outputs) & REACHED);
        if (depends)
            *mark_of(m, node->outputs) |= REACHED;
    }
}

static void keep_dependents(usp_subgraph *view, const marks *m, bool with_arrays,
                            const usp_subgraph *shared)
{
    size_t needed = view->count;
    for (bool more = true; more;) {
        mark_dependents(view, m);
        more = false;
        for (size_t i = needed; with_arrays && i-- > 0;)
            if (*mark_of(m, view->ops[i]) & REACHED)
                more |= reach_arrays(view->ops[i]->node, m, shared);
    }
    view->count = 0;
    for (size_t i = 0; i < needed; i++)
        if (*mark_of(m, view->ops[i]) & REACHED)
            view->ops[view->count++] = view->ops[i];
}

usp_status usp_subgraph_affected(usp_list from, usp_list roots, bool with_arrays,
                                 const usp_subgraph *shared, usp_subgraph **out, usp_error *err)
{
    usp_subgraph *view = NULL;
    usp_status st = usp_subgraph_walk(roots, from, NULL, &view, err);
    if (st == USP_OK) {
        marks m;
        pthread_mutex_lock(&view->graph->lock);
        st = marks_new(view->graph, &m, err);
        if (st == USP_OK) {
            mark_fed(&m, from);
            keep_dependents(view, &m, with_arrays, shared);
        }
        pthread_mutex_unlock(&view->graph->lock);
        marks_free(&m);
    }
    return publish(st, view, out, err);
}

usp_status usp_subgraph_between(usp_list from, usp_list roots, usp_subgraph **out, usp_error *err)
{
    return usp_subgraph_affected(from, roots, false, NULL, out, err);
}

usp_status usp_subgraph_filter(const usp_subgraph *view, const usp_matcher *matcher,
                               usp_subgraph **out, usp_error *err)
{
    *out = NULL;
    if (!view)
        return usp_fail(err, USP_EINVAL, "no view given");
    usp_search *search = NULL;
    usp_subgraph *found = NULL;
    usp_status st = usp_search_new(matcher, view->graph, &search, err);
    if (st == USP_OK)
        st = view_new(view->graph, view->count, &found, err);
    for (size_t i = 0; st == USP_OK && i < view->count; i++)
        if (usp_search_fits(search, view->ops[i]->node))
            found->ops[found->count++] = view->ops[i];
    if (st == USP_OK)
        st = usp_search_check(search, err);
    usp_search_free(search);
    return publish(st, found, out, err);
}

usp_list usp_subgraph_ops(const usp_subgraph *view)
{
    return view ? (usp_list){ view->ops, view->count } : (usp_list){ 0 };
}

usp_list usp_subgraph_inputs(const usp_subgraph *view)
{
    return view ? usp_list_of(&view->inputs) : (usp_list){ 0 };
}

usp_list usp_subgraph_outputs(const usp_subgraph *view)
{
    return view ? usp_list_of(&view->outputs) : (usp_list){ 0 };
}

bool usp_subgraph_has(const usp_subgraph *view, const usp_value *op)
{
    return view && op && usp_subgraph_place(view, op->node) != USP_OUTSIDE;
}
