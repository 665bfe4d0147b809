/* A family is a row of functions that build its formulas. distribution.c and methods.c do what all
 * share: they check arguments, broadcast results, and derive one method from another. */
#ifndef USP_OPS_PROBABILITY_DISTRIBUTION_H
#define USP_OPS_PROBABILITY_DISTRIBUTION_H

#include <unspool/distributions.h>

#include "ops/gradient.h"
#include "ops/sizes.h"

#define USP_FAMILY_LIMIT (USP_QUANTIZED + 1)

/* What USP_VALIDATE_ARGS demands of each element. NaN is in none but the first. */
typedef enum usp_domain {
    USP_UNCHECKED,
    USP_NUMBER, /* infinities too */
    USP_FINITE,
    USP_POSITIVE,     /* and finite */
    USP_NON_NEGATIVE, /* infinity too */
    USP_UNIT_INTERVAL,
    USP_WHOLE,
    USP_COUNT, /* whole, and at least 0 */
    USP_BIT,
} usp_domain;

typedef struct usp_param_row {
    const char *name;
    usp_domain domain;
    int event_rank; /* its last axes, each of the event's size k */
    bool optional;
} usp_param_row;

/* For a sampler. `sizes` is an int64 vector: the sample's shape and then the batch's. `key` is an
 * int64 scalar, made from the seed and the step. */
typedef struct usp_draw {
    usp_value *sizes, *key;
} usp_draw;

typedef usp_value *usp_statistic(const usp_distribution *d);
typedef usp_value *usp_function_of(const usp_distribution *d, usp_value *x);

typedef struct usp_family_row {
    const char *name;
    usp_family parent; /* whose functions stand in for those that are NULL here */
    usp_param_row params[USP_MAX_PARAMS];
    int event_rank;
    bool discrete, reparameterized;
    usp_dtype dtype;    /* of a draw, if not the parameters' */
    usp_domain support; /* of the elements of an `x` */

    /* Turns d->p from what was given, already checked by its domain and NULL where left out, into
     * what the functions use: for a family with a parent, the parent's parameters. Returns false
     * after failing as a builder does. */
    bool (*prepare)(usp_distribution *d);
    /* A parameter that is not d->p[i] under the name of params[i], or else NULL. */
    usp_value *(*param)(const usp_distribution *d, const char *name);
    /* With USP_VALIDATE_ARGS, for what `support` cannot say. Returns `x` after its checks. */
    usp_function_of *check_value;

    /* Returns the shape of draw.sizes and then the event's. */
    usp_value *(*sample)(const usp_distribution *d, usp_draw draw);

    /* `x` has the parameters' dtype, and ends in axes that fit the event. A result need only
     * broadcast to its full shape. One of the second three, if NULL, is the exp of its logarithm.
     */
    /* The tails are right for any `x`. Users get NaN outside a bounded `support`. */
    usp_function_of *log_prob, *log_cdf, *log_survival;
    usp_function_of *prob, *cdf, *survival;

    /* NaN where not defined. `stddev`, if NULL, is the root of the variance. */
    usp_statistic *mean, *variance, *stddev, *mode, *entropy;
} usp_family_row;

struct usp_distribution {
    usp_graph *graph;
    usp_family family;
    usp_family_row row; /* with the parent's functions filled in */
    unsigned flags;
    usp_dtype dtype; /* of the parameters */
    const usp_distribution *base;
    usp_value *given[USP_MAX_PARAMS];
    usp_value *p[USP_MAX_PARAMS + 1];
    usp_value *batch_sizes, *event_sizes; /* int64 vectors, set before `prepare` */
    usp_shape batch, event;
};

/* NULL for a number that is no family. */
const usp_family_row *usp_family_row_of(usp_family family);

extern const usp_family_row usp_normal_row, usp_student_t_row, usp_uniform_row, usp_gamma_row,
    usp_gamma_with_softplus_row, usp_chi2_row, usp_beta_row, usp_beta_with_softplus_row,
    usp_bernoulli_row, usp_dirichlet_row, usp_dirichlet_multinomial_row, usp_mvn_diag_row,
    usp_mvn_full_row, usp_wishart_full_row, usp_quantized_row;

/* A scalar of the parameters' dtype. */
static inline usp_value *usp_real(const usp_distribution *d, double number)
{
    return usp_scalar(d->graph, d->dtype, number);
}

/* `x`, after a check of `holds`, a bool tensor. Where that is false the run fails with "FAMILY:
 * NAME must be DEMAND" and that element of `shown`, which broadcasts to `holds`. */
usp_value *usp_demand(const usp_distribution *d, usp_value *x, usp_value *holds, usp_value *shown,
                      const char *name, const char *demand);

/* The same for a domain, and only with USP_VALIDATE_ARGS. */
usp_value *usp_in_domain(const usp_distribution *d, usp_value *x, const char *name,
                         usp_domain domain);

/* A copy that belongs to the graph. */
usp_distribution *usp_distribution_keep(const usp_distribution *d);

#endif
