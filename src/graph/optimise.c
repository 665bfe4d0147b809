/* Runs the passes, and has the one that folds and hoists. Those are one thing: a step whose inputs
 * do not change runs the first time, in its usual place, and its frame keeps what others need. */
#include "src/graph/optimise.h"

#include <stdlib.h>

#include "src/core/error.h"
#include "src/graph/matcher.h"

/* Bytes. Above it, what has no inputs is as quickly made again as read. */
#define LARGEST_FILL 4096

enum { STEADY = 1, WANTED = 2 }; /* of a slot: it does not change; an ordinary step reads it */

static bool is_pure(void *context, usp_value *op)
{
    (void)context;
    const usp_node *node = op->node;
    bool pure = (node->op->flags & (USP_OP_PURE | USP_OP_CONSTANT)) || node->op->loop;
    for (size_t i = 0; i < node->output_count; i++)
        pure &= usp_is_tensor(&node->outputs[i]);
    return pure;
}

const usp_matcher usp_pure_matcher = { .test = is_pure };

/* What an op borrows, and the bytes of strings, go when it is released. */
static bool can_last(void *context, usp_value *op)
{
    const usp_node *node = op->node;
    bool lasts = is_pure(context, op) && !(node->op->flags & USP_OP_BORROWS) && !node->op->release;
    for (size_t i = 0; i < node->output_count; i++)
        lasts &= node->outputs[i].type.dtype != USP_STRING;
    return lasts || (node->op->flags & USP_OP_CONSTANT);
}

static void mark_steady(usp_plan *plan, usp_search *lasting, uint8_t *marks)
{
    for (size_t s = 0; s < plan->step_count; s++) {
        const usp_node *node = plan->nodes[s];
        usp_step *step = &plan->steps[s];
        step->once = usp_search_fits(lasting, node);
        for (size_t i = 0; step->once && i < node->input_count; i++)
            step->once = marks[plan->inputs[step->first_input + i]] & STEADY;
        for (size_t i = 0; step->once && i < node->output_count; i++)
            marks[step->first_output + i] |= STEADY;
    }
}

/* Gives the outputs that ordinary steps read a place in the frame. `room` is NULL for no limit. */
static bool keep(usp_plan *plan, size_t s, const uint8_t *marks, size_t *room)
{
    const usp_node *node = plan->nodes[s];
    size_t first = plan->steps[s].first_output, total = 0, wanted = 0;
    for (size_t i = 0; i < node->output_count; i++) {
        size_t bytes = 0;
        if (!(marks[first + i] & WANTED))
            continue;
        wanted++;
        if (usp_type_bytes(&node->outputs[i].type, 1, &bytes, NULL) != USP_OK ||
            __builtin_add_overflow(total, bytes, &total))
            return false;
    }
    if (!wanted || (node->op->flags & USP_OP_CONSTANT))
        return true;
    if ((node->op->flags & USP_OP_VIEW) || (!node->input_count && total > LARGEST_FILL) ||
        (room && (!node->settled || total > *room)))
        return false;
    if (room)
        *room -= total;
    for (size_t i = 0; i < node->output_count; i++)
        if (marks[first + i] & WANTED)
            plan->slots[first + i].kept = ++plan->kept_count;
    return true;
}

/* A step whose outputs cannot be kept becomes an ordinary one, and then its inputs are wanted. */
static size_t choose_kept(usp_plan *plan, uint8_t *marks, size_t *room)
{
    size_t saved = 0;
    for (size_t i = 0; i < plan->fetch_count; i++)
        marks[plan->fetches[i]] |= WANTED;
    for (size_t s = plan->step_count; s-- > 0;) {
        const usp_node *node = plan->nodes[s];
        usp_step *step = &plan->steps[s];
        step->once = step->once && keep(plan, s, marks, room);
        saved += step->once && !(node->op->flags & USP_OP_CONSTANT);
        for (size_t i = 0; !step->once && i < node->input_count; i++)
            marks[plan->inputs[step->first_input + i]] |= WANTED;
    }
    return saved;
}

static usp_status fold(usp_plan *plan, usp_graph *graph, const usp_region *region,
                       usp_optimised *counts, usp_error *err)
{
    static const usp_matcher lasts = { .test = can_last };
    usp_search *lasting = NULL;
    uint8_t *marks = calloc(plan->slot_count + 1, 1);
    usp_status st = marks ? usp_search_new(&lasts, graph, &lasting, err) : usp_no_memory(err);
    if (st == USP_OK) {
        for (size_t i = 0; region && i < plan->feed_count; i++)
            marks[i] = usp_is_captured(usp_argument_at(region, i)) ? STEADY : 0;
        mark_steady(plan, lasting, marks);
        size_t room = USP_MAX_FOLDED_BYTES - counts->folded_bytes;
        *(region ? &counts->hoisted : &counts->folded) +=
            choose_kept(plan, marks, region ? NULL : &room);
        counts->folded_bytes = USP_MAX_FOLDED_BYTES - room;
    }
    usp_search_free(lasting);
    free(marks);
    return st;
}

static usp_status share(usp_plan *plan, usp_graph *graph, const usp_region *region, size_t *shared,
                        usp_error *err)
{
    usp_subgraph *view = NULL;
    size_t *step_of = calloc(plan->step_count + 1, sizeof *step_of);
    usp_status st = step_of ? usp_subgraph_of(graph, plan->nodes, plan->step_count, &view, err)
                            : usp_no_memory(err);
    for (size_t s = 0; st == USP_OK && s < plan->step_count; s++)
        step_of[usp_subgraph_place(view, plan->nodes[s])] = s;
    if (st == USP_OK)
        st = usp_share_steps(plan, view, step_of, region, shared, err);
    usp_subgraph_free(view);
    free(step_of);
    return st;
}

usp_status usp_optimise(usp_plan *plan, usp_graph *graph, const usp_region *region, bool repeats,
                        usp_optimiser *optimiser, usp_error *err)
{
    usp_optimised *counts = &optimiser->counts;
    unsigned on = optimiser->which;
    usp_status st = USP_OK;
    if (on & USP_SHARE_DUPLICATES)
        st = share(plan, graph, region, &counts->shared, err);
    if (st == USP_OK && (region ? repeats && (on & USP_HOIST_INVARIANTS) : on & USP_FOLD_CONSTANTS))
        st = fold(plan, graph, region, counts, err);
    if (st == USP_OK && (on & USP_FUSE_CHAINS))
        st = usp_find_chains(plan, graph, &counts->fused, err);
    return st;
}
