/* Beta, and its kind. */
#include "ops/probability/scalar_family.h"

static usp_value *beta_sample(const usp_distribution *d, usp_draw draw)
{
    return usp_draw_beta(draw, d->p[0], d->p[1]);
}

static usp_value *beta_log_prob(const usp_distribution *d, usp_value *x)
{
    return usp_beta_log_density(d->p[0], d->p[1], x);
}

static usp_value *beta_log_cdf(const usp_distribution *d, usp_value *x)
{
    return usp_beta_log_tail(d->p[0], d->p[1], x, false);
}

static usp_value *beta_log_survival(const usp_distribution *d, usp_value *x)
{
    return usp_beta_log_tail(d->p[0], d->p[1], x, true);
}

/* a / (a + b), in a form whose gradient does not cancel where one is far the larger. */
static usp_value *share(const usp_distribution *d, usp_value *a, usp_value *b)
{
    usp_value *sum = usp_add(a, b);
    return usp_select(usp_greater(a, b), usp_sub(usp_real(d, 1), usp_div(b, sum)), usp_div(a, sum));
}

static usp_value *beta_mean(const usp_distribution *d)
{
    return share(d, d->p[0], d->p[1]);
}

static usp_value *beta_variance(const usp_distribution *d)
{
    usp_value *a = d->p[0], *b = d->p[1];
    return usp_div(usp_mul(share(d, a, b), share(d, b, a)), plus(d, usp_add(a, b), 1));
}

static usp_value *beta_mode(const usp_distribution *d)
{
    usp_value *peaked = usp_logical_and(above(d, d->p[0], 1), above(d, d->p[1], 1));
    usp_value *a = or_else(d, peaked, plus(d, d->p[0], -1), 1);
    usp_value *b = or_else(d, peaked, plus(d, d->p[1], -1), 1);
    return or_else(d, peaked, share(d, a, b), NAN);
}

static usp_value *beta_entropy(const usp_distribution *d)
{
    return usp_beta_entropy(d->p[0], d->p[1]);
}

const usp_family_row usp_beta_row = {
    .name = "Beta",
    .params = { { .name = "a", .domain = USP_POSITIVE }, { .name = "b", .domain = USP_POSITIVE } },
    .support = USP_UNIT_INTERVAL,
    .sample = beta_sample,
    .log_prob = beta_log_prob,
    .log_cdf = beta_log_cdf,
    .log_survival = beta_log_survival,
    .mean = beta_mean,
    .variance = beta_variance,
    .mode = beta_mode,
    .entropy = beta_entropy,
};

const usp_family_row usp_beta_with_softplus_row = {
    .name = "BetaWithSoftplusAB",
    .parent = USP_BETA,
    .params = { { .name = "a", .domain = USP_FINITE }, { .name = "b", .domain = USP_FINITE } },
    .support = USP_UNIT_INTERVAL,
    .prepare = take_softplus,
};
