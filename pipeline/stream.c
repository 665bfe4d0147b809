#include "pipeline/stream.h"

#include <stdio.h>
#include <stdlib.h>

#include "pipeline/faults.h"
#include "pipeline/shards.h"
#include "queues/saver_resume.h"
#include "queues/saver_stack.h"
#include "src/core/error.h"
#include "src/core/sync.h"

/* "path:" or "path@" for each file, in one allocation with the pointers to them. */
static const char **key_prefixes(const usp_corpus *corpus)
{
    size_t size = 1;
    for (size_t i = 0; i < corpus->count; i++)
        size += sizeof(char *) + strlen(corpus->inputs[i].path) + 2;
    const char **prefixes = malloc(size);
    char *at = prefixes ? (char *)(prefixes + corpus->count) : NULL;
    for (size_t i = 0; at && i < corpus->count; i++) {
        prefixes[i] = at;
        at = stpcpy(stpcpy(at, corpus->inputs[i].path),
                    usp_corpus_by_offset(corpus, i) ? "@" : ":") +
             1;
    }
    return prefixes;
}

static usp_status open_shards(usp_stream *stream, usp_error *err)
{
    const usp_options *options = &stream->corpus->recipe->options;
    size_t count = usp_rank_shards(options);
    stream->feeders = calloc(count, sizeof(usp_feeder *));
    stream->savers = calloc(count, sizeof(usp_saver *));
    if (!stream->feeders || !stream->savers)
        return usp_no_memory(err);
    usp_status st = USP_OK;
    while (st == USP_OK && stream->count < count) {
        size_t i = stream->count++;
        st = usp_feeder_new(stream->corpus, usp_rank_first_shard(options) + i, &stream->feeders[i],
                            err);
        if (options->shards == 1)
            stream->savers[i] = stream->saver;
        else if (st == USP_OK)
            st =
                usp_saver_new_part(stream->saver, usp_shard_rows(options), &stream->savers[i], err);
    }
    return st;
}

usp_status usp_stream_open(const usp_corpus *corpus, const usp_field *states, size_t state_count,
                           usp_stream *out, usp_error *err)
{
    static const int32_t ignored_target = -100;
    const usp_options *options = &corpus->recipe->options;
    bool floats = options->tokens == USP_TOKENS_FLOATS, bytes = options->tokens == USP_TOKENS_BYTES;
    usp_field fields[2] = { { .name = "tokens",
                              .dtype = floats ? USP_FLOAT32 : USP_INT32,
                              .rank = options->values > 1,
                              .shape = { options->values },
                              .from_bytes = bytes } };
    fields[1] = fields[0];
    fields[1].name = "targets";
    fields[1].fill = floats ? NULL : &ignored_target;
    const char **prefixes = key_prefixes(corpus);
    const usp_saver_options layout = { .size = sizeof layout,
                                       .batch_size = (int64_t)usp_rank_rows(options),
                                       .num_unroll = options->unroll,
                                       .pack = options->pack,
                                       .sequences = fields,
                                       .sequence_count = options->targets ? 2 : 1,
                                       .states = states,
                                       .state_count = state_count,
                                       .key_prefixes = prefixes,
                                       .key_prefix_count = corpus->count };
    *out = (usp_stream){ .corpus = corpus };
    usp_status st = prefixes ? usp_saver_new(&layout, &out->saver, err) : usp_no_memory(err);
    free((void *)prefixes);
    if (st == USP_OK)
        st = open_shards(out, err);
    if (st != USP_OK)
        usp_stream_close(out);
    return st;
}

void usp_stream_close(usp_stream *stream)
{
    for (size_t i = 0; i < stream->count; i++)
        if (stream->savers[i] != stream->saver)
            usp_saver_free(stream->savers[i]);
    usp_saver_free(stream->saver);
    for (size_t i = 0; i < stream->count;
         i++) /* now that the savers have given back their parcels */
        usp_feeder_free(stream->feeders[i]);
    free((void *)stream->feeders);
    free((void *)stream->savers);
    *stream = (usp_stream){ 0 };
}

void usp_stream_cancel(const usp_stream *stream)
{
    for (size_t i = 0; i < stream->count; i++)
        usp_feeder_cancel(stream->feeders[i]);
}

usp_block usp_stretch_block(usp_stretch *stretch, const usp_recipe *recipe, const void *arrays[2])
{
    const usp_parcel *parcel = stretch->parcel;
    uint64_t epoch = parcel->start.order.epoch;
    arrays[0] = parcel->records.steps.data;
    arrays[1] = parcel->records.steps.data + usp_options_step_size(&recipe->options);
    return (usp_block){ .steps = arrays,
                        .spans = usp_parcel_spans(parcel) + stretch->first,
                        .count = stretch->count,
                        .prefixes = parcel->files.size
                                        ? (const uint32_t *)parcel->files.data + stretch->first
                                        : NULL,
                        .prefix = (uint32_t)parcel->task.file,
                        .number_base = parcel->number_base,
                        .epoch = epoch < INT32_MAX ? (int32_t)epoch : INT32_MAX,
                        .release = usp_stretch_free,
                        .owner = stretch };
}

