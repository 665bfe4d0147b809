/* A session's runs, waiting on queue ops and on a saver, looping and sharing its pool, against
 * timeouts, a queue's close and the session's own. */
#include <unspool/control.h>
#include <unspool/input_ops.h>

#include "tests/queues/numbers.h"
#include "tests/races/race.h"

enum { ITEMS = 128, SIDE = 192, CLOSERS = 2 };

typedef struct shop {
    usp_graph *graph;
    usp_session *session;
    usp_value *item, *divisor, *turns; /* placeholders */
    usp_value *enqueue, *close, *taken, *counted, *product;
    int threads;
    bool closes_session;
    counter finished, accepted[ITEMS], delivered[ITEMS];
} shop;

static void below_limit(void *context, usp_list in, usp_value **out)
{
    *out = usp_less(in.items[0], ((shop *)context)->turns);
}

static void add_one(void *context, usp_list in, usp_value **out)
{
    *out = usp_add(in.items[0], usp_scalar(((shop *)context)->graph, USP_INT64, 1));
}

static void open_session(shop *s)
{
    assert_ok(usp_session_new(s->graph, &s->session, &test_err));
    assert_ok(usp_session_set_threads(s->session, s->threads, &test_err));
}

static void new_shop(shop *s, int threads)
{
    *s = (shop){ .threads = threads };
    assert_ok(usp_graph_new(&s->graph, &test_err));
    s->item = usp_placeholder(s->graph, "item", USP_INT64, (usp_shape){ 0 });
    s->divisor = usp_placeholder(s->graph, "divisor", USP_INT64, (usp_shape){ 0 });
    s->turns = usp_placeholder(s->graph, "turns", USP_INT64, (usp_shape){ 0 });
    usp_while_loop(below_limit, add_one, s, USP_LIST(usp_scalar(s->graph, USP_INT64, 0)),
                   &s->counted);
    open_session(s);
}

static void free_shop(shop *s)
{
    usp_session_free(s->session);
    usp_graph_free(s->graph);
}

/* Runs one fetch, or a target if there is no `result`, with a number for each placeholder. */
static usp_status run_one(racer *me, usp_value *value, int64_t item, int64_t divisor, int64_t turns,
                          int64_t timeout, usp_tensor *result)
{
    shop *s = me->shared;
    const usp_tensor given[] = { { .dtype = USP_INT64, .data = &item },
                                 { .dtype = USP_INT64, .data = &divisor },
                                 { .dtype = USP_INT64, .data = &turns } };
    const usp_feed feeds[] = { { s->item, &given[0] },
                               { s->divisor, &given[1] },
                               { s->turns, &given[2] } };
    usp_run run = { .feeds = feeds, .feed_count = 3 };
    *(result ? &run.fetches : &run.targets) = (usp_list){ &value, 1 };
    return usp_session_run(s->session, &run, timeout, result, &me->err);
}

static void end_shop(void *shared)
{
    shop *s = shared;
    if (s->closes_session)
        usp_session_close(s->session);
    else
        require(run_one(&(racer){ .shared = s }, s->close, 0, 0, 0, 0, NULL) == USP_OK);
}

static bool was_closed(const shop *s, usp_status st)
{
    return st == USP_ECANCELLED && s->closes_session && race_is_ending();
}

/* Each run takes input and then loops, which may time out, and divides, which may fail. Either
 * must give the input back. */
static void take_all(racer *me)
{
    shop *s = me->shared;
    usp_tensor got = { 0 };
    for (usp_status st = USP_OK; st != USP_END && !was_closed(s, st);) {
        int64_t divisor = rng_below(&me->rng, 4) != 0, timeout = race_step(&me->rng);
        int64_t turns = timeout > 0 && !rng_below(&me->rng, 16) ? INT64_MAX : 3;
        st = run_one(me, s->taken, 0, divisor, turns, timeout, &got);
        require(st == USP_OK || st == USP_END || was_closed(s, st) || timed_out(st, timeout) ||
                (st == USP_EINVAL && !divisor));
        for (size_t i = 0; st == USP_OK && i < usp_tensor_count(&got); i++) {
            int64_t item = ((const int64_t *)got.data)[i] - turns;
            require(item >= -1 && item < ITEMS);
            if (item >= 0) /* not a batch's padding */
                count_up(&s->delivered[item], 1);
        }
    }
    usp_tensor_free(&got);
}

