#include "ops/probability/densities.h"
#include "tests/graph/gradient_cases.h"

/* An input, moved to lie from `low` to `high`. */
static usp_value *within(usp_value *x, double low, double high)
{
    return usp_add(usp_mul(x, usp_scalar_like(x, (high - low) / 2)),
                   usp_scalar_like(x, (high + low) / 2));
}

#define SCALE(i) within(x[i], 0.5, 3)
#define SHAPE(i) within(x[i], 0.5, 40) /* either side of where the formulas change */
#define UNIT(i) within(x[i], 0.2, 0.8)

#define FORMULA(name, ...)                       \
    static usp_value *name##_case(usp_value **x) \
    {                                            \
        return usp_##name(__VA_ARGS__);          \
    }

FORMULA(normal_log_density, x[0], SCALE(1), x[2])
FORMULA(student_t_log_density, SHAPE(0), x[1], SCALE(3), within(x[2], -9, 9))
FORMULA(uniform_log_density, within(x[0], -1, 0), within(x[1], 1, 2), UNIT(1))
FORMULA(uniform_log_cdf, within(x[0], -1, 0), within(x[1], 1, 2), UNIT(2))
FORMULA(gamma_log_density, SHAPE(0), SCALE(1), within(x[2], 1, 20))
FORMULA(beta_log_density, SHAPE(0), SHAPE(1), UNIT(2))
FORMULA(student_t_entropy, within(x[0], 0.5, 200), SCALE(1))
FORMULA(gamma_entropy, within(x[0], 0.5, 200), SCALE(1))
FORMULA(beta_entropy, SHAPE(0), SHAPE(1))

#define CASE(name, input_count)                             \
    {                                                       \
        .row = #name, name##_case, input_count,             \
        {                                                   \
            { 2, { 4, 1 } }, { 1, { 3 } }, { 2, { 4, 3 } }, \
            {                                               \
                0,                                          \
                {                                           \
                    0                                       \
                }                                           \
            }                                               \
        }                                                   \
    }

const gradient_case scalar_gradient_cases[] = {
    CASE(normal_log_density, 3),  CASE(student_t_log_density, 4),
    CASE(uniform_log_density, 2), CASE(uniform_log_cdf, 3),
    CASE(gamma_log_density, 3),   CASE(beta_log_density, 3),
    CASE(student_t_entropy, 2),   CASE(gamma_entropy, 2),
    CASE(beta_entropy, 2),        { 0 },
};
