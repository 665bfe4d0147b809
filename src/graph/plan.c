/* Plans a run in passes that are each linear in the graph, and recursive only into regions. */
#include "src/graph/plan.h"

#include <stdlib.h>

#include "src/core/error.h"
#include "src/graph/optimise.h"

#define NONE SIZE_MAX
#define GUESSED_SIZE 32 /* stands for an unknown size when choosing among free buffers */

typedef struct node_mark {
    size_t first_value; /* in `slot_of` */
    bool needed;
} node_mark;

typedef struct slot_use {
    size_t last_step; /* that reads the memory; NONE keeps it for the whole run */
    size_t next_free;
    size_t number; /* within its size class, of the buffer that has this slot's index */
    bool observed;
} slot_use;

typedef struct planner {
    usp_graph *graph;
    const usp_run *run;
    usp_optimiser *optimiser;
    const usp_region *region; /* that is being planned, or NULL */
    bool repeats;
    usp_plan *plan;
    size_t first_id, end_id; /* its nodes lie between */
    node_mark *marks;        /* by node id, from `first_id` */
    size_t *slots_of;        /* by value: where its users read it, or NONE */
    slot_use *uses;          /* by slot */
    /* Stacks of slots whose buffers are free. Sizes are not all known yet, so a buffer grows in the
     * run; passing it only among tensors of about one size keeps small ones from growing large. */
    size_t free_slots[USP_SIZE_CLASSES];
} planner;

static node_mark *mark_of(const planner *p, size_t id)
{
    return &p->marks[id - p->first_id];
}

static size_t *slot_of(const planner *p, const usp_value *value)
{
    return &p->slots_of[mark_of(p, value->node->id)->first_value + value->index];
}

static usp_status mark_feeds(planner *p, usp_error *err)
{
    size_t values = 0;
    p->first_id = p->region ? p->region->first_id : 0;
    p->end_id = p->region ? p->region->end_id : p->graph->node_count;
    p->marks = calloc(p->end_id - p->first_id + 1, sizeof *p->marks);
    if (!p->marks)
        return usp_no_memory(err);
    for (size_t id = p->first_id; id < p->end_id; id++) {
        mark_of(p, id)->first_value = values;
        values += p->graph->nodes[id]->output_count;
    }
    p->slots_of = malloc((values + 1) * sizeof *p->slots_of);
    if (!p->slots_of)
        return usp_no_memory(err);
    memset(p->slots_of, 0xFF, values * sizeof *p->slots_of);

    for (size_t i = 0; i < p->run->feed_count; i++) {
        const usp_value *value = p->run->feeds[i].value;
        if (*slot_of(p, value) != NONE)
            return usp_fail(err, USP_EINVAL, "'%s' is fed twice", value->node->name);
        *slot_of(p, value) = i;
    }
    return USP_OK;
}

/* A feed replaces a tensor but not its node, which a target or a control edge still runs. */
static void need(planner *p, const usp_value *value, bool the_node)
{
    bool fed = *slot_of(p, value) != NONE;
    if (!fed || (the_node && !(value->node->op->flags & USP_OP_FED)))
        mark_of(p, value->node->id)->needed = true;
}

static usp_status prune(planner *p, usp_error *err)
{
    usp_plan *plan = p->plan;
    for (size_t i = 0; i < p->run->fetches.count; i++)
        need(p, p->run->fetches.items[i], false);
    for (size_t i = 0; i < p->run->targets.count; i++)
        need(p, p->run->targets.items[i], true);

    plan->slot_count = plan->feed_count;
    for (size_t id = p->end_id; id-- > p->first_id;) {
        const usp_node *node = p->graph->nodes[id];
        if (!mark_of(p, id)->needed)
            continue;
        if (node->op->flags & USP_OP_FED)
            return usp_node_blame(node, usp_fail(err, USP_EINVAL, "needed, but not fed"), err);
        for (size_t i = 0; i < node->input_count + node->control_count; i++)
            need(p, node->inputs[i], i >= node->input_count);
        plan->step_count++;
        plan->input_count += node->input_count;
        plan->slot_count += node->output_count;
    }
    return USP_OK;
}

