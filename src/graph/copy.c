/* Copies one op, with its regions, and finds names for copies. */
#include <stdio.h>
#include <stdlib.h>

#include "src/core/error.h"
#include "src/graph/transform.h"

#define SUFFIX_ROOM 24 /* '_', a number, '/' and NUL */

/* What follows "scope/", or NULL. The scope may end in its own slash. */
static const char *within(const char *scope, const char *name)
{
    size_t size = scope ? strlen(scope) : 0;
    if (!size)
        return name;
    size -= scope[size - 1] == '/';
    return strncmp(name, scope, size) == 0 && name[size] == '/' ? name + size + 1 : NULL;
}

/* 0 for "scope" and "scope/...", N for "scope_N" and "scope_N/...", or else SIZE_MAX. */
static size_t scope_number(const char *scope, size_t size, const char *name)
{
    if (strncmp(name, scope, size) != 0)
        return SIZE_MAX;
    char *end = (char *)name + size;
    size_t number =
        end[0] == '_' && end[1] >= '1' && end[1] <= '9' ? strtoul(end + 1, &end, 10) : 0;
    return !*end || *end == '/' ? number : SIZE_MAX;
}

static bool first_free_number(usp_graph *graph, const char *scope, size_t size, size_t *number)
{
    pthread_mutex_lock(&graph->lock);
    bool *taken = calloc(graph->node_count + 2, sizeof *taken);
    for (size_t id = 0; taken && id < graph->node_count; id++) {
        size_t own = scope_number(scope, size, graph->nodes[id]->name);
        if (own <= graph->node_count)
            taken[own] = true;
    }
    pthread_mutex_unlock(&graph->lock);
    if (!taken)
        return false;
    for (*number = 0; taken[*number];)
        ++*number;
    free(taken);
    return true;
}

usp_status usp_scope_choose(usp_transform_info *info, usp_error *err)
{
    for (size_t i = 0; info->how.src_scope && i < info->order_count; i++) {
        const char *name = info->view.ops[info->order[i]]->node->name;
        if (!within(info->how.src_scope, name))
            return usp_fail(err, USP_EINVAL, "'%s' is not in the scope '%s'", name,
                            info->how.src_scope);
    }
    const char *scope = info->how.dst_scope;
    size_t size = scope ? strlen(scope) : 0, number = 0;
    size -= size && scope[size - 1] == '/';
    if (!size)
        return USP_OK;
    if (strchr(scope, ':'))
        return usp_fail(err, USP_EINVAL, "the scope '%s' has a ':'", scope);
    info->scope = malloc(size + SUFFIX_ROOM);
    if (!info->scope || !first_free_number(info->how.into, scope, size, &number))
        return usp_no_memory(err);
    memcpy(info->scope, scope, size);
    if (number)
        size += (size_t)snprintf(info->scope + size, SUFFIX_ROOM, "_%zu", number);
    memcpy(info->scope + size, "/", 2);
    return USP_OK;
}

static bool is_taken(const usp_graph *graph, char *name, size_t size, size_t number)
{
    snprintf(name + size, SUFFIX_ROOM, "_%zu", number);
    return usp_graph_has_name(graph, name);
}

char *usp_transform_name(const usp_transform_info *info, const char *name)
{
    const usp_graph *graph = info->how.into;
    const char *scope = info->scope ? info->scope : "";
    size_t size = strlen(scope) + strlen(name);
    char *text = malloc(size + SUFFIX_ROOM);
    if (!text) {
        usp_graph_no_memory(info->how.into, "transform");
        return NULL;
    }
    snprintf(text, size + 1, "%s%s", scope, name);
    if (!usp_graph_has_name(graph, text))
        return text;

    /* Doubling and halving, or n copies of one op would take n squared tries. */
    size_t taken = 0, vacant = 1;
    for (; is_taken(graph, text, size, vacant); vacant *= 2)
        taken = vacant;
    while (vacant - taken > 1) {
        size_t middle = taken + (vacant - taken) / 2;
        *(is_taken(graph, text, size, middle) ? &taken : &vacant) = middle;
    }
    snprintf(text + size, SUFFIX_ROOM, "_%zu", vacant);
    return text;
}

