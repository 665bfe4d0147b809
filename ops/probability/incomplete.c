/* With a small shape parameter, a series or a continued fraction gives the tail on the point's side
 * of the centre in at most some hundred terms. With large ones those are slow, but the density of
 * the point's logarithm or logit is then close to a parabola's exponential, which a fixed Gauss
 * rule integrates. A slope in a shape parameter is there the mean of the density's score in the
 * tail. */
#include "ops/probability/incomplete.h"

#include <float.h>
#include <math.h>
#include <stddef.h>

#include "ops/probability/special.h"

#define HALF_LOG_TAU 0.91893853320467274178
#define LARGE_SHAPE 100.0
#define MOST_TERMS 1000 /* several times what any sum takes; past it the result is NaN */
#define PRECISION (DBL_EPSILON / 2)
#define NODES 24

/* Gauss-Legendre on [0, 1]. */
static const struct {
    double at, weight;
} nodes[NODES] = {
    { 0.00240639000148932, 0.0061706148999936 },    { 0.012635722014345251, 0.014265694314466832 },
    { 0.030862723998633622, 0.022138719408709904 }, { 0.056792236497799485, 0.02964929245771839 },
    { 0.08999900701304854, 0.03667324070554015 },   { 0.12993790421072282, 0.04309508076597664 },
    { 0.17595317403151223, 0.04880932605205694 },   { 0.22728926430558022, 0.05372213505798282 },
    { 0.2831032461869774, 0.0577528340268628 },     { 0.3424786601519183, 0.060835236463901696 },
    { 0.40444056626319186, 0.06291872817341415 },   { 0.4679715535686972, 0.06396909767337608 },
    { 0.5320284464313028, 0.06396909767337608 },    { 0.5955594337368082, 0.06291872817341415 },
    { 0.6575213398480817, 0.060835236463901696 },   { 0.7168967538130225, 0.0577528340268628 },
    { 0.7727107356944197, 0.05372213505798282 },    { 0.8240468259684878, 0.04880932605205694 },
    { 0.8700620957892772, 0.04309508076597664 },    { 0.9100009929869515, 0.03667324070554015 },
    { 0.9432077635022005, 0.02964929245771839 },    { 0.9691372760013663, 0.022138719408709904 },
    { 0.9873642779856547, 0.014265694314466832 },   { 0.9975936099985107, 0.0061706148999936 },
};

/* A number and its slopes in the two shape parameters. */
typedef struct dual {
    double value, da, db;
} dual;

static dual plus(dual x, dual y)
{
    return (dual){ x.value + y.value, x.da + y.da, x.db + y.db };
}

static dual shifted(dual x, double by)
{
    return (dual){ x.value + by, x.da, x.db };
}

static dual scaled(dual x, double by)
{
    return (dual){ x.value * by, x.da * by, x.db * by };
}

static dual times(dual x, dual y)
{
    return (dual){ x.value * y.value, x.da * y.value + x.value * y.da,
                   x.db * y.value + x.value * y.db };
}

static dual inverse(dual x)
{
    double y = 1 / x.value;
    return (dual){ y, -x.da * y * y, -x.db * y * y };
}

static dual over(dual x, dual y)
{
    double ratio = x.value / y.value;
    return (dual){ ratio, (x.da - ratio * y.da) / y.value, (x.db - ratio * y.db) / y.value };
}

/* The slopes must settle too: at a whole parameter a sum ends early, but its slope goes on. */
typedef struct sum {
    dual total, size;
    bool settled;
} sum;

/* Subnormal terms can round to the same size for ever. */
static bool is_negligible(double term, double size)
{
    return term <= PRECISION * size + 64 * DBL_TRUE_MIN;
}

static void add_term(sum *s, dual term)
{
    dual size = { fabs(term.value), fabs(term.da), fabs(term.db) };
    s->total = plus(s->total, term);
    s->size = plus(s->size, size);
    s->settled = is_negligible(size.value, s->size.value) && is_negligible(size.da, s->size.da) &&
                 is_negligible(size.db, s->size.db);
}

static dual total_of(const sum *s)
{
    return s->settled ? s->total : (dual){ NAN, NAN, NAN };
}

/* b0 + a1 / (b1 + a2 / (b2 + ...)), as the sum of the steps between its convergents. */
typedef struct fraction {
    sum sum;
    dual step, ratio;
} fraction;

static void add_level(fraction *f, int level, dual a, dual b)
{
    dual part = level == 1 ? (dual){ 0 } : times(a, f->ratio);
    f->ratio = inverse(plus(b, part));
    f->step = times(level == 1 ? a : scaled(times(part, f->step), -1), f->ratio);
    add_term(&f->sum, f->step);
}

