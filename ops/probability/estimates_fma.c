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

/* Of x, or of 1 + x. With that 2^n (1 + f), and 1 + f within a factor of sqrt 2 of 1, log(1 + f) is
 * 2 atanh s for s = f / (2 + f), by Taylor's series. */
INLINE void logarithms(size_t count, const double *from, double *out, bool plus_one)
{
    _Alignas(32) double whole[USP_STRIP_POINTS];
    const bits one = (bits)splat(1);
    for (size_t j = 0; j < count; j += LANES) {
        const vec given = load(from + j);
        vec x = given;
        if (plus_one)
            x += 1;
        const bits biased = ((bits)x + (one - (bits)splat(M_SQRT1_2))) >> 52;
        const bits shift = (biased << 52) - one;
        const vec n = (vec)(biased | (bits)splat(0x1p52)) - (0x1p52 + 1023);
        store(whole + j, nan_unless((x >= DBL_MIN) & (x <= 1e300), n));
        const vec near_one = (vec)((bits)x - shift);
        vec f = near_one - 1;
        if (plus_one) /* what the sum lost to rounding */
            f = mul_add(given - (x - 1), (vec)(one - shift), f);
        store(out + j, f / (near_one + 1));
    }
    for (size_t j = 0; j < count; j += LANES) {
        const vec s = load(out + j), s2 = s * s, s4 = s2 * s2, s8 = s4 * s4;
#define TERMS(k) mul_add(s2, splat(2.0 / ((k) + 2)), splat(2.0 / (k)))
        const vec high = mul_add(s8, TERMS(17), mul_add(s4, TERMS(13), TERMS(9)));
        const vec sum = mul_add(s8, high, mul_add(s4, TERMS(5), TERMS(1)));
        store(out + j, mul_add(s, sum, load(whole + j) * M_LN2));
    }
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
