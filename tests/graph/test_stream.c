/* The ops that take, read and save a saver's batches. */
#include "tests/graph/fixture.h"
#include "tests/queues/threads.h"

#define S USP_SHAPE
#define INSERT(key, ...) insert(key, NUMBERS(__VA_ARGS__))
#define stream_test(name) cmocka_unit_test_setup_teardown(name, graph_setup, stream_teardown)

static usp_saver *saver;
static usp_value *batch, *x;

/* The sequence "x"; unless packed, the context "first"; the states "a" (from 100) and "b". */
static void open_saver(int64_t rows, bool pack, size_t states)
{
    usp_saver_options options = {
        .size = sizeof options,
        .batch_size = rows,
        .num_unroll = 2,
        .pack = pack,
        .sequences = &(usp_field){ .name = "x", .dtype = USP_INT32 },
        .sequence_count = 1,
        .context = &(usp_field){ .name = "first", .dtype = USP_FLOAT64, .rank = 1, .shape = { 1 } },
        .context_count = !pack,
        .states = (usp_field[]){ { .name = "a", .dtype = USP_INT32, .fill = &(int32_t){ 100 } },
                                 { .name = "b", .dtype = USP_INT32 } },
        .state_count = states,
    };
    assert_ok(usp_saver_new(&options, &saver, &test_err));
    batch = usp_saver_batch(graph, saver);
    x = usp_sequences_of(batch, "x");
}

static int stream_teardown(void **state)
{
    usp_saver_free(saver); /* the graph may outlive it, even with a batch in hand */
    return graph_teardown(state);
}

static void insert(const char *key, const double *steps, size_t count)
{
    usp_sequence sequence = { .key = key,
                              .sequences = tensor_of(USP_INT32, S((int64_t)count), steps, count),
                              .context = tensor_of(USP_FLOAT64, S(1), steps, 1),
                              .epoch = 7 };
    assert_ok(usp_saver_insert(saver, &sequence, 0, &test_err));
}

static usp_value *sum_into(const char *state)
{
    return usp_add(usp_state_of(batch, state), usp_add(usp_at(x, 1, 0), usp_at(x, 1, 1)));
}

static void padded_fields(void **state)
{
    (void)state;
    open_saver(2, false, 1);
    INSERT("short", 9);
    INSERT("long", 1, 2, 3);
    usp_saver_close(saver);
    assert_ptr_equal(usp_saver_batch(graph, saver), batch);
    assert_string_equal(type_of(x), "int32[2,2]");
    usp_list fields =
        USP_LIST(x, usp_context_of(batch, "first"), usp_state_of(batch, "a"), usp_length_of(batch),
                 usp_total_length_of(batch), usp_sequence_of(batch), usp_sequence_count_of(batch),
                 usp_insertion_index_of(batch), usp_epoch_of(batch), usp_key_of(batch),
                 usp_next_key_of(batch));
    usp_list save = USP_LIST(usp_save_state(batch, "a", sum_into("a")));

    assert_ok(run(fields, save));
    assert_tensor(&results[0], "int32[2,2]", 9, 0, 1, 2);
    assert_tensor(&results[1], "float64[2,1]", 9, 1);
    assert_tensor(&results[2], "int32[2]", 100, 100);
    assert_tensor(&results[3], "int32[2]", 1, 2);
    assert_tensor(&results[4], "int32[2]", 1, 3);
    assert_tensor(&results[5], "int32[2]", 0, 0);
    assert_tensor(&results[6], "int32[2]", 1, 2);
    assert_tensor(&results[7], "int64[2]", 0, 1);
    assert_tensor(&results[8], "int32[2]", 7, 7);
    assert_string_equal(joined(&results[9]), "00000_of_00001:short|00000_of_00002:long|");
    assert_string_equal(joined(&results[10]), "STOP:short|00001_of_00002:long|");

    assert_ok(run(fields, save));
    assert_tensor(&results[0], "int32[2,2]", 0, 0, 3, 0);
    assert_tensor(&results[2], "int32[2]", 100, 103);
    assert_tensor(&results[5], "int32[2]", 0, 1);
    assert_int_equal(run(fields, save), USP_END);
    assert_int_equal(run(fields, save), USP_END);

    assert_refused(usp_position_of(batch), "position: a padded batch has none");
    assert_refused(usp_sequences_of(batch, "y"), "the stream has no sequence 'y'");
    assert_refused(usp_context_of(batch, NULL), "no context");
    assert_refused(usp_state_of(batch, "b"), "no state 'b'");
    assert_refused(usp_save_state(batch, "a", x), "'a' is int32[2], but the value is int32[2,2]");
    assert_fails(FETCH(batch), USP_EINVAL, "not a tensor");
}

