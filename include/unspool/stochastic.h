/* Stochastic tensors: draws that a model can be trained through, even where no gradient passes.
 * docs/stochastic.md is the guide.
 *
 * These are builders: <unspool/graph.h> says how they fail, and which threads may call them. A
 * tensor belongs to its graph and lasts as long. Given a NULL one, each returns NULL or zeros. */
#ifndef UNSPOOL_STOCHASTIC_H
#define UNSPOOL_STOCHASTIC_H

#include <unspool/distributions.h>

typedef struct usp_stochastic usp_stochastic;

/* What a tensor's value is. Beside each, its shape where one draw is [2, 3]. */
typedef enum usp_value_kind {
    USP_MEAN_VALUE = 1,           /* [2, 3] */
    USP_SAMPLE_VALUE,             /* [n, 2, 3] */
    USP_SAMPLE_AND_RESHAPE_VALUE, /* [n * 2, 3] */
} usp_value_kind;

typedef struct usp_stochastic_type {
    usp_value_kind kind; /* 0 leaves the whole type unset */
    int64_t n;           /* 0 stands for 1 */
    bool stop_gradient;
} usp_stochastic_type;

/* Sets the type of the tensors that this thread makes without one, and returns the one before. Set
 * that again to end the scope. While it is unset, a value is one draw. */
USP_API usp_stochastic_type usp_set_value_type(usp_stochastic_type type);

/* A builder, which gets the sum of the losses that depend on the tensor. It is called on the thread
 * that asks for the tensor's loss. */
typedef usp_value *usp_stochastic_fn(void *context, const usp_stochastic *t, usp_value *downstream);

#define USP_BASELINE_DECAY 0.99

/* All zeros is the default: the loss is usp_score_function() with no baseline. */
typedef struct usp_stochastic_options {
    size_t size;
    const char *name; /* or "StochasticTensor"; it gets a number if it is taken */
    unsigned flags;   /* of the distribution */
    usp_stochastic_type type;

    /* At most one of these five. A baseline that depends on the draw biases the gradient. */
    usp_value *baseline;
    usp_stochastic_fn *baseline_fn;
    double average_decay; /* above 0 and below 1: the baseline is usp_stochastic_average() */
    usp_stochastic_fn *loss_fn;
    bool no_loss;

    void *context; /* for either function; it must last until the loss is built */
} usp_stochastic_options;

/* Builds the distribution and one value. `seed` and `step` are those of usp_sample(), and `options`
 * may be NULL. A clone takes only the graph and the family from `t`.
 * Errors: those of usp_distribution_of(); an option out of range; a tensor that would have a loss
 *         in a loop or a branch, where usp_surrogate_loss() could not reach it. */
USP_API usp_stochastic *usp_stochastic_of(usp_graph *graph, usp_family family, usp_params params,
                                          uint64_t seed, usp_value *step,
                                          const usp_stochastic_options *options);
USP_API usp_stochastic *usp_stochastic_clone(const usp_stochastic *t, usp_params params,
                                             uint64_t seed, usp_value *step,
                                             const usp_stochastic_options *options);

/* Gradients pass through a mean, and through a draw if usp_is_reparameterized(), unless the type
 * stops them. The value's node has the tensor's name. */
USP_API usp_value *usp_stochastic_value(const usp_stochastic *t);

/* These last as long as the graph. The inputs are the parameters as they were given. */
USP_API const char *usp_stochastic_name(const usp_stochastic *t);
USP_API usp_params usp_stochastic_inputs(const usp_stochastic *t);
USP_API const usp_distribution *usp_stochastic_distribution(const usp_stochastic *t);
USP_API usp_graph *usp_stochastic_graph(const usp_stochastic *t);
USP_API usp_stochastic_type usp_stochastic_value_type(const usp_stochastic *t);

/* Those of its distribution. */
USP_API usp_value *usp_stochastic_mean(const usp_stochastic *t);
USP_API usp_value *usp_stochastic_entropy(const usp_stochastic *t);

/* ---- Losses ---- */

/* log_prob(value) * (downstream - baseline), with a gradient only in the distribution's parameters.
 * The factors broadcast. `baseline` may be NULL. */
USP_API usp_value *usp_score_function(const usp_stochastic *t, usp_value *downstream,
                                      usp_value *baseline);

/* A tensor has a loss unless gradients pass through it or it was made with `no_loss`. Without one,
 * the second returns NULL and leaves no error. */
USP_API bool usp_stochastic_has_loss(const usp_stochastic *t);
USP_API usp_value *usp_stochastic_loss(const usp_stochastic *t, usp_value *downstream);

/* The sum of the losses, and of each tensor's loss on those that depend on it through data edges.
 * Its gradient is an unbiased estimate of that of their expected sum, provided that an element of a
 * loss depends only on the draws whose log_prob broadcasts against it. So where a loss mixes the
 * draws along an axis, keep that axis with size 1: the tensor's loss is summed over it.
 * Errors: no losses, or ones that are not floats of one shape and of rank 1 or more; a tensor's
 *         loss of another rank; a call in a loop or a branch. */
USP_API usp_value *usp_surrogate_loss(usp_list losses);

/* The variable NAME/average, float64[2]: all the state of a moving average of the mean downstream
 * loss. Fetch it to save it, and assign it to restore it. A run that computes the tensor's loss or
 * its gradient uses the average of the runs before, and then adds its own mean if that is finite.
 * Errors: a tensor made without `average_decay`. */
USP_API usp_value *usp_stochastic_average(const usp_stochastic *t);

/* A target that empties the averages of all tensors made so far. Run it once in each new session,
 * unless you restore them. */
USP_API usp_value *usp_reset_averages(usp_graph *graph);

#endif
