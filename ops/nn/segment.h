/* Runs an LSTM or GRU layer over a segment, forward or back. */
#ifndef USP_OPS_NN_SEGMENT_H
#define USP_OPS_NN_SEGMENT_H

#include "src/graph/op.h"

/* The tensors of a layer. */
typedef enum usp_rnn_role {
    /* Inputs that have a gradient. */
    RNN_X,
    RNN_WEIGHT_IH,
    RNN_WEIGHT_HH,
    RNN_BIAS_IH,
    RNN_BIAS_HH,
    RNN_H, /* the first optional one */
    RNN_C,
    RNN_RESET_H,
    RNN_RESET_C,
    /* The other inputs. */
    RNN_LENGTH,
    RNN_POSITION,
    /* Outputs that only the gradient reads; see usp_cell_step. */
    RNN_GATES,
    RNN_MEMO,
    RNN_OLD_H,
    /* Results. Going back, these hold the results' gradients. */
    RNN_Y,
    RNN_LAST_H,
    RNN_LAST_C,
    RNN_ROLES,
} usp_rnn_role;

typedef struct usp_segment {
    bool lstm;
    usp_dtype dtype;
    size_t batch, steps, features, hidden;
    void *data[RNN_ROLES];      /* NULL for what is not given */
    void *gradient[RNN_LENGTH]; /* NULL for what is not wanted */
} usp_segment;

/* The shapes and lengths have been checked. */
usp_status usp_segment_forward(const usp_call *call, const usp_segment *segment, usp_error *err);
usp_status usp_segment_back(const usp_call *call, const usp_segment *segment, usp_error *err);

#endif
