/* Ways in which TensorFlow 1.14's saver hangs or loses data, numbered as in docs/queues.md. D8 is
 * in test_queue.c and D12 in test_runner.c. */
#include <unspool/runner.h>

#include "tests/queues/threads.h"
#include "tests/queues/tokens.h"

static void d1_a_take_that_waits_at_the_close_gets_everything(void **state)
{
    (void)state;
    for (int pack = 0; pack < 2; pack++) {
        /* The take waits before the first batch, or with a sequence half delivered. */
        for (int under_way = 0; under_way < 2; under_way++) {
            usp_saver_options options = token_options(2, 3, 0);
            options.pack = pack;
            tally t = { .saver = saver_of(options) };
            assert_ok(insert_range(t.saver, "long", 1, 10, 0, &test_err));
            if (under_way)
                assert_ok(insert_range(t.saver, "short", 11, 3, 0, &test_err));
            call consumer;
            call_start_blocked(&consumer, take_all, &t);
            usp_saver_close(t.saver);
            assert_fails(call_finish(&consumer), USP_END, "");
            assert_int_equal(t.steps, under_way ? 13 : 10);
            assert_int_equal(t.sum, under_way ? 91 : 55);
            usp_saver_free(t.saver);
        }
    }
}

static void d2_the_last_sequences_run_to_their_end(void **state)
{
    (void)state;
    tally t = { .saver = token_saver(4, 2, 0) };
    assert_ok(insert_range(t.saver, "a", 1, 1, 0, &test_err));
    assert_ok(insert_range(t.saver, "b", 2, 19, 0, &test_err));
    assert_ok(insert_range(t.saver, "c", 21, 2, 0, &test_err));
    assert_ok(insert_range(t.saver, "d", 23, 3, 0, &test_err));
    usp_saver_close(t.saver);
    assert_fails(take_all(&t, &test_err), USP_END, "");
    assert_int_equal(t.batches, 10);
    assert_int_equal(t.steps, 25);
    assert_int_equal(t.sum, 325);
    usp_saver_free(t.saver);
}

static void d3_an_unsaved_state_is_an_error_that_names_it(void **state)
{
    (void)state;
    usp_saver_options options = token_options(1, 2, 0);
    options.states =
        (usp_field[]){ { .name = "c", .dtype = USP_INT32 }, { .name = "h", .dtype = USP_INT32 } };
    options.state_count = 2;
    usp_saver *saver = saver_of(options);
    usp_batch *batch = NULL, *next = NULL;
    usp_tensor value = { .dtype = USP_INT32, .rank = 1, .shape = { 1 }, .data = &(int32_t){ 42 } };
    assert_ok(insert_range(saver, "a", 1, 4, 0, &test_err));
    assert_ok(usp_saver_next(saver, 0, &batch, &test_err));

    assert_fails(usp_saver_next(saver, USP_FOREVER, &next, &test_err), USP_ESTATE, "'c'");
    assert_ok(usp_batch_save_state(batch, "c", &value, &test_err));
    usp_saver_close(saver);
    assert_fails(usp_saver_next(saver, USP_FOREVER, &next, &test_err), USP_ESTATE, "'h'");
    assert_ok(usp_batch_save_state(batch, "h", &value, &test_err));

    assert_ok(usp_saver_next(saver, 0, &next, &test_err));
    assert_int_equal(usp_batch_sequence(next)[0], 1);
    assert_int_equal(*(const int32_t *)usp_batch_state(next, "h")->data, 42);
    assert_fails(usp_batch_save_state(batch, "h", &value, &test_err), USP_ESTATE, "later batch");
    usp_batch_release(batch);
    usp_batch_release(next);
    usp_saver_free(saver);
}

static void d4_capacity_does_not_leak(void **state)
{
    (void)state;
    usp_saver_options options = token_options(1, 2, 1);
    options.state_count = 0;
    tally t = { .saver = saver_of(options) };
    usp_tensor wrong = { .dtype = USP_INT64, .rank = 1, .shape = { 1 }, .data = &(int64_t){ 0 } };
    for (int32_t round = 0; round < 50; round++) {
        assert_fails(usp_saver_insert(t.saver, &(usp_sequence){ .key = "", .sequences = &wrong }, 0,
                                      &test_err),
                     USP_EINVAL, "int64[1]");
        assert_ok(insert_range(t.saver, "empty", 0, 0, 0, &test_err));
        assert_ok(insert_range(t.saver, "a", 1, 2, 0, &test_err));
        assert_fails(insert_range(t.saver, "b", 9, 2, 0, &test_err), USP_ETIMEOUT, "room");
        assert_ok(take_one(&t, 0, &test_err));
    }
    assert_int_equal(t.sum, 50 * 3);
    usp_saver_free(t.saver);
}

