/* The Session's optimisations: each one fires, and none can be told from the results. */
#include <unspool/control.h>
#include <unspool/gradients.h>

#include "ops/broadcast.h"
#include "src/graph/plan.h"
#include "tests/graph/random_graph.h"

#define S USP_SHAPE

static atomic_size_t probe_runs, probe_strips, longest_strip;

static void copy_floats(const usp_strip *strip)
{
    probe_strips++;
    if (longest_strip < strip->count)
        longest_strip = strip->count;
    memcpy(strip->out, strip->in[0], strip->count * sizeof(float));
}

static usp_loop *probe_loop(const usp_node *node)
{
    (void)node;
    return copy_floats;
}

static usp_status probe_run(usp_call *call, usp_error *err)
{
    (void)err;
    probe_runs++;
    memcpy(call->out->data, call->in[0]->data, usp_tensor_bytes(call->out));
    return USP_OK;
}

/* Copies float32, and counts how often and in which way. */
static usp_value *probe(usp_value *x, bool element_wise)
{
    static const usp_op rows[] = {
        { "probe", USP_OP_PURE, .shape = usp_shape_of_input, .run = probe_run },
        { "probe", .shape = usp_shape_of_input, .run = probe_run, .loop = probe_loop },
    };
    return usp_apply(&rows[element_wise], USP_LIST(x));
}

static usp_value *real(double number)
{
    return usp_scalar(graph, USP_FLOAT32, number);
}

static usp_value *input(const char *name, double number)
{
    return feed(usp_placeholder(graph, name, USP_FLOAT32, USP_SCALAR),
                TENSOR(USP_FLOAT32, USP_SCALAR, number));
}

static void allow(unsigned which)
{
    assert_ok(usp_session_set_optimizations(session, which, &test_err));
    probe_runs = probe_strips = longest_strip = 0;
}

static void constants_are_folded_unless_they_are_fed(void **state)
{
    (void)state;
    usp_value *two = real(2), *y = usp_mul(input("x", 5), probe(usp_add(two, real(1)), false));
    for (unsigned on = 0; on < 2; on++) {
        allow(on ? USP_FOLD_CONSTANTS : USP_ALL_OPTIMIZATIONS - USP_FOLD_CONSTANTS);
        for (int i = 0; i < 3; i++)
            assert_value(y, "float32[]", 15);
        assert_int_equal(probe_runs, on ? 1 : 3);
        assert_int_equal(usp_session_optimised(session).folded, 2 * on);
        assert_int_equal(usp_session_optimised(session).folded_bytes, 4 * on);
    }
    feed(two, TENSOR(USP_FLOAT32, USP_SCALAR, 3));
    assert_value(y, "float32[]", 20);
    feed(two, TENSOR(USP_FLOAT32, USP_SCALAR, 4));
    assert_value(y, "float32[]", 25);

    usp_value *zero = usp_scalar(graph, USP_INT32, 0), *bad = usp_named("bad", usp_div(zero, zero));
    for (int i = 0; i < 2; i++)
        assert_fails(FETCH(bad), USP_EINVAL, "div 'bad'");
    assert_fails(usp_session_set_optimizations(session, 16, &test_err), USP_EINVAL, "16 is not");
}

/* The graph is only planned, as a missing variable ends each run at its first step. */
static void folded_values_stay_within_their_limit(void **state)
{
    (void)state;
    enum { SIZE = 6 << 20 };
    usp_value *unset = usp_variable(graph, "unset", USP_FLOAT32, USP_SCALAR);
    usp_value *zeros = usp_zeros_like(usp_placeholder(graph, "x", USP_FLOAT32, S(SIZE)));
    assert_fails(FETCH(usp_add(zeros, unset)), USP_ESTATE, "unset");
    assert_int_equal(usp_session_optimised(session).folded_bytes, 0);
    for (size_t i = 1; i < 5; i++) {
        assert_fails(FETCH(usp_add(usp_exp(zeros), unset)), USP_ESTATE, "unset");
        assert_int_equal(usp_session_optimised(session).folded_bytes, (i < 2 ? i : 2) * SIZE * 4);
    }
}

static void equal_ops_run_once_but_effects_do_not(void **state)
{
    (void)state;
    usp_value *x = input("x", 5), *v = usp_variable(graph, "v", USP_FLOAT32, USP_SCALAR);
    usp_value *a = probe(usp_add(x, real(1)), false), *b = probe(usp_add(x, real(1)), false);
    usp_value *c = probe(usp_add(x, real(2)), false), *sum = usp_add(usp_add(a, b), c);
    for (unsigned on = 0; on < 2; on++) {
        allow(on ? USP_SHARE_DUPLICATES : USP_ALL_OPTIMIZATIONS - USP_SHARE_DUPLICATES);
        assert_value(sum, "float32[]", 19);
        assert_int_equal(probe_runs, on ? 2 : 3);
        assert_int_equal(usp_session_optimised(session).shared, 3 * on);
    }
    assert_ok(RUN(usp_assign(v, x)));
    assert_value(usp_add(usp_assign_add(v, x), usp_assign_add(v, x)), "float32[]", 25);
    assert_value(usp_div(x, usp_mul(real(0.0), real(-0.0))), "float32[]", -1 / 0.0);

    feed(a, TENSOR(USP_FLOAT32, USP_SCALAR, 100));
    assert_ok(run(USP_LIST(sum), USP_LIST(a)));
    assert_tensor(results, "float32[]", 113);
}

