#include "ops/linalg.h"
#include "ops/probability/vectorwise.h"
#include "tests/graph/gradient_cases.h"

#define FORMULA(name, formula)                   \
    static usp_value *name##_case(usp_value **x) \
    {                                            \
        return formula;                          \
    }

/* Of at most 3 rows, it is positive definite. */
static usp_value *dominant(usp_value *x)
{
    return usp_add(x, usp_matrix_diag(usp_fill_like(usp_matrix_diag_part(x), 4)));
}

static usp_value *slope_of_solve(usp_value **x)
{
    usp_value *lower = dominant(x[0]), *slope = NULL;
    usp_gradients(usp_square(usp_triangular_solve(lower, false, x[1])), USP_LIST(lower), &slope);
    return slope;
}

FORMULA(cholesky, usp_cholesky(dominant(x[0])))
FORMULA(mirror, usp_mirror_lower(x[0]))
FORMULA(solve, usp_triangular_solve(dominant(x[0]), false, x[1]))
FORMULA(solve_transposed, usp_triangular_solve(dominant(x[0]), true, x[1]))
FORMULA(product, usp_triangular_product(x[0], false, x[1]))
FORMULA(product_transposed, usp_triangular_product(x[0], true, x[1]))
FORMULA(dirichlet, usp_dirichlet_log_prob(usp_exp(x[0]), usp_sigmoid(x[1])))
FORMULA(entropy, usp_dirichlet_entropy(usp_exp(x[0])))
FORMULA(counts, usp_dirichlet_multinomial_log_prob(usp_exp(x[0]), usp_exp(x[1])))

const gradient_case vector_gradient_cases[] = {
    { "cholesky", cholesky_case, 1, { { 3, { 2, 3, 3 } } } },
    { "lower_triangle", mirror_case, 1, { { 3, { 2, 2, 2 } } } },
    { "triangular_solve", solve_case, 2, { { 3, { 2, 3, 3 } }, { 4, { 2, 1, 3, 1 } } } },
    { "triangular_solve", solve_transposed_case, 2, { { 2, { 3, 3 } }, { 3, { 2, 3, 2 } } } },
    { "triangular_product", product_case, 2, { { 3, { 2, 2, 2 } }, { 2, { 2, 3 } } } },
    { "triangular_product", product_transposed_case, 2, { { 2, { 3, 3 } }, { 3, { 2, 3, 1 } } } },
    { "triangular_outer", slope_of_solve, 2, { { 2, { 2, 2 } }, { 3, { 3, 2, 1 } } } },
    { "dirichlet_log_prob", dirichlet_case, 2, { { 2, { 2, 3 } }, { 3, { 2, 1, 3 } } } },
    { "dirichlet_entropy", entropy_case, 1, { { 2, { 2, 3 } } } },
    { "dirichlet_multinomial_log_prob", counts_case, 2, { { 1, { 3 } }, { 2, { 2, 3 } } } },
    { 0 },
};
