/* Graphs on a pipeline: an LSTM, padded and packed, against a plain loop over each whole line, and
 * how the batch in hand gets on with checkpoints. */
#include <math.h>

#include "tests/graph/fixture.h"

#define S USP_SHAPE
#define pipeline_test(name) cmocka_unit_test_setup_teardown(name, graph_setup, pipeline_teardown)

enum { ROWS = 3, UNROLL = 4, H = 3, LINES = 40, LONGEST = 14 };

static usp_pipeline *pipeline;
static double table[256][H], weights[2 * H][4 * H];

static int pipeline_teardown(void **state)
{
    usp_pipeline_free(pipeline);
    return graph_teardown(state);
}

static usp_value *open_text(const char *text, int64_t rows, bool pack, size_t states)
{
    usp_options options;
    usp_options_init(&options, sizeof options);
    options.batch_size = rows;
    options.unroll = UNROLL;
    options.pack = pack;
    const char *path = scratch_text("text", text);
    assert_ok(usp_pipeline_open(&path, 1, &options, &pipeline, &test_err));
    for (size_t i = 0; i < states; i++)
        assert_ok(usp_pipeline_add_state(pipeline, i ? "c" : "h",
                                         TENSOR(USP_FLOAT64, S(H), 0, 0, 0), &test_err));
    return usp_pipeline_batch(graph, pipeline);
}

