/* Loops, branches and arrays. Their gradients are also in gradient_cases_control.c. */
#include <stdio.h>
#include <unspool/control.h>
#include <unspool/gradients.h>
#include <unspool/input_ops.h>
#include <unspool/summary.h>
#include <unspool/tensor_array.h>

#include "ops/family.h"
#include "tests/graph/nests.h"
#include "tests/graph/recorded.h"
#include "tests/support/failing.h"

#define S USP_SHAPE
#define INT(number) usp_scalar(graph, USP_INT32, number)
#define REAL(number) usp_scalar(graph, USP_FLOAT64, number)
#define INTS(...) \
    usp_constant(graph, TENSOR(USP_INT32, S(USP_COUNT_OF(int, __VA_ARGS__)), __VA_ARGS__))
#define IN(i) (in.items[i])
#define NEXT usp_add(IN(0), INT(1))
#define BODY(name)                                                                               \
    static void name(__attribute__((unused)) void *context, __attribute__((unused)) usp_list in, \
                     usp_value **out)

static size_t allocations, fail_at;

static bool fails_now(void)
{
    return ++allocations == fail_at;
}

/* What the bodies below use from outside. */
static usp_value *x, *w, *h, *m, *limit, *inside;
static usp_tensor_array steps, outputs;

static void load(bool sizes_known)
{
    usp_value *(*input)(const char *) = sizes_known ? recorded_constant : recorded_input;
    x = input("x");
    w = input("w");
    h = input("h");
    m = input("m");
}

static usp_tensor_array array(int size, int rank, unsigned flags)
{
    return usp_tensor_array_new(INT(size), USP_FLOAT64, (usp_shape){ rank, { USP_ANY, USP_ANY } },
                                flags);
}

static void check_with_gradients(const char *name, usp_value *y, usp_list xs)
{
    usp_value *all[4] = { y };
    usp_gradients(usp_square(y), xs, all + 1);
    assert_ok(run((usp_list){ all, 1 + xs.count }, NOTHING));
    for (size_t i = 0; i <= xs.count; i++) {
        char part[32];
        snprintf(part, sizeof part, "%s/%zu", name, i);
        assert_recorded_tensor(&results[i], part, 1e-12);
    }
}

BODY(under_limit)
{
    out[0] = usp_less(IN(0), limit);
}

BODY(rnn_step)
{
    outputs.flow = IN(2);
    out[0] = NEXT;
    out[1] = usp_tanh(usp_add(usp_matmul(IN(1), w), usp_tensor_array_read(steps, IN(0))));
    out[2] = usp_tensor_array_write(outputs, IN(0), out[1]).flow;
}

static usp_value *rnn(void)
{
    usp_value *out[3];
    steps = usp_tensor_array_unstack(array(0, 2, USP_ARRAY_DEFAULTS | USP_DYNAMIC_SIZE), x);
    outputs = array(0, 2, USP_ARRAY_DEFAULTS | USP_DYNAMIC_SIZE);
    limit = usp_tensor_array_size(steps);
    usp_while_loop(under_limit, rnn_step, NULL, USP_LIST(INT(0), h, outputs.flow), out);
    outputs.flow = out[2];
    return usp_tensor_array_stack(outputs);
}

BODY(times_w)
{
    out[0] = usp_matmul(context, w);
}

BODY(squashed)
{
    out[0] = usp_mul(usp_tanh(context), h);
}

BODY(under_context)
{
    out[0] = usp_less(IN(0), context);
}

BODY(choose)
{
    out[0] = NEXT;
    usp_cond(usp_equal(IN(0), INT(1)), times_w, squashed, IN(1), 1, out + 1);
}

BODY(add_inner)
{
    usp_while_loop(under_context, choose, IN(0), USP_LIST(INT(0), IN(1)), out);
    out[0] = NEXT;
    out[1] = usp_add(IN(1), out[1]);
}

