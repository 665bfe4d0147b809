/* Runs a recurrent cell over each line of some text files, UNROLL bytes at a time, and shows that
 * cutting the lines into batches changes nothing: each line ends in the state that a plain loop
 * over the whole line gives.
 *
 *     cc stateful_rnn.c $(pkg-config --cflags --libs unspool-graph) -lm
 *     ./a.out [FILE...]
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unspool/ops.h>

enum { BATCH = 32, UNROLL = 16, VOCAB = 256, HIDDEN = 32 };

#define TOLERANCE 1e-4 /* the two computations round differently */

/* The cell: h = tanh(embedding[token] + h * recurrent), starting from `initial`. */
static float embedding[VOCAB][HIDDEN], recurrent[HIDDEN][HIDDEN], initial[HIDDEN];

static float random_weight(float scale)
{
    static uint32_t seed = 1;
    seed = seed * 1664525 + 1013904223;
    return scale * ((float)(seed >> 8) / (1 << 23) - 1);
}

static void make_weights(void)
{
    for (int j = 0; j < HIDDEN; j++) {
        initial[j] = random_weight(0.5F);
        for (int i = 0; i < VOCAB; i++)
            embedding[i][j] = random_weight(0.3F);
        for (int i = 0; i < HIDDEN; i++)
            recurrent[i][j] = random_weight(0.25F);
    }
}

/* ---- The model, as a graph ---- */

static usp_value *matrix(usp_graph *graph, int64_t rows, int64_t columns, void *data)
{
    usp_tensor t = { .dtype = USP_FLOAT32, .rank = 2, .shape = { rows, columns }, .data = data };
    return usp_constant(graph, &t);
}

/* Returns each row's state after the batch. No builder needs a check: the graph keeps the first
 * error, and usp_session_new() reports it. */
static usp_value *unroll_cell(usp_graph *graph, usp_value *batch)
{
    usp_value *w = matrix(graph, HIDDEN, HIDDEN, recurrent);
    usp_value *table = matrix(graph, VOCAB, HIDDEN, embedding);
    usp_value *x = usp_gather(table, usp_sequences_of(batch, "tokens"));
    usp_value *length = usp_reshape(usp_length_of(batch), USP_SHAPE(BATCH, 1));
    usp_value *h = usp_state_of(batch, "h");

    for (int t = 0; t < UNROLL; t++) {
        usp_value *next = usp_tanh(usp_add(usp_at(x, 1, t), usp_matmul(h, w)));
        usp_value *live = usp_less(usp_scalar(graph, USP_INT32, t), length);
        h = usp_select(live, next, h); /* padding leaves the state alone */
    }
    return h;
}

/* ---- The check, which uses neither the graph nor the saver's states ---- */

typedef struct check {
    unsigned char *line[BATCH]; /* what each row has delivered of its current line */
    int32_t filled[BATCH];
    long long lines, cut_lines;
    double largest;
} check;

static void run_whole(const unsigned char *line, int32_t length, float *h)
{
    memcpy(h, initial, sizeof initial);
    for (int32_t t = 0; t < length; t++) {
        float sum[HIDDEN];
        memcpy(sum, embedding[line[t]], sizeof sum);
        for (int i = 0; i < HIDDEN; i++)
            for (int j = 0; j < HIDDEN; j++)
                sum[j] += h[i] * recurrent[i][j];
        for (int j = 0; j < HIDDEN; j++)
            h[j] = tanhf(sum[j]);
    }
}

enum { STATE, TOKENS, LENGTH, TOTAL_LENGTH, FETCHES };

