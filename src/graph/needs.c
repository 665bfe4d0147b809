/* What a node needs, seen through its regions. This recurses as deep as regions nest. */
#include <search.h>
#include <stdlib.h>

#include "src/core/error.h"
#include "src/graph/subgraph.h"

bool usp_is_inner(const usp_node *node, const usp_region *home)
{
    while (home && home != node->region)
        home = home->parent;
    return home != node->region;
}

size_t usp_own_input_count(const usp_node *node)
{
    size_t count = node->input_count;
    for (size_t r = 0; r < USP_MOST_REGIONS && node->regions[r]; r++)
        for (size_t i = 0; i < usp_argument_count(node->regions[r]); i++)
            count -= usp_is_captured(usp_argument_at(node->regions[r], i));
    return count;
}

static int compare_addresses(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static void leave(void *node)
{
    (void)node;
}

usp_status usp_region_ops(const usp_region *region, usp_edge_test *ignores, usp_buffer *ops,
                          usp_buffer *owners, usp_error *err)
{
    usp_buffer stack = { 0 };
    void *seen = NULL;
    bool ok = usp_buffer_append(&stack, region->results.data, region->results.size);
    while (ok && stack.size) {
        usp_node *node = usp_list_pop(&stack)->node;
        if (tfind(node, &seen, compare_addresses))
            continue;
        ok = tsearch(node, &seen, compare_addresses) && usp_list_add(ops, node->outputs) &&
             usp_list_needs(node, ignores, &stack, owners, err) == USP_OK &&
             usp_buffer_append(&stack, node->inputs + node->input_count,
                               node->control_count * sizeof(usp_value *));
    }
    if (ok && ops->size)
        qsort(ops->data, usp_list_of(ops).count, sizeof(usp_value *), usp_compare_ops_by_age);
    tdestroy(seen, leave);
    usp_buffer_clear(&stack);
    return ok ? USP_OK : usp_no_memory(err);
}

static bool list_captured(const usp_region *region, usp_list ops, bool all, usp_buffer *inputs)
{
    for (size_t i = 0; i < usp_argument_count(region); i++) {
        const usp_argument *argument = usp_argument_at(region, i);
        bool needed = all || (ops.count && bsearch(&argument->value, ops.items, ops.count,
                                                   sizeof(usp_value *), usp_compare_ops_by_age));
        if (needed && usp_is_captured(argument) && !usp_list_add(inputs, argument->source))
            return false;
    }
    return true;
}

usp_status usp_list_needs(const usp_node *node, usp_edge_test *ignores, usp_buffer *inputs,
                          usp_buffer *owners, usp_error *err)
{
    bool ok = !owners || node->owner == node || node->op == &usp_argument_op ||
              usp_list_add(owners, usp_output(node->owner, 0));
    for (size_t i = 0, count = usp_own_input_count(node); ok && inputs && i < count; i++)
        ok = (ignores && ignores(node, i)) || usp_list_add(inputs, node->inputs[i]);
    for (size_t r = 0; ok && r < USP_MOST_REGIONS && node->regions[r]; r++) {
        usp_buffer ops = { 0 };
        ok = usp_region_ops(node->regions[r], ignores, &ops, owners, err) == USP_OK &&
             (!inputs || list_captured(node->regions[r], usp_list_of(&ops), !ignores, inputs));
        usp_buffer_clear(&ops);
    }
    return ok ? USP_OK : usp_no_memory(err);
}
