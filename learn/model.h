#ifndef USP_LEARN_MODEL_H
#define USP_LEARN_MODEL_H

#include <unspool/nn.h>

#include "learn/model_files.h"
#include "learn/network.h"

/* The network over fed segments of any size. */
typedef struct usp_pass {
    usp_segment_values in;
    usp_value *targets;
    usp_value *logits, *loss, *after[USP_MAX_STATES];
} usp_pass;

struct usp_model {
    usp_model_files files;
    json_t *metadata; /* that `settings` points into */
    usp_model_settings settings;
    usp_vocab *vocab;
    usp_graph *graph;
    usp_session *session;
    usp_network network;
    usp_pass padded, packed;
};

/* Runs one segment. `rows` is its length or its position, as the pass needs. With `targets`,
 * results[0] is the sum of the loss, and otherwise the logits. The states after it follow. */
usp_status usp_model_run(usp_model *model, const usp_pass *pass, const usp_tensor *tokens,
                         const usp_tensor *rows, const usp_tensor *targets,
                         const usp_tensor *const *states, usp_tensor *results, usp_error *err);

/* Readers may be more than a session allows. */
static inline usp_status usp_share_arithmetic(usp_session *session, int64_t threads, usp_error *err)
{
    return usp_session_set_threads(session,
                                   threads < USP_MAX_THREADS ? (int)threads : USP_MAX_THREADS, err);
}

/* USP_ERECORD, naming the record, unless all the tokens and targets are from 0 to `classes` - 1.
 * Raises `highest` to the highest of them. */
usp_status usp_batch_check_ids(usp_batch *batch, int64_t classes, int32_t *highest, usp_error *err);

#endif
