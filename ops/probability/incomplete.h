/* The regularised incomplete gamma and beta functions, and the tails that are made of them, as
 * logarithms with their slopes. Parameters are positive and finite, and points inside the support.
 */
#ifndef USP_OPS_PROBABILITY_INCOMPLETE_H
#define USP_OPS_PROBABILITY_INCOMPLETE_H

#include <stdbool.h>

typedef struct usp_tail {
    bool upper;
    double log;      /* of the probability */
    double da, db;   /* its slopes in the shape parameters */
    double log_rate; /* the logarithm of the size of its slope in the point */
} usp_tail;

/* Each gives the tail that it can compute precisely, and usp_tail_on() then either one. */
usp_tail usp_normal_tail(double z);                    /* the rate is in z */
usp_tail usp_gamma_tail(double a, double b, double x); /* in log x, and db is not set */
usp_tail usp_beta_tail(double a, double b, double x);  /* in log(x / (1 - x)) */

/* At t = offset / scale, which may overflow. The rate is in t. */
usp_tail usp_student_t_tail(double df, double offset, double scale);

usp_tail usp_tail_on(usp_tail tail, bool upper);

#endif
