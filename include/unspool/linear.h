/* A linear classifier on hashed, crossed and real-valued features, which learns from a stream of
 * batches and resumes exactly. Link with libunspool-graph. docs/linear.md is the guide.
 *
 * Threads: one at a time for each classifier. Callbacks run on the caller's thread. */
#ifndef UNSPOOL_LINEAR_H
#define UNSPOOL_LINEAR_H

#include <unspool/monitors.h>

typedef struct usp_linear_classifier usp_linear_classifier;

#define USP_MAX_COLUMNS 1024
#define USP_MAX_COLUMN_NAME 255          /* bytes, for the joined name of a cross too */
#define USP_MAX_CROSSED 16               /* features in a cross */
#define USP_MAX_COMBINATIONS 65536       /* that a cross makes of one example */
#define USP_MAX_LINEAR_WEIGHTS (1 << 30) /* in a model */
#define USP_MAX_BATCH_TERMS (1 << 26)    /* a batch's examples and bucket ids, times the logits */

/* ---- Columns: how features select weights ---- */

typedef enum usp_column_kind {
    USP_COLUMN_HASHED = 1,
    USP_COLUMN_CROSSED,
    USP_COLUMN_REAL
} usp_column_kind;

/* Make one with the next three functions. It points at the names that you gave, and is checked by
 * usp_linear_open(). */
typedef struct usp_column {
    usp_column_kind kind;
    const char *feature;
    const char *const *crossed;
    size_t crossed_count;
    int64_t size; /* buckets, or the dimension */
    uint64_t hash_key;
} usp_column;

/* Each of an example's values selects a bucket. An integer counts as its decimal text. */
USP_API usp_column usp_sparse_column_with_hash_bucket(const char *feature, int64_t buckets);

/* Each combination of one value from every feature selects a bucket. The features need no columns
 * of their own. The column's name is theirs in byte order, joined by "_X_". Another `hash_key`
 * makes other combinations collide. */
USP_API usp_column usp_crossed_column(const char *const *features, size_t count, int64_t buckets,
                                      uint64_t hash_key);

/* `dimension` numbers an example, each of which multiplies its own weights. */
USP_API usp_column usp_real_valued_column(const char *feature, int64_t dimension);

/* The bucket of one value; or of a combination, given in the order of the features that you gave.
 * It is the same in every release. -1 for a column that has no buckets or is wrong. */
USP_API int64_t usp_column_bucket(const usp_column *column, const usp_string *values);

/* ---- Examples ---- */

/* A real-valued column takes finite numbers, [examples, dimension] or [examples]. The others take
 * strings, int32 or int64, in one of two forms:
 * - Dense: `values` is [examples] or [examples, most], where "" and -1 stand for no value.
 * - Sparse: `values` is [n], and the int64 `indices` are [n], or [n, k] with the examples in their
 *   first column, in rising order. Every value counts. */
typedef struct usp_linear_feature {
    const char *name;
    usp_tensor values;
    usp_tensor indices; /* all zeros if dense */
} usp_linear_feature;

typedef struct usp_linear_batch {
    size_t examples;
    const usp_linear_feature *features; /* in any order; those that no column uses are ignored */
    size_t feature_count;
    const int32_t *labels; /* from 0; not needed to predict */
    const float *weights;  /* finite and at least 0; NULL for ones */
} usp_linear_batch;

/* All but `next` may be NULL. Any failure ends the call that was reading. */
typedef struct usp_linear_input {
    size_t size;
    void *context;
    /* Goes to the first batch. Called first, unless `restore` is. */
    usp_status (*rewind)(void *context, usp_error *err);
    /* Fills the zeroed `out` with one or more examples, which stay yours and last until the next
     * callback, or returns USP_END. */
    usp_status (*next)(void *context, usp_linear_batch *out, usp_error *err);
    /* The position after the last batch, which `save` points at and the library copies. `restore`
     * gets it back, unaligned. Without them a resumed fit takes whatever `next` gives. */
    usp_status (*save)(void *context, usp_string *position, usp_error *err);
    usp_status (*restore)(void *context, usp_string position, usp_error *err);
} usp_linear_input;

/* ---- The classifier ---- */

typedef enum usp_linear_optimizer {
    USP_LINEAR_FTRL,
    USP_LINEAR_SGD,
    USP_LINEAR_ADAM
} usp_linear_optimizer;