static usp_status allocate(planner *p, usp_error *err)
{
    usp_plan *plan = p->plan;
    plan->nodes = calloc(plan->step_count + 1, sizeof(usp_node *));
    plan->steps = calloc(plan->step_count + 1, sizeof *plan->steps);
    plan->slots = calloc(plan->slot_count + 1, sizeof *plan->slots);
    plan->inputs = calloc(plan->input_count + 1, sizeof *plan->inputs);
    plan->fetches = calloc(plan->fetch_count + 1, sizeof *plan->fetches);
    p->uses = calloc(plan->slot_count + 1, sizeof *p->uses);
    if (!plan->nodes || !plan->steps || !plan->slots || !plan->inputs || !plan->fetches || !p->uses)
        return usp_no_memory(err);
    return USP_OK;
}

static bool goes_first(const usp_node *node)
{
    return (node->op->flags & USP_OP_WAITS) && !node->input_count && !node->control_count;
}

static void order(planner *p)
{
    size_t count = 0;
    for (int pass = 0; pass < 2; pass++)
        for (size_t id = p->first_id; id < p->end_id; id++)
            if (mark_of(p, id)->needed && goes_first(p->graph->nodes[id]) == (pass == 0))
                p->plan->nodes[count++] = p->graph->nodes[id];
    p->plan->step_count = count;
}

/* Joins inputs to slots. */
static void wire(planner *p)
{
    usp_plan *plan = p->plan;
    size_t input = 0, slot = plan->feed_count;
    for (size_t i = 0; i < plan->slot_count; i++)
        plan->slots[i] = (usp_slot){ .root = i, .buffer = USP_NO_BUFFER };

    for (size_t s = 0; s < plan->step_count; s++) {
        const usp_node *node = plan->nodes[s];
        plan->steps[s] = (usp_step){ .first_input = input, .first_output = slot };
        for (size_t i = 0; i < node->input_count; i++)
            plan->inputs[input++] = *slot_of(p, node->inputs[i]);
        for (size_t i = 0; i < node->output_count; i++, slot++) {
            if (*slot_of(p, &node->outputs[i]) == NONE)
                *slot_of(p, &node->outputs[i]) = slot;
            else
                plan->steps[s].partly_fed = true;
        }
    }
    for (size_t i = 0; i < plan->fetch_count; i++) {
        plan->fetches[i] = *slot_of(p, p->run->fetches.items[i]);
        p->uses[plan->fetches[i]].observed = true;
    }
}

/* A chain may be at work on all of its steps until `chain_end`, but for what needs no buffer. */
static void use_until(planner *p, size_t slot, size_t step, size_t chain_end)
{
    slot_use *use = &p->uses[p->plan->slots[slot].root];
    if (step < chain_end && p->plan->slots[slot].home == USP_IN_BUFFER)
        step = chain_end;
    if (use->last_step < step)
        use->last_step = step;
}

/* Finds how long each slot's memory is needed. */
static void measure_lives(planner *p)
{
    usp_plan *plan = p->plan;
    for (size_t s = 0, chain_end = 0; s < plan->step_count; s++) {
        const usp_node *node = plan->nodes[s];
        const usp_step *step = &plan->steps[s];
        const size_t *inputs = &plan->inputs[step->first_input];
        if (step->chain)
            chain_end = s + step->chain - 1;
        for (size_t i = 0; i < node->input_count; i++)
            use_until(p, inputs[i], node->op->commit ? NONE : s, chain_end);
        for (size_t slot = step->first_output; slot < step->first_output + node->output_count;
             slot++) {
            if (node->op->flags & USP_OP_VIEW)
                plan->slots[slot].root = plan->slots[inputs[0]].root;
            use_until(p, slot, s, chain_end);
        }
    }
    for (size_t i = 0; i < plan->fetch_count; i++)
        use_until(p, plan->fetches[i], NONE, 0);
}

static void mark_observed(planner *p)
{
    for (size_t s = p->plan->step_count; s-- > 0;) {
        const usp_node *node = p->plan->nodes[s];
        usp_step *step = &p->plan->steps[s];
        step->observed = usp_node_stores(node);
        for (size_t i = 0; i < node->output_count; i++)
            step->observed |= p->uses[step->first_output + i].observed;
        for (size_t i = 0; step->observed && i < node->input_count; i++)
            p->uses[p->plan->inputs[step->first_input + i]].observed = true;
    }
}

