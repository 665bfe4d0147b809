/* Builds the gradient of a loop or a branch: for each region, one that runs it backward.
 *
 * What a region captured gets a term from each execution. Adding up dense terms would cost the
 * whole of a table or a weight every time, so a sparse term's ids and rows, and a product's two
 * sides, are joined instead, and make one sparse gradient or one product afterwards. */
#include <stdlib.h>

#include "ops/control/control.h"

typedef struct term {
    size_t input; /* of the node */
    enum { DENSE, SPARSE, PRODUCT } kind;
    bool repeats; /* its first side is that of the product before it, so it has only one output */
} term;

typedef struct job {
    const usp_grad_call *call;
    const usp_node *node;
    usp_unwinding plan;
    usp_buffer starts; /* the inputs of the node that is being made */
    usp_buffer terms;  /* in the order of its outputs, after the carried ones */
    bool failed;       /* for want of memory */

    /* Of the region at hand. The first xs are the loop's variables that are carried. */
    usp_region *forward;
    usp_buffer xs, results;
    const usp_value *last_side;
    size_t first_capture; /* among the node's inputs */
} job;

static void add(job *j, usp_buffer *list, usp_value *value)
{
    j->failed |= !usp_list_add(list, value);
}

static void add_term(job *j, term t)
{
    j->failed |= !usp_buffer_append(&j->terms, &t, sizeof t);
}

static usp_value *argument(const job *j, size_t index)
{
    return usp_argument_at(j->forward, index)->value;
}

static bool is_loop(const usp_node *node)
{
    return node->op == &usp_control_ops[USP_ROW_WHILE];
}

static size_t variable_count(const usp_node *node)
{
    return is_loop(node) ? node->output_count - 1 : 0;
}

/* A region that was not made for a gradient captures each argument that it does not declare. */
static size_t input_of(const job *j, size_t index)
{
    size_t declared = variable_count(j->node);
    return index < declared ? index : j->first_capture + index - declared;
}

static void list_xs(job *j, const bool *carried)
{
    j->xs.size = 0;
    for (size_t i = 0; i < usp_argument_count(j->forward); i++)
        if (i < variable_count(j->node) ? carried[i] : j->call->wanted[input_of(j, i)])
            add(j, &j->xs, argument(j, i));
}

/* Returns whether the set has grown. */
static bool unite(bool *set, const bool *more, size_t count)
{
    bool grew = false;
    for (size_t i = 0; i < count; i++) {
        grew |= more[i] && !set[i];
        set[i] |= more[i];
    }
    return grew;
}

/* A variable varies if it starts so, or comes to depend on something that does. */
static bool find_varying(job *j, bool *varying, bool *found)
{
    size_t count = variable_count(j->node);
    memcpy(varying, j->call->wanted, count * sizeof *varying);
    do {
        list_xs(j, varying);
        if (j->failed ||
            !usp_trace(usp_list_of(&j->forward->results), usp_list_of(&j->xs), found, NULL))
            return false;
    } while (unite(varying, found, count));
    return true;
}

/* It matters if its last value does, or one that matters comes to depend on it. */
static bool find_mattering(job *j, bool *mattering, bool *found)
{
    size_t count = variable_count(j->node);
    j->xs.size = 0;
    for (size_t i = 0; i < count; i++) {
        mattering[i] = j->call->dy[i] != NULL;
        add(j, &j->xs, argument(j, i));
    }
    do {
        j->results.size = 0;
        for (size_t i = 0; i < count; i++)
            if (mattering[i])
                add(j, &j->results, usp_list_of(&j->forward->results).items[i]);
        if (j->failed || !usp_trace(usp_list_of(&j->results), usp_list_of(&j->xs), NULL, found))
            return false;
    } while (unite(mattering, found, count));
    return true;
}

/* Only a variable that does both has a gradient. Zeros sent back through another would cost time
 * and tape, and become NaN where its slope is infinite. `carried` has room for three sets. */
static bool find_carried(job *j, bool *carried)
{
    size_t count = variable_count(j->node);
    bool *mattering = carried + count, *found = mattering + count;
    if (!find_varying(j, carried, found) || !find_mattering(j, mattering, found))
        return false;
    for (size_t i = 0; i < count; i++)
        carried[i] &= mattering[i];
    return true;
}

static bool take_term(void *context, const usp_value *value, usp_value *gradient)
{
    job *j = context;
    usp_value *first, *second;
    size_t index = usp_argument_index(j->forward, value);
    if (index == SIZE_MAX || index < variable_count(j->node) ||
        gradient->node->region != usp_region_current(j->node->graph))
        return false;
    bool sparse = usp_sparse_parts(gradient, &first, &second);
    if (!sparse && !usp_is_outer_product(gradient))
        return false;
    first = sparse ? usp_cast(first, USP_INT64) : gradient->node->inputs[0];
    /* A cell's two weights have the gradient of its gates in common. */
    bool repeats = !sparse && first == j->last_side;
    j->last_side = sparse ? NULL : first;
    if (!repeats)
        add(j, &j->results, first);
    add(j, &j->results, sparse ? second : gradient->node->inputs[1]);
    add_term(j, (term){ input_of(j, index), sparse ? SPARSE : PRODUCT, repeats });
    return true;
}

