/* Written for release 0.1, and never edited: see docs/compatibility.md.
 *
 * A thread feeds a state saver with sequences that count round 0 to 4, and a GRU learns the next
 * number from them. */
#include <stdio.h>
#include <unspool/distributions.h>
#include <unspool/nn.h>
#include <unspool/optimizers.h>
#include <unspool/runner.h>

enum { ROWS = 4, UNROLL = 5, CLASSES = 5, HIDDEN = 8, SEQUENCES = 120, LONGEST = 16, WEIGHTS = 6 };

typedef struct producer {
    usp_saver *saver;
    int made;
} producer;

static usp_status produce(void *context, size_t thread, usp_error *err)
{
    (void)thread;
    producer *self = context;
    if (self->made == SEQUENCES)
        return USP_END;
    int32_t numbers[LONGEST + 1];
    int steps = 1 + self->made * 7 % LONGEST;
    for (int t = 0; t <= steps; t++)
        numbers[t] = (self->made + t) % CLASSES;
    self->made++;

    usp_tensor both[] = {
        { .dtype = USP_INT32, .rank = 1, .shape = { steps }, .data = numbers },
        { .dtype = USP_INT32, .rank = 1, .shape = { steps }, .data = numbers + 1 },
    };
    usp_sequence sequence = { .key = "count", .sequences = both };
    return usp_saver_insert(self->saver, &sequence, USP_FOREVER, err);
}

static usp_status make_saver(usp_saver **saver, usp_error *err)
{
    const int32_t no_target = USP_NO_TARGET;
    usp_field sequences[] = { { .name = "x", .dtype = USP_INT32 },
                              { .name = "y", .dtype = USP_INT32, .fill = &no_target } };
    usp_field h = { .name = "h", .dtype = USP_FLOAT32, .rank = 1, .shape = { HIDDEN } };
    usp_saver_options options = { .size = sizeof options,
                                  .batch_size = ROWS,
                                  .num_unroll = UNROLL,
                                  .capacity = 16,
                                  .sequences = sequences,
                                  .sequence_count = 2,
                                  .states = &h,
                                  .state_count = 1 };
    return usp_saver_new(&options, saver, err);
}

typedef struct model {
    usp_value *start, *learn, *loss, *count;
} model;

static model build(usp_graph *graph, usp_saver *saver)
{
    const usp_shape shapes[WEIGHTS] = {
        USP_SHAPE(3 * HIDDEN, CLASSES), USP_SHAPE(3 * HIDDEN, HIDDEN), USP_SHAPE(3 * HIDDEN),
        USP_SHAPE(3 * HIDDEN),          USP_SHAPE(CLASSES, HIDDEN),    USP_SHAPE(CLASSES),
    };
    usp_value *low = usp_scalar(graph, USP_FLOAT32, -0.1), *w[WEIGHTS], *drawn[WEIGHTS];
    usp_distribution *small =
        usp_distribution_of(graph, USP_UNIFORM, USP_PARAMS({ "a", low }, { "b", usp_neg(low) }), 0);
    for (size_t i = 0; i < WEIGHTS; i++) {
        w[i] = usp_variable(graph, NULL, USP_FLOAT32, shapes[i]);
        drawn[i] = usp_assign(w[i], usp_sample_n(small, usp_sizes(graph, shapes[i]), i, NULL));
    }

    usp_value *batch = usp_saver_batch(graph, saver);
    usp_rnn_outputs rnn = usp_gru(&(usp_rnn_inputs){
        .x = usp_one_hot(usp_sequences_of(batch, "x"), CLASSES, USP_FLOAT32),
        .weight_ih = w[0],
        .weight_hh = w[1],
        .bias_ih = w[2],
        .bias_hh = w[3],
        .h = usp_state_of(batch, "h"),
        .length = usp_length_of(batch),
    });
    usp_value *logits = usp_linear(usp_reshape(rnn.y, USP_SHAPE(USP_ANY, HIDDEN)), w[4], w[5]);
    usp_value *targets = usp_reshape(usp_sequences_of(batch, "y"), USP_SHAPE(USP_ANY));
    usp_loss loss = usp_softmax_cross_entropy(logits, targets);
    usp_value *mean = usp_div(loss.sum, loss.count), *g[WEIGHTS];

    usp_list weights = { w, WEIGHTS }, gradients = { g, WEIGHTS };
    usp_gradients(mean, weights, g);
    usp_value *rate = usp_scalar(graph, USP_FLOAT32, 0.05);
    usp_value *adam = usp_adam("adam", weights, gradients, rate, NULL);
    usp_value *draw = usp_group(graph, (usp_list){ drawn, WEIGHTS });
    return (model){
        .start = usp_group(graph, USP_LIST(draw, usp_optimizer_reset(adam))),
        .learn = usp_group(graph, USP_LIST(adam, usp_save_state(batch, "h", rnn.h))),
        .loss = mean,
        .count = loss.count,
    };
}

static usp_status train(usp_graph *graph, usp_saver *saver, usp_error *err)
{
    model m = build(graph, saver);
    usp_session *session;
    usp_status st = usp_session_new(graph, &session, err);
    if (st == USP_OK)
        st = usp_session_run(session, &(usp_run){ .targets = USP_LIST(m.start) }, USP_FOREVER, NULL,
                             err);

    usp_run step = { .fetches = USP_LIST(m.loss, m.count), .targets = USP_LIST(m.learn) };
    usp_tensor results[2] = { { 0 }, { 0 } };
    float first = 0, last = 0, targets = 0;
    int steps = 0;
    while (st == USP_OK &&
           (st = usp_session_run(session, &step, USP_FOREVER, results, err)) == USP_OK) {
        last = *(float *)results[0].data;
        first = steps++ ? first : last;
        targets += *(float *)results[1].data;
    }
    if (st == USP_END)
        printf("%d steps, %.0f targets, loss from %.1f to %.1f\n", steps, targets, first, last);
    usp_tensor_free(&results[0]);
    usp_tensor_free(&results[1]);
    usp_session_free(session);
    return st == USP_END ? USP_OK : st;
}

int main(void)
{
    producer input = { 0 };
    usp_coordinator *threads = NULL;
    usp_graph *graph = NULL;
    usp_error err;
    usp_status st = make_saver(&input.saver, &err);
    if (st == USP_OK)
        st = usp_coordinator_new(&threads, &err);
    if (st == USP_OK)
        st = usp_runner_feed_saver(threads, input.saver, 1, produce, &input, &err);
    if (st == USP_OK)
        st = usp_graph_new(&graph, &err);
    if (st == USP_OK)
        st = train(graph, input.saver, &err);
    usp_coordinator_free(threads);
    usp_graph_free(graph);
    usp_saver_free(input.saver);
    if (st != USP_OK)
        fprintf(stderr, "%s\n", err.message);
    return st != USP_OK;
}
