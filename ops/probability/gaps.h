/* How far a convex function lies above one of its tangents: what divergences are made of. Each is
 * accurate relative to its result, however close the two points are. */
#ifndef USP_OPS_PROBABILITY_GAPS_H
#define USP_OPS_PROBABILITY_GAPS_H

/* Two positive numbers, and their difference, which may be known better than they are. */
typedef struct usp_change {
    double from, to, by;
} usp_change;

typedef struct usp_ratio {
    double excess, log; /* r - 1 and log r */
} usp_ratio;

/* NaN unless both are positive. */
usp_change usp_change_of(double from, double to);

usp_ratio usp_ratio_of(usp_change c);                                    /* to / from */
usp_ratio usp_ratio_of_products(double a, double b, double c, double d); /* a b / (c d) */

/* r - 1 - log r. */
double usp_gap(usp_ratio r);

/* g(to) - g(from) - by g'(from) for g(x) = log Gamma(x) - x log x + x, and its two slopes. */
double usp_shape_gap(usp_change c);
double usp_shape_gap_by_from(usp_change c);
double usp_shape_gap_by_to(usp_change c);

/* That of the sum of two changes, less that of the first. */
double usp_shape_gap_growth(usp_change c, usp_change more);

#endif
