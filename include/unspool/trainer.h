/* Trains a recurrent language model from a pipeline, in a directory from which it resumes exactly.
 * Link with libunspool-graph. docs/models.md is the guide.
 *
 * Threads: one at a time for each trainer. Callbacks run on the caller's thread. */
#ifndef UNSPOOL_TRAINER_H
#define UNSPOOL_TRAINER_H

#include <unspool/model.h>
#include <unspool/monitors.h>

typedef struct usp_trainer usp_trainer;

enum { USP_CELL_LSTM, USP_CELL_GRU };
enum { USP_OPTIMIZER_ADAM, USP_OPTIMIZER_SGD };

/* usp_train_option_at() explains each. A resume may change only the callbacks. */
typedef struct usp_train_options {
    size_t size; /* set by usp_train_options_init() */
    int64_t cell, layers, hidden, embed, vocab_size;
    double init, dropout;
    int64_t optimizer;
    double lr, clip, decay;
    int64_t decay_after;
    const char *valid;
    int64_t valid_every, patience;

    /* Each may be NULL. `report` is called often while text is read for a vocabulary or a
     * validation; if it returns false, that work stops with USP_ECANCELLED. */
    bool (*report)(void *context, const usp_progress *progress);
    void (*validated)(void *context, int64_t step, const usp_evaluation *evaluation);
    void *context;
} usp_train_options;

/* Sets the defaults: usp_train_options_init(&options, sizeof options). */
USP_API void usp_train_options_init(usp_train_options *options, size_t size);

/* As for the options of a pipeline, in <unspool/options.h>. For "valid", `options` points at
 * `value`. */
USP_API const usp_option_info *usp_train_option_at(size_t index);
USP_API usp_status usp_train_options_set(usp_train_options *options, const char *name,
                                         const char *value, usp_error *err);
USP_API size_t usp_train_options_get(const usp_train_options *options, const char *name, char *out,
                                     size_t capacity);

/* Locks the directory, making it if need be, and resumes from its checkpoint if that has taken a
 * step. Otherwise it draws the weights, and for chars or words with no `vocab` builds one.
 * `stream` always gets targets; its `seed` also decides the weights and the dropout, and its
 * `threads` also share the arithmetic. Either set of options may be NULL for the defaults.
 * Ownership: yours until usp_trainer_free(), which saves nothing. The options are copied.
 * Errors:    USP_EINVAL for wrong options or a pipe; USP_ESTATE if another trainer has the
 *            directory; USP_EMISMATCH names a setting or file that differs; USP_EDATA names a
 *            damaged file; those of a pipeline. */
USP_API usp_status usp_trainer_open(const char *model_dir, const char *const *paths,
                                    size_t path_count, const usp_options *stream,
                                    const usp_train_options *options, usp_trainer **out,
                                    usp_error *err);
USP_API void usp_trainer_free(usp_trainer *trainer);

/* The graph, for monitors. It has the values "loss", "gradient_norm", "learning_rate", and the
 * weights under their names in the model file. It lasts as long as the trainer. */
USP_API usp_graph *usp_trainer_graph(usp_trainer *trainer);

/* Adds a monitor, whose state joins the checkpoint: so a resume must add the same ones. Steps count
 * from 1, and the epoch hooks are not called. The `data` of a ValidationMonitor is a path.
 * Ownership: it stays yours, and must outlive the trainer.
 * Errors:    USP_ESTATE after any of the next four calls; USP_ENOMEM. */
USP_API usp_status usp_trainer_add_monitor(usp_trainer *trainer, usp_monitor *monitor,
                                           usp_error *err);

/* Begins the monitors, and writes the first checkpoint or makes a validation that a resume owes.
 * The next three calls do this if you have not.
 * Errors: as for a step. */
USP_API usp_status usp_trainer_begin(usp_trainer *trainer, usp_error *err);

/* Learns from one batch. On a validation step it also saves, and then validates.
 * Errors: USP_END when the input has ended or a monitor has asked to stop. That and an error of the
 *         pipeline leave the trainer at its last step. Any other ends it, and repeats on each later
 *         call, so the last checkpoint stays: USP_EDATA if the loss is not finite; a failure to
 *         save, to validate, or of a monitor. */
USP_API usp_status usp_trainer_step(usp_trainer *trainer, usp_error *err);

/* Commits the weights, the optimizer, the recurrent state, the read position and the monitors in
 * one file, and then replaces model.safetensors.
 * Errors: USP_EDATA if a weight is not finite; USP_EIO; USP_ENOMEM. */
USP_API usp_status usp_trainer_save(usp_trainer *trainer, usp_error *err);

/* Saves, validates the last step unless that is done, and ends the monitors. Any later step, save
 * or finish is USP_ESTATE. */
USP_API usp_status usp_trainer_finish(usp_trainer *trainer, usp_error *err);

typedef struct usp_training {
    const usp_progress *stream; /* `steps` counts the steps taken, before a resume too */
    int64_t epoch;              /* the highest that any row has reached */
    int64_t parameters;
    double loss;       /* per token, over about the last 50 steps; NaN before this run's first */
    int64_t best_step; /* the validation with the lowest loss, or USP_NO_STEP */
    double best_loss;
    bool stopped; /* by a monitor, as in early stopping */
} usp_training;

/* The result lasts until the next call on the trainer. */
USP_API const usp_training *usp_trainer_progress(usp_trainer *trainer);

#endif
