/* A LinearClassifier's insides: linear.c has its graph, linear_store.c its file, linear_fit.c its
 * training and linear_metrics.c its evaluation. */
#ifndef USP_LEARN_LINEAR_H
#define USP_LEARN_LINEAR_H

#include "learn/linear_columns.h"
#include "learn/safetensors.h"

#define USP_LINEAR_FILE "linear.safetensors"
#define USP_LINEAR_METRICS 11

enum { USP_LINEAR_RATE, USP_LINEAR_L1, USP_LINEAR_L2, USP_LINEAR_CLIP, USP_LINEAR_SETTINGS };
enum { USP_LINEAR_LOGITS, USP_LINEAR_PROBABILITIES, USP_LINEAR_LOSSES, USP_LINEAR_OUTPUTS };

extern const char *const usp_linear_setting_names[USP_LINEAR_SETTINGS];

/* A batch on its way into the graph. Starts as zeros. */
typedef struct usp_feeder {
    usp_encoding encoding;
    usp_feed *feeds;
    size_t feed_count;
} usp_feeder;

/* The weights after some step. */
typedef struct usp_fitted {
    usp_session *session; /* NULL if there are none */
    int64_t step;
} usp_fitted;

struct usp_linear_classifier {
    char *folder, *path;
    usp_columns columns;
    usp_linear_optimizer optimizer;
    double settings[USP_LINEAR_SETTINGS];
    int threads;

    usp_graph *graph;
    usp_value *(*inputs)[2]; /* for each column: its values, and the starts of its ids */
    usp_value *labels, *example_weights;
    usp_value *logits, *probabilities, *losses, *loss;
    usp_value *learn, *reset;
    /* Each column's weights, then the bias, then the optimizer's state. */
    usp_value **variables;
    usp_value **loads; /* each assigns a variable what is fed in its place */
    size_t weight_count, variable_count;

    usp_fitted fitted;
    int busy;          /* fits and evaluations in progress, whose callbacks must not start a fit */
    usp_feeder feeder; /* not the fit's, whose monitors may predict in the middle of a step */
    usp_tensor outputs[USP_LINEAR_OUTPUTS];
    usp_metric metrics[USP_LINEAR_METRICS];
};

usp_status usp_feeder_fill(const usp_linear_classifier *c, const usp_linear_batch *batch,
                           bool labelled, usp_feeder *feeder, usp_error *err);
void usp_feeder_clear(const usp_linear_classifier *c, usp_feeder *feeder);

usp_status usp_linear_session(const usp_linear_classifier *c, usp_session **out, usp_error *err);

/* Loads the stored weights if there are none in memory. */
usp_status usp_linear_ready(usp_linear_classifier *c, usp_error *err);

/* Leaves the batch's results in `outputs`, and its labels and weights in `feeder`. */
usp_status usp_linear_infer(usp_linear_classifier *c, usp_session *session,
                            const usp_linear_batch *batch, bool labelled, usp_error *err);
int32_t usp_linear_class(const usp_linear_classifier *c, size_t example);

/* Hands on what an input's callback returned. It got usp_monitor_blank(cause). */
usp_status usp_linear_input_result(usp_status status, const usp_error *cause, usp_error *err);

/* Checks the input, and goes to a saved position or, if that is NULL, to the start. */
usp_status usp_linear_input_start(const usp_linear_input *input, const usp_string *position,
                                  usp_error *err);
/* Sets `ended` rather than return USP_END. */
usp_status usp_linear_input_next(const usp_linear_input *input, usp_linear_batch *out, bool *ended,
                                 usp_error *err);

usp_status usp_linear_score(usp_linear_classifier *c, usp_fitted fitted,
                            const usp_linear_input *input, int64_t steps, usp_metrics *out,
                            usp_error *err);

/* ---- The file ---- */

/* What it holds besides the variables. */
typedef struct usp_linear_progress {
    int64_t step, pass;
    usp_string monitors;
    usp_string position; /* with no `data` if the input cannot be saved */
} usp_linear_progress;

/* Reads the file and compares its columns and classes. `progress` points into `file`, which you
 * clear whether this succeeds or not. Errors: USP_ENOTFOUND if there is none. */
usp_status usp_linear_read(const usp_linear_classifier *c, usp_safetensors *file,
                           usp_linear_progress *progress, usp_error *err);

/* Compares the optimizer, and with `same_pass` its settings. */
usp_status usp_linear_compare_training(const usp_linear_classifier *c, const usp_safetensors *file,
                                       bool same_pass, usp_error *err);

/* Assigns the first `count` variables. */
usp_status usp_linear_assign(const usp_linear_classifier *c, const usp_safetensors *file,
                             size_t count, usp_session *session, usp_error *err);

/* The stored weights in a new session, which is yours. */
usp_status usp_linear_load(const usp_linear_classifier *c, usp_fitted *out, usp_error *err);

/* Replaces the file atomically, unless a variable is not finite. */
usp_status usp_linear_write(const usp_linear_classifier *c, const usp_linear_progress *progress,
                            usp_error *err);

usp_status usp_linear_diverged(const usp_linear_classifier *c, int64_t step, const char *what,
                               usp_error *err);

#endif