static usp_value *nested(void)
{
    usp_value *out[2];
    limit = INT(4);
    usp_while_loop(under_limit, add_inner, NULL, USP_LIST(INT(0), h), out);
    return out[1];
}

BODY(weigh_row)
{
    out[0] = usp_mul(IN(0), usp_reduce_sum(usp_mul(w, IN(0)), USP_ALL_AXES));
}

BODY(weigh_rows)
{
    usp_map_fn(weigh_row, NULL, in, 1, out);
}

static usp_value *mapped(void)
{
    usp_value *out;
    usp_map_fn(weigh_rows, NULL, USP_LIST(x), 1, &out);
    return out;
}

static void loops_match_tensorflow(void **state)
{
    (void)state;
    for (int known = 0; known < 2; known++) {
        load(known);
        check_with_gradients("rnn", rnn(), USP_LIST(x, w, h));
        check_with_gradients("nested", nested(), USP_LIST(w, h));
        check_with_gradients("map", mapped(), USP_LIST(x, w));
    }
    assert_string_equal(type_of(mapped()), "float64[4,2,3]");
}

#define READ(a, index) usp_tensor_array_read(a, INT(index))
#define WRITE(a, index, value) usp_tensor_array_write(a, INT(index), value)
#define FAILS assert_recorded_failure

static void check_arrays(void)
{
    const unsigned usual = USP_ARRAY_DEFAULTS, any_shape = USP_CLEAR_AFTER_READ;
    usp_tensor_array kept = usp_tensor_array_unstack(array(3, 1, USP_INFER_SHAPE), m);
    usp_value *five = usp_add(usp_mul(REAL(2), READ(kept, 0)), usp_mul(REAL(3), READ(kept, 0)));
    check_with_gradients("reads", usp_add(five, usp_mul(READ(kept, 2), READ(kept, 2))),
                         USP_LIST(m));
    check_with_gradients("gather", usp_tensor_array_gather(kept, INTS(2, 0, 2)), USP_LIST(m));
    usp_tensor_array a = usp_tensor_array_scatter(array(3, 1, usual), INTS(2, 0, 1), m);
    check_with_gradients("scatter", usp_tensor_array_stack(a), USP_LIST(m));
    usp_tensor_array parts = usp_tensor_array_split(array(3, 2, 0), m, INTS(2, 0, 1));
    check_with_gradients("split", usp_mul(READ(parts, 2), READ(parts, 0)), USP_LIST(m));
    usp_tensor_array unequal = WRITE(WRITE(array(2, 2, any_shape), 0, w), 1, h);
    check_with_gradients("concat", usp_tensor_array_concat(unequal), USP_LIST(w, h));
    assert_recorded(usp_tensor_array_size(WRITE(array(0, 2, USP_DYNAMIC_SIZE), 4, m)), "grown");
    assert_recorded(usp_tensor_array_stack(usp_tensor_array_new(INT(0), USP_FLOAT64, S(2), 0)),
                    "none");

    FAILS(usp_tensor_array_size(array(-1, 0, usual)), "negative size", "slots, not -1");
    FAILS(WRITE(WRITE(array(2, 2, usual), 1, m), 1, m).flow, "write twice",
          "slot 1 has been written");
    FAILS(WRITE(array(2, 2, usual), 2, m).flow, "write past the end", "index 2 is not among");
    FAILS(READ(a, 3), "read past the end", "index 3 is not among the array's 3 slots");
    FAILS(usp_tensor_array_gather(a, INTS(0, 0)), "read twice", "slot 0 was cleared");
    FAILS(READ(WRITE(array(2, 2, 0), 0, m), 1), "read unwritten", "slot 1 has not been written");
    FAILS(WRITE(WRITE(array(2, 2, usual), 0, m), 1, w).flow, "another shape", "float64[3,3]");
    FAILS(usp_tensor_array_stack(unequal), "stack unequal", "element 1 is float64[2,3]");
    a = array(3, 1, usual);
    FAILS(usp_tensor_array_scatter(a, INTS(2, 0, 2), m).flow, "scatter twice", "slot 2 has been");
    FAILS(usp_tensor_array_scatter(a, INTS(2, 0), m).flow, "scatter too few", "an index for each");
    FAILS(usp_tensor_array_unstack(array(2, 1, usual), m).flow, "unstack too many", "index 2");
    FAILS(usp_tensor_array_split(array(2, 2, 0), m, INTS(1, 1)).flow, "split too few rows",
          "out 1 rows");
    FAILS(usp_tensor_array_split(array(3, 2, 0), m, INTS(2, 1)).flow, "split too few slots",
          "3 slots");
    FAILS(usp_tensor_array_split(array(2, 2, usual), m, INTS(2, 1)).flow, "split unequal", "[1,2]");
    FAILS(usp_tensor_array_concat(WRITE(array(1, 0, usual), 0, REAL(1))), "concat scalars", "[]");
}

