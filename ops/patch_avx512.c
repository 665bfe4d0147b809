/* Each element gets the same operations in the same order as with AVX2, so the same bits. */
#include "ops/panels.h"
#include "src/core/cpu.h"

#if USP_HAVE_AVX2
#include <immintrin.h>

#define INLINE USP_AVX512 static inline __attribute__((always_inline))

#define MOST_PANELS 4 /* whose sums fill 24 of the 32 registers */
#define TURN 8        /* steps of k between two rounds of fetching */

typedef __m512 sums[USP_SLIVER][MOST_PANELS];

INLINE void add_products(sums sum, const float *a, size_t row_stride, const float *b,
                         size_t panel_stride, size_t rows, size_t panels)
{
    __m512 line[MOST_PANELS];
#pragma GCC unroll 4
    for (size_t j = 0; j < panels; j++)
        line[j] = _mm512_load_ps(b + j * panel_stride);
#pragma GCC unroll 6
    for (size_t r = 0; r < rows; r++) {
        __m512 x = _mm512_set1_ps(a[r * row_stride]);
#pragma GCC unroll 4
        for (size_t j = 0; j < panels; j++)
            sum[r][j] = _mm512_fmadd_ps(x, line[j], sum[r][j]);
    }
}

/* Asks for four lines at a time: more would fill the queue of misses and stall the products. */
INLINE void fetch_lines(const float *from)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        __builtin_prefetch(from + i * USP_LINE, 0, 2);
}

/* Stores `kept` rows, and the `last` lanes of the last panel. `rows` and `panels` are constants
 * wherever this is inlined, so the sums stay in registers. */
INLINE void multiply_patch(const usp_patch *p, size_t kept, __mmask16 last, usp_area *ahead,
                           size_t rows, size_t panels)
{
    sums sum = { 0 };
    const size_t row_stride = p->transposed ? 1 : p->a_stride,
                 k_stride = p->transposed ? USP_SLIVER : 1;
    const size_t depth = p->depth, panel_stride = depth * USP_PANEL;
    const float *a = p->a, *b = p->b;
    size_t at = 0;
    for (size_t k = 0; k < depth;) {
        if (k < kept * TURN) {
#pragma GCC unroll 4
            for (size_t j = 0; j < panels; j++)
                usp_prefetch_to_write(p->c + k / TURN * p->c_stride,
                                      ((j + 1) * USP_PANEL - 1) * sizeof(float));
        } else if (ahead->runs) {
            fetch_lines(ahead->from + at);
            at += 4 * USP_LINE;
            if (at >= ahead->length) {
                at = 0;
                ahead->from += --ahead->runs ? ahead->stride : 0;
            }
        }
        size_t end = k + TURN < depth ? k + TURN : depth;
        for (; k < end; k++, a += k_stride, b += USP_PANEL)
            add_products(sum, a, row_stride, b, panel_stride, rows, panels);
    }
    const float *addend = p->addend;
    float *c = p->c;
    const size_t addend_stride = p->addend_stride, c_stride = p->c_stride;
#pragma GCC unroll 6
    for (size_t r = 0; r < rows; r++, c += c_stride, addend += addend_stride) {
        if (r == kept)
            break;
#pragma GCC unroll 4
        for (size_t j = 0; j < panels; j++) {
            __mmask16 mask = j + 1 < panels ? 0xFFFF : last;
            _mm512_mask_storeu_ps(c + j * USP_PANEL, mask,
                                  sum[r][j] + _mm512_maskz_loadu_ps(mask, addend + j * USP_PANEL));
        }
    }
}

INLINE void multiply_rows(const usp_patch *p, size_t kept, __mmask16 last, usp_area *ahead,
                          size_t rows, size_t panels)
{
    if (panels == MOST_PANELS)
        multiply_patch(p, kept, last, ahead, rows, MOST_PANELS);
    else if (panels == 2)
        multiply_patch(p, kept, last, ahead, rows, 2);
    else
        multiply_patch(p, kept, last, ahead, rows, 1);
}

USP_AVX512 void usp_patches_avx512(const usp_patch *first, size_t rows, size_t columns,
                                   usp_area *ahead)
{
    usp_patch p = *first;
    for (size_t left = (columns + USP_PANEL - 1) / USP_PANEL;;) {
        size_t panels = left >= MOST_PANELS ? MOST_PANELS : left >= 2 ? 2 : 1;
        left -= panels;
        __mmask16 last = (__mmask16)(0xFFFF >> (left ? 0 : -columns % USP_PANEL));
        if (rows > USP_SHORT_SLIVER)
            multiply_rows(&p, rows, last, ahead, USP_SLIVER, panels);
        else
            multiply_rows(&p, rows, last, ahead, USP_SHORT_SLIVER, panels);
        if (!left)
            return;
        p.b += panels * USP_PANEL * p.depth;
        p.c += panels * USP_PANEL;
        p.addend += panels * USP_PANEL;
    }
}
#endif
