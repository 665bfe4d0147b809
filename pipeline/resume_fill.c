/* Putting a checkpoint's rows and states back. */
#include <inttypes.h>
#include <stdlib.h>

#include "pipeline/custom.h"
#include "pipeline/resume.h"
#include "pipeline/shards.h"
#include "queues/saver_resume.h"
#include "src/core/error.h"
#include "src/core/tensor.h"

typedef struct row_reader {
    const usp_corpus *corpus;
    const char *name; /* of the checkpoint */
    usp_splitter splitter;
    usp_plain_file file;
    usp_chunk chunk;
} row_reader;

static usp_status changed(const row_reader *reader, const usp_checkpoint_row *row, usp_error *err)
{
    return usp_fail(err, USP_EMISMATCH,
                    "%s: the file has changed since the checkpoint %s was saved: a sequence that "
                    "was under way is no longer there",
                    reader->corpus->inputs[row->file].path, reader->name);
}

static usp_status read_again(row_reader *reader, const usp_saved_row *saved, usp_parcel *parcel,
                             usp_error *err)
{
    const usp_checkpoint_row *row = &saved->shown;
    const usp_recipe *recipe = reader->corpus->recipe;
    usp_status st = usp_corpus_enter(reader->corpus, row->file, &reader->file, err);
    if (st == USP_OK)
        st = usp_cut_record(&reader->splitter.rules, &reader->file, (uint64_t)row->offset,
                            &reader->chunk, err);
    if (st == USP_OK)
        st = usp_split_chunk(&reader->splitter, &reader->chunk, false, &parcel->records, err);
    if (st == USP_OK && recipe->probe)
        st = usp_custom_tokenize(recipe, &parcel->records, err);
    if (st != USP_OK)
        return st;

    usp_span *span = usp_parcel_spans(parcel);
    if (usp_record_count(&parcel->records) != 1 || span->length != (uint32_t)row->total_length)
        return changed(reader, row, err);
    span->start += (uint32_t)row->done;
    span->length -= (uint32_t)row->done;
    const uint8_t *steps =
        parcel->records.steps.data + span->start * usp_options_step_size(&recipe->options);
    return usp_steps_hash(recipe, steps, span->length, 0) == saved->hash
               ? USP_OK
               : changed(reader, row, err);
}

static usp_status copy_steps(const usp_saved_row *saved, const usp_options *options,
                             usp_parcel *parcel, usp_error *err)
{
    const usp_span span = { .length = (uint32_t)(saved->shown.total_length - saved->shown.done) };
    usp_records *records = &parcel->records;
    return usp_buffer_append(&records->steps, saved->steps, usp_saved_row_size(saved, options)) &&
                   usp_buffer_append(&records->records, &span, sizeof span)
               ? USP_OK
               : usp_no_memory(err);
}

static usp_status fill_row(row_reader *reader, const usp_saved_row *saved, size_t index,
                           usp_stream *stream, usp_error *err)
{
    const usp_checkpoint_row *row = &saved->shown;
    const usp_recipe *recipe = reader->corpus->recipe;
    size_t rows = usp_shard_rows(&recipe->options), shard = index / rows;
    if ((row->offset >= 0) != reader->corpus->inputs[row->file].plain ||
        (row->line < 0) != usp_corpus_by_offset(reader->corpus, row->file))
        return changed(reader, row, err);
    usp_stretch *stretch = calloc(1, sizeof *stretch);
    usp_parcel *parcel = stretch ? usp_parcel_get(&stream->feeders[shard]->pool) : NULL;
    if (!parcel) {
        free(stretch);
        return usp_no_memory(err);
    }
    *stretch = (usp_stretch){ .parcel = parcel, .count = 1 };
    parcel->task.file = row->file;
    parcel->start.order.epoch = (uint64_t)row->epoch;

    usp_status st = row->offset >= 0 ? read_again(reader, saved, parcel, err)
                                     : copy_steps(saved, &recipe->options, parcel, err);
    if (st == USP_OK) {
        const void *arrays[2];
        usp_parcel_spans(parcel)->number = (uint64_t)(row->line < 0 ? row->offset : row->line);
        const usp_block block = usp_stretch_block(stretch, recipe, arrays);
        st = usp_saver_set_row(stream->savers[shard], index % rows, &block, row->done,
                               row->insertion_index / recipe->options.shards, err);
    }
    if (st != USP_OK)
        usp_stretch_free(stretch);
    return st;
}