/* The tail that is the density, given as a logarithm, divided by `rate`. */
static usp_tail tail_of_rate(bool upper, dual log_density, dual rate)
{
    double log_rate = log(rate.value);
    return (usp_tail){ upper, log_density.value - log_rate, log_density.da - rate.da / rate.value,
                       log_density.db - rate.db / rate.value, log_rate };
}

/* For a below 1, where the lower tail can be so near 1 that its logarithm must be made of terms of
 * the size of a. It is exp(lead) (1 + a S), where S sums c(n) / (a + n) from n = 1, c(0) is 1 and
 * c(n) / c(n - 1) is x - bx / n. The density is a exp(lead + log_rest). */
static usp_tail small_shape_tail(double a, double x, double bx, dual lead, double log_rest)
{
    sum s = { 0 };
    dual power = { 1, 0, 0 };
    for (int n = 1; n < MOST_TERMS && !s.settled; n++) {
        power = times(power, (dual){ x - bx / n, 0, -x / n });
        add_term(&s, times(power, inverse((dual){ a + n, 1, 0 })));
    }
    dual rest = times((dual){ a, 1, 0 }, total_of(&s));
    double log_sum = log1p(rest.value);
    return (usp_tail){ false, lead.value + log_sum, lead.da + rest.da / (1 + rest.value),
                       lead.db + rest.db / (1 + rest.value), log(a) + log_rest - log_sum };
}

/* How far a logarithm with this slope and curvature goes before the rest is negligible. */
static double reach(double slope, double curvature)
{
    return 50 / (fabs(slope) / 2 + hypot(slope / 2, 5 * sqrt(curvature)));
}

/* exp(x) - 1 - x */
static double expm1_minus(double x)
{
    return -usp_log1p_minus(expm1(x));
}

/* log(a) - digamma(a) */
static double digamma_gap(double a)
{
    return 0.5 / a - usp_stirling_error_slope(a);
}

/* a (log(1 + d / a) - d / a), with its slope in a where a + d is fixed. `far` is that logarithm
 * computed another way, for where 1 + d / a would cancel. */
static dual deviance(double a, double d, double far)
{
    if (d < -a / 2)
        return (dual){ a * far - d, far, 0 };
    return (dual){ a * usp_log1p_minus(d / a), log1p(d / a), 0 };
}

usp_tail usp_tail_on(usp_tail tail, bool upper)
{
    if (tail.upper == upper)
        return tail;
    double other = tail.log < -M_LN2 ? log1p(-exp(tail.log)) : log(-expm1(tail.log));
    double log_odds = tail.log - other, odds = exp(log_odds);
    if (odds == 0) /* the slopes may have overflowed */
        tail.da = tail.db = 0;
    return (usp_tail){ upper, other, -odds * tail.da, -odds * tail.db,
                       log_odds == -INFINITY ? log_odds : tail.log_rate + log_odds };
}

usp_tail usp_normal_tail(double z)
{
    double far = fabs(z), log_density = -0.5 * z * z - HALF_LOG_TAU;
    if (far < 30) {
        double log_tail = log(erfc(far * M_SQRT1_2) / 2);
        return (usp_tail){ .upper = z > 0, .log = log_tail, .log_rate = log_density - log_tail };
    }
    double rate = far; /* Laplace's fraction */
    for (int n = 8; n > 0; n--)
        rate = far + n / rate;
    return tail_of_rate(z > 0, (dual){ log_density, 0, 0 }, (dual){ rate, 0, 0 });
}

/* d is z - a. */
static usp_tail large_gamma_tail(double a, double z, double log_z, double d)
{
    double span = copysign(reach(d, z), d), mass = 0, moment = 0;
    for (size_t i = 0; i < NODES; i++) {
        double s = span * nodes[i].at, part = nodes[i].weight * exp(-d * s - z * expm1_minus(s));
        mass += part;
        moment += part * s;
    }
    dual peak = deviance(a, d, log_z - log(a));
    double log_density = peak.value + 0.5 * log(a) - HALF_LOG_TAU - usp_stirling_error(a);
    double log_rate = -log(mass * fabs(span));
    return (usp_tail){ span > 0, log_density - log_rate, peak.da + moment / mass + digamma_gap(a),
                       0, log_rate };
}

