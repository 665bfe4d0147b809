/* The saver's edges: what it refuses, who owns what, and its threads. */
#include "tests/queues/threads.h"
#include "tests/queues/tokens.h"

static void refuse(const usp_saver_options *options, const char *text)
{
    usp_saver *saver = NULL;
    assert_fails(usp_saver_new(options, &saver, &test_err), USP_EINVAL, text);
    assert_null(saver);
}

static void wrong_options_are_named(void **state)
{
    (void)state;
    refuse(NULL, "batch_size 0");
    refuse(&(usp_saver_options){ .size = 1 }, "has size 1");
    usp_saver_options o = token_options(0, 1, 0);
    refuse(&o, "batch_size 0");
    o = token_options(1, -1, 0);
    refuse(&o, "num_unroll -1");
    o = token_options(INT64_MAX, INT64_MAX, 0);
    refuse(&o, "batch_size");
    o = token_options(1, 1, -1);
    refuse(&o, "capacity");

    o = token_options(2, 2, 0);
    o.sequence_count = 0;
    refuse(&o, "at least one sequence");
    o.sequence_count = 1;
    o.sequences = &(usp_field){ .dtype = USP_INT32 };
    refuse(&o, "no name");
    o.sequences = &(usp_field){ .name = "x" };
    refuse(&o, "'x': 0 is not a dtype");
    o.sequences = &(usp_field){ .name = "x", .dtype = USP_INT32, .rank = 7 };
    refuse(&o, "'x': rank 7");
    o.sequences = &(usp_field){ .name = "x", .dtype = USP_INT32, .rank = 1, .shape = { -1 } };
    refuse(&o, "'x': int32[2,2,?]");
    o.sequences = &(usp_field){ .name = "x", .dtype = USP_INT64, .from_bytes = true };
    refuse(&o, "'x': from_bytes");

    o = token_options(2, 2, 0);
    o.context = (usp_field[]){ *o.states, *o.states };
    o.context_count = 2;
    refuse(&o, "context 'sum' is declared twice");
    o.context_count = 1;
    o.pack = true;
    refuse(&o, "no context");
}

static void options_are_copied(void **state)
{
    (void)state;
    char name[] = "words", pad[] = "<pad>", prefix[] = "file:";
    usp_saver_options o = token_options(1, 2, 5);
    usp_field field = { .name = name, .dtype = USP_STRING, .fill = &(usp_string){ pad, 5 } };
    o.sequences = &field;
    o.key_prefixes = (const char *[]){ prefix };
    usp_saver *saver = saver_of(o);
    name[0] = pad[0] = prefix[0] = '#';
    field = (usp_field){ 0 };

    const usp_saver_options *kept = usp_saver_get_options(saver);
    assert_int_equal(kept->capacity, 5);
    assert_string_equal(kept->sequences->name, "words");
    assert_string_equal(((const usp_string *)kept->sequences->fill)->data, "<pad>");
    assert_string_equal(kept->key_prefixes[0], "file:");
    usp_saver_free(saver);
}

static void wrong_inserts_are_named_and_change_nothing(void **state)
{
    (void)state;
    usp_saver_options o = token_options(1, 2, 0);
    o.sequences = (usp_field[]){ *o.sequences, { "pair", USP_INT32, 1, { 2 }, NULL, false } };
    o.sequence_count = 2;
    o.context = &(usp_field){ .name = "label", .dtype = USP_INT32 };
    o.context_count = 1;
    tally t = { .saver = saver_of(o) };

    int32_t values[8] = { 0 };
    usp_tensor steps[] = { { .dtype = USP_INT32, .rank = 1, .shape = { 3 }, .data = values },
                           { .dtype = USP_INT32, .rank = 2, .shape = { 4, 2 }, .data = values } };
    usp_tensor label = { .dtype = USP_FLOAT32, .data = values };
    usp_sequence x = { .key = "k", .sequences = steps, .context = &label, .padding = 4 };
    assert_fails(usp_saver_insert(t.saver, &x, 0, &test_err), USP_EINVAL,
                 "'pair' is int32[4,2], but must be int32[3,2]");
    steps[1].shape[0] = 3;
    assert_fails(usp_saver_insert(t.saver, &x, 0, &test_err), USP_EINVAL, "'label' is float32[]");
    label.dtype = USP_INT32;
    assert_fails(usp_saver_insert(t.saver, &x, 0, &test_err), USP_EINVAL, "padding 4");
    x.padding = -1;
    assert_fails(usp_saver_insert(t.saver, &x, 0, &test_err), USP_EINVAL, "padding -1");
    x.padding = 0;
    steps[0].rank = 0;
    assert_fails(usp_saver_insert(t.saver, &x, 0, &test_err), USP_EINVAL, "'tokens' is int32[]");
    x.context = NULL;
    assert_fails(usp_saver_insert(t.saver, &x, 0, &test_err), USP_EINVAL, "NULL");
    assert_fails(usp_saver_insert_block(t.saver, &(usp_block){ 0 }, 0, &test_err), USP_EINVAL,
                 "context");

    usp_saver_close(t.saver);
    assert_fails(take_one(&t, 0, &test_err), USP_END, "");
    usp_saver_free(t.saver);
}