static usp_status check_row(check *c, int row, const usp_tensor *results, usp_error *err)
{
    const float *state = (const float *)results[STATE].data + (size_t)row * HIDDEN;
    const int32_t *tokens = (const int32_t *)results[TOKENS].data + (size_t)row * UNROLL;
    int32_t length = ((const int32_t *)results[LENGTH].data)[row];
    int32_t total = ((const int32_t *)results[TOTAL_LENGTH].data)[row];
    if (length <= 0) /* the row is idle */
        return USP_OK;

    if (!c->line[row])
        c->line[row] = calloc((size_t)total, 1);
    if (!c->line[row])
        return usp_error_set(err, USP_ENOMEM, "out of memory");
    for (int t = 0; t < length; t++)
        c->line[row][c->filled[row]++] = (unsigned char)tokens[t];
    if (c->filled[row] < total)
        return USP_OK;

    float whole[HIDDEN];
    run_whole(c->line[row], total, whole);
    for (int j = 0; j < HIDDEN; j++) {
        double difference = fabsf(whole[j] - state[j]);
        c->largest = fmax(c->largest, isnan(difference) ? INFINITY : difference);
    }
    c->lines++;
    c->cut_lines += total > UNROLL;
    free(c->line[row]);
    c->line[row] = NULL;
    c->filled[row] = 0;
    return USP_OK;
}

/* ---- The stream ---- */

static usp_status run_stream(usp_graph *graph, usp_pipeline *pipeline, check *c, usp_error *err)
{
    usp_value *batch = usp_pipeline_batch(graph, pipeline);
    usp_value *h = unroll_cell(graph, batch);
    usp_run step = {
        .fetches = USP_LIST(h, usp_sequences_of(batch, "tokens"), usp_length_of(batch),
                            usp_total_length_of(batch)),
        .targets = USP_LIST(usp_save_state(batch, "h", h)),
    };
    usp_tensor results[FETCHES] = { 0 };

    usp_session *session = NULL;
    usp_status st = usp_session_new(graph, &session, err);
    while (st == USP_OK) {
        st = usp_session_run(session, &step, USP_FOREVER, results, err);
        for (int row = 0; st == USP_OK && row < BATCH; row++)
            st = check_row(c, row, results, err);
    }

    for (int i = 0; i < FETCHES; i++)
        usp_tensor_free(&results[i]);
    usp_session_free(session);
    return st == USP_END ? USP_OK : st;
}

static usp_status run_files(const char *const *paths, size_t count, check *c, usp_error *err)
{
    usp_options options;
    usp_options_init(&options, sizeof options);
    options.batch_size = BATCH;
    options.unroll = UNROLL;
    usp_tensor h0 = { .dtype = USP_FLOAT32, .rank = 1, .shape = { HIDDEN }, .data = initial };

    usp_pipeline *pipeline = NULL;
    usp_graph *graph = NULL;
    usp_status st = usp_pipeline_open(paths, count, &options, &pipeline, err);
    if (st == USP_OK)
        st = usp_pipeline_add_state(pipeline, "h", &h0, err);
    if (st == USP_OK)
        st = usp_graph_new(&graph, err);
    if (st == USP_OK)
        st = run_stream(graph, pipeline, c, err);
    usp_graph_free(graph);
    usp_pipeline_free(pipeline);
    return st;
}

int main(int argc, char **argv)
{
    const char *licences = "/usr/share/common-licenses";
    const char *const *paths = argc > 1 ? (const char *const *)argv + 1 : &licences;
    check c = { 0 };
    usp_error err;

    make_weights();
    usp_status st = run_files(paths, argc > 1 ? (size_t)argc - 1 : 1, &c, &err);
    for (int row = 0; row < BATCH; row++) {
        if (st == USP_OK && c.line[row])
            st = usp_error_set(&err, USP_EDATA, "the stream ended in the middle of a line");
        free(c.line[row]);
    }
    if (st != USP_OK || !c.lines) {
        fprintf(stderr, "stateful_rnn: %s\n", st != USP_OK ? err.message : "there is no text");
        return 1;
    }

    bool equal = c.largest <= TOLERANCE;
    printf("%lld sequences, %lld of them cut across batches\n", c.lines, c.cut_lines);
    printf("largest difference from running each one whole: %.2g (%s %g)\n", c.largest,
           equal ? "within" : "OVER", TOLERANCE);
    return equal ? 0 : 1;
}
