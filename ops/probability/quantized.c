/* QuantizedDistribution. A probability is the difference of two of the base's tails, so those are
 * taken in float64 whatever the dtype. */
#include <math.h>

#include "ops/probability/distribution.h"
#include "ops/probability/pointwise.h"

#define DEEPEST 16 /* of bases within bases */

enum { LOWER, UPPER };

/* The inputs are the logarithms of two nested tails, and of the density at the two Gauss-Legendre
 * points between them. Where the tails nearly cancel, the quadrature has more digits. It is used
 * only if it agrees with the digits that they have, since a density need not be smooth. */
static double between(const usp_points *s, size_t i, double slopes[4])
{
    const double outer = s->in[0][i], inner = s->in[1][i], a = s->in[2][i], b = s->in[3][i];
    const double share = -expm1(inner - outer);
    slopes[0] = slopes[1] = slopes[2] = slopes[3] = 0;
    if (outer == -INFINITY)
        return outer;
    if (share < 1e-3) {
        const double estimate = fmax(a, b) + log1p(exp(-fabs(a - b))) - M_LN2;
        const double noise = 1e-12 * fmax(1, -outer);
        if (noise > 1 ? estimate < 0 : fabs(exp(estimate - outer) - share) <= noise) {
            slopes[2] = 1 / (1 + exp(b - a));
            slopes[3] = 1 / (1 + exp(a - b));
            return estimate;
        }
    }
    if (share <= 0)
        return -INFINITY;
    slopes[0] = 1 / share;
    slopes[1] = -1 / expm1(outer - inner);
    return outer + (share < 0.5 ? log(share) : log1p(-exp(inner - outer)));
}

static void between_values(const usp_points *s)
{
    double unused[4];
    for (size_t i = 0; i < s->count; i++)
        s->out[0][i] = between(s, i, unused);
}

static void between_slopes(const usp_points *s)
{
    for (size_t i = 0; i < s->count; i++) {
        double slopes[4];
        between(s, i, slopes);
        for (size_t input = 0; input < 4; input++)
            s->out[input][i] = slopes[input];
    }
}

const usp_op usp_quantized_ops[] = {
    USP_POINTWISE_ROW("log_mass_between", between_values, between_slopes),
    { 0 },
};

/* The same distribution in float64. NULL stays in its graph as an error. */
static const usp_distribution *widened(const usp_distribution *d)
{
    if (d->dtype == USP_FLOAT64)
        return d;
    usp_distribution wide = *d;
    wide.dtype = USP_FLOAT64;
    for (int i = 0; i <= USP_MAX_PARAMS; i++) {
        wide.p[i] = usp_cast(d->p[i], USP_FLOAT64);
        if (d->p[i] && !wide.p[i])
            return NULL;
    }
    wide.base = d->base ? widened(d->base) : NULL;
    return d->base && !wide.base ? NULL : usp_distribution_keep(&wide);
}

/* For a whole `y`. */
static usp_value *tail(const usp_distribution *d, usp_value *y, bool upper)
{
    const usp_distribution *base = d->base;
    usp_value *none = usp_real(d, -INFINITY), *all = usp_real(d, 0);
    usp_value *result = y ? (upper ? base->row.log_survival : base->row.log_cdf)(base, y) : NULL;
    if (d->p[LOWER])
        result = usp_select(usp_less(y, d->p[LOWER]), upper ? all : none, result);
    if (d->p[UPPER])
        result = usp_select(usp_greater_equal(y, d->p[UPPER]), upper ? none : all, result);
    return result;
}

static usp_value *floored_tail(const usp_distribution *d, usp_value *x, bool upper)
{
    const usp_distribution *wide = widened(d);
    return wide ? usp_cast(tail(wide, usp_floor(usp_cast(x, USP_FLOAT64)), upper), d->dtype) : NULL;
}

static usp_value *log_cdf(const usp_distribution *d, usp_value *x)
{
    return floored_tail(d, x, false);
}

static usp_value *log_survival(const usp_distribution *d, usp_value *x)
{
    return floored_tail(d, x, true);
}

static usp_value *density(const usp_distribution *d, usp_value *y, double below)
{
    while (d->base)
        d = d->base;
    usp_value *x = usp_sub(y, usp_real(d, below));
    return x ? d->row.log_prob(d, x) : NULL;
}

static usp_value *log_prob(const usp_distribution *narrow, usp_value *x)
{
    const usp_distribution *d = widened(narrow);
    if (!d)
        return NULL;
    usp_value *y = usp_floor(usp_cast(x, USP_FLOAT64)), *before = usp_sub(y, usp_real(d, 1));
    usp_value *up_to = tail(d, y, false), *from = tail(d, before, true);
    usp_value *high = usp_less(from, up_to); /* the smaller tail has more of the digits */
    const double gauss = 0.5 / sqrt(3);
    usp_value *mass = usp_apply(usp_quantized_ops,
                                USP_LIST(usp_select(high, from, up_to),
                                         usp_select(high, tail(d, y, true), tail(d, before, false)),
                                         density(d, y, 0.5 - gauss), density(d, y, 0.5 + gauss)));
    return usp_cast(mass, narrow->dtype);
}

static usp_value *sample(const usp_distribution *d, usp_draw draw)
{
    usp_value *y = usp_ceil(d->base->row.sample(d->base, draw));
    y = d->p[LOWER] ? usp_maximum(y, d->p[LOWER]) : y;
    return d->p[UPPER] ? usp_minimum(y, d->p[UPPER]) : y;
}

static bool prepare(usp_distribution *d)
{
    int depth = 1;
    for (const usp_distribution *base = d->base; base->base; base = base->base)
        depth++;
    if (depth > DEEPEST)
        return usp_graph_refuse(d->graph, d->row.name, "nests more than %d deep", DEEPEST) != NULL;
    if (!d->base->row.log_cdf)
        return usp_graph_refuse(d->graph, d->row.name, "the base needs a cdf, and %s has none",
                                d->base->row.name) != NULL;
    if (!d->p[LOWER] || !d->p[UPPER] || !(d->flags & USP_VALIDATE_ARGS))
        return true;
    d->p[LOWER] = usp_demand(d, d->p[LOWER], usp_less(d->p[LOWER], d->p[UPPER]), d->p[LOWER],
                             "lower_cutoff", "below upper_cutoff");
    return d->p[LOWER] != NULL;
}

const usp_family_row usp_quantized_row = {
    .name = "QuantizedDistribution",
    .params = { { "lower_cutoff", USP_WHOLE, .optional = true },
                { "upper_cutoff", USP_WHOLE, .optional = true } },
    .discrete = true,
    .support = USP_WHOLE,
    .prepare = prepare,
    .sample = sample,
    .log_prob = log_prob,
    .log_cdf = log_cdf,
    .log_survival = log_survival,
};