typedef struct usp_linear_options {
    size_t size;
    const usp_column *columns; /* in any order */
    size_t column_count;
    int32_t classes; /* 0 means 2 */

    usp_linear_optimizer optimizer;
    double rate;      /* 0 means min(0.2, 1 / sqrt(column_count)) */
    double l1, l2;    /* for FTRL */
    double clip_norm; /* the most that the gradients' global norm may be; 0 for no limit */
    int threads;      /* as for usp_session_set_threads() */
} usp_linear_options;

/* Loads the model in `model_dir`, if there is one. It writes nothing and takes no lock.
 * Ownership: yours until usp_linear_free(). The options are copied.
 * Errors:    USP_EINVAL names the column or option; USP_EMISMATCH names the column, or the number
 *            of classes, that differs from the stored model's; USP_EDATA for a damaged model or one
 *            of a later version; USP_EIO; USP_ENOMEM. */
USP_API usp_status usp_linear_open(const char *model_dir, const usp_linear_options *options,
                                   usp_linear_classifier **out, usp_error *err);
USP_API void usp_linear_free(usp_linear_classifier *classifier);

/* The graph, for monitors. It has the values "loss", "logits", "probabilities", "gradient_norm" if
 * it clips, and the variables below. It lasts as long as the classifier. */
USP_API usp_graph *usp_linear_graph(usp_linear_classifier *classifier);

/* The steps that the model has taken, in all fits. */
USP_API int64_t usp_linear_step(const usp_linear_classifier *classifier);

typedef struct usp_linear_fit_options {
    size_t size;
    int64_t max_steps; /* in all fits; 0 for no limit */
    /* Numbers the model's inputs, such as its epochs. A fit with the stored pass goes on where that
     * one was. A later pass starts its input anew and takes the monitors as they are, unless the
     * model has had its `max_steps`. Then it does nothing, as an earlier pass does. */
    int64_t pass;
    int64_t save_every; /* steps; 0 saves every 30 seconds instead */
    /* Steps count from 1, and the epoch hooks are not called. The `data` of a ValidationMonitor is
     * a usp_linear_input. After a failed fit, make new monitors. */
    usp_monitor *const *monitors;
    size_t monitor_count;
} usp_linear_fit_options;

/* Locks the directory, making it if need be, resumes from its model, and takes a step on each batch
 * until the input ends, `max_steps` is reached or a monitor asks to stop. It saves then, on its
 * schedule, and whenever a ValidationMonitor or ExportMonitor fires. `options` may be NULL.
 * Errors: after any, the classifier is the model that was saved last. USP_EINVAL names the step,
 *         feature and example; USP_EMISMATCH names what differs from the fit that is resumed;
 *         USP_ESTATE if another fit has the directory; USP_EDATA if the loss or a weight is not
 *         finite, or a new model gets no example; those of opening, the input and the monitors. */
USP_API usp_status usp_linear_fit(usp_linear_classifier *classifier, const usp_linear_input *input,
                                  const usp_linear_fit_options *options, usp_error *err);

/* These may also be called from a monitor or an input, and then see the weights of that moment.
 * Errors: USP_ESTATE if no model has been fitted; USP_EINVAL names the feature and example; those
 *         of opening. */

/* Reads the input to its end, or for `steps` batches if that is not 0. The metrics last until the
 * next evaluation. An input with no example that has a weight is USP_EDATA. */
USP_API usp_status usp_linear_evaluate(usp_linear_classifier *classifier,
                                       const usp_linear_input *input, int64_t steps,
                                       usp_metrics *out, usp_error *err);

/* Each example's likeliest class, the lowest on a tie; and its `classes` probabilities. */
USP_API usp_status usp_linear_predict(usp_linear_classifier *classifier,
                                      const usp_linear_batch *batch, int32_t *out, usp_error *err);
USP_API usp_status usp_linear_predict_proba(usp_linear_classifier *classifier,
                                            const usp_linear_batch *batch, float *out,
                                            usp_error *err);

/* A copy of "linear/COLUMN/weights", float32 [buckets or dimension, logits], or of
 * "linear/bias_weight", [logits]. Two classes have one logit, and more have one each.
 * Ownership: yours until usp_tensor_free(). */
USP_API usp_status usp_linear_variable(usp_linear_classifier *classifier, const char *name,
                                       usp_tensor *out, usp_error *err);

#endif
