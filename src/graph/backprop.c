/* Two passes, each linear in the graph and recursive only into regions. The order of every sum
 * follows from the order in which the nodes were built. */
#include "src/graph/backprop.h"

#include <stdlib.h>

#include "src/core/buffer.h"
#include "src/core/error.h"

usp_value usp_no_gradient;

typedef struct flow {
    bool varies;  /* with some x */
    bool matters; /* to some y */
    usp_value *total;
    usp_buffer sparse; /* of values that are not yet in `total` */
} flow;

typedef struct walk {
    usp_graph *graph;
    const usp_grad_sum *sum;
    size_t first_id;    /* of the oldest x, before which nothing varies */
    size_t end_id;      /* after the youngest x or y */
    size_t *first_flow; /* by node id, from `first_id` */
    flow *flows;        /* by value; the first stands for all the older ones */
    size_t flow_count;
    usp_value **dy, **dx; /* these three serve one node at a time */
    bool *wanted;
} walk;

static flow *flow_of(const walk *w, const usp_value *value)
{
    size_t id = value->node->id;
    return &w->flows[id < w->first_id ? 0 : w->first_flow[id - w->first_id] + value->index];
}

static size_t source_count(const usp_node *node)
{
    return node->input_count ? node->input_count : node->owner != node && node->op->grad;
}

static const usp_value *source(const usp_node *node, size_t i)
{
    return node->input_count ? node->inputs[i] : node->owner->outputs;
}

static bool out_of_memory(const walk *w)
{
    usp_graph_no_memory(w->graph, "gradients");
    return false;
}

static size_t end_of(usp_list values, size_t end)
{
    for (size_t i = 0; i < values.count; i++)
        end = values.items[i]->node->id < end ? end : values.items[i]->node->id + 1;
    return end;
}

static bool allocate(walk *w, usp_list ys, usp_list xs)
{
    size_t widest = 1;
    w->first_id = w->end_id = end_of(xs, end_of(ys, 0));
    for (size_t i = 0; i < xs.count; i++)
        w->first_id = xs.items[i]->node->id < w->first_id ? xs.items[i]->node->id : w->first_id;
    w->flow_count = 1;
    w->first_flow = calloc(w->end_id - w->first_id + 1, sizeof *w->first_flow);
    if (!w->first_flow)
        return out_of_memory(w);
    for (size_t id = w->first_id; id < w->end_id; id++) {
        const usp_node *node = w->graph->nodes[id];
        w->first_flow[id - w->first_id] = w->flow_count;
        w->flow_count += node->output_count;
        if (widest < node->input_count + node->output_count)
            widest = node->input_count + node->output_count;
    }
    w->flows = calloc(w->flow_count + 1, sizeof *w->flows);
    w->dy = calloc(widest, sizeof(usp_value *));
    w->dx = calloc(widest, sizeof(usp_value *));
    w->wanted = calloc(widest, sizeof *w->wanted);
    return (w->flows && w->dy && w->dx && w->wanted) || out_of_memory(w);
}

/* A tape has floats in it. No gradient comes back to one, but asking for that must be an error. */
static bool can_vary(const usp_value *value)
{
    return value->type.dtype == USP_FLOAT32 || value->type.dtype == USP_FLOAT64 ||
           (value->node->regions[0] && !usp_is_tensor(value));
}

static void mark_what_varies(const walk *w, usp_list xs)
{
    for (size_t i = 0; i < xs.count; i++)
        flow_of(w, xs.items[i])->varies = true;
    for (size_t id = w->first_id; id < w->end_id; id++) {
        const usp_node *node = w->graph->nodes[id];
        bool varies = false;
        for (size_t i = 0; !(node->op->flags & USP_OP_NO_GRAD) && i < source_count(node); i++)
            varies |= flow_of(w, source(node, i))->varies;
        for (size_t i = 0; varies && i < node->output_count; i++)
            flow_of(w, &node->outputs[i])->varies |= can_vary(&node->outputs[i]);
    }
}

static void mark_what_matters(const walk *w, usp_list ys)
{
    for (size_t i = 0; i < ys.count; i++)
        flow_of(w, ys.items[i])->matters = true;
    for (size_t id = w->end_id; id-- > w->first_id;) {
        const usp_node *node = w->graph->nodes[id];
        bool matters = false;
        for (size_t i = 0; !(node->op->flags & USP_OP_NO_GRAD) && i < node->output_count; i++)
            matters |= flow_of(w, &node->outputs[i])->matters;
        for (size_t i = 0; matters && i < source_count(node); i++)
            flow_of(w, source(node, i))->matters |= can_vary(source(node, i));
    }
}

