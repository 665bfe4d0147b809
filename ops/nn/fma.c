/* The float32 kernels for AVX2 with FMA. */
#include "ops/nn/kernels.h"

#if USP_HAVE_AVX2
#include <immintrin.h>
#include <math.h>
#include <string.h>

typedef float real;
typedef __m256 vec;
#define LANES 8
#define TARGET USP_FMA
#define KERNELS usp_nn_float32_fma
#define INLINE USP_FMA static inline __attribute__((always_inline))

#define pack_panels usp_panels_pack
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

INLINE real largest_lane(vec x)
{
    real max = x[0];
    for (int i = 1; i < LANES; i++)
        max = x[i] > max ? x[i] : max;
    return max;
}

INLINE double sum_of_lanes(vec x)
{
    __m256d half =
        _mm256_cvtps_pd(_mm256_castps256_ps128(x)) + _mm256_cvtps_pd(_mm256_extractf128_ps(x, 1));
    return (half[0] + half[1]) + (half[2] + half[3]);
}

/* Below this exp x is taken as 0, just before it would be subnormal. */
#define LEAST_EXPONENT (-87.0F)

/* For x from LEAST_EXPONENT to 0, exp x = power * (1 + result). With x = n ln 2 + r and |r| at most
 * ln 2 / 2, the power is 2^n and the result is Taylor's series for exp r - 1, to the 7th power. */
INLINE vec split_exp(vec x, vec *power)
{
    const vec shift = splat(0x1.8p23F + 127); /* rounds, and leaves n's exponent in the low bits */
    vec shifted = _mm256_fmadd_ps(x, splat(1.44269504F), shift), n = shifted - shift;
    *power = (vec)_mm256_slli_epi32((__m256i)shifted, 23);
    vec r = _mm256_fnmadd_ps(n, splat(0x1.62e43p-1F), x);
    r = _mm256_fnmadd_ps(n, splat(-0x1.05c61p-29F), r); /* the rest of ln 2 */
    vec p = _mm256_fmadd_ps(r, splat(1.0F / 5040), splat(1.0F / 720));
    p = _mm256_fmadd_ps(r, p, splat(1.0F / 120));
    p = _mm256_fmadd_ps(r, p, splat(1.0F / 24));
    p = _mm256_fmadd_ps(r, p, splat(1.0F / 6));
    p = _mm256_fmadd_ps(r, p, splat(0.5F));
    return _mm256_fmadd_ps(r * r, p, r);
}

/* For x up to 0. */
INLINE vec exp_of(vec x)
{
    vec power, rest = split_exp(larger(splat(LEAST_EXPONENT), x), &power);
    vec vanishes = _mm256_cmp_ps(x, splat(LEAST_EXPONENT), _CMP_LT_OQ);
    return _mm256_andnot_ps(vanishes, _mm256_fmadd_ps(power, rest, power));
}

INLINE vec sigmoid_of(vec x)
{
    vec e = exp_of(_mm256_or_ps(x, splat(-0.0F)));
    return _mm256_blendv_ps(splat(1), e, x) / (1 + e);
}

/* tanh |x| = -m / (2 + m) with m = exp(-2 |x|) - 1, which keeps its digits near 0. */
INLINE vec tanh_of(vec x)
{
    const vec sign = splat(-0.0F);
    vec power, rest = split_exp(larger(splat(LEAST_EXPONENT), _mm256_or_ps(x + x, sign)), &power);
    vec m = _mm256_fmadd_ps(power, rest, power - 1);
    return _mm256_or_ps(_mm256_andnot_ps(sign, m / (2 + m)), _mm256_and_ps(sign, x));
}

/* 6 rows of a panel fill 12 of the 16 registers, and 256 of its lines half the first cache. */
#define MOST_ROWS 6
#define MOST_DEPTH 256

/* `count` is a constant wherever this is inlined, so the sums stay in registers. For each line of b
 * it asks for a quarter of one from `ahead`. */
INLINE void multiply_block(const real *a, const real *b, real *c, size_t depth, const size_t *rows,
                           size_t stride, const real *ahead, size_t count)
{
    vec low[MOST_ROWS], high[MOST_ROWS];
    const real *from[MOST_ROWS];
#pragma GCC unroll 6
    for (size_t r = 0; r < count; r++) {
        from[r] = a + rows[r] * stride;
        low[r] = _mm256_loadu_ps(c + rows[r] * stride);
        high[r] = _mm256_loadu_ps(c + rows[r] * stride + LANES);
    }
#pragma GCC unroll 4
    for (size_t k = 0; k < depth; k++, b += USP_PANEL) {
        __builtin_prefetch(ahead + k * (USP_PANEL / 4), 0, 2);
        vec b_low = _mm256_loadu_ps(b), b_high = _mm256_loadu_ps(b + LANES);
#pragma GCC unroll 6
        for (size_t r = 0; r < count; r++) {
            vec x = splat(from[r][k]);
            low[r] = _mm256_fmadd_ps(x, b_low, low[r]);
            high[r] = _mm256_fmadd_ps(x, b_high, high[r]);
        }
    }
#pragma GCC unroll 6
    for (size_t r = 0; r < count; r++) {
        _mm256_storeu_ps(c + rows[r] * stride, low[r]);
        _mm256_storeu_ps(c + rows[r] * stride + LANES, high[r]);
    }
}

#define BLOCK_OF(count)                                                \
    case count:                                                        \
        multiply_block(a, b, c, depth, rows, p->stride, ahead, count); \
        break

/* The blocks are of nearly equal height, because a low one cannot keep the multipliers busy. */
INLINE void multiply_panel(const usp_step_product *p, const real *a, const real *b, real *c,
                           size_t depth, const real *next)
{
    size_t blocks = (p->row_count + MOST_ROWS - 1) / MOST_ROWS;
    const size_t *rows = p->rows;
    for (size_t i = 0; i < blocks; i++) {
        size_t count = p->row_count / blocks + (i < p->row_count % blocks);
        const real *ahead = next + i % 4 * depth * (USP_PANEL / 4);
        switch (count) {
            BLOCK_OF(1);
            BLOCK_OF(2);
            BLOCK_OF(3);
            BLOCK_OF(4);
            BLOCK_OF(5);
            BLOCK_OF(6);
        }
        rows += count;
    }
}

/* Large weights come from the third cache at every step, so the next panel is fetched meanwhile. */
TARGET static void multiply(const usp_step_product *p)
{
    for (size_t k = 0; k < p->depth; k += MOST_DEPTH) {
        for (size_t panel = 0; panel < p->panels; panel++) {
            const real *b = (const real *)p->packed + (panel * p->depth + k) * USP_PANEL;
            multiply_panel(p, (const real *)p->a + k, b, (real *)p->c + panel * USP_PANEL,
                           p->depth - k < MOST_DEPTH ? p->depth - k : MOST_DEPTH,
                           panel + 1 < p->panels ? b + p->depth * USP_PANEL : b);
        }
    }
}

#include "ops/nn/formulas.h"
#endif
