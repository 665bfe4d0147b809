/* Runners in a chain: numbers -> first queue -> second queue -> saver. */
#include <unspool/runner.h>

#include "tests/queues/numbers.h"
#include "tests/queues/threads.h"
#include "tests/queues/tokens.h"

enum { COUNT = 300, THREADS = 3, STAGES = 3 };

typedef struct chain {
    usp_coordinator *coordinator;
    usp_queue *first, *second;
    tally tally;
    atomic_int next;
    int failing_stage; /* from 1, or 0 */
    int64_t failing_value;
    int steps[THREADS]; /* of the first stage */
} chain;

static usp_status check_value(const chain *c, int stage, int64_t value, usp_error *err)
{
    if (stage == c->failing_stage && value == c->failing_value)
        return usp_error_set(err, USP_ERECORD, "in.txt:7: bad record");
    return USP_OK;
}

static usp_status generate(void *context, size_t thread, usp_error *err)
{
    chain *c = context;
    c->steps[thread]++;
    int64_t value = atomic_fetch_add(&c->next, 1);
    usp_status st = value < COUNT ? check_value(c, 1, value, err) : USP_END;
    return st == USP_OK ? put(c->first, value, USP_FOREVER, err) : st;
}

static usp_status forward(void *context, size_t thread, usp_error *err)
{
    (void)thread;
    chain *c = context;
    int64_t value = 0;
    usp_status st = get(c->first, USP_FOREVER, &value, err);
    if (st == USP_OK)
        st = check_value(c, 2, value, err);
    return st == USP_OK ? put(c->second, value, USP_FOREVER, err) : st;
}

static usp_status insert(void *context, size_t thread, usp_error *err)
{
    (void)thread;
    chain *c = context;
    int64_t value = 0;
    usp_status st = get(c->second, USP_FOREVER, &value, err);
    if (st == USP_OK)
        st = check_value(c, 3, value, err);
    return st == USP_OK ? insert_range(c->tally.saver, "", (int32_t)value, 1, USP_FOREVER, err)
                        : st;
}

static void make_chain(chain *c)
{
    usp_queue_options shuffle = number_options(USP_QUEUE_RANDOM_SHUFFLE, 8);
    shuffle.min_after_dequeue = 5;
    c->first = number_queue(USP_QUEUE_FIFO, 2);
    c->second = queue_of(shuffle);
    c->tally.saver = token_saver(4, 2, 1);
    assert_ok(usp_coordinator_new(&c->coordinator, &test_err));
}

static void start_chain(chain *c)
{
    make_chain(c);
    assert_ok(usp_runner_feed_queue(c->coordinator, c->first, THREADS, generate, c, &test_err));
    assert_ok(usp_runner_feed_queue(c->coordinator, c->second, THREADS, forward, c, &test_err));
    assert_ok(usp_runner_feed_saver(c->coordinator, c->tally.saver, THREADS, insert, c, &test_err));
}

static void free_chain(chain *c)
{
    usp_coordinator_free(c->coordinator);
    usp_queue_free(c->first);
    usp_queue_free(c->second);
    usp_saver_free(c->tally.saver);
}

static usp_status drain(void *queue, usp_error *err)
{
    usp_status st = USP_OK;
    for (int64_t value = 0; st == USP_OK;)
        st = get(queue, USP_FOREVER, &value, err);
    return st;
}

static void the_end_cascades_after_all_the_data(void **state)
{
    (void)state;
    for (int round = 0; round < 10; round++) {
        chain c = { 0 };
        start_chain(&c);
        assert_fails(take_all(&c.tally, &test_err), USP_END, "");
        assert_int_equal(c.tally.steps, COUNT);
        assert_int_equal(c.tally.sum, COUNT * (COUNT - 1) / 2);
        assert_ok(usp_coordinator_join(c.coordinator, USP_FOREVER, &test_err));
        assert_false(usp_coordinator_should_stop(c.coordinator));
        assert_true(c.steps[0] && c.steps[1] && c.steps[2]);
        assert_int_equal(c.steps[0] + c.steps[1] + c.steps[2], COUNT + THREADS);
        free_chain(&c);
    }
}

static void d12_a_producers_error_reaches_every_consumer(void **state)
{
    (void)state;
    static const int64_t values[] = { 0, 1, COUNT / 2, COUNT - 2, COUNT - 1 };
    for (int round = 0; round < 45; round++) {
        chain c = { .failing_stage = 1 + round % STAGES, .failing_value = values[round % 5] };
        start_chain(&c);
        assert_fails(take_all(&c.tally, &test_err), USP_ERECORD, "in.txt:7: bad record");
        assert_fails(usp_coordinator_join(c.coordinator, USP_FOREVER, &test_err), USP_ERECORD,
                     ":7");
        assert_fails(drain(c.first, &test_err), USP_ERECORD, "in.txt:7: bad record");
        assert_fails(drain(c.second, &test_err), USP_ERECORD, "in.txt:7: bad record");
        free_chain(&c);
    }

    chain c = { 0 };
    make_chain(&c);
    assert_fails(usp_runner_feed_queue(NULL, c.first, 1, generate, &c, &test_err), USP_EINVAL,
                 "needs a coordinator");
    free_chain(&c);
}

