/* A feeder and the saver that it fills: all of a pipeline that a restore replaces. */
#ifndef USP_PIPELINE_STREAM_H
#define USP_PIPELINE_STREAM_H

#include <unspool/pipeline.h>

#include "pipeline/feeder.h"

typedef struct usp_stream {
    usp_feeder *feeder;
    usp_saver *saver;
} usp_stream;

/* `origin` may be NULL. `out` is zeros after a failure. */
usp_status usp_stream_open(const usp_corpus *corpus, const usp_field *states, size_t state_count,
                           const usp_position *origin, usp_stream *out, usp_error *err);
void usp_stream_close(usp_stream *stream);

usp_status usp_stream_next(usp_stream *stream, int64_t timeout_ms, usp_batch **out, usp_error *err);
usp_progress usp_stream_progress(const usp_stream *stream);

/* A stretch as a saver's block, which points at `arrays` and will free the stretch. */
usp_block usp_stretch_block(usp_stretch *stretch, const usp_recipe *recipe, const void *arrays[2]);

/* usp_pipeline_open() with small blocks, for tests. */
usp_status usp_pipeline_open_blocks(const char *const *paths, size_t path_count,
                                    const usp_options *options, uint64_t block_size,
                                    usp_pipeline **out, usp_error *err);

#endif
