/* An LSTM written from plain ops, in a loop over TensorArrays, and fed by the state saver. It shows
 * that the loss and the gradients are those of the fused usp_lstm(), and then trains the cell.
 *
 *     cc custom_cell.c $(pkg-config --cflags --libs unspool-graph) -lm
 *     ./a.out [HIDDEN BATCH UNROLL STEPS [THREADS]]
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unspool/control.h>
#include <unspool/nn.h>
#include <unspool/optimizers.h>
#include <unspool/tensor_array.h>

enum { CLASSES = 256, EMBED = 64, USED_CLASSES = 8, CHECKED_BATCHES = 4 };
enum { EMBEDDING, WEIGHT_IH, WEIGHT_HH, BIAS, DECODER, DECODER_BIAS, WEIGHTS };

#define TOLERANCE 1e-4 /* of the largest element; the two round differently */

static long hidden = 32, rows = 16, unroll = 12, steps = 40, threads = 0;

/* ---- The model ---- */

typedef struct model {
    usp_graph *graph;
    usp_value *batch, *weights[WEIGHTS];
    usp_tensor_array inputs, outputs;
} model;

enum { STEP, H, C, FLOW, VARIABLES }; /* of the loop */

static void has_steps_left(void *context, usp_list in, usp_value **out)
{
    const model *m = context;
    out[0] = usp_less(in.items[STEP], usp_scalar(m->graph, USP_INT32, (double)unroll));
}

static void cell(void *context, usp_list in, usp_value **out)
{
    model *m = context;
    usp_value *t = in.items[STEP], *h = in.items[H], *c = in.items[C], *gate[4];
    usp_value *x = usp_tensor_array_read(m->inputs, t);
    usp_split(usp_add(usp_linear(x, m->weights[WEIGHT_IH], m->weights[BIAS]),
                      usp_matmul_transposed(h, false, m->weights[WEIGHT_HH], true)),
              1, 4, gate);
    usp_value *new_c =
        usp_add(usp_mul(usp_sigmoid(gate[1]), c), usp_mul(usp_sigmoid(gate[0]), usp_tanh(gate[2])));
    usp_value *new_h = usp_mul(usp_sigmoid(gate[3]), usp_tanh(new_c));

    /* Padding leaves the state alone. */
    usp_value *live = usp_less(t, usp_reshape(usp_length_of(m->batch), USP_SHAPE(rows, 1)));
    out[STEP] = usp_add(t, usp_scalar(m->graph, USP_INT32, 1));
    out[H] = usp_select(live, new_h, h);
    out[C] = usp_select(live, new_c, c);
    m->outputs.flow = in.items[FLOW];
    out[FLOW] = usp_tensor_array_write(m->outputs, t, new_h).flow;
}

/* It takes and yields steps first: [unroll, rows, ...]. */
static usp_rnn_outputs by_hand(model *m, usp_value *x)
{
    usp_value *size = usp_scalar(m->graph, USP_INT32, (double)unroll), *last[VARIABLES];
    m->inputs = usp_tensor_array_new(size, USP_FLOAT32, USP_SHAPE(rows, EMBED), USP_ARRAY_DEFAULTS);
    m->inputs = usp_tensor_array_unstack(m->inputs, x);
    m->outputs =
        usp_tensor_array_new(size, USP_FLOAT32, USP_SHAPE(rows, hidden), USP_ARRAY_DEFAULTS);
    usp_while_loop(has_steps_left, cell, m,
                   USP_LIST(usp_scalar(m->graph, USP_INT32, 0), usp_state_of(m->batch, "h"),
                            usp_state_of(m->batch, "c"), m->outputs.flow),
                   last);
    m->outputs.flow = last[FLOW];
    return (usp_rnn_outputs){ usp_tensor_array_stack(m->outputs), last[H], last[C] };
}

static usp_rnn_outputs fused(model *m, usp_value *x)
{
    static const int swap[] = { 1, 0, 2 };
    usp_rnn_outputs out = usp_lstm(&(usp_rnn_inputs){ .x = usp_transpose(x, swap),
                                                      .weight_ih = m->weights[WEIGHT_IH],
                                                      .weight_hh = m->weights[WEIGHT_HH],
                                                      .bias_ih = m->weights[BIAS],
                                                      .bias_hh = usp_zeros_like(m->weights[BIAS]),
                                                      .h = usp_state_of(m->batch, "h"),
                                                      .c = usp_state_of(m->batch, "c"),
                                                      .length = usp_length_of(m->batch) });
    out.y = usp_transpose(out.y, swap);
    return out;
}

