/* The saver against a plain reference, over seeded options, input and orders of calls. */
#include "tests/queues/scenario.h"
#include "tests/queues/threads.h"
#include "tests/queues/tokens.h"
#include "tests/queues/values.h"

enum { MOST_KEPT = 8 };

typedef struct trial {
    scenario *s;
    reference reference;
    test_rng rng;
    usp_saver *saver;
    int64_t step;
    size_t parcel;
    bool closed;
    /* Batches that are first looked at when the saver is gone. */
    usp_batch *kept[MOST_KEPT];
    int64_t kept_steps[MOST_KEPT];
    size_t kept_count;
} trial;

static trial trial_start(uint64_t seed, bool pack)
{
    scenario *s = scenario_new(seed, pack);
    return (trial){ .s = s,
                    .reference = reference_new(s),
                    .rng = { .seed = seed },
                    .saver = saver_of(s->options) };
}

static void trial_finish(trial *t)
{
    assert_int_equal(t->step, t->reference.batch_count);
    usp_saver_free(t->saver);
    for (size_t i = 0; i < t->kept_count; i++) {
        reference_check(&t->reference, t->s, t->kept_steps[i], t->kept[i]);
        usp_batch_release(t->kept[i]);
    }
    reference_free(&t->reference);
    scenario_free(t->s);
}

static void save_state(const trial *t, usp_batch *batch, size_t state, int64_t step)
{
    usp_tensor value = scenario_state(t->s, state, step), copy;
    assert_ok(usp_tensor_copy(&value, &copy, &test_err));
    assert_ok(usp_batch_save_state(batch, t->s->states[state].name, &copy, &test_err));
    spoil_tensor(&copy);
    usp_tensor_free(&value);
}

static usp_status take(trial *t, int64_t timeout_ms)
{
    usp_batch *batch = NULL;
    usp_status st = usp_saver_next(t->saver, timeout_ms, &batch, &test_err);
    if (st != USP_OK) {
        assert_null(batch);
        return st;
    }
    for (size_t i = 0; i < t->s->options.state_count; i++) {
        if (!rng_below(&t->rng, 5))
            save_state(t, batch, i, t->step + 1000); /* replaced at once */
        save_state(t, batch, i, t->step);
    }
    if (t->kept_count < MOST_KEPT && !rng_below(&t->rng, 4)) {
        t->kept_steps[t->kept_count] = t->step;
        t->kept[t->kept_count++] = batch;
    } else {
        reference_check(&t->reference, t->s, t->step, batch);
        usp_batch_release(batch);
    }
    t->step++;
    return USP_OK;
}

/* Inserts the next parcel, or closes after the last. */
static usp_status feed(trial *t, int64_t timeout_ms, usp_error *err)
{
    if (t->parcel == t->s->parcel_count) {
        usp_saver_close(t->saver);
        t->closed = true;
        return USP_END;
    }
    usp_status st = scenario_insert(t->s, t->saver, t->parcel, timeout_ms, err);
    t->parcel += st == USP_OK;
    return st;
}

static bool batch_is_due(const trial *t)
{
    const scenario *s = t->s;
    size_t inserted = t->parcel < s->parcel_count ? s->parcels[t->parcel].first : s->sample_count;
    return t->closed || inserted >= t->reference.needs[t->step];
}

/* No call ever waits. A take must succeed exactly when the reference has the input for it, and
 * after one that timed out there must be room for an insert. */
static void poll_both_ends(uint64_t seed, bool pack)
{
    trial t = trial_start(seed, pack);
    uint64_t eagerness = 1 + rng_below(&t.rng, 7);
    bool starved = false;
    for (usp_status st = USP_OK; st != USP_END;) {
        if (!t.closed && rng_below(&t.rng, 8) < eagerness) {
            usp_status fed = feed(&t, 0, &test_err);
            assert_true(fed == USP_OK || fed == USP_END ||
                        (fed == USP_ETIMEOUT && t.s->options.capacity && !starved));
            starved = false;
        } else {
            usp_status due = t.step == (int64_t)t.reference.batch_count ? USP_END : USP_OK;
            starved = !batch_is_due(&t);
            st = take(&t, 0);
            assert_int_equal(st, starved ? USP_ETIMEOUT : due);
        }
    }
    trial_finish(&t);
}

static void padded_batches_match_the_reference(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 500; seed += case_stride)
        poll_both_ends(seed, false);
}

static void packed_batches_match_the_reference(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 500; seed += case_stride)
        poll_both_ends(seed, true);
}

static usp_status feed_all(void *argument, usp_error *err)
{
    usp_status st = USP_OK;
    while (st == USP_OK)
        st = feed(argument, USP_FOREVER, err);
    return st;
}

static void a_producer_thread_changes_nothing(void **state)
{
    (void)state;
    for (uint64_t seed = 1000; seed < 1200; seed++) {
        trial t = trial_start(seed, seed % 2);
        call producer;
        call_start(&producer, feed_all, &t);
        usp_status st = USP_OK;
        while (st == USP_OK || st == USP_ETIMEOUT)
            st = take(&t, (int64_t)rng_below(&t.rng, 3) - 1);
        assert_int_equal(st, USP_END);
        assert_int_equal(call_finish(&producer), USP_END);
        trial_finish(&t);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(padded_batches_match_the_reference),
        cmocka_unit_test(packed_batches_match_the_reference),
        cmocka_unit_test(a_producer_thread_changes_nothing),
    };
    start_watchdog();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
