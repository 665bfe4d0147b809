/* Common subexpressions: a transform whose handler builds nothing, but answers each op with the
 * first one like it. If the later one could fail, the first has failed before it. */
#include <stdlib.h>
#include <xxhash.h>

#include "src/core/error.h"
#include "src/core/tensor.h"
#include "src/graph/attrs.h"
#include "src/graph/matcher.h"
#include "src/graph/optimise.h"
#include "src/graph/transform.h"

#define LARGEST_COMPARED \
    4096 /* bytes of a constant; larger ones are alike only if they are copies */

typedef struct entry {
    usp_value *op;
    uint64_t hash;
} entry;

typedef struct sharing {
    const usp_plan *plan;
    const usp_subgraph *view;
    const size_t *step_of;
    usp_search *pure;
    entry *table; /* open addressing, and at most half full */
    size_t mask;
} sharing;

static usp_string content_of(const usp_node *node)
{
    const usp_tensor *value = node->attrs;
    if ((node->op->flags & USP_OP_CONSTANT) && value->dtype != USP_STRING &&
        usp_tensor_bytes(value) <= LARGEST_COMPARED)
        return (usp_string){ value->data, usp_tensor_bytes(value) };
    return (usp_string){ node->attrs, usp_attrs_size(node->attrs) };
}

static uint64_t hash_of(const usp_node *node, usp_list inputs)
{
    const usp_tensor *type = &node->outputs[0].type;
    usp_string content = content_of(node);
    uint64_t hash = (uintptr_t)node->op + (uint64_t)type->dtype + (node->output_count << 32);
    hash = XXH3_64bits_withSeed(type->shape, (size_t)type->rank * sizeof *type->shape, hash);
    hash = XXH3_64bits_withSeed(content.data, content.size, hash);
    return XXH3_64bits_withSeed(inputs.items, inputs.count * sizeof(usp_value *), hash);
}

static bool alike(const usp_transform_info *info, const usp_node *first, const usp_node *node,
                  usp_list inputs)
{
    usp_string a = content_of(first), b = content_of(node);
    bool same = first->op == node->op && first->input_count == node->input_count &&
                first->output_count == node->output_count && a.size == b.size &&
                (!a.size || memcmp(a.data, b.data, a.size) == 0);
    for (size_t i = 0; same && i < node->output_count; i++)
        same = usp_tensor_alike(&first->outputs[i].type, &node->outputs[i].type);
    for (size_t i = 0; same && i < inputs.count; i++) {
        const usp_value *image = usp_transformed(info, first->inputs[i]);
        same = inputs.items[i] == (image ? image : first->inputs[i]);
    }
    return same;
}

static const usp_step *step_of(const sharing *s, const usp_node *node)
{
    return &s->plan->steps[s->step_of[usp_subgraph_place(s->view, node)]];
}

static usp_value *first_like(usp_transform_info *info, usp_value *op, usp_list inputs)
{
    const sharing *s = usp_transform_context(info);
    if (!usp_search_fits(s->pure, op->node) || step_of(s, op->node)->partly_fed)
        return op;
    uint64_t hash = hash_of(op->node, inputs);
    size_t at = hash & s->mask;
    for (; s->table[at].op; at = (at + 1) & s->mask)
        if (s->table[at].hash == hash && alike(info, s->table[at].op->node, op->node, inputs))
            return s->table[at].op;
    s->table[at] = (entry){ op, hash };
    return op;
}

/* `new_slot` has room for every slot. Returns the number of steps that went. */
static size_t drop_duplicates(usp_plan *plan, const sharing *sh, const usp_transform_info *info,
                              size_t *new_slot)
{
    for (size_t slot = 0; slot < plan->slot_count; slot++)
        new_slot[slot] = slot;
    for (size_t s = 0; s < plan->step_count; s++) {
        const usp_node *node = plan->nodes[s];
        const usp_step *first = step_of(sh, usp_transformed(info, node->outputs)->node);
        for (size_t i = 0; i < node->output_count; i++)
            new_slot[plan->steps[s].first_output + i] = first->first_output + i;
    }
    for (size_t i = 0; i < plan->input_count; i++)
        plan->inputs[i] = new_slot[plan->inputs[i]];
    for (size_t i = 0; i < plan->fetch_count; i++)
        plan->fetches[i] = new_slot[plan->fetches[i]];

    size_t before = plan->step_count;
    plan->step_count = 0;
    for (size_t s = 0; s < before; s++)
        if (new_slot[plan->steps[s].first_output] == plan->steps[s].first_output) {
            plan->nodes[plan->step_count] = plan->nodes[s];
            plan->steps[plan->step_count++] = plan->steps[s];
        }
    return before - plan->step_count;
}

usp_status usp_share_steps(usp_plan *plan, const usp_subgraph *view, const size_t *steps,
                           const usp_region *region, size_t *shared, usp_error *err)
{
    sharing s = { .plan = plan, .view = view, .step_of = steps, .mask = 1 };
    while (s.mask < 2 * view->count)
        s.mask = 2 * s.mask + 1;
    s.table = calloc(s.mask + 1, sizeof *s.table);
    size_t *new_slot = calloc(plan->slot_count + 1, sizeof *new_slot);
    const usp_transformer how = { .op_handler = first_like,
                                  .input_handler = usp_keep_if_possible_handler,
                                  .context = &s };
    usp_transform_info *info = NULL;
    usp_status st = s.table && new_slot
                        ? usp_search_new(&usp_pure_matcher, view->graph, &s.pure, err)
                        : usp_no_memory(err);
    if (st == USP_OK)
        st = usp_transform_new(view, &how, &info, err);
    if (st == USP_OK) {
        info->home = region;
        st = usp_transform_run(info, err);
    }
    if (st == USP_OK)
        *shared += drop_duplicates(plan, &s, info, new_slot);
    usp_transform_info_free(info);
    usp_search_free(s.pure);
    free(s.table);
    free(new_slot);
    return st;
}
