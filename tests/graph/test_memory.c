/* The linker sends the library's allocations here, to be counted or failed. */
#include <unspool/assertions.h>
#include <unspool/control.h>
#include <unspool/editor.h>
#include <unspool/handles.h>
#include <unspool/input_ops.h>
#include <unspool/nn.h>
#include <unspool/optimizers.h>

#include "src/graph/plan.h"
#include "tests/graph/fixture.h"

#define S USP_SHAPE

static size_t allocations, allocated_bytes, fail_at;

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size);

static bool granted(size_t size)
{
    allocated_bytes += size;
    return ++allocations != fail_at;
}

void *__wrap_malloc(size_t size)
{
    return granted(size) ? __real_malloc(size) : NULL;
}

void *__wrap_calloc(size_t count, size_t size)
{
    return granted(count * size) ? __real_calloc(count, size) : NULL;
}

void *__wrap_realloc(void *old, size_t size)
{
    return granted(size) ? __real_realloc(old, size) : NULL;
}

static void a_repeated_run_allocates_nothing(void **state)
{
    (void)state;
    usp_value *x = usp_placeholder(graph, "x", USP_FLOAT32, S(USP_ANY, 2)), *parts[2];
    usp_value *w = usp_variable(graph, "w", USP_FLOAT32, S(2, 2));
    feed(x, TENSOR(USP_FLOAT32, S(3, 2), 1, 2, 3, 4, 5, 6));
    assert_ok(RUN(usp_assign(w, usp_slice(x, 0, 0, 2))));
    usp_split(usp_sigmoid(usp_matmul(x, w)), 1, 2, parts);
    usp_value *y = usp_select(usp_less(parts[0], parts[1]), x, usp_tanh(x));
    usp_value *learn = usp_assign_add(w, usp_matmul_transposed(x, true, y, false));

    for (int i = 0; i < 10; i++) {
        allocations = 0;
        assert_ok(run(USP_LIST(y, x), USP_LIST(learn)));
        assert_ok(FETCH(y, x)); /* another plan in between */
        assert_true(i ? allocations == 0 : allocations > 0);
    }
}

static void scratch_memory_is_checked_and_kept(void **state)
{
    (void)state;
    usp_value *w = usp_constant(graph, TENSOR(USP_FLOAT32, S(3, 1), 0, 0, 0));
    usp_value *bias = usp_reshape(w, S(3)),
              *h = usp_constant(graph, TENSOR(USP_FLOAT32, S(1, 1), 8));
    usp_rnn_inputs in = { usp_reshape(w, S(1, 3, 1)), w, w, bias, bias, .h = h };
    usp_value *last = usp_gru(&in).h;
    for (size_t n = 1, seen = 1; seen + 1 >= n; n++) {
        usp_session_free(session);
        assert_ok(usp_session_new(graph, &session, &test_err));
        allocations = 0;
        fail_at = n;
        usp_status st = FETCH(last);
        seen = allocations;
        fail_at = 0;
        assert_int_equal(st, seen >= n ? USP_ENOMEM : USP_OK);
    }
    allocations = 0;
    assert_value(last, "float32[1,1]", 1); /* halved at each step */
    assert_int_equal(allocations, 0);
}

static void a_chain_reuses_its_buffers(void **state)
{
    (void)state;
    enum { SIZE = 100000 };
    static float zeros[SIZE];
    usp_tensor big = { .dtype = USP_FLOAT32, .rank = 1, .shape = { SIZE }, .data = zeros };
    usp_value *x = feed(usp_placeholder(graph, "x", USP_FLOAT32, S(USP_ANY)), &big);
    for (int i = 0; i < 100; i++)
        x = usp_reshape(usp_add(x, usp_scalar(graph, USP_FLOAT32, 1)), S(USP_ANY));
    allocated_bytes = 0;
    assert_value(usp_at(x, 0, SIZE - 1), "float32[]", 100);
    assert_true(allocated_bytes < 3 * sizeof zeros);
}

static void like_plans_share_their_buffers(void **state)
{
    (void)state;
    enum { SIZE = 100000 };
    usp_value *small = usp_neg(usp_scalar(graph, USP_INT8, 1));
    usp_value *x = usp_zeros_like(usp_placeholder(graph, "x", USP_FLOAT32, S(SIZE / 4, 4)));
    usp_value *last = usp_reduce_sum(usp_add(x, usp_exp(x)), USP_ALL_AXES);
    allocated_bytes = 0;
    assert_value(last, "float32[]", SIZE);
    assert_true(allocated_bytes > SIZE * sizeof(float));
    allocated_bytes = 0;
    assert_ok(FETCH(last, small));
    assert_tensor(results, "float32[]", SIZE);
    assert_true(allocated_bytes < SIZE * sizeof(float));
}

