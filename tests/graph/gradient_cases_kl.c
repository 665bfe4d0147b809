#include "ops/probability/divergences.h"
#include "tests/graph/gradient_cases.h"

static usp_value *normal(usp_value **x)
{
    return usp_normal_kl(x[0], usp_exp(x[1]), x[2], usp_exp(x[3]));
}

static usp_value *gammas(usp_value **x)
{
    return usp_gamma_kl(usp_exp(x[0]), usp_exp(x[1]), usp_exp(x[2]), usp_exp(x[3]));
}

static usp_value *beta(usp_value **x)
{
    return usp_beta_kl(usp_exp(x[0]), usp_exp(x[1]), usp_exp(x[2]), usp_exp(x[3]));
}

static usp_value *bernoulli(usp_value **x)
{
    return usp_add(usp_bernoulli_kl(x[0], true, usp_sigmoid(x[1]), false),
                   usp_bernoulli_kl(usp_sigmoid(x[2]), false, x[3], true));
}

static usp_value *dirichlet(usp_value **x)
{
    return usp_dirichlet_kl(usp_exp(x[0]), usp_exp(x[1]));
}

#define FOUR                                            \
    4,                                                  \
    {                                                   \
        { 2, { 2, 3 } }, { 1, { 3 } }, { 2, { 2, 1 } }, \
        {                                               \
            0,                                          \
            {                                           \
                0                                       \
            }                                           \
        }                                               \
    }

const gradient_case kl_gradient_cases[] = {
    { "normal_kl", normal, FOUR },
    { "gamma_kl", gammas, FOUR },
    { "beta_kl", beta, FOUR },
    { "bernoulli_kl", bernoulli, FOUR },
    { "dirichlet_kl", dirichlet, 2, { { 2, { 2, 3 } }, { 2, { 2, 3 } } } },
    { 0 },
};
