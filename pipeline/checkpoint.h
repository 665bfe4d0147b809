/* A checkpoint as plain data, and its stored form. docs/checkpoints.md gives the format. */
#ifndef USP_PIPELINE_CHECKPOINT_H
#define USP_PIPELINE_CHECKPOINT_H

#include <unspool/checkpoint.h>

#include "pipeline/feeder.h"
#include "pipeline/sink.h"

typedef struct usp_saved_file {
    usp_checkpoint_file shown;
    uint64_t head; /* if it is open */
} usp_saved_file;

/* A hash of the stored bytes before a position. */
typedef struct usp_sample {
    uint64_t file, end, hash;
} usp_sample;

typedef struct usp_saved_row {
    usp_checkpoint_row shown;
    uint64_t hash;     /* of its next steps, if it is read again from its file */
    const void *steps; /* otherwise; with targets, one more than is left */
} usp_saved_row;

typedef struct usp_saved_state {
    const char *name;
    usp_tensor value; /* freed with the checkpoint, if it has an owner */
} usp_saved_state;

typedef struct usp_saved_shard {
    usp_progress progress; /* but for `steps` and `bytes_total` */
    bool drained;
    usp_position position;
    usp_sample samples[USP_LANES + 1];
    size_t sample_count;
} usp_saved_shard;

enum { USP_MAX_OUTPUTS = 12 };

/* What an exporter has written. Any other checkpoint has a count of 0. */
typedef struct usp_saved_outputs {
    const char *format;
    size_t count;
    usp_checkpoint_output shown[USP_MAX_OUTPUTS];
    usp_sink_mark marks[USP_MAX_OUTPUTS];
} usp_saved_outputs;

/* Text and steps are borrowed: from `body` if it was read, or else from a pipeline. */
struct usp_checkpoint {
    usp_buffer body;
    uint32_t version;
    usp_options options;
    uint64_t block_size;
    uint64_t vocab_digest; /* with custom tokens, the probe's */
    usp_string probe;
    usp_progress progress; /* only `steps` is stored */
    bool ended;
    usp_saved_file *files;
    usp_saved_shard *shards; /* these and the rows are the rank's */
    usp_saved_row *rows;
    usp_saved_state *states;
    size_t file_count, shard_count, state_count;
    usp_saved_outputs outputs;
};

extern const usp_format usp_checkpoint_format;

/* Frees the shards and the rows. */
void usp_checkpoint_clear_shards(usp_checkpoint *checkpoint);

/* The bytes that a row keeps if it is not read again from its file. */
size_t usp_saved_row_size(const usp_saved_row *row, const usp_options *options);

usp_status usp_checkpoint_encode(const usp_checkpoint *checkpoint, usp_bytes *bytes,
                                 usp_error *err);
usp_status usp_checkpoint_decode(const char *name, const void *data, size_t size,
                                 usp_checkpoint **out, usp_error *err);

#endif
