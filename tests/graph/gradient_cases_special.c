/* The special functions and the log tails. */
#include "ops/probability/special_ops.h"
#include "ops/probability/tails.h"
#include "tests/graph/gradient_cases.h"

#define CASE(name, result)                     \
    static usp_value *name##_of(usp_value **x) \
    {                                          \
        return result;                         \
    }
#define POSITIVE(i) usp_exp(x[i])

CASE(lgamma, usp_lgamma(POSITIVE(0)))
CASE(digamma, usp_digamma(POSITIVE(0)))
CASE(erf, usp_erf(x[0]))
CASE(erfc, usp_erfc(x[0]))
CASE(stirling_error, usp_stirling_error_op(POSITIVE(0)))
CASE(lbeta, usp_lbeta(POSITIVE(0), POSITIVE(1)))
CASE(xlogy, usp_xlogy(x[0], POSITIVE(1)))
CASE(log_gamma_ratio, usp_log_gamma_ratio_op(POSITIVE(0), POSITIVE(1)))
CASE(digamma_difference, usp_digamma_difference_op(POSITIVE(0), POSITIVE(1)))

#define TAILS(name, ...)                                            \
    CASE(name##_log_cdf, usp_##name##_log_tail(__VA_ARGS__, false)) \
    CASE(name##_log_survival, usp_##name##_log_tail(__VA_ARGS__, true))

TAILS(normal, x[0], POSITIVE(1), x[2])
TAILS(student_t, POSITIVE(0), x[1], POSITIVE(2), x[3])
TAILS(gamma, POSITIVE(0), POSITIVE(1), POSITIVE(2))
TAILS(beta, POSITIVE(0), POSITIVE(1), usp_sigmoid(x[2]))

/* The inputs broadcast. */
#define ROW(name, count)                                    \
    {                                                       \
#name, name##_of, count,                            \
        {                                                   \
            { 1, { 3 } }, { 2, { 2, 1 } }, { 2, { 2, 3 } }, \
            {                                               \
                0                                           \
            }                                               \
        }                                                   \
    }

const gradient_case special_gradient_cases[] = {
    ROW(lgamma, 1),
    ROW(digamma, 1),
    ROW(erf, 1),
    ROW(erfc, 1),
    ROW(stirling_error, 1),
    ROW(lbeta, 2),
    ROW(xlogy, 2),
    ROW(log_gamma_ratio, 2),
    ROW(digamma_difference, 2),
    ROW(normal_log_cdf, 3),
    ROW(normal_log_survival, 3),
    ROW(student_t_log_cdf, 4),
    ROW(student_t_log_survival, 4),
    ROW(gamma_log_cdf, 3),
    ROW(gamma_log_survival, 3),
    ROW(beta_log_cdf, 3),
    ROW(beta_log_survival, 3),
    { 0 },
};
