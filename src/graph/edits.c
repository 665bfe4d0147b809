/* Applies reroutes and orderings to a view's edges, and orders its ops so that each comes after
 * those that it needs. Nothing is built here, so a wrong edit leaves the graph as it was. */
#include <stdio.h>
#include <stdlib.h>

#include "src/core/error.h"
#include "src/core/tensor.h"
#include "src/graph/transform.h"

#define MOST_NAMED 12 /* ops of a cycle */

static bool has_turn(const usp_transform_info *info, size_t place)
{
    return place != USP_OUTSIDE && !usp_is_inner(info->view.ops[place]->node, info->home);
}

static usp_status check_value(const usp_transform_info *info, const char *what, usp_value *value,
                              bool may_be_new, usp_error *err)
{
    usp_graph *graph = info->view.graph;
    if (may_be_new && (!value || value->node->graph == info->how.into))
        graph = info->how.into;
    if (!value) {
        usp_status st = usp_graph_check(graph, err);
        return st != USP_OK ? st : usp_fail(err, USP_EINVAL, "the %s is NULL", what);
    }
    usp_status st = usp_list_check(what, USP_LIST(value), &graph, err);
    if (st == USP_OK && graph == info->view.graph && usp_is_inner(value->node, info->home))
        return usp_fail(err, USP_EINVAL, "%s '%s' is inside a loop or a branch", what,
                        value->node->name);
    return st;
}

static usp_status find_op(const usp_transform_info *info, const char *what, usp_value *op,
                          size_t *place, usp_error *err)
{
    usp_status st = check_value(info, what, op, false, err);
    if (st != USP_OK)
        return st;
    *place = op ? usp_subgraph_place(&info->view, op->node) : USP_OUTSIDE;
    if (*place == USP_OUTSIDE)
        return usp_fail(err, USP_EINVAL, "%s '%s' is not in the view", what, usp_value_name(op));
    return USP_OK;
}

static usp_edge new_edge(const usp_transform_info *info, usp_value *to)
{
    bool outside = !usp_subgraph_has(&info->view, to);
    return (usp_edge){ to, to->node->graph == info->how.into && (outside || info->replaces) };
}

static usp_status list_edges(usp_transform_info *info, usp_error *err)
{
    const usp_transformer *how = &info->how;
    size_t count = info->view.count, place, *end = calloc(count + 1, sizeof *end);
    info->first_edge = end;
    if (!end)
        return usp_no_memory(err);
    for (size_t i = 0; i < how->ordering_count; i++) {
        usp_status st = find_op(info, "ordered op", how->orderings[i].op, &place, err);
        if (st == USP_OK)
            st = check_value(info, "control input", how->orderings[i].after, true, err);
        if (st != USP_OK)
            return st;
        end[place]++;
    }
    for (place = 0; place < count; place++) {
        const usp_node *node = info->view.ops[place]->node;
        end[place] += (place ? end[place - 1] : 0) + node->input_count + node->control_count;
    }
    end[count] = count ? end[count - 1] : 0;
    info->edges = calloc(end[count] + 1, sizeof *info->edges);
    if (!info->edges)
        return usp_no_memory(err);

    /* Filling from the back turns each end into a start. */
    for (size_t i = how->ordering_count; i-- > 0;)
        info->edges[--end[usp_subgraph_place(&info->view, how->orderings[i].op->node)]] =
            new_edge(info, how->orderings[i].after);
    for (place = 0; place < count; place++) {
        const usp_node *node = info->view.ops[place]->node;
        for (size_t i = node->input_count + node->control_count; i-- > 0;)
            info->edges[--end[place]].value = node->inputs[i];
    }
    return USP_OK;
}

/* One user of a reroute, or with USP_OUTSIDE all of them. */
typedef struct rule {
    const usp_value *from;
    size_t place, reroute;
    bool used;
} rule;

static int compare_rules(const void *left, const void *right)
{
    const rule *a = left, *b = right;
    if (a->from != b->from)
        return (uintptr_t)a->from < (uintptr_t)b->from ? -1 : 1;
    return (a->place > b->place) - (a->place < b->place);
}

static usp_status add_rules(const usp_transform_info *info, size_t index, usp_buffer *rules,
                            usp_error *err)
{
    const usp_reroute *r = &info->how.reroutes[index];
    usp_status st = check_value(info, "replaced value", r->from, false, err);
    if (st == USP_OK)
        st = check_value(info, "replacement", r->to, true, err);
    if (st != USP_OK)
        return st;
    if (!usp_is_tensor(r->from))
        return usp_fail(err, USP_EINVAL, "'%s' is not a tensor", r->from->node->name);
    st = usp_check_replacement(r->from, r->to, err);
    for (size_t i = 0; st == USP_OK && i < r->users.count + !r->users.count; i++) {
        rule one = { .from = r->from, .place = USP_OUTSIDE, .reroute = index };
        if (r->users.count)
            st = find_op(info, "user", r->users.items ? r->users.items[i] : NULL, &one.place, err);
        if (st == USP_OK && !usp_buffer_append(rules, &one, sizeof one))
            st = usp_no_memory(err);
    }
    return st;
}

static void follow_rules(const usp_transform_info *info, rule *rules, size_t count)
{
    for (size_t place = 0; place < info->view.count; place++) {
        usp_edge *edges = &info->edges[info->first_edge[place]];
        for (size_t i = 0; i < info->view.ops[place]->node->input_count; i++) {
            rule key = { .from = edges[i].value, .place = place };
            rule *found = bsearch(&key, rules, count, sizeof key, compare_rules);
            key.place = USP_OUTSIDE;
            if (!found)
                found = bsearch(&key, rules, count, sizeof key, compare_rules);
            if (!found)
                continue;
            edges[i] = new_edge(info, info->how.reroutes[found->reroute].to);
            found->used = true;
        }
    }
}