usp_tail usp_gamma_tail(double a, double b, double x)
{
    double z = b * x, log_z = isnormal(z) ? log(z) : log(b) + log(x);
    if (a >= LARGE_SHAPE)
        return large_gamma_tail(a, z, log_z, fma(b, x, -a));
    if (a < 1 && z < a + 1) {
        dual lead = { a * log_z - usp_log_gamma_ratio(1, a), log_z - usp_digamma_of(1 + a), 0 };
        return small_shape_tail(a, 0, z, lead, -z);
    }
    dual log_density = { a * log_z - z - usp_log_gamma_of(a), log_z - usp_digamma_of(a), 0 };
    if (z < a + 1) {
        sum s = { 0 };
        dual term = inverse((dual){ a, 1, 0 });
        for (int n = 1; n < MOST_TERMS && !s.settled; n++) {
            add_term(&s, term);
            term = times(term, scaled(inverse((dual){ a + n, 1, 0 }), z));
        }
        return tail_of_rate(false, log_density, inverse(total_of(&s)));
    }
    fraction f = { 0 }; /* Legendre's */
    dual first = { z - a + 1, -1, 0 };
    add_term(&f.sum, first);
    for (int n = 1; n < MOST_TERMS && !f.sum.settled; n++)
        add_level(&f, n, (dual){ n * (a - n), n, 0 }, shifted(first, 2 * n));
    return tail_of_rate(true, log_density, total_of(&f.sum));
}

/* y is 1 - x, and d is (a + b) x - a. Each is precise, which a subtraction would not be. */
typedef struct beta_point {
    double a, b, x, y, log_x, log_y, d;
} beta_point;

static usp_tail large_beta_tail(beta_point p)
{
    double n = p.a + p.b, span = copysign(reach(p.d, n * p.x * p.y), p.d);
    double mass = 0, moment = 0, bent = 0;
    for (size_t i = 0; i < NODES; i++) {
        /* A step s in the logit adds y s - bend to log x, and -x s - bend to log y. */
        double s = span * nodes[i].at;
        double bend = log1p(p.y * expm1_minus(-p.x * s) + p.x * expm1_minus(p.y * s));
        double part = nodes[i].weight * exp(-p.d * s - n * bend);
        mass += part;
        moment += part * s;
        bent += part * bend;
    }
    dual of_a = deviance(p.a, p.d, p.log_x + log1p(p.b / p.a));
    dual of_b = deviance(p.b, -p.d, p.log_y + log1p(p.a / p.b));
    double log_density = of_a.value + of_b.value + 0.5 * log(p.a / n * p.b) - HALF_LOG_TAU +
                         usp_stirling_error(n) - usp_stirling_error(p.a) - usp_stirling_error(p.b);
    double log_rate = -log(mass * fabs(span)), shared = bent / mass + digamma_gap(n);
    return (usp_tail){ span > 0, log_density - log_rate,
                       of_a.da + p.y * moment / mass + digamma_gap(p.a) - shared,
                       of_b.da - p.x * moment / mass + digamma_gap(p.b) - shared, log_rate };
}

/* For x up to (a + 1) / (a + b + 2). */
static usp_tail lower_beta_tail(beta_point p)
{
    if (p.a < 1) {
        dual lead = { p.a * p.log_x + usp_log_gamma_ratio(p.b, p.a) - usp_log_gamma_ratio(1, p.a),
                      p.log_x + usp_digamma_of(p.a + p.b) - usp_digamma_of(1 + p.a),
                      usp_digamma_difference(p.b, p.a) };
        return small_shape_tail(p.a, p.x, p.b * p.x, lead, p.b * p.log_y);
    }
    /* The fraction of DiDonato and Morris, which does not cancel where x is near 1. */
    dual a = { p.a, 1, 0 }, b = { p.b, 0, 1 }, gap = { 1 - p.d, p.y, -p.x };
    fraction f = { 0 };
    add_term(&f.sum, times(over(a, shifted(a, 1)), gap));
    for (int n = 1; n < MOST_TERMS && !f.sum.settled; n++) {
        dual below = shifted(a, 2 * n - 1), lead = scaled(shifted(b, -n), n * p.x);
        dual above = times(over(shifted(a, n - 1), below),
                           over(scaled(shifted(plus(a, b), n - 1), p.x), below));
        dual rest = times(over(shifted(a, n), shifted(below, 2)), shifted(gap, n * (1 + p.y)));
        add_level(&f, n, times(above, lead), plus(shifted(over(lead, below), n), rest));
    }
    dual log_density = { p.a * p.log_x + p.b * p.log_y - usp_log_beta_of(p.a, p.b),
                         p.log_x + usp_digamma_difference(p.a, p.b),
                         p.log_y + usp_digamma_difference(p.b, p.a) };
    return tail_of_rate(false, log_density, total_of(&f.sum));
}

