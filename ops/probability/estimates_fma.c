/* The estimates for AVX2 with FMA. */
#include "ops/probability/densities.h"

#if USP_HAVE_AVX2
#include <float.h>
#include <immintrin.h>
#include <math.h>

typedef __m256d vec;
typedef int64_t truth __attribute__((vector_size(32)));
typedef uint64_t bits __attribute__((vector_size(32)));
#define LANES 4
#define TARGET USP_FMA
#define INLINE USP_FMA static inline __attribute__((always_inline))
#define ESTIMATES usp_estimates_fma
#define ALL_TRUE ((truth){ -1, -1, -1, -1 })

#define splat _mm256_set1_pd
#define mul_add _mm256_fmadd_pd
#define sqrt_of _mm256_sqrt_pd
#define load _mm256_loadu_pd
#define store _mm256_storeu_pd
#define load_single(from) _mm256_cvtps_pd(_mm_loadu_ps(from))
#define store_single(to, x) _mm_storeu_ps(to, _mm256_cvtpd_ps(x))

INLINE bool all_of(truth holds)
{
    return _mm256_movemask_pd((vec)holds) == 15;
}

INLINE vec nan_unless(truth holds, vec x)
{
    return (vec)((truth)x | ~holds);
}

INLINE vec abs_of(vec x)
{
    return _mm256_andnot_pd(splat(-0.0), x);
}

INLINE vec plus(vec x, bool one)
{
    if (one)
        x += 1;
    return x;
}

/* With the number as 2^n m, and m within a factor of sqrt 2 of 1, log m is 2 atanh s for
 * s = (m - 1) / (m + 1). The division is slow, so a pass ends with it. */
typedef struct log_parts {
    vec n, s;
} log_parts;

/* Of x, or of 1 + x. Infinity and NaN give NaN, and there is no other check. */
INLINE log_parts start_log(vec x, bool plus_one)
{
    const vec number = plus(x, plus_one);
    const bits raised = (bits)number + ((bits)splat(1) - (bits)splat(M_SQRT1_2));
    const vec power = (vec)(raised & (bits)splat(INFINITY));
    const vec over = plus_one ? x + (1 - power) : x - power; /* the sum has lost digits of x */
    return (log_parts){ (vec)(raised >> 52 | (bits)splat(0x1p52)) - (0x1p52 + 1023),
                        over / (number + power) };
}

/* Chebyshev's fit in s^2 to all but the first term of the series, which is within 5e-18. */
INLINE vec finish_log(vec n, vec s)
{
    const vec s2 = s * s, s4 = s2 * s2;
#define TERMS(even, odd) mul_add(s2, splat(odd), splat(even))
    vec sum = TERMS(0.15331710618210773, 0.14616585424888623);
    sum = mul_add(s4, sum, TERMS(0.22222211130259878, 0.18182889455674947));
    sum = mul_add(s4, sum, TERMS(0.39999999999899444, 0.2857142862600327));
    sum = mul_add(s4, sum, TERMS(2, 0.666666666666667));
    return mul_add(s, sum, n * M_LN2);
}

INLINE void logarithms(size_t count, const double *from, double *out, bool plus_one)
{
    _Alignas(32) double whole[USP_STRIP_POINTS];
    for (size_t j = 0; j < count; j += LANES) {
        const vec x = load(from + j), number = plus(x, plus_one);
        const log_parts parts = start_log(x, plus_one);
        store(whole + j, nan_unless((number >= DBL_MIN) & (number <= 1e300), parts.n));
        store(out + j, parts.s);
    }
    for (size_t j = 0; j < count; j += LANES)
        store(out + j, finish_log(load(whole + j), load(out + j)));
}

TARGET static void logs(size_t count, const double *x, double *out)
{
    logarithms(count, x, out, false);
}

TARGET static void log1ps(size_t count, const double *x, double *out)
{
    logarithms(count, x, out, true);
}

#include "ops/probability/estimates.h"
#endif