static void arrays_match_tensorflow(void **state)
{
    (void)state;
    for (int known = 0; known < 2; known++) {
        load(known);
        check_arrays();
    }
}

static void an_array_closes_and_refuses(void **state)
{
    (void)state;
    usp_tensor_array a = WRITE(array(2, 0, 0), 0, REAL(5));
    assert_value(READ(usp_tensor_array_identity(a, USP_LIST(INT(0))), 0), "float64[]", 5);
    usp_tensor_array closed = usp_tensor_array_identity(a, USP_LIST(usp_tensor_array_close(a)));
    assert_fails(FETCH(READ(closed, 0)), USP_EINVAL, "has been closed");
    assert_fails(FETCH(WRITE(closed, 1, REAL(1)).flow), USP_EINVAL, "has been closed");
    assert_fails(FETCH(READ(a, -1)), USP_EINVAL, "index -1");
    assert_fails(FETCH(WRITE(array(0, 0, USP_DYNAMIC_SIZE), INT32_MAX, REAL(1)).flow), USP_EINVAL,
                 "0 to 16777216 slots, not 2147483648");
    usp_value *rows = usp_constant(graph, TENSOR(USP_FLOAT64, S(2), 1, 2));
    assert_fails(FETCH(usp_tensor_array_split(array(2, 1, 0), rows, INTS(-1, 3)).flow), USP_EINVAL,
                 "length 0 is -1");
    rows = usp_constant(graph, tensor_of(USP_FLOAT64, S(INT32_MAX, 0), NULL, 0));
    assert_fails(FETCH(usp_tensor_array_unstack(array(0, 1, USP_DYNAMIC_SIZE), rows).flow),
                 USP_EINVAL, "slots, not 2147483647");
    assert_refused(WRITE(a, 1, INT(1)).flow, "int32[] does not fit an array of float64[]");
    assert_refused(usp_tensor_array_read(a, REAL(0)), "an int32 or int64 scalar");
    assert_refused(array(1, USP_MAX_RANK + 1, 0).handle, "tensor_array");
    a.handle = usp_group(graph, NOTHING);
    assert_refused(READ(a, 0), "needs the handle");
}

static void two_gradients_of_one_array_stay_apart(void **state)
{
    (void)state;
    usp_value *v = REAL(3), *y = READ(WRITE(array(1, 0, USP_ARRAY_DEFAULTS), 0, v), 0), *d[2];
    usp_gradients(y, USP_LIST(v), d);
    usp_gradients(usp_square(y), USP_LIST(v), d + 1);
    assert_ok(FETCH(d[0], d[1]));
    assert_tensor(&results[0], "float64[]", 1);
    assert_tensor(&results[1], "float64[]", 6);
}

BODY(bump)
{
    out[0] = usp_assign_add(context, REAL(1));
}

BODY(fails)
{
    out[0] = inside = usp_named("bad", usp_gather(usp_reshape(REAL(1), S(1)), INT(7)));
}

