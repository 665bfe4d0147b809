/* Queues as ops: their kinds, waiting, timeouts, closing, and what a failed run gives back. */
#include <unspool/input_ops.h>

#include "ops/family.h"
#include "tests/graph/fixture.h"
#include "tests/queues/threads.h"

#define S USP_SHAPE
#define ITEM(...)                                   \
    .components = (usp_component[]){ __VA_ARGS__ }, \
    .component_count = USP_COUNT_OF(usp_component, __VA_ARGS__)
#define QUEUE(...) \
    usp_graph_queue(graph, &(usp_queue_options){ .size = sizeof(usp_queue_options), __VA_ARGS__ })
#define INTS(...) \
    usp_constant(graph, TENSOR(USP_INT64, S(USP_COUNT_OF(double, __VA_ARGS__)), __VA_ARGS__))

static usp_value *number(double n)
{
    return usp_scalar(graph, USP_INT64, n);
}

static usp_value *fifo(int64_t capacity)
{
    return QUEUE(.capacity = capacity, ITEM({ .dtype = USP_INT64 }));
}

static void fill(usp_value *queue, usp_value *items)
{
    assert_ok(RUN(usp_enqueue_many(queue, USP_LIST(items))));
}

/* A run on another thread, of one fetch or one target, with the session's timeout. */
typedef struct waiting {
    call call;
    usp_value *value;
    usp_tensor result;
} waiting;

static usp_status run_waiting(void *argument, usp_error *err)
{
    waiting *w = argument;
    usp_run request = { 0 };
    *(usp_is_tensor(w->value) ? &request.fetches : &request.targets) = (usp_list){ &w->value, 1 };
    return usp_session_run(session, &request, USP_SESSION_TIMEOUT, &w->result, err);
}

static void block(waiting *w, usp_value *value)
{
    *w = (waiting){ .value = value };
    call_start_blocked(&w->call, run_waiting, w);
}

/* Leaves the result in results[0]. */
static usp_status finish(waiting *w)
{
    usp_status st = call_finish(&w->call);
    usp_tensor_free(results);
    *results = w->result;
    return st;
}

static void a_fifo_queue_from_start_to_end(void **state)
{
    (void)state;
    usp_value *q = fifo(0), *one = usp_dequeue(q), *two = usp_dequeue_many(q, 2);
    usp_value *rest = usp_dequeue_up_to(q, 2), *size = usp_size_of_queue(q);
    assert_string_equal(type_of(one), "int64[]");
    assert_string_equal(type_of(two), "int64[2]");
    assert_string_equal(type_of(rest), "int64[?]");

    assert_ok(RUN(usp_enqueue(q, USP_LIST(number(1)))));
    fill(q, INTS(2, 3, 4, 5, 6));
    assert_value(size, "int64[]", 6);
    assert_value(usp_add(one, one), "int64[]", 2);
    assert_value(two, "int64[2]", 2, 3);
    assert_empty(usp_dequeue_many(q, 0), "int64[0]");
    assert_value(rest, "int64[2]", 4, 5);
    assert_fails(FETCH(rest), USP_ETIMEOUT, "dequeue_up_to");

    assert_ok(RUN(usp_close_queue(q, false)));
    assert_fails(RUN(usp_enqueue(q, USP_LIST(number(7)))), USP_ECANCELLED, "closed");
    assert_fails(FETCH(two), USP_END, "1 left of the 2");
    assert_value(usp_mul(rest, number(10)), "int64[1]", 60);
    assert_fails(FETCH(one), USP_END, "closed and empty");
}

static void items_have_any_dtype(void **state)
{
    (void)state;
    for (usp_dtype dtype = USP_FLOAT32; dtype < USP_STRING; dtype++) {
        usp_value *q = QUEUE(ITEM({ dtype, 1, { 2 } }, { .dtype = USP_STRING }));
        usp_value *x = usp_constant(graph, TENSOR(dtype, S(2, 2), 1, 0, 0, 1));
        assert_ok(RUN(usp_enqueue_many(q, USP_LIST(x, usp_constant(graph, STRINGS("a", "bc"))))));
        usp_value *item = usp_dequeue_many(q, 2);
        assert_ok(FETCH(item, usp_output_of(item, 1)));
        assert_tensor(results, type_of(x), 1, 0, 0, 1);
        assert_string_equal(joined(&results[1]), "a|bc|");
    }
}

