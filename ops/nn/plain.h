/* The portable kernels, a number at a time. The including file has defined `real` and KERNELS. */
#include <string.h>
#include <tgmath.h>

#include "ops/nn/kernels.h"

typedef real vec;
#define LANES 1
#define TARGET

static vec load(const real *from, size_t left)
{
    (void)left;
    return *from;
}

static void store(real *to, size_t left, vec x)
{
    (void)left;
    *to = x;
}

#define splat(x) ((real)(x))
#define largest_lane(x) (x)
#define SUM_VECTORS 1
#define sum_of_lanes(parts) (*(parts))
#define exp_of exp
#define tanh_of tanh

static vec larger(vec a, vec b)
{
    return a > b ? a : b;
}

static vec sigmoid_of(vec x)
{
    return 1 / (1 + exp(-x));
}

static void pack_panels(void *panels, const void *from, size_t depth, size_t width, size_t k_stride,
                        size_t j_stride)
{
    real *to = panels;
    for (size_t first = 0; first < width; first += USP_PANEL)
        for (size_t k = 0; k < depth; k++)
            for (size_t j = first; j < first + USP_PANEL; j++)
                *to++ = j < width ? ((const real *)from)[k * k_stride + j * j_stride] : 0;
}

static void multiply(const usp_step_product *p)
{
    for (size_t panel = 0; panel < p->panels; panel++) {
        const real *b = (const real *)p->packed + panel * p->depth * USP_PANEL;
        for (size_t r = 0; r < p->row_count; r++) {
            const real *a = (const real *)p->a + p->rows[r] * p->stride;
            real *c = (real *)p->c + p->rows[r] * p->stride + panel * USP_PANEL, sum[USP_PANEL];
            memcpy(sum, c, sizeof sum);
            for (size_t k = 0; k < p->depth; k++)
                for (size_t j = 0; j < USP_PANEL; j++)
                    sum[j] += a[k] * b[k * USP_PANEL + j];
            memcpy(c, sum, sizeof sum);
        }
    }
}

#include "ops/nn/formulas.h"
