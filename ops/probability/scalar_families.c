/* The continuous families of scalars. */
#include <math.h>
#include <string.h>

#include "ops/probability/densities.h"
#include "ops/probability/draws.h"
#include "ops/probability/tails.h"

static usp_value *plus(const usp_distribution *d, usp_value *x, double number)
{
    return usp_add(x, usp_real(d, number));
}

static usp_value *times(const usp_distribution *d, usp_value *x, double number)
{
    return usp_mul(x, usp_real(d, number));
}

static usp_value *above(const usp_distribution *d, usp_value *x, double number)
{
    return usp_greater(x, usp_real(d, number));
}

static usp_value *or_else(const usp_distribution *d, usp_value *holds, usp_value *x, double number)
{
    return usp_select(holds, x, usp_real(d, number));
}

/* a / b where `holds`. Elsewhere nothing is divided by 0, which would make the gradient NaN. */
static usp_value *ratio_or_else(const usp_distribution *d, usp_value *holds, usp_value *a,
                                usp_value *b, double number)
{
    return or_else(d, holds, usp_div(a, or_else(d, holds, b, 1)), number);
}

/* The softplus of a very negative number is 0. */
static bool take_softplus(usp_distribution *d)
{
    for (int i = 0; i < 2; i++) {
        usp_value *raw = d->p[i];
        d->p[i] = usp_softplus(raw);
        if (d->flags & USP_VALIDATE_ARGS)
            d->p[i] = usp_demand(d, d->p[i], above(d, d->p[i], 0), raw, d->row.params[i].name,
                                 "large enough to have a positive softplus");
    }
    return d->p[0] && d->p[1];
}

/* ---- Normal ---- */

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

/* ---- StudentT ---- */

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

/* ---- Uniform ---- */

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

/* ---- Gamma, and its kinds ---- */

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

/* ---- Beta, and its kind ---- */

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
