/* The formulas for one element. Where a parameter is large the textbook's terms cancel, so
 * Stirling's formula is put for each log-gamma and the large parts are cancelled on paper. */
#include "ops/probability/densities.h"

#include <math.h>

#include "ops/probability/special.h"

#define LARGE 16 /* from here a parameter is large */

static void set_all(double *slopes, size_t count, double slope)
{
    for (size_t i = 0; i < count; i++)
        slopes[i] = slope;
}

/* The logarithm of a power, and its slope, where anything to the power 0 is 1. */
static double times(double power, double logarithm)
{
    return power == 0 ? 0 : power * logarithm;
}

static double over(double power, double base)
{
    return power == 0 ? 0 : power / base;
}

/* log x - digamma(x) */
static double digamma_lag(double x)
{
    return 0.5 / x - usp_stirling_error_slope(x);
}

/* ---- Normal: mu, sigma, x ---- */

/* Halves do not overflow when they are subtracted. */
static double standardised(double mu, double sigma, double x)
{
    return isinf(x - mu) ? (x / 2 - mu / 2) / sigma * 2 : (x - mu) / sigma;
}

double usp_normal_log_density_at(const double *in)
{
    const double z = standardised(in[0], in[1], in[2]);
    return -0.5 * z * z - log(in[1]) - USP_LOG_ROOT_TWO_PI;
}

void usp_normal_log_density_slopes(const double *in, double *slopes)
{
    const double sigma = in[1] > 0 ? in[1] : NAN, z = standardised(in[0], sigma, in[2]);
    slopes[0] = z / sigma;
    slopes[1] = (z - 1) * ((z + 1) / sigma);
    slopes[2] = -slopes[0];
}

/* ---- StudentT: df, mu, sigma, x. With an infinite df it is Normal. ---- */

/* The log density at 0 for a sigma of 1, and its slope. */
static double student_t_peak(double df)
{
    return usp_log_gamma_ratio(df / 2, 0.5) - 0.5 * log(df / 2) - USP_LOG_ROOT_TWO_PI;
}

static double student_t_peak_slope(double df)
{
    const double half = df / 2;
    if (half < LARGE)
        return 0.5 * (usp_digamma_difference(half, 0.5) - 1 / df);
    return 0.5 * (usp_stirling_error_slope(half + 0.5) - usp_stirling_error_slope(half) -
                  usp_log1p_minus(-1 / (df + 1)));
}

/* log(1 + w^2) for w = z / sqrt(df), even if z overflows. */
static double student_t_decay(const double *in, double w)
{
    if (fabs(w) < 1e150)
        return log1p(w * w);
    return 2 * (log(fabs(in[3] / 2 - in[1] / 2)) + M_LN2 - log(in[2])) - log(in[0]);
}

double usp_student_t_log_density_at(const double *in)
{
    const double df = in[0], sigma = in[2];
    if (!(df > 0 && sigma > 0))
        return NAN;
    if (isinf(df))
        return usp_normal_log_density_at(in + 1);
    const double w = standardised(in[1], sigma, in[3]) / sqrt(df);
    return student_t_peak(df) - log(sigma) - 0.5 * (df + 1) * student_t_decay(in, w);
}

void usp_student_t_log_density_slopes(const double *in, double *slopes)
{
    const double df = in[0], sigma = in[2];
    if (!(df > 0 && sigma > 0)) {
        set_all(slopes, 4, NAN);
        return;
    }
    if (isinf(df)) {
        slopes[0] = 0;
        usp_normal_log_density_slopes(in + 1, slopes + 1);
        return;
    }
    const double z = standardised(in[1], sigma, in[3]), w = z / sqrt(df);
    double share, rest; /* w^2 / (1 + w^2), and that less the decay */
    if (fabs(w) < 1) {
        const double spread = 1 + w * w;
        share = w * w / spread;
        rest = usp_log1p_minus(-share);
        slopes[1] = (df + 1) / df * z / spread / sigma;
        slopes[2] = (z - 1) * (z + 1) / spread / sigma;
    } else {
        share = 1 / (1 + 1 / (w * w));
        rest = share - student_t_decay(in, w);
        slopes[1] = (df + 1) * share / (in[3] - in[1]);
        slopes[2] = df * share * (1 - 1 / z) * (1 + 1 / z) / sigma;
    }
    slopes[0] = student_t_peak_slope(df) + 0.5 * (rest + share / df);
    slopes[3] = -slopes[1];
}

/* ---- Uniform: a, b, x ---- */

static bool is_uniform(const double *in)
{
    return in[0] < in[1] && !isnan(in[2]);
}

double usp_uniform_log_density_at(const double *in)
{
    const double a = in[0], b = in[1], x = in[2];
    if (!is_uniform(in))
        return NAN;
    if (x < a || x >= b)
        return -INFINITY;
    return isinf(b - a) ? -log(b / 2 - a / 2) - M_LN2 : 0 - log(b - a);
}

void usp_uniform_log_density_slopes(const double *in, double *slopes)
{
    const double a = in[0], b = in[1], x = in[2];
    set_all(slopes, 3, is_uniform(in) ? 0 : NAN);
    if (a <= x && x < b) {
        slopes[0] = 1 / (b - a);
        slopes[1] = -slopes[0];
    }
}

