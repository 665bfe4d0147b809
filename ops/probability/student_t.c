#include "ops/probability/scalar_family.h"

static usp_value *student_t_sample(const usp_distribution *d, usp_draw draw)
{
    return usp_draw_student_t(draw, d->p[0], d->p[1], d->p[2]);
}

static usp_value *student_t_log_prob(const usp_distribution *d, usp_value *x)
{
    return usp_student_t_log_density(d->p[0], d->p[1], d->p[2], x);
}

static usp_value *student_t_log_cdf(const usp_distribution *d, usp_value *x)
{
    return usp_student_t_log_tail(d->p[0], d->p[1], d->p[2], x, false);
}

static usp_value *student_t_log_survival(const usp_distribution *d, usp_value *x)
{
    return usp_student_t_log_tail(d->p[0], d->p[1], d->p[2], x, true);
}

static usp_value *student_t_mean(const usp_distribution *d)
{
    return or_else(d, above(d, d->p[0], 1), d->p[1], NAN);
}

static usp_value *student_t_mode(const usp_distribution *d)
{
    return d->p[1];
}

/* The variance, or its root. It is infinite for a df up to 2, and not defined for one up to 1. */
static usp_value *student_t_spread(const usp_distribution *d, bool root)
{
    usp_value *df = d->p[0], *sigma = d->p[2], *finite = above(d, df, 2);
    usp_value *factor = plus(d, ratio_or_else(d, finite, usp_real(d, 2), plus(d, df, -2), 0), 1);
    usp_value *spread =
        root ? usp_mul(sigma, usp_sqrt(factor)) : usp_mul(usp_square(sigma), factor);
    return or_else(d, above(d, df, 1), or_else(d, finite, spread, INFINITY), NAN);
}

static usp_value *student_t_variance(const usp_distribution *d)
{
    return student_t_spread(d, false);
}

static usp_value *student_t_stddev(const usp_distribution *d)
{
    return student_t_spread(d, true);
}

static usp_value *student_t_entropy(const usp_distribution *d)
{
    return usp_student_t_entropy(d->p[0], d->p[2]);
}

const usp_family_row usp_student_t_row = {
    .name = "StudentT",
    .params = { { .name = "df", .domain = USP_POSITIVE },
                { .name = "mu", .domain = USP_FINITE },
                { .name = "sigma", .domain = USP_POSITIVE } },
    .support = USP_NUMBER,
    .sample = student_t_sample,
    .log_prob = student_t_log_prob,
    .log_cdf = student_t_log_cdf,
    .log_survival = student_t_log_survival,
    .mean = student_t_mean,
    .variance = student_t_variance,
    .stddev = student_t_stddev,
    .mode = student_t_mode,
    .entropy = student_t_entropy,
};
