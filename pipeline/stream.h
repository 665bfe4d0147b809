/* A rank's shards, each a feeder and the saver that it fills: all of a pipeline that a restore
 * replaces. */
#ifndef USP_PIPELINE_STREAM_H
#define USP_PIPELINE_STREAM_H

#include <unspool/pipeline.h>

#include "pipeline/feeder.h"

typedef struct usp_stream {
    const usp_corpus *corpus;
    usp_saver *saver; /* whose batches go out. With no sharding it is also the one shard's */
    size_t count;
    usp_feeder **feeders;
    usp_saver **savers;
    bool ended; /* a sharded one has returned USP_END */
} usp_stream;

/* Starts no thread. `out` is zeros after a failure. */
usp_status usp_stream_open(const usp_corpus *corpus, const usp_field *states, size_t state_count,
                           usp_stream *out, usp_error *err);
void usp_stream_close(usp_stream *stream);

/* Any thread may call this. */
void usp_stream_cancel(const usp_stream *stream);

usp_status usp_stream_next(usp_stream *stream, int64_t timeout_ms, usp_batch **out, usp_error *err);
usp_progress usp_stream_progress(const usp_stream *stream);
usp_progress usp_stream_shard_progress(const usp_stream *stream, size_t index, bool *drained);

/* A stretch as a saver's block, which points at `arrays` and will free the stretch. */
usp_block usp_stretch_block(usp_stretch *stretch, const usp_recipe *recipe, const void *arrays[2]);

/* usp_pipeline_open() with small blocks, for tests. */
usp_status usp_pipeline_open_blocks(const char *const *paths, size_t path_count,
                                    const usp_options *options, uint64_t block_size,
                                    usp_pipeline **out, usp_error *err);

/* Before the first batch: a record with an id below 0 or above `largest` is USP_EDATA. */
void usp_pipeline_limit_ids(usp_pipeline *pipeline, int32_t largest);

#endif