/* Waits for the reader threads, unlike run(). */
static usp_status step(usp_list fetches, usp_list targets)
{
    usp_run request = { .fetches = fetches, .targets = targets };
    return usp_session_run(session, &request, USP_FOREVER, results, &test_err);
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

/* Adds up the output of every step of a line. */
static void plain_lstm(const char *line, size_t size, double *total)
{
    double h[H] = { 0 }, c[H] = { 0 };
    for (size_t t = 0; t < size; t++) {
        double z[4 * H] = { 0 };
        for (int j = 0; j < 4 * H; j++)
            for (int i = 0; i < H; i++)
                z[j] += table[(uint8_t)line[t]][i] * weights[i][j] + h[i] * weights[H + i][j];
        for (int j = 0; j < H; j++) {
            c[j] = sigmoid(z[H + j]) * c[j] + sigmoid(z[j]) * tanh(z[2 * H + j]);
            h[j] = sigmoid(z[3 * H + j]) * tanh(c[j]);
            total[j] += h[j];
        }
    }
}

static usp_value *random_matrix(test_rng *rng, void *data, int64_t rows, int64_t columns)
{
    for (int64_t i = 0; i < rows * columns; i++)
        ((double *)data)[i] = (double)rng_below(rng, 2001) / 1000 - 1;
    return usp_constant(graph, tensor_of(USP_FLOAT64, S(rows, columns), data, rows * columns));
}

static void check_lstm(bool pack)
{
    test_rng rng = { .seed = 5 };
    usp_value *embedding = random_matrix(&rng, table, 256, H);
    usp_value *w = random_matrix(&rng, weights, 2 * H, 4 * H);
    char text[LINES * (LONGEST + 1) + 1] = "", *at = text;
    double want[H] = { 0 }, got[H] = { 0 };
    for (int line = 0; line < LINES; line++) {
        size_t size = 1 + rng_below(&rng, LONGEST);
        for (size_t i = 0; i < size; i++)
            at[i] = (char)('a' + rng_below(&rng, 26));
        plain_lstm(at, size, want);
        at += size;
        *at++ = '\n';
    }

    usp_value *batch = open_text(text, ROWS, pack, 2);
    usp_value *x = usp_gather(embedding, usp_sequences_of(batch, "tokens"));
    usp_value *length = usp_reshape(usp_length_of(batch), S(ROWS, 1));
    usp_value *h = usp_state_of(batch, "h"), *c = usp_state_of(batch, "c");
    usp_value *zero = usp_scalar(graph, USP_FLOAT64, 0), *total = zero, *gate[4];
    for (int t = 0; t < UNROLL; t++) {
        if (pack) {
            usp_value *position = usp_slice(usp_position_of(batch), 1, t, 1);
            usp_value *starts = usp_equal(position, usp_scalar(graph, USP_INT32, 0));
            h = usp_select(starts, zero, h);
            c = usp_select(starts, zero, c);
        }
        usp_split(usp_matmul(usp_concat(USP_LIST(usp_at(x, 1, t), h), 1), w), 1, 4, gate);
        c = usp_add(usp_mul(usp_sigmoid(gate[1]), c),
                    usp_mul(usp_sigmoid(gate[0]), usp_tanh(gate[2])));
        h = usp_mul(usp_sigmoid(gate[3]), usp_tanh(c));
        usp_value *live = usp_less(usp_scalar(graph, USP_INT32, t), length);
        total = usp_add(total, usp_mul(h, usp_cast(live, USP_FLOAT64)));
    }

    usp_list saves = USP_LIST(usp_save_state(batch, "h", h), usp_save_state(batch, "c", c));
    usp_status st;
    while ((st = step(USP_LIST(total), saves)) == USP_OK)
        for (size_t i = 0; i < usp_tensor_count(results); i++)
            got[i % H] += number_at(results, i);
    assert_fails(st, USP_END, "");
    for (int j = 0; j < H; j++)
        assert_true(fabs(got[j] - want[j]) < 1e-10 && fabs(want[j]) > 0.1);
}

static void padded_lstm(void **state)
{
    (void)state;
    check_lstm(false);
}

static void packed_lstm(void **state)
{
    (void)state;
    check_lstm(true);
}

static void checkpoints_and_the_batch_in_hand(void **state)
{
    (void)state;
    usp_value *batch = open_text("aaaabbbbcccc\n", 1, false, 1);
    usp_value *token = usp_at(usp_sequences_of(batch, "tokens"), 1, 0);
    usp_list save = USP_LIST(usp_save_state(batch, "h", usp_state_of(batch, "h")));
    usp_value *bad = usp_div(token, usp_scalar(graph, USP_INT32, 0));
    usp_bytes after_a = { 0 }, refused = { 0 };
    assert_ok(step(USP_LIST(token), save));
    assert_ok(usp_pipeline_checkpoint(pipeline, &after_a, &test_err));
    assert_ok(step(USP_LIST(token), save));

    /* The failed run saved nothing, so no checkpoint can pass over its batch. */
    assert_fails(step(USP_LIST(bad), save), USP_EINVAL, "divisor");
    assert_fails(usp_pipeline_checkpoint(pipeline, &refused, &test_err), USP_ESTATE, "'h'");

    assert_ok(usp_pipeline_restore(pipeline, after_a.data, after_a.size, &test_err));
    for (int c = 'b'; c <= 'c'; c++) {
        assert_ok(step(USP_LIST(token), save));
        assert_tensor(results, "int32[1]", c);
    }
    assert_int_equal(step(USP_LIST(token), save), USP_END);
    usp_bytes_free(&after_a);
}

static void a_bad_record_names_its_place(void **state)
{
    (void)state;
    usp_value *length = usp_length_of(open_text("ok\n\xff\n", 1, false, 0));
    assert_ok(step(USP_LIST(length), NOTHING));
    assert_fails(step(USP_LIST(length), NOTHING), USP_ERECORD, "text:2");
}

static void states_are_declared_first(void **state)
{
    (void)state;
    usp_value *batch = open_text("a\n", 1, false, 0);
    assert_ok(usp_pipeline_add_state(pipeline, "h", TENSOR(USP_INT8, S(1), 0), &test_err));
    assert_refused(usp_state_of(batch, "h"), "declared after");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        pipeline_test(padded_lstm),
        pipeline_test(packed_lstm),
        pipeline_test(checkpoints_and_the_batch_in_hand),
        pipeline_test(a_bad_record_names_its_place),
        pipeline_test(states_are_declared_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