double usp_uniform_log_cdf_at(const double *in)
{
    if (!is_uniform(in))
        return NAN;
    const double scale = isinf(in[1] - in[0]) ? 0.5 : 1;
    const double a = scale * in[0], b = scale * in[1], x = scale * in[2];
    if (x <= a || x >= b)
        return x <= a ? -INFINITY : 0;
    const double below = (x - a) / (b - a);
    if (below > 0.5)
        return log1p((x - b) / (b - a));
    return isnormal(below) ? log(below) : log(x - a) - log(b - a);
}

void usp_uniform_log_cdf_slopes(const double *in, double *slopes)
{
    const double a = in[0], b = in[1], x = in[2];
    set_all(slopes, 3, is_uniform(in) ? 0 : NAN);
    if (a < x && x < b) {
        slopes[0] = (x - b) / (b - a) / (x - a);
        slopes[1] = -1 / (b - a);
        slopes[2] = 1 / (x - a);
    }
}

/* ---- The saddle point of Gamma and Beta ---- */

/* For t = rate * x / shape, given the `excess` of rate * x over the shape: log t, and then
 * shape * (log t - (t - 1)). */
static double log_ratio(double shape, double rate, double x, double excess)
{
    if (fabs(excess) < shape / 2)
        return log1p(excess / shape);
    const double ratio = rate * x / shape;
    return isnormal(ratio) ? log(ratio) : log(rate) + log(x) - log(shape);
}

static double fall_from_peak(double shape, double rate, double x, double excess)
{
    if (fabs(excess) < shape / 2)
        return shape * usp_log1p_minus(excess / shape);
    return shape * log_ratio(shape, rate, x, excess) - excess;
}

/* ---- Gamma: alpha, beta, x ---- */

static bool is_gamma(const double *in)
{
    return usp_is_positive(in[0]) && usp_is_positive(in[1]) && in[2] >= 0;
}

double usp_gamma_log_density_at(const double *in)
{
    const double alpha = in[0], beta = in[1], x = in[2];
    if (!is_gamma(in))
        return NAN;
    if (isinf(beta * x))
        return -INFINITY;
    if (alpha < LARGE)
        return times(alpha - 1, log(x)) + alpha * log(beta) - usp_log_gamma_of(alpha) - beta * x;
    if (x == 0)
        return -INFINITY;
    return fall_from_peak(alpha, beta, x, fma(beta, x, -alpha)) - log(x) + 0.5 * log(alpha) -
           USP_LOG_ROOT_TWO_PI - usp_stirling_error(alpha);
}

void usp_gamma_log_density_slopes(const double *in, double *slopes)
{
    const double alpha = in[0], beta = in[1], x = in[2];
    if (!is_gamma(in)) {
        set_all(slopes, 3, NAN);
        return;
    }
    const double excess = fma(beta, x, -alpha);
    const bool near = fabs(excess) < alpha / 2;
    slopes[0] = alpha < LARGE ? log(beta) + log(x) - usp_digamma_of(alpha)
                              : log_ratio(alpha, beta, x, excess) + digamma_lag(alpha);
    slopes[1] = near ? -excess / beta : alpha / beta - x;
    slopes[2] = near ? -(excess + 1) / x : over(alpha - 1, x) - beta;
}

/* ---- Beta: a, b, x ---- */

static bool is_beta(const double *in)
{
    return usp_is_positive(in[0]) && usp_is_positive(in[1]) && in[2] >= 0 && in[2] <= 1;
}

static bool has_saddle(double a, double b, double x)
{
    return a >= LARGE && b >= LARGE && x > 0 && x < 1;
}

/* (a + b) x - a, with what the sum loses to rounding put back. */
static double beta_excess(double a, double b, double x)
{
    const double n = a + b, lost = fmin(a, b) - (n - fmax(a, b));
    return fma(n, x, -a) + lost * x;
}

double usp_beta_log_density_at(const double *in)
{
    const double a = in[0], b = in[1], x = in[2], n = a + b;
    if (!is_beta(in))
        return NAN;
    if (!has_saddle(a, b, x)) {
        /* B(a, 1) is 1 / a, so that the flat density's logarithm is exactly 0. */
        const double log_beta = a == 1 || b == 1 ? -log(a * b) : usp_log_beta_of(a, b);
        return times(a - 1, log(x)) + times(b - 1, log1p(-x)) - log_beta;
    }
    const double excess = beta_excess(a, b, x);
    return fall_from_peak(a, n, x, excess) + fall_from_peak(b, n, 1 - x, -excess) -
           log(x * (1 - x)) + 0.5 * log(a / n * b) - USP_LOG_ROOT_TWO_PI + usp_stirling_error(n) -
           usp_stirling_error(a) - usp_stirling_error(b);
}

