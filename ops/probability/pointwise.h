/* Element-wise ops of several floats, computed in float64 whatever the dtype. The operands are
 * broadcast and widened a strip at a time, and strips are shared among the session's threads. */
#ifndef USP_OPS_PROBABILITY_POINTWISE_H
#define USP_OPS_PROBABILITY_POINTWISE_H

#include "ops/gradient.h"

#define USP_MAX_POINT_INPUTS 4
#define USP_STRIP_POINTS 256

/* An element's results must not depend on where the strip starts or ends, or on `same`. */
typedef struct usp_points {
    /* From 1 to USP_STRIP_POINTS. The arrays go on to a multiple of 16, the inputs with copies of
     * their last element, so a kernel may work on whole vectors. They need not be aligned. */
    size_t count;
    const double *in[USP_MAX_POINT_INPUTS];
    bool same[USP_MAX_POINT_INPUTS]; /* the input is one number, repeated */
    double *out[USP_MAX_POINT_INPUTS];
    bool single;  /* the results will be rounded to float32 */
    size_t first; /* the first element's place in the output */
    uint64_t key; /* for a sampler */
} usp_points;

typedef void usp_point_kernel(const usp_points *points);

/* Saves the widening where the dtype is float32 and only the last input, `x`, varies. `params` has
 * the others, and `count` is one or more whole strips. It gives the bits that the row's
 * `value` would, or returns false to leave the work to that. */
typedef bool usp_point_shortcut(const double *params, const float *x, float *out, size_t count);

/* The `detail` of a row. `value` fills out[0]. `slopes` fills out[i] with the partial derivative in
 * input i, which is not used where the gradient that flows in is 0: masked padding may be NaN. */
typedef struct usp_pointwise {
    usp_point_kernel *value, *slopes;
    usp_point_shortcut *shortcut; /* may be NULL */
} usp_pointwise;

usp_status usp_pointwise_shape(const usp_call *call, usp_error *err);
usp_status usp_pointwise_run(usp_call *call, usp_error *err);
void usp_pointwise_grad(const usp_grad_call *call);

/* After the name come the members of a usp_pointwise. */
#define USP_POINTWISE_ROW(its_name, ...)                                                        \
    {                                                                                           \
        .name = (its_name), .flags = USP_OP_PURE,                                               \
        .detail = &(const usp_pointwise){ .value = __VA_ARGS__ }, .shape = usp_pointwise_shape, \
        .run = usp_pointwise_run, .grad = usp_pointwise_grad                                    \
    }

/* Fills the call's first output, of floats, from its first `in_count` inputs. They are floats that
 * broadcast to the output. */
void usp_points_map(const usp_call *call, size_t in_count, usp_point_kernel *kernel, uint64_t key);

#endif
