/* An LSTM that yields a StudentT for a series' next change, and the savers that feed it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unspool/distributions.h>
#include <unspool/nn.h>
#include <unspool/optimizers.h>

#include "examples/forecast.h"

enum { HIDDEN = 32, ROWS = 24, UNROLL = 24 };
enum { WEIGHT_IH, WEIGHT_HH, BIAS, HEAD, HEAD_BIAS, WEIGHTS };

/* The graph's inputs. Those before H are the saver's sequences, and the next two its states. */
enum { X, CHANGE, SCORED, UNIT, H, C, FIELDS, RATE = FIELDS, STEP, INPUTS };

static const usp_field fields[FIELDS] = {
    [X] = { .name = "x", .dtype = USP_FLOAT32, .rank = 1, .shape = { FEATURES } },
    /* To the next value, in units of the tracker's scale. */
    [CHANGE] = { .name = "change", .dtype = USP_FLOAT32 },
    /* 1, or 0 for context and padding. */
    [SCORED] = { .name = "scored", .dtype = USP_FLOAT32 },
    /* That scale over the piece's mean change. It weighs errors, and the network never sees it. */
    [UNIT] = { .name = "unit", .dtype = USP_FLOAT32 },
    [H] = { .name = "h", .dtype = USP_FLOAT32, .rank = 1, .shape = { HIDDEN } },
    [C] = { .name = "c", .dtype = USP_FLOAT32, .rank = 1, .shape = { HIDDEN } },
};

#define LARGEST_CHANGE 1e9 /* in units of the scale; its square fits a float */

enum { NEW_H, NEW_C, COUNT, LOSS, COVERED, ERROR, NAIVE, OUTPUTS };

struct model {
    usp_graph *graph;
    usp_session *session;
    usp_value *in[INPUTS], *out[OUTPUTS], *draw, *update, *keep, *revert;
    usp_tensor results[OUTPUTS];
    uint64_t random;
    const piece_list *training; /* what `saver` is being given */
    usp_saver *saver;
    float x[LONGEST_PIECE][FEATURES], change[LONGEST_PIECE], scored[LONGEST_PIECE],
        unit[LONGEST_PIECE];
};

/* ---- The graph ---- */

static usp_value *number(const model *m, double value)
{
    return usp_scalar(m->graph, USP_FLOAT32, value);
}

static usp_value *flat(usp_value *x)
{
    return usp_reshape(x, USP_SHAPE(USP_ANY));
}

static usp_value *total(usp_value *x, usp_value *weight)
{
    return usp_reduce_sum(usp_mul(x, weight), USP_ALL_AXES);
}

static void build(model *m, usp_value **weights, uint64_t seed)
{
    for (int i = 0; i < FIELDS; i++) {
        usp_shape shape = i == X  ? USP_SHAPE(USP_ANY, USP_ANY, FEATURES)
                          : i < H ? USP_SHAPE(USP_ANY, USP_ANY)
                                  : USP_SHAPE(USP_ANY, HIDDEN);
        m->in[i] = usp_placeholder(m->graph, fields[i].name, USP_FLOAT32, shape);
    }
    m->in[RATE] = usp_placeholder(m->graph, "rate", USP_FLOAT64, USP_SCALAR);
    m->in[STEP] = usp_placeholder(m->graph, "step", USP_INT64, USP_SCALAR);

    /* Padding needs no `length`: it is not scored, and the saver resets the state after it. */
    usp_rnn_outputs rnn = usp_lstm(&(usp_rnn_inputs){ .x = m->in[X],
                                                      .weight_ih = weights[WEIGHT_IH],
                                                      .weight_hh = weights[WEIGHT_HH],
                                                      .bias_ih = weights[BIAS],
                                                      .bias_hh = usp_zeros_like(weights[BIAS]),
                                                      .h = m->in[H],
                                                      .c = m->in[C] });
    usp_value *head[3];
    usp_unstack(usp_linear(usp_reshape(rnn.y, USP_SHAPE(USP_ANY, HIDDEN)), weights[HEAD],
                           weights[HEAD_BIAS]),
                1, 3, head);
    /* The floors keep the variance finite, and the likelihood of a noiseless series bounded. */
    usp_value *df = usp_add(number(m, 2), usp_mul(number(m, 4), usp_softplus(head[0])));
    usp_value *mu = head[1];
    usp_value *sigma = usp_add(number(m, 0.01), usp_softplus(head[2]));
    usp_distribution *next = usp_distribution_of(
        m->graph, USP_STUDENT_T, USP_PARAMS({ "df", df }, { "mu", mu }, { "sigma", sigma }),
        USP_VALIDATE_ARGS);
    m->draw = usp_sample(next, seed, m->in[STEP]);

    usp_value *change = flat(m->in[CHANGE]), *scored = flat(m->in[SCORED]);
    usp_value *unit = usp_mul(scored, flat(m->in[UNIT]));
    usp_value *off_centre = usp_abs(usp_sub(usp_cdf(next, change), number(m, 0.5)));
    m->out[NEW_H] = rnn.h;
    m->out[NEW_C] = rnn.c;
    m->out[COUNT] = usp_reduce_sum(scored, USP_ALL_AXES);
    m->out[LOSS] = usp_neg(total(usp_log_prob(next, change), scored));
    m->out[COVERED] =
        total(usp_cast(usp_less_equal(off_centre, number(m, 0.45)), USP_FLOAT32), scored);
    m->out[ERROR] = total(usp_abs(usp_sub(change, mu)), unit);
    m->out[NAIVE] = total(usp_abs(change), unit);

    usp_value *gradients[WEIGHTS];
    usp_list variables = { weights, WEIGHTS }, slopes = { gradients, WEIGHTS };
    usp_gradients(usp_div(m->out[LOSS], number(m, ROWS * UNROLL)), variables, gradients);
    usp_clip_by_global_norm(slopes, 1, gradients);
    m->update = usp_adam("adam", variables, slopes, m->in[RATE], NULL);
}

