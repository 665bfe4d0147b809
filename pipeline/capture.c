#include <stdlib.h>

#include "pipeline/resume.h"
#include "pipeline/shards.h"
#include "queues/saver_resume.h"
#include "src/core/error.h"
#include "src/core/file.h"

static void capture_position(const usp_stream *stream, size_t shard, usp_saved_shard *to)
{
    const usp_feeder *feeder = stream->feeders[shard];
    const usp_recipe *recipe = feeder->corpus->recipe;
    usp_saver_totals totals = usp_saver_get_totals(stream->savers[shard]);
    usp_position *position = &to->position;
    to->progress = usp_stream_shard_progress(stream, shard, &to->drained);
    if (to->drained) {
        /* Nothing more will be read, so only the counts matter, and which file came last. */
        const usp_stretch *last = totals.owner;
        position->file = last ? usp_parcel_file(last->parcel, last->first + totals.used - 1)
                              : feeder->origin.file;
        position->start.order.epoch = (uint64_t)feeder->epoch;
        position->skipped = feeder->skipped;
        position->replaced = feeder->replaced;
    } else if (totals.owner) {
        usp_stretch_position(totals.owner, totals.used, feeder->corpus, position);
    } else {
        usp_position_copy(position, &feeder->origin);
    }
    if (position->offset && recipe->options.shards == 1)
        to->progress.bytes_read =
            position->start.bytes_read + (int64_t)position->offset -
            (int64_t)(position->start.order.lanes[0].open ? position->start.order.lanes[0].block
                                                          : 0) *
                (int64_t)recipe->rules.block_size;
}

static usp_saved_row capture_row(const usp_stream *stream, size_t index)
{
    const usp_options *options = &stream->corpus->recipe->options;
    size_t shard = index / usp_shard_rows(options);
    const usp_corpus *corpus = stream->feeders[shard]->corpus;
    usp_saver_row row;
    if (!usp_saver_get_row(stream->savers[shard], index % usp_shard_rows(options), &row))
        return (usp_saved_row){ .shown.insertion_index = -1 };

    const usp_stretch *stretch = row.owner;
    usp_saved_row saved = {
        .shown = { .insertion_index =
                       row.insertion_index * options->shards + (int64_t)corpus->shard,
                   .file = row.prefix,
                   .line = usp_corpus_by_offset(corpus, row.prefix) ? -1 : (int64_t)row.number,
                   .offset = -1,
                   .epoch = row.epoch,
                   .done = row.done,
                   .total_length = row.total_length },
        .steps = row.steps,
    };
    if (corpus->inputs[row.prefix].plain) {
        saved.shown.offset =
            (int64_t)usp_record_offset(stretch->parcel, stretch->first + row.index, corpus);
        saved.hash =
            usp_steps_hash(corpus->recipe, row.steps, (size_t)(row.total_length - row.done), 0);
    }
    return saved;
}

static usp_status add_sample(const usp_corpus *corpus, uint64_t file, uint64_t end,
                             usp_saved_shard *to, usp_error *err)
{
    if (!end)
        return USP_OK;
    usp_sample *sample = &to->samples[to->sample_count++];
    *sample = (usp_sample){ .file = file, .end = end };
    return usp_corpus_sample(corpus, file, end, &sample->hash, err);
}

/* Also sets the flag of each file that the shard is reading. */
static usp_status capture_shard(const usp_stream *stream, size_t shard, usp_saved_shard *to,
                                bool *open, usp_error *err)
{
    const usp_corpus *corpus = stream->feeders[shard]->corpus;
    const usp_place *start = &to->position.start;
    capture_position(stream, shard, to);
    usp_order_mark_files(&start->order, &to->position.end, corpus, open);
    open[to->position.file] |= to->progress.sequences > 0;
    usp_status st = add_sample(corpus, to->position.file, to->position.offset, to, err);
    for (int i = 0; st == USP_OK && i < USP_LANES; i++)
        st = add_sample(corpus, start->order.lanes[i].file, start->lanes[i].consumed, to, err);
    return st;
}

static usp_status capture_input(const usp_stream *stream, usp_checkpoint *to, usp_error *err)
{
    const usp_corpus *corpus = stream->corpus;
    bool *open = calloc(corpus->count, sizeof *open);
    if (!open)
        return usp_no_memory(err);
    usp_status st = USP_OK;
    for (; st == USP_OK && to->shard_count < stream->count; to->shard_count++)
        st = capture_shard(stream, to->shard_count, &to->shards[to->shard_count], open, err);
    for (size_t i = 0; i < usp_rank_rows(&to->options); i++) {
        to->rows[i] = capture_row(stream, i);
        if (to->rows[i].shown.insertion_index >= 0 && to->rows[i].shown.offset >= 0)
            open[to->rows[i].shown.file] = true;
    }
    for (size_t i = 0; i < corpus->count; i++) {
        const usp_input *input = &corpus->inputs[i];
        to->files[i] = (usp_saved_file){ { usp_file_base_name(input->path), input->size, open[i] },
                                         input->head };
    }
    free(open);
    return st;
}

static usp_status capture_all(const usp_stream *stream, usp_checkpoint *to, usp_error *err)
{
    const usp_corpus *corpus = stream->corpus;
    const usp_recipe *recipe = corpus->recipe;
    const usp_saver_options *layout = usp_saver_get_options(stream->saver);
    const usp_tensor *states;
    usp_status st = usp_saver_get_states(stream->saver, &states, err);
    if (st != USP_OK)
        return st;

    to->options = recipe->options;
    to->options.vocab = recipe->vocab ? usp_file_base_name(recipe->options.vocab) : NULL;
    to->vocab_digest = recipe->vocab ? recipe->vocab->digest : 0;
    if (recipe->probe) {
        to->probe =
            (usp_string){ (const char *)recipe->probe->texts.data, recipe->probe->texts.size };
        to->vocab_digest = recipe->probe->digest;
    }
    to->progress = usp_stream_progress(stream);
    to->ended = stream->ended;
    to->block_size = recipe->rules.block_size;
    to->file_count = corpus->count;
    to->state_count = layout->state_count;
    to->files = calloc(to->file_count, sizeof *to->files);
    to->shards = calloc(stream->count, sizeof *to->shards);
    to->rows = calloc((size_t)layout->batch_size, sizeof *to->rows);
    to->states = calloc(to->state_count + 1, sizeof *to->states);
    if (!to->files || !to->shards || !to->rows || !to->states)
        return usp_no_memory(err);

    for (size_t i = 0; i < to->state_count; i++) {
        to->states[i] = (usp_saved_state){ layout->states[i].name, states[i] };
        to->states[i].value.owner = NULL;
    }
    return capture_input(stream, to, err);
}

usp_status usp_capture(const usp_stream *stream, const usp_saved_outputs *outputs, usp_bytes *out,
                       usp_error *err)
{
    usp_checkpoint *checkpoint = calloc(1, sizeof *checkpoint);
    usp_status st = checkpoint ? capture_all(stream, checkpoint, err) : usp_no_memory(err);
    if (st == USP_OK && outputs)
        checkpoint->outputs = *outputs;
    if (st == USP_OK)
        st = usp_checkpoint_encode(checkpoint, out, err);
    usp_checkpoint_free(checkpoint);
    return st;
}
