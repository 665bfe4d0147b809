#include <unspool/coordinator.h>

#include "tests/queues/numbers.h"
#include "tests/queues/threads.h"

static usp_coordinator *new_coordinator(void)
{
    usp_coordinator *c = NULL;
    assert_ok(usp_coordinator_new(&c, &test_err));
    return c;
}

/* Succeeds `left` times, then returns `last`. */
typedef struct countdown {
    int left, calls;
    usp_status last;
    const char *message;
} countdown;

static usp_status count_down(void *context, usp_error *err)
{
    countdown *job = context;
    if (job->calls++ < job->left) {
        usp_error_set(err, USP_ETIMEOUT, "a failure that the step got over");
        return USP_OK;
    }
    return job->message ? usp_error_set(err, job->last, "%s", job->message) : job->last;
}

static usp_status wait_on_queue(void *context, usp_error *err)
{
    int64_t value = 0;
    return get(context, USP_FOREVER, &value, err);
}

static void cancel_queue(void *context, const usp_error *cause)
{
    usp_queue_cancel(context, cause);
}

typedef struct witness {
    int calls;
    usp_error cause; /* USP_OK for a clean stop */
} witness;

static void record_stop(void *context, const usp_error *cause)
{
    witness *w = context;
    w->calls++;
    if (cause)
        w->cause = *cause;
}

static void the_end_of_one_thread_stops_no_other(void **state)
{
    (void)state;
    usp_coordinator *c = new_coordinator();
    assert_ok(usp_coordinator_join(c, 0, &test_err));
    countdown jobs[] = { { .left = 0, .last = USP_END }, { .left = 5000, .last = USP_END } };
    witness w = { 0 };
    assert_ok(usp_coordinator_on_stop(c, record_stop, &w, &test_err));
    for (int i = 0; i < 2; i++) {
        assert_ok(usp_coordinator_start(c, count_down, &jobs[i], &test_err));
        assert_ok(usp_coordinator_join(c, USP_FOREVER, &test_err));
        assert_int_equal(jobs[i].calls, jobs[i].left + 1);
    }
    assert_false(usp_coordinator_should_stop(c));
    assert_int_equal(w.calls, 0);
    usp_coordinator_free(c);
    assert_int_equal(w.calls, 1);
}

static void a_failure_stops_all_and_is_repeated(void **state)
{
    (void)state;
    usp_coordinator *c = new_coordinator();
    usp_queue *queue = number_queue(USP_QUEUE_FIFO, 0);
    countdown busy = { .left = INT32_MAX },
              bad = { .left = 9, .last = USP_EDATA, .message = "a:3" };
    assert_ok(usp_coordinator_on_stop(c, cancel_queue, queue, &test_err));
    assert_ok(usp_coordinator_start(c, wait_on_queue, queue, &test_err));
    assert_ok(usp_coordinator_start(c, count_down, &busy, &test_err));
    assert_ok(usp_coordinator_start(c, count_down, &bad, &test_err));
    assert_fails(usp_coordinator_join(c, USP_FOREVER, &test_err), USP_EDATA, "a:3");
    assert_true(usp_coordinator_should_stop(c));
    usp_coordinator_request_stop(c, &(usp_error){ USP_EIO, "later" });
    assert_fails(usp_coordinator_join(c, 0, &test_err), USP_EDATA, "a:3");

    witness late = { 0 };
    countdown never = { 0 };
    assert_ok(usp_coordinator_on_stop(c, record_stop, &late, &test_err));
    assert_string_equal(late.cause.message, "a:3");
    assert_ok(usp_coordinator_start(c, count_down, &never, &test_err));
    usp_coordinator_free(c);
    assert_int_equal(never.calls, 0);
    assert_int_equal(late.calls, 1);
    usp_queue_free(queue);
}

static void a_failure_without_a_message_gets_no_stale_one(void **state)
{
    (void)state;
    usp_coordinator *c = new_coordinator();
    countdown job = { .left = 1, .last = USP_EIO };
    assert_ok(usp_coordinator_start(c, count_down, &job, &test_err));
    assert_fails(usp_coordinator_join(c, USP_FOREVER, &test_err), USP_EIO, "no message");
    assert_int_equal(test_err.status, USP_EIO);
    usp_coordinator_free(c);
}