enum { LOSS = WEIGHTS, STATE_H, STATE_C, OUTCOMES }; /* after the gradients */

static void build(model *m, usp_rnn_outputs (*layer)(model *, usp_value *), usp_value **out)
{
    usp_value *tokens = usp_transpose(usp_sequences_of(m->batch, "tokens"), NULL);
    usp_value *targets = usp_transpose(usp_sequences_of(m->batch, "targets"), NULL);
    usp_rnn_outputs rnn = layer(m, usp_gather(m->weights[EMBEDDING], tokens));
    usp_value *logits = usp_linear(usp_reshape(rnn.y, USP_SHAPE(rows * unroll, hidden)),
                                   m->weights[DECODER], m->weights[DECODER_BIAS]);
    usp_loss loss = usp_softmax_cross_entropy(logits, usp_reshape(targets, USP_SHAPE(USP_ANY)));
    out[LOSS] = usp_div(loss.sum, loss.count);
    out[STATE_H] = rnn.h;
    out[STATE_C] = rnn.c;
    usp_gradients(out[LOSS], (usp_list){ m->weights, WEIGHTS }, out);
}

static uint32_t random_below(uint32_t bound)
{
    static uint32_t seed = 1;
    seed = seed * 1664525 + 1013904223;
    return (seed >> 8) % bound;
}

static usp_status add_weights(model *m, usp_session *session, usp_error *err)
{
    const usp_shape shapes[WEIGHTS] = {
        USP_SHAPE(CLASSES, EMBED), USP_SHAPE(4 * hidden, EMBED), USP_SHAPE(4 * hidden, hidden),
        USP_SHAPE(4 * hidden),     USP_SHAPE(CLASSES, hidden),   USP_SHAPE(CLASSES),
    };
    usp_status st = USP_OK;
    for (int i = 0; st == USP_OK && i < WEIGHTS; i++) {
        usp_tensor start;
        st = usp_tensor_new(USP_FLOAT32, shapes[i].rank, shapes[i].sizes, &start, err);
        float scale = i == EMBEDDING ? 1 : 1 / sqrtf((float)hidden);
        for (size_t k = 0; st == USP_OK && k < usp_tensor_count(&start); k++)
            ((float *)start.data)[k] = scale * ((float)random_below(2001) / 1000 - 1);
        m->weights[i] = usp_variable(m->graph, NULL, USP_FLOAT32, shapes[i]);
        usp_run assign = { .targets = USP_LIST(
                               usp_assign(m->weights[i], usp_constant(m->graph, &start))) };
        if (st == USP_OK)
            st = usp_session_run(session, &assign, USP_FOREVER, NULL, err);
        usp_tensor_free(&start);
    }
    return st;
}

/* ---- The data: sequences of unequal length that count round and round ---- */

static usp_status make_saver(usp_saver **out, usp_error *err)
{
    static const int32_t no_target = USP_NO_TARGET;
    const usp_field sequences[] = { { .name = "tokens", .dtype = USP_INT32 },
                                    { .name = "targets", .dtype = USP_INT32, .fill = &no_target } };
    const usp_field states[] = {
        { .name = "h", .dtype = USP_FLOAT32, .rank = 1, .shape = { hidden } },
        { .name = "c", .dtype = USP_FLOAT32, .rank = 1, .shape = { hidden } }
    };
    usp_status st = usp_saver_new(&(usp_saver_options){ .size = sizeof(usp_saver_options),
                                                        .batch_size = rows,
                                                        .num_unroll = unroll,
                                                        .sequences = sequences,
                                                        .sequence_count = 2,
                                                        .states = states,
                                                        .state_count = 2 },
                                  out, err);
    usp_tensor count = { 0 };
    if (st == USP_OK)
        st = usp_tensor_new(USP_INT32, 1, &(int64_t){ 3 * unroll + USED_CLASSES }, &count, err);
    for (int64_t i = 0; st == USP_OK && i < count.shape[0]; i++)
        ((int32_t *)count.data)[i] = (int32_t)(i % USED_CLASSES);
    for (long i = 0; st == USP_OK && i < rows * (CHECKED_BATCHES + 1 + steps); i++) {
        int32_t *first = (int32_t *)count.data + random_below(USED_CLASSES);
        int64_t length = 1 + random_below((uint32_t)(3 * unroll));
        const usp_tensor both[] = { { USP_INT32, 1, { length }, first, NULL },
                                    { USP_INT32, 1, { length }, first + 1, NULL } };
        st = usp_saver_insert(*out, &(usp_sequence){ .key = "", .sequences = both }, 0, err);
    }
    usp_tensor_free(&count);
    return st;
}

