/* The log densities and entropies of the families of scalars, as ops on floats that broadcast. They
 * keep their digits for huge and tiny parameters, and are NaN for one outside its domain. */
#ifndef USP_OPS_PROBABILITY_DENSITIES_H
#define USP_OPS_PROBABILITY_DENSITIES_H

#include "ops/probability/pointwise.h"
#include "src/core/cpu.h"

usp_value *usp_normal_log_density(usp_value *mu, usp_value *sigma, usp_value *x);
usp_value *usp_student_t_log_density(usp_value *df, usp_value *mu, usp_value *sigma, usp_value *x);

/* The density is 0 at `b`. */
usp_value *usp_uniform_log_density(usp_value *a, usp_value *b, usp_value *x);
usp_value *usp_uniform_log_cdf(usp_value *a, usp_value *b, usp_value *x);

/* At an end of the support these are the limit, and beyond it NaN. */
usp_value *usp_gamma_log_density(usp_value *alpha, usp_value *beta, usp_value *x);
usp_value *usp_beta_log_density(usp_value *a, usp_value *b, usp_value *x);

usp_value *usp_student_t_entropy(usp_value *df, usp_value *sigma);
usp_value *usp_gamma_entropy(usp_value *alpha, usp_value *beta);
usp_value *usp_beta_entropy(usp_value *a, usp_value *b);

/* ---- What the ops are made of ---- */

#define USP_LOG_ROOT_TWO_PI 0.91893853320467274178

/* One element. `in` has the op's inputs in order, and `slopes` gets the derivative in each. */
typedef double usp_formula(const double *in);
typedef void usp_formula_slopes(const double *in, double *slopes);

usp_formula usp_normal_log_density_at, usp_student_t_log_density_at, usp_uniform_log_density_at,
    usp_uniform_log_cdf_at, usp_gamma_log_density_at, usp_beta_log_density_at,
    usp_student_t_entropy_at, usp_gamma_entropy_at, usp_beta_entropy_at;
usp_formula_slopes usp_normal_log_density_slopes, usp_student_t_log_density_slopes,
    usp_uniform_log_density_slopes, usp_uniform_log_cdf_slopes, usp_gamma_log_density_slopes,
    usp_beta_log_density_slopes, usp_student_t_entropy_slopes, usp_gamma_entropy_slopes,
    usp_beta_entropy_slopes;

/* Fast estimates of a strip of log densities: one table for each instruction set. An estimate is
 * within 1e-10 of its value, or for `single` 1e-7, or else it is NaN and the result is false. */
typedef bool usp_estimate(const usp_points *points);

typedef struct usp_density_estimates {
    usp_estimate *normal, *student_t, *gamma, *beta;
    usp_point_shortcut *normal_shortcut, *student_t_shortcut;
} usp_density_estimates;

extern const usp_density_estimates usp_estimates_plain, usp_estimates_fma;

static inline const usp_density_estimates *usp_estimates(void)
{
#if USP_HAVE_AVX2
    if (usp_cpu_fma())
        return &usp_estimates_fma;
#endif
    return &usp_estimates_plain;
}

#endif
