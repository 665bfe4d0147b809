/* The smallest step of a packed product: a few rows of a times a few panels of b. */
#ifndef USP_OPS_PATCH_H
#define USP_OPS_PATCH_H

#include <stdbool.h>
#include <stddef.h>

#define USP_SLIVER 6       /* the most rows of a patch */
#define USP_SHORT_SLIVER 4 /* two of which end the rows better than one of 6 and one of 2 */
#define USP_LINE 16        /* floats in a cache line */

/* c = a b + addend. Element [r, k] of a is a[r * a_stride + k], or a[k * USP_SLIVER + r] if it was
 * transposed. */
typedef struct usp_patch {
    const float *a, *b, *addend;
    float *c;
    size_t depth, a_stride, addend_stride, c_stride;
    bool transposed;
    size_t slivers; /* this one and those after it, among which the fetching is shared */
} usp_patch;

/* A part of a matrix, as it is stored. */
typedef struct usp_area {
    const float *from;
    size_t runs, length, stride;
} usp_area;

/* Takes the rows across all the columns, and meanwhile asks for runs of `ahead`, which it shortens.
 * It may read a whole sliver of a. Both kernels give the same bits. */
typedef void usp_patches(const usp_patch *first, size_t rows, size_t columns, usp_area *ahead);
usp_patches usp_patches_avx2;   /* only if usp_cpu_fma() */
usp_patches usp_patches_avx512; /* only if usp_cpu_avx512() */

#endif
