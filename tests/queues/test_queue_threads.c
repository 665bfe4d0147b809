/* Queues on several threads: who waits, who is served, and races with close, cancel and timeouts.
 */
#include "tests/queues/numbers.h"
#include "tests/queues/threads.h"

typedef struct request {
    usp_queue *queue;
    int64_t first, count, timeout_ms, added;
    usp_tensor batch;
    call call;
} request;

static usp_status enqueue_request(void *argument, usp_error *err)
{
    request *r = argument;
    return put_range(r->queue, r->first, r->count, r->timeout_ms, &r->added, err);
}

static usp_status dequeue_request(void *argument, usp_error *err)
{
    request *r = argument;
    return usp_queue_dequeue_up_to(r->queue, r->count, r->timeout_ms, &r->batch, err);
}

static void block_producer(request *r, usp_queue *queue, int64_t first, int64_t count)
{
    *r = (request){ .queue = queue, .first = first, .count = count, .timeout_ms = USP_FOREVER };
    call_start_blocked(&r->call, enqueue_request, r);
}

static void block_consumer(request *r, usp_queue *queue, int64_t count)
{
    *r = (request){ .queue = queue, .count = count, .timeout_ms = USP_FOREVER };
    call_start_blocked(&r->call, dequeue_request, r);
}

static void consumers_are_served_in_arrival_order(void **state)
{
    (void)state;
    static const int64_t counts[] = { 3, 1, 4, 1, 2 };
    usp_queue *queue = number_queue(USP_QUEUE_FIFO, 0);
    request consumers[5];
    for (int i = 0; i < 5; i++)
        block_consumer(&consumers[i], queue, counts[i]);

    int64_t next = 0;
    assert_ok(put(queue, 0, 0, &test_err));
    assert_fails(get(queue, 0, &next, &test_err), USP_ETIMEOUT, "behind another consumer");
    assert_ok(put_range(queue, 1, 10, 0, NULL, &test_err));
    for (int i = 0; i < 5; next += counts[i++]) {
        assert_ok(call_finish(&consumers[i].call));
        expect_range(queue, &consumers[i].batch, next, counts[i]);
    }
    usp_queue_free(queue);
}

static void a_consumer_that_gives_up_lets_the_next_one_in(void **state)
{
    (void)state;
    usp_queue *queue = number_queue(USP_QUEUE_FIFO, 1);
    request greedy = { .queue = queue, .count = 5, .timeout_ms = 200 };
    call_start(&greedy.call, dequeue_request, &greedy);
    sleep_us(20000);
    assert_ok(put(queue, 7, USP_FOREVER, &test_err));
    assert_int_equal(must_get(queue), 7);
    assert_fails(call_finish(&greedy.call), USP_ETIMEOUT, "of the 5 needed");
    usp_queue_free(queue);
}

static void producers_are_served_in_order_and_do_not_interleave(void **state)
{
    (void)state;
    usp_queue *queue = number_queue(USP_QUEUE_FIFO, 3);
    request producers[3];
    for (int64_t i = 0; i < 3; i++)
        block_producer(&producers[i], queue, 600 * i, 600);
    for (int64_t i = 0; i < 1800; i++) {
        assert_in_range(usp_queue_size(queue), 0, 3);
        assert_int_equal(must_get(queue), i);
    }
    for (int i = 0; i < 3; i++)
        assert_ok(call_finish(&producers[i].call));
    usp_queue_free(queue);
}

static void a_batch_may_exceed_the_capacity(void **state)
{
    (void)state;
    for (size_t k = 0; k < KIND_COUNT; k++) {
        usp_queue *queue = number_queue(all_kinds[k], 2);
        request consumer;
        block_consumer(&consumer, queue, 50);
        for (int64_t i = 0; i < 50; i++)
            assert_ok(put(queue, i, 0, &test_err));
        assert_ok(call_finish(&consumer.call));
        expect_range(queue, &consumer.batch, 0, 50);

        int64_t added = 0;
        assert_fails(put_range(queue, 0, 3, 0, &added, &test_err), USP_ETIMEOUT, "room");
        assert_int_equal(added, 2);
        usp_queue_free(queue);
    }
}

