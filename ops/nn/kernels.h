/* The inner loops of the fused layers: one table for each dtype and instruction set. */
#ifndef USP_OPS_NN_KERNELS_H
#define USP_OPS_NN_KERNELS_H

#include <unspool/base.h>

#include "ops/panels.h"
#include "src/core/cpu.h"

/* c[row] += a[row] packed, for the listed rows. A row's bits do not depend on the others. */
typedef struct usp_step_product {
    const void *a, *packed;
    void *c; /* has room for whole panels */
    size_t depth, panels;
    size_t stride; /* between the rows of both a and c, in elements */
    const size_t *rows;
    size_t row_count;
} usp_step_product;

/* One step of one row. `memo` is what the gradient needs besides the gates: the LSTM's old c, or
 * the recurrent term of the GRU's n. */
typedef struct usp_cell_step {
    size_t hidden;
    void *gates;           /* x weight_ih' on entry, and the gates' values on return */
    const void *recurrent; /* h weight_hh' + bias_hh */
    const void *bias_ih;
    void *memo;
    void *h, *c; /* updated */
} usp_cell_step;

typedef struct usp_cell_step_back {
    size_t hidden;
    const void *gates, *memo, *old_h;
    void *dh, *dc; /* of the new state on entry; of the old on return, but for the recurrent term */
    void *d_input, *d_recurrent; /* of the two terms that make the gates */
} usp_cell_step_back;

/* softmax(x) = exp(x - max) / sum */
typedef struct usp_softmax_scale {
    double max, sum;
} usp_softmax_scale;

typedef struct usp_nn_kernels {
    /* As usp_panels_pack(). */
    void (*pack)(void *panels, const void *from, size_t depth, size_t width, size_t k_stride,
                 size_t j_stride);
    void (*multiply)(const usp_step_product *product);
    void (*add)(void *sum, const void *x, size_t count);
    void (*sigmoid)(size_t count, const void *x, void *y);
    void (*tanh)(size_t count, const void *x, void *y);
    void (*lstm)(const usp_cell_step *step);
    void (*gru)(const usp_cell_step *step);
    void (*lstm_back)(const usp_cell_step_back *step);
    void (*gru_back)(const usp_cell_step_back *step);
    usp_softmax_scale (*softmax_scale)(const void *x, size_t count);
    /* y = factor * exp(x - max), where no x is above max */
    void (*scaled_exp)(void *y, const void *x, size_t count, double max, double factor);
} usp_nn_kernels;

extern const usp_nn_kernels usp_nn_float32, usp_nn_float64, usp_nn_float32_fma,
    usp_nn_float32_avx512;

static inline const usp_nn_kernels *usp_nn_kernels_for(usp_dtype dtype)
{
#if USP_HAVE_AVX2
    if (dtype == USP_FLOAT32 && usp_cpu_fma())
        return usp_cpu_avx512() ? &usp_nn_float32_avx512 : &usp_nn_float32_fma;
#endif
    return dtype == USP_FLOAT32 ? &usp_nn_float32 : &usp_nn_float64;
}

#endif
