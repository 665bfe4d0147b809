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

/* log(x + lost), where `lost` is less than a rounding of x. With x = 2^n (1 + f) and 1 + f within a
 * factor of sqrt 2 of 1, log(1 + f) is 2 atanh s for s = f / (2 + f), by Taylor's series. */
INLINE vec log_with(vec x, const vec *lost)
{
    const bits one = (bits)splat(1), biased = ((bits)x + (one - (bits)splat(M_SQRT1_2))) >> 52;
    const bits shift = (biased << 52) - one;
    const vec n = (vec)(biased | (bits)splat(0x1p52)) - (0x1p52 + 1023);
    vec f = (vec)((bits)x - shift) - 1;
    if (lost)
        f = mul_add(*lost, (vec)(one - shift), f);

    const vec s = f / (2 + f), s2 = s * s, s4 = s2 * s2;
    vec odd = mul_add(s4, splat(2.0 / 19), splat(2.0 / 15));
    vec even = mul_add(s4, splat(2.0 / 17), splat(2.0 / 13));
    odd = mul_add(s4, odd, splat(2.0 / 11));
    even = mul_add(s4, even, splat(2.0 / 9));
    odd = mul_add(s4, odd, splat(2.0 / 7));
    even = mul_add(s4, even, splat(2.0 / 5));
    odd = mul_add(s4, odd, splat(2.0 / 3));
    const vec rest = mul_add(s2, mul_add(s2, even, odd), splat(2));
    return mul_add(s, rest, nan_unless((x >= DBL_MIN) & (x <= 1e300), n * M_LN2));
}

INLINE vec log_of(vec x)
{
    return log_with(x, NULL);
}

INLINE vec log1p_of(vec x)
{
    const vec sum = 1 + x, lost = x - (sum - 1);
    return log_with(sum, &lost);
}

#include "ops/probability/estimates.h"
#endif
