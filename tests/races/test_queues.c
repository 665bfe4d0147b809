/* Queues of every kind, the block queue, and runners under a coordinator. */
#include <unspool/runner.h>

#include "queues/block_queue.h"
#include "tests/queues/numbers.h"
#include "tests/races/race.h"

enum { ITEMS = 640, MOST_AT_ONCE = 5 };

/* ---- Queues ---- */

typedef struct market {
    usp_queue *queue;
    int producers;
    bool cancels, lends;
    counter finished, accepted[ITEMS], delivered[ITEMS];
} market;

static void end_market(void *shared)
{
    market *m = shared;
    if (m->cancels)
        usp_queue_cancel(m->queue, &race_cause);
    else
        usp_queue_close(m->queue);
}

/* One of the three enqueues, of some of the `left` numbers from `first`. */
static usp_status offer(racer *me, int64_t first, int64_t left, int64_t timeout, int64_t *added)
{
    market *m = me->shared;
    uint64_t how = rng_below(&me->rng, 3);
    if (!how) {
        usp_status st = put(m->queue, first, timeout, &me->err);
        *added = st == USP_OK;
        return st;
    }
    int64_t numbers[ITEMS], count = 1 + (int64_t)rng_below(&me->rng, MOST_AT_ONCE);
    if (count > left || !rng_below(&me->rng, 100))
        count = left; /* perhaps more than a producer copies at once */
    for (int64_t i = 0; i < count; i++)
        numbers[i] = first + i;
    const usp_tensor items = { USP_INT64, 1, { count }, numbers, NULL };
    usp_status st = (how == 1 ? usp_queue_enqueue_many
                              : usp_queue_enqueue_all)(m->queue, &items, timeout, added, &me->err);
    require((st == USP_OK) == (*added == count));
    require(how == 1 || st != USP_ETIMEOUT || !*added);
    return st;
}

static void produce(racer *me)
{
    market *m = me->shared;
    const int64_t share = ITEMS / m->producers, end = (me->number + 1) * share;
    for (int64_t next = end - share, added; next < end;) {
        int64_t timeout = race_step(&me->rng);
        bool was_closed = !rng_below(&me->rng, 8) && usp_queue_is_closed(m->queue);
        usp_status st = offer(me, next, end - next, timeout, &added);
        require(!was_closed || (st == USP_ECANCELLED && !added));
        while (added--)
            count_up(&m->accepted[next++], 1);
        if (st != USP_OK && !timed_out(st, timeout)) {
            require(st == USP_ECANCELLED && race_is_ending());
            return;
        }
    }
    if (count_up(&m->finished, 1) + 1 == m->producers)
        usp_queue_close(m->queue);
}

static usp_status ask(racer *me, usp_queue_amount how, int64_t count, int64_t timeout,
                      usp_tensor *got)
{
    market *m = me->shared;
    if (!m->lends || rng_below(&me->rng, 2))
        return how == USP_QUEUE_ONE ? usp_queue_dequeue(m->queue, timeout, got, &me->err)
               : how == USP_QUEUE_MANY
                   ? usp_queue_dequeue_many(m->queue, count, timeout, got, &me->err)
                   : usp_queue_dequeue_up_to(m->queue, count, timeout, got, &me->err);
    usp_queue_loan *loan;
    usp_status st = usp_queue_borrow(m->queue, how, count, timeout, got, &loan, &me->err);
    bool keep = rng_below(&me->rng, 2);
    race_step(&me->rng);
    usp_queue_settle(m->queue, loan, keep);
    if (!keep)
        usp_tensor_free(got);
    return st;
}

static void consume(racer *me)
{
    market *m = me->shared;
    bool ordered = !m->lends && usp_queue_get_options(m->queue)->kind != USP_QUEUE_RANDOM_SHUFFLE;
    int64_t least[MOST_THREADS] = { 0 }; /* that may still come, by producer */
    for (;;) {
        usp_queue_amount how = (usp_queue_amount)rng_below(&me->rng, 3);
        int64_t count = 1 + (int64_t)rng_below(&me->rng, MOST_AT_ONCE);
        int64_t timeout = race_step(&me->rng);
        usp_tensor got;
        usp_status st = ask(me, how, count, timeout, &got);
        if (timed_out(st, timeout))
            continue;
        if (st != USP_OK) {
            require(st == USP_END || (m->cancels && st == race_cause.status));
            require(st != USP_END || !m->cancels || count_of(&m->finished) == m->producers);
            if (how != USP_QUEUE_MANY) /* which leaves a remainder */
                return;
        }
        for (size_t i = 0; got.data && i < usp_tensor_count(&got); i++) {
            int64_t item = ((const int64_t *)got.data)[i];
            require(item >= 0 && item < ITEMS);
            int64_t *from = &least[item / (ITEMS / m->producers)];
            require(!ordered || item >= *from);
            *from = item + 1;
            count_up(&m->delivered[item], 1);
        }
        require(!got.data || how != USP_QUEUE_MANY || got.shape[0] == count);
        usp_tensor_free(&got);
    }
}

