#include "pipeline/checkpoint.h"

#include <stdlib.h>

#include "pipeline/shards.h"

const usp_format usp_checkpoint_format = { "USPLCKPT", "checkpoint", 1 };

size_t usp_saved_row_size(const usp_saved_row *row, const usp_options *options)
{
    return ((size_t)(row->shown.total_length - row->shown.done) + options->targets) *
           usp_options_step_size(options);
}

void usp_checkpoint_clear_shards(usp_checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->shard_count; i++)
        usp_place_clear(&checkpoint->shards[i].position.start);
    free(checkpoint->shards);
    free(checkpoint->rows);
    checkpoint->shards = NULL;
    checkpoint->rows = NULL;
    checkpoint->shard_count = 0;
}

void usp_checkpoint_free(usp_checkpoint *checkpoint)
{
    if (!checkpoint)
        return;
    for (size_t i = 0; checkpoint->states && i < checkpoint->state_count; i++)
        usp_tensor_free(&checkpoint->states[i].value);
    usp_checkpoint_clear_shards(checkpoint);
    usp_buffer_clear(&checkpoint->body);
    free(checkpoint->files);
    free(checkpoint->states);
    free(checkpoint);
}

int usp_checkpoint_version(const usp_checkpoint *checkpoint)
{
    return (int)checkpoint->version;
}

const usp_progress *usp_checkpoint_progress(const usp_checkpoint *checkpoint)
{
    return &checkpoint->progress;
}

const usp_options *usp_checkpoint_get_options(const usp_checkpoint *checkpoint)
{
    return &checkpoint->options;
}

bool usp_checkpoint_drained(const usp_checkpoint *checkpoint)
{
    bool all = true;
    for (size_t i = 0; i < checkpoint->shard_count; i++)
        all &= checkpoint->shards[i].drained;
    return all;
}

const usp_checkpoint_file *usp_checkpoint_file_at(const usp_checkpoint *checkpoint, size_t index)
{
    return index < checkpoint->file_count ? &checkpoint->files[index].shown : NULL;
}

const usp_checkpoint_row *usp_checkpoint_row_at(const usp_checkpoint *checkpoint, size_t index)
{
    return index < usp_rank_rows(&checkpoint->options) ? &checkpoint->rows[index].shown : NULL;
}

const usp_tensor *usp_checkpoint_state_at(const usp_checkpoint *checkpoint, size_t index,
                                          const char **name)
{
    if (index >= checkpoint->state_count)
        return NULL;
    if (name)
        *name = checkpoint->states[index].name;
    return &checkpoint->states[index].value;
}

const usp_checkpoint_output *usp_checkpoint_output_at(const usp_checkpoint *checkpoint,
                                                      size_t index)
{
    return index < checkpoint->outputs.count ? &checkpoint->outputs.shown[index] : NULL;
}
