#include <math.h>

#include "ops/probability/densities.h"

static void take_point(const usp_points *points, size_t in_count, size_t i, double *in)
{
    for (size_t k = 0; k < in_count; k++)
        in[k] = points->in[k][i];
}

/* The formula does the elements that the estimate, if there is one, leaves NaN. */
static void fill_values(const usp_points *points, size_t in_count, usp_estimate *estimate,
                        usp_formula *formula)
{
    if (estimate && estimate(points))
        return;
    for (size_t i = 0; i < points->count; i++) {
        if (estimate && !isnan(points->out[0][i]))
            continue;
        double in[USP_MAX_POINT_INPUTS];
        take_point(points, in_count, i, in);
        points->out[0][i] = formula(in);
    }
}

static void fill_slopes(const usp_points *points, size_t in_count, usp_formula_slopes *formula)
{
    for (size_t i = 0; i < points->count; i++) {
        double in[USP_MAX_POINT_INPUTS], slopes[USP_MAX_POINT_INPUTS];
        take_point(points, in_count, i, in);
        formula(in, slopes);
        for (size_t k = 0; k < in_count; k++)
            points->out[k][i] = slopes[k];
    }
}

static bool normal_shortcut(const double *params, const float *x, float *out, size_t count)
{
    return usp_estimates()->normal_shortcut(params, x, out, count);
}

static bool student_t_shortcut(const double *params, const float *x, float *out, size_t count)
{
    return usp_estimates()->student_t_shortcut(params, x, out, count);
}

/* X(name, count of inputs, estimate, shortcut) */
#define EACH_OP(X)                                                              \
    X(normal_log_density, 3, usp_estimates()->normal, normal_shortcut)          \
    X(student_t_log_density, 4, usp_estimates()->student_t, student_t_shortcut) \
    X(uniform_log_density, 3, NULL, NULL)                                       \
    X(uniform_log_cdf, 3, NULL, NULL)                                           \
    X(gamma_log_density, 3, usp_estimates()->gamma, NULL)                       \
    X(beta_log_density, 3, usp_estimates()->beta, NULL)                         \
    X(student_t_entropy, 2, NULL, NULL)                                         \
    X(gamma_entropy, 2, NULL, NULL)                                             \
    X(beta_entropy, 2, NULL, NULL)

#define KERNELS(name, in_count, estimate, shortcut)               \
    static void name##_values(const usp_points *points)           \
    {                                                             \
        fill_values(points, in_count, estimate, usp_##name##_at); \
    }                                                             \
    static void name##_slopes(const usp_points *points)           \
    {                                                             \
        fill_slopes(points, in_count, usp_##name##_slopes);       \
    }
#define PLACE(name, in_count, estimate, shortcut) name##_place,
#define ROW(name, in_count, estimate, shortcut) \
    USP_POINTWISE_ROW(#name, name##_values, name##_slopes, shortcut),

EACH_OP(KERNELS)
enum { EACH_OP(PLACE) };
const usp_op usp_density_ops[] = { EACH_OP(ROW){ 0 } };

#define APPLY(name, ...) usp_apply(&usp_density_ops[name##_place], USP_LIST(__VA_ARGS__))

usp_value *usp_normal_log_density(usp_value *mu, usp_value *sigma, usp_value *x)
{
    return APPLY(normal_log_density, mu, sigma, x);
}

usp_value *usp_student_t_log_density(usp_value *df, usp_value *mu, usp_value *sigma, usp_value *x)
{
    return APPLY(student_t_log_density, df, mu, sigma, x);
}

usp_value *usp_uniform_log_density(usp_value *a, usp_value *b, usp_value *x)
{
    return APPLY(uniform_log_density, a, b, x);
}

usp_value *usp_uniform_log_cdf(usp_value *a, usp_value *b, usp_value *x)
{
    return APPLY(uniform_log_cdf, a, b, x);
}

usp_value *usp_gamma_log_density(usp_value *alpha, usp_value *beta, usp_value *x)
{
    return APPLY(gamma_log_density, alpha, beta, x);
}

usp_value *usp_beta_log_density(usp_value *a, usp_value *b, usp_value *x)
{
    return APPLY(beta_log_density, a, b, x);
}

usp_value *usp_student_t_entropy(usp_value *df, usp_value *sigma)
{
    return APPLY(student_t_entropy, df, sigma);
}

usp_value *usp_gamma_entropy(usp_value *alpha, usp_value *beta)
{
    return APPLY(gamma_entropy, alpha, beta);
}

usp_value *usp_beta_entropy(usp_value *a, usp_value *b)
{
    return APPLY(beta_entropy, a, b);
}
