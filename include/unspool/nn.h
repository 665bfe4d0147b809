/* Fused layers for sequence models, on float32 or float64, each with a gradient. They are builders:
 * <unspool/graph.h> says how they fail and who owns the results. docs/layers.md is the guide. */
#ifndef UNSPOOL_NN_H
#define UNSPOOL_NN_H

#include <unspool/graph.h>

/* The weights are named and laid out as in one layer of torch.nn.LSTM, whose 4 gates are in the
 * order i, f, g, o, or of torch.nn.GRU, whose 3 are r, z, n. */
typedef struct usp_rnn_inputs {
    usp_value *x;                 /* [batch, steps, features]; finite, on padding too */
    usp_value *weight_ih;         /* [gates * hidden, features] */
    usp_value *weight_hh;         /* [gates * hidden, hidden] */
    usp_value *bias_ih, *bias_hh; /* [gates * hidden] */

    /* The rest may be NULL. A GRU has no `c` and no `reset_c`. */
    usp_value *h, *c; /* [batch, hidden]: the state before the first step; zeros by default */
    /* int32 [batch], from 0 to `steps`. A row's later steps are padding, which yields zeros and
     * leaves the state alone. */
    usp_value *length;
    /* int32 [batch, steps], as a packed batch has it. A step at 0 starts from the reset state, and
     * one below 0 is padding. */
    usp_value *position;
    usp_value *reset_h, *reset_c; /* [hidden]; zeros by default */
} usp_rnn_inputs;

/* All are NULL after a failure. */
typedef struct usp_rnn_outputs {
    usp_value *y;     /* [batch, steps, hidden] */
    usp_value *h, *c; /* [batch, hidden]: the state after the last step */
} usp_rnn_outputs;

/* One layer over a whole segment. A length out of range fails the run. Like usp_matmul(), these set
 * OpenBLAS to one thread. */
USP_API usp_rnn_outputs usp_lstm(const usp_rnn_inputs *inputs);
USP_API usp_rnn_outputs usp_gru(const usp_rnn_inputs *inputs);

/* x [rows, in] times the transpose of weight [out, in], plus bias [out], as in torch.nn.Linear. It
 * spares the pass and the second result that usp_add() after a product takes. */
USP_API usp_value *usp_linear(usp_value *x, usp_value *weight, usp_value *bias);

/* The target that pads a batch. */
#define USP_NO_TARGET (-100)

/* Scalars with the dtype of the logits, so usp_div(sum, count) is the mean. A float32 count is
 * rounded above 2^24. Both are NULL after a failure. */
typedef struct usp_loss {
    usp_value *sum, *count;
} usp_loss;

/* Sums -log softmax(logits)[target] over the targets that are not USP_NO_TARGET, and counts them.
 * The classes are the last axis of `logits`, and the int32 `targets` have the shape of the others.
 * Any other target that is not a class fails the run. */
USP_API usp_loss usp_softmax_cross_entropy(usp_value *logits, usp_value *targets);

#endif