static void padding_and_priority_queues(void **state)
{
    (void)state;
    usp_value *q = QUEUE(.kind = USP_QUEUE_PADDING_FIFO, ITEM({ USP_INT64, 1, { USP_ANY } }));
    usp_value *batch = usp_dequeue_many(q, 2);
    assert_string_equal(type_of(batch), "int64[2,?]");
    assert_ok(RUN(usp_enqueue(q, USP_LIST(INTS(1))), usp_enqueue(q, USP_LIST(INTS(2, 3, 4)))));
    assert_fails(FETCH(usp_div(batch, number(0))), USP_EINVAL, "divisor");
    assert_value(usp_dequeue(q), "int64[1]", 1); /* it came back without its padding */
    assert_ok(RUN(usp_enqueue(q, USP_LIST(INTS(5)))));
    assert_value(usp_add(batch, number(1)), "int64[2,3]", 3, 4, 5, 6, 1, 1);

    q = QUEUE(.kind = USP_QUEUE_PRIORITY, ITEM({ .dtype = USP_INT64 }, { .dtype = USP_INT64 }));
    assert_ok(RUN(usp_enqueue_many(q, USP_LIST(INTS(5, 1, 5, -2), INTS(10, 20, 30, 40)))));
    assert_fails(FETCH(usp_div(usp_dequeue_many(q, 3), number(0))), USP_EINVAL, "divisor");
    assert_value(usp_output_of(usp_dequeue_many(q, 4), 1), "int64[4]", 40, 20, 10, 30);
}

static void each_session_has_its_own_shuffle_queue(void **state)
{
    (void)state;
    usp_value *q = QUEUE(.kind = USP_QUEUE_RANDOM_SHUFFLE, .min_after_dequeue = 2, .seed = 7,
                         ITEM({ .dtype = USP_INT64 }));
    usp_value *items = INTS(0, 1, 2, 3, 4, 5, 6, 7), *all = usp_dequeue_many(q, 8);
    fill(q, items);
    assert_fails(FETCH(all), USP_ETIMEOUT, "of the 10 needed");
    assert_ok(RUN(usp_close_queue(q, false)));
    assert_ok(FETCH(all));
    int64_t order[8];
    memcpy(order, results->data, sizeof order);
    int seen = 0, moved = 0;
    for (int i = 0; i < 8; i++) {
        seen |= 1 << order[i];
        moved += order[i] != i;
    }
    assert_true(seen == 0xFF && moved > 2);

    /* The second is open and empty, and a failed run does not change its order. */
    usp_session *first = session;
    assert_ok(usp_session_new(graph, &session, &test_err));
    fill(q, items);
    assert_fails(FETCH(usp_div(usp_dequeue_many(q, 3), number(0))), USP_EINVAL, "divisor");
    assert_ok(RUN(usp_close_queue(q, false)));
    assert_ok(FETCH(all));
    assert_memory_equal(results->data, order, sizeof order);
    usp_session_free(first);
}

static void mistakes_are_refused(void **state)
{
    (void)state;
    usp_value *q = QUEUE(.name = "q", ITEM({ USP_INT64, 1, { 2 } }, { .dtype = USP_INT64 }));
    usp_value *rows = usp_reshape(INTS(1, 2, 3, 4), S(2, 2));
    assert_refused(usp_graph_queue(graph, NULL), "component");
    assert_refused(QUEUE(.name = "q", ITEM({ .dtype = USP_BOOL })), "'q' is taken");
    assert_refused(QUEUE(ITEM({ .dtype = USP_BOOL, .rank = USP_ANY })), "needs a rank");
    assert_refused(usp_enqueue(q, USP_LIST(INTS(1, 2))), "'q' has 2 component(s), but got 1");
    assert_refused(usp_enqueue(q, USP_LIST(INTS(1), number(1))),
                   "enqueue: component 0 of 'q' takes int64[2], not int64[1]");
    assert_refused(usp_enqueue_many(q, USP_LIST(rows, INTS(1))), "takes int64[2], not int64[1]");
    assert_refused(usp_enqueue(NULL, USP_LIST(rows)), "no queue given");
    assert_refused(usp_dequeue(rows), "is not a queue");
    assert_refused(usp_dequeue_many(q, -1), "cannot dequeue -1");
    assert_refused(usp_dequeue_many(QUEUE(ITEM({ USP_BOOL, 1, { USP_ANY } })), 2), "padding queue");
    assert_refused(usp_output_of(usp_dequeue(q), 2), "has no output 2");
    assert_null(usp_output_of(usp_dequeue(NULL), 0));
    assert_fails(FETCH(q), USP_EINVAL, "not a tensor");

    usp_value *x =
        feed(usp_placeholder(graph, "x", USP_INT64, S(USP_ANY)), TENSOR(USP_INT64, S(1), 1));
    assert_fails(RUN(usp_named("put", usp_enqueue(q, USP_LIST(x, number(1))))), USP_EINVAL,
                 "enqueue 'put': component 0 of 'q' takes int64[2], not int64[1]");
}