static void set_input(shop *s, usp_value *input)
{
    s->taken = usp_div(usp_add(input, s->counted), s->divisor);
}

/* ---- Queue ops ---- */

static void enqueue_share(racer *me)
{
    shop *s = me->shared;
    for (int64_t item = me->number; item < ITEMS;) {
        int64_t timeout = race_step(&me->rng);
        usp_status st = run_one(me, s->enqueue, item, 0, 0, timeout, NULL);
        if (timed_out(st, timeout))
            continue;
        if (st != USP_OK) {
            require(st == USP_ECANCELLED && race_is_ending());
            return;
        }
        count_up(&s->accepted[item], 1);
        item += s->threads;
    }
    if (count_up(&s->finished, 1) + 1 == s->threads) {
        usp_status st = run_one(me, s->close, 0, 0, 0, 0, NULL);
        require(st == USP_OK || was_closed(s, st));
    }
}

static void queue_round(test_rng *rng, int threads)
{
    enum { AT_ONCE = 2 };
    shop s;
    new_shop(&s, threads);
    s.closes_session = rng_below(rng, 2);
    usp_queue_options options = number_options(all_kinds[rng_below(rng, KIND_COUNT)], 1);
    options.capacity += (int64_t)rng_below(rng, 4);
    usp_value *queue = usp_graph_queue(s.graph, &options);
    s.enqueue = usp_enqueue(queue, USP_LIST(s.item));
    s.close = usp_close_queue(queue, rng_below(rng, 2));
    set_input(&s, rng_below(rng, 2) ? usp_dequeue(queue) : usp_dequeue_up_to(queue, AT_ONCE));
    race_end_at((int64_t)rng_below(rng, 4 * (uint64_t)ITEMS), end_shop, &s);
    race_add(threads, enqueue_share, &s);
    race_add(threads, take_all, &s);
    race_run();

    /* The queue ends with its session, and with it what was stored or given back. */
    int64_t lost = 0;
    for (int i = 0; i < ITEMS; i++) {
        require(s.delivered[i] <= s.accepted[i] && (race_is_ending() || s.accepted[i] == 1));
        lost += s.accepted[i] - s.delivered[i];
    }
    require(!lost || (s.closes_session && race_is_ending()));
    free_shop(&s);
}

static void runs_that_fail_or_time_out_lose_no_item(void **state)
{
    (void)state;
    race_rounds(queue_round);
}

/* ---- A saver, which outlasts the session ---- */

static void insert_all(racer *me)
{
    usp_saver *saver = me->shared;
    for (int64_t item = 0; item < ITEMS; item++) {
        const usp_tensor steps = { USP_INT64, 1, { 1 }, &item, NULL };
        race_step(&me->rng);
        require(usp_saver_insert(saver, &(usp_sequence){ .key = "", .sequences = &steps }, 0,
                                 &me->err) == USP_OK);
    }
    usp_saver_close(saver);
}

static void saver_round(test_rng *rng, int threads)
{
    static const int64_t padding = -1;
    static const usp_field x = { .name = "x", .dtype = USP_INT64, .fill = &padding };
    const usp_saver_options options = { .size = sizeof options,
                                        .batch_size = 3,
                                        .num_unroll = 1,
                                        .sequences = &x,
                                        .sequence_count = 1 };
    shop s;
    usp_saver *saver = NULL;
    new_shop(&s, threads);
    s.closes_session = true;
    assert_ok(usp_saver_new(&options, &saver, &test_err));
    set_input(&s, usp_sequences_of(usp_saver_batch(s.graph, saver), "x"));
    race_end_at((int64_t)rng_below(rng, 2 * (uint64_t)ITEMS), end_shop, &s);
    race_add(1, insert_all, saver);
    race_add(threads, take_all, &s);
    race_run();

    usp_session_free(s.session);
    open_session(&s);
    race_end_at(-1, NULL, NULL);
    race_add(1, take_all, &s);
    race_run();
    for (int i = 0; i < ITEMS; i++)
        require(s.delivered[i] == 1);
    free_shop(&s);
    usp_saver_free(saver);
}

