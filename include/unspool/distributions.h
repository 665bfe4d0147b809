/* Probability distributions over a graph's values. docs/probability.md is the guide.
 *
 * These are builders: <unspool/graph.h> says how they fail, and which threads may call them. A
 * distribution belongs to its graph and lasts as long. Given a NULL one, a method returns NULL. */
#ifndef UNSPOOL_DISTRIBUTIONS_H
#define UNSPOOL_DISTRIBUTIONS_H

#include <unspool/ops.h>

typedef struct usp_distribution usp_distribution;

/* Beside each family, the names of its parameters. */
typedef enum usp_family {
    USP_NORMAL = 1,               /* mu; sigma, the standard deviation */
    USP_STUDENT_T,                /* df, mu, sigma */
    USP_UNIFORM,                  /* a, or else 0; b, or else 1 */
    USP_GAMMA,                    /* alpha, the shape; beta, the rate */
    USP_GAMMA_WITH_SOFTPLUS,      /* alpha, beta: Gamma of the softplus of each */
    USP_CHI2,                     /* df */
    USP_BETA,                     /* a, b */
    USP_BETA_WITH_SOFTPLUS,       /* a, b: Beta of the softplus of each */
    USP_BERNOULLI,                /* logits or p */
    USP_DIRICHLET,                /* alpha [..., k] */
    USP_DIRICHLET_MULTINOMIAL,    /* n; alpha [..., k] */
    USP_MULTIVARIATE_NORMAL_DIAG, /* mu [..., k]; diag_stdev [..., k] */
    USP_MULTIVARIATE_NORMAL_FULL, /* mu [..., k]; sigma [..., k, k], the covariance */
    USP_WISHART_FULL,             /* df; scale [..., k, k] */
    USP_QUANTIZED,                /* lower_cutoff, upper_cutoff, both optional: usp_quantized() */
} usp_family;

/* Such as "GammaWithSoftplusAlphaBeta", or NULL for a number that is no family. */
USP_API const char *usp_family_name(usp_family family);

typedef struct usp_param {
    const char *name;
    usp_value *value;
} usp_param;

typedef struct usp_params {
    const usp_param *items;
    size_t count;
} usp_params;

/* For C: USP_PARAMS({ "mu", mu }, { "sigma", sigma }). It lasts until the end of its block. */
#define USP_PARAMS(...) \
    ((usp_params){ (usp_param[]){ __VA_ARGS__ }, USP_COUNT_OF(usp_param, __VA_ARGS__) })
#define USP_NO_PARAMS USP_LITERAL(usp_params, NULL, 0)

enum {
    /* A parameter or a value outside its domain fails the run, and is named. Without this the
     * result is NaN or has no meaning. A matrix that is not positive definite always fails it. */
    USP_VALIDATE_ARGS = 1,
    USP_REFUSE_NAN_STATS = 2, /* a mean, variance or mode that is not defined fails the run */
};

/* The parameters are all float32 or all float64. Less the axes shown above, they broadcast to the
 * batch shape. One draw has the event shape.
 * Errors: a name that is unknown, repeated or missing; dtypes or shapes that do not agree. */
USP_API usp_distribution *usp_distribution_of(usp_graph *graph, usp_family family,
                                              usp_params params, unsigned flags);

/* A draw from `base`, which must have a cdf, rounded up and then held within the cutoffs. */
USP_API usp_distribution *usp_quantized(const usp_distribution *base, usp_params cutoffs,
                                        unsigned flags);

/* ---- Properties ---- */

USP_API usp_family usp_distribution_family(const usp_distribution *d);
USP_API bool usp_is_continuous(const usp_distribution *d);
USP_API bool usp_is_reparameterized(const usp_distribution *d); /* gradients pass through draws */

/* Of a draw: int32 for Bernoulli, and otherwise that of the parameters. */
USP_API usp_dtype usp_distribution_dtype(const usp_distribution *d);

/* A parameter as the family uses it, so after any softplus. Bernoulli has both of its own, Chi2 has
 * Gamma's too, and both multivariate normals have "sigma", their covariance. */
USP_API usp_value *usp_distribution_param(const usp_distribution *d, const char *name);

