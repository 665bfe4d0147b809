/* Queues on one thread: order, closing and timeouts. */
#include "tests/queues/numbers.h"
#include "tests/queues/threads.h"

static void fifo_keeps_order_as_it_wraps_and_grows(void **state)
{
    (void)state;
    usp_queue *queue = number_queue(USP_QUEUE_FIFO, 0);
    test_rng rng = { .seed = 1 };
    int64_t in = 0, out = 0;
    for (int64_t round = 1; round < 200; round++) {
        int64_t count = (int64_t)rng_below(&rng, 3 * (uint64_t)round), added = -1;
        assert_ok(put_range(queue, in, count, 0, &added, &test_err));
        assert_int_equal(added, count);
        in += count;
        assert_ok(put(queue, in++, 0, &test_err));
        assert_int_equal(usp_queue_size(queue), in - out);

        assert_int_equal(must_get(queue), out++);
        usp_tensor batch;
        count = (int64_t)rng_below(&rng, (uint64_t)(in - out) + 1);
        assert_ok(usp_queue_dequeue_many(queue, count, 0, &batch, &test_err));
        expect_range(queue, &batch, out, count);
        out += count;
    }
    usp_queue_free(queue);
}

static void timeouts_leave_the_queue_open(void **state)
{
    (void)state;
    for (size_t k = 0; k < KIND_COUNT; k++) {
        usp_queue *queue = number_queue(all_kinds[k], 1);
        int64_t value = 0;
        assert_fails(get(queue, 0, &value, &test_err), USP_ETIMEOUT, "0 stored of the 1 needed");
        assert_fails(get(queue, 2, &value, &test_err), USP_ETIMEOUT, "queue: timed out");
        assert_ok(put(queue, 7, 0, &test_err));
        assert_fails(put(queue, 8, 0, &test_err), USP_ETIMEOUT, "waiting for room");
        assert_fails(put(queue, 8, 2, &test_err), USP_ETIMEOUT, "waiting for room");
        assert_false(usp_queue_is_closed(queue));
        assert_int_equal(must_get(queue), 7);
        assert_int_equal(usp_queue_size(queue), 0);
        usp_queue_free(queue);
    }
}

static void partial_enqueue_many_says_how_far_it_got(void **state)
{
    (void)state;
    static const int64_t capacities[] = { 3, 256, 700 };
    for (size_t i = 0; i < 3; i++) {
        usp_queue *queue = number_queue(USP_QUEUE_FIFO, capacities[i]);
        int64_t added = 0;
        assert_fails(put_range(queue, 0, 1000, 1, &added, &test_err), USP_ETIMEOUT, "room");
        assert_int_equal(added, capacities[i]);
        usp_queue_close(queue);
        usp_tensor batch;
        assert_ok(usp_queue_dequeue_up_to(queue, INT64_MAX, 0, &batch, &test_err));
        expect_range(queue, &batch, 0, added);
        usp_queue_free(queue);
    }
}

static void d8_a_dequeue_that_gives_up_loses_nothing(void **state)
{
    (void)state;
    for (size_t k = 0; k < KIND_COUNT; k++) {
        usp_queue *queue = number_queue(all_kinds[k], 4);
        usp_tensor batch;
        assert_ok(put_range(queue, 0, 3, 0, NULL, &test_err));
        assert_fails(usp_queue_dequeue_many(queue, 4, 2, &batch, &test_err), USP_ETIMEOUT, "3 sto");
        assert_null(batch.data);
        assert_fails(usp_queue_dequeue_up_to(queue, 9, 2, &batch, &test_err), USP_ETIMEOUT, "");
        assert_int_equal(usp_queue_size(queue), 3);

        usp_queue_close(queue);
        assert_fails(usp_queue_dequeue_many(queue, 4, USP_FOREVER, &batch, &test_err), USP_END,
                     "3 left of the 4");
        assert_ok(usp_queue_dequeue_up_to(queue, 4, USP_FOREVER, &batch, &test_err));
        expect_range(queue, &batch, 0, 3);
        assert_fails(usp_queue_dequeue_up_to(queue, 4, USP_FOREVER, &batch, &test_err), USP_END,
                     "closed and empty");
        usp_queue_free(queue);
    }
}

static void close_refuses_input_and_drains(void **state)
{
    (void)state;
    usp_queue *queue = number_queue(USP_QUEUE_FIFO, 0);
    int64_t value = -1;
    assert_ok(put(queue, 5, 0, &test_err));
    usp_queue_close(queue);
    usp_queue_close(queue);
    assert_true(usp_queue_is_closed(queue));
    assert_fails(put(queue, 6, USP_FOREVER, &test_err), USP_ECANCELLED, "was closed");
    assert_fails(put_range(queue, 0, 0, 0, &value, &test_err), USP_ECANCELLED, "was closed");
    assert_int_equal(value, 0);
    assert_int_equal(must_get(queue), 5);
    for (int i = 0; i < 2; i++)
        assert_fails(get(queue, USP_FOREVER, &value, &test_err), USP_END, "closed");
    usp_queue_free(queue);
}

