/* WishartFull. p[0] is df, p[1] the scale and p[2] its lower Cholesky factor L.
 *
 * By Bartlett's decomposition a draw is L T (L T)', where T is lower triangular with standard
 * normals below its diagonal, and T[i,i]^2 is Chi2(df - i). Written in T, the density and the
 * entropy take their large terms from Gamma's, which do not cancel. */
#include <math.h>

#include "ops/linalg.h"
#include "ops/probability/draws.h"

#define LOG_2_PI 1.8378770664093454836

/* v[i] v[j] */
static usp_value *pairs(usp_value *v)
{
    return usp_mul(usp_expand_dims(v, -1), usp_expand_dims(v, -2));
}

/* `x`, once each element is within rounding of its mirror image, on the scale of their diagonal. */
static usp_value *symmetric(const usp_distribution *d, usp_value *x, const char *name)
{
    usp_value *size = pairs(usp_sqrt(usp_abs(usp_matrix_diag_part(x))));
    usp_value *limit = usp_mul(size, usp_real(d, d->dtype == USP_FLOAT32 ? 1e-5 : 1e-9));
    usp_value *holds = usp_less_equal(usp_abs(usp_sub(x, usp_matrix_transpose(x))), limit);
    return usp_demand(d, x, holds, x, name, "symmetric");
}

static usp_value *check_value(const usp_distribution *d, usp_value *x)
{
    return symmetric(d, x, "x");
}

/* 0, 1 ... k - 1 */
static usp_value *indexes(const usp_distribution *d)
{
    usp_value *ones = usp_ones(usp_sizes_of(d->p[2], d->p[2]->type.rank - 1, 1), d->dtype);
    return usp_sub(usp_cumsum(ones, -1), ones);
}

static usp_value *k_plus(const usp_distribution *d, double number)
{
    return usp_add(usp_cast(usp_size_of(d->p[2], -1), d->dtype), usp_real(d, number));
}

/* Every method uses df and the scale or its factor, and so meets both checks. */
static bool prepare(usp_distribution *d)
{
    usp_value *df = d->p[0], *scale = d->p[1];
    d->p[2] = usp_cholesky_of(scale, d->row.name, "scale");
    if (!d->p[2])
        return false;
    if (d->flags & USP_VALIDATE_ARGS)
        scale = symmetric(d, usp_after(USP_LIST(d->p[2]), scale), "scale");
    d->p[1] = usp_after(USP_LIST(d->p[2]), usp_mirror_lower(scale));
    d->p[0] = usp_demand(d, df, usp_greater_equal(df, k_plus(d, 0)), df, "df",
                         "at least the scale's number of rows");
    return d->p[0] && d->p[1];
}

static usp_value *half(usp_value *x)
{
    return usp_mul(x, usp_scalar_like(x, 0.5));
}

/* T[i,i]^2 is Gamma of this shape, and of rate 1/2. */
static usp_value *shapes(const usp_distribution *d)
{
    return half(usp_sub(usp_expand_dims(d->p[0], -1), indexes(d)));
}

static usp_distribution *squares(const usp_distribution *d)
{
    return usp_distribution_of(d->graph, USP_GAMMA,
                               USP_PARAMS({ "alpha", shapes(d) }, { "beta", usp_real(d, 0.5) }), 0);
}

static usp_value *sample(const usp_distribution *d, usp_draw draw)
{
    usp_draw below = usp_draw_again(draw, 1), on = draw;
    below.sizes = usp_join_sizes(draw.sizes, d->event_sizes);
    on.sizes = usp_join_sizes(draw.sizes, usp_sizes_of(d->p[2], d->p[2]->type.rank - 1, 1));
    usp_value *t =
        usp_add(usp_lower_triangle(usp_draw_normal(below, usp_real(d, 0), usp_real(d, 1)), 0),
                usp_matrix_diag(usp_sqrt(usp_draw_gamma(on, shapes(d), usp_real(d, 0.5)))));
    usp_value *root = usp_triangular_product(d->p[2], false, t);
    return usp_mirror_lower(usp_batch_matmul(root, false, root, true));
}

/* For each column of T, half the count of its normals. */
static usp_value *half_below(const usp_distribution *d)
{
    return half(usp_sub(k_plus(d, -1), indexes(d)));
}

/* For each column, with `each` for each of its normals: the log of the volume that a draw takes for
 * a unit of those and of T[i,i]^2, given the log of the last. */
static usp_value *log_volumes(const usp_distribution *d, usp_value *log_squares, double each)
{
    return usp_add(usp_mul(half_below(d), usp_add(log_squares, usp_real(d, 2 * each))),
                   usp_mul(k_plus(d, 1), usp_log(usp_matrix_diag_part(d->p[2]))));
}

static usp_value *log_prob(const usp_distribution *d, usp_value *x)
{
    usp_value *t = usp_triangular_solve(d->p[2], false, usp_cholesky_of(x, d->row.name, "x"));
    usp_value *on = usp_square(usp_matrix_diag_part(t));
    usp_value *below = half(usp_reduce_sum(usp_square(usp_lower_triangle(t, 0)), -1));
    usp_value *terms = usp_sub(usp_log_prob(squares(d), on), below);
    return usp_reduce_sum(usp_sub(terms, log_volumes(d, usp_log(on), LOG_2_PI / 2)), -1);
}

static usp_value *entropy(const usp_distribution *d)
{
    usp_value *mean_logs = usp_add(usp_digamma(shapes(d)), usp_real(d, log(2)));
    return usp_reduce_sum(
        usp_add(usp_entropy(squares(d)), log_volumes(d, mean_logs, (LOG_2_PI + 1) / 2)), -1);
}

static usp_value *for_matrices(usp_value *x)
{
    return usp_expand_dims(usp_expand_dims(x, -1), -1);
}

static usp_value *mean(const usp_distribution *d)
{
    return usp_mul(for_matrices(d->p[0]), d->p[1]);
}

static usp_value *variance(const usp_distribution *d)
{
    return usp_mul(for_matrices(d->p[0]),
                   usp_add(usp_square(d->p[1]), pairs(usp_matrix_diag_part(d->p[1]))));
}

/* Through the correlations, so that no square is out of range. */
static usp_value *stddev(const usp_distribution *d)
{
    usp_value *size = pairs(usp_sqrt(usp_matrix_diag_part(d->p[1])));
    usp_value *relative = usp_add(usp_square(usp_div(d->p[1], size)), usp_real(d, 1));
    return usp_mul(size, usp_sqrt(usp_mul(for_matrices(d->p[0]), relative)));
}

static usp_value *mode(const usp_distribution *d)
{
    usp_value *over = for_matrices(usp_sub(d->p[0], k_plus(d, 1)));
    return usp_select(usp_less(over, usp_real(d, 0)), usp_real(d, NAN), usp_mul(over, d->p[1]));
}

const usp_family_row usp_wishart_full_row = {
    .name = "WishartFull",
    .params = { { "df", USP_FINITE, 0, false }, { "scale", USP_UNCHECKED, 2, false } },
    .event_rank = 2,
    .support = USP_FINITE,
    .prepare = prepare,
    .check_value = check_value,
    .sample = sample,
    .log_prob = log_prob,
    .mean = mean,
    .variance = variance,
    .stddev = stddev,
    .mode = mode,
    .entropy = entropy,
};
