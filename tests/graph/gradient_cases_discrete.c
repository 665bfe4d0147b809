/* The cases of Bernoulli, QuantizedDistribution and the checks of a distribution's arguments. */
#include "ops/probability/distribution.h"
#include "tests/graph/gradient_cases.h"

#define S USP_SHAPE

static usp_distribution *bernoulli(const char *name, usp_value *value, unsigned flags)
{
    return usp_distribution_of(graph, USP_BERNOULLI, USP_PARAMS({ name, value }), flags);
}

static usp_value *of_logits(usp_value **x)
{
    return usp_log_prob(bernoulli("logits", x[0], 0), x[1]);
}

static usp_value *of_p(usp_value **x)
{
    return usp_log_prob(bernoulli("p", usp_sigmoid(x[0]), 0), x[1]);
}

static usp_value *entropy(usp_value **x)
{
    return usp_entropy(bernoulli("logits", x[0], 0));
}

static usp_value *checked(usp_value **x)
{
    return usp_variance(bernoulli("logits", x[0], USP_VALIDATE_ARGS | USP_REFUSE_NAN_STATS));
}

static usp_value *between(usp_value **x)
{
    usp_value *outer = usp_neg(usp_exp(x[0])), *none = usp_scalar_like(outer, -50);
    return usp_apply(usp_quantized_ops, USP_LIST(outer, usp_sub(outer, usp_exp(x[1])), none, none));
}

const gradient_case discrete_gradient_cases[] = {
    { "bernoulli_of_logits", of_logits, 2, { S(2, 1), S(3) } },
    { "bernoulli_of_p", of_p, 2, { S(3), S(2, 3) } },
    { "bernoulli_entropy", entropy, 1, { S(4) } },
    { "in_domain", checked, 1, { S(3) } },
    { "demand", checked, 1, { S(3) } },
    { "log_mass_between", between, 2, { S(3), S(2, 1) } },
    { 0 },
};
