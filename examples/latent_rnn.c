/* A recurrent model with a discrete latent variable at each step, trained on a lower bound of the
 * likelihood. Series of unequal length reach it through the state saver.
 *
 *     cc latent_rnn.c $(pkg-config --cflags --libs unspool-graph) -lm
 *     ./a.out
 *
 * In the data, a few hidden switches flip now and then, and each step shows a noisy sum of the
 * patterns of those that are on. The model has bits z and a state h:
 *
 *     prior     p(z | h)        decoder   p(x | z)
 *     encoder   q(z | x, h)     h' = tanh(W [h, z] + b)
 *
 * A step costs KL(q || p) - log p(x | z). No gradient passes through a bit, so only the score
 * function in usp_surrogate_loss() can teach the encoder to say something about x. To show it, the
 * model is trained twice: on the surrogate, and on the plain sum of the costs.
 *
 * Only the KL teaches the prior, so only through it can the bound pass the best that a model with
 * no memory could do. Without the KL in the cost, it would also pass the truth, as no bound can. */
#include <math.h>
#include <stdio.h>
#include <unspool/nn.h>
#include <unspool/optimizers.h>
#include <unspool/stochastic.h>

enum { FEATURES = 8, SWITCHES = 3, BITS = 4, HIDDEN = 12 };
enum { ROWS = 32, UNROLL = 4, LONGEST = 40, TRAINING_SERIES = 3000, HELD_OUT_SERIES = 200 };

#define NOISE 0.3
#define FLIP 0.1
#define MARGIN 2.0 /* nats a step, by which the surrogate must beat both the start and the sum */
#define LUCK 0.15  /* nats a step; several standard errors of the held-out series' mean */
#define TAU 6.283185307179586

/* ---- The data ---- */

static double uniform(uint32_t *seed)
{
    *seed = *seed * 1664525 + 1013904223;
    return ((*seed >> 8) + 0.5) / (1 << 24);
}

static double normal(uint32_t *seed)
{
    double radius = sqrt(-2 * log(uniform(seed)));
    return radius * cos(TAU * uniform(seed));
}

static void make_series(uint32_t *seed, int64_t length, float x[][FEATURES])
{
    bool on[SWITCHES] = { false };
    for (int64_t t = 0; t < length; t++) {
        for (int s = 0; s < SWITCHES; s++)
            on[s] ^= uniform(seed) < (t ? FLIP : 0.5);
        for (int f = 0; f < FEATURES; f++) {
            double sum = NOISE * normal(seed);
            for (int s = 0; s < SWITCHES; s++)
                sum += on[s] == (f >> s & 1) ? 1 : -1;
            x[t][f] = (float)sum;
        }
    }
}

/* The mean log likelihood of a step, to one who knows the patterns and that each switch flips with
 * this chance. The patterns lie too far apart for the noise to confuse them. */
static double ideal(double flip)
{
    double noise = FEATURES * (log(TAU * NOISE * NOISE) + 1) / 2;
    return SWITCHES * (flip * log(flip) + (1 - flip) * log(1 - flip)) - noise;
}

static usp_status make_saver(uint32_t seed, int count, usp_saver **out, usp_error *err)
{
    const usp_field x = { .name = "x", .dtype = USP_FLOAT32, .rank = 1, .shape = { FEATURES } };
    const usp_field h = { .name = "h", .dtype = USP_FLOAT32, .rank = 1, .shape = { HIDDEN } };
    usp_status st = usp_saver_new(&(usp_saver_options){ .size = sizeof(usp_saver_options),
                                                        .batch_size = ROWS,
                                                        .num_unroll = UNROLL,
                                                        .sequences = &x,
                                                        .sequence_count = 1,
                                                        .states = &h,
                                                        .state_count = 1 },
                                  out, err);
    for (int i = 0; st == USP_OK && i < count; i++) {
        float steps[LONGEST][FEATURES];
        int64_t length = 1 + (int64_t)(uniform(&seed) * LONGEST);
        make_series(&seed, length, steps);
        const usp_tensor series = { USP_FLOAT32, 2, { length, FEATURES }, steps, NULL };
        st = usp_saver_insert(*out, &(usp_sequence){ .key = "", .sequences = &series }, 0, err);
    }
    if (st == USP_OK)
        usp_saver_close(*out);
    return st;
}

/* ---- The model ---- */

/* Each layer is a weight and then a bias. */
enum { PRIOR = 0, ENCODER = 2, DECODER = 4, CELL = 6, SIGMA = 8, WEIGHTS };

