/* Optimizers, clipping and learning-rate decay, with PyTorch's formulas, and TensorFlow's for FTRL.
 * These are builders: <unspool/graph.h> says how they fail and who owns the result.
 * docs/training.md is the guide.
 *
 * They read sparse and clipped gradients through their parts, so feeding one has no effect on them.
 * A `rate` is a float32 or float64 scalar. */
#ifndef UNSPOOL_OPTIMIZERS_H
#define UNSPOOL_OPTIMIZERS_H

#include <unspool/gradients.h>

/* Each yields a target that takes one step. The variables are different float ones whose sizes are
 * all known, and there is one gradient for each. An update counts as an assignment: it is atomic
 * for each variable, and it works in place unless some run still needs the old value. */

/* variable -= rate * gradient. A sparse gradient touches only its rows. */
USP_API usp_value *usp_sgd(usp_list variables, usp_list gradients, usp_value *rate);

/* For these two structs, start from the defaults. NULL in place of one stands for them. */
typedef struct usp_adam_options {
    size_t size;
    double beta1, beta2; /* at least 0, and below 1 */
    double epsilon;      /* above 0 */
} usp_adam_options;

#define USP_ADAM_DEFAULTS USP_LITERAL(usp_adam_options, sizeof(usp_adam_options), 0.9, 0.999, 1e-8)

/* A sparse gradient gives the same step as its dense form would. The state is the variables
 * NAME/step and, for each variable V, NAME/V/exp_avg and NAME/V/exp_avg_sq. */
USP_API usp_value *usp_adam(const char *name, usp_list variables, usp_list gradients,
                            usp_value *rate, const usp_adam_options *options);

typedef struct usp_ftrl_options {
    size_t size;
    double l1, l2;              /* at least 0 */
    double initial_accumulator; /* above 0 */
    double power;               /* at most 0: a weight's own rate is rate * accumulator^power */
} usp_ftrl_options;

#define USP_FTRL_DEFAULTS USP_LITERAL(usp_ftrl_options, sizeof(usp_ftrl_options), 0, 0, 0.1, -0.5)

/* Follow the regularized leader. The rate must be above 0. A sparse gradient touches only its rows,
 * so a step's work does not grow with the table. The state is, for each variable V,
 * NAME/V/accumulator and NAME/V/linear. */
USP_API usp_value *usp_ftrl(const char *name, usp_list variables, usp_list gradients,
                            usp_value *rate, const usp_ftrl_options *options);

/* A target that sets the optimizer's state for a first step. Run it once in each new session,
 * unless you restore the state. */
USP_API usp_value *usp_optimizer_reset(usp_value *optimizer);

/* The variables that hold all of its state: fetch them to save it, and assign them to restore it.
 * The list lasts as long as the graph. It is empty for SGD, and after a failure. */
USP_API usp_list usp_optimizer_state(usp_value *optimizer);

/* Stores in out[i] gradient i times min(1, limit / (norm + 1e-6)), and yields `norm`, a float64
 * scalar: the root of the sum of all their squares. `limit` is above 0. Sparse gradients stay
 * sparse, and the rows of a repeated id are summed first. `out` may be the list's own array, and is
 * all NULL after a failure. */
USP_API usp_value *usp_clip_by_global_norm(usp_list gradients, double limit, usp_value **out);

/* The float64 scalar rate * factor^n, where n is (count - start) / every, rounded down and at least
 * 0. `count` is an int32 or int64 scalar, such as the step or the epoch. */
USP_API usp_value *usp_decayed_rate(double rate, double factor, usp_value *count, int64_t start,
                                    int64_t every);

#endif