static void packed_fields(void **state)
{
    (void)state;
    open_saver(1, true, 0);
    INSERT("p", 5);
    INSERT("q", 6, 7);
    usp_saver_close(saver);
    usp_list fields = USP_LIST(x, usp_position_of(batch), usp_key_of(batch));
    assert_ok(run(fields, NOTHING));
    assert_tensor(&results[0], "int32[1,2]", 5, 6);
    assert_tensor(&results[1], "int32[1,2]", 0, 0);
    assert_ok(run(fields, NOTHING));
    assert_tensor(&results[1], "int32[1,2]", 1, -1);
    assert_string_equal(joined(&results[2]), "q|");

    assert_refused(usp_total_length_of(batch), "a packed batch has none");
    assert_refused(usp_sequence_of(batch), "packed");
    assert_refused(usp_sequence_count_of(batch), "packed");
    assert_refused(usp_next_key_of(batch), "packed");
}

static void a_failed_run_keeps_its_batch(size_t states)
{
    open_saver(1, false, states);
    INSERT("k", 1, 2, 3, 4, 5, 6);
    usp_value *sum = states ? sum_into("a") : NULL;
    usp_value *save = states ? usp_save_state(batch, "a", sum) : usp_group(graph, NOTHING);
    usp_value *bad = usp_div(x, usp_scalar(graph, USP_INT32, 0));
    for (int i = 0; i < 2; i++) {
        assert_fails(run(USP_LIST(bad), USP_LIST(save)), USP_EINVAL, "divisor is 0");
        assert_fails(run(USP_LIST(bad), USP_LIST(save)), USP_EINVAL, "divisor is 0");
        usp_session_free(session);
        assert_ok(usp_session_new(graph, &session, &test_err));
        assert_ok(run(USP_LIST(x, states ? sum : x), USP_LIST(save)));
        assert_tensor(results, "int32[1,2]", 2 * i + 1, 2 * i + 2);
    }
    if (states)
        assert_tensor(&results[1], "int32[1]", 110);
    assert_fails(FETCH(bad), USP_EINVAL, "divisor is 0");
}

static void failure_with_states(void **state)
{
    (void)state;
    a_failed_run_keeps_its_batch(1);
    /* Nobody has seen the batch in hand, so its state cannot be saved blindly either. */
    assert_fails(RUN(usp_save_state(batch, "a", sum_into("a"))), USP_ESTATE, "no run has read");
}

static void failure_without_states(void **state)
{
    (void)state;
    a_failed_run_keeps_its_batch(0);
    assert_ok(RUN(batch)); /* how to skip it */
    usp_saver_close(saver);
    assert_int_equal(FETCH(x), USP_END);
}

static void a_forgotten_save_is_an_error(void **state)
{
    (void)state;
    open_saver(1, false, 2);
    INSERT("k", 1, 2, 3, 4);
    usp_value *save_a = usp_save_state(batch, "a", sum_into("a"));
    assert_ok(FETCH(x));
    assert_fails(FETCH(x), USP_ESTATE, "'a'");
    assert_ok(run(USP_LIST(x), USP_LIST(save_a)));
    assert_tensor(results, "int32[1,2]", 1, 2);
    assert_fails(run(USP_LIST(x), USP_LIST(save_a)), USP_ESTATE, "'b'");
    assert_fails(RUN(save_a), USP_ESTATE, "'b'");

    assert_ok(RUN(usp_save_state(batch, "b", sum_into("b"))));
    assert_ok(FETCH(x, usp_state_of(batch, "a"), usp_state_of(batch, "b")));
    assert_tensor(&results[0], "int32[1,2]", 3, 4);
    assert_tensor(&results[1], "int32[1]", 103);
    assert_tensor(&results[2], "int32[1]", 3);
}

