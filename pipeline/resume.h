/* From a running stream to a checkpoint, and back. */
#ifndef USP_PIPELINE_RESUME_H
#define USP_PIPELINE_RESUME_H

#include "pipeline/checkpoint.h"
#include "pipeline/stream.h"

usp_status usp_capture(const usp_stream *stream, usp_bytes *out, usp_error *err);

/* Refuses a checkpoint of other options or files. `pinned` is NULL, or the corpus to go on with
 * if files have grown. `name` is the checkpoint's, for messages. */
usp_status usp_resume_check(const usp_checkpoint *checkpoint, const char *name,
                            const usp_corpus *corpus, usp_corpus **pinned, usp_error *err);

/* Gives a new stream its positions, rows and states. */
usp_status usp_resume_fill(const usp_checkpoint *checkpoint, const char *name, usp_stream *stream,
                           usp_error *err);

#endif