/* Yields the target that gives them their first values. */
static usp_value *add_weights(model *m, usp_value **weights)
{
    const usp_shape shapes[WEIGHTS] = { USP_SHAPE(4 * HIDDEN, FEATURES),
                                        USP_SHAPE(4 * HIDDEN, HIDDEN), USP_SHAPE(4 * HIDDEN),
                                        USP_SHAPE(3, HIDDEN), USP_SHAPE(3) };
    usp_value *start[WEIGHTS], *keep[WEIGHTS], *revert[WEIGHTS];
    float values[4 * HIDDEN * HIDDEN];
    for (int i = 0; i < WEIGHTS; i++) {
        usp_tensor first = { USP_FLOAT32, shapes[i].rank, { 0 }, values, NULL };
        memcpy(first.shape, shapes[i].sizes, sizeof first.shape);
        for (size_t k = 0; k < usp_tensor_count(&first); k++)
            values[k] = (float)((2 * uniform(&m->random) - 1) / sqrt(HIDDEN));
        weights[i] = usp_variable(m->graph, NULL, USP_FLOAT32, shapes[i]);
        usp_value *kept = usp_variable(m->graph, NULL, USP_FLOAT32, shapes[i]);
        start[i] = usp_assign(weights[i], usp_constant(m->graph, &first));
        keep[i] = usp_assign(kept, weights[i]);
        revert[i] = usp_assign(weights[i], kept);
    }
    m->keep = usp_group(m->graph, (usp_list){ keep, WEIGHTS });
    m->revert = usp_group(m->graph, (usp_list){ revert, WEIGHTS });
    return usp_group(m->graph, (usp_list){ start, WEIGHTS });
}

static usp_status run_targets(model *m, usp_list targets, usp_error *err)
{
    return usp_session_run(m->session, &(usp_run){ .targets = targets }, USP_FOREVER, NULL, err);
}

usp_status model_new(uint64_t seed, model **out, usp_error *err)
{
    model *m = *out = calloc(1, sizeof *m);
    if (!m)
        return usp_error_set(err, USP_ENOMEM, "out of memory");
    m->random = ~seed;
    usp_status st = usp_graph_new(&m->graph, err);
    if (st != USP_OK)
        return st;
    usp_value *weights[WEIGHTS], *start = add_weights(m, weights);
    build(m, weights, seed);
    usp_value *reset = usp_optimizer_reset(m->update);
    st = usp_session_new(m->graph, &m->session, err);
    if (st == USP_OK) /* a network this small gains nothing from more */
        st = usp_session_set_threads(m->session, 1, err);
    return st == USP_OK ? run_targets(m, USP_LIST(start, reset), err) : st;
}

