/* Seeded nests of loops, branches, maps and arrays. Each is built twice from the same draws: once
 * with the builders, and once unrolled, by calling its bodies as often as a run would. */
#include "tests/graph/nests.h"

#include <math.h>
#include <unspool/control.h>
#include <unspool/gradients.h>
#include <unspool/tensor_array.h>

#include "src/core/random.h"
#include "tests/graph/fixture.h"

#define INT(number) usp_scalar(graph, USP_INT32, number)
#define ANY_MATRIX USP_SHAPE(USP_ANY, USP_ANY)

enum { SEEDS = 40, DEEPEST = 3, MOST_RESULTS = 3, INPUTS = 3 };

/* What a body can see. It works on a copy, so each call makes the same draws. */
typedef struct scope {
    bool unrolled, sizes_known;
    uint64_t key, draws;
    int depth;
    usp_value *values[96]; /* of 2 by 2 */
    size_t value_count;
    usp_value *index; /* of the innermost loop */
    int iteration;    /* its value, if unrolled */

    size_t result_count;
    usp_value *limit;
    usp_tensor_array history;
} scope;

static size_t draw(scope *s, size_t bound)
{
    return usp_random(s->key, s->draws++) % bound;
}

static void push(scope *s, usp_value *value)
{
    assert_in_range(s->value_count, 0, sizeof s->values / sizeof(usp_value *) - 1);
    s->values[s->value_count++] = value;
}

/* Often a recent one, but results may also be arguments, captured values or each other. */
static usp_value *pick(scope *s)
{
    size_t among = draw(s, 2) ? INPUTS : s->value_count;
    return s->values[s->value_count - 1 - draw(s, among)];
}

static scope inner_scope(scope *s)
{
    scope inner = *s;
    inner.key = usp_random(s->key, s->draws++);
    inner.depth++;
    inner.result_count = 1 + draw(s, MOST_RESULTS);
    return inner;
}

static void add_ops(scope *s);

static void yield(scope *s, usp_value **out)
{
    add_ops(s);
    for (size_t i = 0; i < s->result_count; i++)
        out[i] = pick(s);
}

static void goes_on(void *context, usp_list in, usp_value **out)
{
    const scope *s = context;
    usp_value *finite = usp_reduce_all(usp_is_finite(s->values[0]), USP_ALL_AXES);
    out[0] = usp_logical_and(usp_less(in.items[0], s->limit), finite);
}

/* The variables are the index, the history's flow, and the results. */
static void step(void *context, usp_list in, usp_value **out)
{
    scope s = *(const scope *)context;
    s.index = in.items[0];
    s.history.flow = in.items[1];
    push(&s, usp_tensor_array_read(s.history, usp_floor_div(s.index, INT(2))));
    for (size_t i = 2; i < in.count; i++)
        push(&s, in.items[i]);
    yield(&s, out + 2);
    out[0] = usp_add(s.index, INT(1));
    out[1] = usp_tensor_array_write(s.history, out[0], pick(&s)).flow;
}

static void add_loop(scope *s)
{
    scope body = inner_scope(s);
    int shift = (int)draw(s, 4);
    body.limit = usp_mod(usp_add(s->index, INT(shift)), INT(4));
    body.history = usp_tensor_array_write(
        usp_tensor_array_new(INT(0), USP_FLOAT64, ANY_MATRIX, USP_DYNAMIC_SIZE), INT(0), pick(s));
    usp_value *now[2 + MOST_RESULTS] = { INT(0), body.history.flow }, *next[2 + MOST_RESULTS];
    const usp_list variables = { now, 2 + body.result_count };
    for (size_t i = 2; i < variables.count; i++)
        now[i] = usp_with_shape(pick(s), s->sizes_known ? USP_SHAPE(2, 2) : ANY_MATRIX);
    if (!s->unrolled)
        usp_while_loop(goes_on, step, &body, variables, now);
    for (body.iteration = 0; s->unrolled && body.iteration < (s->iteration + shift) % 4;
         body.iteration++) {
        step(&body, variables, next);
        memcpy(now, next, variables.count * sizeof(usp_value *));
    }
    body.history.flow = now[1];
    push(s, usp_reduce_mean(usp_tensor_array_stack(body.history), 0));
    for (size_t i = 2; i < variables.count; i++)
        push(s, now[i]);
}

