/* What a run executes, feeds, results, variables and threads. */
#include "tests/graph/fixture.h"
#include "tests/queues/threads.h"

#define S USP_SHAPE

static usp_value *number(double n)
{
    return usp_scalar(graph, USP_INT32, n);
}

static usp_value *counter(void)
{
    usp_value *v = usp_variable(graph, NULL, USP_INT32, USP_SCALAR);
    assert_ok(RUN(usp_assign(v, number(0))));
    return v;
}

static void each_needed_op_runs_once(void **state)
{
    (void)state;
    usp_value *v = counter(), *increment = usp_assign_add(v, number(1));
    assert_value(usp_mul(number(5), number(6)), "int32[]", 30);
    assert_value(v, "int32[]", 0);
    assert_ok(run(USP_LIST(increment, increment, usp_add(increment, increment)),
                  USP_LIST(increment, usp_group(graph, USP_LIST(increment, increment)))));
    assert_tensor(&results[0], "int32[]", 1);
    assert_tensor(&results[1], "int32[]", 1);
    assert_tensor(&results[2], "int32[]", 2);
    assert_value(v, "int32[]", 1);
}

static void any_tensor_can_be_fed(void **state)
{
    (void)state;
    usp_value *a = usp_placeholder(graph, "a", USP_INT32, S(USP_ANY));
    usp_value *b = usp_mul(a, number(2)), *c = usp_add(b, number(1));
    assert_fails(FETCH(c), USP_EINVAL, "placeholder 'a': needed, but not fed");
    feed(b, TENSOR(USP_INT32, S(2), 1, 2));
    assert_value(c, "int32[2]", 2, 3);
    assert_value(b, "int32[2]", 1, 2);
    assert_fails(RUN(b), USP_EINVAL, "'a': needed");

    feed(a, TENSOR(USP_INT32, S(1), 50));
    assert_ok(run(USP_LIST(c), USP_LIST(a, b)));
    assert_tensor(results, "int32[2]", 2, 3);

    usp_value *parts[2], *v = usp_variable(graph, NULL, USP_INT32, USP_SCALAR);
    usp_split(c, 0, 2, parts);
    feed(parts[0], TENSOR(USP_INT32, S(1), 10));
    feed(v, TENSOR(USP_INT32, USP_SCALAR, 100));
    assert_value(usp_add(v, usp_add(parts[0], parts[1])), "int32[1]", 113);
}

static void every_dtype_is_fed_stored_and_fetched(void **state)
{
    (void)state;
    for (usp_dtype dtype = USP_FLOAT32; dtype <= USP_STRING; dtype++) {
        const usp_tensor *given =
            dtype == USP_STRING ? STRINGS("a", "", "b") : TENSOR(dtype, S(3), 1, 0, 1);
        usp_value *x = feed(usp_placeholder(graph, NULL, dtype, S(USP_ANY)), given);
        usp_value *v = usp_variable(graph, NULL, dtype, S(USP_ANY));
        assert_ok(RUN(usp_assign(v, usp_concat(USP_LIST(usp_constant(graph, given), x), 0))));
        assert_value(usp_equal(v, usp_at(x, 0, 1)), "bool[6]", 0, 1, 0, 0, 1, 0);
        assert_ok(FETCH(v));
        assert_int_equal(results->dtype, dtype);
        if (dtype == USP_STRING)
            assert_string_equal(joined(results), "a||b|a||b|");
        else
            assert_true(number_at(results, 4) == 0 && number_at(results, 5) == 1);
    }
}

static void bad_requests_run_nothing(void **state)
{
    (void)state;
    usp_value *v = counter(), *increment = usp_assign_add(v, number(1));
    usp_value *x = usp_placeholder(graph, "x", USP_INT32, S(USP_ANY, 2));
    assert_fails(run(NOTHING, NOTHING), USP_EINVAL, "no fetch and no target");
    assert_fails(FETCH(increment, x), USP_EINVAL, "not fed");
    assert_fails(FETCH(increment, usp_graph_find(graph, "y")), USP_EINVAL, "no node is named 'y'");
    assert_fails(FETCH(usp_group(graph, USP_LIST(increment))), USP_EINVAL, "only be a target");

    feed(x, TENSOR(USP_INT32, S(1, 3), 1, 2, 3));
    assert_fails(RUN(increment), USP_EINVAL, "'x': fed int32[1,3], but it is int32[?,2]");
    feed(x, TENSOR(USP_INT64, S(1, 2), 1, 2));
    assert_fails(RUN(increment), USP_EINVAL, "fed int64[1,2]");
    feed(x, &(usp_tensor){ .dtype = USP_INT32, .rank = 2, .shape = { 1, 2 } });
    assert_fails(RUN(increment), USP_EINVAL, "has no data");
    feed(x, NULL);
    assert_fails(RUN(increment), USP_EINVAL, "no tensor given");

    usp_tensor *good = TENSOR(USP_INT32, S(1, 2), 1, 2);
    usp_run twice = { (usp_feed[]){ { x, good }, { x, good } }, 2, USP_LIST(increment), NOTHING };
    assert_fails(usp_session_run(session, &twice, 0, results, &test_err), USP_EINVAL, "fed twice");
    assert_int_equal(usp_session_run(session, &twice, 0, NULL, NULL), USP_EINVAL);
    feed(x, good);
    assert_value(v, "int32[]", 0);
}

