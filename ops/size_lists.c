/* Ops on int64 vectors of sizes. Building can tell an element wherever it can tell those that it
 * comes from, so a tensor of such a shape keeps its known sizes. */
#include <inttypes.h>

#include "ops/gradient.h"
#include "ops/sizes.h"

enum { SIZES_OF, JOIN, BROADCAST, AGREE };

typedef struct axes {
    int first, count;
} axes;

static int64_t length_of(const usp_tensor *sizes)
{
    return sizes->rank ? sizes->shape[0] : 1;
}

/* Element `i` of an input, or USP_ANY. Before the first there are ones, as in broadcasting. */
static int64_t element(const usp_call *call, size_t input, int64_t i)
{
    int64_t size = 1;
    if (i >= 0 && call->run)
        return usp_id_at(call->in[input], (size_t)i);
    return i < 0 || usp_known_integer(call->node->inputs[input], (size_t)i, &size) ? size : USP_ANY;
}

/* What a run gives, or what building knows of that. */
static usp_status compute(const usp_call *call, usp_shape *out, usp_error *err)
{
    const ptrdiff_t row = call->node->op - usp_size_list_ops;
    if (row == SIZES_OF) {
        const axes *wanted = call->attrs;
        if (wanted->first < 0 || wanted->first + wanted->count > call->in[0]->rank)
            return usp_wrong_type("a tensor with more axes", call->in[0], err);
        out->rank = wanted->count;
        memcpy(out->sizes, call->in[0]->shape + wanted->first,
               (size_t)wanted->count * sizeof(int64_t));
        return USP_OK;
    }
    for (size_t i = 0; i < 2; i++)
        if (!usp_is_index(call->in[i]->dtype) || call->in[i]->rank > 1 ||
            length_of(call->in[i]) == USP_ANY || length_of(call->in[i]) > USP_MAX_RANK)
            return usp_wrong_type("a few int32 or int64 sizes whose count is known", call->in[i],
                                  err);
    const int64_t left = length_of(call->in[0]), right = length_of(call->in[1]);
    const int64_t rank = row == JOIN ? left + right : left > right ? left : right;
    if (rank > USP_MAX_RANK)
        return usp_fail(err, USP_EINVAL, "a tensor has at most %d axes, not %" PRId64, USP_MAX_RANK,
                        rank);
    out->rank = (int)rank;
    for (int64_t i = 0; i < rank; i++) {
        if (row == JOIN) {
            out->sizes[i] = i < left ? element(call, 0, i) : element(call, 1, i - left);
            continue;
        }
        int64_t a = element(call, 0, i - rank + left), b = element(call, 1, i - rank + right);
        if (row == BROADCAST && (a == 1 || b == 1))
            out->sizes[i] = a == 1 ? b : a;
        else if (usp_sizes_fit(a, b))
            out->sizes[i] = a == USP_ANY ? b : a;
        else
            return usp_fail(err, USP_EINVAL, "the sizes %" PRId64 " and %" PRId64 " %s", a, b,
                            row == AGREE ? "must be equal" : "do not broadcast");
    }
    return USP_OK;
}

static usp_status list_shape(const usp_call *call, usp_error *err)
{
    usp_shape sizes = { 0 };
    usp_status st = compute(call, &sizes, err);
    *call->out = (usp_tensor){ .dtype = USP_INT64, .rank = 1, .shape = { sizes.rank } };
    return st;
}

static usp_status list_run(usp_call *call, usp_error *err)
{
    usp_shape sizes = { 0 };
    usp_status st = compute(call, &sizes, err);
    for (int i = 0; st == USP_OK && i < sizes.rank; i++)
        ((int64_t *)call->out->data)[i] = sizes.sizes[i];
    return st;
}

#define LISTS .flags = USP_OP_PURE | USP_OP_NO_GRAD, .shape = list_shape, .run = list_run

const usp_op usp_size_list_ops[] = {
    [SIZES_OF] = { .name = "sizes_of", LISTS },
    [JOIN] = { .name = "join_sizes", LISTS },
    [BROADCAST] = { .name = "broadcast_sizes", LISTS },
    [AGREE] = { .name = "equal_sizes", LISTS },
    { 0 },
};

bool usp_listed_size(const usp_value *value, size_t i, int64_t *size)
{
    const usp_node *node = value->node;
    const usp_op *op = usp_size_list_ops;
    while (op->name && op != node->op)
        op++;
    if (!op->name)
        return false;
    /* One element of each input, not all of them: the time is then linear in the depth. */
    const usp_tensor *in[] = { &node->inputs[0]->type, &node->inputs[node->input_count - 1]->type };
    const usp_call call = { .node = node };
    const int64_t left = length_of(in[0]), at = (int64_t)i, back = at - value->type.shape[0];
    if (op == &usp_size_list_ops[SIZES_OF]) {
        *size = in[0]->shape[((const axes *)node->attrs)->first + at];
    } else if (op == &usp_size_list_ops[JOIN]) {
        *size = at < left ? element(&call, 0, at) : element(&call, 1, at - left);
    } else {
        int64_t a = element(&call, 0, back + left), b = element(&call, 1, back + length_of(in[1]));
        int64_t yields = op == &usp_size_list_ops[BROADCAST] ? 1 : USP_ANY;
        *size = a == yields || (a == USP_ANY && b != yields) ? b : a;
    }
    return *size != USP_ANY;
}

usp_shape usp_known_sizes(const usp_value *sizes)
{
    usp_shape shape = { sizes ? (int)length_of(&sizes->type) : 0, { 0 } };
    for (int i = 0; i < shape.rank; i++)
        if (!usp_known_integer(sizes, (size_t)i, &shape.sizes[i]))
            shape.sizes[i] = USP_ANY;
    return shape;
}

/* What is known is a constant, so that a run needs no tensor just for its shape. */
usp_value *usp_sizes_of(usp_value *x, int first, int count)
{
    axes wanted = { first, count };
    usp_shape known = { count, { 0 } };
    bool all = x && usp_is_tensor(x) && first >= 0 && count >= 0 && first + count <= x->type.rank;
    for (int i = 0; all && i < count; i++) {
        known.sizes[i] = x->type.shape[first + i];
        all = known.sizes[i] != USP_ANY;
    }
    if (all)
        return usp_sizes(x->node->graph, known);
    return usp_node_add(&(usp_node_spec){ .op = &usp_size_list_ops[SIZES_OF],
                                          .inputs = USP_LIST(x),
                                          .attrs = &wanted,
                                          .attrs_size = sizeof wanted });
}

usp_value *usp_leading_sizes(usp_value *x, int drop)
{
    if (x && x->type.rank < drop)
        return usp_graph_refuse(x->node->graph, "sizes_of", "%s has fewer than %d axes",
                                usp_tensor_text(&x->type).text, drop);
    return x ? usp_sizes_of(x, 0, x->type.rank - drop) : NULL;
}

usp_value *usp_join_sizes(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_size_list_ops[JOIN], USP_LIST(a, b));
}

usp_value *usp_broadcast_sizes(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_size_list_ops[BROADCAST], USP_LIST(a, b));
}

usp_value *usp_equal_sizes(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_size_list_ops[AGREE], USP_LIST(a, b));
}
