/* The logarithm of the probability below a point, or with `upper` above it, as ops on floats that
 * broadcast. Each is accurate in both tails, and has a gradient in every argument, which is 0
 * where the tail is constant. A parameter that is not positive and finite gives NaN, as does an
 * a + b that overflows; only an infinite df is allowed, and gives the normal. */
#ifndef USP_OPS_PROBABILITY_TAILS_H
#define USP_OPS_PROBABILITY_TAILS_H

#include <unspool/ops.h>

usp_value *usp_normal_log_tail(usp_value *mu, usp_value *sigma, usp_value *x, bool upper);
usp_value *usp_student_t_log_tail(usp_value *df, usp_value *mu, usp_value *sigma, usp_value *x,
                                  bool upper);

/* Outside the support these are 0 or minus infinity. */
usp_value *usp_gamma_log_tail(usp_value *alpha, usp_value *beta, usp_value *x, bool upper);
usp_value *usp_beta_log_tail(usp_value *a, usp_value *b, usp_value *x, bool upper);

#endif
