/* Bernoulli. d->p is the logits, p, log p and log(1 - p), each from the one that was given. */
#include <math.h>

#include "ops/probability/draws.h"
#include "ops/probability/pointwise.h"

enum { LOGITS, P, LOG_P, LOG_Q };
enum { OF_LOGITS, OF_P, ENTROPY };

/* What has no weight adds nothing, even if it is infinite. */
static double weighed(double weight, double x)
{
    return weight == 0 && !isnan(x) ? 0 : weight * x;
}

static double log_sigmoid(double x)
{
    return (x < 0 ? x : 0) - log1p(exp(-fabs(x)));
}

static void of_logits(const usp_points *s)
{
    for (size_t i = 0; i < s->count; i++) {
        const double logit = s->in[0][i], x = s->in[1][i];
        s->out[0][i] = weighed(x, log_sigmoid(logit)) + weighed(1 - x, log_sigmoid(-logit));
    }
}

static void of_logits_slopes(const usp_points *s)
{
    for (size_t i = 0; i < s->count; i++) {
        const double logit = s->in[0][i], x = s->in[1][i];
        s->out[0][i] = x / (1 + exp(logit)) - (1 - x) / (1 + exp(-logit));
        s->out[1][i] = logit;
    }
}

static void of_p(const usp_points *s)
{
    for (size_t i = 0; i < s->count; i++) {
        const double p = s->in[0][i], x = s->in[1][i];
        s->out[0][i] = weighed(x, log(p)) + weighed(1 - x, log1p(-p));
    }
}

static void of_p_slopes(const usp_points *s)
{
    for (size_t i = 0; i < s->count; i++) {
        const double p = s->in[0][i], x = s->in[1][i];
        s->out[0][i] = weighed(x, 1 / p) - weighed(1 - x, 1 / (1 - p));
        s->out[1][i] = log(p) - log1p(-p);
    }
}

/* Of the logits, which keep both tails. */
static void entropy_of(const usp_points *s)
{
    for (size_t i = 0; i < s->count; i++) {
        const double size = fabs(s->in[0][i]), odds = exp(-size);
        s->out[0][i] = log1p(odds) + weighed(odds / (1 + odds), size);
    }
}

static void entropy_slopes(const usp_points *s)
{
    for (size_t i = 0; i < s->count; i++) {
        const double logit = s->in[0][i], odds = exp(-fabs(logit));
        s->out[0][i] = -weighed(odds / ((1 + odds) * (1 + odds)), logit);
    }
}

const usp_op usp_bernoulli_ops[] = {
    [OF_LOGITS] = USP_POINTWISE_ROW("bernoulli_of_logits", of_logits, of_logits_slopes),
    [OF_P] = USP_POINTWISE_ROW("bernoulli_of_p", of_p, of_p_slopes),
    [ENTROPY] = USP_POINTWISE_ROW("bernoulli_entropy", entropy_of, entropy_slopes),
    { 0 },
};

static usp_value *log_prob(const usp_distribution *d, usp_value *x)
{
    const bool logits = d->given[LOGITS] != NULL;
    return usp_apply(&usp_bernoulli_ops[logits ? OF_LOGITS : OF_P],
                     USP_LIST(d->p[logits ? LOGITS : P], x));
}

static bool prepare(usp_distribution *d)
{
    if (!d->given[LOGITS] == !d->given[P])
        return usp_graph_refuse(d->graph, d->row.name, "takes exactly one of logits and p") != NULL;
    d->p[LOG_P] = log_prob(d, usp_real(d, 1));
    d->p[LOG_Q] = log_prob(d, usp_real(d, 0));
    if (d->given[P])
        d->p[LOGITS] = usp_sub(d->p[LOG_P], d->p[LOG_Q]);
    else
        d->p[P] = usp_sigmoid(d->p[LOGITS]);
    return d->p[LOGITS] && d->p[P] && d->p[LOG_P] && d->p[LOG_Q];
}

/* In float64, so that a rare outcome keeps its chance. */
static usp_value *sample(const usp_distribution *d, usp_draw draw)
{
    usp_value *given = usp_cast(d->p[d->given[P] ? P : LOGITS], USP_FLOAT64);
    usp_value *uniform =
        usp_draw_uniform(draw, usp_scalar_like(given, 0), usp_scalar_like(given, 1));
    return usp_cast(usp_less(uniform, d->given[P] ? given : usp_sigmoid(given)), USP_INT32);
}

static usp_value *mean(const usp_distribution *d)
{
    return d->p[P];
}

static usp_value *variance(const usp_distribution *d)
{
    return usp_mul(d->p[P], d->given[P] ? usp_sub(usp_real(d, 1), d->p[P])
                                        : usp_sigmoid(usp_neg(d->p[LOGITS])));
}

static usp_value *mode(const usp_distribution *d)
{
    return usp_cast(usp_greater(d->p[LOGITS], usp_real(d, 0)), USP_INT32);
}

static usp_value *entropy(const usp_distribution *d)
{
    return usp_apply(&usp_bernoulli_ops[ENTROPY], USP_LIST(d->p[LOGITS]));
}

const usp_family_row usp_bernoulli_row = {
    .name = "Bernoulli",
    .params = { { "logits", USP_NUMBER, .optional = true },
                { "p", USP_UNIT_INTERVAL, .optional = true } },
    .discrete = true,
    .dtype = USP_INT32,
    .support = USP_BIT,
    .prepare = prepare,
    .sample = sample,
    .log_prob = log_prob,
    .mean = mean,
    .variance = variance,
    .mode = mode,
    .entropy = entropy,
};
