/* Runs a pipeline into files: NumPy arrays of its batches, a flat token file, or a format of your
 * own. With a state file the output is written exactly once: however the job is stopped, the same
 * calls complete it to the bytes of an unbroken run. docs/export.md gives the formats.
 *
 *     usp_exporter_options to;
 *     usp_exporter_options_init(&to, sizeof to);
 *     to.format = USP_EXPORT_TOKENS, to.output = "train.npy", to.state = "train.state";
 *     usp_status st = usp_exporter_open(paths, path_count, &options, &to, &exporter, &err);
 *     if (st == USP_OK)
 *         st = usp_exporter_run(exporter, USP_FOREVER, &err);
 *     usp_exporter_free(exporter);
 *
 * Threads: one caller per exporter at a time. */
#ifndef UNSPOOL_EXPORT_H
#define UNSPOOL_EXPORT_H

#include <unspool/pipeline.h>

typedef struct usp_exporter usp_exporter;

typedef enum usp_export_format {
    USP_EXPORT_ARRAYS, /* a folder with one .npy file, [steps, rows, ...], per numeric field */
    /* One file of each record's tokens and the end token: .npy if it is named so, or else raw. The
     * options batch_size, unroll, targets and pack are ignored. */
    USP_EXPORT_TOKENS,
    USP_EXPORT_CUSTOM, /* one file of what `render` makes of each batch */
} usp_export_format;

typedef struct usp_exporter_options {
    size_t size; /* set by usp_exporter_options_init() */
    usp_export_format format;
    /* In these two, {rank} stands for the rank, and must be there if there are several. Without a
     * state, an output that is not .npy may be a device, a pipe, or "-" for standard output. */
    const char *output;
    const char *state;       /* resumed from if it exists, and saved to; may be NULL */
    const char *resume_from; /* a checkpoint at which a new output begins; may be NULL */
    int64_t save_every_ms;   /* 2000 */
    int64_t steps;           /* stop after so many batches in all; negative for no limit */

    /* For USP_EXPORT_TOKENS: 16 or 32. 0 takes 16 only if no id can need more. */
    int token_bits;

    /* For USP_EXPORT_CUSTOM. `bytes` must last until the next call, and depend on the batch alone.
     * A resume must give the same `format_name`. */
    usp_status (*render)(void *context, usp_batch *batch, usp_string *bytes, usp_error *err);
    void *render_context;
    const char *format_name;
} usp_exporter_options;

USP_API void usp_exporter_options_init(usp_exporter_options *to, size_t size);

/* Opens the inputs as usp_pipeline_open() does, and locks the output. If the state exists, the
 * output is cut back to it; if not, the output is made anew. Nothing is changed by a refusal.
 * Ownership: yours until usp_exporter_free(), which saves nothing. Both option structs are copied.
 * Errors:    those of usp_pipeline_open() and _load(). USP_EINVAL if the output or the state is an
 *            input, or would become one. USP_EMISMATCH names an output that is missing, shorter,
 *            changed or another job's. USP_ESTATE if another run is writing the output. USP_EIO. */
USP_API usp_status usp_exporter_open(const char *const *paths, size_t path_count,
                                     const usp_options *options, const usp_exporter_options *to,
                                     usp_exporter **out, usp_error *err);
USP_API void usp_exporter_free(usp_exporter *exporter);

/* Works until the output is complete, which is USP_OK, or for about `timeout_ms`.
 * Errors: USP_ETIMEOUT, after which you call it again, or usp_exporter_commit(). Those of
 *         usp_pipeline_next() and of `render`; USP_EDATA names a record with an id that does not
 *         fit; USP_EIO names an output and the cause. These repeat on later calls and leave a state
 *         from which a new exporter goes on. */
USP_API usp_status usp_exporter_run(usp_exporter *exporter, int64_t timeout_ms, usp_error *err);

/* Brings the output and the state up to the last batch, so that a resume repeats no work. You may
 * still run on.
 * Errors: USP_EIO; USP_ENOMEM; an earlier failure to write. */
USP_API usp_status usp_exporter_commit(usp_exporter *exporter, usp_error *err);

/* As usp_pipeline_progress(). For a token file `tokens` is its length, end tokens included. */
USP_API const usp_progress *usp_exporter_progress(usp_exporter *exporter);

/* The options in force, with `output`, `state` and `token_bits` settled. They last as long as the
 * exporter. */
USP_API const usp_exporter_options *usp_exporter_get_options(const usp_exporter *exporter);

#endif