void usp_beta_log_density_slopes(const double *in, double *slopes)
{
    const double a = in[0], b = in[1], x = in[2], n = a + b;
    if (!is_beta(in)) {
        set_all(slopes, 3, NAN);
    } else if (has_saddle(a, b, x)) {
        const double excess = beta_excess(a, b, x), common = usp_stirling_error_slope(n);
        slopes[0] =
            log_ratio(a, n, x, excess) + 0.5 * b / n / a + (common - usp_stirling_error_slope(a));
        slopes[1] = log_ratio(b, n, 1 - x, -excess) + 0.5 * a / n / b +
                    (common - usp_stirling_error_slope(b));
        slopes[2] = (2 * x - 1 - excess) / (x * (1 - x));
    } else {
        slopes[0] = log(x) + usp_digamma_difference(a, b);
        slopes[1] = log1p(-x) + usp_digamma_difference(b, a);
        slopes[2] = over(a - 1, x) - over(b - 1, 1 - x);
    }
}

/* ---- Entropies ---- */

/* df, sigma */
double usp_student_t_entropy_at(const double *in)
{
    const double df = in[0];
    if (!(df > 0))
        return NAN;
    if (isinf(df))
        return 0.5 + USP_LOG_ROOT_TWO_PI + log(in[1]);
    return 0.5 * (df + 1) * usp_digamma_difference(df / 2, 0.5) - student_t_peak(df) + log(in[1]);
}

void usp_student_t_entropy_slopes(const double *in, double *slopes)
{
    const double df = in[0], r = 1 / df;
    slopes[1] = 1 / in[1];
    if (!(df > 0 && in[1] > 0))
        set_all(slopes, 2, NAN);
    else if (df < 100)
        slopes[0] =
            0.5 * r + 0.25 * (df + 1) * (usp_trigamma_of(df / 2 + 0.5) - usp_trigamma_of(df / 2));
    else /* the asymptotic series of that */
        slopes[0] = -r * r * (1 + 0.5 * r * (1 - r * (1 + r * (1 - 3 * r * (1 + r)))));
}

/* Of a Gamma whose rate is 1, and its slope. */
static double shape_entropy(double alpha)
{
    if (alpha < LARGE)
        return alpha + usp_log_gamma_of(alpha) + (1 - alpha) * usp_digamma_of(alpha);
    return 0.5 * (log(alpha) + 1 - 1 / alpha) + USP_LOG_ROOT_TWO_PI + usp_stirling_error(alpha) +
           (1 - alpha) * usp_stirling_error_slope(alpha);
}

static double shape_entropy_slope(double alpha)
{
    if (alpha < 100)
        return 1 + (1 - alpha) * usp_trigamma_of(alpha);
    /* That, with trigamma's asymptotic series. */
    const double r = 1 / alpha, s = r * r;
    return 0.5 * (r + s) + (r - 1) * s * (1.0 / 6 - s * (1.0 / 30 - s / 42));
}

/* alpha, beta */
double usp_gamma_entropy_at(const double *in)
{
    return usp_is_positive(in[0]) && usp_is_positive(in[1]) ? shape_entropy(in[0]) - log(in[1])
                                                            : NAN;
}

void usp_gamma_entropy_slopes(const double *in, double *slopes)
{
    const bool valid = usp_is_positive(in[0]) && usp_is_positive(in[1]);
    slopes[0] = valid ? shape_entropy_slope(in[0]) : NAN;
    slopes[1] = valid ? -1 / in[1] : NAN;
}

/* a, b */
void usp_beta_entropy_slopes(const double *in, double *slopes)
{
    const double n = in[0] + in[1];
    if (!(usp_is_positive(in[0]) && usp_is_positive(in[1]))) {
        set_all(slopes, 2, NAN);
        return;
    }
    const double trigamma = usp_trigamma_of(n);
    for (int i = 0; i < 2; i++)
        slopes[i] = n < LARGE ? ((in[0] - 1) + (in[1] - 1)) * trigamma -
                                    (in[i] - 1) * usp_trigamma_of(in[i])
                              : shape_entropy_slope(in[i]) - shape_entropy_slope(n) - trigamma;
}

/* The entropy has its maximum of 0 at (1, 1), so near there the terms cancel. This integrates the
 * slope along the line from that point, by Gauss's rule of three nodes. */
static double nearly_flat_entropy(double u, double v)
{
    static const double nodes[] = { 0.11270166537925831, 0.5, 0.88729833462074169 };
    static const double weights[] = { 5.0 / 18, 8.0 / 18, 5.0 / 18 };
    double sum = 0;
    for (int i = 0; i < 3; i++) {
        const double t = nodes[i];
        sum += weights[i] * t *
               ((u + v) * (u + v) * usp_trigamma_of(2 + t * (u + v)) -
                u * u * usp_trigamma_of(1 + t * u) - v * v * usp_trigamma_of(1 + t * v));
    }
    return sum;
}

double usp_beta_entropy_at(const double *in)
{
    const double a = in[0], b = in[1];
    if (!(usp_is_positive(a) && usp_is_positive(b)))
        return NAN;
    if (fabs(a - 1) < 0.02 && fabs(b - 1) < 0.02)
        return nearly_flat_entropy(a - 1, b - 1);
    return shape_entropy(a) + shape_entropy(b) - shape_entropy(a + b) - usp_digamma_of(a + b);
}