/* `captured` moves past the region's part of the loop's new inputs. What a gradient takes from its
 * forward region is saved again when the copies use it. */
static usp_status map_argument(usp_transform_info *info, const usp_argument *argument,
                               usp_region *copy, usp_value *const **captured, usp_error *err)
{
    usp_inner *inner = usp_transform_inner(info, argument->value->node, true);
    if (!inner)
        return usp_no_memory(err);
    usp_value **value = &inner->image.first;
    inner->image.faithful = true;
    if (!argument->source) {
        *value = usp_region_declare(copy, &argument->value->type);
        return *value ? USP_OK : usp_transform_failure(copy->graph, err);
    }
    if (usp_is_captured(argument))
        *value = *(*captured)++;
    else if (copy->forward == argument->source->node->region)
        *value = argument->source;
    else
        *value = usp_transformed(info, argument->source);
    return *value ? usp_region_reach(copy, value, err) : USP_OK;
}

static usp_status fill_region(usp_transform_info *info, const usp_region *region, usp_region *copy,
                              usp_value *const **captured, usp_buffer *results, usp_error *err)
{
    usp_inner *inner = usp_transform_inner(info, region, true);
    if (!inner)
        return usp_no_memory(err);
    inner->region = copy;
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < usp_argument_count(region); i++)
        st = map_argument(info, usp_argument_at(region, i), copy, captured, err);
    if (st == USP_OK)
        st = usp_transform_region(info, region, err);
    usp_list old = usp_list_of(&region->results);
    for (size_t i = 0; st == USP_OK && i < old.count; i++) {
        usp_value *result = usp_transformed(info, old.items[i]);
        if (result)
            st = usp_keep_sizes(old.items[i], &result, false, err);
        if (st == USP_OK && !usp_list_add(results, result))
            st = usp_no_memory(err);
    }
    return st;
}

static usp_region *copy_region(usp_transform_info *info, const usp_region *region, const char *what,
                               usp_value *const **captured)
{
    usp_graph *graph = info->how.into;
    const usp_inner *forward = usp_transform_inner(info, region->forward, false);
    usp_region *copy = usp_region_open(
        graph, what, forward && forward->region ? forward->region : region->forward);
    if (!copy)
        return NULL;
    usp_buffer results = { 0 };
    usp_error err;
    if (copy->forward)
        pthread_mutex_lock(&graph->lock);
    usp_status st = fill_region(info, region, copy, captured, &results, &err);
    if (st != USP_OK)
        usp_graph_fail(graph, "its body", &err);
    bool closed = usp_region_close(copy, what, usp_list_of(&results));
    if (copy->forward)
        pthread_mutex_unlock(&graph->lock);
    usp_buffer_clear(&results);
    return st == USP_OK && closed ? copy : NULL;
}

static bool copy_regions(usp_transform_info *info, const usp_node *node, usp_node_spec *spec)
{
    spec->inputs.count = usp_own_input_count(node);
    spec->output_count--; /* the tape comes back */
    usp_value *const *captured = spec->inputs.items + spec->inputs.count;
    for (size_t r = 0; r < USP_MOST_REGIONS && node->regions[r]; r++)
        if (!(spec->regions[r] = copy_region(info, node->regions[r], node->op->name, &captured)))
            return false;
    return true;
}

