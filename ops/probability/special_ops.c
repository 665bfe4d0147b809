/* The special functions as element-wise ops. */
#include "ops/probability/special_ops.h"

#include <math.h>

#include "ops/probability/pointwise.h"
#include "ops/probability/special.h"

enum { LGAMMA, DIGAMMA, ERF, ERFC, STIRLING_ERROR, LBETA, XLOGY, GAMMA_RATIO, DIGAMMA_DIFFERENCE };

#define OF_ONE(name, result)                    \
    static void name(const usp_points *p)       \
    {                                           \
        for (size_t i = 0; i < p->count; i++) { \
            double x = p->in[0][i];             \
            p->out[0][i] = (result);            \
        }                                       \
    }

#define UNARY(name, value, slope) OF_ONE(name##_value, value) OF_ONE(name##_slopes, slope)

#define BINARY(name, value, x_slope, y_slope)        \
    static void name##_value(const usp_points *p)    \
    {                                                \
        for (size_t i = 0; i < p->count; i++) {      \
            double x = p->in[0][i], y = p->in[1][i]; \
            p->out[0][i] = (value);                  \
        }                                            \
    }                                                \
    static void name##_slopes(const usp_points *p)   \
    {                                                \
        for (size_t i = 0; i < p->count; i++) {      \
            double x = p->in[0][i], y = p->in[1][i]; \
            p->out[0][i] = (x_slope);                \
            p->out[1][i] = (y_slope);                \
        }                                            \
    }

UNARY(lgamma, usp_log_gamma_of(x), usp_digamma_of(x))
UNARY(digamma, usp_digamma_of(x), usp_trigamma_of(x))
UNARY(erf, erf(x), exp(-x *x) * M_2_SQRTPI)
UNARY(erfc, erfc(x), exp(-x *x) * -M_2_SQRTPI)
UNARY(stirling_error, usp_stirling_error(x), usp_stirling_error_slope(x))
BINARY(lbeta, usp_log_beta_of(x, y), -usp_digamma_difference(x, y), -usp_digamma_difference(y, x))
BINARY(xlogy, x == 0 ? 0 : x * log(y), x == 0 && y <= 0 ? 0 : log(y), x == 0 ? 0 : x / y)
BINARY(gamma_ratio, usp_log_gamma_ratio(x, y), usp_digamma_difference(x, y), usp_digamma_of(x + y))
BINARY(difference, usp_digamma_difference(x, y), usp_trigamma_difference(x, y),
       usp_trigamma_of(x + y))

const usp_op usp_special_ops[] = {
    [LGAMMA] = USP_POINTWISE_ROW("lgamma", lgamma_value, lgamma_slopes),
    [DIGAMMA] = USP_POINTWISE_ROW("digamma", digamma_value, digamma_slopes),
    [ERF] = USP_POINTWISE_ROW("erf", erf_value, erf_slopes),
    [ERFC] = USP_POINTWISE_ROW("erfc", erfc_value, erfc_slopes),
    [STIRLING_ERROR] =
        USP_POINTWISE_ROW("stirling_error", stirling_error_value, stirling_error_slopes),
    [LBETA] = USP_POINTWISE_ROW("lbeta", lbeta_value, lbeta_slopes),
    [XLOGY] = USP_POINTWISE_ROW("xlogy", xlogy_value, xlogy_slopes),
    [GAMMA_RATIO] = USP_POINTWISE_ROW("log_gamma_ratio", gamma_ratio_value, gamma_ratio_slopes),
    [DIGAMMA_DIFFERENCE] =
        USP_POINTWISE_ROW("digamma_difference", difference_value, difference_slopes),
    { 0 },
};

usp_value *usp_lgamma(usp_value *x)
{
    return usp_apply(&usp_special_ops[LGAMMA], USP_LIST(x));
}

usp_value *usp_digamma(usp_value *x)
{
    return usp_apply(&usp_special_ops[DIGAMMA], USP_LIST(x));
}

usp_value *usp_erf(usp_value *x)
{
    return usp_apply(&usp_special_ops[ERF], USP_LIST(x));
}

usp_value *usp_erfc(usp_value *x)
{
    return usp_apply(&usp_special_ops[ERFC], USP_LIST(x));
}

usp_value *usp_lbeta(usp_value *a, usp_value *b)
{
    return usp_apply(&usp_special_ops[LBETA], USP_LIST(a, b));
}

usp_value *usp_xlogy(usp_value *x, usp_value *y)
{
    return usp_apply(&usp_special_ops[XLOGY], USP_LIST(x, y));
}

usp_value *usp_stirling_error_op(usp_value *x)
{
    return usp_apply(&usp_special_ops[STIRLING_ERROR], USP_LIST(x));
}

usp_value *usp_log_gamma_ratio_op(usp_value *x, usp_value *h)
{
    return usp_apply(&usp_special_ops[GAMMA_RATIO], USP_LIST(x, h));
}

usp_value *usp_digamma_difference_op(usp_value *x, usp_value *h)
{
    return usp_apply(&usp_special_ops[DIGAMMA_DIFFERENCE], USP_LIST(x, h));
}
