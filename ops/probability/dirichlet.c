/* Dirichlet and DirichletMultinomial. Their formulas and draws are in float64 for either dtype. */
#include <float.h>
#include <math.h>

#include "ops/probability/draws.h"
#include "ops/probability/vectorwise.h"

static usp_value *as(usp_value *x, usp_dtype dtype)
{
    return x && x->type.dtype == dtype ? x : usp_cast(x, dtype);
}

static usp_value *wide(usp_value *x)
{
    return as(x, USP_FLOAT64);
}

static usp_value *alpha_of(const usp_distribution *d)
{
    return d->p[d->family == USP_DIRICHLET_MULTINOMIAL];
}

static usp_value *sum_of(usp_value *x)
{
    return usp_expand_dims(usp_reduce_sum(x, -1), -1);
}

static usp_value *shares(const usp_distribution *d)
{
    return usp_div(alpha_of(d), sum_of(alpha_of(d)));
}

/* p (1 - p) for each share. Where p is near 1, the others are summed rather than it subtracted. */
static usp_value *spread(const usp_distribution *d)
{
    usp_value *p = shares(d), *top = usp_greater(p, usp_real(d, 0.75));
    usp_value *others = sum_of(usp_select(top, usp_real(d, 0), p));
    return usp_mul(p, usp_select(top, others, usp_sub(usp_real(d, 1), p)));
}

static usp_value *log_weights(const usp_distribution *d, usp_draw draw)
{
    draw.sizes = usp_join_sizes(draw.sizes, d->event_sizes);
    return usp_draw_log_gamma(draw, wide(alpha_of(d)));
}

/* A share that underflows is raised to the least normal number, so that its log_prob is finite. */
static usp_value *dirichlet_sample(const usp_distribution *d, usp_draw draw)
{
    return usp_maximum(as(usp_softmax(log_weights(d, draw), -1), d->dtype),
                       usp_real(d, d->dtype == USP_FLOAT32 ? FLT_MIN : DBL_MIN));
}

static usp_value *check_simplex(const usp_distribution *d, usp_value *x)
{
    usp_value *sum = usp_reduce_sum(x, -1), *error = usp_abs(usp_sub(sum, usp_real(d, 1)));
    usp_value *limit = usp_real(d, d->dtype == USP_FLOAT32 ? 1e-5 : 1e-9);
    return usp_demand(d, x, usp_less_equal(error, limit), sum, "the sum of x", "1");
}

static usp_value *dirichlet_log_prob(const usp_distribution *d, usp_value *x)
{
    return as(usp_dirichlet_log_prob(wide(d->p[0]), wide(x)), d->dtype);
}

static usp_value *dirichlet_variance(const usp_distribution *d)
{
    return usp_div(spread(d), usp_add(sum_of(d->p[0]), usp_real(d, 1)));
}

static usp_value *dirichlet_mode(const usp_distribution *d)
{
    usp_value *over = usp_sub(d->p[0], usp_real(d, 1));
    usp_value *peaked = usp_expand_dims(usp_reduce_all(usp_greater(over, usp_real(d, 0)), -1), -1);
    over = usp_select(peaked, over, usp_real(d, 1)); /* so that no gradient is NaN */
    return usp_select(peaked, usp_div(over, sum_of(over)), usp_real(d, NAN));
}

static usp_value *dirichlet_entropy(const usp_distribution *d)
{
    return as(usp_dirichlet_entropy(wide(d->p[0])), d->dtype);
}

const usp_family_row usp_dirichlet_row = {
    .name = "Dirichlet",
    .params = { { "alpha", USP_POSITIVE, 1, false } },
    .event_rank = 1,
    .support = USP_UNIT_INTERVAL,
    .check_value = check_simplex,
    .sample = dirichlet_sample,
    .log_prob = dirichlet_log_prob,
    .mean = shares,
    .variance = dirichlet_variance,
    .mode = dirichlet_mode,
    .entropy = dirichlet_entropy,
};

static usp_value *multinomial_sample(const usp_distribution *d, usp_draw draw)
{
    usp_value *weights = log_weights(d, usp_draw_again(draw, 1));
    draw.sizes = usp_join_sizes(draw.sizes, d->event_sizes);
    return as(usp_draw_multinomial(draw, wide(d->p[0]), weights), d->dtype);
}

static usp_value *check_counts(const usp_distribution *d, usp_value *x)
{
    usp_value *sum = usp_reduce_sum(x, -1);
    return usp_demand(d, x, usp_equal(sum, d->p[0]), sum, "the sum of x", "n");
}

/* As in TensorFlow, n enters only the multinomial coefficient. */
static usp_value *multinomial_log_prob(const usp_distribution *d, usp_value *x)
{
    usp_value *counts = wide(x), *one = usp_scalar(d->graph, USP_FLOAT64, 1);
    usp_value *mismatch = usp_sub(usp_lgamma(usp_add(wide(d->p[0]), one)),
                                  usp_lgamma(usp_add(usp_reduce_sum(counts, -1), one)));
    return as(usp_add(usp_dirichlet_multinomial_log_prob(wide(d->p[1]), counts), mismatch),
              d->dtype);
}

static usp_value *multinomial_mean(const usp_distribution *d)
{
    return usp_mul(usp_expand_dims(d->p[0], -1), shares(d));
}

static usp_value *multinomial_variance(const usp_distribution *d)
{
    usp_value *n = usp_expand_dims(d->p[0], -1), *a = sum_of(d->p[1]);
    usp_value *dispersion = usp_div(usp_add(n, a), usp_add(a, usp_real(d, 1)));
    return usp_mul(usp_mul(n, spread(d)), dispersion);
}

const usp_family_row usp_dirichlet_multinomial_row = {
    .name = "DirichletMultinomial",
    .params = { { "n", USP_COUNT, 0, false }, { "alpha", USP_POSITIVE, 1, false } },
    .event_rank = 1,
    .discrete = true,
    .support = USP_COUNT,
    .check_value = check_counts,
    .sample = multinomial_sample,
    .log_prob = multinomial_log_prob,
    .mean = multinomial_mean,
    .variance = multinomial_variance,
};