static void market_round(test_rng *rng, int threads)
{
    static const int64_t capacities[] = { 0, 1, 2, 7, 64 };
    usp_queue_options options =
        number_options(all_kinds[rng_below(rng, KIND_COUNT)], capacities[rng_below(rng, 5)]);
    if (options.kind == USP_QUEUE_RANDOM_SHUFFLE)
        options.min_after_dequeue = options.capacity / 2;
    uint64_t alone = rng_below(rng, 4);
    market m = { .queue = queue_of(options), .producers = alone == 0 ? 1 : threads };
    m.cancels = rng_below(rng, 2);
    m.lends = rng_below(rng, 2);
    race_end_at((int64_t)rng_below(rng, ITEMS), end_market, &m);
    race_add(m.producers, produce, &m);
    race_add(alone == 1 ? 1 : threads, consume, &m);
    race_run();

    for (int i = 0; i < ITEMS; i++) {
        require(m.delivered[i] == m.accepted[i]);
        require(race_is_ending() || m.accepted[i] == (i < ITEMS / m.producers * m.producers));
    }
    usp_queue_free(m.queue);
}

static void what_a_queue_accepts_comes_out_once(void **state)
{
    (void)state;
    race_rounds(market_round);
}

/* ---- The block queue ---- */

enum { BLOCKS = 200 };
typedef enum ending { CLOSE, CANCEL, FAIL } ending;

typedef struct mill {
    usp_block_queue *queue;
    uint64_t capacity;
    ending ending;
    uint64_t first_bad; /* with FAIL, this number and each third after it fail */
    counter reserved, asked, taken, made, freed;
} mill;

typedef struct block {
    mill *mill;
    uint64_t number;
} block;

static void free_block(void *item)
{
    count_up(&((block *)item)->mill->freed, 1);
    free(item);
}

static void end_mill(void *shared)
{
    mill *m = shared;
    if (m->ending == CANCEL)
        usp_block_queue_cancel(m->queue, &race_cause);
    else if (m->ending == CLOSE)
        usp_block_queue_close(m->queue);
}

static void make_blocks(racer *me)
{
    mill *m = me->shared;
    for (;;) {
        uint64_t number;
        int64_t timeout = race_step(&me->rng);
        usp_status st = usp_block_queue_reserve(m->queue, timeout, &number, &me->err);
        if (timed_out(st, timeout))
            continue;
        if (st != USP_OK) {
            require(st == USP_ECANCELLED);
            return;
        }
        count_up(&m->reserved, 1);
        require(number < (uint64_t)count_of(&m->asked) + m->capacity);
        race_step(&me->rng);
        if (m->ending == FAIL && number >= m->first_bad && (number - m->first_bad) % 3 == 0) {
            usp_block_queue_fail(m->queue, number, &race_cause);
            continue;
        }
        block *b = malloc(sizeof *b);
        require(b);
        *b = (block){ m, number };
        count_up(&m->made, 1);
        require(usp_block_queue_put(m->queue, number, b, &me->err) == USP_OK);
    }
}

static void take_blocks(racer *me)
{
    mill *m = me->shared;
    for (count_up(&m->asked, 1);;) {
        void *item;
        int64_t timeout = race_step(&me->rng);
        usp_status st = usp_block_queue_take(m->queue, timeout, &item, &me->err);
        if (timed_out(st, timeout))
            continue;
        if (st != USP_OK) {
            require(st == (m->ending == CLOSE ? USP_END : race_cause.status));
            require(usp_block_queue_take(m->queue, 0, &item, NULL) == st);
            return;
        }
        require(((block *)item)->number == (uint64_t)count_up(&m->taken, 1));
        free_block(item);
        count_up(&m->asked, 1);
    }
}

static void mill_round(test_rng *rng, int threads)
{
    mill m = { .capacity = 1 + rng_below(rng, 2 * (uint64_t)threads) };
    m.ending = (ending)rng_below(rng, 3);
    m.first_bad = rng_below(rng, BLOCKS);
    assert_ok(usp_block_queue_new(m.capacity, free_block, &m.queue, &test_err));
    race_end_at((int64_t)rng_below(rng, 3 * (uint64_t)BLOCKS), end_mill, &m);
    race_add(threads, make_blocks, &m);
    race_add(1, take_blocks, &m);
    race_run();

    require(m.ending != CLOSE || m.taken == m.reserved);
    require(m.ending != FAIL || (uint64_t)m.taken == m.first_bad);
    usp_block_queue_free(m.queue);
    require(m.freed == m.made);
}

static void blocks_come_in_order_up_to_the_end(void **state)
{
    (void)state;
    race_rounds(mill_round);
}

/* ---- Two runners in a chain ---- */

enum { LINKS = 200, WATCHERS = 3 };

typedef struct chain {
    usp_coordinator *coordinator;
    usp_queue *first, *second;
    const usp_error *cause; /* of the stop; NULL for a clean one */
    bool step_fails;        /* a step brings the stop about, not a request */
    test_rng rngs[2][MOST_THREADS];
    counter next, hooks, entered[LINKS], left[LINKS], dropped;
    usp_status consumer_got, watchers_got[WATCHERS];
} chain;

