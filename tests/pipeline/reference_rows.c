/* The reference's rows and batches. */
#include "tests/pipeline/reference.h"

#include <stdio.h>

static int32_t steps_of(const usp_options *options, const ref_record *record)
{
    int32_t n = (int32_t)record->count;
    if (!options->targets || n == 0)
        return n;
    return options->tokens == USP_TOKENS_FLOATS ? n - 1 : n + 1;
}

static int32_t end_token(const ref_corpus *corpus)
{
    if (corpus->options.tokens == USP_TOKENS_BYTES)
        return 10;
    if (corpus->options.end_token != USP_NO_TOKEN)
        return (int32_t)corpus->options.end_token;
    return ref_word_id(corpus, "<eos>", 5);
}

/* The next record of the job, or NULL when the input has run out. */
static const ref_record *next_record(ref_corpus *corpus, ref_place *place)
{
    while (!place->drained) {
        ref_order(corpus, place->epoch);
        if (place->taken < corpus->order_count)
            return corpus->order[place->taken++];
        place->empty_epochs = place->epoch_gave_sequence ? 0 : place->empty_epochs + 1;
        place->drained = place->empty_epochs == corpus->options.shards ||
                         place->epoch + 1 == corpus->options.epochs;
        place->epoch++;
        place->taken = 0;
        place->epoch_gave_sequence = false;
    }
    return NULL;
}

/* Gives an empty row the next sequence, if there is one. Returns a record that stops the job. */
static const ref_record *take(ref_corpus *corpus, ref_place *place, ref_row *row)
{
    const usp_options *options = &corpus->options;
    const ref_record *record;
    while (!row->record && (record = next_record(corpus, place))) {
        bool hopeless = record->unusable_line || record->length > (size_t)options->max_record;
        if (hopeless || record->invalid_line) {
            if (options->on_error == USP_ON_ERROR_STOP)
                return record;
            if (hopeless || options->on_error == USP_ON_ERROR_SKIP) {
                place->skipped++;
                continue;
            }
            place->replaced++;
        }
        if (steps_of(options, record) > 0) {
            *row = (ref_row){ record, place->sequences++, place->epoch, 0 };
            place->epoch_gave_sequence = true;
        }
    }
    return NULL;
}

bool ref_key_is_offset(const ref_corpus *corpus, const ref_record *record)
{
    return (corpus->options.shuffle || corpus->options.shards > 1) &&
           corpus->files[record->file].plain;
}

static void describe(const ref_corpus *corpus, const ref_row *row, ref_segment *out)
{
    const ref_record *record = row->record;
    const char *path = corpus->files[record->file].path;
    char key[REF_KEY - 32];
    if (ref_key_is_offset(corpus, record))
        snprintf(key, sizeof key, "%s@%zu", path, record->start);
    else
        snprintf(key, sizeof key, "%s:%zu", path, record->line);

    out->insertion_index = row->insertion_index;
    out->epoch = row->epoch;
    out->continues = row->done > 0;
    if (corpus->options.pack) {
        snprintf(out->key, REF_KEY, "%s", key);
        return;
    }
    int32_t unroll = (int32_t)corpus->options.unroll;
    out->total_length = steps_of(&corpus->options, record);
    int32_t i = out->sequence = row->done / unroll;
    int32_t count = out->sequence_count = (out->total_length + unroll - 1) / unroll;
    snprintf(out->key, REF_KEY, "%05d_of_%05d:%s", i, count, key);
    if (i + 1 < count)
        snprintf(out->next_key, REF_KEY, "%05d_of_%05d:%s", i + 1, count, key);
    else
        snprintf(out->next_key, REF_KEY, "STOP:%s", key);
}

static void add_step(const ref_corpus *corpus, ref_row *row, ref_segment *out)
{
    const usp_options *options = &corpus->options;
    const int32_t *t = row->record->tokens;
    int32_t n = (int32_t)row->record->count, i = row->done++, step = out->length++;
    out->position[step] = i;
    if (!options->targets) {
        out->tokens[step] = t[i];
    } else if (options->tokens == USP_TOKENS_FLOATS) {
        out->tokens[step] = t[i];
        out->targets[step] = t[i + 1];
    } else {
        out->tokens[step] = i == 0 ? end_token(corpus) : t[i - 1];
        out->targets[step] = i == n ? end_token(corpus) : t[i];
    }
    if (row->done == steps_of(options, row->record))
        row->record = NULL;
}

static void make_idle(const usp_options *options, ref_segment *out)
{
    memset(out, 0, offsetof(ref_segment, tokens));
    out->insertion_index = out->epoch = -1;
    for (int64_t step = 0; step < options->unroll; step++) {
        out->tokens[step] = 0;
        out->targets[step] = options->tokens == USP_TOKENS_FLOATS ? 0 : -100;
        out->position[step] = -1;
    }
}

usp_status ref_next(ref_corpus *corpus, ref_place *place, ref_batch *out)
{
    const usp_options *options = &corpus->options;
    assert_true(options->batch_size <= REF_ROWS && options->unroll <= REF_UNROLL);
    ref_place next = *place;
    out->skipped = place->skipped;
    out->replaced = place->replaced;
    for (int64_t r = 0; r < options->batch_size; r++) {
        ref_row *row = &next.rows[r];
        ref_segment *segment = &out->rows[r];
        make_idle(options, segment);
        while (segment->length < options->unroll) {
            if ((segment->length == 0 || options->pack) && (out->bad = take(corpus, &next, row)))
                return USP_ERECORD;
            if (!row->record)
                break;
            if (segment->length == 0)
                describe(corpus, row, segment);
            add_step(corpus, row, segment);
        }
        next.tokens += segment->length;
    }
    out->skipped = next.skipped;
    out->replaced = next.replaced;
    if (next.tokens == place->tokens)
        return USP_END;
    next.steps++;
    *place = next;
    return USP_OK;
}