static usp_status feed(usp_feeder *feeder, usp_saver *saver, int64_t timeout_ms, usp_error *err)
{
    usp_stretch *stretch;
    usp_status st = usp_feeder_next(feeder, timeout_ms, &stretch, err);
    if (st == USP_END)
        usp_saver_close(saver);
    if (st != USP_OK)
        return st == USP_END ? USP_OK : st;

    const void *arrays[2];
    const usp_block block = usp_stretch_block(stretch, feeder->corpus->recipe, arrays);
    if (feeder->corpus->recipe->largest_id)
        st = usp_fault_check_ids(feeder->corpus, stretch->parcel, stretch->first, stretch->count,
                                 &feeder->outcome);
    if (st == USP_OK)
        st = usp_saver_insert_block(saver, &block, 0, &feeder->outcome);
    if (st == USP_OK)
        return st;
    usp_stretch_free(stretch); /* so the stream must not go on */
    return usp_repeat(err, &feeder->outcome);
}

static usp_status ask(usp_saver *saver, usp_batch **out, usp_error *err)
{
    return out ? usp_saver_next(saver, 0, out, err) : usp_saver_ready(saver, err);
}

/* Feeds a shard until it has what its next batch needs, and makes that batch unless `out` is NULL.
 * A saver gets a stretch only when it cannot do without, so a bad record stops no batch that comes
 * before it. USP_END comes without a message. */
static usp_status supply(const usp_stream *stream, size_t shard, usp_deadline *deadline,
                         usp_batch **out, usp_error *err)
{
    usp_saver *saver = stream->savers[shard];
    for (;;) {
        /* The frequent answers need no message, so only the others are asked for again. */
        usp_status st = ask(saver, out, NULL);
        if (st != USP_OK && st != USP_END && st != USP_ETIMEOUT)
            st = ask(saver, out, err);
        if (st != USP_ETIMEOUT)
            return st;
        st = feed(stream->feeders[shard], saver, usp_deadline_left(deadline), err);
        if (st != USP_OK)
            return st;
    }
}

/* No row moves until every shard is ready, so a timeout or a bad record leaves them in step. */
static usp_status next_of_shards(usp_stream *stream, usp_deadline *deadline, usp_batch **out,
                                 usp_error *err)
{
    const usp_options *options = &stream->corpus->recipe->options;
    usp_status st = usp_saver_check_states(stream->saver, err);
    for (size_t i = 0; st == USP_OK && i < stream->count; i++)
        usp_feeder_start(stream->feeders[i]);
    size_t ended = 0;
    for (size_t i = 0; (st == USP_OK || st == USP_END) && i < stream->count; i++) {
        st = supply(stream, i, deadline, NULL, err);
        ended += st == USP_END;
    }
    if (st != USP_OK && st != USP_END)
        return st;
    stream->ended = ended == stream->count;
    if (stream->ended)
        return USP_END;
    return usp_saver_stack(stream->saver, stream->savers, stream->count,
                           (int64_t)usp_rank_first_shard(options), options->shards, out, err);
}

usp_status usp_stream_next(usp_stream *stream, int64_t timeout_ms, usp_batch **out, usp_error *err)
{
    usp_deadline deadline = { .timeout_ms = timeout_ms };
    usp_status st = stream->savers[0] == stream->saver
                        ? supply(stream, 0, &deadline, out, err)
                        : next_of_shards(stream, &deadline, out, err);
    return st == USP_END ? usp_fail(err, USP_END, "end of input") : st;
}

/* What the rows have left, and the records of the last parcel that have no row yet. */
static int64_t tokens_held(const usp_stream *stream, size_t shard, const usp_saver_totals *totals)
{
    const usp_options *options = &stream->corpus->recipe->options;
    int64_t held = 0;
    usp_saver_row row;
    for (size_t i = 0; i < usp_shard_rows(options); i++)
        if (usp_saver_get_row(stream->savers[shard], i, &row))
            held += row.total_length - row.done;

    const usp_stretch *last = totals->owner;
    if (!last)
        return held;
    const usp_records *records = &last->parcel->records;
    double taken = (double)(last->first + totals->used) / (double)usp_record_count(records);
    size_t steps = records->steps.size / usp_options_step_size(options);
    return held + (int64_t)((1 - taken) * (double)steps);
}

usp_progress usp_stream_shard_progress(const usp_stream *stream, size_t index, bool *drained)
{
    const usp_feeder *feeder = stream->feeders[index];
    usp_saver_totals totals = usp_saver_get_totals(stream->savers[index]);
    *drained = totals.drained;
    return (usp_progress){ .steps = totals.steps,
                           .sequences = totals.sequences,
                           .tokens = totals.tokens,
                           .skipped = feeder->skipped,
                           .replaced = feeder->replaced,
                           .epoch = feeder->epoch,
                           .bytes_read = feeder->bytes_read,
                           .bytes_total = -1,
                           .tokens_held = tokens_held(stream, index, &totals) };
}

usp_progress usp_stream_progress(const usp_stream *stream)
{
    const usp_corpus *corpus = stream->corpus;
    usp_progress_sum sum = { 0 };
    for (size_t i = 0; i < stream->count; i++) {
        bool drained;
        const usp_progress shard = usp_stream_shard_progress(stream, i, &drained);
        if (corpus->pipe)
            return shard;
        sum.total.steps = shard.steps;
        usp_progress_add(&sum, &shard, drained);
    }
    return usp_progress_end(&sum, corpus->bytes, corpus->recipe->options.shards);
}
