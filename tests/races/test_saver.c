/* The state saver: inserts of both kinds, and batches taken by one thread or by many. */
#include <unspool/saver.h>

#include "tests/races/race.h"

/* A step's value is its place in `steps` plus 1, so padding is 0. */
enum { SEQUENCES = 192, LONGEST = 8, STEPS = SEQUENCES * LONGEST, MOST_IN_A_BLOCK = 3, ROWS = 5 };

typedef struct school {
    usp_saver *saver;
    int producers;
    bool cancels, has_state;
    int32_t steps[STEPS + USP_BLOCK_SLACK];
    usp_span spans[SEQUENCES];
    counter finished, ends, accepted[SEQUENCES], delivered[STEPS];
    counter held[SEQUENCES]; /* by a block's first sequence: taken, less released */
    usp_batch *kept[MOST_THREADS];
} school;

static void end_school(void *shared)
{
    school *s = shared;
    if (s->cancels)
        usp_saver_cancel(s->saver, &race_cause);
    else
        usp_saver_close(s->saver);
}

static void release_block(void *held)
{
    count_up(held, -1);
}

static usp_status insert_some(racer *me, int first, int count, int64_t timeout)
{
    school *s = me->shared;
    const usp_span *span = &s->spans[first];
    if (count == 1) {
        const usp_tensor steps = { USP_INT32, 1, { span->length }, s->steps + span->start, NULL };
        const usp_sequence sequence = { .key = "one", .sequences = &steps };
        return usp_saver_insert(s->saver, &sequence, timeout, &me->err);
    }
    const usp_block block = { .steps = (const void *[]){ s->steps },
                              .spans = span,
                              .count = (size_t)count,
                              .release = release_block,
                              .owner = &s->held[first] };
    usp_status st = usp_saver_insert_block(s->saver, &block, timeout, &me->err);
    count_up(&s->held[first], st == USP_OK);
    return st;
}

static void insert(racer *me)
{
    school *s = me->shared;
    const int share = SEQUENCES / s->producers, end = (me->number + 1) * share;
    for (int next = end - share; next < end;) {
        int count = 1 + (int)rng_below(&me->rng, MOST_IN_A_BLOCK);
        count = count < end - next ? count : end - next;
        int64_t timeout = race_step(&me->rng);
        usp_status st = insert_some(me, next, count, timeout);
        if (timed_out(st, timeout))
            continue;
        if (st != USP_OK) {
            require(st == USP_ECANCELLED && race_is_ending());
            return;
        }
        while (count--)
            count_up(&s->accepted[next++], 1);
    }
    if (count_up(&s->finished, 1) + 1 == s->producers)
        usp_saver_close(s->saver);
}

/* The state of a row is the last step that it had. */
static void read_batch(racer *me, usp_batch *batch)
{
    school *s = me->shared;
    const int32_t *all = usp_batch_sequences(batch, "x")->data, *length = usp_batch_length(batch);
    const int64_t rows = usp_batch_size(batch), unroll = usp_batch_num_unroll(batch);
    int32_t last[ROWS] = { 0 };
    for (int64_t row = 0; row < rows; row++) {
        const int32_t *x = all + row * unroll;
        for (int32_t t = 0; t < length[row]; t++) {
            require(x[t] >= 1 && x[t] <= STEPS);
            require(!t || x[t] == x[t - 1] + 1 || x[t] % LONGEST == 1);
            count_up(&s->delivered[x[t] - 1], 1);
            last[row] = x[t];
        }
        if (s->has_state && length[row])
            require(((const int32_t *)usp_batch_state(batch, "h")->data)[row] ==
                    (x[0] % LONGEST == 1 ? 0 : x[0] - 1));
    }
    const usp_string *keys;
    require(usp_batch_key(batch, &keys, &me->err) == USP_OK);
    if (!s->has_state)
        return;
    race_step(&me->rng);
    const usp_tensor state = { USP_INT32, 1, { rows }, last, NULL };
    usp_status st = usp_batch_save_state(batch, "h", &state, &me->err);
    require(st == USP_OK || (st == USP_ECANCELLED && s->cancels && race_is_ending()));
}

static void take_batches(racer *me)
{
    school *s = me->shared;
    for (;;) {
        usp_batch *batch;
        int64_t timeout = race_step(&me->rng);
        usp_status st = usp_saver_next(s->saver, timeout, &batch, &me->err);
        if (timed_out(st, timeout))
            continue;
        if (st != USP_OK) {
            require(st == USP_END || (s->cancels && st == race_cause.status));
            require(st != USP_END || !s->cancels || count_of(&s->finished) == s->producers);
            count_up(&s->ends, st == USP_END);
            return;
        }
        read_batch(me, batch);
        usp_batch_release(s->kept[me->number]);
        s->kept[me->number] = batch;
    }
}

static void release_kept(racer *me)
{
    usp_batch_release(((school *)me->shared)->kept[me->number]);
}

static void free_saver(racer *me)
{
    usp_saver_free(((school *)me->shared)->saver);
}

static void school_round(test_rng *rng, int threads)
{
    static const usp_field x = { .name = "x", .dtype = USP_INT32 };
    static const usp_field h = { .name = "h", .dtype = USP_INT32 };
    static const int64_t capacities[] = { 0, 1, 2, 9 };
    school s = { .producers = rng_below(rng, 4) ? threads : 1 };
    s.cancels = rng_below(rng, 2);
    s.has_state = rng_below(rng, 2);
    for (int i = 0; i < STEPS; i++)
        s.steps[i] = i + 1;
    for (uint32_t i = 0; i < SEQUENCES; i++)
        s.spans[i] = (usp_span){ i * LONGEST, 1 + (uint32_t)rng_below(rng, LONGEST), i };
    usp_saver_options options = { .size = sizeof options,
                                  .sequences = &x,
                                  .sequence_count = 1,
                                  .states = &h,
                                  .state_count = s.has_state,
                                  .key_prefixes = (const char *[]){ "block:" },
                                  .key_prefix_count = 1 };
    options.batch_size = 1 + (int64_t)rng_below(rng, ROWS);
    options.num_unroll = 1 + (int64_t)rng_below(rng, LONGEST);
    options.capacity = capacities[rng_below(rng, 4)];
    options.pack = rng_below(rng, 2);
    assert_ok(usp_saver_new(&options, &s.saver, &test_err));
    int consumers = s.has_state ? 1 : threads;
    race_end_at((int64_t)rng_below(rng, 2 * (uint64_t)SEQUENCES), end_school, &s);
    race_add(s.producers, insert, &s);
    race_add(consumers, take_batches, &s);
    race_run();
    race_add(consumers, release_kept, &s);
    race_add(1, free_saver, &s);
    race_run();

    /* After a cancel, what was delivered of each sequence is its beginning. */
    for (size_t i = 0; i < SEQUENCES; i++) {
        require(!s.held[i] && (race_is_ending() || s.accepted[i] == 1));
        for (uint32_t t = 0; t < LONGEST; t++) {
            const counter *times = &s.delivered[i * LONGEST + t];
            int64_t due = t < s.spans[i].length ? s.accepted[i] : 0;
            require(s.ends ? *times == due : *times <= due && (!t || *times <= times[-1]));
        }
    }
}

static void each_accepted_step_is_delivered_once(void **state)
{
    (void)state;
    race_rounds(school_round);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(each_accepted_step_is_delivered_once) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