static void the_next_session_goes_on_where_a_closed_one_stopped(void **state)
{
    (void)state;
    race_rounds(saver_round);
}

/* ---- Loops without end, the pool, and runners ---- */

static void multiply(racer *me)
{
    shop *s = me->shared;
    usp_tensor got = { 0 };
    for (;;) {
        int64_t item = (int64_t)rng_below(&me->rng, 10);
        usp_status st = run_one(me, s->product, item, 0, 0, race_step(&me->rng), &got);
        if (was_closed(s, st))
            break;
        require(st == USP_OK);
        for (size_t i = 0; i < (size_t)SIDE * SIDE; i += 31)
            require(((const float *)got.data)[i] == (float)(SIDE * item * item));
        st = usp_session_set_threads(s->session, 1 + (int)rng_below(&me->rng, (uint64_t)s->threads),
                                     &me->err);
        require(st == USP_OK || st == USP_ESTATE);
    }
    usp_tensor_free(&got);
}

static void loop_for_ever(racer *me)
{
    shop *s = me->shared;
    usp_tensor got = { 0 };
    usp_status st;
    int64_t timeout;
    do {
        timeout = race_step(&me->rng) == USP_FOREVER ? USP_FOREVER : 1;
        st = run_one(me, s->counted, 0, 0, INT64_MAX, timeout, &got);
    } while (timed_out(st, timeout));
    require(was_closed(s, st) && !got.data);
    usp_session_close(s->session); /* beside the close that is waiting for this run */
}

static void pool_round(test_rng *rng, int threads)
{
    shop s;
    new_shop(&s, threads);
    s.closes_session = true;
    const usp_tensor sizes = { USP_INT64, 1, { 2 }, (int64_t[]){ SIDE, SIDE }, NULL };
    usp_value *square = usp_fill(usp_constant(s.graph, &sizes), usp_cast(s.item, USP_FLOAT32));
    s.product = usp_matmul(square, square);
    race_end_at((int64_t)rng_below(rng, 10), end_shop, &s);

    usp_coordinator *coordinator = NULL;
    assert_ok(usp_coordinator_new(&coordinator, &test_err));
    bool has_runner = rng_below(rng, 2);
    if (has_runner) {
        const usp_queue_options options = number_options(USP_QUEUE_FIFO, 2);
        usp_value *enqueue = usp_enqueue(usp_graph_queue(s.graph, &options),
                                         USP_LIST(usp_scalar(s.graph, USP_INT64, 1)));
        assert_ok(usp_runner_repeat_enqueues(coordinator, s.session, USP_LIST(enqueue),
                                             (size_t)threads, &test_err));
    }
    race_add(threads < 4 ? threads : 4, multiply, &s);
    race_add((int)rng_below(rng, CLOSERS + 1), loop_for_ever, &s);
    race_run();
    require(usp_coordinator_join(coordinator, USP_FOREVER, &test_err) ==
            (has_runner ? USP_ECANCELLED : USP_OK));
    usp_coordinator_free(coordinator);
    free_shop(&s);
}

static void a_close_ends_loops_products_and_runners(void **state)
{
    (void)state;
    race_rounds(pool_round);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_that_fail_or_time_out_lose_no_item),
        cmocka_unit_test(the_next_session_goes_on_where_a_closed_one_stopped),
        cmocka_unit_test(a_close_ends_loops_products_and_runners),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
