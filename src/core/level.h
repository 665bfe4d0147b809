/* The sets of kernels for text, each of which needs more of the CPU than the one before. */
#ifndef USP_CORE_LEVEL_H
#define USP_CORE_LEVEL_H

#include "src/core/cpu.h"

typedef enum usp_level { USP_LEVEL_PLAIN, USP_LEVEL_AVX2, USP_LEVEL_AVX512 } usp_level;

/* The highest that may run. */
static inline usp_level usp_cpu_level(void)
{
    return usp_cpu_avx512() ? USP_LEVEL_AVX512 : usp_cpu_avx2() ? USP_LEVEL_AVX2 : USP_LEVEL_PLAIN;
}

#endif
