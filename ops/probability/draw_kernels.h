/* A strip of draws, as draws.h describes them. The inputs are its builders' parameters. */
#ifndef USP_OPS_PROBABILITY_DRAW_KERNELS_H
#define USP_OPS_PROBABILITY_DRAW_KERNELS_H

#include "ops/probability/pointwise.h"

usp_point_kernel usp_normal_draws, usp_uniform_draws, usp_student_t_draws, usp_gamma_draws,
    usp_log_gamma_draws, usp_beta_draws;

#endif
