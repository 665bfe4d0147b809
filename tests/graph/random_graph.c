#include "tests/graph/random_graph.h"

#include <math.h>
#include <unspool/assertions.h>
#include <unspool/control.h>
#include <unspool/gradients.h>
#include <unspool/tensor_array.h>

#include "ops/family.h"
#include "src/core/random.h"

#define S USP_SHAPE
#define PICK(g, array) (array)[below(g, sizeof(array) / sizeof *(array))]

static size_t below(random_graph *g, size_t limit)
{
    return (size_t)(usp_random(g->key, g->draws++) % limit);
}

/* NaNs of both signs meet in these, which shows if a loop takes its terms in another order. */
static void fill(random_graph *g, usp_tensor *tensor)
{
    static const double odd[] = { NAN, -NAN, INFINITY, -INFINITY, 0.0, -0.0, 1e-40, 3e38 };
    size_t count = usp_tensor_count(tensor), rarity = below(g, 2) ? 4 : 1000;
    double numbers[61];
    for (size_t i = 0; i < 61 && i < count; i++)
        numbers[i] = below(g, rarity) ? (double)below(g, 4001) / 1000 - 2 : PICK(g, odd);
    for (size_t i = 0; i < count; i += 61) {
        usp_tensor from = {
            USP_FLOAT64, 1, { count - i < 61 ? (int64_t)(count - i) : 61 }, .data = numbers
        };
        usp_tensor to = { tensor->dtype,
                          .data = (char *)tensor->data + i * usp_dtype_size(tensor->dtype) };
        usp_cast_tensor(&from, &to);
    }
}

static usp_shape some_shape(random_graph *g, int64_t rows)
{
    const usp_shape whole = S(rows, g->columns);
    const usp_shape shapes[] = { whole,
                                 whole,
                                 whole,
                                 whole,
                                 whole,
                                 whole,
                                 S(g->columns),
                                 S(rows, 1),
                                 USP_SCALAR,
                                 USP_SCALAR,
                                 S(1, rows, g->columns),
                                 S(2, 1, g->columns) };
    return PICK(g, shapes);
}

static usp_value *constant(random_graph *g)
{
    usp_shape shape = some_shape(g, g->rows);
    if (below(g, 2))
        return usp_scalar(graph, g->dtype, (double)below(g, 3));
    usp_tensor tensor;
    assert_ok(usp_tensor_new(g->dtype, shape.rank, shape.sizes, &tensor, &test_err));
    fill(g, &tensor);
    usp_value *value = usp_constant(graph, &tensor);
    usp_tensor_free(&tensor);
    return value;
}

/* Mostly a recent one, which makes chains. */
static usp_value *operand(random_graph *g)
{
    if (!below(g, 6))
        return constant(g);
    size_t reach = below(g, 3) && g->value_count > 3 ? 3 : g->value_count;
    return g->values[g->value_count - 1 - below(g, reach)];
}

static void grow(random_graph *g, size_t count);

static void twice(void *context, usp_list in, usp_value **out)
{
    (void)context;
    out[0] = usp_less(in.items[0], usp_scalar(graph, USP_INT32, 2));
}

static void random_body(void *context, usp_list in, usp_value **out)
{
    random_graph *g = context;
    size_t outside = g->value_count;
    g->values[g->value_count++] = in.items[1];
    g->depth++;
    grow(g, 8);
    g->depth--;
    usp_value *last = g->values[g->value_count - 1];
    out[0] = usp_add(in.items[0], usp_scalar(graph, USP_INT32, 1));
    out[1] = usp_add(in.items[1], usp_tensor_alike(&last->type, &in.items[1]->type)
                                      ? last
                                      : usp_reduce_sum(last, USP_ALL_AXES));
    g->value_count = outside;
}

static usp_value *loop(random_graph *g, usp_value *x)
{
    usp_value *out[2], *first = usp_scalar(graph, USP_INT32, below(g, 4) ? -1 : 2);
    usp_while_loop(twice, random_body, g, USP_LIST(first, x), out);
    return out[1];
}

