/* The two multivariate normals. p[0] is mu. p[1] is diag_stdev, or else sigma, and then p[2] is its
 * lower Cholesky factor. */
#include "ops/linalg.h"
#include "ops/probability/densities.h"
#include "ops/probability/draws.h"

#define HALF_LOG_2_PI 0.91893853320467274178

static bool is_full(const usp_distribution *d)
{
    return d->family == USP_MULTIVARIATE_NORMAL_FULL;
}

/* Every method uses one of the three, and so fails with the factor. */
static bool factor_sigma(usp_distribution *d)
{
    d->p[2] = usp_cholesky_of(d->p[1], d->row.name, "sigma");
    d->p[1] = usp_after(USP_LIST(d->p[2]), usp_mirror_lower(d->p[1]));
    d->p[0] = usp_after(USP_LIST(d->p[2]), d->p[0]);
    return d->p[0] && d->p[1];
}

static usp_value *covariance(const usp_distribution *d, const char *name)
{
    if (strcmp(name, "sigma") != 0)
        return NULL;
    usp_value *sizes =
        usp_join_sizes(d->batch_sizes, usp_join_sizes(d->event_sizes, d->event_sizes));
    return usp_broadcast_to(is_full(d) ? d->p[1] : usp_matrix_diag(usp_square(d->p[1])), sizes);
}

static usp_value *diag_sample(const usp_distribution *d, usp_draw draw)
{
    draw.sizes = usp_join_sizes(draw.sizes, d->event_sizes);
    return usp_draw_normal(draw, d->p[0], d->p[1]);
}

static usp_value *full_sample(const usp_distribution *d, usp_draw draw)
{
    draw.sizes = usp_join_sizes(draw.sizes, d->event_sizes);
    usp_value *z = usp_expand_dims(usp_draw_normal(draw, usp_real(d, 0), usp_real(d, 1)), -1);
    return usp_add(d->p[0], usp_squeeze(usp_triangular_product(d->p[2], false, z), -1));
}

/* Half the log of the covariance's determinant, plus `each` for each of its rows. */
static usp_value *log_volume(const usp_distribution *d, double each)
{
    usp_value *scales = is_full(d) ? usp_matrix_diag_part(d->p[2]) : d->p[1];
    return usp_reduce_sum(usp_add(usp_log(scales), usp_real(d, each)), -1);
}

static usp_value *diag_log_prob(const usp_distribution *d, usp_value *x)
{
    return usp_reduce_sum(usp_normal_log_density(d->p[0], d->p[1], x), -1);
}

/* What is infinite or NaN goes around the solve, which would spread it to sigma's gradient even
 * from masked padding, and would subtract one infinity from another. */
static usp_value *full_log_prob(const usp_distribution *d, usp_value *x)
{
    usp_value *away = usp_sub(x, d->p[0]), *finite = usp_is_finite(away);
    usp_value *z = usp_expand_dims(usp_select(finite, away, usp_real(d, 0)), -1);
    z = usp_squeeze(usp_triangular_solve(d->p[2], false, z), -1);
    z = usp_select(finite, z, usp_stop_gradient(away));
    usp_value *each = usp_normal_log_density(usp_real(d, 0), usp_real(d, 1), z);
    return usp_sub(usp_reduce_sum(each, -1), log_volume(d, 0));
}

static usp_value *mean(const usp_distribution *d)
{
    return d->p[0];
}

static usp_value *diag_stddev(const usp_distribution *d)
{
    return d->p[1];
}

static usp_value *variance(const usp_distribution *d)
{
    return is_full(d) ? usp_matrix_diag_part(d->p[1]) : usp_square(d->p[1]);
}

static usp_value *entropy(const usp_distribution *d)
{
    return log_volume(d, HALF_LOG_2_PI + 0.5);
}

#define SHARED                                                                            \
    .event_rank = 1, .reparameterized = true, .support = USP_NUMBER, .param = covariance, \
    .mean = mean, .variance = variance, .mode = mean, .entropy = entropy

const usp_family_row usp_mvn_diag_row = {
    .name = "MultivariateNormalDiag",
    .params = { { "mu", USP_FINITE, 1, false }, { "diag_stdev", USP_POSITIVE, 1, false } },
    .sample = diag_sample,
    .log_prob = diag_log_prob,
    .stddev = diag_stddev,
    SHARED,
};

const usp_family_row usp_mvn_full_row = {
    .name = "MultivariateNormalFull",
    .params = { { "mu", USP_FINITE, 1, false }, { "sigma", USP_UNCHECKED, 2, false } },
    .prepare = factor_sigma,
    .sample = full_sample,
    .log_prob = full_log_prob,
    SHARED,
};
