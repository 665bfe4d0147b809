#include "ops/probability/scalar_family.h"

static bool uniform_prepare(usp_distribution *d)
{
    for (int i = 0; i < 2; i++)
        if (!d->p[i])
            d->p[i] = usp_real(d, i);
    if (d->flags & USP_VALIDATE_ARGS) {
        usp_value *ordered = usp_less(d->p[0], d->p[1]);
        d->p[0] = usp_demand(d, d->p[0], ordered, d->p[0], "a", "less than b");
    }
    return d->p[0] && d->p[1];
}

static usp_value *uniform_sample(const usp_distribution *d, usp_draw draw)
{
    return usp_draw_uniform(draw, d->p[0], d->p[1]);
}

static usp_value *uniform_log_prob(const usp_distribution *d, usp_value *x)
{
    return usp_uniform_log_density(d->p[0], d->p[1], x);
}

static usp_value *uniform_log_cdf(const usp_distribution *d, usp_value *x)
{
    return usp_uniform_log_cdf(d->p[0], d->p[1], x);
}

static usp_value *uniform_log_survival(const usp_distribution *d, usp_value *x)
{
    return usp_uniform_log_cdf(usp_neg(d->p[1]), usp_neg(d->p[0]), usp_neg(x));
}

static usp_value *uniform_mean(const usp_distribution *d)
{
    return usp_add(times(d, d->p[0], 0.5), times(d, d->p[1], 0.5));
}

static usp_value *uniform_width(const usp_distribution *d)
{
    return usp_sub(d->p[1], d->p[0]);
}

static usp_value *uniform_variance(const usp_distribution *d)
{
    return usp_div(usp_square(uniform_width(d)), usp_real(d, 12));
}

static usp_value *uniform_stddev(const usp_distribution *d)
{
    return usp_div(uniform_width(d), usp_real(d, sqrt(12)));
}

static usp_value *uniform_entropy(const usp_distribution *d)
{
    return usp_sub(usp_real(d, 0), uniform_log_prob(d, d->p[0]));
}

const usp_family_row usp_uniform_row = {
    .name = "Uniform",
    .params = { { .name = "a", .domain = USP_FINITE, .optional = true },
                { .name = "b", .domain = USP_FINITE, .optional = true } },
    .reparameterized = true,
    .support = USP_NUMBER,
    .prepare = uniform_prepare,
    .sample = uniform_sample,
    .log_prob = uniform_log_prob,
    .log_cdf = uniform_log_cdf,
    .log_survival = uniform_log_survival,
    .mean = uniform_mean,
    .variance = uniform_variance,
    .stddev = uniform_stddev,
    .entropy = uniform_entropy,
};
