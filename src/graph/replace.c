/* usp_graph_replace(): a transform of the ops between some values and the targets. */
#include <stdlib.h>

#include "src/core/error.h"
#include "src/graph/transform.h"

static int compare_from(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const usp_reroute *)left)->from;
    uintptr_t b = (uintptr_t)((const usp_reroute *)right)->from;
    return (a > b) - (a < b);
}

static const usp_reroute *reroute_of(const usp_transformer *how, usp_value *target)
{
    return bsearch(&(usp_reroute){ .from = target }, how->reroutes, how->reroute_count,
                   sizeof *how->reroutes, compare_from);
}

static usp_status replace(const usp_subgraph *view, const usp_transformer *how, usp_list targets,
                          usp_value **out, usp_error *err)
{
    usp_transform_info *info = NULL;
    usp_status st = usp_transform_new(view, how, &info, err);
    if (st != USP_OK)
        return st;
    info->replaces = true;
    st = usp_transform_run(info, err);
    for (size_t i = 0; st == USP_OK && i < targets.count; i++) {
        const usp_reroute *own = reroute_of(how, targets.items[i]);
        usp_value *copy = usp_transformed(info, targets.items[i]);
        out[i] = own ? own->to : copy ? copy : targets.items[i];
    }
    usp_transform_info_free(info);
    return st;
}

static usp_status check_connected(const usp_subgraph *view, const usp_transformer *how,
                                  usp_list targets, usp_error *err)
{
    bool *used = calloc(how->reroute_count + 1, sizeof *used);
    if (!used)
        return usp_no_memory(err);
    for (size_t i = 0; i <= view->count; i++) {
        usp_list read = i < view->count ? usp_op_inputs(view->ops[i]) : targets;
        for (size_t j = 0; j < read.count; j++) {
            const usp_reroute *found = reroute_of(how, read.items[j]);
            if (found)
                used[found - how->reroutes] = true;
        }
    }
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < how->reroute_count; i++) {
        const usp_reroute *r = &how->reroutes[i];
        if (i + 1 < how->reroute_count && r[0].from == r[1].from)
            st = usp_fail(err, USP_EINVAL, "'%s' is replaced twice", r->from->node->name);
        else if (!used[i])
            st = usp_fail(err, USP_EINVAL, "no target depends on '%s'", r->from->node->name);
    }
    free(used);
    return st;
}

/* Two versions would spoil each other's writes, reads and gradients in one array. But a replacement
 * that may be an array's flow stands for writes to that very array, which must then be shared. */
static usp_status view_to_copy(usp_list from, const usp_replacement *replacements, usp_list targets,
                               usp_subgraph **out, usp_error *err)
{
    usp_graph *graph = NULL;
    usp_buffer flows = { 0 };
    usp_subgraph *shared = NULL;
    usp_status st = usp_list_check("op", targets, &graph, err);
    for (size_t i = 0; st == USP_OK && i < from.count; i++) {
        usp_value *to = replacements[i].to;
        if (to && to->node->graph == graph && to->type.dtype == USP_FLOAT32 && !to->type.rank &&
            !usp_list_add(&flows, to))
            st = usp_no_memory(err);
    }
    if (st == USP_OK && flows.size)
        st = usp_subgraph_walk(usp_list_of(&flows), (usp_list){ 0 }, NULL, &shared, err);
    if (st == USP_OK)
        st = usp_subgraph_affected(from, targets, true, shared, out, err);
    usp_subgraph_free(shared);
    usp_buffer_clear(&flows);
    return st;
}

usp_status usp_graph_replace(usp_list targets, const usp_replacement *replacements, size_t count,
                             usp_value **out, usp_error *err)
{
    if (targets.count && !out)
        return usp_fail(err, USP_EINVAL, "`out` is NULL");
    usp_reroute *reroutes = calloc(count + 1, sizeof *reroutes);
    usp_value **from = calloc(count + 1, sizeof(usp_value *));
    usp_subgraph *view = NULL;
    usp_status st = reroutes && from ? USP_OK : usp_no_memory(err);
    if (count && !replacements)
        st = usp_fail(err, USP_EINVAL, "the replacements are NULL");
    for (size_t i = 0; st == USP_OK && replacements && i < count; i++) {
        from[i] = replacements[i].from;
        reroutes[i] = (usp_reroute){ .from = from[i], .to = replacements[i].to };
    }
    if (st == USP_OK)
        st = view_to_copy((usp_list){ from, count }, replacements, targets, &view, err);
    if (st == USP_OK)
        st = usp_graph_check(view->graph, err);

    const usp_transformer how = { .reroutes = reroutes,
                                  .reroute_count = count,
                                  .input_handler = usp_keep_if_possible_handler };
    if (st == USP_OK) {
        qsort(reroutes, count, sizeof *reroutes, compare_from);
        st = check_connected(view, &how, targets, err);
    }
    if (st == USP_OK)
        st = replace(view, &how, targets, out, err);
    for (size_t i = 0; st != USP_OK && i < targets.count; i++)
        out[i] = NULL;
    usp_subgraph_free(view);
    free(reroutes);
    free(from);
    return st;
}
