
#include "queues/block_queue.h"
#include "tests/queues/threads.h"

/* Item n is &discards[n], which counts how often it was discarded. */
enum { MOST = 2000 };
static int discards[MOST];

static void discard(void *item)
{
    ++*(int *)item;
}

static usp_block_queue *reserved_queue(size_t capacity, uint64_t reserved)
{
    usp_block_queue *queue = NULL;
    memset(discards, 0, sizeof discards);
    assert_ok(usp_block_queue_new(capacity, discard, &queue, &test_err));
    for (uint64_t i = 0, number = 0; i < reserved; i++) {
        assert_ok(usp_block_queue_reserve(queue, 0, &number, &test_err));
        assert_int_equal(number, i);
    }
    return queue;
}

static usp_status put(usp_block_queue *queue, uint64_t number)
{
    return usp_block_queue_put(queue, number, &discards[number], &test_err);
}

static void expect_item(usp_block_queue *queue, uint64_t number)
{
    void *item = NULL;
    assert_ok(usp_block_queue_take(queue, 0, &item, &test_err));
    assert_ptr_equal(item, &discards[number]);
}

static usp_status take(void *queue, usp_error *err)
{
    void *item = NULL;
    return usp_block_queue_take(queue, USP_FOREVER, &item, err);
}

static usp_status reserve(void *queue, usp_error *err)
{
    uint64_t number = 0;
    return usp_block_queue_reserve(queue, USP_FOREVER, &number, err);
}

static void items_leave_by_number_and_only_a_take_makes_room(void **state)
{
    (void)state;
    usp_block_queue *queue = reserved_queue(3, 3);
    void *item = NULL;
    uint64_t number = 0;
    assert_ok(put(queue, 2));
    assert_ok(put(queue, 1));
    assert_fails(usp_block_queue_take(queue, 2, &item, &test_err), USP_ETIMEOUT, "timed out");
    assert_ok(put(queue, 0));
    assert_fails(usp_block_queue_reserve(queue, 2, &number, &test_err), USP_ETIMEOUT, "room");
    expect_item(queue, 0);
    assert_ok(usp_block_queue_reserve(queue, 0, &number, &test_err));
    assert_int_equal(number, 3);
    assert_ok(put(queue, 3));
    expect_item(queue, 1);
    usp_block_queue_free(queue);
    assert_memory_equal(discards, ((int[]){ 0, 0, 1, 1, 0 }), 5 * sizeof(int));
}

static void misuse_is_an_error(void **state)
{
    (void)state;
    usp_block_queue *queue = NULL;
    assert_fails(usp_block_queue_new(0, NULL, &queue, &test_err), USP_EINVAL, "capacity 0");
    assert_fails(usp_block_queue_new(SIZE_MAX, NULL, &queue, &test_err), USP_EINVAL, "capacity");
    queue = reserved_queue(2, 2);
    assert_fails(put(queue, 2), USP_EINVAL, "number 2 is not reserved");
    assert_fails(usp_block_queue_put(queue, 0, NULL, &test_err), USP_EINVAL, "no item");
    assert_ok(put(queue, 0));
    assert_fails(put(queue, 0), USP_EINVAL, "already filled");
    expect_item(queue, 0);
    assert_fails(put(queue, 0), USP_EINVAL, "number 0");
    usp_block_queue_free(queue);
    usp_block_queue_free(NULL);
}

static void close_delivers_what_was_reserved(void **state)
{
    (void)state;
    usp_block_queue *queue = reserved_queue(2, 2);
    call producer, consumer;
    call_start_blocked(&producer, reserve, queue);
    usp_block_queue_close(queue);
    assert_fails(call_finish(&producer), USP_ECANCELLED, "closed");
    call_start_blocked(&consumer, take, queue);
    assert_ok(put(queue, 1));
    assert_ok(put(queue, 0));
    assert_ok(call_finish(&consumer));
    expect_item(queue, 1);
    for (int i = 0; i < 2; i++)
        assert_fails(take(queue, &test_err), USP_END, "");
    usp_block_queue_free(queue);
}

