#include "ops/probability/tails.h"

#include <math.h>

#include "ops/probability/incomplete.h"
#include "ops/probability/pointwise.h"
#include "ops/probability/special.h"

/* Each has two rows: the lower tail, and then the upper. */
enum { NORMAL = 0, STUDENT_T = 2, GAMMA = 4, BETA = 6 };

typedef struct result {
    double value, slopes[USP_MAX_POINT_INPUTS];
} result;

static const result undefined = { NAN, { NAN, NAN, NAN, NAN } };

/* At or past an end of the support. */
static result beyond(bool upper_end, bool upper)
{
    return (result){ .value = upper_end == upper ? -INFINITY : 0 };
}

/* The slope in something with which the tail's point rises by exp(log_speed). */
static double slope_along(usp_tail tail, double log_speed)
{
    double size = exp(tail.log_rate + log_speed);
    return tail.upper ? -size : size;
}

/* The slopes are in df, mu, sigma and x. */
static result located(double df, double mu, double sigma, double x, bool upper)
{
    double offset = x - mu;
    if (!(df > 0) || !usp_is_positive(sigma) || isnan(offset))
        return undefined;
    if (isinf(offset) || (isinf(df) && isinf(offset / sigma)))
        return beyond(offset > 0, upper);
    usp_tail tail = usp_tail_on(
        isinf(df) ? usp_normal_tail(offset / sigma) : usp_student_t_tail(df, offset, sigma), upper);
    double log_sigma = log(sigma), in_x = slope_along(tail, -log_sigma);
    double in_sigma = slope_along(tail, log(fabs(offset)) - 2 * log_sigma);
    return (result){ tail.log, { tail.da, -in_x, offset > 0 ? -in_sigma : in_sigma, in_x } };
}

static result normal_at(const double *in, bool upper)
{
    result r = located(INFINITY, in[0], in[1], in[2], upper);
    return (result){ r.value, { r.slopes[1], r.slopes[2], r.slopes[3] } };
}

static result student_t_at(const double *in, bool upper)
{
    return located(in[0], in[1], in[2], in[3], upper);
}

static result gamma_at(const double *in, bool upper)
{
    double alpha = in[0], beta = in[1], x = in[2];
    if (!usp_is_positive(alpha) || !usp_is_positive(beta) || isnan(x))
        return undefined;
    if (x <= 0 || isinf(beta * x))
        return beyond(x > 0, upper);
    usp_tail tail = usp_tail_on(usp_gamma_tail(alpha, beta, x), upper);
    return (result){ tail.log,
                     { tail.da, slope_along(tail, -log(beta)), slope_along(tail, -log(x)) } };
}

static result beta_at(const double *in, bool upper)
{
    double a = in[0], b = in[1], x = in[2];
    if (!usp_is_positive(a) || !usp_is_positive(b) || isinf(a + b) || isnan(x))
        return undefined;
    if (x <= 0 || x >= 1)
        return beyond(x > 0, upper);
    usp_tail tail = usp_tail_on(usp_beta_tail(a, b, x), upper);
    return (result){ tail.log, { tail.da, tail.db, slope_along(tail, -log(x * (1 - x))) } };
}

static inline void fill(const usp_points *p, result (*at)(const double *, bool), size_t in_count,
                        bool upper, bool slopes)
{
    for (size_t i = 0; i < p->count; i++) {
        double in[USP_MAX_POINT_INPUTS] = { 0 };
        for (size_t k = 0; k < in_count; k++)
            in[k] = p->in[k][i];
        result r = at(in, upper);
        if (!slopes)
            p->out[0][i] = r.value;
        for (size_t k = 0; slopes && k < in_count; k++)
            p->out[k][i] = r.slopes[k];
    }
}

#define KERNEL(name, at, in_count, upper, slopes) \
    static void name(const usp_points *p)         \
    {                                             \
        fill(p, at, in_count, upper, slopes);     \
    }

#define KERNELS(name, in_count)                                   \
    KERNEL(name##_lower, name##_at, in_count, false, false)       \
    KERNEL(name##_lower_slopes, name##_at, in_count, false, true) \
    KERNEL(name##_upper, name##_at, in_count, true, false)        \
    KERNEL(name##_upper_slopes, name##_at, in_count, true, true)

KERNELS(normal, 3)
KERNELS(student_t, 4)
KERNELS(gamma, 3)
KERNELS(beta, 3)

#define ROWS(name)                                                          \
    USP_POINTWISE_ROW(#name "_log_cdf", name##_lower, name##_lower_slopes), \
        USP_POINTWISE_ROW(#name "_log_survival", name##_upper, name##_upper_slopes)

const usp_op usp_tail_ops[] = {
    [NORMAL] = ROWS(normal),
    [STUDENT_T] = ROWS(student_t),
    [GAMMA] = ROWS(gamma),
    [BETA] = ROWS(beta),
    { 0 },
};

usp_value *usp_normal_log_tail(usp_value *mu, usp_value *sigma, usp_value *x, bool upper)
{
    return usp_apply(&usp_tail_ops[NORMAL + upper], USP_LIST(mu, sigma, x));
}

usp_value *usp_student_t_log_tail(usp_value *df, usp_value *mu, usp_value *sigma, usp_value *x,
                                  bool upper)
{
    return usp_apply(&usp_tail_ops[STUDENT_T + upper], USP_LIST(df, mu, sigma, x));
}

usp_value *usp_gamma_log_tail(usp_value *alpha, usp_value *beta, usp_value *x, bool upper)
{
    return usp_apply(&usp_tail_ops[GAMMA + upper], USP_LIST(alpha, beta, x));
}

usp_value *usp_beta_log_tail(usp_value *a, usp_value *b, usp_value *x, bool upper)
{
    return usp_apply(&usp_tail_ops[BETA + upper], USP_LIST(a, b, x));
}