static void a_stop_ends_a_chain_at_any_point(void **state)
{
    (void)state;
    for (int batches = 0; batches < 30; batches++) {
        chain c = { 0 };
        start_chain(&c);
        for (int i = 0; i < batches; i++)
            assert_ok(take_one(&c.tally, USP_FOREVER, &test_err));
        if (batches % 2) {
            usp_coordinator_request_stop(c.coordinator, NULL);
            assert_ok(usp_coordinator_join(c.coordinator, USP_FOREVER, &test_err));
            assert_fails(take_all(&c.tally, &test_err), USP_ECANCELLED, "cancelled");
        }
        free_chain(&c);
    }
}

static usp_status end_when_stopped(void *context, size_t thread, usp_error *err)
{
    (void)thread;
    chain *c = context;
    usp_status st = put(c->first, 0, USP_FOREVER, err);
    while (st == USP_OK && !usp_coordinator_should_stop(c->coordinator))
        sleep_us(100);
    return USP_END;
}

static void dawdle(void *context, const usp_error *cause)
{
    (void)context, (void)cause;
    sleep_us(20000);
}

static void a_step_that_ends_on_a_stop_does_not_hide_its_cause(void **state)
{
    (void)state;
    chain c = { 0 };
    make_chain(&c);
    assert_ok(usp_coordinator_on_stop(c.coordinator, dawdle, NULL, &test_err));
    assert_ok(usp_runner_feed_queue(c.coordinator, c.first, 1, end_when_stopped, &c, &test_err));
    assert_int_equal(must_get(c.first), 0);
    call consumer;
    call_start_blocked(&consumer, drain, c.first);
    usp_coordinator_request_stop(c.coordinator, &(usp_error){ USP_EIO, "disk" });
    assert_fails(call_finish(&consumer), USP_EIO, "disk");
    free_chain(&c);
}

static void a_runner_started_after_a_failure_passes_it_on(void **state)
{
    (void)state;
    chain c = { 0 };
    make_chain(&c);
    usp_coordinator_request_stop(c.coordinator, &(usp_error){ USP_EIO, "disk" });
    assert_ok(usp_runner_feed_queue(c.coordinator, c.first, 2, generate, &c, &test_err));
    assert_fails(drain(c.first, &test_err), USP_EIO, "disk");
    free_chain(&c);
    assert_int_equal(atomic_load(&c.next), 0);
}

static void a_stop_wakes_steps_that_wait_on_a_watched_queue(void **state)
{
    (void)state;
    chain c = { 0 };
    make_chain(&c);
    assert_ok(usp_runner_watch_queue(c.coordinator, c.first, &test_err));
    assert_ok(usp_runner_feed_queue(c.coordinator, c.second, 2, forward, &c, &test_err));
    assert_ok(put_range(c.first, 0, 6, USP_FOREVER, NULL, &test_err));
    assert_in_range(must_get(c.second), 0, 5);
    usp_coordinator_request_stop(c.coordinator, NULL);
    assert_ok(usp_coordinator_join(c.coordinator, USP_FOREVER, &test_err));
    assert_true(usp_queue_is_closed(c.first));
    free_chain(&c);
}

static void wrong_arguments_start_nothing(void **state)
{
    (void)state;
    chain c = { 0 };
    make_chain(&c);
    assert_fails(usp_runner_feed_queue(c.coordinator, c.first, 0, generate, &c, &test_err),
                 USP_EINVAL, "0 threads");
    assert_fails(usp_runner_feed_queue(c.coordinator, c.first, SIZE_MAX, generate, &c, &test_err),
                 USP_EINVAL, "1 to 1024");
    assert_fails(usp_runner_feed_saver(c.coordinator, NULL, 1, insert, &c, &test_err), USP_EINVAL,
                 "target");
    assert_fails(usp_runner_watch_queue(c.coordinator, NULL, &test_err), USP_EINVAL, "no queue");
    usp_coordinator_request_stop(c.coordinator, NULL);
    assert_false(usp_queue_is_closed(c.first));
    free_chain(&c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_end_cascades_after_all_the_data),
        cmocka_unit_test(d12_a_producers_error_reaches_every_consumer),
        cmocka_unit_test(a_stop_ends_a_chain_at_any_point),
        cmocka_unit_test(a_step_that_ends_on_a_stop_does_not_hide_its_cause),
        cmocka_unit_test(a_runner_started_after_a_failure_passes_it_on),
        cmocka_unit_test(a_stop_wakes_steps_that_wait_on_a_watched_queue),
        cmocka_unit_test(wrong_arguments_start_nothing),
    };
    start_watchdog();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