/* As a cell does with its gates. */
static usp_value *cut_and_join(random_graph *g, usp_value *x, usp_value *y)
{
    int axis = (int)below(g, (size_t)x->type.rank), back = (int)below(g, (size_t)x->type.rank);
    usp_value *parts[3];
    usp_split(usp_concat(USP_LIST(x, usp_neg(x), x), axis), axis, 3, parts);
    usp_value *a = usp_mul(parts[below(g, 3)], y), *b = usp_sub(usp_tanh(parts[1]), a);
    usp_value *joined = usp_concat(USP_LIST(b, below(g, 5) ? a : b), below(g, 3) ? axis : back);
    usp_split(joined, axis, 2, parts);
    return parts[1];
}

static void random_branch(void *context, usp_list in, usp_value **out)
{
    (void)in;
    random_graph *g = context;
    size_t outside = g->value_count;
    g->depth++;
    grow(g, 4);
    g->depth--;
    out[0] = usp_reduce_mean(g->values[g->value_count - 1], USP_ALL_AXES);
    g->value_count = outside;
}

static usp_value *rarer(random_graph *g, usp_value *x, usp_value *y)
{
    static usp_value *(*const unary[])(usp_value *) = { usp_abs,   usp_sign,       usp_log,
                                                        usp_rsqrt, usp_reciprocal, usp_sin,
                                                        usp_log1p, usp_expm1,      usp_softplus,
                                                        usp_floor, usp_round,      usp_ones_like };
    static usp_value *(*const binary[])(usp_value *, usp_value *) = { usp_minimum, usp_pow, usp_mod,
                                                                      usp_floor_div };
    usp_value *zero = usp_scalar(graph, USP_INT32, 0), *out;
    usp_shape shape = { .rank = x->type.rank };
    memcpy(shape.sizes, x->type.shape, sizeof shape.sizes);
    switch (below(g, 10)) {
    case 0:
        if (g->depth >= 2)
            return usp_expand_dims(usp_reduce_max(x, USP_ALL_AXES), 0);
        usp_cond(usp_is_finite(usp_reduce_sum(y, USP_ALL_AXES)), random_branch, random_branch, g, 1,
                 &out);
        return usp_mul(x, out);
    case 1: {
        usp_tensor_array array = usp_tensor_array_new(zero, g->dtype, shape, USP_DYNAMIC_SIZE);
        return usp_tensor_array_read(usp_tensor_array_write(array, zero, x), zero);
    }
    case 2:
        return usp_dropout(x, usp_scalar(graph, USP_FLOAT32, 0.5), below(g, 2), zero);
    case 3:
        return usp_after(USP_LIST(usp_assert(
                             usp_logical_not(usp_is_inf(usp_reduce_max(y, USP_ALL_AXES))), NULL)),
                         x);
    case 4: {
        usp_value *word = usp_constant(graph, STRINGS("yes", "no"));
        usp_value *yes = usp_at(word, 0, 0), *no = usp_at(word, 0, 1);
        return usp_cast(usp_equal(usp_select(usp_less(x, y), yes, no), yes), g->dtype);
    }
    case 5:
        return usp_reshape_to(usp_reshape(x, S(USP_ANY)), usp_shape_of(x));
    case 6:
    case 7:
        return PICK(g, binary)(x, y);
    default:
        return PICK(g, unary)(x);
    }
}

static usp_value *apply(random_graph *g, size_t kind, usp_value *x, usp_value *y)
{
    static usp_value *(*const unary[])(usp_value *) = { usp_tanh, usp_sigmoid,      usp_relu,
                                                        usp_neg,  usp_square,       usp_sqrt,
                                                        usp_exp,  usp_stop_gradient };
    static usp_value *(*const binary[])(usp_value *, usp_value *) = { usp_add, usp_sub, usp_mul,
                                                                      usp_div, usp_maximum };
    switch (kind) {
    case 0:
        return usp_select(usp_less(x, y), y, usp_neg(x));
    case 1:
        return usp_cast(usp_cast(x, USP_INT8), g->dtype);
    case 2:
        return x->type.rank ? usp_reduce_sum(x, 0) : usp_zeros_like(y);
    case 3:
    case 7:
    case 8:
        return x->type.rank ? cut_and_join(g, x, y) : usp_after(USP_LIST(y), x);
    case 4: /* fails if the sum is 0 */
        y = usp_cast(usp_reduce_sum(y, USP_ALL_AXES), USP_INT32);
        return usp_add(x, usp_cast(usp_div(y, usp_maximum(y, usp_neg(y))), g->dtype));
    case 5:
        return usp_add(x, usp_assign_add(g->variable, usp_reduce_mean(usp_tanh(y), USP_ALL_AXES)));
    case 6:
        return g->depth < 2 ? loop(g, x) : usp_neg(x);
    default:
        if (kind >= 40)
            return rarer(g, x, y);
        return kind < 19 ? unary[kind % 8](x) : binary[kind % 5](x, y);
    }
}

