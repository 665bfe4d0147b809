/* A checkpoint as plain data, and its stored form. docs/checkpoints.md gives the format. */
#ifndef USP_PIPELINE_CHECKPOINT_H
#define USP_PIPELINE_CHECKPOINT_H

#include <unspool/checkpoint.h>

#include "pipeline/feeder.h"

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

/* Text and steps are borrowed: from `body` if it was read, or else from a pipeline. */
struct usp_checkpoint {
    usp_buffer body;
    uint32_t version;
    usp_options options;
    uint64_t block_size, vocab_digest;
    usp_progress progress;
    bool drained;
    usp_position position;
    usp_sample samples[USP_LANES + 1];
    usp_saved_file *files;
    usp_saved_row *rows; /* options.batch_size */
    usp_saved_state *states;
    size_t sample_count, file_count, state_count;
};

/* The bytes that a row keeps if it is not read again from its file. */
size_t usp_saved_row_size(const usp_saved_row *row, const usp_options *options);

usp_status usp_checkpoint_encode(const usp_checkpoint *checkpoint, usp_bytes *bytes,
                                 usp_error *err);
usp_status usp_checkpoint_decode(const void *data, size_t size, usp_checkpoint **out,
                                 usp_error *err);

#endif
