/* Samplers. The parameters are floats of one dtype that broadcast to draw.sizes, the result's
 * shape. An element is a function of the key, its place and its own parameters, and is NaN if those
 * are outside their domain, though a scale or a width of 0 gives the one point. Otherwise it is
 * finite, and inside the support in its own dtype. Only the first two have a gradient. */
#ifndef USP_OPS_PROBABILITY_DRAWS_H
#define USP_OPS_PROBABILITY_DRAWS_H

#include "ops/probability/distribution.h"

usp_value *usp_draw_normal(usp_draw draw, usp_value *mu, usp_value *sigma);
usp_value *usp_draw_uniform(usp_draw draw, usp_value *a, usp_value *b); /* from a, and below b */

usp_value *usp_draw_student_t(usp_draw draw, usp_value *df, usp_value *mu, usp_value *sigma);
usp_value *usp_draw_gamma(usp_draw draw, usp_value *alpha, usp_value *beta);
usp_value *usp_draw_beta(usp_draw draw, usp_value *a, usp_value *b);

/* The logarithm of a Gamma(alpha, 1), which does not underflow for a small alpha. */
usp_value *usp_draw_log_gamma(usp_draw draw, usp_value *alpha);

/* Counts that sum to `n` along the last axis of draw.sizes, which `log_weights` has and `n` lacks.
 * The weights need not be normalised, and the time does not grow with `n`. */
usp_value *usp_draw_multinomial(usp_draw draw, usp_value *n, usp_value *log_weights);

/* The same with a key that shares no draws with the first, for a sampler made of several. */
usp_draw usp_draw_again(usp_draw draw, uint64_t purpose);

/* The key of usp_sample(). `step` may be NULL. */
usp_value *usp_draw_key(usp_graph *graph, uint64_t seed, usp_value *step);

#endif
