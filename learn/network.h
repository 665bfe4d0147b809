/* The language model as a graph: an embedding, recurrent layers and a linear decoder. */
#ifndef USP_LEARN_NETWORK_H
#define USP_LEARN_NETWORK_H

#include <unspool/ops.h>

#include "learn/safetensors.h"
#include "learn/train_options.h"

#define USP_MAX_WEIGHTS (4 * USP_MAX_LAYERS + 3)
#define USP_MAX_STATES (2 * USP_MAX_LAYERS)

typedef struct usp_network {
    int64_t layers, hidden;
    bool gru;
    usp_value *weights[USP_MAX_WEIGHTS]; /* variables, named as PyTorch names them */
    size_t weight_count, state_count;
    int64_t parameters;
} usp_network;

/* Declares the weights, for ids below `classes`. */
usp_status usp_network_declare(usp_network *network, usp_graph *graph,
                               const usp_train_options *options, int64_t classes, usp_error *err);

/* Assigns the first weights. They depend on nothing but the shapes, `seed` and `range`. */
usp_status usp_network_draw(const usp_network *network, usp_graph *graph, usp_session *session,
                            uint64_t seed, double range, usp_error *err);

typedef struct usp_state_name {
    char text[24];
} usp_state_name;

/* "h0", "c0", "h1" and so on. Each is [hidden], and starts as zeros. */
usp_state_name usp_network_state_name(const usp_network *network, size_t index);
usp_status usp_network_add_states(const usp_network *network, usp_pipeline *pipeline,
                                  usp_error *err);

typedef struct usp_segment_values {
    usp_value *tokens, *length, *position; /* either of the last two is NULL */
    usp_value *states[USP_MAX_STATES];
    usp_value *dropout, *step; /* NULL for no dropout */
    uint64_t seed;
} usp_segment_values;

/* The logits, [batch * steps, classes]. Stores the states after the segment in `after`. */
usp_value *usp_network_logits(const usp_network *network, const usp_segment_values *segment,
                              usp_value **after);

/* Assigns each variable the tensor of its name. */
usp_status usp_variables_load(usp_graph *graph, usp_session *session, usp_list variables,
                              const usp_safetensors *file, usp_error *err);

#endif