static void ops_can_be_ordered_and_fed(void **state)
{
    (void)state;
    usp_value *q = fifo(0), *put = usp_enqueue(q, USP_LIST(number(3))), *take = usp_dequeue(q);
    assert_fails(run(USP_LIST(take), USP_LIST(put)), USP_ETIMEOUT, "0 stored");
    usp_value *later = usp_after(USP_LIST(put), q);
    assert_value(usp_dequeue(later), "int64[]", 3);
    usp_value *again = usp_enqueue(q, USP_LIST(number(4)));
    assert_value(usp_size_of_queue(usp_after(USP_LIST(again), later)), "int64[]", 2);
    assert_value(feed(take, TENSOR(USP_INT64, USP_SCALAR, 9)), "int64[]", 9);
    assert_value(usp_size_of_queue(q), "int64[]", 2);
}

static void a_failed_run_gives_its_items_back(void **state)
{
    (void)state;
    usp_value *q = fifo(4), *other = fifo(1), *v = usp_variable(graph, "v", USP_INT64, USP_SCALAR);
    usp_value *assign = usp_assign(v, number(1));
    fill(q, INTS(1, 2, 3, 4));
    usp_value *a = usp_dequeue(q), *b = usp_dequeue_many(q, 2);
    assert_fails(FETCH(assign, a, b, usp_dequeue(other)), USP_ETIMEOUT, "timed out");
    assert_fails(FETCH(v), USP_ESTATE, "not been assigned");
    assert_fails(FETCH(usp_div(a, number(0))), USP_EINVAL, "divisor");

    /* Moving items on is all or nothing, although the target is too small. */
    usp_value *move = usp_enqueue_many(other, USP_LIST(b));
    assert_ok(RUN(move));
    assert_fails(RUN(move), USP_ETIMEOUT, "waiting for room");
    assert_value(usp_dequeue_many(other, 2), "int64[2]", 1, 2);

    usp_value *put = usp_enqueue(other, USP_LIST(a));
    assert_fails(run(USP_LIST(usp_div(a, number(0))), USP_LIST(put)), USP_EINVAL,
                 "given back, but the 1 item(s) that it enqueued stay");
    assert_value(b, "int64[2]", 3, 4);

    /* With nothing to give back, the part that fitted stays. */
    assert_fails(RUN(usp_enqueue_many(q, USP_LIST(INTS(1, 2, 3, 4, 5)))), USP_ETIMEOUT, "room");
    assert_value(usp_size_of_queue(q), "int64[]", 4);
}

static void items_come_back_to_a_queue_that_has_filled(void **state)
{
    (void)state;
    usp_value *q = fifo(16), *gate = fifo(0), *take = usp_dequeue_many(q, 2);
    waiting w;
    fill(q, INTS(1, 2));
    block(&w, usp_add(take, usp_dequeue(gate)));
    for (int i = 0; i < 4; i++)
        fill(q, INTS(3, 4, 5, 6));
    assert_ok(RUN(usp_close_queue(q, false), usp_close_queue(gate, false)));
    assert_fails(finish(&w), USP_END, "closed");
    assert_value(usp_dequeue_up_to(q, 99), "int64[18]", 1, 2, 3, 4, 5, 6, 3, 4, 5, 6, 3, 4, 5, 6, 3,
                 4, 5, 6);
}