static void the_lowest_failure_comes_after_the_items_before_it(void **state)
{
    (void)state;
    static const usp_status statuses[] = { USP_EDATA, USP_END };
    for (int i = 0; i < 2; i++) {
        usp_block_queue *queue = reserved_queue(8, 5);
        usp_block_queue_fail(queue, 3, &(usp_error){ USP_EIO, "three" });
        usp_block_queue_fail(queue, 1, &(usp_error){ statuses[i], "one" });
        usp_block_queue_fail(queue, 4, &(usp_error){ USP_EIO, "four" });
        usp_block_queue_close(queue);
        assert_fails(reserve(queue, &test_err), USP_ECANCELLED, "");
        assert_ok(put(queue, 2));
        assert_ok(put(queue, 0));
        expect_item(queue, 0);
        for (int again = 0; again < 2; again++)
            assert_fails(take(queue, &test_err), statuses[i], "one");
        usp_block_queue_free(queue);
        assert_int_equal(discards[2], 1);
    }
}

static void cancel_ends_every_wait_now(void **state)
{
    (void)state;
    usp_block_queue *queue = reserved_queue(2, 2);
    call producer, consumer;
    assert_ok(put(queue, 1));
    call_start_blocked(&producer, reserve, queue);
    call_start_blocked(&consumer, take, queue);
    usp_block_queue_cancel(queue, &(usp_error){ USP_EIO, "disk" });
    usp_block_queue_cancel(queue, NULL);
    assert_fails(call_finish(&producer), USP_ECANCELLED, "");
    assert_fails(call_finish(&consumer), USP_EIO, "disk");
    assert_ok(put(queue, 0));
    assert_fails(take(queue, &test_err), USP_EIO, "disk");
    usp_block_queue_free(queue);
    assert_true(discards[0] == 1 && discards[1] == 1);

    queue = reserved_queue(2, 0);
    usp_block_queue_close(queue);
    usp_block_queue_cancel(queue, NULL);
    assert_fails(take(queue, &test_err), USP_ECANCELLED, "cancelled");
    usp_block_queue_free(queue);
}

typedef struct workshop {
    usp_block_queue *queue;
    uint64_t end;
    atomic_int made;
} workshop;

static usp_status work(void *argument, usp_error *err)
{
    workshop *w = argument;
    usp_status st = USP_OK;
    for (int64_t turn = 0; st == USP_OK || st == USP_ETIMEOUT; turn++) {
        uint64_t number = 0;
        st = usp_block_queue_reserve(w->queue, turn % 3 - 1, &number, err);
        if (st != USP_OK)
            continue;
        if (!usp_random_below(w->end, number, 20))
            sleep_us(100);
        if (number >= w->end) {
            usp_block_queue_fail(w->queue, number,
                                 &(usp_error){ number == w->end ? USP_EDATA : USP_EIO, "" });
        } else {
            st = usp_block_queue_put(w->queue, number, &discards[number], err);
            atomic_fetch_add(&w->made, st == USP_OK);
        }
    }
    return st;
}

static void racing_producers_keep_the_order_and_every_item_has_one_owner(void **state)
{
    (void)state;
    test_rng rng = { .seed = 6 };
    for (size_t round = 0; round < 24; round++) {
        workshop w = { .queue = reserved_queue(1 + round % 5, 0),
                       .end = rng_below(&rng, MOST / 4) };
        uint64_t cancel_at = round % 2 ? rng_below(&rng, w.end + 1) : UINT64_MAX, taken = 0;
        call workers[4];
        for (int i = 0; i < 4; i++)
            call_start(&workers[i], work, &w);

        usp_status st = USP_OK;
        while (taken != cancel_at && (st == USP_OK || st == USP_ETIMEOUT)) {
            void *item = NULL;
            st = usp_block_queue_take(w.queue, (int64_t)rng_below(&rng, 3) - 1, &item, &test_err);
            if (st == USP_OK)
                assert_ptr_equal(item, &discards[taken++]);
        }
        if (taken == cancel_at)
            usp_block_queue_cancel(w.queue, NULL);
        else
            assert_true(st == USP_EDATA && taken == w.end);
        for (int i = 0; i < 4; i++)
            assert_fails(call_finish(&workers[i]), USP_ECANCELLED, "");

        usp_block_queue_free(w.queue);
        for (uint64_t n = 0; n < MOST; n++)
            assert_int_equal(discards[n], n >= taken && n < (uint64_t)atomic_load(&w.made));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_leave_by_number_and_only_a_take_makes_room),
        cmocka_unit_test(misuse_is_an_error),
        cmocka_unit_test(close_delivers_what_was_reserved),
        cmocka_unit_test(the_lowest_failure_comes_after_the_items_before_it),
        cmocka_unit_test(cancel_ends_every_wait_now),
        cmocka_unit_test(racing_producers_keep_the_order_and_every_item_has_one_owner),
    };
    start_watchdog();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