static usp_status reroute(const usp_transform_info *info, usp_error *err)
{
    usp_buffer buffer = { 0 };
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < info->how.reroute_count; i++)
        st = add_rules(info, i, &buffer, err);
    rule *rules = (rule *)buffer.data;
    size_t count = st == USP_OK ? buffer.size / sizeof *rules : 0;
    if (count) {
        qsort(rules, count, sizeof *rules, compare_rules);
        follow_rules(info, rules, count);
    }
    for (size_t i = 1; st == USP_OK && i < count; i++)
        if (!compare_rules(&rules[i - 1], &rules[i]))
            st = usp_fail(err, USP_EINVAL, "'%s' is replaced twice", rules[i].from->node->name);
    for (size_t i = 0; st == USP_OK && i < count; i++) {
        if (!rules[i].used && rules[i].place != USP_OUTSIDE)
            st = usp_fail(err, USP_EINVAL, "'%s' does not read '%s'",
                          info->view.ops[rules[i].place]->node->name, rules[i].from->node->name);
    }
    usp_buffer_clear(&buffer);
    return st;
}

/* An op on the path of a depth-first search. Its needs that are left lie above `first_need`. */
typedef struct visit {
    size_t place, first_need;
} visit;

typedef struct search {
    usp_transform_info *info;
    enum { UNSEEN, ON_PATH, ORDERED } * states; /* by place */
    visit *path;
    size_t depth;
    usp_buffer needs; /* a stack of values */
} search;

static usp_status refuse_cycle(const search *s, size_t place, usp_error *err)
{
    usp_value *const *ops = s->info->view.ops;
    size_t start = s->depth - 1, size = 0;
    while (s->path[start].place != place)
        start--;
    char text[MOST_NAMED * 76 + 64] = "";
    for (size_t i = start; i < s->depth && i - start < MOST_NAMED; i++)
        size += (size_t)snprintf(text + size, sizeof text - size, "'%.64s' needs ",
                                 ops[s->path[i].place]->node->name);
    if (s->depth - start > MOST_NAMED)
        snprintf(text + size, sizeof text - size, "%zu more, of which the last needs ",
                 s->depth - start - MOST_NAMED);
    return usp_fail(err, USP_EINVAL, "the edits make a cycle: %s'%.64s'", text,
                    ops[place]->node->name);
}

static usp_status step_to(search *s, size_t place, usp_error *err)
{
    const usp_transform_info *info = s->info;
    if (!has_turn(info, place) || s->states[place] == ORDERED)
        return USP_OK;
    if (s->states[place] == ON_PATH)
        return refuse_cycle(s, place, err);
    s->states[place] = ON_PATH;
    s->path[s->depth++] = (visit){ place, s->needs.size };
    for (size_t e = info->first_edge[place + 1]; e-- > info->first_edge[place];)
        if (!info->edges[e].as_is && !usp_list_add(&s->needs, info->edges[e].value))
            return usp_no_memory(err);
    return usp_list_needs(info->view.ops[place]->node, NULL, NULL, &s->needs, err);
}

static usp_status order(usp_transform_info *info, usp_error *err)
{
    size_t count = info->view.count;
    bool edited = (info->how.reroute_count && !info->replaces) || info->how.ordering_count;
    info->order = calloc(count + 1, sizeof *info->order);
    for (size_t place = 0; info->order && !edited && place < count; place++)
        if (has_turn(info, place))
            info->order[info->order_count++] = place;
    if (!info->order || !edited)
        return info->order ? USP_OK : usp_no_memory(err);

    search s = { .info = info,
                 .states = calloc(count + 1, sizeof *s.states),
                 .path = calloc(count + 1, sizeof *s.path) };
    usp_status st = s.states && s.path ? USP_OK : usp_no_memory(err);
    for (size_t next = 0; st == USP_OK && (s.depth || next < count);) {
        if (!s.depth) {
            st = step_to(&s, next++, err);
        } else if (s.needs.size > s.path[s.depth - 1].first_need) {
            st = step_to(&s, usp_subgraph_place(&info->view, usp_list_pop(&s.needs)->node), err);
        } else {
            size_t place = s.path[--s.depth].place;
            s.states[place] = ORDERED;
            info->order[info->order_count++] = place;
        }
    }
    free(s.states);
    free(s.path);
    usp_buffer_clear(&s.needs);
    return st;
}

usp_status usp_edits_apply(usp_transform_info *info, usp_error *err)
{
    if ((info->how.reroute_count && !info->how.reroutes) ||
        (info->how.ordering_count && !info->how.orderings))
        return usp_fail(err, USP_EINVAL, "the reroutes or the orderings are NULL");
    usp_status st = list_edges(info, err);
    if (st == USP_OK)
        st = reroute(info, err);
    return st == USP_OK ? order(info, err) : st;
}

usp_status usp_check_replacement(const usp_value *from, const usp_value *to, usp_error *err)
{
    if (to && usp_types_fit(&from->type, &to->type))
        return USP_OK;
    return usp_fail(err, USP_EINVAL, "'%s' is %s, but what replaces it is %s", from->node->name,
                    usp_tensor_text(&from->type).text,
                    to && usp_is_tensor(to) ? usp_tensor_text(&to->type).text : "not a tensor");
}