static void a_chain_runs_in_strips(void **state)
{
    (void)state;
    enum { ROWS = 64, COLUMNS = 256 };
    static float numbers[ROWS * COLUMNS];
    usp_tensor tensor = { USP_FLOAT32, 2, { ROWS, COLUMNS }, .data = numbers };
    usp_value *x = feed(usp_placeholder(graph, "x", USP_FLOAT32, S(USP_ANY, COLUMNS)), &tensor);
    usp_value *bias = usp_exp(usp_at(x, 0, 0));
    usp_value *y = usp_mul(probe(usp_add(x, bias), true), real(3));
    y = usp_reduce_mean(y, USP_ALL_AXES);
    for (unsigned on = 0; on < 2; on++) {
        allow(on ? USP_FUSE_CHAINS : USP_ALL_OPTIMIZATIONS - USP_FUSE_CHAINS);
        assert_value(y, "float32[]", 3);
        assert_int_equal(probe_runs, !on);
        assert_int_equal(probe_strips, 16 * on);
        assert_int_equal(longest_strip, 1024 * on);
        assert_int_equal(usp_session_optimised(session).fused, 3 * on);
    }
}

static void a_cell_and_its_gradient_are_fused(void **state)
{
    (void)state;
    enum { ROWS = 8, HIDDEN = 40 };
    static float numbers[ROWS * 4 * HIDDEN];
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        numbers[i] = (float)(i % 97) / 30 - 1;
    usp_tensor tensor = { USP_FLOAT32, 2, { ROWS, 4 * HIDDEN }, .data = numbers };
    usp_value *z = feed(usp_placeholder(graph, "z", USP_FLOAT32, S(USP_ANY, 4 * HIDDEN)), &tensor);
    usp_value *g[4], *dz;
    usp_split(z, 1, 4, g);
    usp_value *c = usp_add(usp_sigmoid(g[1]), usp_mul(usp_sigmoid(g[0]), usp_tanh(g[2])));
    usp_value *h = usp_mul(usp_sigmoid(g[3]), usp_tanh(c)), *copy = probe(h, true);
    usp_gradients(h, USP_LIST(z), &dz);
    allow(0);
    assert_ok(FETCH(dz, copy));
    usp_tensor plain = results[0];
    results[0] = (usp_tensor){ 0 };
    allow(USP_ALL_OPTIMIZATIONS);
    assert_ok(FETCH(dz, copy));
    assert_memory_equal(results[0].data, plain.data, sizeof numbers);
    assert_int_equal(probe_strips, 1);
    usp_tensor_free(&plain);
}

static size_t buffers_for_layers(int layers)
{
    usp_value *x = usp_placeholder(graph, NULL, USP_FLOAT32, S(USP_ANY, 64)), *y = x, *halves[2];
    for (int i = 0; i < layers; i++) {
        y = usp_softmax(usp_tanh(usp_neg(usp_cumsum(y, 0))), 1);
        usp_split(y, 1, 2, halves);
        halves[0] = usp_exp(halves[0]);
        y = usp_concat(USP_LIST(halves[0], usp_mul(halves[0], halves[1])), 1);
    }
    const usp_run request = { &(usp_feed){ .value = x }, 1, .fetches = USP_LIST(y) };
    usp_optimiser optimiser = { .which = USP_FUSE_CHAINS };
    usp_plan *plan;
    assert_ok(usp_plan_new(graph, &request, &optimiser, &plan, &test_err));
    assert_int_equal(optimiser.counts.fused, 6 * layers);
    size_t count = plan->buffer_count;
    usp_plan_free(plan);
    return count;
}

static void chains_pass_their_buffers_on(void **state)
{
    (void)state;
    assert_int_equal(buffers_for_layers(50), buffers_for_layers(3));
}

typedef struct counting {
    usp_value *limit, *x, *divisor;
    bool inner;
} counting;

static void below_limit(void *context, usp_list in, usp_value **out)
{
    out[0] = usp_less(in.items[0], ((const counting *)context)->limit);
}

/* The inner loop adds x / divisor in each step, and the outer one gives it its own count as x. */
static void count_up(void *context, usp_list in, usp_value **out)
{
    counting c = *(const counting *)context;
    out[0] = usp_add(in.items[0], real(1));
    if (c.inner) {
        usp_value *whole =
            usp_named("whole", usp_div(usp_cast(probe(c.x, false), USP_INT32), c.divisor));
        out[1] = usp_add(in.items[1], usp_cast(whole, USP_FLOAT32));
        return;
    }
    usp_value *inner[2];
    c = (counting){ c.limit, out[0], c.divisor, true };
    usp_while_loop(below_limit, count_up, &c, USP_LIST(real(0), in.items[1]), inner);
    out[1] = inner[1];
}