static void shapes_may_change_between_runs(void **state)
{
    (void)state;
    usp_value *x = usp_placeholder(graph, "x", USP_INT32, S(USP_ANY));
    usp_value *y = usp_concat(USP_LIST(usp_add(x, x), x), 0);
    feed(x, TENSOR(USP_INT32, S(1), 1));
    assert_value(y, "int32[2]", 2, 1);
    feed(x, TENSOR(USP_INT32, S(3), 1, 2, 3));
    assert_value(y, "int32[6]", 2, 4, 6, 1, 2, 3);
    feed(x, &(usp_tensor){ .dtype = USP_INT32, .rank = 1 });
    assert_empty(y, "int32[0]");
    assert_empty(x, "int32[0]");
}

static void results_are_reused_and_may_be_fed(void **state)
{
    (void)state;
    usp_value *a = usp_placeholder(graph, "a", USP_INT32, S(1));
    usp_value *b = usp_placeholder(graph, "b", USP_INT32, S(1));
    int32_t mine[2] = { 1, 2 };
    for (int i = 0; i < 2; i++)
        results[i] =
            (usp_tensor){ .dtype = USP_INT32, .rank = 1, .shape = { 1 }, .data = &mine[i] };
    feed(a, &results[0]);
    feed(b, &results[1]);
    assert_ok(FETCH(b, usp_reshape(a, S(1))));
    assert_true(mine[0] == 2 && mine[1] == 1);

    assert_fails(FETCH(b, number(3)), USP_EINVAL,
                 "result 1: int32[] cannot go to your memory for int32[1]");
    assert_true(mine[0] == 2 && mine[1] == 1);
}

static void variables_belong_to_the_session(void **state)
{
    (void)state;
    usp_value *v = usp_variable(graph, "v", USP_INT32, USP_SCALAR);
    assert_fails(FETCH(v), USP_ESTATE, "'v' has not been assigned");
    assert_fails(RUN(usp_assign_add(v, number(1))), USP_ESTATE, "'v' has not been assigned");
    assert_ok(RUN(usp_assign(v, number(4))));

    usp_session *first = session;
    assert_ok(usp_session_new(graph, &session, &test_err));
    assert_fails(FETCH(v), USP_ESTATE, "'v'");
    assert_ok(RUN(usp_assign(v, number(5))));
    usp_session_free(session);
    session = first;
    assert_value(v, "int32[]", 4);
}

static void reads_come_before_assignments(void **state)
{
    (void)state;
    usp_value *a = counter(), *b = counter();
    assert_ok(RUN(usp_assign(b, number(7))));
    usp_value *swap = usp_group(graph, USP_LIST(usp_assign(a, b), usp_assign(b, a)));
    usp_value *one = usp_assign_add(a, usp_after(USP_LIST(swap), number(1)));
    usp_value *ten = usp_assign_add(a, usp_after(USP_LIST(one), number(10)));
    assert_ok(FETCH(a, usp_add(a, ten), one, ten, usp_after(USP_LIST(swap), b)));
    assert_tensor(&results[0], "int32[]", 0);
    assert_tensor(&results[1], "int32[]", 18);
    assert_tensor(&results[2], "int32[]", 8);
    assert_tensor(&results[3], "int32[]", 18);
    assert_tensor(&results[4], "int32[]", 0);

    /* A failure later in the run undoes nothing, and leaves the results alone. */
    assert_fails(FETCH(usp_div(usp_assign(a, number(3)), number(0))), USP_EINVAL, "divisor");
    assert_tensor(results, "int32[]", 0);
    assert_value(a, "int32[]", 3);
}

static void variables_hold_strings_and_change_size(void **state)
{
    (void)state;
    usp_value *x = usp_placeholder(graph, "x", USP_STRING, S(USP_ANY));
    usp_value *v = usp_variable(graph, "v", USP_STRING, S(USP_ANY));
    char text[] = "abc";
    assert_ok(RUN(usp_assign(v, feed(x, STRINGS(text)))));
    usp_value *append = usp_assign(v, usp_concat(USP_LIST(v, x), 0));
    for (text[0] = 'x'; text[0] <= 'z'; text[0]++)
        assert_ok(RUN(append));
    assert_ok(FETCH(v));
    assert_string_equal(joined(results), "abc|xbc|ybc|zbc|");

    usp_value *w = usp_variable(graph, "w", USP_INT32, S(USP_ANY));
    assert_ok(RUN(usp_assign(w, usp_reshape(number(1), S(1)))));
    assert_fails(RUN(usp_assign_add(w, usp_concat(USP_LIST(w, w), 0))), USP_EINVAL,
                 "'w' is int32[1], but the value is int32[2]");
}