BODY(bump_and_square)
{
    usp_value *now = usp_after(USP_LIST(usp_assign_add(context, REAL(1))), context);
    out[0] = NEXT;
    out[1] = usp_add(IN(1), usp_mul(now, context));
}

static void only_what_is_chosen_runs(void **state)
{
    (void)state;
    usp_value *v = usp_variable(graph, "v", USP_FLOAT64, USP_SCALAR), *out[2], *dv;
    usp_value *choice = usp_placeholder(graph, NULL, USP_BOOL, USP_SCALAR);
    usp_cond(choice, bump, fails, v, 1, out);
    assert_ok(RUN(usp_assign(v, REAL(0))));
    feed(choice, TENSOR(USP_BOOL, USP_SCALAR, 0));
    assert_fails(FETCH(out[0]), USP_EINVAL, "gather 'bad': id 7");
    feed(choice, TENSOR(USP_BOOL, USP_SCALAR, 1));
    assert_value(out[0], "float64[]", 1);

    /* The loop sees the value from before the run, unless it reads the variable again. */
    limit = INT(3);
    usp_while_loop(under_limit, bump_and_square, v, USP_LIST(INT(0), REAL(0)), out);
    usp_gradients(out[1], USP_LIST(v), &dv);
    assert_ok(FETCH(out[1], dv));
    assert_tensor(&results[0], "float64[]", 2 + 3 + 4);
    assert_tensor(&results[1], "float64[]", 2 + 3 + 4 + 3);
    assert_value(v, "float64[]", 4);

    assert_fails(FETCH(inside), USP_EINVAL, "fetch 'bad' is inside a loop or a branch");
    assert_refused(usp_neg(inside), "'bad' is inside another loop or branch");
    usp_gradients(inside, USP_LIST(v), &dv);
    assert_refused(dv, "border of a loop");
}

BODY(append)
{
    out[0] = NEXT;
    out[1] = usp_concat(USP_LIST(IN(2), IN(1)), 0);
    out[2] = IN(1);
}

BODY(same)
{
    for (size_t i = 0; i < in.count; i++)
        out[i] = IN(i);
}

static void strings_and_sizes_change_from_step_to_step(void **state)
{
    (void)state;
    usp_value *a = usp_constant(graph, STRINGS("a")), *b = usp_constant(graph, STRINGS("bb")),
              *out[3];
    limit = INT(3);
    usp_while_loop(under_limit, append, NULL, USP_LIST(INT(0), a, b), out);
    assert_refused(out[0], "variable 1 is string[1], but the body makes it string[2]");
    a = usp_with_shape(a, S(USP_ANY));
    usp_while_loop(under_limit, append, NULL, USP_LIST(INT(0), a, b), out);
    assert_fails(FETCH(out[0]), USP_EINVAL, "iteration 1: variable 2 is string[1], but");
    usp_while_loop(under_limit, append, NULL, USP_LIST(INT(0), a, usp_with_shape(b, S(USP_ANY))),
                   out);
    usp_map_fn(same, NULL, USP_LIST(out[1]), 1, out);
    assert_ok(FETCH(out[0]));
    assert_string_equal(joined(results), "bb|a|a|bb|a|");
    assert_fails(FETCH(usp_with_shape(out[0], S(4))), USP_EINVAL, "takes string[4], not string[5]");

    usp_map_fn(same, NULL, USP_LIST(out[1], out[2]), 2, out);
    assert_fails(FETCH(out[0], out[1]), USP_EINVAL, "map_fn needs equally many rows");
    usp_map_fn(same, NULL, USP_LIST(usp_constant(graph, tensor_of(USP_INT8, S(0, 2), NULL, 0))), 1,
               out);
    assert_empty(out[0], "int8[0,2]");
}

BODY(nothing)
{
    out[0] = NULL;
}

BODY(deeper)
{
    usp_cond(context, deeper, deeper, context, 1, out);
}

