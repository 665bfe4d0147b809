/* Special functions of float64, accurate relative to their result in the far tails. Each takes a
 * bounded time for any argument, and gives NaN outside its domain. */
#ifndef USP_OPS_PROBABILITY_SPECIAL_H
#define USP_OPS_PROBABILITY_SPECIAL_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>

static inline bool usp_is_positive(double x)
{
    return x > 0 && x < INFINITY;
}

/* A sum, with what rounding took from it. */
typedef struct usp_total {
    double high, low;
} usp_total;

usp_total usp_total_of(const double *x, size_t count);

double usp_log_gamma_of(double x); /* of the absolute value; unlike lgamma() it sets no global */
double usp_digamma_of(double x);
double usp_trigamma_of(double x);

/* log Gamma(x) less Stirling's (x - 1/2) log x - x + log(2 pi) / 2, for x > 0, and its slope. */
double usp_stirling_error(double x);
double usp_stirling_error_slope(double x);

/* These do not cancel where an argument is large. */
double usp_log1p_minus(double x);                  /* log(1 + x) - x */
double usp_log_beta_of(double a, double b);        /* log Gamma(a) Gamma(b) / Gamma(a + b) */
double usp_log_gamma_ratio(double x, double h);    /* log Gamma(x + h) / Gamma(x) */
double usp_digamma_difference(double x, double h); /* digamma(x + h) - digamma(x) */
double usp_trigamma_difference(double x, double h);

#endif
