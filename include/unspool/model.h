/* A trained language model: score text with it, or have it write some. <unspool/trainer.h> makes
 * one. Link with libunspool-graph. docs/models.md is the guide.
 *
 * Threads: one at a time for each model. Callbacks run on the caller's thread. */
#ifndef UNSPOOL_MODEL_H
#define UNSPOOL_MODEL_H

#include <unspool/pipeline.h>

typedef struct usp_model usp_model;

/* Reads model.safetensors, and vocab.txt or tokenizer.json if the model has one. A trainer may be
 * at work there.
 * Ownership: yours until usp_model_free().
 * Errors:    USP_ENOTFOUND; USP_EIO; USP_EDATA names a file that is damaged, from a later version
 *            or not ours; USP_EMISMATCH for another vocabulary; USP_ENOMEM. */
USP_API usp_status usp_model_open(const char *model_dir, usp_model **out, usp_error *err);
USP_API void usp_model_free(usp_model *model);

/* The options that it was trained with, for one unshuffled epoch. They last as long as it does. */
USP_API const usp_options *usp_model_get_options(const usp_model *model);

typedef struct usp_evaluation {
    double loss;    /* the mean of -ln p(target), so the perplexity is exp(loss) */
    int64_t tokens; /* the number of targets */
    int64_t steps, sequences, skipped, replaced; /* as in usp_progress */
} usp_evaluation;

/* Predicts each token of the files, with no dropout. `options` is NULL for the model's own; its
 * `threads` also share the arithmetic. `report` may be NULL, and is called after each batch and
 * while input is awaited. If it returns false, the work stops with USP_ECANCELLED.
 * Errors: USP_EINVAL for endless epochs or no targets; USP_EMISMATCH for other tokens or another
 *         vocabulary than the model's; USP_ERECORD for an id that the model lacks; USP_EDATA if
 *         there is no token, or the loss is not finite; those of a pipeline. */
USP_API usp_status usp_model_evaluate(usp_model *model, const char *const *paths, size_t path_count,
                                      const usp_options *options,
                                      bool (*report)(void *context, const usp_progress *progress),
                                      void *context, usp_evaluation *out, usp_error *err);

typedef struct usp_sample_options {
    size_t size;
    const char *prompt; /* the start of a record, or NULL */
    int64_t length;     /* tokens to draw; a model of bytes also finishes its last character */
    double temperature; /* 1 draws as the model predicts, and 0 takes the likeliest token */
    int64_t top_k;      /* draw among so many of the likeliest tokens; 0 is all */
    uint64_t seed;

    /* Gets the prompt, then the text in whole characters. False stops with USP_ECANCELLED. */
    bool (*write)(void *context, const char *text, size_t size);
    void *context;
} usp_sample_options;

/* The text depends only on the model, the options and the CPU.
 * Errors: USP_EINVAL for a wrong option, or a prompt that the model cannot read; USP_EDATA if its
 *         predictions are not finite; USP_ENOMEM. */
USP_API usp_status usp_model_sample(usp_model *model, const usp_sample_options *options,
                                    usp_error *err);

#endif