static usp_tail beta_tail_at(beta_point p)
{
    if (p.a >= LARGE_SHAPE && p.b >= LARGE_SHAPE)
        return large_beta_tail(p);
    if (p.d <= p.y - p.x)
        return lower_beta_tail(p);
    usp_tail t = lower_beta_tail((beta_point){ p.b, p.a, p.y, p.x, p.log_y, p.log_x, -p.d });
    return (usp_tail){ true, t.log, t.db, t.da, t.log_rate };
}

usp_tail usp_beta_tail(double a, double b, double x)
{
    double n = a + b, lost = fmin(a, b) - (n - fmax(a, b));
    return beta_tail_at(
        (beta_point){ a, b, x, 1 - x, log(x), log1p(-x), fma(x, n, -a) + x * lost });
}

/* The logarithm of the density at 0, for a large df. */
static dual log_peak(double df)
{
    double u = 1 / df, v = u * u;
    return (dual){ u * (-0.25 + v * (1.0 / 24 - v / 20)) - HALF_LOG_TAU,
                   v * (0.25 - v * (0.125 - v / 4)), 0 };
}

/* The slope in df of the log density less that at 0, where r = t^2 / (df + t^2). */
static double t_score(double df, double r, double log_rest)
{
    return ((r < 0.5 ? usp_log1p_minus(-r) : log_rest + r) + r / df) / 2;
}

/* A half less the mass from 0 to t: over the whole tail the scores would cancel. */
static usp_tail central_t_tail(double df, double t)
{
    dual peak = log_peak(df);
    double mass = 0.5, slope = 0;
    for (size_t i = 0; i < NODES; i++) {
        double at = t * nodes[i].at, q = at * at / df, log_rest = -log1p(q);
        double part = t * nodes[i].weight * exp(peak.value + (df + 1) / 2 * log_rest);
        mass -= part;
        slope -= part * (peak.da + t_score(df, q / (1 + q), log_rest));
    }
    return (usp_tail){ true, log(mass), slope / mass, 0,
                       peak.value - (df + 1) / 2 * log1p(t * t / df) - log(mass) };
}

/* With t = sqrt(df) sinh v, the density of v goes as cosh v to the power -df. */
static usp_tail large_t_tail(double df, beta_point p)
{
    double tanh_v = sqrt(p.y), span = reach(df * tanh_v, df * p.x), mass = 0, score = 0;
    for (size_t i = 0; i < NODES; i++) {
        double e = expm1(span * nodes[i].at), cosh_less_1 = e * e / (2 + 2 * e);
        double sinh_s = e - cosh_less_1, growth = cosh_less_1 + tanh_v * sinh_s;
        double bend = log1p(growth), part = nodes[i].weight * exp(-df * bend);
        double tanh_there = (tanh_v * (1 + cosh_less_1) + sinh_s) / (1 + growth);
        mass += part;
        score += part * t_score(df, tanh_there * tanh_there, p.log_x - 2 * bend);
    }
    dual peak = log_peak(df);
    double log_width = log(mass * span * sqrt(df));
    return (usp_tail){ true, peak.value + df / 2 * p.log_x + log_width, peak.da + score / mass, 0,
                       p.log_x / 2 - log_width };
}

/* Above |t| lies half the lower tail of Beta(df / 2, 1 / 2) at df / (df + t^2). */
static usp_tail upper_t_tail(double df, double t, double log_t)
{
    if (df >= 2 * LARGE_SHAPE && t < 1)
        return central_t_tail(df, t);
    if (log_t == -INFINITY)
        return (usp_tail){ true, -M_LN2, 0, 0, M_LN2 - log(df) / 2 - usp_log_beta_of(df / 2, 0.5) };
    double q = t / df * t, log_q = 2 * log_t - log(df);
    beta_point p = { df / 2, 0.5, 1 / (1 + q), q / (1 + q), -log1p(q), log_q - log1p(q), 0 };
    if (q > 1) {
        p.y = 1 / (1 + 1 / q);
        p.log_y = -log1p(1 / q);
        p.log_x = p.log_y - log_q;
    }
    if (df >= 2 * LARGE_SHAPE)
        return large_t_tail(df, p);
    p.d = p.b * p.x - p.a * p.y;
    usp_tail both = usp_tail_on(beta_tail_at(p), false);
    return (usp_tail){ true, both.log - M_LN2, both.da / 2 + exp(both.log_rate) / df, 0,
                       both.log_rate + M_LN2 - log_t };
}

usp_tail usp_student_t_tail(double df, double offset, double scale)
{
    double t = fabs(offset) / scale;
    usp_tail tail = upper_t_tail(df, t, isnormal(t) ? log(t) : log(fabs(offset)) - log(scale));
    tail.upper = offset > 0;
    return tail;
}