static void the_gradient_of_the_logits_takes_their_buffer(void **state)
{
    (void)state;
    enum { SIZE = 100000 };
    usp_value *logits = usp_zeros_like(usp_placeholder(graph, "x", USP_FLOAT32, S(SIZE))), *dx;
    usp_loss loss = usp_softmax_cross_entropy(logits, usp_scalar(graph, USP_INT32, 0));
    usp_gradients(loss.sum, USP_LIST(logits), &dx);
    allocated_bytes = 0;
    assert_value(usp_at(dx, 0, 0), "float32[]", 1.0 / SIZE - 1);
    assert_true(allocated_bytes < 2 * sizeof(float) * SIZE);
}

/* One row and one step a batch, of the sequence "x", with the state "sum". */
static usp_saver *saver_of(size_t count)
{
    static const int32_t steps[8 + USP_BLOCK_SLACK] = { 1, 10, 3, 4, 5, 6, 7, 8 };
    usp_saver_options options = {
        .size = sizeof options,
        .batch_size = 1,
        .num_unroll = 1,
        .sequences = &(usp_field){ .name = "x", .dtype = USP_INT32 },
        .sequence_count = 1,
        .states = &(usp_field){ .name = "sum", .dtype = USP_INT32 },
        .state_count = 1,
        .key_prefixes = &(const char *){ "k" },
        .key_prefix_count = 1,
    };
    /* As a pipeline inserts: the saver allocates for the keys of single sequences. */
    static usp_span span;
    static const void *const data = steps;
    span.length = (uint32_t)count;
    usp_block block = { .steps = &data, .spans = &span, .count = 1 };
    usp_saver *saver = NULL;
    assert_ok(usp_saver_new(&options, &saver, &test_err));
    assert_ok(usp_saver_insert_block(saver, &block, 0, &test_err));
    usp_saver_close(saver);
    return saver;
}

static void a_step_of_a_stream_allocates_nothing(void **state)
{
    (void)state;
    usp_saver *saver = saver_of(8);
    usp_value *batch = usp_saver_batch(graph, saver);
    usp_value *sum =
        usp_add(usp_state_of(batch, "sum"), usp_at(usp_sequences_of(batch, "x"), 1, 0));
    usp_value *save = usp_save_state(batch, "sum", sum);
    for (int i = 0; i < 8; i++) {
        if (i == 2)
            allocations = 0;
        assert_ok(run(USP_LIST(sum), USP_LIST(save)));
    }
    assert_int_equal(allocations, 0);
    assert_tensor(results, "int32[1]", 44);
    usp_saver_free(saver);
}

/* Runs again after running out of memory, which must have lost nothing. */
static usp_status run_twice(usp_session *s, const usp_run *request)
{
    usp_status st = usp_session_run(s, request, 0, results, &test_err);
    return st == USP_ENOMEM ? usp_session_run(s, request, 0, results, &test_err) : st;
}

static void sum_a_stream(usp_graph *g, usp_saver *saver)
{
    usp_value *batch = usp_saver_batch(g, saver), *v = usp_variable(g, "v", USP_STRING, S(1));
    usp_value *x = usp_at(usp_sequences_of(batch, "x"), 1, 0);
    usp_value *sum = usp_add(usp_state_of(batch, "sum"), usp_mul(x, usp_scalar(g, USP_INT32, 2)));
    usp_run step = { .fetches = USP_LIST(usp_named("sum", sum), usp_assign(v, usp_key_of(batch))),
                     .targets = USP_LIST(usp_save_state(batch, "sum", sum)) };
    usp_session *s = NULL;
    usp_status st = usp_session_new(g, &s, &test_err);
    if (st != USP_OK) {
        assert_fails(st, USP_ENOMEM, "out of memory");
        return;
    }
    assert_ok(run_twice(s, &step));
    assert_tensor(results, "int32[1]", 2);
    assert_ok(run_twice(s, &step));
    assert_tensor(results, "int32[1]", 22);
    assert_string_equal(joined(&results[1]), "00001_of_00002:k0|");
    assert_int_equal(run_twice(s, &step), USP_END);
    usp_session_free(s);
}

static void each_allocation_may_fail(void **state)
{
    (void)state;
    size_t n = 0;
    do {
        usp_saver *saver = saver_of(2);
        usp_graph *g = NULL;
        usp_tensor_free(&results[0]);
        allocations = 0;
        fail_at = ++n;
        if (usp_graph_new(&g, NULL) == USP_OK)
            sum_a_stream(g, saver);
        fail_at = 0;
        usp_graph_free(g);
        usp_saver_free(saver);
    } while (allocations >= n);
    assert_true(n > 50);
}

