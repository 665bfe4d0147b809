/* Finds a plan's chains, and which of their values can live in strips. No step that can fail is
 * moved to make a chain longer. */
#include <stdlib.h>

#include "src/core/error.h"
#include "src/core/tensor.h"
#include "src/graph/chain.h"
#include "src/graph/matcher.h"
#include "src/graph/optimise.h"

#define FOREVER SIZE_MAX

static bool is_element_wise(void *context, usp_value *op)
{
    (void)context;
    return op->node->op->loop && op->node->op->loop(op->node);
}

/* Gradients are strewn with constants, which would cut every chain short. */
static usp_status constants_first(usp_plan *plan, usp_error *err)
{
    const usp_node **nodes = calloc(plan->step_count + 1, sizeof(usp_node *));
    usp_step *steps = calloc(plan->step_count + 1, sizeof *steps);
    if (!nodes || !steps) {
        free(nodes);
        free(steps);
        return usp_no_memory(err);
    }
    size_t count = 0;
    for (int pass = 0; pass < 2; pass++)
        for (size_t s = 0; s < plan->step_count; s++)
            if (((plan->nodes[s]->op->flags & USP_OP_CONSTANT) != 0) == (pass == 0)) {
                nodes[count] = plan->nodes[s];
                steps[count++] = plan->steps[s];
            }
    free(plan->nodes);
    free(plan->steps);
    plan->nodes = nodes;
    plan->steps = steps;
    return USP_OK;
}

/* An unknown size is taken to be more than 1. The run has the last word. */
static bool fits_chain(const usp_plan *plan, size_t first, size_t s)
{
    const usp_tensor *a = &plan->nodes[first]->outputs[0].type,
                     *b = &plan->nodes[s]->outputs[0].type;
    bool same =
        plan->steps[s].loop && plan->steps[s].once == plan->steps[first].once && a->rank == b->rank;
    for (int i = 0; same && i < a->rank; i++)
        same = usp_sizes_fit(a->shape[i], b->shape[i]) && (a->shape[i] == 1) == (b->shape[i] == 1);
    return same;
}

/* A value that nothing reads gets a buffer, so a chain too large for memory fails and does not run
 * for ever. So does one that finds no strip free. */
static void assign_strips(usp_plan *plan, size_t first, size_t end, const size_t *last_use)
{
    unsigned vacant = (1U << USP_STRIPS) - 1;
    for (size_t s = first; s < end; s++) {
        const usp_step *step = &plan->steps[s];
        usp_slot *out = &plan->slots[step->first_output];
        size_t last = last_use[step->first_output];
        if (vacant && last > s && last < end && out->home == USP_IN_BUFFER) {
            out->home = USP_IN_STRIP;
            out->part = (size_t)__builtin_ctz(vacant);
            vacant &= vacant - 1;
        }
        for (size_t i = 0; i < plan->nodes[s]->input_count; i++) {
            size_t slot = plan->inputs[step->first_input + i];
            if (plan->slots[slot].home == USP_IN_STRIP && last_use[slot] == s)
                vacant |= 1U << plan->slots[slot].part;
        }
    }
}

/* Step `s` comes just before steps that end at `end`. Only they may read its parts. */
static bool take_source(usp_plan *plan, size_t s, size_t end, const size_t *last_use)
{
    const usp_node *node = plan->nodes[s];
    size_t first = plan->steps[s].first_output;
    bool takes = (node->op->flags & USP_OP_SPLITS) && fits_chain(plan, s, s + 1);
    for (size_t i = 0; takes && i < node->output_count; i++)
        takes = last_use[first + i] < end;
    for (size_t i = 0; takes && i < node->output_count; i++) {
        plan->slots[first + i].home = USP_IN_SOURCE;
        plan->slots[first + i].part = i;
    }
    return takes;
}

/* Step `s` comes just after the steps from `first`. Each part must be another of their outputs, and
 * of no use later. */
static bool take_sink(usp_plan *plan, size_t first, size_t s, const size_t *last_use)
{
    const usp_node *node = plan->nodes[s];
    const size_t *parts = &plan->inputs[plan->steps[s].first_input];
    bool takes = (node->op->flags & USP_OP_JOINS) &&
                 plan->steps[s].once == plan->steps[first].once && node->input_count <= s - first;
    for (size_t i = 0; takes && i < node->input_count; i++) {
        takes = false;
        for (size_t from = first; from < s; from++)
            takes |= plan->steps[from].first_output == parts[i] && last_use[parts[i]] == s;
        for (size_t other = 0; other < i; other++)
            takes &= parts[other] != parts[i];
    }
    for (size_t i = 0; takes && i < node->input_count; i++) {
        plan->slots[parts[i]].home = USP_IN_SINK;
        plan->slots[parts[i]].part = i;
    }
    return takes;
}

/* One step alone gains only threads. */
static bool is_worth_it(const usp_node *node, size_t length)
{
    return !node->settled || usp_tensor_count(&node->outputs[0].type) >=
                                 (length > 1 ? USP_LEAST_CHAINED : (size_t)2 * USP_CHAIN_TILE);
}

static size_t cut_chains(usp_plan *plan, const size_t *last_use)
{
    size_t fused = 0;
    for (size_t first = 0, end; first < plan->step_count; first = end) {
        end = first + 1;
        if (!plan->steps[first].loop)
            continue;
        while (end < plan->step_count && end - first < USP_LONGEST_CHAIN - 2 &&
               fits_chain(plan, first, end))
            end++;
        if (!is_worth_it(plan->nodes[first], end - first))
            continue;
        size_t start = first - (first && take_source(plan, first - 1, end, last_use));
        bool sink = end < plan->step_count && take_sink(plan, first, end, last_use);
        assign_strips(plan, first, end, last_use);
        end += sink;
        plan->steps[start].chain = end - start;
        fused += end - start > 1 ? end - start : 0;
    }
    return fused;
}

usp_status usp_find_chains(usp_plan *plan, usp_graph *graph, size_t *fused, usp_error *err)
{
    static const usp_matcher element_wise = { .test = is_element_wise };
    usp_search *search = NULL;
    size_t *last_use = calloc(plan->slot_count + 1, sizeof *last_use);
    usp_status st = last_use ? constants_first(plan, err) : usp_no_memory(err);
    if (st == USP_OK)
        st = usp_search_new(&element_wise, graph, &search, err);
    for (size_t s = 0; st == USP_OK && s < plan->step_count; s++) {
        const usp_node *node = plan->nodes[s];
        plan->steps[s].loop = usp_search_fits(search, node) ? node->op->loop(node) : NULL;
        for (size_t i = 0; i < node->input_count; i++)
            last_use[plan->inputs[plan->steps[s].first_input + i]] = s;
    }
    for (size_t i = 0; st == USP_OK && i < plan->fetch_count; i++)
        last_use[plan->fetches[i]] = FOREVER;
    if (st == USP_OK)
        *fused += cut_chains(plan, last_use);
    usp_search_free(search);
    free(last_use);
    return st;
}
