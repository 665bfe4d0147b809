/* The whole chain: files, reader threads, a bounded queue and a state saver. The batches depend
 * only on the files, the options and the seed, and a checkpoint continues with the very next one.
 *
 * Threads: one caller per pipeline at a time, except for usp_pipeline_cancel(). */
#ifndef UNSPOOL_PIPELINE_H
#define UNSPOOL_PIPELINE_H

#include <unspool/base.h>
#include <unspool/options.h>
#include <unspool/saver.h>
#include <unspool/vocab.h>

typedef struct usp_pipeline usp_pipeline;

/* Finds the files (names, directories, globs, or "-" for standard input) and loads the vocabulary.
 * Reading starts with the first usp_pipeline_next(). `options` may be NULL for the defaults.
 * Ownership: yours until usp_pipeline_free(), which stops the threads. `options` is copied.
 * Errors:    USP_EINVAL for wrong options; USP_ENOTFOUND, USP_EIO or USP_EDATA name the file. */
USP_API usp_status usp_pipeline_open(const char *const *paths, size_t path_count,
                                     const usp_options *options, usp_pipeline **out,
                                     usp_error *err);
USP_API void usp_pipeline_free(usp_pipeline *pipeline);

/* Declares a state, with one row's initial value. Each batch then has it, and must save it.
 * Errors: USP_EINVAL; USP_ESTATE after any usp_pipeline_next() or a restore; USP_ENOMEM. */
USP_API usp_status usp_pipeline_add_state(usp_pipeline *pipeline, const char *name,
                                          const usp_tensor *initial, usp_error *err);

/* Waits for the next batch, of batch_size / world rows. Its sequences are "tokens" and, if asked
 * for, "targets": int32, or float32 for USP_TOKENS_FLOATS, with a last axis of `values` if that is
 * over 1. With bytes from plain files and `threads` 0, the caller reads a block where it would
 * otherwise wait, so a slow disk can outlast a timeout other than 0.
 * Ownership: yours until usp_batch_release(), even after the pipeline is freed. `out` is NULL
 *            after a failure.
 * Errors:    USP_END after the last batch. USP_ETIMEOUT and USP_ESTATE (a state is unsaved) change
 *            nothing. USP_ERECORD, USP_EDATA and USP_EIO name the file and place, come after the
 *            batches before them and repeat on later calls. A checkpoint can still be taken, unless
 *            the file being read has shrunk or gone. After a restore, USP_EMISMATCH comes before
 *            any new sequence if the one last given a row has changed in its file. */
USP_API usp_status usp_pipeline_next(usp_pipeline *pipeline, int64_t timeout_ms, usp_batch **out,
                                     usp_error *err);

/* Makes a waiting usp_pipeline_next(), and each later one, return USP_ECANCELLED. States can
 * still be saved, and a checkpoint taken.
 * Threads: any. */
USP_API void usp_pipeline_cancel(usp_pipeline *pipeline);

/* Record the position after the last batch handed out, with the saved states: in memory (yours
 * until usp_bytes_free()), or in a file that is replaced atomically and synced.
 * Errors: USP_ESTATE if a state is unsaved; USP_EINVAL if an input is a pipe; USP_EIO. */
USP_API usp_status usp_pipeline_checkpoint(usp_pipeline *pipeline, usp_bytes *out, usp_error *err);
USP_API usp_status usp_pipeline_save(usp_pipeline *pipeline, const char *path, usp_error *err);

/* Continue from a checkpoint, in memory or in a file, at any time. Declare the states first. It
 * must be this rank's in a world of this size, or have all shards, as a merged one does.
 * Errors: USP_EDATA for a checkpoint that is damaged or from a later version; USP_EMISMATCH names
 *         the file, option or state that differs; USP_EINVAL if an input is a pipe; USP_ENOTFOUND
 *         only if `path` does not exist. After a failure the pipeline is as it was. */
USP_API usp_status usp_pipeline_restore(usp_pipeline *pipeline, const void *data, size_t size,
                                        usp_error *err);
USP_API usp_status usp_pipeline_load(usp_pipeline *pipeline, const char *path, usp_error *err);

/* The options in force, with `rank` and `world` settled. They last as long as the pipeline. */
USP_API const usp_options *usp_pipeline_get_options(const usp_pipeline *pipeline);

/* Totals for this rank's shards, counting what came before a resume. */
typedef struct usp_progress {
    int64_t steps;       /* batches handed out */
    int64_t sequences;   /* that have been given a row */
    int64_t tokens;      /* the sum of all `length` */
    int64_t skipped;     /* bad records left out */
    int64_t replaced;    /* bad records mended */
    int64_t epoch;       /* being read, from 0; by the shard that is furthest behind */
    int64_t bytes_read;  /* about how far this epoch has got, in bytes of the files as stored */
    int64_t bytes_total; /* of one epoch, about; -1 if an input is a pipe */
    int64_t tokens_held; /* about how many of the tokens read so far are yet to be handed out */
} usp_progress;

/* The result lasts until the next call on the pipeline. */
USP_API const usp_progress *usp_pipeline_progress(usp_pipeline *pipeline);

/* The sequences and states that the batches have. Lasts until a state is added or a checkpoint is
 * restored. */
USP_API const usp_saver_options *usp_pipeline_layout(const usp_pipeline *pipeline);

/* The vocabulary for chars, words and bpe, otherwise NULL. It lasts as long as the pipeline. */
USP_API const usp_vocab *usp_pipeline_vocab(const usp_pipeline *pipeline);

/* Counts the chars or words of the files, as a pipeline with these options would see them in one
 * unshuffled epoch. The vocabulary is <unk>, <eos>, then tokens by falling count, ties in byte
 * order: `size` entries at most, or all if `size` is 0.
 * `report` (may be NULL) is called on this thread several times a second and once at the end; if
 * it returns false, the work stops with USP_ECANCELLED.
 * Ownership: yours until usp_vocab_free().
 * Errors:    those of usp_pipeline_open() and usp_pipeline_next(). */
USP_API usp_status usp_vocab_build(const char *const *paths, size_t path_count,
                                   const usp_options *options, int64_t size,
                                   bool (*report)(void *context, const usp_progress *progress),
                                   void *context, usp_vocab **out, usp_error *err);

#endif