static void read_through_a_queue(usp_graph *g, const usp_tensor *name)
{
    usp_queue_options options = { .size = sizeof options,
                                  .components = &(usp_component){ .dtype = USP_STRING },
                                  .component_count = 1 };
    usp_value *names = usp_graph_queue(g, &options), *lines = usp_graph_queue(g, &options);
    usp_value *reader = usp_file_reader(names, NULL);
    usp_run steps[] = {
        { .targets = USP_LIST(usp_enqueue_many(names, USP_LIST(usp_constant(g, name)))) },
        { .targets = USP_LIST(usp_enqueue(lines, USP_LIST(usp_output_of(usp_read(reader), 1)))) },
        { .targets = USP_LIST(usp_restore_state(reader, usp_serialize_state(reader))) },
        { .fetches = USP_LIST(usp_dequeue_many(lines, 1)) },
    };
    usp_session *s = NULL;
    usp_status st = usp_session_new(g, &s, &test_err);
    for (size_t i = 0; st == USP_OK && i < 4; i++) {
        st = usp_session_run(s, &steps[i], 0, results, &test_err);
        /* Only the read may lose anything, and it then names the file. */
        if (st == USP_ENOMEM && (i != 1 || !strstr(test_err.message, "lines.txt")))
            assert_ok(st = usp_session_run(s, &steps[i], 0, results, &test_err));
    }
    if (st == USP_OK)
        assert_string_equal(joined(results), "first|");
    else
        assert_fails(st, USP_ENOMEM, "memory");
    usp_session_free(s);
}

static void each_allocation_of_the_input_ops_may_fail(void **state)
{
    (void)state;
    const usp_tensor *name = STRINGS(scratch_text("lines.txt", "first\nsecond\n"));
    size_t n = 0;
    do {
        usp_graph *g = NULL;
        assert_ok(usp_graph_new(&g, &test_err));
        allocations = 0;
        fail_at = ++n;
        read_through_a_queue(g, name);
        fail_at = 0;
        usp_graph_free(g);
    } while (allocations >= n);
    assert_true(n > 100);
}

static void each_allocation_for_strings_and_handles_may_fail(void **state)
{
    (void)state;
    const usp_tensor *words = STRINGS("a", "bc");
    size_t n = 0;
    do {
        usp_graph *g = NULL;
        usp_session *s = NULL;
        assert_ok(usp_graph_new(&g, &test_err));
        allocations = 0;
        fail_at = ++n;
        usp_value *x = usp_constant(g, words);
        usp_value *handle = usp_get_session_handle(usp_encode_base64(x, false));
        usp_value *back = usp_decode_base64(usp_get_session_tensor(handle, USP_STRING, S(2)));
        usp_run request = { .targets = USP_LIST(usp_assert_equal(x, back, NULL)) };
        usp_status st = usp_session_new(g, &s, &test_err);
        if (st == USP_OK)
            assert_ok(run_twice(s, &request));
        else
            assert_fails(st, USP_ENOMEM, "out of memory");
        fail_at = 0;
        usp_session_free(s);
        usp_graph_free(g);
    } while (allocations >= n);
    assert_true(n > 50);
}

/* Every kind of builder that allocates on its own account. Yields the step's target. */
static usp_value *training(usp_graph *g, usp_value **start)
{
    usp_value *table = usp_variable(g, "table", USP_FLOAT32, S(4, 2)), *parts[2], *dx;
    usp_value *id = usp_scalar(g, USP_INT32, 1), *one = usp_scalar(g, USP_FLOAT32, 1);
    usp_split(usp_add(usp_gather(table, id), usp_gather(table, id)), 0, 2, parts);
    usp_gradients(parts[0], USP_LIST(table), &dx);
    usp_clip_by_global_norm(USP_LIST(dx), 1, &dx);
    usp_value *adam = usp_adam("adam", USP_LIST(table), USP_LIST(dx), one, NULL);
    *start =
        usp_group(g, USP_LIST(usp_optimizer_reset(adam), usp_assign(table, usp_zeros_like(table))));
    return usp_group(g, USP_LIST(adam, usp_sgd(USP_LIST(table), USP_LIST(dx), one)));
}

static void a_training_step_allocates_nothing(void **state)
{
    (void)state;
    usp_value *start, *step = training(graph, &start);
    assert_ok(RUN(start));
    for (int i = 0; i < 3; i++) {
        allocations = 0;
        assert_ok(RUN(step));
    }
    assert_int_equal(allocations, 0);
    assert_value(usp_graph_find(graph, "table"), "float32[4,2]", 0, 0, -6, 0, 0, 0, 0, 0);
}