static void what_a_loop_does_not_change_runs_once_in_it(void **state)
{
    (void)state;
    usp_value *divisor = input("divisor", 1), *out[2];
    counting c = { input("limit", 4), .divisor = usp_cast(divisor, USP_INT32) };
    usp_while_loop(below_limit, count_up, &c, USP_LIST(real(0), real(0)), out);
    for (unsigned on = 0; on < 2; on++) {
        allow(on ? USP_HOIST_INVARIANTS : USP_ALL_OPTIMIZATIONS - USP_HOIST_INVARIANTS);
        assert_value(out[1], "float32[]", 40);
        assert_int_equal(probe_runs, on ? 4 : 16);
        assert_int_equal(usp_session_optimised(session).hoisted, 4 * on);
    }
    feed(divisor, TENSOR(USP_FLOAT32, USP_SCALAR, 0));
    assert_fails(FETCH(out[1]), USP_EINVAL, "iteration 0: div 'whole'");
    feed(c.limit, TENSOR(USP_FLOAT32, USP_SCALAR, 0));
    assert_value(out[1], "float32[]", 0);
}

static void planning_a_deep_graph_does_not_recurse(void **state)
{
    (void)state;
    enum { DEPTH = 10000 };
    usp_value *x = input("x", 0), *a = x, *b = x, *c = real(0);
    for (int i = 0; i < DEPTH; i++) {
        c = usp_add(c, real(1));
        a = usp_maximum(a, c);
        b = usp_maximum(b, c);
    }
    assert_value(usp_add(a, b), "float32[]", 2 * DEPTH);
    assert_int_equal(usp_session_optimised(session).shared, 2 * DEPTH - 1);
    assert_int_equal(usp_session_optimised(session).folded, DEPTH);
}

/* Returns whether the runs failed. */
static bool compare_runs(usp_session *plain, const usp_run *request, uint64_t seed)
{
    usp_tensor *got = results, *wanted = results + MOST_FETCHES;
    usp_error expected;
    usp_status st = usp_session_run(plain, request, USP_FOREVER, wanted, &expected);
    assert_int_equal(usp_session_run(session, request, USP_FOREVER, got, &test_err), st);
    if (st != USP_OK)
        assert_string_equal(test_err.message, expected.message);
    for (size_t i = 0; st == USP_OK && i < request->fetches.count; i++)
        if (!usp_tensor_alike(&got[i], &wanted[i]) ||
            memcmp(got[i].data, wanted[i].data, usp_tensor_bytes(&got[i])) != 0)
            fail_msg("seed %d: '%s' differs", (int)seed, usp_value_name(request->fetches.items[i]));
    return st != USP_OK;
}

static void on_and_off_agree_on_random_graphs(void **state)
{
    size_t graphs = 0, failures = 0, fired[4] = { 0 };
    for (uint64_t seed = 0; seed < 400; seed += case_stride, graphs++) {
        random_graph g;
        usp_session *plain;
        usp_bytes before, after;
        graph_setup(state);
        random_graph_build(&g, seed);
        assert_ok(usp_session_new(graph, &plain, &test_err));
        assert_ok(usp_session_set_optimizations(plain, 0, &test_err));
        assert_ok(usp_session_set_threads(session, 3, &test_err));
        allow(seed % 3 ? USP_ALL_OPTIMIZATIONS : 1 + seed / 3 % USP_ALL_OPTIMIZATIONS);
        assert_ok(usp_graph_to_dot(graph, &before, &test_err));

        assert_false(compare_runs(plain, &(usp_run){ .targets = USP_LIST(g.start) }, seed));
        for (int i = 0; i < 3; i++) {
            random_graph_feed(&g);
            failures += compare_runs(plain, &g.run, seed);
            assert_false(compare_runs(plain, &(usp_run){ .fetches = USP_LIST(g.variable) }, seed));
        }
        usp_optimised on = usp_session_optimised(session), off = usp_session_optimised(plain);
        assert_int_equal(off.folded + off.shared + off.fused + off.hoisted, 0);
        const size_t counts[] = { on.folded, on.shared, on.fused, on.hoisted };
        for (int i = 0; i < 4; i++)
            fired[i] += counts[i] > 0;

        assert_ok(usp_graph_to_dot(graph, &after, &test_err));
        assert_string_equal((const char *)before.data, (const char *)after.data);
        usp_bytes_free(&before);
        usp_bytes_free(&after);
        usp_session_free(plain);
        random_graph_clear(&g);
        graph_teardown(state);
    }
    assert_in_range(failures, graphs / 10, graphs * 2);
    for (int i = 0; i < 4; i++)
        assert_true(fired[i] > graphs / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(constants_are_folded_unless_they_are_fed),
        graph_test(folded_values_stay_within_their_limit),
        graph_test(equal_ops_run_once_but_effects_do_not),
        graph_test(a_chain_runs_in_strips),
        graph_test(a_cell_and_its_gradient_are_fused),
        graph_test(chains_pass_their_buffers_on),
        graph_test(what_a_loop_does_not_change_runs_once_in_it),
        graph_test(planning_a_deep_graph_does_not_recurse),
        cmocka_unit_test(on_and_off_agree_on_random_graphs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
