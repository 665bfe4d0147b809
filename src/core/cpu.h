/* Chooses between a vectorised kernel and the portable one beside it, at run time. */
#ifndef USP_CORE_CPU_H
#define USP_CORE_CPU_H

#include <stdbool.h>

#if defined(__x86_64__)
#define USP_HAVE_AVX2 1
#define USP_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
#else
#define USP_HAVE_AVX2 0
#endif

/* Whether USP_AVX2 code may run. UNSPOOL_CPU=portable in the environment says no. */
bool usp_cpu_avx2(void);

/* The cores that this process may use. */
int usp_cpu_count(void);

#endif