static bool find_owner(usp_transform_info *info, const usp_node *node, usp_node_spec *spec)
{
    if (node->owner == node)
        return true;
    const usp_value *owner =
        usp_transform_op_if_inside_handler(info, usp_op_owner(node->outputs), true);
    const usp_node *old = node->owner;
    /* Ops rely on the type or the options of their owner. */
    if (owner && owner->node->op == old->op && owner->node->attrs == old->attrs) {
        spec->owner = owner->node;
        return true;
    }
    return usp_graph_refuse(info->how.into, "copy", "its %s '%s' must be copied too", old->op->name,
                            old->name) != NULL;
}

static bool check_inputs(const usp_transform_info *info, const usp_value *op, usp_list inputs)
{
    const usp_turn *turn = info->turn;
    usp_graph *graph = info->how.into;
    if (!turn || !op || op->node != turn->node)
        return usp_graph_refuse(graph, "copy", "takes only the op that is having its turn") != NULL;
    if (inputs.count != turn->inputs.count || (inputs.count && !inputs.items))
        return usp_graph_refuse(graph, "copy", "takes %zu inputs, not %zu", turn->inputs.count,
                                inputs.items ? inputs.count : 0) != NULL;
    usp_error err;
    for (size_t i = 0; i < inputs.count; i++) {
        const usp_value *old = op->node->inputs[i];
        if (inputs.items[i] == turn->inputs.items[i] || !inputs.items[i])
            continue;
        if (!usp_is_tensor(old))
            return usp_graph_refuse(graph, "copy", "'%s' is not a tensor, so it cannot be replaced",
                                    old->node->name) != NULL;
        if (usp_check_replacement(old, inputs.items[i], &err) != USP_OK)
            return usp_graph_fail(graph, "copy", &err) != NULL;
    }
    return true;
}

/* A loop's variables keep the type that they start with, so for those it must be the old one. */
static bool list_inputs(const usp_node *node, usp_list inputs, usp_graph *graph, usp_buffer *list)
{
    if (!usp_buffer_reserve(list, inputs.count * sizeof(usp_value *)))
        return usp_graph_no_memory(graph, "copy") != NULL;
    size_t exact = node->regions[0] ? usp_own_input_count(node) : 0;
    for (size_t i = 0; i < inputs.count; i++) {
        usp_value *input = inputs.items[i];
        usp_error err;
        if (input && usp_is_tensor(input) &&
            usp_keep_sizes(node->inputs[i], &input, i < exact, &err) != USP_OK)
            return usp_graph_fail(graph, "copy", &err) != NULL;
        usp_list_add(list, input);
    }
    return true;
}

static usp_value *add_copy(usp_transform_info *info, const usp_node *node, usp_node_spec spec)
{
    const char *rest = within(info->how.src_scope, node->name);
    pthread_mutex_lock(&spec.graph->lock);
    char *name = usp_transform_name(info, rest && *rest ? rest : node->name);
    spec.name = name;
    usp_value *copy = !name             ? NULL
                      : node->op->copy  ? node->op->copy(&(usp_copy_call){ info, node, spec })
                      : spec.regions[0] ? usp_region_node(spec)
                                        : usp_node_add(&spec);
    pthread_mutex_unlock(&spec.graph->lock);
    free(name);
    return copy;
}

usp_value *usp_copy_op_handler(usp_transform_info *info, usp_value *op, usp_list inputs)
{
    if (!check_inputs(info, op, inputs))
        return NULL;
    const usp_node *node = op->node;
    usp_buffer list = { 0 };
    bool ok = list_inputs(node, inputs, info->how.into, &list);
    usp_node_spec spec = { .op = node->op,
                           .graph = info->how.into,
                           .inputs = usp_list_of(&list),
                           .controls = info->turn->controls,
                           .output_count = node->output_count,
                           .type = node->outputs[0].type,
                           .shared_attrs = node->attrs };
    ok = ok && find_owner(info, node, &spec) &&
         (!node->regions[0] || copy_regions(info, node, &spec));
    info->turn->copy = ok ? add_copy(info, node, spec) : NULL;
    usp_buffer_clear(&list);
    return info->turn->copy;
}
