#include "pipeline/stream.h"

#include <stdio.h>
#include <stdlib.h>

#include "queues/saver_resume.h"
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

usp_status usp_stream_open(const usp_corpus *corpus, const usp_field *states, size_t state_count,
                           const usp_position *origin, usp_stream *out, usp_error *err)
{
    static const int32_t ignored_target = -100;
    const usp_options *options = &corpus->recipe->options;
    bool floats = options->tokens == USP_TOKENS_FLOATS, bytes = options->tokens == USP_TOKENS_BYTES;
    const usp_field fields[] = {
        { .name = "tokens", .dtype = floats ? USP_FLOAT32 : USP_INT32, .from_bytes = bytes },
        { .name = "targets",
          .dtype = floats ? USP_FLOAT32 : USP_INT32,
          .fill = floats ? NULL : &ignored_target,
          .from_bytes = bytes },
    };
    const char **prefixes = key_prefixes(corpus);
    const usp_saver_options layout = { .size = sizeof layout,
                                       .batch_size = options->batch_size,
                                       .num_unroll = options->unroll,
                                       .pack = options->pack,
                                       .sequences = fields,
                                       .sequence_count = options->targets ? 2 : 1,
                                       .states = states,
                                       .state_count = state_count,
                                       .key_prefixes = prefixes,
                                       .key_prefix_count = corpus->count };
    *out = (usp_stream){ 0 };
    usp_status st = prefixes ? usp_saver_new(&layout, &out->saver, err) : usp_no_memory(err);
    free((void *)prefixes);
    if (st == USP_OK)
        st = usp_feeder_new(corpus, origin, &out->feeder, err);
    if (st != USP_OK)
        usp_stream_close(out);
    return st;
}

void usp_stream_close(usp_stream *stream)
{
    usp_saver_free(stream->saver); /* first, since it gives back the feeder's parcels */
    usp_feeder_free(stream->feeder);
    *stream = (usp_stream){ 0 };
}

usp_block usp_stretch_block(usp_stretch *stretch, const usp_recipe *recipe, const void *arrays[2])
{
    const usp_parcel *parcel = stretch->parcel;
    uint64_t epoch = parcel->start.order.epoch;
    arrays[0] = parcel->records.steps.data;
    arrays[1] = parcel->records.steps.data + usp_step_size(recipe->options.tokens);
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

static usp_status feed(usp_stream *stream, int64_t timeout_ms, usp_error *err)
{
    usp_feeder *feeder = stream->feeder;
    usp_stretch *stretch;
    usp_status st = usp_feeder_next(feeder, timeout_ms, &stretch, err);
    if (st == USP_END)
        usp_saver_close(stream->saver);
    if (st != USP_OK)
        return st == USP_END ? USP_OK : st;

    const void *arrays[2];
    const usp_block block = usp_stretch_block(stretch, feeder->corpus->recipe, arrays);
    st = usp_saver_insert_block(stream->saver, &block, 0, &feeder->outcome);
    if (st == USP_OK)
        return st;
    usp_stretch_free(stretch); /* so the stream must not go on */
    return usp_repeat(err, &feeder->outcome);
}

/* The saver gets a stretch only when it cannot do without, so a bad record stops no batch that
 * comes before it. */
usp_status usp_stream_next(usp_stream *stream, int64_t timeout_ms, usp_batch **out, usp_error *err)
{
    usp_deadline deadline = { .timeout_ms = timeout_ms };
    for (;;) {
        /* The frequent answers need no message, so only the others are asked for again. */
        usp_status st = usp_saver_next(stream->saver, 0, out, NULL);
        if (st != USP_OK && st != USP_ETIMEOUT)
            st = usp_saver_next(stream->saver, 0, out, err);
        if (st != USP_ETIMEOUT || (st = feed(stream, usp_deadline_left(&deadline), err)) != USP_OK)
            return st;
    }
}

/* What the rows have left, and the records of the last parcel that have no row yet. */
static int64_t tokens_held(const usp_stream *stream, const usp_saver_totals *totals)
{
    const usp_options *options = &stream->feeder->corpus->recipe->options;
    int64_t held = 0;
    usp_saver_row row;
    for (size_t i = 0; i < (size_t)options->batch_size; i++)
        if (usp_saver_get_row(stream->saver, i, &row))
            held += row.total_length - row.done;

    const usp_stretch *last = totals->owner;
    if (!last)
        return held;
    const usp_records *records = &last->parcel->records;
    double taken = (double)(last->first + totals->used) / (double)usp_record_count(records);
    size_t steps = records->steps.size / usp_step_size(options->tokens);
    return held + (int64_t)((1 - taken) * (double)steps);
}

usp_progress usp_stream_progress(const usp_stream *stream)
{
    const usp_feeder *feeder = stream->feeder;
    const usp_corpus *corpus = feeder->corpus;
    usp_saver_totals totals = usp_saver_get_totals(stream->saver);
    return (usp_progress){ .steps = totals.steps,
                           .sequences = totals.sequences,
                           .tokens = totals.tokens,
                           .skipped = feeder->skipped,
                           .replaced = feeder->replaced,
                           .epoch = feeder->epoch,
                           .bytes_read =
                               totals.drained && !corpus->pipe ? corpus->bytes : feeder->bytes_read,
                           .bytes_total = corpus->pipe ? -1 : corpus->bytes,
                           .tokens_held = tokens_held(stream, &totals) };
}