BODY(dequeues)
{
    out[0] = usp_size_of_queue(context);
}

BODY(forever)
{
    out[0] = usp_scalar(graph, USP_BOOL, 1);
}

static void wrong_loops_are_refused(void **state)
{
    (void)state;
    usp_value *yes = usp_scalar(graph, USP_BOOL, 1), *out[2];
    usp_while_loop(same, same, NULL, USP_LIST(INT(0)), out);
    assert_refused(out[0], "while_loop: takes a bool scalar as its condition, not int32[]");
    usp_while_loop(forever, nothing, NULL, USP_LIST(INT(0)), out);
    assert_refused(out[0], "while_loop: result 0 is NULL");
    usp_while_loop(forever, NULL, NULL, USP_LIST(INT(0)), out);
    assert_refused(out[0], "a function is NULL");
    usp_cond(yes, forever, fails, NULL, 1, out);
    assert_refused(out[0], "different dtypes or ranks: bool[] and float64[]");
    usp_cond(yes, deeper, deeper, yes, 1, out);
    assert_refused(out[0], "nest at most 64 deep");
    usp_map_fn(same, NULL, USP_LIST(INTS(1, 2), INTS(1)), 2, out);
    assert_refused(out[1], "equally many rows, but number 1 is int32[1]");
    usp_map_fn(nothing, NULL, USP_LIST(INTS(1)), 1, out);
    assert_refused(out[0], "map_fn: result 0 is NULL");
    const usp_queue_options flags = { .size = sizeof flags,
                                      .capacity = 1,
                                      .components = &(usp_component){ .dtype = USP_BOOL },
                                      .component_count = 1 };
    usp_cond(yes, dequeues, dequeues, usp_graph_queue(graph, &flags), 1, out);
    assert_refused(out[0], "cannot stand in a loop or a branch");

    usp_while_loop(forever, same, NULL, USP_LIST(INT(0)), out);
    const usp_run endless = { .fetches = USP_LIST(out[0]) };
    assert_fails(usp_session_run(session, &endless, 5, results, &test_err), USP_ETIMEOUT, "5 ms");
}

BODY(look_up)
{
    out[0] = NEXT;
    out[1] = usp_add(IN(1), usp_gather(context, IN(0)));
}

static void an_embedding_in_a_loop_keeps_its_sparse_gradient(void **state)
{
    (void)state;
    usp_value *table = usp_constant(graph, TENSOR(USP_FLOAT64, S(3), 1, 2, 3)), *out[2], *ids,
              *rows;
    limit = INT(2);
    usp_while_loop(under_limit, look_up, table, USP_LIST(INT(0), REAL(0)), out);
    usp_gradients(out[1], USP_LIST(table), out);
    assert_true(usp_sparse_parts(out[0], &ids, &rows));
    assert_value(ids, "int64[2]", 1, 0);
    assert_value(out[0], "float64[3]", 1, 1, 0);
}

BODY(summarize)
{
    usp_scalar_summary("inner", context);
    out[0] = usp_merge_all_summaries(graph);
}

static void summaries_merge_where_they_are_built(void **state)
{
    (void)state;
    usp_value *outer = usp_scalar_summary("outer", REAL(1)), *inner;
    usp_cond(usp_scalar(graph, USP_BOOL, 0), summarize, summarize, REAL(2), 1, &inner);
    usp_value *all = usp_merge_all_summaries(graph);
    assert_ok(FETCH(usp_equal(all, outer), usp_equal(usp_scalar_summary("inner", REAL(2)), inner)));
    assert_tensor(&results[0], "bool[]", 1);
    assert_tensor(&results[1], "bool[]", 1);
}

BODY(square)
{
    out[0] = NEXT;
    out[1] = usp_square(IN(1));
}

BODY(twice)
{
    out[0] = usp_mul(context, context);
}

