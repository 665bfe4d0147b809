/* Triangular matrices, which are the last two axes of float32 or float64 tensors. No op here reads
 * above the diagonal of one. */
#ifndef USP_OPS_LINALG_H
#define USP_OPS_LINALG_H

#include "ops/gradient.h"

/* usp_cholesky(), failing with "OWNER: NAME is not positive definite". Both texts are static. */
usp_value *usp_cholesky_of(usp_value *a, const char *owner, const char *name);

/* What is below the diagonal of `x`, its diagonal times a weight, and zeros above. */
usp_value *usp_lower_triangle(usp_value *x, double diagonal);

/* The symmetric matrix that has the lower triangle of `x`. */
usp_value *usp_mirror_lower(usp_value *x);

usp_value *usp_matrix_transpose(usp_value *x);

/* As usp_triangular_solve(), but the product. */
usp_value *usp_triangular_product(usp_value *lower, bool transpose, usp_value *b);

/* Checks for square matrices that BLAS can take, and gives their type with all that is known. */
usp_status usp_square_type(const usp_tensor *x, usp_tensor *type, usp_error *err);

/* Such as " in batch member [1,0]", or "" for a lone matrix. */
typedef struct usp_member_name {
    char text[24 + 21 * USP_MAX_RANK];
} usp_member_name;

usp_member_name usp_member_text(const usp_tensor *matrices, size_t member);

/* How many jobs of so many multiplications are worth a tile of their own. */
static inline size_t usp_jobs_per_tile(double multiplications)
{
    return (size_t)(2e5 / (multiplications + 500)) + 1;
}

#endif