static void a_batch_refuses_wrong_requests(void **state)
{
    (void)state;
    usp_saver_options o = token_options(1, 2, 0);
    o.pack = true;
    usp_saver *saver = saver_of(o);
    usp_batch *batch = NULL;
    const usp_string *keys = NULL;
    assert_ok(insert_range(saver, "a", 1, 4, 0, &test_err));
    assert_ok(usp_saver_next(saver, 0, &batch, &test_err));
    assert_null(usp_batch_sequences(batch, "sum"));
    assert_null(usp_batch_context(batch, "tokens"));
    assert_null(usp_batch_state(batch, "tokens"));
    assert_fails(usp_batch_next_key(batch, &keys, &test_err), USP_EINVAL, "packed");

    usp_tensor value = { .dtype = USP_INT64, .rank = 1, .shape = { 2 }, .data = (int64_t[2]){ 0 } };
    assert_fails(usp_batch_save_state(batch, "h", &value, &test_err), USP_EINVAL, "'h'");
    assert_fails(usp_batch_save_state(batch, "sum", &value, &test_err), USP_EINVAL, "int64[2]");
    usp_saver_free(saver);
    assert_fails(save_sums(batch, &test_err), USP_ECANCELLED, "'sum'");
    usp_batch_release(batch);
    usp_batch_release(NULL);
}

static void key_numbers_widen_past_five_digits(void **state)
{
    (void)state;
    usp_saver *saver = token_saver(1, 1, 0);
    usp_batch *batch = NULL;
    const usp_string *keys = NULL;
    assert_ok(insert_range(saver, "long", 0, 100001, 0, &test_err));
    assert_ok(usp_saver_next(saver, 0, &batch, &test_err));
    assert_ok(usp_batch_next_key(batch, &keys, &test_err));
    assert_string_equal(keys->data, "00001_of_100001:long");
    usp_batch_release(batch);
    usp_saver_free(saver);
}

static void count_release(void *owner)
{
    ++*(int *)owner;
}

static usp_block two_ones(int *releases)
{
    static const int32_t ones[2 + USP_BLOCK_SLACK / sizeof(int32_t)] = { 1, 1 };
    static const void *const steps = ones;
    static const usp_span spans[] = { { 0, 1, 0 }, { 1, 1, 1 } };
    return (usp_block){
        .steps = &steps, .spans = spans, .count = 2, .release = count_release, .owner = releases
    };
}

static void blocks_are_released_as_the_stream_moves_on(void **state)
{
    (void)state;
    for (int pack = 0; pack < 2; pack++) {
        usp_saver_options o = token_options(2, 1, 1);
        o.pack = pack;
        tally t = { .saver = saver_of(o) };
        int releases = 0, refused = 0;
        usp_block block = two_ones(&releases), extra = two_ones(&refused);
        for (int i = 1; i <= 100; i++) {
            assert_ok(usp_saver_insert_block(t.saver, &block, 0, &test_err));
            assert_fails(usp_saver_insert_block(t.saver, &extra, 0, &test_err), USP_ETIMEOUT, "");
            assert_ok(take_one(&t, 0, &test_err));
            assert_in_range(i - releases, 0, 2);
        }
        extra.prefix = 1;
        assert_fails(usp_saver_insert_block(t.saver, &extra, 0, &test_err), USP_EINVAL, "prefix");
        assert_ok(usp_saver_insert_block(t.saver, &block, 0, &test_err));
        usp_saver_close(t.saver);
        assert_fails(usp_saver_insert_block(t.saver, &block, 0, &test_err), USP_ECANCELLED, "");
        usp_saver_free(t.saver);
        assert_int_equal(releases, 101);
        assert_int_equal(refused, 0);
    }
}

