/* AVX2 twins of the float32 loops that cells and their gradients are made of. */
#ifndef USP_OPS_WIDE_H
#define USP_OPS_WIDE_H

#include "ops/broadcast.h"
#include "src/core/cpu.h"

/* A table of loops for all numbers, with the twin if there is one. */
#if USP_HAVE_AVX2
usp_loop usp_wide_add, usp_wide_sub, usp_wide_mul, usp_wide_div, usp_wide_neg, usp_wide_square;
#define USP_WITH_WIDE(name) [USP_WIDE_LOOP] = usp_wide_##name, USP_EACH_NUMBER(USP_BY_DTYPE, name)
#else
#define USP_WITH_WIDE(name) USP_EACH_NUMBER(USP_BY_DTYPE, name)
#endif

#endif