static void polling_for_a_large_batch_reaches_waiting_producers(void **state)
{
    (void)state;
    usp_queue_options options = number_options(USP_QUEUE_RANDOM_SHUFFLE, 4);
    options.min_after_dequeue = 3;
    usp_queue *queue = queue_of(options);
    request producer;
    block_producer(&producer, queue, 0, 13);
    usp_tensor batch;
    assert_ok(usp_queue_dequeue_many(queue, 10, 0, &batch, &test_err));
    usp_tensor_free(&batch);
    assert_ok(call_finish(&producer.call));
    assert_int_equal(usp_queue_size(queue), 3);
    usp_queue_free(queue);
}

static void close_completes_waiting_enqueues(void **state)
{
    (void)state;
    usp_queue *queue = number_queue(USP_QUEUE_FIFO, 2);
    request first, second;
    block_producer(&first, queue, 0, 2000);
    block_producer(&second, queue, 2000, 1);
    usp_queue_close(queue);
    usp_tensor batch;
    assert_ok(usp_queue_dequeue_up_to(queue, 5000, USP_FOREVER, &batch, &test_err));
    expect_range(queue, &batch, 0, 2001);
    assert_ok(call_finish(&first.call));
    assert_ok(call_finish(&second.call));
    usp_queue_free(queue);
}

static void close_wakes_every_consumer(void **state)
{
    (void)state;
    usp_queue *queue = number_queue(USP_QUEUE_FIFO, 0);
    request consumers[3];
    assert_ok(put_range(queue, 0, 2, 0, NULL, &test_err));
    for (int i = 0; i < 3; i++)
        block_consumer(&consumers[i], queue, 5);
    usp_queue_close(queue);
    assert_ok(call_finish(&consumers[0].call));
    expect_range(queue, &consumers[0].batch, 0, 2);
    for (int i = 1; i < 3; i++)
        assert_fails(call_finish(&consumers[i].call), USP_END, "closed");
    usp_queue_free(queue);
}

static void cancel_wakes_everyone(void **state)
{
    (void)state;
    usp_queue *full = number_queue(USP_QUEUE_FIFO, 2), *empty = number_queue(USP_QUEUE_FIFO, 2);
    request producers[2], consumers[2];
    for (int i = 0; i < 2; i++) {
        block_producer(&producers[i], full, 0, 5);
        block_consumer(&consumers[i], empty, 1);
    }
    usp_queue_cancel(full, NULL);
    usp_queue_cancel(empty, &(usp_error){ USP_EIO, "disk" });
    for (int i = 0; i < 2; i++) {
        assert_fails(call_finish(&producers[i].call), USP_ECANCELLED, "was cancelled");
        assert_int_equal(producers[i].added, i ? 0 : 2);
        assert_fails(call_finish(&consumers[i].call), USP_EIO, "disk");
    }
    assert_int_equal(usp_queue_size(full), 2);
    usp_queue_free(full);
    usp_queue_free(empty);
}

enum { RACERS = 3, EACH = 1500 };

typedef struct racer {
    usp_queue *queue;
    test_rng rng;
    int64_t first, added; /* a producer's own range of numbers */
    atomic_int *seen;
    atomic_int *taken;
    call call;
} racer;

static int64_t random_timeout(test_rng *rng)
{
    return (int64_t)rng_below(rng, 3) - 1;
}

static usp_status race_to_enqueue(void *argument, usp_error *err)
{
    racer *r = argument;
    usp_status st = USP_OK;
    while (r->added < EACH && (st == USP_OK || st == USP_ETIMEOUT)) {
        int64_t count = 1 + (int64_t)rng_below(&r->rng, rng_below(&r->rng, 40) ? 6 : 400),
                added = 0;
        count = count < EACH - r->added ? count : EACH - r->added;
        st = put_range(r->queue, r->first + r->added, count, random_timeout(&r->rng), &added, err);
        r->added += added;
    }
    return st;
}

