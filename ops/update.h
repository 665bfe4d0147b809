/* The ops that learn/optimizers.c puts together, and their kernels. */
#ifndef USP_OPS_UPDATE_H
#define USP_OPS_UPDATE_H

#include "ops/gradient.h"

/* The rows of usp_update_ops, with their inputs. `rate` and `scale` are float64 scalars, and a
 * gradient is one tensor, or rows and then ids. */
enum {
    USP_ROW_SGD,         /* reference, rate, scale, gradient */
    USP_ROW_ADAM,        /* three references, step, rate, scale, merged gradient; usp_moments */
    USP_ROW_FTRL,        /* three references, rate, scale, merged gradient; usp_leader */
    USP_ROW_SUM_SQUARES, /* x; yields float64 */
    USP_ROW_SCALED,      /* x, scale */
    USP_ROW_DECAY,       /* count; usp_decay */
    USP_ROW_OPTIMIZER,   /* none: the updates are its controls; usp_optimizer */
};

typedef struct usp_moments {
    double beta1, beta2, epsilon;
} usp_moments;

typedef struct usp_leader {
    double l1, l2, power;
} usp_leader;

typedef struct usp_decay {
    double rate, factor;
    int64_t start, every;
} usp_decay;

typedef struct usp_optimizer {
    usp_value *reset;  /* a group that assigns a usp_fill_like() to each of `state`, in order */
    usp_value **state; /* from malloc */
    size_t state_count;
} usp_optimizer;

typedef struct usp_step_sizes {
    double scale; /* of the gradient */
    double rate;  /* for Adam, over the first moment's bias correction */
    usp_moments adam;
    double root; /* of the second moment's bias correction */
    usp_leader ftrl;
} usp_step_sizes;

typedef struct usp_update_kernels {
    void (*sgd)(size_t count, void *w, const void *g, const usp_step_sizes *sizes);
    /* `g` is NULL for zeros. */
    void (*adam)(size_t count, void *w, void *m, void *v, const void *g,
                 const usp_step_sizes *sizes);
    void (*ftrl)(size_t count, void *w, void *n, void *z, const void *g,
                 const usp_step_sizes *sizes);
    double (*sum_squares)(size_t count, const void *x);
} usp_update_kernels;

/* The plain and the vectorised ones give the same bits. */
const usp_update_kernels *usp_update_kernels_for(usp_dtype dtype, bool avx2);

#endif