static void building_for_training_may_run_out_of_memory(void **state)
{
    (void)state;
    size_t n = 0;
    do {
        usp_graph *g = NULL;
        usp_value *start;
        usp_bytes dot;
        assert_ok(usp_graph_new(&g, &test_err));
        allocations = 0;
        fail_at = ++n;
        training(g, &start);
        usp_status st = usp_graph_to_dot(g, &dot, &test_err);
        fail_at = 0;
        if (st == USP_OK)
            st = usp_graph_check(g, &test_err);
        assert_int_equal(st, allocations >= n ? USP_ENOMEM : USP_OK);
        usp_bytes_free(&dot);
        usp_graph_free(g);
    } while (allocations >= n);
}

static void an_optimised_run_allocates_nothing(void **state)
{
    (void)state;
    static float zeros[64 * 64];
    usp_tensor big = { .dtype = USP_FLOAT32, .rank = 2, .shape = { 64, 64 }, .data = zeros };
    usp_value *x = feed(usp_placeholder(graph, "x", USP_FLOAT32, S(USP_ANY, 64)), &big), *parts[2];
    usp_value *one = usp_exp(usp_scalar(graph, USP_FLOAT32, 0));
    usp_split(x, 1, 2, parts);
    usp_value *y = usp_concat(USP_LIST(usp_add(parts[0], one), usp_sigmoid(parts[1])), 1);
    y = usp_reduce_mean(y, USP_ALL_AXES);
    for (int i = 0; i < 3; i++) {
        allocations = 0;
        assert_value(y, "float32[]", 0.75);
        assert_true(i ? allocations == 0 : allocations > 0);
    }
    assert_int_equal(usp_session_optimised(session).fused, 4);
    assert_int_equal(usp_session_optimised(session).folded, 1);
}

static void dropped(void *variable, usp_list in, usp_value **out)
{
    (void)in;
    out[0] = usp_dropout(usp_after(NOTHING, variable), variable, 1, usp_cast(variable, USP_INT32));
}

static usp_status edit(usp_value *w, usp_value *y, usp_graph *other)
{
    const usp_matcher matcher = { .outputs = &USP_NO_OPS, .output_count = 1 };
    usp_subgraph *all = NULL, *ends = NULL;
    usp_graph *exported = NULL;
    usp_value *replaced;
    usp_inference what = { .outputs = USP_LIST(y),
                           USP_LIST(usp_graph_find(graph, "p")),
                           .freeze = session };
    usp_transformer how = { .into = other,
                            .dst_scope = "k",
                            .ordering_count = 1,
                            .orderings = &(usp_ordering){ w, usp_graph_find(graph, "p") } };
    usp_status st = usp_subgraph_needed(USP_LIST(y), NOTHING, &all, &test_err);
    if (st == USP_OK)
        st = usp_subgraph_filter(all, &matcher, &ends, &test_err);
    if (st == USP_OK)
        st = usp_transform(all, &how, NULL, &test_err);
    if (st == USP_OK)
        st = usp_export_inference(&what, &exported, &test_err);
    if (st == USP_OK)
        st = usp_graph_replace(USP_LIST(y), &(usp_replacement){ w, y }, 1, &replaced, &test_err);
    usp_subgraph_free(all);
    usp_subgraph_free(ends);
    usp_graph_free(exported);
    return st;
}

static void each_allocation_of_an_edit_may_fail(void **state)
{
    size_t n = 1;
    for (size_t seen = 1; seen + 1 >= n; n++) {
        usp_graph *other;
        graph_setup(state);
        assert_ok(usp_graph_new(&other, &test_err));
        usp_value *w = usp_variable(graph, "w", USP_FLOAT32, USP_SCALAR), *y;
        usp_cond(usp_placeholder(graph, "p", USP_BOOL, USP_SCALAR), dropped, dropped, w, 1, &y);
        assert_ok(RUN(usp_assign(w, usp_zeros_like(w))));
        allocations = 0;
        fail_at = n;
        usp_status st = edit(w, y, other);
        seen = allocations;
        fail_at = 0;
        assert_int_equal(st, seen >= n ? USP_ENOMEM : USP_OK);
        usp_graph_free(other);
        graph_teardown(state);
    }
    assert_true(n > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(a_repeated_run_allocates_nothing),
        graph_test(scratch_memory_is_checked_and_kept),
        graph_test(a_chain_reuses_its_buffers),
        graph_test(like_plans_share_their_buffers),
        graph_test(the_gradient_of_the_logits_takes_their_buffer),
        graph_test(a_step_of_a_stream_allocates_nothing),
        graph_test(each_allocation_may_fail),
        graph_test(each_allocation_of_the_input_ops_may_fail),
        graph_test(each_allocation_for_strings_and_handles_may_fail),
        graph_test(a_training_step_allocates_nothing),
        graph_test(building_for_training_may_run_out_of_memory),
        graph_test(an_optimised_run_allocates_nothing),
        cmocka_unit_test(each_allocation_of_an_edit_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