typedef struct model {
    usp_graph *graph;
    usp_session *session;
    usp_value *weights[WEIGHTS];
    usp_value *step; /* counts the updates, and so decides the draws */
} model;

static usp_value *layer(const model *m, int which, usp_value *x)
{
    return usp_linear(x, m->weights[which], m->weights[which + 1]);
}

typedef struct segment {
    usp_value *costs[UNROLL]; /* [ROWS, 1], as a row's cost depends on all of its bits */
    usp_value *cost, *steps, *save;
} segment;

static segment unroll(const model *m, usp_saver *saver, usp_value *draw_step)
{
    segment s;
    usp_value *batch = usp_saver_batch(m->graph, saver), *h = usp_state_of(batch, "h");
    usp_value *xs = usp_sequences_of(batch, "x"), *sigma = usp_exp(m->weights[SIGMA]);
    usp_value *length = usp_length_of(batch);
    for (int t = 0; t < UNROLL; t++) {
        usp_value *x = usp_at(xs, 1, t);
        usp_distribution *prior = usp_distribution_of(
            m->graph, USP_BERNOULLI, USP_PARAMS({ "logits", layer(m, PRIOR, h) }), 0);
        usp_stochastic *bits = usp_stochastic_of(
            m->graph, USP_BERNOULLI,
            USP_PARAMS({ "logits", layer(m, ENCODER, usp_concat(USP_LIST(x, h), 1)) }), (uint64_t)t,
            draw_step, &(usp_stochastic_options){ .name = "z", .average_decay = 0.9 });
        usp_value *z = usp_cast(usp_stochastic_value(bits), USP_FLOAT32);
        usp_distribution *decoder =
            usp_distribution_of(m->graph, USP_NORMAL,
                                USP_PARAMS({ "mu", layer(m, DECODER, z) }, { "sigma", sigma }), 0);

        usp_value *kl = usp_reduce_sum(usp_kl(usp_stochastic_distribution(bits), prior), 1);
        usp_value *cost = usp_sub(kl, usp_reduce_sum(usp_log_prob(decoder, x), 1));
        usp_value *live = usp_less(usp_scalar(m->graph, USP_INT32, t), length);
        s.costs[t] = usp_expand_dims(usp_select(live, cost, usp_zeros_like(cost)), 1);
        /* Only a series' last segment has padding, so no later one needs the state from before. */
        h = usp_tanh(layer(m, CELL, usp_concat(USP_LIST(h, z), 1)));
    }
    s.cost = usp_reduce_sum(usp_add_n((usp_list){ s.costs, UNROLL }), USP_ALL_AXES);
    s.steps = usp_reduce_sum(length, USP_ALL_AXES);
    s.save = usp_save_state(batch, "h", h);
    return s;
}

static usp_status run(const model *m, usp_list targets, usp_error *err)
{
    return usp_session_run(m->session, &(usp_run){ .targets = targets }, USP_FOREVER, NULL, err);
}

static usp_status add_weights(model *m, usp_error *err)
{
    const usp_shape shapes[WEIGHTS] = {
        USP_SHAPE(BITS, HIDDEN),
        USP_SHAPE(BITS),
        USP_SHAPE(BITS, FEATURES + HIDDEN),
        USP_SHAPE(BITS),
        USP_SHAPE(FEATURES, BITS),
        USP_SHAPE(FEATURES),
        USP_SHAPE(HIDDEN, HIDDEN + BITS),
        USP_SHAPE(HIDDEN),
        USP_SHAPE(FEATURES),
    };
    usp_distribution *start =
        usp_distribution_of(m->graph, USP_NORMAL,
                            USP_PARAMS({ "mu", usp_scalar(m->graph, USP_FLOAT32, 0) },
                                       { "sigma", usp_scalar(m->graph, USP_FLOAT32, 0.1) }),
                            0);
    usp_value *zero = usp_scalar(m->graph, USP_INT64, 0), *assigns[WEIGHTS + 1];
    for (int i = 0; i < WEIGHTS; i++) {
        m->weights[i] = usp_variable(m->graph, NULL, USP_FLOAT32, shapes[i]);
        usp_value *sizes = usp_sizes(m->graph, shapes[i]);
        assigns[i] = usp_assign(m->weights[i], usp_sample_n(start, sizes, 100 + (uint64_t)i, zero));
    }
    m->step = usp_variable(m->graph, "step", USP_INT64, USP_SCALAR);
    assigns[WEIGHTS] = usp_assign(m->step, zero);
    return run(m, (usp_list){ assigns, WEIGHTS + 1 }, err);
}