static usp_status insert_three(void *saver, usp_error *err)
{
    return insert_range(saver, "waiting", 1, 3, USP_FOREVER, err);
}

static void close_delivers_waiting_inserts(void **state)
{
    (void)state;
    tally t = { .saver = token_saver(2, 2, 1) };
    call producers[3];
    assert_ok(insert_three(t.saver, &test_err));
    for (int i = 0; i < 3; i++)
        call_start_blocked(&producers[i], insert_three, t.saver);
    usp_saver_close(t.saver);
    assert_fails(insert_three(t.saver, &test_err), USP_ECANCELLED, "closed");
    assert_fails(take_all(&t, &test_err), USP_END, "");
    assert_int_equal(t.steps, 12);
    for (int i = 0; i < 3; i++)
        assert_ok(call_finish(&producers[i]));
    usp_saver_free(t.saver);
}

static void cancel_wakes_both_ends_and_is_never_an_end(void **state)
{
    (void)state;
    const usp_error *causes[] = { &(usp_error){ USP_EDATA, "a.gz: cut short" }, NULL,
                                  &(usp_error){ USP_END, "" } };
    for (int i = 0; i < 3; i++) {
        usp_saver *full = token_saver(1, 2, 1);
        tally empty = { .saver = token_saver(1, 2, 1) };
        call producer, consumer;
        assert_ok(insert_three(full, &test_err));
        call_start_blocked(&producer, insert_three, full);
        call_start_blocked(&consumer, take_all, &empty);
        usp_saver_cancel(full, causes[i]);
        usp_saver_cancel(empty.saver, causes[i]);
        usp_saver_cancel(empty.saver, &(usp_error){ USP_EIO, "later" });
        assert_fails(call_finish(&producer), USP_ECANCELLED, "cancelled");
        assert_fails(call_finish(&consumer), i ? USP_ECANCELLED : USP_EDATA, i ? "" : "cut short");
        usp_saver_free(full);
        usp_saver_free(empty.saver);
    }
}

enum { PRODUCERS = 4, EACH = 150, LONGEST = 20 };

/* Its sequence n is the tokens from (first + n) * LONGEST. */
typedef struct producer {
    usp_saver *saver;
    int32_t first, inserted;
    atomic_int *running; /* the last to end closes the saver */
    call call;
} producer;

static int32_t length_of(int32_t sequence)
{
    return 1 + (int32_t)usp_random_below(5, (uint64_t)sequence, LONGEST);
}

static usp_status produce(void *argument, usp_error *err)
{
    producer *p = argument;
    usp_status st = USP_OK;
    for (int64_t turn = 0; p->inserted < EACH && (st == USP_OK || st == USP_ETIMEOUT); turn++) {
        int32_t n = p->first + p->inserted;
        st = insert_range(p->saver, "key", n * LONGEST, length_of(n), turn % 3 - 1, err);
        p->inserted += st == USP_OK;
    }
    if (atomic_fetch_sub(p->running, 1) == 1)
        usp_saver_close(p->saver);
    return st;
}

/* Each token must be the next one of its sequence, in the row where that began. */
static void follow_rows(const usp_batch *batch, int32_t *delivered, int64_t *rows)
{
    const int32_t *tokens = usp_batch_sequences(batch, "tokens")->data;
    for (int64_t row = 0; row < usp_batch_size(batch); row++) {
        for (int32_t i = 0; i < usp_batch_length(batch)[row]; i++) {
            int32_t token = tokens[row * usp_batch_num_unroll(batch) + i], n = token / LONGEST;
            assert_in_range(n, 0, PRODUCERS * EACH - 1);
            assert_int_equal(token % LONGEST, delivered[n]++);
            if (delivered[n] == 1)
                rows[n] = row;
            assert_int_equal(rows[n], row);
            assert_true(n % EACH == 0 || delivered[n - 1]); /* a producer's order is kept */
        }
    }
}