/* Each gradient has the tape as its only input that depends on `v`. */
static void a_second_gradient_is_refused(void **state)
{
    (void)state;
    usp_value *v = REAL(2), *out[2], *d;
    limit = INT(2);
    usp_while_loop(under_limit, square, NULL, USP_LIST(INT(0), v), out);
    usp_cond(usp_less(v, v), twice, twice, usp_neg(v), 1, out);
    for (int i = 0; i < 2; i++) {
        usp_gradients(out[i], USP_LIST(v), &d);
        assert_value(d, "float64[]", i ? 32 : 4);
        usp_gradients(usp_add(d, v), USP_LIST(v), &d);
        assert_refused(d, "has no gradient for its input");
    }
}

/* Variable 1 matters only through 2. The slope of 3 is infinite at 0, and 4 has none. */
BODY(watch)
{
    out[0] = NEXT;
    out[1] = usp_mul(IN(1), REAL(3));
    out[2] = usp_add(IN(2), IN(1));
    out[3] = usp_sqrt(IN(1));
    out[4] = usp_dropout(IN(4), IN(1), 1, IN(0));
}

static void a_variable_that_does_not_matter_has_no_gradient(void **state)
{
    (void)state;
    usp_value *v = REAL(0), *aside = REAL(0), *out[5], *d;
    limit = INT(3);
    usp_while_loop(under_limit, watch, NULL, USP_LIST(INT(0), v, REAL(0), aside, aside), out);
    usp_gradients(out[2], USP_LIST(v), &d);
    assert_value(d, "float64[]", 1 + 3 + 9);
    usp_gradients(out[2], USP_LIST(aside), &d);
    assert_refused(d, "no gradient flows");
}

/* Returns the bytes that the first run allocates. A second allocates nothing. */
static size_t bytes_for(usp_value *fetch)
{
    usp_session_free(session);
    assert_ok(usp_session_new(graph, &session, &test_err));
    failing_bytes = 0;
    assert_ok(FETCH(fetch));
    size_t first = failing_bytes;
    assert_ok(FETCH(fetch));
    assert_int_equal(failing_bytes, first);
    return first;
}

static void memory_grows_with_the_steps_only_for_a_gradient(void **state)
{
    (void)state;
    size_t with[2], without[2];
    usp_value *dw, *out[2];
    load(true);
    x = usp_placeholder(graph, NULL, USP_FLOAT64, S(USP_ANY, 2, 3));
    usp_gradients(rnn(), USP_LIST(w), &dw);
    usp_while_loop(under_limit, choose, NULL, USP_LIST(INT(0), h), out);
    usp_value *count = limit;
    for (int i = 0; i < 2; i++) {
        usp_tensor zeros;
        assert_ok(usp_tensor_new(USP_FLOAT64, 3, (int64_t[]){ i ? 10000 : 1000, 2, 3 }, &zeros,
                                 &test_err));
        feed(x, &zeros);
        with[i] = bytes_for(dw);
        without[i] = bytes_for(out[1]) - bytes_for(count);
        usp_tensor_free(&zeros);
    }
    assert_in_range(with[1], 5 * with[0], 11 * with[0]);
    assert_int_equal(without[1], without[0]);
}

BODY(map_both)
{
    out[0] = NEXT;
    usp_map_fn(same, NULL, USP_LIST(IN(1), IN(2)), 2, out + 1);
}

BODY(more_at_last)
{
    usp_value *count = usp_select(usp_equal(NEXT, limit), INT(1000), INT(0));
    usp_value *ids = usp_zeros(usp_expand_dims(count, 0), USP_INT32);
    out[0] = NEXT;
    out[1] = usp_add(IN(1), usp_reduce_sum(usp_gather(context, ids), 0));
}

