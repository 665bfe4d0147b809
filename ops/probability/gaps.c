/* Where a difference of nearby values would cancel, it is the integral of a derivative instead. */
#include "ops/probability/gaps.h"

#include <math.h>
#include <stdbool.h>

#include "ops/probability/special.h"

/* Gauss and Legendre's rule on [0, 1]. It is exact to float64 over a change of an eighth. */
enum { POINTS = 5 };
static const double place[POINTS] = { 0.046910077030668004, 0.23076534494715845, 0.5,
                                      0.76923465505284155, 0.95308992296933200 };
static const double weight[POINTS] = { 0.11846344252809454, 0.23931433524968323,
                                       0.28444444444444444, 0.23931433524968323,
                                       0.11846344252809454 };

static bool is_small(usp_change c)
{
    return fabs(c.by) < c.from / 8;
}

usp_change usp_change_of(double from, double to)
{
    return from > 0 && to > 0 ? (usp_change){ from, to, to - from } : (usp_change){ NAN, NAN, NAN };
}

usp_ratio usp_ratio_of(usp_change c)
{
    double excess = c.by / c.from, r = c.to / c.from;
    return (usp_ratio){ excess, fabs(excess) < 0.5 ? log1p(excess)
                                : isnormal(r)      ? log(r)
                                                   : log(c.to) - log(c.from) };
}

usp_ratio usp_ratio_of_products(double a, double b, double c, double d)
{
    if (!(a > 0 && b > 0 && c > 0 && d > 0))
        return (usp_ratio){ NAN, NAN };
    /* Without their exponents the products cannot overflow, and fma() gives what they round off. */
    int ea = 0, eb = 0, ec = 0, ed = 0;
    a = frexp(a, &ea);
    b = frexp(b, &eb);
    c = frexp(c, &ec);
    d = frexp(d, &ed);
    int exponent = ea + eb - ec - ed;
    double below = c * d;
    if (exponent < -3 || exponent > 3)
        return (usp_ratio){ ldexp(a * b / below, exponent) - 1,
                            log(a * b / below) + exponent * M_LN2 };
    a = ldexp(a, exponent);
    return usp_ratio_of((usp_change){ below, a * b, fma(a, b, -below) - fma(c, d, -below) });
}

double usp_gap(usp_ratio r)
{
    if (r.excess == INFINITY)
        return INFINITY;
    return fabs(r.excess) < 0.5 ? -usp_log1p_minus(r.excess) : r.excess - r.log;
}

/* x^2 g''(x), which falls from 1 to 1/2. */
static double curvature(double x)
{
    if (x < 30)
        return 1 - x + x * x * usp_trigamma_of(x + 1);
    double s = 1 / (x * x);
    return 0.5 + (1.0 / 6 - s * (1.0 / 30 - s * (1.0 / 42 - s * (1.0 / 30 - s * 5 / 66)))) / x;
}

double usp_shape_gap(usp_change c)
{
    if (!is_small(c))
        return 0.5 * usp_gap(usp_ratio_of(c)) +
               (usp_stirling_error(c.to) - usp_stirling_error(c.from) -
                c.by * usp_stirling_error_slope(c.from));
    double sum = 0;
    for (int i = 0; i < POINTS; i++) {
        double x = c.from + place[i] * c.by, share = c.by / x;
        sum += weight[i] * (1 - place[i]) * share * share * curvature(x);
    }
    return sum;
}

double usp_shape_gap_by_from(usp_change c)
{
    return -c.by / c.from * curvature(c.from) / c.from;
}

double usp_shape_gap_by_to(usp_change c)
{
    if (!is_small(c))
        return 0.5 * (1 / c.from - 1 / c.to) +
               (usp_stirling_error_slope(c.to) - usp_stirling_error_slope(c.from));
    double sum = 0;
    for (int i = 0; i < POINTS; i++) {
        double x = c.from + place[i] * c.by;
        sum += weight[i] * c.by / x * curvature(x) / x;
    }
    return sum;
}

/* -x^3 g'''(x), which falls from 2 to 1, by a recurrence up to where its series holds. */
static double bend(double x)
{
    double sum = 0, y = x;
    while (y < 20) {
        sum += (x / y) * (x / y) * (x / y) * (3 * y + 2) / ((y + 1) * (y + 1));
        y++;
    }
    double s = 1 / (y * y);
    double series = 0.5 - s * (1.0 / 6 - s * (1.0 / 6 - s * (0.3 - s * 5 / 6)));
    return sum + (x / y) * (x / y) * (x / y) * (1 + series / y);
}

/* The slope of the gap along `more`. For a small change, its two partial slopes nearly cancel. */
static double slope_along(usp_change c, usp_change more)
{
    if (!is_small(c))
        return more.from * usp_shape_gap_by_from(c) + more.to * usp_shape_gap_by_to(c);
    double sum = more.by * usp_shape_gap_by_to(c);
    for (int i = 0; i < POINTS; i++) {
        double x = c.from + place[i] * c.by, share = c.by / x;
        sum -= weight[i] * (1 - place[i]) * share * share * bend(x) * (more.from / x);
    }
    return sum;
}

static usp_change moved(usp_change c, usp_change more, double share)
{
    return (usp_change){ c.from + share * more.from, c.to + share * more.to,
                         c.by + share * more.by };
}

double usp_shape_gap_growth(usp_change c, usp_change more)
{
    if (!(more.from < c.from / 64 && more.to < c.to / 64))
        return usp_shape_gap(moved(c, more, 1)) - usp_shape_gap(c);
    double sum = 0;
    for (int i = 0; i < POINTS; i++)
        sum += weight[i] * slope_along(moved(c, more, place[i]), more);
    return sum;
}