void model_free(model *m)
{
    if (!m)
        return;
    for (int i = 0; i < OUTPUTS; i++)
        usp_tensor_free(&m->results[i]);
    usp_saver_free(m->saver);
    usp_session_free(m->session);
    usp_graph_free(m->graph);
    free(m);
}

usp_status model_keep(model *m, usp_error *err)
{
    return run_targets(m, USP_LIST(m->keep), err);
}

usp_status model_revert(model *m, usp_error *err)
{
    return run_targets(m, USP_LIST(m->revert), err);
}

/* ---- Through the saver ---- */

static usp_status new_saver(usp_saver **out, usp_error *err)
{
    return usp_saver_new(&(usp_saver_options){ .size = sizeof(usp_saver_options),
                                               .batch_size = ROWS,
                                               .num_unroll = UNROLL,
                                               .sequences = fields,
                                               .sequence_count = H,
                                               .states = &fields[H],
                                               .state_count = FIELDS - H },
                         out, err);
}

static usp_status insert(model *m, usp_saver *saver, piece p, usp_error *err)
{
    int64_t steps = (int64_t)p.length - 1;
    double distance = 0;
    for (int64_t i = 0; i < steps; i++)
        distance += fabs(p.values[i + 1] - p.values[i]);

    tracker t = { 0 };
    for (int64_t i = 0; i < steps; i++) {
        track(&t, p.values[i], m->x[i]);
        bool scored = (size_t)i + 1 >= p.first && t.scale > 0;
        double change = scored ? (p.values[i + 1] - p.values[i]) / t.scale : 0;
        m->change[i] = (float)fmax(-LARGEST_CHANGE, fmin(change, LARGEST_CHANGE));
        m->scored[i] = scored;
        m->unit[i] = scored ? (float)(t.scale / distance * (double)steps) : 0;
    }
    const usp_tensor sequences[H] = {
        [X] = { USP_FLOAT32, 2, { steps, FEATURES }, m->x, NULL },
        [CHANGE] = { USP_FLOAT32, 1, { steps }, m->change, NULL },
        [SCORED] = { USP_FLOAT32, 1, { steps }, m->scored, NULL },
        [UNIT] = { USP_FLOAT32, 1, { steps }, m->unit, NULL },
    };
    return usp_saver_insert(saver, &(usp_sequence){ .key = "", .sequences = sequences }, 0, err);
}

/* Trains on the batch, or without a rate scores it. Then saves its states and releases it. */
static usp_status run_batch(model *m, usp_batch *batch, double *rate, usp_error *err)
{
    usp_feed feeds[FIELDS + 1];
    for (int i = 0; i < FIELDS; i++)
        feeds[i] = (usp_feed){ m->in[i], i < H ? usp_batch_sequences(batch, fields[i].name)
                                               : usp_batch_state(batch, fields[i].name) };
    feeds[RATE] = (usp_feed){ m->in[RATE], &(usp_tensor){ .dtype = USP_FLOAT64, .data = rate } };
    usp_run learning = { feeds, FIELDS + 1, { m->out, 2 }, USP_LIST(m->update) };
    usp_run scoring = { feeds, FIELDS, { m->out, OUTPUTS }, { 0 } };
    usp_status st =
        usp_session_run(m->session, rate ? &learning : &scoring, USP_FOREVER, m->results, err);
    if (st == USP_OK)
        st = usp_batch_save_state(batch, "h", &m->results[NEW_H], err);
    if (st == USP_OK)
        st = usp_batch_save_state(batch, "c", &m->results[NEW_C], err);
    usp_batch_release(batch);
    return st;
}

usp_status model_learn(model *m, const piece_list *pieces, double rate, usp_error *err)
{
    usp_status st = USP_OK;
    if (m->training != pieces) {
        usp_saver_free(m->saver);
        m->saver = NULL;
        st = new_saver(&m->saver, err);
        m->training = st == USP_OK ? pieces : NULL;
    }
    /* With no time to wait, a saver says when it lacks a sequence for some row. */
    usp_batch *batch = NULL;
    while (st == USP_OK && (st = usp_saver_next(m->saver, 0, &batch, err)) == USP_ETIMEOUT) {
        piece p = pieces->items[(size_t)(uniform(&m->random) * (double)pieces->count)];
        /* A random start keeps the rows apart, even if they all have the same piece. */
        size_t late = (size_t)(uniform(&m->random) * (double)p.length / 3);
        p = (piece){ p.values + late, p.first > late ? p.first - late : 1, p.length - late };
        st = insert(m, m->saver, p, err);
    }
    return st == USP_OK ? run_batch(m, batch, &rate, err) : st;
}