static void a_save_alone_skips_nothing(void **state)
{
    (void)state;
    open_saver(1, false, 1);
    INSERT("k", 1, 2, 3, 4, 5, 6);
    usp_value *sum = sum_into("a"), *save = usp_save_state(batch, "a", sum);
    usp_value *unrelated = usp_after(USP_LIST(save), usp_scalar(graph, USP_INT8, 0));
    for (int i = 0; i < 2; i++) {
        assert_fails(RUN(save), USP_ESTATE, "saving state 'a' alone would skip a batch");
        assert_fails(FETCH(unrelated), USP_ESTATE, "would skip");
        assert_value(sum, "int32[1]", i ? 110 : 103);
        assert_ok(RUN(save));
    }
    usp_value *v = usp_variable(graph, "v", USP_INT32, S(1));
    assert_ok(RUN(save, usp_assign(v, sum)));
    assert_value(v, "int32[1]", 121);
}

static void a_timeout_loses_nothing(void **state)
{
    (void)state;
    usp_value *v = usp_variable(graph, "v", USP_INT32, USP_SCALAR);
    usp_value *one = usp_scalar(graph, USP_INT32, 1), *increment = usp_assign_add(v, one);
    assert_ok(RUN(usp_assign(v, one)));
    open_saver(2, false, 0);
    INSERT("k", 1, 2);
    usp_run step = { .fetches = USP_LIST(increment, x) };
    assert_fails(usp_session_run(session, &step, 0, results, &test_err), USP_ETIMEOUT, "timed out");
    assert_fails(usp_session_run(session, &step, 50, results, &test_err), USP_ETIMEOUT, "50 ms");
    INSERT("l", 3, 4);
    assert_ok(usp_session_run(session, &step, 50, results, &test_err));
    assert_tensor(&results[0], "int32[]", 2);
    assert_tensor(&results[1], "int32[2,2]", 1, 2, 3, 4);
}

static void the_sources_error_comes_out_unchanged(void **state)
{
    (void)state;
    open_saver(1, false, 0);
    usp_saver_cancel(saver, &(usp_error){ USP_EDATA, "a.gz:3: cut short" });
    assert_int_equal(FETCH(x), USP_EDATA);
    assert_string_equal(test_err.message, "a.gz:3: cut short");
}

static usp_status run_forever(void *argument, usp_error *err)
{
    usp_status st = USP_OK;
    while (st == USP_OK)
        st = usp_session_run(session, argument, USP_FOREVER, NULL, err);
    return st;
}

static void close_ends_blocked_runs(void **state)
{
    (void)state;
    open_saver(1, false, 0);
    usp_run step = { .targets = USP_LIST(x) };
    call calls[2];
    for (int i = 0; i < 2; i++)
        call_start_blocked(&calls[i], run_forever, &step);
    assert_fails(FETCH(x), USP_ETIMEOUT, "timed out");
    assert_value(usp_scalar(graph, USP_INT8, 1), "int8[]", 1);
    usp_session_close(session);
    for (int i = 0; i < 2; i++)
        assert_fails(call_finish(&calls[i]), USP_ECANCELLED, "closed");

    usp_session_free(session);
    assert_ok(usp_session_new(graph, &session, &test_err));
    INSERT("k", 1, 2);
    assert_value(x, "int32[1,2]", 1, 2);
}

static void concurrent_runs_take_turns(void **state)
{
    (void)state;
    open_saver(1, false, 1);
    usp_value *total = usp_variable(graph, "total", USP_INT32, S(1)), *sum = sum_into("a");
    assert_ok(RUN(usp_assign(total, usp_constant(graph, TENSOR(USP_INT32, S(1), 0)))));
    usp_run step = { .targets = USP_LIST(usp_save_state(batch, "a", sum),
                                         usp_assign(total, usp_add(total, sum))) };
    call calls[3];
    for (int i = 0; i < 3; i++)
        call_start(&calls[i], run_forever, &step);
    for (int i = 0; i < 500; i++)
        INSERT("k", 1, 2, 3, 4, 5);
    usp_saver_close(saver);
    for (int i = 0; i < 3; i++)
        assert_int_equal(call_finish(&calls[i]), USP_END);
    assert_value(total, "int32[1]", 500 * (103 + 110 + 115));
}

static void every_row_is_tested(void **state)
{
    (void)state;
    assert_rows_tested(true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stream_test(padded_fields),
        stream_test(packed_fields),
        stream_test(failure_with_states),
        stream_test(failure_without_states),
        stream_test(a_forgotten_save_is_an_error),
        stream_test(a_save_alone_skips_nothing),
        stream_test(a_timeout_loses_nothing),
        stream_test(the_sources_error_comes_out_unchanged),
        stream_test(close_ends_blocked_runs),
        stream_test(concurrent_runs_take_turns),
        cmocka_unit_test(every_row_is_tested),
    };
    start_watchdog();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