/* Buffers are shared by lifetime, so any slip in that shows as a wrong value. */
static void random_graphs_match_plain_evaluation(void **state)
{
    (void)state;
    enum { NODES = 200 };
    test_rng rng = { .seed = 4 };
    usp_value *values[NODES];
    uint32_t plain[NODES];
    for (size_t i = 0; i < NODES; i++) {
        size_t kind = i < 8 ? 0 : 1 + rng_below(&rng, 5);
        size_t a = i - 1 - rng_below(&rng, 8), b = i - 1 - rng_below(&rng, 8);
        usp_value *parts[2];
        if (kind == 0) {
            plain[i] = (uint32_t)rng_below(&rng, 1000);
            values[i] = usp_reshape(number(plain[i]), S(1));
        } else if (kind <= 2) {
            plain[i] = kind == 1 ? plain[a] + plain[b] : plain[a] * 3 - plain[b];
            values[i] = kind == 1 ? usp_add(values[a], values[b])
                                  : usp_sub(usp_mul(values[a], number(3)), values[b]);
        } else if (kind <= 4) {
            plain[i] = plain[a];
            values[i] = kind == 3 ? usp_reshape(values[a], S(1))
                                  : usp_after(USP_LIST(values[b]), values[a]);
        } else {
            usp_split(usp_concat(USP_LIST(values[a], values[b]), 0), 0, 2, parts);
            plain[i] = plain[b];
            values[i] = parts[1];
        }
    }
    for (int trial = 0; trial < 300; trial++) {
        size_t picks[4];
        usp_value *fetches[4];
        for (int i = 0; i < 4; i++)
            fetches[i] = values[picks[i] = rng_below(&rng, NODES)];
        assert_ok(run((usp_list){ fetches, 4 }, NOTHING));
        for (int i = 0; i < 4; i++)
            assert_tensor(&results[i], "int32[1]", (int32_t)plain[picks[i]]);
    }
}

static void a_long_chain_needs_no_stack(void **state)
{
    (void)state;
    usp_value *one = number(1), *sum = one;
    for (int i = 1; i < 50000; i++)
        sum = usp_add(sum, one);
    assert_value(sum, "int32[]", 50000);
}

enum { WIDTH = 64, ROUNDS = 500 };

/* Fetches a variable and its increment. All elements move together, so a torn value shows. */
static usp_status count_up(void *argument, usp_error *err)
{
    usp_tensor out[2] = { 0 };
    usp_status st = USP_OK;
    for (int round = 0; st == USP_OK && round < ROUNDS; round++) {
        st = usp_session_run(session, argument, USP_FOREVER, out, err);
        const int32_t *before = out[0].data, *after = out[1].data;
        for (int i = 0; st == USP_OK && i < WIDTH; i++)
            if (before[i] != before[0] || after[i] != after[0] || after[0] <= before[0])
                st = usp_error_set(err, USP_EDATA, "read %d, then %d", before[i], after[i]);
    }
    usp_tensor_free(&out[0]);
    usp_tensor_free(&out[1]);
    return st;
}

static usp_status count_until_closed(void *argument, usp_error *err)
{
    usp_status st = USP_OK;
    while (st == USP_OK)
        st = count_up(argument, err);
    return st;
}

static void threads_run_build_and_close_at_once(void **state)
{
    (void)state;
    static const double nothing[WIDTH];
    usp_value *zeros = usp_constant(graph, tensor_of(USP_INT32, S(WIDTH), nothing, WIDTH));
    usp_value *v = usp_variable(graph, "v", USP_INT32, S(WIDTH));
    assert_ok(RUN(usp_assign(v, zeros)));
    usp_run step = { .fetches = USP_LIST(v, usp_assign_add(v, usp_add(zeros, number(1)))) };

    call calls[4];
    for (int i = 0; i < 4; i++)
        call_start(&calls[i], count_up, &step);
    for (int i = 0; i < 200; i++)
        assert_value(usp_add(counter(), number(i)), "int32[]", i);
    for (int i = 0; i < 4; i++)
        assert_ok(call_finish(&calls[i]));
    assert_value(usp_at(v, 0, WIDTH - 1), "int32[]", 4 * ROUNDS);

    for (int i = 0; i < 4; i++)
        call_start(&calls[i], count_until_closed, &step);
    sleep_us(5000);
    usp_session_close(session);
    usp_session_close(session);
    for (int i = 0; i < 4; i++)
        assert_fails(call_finish(&calls[i]), USP_ECANCELLED, "closed");
    assert_fails(FETCH(zeros), USP_ECANCELLED, "the session is closed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(each_needed_op_runs_once),
        graph_test(any_tensor_can_be_fed),
        graph_test(every_dtype_is_fed_stored_and_fetched),
        graph_test(bad_requests_run_nothing),
        graph_test(shapes_may_change_between_runs),
        graph_test(results_are_reused_and_may_be_fed),
        graph_test(variables_belong_to_the_session),
        graph_test(reads_come_before_assignments),
        graph_test(variables_hold_strings_and_change_size),
        graph_test(random_graphs_match_plain_evaluation),
        graph_test(a_long_chain_needs_no_stack),
        graph_test(threads_run_build_and_close_at_once),
    };
    start_watchdog();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
