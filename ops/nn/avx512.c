/* The float32 kernels for AVX-512. They give the same bits as those for AVX2. */
#include "ops/nn/kernels.h"

#if USP_HAVE_AVX2
#include <immintrin.h>
#include <math.h>

typedef float real;
typedef __m512 vec;
#define LANES 16
#define TARGET USP_AVX512
#define KERNELS usp_nn_float32_avx512
#define MOST_ROWS 8 /* each needs a register for its address too */
#define MOST_DEPTH 512
#define AHEAD 16

#define INLINE USP_AVX512 static inline __attribute__((always_inline))
#define fused _mm512_fmadd_ps
#define splat _mm512_set1_ps
#define larger _mm512_max_ps /* the second, if either is NaN */

INLINE vec load(const real *from, size_t left)
{
    if (__builtin_expect(left >= LANES, 1))
        return _mm512_loadu_ps(from);
    return _mm512_mask_loadu_ps(splat(-INFINITY), (__mmask16)((1U << left) - 1), from);
}

INLINE void store(real *to, size_t left, vec x)
{
    if (__builtin_expect(left >= LANES, 1))
        _mm512_storeu_ps(to, x);
    else
        _mm512_mask_storeu_ps(to, (__mmask16)((1U << left) - 1), x);
}

INLINE vec by_sign(vec x, vec if_clear, vec if_set)
{
    return _mm512_mask_blend_ps(_mm512_movepi32_mask((__m512i)x), if_clear, if_set);
}

INLINE vec zero_below(vec x, real least, vec y)
{
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(x, splat(least), _CMP_NLT_UQ), y);
}

#include "ops/nn/vector.h"
#endif
