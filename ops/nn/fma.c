/* The float32 kernels for AVX2 with FMA. */
#include "ops/nn/kernels.h"

#if USP_HAVE_AVX2
#include <immintrin.h>
#include <math.h>

typedef float real;
typedef __m256 vec;
#define LANES 8
#define TARGET USP_FMA
#define KERNELS usp_nn_float32_fma
#define MOST_ROWS 6    /* whose sums fill 12 of the 16 registers */
#define MOST_DEPTH 256 /* lines of a panel, which fill half the first cache */
#define AHEAD 4        /* floats of the next panel that a block fetches for each line of its own */

#define INLINE USP_FMA static inline __attribute__((always_inline))
#define fused _mm256_fmadd_ps
#define splat _mm256_set1_ps
#define larger _mm256_max_ps /* the second, if either is NaN */

INLINE __m256i first_lanes(size_t count)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE vec load(const real *from, size_t left)
{
    if (__builtin_expect(left >= LANES, 1))
        return _mm256_loadu_ps(from);
    __m256i mask = first_lanes(left);
    return _mm256_blendv_ps(splat(-INFINITY), _mm256_maskload_ps(from, mask), (vec)mask);
}

INLINE void store(real *to, size_t left, vec x)
{
    if (__builtin_expect(left >= LANES, 1))
        _mm256_storeu_ps(to, x);
    else
        _mm256_maskstore_ps(to, first_lanes(left), x);
}

INLINE vec by_sign(vec x, vec if_clear, vec if_set)
{
    return _mm256_blendv_ps(if_clear, if_set, x);
}

INLINE vec zero_below(vec x, real least, vec y)
{
    return _mm256_andnot_ps(_mm256_cmp_ps(x, splat(least), _CMP_LT_OQ), y);
}

#include "ops/nn/vector.h"
#endif
