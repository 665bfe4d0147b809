/* From a running stream to a checkpoint, and back. */
#ifndef USP_PIPELINE_RESUME_H
#define USP_PIPELINE_RESUME_H

#include "pipeline/checkpoint.h"
#include "pipeline/stream.h"

/* `outputs` may be NULL. */
usp_status usp_capture(const usp_stream *stream, const usp_saved_outputs *outputs, usp_bytes *out,
                       usp_error *err);
usp_status usp_pipeline_capture(usp_pipeline *pipeline, const usp_saved_outputs *outputs,
                                usp_bytes *out, usp_error *err);

/* USP_EINVAL if an input is a pipe. */
usp_status usp_pipeline_check_resumable(const usp_pipeline *pipeline, usp_error *err);

/* Refuses a checkpoint of other options or files. `pinned` is NULL, or the corpus to go on with
 * if files have grown. `name` is the checkpoint's, for messages. */
usp_status usp_resume_check(const usp_checkpoint *checkpoint, const char *name,
                            const usp_corpus *corpus, usp_corpus **pinned, usp_error *err);

/* Gives a new stream its positions, rows and states. */
usp_status usp_resume_fill(const usp_checkpoint *checkpoint, const char *name, usp_stream *stream,
                           usp_error *err);

#endif
