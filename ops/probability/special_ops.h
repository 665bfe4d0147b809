/* The functions of special.h that ops.h lacks, as ops on floats that broadcast, with gradients. */
#ifndef USP_OPS_PROBABILITY_SPECIAL_OPS_H
#define USP_OPS_PROBABILITY_SPECIAL_OPS_H

#include <unspool/ops.h>

usp_value *usp_stirling_error_op(usp_value *x);
usp_value *usp_log_gamma_ratio_op(usp_value *x, usp_value *h);
usp_value *usp_digamma_difference_op(usp_value *x, usp_value *h);

#endif