/* ---- The check, and training ---- */

static double difference(const usp_tensor *a, const usp_tensor *b)
{
    double most = 0, largest = 0;
    for (size_t i = 0; i < usp_tensor_count(a); i++) {
        double x = ((const float *)a->data)[i], y = ((const float *)b->data)[i];
        most = isnan(x - y) ? INFINITY : fmax(most, fabs(x - y));
        largest = fmax(largest, fabs(y));
    }
    return most > 0 ? most / largest : 0;
}

static double seconds(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static usp_status check_and_train(model *m, usp_session *session, usp_error *err)
{
    usp_value *both[2 * OUTCOMES];
    usp_tensor results[2 * OUTCOMES] = { 0 };
    build(m, by_hand, both);
    build(m, fused, both + OUTCOMES);
    usp_value *targets[] = { usp_save_state(m->batch, "h", both[STATE_H]),
                             usp_save_state(m->batch, "c", both[STATE_C]),
                             usp_sgd((usp_list){ m->weights, WEIGHTS }, (usp_list){ both, WEIGHTS },
                                     usp_scalar(m->graph, USP_FLOAT32, 1)) };
    usp_run run = { .fetches = { both, 2 * OUTCOMES }, .targets = { targets, 3 } };
    usp_status st = USP_OK;
    double worst = 0, first_loss = 0, start = 0;
    for (int step = 0; st == USP_OK && step < CHECKED_BATCHES; step++) {
        st = usp_session_run(session, &run, 0, results, err);
        for (int i = 0; st == USP_OK && i < OUTCOMES; i++)
            worst = fmax(worst, difference(&results[i], &results[OUTCOMES + i]));
        first_loss = st == USP_OK && !step ? *(float *)results[LOSS].data : first_loss;
    }

    run.fetches = (usp_list){ &both[LOSS], 1 };
    for (long step = 0; st == USP_OK && step <= steps; step++) {
        st = usp_session_run(session, &run, 0, &results[LOSS], err);
        start = step ? start : seconds(); /* the first run also plans */
    }
    if (st == USP_OK) {
        double loss = *(float *)results[LOSS].data;
        printf("largest difference from the fused LSTM in loss, gradients and states: %.2g\n",
               worst);
        printf("loss %.3f, then %.3f, at %.0f tokens/s\n", first_loss, loss,
               (double)(steps * rows * unroll) / (seconds() - start));
        if (!(worst <= TOLERANCE && loss < first_loss))
            st = usp_error_set(err, USP_EDATA, "the two differ, or the cell does not learn");
    }
    for (int i = 0; i < 2 * OUTCOMES; i++)
        usp_tensor_free(&results[i]);
    return st;
}

int main(int argc, char **argv)
{
    long *const sizes[] = { &hidden, &rows, &unroll, &steps, &threads };
    for (int i = 1; i < argc; i++) {
        char *end = argv[i];
        long size = argc == 5 || argc == 6 ? strtol(argv[i], &end, 10) : 0;
        if (size < 1 || size > 100000 || *end) {
            fputs(
                "usage: custom_cell [HIDDEN BATCH UNROLL STEPS [THREADS]], each from 1 to 100000\n",
                stderr);
            return 2;
        }
        *sizes[i - 1] = size;
    }

    model m = { 0 };
    usp_saver *saver = NULL;
    usp_session *session = NULL;
    usp_error err;
    usp_status st = make_saver(&saver, &err);
    if (st == USP_OK)
        st = usp_graph_new(&m.graph, &err);
    if (st == USP_OK)
        st = usp_session_new(m.graph, &session, &err);
    if (st == USP_OK)
        st = usp_session_set_threads(session, (int)threads, &err);
    if (st == USP_OK)
        st = add_weights(&m, session, &err);
    if (st == USP_OK) {
        m.batch = usp_saver_batch(m.graph, saver);
        st = check_and_train(&m, session, &err);
    }
    if (st != USP_OK)
        fprintf(stderr, "custom_cell: %s\n", err.message);
    usp_session_free(session);
    usp_graph_free(m.graph);
    usp_saver_free(saver);
    return st != USP_OK;
}