/* As int32 vectors, and as known while building, when a size may be USP_ANY. */
USP_API usp_value *usp_distribution_batch_shape(const usp_distribution *d);
USP_API usp_value *usp_distribution_event_shape(const usp_distribution *d);
USP_API usp_shape usp_distribution_static_batch_shape(const usp_distribution *d);
USP_API usp_shape usp_distribution_static_event_shape(const usp_distribution *d);

/* The parameters, and their shapes, with which one draw has the shape that is given: as an int32 or
 * int64 vector, or with every size known. Each returns the count, or 0 if it fails as a builder
 * does. Only families of scalars have them. For USP_QUANTIZED they are those of `base`, which is
 * otherwise NULL. The names are static. */
#define USP_MAX_PARAMS 3

typedef struct usp_param_shape {
    const char *name;
    usp_shape shape;
} usp_param_shape;

USP_API size_t usp_param_shapes(usp_family family, const usp_distribution *base, usp_value *sizes,
                                usp_param out[USP_MAX_PARAMS]);
USP_API size_t usp_param_static_shapes(usp_graph *graph, usp_family family,
                                       const usp_distribution *base, usp_shape shape,
                                       usp_param_shape out[USP_MAX_PARAMS]);

/* ---- Methods: one that the family lacks fails while building ---- */

/* Draws of shape `sizes`, then batch, then event. `sizes` is an int32 or int64 vector whose length
 * is known, or a scalar n for [n]. usp_sample() leaves it out.
 *
 * A draw is a function of the parameters, `seed`, `step` and its place. So give each of a model's
 * samplers its own seed. `step` is an int32 or int64 scalar or vector, such as the training step
 * with a loop's index: a job that restores its step resumes its draws. NULL stands for a count of
 * the times that the session has run this sampler, which no checkpoint holds. */
USP_API usp_value *usp_sample(const usp_distribution *d, uint64_t seed, usp_value *step);
USP_API usp_value *usp_sample_n(const usp_distribution *d, usp_value *sizes, uint64_t seed,
                                usp_value *step);

/* `x` has the parameters' dtype, or for a discrete family may be integers. It broadcasts against
 * batch and event, and the result lacks the event's axes. All have gradients. */
USP_API usp_value *usp_log_prob(const usp_distribution *d, usp_value *x);
USP_API usp_value *usp_prob(const usp_distribution *d, usp_value *x);
USP_API usp_value *usp_log_cdf(const usp_distribution *d, usp_value *x);
USP_API usp_value *usp_cdf(const usp_distribution *d, usp_value *x);
USP_API usp_value *usp_log_survival_function(const usp_distribution *d, usp_value *x);
USP_API usp_value *usp_survival_function(const usp_distribution *d, usp_value *x);

/* The first two of those, but only for a continuous family, and only for a discrete one. */
USP_API usp_value *usp_log_pdf(const usp_distribution *d, usp_value *x);
USP_API usp_value *usp_pdf(const usp_distribution *d, usp_value *x);
USP_API usp_value *usp_log_pmf(const usp_distribution *d, usp_value *x);
USP_API usp_value *usp_pmf(const usp_distribution *d, usp_value *x);

/* For each element of a draw, so of shape batch and then event. The entropy has the batch's. */
USP_API usp_value *usp_mean(const usp_distribution *d);
USP_API usp_value *usp_variance(const usp_distribution *d);
USP_API usp_value *usp_stddev(const usp_distribution *d);
USP_API usp_value *usp_mode(const usp_distribution *d);
USP_API usp_value *usp_entropy(const usp_distribution *d);

/* ---- Kullback-Leibler divergence ---- */

/* KL(a || b) for each member of the batch that the two broadcast to. It calls the function for the
 * pair of families, or else for the nearest pair that they are kinds of: Chi2 is a Gamma. */
USP_API usp_value *usp_kl(const usp_distribution *a, const usp_distribution *b);

/* Adds the function for an ordered pair, for all graphs and until the process ends. It is a
 * builder, and is called on the thread that calls usp_kl().
 * Threads: any.
 * Errors:  USP_EINVAL for a NULL function, which is checked first, or a number that is no family;
 *          USP_ESTATE if the pair has one. */
typedef usp_value *usp_kl_fn(void *context, const usp_distribution *a, const usp_distribution *b);
USP_API usp_status usp_register_kl(usp_family a, usp_family b, usp_kl_fn *fn, void *context,
                                   usp_error *err);

#endif
