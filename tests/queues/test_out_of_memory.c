/* Each call is repeated with its 1st, 2nd, 3rd... allocation failing, until it succeeds. The
 * results must be those of a run with no fault. The linker sends allocations here. */
#include <unspool/runner.h>

#include "tests/queues/numbers.h"
#include "tests/queues/scenario.h"
#include "tests/queues/threads.h"
#include "tests/queues/values.h"
#include "tests/support/failing.h"

static _Thread_local int countdown; /* the allocation that brings it to 0 fails */
static int faults;

static bool fails_now(void)
{
    bool fails = countdown && --countdown == 0;
    if (fails)
        faults++;
    return fails;
}

/* Ends an attempt. USP_ENOMEM must come exactly when an allocation failed. */
static bool met_fault(usp_status st, usp_status otherwise)
{
    bool failed = countdown == 0;
    countdown = 0;
    check_status(st, failed ? USP_ENOMEM : otherwise, "", __FILE__, __LINE__);
    return failed;
}

#define persist(call)                                                  \
    for (int nth = 1; countdown = nth, met_fault(call, USP_OK); nth++) \
    continue

static void queues_lose_nothing(void **state)
{
    (void)state;
    enum { COUNT = 300 };
    int64_t numbers[COUNT];
    usp_string words[COUNT];
    for (int i = 0; i < COUNT; i++) {
        numbers[i] = i * 7 % 11;
        words[i] = (usp_string){ &"some words"[i % 5], (size_t)i % 6 };
    }
    faults = 0;
    for (size_t k = 0; k < KIND_COUNT; k++) {
        usp_queue_options options = number_options(all_kinds[k], 0);
        options.components = (usp_component[]){ { .dtype = USP_INT64 }, { .dtype = USP_STRING } };
        options.component_count = 2;
        usp_queue *plain = queue_of(options), *faulty = NULL;
        persist(usp_queue_new(&options, &faulty, &test_err));

        int64_t done = 0, added = 0;
        for (int attempt = 1; done < COUNT; attempt++, done += added) {
            usp_tensor rest[] = { { USP_INT64, 1, { COUNT - done }, numbers + done, NULL },
                                  { USP_STRING, 1, { COUNT - done }, words + done, NULL } };
            if (attempt == 1)
                assert_ok(usp_queue_enqueue_many(plain, rest, 0, NULL, &test_err));
            countdown = attempt;
            met_fault(usp_queue_enqueue_many(faulty, rest, 0, &added, &test_err), USP_OK);
        }

        for (int round = 0; round < COUNT / 10 * 2; round++) {
            usp_tensor got[2], want[2];
            if (round % 2) {
                assert_ok(usp_queue_dequeue(plain, 0, want, &test_err));
                persist(usp_queue_dequeue(faulty, 0, got, &test_err));
            } else {
                assert_ok(usp_queue_dequeue_many(plain, 9, 0, want, &test_err));
                persist(usp_queue_dequeue_many(faulty, 9, 0, got, &test_err));
            }
            for (int i = 0; i < 2; i++) {
                assert_true(elements_match(want[i].dtype, got[i].data, want[i].data,
                                           usp_tensor_count(&want[i])));
                usp_tensor_free(&got[i]);
                usp_tensor_free(&want[i]);
            }
        }
        assert_int_equal(usp_queue_size(faulty), 0);
        usp_queue_free(plain);
        usp_queue_free(faulty);
    }
    assert_true(faults > COUNT);
}

static void take_with_faults(const scenario *s, const reference *r, usp_saver *saver, int64_t step)
{
    usp_batch *batch = NULL;
    const usp_string *keys = NULL;
    persist(usp_saver_next(saver, 0, &batch, &test_err));
    persist(usp_batch_key(batch, &keys, &test_err));
    for (size_t i = 0; i < s->options.state_count; i++) {
        usp_tensor value = scenario_state(s, i, step);
        persist(usp_batch_save_state(batch, s->states[i].name, &value, &test_err));
        usp_tensor_free(&value);
    }
    reference_check(r, s, step, batch);
    usp_batch_release(batch);
}

static void the_saver_loses_nothing(void **state)
{
    (void)state;
    faults = 0;
    for (uint64_t seed = 0; seed < 120; seed++) {
        scenario *s = scenario_new(seed, seed % 2);
        reference r = reference_new(s);
        usp_saver *saver = NULL;
        s->options.capacity = 0;
        persist(usp_saver_new(&s->options, &saver, &test_err));
        for (size_t i = 0; i < s->parcel_count; i++)
            persist(scenario_insert(s, saver, i, 0, &test_err));
        usp_saver_close(saver);
        for (size_t step = 0; step < r.batch_count; step++)
            take_with_faults(s, &r, saver, (int64_t)step);
        usp_batch *batch = NULL;
        assert_fails(usp_saver_next(saver, 0, &batch, &test_err), USP_END, "");
        usp_saver_free(saver);
        reference_free(&r);
        scenario_free(s);
    }
    assert_true(faults > 1000);
}

static usp_status end_at_once(void *context, size_t thread, usp_error *err)
{
    (void)context, (void)thread, (void)err;
    return USP_END;
}

static void a_runner_that_cannot_start_tells_the_consumer(void **state)
{
    (void)state;
    int attempt = 0;
    for (bool failed = true; failed;) {
        usp_queue *queue = number_queue(USP_QUEUE_FIFO, 1);
        usp_coordinator *c = NULL;
        int64_t value = 0;
        persist(usp_coordinator_new(&c, &test_err));
        countdown = ++attempt;
        failed =
            met_fault(usp_runner_feed_queue(c, queue, 3, end_at_once, NULL, &test_err), USP_OK);
        assert_int_equal(get(queue, USP_FOREVER, &value, NULL), failed ? USP_ENOMEM : USP_END);
        assert_int_equal(usp_coordinator_join(c, USP_FOREVER, NULL), failed ? USP_ENOMEM : USP_OK);
        usp_coordinator_free(c);
        usp_queue_free(queue);
    }
    assert_true(attempt > 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(queues_lose_nothing),
        cmocka_unit_test(the_saver_loses_nothing),
        cmocka_unit_test(a_runner_that_cannot_start_tells_the_consumer),
    };
    start_watchdog();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