static void grow(random_graph *g, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        usp_value *x = operand(g), *y = operand(g);
        size_t kind = below(g, 48);
        uint64_t draws = g->draws + 1;
        for (int copies = below(g, 6) ? 1 : 2; copies > 0; copies--) {
            g->draws = draws;
            usp_value *value = apply(g, kind, x, y);
            if (value)
                g->values[g->value_count++] = value;
            else /* the shapes did not fit */
                assert_int_equal(usp_graph_check(graph, NULL), USP_EINVAL);
        }
    }
}

static void add_feed(random_graph *g, usp_value *value)
{
    for (size_t i = 0; i < g->run.feed_count; i++)
        if (g->feeds[i].value == value)
            return;
    g->feeds[g->run.feed_count] = (usp_feed){ value, &g->tensors[g->run.feed_count] };
    g->run.feed_count++;
}

void random_graph_build(random_graph *g, uint64_t seed)
{
    static const int64_t sizes[][2] = { { 1, 130 }, { 140, 1 }, { 2, 4 },   { 22, 7 },
                                        { 8, 18 },  { 600, 2 }, { 37, 62 }, { 2, 1102 } };
    *g = (random_graph){ .key = usp_random_key(6, seed) };
    const int64_t *size = PICK(g, sizes);
    g->rows = seed % 100 ? size[0] : 131; /* enough for threads */
    g->columns = seed % 100 ? size[1] : 402;
    g->dtype = below(g, 4) ? USP_FLOAT32 : USP_FLOAT64;
    g->variable = usp_variable(graph, "v", g->dtype, USP_SCALAR);
    g->start = usp_assign(g->variable, usp_scalar(graph, g->dtype, 1));
    g->values[g->value_count++] = g->variable;
    bool open = below(g, 2);
    for (int i = 0; i < 3; i++) {
        usp_value *x =
            usp_placeholder(graph, NULL, g->dtype, some_shape(g, open ? USP_ANY : g->rows));
        add_feed(g, g->values[g->value_count++] = x);
    }
    grow(g, 10 + below(g, 40));

    for (size_t i = 0; i < MOST_FETCHES; i++)
        g->fetches[i] = g->values[g->value_count - 1 - (i < 2 ? i : below(g, g->value_count))];
    usp_value *gradient;
    usp_gradients(usp_reduce_sum(g->fetches[0], USP_ALL_AXES), USP_LIST(g->values[1]), &gradient);
    if (usp_graph_check(graph, NULL) == USP_OK) /* it may not flow */
        g->fetches[2] = gradient;
    g->target = g->values[4 + below(g, g->value_count - 4)];
    for (size_t i = below(g, 3); i > 0; i--)
        add_feed(g, below(g, 3) ? g->values[below(g, g->value_count)] : g->target);
    g->run.feeds = g->feeds;
    g->run.fetches = (usp_list){ g->fetches, MOST_FETCHES };
    g->run.targets = (usp_list){ &g->target, 1 };
}

void random_graph_feed(random_graph *g)
{
    random_graph_clear(g);
    for (size_t i = 0; i < g->run.feed_count; i++) {
        usp_tensor type = g->feeds[i].value->type;
        for (int axis = 0; axis < type.rank; axis++)
            if (type.shape[axis] == USP_ANY)
                type.shape[axis] = below(g, 8) ? g->rows : (int64_t)below(g, 3);
        assert_ok(usp_tensor_new(type.dtype, type.rank, type.shape, &g->tensors[i], &test_err));
        fill(g, &g->tensors[i]);
    }
}

void random_graph_clear(random_graph *g)
{
    for (size_t i = 0; i < MOST_FEEDS; i++)
        usp_tensor_free(&g->tensors[i]);
}