static void link_unneeded(planner *p)
{
    usp_step *steps = p->plan->steps;
    for (size_t s = 0; s < p->plan->step_count; s++) {
        size_t last = p->uses[steps[s].first_output].last_step;
        if (p->plan->nodes[s]->op->unneeded && last != NONE) {
            steps[s].next_unneeded = steps[last].first_unneeded;
            steps[last].first_unneeded = s + 1;
        }
    }
}

static int size_class(size_t bytes)
{
    return USP_SIZE_CLASSES - 1 - __builtin_clzll(bytes | 1);
}

static size_t *free_stack(planner *p, const usp_slot *slot)
{
    return &p->free_slots[size_class(slot->bytes)];
}

static void take_buffer(planner *p, usp_slot *slot, const usp_tensor *type)
{
    if (usp_type_bytes(type, GUESSED_SIZE, &slot->bytes, NULL) != USP_OK)
        slot->bytes = PTRDIFF_MAX;
    if (slot->kept)
        return;
    size_t *top = free_stack(p, slot);
    if (*top == NONE) {
        slot->buffer = p->plan->buffer_count++;
    } else {
        slot->buffer = p->plan->slots[*top].buffer;
        *top = p->uses[*top].next_free;
    }
}

static void free_if_last(planner *p, size_t slot, size_t step)
{
    size_t root = p->plan->slots[slot].root;
    if (p->uses[root].last_step != step || p->plan->slots[root].buffer == USP_NO_BUFFER)
        return;
    size_t *top = free_stack(p, &p->plan->slots[root]);
    p->uses[root].last_step = NONE; /* a step may read it twice */
    p->uses[root].next_free = *top;
    *top = root;
}

/* Frees the buffer of input 0 early if no other input shares it. Output 0 then finds it on top. */
static void offer_input(planner *p, size_t step)
{
    const usp_plan *plan = p->plan;
    const size_t *inputs = &plan->inputs[plan->steps[step].first_input];
    for (size_t i = 1; i < plan->nodes[step]->input_count; i++)
        if (plan->slots[inputs[i]].root == plan->slots[inputs[0]].root)
            return;
    free_if_last(p, inputs[0], step);
}

static void free_operands(planner *p, size_t of, size_t now)
{
    const usp_node *node = p->plan->nodes[of];
    const usp_step *step = &p->plan->steps[of];
    for (size_t i = 0; i < node->input_count; i++)
        free_if_last(p, p->plan->inputs[step->first_input + i], now);
    for (size_t i = 0; i < node->output_count; i++)
        free_if_last(p, step->first_output + i, now);
}

static void assign_buffers(planner *p)
{
    usp_plan *plan = p->plan;
    for (size_t i = 0; i < USP_SIZE_CLASSES; i++)
        p->free_slots[i] = NONE;
    for (size_t s = 0, chain = 0; s < plan->step_count; s++) {
        const usp_node *node = plan->nodes[s];
        const usp_step *step = &plan->steps[s];
        bool writes = !(node->op->flags & (USP_OP_VIEW | USP_OP_BORROWS));
        if (node->op->flags & USP_OP_IN_PLACE)
            offer_input(p, s);
        for (size_t i = 0; writes && i < node->output_count; i++)
            if (usp_is_tensor(&node->outputs[i]))
                take_buffer(p, &plan->slots[step->first_output + i], &node->outputs[i].type);
        if (step->chain)
            chain = s;
        /* A chain's last step frees what the others have held until now. */
        for (size_t of = s + 1 == chain + plan->steps[chain].chain ? chain : s; of <= s; of++)
            free_operands(p, of, s);
    }
}

/* A counting sort, since all of a buffer's slots are of one size class. */
static void number_buffers(planner *p)
{
    usp_plan *plan = p->plan;
    size_t next[USP_SIZE_CLASSES] = { 0 }, seen = 0;
    for (size_t i = 0; i < plan->slot_count; i++)
        if (plan->slots[i].buffer == seen) { /* they were numbered in this order */
            int own = size_class(plan->slots[i].bytes);
            plan->size_class = own > plan->size_class ? own : plan->size_class;
            p->uses[seen++].number = next[own]++;
        }
    for (size_t i = USP_SIZE_CLASSES, larger = 0; i-- > 0;) {
        size_t count = next[i];
        next[i] = larger;
        larger += count;
    }
    for (usp_slot *slot = plan->slots; slot < plan->slots + plan->slot_count; slot++)
        if (slot->buffer != USP_NO_BUFFER)
            slot->buffer = next[size_class(slot->bytes)] + p->uses[slot->buffer].number;
}

