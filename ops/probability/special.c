#include "ops/probability/special.h"

#include <math.h>
#include <stddef.h>

#define HALF_LOG_TAU 0.91893853320467274178
#define LARGE 10.0 /* from here on the series below reach float64's precision */
#define TERMS 8

/* Over the even Bernoulli numbers: B(n), B(n) / n and B(n) / (n (n - 1)). */
#define BERNOULLI(X)                                                                      \
    {                                                                                     \
        X(1.0 / 6, 2), X(-1.0 / 30, 4), X(1.0 / 42, 6), X(-1.0 / 30, 8), X(5.0 / 66, 10), \
            X(-691.0 / 2730, 12), X(7.0 / 6, 14), X(-3617.0 / 510, 16)                    \
    }
#define TRIGAMMA_TERM(b, n) (b)
#define DIGAMMA_TERM(b, n) ((b) / (n))
#define STIRLING_TERM(b, n) ((b) / ((n) * ((n)-1)))
static const double trigamma_terms[TERMS] = BERNOULLI(TRIGAMMA_TERM);
static const double digamma_terms[TERMS] = BERNOULLI(DIGAMMA_TERM);
static const double stirling_terms[TERMS] = BERNOULLI(STIRLING_TERM);

static double polynomial(const double *terms, double u)
{
    double sum = 0;
    for (size_t i = TERMS; i--;)
        sum = sum * u + terms[i];
    return sum;
}

/* (polynomial(v) - polynomial(u)) / (v - u), however close the two are. */
static double chord(const double *terms, double u, double v)
{
    double sum = 0, slope = 0;
    for (size_t i = TERMS; i--;) {
        slope = slope * v + sum;
        sum = sum * u + terms[i];
    }
    return slope;
}

/* log(y / x), where y = x + h. */
static double log_quotient(double x, double y, double h)
{
    if (fabs(h) < x / 2)
        return log1p(h / x);
    return isnormal(y / x) ? log(y / x) : log(y) - log(x);
}

double usp_log_gamma_of(double x)
{
    int sign = 0;
    return lgamma_r(x, &sign);
}

double usp_digamma_of(double x)
{
    if (x <= 0) {
        double part = x - round(x);
        return part == 0 ? NAN : usp_digamma_of(1 - x) - M_PI / tan(M_PI * part);
    }
    /* Near the root, measure from it. It is the sum of these two. */
    const double root = 1.4616321449683622, rest = 9.549995429965697e-17;
    if (fabs(x - root) < 0.25)
        return usp_digamma_difference(root, (x - root) - rest);
    double above = 0, below = 1; /* the sum of 1 / x over the steps */
    while (x < LARGE) {
        above = above * x + below;
        below *= x;
        x += 1;
    }
    return log(x) - 0.5 / x + usp_stirling_error_slope(x) - above / below;
}

double usp_trigamma_of(double x)
{
    if (x <= 0) {
        double wave = M_PI / sin(M_PI * (x - round(x)));
        return wave * wave - usp_trigamma_of(1 - x);
    }
    double sum = 0;
    while (x < LARGE) {
        sum += 1 / (x * x);
        x += 1;
    }
    double u = 1 / x;
    return sum + u * (1 + u * (0.5 + u * polynomial(trigamma_terms, u * u)));
}

double usp_stirling_error(double x)
{
    if (x < LARGE)
        return usp_log_gamma_of(x) - (x - 0.5) * log(x) + x - HALF_LOG_TAU;
    double u = 1 / x;
    return u * polynomial(stirling_terms, u * u);
}

double usp_stirling_error_slope(double x)
{
    if (x < LARGE)
        return usp_digamma_of(x + 1) - log(x) - 0.5 / x;
    double u = 1 / x;
    return -u * u * polynomial(digamma_terms, u * u);
}

double usp_log1p_minus(double x)
{
    if (!(fabs(x) < 0.2))
        return x == INFINITY ? -x : log1p(x) - x;
    /* log(1 + x) is 2 atanh(s), and 2 s - x is -s x. */
    static const double odd[TERMS] = { 2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9,
                                       2.0 / 11, 2.0 / 13, 2.0 / 15, 2.0 / 17 };
    double s = x / (2 + x);
    return s * (s * s * polynomial(odd, s * s) - x);
}

double usp_log_beta_of(double a, double b)
{
    if (!(a >= 0 && b >= 0))
        return NAN;
    double low = fmin(a, b), high = fmax(a, b);
    if (low == 0 || isinf(high))
        return low > 0 ? -INFINITY : isinf(high) ? NAN : INFINITY;
    if (low < LARGE)
        return usp_log_gamma_of(low) - usp_log_gamma_ratio(high, low);
    double ratio = low / high;
    return HALF_LOG_TAU - 0.5 * log(high) + (low - 0.5) * log(ratio / (1 + ratio)) -
           high * log1p(ratio) + usp_stirling_error(low) + usp_stirling_error(high) -
           usp_stirling_error(low + high);
}

double usp_log_gamma_ratio(double x, double h)
{
    double y = x + h, low = h < 0 ? y : x;
    if (!(x >= 0 && y >= 0))
        return NAN;
    if (isinf(y))
        return h == 0 ? 0 : h * INFINITY;
    if (low < LARGE && fabs(h) >= low / 2)
        return usp_log_gamma_of(y) - usp_log_gamma_of(x);
    double excess = 0; /* the product of y / x over the steps, less 1 */
    while (x < LARGE || y < LARGE) {
        excess += h / x * (1 + excess);
        x += 1;
        y += 1;
    }
    double u = 1 / x, v = 1 / y;
    double errors =
        -h * u * v *
        (polynomial(stirling_terms, v * v) + u * (u + v) * chord(stirling_terms, u * u, v * v));
    return (x - 0.5) * log_quotient(x, y, h) + h * (log(y) - 1) + errors - log1p(excess);
}

double usp_digamma_difference(double x, double h)
{
    double y = x + h, sum = 0;
    if (!(x > 0 && y > 0))
        return NAN;
    if (isinf(y))
        return isinf(h) ? h - x : log1p(h / x);
    while (x < LARGE || y < LARGE) {
        sum += h < 0 ? h / x / y : h / y / x;
        x += 1;
        y += 1;
    }
    double u = 1 / x, v = 1 / y;
    double rest = polynomial(digamma_terms, v * v) + u * u * chord(digamma_terms, u * u, v * v);
    return sum + log_quotient(x, y, h) + h * u * v * (0.5 + (u + v) * rest);
}

double usp_trigamma_difference(double x, double h)
{
    double y = x + h, sum = 0;
    if (!(x > 0 && y > 0))
        return NAN;
    if (fabs(h) >= x / 2)
        return usp_trigamma_of(y) - usp_trigamma_of(x);
    while (x < LARGE || y < LARGE) {
        sum += h / x / y * (1 / x + 1 / y);
        x += 1;
        y += 1;
    }
    double u = 1 / x, v = 1 / y;
    double rest = (u * u + u * v + v * v) * polynomial(trigamma_terms, v * v) +
                  u * u * u * (u + v) * chord(trigamma_terms, u * u, v * v);
    return -sum - h * u * v * (1 + (u + v) / 2 + rest);
}

usp_total usp_total_of(const double *x, size_t count)
{
    usp_total t = { 0 };
    for (size_t i = 0; i < count; i++) {
        double sum = t.high + x[i], taken = sum - t.high;
        t.low += (t.high - (sum - taken)) + (x[i] - taken);
        t.high = sum;
    }
    return t;
}