static void race(bool pack, int64_t capacity, int64_t close_at)
{
    usp_saver_options o = token_options(5, 7, capacity);
    o.pack = pack;
    usp_saver *saver = saver_of(o);
    producer producers[PRODUCERS];
    atomic_int running = PRODUCERS;
    for (int32_t i = 0; i < PRODUCERS; i++) {
        producers[i] = (producer){ .saver = saver, .first = i * EACH, .running = &running };
        call_start(&producers[i].call, produce, &producers[i]);
    }

    int32_t delivered[PRODUCERS * EACH] = { 0 };
    int64_t rows[PRODUCERS * EACH] = { 0 };
    usp_status st = USP_OK;
    for (int64_t turn = 0; st == USP_OK || st == USP_ETIMEOUT; turn++) {
        usp_batch *batch = NULL;
        if (turn == close_at)
            usp_saver_close(saver);
        st = usp_saver_next(saver, turn % 3 - 1, &batch, &test_err);
        if (st == USP_OK) {
            follow_rows(batch, delivered, rows);
            assert_ok(save_sums(batch, &test_err));
        }
        usp_batch_release(batch);
    }
    assert_int_equal(st, USP_END);

    for (producer *p = producers; p < producers + PRODUCERS; p++) {
        st = call_finish(&p->call);
        assert_int_equal(st, close_at < 0 || p->inserted == EACH ? USP_OK : USP_ECANCELLED);
        for (int32_t k = 0; k < EACH; k++)
            assert_int_equal(delivered[p->first + k],
                             k < p->inserted ? length_of(p->first + k) : 0);
    }
    usp_saver_free(saver);
}

static void inserts_from_several_threads_arrive_once(void **state)
{
    (void)state;
    for (int64_t capacity = 0; capacity < 4; capacity++) {
        race(false, capacity, -1);
        race(true, capacity, -1);
    }
}

static void a_racing_close_loses_no_accepted_insert(void **state)
{
    (void)state;
    for (int64_t close_at = 0; close_at < 60; close_at++)
        race(close_at % 2, 1 + close_at % 3, close_at);
}

static usp_status read_and_release(void *batch, usp_error *err)
{
    const usp_string *keys = NULL;
    usp_status st = usp_batch_key(batch, &keys, err);
    if (st == USP_OK && !strstr(keys->data, "_of_00004:kept"))
        st = usp_error_set(err, USP_EDATA, "the key is %s", keys->data);
    usp_batch_release(batch);
    return st;
}

static void batches_are_released_while_the_saver_is_freed(void **state)
{
    (void)state;
    for (int round = 0; round < 50; round++) {
        usp_saver *saver = token_saver(1, 2, 0);
        call readers[4];
        assert_ok(insert_range(saver, "kept", 1, 8, 0, &test_err));
        for (int i = 0; i < 4; i++) {
            usp_batch *batch = NULL;
            assert_ok(usp_saver_next(saver, 0, &batch, &test_err));
            assert_ok(save_sums(batch, &test_err));
            call_start(&readers[i], read_and_release, batch);
        }
        usp_saver_free(saver);
        for (int i = 0; i < 4; i++)
            assert_ok(call_finish(&readers[i]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_options_are_named),
        cmocka_unit_test(options_are_copied),
        cmocka_unit_test(wrong_inserts_are_named_and_change_nothing),
        cmocka_unit_test(a_batch_refuses_wrong_requests),
        cmocka_unit_test(key_numbers_widen_past_five_digits),
        cmocka_unit_test(blocks_are_released_as_the_stream_moves_on),
        cmocka_unit_test(close_delivers_waiting_inserts),
        cmocka_unit_test(cancel_wakes_both_ends_and_is_never_an_end),
        cmocka_unit_test(inserts_from_several_threads_arrive_once),
        cmocka_unit_test(a_racing_close_loses_no_accepted_insert),
        cmocka_unit_test(batches_are_released_while_the_saver_is_freed),
    };
    start_watchdog();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