static bool add_to(const walk *w, flow *f, usp_value *gradient)
{
    f->total = f->total ? w->sum->add(f->total, gradient) : gradient;
    return f->total != NULL;
}

static bool receive(const walk *w, const usp_value *value, usp_value *gradient)
{
    flow *f = flow_of(w, value);
    if (!f->varies || gradient == &usp_no_gradient ||
        (w->sum->takes && w->sum->takes(w->sum->context, value, gradient)))
        return true;
    if (!w->sum->is_sparse(gradient))
        return add_to(w, f, gradient);
    return usp_buffer_append(&f->sparse, &gradient, sizeof(usp_value *)) || out_of_memory(w);
}

/* Every user of the node is younger, so its outputs have received all that they will. */
static bool pass_through(const walk *w, const usp_node *node)
{
    bool flows = false, wanted = false;
    for (size_t i = 0; i < node->output_count; i++) {
        flow *f = flow_of(w, &node->outputs[i]);
        usp_list sparse = { (usp_value **)f->sparse.data, f->sparse.size / sizeof(usp_value *) };
        if (sparse.count && !add_to(w, f, w->sum->join(sparse)))
            return false;
        w->dy[i] = f->total;
        flows |= f->total != NULL;
    }
    for (size_t i = 0; i < source_count(node); i++) {
        w->dx[i] = NULL;
        w->wanted[i] = flow_of(w, source(node, i))->varies;
        wanted |= w->wanted[i];
    }
    if (!flows || !wanted || (node->op->flags & USP_OP_NO_GRAD))
        return true;

    if (node->op->grad)
        node->op->grad(&(usp_grad_call){ node, w->dy, w->wanted, w->dx });
    for (size_t i = 0; i < source_count(node); i++) {
        const usp_value *input = source(node, i);
        if (!w->wanted[i])
            continue;
        if (!w->dx[i]) {
            usp_graph_refuse(w->graph, "gradients", "%s '%s' has no gradient for its input '%s'",
                             node->op->name, node->name, input->node->name);
            return false;
        }
        if (!receive(w, input, w->dx[i]))
            return false;
    }
    return true;
}

static void clear(walk *w)
{
    for (size_t i = 0; w->flows && i < w->flow_count; i++)
        usp_buffer_clear(&w->flows[i].sparse);
    free(w->first_flow);
    free(w->flows);
    free(w->dy);
    free(w->dx);
    free(w->wanted);
}

bool usp_trace(usp_list ys, usp_list xs, bool *varies, bool *matters)
{
    walk w = { .graph = ys.items[0]->node->graph };
    pthread_mutex_lock(&w.graph->lock);
    bool ok = allocate(&w, ys, xs);
    if (ok && varies)
        mark_what_varies(&w, xs);
    if (ok && matters)
        mark_what_matters(&w, ys);
    pthread_mutex_unlock(&w.graph->lock);
    for (size_t i = 0; ok && varies && i < ys.count; i++)
        varies[i] = flow_of(&w, ys.items[i])->varies;
    for (size_t i = 0; ok && matters && i < xs.count; i++)
        matters[i] = flow_of(&w, xs.items[i])->matters;
    clear(&w);
    return ok;
}

bool usp_backprop(usp_list ys, usp_value *const *dys, usp_list xs, usp_value **dxs,
                  const usp_grad_sum *sum)
{
    walk w = { .graph = ys.items[0]->node->graph, .sum = sum };
    pthread_mutex_lock(&w.graph->lock);
    w.graph->gradient_number += !w.graph->gradient_depth++;
    bool ok = allocate(&w, ys, xs);
    if (ok)
        mark_what_varies(&w, xs);
    for (size_t i = 0; ok && i < ys.count; i++)
        ok = receive(&w, ys.items[i], dys[i]);
    for (size_t id = w.end_id; ok && id-- > w.first_id;)
        ok = pass_through(&w, w.graph->nodes[id]);
    w.graph->gradient_depth--;
    pthread_mutex_unlock(&w.graph->lock);

    for (size_t i = 0; i < xs.count; i++)
        dxs[i] = ok ? flow_of(&w, xs.items[i])->total : NULL;
    clear(&w);
    return ok;
}
