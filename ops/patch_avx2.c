/* Patches of one panel, whose sums fill 12 of the 16 registers. */
#include "ops/panels.h"
#include "src/core/cpu.h"

#if USP_HAVE_AVX2
#include <immintrin.h>

#define INLINE USP_FMA static inline __attribute__((always_inline))

#define LANES 8

/* The last four are constants wherever this is inlined, so the sums stay in registers. */
INLINE void multiply_patch(const usp_patch *p, size_t row_stride, size_t k_stride, size_t vectors,
                           size_t rows)
{
    __m256 sum[USP_SLIVER][2] = { 0 };
    const float *a = p->a, *b = p->b, *addend = p->addend;
    float *c = p->c;
    const size_t addend_stride = p->addend_stride, c_stride = p->c_stride;
#pragma GCC unroll 6
    for (size_t r = 0; r < rows; r++)
        __builtin_prefetch(c + r * c_stride + vectors * LANES - 1);
#pragma GCC unroll 4
    for (size_t k = p->depth; k > 0; k--, a += k_stride, b += USP_PANEL) {
        __m256 low = _mm256_load_ps(b), high = _mm256_load_ps(b + LANES);
#pragma GCC unroll 6
        for (size_t r = 0; r < rows; r++) {
            __m256 x = _mm256_set1_ps(a[r * row_stride]);
            sum[r][0] = _mm256_fmadd_ps(x, low, sum[r][0]);
            sum[r][1] = _mm256_fmadd_ps(x, high, sum[r][1]);
        }
    }
#pragma GCC unroll 6
    for (size_t r = 0; r < rows; r++, c += c_stride, addend += addend_stride) {
        _mm256_storeu_ps(c, sum[r][0] + _mm256_loadu_ps(addend));
        if (vectors == 2)
            _mm256_storeu_ps(c + LANES, sum[r][1] + _mm256_loadu_ps(addend + LANES));
    }
}

INLINE void whole_patch(const usp_patch *p, size_t columns)
{
    if (p->transposed && columns > LANES)
        multiply_patch(p, 1, USP_SLIVER, 2, USP_SLIVER);
    else if (columns > LANES)
        multiply_patch(p, p->a_stride, 1, 2, USP_SLIVER);
    else
        multiply_patch(p, p->transposed ? 1 : p->a_stride, p->transposed ? USP_SLIVER : 1, 1,
                       USP_SLIVER);
}

USP_FMA __attribute__((noinline)) static void edge_patch(usp_patch p, size_t rows, size_t columns)
{
    float sums[USP_SLIVER][USP_PANEL] = { 0 };
    usp_patch aside = p;
    aside.addend = aside.c = *sums;
    aside.addend_stride = aside.c_stride = USP_PANEL;
    whole_patch(&aside, columns);
    for (size_t r = 0; r < rows; r++)
        for (size_t j = 0; j < columns; j++)
            p.c[r * p.c_stride + j] = sums[r][j] + p.addend[r * p.addend_stride + j];
}

/* Asks for the next `runs` of an area. */
INLINE void fetch(usp_area *a, size_t runs)
{
    for (; runs && a->runs; runs--) {
        for (size_t at = 0; at < a->length; at += USP_LINE)
            __builtin_prefetch(a->from + at, 0, 2);
        __builtin_prefetch(a->from + a->length - 1, 0, 2);
        a->from += --a->runs ? a->stride : 0;
    }
}

USP_FMA void usp_patches_avx2(const usp_patch *first, size_t rows, size_t columns, usp_area *ahead)
{
    usp_patch p = *first;
    size_t shares = p.slivers * ((columns + USP_PANEL - 1) / USP_PANEL);
    size_t runs = (ahead->runs + shares - 1) / shares;
    for (;; columns -= USP_PANEL) {
        size_t width = columns < USP_PANEL ? columns : USP_PANEL;
        fetch(ahead, runs);
        if (rows == USP_SLIVER && width % LANES == 0)
            whole_patch(&p, width);
        else if (rows == USP_SHORT_SLIVER && width == USP_PANEL && !p.transposed)
            multiply_patch(&p, p.a_stride, 1, 2, USP_SHORT_SLIVER);
        else
            edge_patch(p, rows, width);
        if (width == columns)
            return;
        p.b += p.depth * USP_PANEL;
        p.c += USP_PANEL;
        p.addend += USP_PANEL;
    }
}
#endif