static void memory_is_not_kept_or_taken_in_vain(void **state)
{
    (void)state;
    usp_value *numbers = usp_constant(graph, TENSOR(USP_FLOAT64, S(2), 1, 2)), *out[3], *d;
    limit = feed(usp_placeholder(graph, NULL, USP_INT32, USP_SCALAR),
                 TENSOR(USP_INT32, USP_SCALAR, 10));
    usp_while_loop(under_limit, map_both, NULL,
                   USP_LIST(INT(0), numbers, usp_constant(graph, STRINGS("a", "b"))), out);
    size_t few = bytes_for(out[1]);
    feed(limit, TENSOR(USP_INT32, USP_SCALAR, 1000));
    assert_in_range(bytes_for(out[1]), 0, few);

    usp_while_loop(under_limit, more_at_last, numbers, USP_LIST(INT(0), REAL(0)), out);
    usp_gradients(out[1], USP_LIST(numbers), &d);
    assert_in_range(bytes_for(d), 0, 2 << 20);
    assert_tensor(results, "float64[2]", 1000, 0);
}

BODY(halve)
{
    out[0] = usp_mul(context, REAL(0.5));
}

static void each_branch_costs_only_its_own_nodes(void **state)
{
    (void)state;
    size_t built[2], planned[2];
    for (int i = 0; i < 2; i++) {
        graph_teardown(state);
        graph_setup(state);
        usp_value *v = REAL(1), *y = v;
        failing_bytes = 0;
        for (int count = i ? 200 : 50; count--;)
            usp_cond(usp_less(y, v), halve, twice, y, 1, &y);
        usp_gradients(y, USP_LIST(v), &y);
        built[i] = failing_bytes;
        planned[i] = bytes_for(y);
    }
    assert_in_range(built[1], 0, 5 * built[0]);
    assert_in_range(planned[1], 0, 5 * planned[0]);
}

static usp_status build_and_run(usp_value *(*model)(void))
{
    usp_value *dw = NULL;
    usp_gradients(model(), USP_LIST(w), &dw);
    usp_status st = usp_graph_check(graph, &test_err);
    return st == USP_OK ? FETCH(dw) : st;
}

static void fail_each_allocation(void **state, usp_value *(*model)(void))
{
    usp_status st = USP_ENOMEM;
    for (size_t at = 1; st != USP_OK; at += case_stride) {
        graph_teardown(state);
        graph_setup(state);
        load(true);
        allocations = 0;
        fail_at = at;
        st = build_and_run(model);
        fail_at = 0;
        if (allocations >= at)
            assert_fails(st, USP_ENOMEM, "");
    }
}

static void any_allocation_may_fail(void **state)
{
    fail_each_allocation(state, rnn);
    fail_each_allocation(state, nested);
    fail_each_allocation(state, mapped);
}

static void every_row_is_tested(void **state)
{
    (void)state;
    assert_family_tested(usp_control_ops);
    assert_family_tested(usp_tensor_array_ops);
}

static int load_file(void **state)
{
    (void)state;
    recorded_load("tests/graph/control.json");
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(loops_match_tensorflow),
        graph_test(arrays_match_tensorflow),
        graph_test(random_nests_match_their_unrolled_formula),
        graph_test(an_array_closes_and_refuses),
        graph_test(two_gradients_of_one_array_stay_apart),
        graph_test(only_what_is_chosen_runs),
        graph_test(strings_and_sizes_change_from_step_to_step),
        graph_test(wrong_loops_are_refused),
        graph_test(an_embedding_in_a_loop_keeps_its_sparse_gradient),
        graph_test(memory_grows_with_the_steps_only_for_a_gradient),
        graph_test(summaries_merge_where_they_are_built),
        graph_test(a_second_gradient_is_refused),
        graph_test(a_variable_that_does_not_matter_has_no_gradient),
        graph_test(memory_is_not_kept_or_taken_in_vain),
        graph_test(each_branch_costs_only_its_own_nodes),
        graph_test(any_allocation_may_fail),
        cmocka_unit_test(every_row_is_tested),
    };
    return cmocka_run_group_tests(tests, load_file, NULL);
}
