/* Gamma, and its kinds. */
#include "ops/probability/scalar_family.h"

static usp_value *gamma_sample(const usp_distribution *d, usp_draw draw)
{
    return usp_draw_gamma(draw, d->p[0], d->p[1]);
}

static usp_value *gamma_log_prob(const usp_distribution *d, usp_value *x)
{
    return usp_gamma_log_density(d->p[0], d->p[1], x);
}

static usp_value *gamma_log_cdf(const usp_distribution *d, usp_value *x)
{
    return usp_gamma_log_tail(d->p[0], d->p[1], x, false);
}

static usp_value *gamma_log_survival(const usp_distribution *d, usp_value *x)
{
    return usp_gamma_log_tail(d->p[0], d->p[1], x, true);
}

static usp_value *gamma_mean(const usp_distribution *d)
{
    return usp_div(d->p[0], d->p[1]);
}

static usp_value *gamma_variance(const usp_distribution *d)
{
    return usp_div(gamma_mean(d), d->p[1]);
}

static usp_value *gamma_stddev(const usp_distribution *d)
{
    return usp_div(usp_sqrt(d->p[0]), d->p[1]);
}

static usp_value *gamma_mode(const usp_distribution *d)
{
    return ratio_or_else(d, above(d, d->p[0], 1), plus(d, d->p[0], -1), d->p[1], NAN);
}

static usp_value *gamma_entropy(const usp_distribution *d)
{
    return usp_gamma_entropy(d->p[0], d->p[1]);
}

const usp_family_row usp_gamma_row = {
    .name = "Gamma",
    .params = { { .name = "alpha", .domain = USP_POSITIVE },
                { .name = "beta", .domain = USP_POSITIVE } },
    .support = USP_NON_NEGATIVE,
    .sample = gamma_sample,
    .log_prob = gamma_log_prob,
    .log_cdf = gamma_log_cdf,
    .log_survival = gamma_log_survival,
    .mean = gamma_mean,
    .variance = gamma_variance,
    .stddev = gamma_stddev,
    .mode = gamma_mode,
    .entropy = gamma_entropy,
};

const usp_family_row usp_gamma_with_softplus_row = {
    .name = "GammaWithSoftplusAlphaBeta",
    .parent = USP_GAMMA,
    .params = { { .name = "alpha", .domain = USP_FINITE },
                { .name = "beta", .domain = USP_FINITE } },
    .support = USP_NON_NEGATIVE,
    .prepare = take_softplus,
};

/* Gamma's parameters, and then its own. */
static bool chi2_prepare(usp_distribution *d)
{
    d->p[2] = d->p[0];
    d->p[0] = times(d, d->p[2], 0.5);
    d->p[1] = usp_real(d, 0.5);
    return d->p[0] && d->p[1];
}

static usp_value *chi2_param(const usp_distribution *d, const char *name)
{
    return strcmp(name, "df") == 0 ? d->p[2] : NULL;
}

const usp_family_row usp_chi2_row = {
    .name = "Chi2",
    .parent = USP_GAMMA,
    .params = { { .name = "df", .domain = USP_POSITIVE } },
    .support = USP_NON_NEGATIVE,
    .prepare = chi2_prepare,
    .param = chi2_param,
};
