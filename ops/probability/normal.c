#include "ops/probability/scalar_family.h"

static usp_value *normal_sample(const usp_distribution *d, usp_draw draw)
{
    return usp_draw_normal(draw, d->p[0], d->p[1]);
}

static usp_value *normal_log_prob(const usp_distribution *d, usp_value *x)
{
    return usp_normal_log_density(d->p[0], d->p[1], x);
}

static usp_value *normal_log_cdf(const usp_distribution *d, usp_value *x)
{
    return usp_normal_log_tail(d->p[0], d->p[1], x, false);
}

static usp_value *normal_log_survival(const usp_distribution *d, usp_value *x)
{
    return usp_normal_log_tail(d->p[0], d->p[1], x, true);
}

static usp_value *normal_mean(const usp_distribution *d)
{
    return d->p[0];
}

static usp_value *normal_stddev(const usp_distribution *d)
{
    return d->p[1];
}

static usp_value *normal_variance(const usp_distribution *d)
{
    return usp_square(d->p[1]);
}

static usp_value *normal_entropy(const usp_distribution *d)
{
    return plus(d, usp_log(d->p[1]), 0.5 + USP_LOG_ROOT_TWO_PI);
}

const usp_family_row usp_normal_row = {
    .name = "Normal",
    .params = { { .name = "mu", .domain = USP_FINITE },
                { .name = "sigma", .domain = USP_POSITIVE } },
    .reparameterized = true,
    .support = USP_NUMBER,
    .sample = normal_sample,
    .log_prob = normal_log_prob,
    .log_cdf = normal_log_cdf,
    .log_survival = normal_log_survival,
    .mean = normal_mean,
    .variance = normal_variance,
    .stddev = normal_stddev,
    .mode = normal_mean,
    .entropy = normal_entropy,
};
