/* The general matrix product, for matmul and the fused layers. */
#ifndef USP_OPS_GEMM_H
#define USP_OPS_GEMM_H

#include <unspool/graph.h>

#include "src/graph/pool.h"

/* c[m,n] = a[m,k] b[k,n]. The matrices are dense and row-major, and no size is over INT_MAX. */
typedef struct usp_product {
    usp_dtype dtype;
    size_t m, n, k;
    const void *a, *b;
    void *c;
    bool transpose_a, transpose_b; /* it is stored as [k,m], or as [n,k] */
    const void *bias;              /* [n], added to each row; may be NULL */
    const void *packed_b;          /* may be NULL */
} usp_product;

/* `room` is usp_gemm_room() bytes, aligned like a tensor's. */
void usp_gemm(usp_pool *pool, const usp_product *product, void *room);
size_t usp_gemm_room(const usp_pool *pool, const usp_product *product);

/* A right side that serves many products can be packed once, which changes no result. The size is 0
 * if that is of no use; the memory is aligned like a tensor's. */
size_t usp_gemm_packed_size(const usp_product *product);
void usp_gemm_pack(const usp_product *product, void *packed_b);

/* How many threads the product is worth. */
size_t usp_gemm_threads(const usp_pool *pool, const usp_product *product);

/* Sets OpenBLAS to one thread. Every builder of an op that uses usp_gemm() calls it, and gives up
 * if it returns false: see usp_blas_reserve(). */
bool usp_gemm_prepare(const usp_value *input, const char *what);

#endif