/* Sequences 1, 2, ... of the given lengths, all under one key. */
typedef struct source {
    usp_saver *saver;
    const int64_t *lengths;
    size_t count;
    atomic_size_t next;
} source;

static usp_status insert_next(void *context, size_t thread, usp_error *err)
{
    (void)thread;
    source *s = context;
    size_t i = atomic_fetch_add(&s->next, 1);
    return i < s->count ? insert_range(s->saver, "same", 1, s->lengths[i], USP_FOREVER, err)
                        : USP_END;
}

/* The whole life of a saver that a runner feeds. */
static tally run_with_runner(const int64_t *lengths, size_t count)
{
    tally t = { .saver = token_saver(2, 3, 2) };
    source s = { .saver = t.saver, .lengths = lengths, .count = count };
    usp_coordinator *c = NULL;
    assert_ok(usp_coordinator_new(&c, &test_err));
    assert_ok(usp_runner_feed_saver(c, t.saver, 3, insert_next, &s, &test_err));
    assert_fails(take_all(&t, &test_err), USP_END, "");
    usp_coordinator_request_stop(c, NULL);
    assert_ok(usp_coordinator_join(c, USP_FOREVER, &test_err));
    usp_coordinator_free(c);
    usp_saver_free(t.saver);
    return t;
}

static void d5_an_empty_sequence_stops_nothing(void **state)
{
    (void)state;
    tally t = run_with_runner((int64_t[]){ 0, 4, 0, 0, 7, 1, 0 }, 7);
    assert_int_equal(t.steps, 12);
    assert_int_equal(t.sum, 10 + 28 + 1);
    assert_int_equal(run_with_runner((int64_t[]){ 0, 0 }, 2).batches, 0);
}

static void d6_a_key_may_repeat_while_it_is_in_a_row(void **state)
{
    (void)state;
    usp_saver *saver = token_saver(2, 1, 0);
    usp_batch *batch = NULL;
    assert_ok(insert_range(saver, "same", 10, 2, 0, &test_err));
    assert_ok(insert_range(saver, "same", 20, 2, 0, &test_err));
    assert_ok(usp_saver_next(saver, 0, &batch, &test_err));
    assert_ok(insert_range(saver, "same", 30, 2, 0, &test_err));
    assert_ok(save_sums(batch, &test_err));
    usp_batch_release(batch);

    assert_ok(usp_saver_next(saver, 0, &batch, &test_err));
    assert_memory_equal(usp_batch_state(batch, "sum")->data, ((int64_t[]){ 10, 20 }), 16);
    usp_batch_release(batch);
    usp_saver_free(saver);

    assert_int_equal(run_with_runner((int64_t[]){ 5, 5, 5, 5, 5, 5, 5, 5 }, 8).sum, 8 * 15);
}

static void d11_a_cancel_after_a_close_returns(void **state)
{
    (void)state;
    tally t = { .saver = token_saver(1, 2, 0) };
    assert_ok(insert_range(t.saver, "a", 1, 2, 0, &test_err));
    assert_ok(take_one(&t, 0, &test_err));
    usp_saver_close(t.saver);
    assert_fails(take_one(&t, 0, &test_err), USP_END, "");
    usp_saver_cancel(t.saver, NULL);
    usp_saver_cancel(t.saver, NULL);
    usp_saver_close(t.saver);
    assert_fails(take_one(&t, USP_FOREVER, &test_err), USP_ECANCELLED, "cancelled");
    usp_saver_free(t.saver);

    /* The coordinator does the same at shutdown, and its join must then succeed. */
    assert_int_equal(run_with_runner((int64_t[]){ 3, 3 }, 2).steps, 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(d1_a_take_that_waits_at_the_close_gets_everything),
        cmocka_unit_test(d2_the_last_sequences_run_to_their_end),
        cmocka_unit_test(d3_an_unsaved_state_is_an_error_that_names_it),
        cmocka_unit_test(d4_capacity_does_not_leak),
        cmocka_unit_test(d5_an_empty_sequence_stops_nothing),
        cmocka_unit_test(d6_a_key_may_repeat_while_it_is_in_a_row),
        cmocka_unit_test(d11_a_cancel_after_a_close_returns),
    };
    start_watchdog();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