static void end_chain(void *shared)
{
    chain *c = shared;
    if (!c->step_fails)
        usp_coordinator_request_stop(c->coordinator, c->cause);
}

static usp_status put_in_time(usp_queue *queue, int64_t item, test_rng *rng, usp_error *err)
{
    for (;;) {
        int64_t timeout = race_step(rng);
        usp_status st = put(queue, item, timeout, err);
        if (!timed_out(st, timeout))
            return st;
    }
}

static usp_status make_link(void *context, size_t thread, usp_error *err)
{
    chain *c = context;
    int64_t item = count_up(&c->next, 1);
    if (item >= LINKS)
        return USP_END;
    usp_status st = put_in_time(c->first, item, &c->rngs[0][thread], err);
    count_up(&c->entered[item], st == USP_OK);
    return st;
}

static usp_status pass_link(void *context, size_t thread, usp_error *err)
{
    chain *c = context;
    if (c->step_fails && race_is_ending()) {
        *err = race_cause;
        return err->status;
    }
    int64_t item = 0, timeout = race_step(&c->rngs[1][thread]);
    usp_status st = get(c->first, timeout, &item, err);
    if (st != USP_OK)
        return timed_out(st, timeout) ? USP_OK : st;
    st = put_in_time(c->second, item, &c->rngs[1][thread], err);
    count_up(&c->left[item], st != USP_OK);
    count_up(&c->dropped, st != USP_OK);
    return st;
}

static void take_links(racer *me)
{
    chain *c = me->shared;
    for (;;) {
        int64_t item = 0, timeout = race_step(&me->rng);
        usp_status st = get(c->second, timeout, &item, &me->err);
        if (st == USP_OK) {
            count_up(&c->left[item], 1);
        } else if (!timed_out(st, timeout)) {
            c->consumer_got = st;
            return;
        }
    }
}

static void count_hook(void *context, const usp_error *cause)
{
    chain *c = context;
    require(cause ? c->cause && strcmp(cause->message, race_cause.message) == 0 : !c->cause);
    count_up(&c->hooks, 1);
}

static void watch(racer *me)
{
    chain *c = me->shared;
    int64_t timeout = race_step(&me->rng);
    require(usp_coordinator_on_stop(c->coordinator, count_hook, c, &me->err) == USP_OK);
    usp_status st;
    while (timed_out(st = usp_coordinator_join(c->coordinator, timeout, &me->err), timeout))
        timeout = race_step(&me->rng);
    c->watchers_got[me->number] = st;
}

static void chain_round(test_rng *rng, int threads)
{
    chain c = { .first = number_queue(all_kinds[rng_below(rng, KIND_COUNT)], 3) };
    c.second = number_queue(USP_QUEUE_FIFO, 1 + (int64_t)rng_below(rng, 8));
    c.cause = rng_below(rng, 3) ? &race_cause : NULL;
    c.step_fails = c.cause && rng_below(rng, 2);
    for (uint64_t i = 0; i < 2 * (uint64_t)MOST_THREADS; i++)
        c.rngs[i % 2][i / 2] = race_rng(1 + i);
    assert_ok(usp_coordinator_new(&c.coordinator, &test_err));
    race_end_at((int64_t)rng_below(rng, 6 * (uint64_t)LINKS), end_chain, &c);
    assert_ok(
        usp_runner_feed_queue(c.coordinator, c.first, (size_t)threads, make_link, &c, &test_err));
    assert_ok(
        usp_runner_feed_queue(c.coordinator, c.second, (size_t)threads, pass_link, &c, &test_err));
    race_add(1, take_links, &c);
    race_add(WATCHERS, watch, &c);
    race_run();

    usp_status result = usp_coordinator_join(c.coordinator, USP_FOREVER, &test_err);
    bool stopped = usp_coordinator_should_stop(c.coordinator);
    require(result == (stopped && c.cause ? race_cause.status : USP_OK));
    require(c.hooks == (stopped ? WATCHERS : 0));
    /* The end is reported only if everything came through. */
    bool whole = c.consumer_got == USP_END;
    require(whole || (stopped && c.consumer_got == (c.cause ? result : USP_ECANCELLED)));
    require(!whole || (!c.dropped && !usp_queue_size(c.first)));
    for (int i = 0; i < WATCHERS; i++)
        require(whole || c.watchers_got[i] == result);
    for (int64_t item = 0; get(c.first, 0, &item, NULL) == USP_OK;)
        c.left[item]++;
    for (int i = 0; i < LINKS; i++)
        require(c.left[i] == c.entered[i] && (c.entered[i] || !whole));

    c.cause = stopped ? c.cause : NULL;
    usp_coordinator_free(c.coordinator);
    require(c.hooks == WATCHERS);
    usp_queue_free(c.first);
    usp_queue_free(c.second);
}

static void a_chain_of_runners_ends_whole_or_with_the_cause(void **state)
{
    (void)state;
    race_rounds(chain_round);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_a_queue_accepts_comes_out_once),
        cmocka_unit_test(blocks_come_in_order_up_to_the_end),
        cmocka_unit_test(a_chain_of_runners_ends_whole_or_with_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
