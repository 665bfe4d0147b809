/* Float32 products on a right-hand matrix that is packed into panels. Call these
 * only if usp_cpu_fma(). */
#ifndef USP_OPS_PANELS_H
#define USP_OPS_PANELS_H

#include "ops/gemm.h"
#include "ops/patch.h"

/* A packed matrix [depth, width] is panels of this many columns, each [depth, USP_PANEL]. The last
 * is filled up with zeros. */
#define USP_PANEL 16

/* Packs the matrix whose element [k, j] is from[k * k_stride + j * j_stride]. One stride is 1. */
void usp_panels_pack(void *panels, const void *from, size_t depth, size_t width, size_t k_stride,
                     size_t j_stride);

/* The products of an element are summed in equal stretches of at most this many. */
#define USP_PANEL_DEPTH 256

/* The bytes of `room` that each thread needs. */
#define USP_PANELS_ROOM ((size_t)323 << 10)

/* As usp_gemm_pack(): each stretch of k in turn. */
void usp_panels_pack_all(const usp_product *product, float *packed_b);

/* As usp_gemm(), for sizes above 0. An element's bits depend on its own operands and on k alone, so
 * the tiles can suit the number of threads. */
void usp_panels_multiply(usp_pool *pool, const usp_product *product, usp_patches *patches,
                         void *room);

#endif