static void cancel_gives_stored_items_then_the_first_cause(void **state)
{
    (void)state;
    usp_queue *queue = number_queue(USP_QUEUE_FIFO, 0);
    usp_tensor batch;
    assert_ok(put_range(queue, 0, 3, 0, NULL, &test_err));
    usp_queue_close(queue);
    usp_queue_cancel(queue, &(usp_error){ USP_EDATA, "a.gz: cut short" });
    usp_queue_cancel(queue, &(usp_error){ USP_EIO, "later" });
    assert_fails(put(queue, 9, 0, &test_err), USP_ECANCELLED, "was cancelled");
    assert_int_equal(must_get(queue), 0);
    assert_fails(usp_queue_dequeue_many(queue, 3, USP_FOREVER, &batch, &test_err), USP_EDATA,
                 "a.gz");
    assert_ok(usp_queue_dequeue_up_to(queue, 3, USP_FOREVER, &batch, &test_err));
    expect_range(queue, &batch, 1, 2);
    assert_fails(usp_queue_dequeue(queue, USP_FOREVER, &batch, &test_err), USP_EDATA, "cut short");
    usp_queue_free(queue);
}

static void cancel_is_an_end_only_on_request(void **state)
{
    (void)state;
    const usp_error *causes[] = { NULL, &(usp_error){ USP_OK, "" }, &(usp_error){ USP_END, "" } };
    for (size_t i = 0; i < 3; i++) {
        usp_queue *queue = number_queue(USP_QUEUE_FIFO, 0);
        int64_t value = 0;
        usp_queue_cancel(queue, causes[i]);
        assert_int_equal(get(queue, USP_FOREVER, &value, NULL), i == 2 ? USP_END : USP_ECANCELLED);
        usp_queue_free(queue);
    }
}

static usp_queue *shuffle_queue(int64_t min_after_dequeue, uint64_t seed, int64_t count)
{
    usp_queue_options options = number_options(USP_QUEUE_RANDOM_SHUFFLE, 0);
    options.min_after_dequeue = min_after_dequeue;
    options.seed = seed;
    usp_queue *queue = queue_of(options);
    assert_ok(put_range(queue, 0, count, 0, NULL, &test_err));
    return queue;
}

static void shuffle_keeps_its_floor_until_closed(void **state)
{
    (void)state;
    usp_queue *queue = shuffle_queue(5, 0, 8);
    usp_tensor batch;
    assert_fails(usp_queue_dequeue_many(queue, 4, 0, &batch, &test_err), USP_ETIMEOUT, "9 needed");
    int64_t sum = 0;
    for (int i = 0; i < 3; i++)
        sum += must_get(queue);
    assert_fails(usp_queue_dequeue(queue, 0, &batch, &test_err), USP_ETIMEOUT, "5 stored");
    usp_queue_close(queue);
    for (int i = 0; i < 5; i++)
        sum += must_get(queue);
    assert_int_equal(sum, 28);
    usp_queue_free(queue);
}

static void shuffle_repeats_with_its_seed(void **state)
{
    (void)state;
    usp_queue *singly = shuffle_queue(0, 7, 100), *whole = shuffle_queue(0, 7, 100);
    usp_queue *other = shuffle_queue(0, 8, 100);
    usp_tensor batch;
    assert_ok(usp_queue_dequeue_many(whole, 100, 0, &batch, &test_err));
    int same = 0;
    for (int i = 0; i < 100; i++) {
        int64_t value = ((const int64_t *)batch.data)[i];
        assert_int_equal(must_get(singly), value);
        same += must_get(other) == value;
    }
    assert_in_range(same, 0, 10);
    expect_range(whole, &batch, 0, 100);
    usp_queue_free(singly);
    usp_queue_free(whole);
    usp_queue_free(other);
}

static void shuffle_is_uniform(void **state)
{
    (void)state;
    int times[4][4] = { { 0 } };
    for (uint64_t seed = 0; seed < 2000; seed++) {
        usp_queue *queue = shuffle_queue(0, seed, 4);
        for (int place = 0; place < 4; place++)
            times[place][must_get(queue)]++;
        usp_queue_free(queue);
    }
    for (int i = 0; i < 16; i++)
        assert_in_range(times[i / 4][i % 4], 420, 580); /* four standard deviations */
}