static usp_status fill_rows(const usp_saved_row *rows, const char *name, usp_stream *stream,
                            usp_error *err)
{
    row_reader reader = { .corpus = stream->corpus, .name = name };
    usp_status st = usp_recipe_splitter(reader.corpus->recipe, &reader.splitter, err);
    /* These records were accepted once, whatever the limits are now. */
    reader.splitter.on_error = USP_ON_ERROR_REPLACE;
    reader.splitter.rules.max_record = USP_RECORD_LIMIT;
    for (size_t i = 0; st == USP_OK && i < usp_rank_rows(&reader.corpus->recipe->options); i++)
        if (rows[i].shown.insertion_index >= 0)
            st = fill_row(&reader, &rows[i], i, stream, err);
    usp_splitter_clear(&reader.splitter);
    usp_corpus_leave(&reader.file);
    usp_chunk_clear(&reader.chunk);
    return st;
}

static usp_status fill_states(const usp_checkpoint *checkpoint, const char *name, size_t first_row,
                              usp_saver *saver, usp_error *err)
{
    const usp_saver_options *layout = usp_saver_get_options(saver);
    for (size_t i = 0; i < checkpoint->state_count; i++) {
        const usp_saved_state *state = &checkpoint->states[i];
        size_t at = 0;
        while (at < layout->state_count && strcmp(layout->states[at].name, state->name) != 0)
            at++;
        if (at == layout->state_count)
            return usp_fail(err, USP_EMISMATCH,
                            "%s: holds a state '%s', which this run does not have", name,
                            state->name);
        usp_tensor own = state->value;
        own.data = (uint8_t *)own.data + usp_tensor_bytes(&own) / (size_t)own.shape[0] * first_row;
        own.shape[0] = layout->batch_size;
        usp_status st = usp_saver_set_state(saver, at, &own, err);
        if (st != USP_OK)
            return usp_fail(err, st, "%s: %s", name, err ? err->message : "");
    }
    for (size_t at = 0; at < layout->state_count; at++) {
        size_t i = 0;
        while (i < checkpoint->state_count &&
               strcmp(layout->states[at].name, checkpoint->states[i].name) != 0)
            i++;
        if (i == checkpoint->state_count)
            return usp_fail(err, USP_EMISMATCH, "%s: holds no state '%s'", name,
                            layout->states[at].name);
    }
    return USP_OK;
}

usp_status usp_resume_fill(const usp_checkpoint *checkpoint, const char *name, usp_stream *stream,
                           usp_error *err)
{
    const usp_options *options = &stream->corpus->recipe->options;
    size_t first = usp_rank_first_shard(options) - usp_rank_first_shard(&checkpoint->options);
    size_t first_row = first * usp_shard_rows(options);
    usp_status st = fill_states(checkpoint, name, first_row, stream->saver, err);
    if (st == USP_OK)
        st = fill_rows(checkpoint->rows + first_row, name, stream, err);
    if (st != USP_OK)
        return st;
    const int64_t steps = checkpoint->progress.steps;
    usp_saver_set_totals(stream->saver, &(usp_saver_totals){ .steps = steps });
    for (size_t i = 0; i < stream->count; i++) {
        const usp_saved_shard *shard = &checkpoint->shards[first + i];
        usp_saver_set_totals(stream->savers[i],
                             &(usp_saver_totals){ .steps = steps,
                                                  .sequences = shard->progress.sequences,
                                                  .tokens = shard->progress.tokens,
                                                  .drained = shard->drained });
        usp_feeder_set_origin(stream->feeders[i], &shard->position);
        stream->feeders[i]->bytes_read = shard->progress.bytes_read;
        if (shard->drained)
            usp_error_set(&stream->feeders[i]->outcome, USP_END, "end of input");
    }
    stream->ended = checkpoint->ended && checkpoint->options.epochs == options->epochs;
    return USP_OK;
}