/* With the backward region open. `dys` has room for each result, and `dxs` for each argument. */
static bool differentiate(job *j, usp_region *backward, const bool *carried, usp_value **ys,
                          usp_value **dys, usp_value **dxs)
{
    usp_list results = usp_list_of(&j->forward->results);
    size_t count = 0;
    for (size_t i = 0; i < results.count; i++) {
        if (is_loop(j->node) ? !carried[i] : !j->call->dy[i])
            continue;
        ys[count] = results.items[i];
        dys[count] =
            is_loop(j->node) ? usp_region_declare(backward, &argument(j, i)->type) : j->call->dy[i];
        if (!dys[count++])
            return false;
        if (is_loop(j->node))
            add(j, &j->results, NULL);
    }
    for (size_t i = 0; i < count; i++)
        if (!(dys[i] = usp_as_type_of(dys[i], ys[i])))
            return false;
    usp_grad_sum sum = usp_gradient_sum;
    sum.takes = take_term;
    sum.context = j;
    list_xs(j, carried);
    usp_list xs = usp_list_of(&j->xs);
    if (j->failed || (count && !usp_backprop((usp_list){ ys, count }, dys, xs, dxs, &sum)))
        return false;

    j->plan.joined[j->forward != j->node->regions[0]] =
        usp_list_of(&j->results).count - j->plan.carried;
    for (size_t i = 0; !j->failed && i < xs.count; i++) {
        if (i < j->plan.carried) {
            ((usp_value **)j->results.data)[i] = dxs[i] ? dxs[i] : usp_zeros_like(xs.items[i]);
        } else if (dxs[i]) {
            add(j, &j->results, dxs[i]);
            add_term(j, (term){ input_of(j, usp_argument_index(j->forward, xs.items[i])), DENSE,
                                false });
        }
    }
    return !j->failed;
}

static usp_region *build_backward(job *j, const bool *carried)
{
    size_t results = usp_result_count(j->forward);
    usp_value **room = calloc(2 * results + usp_argument_count(j->forward), sizeof(usp_value *));
    usp_region *backward = room ? usp_region_open(j->node->graph, "gradients", j->forward) : NULL;
    j->failed |= !room;
    j->results.size = 0;
    bool ok =
        backward && differentiate(j, backward, carried, room, room + results, room + 2 * results);
    if (backward)
        ok = usp_region_close(backward, "gradients",
                              ok ? usp_list_of(&j->results) : (usp_list){ 0 }) &&
             ok;
    free(room);
    return ok ? backward : NULL;
}

static void add_starts(job *j, term t)
{
    usp_value *x = j->node->inputs[t.input];
    const usp_tensor no_ids = { .dtype = USP_INT64, .rank = 1 };
    if (t.kind == DENSE) {
        add(j, &j->starts, usp_zeros_like(x));
        return;
    }
    if (!t.repeats)
        add(j, &j->starts,
            t.kind == SPARSE ? usp_constant(x->node->graph, &no_ids)
                             : usp_transpose(usp_slice(x, 1, 0, 0), NULL));
    add(j, &j->starts, usp_slice(x, 0, 0, 0));
}

static void add_to_dx(const job *j, size_t input, usp_value *gradient)
{
    usp_value **dx = &j->call->dx[input];
    *dx = *dx == &usp_no_gradient                         ? gradient
          : usp_is_sparse(*dx) && usp_is_sparse(gradient) ? usp_sparse_join(USP_LIST(*dx, gradient))
                                                          : usp_add(*dx, gradient);
}

static void hand_out(const job *j, const bool *carried, usp_value *outputs)
{
    for (size_t i = 0; i < j->node->input_count; i++)
        j->call->dx[i] = i < variable_count(j->node) && carried[i] ? outputs++ : &usp_no_gradient;
    const term *terms = (const term *)j->terms.data;
    usp_value *first = NULL;
    for (size_t i = 0; i < j->terms.size / sizeof *terms; i++) {
        term t = terms[i];
        first = t.repeats ? first : outputs++;
        add_to_dx(j, t.input,
                  t.kind == DENSE    ? first
                  : t.kind == SPARSE ? usp_sparse(j->node->inputs[t.input], first, outputs++)
                                     : usp_matmul_transposed(first, true, outputs++, false));
    }
}

static void build(job *j, bool *carried)
{
    const usp_node *node = j->node;
    size_t count = variable_count(node);
    usp_node_spec spec = { .op = &usp_control_ops[USP_ROW_UNWIND],
                           .attrs = &j->plan,
                           .attrs_size = sizeof j->plan };
    j->forward = node->regions[0];
    j->first_capture = is_loop(node) ? count : 1;
    if (is_loop(node) && !find_carried(j, carried))
        return;
    add(j, &j->starts, usp_output(node, node->output_count - 1));
    for (size_t i = 0; i < count; i++) {
        j->plan.carried += carried[i];
        if (carried[i])
            add(j, &j->starts,
                j->call->dy[i] ? usp_as_type_of(j->call->dy[i], usp_output(node, i))
                               : usp_zeros_like(usp_output(node, i)));
    }
    for (size_t r = 0; r < (is_loop(node) ? 1 : 2); r++) {
        j->forward = node->regions[r];
        if (!(spec.regions[r] = build_backward(j, carried)))
            return;
        j->first_capture += usp_argument_count(j->forward);
    }
    for (size_t i = 0; i < j->terms.size / sizeof(term); i++)
        add_starts(j, ((const term *)j->terms.data)[i]);
    if (j->failed)
        return;
    spec.inputs = usp_list_of(&j->starts);
    spec.output_count = spec.inputs.count - 1;
    usp_value *outputs = usp_region_node(spec);
    if (outputs)
        hand_out(j, carried, outputs);
}

void usp_control_grad(const usp_grad_call *call)
{
    job j = { .call = call, .node = call->node };
    bool *carried = calloc(3 * call->node->output_count, sizeof *carried);
    if (carried)
        build(&j, carried);
    if (!carried || j.failed)
        usp_graph_no_memory(call->node->graph, "gradients");
    free(carried);
    usp_buffer_clear(&j.starts);
    usp_buffer_clear(&j.terms);
    usp_buffer_clear(&j.xs);
    usp_buffer_clear(&j.results);
}