static double result(const model *m, int output)
{
    return *(const float *)m->results[output].data;
}

usp_status model_score(model *m, const piece_list *pieces, size_t stride, score *out,
                       usp_error *err)
{
    usp_saver *saver = NULL;
    usp_status st = new_saver(&saver, err);
    *out = (score){ 0 };
    for (size_t next = 0; st == USP_OK;) {
        usp_batch *batch;
        st = usp_saver_next(saver, 0, &batch, err);
        if (st == USP_ETIMEOUT && next < pieces->count) {
            st = insert(m, saver, pieces->items[next], err);
            next += stride;
        } else if (st == USP_ETIMEOUT) {
            usp_saver_close(saver);
            st = USP_OK;
        } else if (st == USP_OK && (st = run_batch(m, batch, NULL, err)) == USP_OK) {
            out->count += result(m, COUNT);
            out->loss += result(m, LOSS);
            out->covered += result(m, COVERED);
            out->error += result(m, ERROR);
            out->naive += result(m, NAIVE);
        }
    }
    usp_saver_free(saver);
    return st == USP_END ? USP_OK : st;
}

/* ---- Sampling ---- */

typedef struct paths {
    tracker trackers[PATHS];
    float x[PATHS][FEATURES], h[PATHS][HIDDEN], c[PATHS][HIDDEN], draws[PATHS];
} paths;

/* Takes the first `rows` states of `p` over the steps of `x`, and draws if `step` is given. */
static usp_status advance(model *m, paths *p, void *x, int64_t rows, int64_t steps, int64_t *step,
                          usp_error *err)
{
    usp_tensor io[] = { { USP_FLOAT32, 2, { rows, HIDDEN }, p->h, NULL },
                        { USP_FLOAT32, 2, { rows, HIDDEN }, p->c, NULL },
                        { USP_FLOAT32, 1, { rows }, p->draws, NULL } };
    const usp_feed feeds[] = {
        { m->in[X], &(usp_tensor){ USP_FLOAT32, 3, { rows, steps, FEATURES }, x, NULL } },
        { m->in[H], &io[0] },
        { m->in[C], &io[1] },
        { m->in[STEP], &(usp_tensor){ .dtype = USP_INT64, .data = step } },
    };
    usp_value *fetches[] = { m->out[NEW_H], m->out[NEW_C], m->draw };
    usp_run run = { feeds, step ? 4 : 3, { fetches, step ? 3 : 2 }, { 0 } };
    return usp_session_run(m->session, &run, USP_FOREVER, io, err);
}

usp_status model_sample(model *m, const double *values, size_t length, size_t horizon, double *out,
                        usp_error *err)
{
    paths *p = calloc(1, sizeof *p);
    if (!p)
        return usp_error_set(err, USP_ENOMEM, "out of memory");
    size_t known = length < LONGEST_PIECE ? length : LONGEST_PIECE;
    for (size_t i = 0; i < known; i++)
        track(&p->trackers[0], values[length - known + i], m->x[i]);
    usp_status st = advance(m, p, m->x, 1, (int64_t)known - 1, NULL, err);
    for (size_t k = 0; k < PATHS; k++) {
        p->trackers[k] = p->trackers[0];
        memcpy(p->x[k], m->x[known - 1], sizeof p->x[k]);
        memmove(p->h[k], p->h[0], sizeof p->h[k]);
        memmove(p->c[k], p->c[0], sizeof p->c[k]);
    }

    /* Each path goes on from its own draws, as if they had been observed. */
    for (int64_t step = 0; st == USP_OK && step < (int64_t)horizon; step++) {
        st = advance(m, p, p->x, PATHS, 1, &step, err);
        for (size_t k = 0; st == USP_OK && k < PATHS; k++) {
            tracker *t = &p->trackers[k];
            *out = t->last + t->scale * p->draws[k];
            track(t, *out++, p->x[k]);
        }
    }
    free(p);
    return st;
}
