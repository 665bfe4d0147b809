/* The float32 kernels, for vectors of any width. No result depends on the width. The including file
 * has defined what formulas.h needs first, MOST_ROWS and MOST_DEPTH of a block of the step product,
 * and the few functions that differ between instruction sets. */
#include <string.h>

typedef uint32_t bits __attribute__((vector_size(sizeof(vec))));
#define SIGN 0x80000000U

#define pack_panels usp_panels_pack

INLINE real largest_lane(vec x)
{
    real max = x[0];
    for (int i = 1; i < LANES; i++)
        max = x[i] > max ? x[i] : max;
    return max;
}

/* A sum is kept in 16 lanes, however many vectors that takes. */
#define SUM_VECTORS (16 / LANES)

INLINE double sum_of_lanes(const vec *parts)
{
    typedef float narrow __attribute__((vector_size(16)));
    typedef double wide __attribute__((vector_size(32)));
    narrow quarter[4];
    memcpy(quarter, parts, sizeof quarter);
    wide sum = __builtin_convertvector(quarter[0] + quarter[2], wide) +
               __builtin_convertvector(quarter[1] + quarter[3], wide);
    return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

/* Below this exp x is taken as 0, just before it would be subnormal. */
#define LEAST_EXPONENT (-87.0F)

/* For x from LEAST_EXPONENT to 0, exp x = power * (1 + result). With x = n ln 2 + r and |r| at most
 * ln 2 / 2, the power is 2^n and the result is Taylor's series for exp r - 1, to the 7th power. */
INLINE vec split_exp(vec x, vec *power)
{
    const vec shift = splat(0x1.8p23F + 127); /* rounds, and leaves n's exponent in the low bits */
    vec shifted = fused(x, splat(1.44269504F), shift), n = shifted - shift;
    *power = (vec)((bits)shifted << 23);
    vec r = fused(n, splat(-0x1.62e43p-1F), x);
    r = fused(n, splat(0x1.05c61p-29F), r); /* the rest of ln 2 */
    vec p = fused(r, splat(1.0F / 5040), splat(1.0F / 720));
    p = fused(r, p, splat(1.0F / 120));
    p = fused(r, p, splat(1.0F / 24));
    p = fused(r, p, splat(1.0F / 6));
    p = fused(r, p, splat(0.5F));
    return fused(r * r, p, r);
}

/* For x up to 0. */
INLINE vec exp_of(vec x)
{
    vec power, rest = split_exp(larger(splat(LEAST_EXPONENT), x), &power);
    return zero_below(x, LEAST_EXPONENT, fused(power, rest, power));
}

INLINE vec sigmoid_of(vec x)
{
    vec e = exp_of((vec)((bits)x | SIGN));
    return by_sign(x, splat(1), e) / (1 + e);
}

/* tanh |x| = -m / (2 + m) with m = exp(-2 |x|) - 1, which keeps its digits near 0. */
INLINE vec tanh_of(vec x)
{
    vec power, rest = split_exp(larger(splat(LEAST_EXPONENT), (vec)((bits)(x + x) | SIGN)), &power);
    vec m = fused(power, rest, power - 1);
    return (vec)(((bits)(m / (2 + m)) & ~SIGN) | ((bits)x & SIGN));
}

/* A block of the step product is two vectors wide. */
#define BLOCK_PANELS (2 * LANES / USP_PANEL)

typedef struct block {
    const real *a, *b, *ahead;
    real *c;
    size_t b_high, c_high; /* from the first vector to the second */
    size_t depth, stride;
    const size_t *rows;
} block;

/* `count` is a constant wherever this is inlined, so the sums stay in registers. For each line of b
 * it asks for part of one from `ahead`. */
INLINE void multiply_block(const block *p, size_t count)
{
    vec low[MOST_ROWS], high[MOST_ROWS];
    const real *from[MOST_ROWS], *b = p->b, *ahead = p->ahead;
    const size_t depth = p->depth, b_high = p->b_high;
#pragma GCC unroll 8
    for (size_t r = 0; r < count; r++) {
        from[r] = p->a + p->rows[r] * p->stride;
        low[r] = load(p->c + p->rows[r] * p->stride, LANES);
        high[r] = load(p->c + p->rows[r] * p->stride + p->c_high, LANES);
    }
#pragma GCC unroll 2
    for (size_t k = 0; k < depth; k++, b += USP_PANEL) {
        __builtin_prefetch(ahead + k * AHEAD, 0, 2);
        vec b_low = load(b, LANES), b_next = load(b + b_high, LANES);
#pragma GCC unroll 8
        for (size_t r = 0; r < count; r++) {
            vec x = splat(from[r][k]);
            low[r] = fused(x, b_low, low[r]);
            high[r] = fused(x, b_next, high[r]);
        }
    }
#pragma GCC unroll 8
    for (size_t r = 0; r < count; r++) {
        store(p->c + p->rows[r] * p->stride, LANES, low[r]);
        store(p->c + p->rows[r] * p->stride + p->c_high, LANES, high[r]);
    }
}

#define BLOCK_OF(count)            \
    case count:                    \
        multiply_block(&b, count); \
        break

/* The blocks are of nearly equal height, because a low one cannot keep the multipliers busy. Each
 * fetches a share of the panels at `next`. */
INLINE void multiply_panels(const usp_step_product *p, block b, const real *next)
{
    size_t blocks = (p->row_count + MOST_ROWS - 1) / MOST_ROWS;
    for (size_t i = 0; i < blocks; i++) {
        size_t count = p->row_count / blocks + (i < p->row_count % blocks);
        b.ahead = next + i % BLOCK_PANELS * b.b_high +
                  i / BLOCK_PANELS % (USP_PANEL / AHEAD) * b.depth * AHEAD;
        switch (count) {
            BLOCK_OF(1);
            BLOCK_OF(2);
            BLOCK_OF(3);
            BLOCK_OF(4);
            BLOCK_OF(5);
            BLOCK_OF(6);
#if MOST_ROWS == 8
            BLOCK_OF(7);
            BLOCK_OF(8);
#endif
        }
        b.rows += count;
    }
}

/* Large weights come from the third cache at every step, so the next panels are fetched meanwhile.
 * Where a block is two panels wide and one is left, both vectors compute that one. */
TARGET static void multiply(const usp_step_product *p)
{
    const size_t panel_size = p->depth * USP_PANEL;
    for (size_t k = 0; k < p->depth; k += MOST_DEPTH) {
        for (size_t panel = 0; panel < p->panels; panel += BLOCK_PANELS) {
            size_t left = p->panels - panel;
            block b = { .a = (const real *)p->a + k,
                        .b = (const real *)p->packed + panel * panel_size + k * USP_PANEL,
                        .c = (real *)p->c + panel * USP_PANEL,
                        .b_high = left < BLOCK_PANELS ? 0
                                  : BLOCK_PANELS == 1 ? LANES
                                                      : panel_size,
                        .c_high = left < BLOCK_PANELS ? 0 : LANES,
                        .depth = p->depth - k < MOST_DEPTH ? p->depth - k : MOST_DEPTH,
                        .stride = p->stride,
                        .rows = p->rows };
            multiply_panels(
                p, b, left >= (size_t)2 * BLOCK_PANELS ? b.b + BLOCK_PANELS * panel_size : b.b);
        }
    }
}

#include "ops/nn/formulas.h"