static usp_status make_plan(planner *p, usp_plan **out, usp_error *err);

static usp_status plan_region(const planner *outer, const usp_node *node, size_t index, bool saves,
                              usp_plan **out, usp_error *err)
{
    const usp_region *region = node->regions[index];
    size_t count = usp_argument_count(region);
    usp_feed *feeds = calloc(count + 1, sizeof *feeds);
    usp_buffer fetches = { 0 };
    pthread_mutex_lock(&region->graph->lock);
    size_t saved_count = saves ? usp_list_of(&region->saved).count : 0;
    bool ok = feeds && usp_buffer_append(&fetches, region->results.data, region->results.size) &&
              usp_buffer_append(&fetches, region->saved.data, saved_count * sizeof(usp_value *));
    pthread_mutex_unlock(&region->graph->lock);
    for (size_t i = 0; ok && i < count; i++)
        feeds[i].value = usp_argument_at(region, i)->value;
    const usp_run run = { .feeds = feeds, .feed_count = count, .fetches = usp_list_of(&fetches) };
    planner p = { .graph = region->graph,
                  .run = &run,
                  .optimiser = outer->optimiser,
                  .region = region,
                  .repeats = node->op->flags & USP_OP_REPEATS };
    usp_status st = ok ? make_plan(&p, out, err) : usp_no_memory(err);
    if (st == USP_OK) {
        (*out)->saves = saves;
        (*out)->saved_count = saved_count;
    }
    free(feeds);
    usp_buffer_clear(&fetches);
    return st;
}

/* A loop saves nothing unless something in the run uses its tape. */
static usp_status plan_regions(const planner *p, usp_error *err)
{
    usp_status st = USP_OK;
    for (size_t s = 0; s < p->plan->step_count; s++) {
        const usp_node *node = p->plan->nodes[s];
        usp_step *step = &p->plan->steps[s];
        bool saves = p->uses[step->first_output + node->output_count - 1].last_step != s;
        for (size_t r = 0; st == USP_OK && r < USP_MOST_REGIONS && node->regions[r]; r++)
            st = plan_region(p, node, r, saves, &step->bodies[r], err);
    }
    return st;
}

static usp_status make_plan(planner *p, usp_plan **out, usp_error *err)
{
    p->plan = calloc(1, sizeof *p->plan);
    *out = NULL;
    if (!p->plan)
        return usp_no_memory(err);
    p->plan->feed_count = p->run->feed_count;
    p->plan->fetch_count = p->run->fetches.count;

    pthread_mutex_lock(&p->graph->lock);
    usp_status st = mark_feeds(p, err);
    if (st == USP_OK)
        st = prune(p, err);
    if (st == USP_OK)
        st = allocate(p, err);
    if (st == USP_OK)
        order(p);
    pthread_mutex_unlock(&p->graph->lock);

    if (st == USP_OK) {
        wire(p);
        mark_observed(p);
        st = usp_optimise(p->plan, p->graph, p->region, p->repeats, p->optimiser, err);
    }
    if (st == USP_OK) {
        measure_lives(p);
        st = plan_regions(p, err);
    }
    if (st == USP_OK) {
        link_unneeded(p);
        assign_buffers(p);
        number_buffers(p);
        *out = p->plan;
    } else {
        usp_plan_free(p->plan);
    }
    free(p->marks);
    free(p->slots_of);
    free(p->uses);
    return st;
}

usp_status usp_plan_new(usp_graph *graph, const usp_run *run, usp_optimiser *optimiser,
                        usp_plan **out, usp_error *err)
{
    planner p = { .graph = graph, .run = run, .optimiser = optimiser };
    return make_plan(&p, out, err);
}

void usp_plan_free(usp_plan *plan)
{
    if (!plan)
        return;
    for (size_t s = 0; plan->steps && s < plan->step_count; s++)
        for (size_t r = 0; r < USP_MOST_REGIONS; r++)
            usp_plan_free(plan->steps[s].bodies[r]);
    free(plan->nodes);
    free(plan->steps);
    free(plan->slots);
    free(plan->inputs);
    free(plan->fetches);
    free(plan);
}