static void function(void *context, usp_list in, usp_value **out)
{
    scope s = *(const scope *)context;
    for (size_t i = 0; i < in.count; i++)
        push(&s, in.items[i]);
    yield(&s, out);
}

static void other_function(void *context, usp_list in, usp_value **out)
{
    scope s = *(const scope *)context;
    s.key++;
    function(&s, in, out);
}

static void add_branch(scope *s)
{
    scope body = inner_scope(s);
    usp_value *out[MOST_RESULTS] = { 0 };
    int parity = (int)draw(s, 2);
    if (s->unrolled)
        (s->iteration % 2 == parity ? function : other_function)(&body, NOTHING, out);
    else
        usp_cond(usp_equal(usp_mod(s->index, INT(2)), INT(parity)), function, other_function, &body,
                 body.result_count, out);
    for (size_t i = 0; i < body.result_count; i++)
        push(s, out[i]);
}

static void add_map(scope *s, usp_value *a, usp_value *b)
{
    scope body = inner_scope(s);
    usp_value *out[MOST_RESULTS] = { 0 }, *second[MOST_RESULTS] = { 0 };
    if (s->unrolled) {
        function(&body, USP_LIST(a), out);
        function(&body, USP_LIST(b), second);
    } else {
        usp_map_fn(function, &body, USP_LIST(usp_stack(USP_LIST(a, b), 0)), body.result_count, out);
    }
    for (size_t i = 0; i < body.result_count; i++)
        push(s, s->unrolled ? usp_sub(out[i], second[i])
                            : usp_sub(usp_at(out[i], 0, 0), usp_at(out[i], 0, 1)));
}

/* A product and a gather are the ops whose gradients leave a body in their own ways. */
static void add_op(scope *s)
{
    usp_value *a = pick(s), *b = pick(s), *id = usp_mod(s->index, INT(2));
    size_t kind = draw(s, s->depth < DEEPEST ? 12 : 7);
    if (kind < 4)
        push(s, usp_tanh(usp_matmul_transposed(a, kind & 1, b, kind & 2)));
    else if (kind == 4)
        push(s, usp_gather(a, usp_stack(USP_LIST(id, INT(0)), 0)));
    else if (kind == 5)
        push(s, usp_sub(a, usp_gather(b, id)));
    else if (kind == 6)
        push(s, usp_sin(usp_mul(a, b)));
    else if (kind < 9)
        add_loop(s);
    else if (kind < 11)
        add_branch(s);
    else
        add_map(s, a, b);
}

static void add_ops(scope *s)
{
    for (size_t count = 1 + draw(s, 3); count--;)
        add_op(s);
}

/* Stores a value, and its gradient for each input. */
static void build(scope s, usp_value **out)
{
    add_ops(&s);
    add_loop(&s);
    const usp_list inputs = { s.values, INPUTS };
    out[0] = usp_add(usp_add_n(inputs), usp_mul(s.values[s.value_count - 1], pick(&s)));
    usp_gradients(usp_square(out[0]), inputs, out + 1);
}

void random_nests_match_their_unrolled_formula(void **state)
{
    for (uint64_t seed = 0; seed < SEEDS; seed += case_stride) {
        graph_teardown(state);
        graph_setup(state);
        scope s = { .key = usp_random_key(seed, 0), .index = INT(1), .iteration = 1 };
        s.sizes_known = draw(&s, 2);
        for (int i = 0; i < INPUTS; i++) {
            usp_shape shape = s.sizes_known || !i ? USP_SHAPE(2, 2) : ANY_MATRIX;
            push(&s, feed(usp_placeholder(graph, NULL, USP_FLOAT64, shape),
                          TENSOR(USP_FLOAT64, USP_SHAPE(2, 2), sin(i + 1), cos(i), -0.4, 0.3 * i)));
        }
        usp_value *both[2 * (1 + INPUTS)];
        build(s, both);
        s.unrolled = true;
        build(s, both + 1 + INPUTS);
        assert_ok(run((usp_list){ both, sizeof both / sizeof(usp_value *) }, NOTHING));
        for (int i = 0; i <= INPUTS; i++) {
            for (size_t k = 0; k < 4; k++) {
                double got = number_at(&results[i], k),
                       wanted = number_at(&results[1 + INPUTS + i], k);
                if (!(fabs(got - wanted) <= 1e-9 * (1 + fabs(wanted))))
                    fail_msg("seed %d, result %d: %g, not %g", (int)seed, i, got, wanted);
            }
        }
    }
}
