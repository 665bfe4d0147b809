/* Ops that make a number from each vector, or pair of vectors, along the last axis. The other axes
 * broadcast. They take float64, and the vectors are shared among the session's threads. */
#ifndef USP_OPS_PROBABILITY_VECTORWISE_H
#define USP_OPS_PROBABILITY_VECTORWISE_H

#include "ops/gradient.h"

typedef struct usp_vectors {
    size_t k;
    const double *in[2];
    bool same;      /* in[0] is the vector that the last call had, and `memo` is as that left it */
    double memo[3]; /* what follows from in[0] alone */
} usp_vectors;

/* The `detail` of a row. slopes[i] gives the k partial derivatives in input i. */
typedef struct usp_vectorwise {
    double (*value)(usp_vectors *v);
    void (*slopes[2])(const usp_vectors *v, double *out);
} usp_vectorwise;

/* With the operands in float64, and so the result. */
usp_value *usp_dirichlet_log_prob(usp_value *alpha, usp_value *x);
usp_value *usp_dirichlet_entropy(usp_value *alpha);
usp_value *usp_dirichlet_multinomial_log_prob(usp_value *alpha, usp_value *x); /* n is x's sum */

/* In dirichlet_formulas.c. */
extern const usp_vectorwise usp_dirichlet_log_prob_kernels, usp_dirichlet_entropy_kernels,
    usp_dirichlet_multinomial_kernels;

#endif
