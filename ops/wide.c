/* The instructions are spelled out, so that the terms keep their order: of two NaNs, the first is
 * the result, as in the plain loops. */
#include "ops/wide.h"

#if USP_HAVE_AVX2
#define LANES 8
#define BLOCK 32 /* elements in one turn of a loop */

typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#define APPLY(instruction, result, a, b) \
    __asm__(instruction " %2, %1, %0" : "=x"(result) : "x"(a), "xm"(b))

/* What repeats is read from a block of copies, and its pointer stands still. */
USP_AVX2 static inline const float *operand(const usp_strip *strip, int i, vec *copies)
{
    const float x = *(const float *)strip->in[i];
    if (strip->step[i])
        return strip->in[i];
    for (int j = 0; j < BLOCK / LANES; j++)
        copies[j] = (vec){ x, x, x, x, x, x, x, x };
    return (const float *)copies;
}

#define BINARY(name)                                                                              \
    USP_AVX2 void usp_wide_##name(const usp_strip *strip)                                         \
    {                                                                                             \
        size_t left = strip->count;                                                               \
        if (!left)                                                                                \
            return;                                                                               \
        vec copies[2][BLOCK / LANES];                                                             \
        const float *x = operand(strip, 0, copies[0]), *y = operand(strip, 1, copies[1]);         \
        const size_t x_step = BLOCK * strip->step[0], y_step = BLOCK * strip->step[1];            \
        float *out = strip->out;                                                                  \
        for (; left >= BLOCK; left -= BLOCK, x += x_step, y += y_step, out += BLOCK) {            \
            _Pragma("GCC unroll 4") for (int j = 0; j < BLOCK / LANES; j++)                       \
                APPLY("v" #name "ps", ((vec *)out)[j], ((const vec *)x)[j], ((const vec *)y)[j]); \
        }                                                                                         \
        for (; left >= LANES; left -= LANES, x += LANES, y += LANES, out += LANES)                \
            APPLY("v" #name "ps", *(vec *)out, *(const vec *)x, *(const vec *)y);                 \
        for (size_t i = 0; i < left; i++)                                                         \
            APPLY("v" #name "ss", out[i], x[i], y[i]);                                            \
    }

BINARY(add)
BINARY(sub)
BINARY(mul)
BINARY(div)

void usp_wide_square(const usp_strip *strip)
{
    usp_wide_mul(
        &(usp_strip){ strip->count, strip->out, { strip->in[0], strip->in[0] }, .step = { 1, 1 } });
}

USP_AVX2 void usp_wide_neg(const usp_strip *strip)
{
    const usp_strip s = *strip;
    for (size_t i = 0; i < s.count; i++)
        ((float *)s.out)[i] = -((const float *)s.in[0])[i];
}
#endif
