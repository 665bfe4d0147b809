/* KL(a || b) in closed form, as ops with gradients. The operands are floats of one dtype that
 * broadcast. A parameter outside its domain gives NaN. */
#ifndef USP_OPS_PROBABILITY_DIVERGENCES_H
#define USP_OPS_PROBABILITY_DIVERGENCES_H

#include <unspool/ops.h>

/* Each takes the two parameters of a, and then those of b. */
usp_value *usp_normal_kl(usp_value *mu_a, usp_value *sigma_a, usp_value *mu_b, usp_value *sigma_b);
usp_value *usp_gamma_kl(usp_value *alpha_a, usp_value *beta_a, usp_value *alpha_b,
                        usp_value *beta_b);
usp_value *usp_beta_kl(usp_value *a_a, usp_value *b_a, usp_value *a_b, usp_value *b_b);

/* Each side is a logit or else a probability. */
usp_value *usp_bernoulli_kl(usp_value *a, bool a_is_logit, usp_value *b, bool b_is_logit);

/* These two have one shape, whose last axis the result lacks. */
usp_value *usp_dirichlet_kl(usp_value *alpha_a, usp_value *alpha_b);

#endif