static void what_follows_a_clean_stop_is_no_error(void **state)
{
    (void)state;
    const usp_error *causes[] = { NULL, &(usp_error){ USP_END, "end" } };
    for (int i = 0; i < 2; i++) {
        usp_coordinator *c = new_coordinator();
        usp_queue *queue = number_queue(USP_QUEUE_FIFO, 0);
        witness w = { 0 };
        assert_ok(usp_coordinator_on_stop(c, cancel_queue, queue, &test_err));
        assert_ok(usp_coordinator_on_stop(c, record_stop, &w, &test_err));
        assert_ok(usp_coordinator_start(c, wait_on_queue, queue, &test_err));
        assert_fails(usp_coordinator_join(c, 5, &test_err), USP_ETIMEOUT, "1 thread running");
        usp_coordinator_request_stop(c, causes[i]);
        assert_ok(usp_coordinator_join(c, USP_FOREVER, &test_err));
        assert_int_equal(w.calls, 1);
        assert_int_equal(w.cause.status, USP_OK);
        usp_coordinator_free(c);
        usp_queue_free(queue);
    }
}

static void wait_in_callback(void *context, const usp_error *cause)
{
    (void)cause;
    wait_on_queue(context, NULL);
}

static usp_status fail_from_outside(void *context, usp_error *err)
{
    (void)err;
    usp_coordinator_request_stop(context, &(usp_error){ USP_EIO, "disk" });
    return USP_OK;
}

static void join_waits_for_callbacks_and_a_timeout_names_the_cause(void **state)
{
    (void)state;
    usp_coordinator *c = new_coordinator();
    usp_queue *gate = number_queue(USP_QUEUE_FIFO, 0);
    assert_ok(usp_coordinator_on_stop(c, wait_in_callback, gate, &test_err));
    call stopper;
    call_start_blocked(&stopper, fail_from_outside, c);
    assert_fails(usp_coordinator_join(c, 1, &test_err), USP_ETIMEOUT, "after a failure: disk");
    usp_queue_close(gate);
    assert_fails(usp_coordinator_join(c, USP_FOREVER, &test_err), USP_EIO, "disk");
    assert_ok(call_finish(&stopper));
    usp_coordinator_free(c);
    usp_queue_free(gate);
}

static usp_status join_own(void *context, usp_error *err)
{
    return usp_coordinator_join(context, USP_FOREVER, err);
}

static void misuse_is_an_error(void **state)
{
    (void)state;
    usp_coordinator *c = new_coordinator();
    assert_fails(usp_coordinator_start(c, NULL, NULL, &test_err), USP_EINVAL, "no step");
    assert_fails(usp_coordinator_on_stop(c, NULL, NULL, &test_err), USP_EINVAL, "no stop callback");
    assert_ok(usp_coordinator_start(c, join_own, c, &test_err));
    assert_fails(usp_coordinator_join(c, USP_FOREVER, &test_err), USP_ESTATE, "join itself");
    usp_coordinator_free(c);
    usp_coordinator_free(NULL);
}

static void racing_failures_agree_on_one_cause(void **state)
{
    (void)state;
    static const char *const messages[] = { "zero", "one", "two", "three" };
    test_rng rng = { .seed = 4 };
    for (int round = 0; round < 100; round++) {
        usp_coordinator *c = new_coordinator();
        countdown jobs[4];
        witness witnesses[4] = { 0 };
        for (int i = 0; i < 4; i++) {
            jobs[i] = (countdown){ (int)rng_below(&rng, 300), 0, USP_EDATA, messages[i] };
            assert_ok(usp_coordinator_start(c, count_down, &jobs[i], &test_err));
            assert_ok(usp_coordinator_on_stop(c, record_stop, &witnesses[i], &test_err));
        }
        call joiner;
        call_start(&joiner, join_own, c);
        usp_error cause;
        assert_int_equal(usp_coordinator_join(c, USP_FOREVER, &cause), USP_EDATA);
        assert_fails(call_finish(&joiner), USP_EDATA, cause.message);
        usp_coordinator_free(c);
        for (int i = 0; i < 4; i++) {
            assert_int_equal(witnesses[i].calls, 1);
            assert_string_equal(witnesses[i].cause.message, cause.message);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_end_of_one_thread_stops_no_other),
        cmocka_unit_test(a_failure_stops_all_and_is_repeated),
        cmocka_unit_test(a_failure_without_a_message_gets_no_stale_one),
        cmocka_unit_test(what_follows_a_clean_stop_is_no_error),
        cmocka_unit_test(join_waits_for_callbacks_and_a_timeout_names_the_cause),
        cmocka_unit_test(misuse_is_an_error),
        cmocka_unit_test(racing_failures_agree_on_one_cause),
    };
    start_watchdog();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