static usp_status race_to_dequeue(void *argument, usp_error *err)
{
    racer *r = argument;
    usp_status st = USP_OK;
    while (st == USP_OK || st == USP_ETIMEOUT) {
        usp_tensor batch;
        int64_t count = 1 + (int64_t)rng_below(&r->rng, 12), timeout_ms = random_timeout(&r->rng);
        st = count == 1 ? usp_queue_dequeue(r->queue, timeout_ms, &batch, err)
                        : usp_queue_dequeue_up_to(r->queue, count, timeout_ms, &batch, err);
        for (size_t i = 0; st == USP_OK && i < usp_tensor_count(&batch); i++) {
            atomic_fetch_add(&r->seen[((const int64_t *)batch.data)[i]], 1);
            atomic_fetch_add(r->taken, 1);
        }
        usp_tensor_free(&batch);
    }
    return st;
}

static void race(uint64_t seed)
{
    test_rng rng = { .seed = seed };
    usp_queue_options options =
        number_options(all_kinds[seed % KIND_COUNT], 1 + (int64_t)rng_below(&rng, 8));
    if (options.kind == USP_QUEUE_RANDOM_SHUFFLE)
        options.min_after_dequeue = options.capacity - 1;
    usp_queue *queue = queue_of(options);

    atomic_int seen[RACERS * EACH] = { 0 }, taken = 0;
    racer racers[2 * RACERS];
    for (int i = 0; i < 2 * RACERS; i++) {
        racers[i] = (racer){ .queue = queue,
                             .rng = { .seed = usp_random_key(seed, (uint64_t)i) },
                             .first = (int64_t)i * EACH,
                             .seen = seen,
                             .taken = &taken };
        call_start(&racers[i].call, i < RACERS ? race_to_enqueue : race_to_dequeue, &racers[i]);
    }
    for (int until = (int)rng_below(&rng, EACH); atomic_load(&taken) < until;)
        sleep_us(50);

    uint64_t ending = seed / KIND_COUNT % 3; /* close, both or cancel */
    if (ending <= 1)
        usp_queue_close(queue);
    if (ending >= 1)
        usp_queue_cancel(queue, &(usp_error){ USP_EDATA, "damaged" });

    for (int i = RACERS; i < 2 * RACERS; i++) {
        usp_status st = call_finish(&racers[i].call);
        assert_true((ending <= 1 && st == USP_END) || (ending >= 1 && st == USP_EDATA));
    }
    for (int i = 0; i < RACERS; i++) {
        usp_status st = call_finish(&racers[i].call);
        assert_int_equal(st, racers[i].added == EACH ? USP_OK : USP_ECANCELLED);
        for (int k = 0; k < EACH; k++)
            assert_int_equal(atomic_load(&seen[i * EACH + k]), k < racers[i].added);
    }
    usp_queue_free(queue);
}

static void whatever_went_in_comes_out_once_despite_races(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 48; seed++)
        race(seed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(consumers_are_served_in_arrival_order),
        cmocka_unit_test(a_consumer_that_gives_up_lets_the_next_one_in),
        cmocka_unit_test(producers_are_served_in_order_and_do_not_interleave),
        cmocka_unit_test(a_batch_may_exceed_the_capacity),
        cmocka_unit_test(polling_for_a_large_batch_reaches_waiting_producers),
        cmocka_unit_test(close_completes_waiting_enqueues),
        cmocka_unit_test(close_wakes_every_consumer),
        cmocka_unit_test(cancel_wakes_everyone),
        cmocka_unit_test(whatever_went_in_comes_out_once_despite_races),
    };
    start_watchdog();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