static void priority_gives_the_smallest_and_ties_in_order(void **state)
{
    (void)state;
    enum { COUNT = 1500 };
    static const int64_t levels[] = { INT64_MIN, -3, 0, 1, 2, INT64_MAX };
    usp_queue_options options = number_options(USP_QUEUE_PRIORITY, 0);
    options.components = (usp_component[]){ { .dtype = USP_INT64 }, { .dtype = USP_INT32 } };
    options.component_count = 2;
    usp_queue *queue = queue_of(options);

    test_rng rng = { .seed = 2 };
    int64_t priority[COUNT];
    bool stored[COUNT] = { false };
    for (int32_t in = 0, out = 0; out < COUNT;) {
        if (in < COUNT && (in == out || rng_below(&rng, 3))) {
            priority[in] = levels[rng_below(&rng, 6)];
            usp_tensor item[] = { { .dtype = USP_INT64, .data = &priority[in] },
                                  { .dtype = USP_INT32, .data = &in } };
            assert_ok(usp_queue_enqueue(queue, item, 0, &test_err));
            stored[in++] = true;
            continue;
        }
        int32_t best = 0;
        for (int32_t i = 1; i < in; i++)
            if (stored[i] && (!stored[best] || priority[i] < priority[best]))
                best = i;
        usp_tensor item[2];
        assert_ok(usp_queue_dequeue(queue, 0, item, &test_err));
        assert_int_equal(*(const int64_t *)item[0].data, priority[best]);
        assert_int_equal(*(const int32_t *)item[1].data, best);
        usp_tensor_free(&item[0]);
        usp_tensor_free(&item[1]);
        stored[best] = false;
        out++;
    }
    usp_queue_free(queue);
}

static void refuse(const usp_queue_options *options, const char *text)
{
    usp_queue *queue = NULL;
    assert_fails(usp_queue_new(options, &queue, &test_err), USP_EINVAL, text);
    assert_int_equal(usp_queue_new(options, &queue, NULL), USP_EINVAL);
    assert_null(queue);
}

static void wrong_options_are_named(void **state)
{
    (void)state;
    refuse(NULL, "component");
    refuse(&(usp_queue_options){ .size = 1 }, "has size 1");
    usp_queue_options o = number_options(USP_QUEUE_FIFO, -1);
    o.name = "names\n";
    refuse(&o, "names\\n: capacity -1");
    o = number_options(USP_QUEUE_FIFO, 4);
    o.min_after_dequeue = 4;
    refuse(&o, "only for a shuffle queue");
    o.kind = USP_QUEUE_RANDOM_SHUFFLE;
    refuse(&o, "min_after_dequeue 4 must be less than capacity 4");
    o.min_after_dequeue = -1;
    refuse(&o, "min_after_dequeue -1");

    o = number_options(USP_QUEUE_PRIORITY, 4);
    o.components = &(usp_component){ .dtype = USP_INT32 };
    refuse(&o, "int64[] and not int32[]");
    o.kind = USP_QUEUE_PADDING_FIFO;
    o.components = &(usp_component){ .dtype = USP_INT32, .rank = USP_ANY };
    refuse(&o, "needs its rank");
    o.components = &(usp_component){ .rank = 0 };
    refuse(&o, "component 0: 0 is not a dtype");
    o.components = &(usp_component){ .dtype = USP_INT32, .rank = 9 };
    refuse(&o, "rank 9");
    o.components = &(usp_component){ .dtype = USP_INT32, .rank = 1, .shape = { -2 } };
    refuse(&o, "not a full shape");
    o.component_count = 0;
    refuse(&o, "at least one component");
    memset(&o.kind, 1, sizeof o.kind);
    refuse(&o, "not a kind of queue");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fifo_keeps_order_as_it_wraps_and_grows),
        cmocka_unit_test(timeouts_leave_the_queue_open),
        cmocka_unit_test(partial_enqueue_many_says_how_far_it_got),
        cmocka_unit_test(d8_a_dequeue_that_gives_up_loses_nothing),
        cmocka_unit_test(close_refuses_input_and_drains),
        cmocka_unit_test(cancel_gives_stored_items_then_the_first_cause),
        cmocka_unit_test(cancel_is_an_end_only_on_request),
        cmocka_unit_test(shuffle_keeps_its_floor_until_closed),
        cmocka_unit_test(shuffle_repeats_with_its_seed),
        cmocka_unit_test(shuffle_is_uniform),
        cmocka_unit_test(priority_gives_the_smallest_and_ties_in_order),
        cmocka_unit_test(wrong_options_are_named),
    };
    start_watchdog();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