/* ---- Training, and the check ---- */

static usp_status train(const model *m, usp_saver *saver, bool surrogate, usp_error *err)
{
    segment s = unroll(m, saver, m->step);
    usp_value *loss = surrogate ? usp_surrogate_loss((usp_list){ s.costs, UNROLL }) : s.cost;
    usp_value *gradients[WEIGHTS];
    usp_list weights = { m->weights, WEIGHTS };
    usp_gradients(loss, weights, gradients);
    usp_value *update = usp_adam("adam", weights, (usp_list){ gradients, WEIGHTS },
                                 usp_decayed_rate(0.03, 0.5, m->step, 0, 200), NULL);
    usp_value *count = usp_assign_add(m->step, usp_scalar(m->graph, USP_INT64, 1));

    usp_status st =
        run(m, USP_LIST(usp_optimizer_reset(update), usp_reset_averages(m->graph)), err);
    while (st == USP_OK)
        st = run(m, USP_LIST(update, count, s.save), err);
    return st == USP_END ? USP_OK : st;
}

/* In nats a step. */
static usp_status measure_bound(const model *m, usp_saver *saver, double *bound, usp_error *err)
{
    segment s = unroll(m, saver, NULL);
    usp_run pass = { .fetches = USP_LIST(s.cost, s.steps), .targets = USP_LIST(s.save) };
    usp_tensor results[2] = { 0 };
    usp_status st = USP_OK;
    double cost = 0, steps = 0;
    while ((st = usp_session_run(m->session, &pass, USP_FOREVER, results, err)) == USP_OK) {
        cost += *(const float *)results[0].data;
        steps += *(const int32_t *)results[1].data;
    }
    *bound = -cost / steps;
    usp_tensor_free(&results[0]);
    usp_tensor_free(&results[1]);
    return st == USP_END ? USP_OK : st;
}

static usp_status experiment(bool surrogate, double *before, double *after, usp_error *err)
{
    enum { BEFORE, TRAINING, AFTER, SAVERS };
    usp_saver *savers[SAVERS] = { 0 };
    model m = { 0 };
    usp_status st = usp_graph_new(&m.graph, err);
    for (int i = 0; st == USP_OK && i < SAVERS; i++)
        st = i == TRAINING ? make_saver(1, TRAINING_SERIES, &savers[i], err)
                           : make_saver(2, HELD_OUT_SERIES, &savers[i], err);
    if (st == USP_OK)
        st = usp_session_new(m.graph, &m.session, err);
    if (st == USP_OK)
        st = add_weights(&m, err);
    if (st == USP_OK)
        st = measure_bound(&m, savers[BEFORE], before, err);
    if (st == USP_OK)
        st = train(&m, savers[TRAINING], surrogate, err);
    if (st == USP_OK)
        st = measure_bound(&m, savers[AFTER], after, err);
    usp_session_free(m.session);
    usp_graph_free(m.graph);
    for (int i = 0; i < SAVERS; i++)
        usp_saver_free(savers[i]);
    return st;
}

static const char *fault_of(double before, double plain, double after)
{
    if (!(after > before + MARGIN && after > plain + MARGIN))
        return "the surrogate loss gains too little";
    if (!(after > ideal(0.5) + LUCK))
        return "the prior has learnt nothing from the past";
    return after < ideal(FLIP) + LUCK ? NULL : "the bound is above the truth";
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        fprintf(stderr, "usage: %s\n", argv[0]);
        return 2;
    }
    double before = 0, plain = 0, after = 0;
    usp_error err;
    if (experiment(false, &before, &plain, &err) != USP_OK ||
        experiment(true, &before, &after, &err) != USP_OK) {
        fprintf(stderr, "latent_rnn: %s\n", err.message);
        return 1;
    }
    printf("lower bound on the log likelihood of held-out series, in nats a step\n"
           "%8.2f before training\n"
           "%8.2f trained on the plain sum of the costs\n"
           "%8.2f trained on the surrogate loss\n"
           "the most that a model can reach is %.2f, or %.2f if it has no memory\n",
           before, plain, after, ideal(FLIP), ideal(0.5));
    const char *fault = fault_of(before, plain, after);
    if (fault)
        fprintf(stderr, "latent_rnn: %s\n", fault);
    return fault != NULL;
}