static void waiting_runs_keep_their_places(void **state)
{
    (void)state;
    usp_value *q = fifo(0), *one = usp_dequeue(q);
    waiting w[3];
    block(&w[0], usp_dequeue_many(q, 2));
    block(&w[1], one);
    block(&w[2], one);
    fill(q, INTS(1));
    sleep_us(50000); /* a run that came up for air would go to the back */
    assert_fails(FETCH(one), USP_ETIMEOUT, "behind another consumer");
    fill(q, INTS(2, 3, 4));
    assert_ok(finish(&w[0]));
    assert_tensor(results, "int64[2]", 1, 2);
    for (int i = 1; i < 3; i++) {
        assert_ok(finish(&w[i]));
        assert_tensor(results, "int64[]", i + 2);
    }
}

static void closing_completes_or_cancels_waiting_enqueues(void **state)
{
    (void)state;
    for (int cancel = 0; cancel < 2; cancel++) {
        usp_value *q = fifo(1), *rest = usp_dequeue_up_to(q, 5);
        waiting w;
        fill(q, INTS(1));
        block(&w, usp_enqueue(q, USP_LIST(number(2))));
        assert_ok(RUN(usp_close_queue(q, cancel)));
        assert_int_equal(finish(&w), cancel ? USP_ECANCELLED : USP_OK);
        if (cancel)
            assert_value(rest, "int64[1]", 1);
        else
            assert_value(rest, "int64[2]", 1, 2);
        assert_fails(FETCH(rest), USP_END, "closed");
    }
}

static usp_status run_forever(void *request, usp_error *err)
{
    return usp_session_run(session, request, USP_FOREVER, NULL, err);
}

static void a_runs_timeout_overrides_the_sessions(void **state)
{
    (void)state;
    usp_value *q = fifo(0);
    usp_run take = { .targets = USP_LIST(usp_named("take", usp_dequeue(q))) };
    usp_session_set_timeout(session, 20);
    int64_t start = usp_now_ns();
    assert_fails(usp_session_run(session, &take, USP_SESSION_TIMEOUT, NULL, &test_err),
                 USP_ETIMEOUT, "dequeue 'take'");
    assert_true(usp_now_ns() - start >= 20000000);

    call c;
    call_start_blocked(&c, run_forever, &take);
    sleep_us(40000);
    fill(q, INTS(1));
    assert_ok(call_finish(&c));

    usp_session_set_timeout(session, USP_FOREVER);
    assert_int_equal(usp_session_run(session, &take, 1, NULL, NULL), USP_ETIMEOUT);
}

static void closing_the_session_ends_blocked_runs(void **state)
{
    (void)state;
    usp_value *full = fifo(1), *low = fifo(0);
    waiting w[3];
    fill(full, INTS(1));
    fill(low, INTS(1));
    block(&w[0], usp_enqueue(full, USP_LIST(number(2))));
    block(&w[1], usp_dequeue_up_to(low, 2));
    block(&w[2], usp_dequeue(low));
    usp_session_close(session);
    for (int i = 0; i < 3; i++) {
        assert_fails(finish(&w[i]), USP_ECANCELLED, "the session was closed");
        assert_null(results->data);
    }
}

static void every_row_is_tested(void **state)
{
    (void)state;
    assert_family_tested(usp_queue_ops);
    assert_family_tested(usp_handle_ops);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(a_fifo_queue_from_start_to_end),
        graph_test(items_have_any_dtype),
        graph_test(padding_and_priority_queues),
        graph_test(each_session_has_its_own_shuffle_queue),
        graph_test(mistakes_are_refused),
        graph_test(ops_can_be_ordered_and_fed),
        graph_test(a_failed_run_gives_its_items_back),
        graph_test(items_come_back_to_a_queue_that_has_filled),
        graph_test(waiting_runs_keep_their_places),
        graph_test(closing_completes_or_cancels_waiting_enqueues),
        graph_test(a_runs_timeout_overrides_the_sessions),
        graph_test(closing_the_session_ends_blocked_runs),
        cmocka_unit_test(every_row_is_tested),
    };
    start_watchdog();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
