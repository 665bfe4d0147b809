#include "pipeline/feeder.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#include "pipeline/custom.h"
#include "pipeline/faults.h"
#include "src/core/error.h"
#include "src/core/sync.h"

enum { HASHED_STEPS = 1024, MOST_EMPTY_SHARDS_NAMED = 8, SUSPECT_SKIPS = 1000 };

uint64_t usp_steps_hash(const usp_recipe *recipe, const void *steps, size_t count, uint64_t seed)
{
    size_t size =
        (count < HASHED_STEPS ? count : HASHED_STEPS) * usp_options_step_size(&recipe->options);
    return XXH3_64bits_withSeed(steps, size, seed + count);
}

static uint64_t record_hash(const usp_parcel *parcel, size_t record, const usp_recipe *recipe)
{
    const usp_span *span = &usp_parcel_spans(parcel)[record];
    const uint8_t *steps =
        parcel->records.steps.data + span->start * usp_options_step_size(&recipe->options);
    return usp_steps_hash(recipe, steps, span->length, (parcel->number_base + span->number) << 16);
}

uint64_t usp_record_offset(const usp_parcel *parcel, size_t record, const usp_corpus *corpus)
{
    const usp_records *records = &parcel->records;
    if (record == usp_record_count(records))
        return records->end;
    return usp_corpus_by_offset(corpus, usp_parcel_file(parcel, record))
               ? usp_parcel_spans(parcel)[record].number
               : records->offset + ((const uint32_t *)records->offsets.data)[record];
}

void usp_position_copy(usp_position *to, const usp_position *from)
{
    *to = *from;
    to->start = (usp_place){ 0 };
    usp_place_copy(&to->start, &from->start);
}

void usp_stretch_position(const usp_stretch *stretch, size_t used, const usp_corpus *corpus,
                          usp_position *out)
{
    const usp_parcel *parcel = stretch->parcel;
    size_t next = stretch->first + used;
    usp_place_copy(&out->start, &parcel->start);
    out->end = parcel->end;
    out->used = parcel->first + next;
    out->hash = record_hash(parcel, next - 1, corpus->recipe);
    out->file = usp_parcel_file(parcel, next - 1);
    if (corpus->inputs[out->file].plain && !corpus->recipe->options.shuffle)
        out->offset = usp_record_offset(parcel, next, corpus);
    out->skipped = stretch->skipped;
    out->replaced = stretch->replaced;
}

void usp_stretch_free(void *item)
{
    usp_stretch *stretch = item;
    if (stretch)
        usp_parcel_release(stretch->parcel);
    free(stretch);
}

usp_status usp_feeder_new(const usp_corpus *corpus, size_t shard, usp_feeder **out, usp_error *err)
{
    usp_feeder *feeder = calloc(1, sizeof *feeder);
    *out = NULL;
    if (!feeder)
        return usp_no_memory(err);
    feeder->view = *corpus;
    feeder->view.shard = shard;
    feeder->corpus = &feeder->view;
    feeder->found_origin = true;
    usp_parcel_pool_init(&feeder->pool);
    usp_status st = usp_coordinator_new(&feeder->coordinator, err);
    if (st == USP_OK)
        *out = feeder;
    else
        usp_feeder_free(feeder);
    return st;
}

void usp_feeder_set_origin(usp_feeder *feeder, const usp_position *origin)
{
    usp_position_copy(&feeder->origin, origin);
    feeder->skipped = origin->skipped;
    feeder->replaced = origin->replaced;
    feeder->epoch = (int64_t)origin->start.order.epoch;
    feeder->epoch_had_sequence = origin->used > 0;
    feeder->found_origin = !origin->used;
}

void usp_feeder_free(usp_feeder *feeder)
{
    if (!feeder)
        return;
    usp_coordinator_free(feeder->coordinator);
    usp_shuffler_free(feeder->shuffler);
    usp_parcel_release(feeder->parcel);
    usp_reading_free(feeder->reading);
    usp_parcel_pool_clear(&feeder->pool);
    usp_place_clear(&feeder->origin.start);
    free(feeder);
}

void usp_feeder_cancel(usp_feeder *feeder)
{
    usp_coordinator_request_stop(feeder->coordinator, NULL);
}

static void tell(usp_feeder *feeder, usp_note note)
{
    const usp_recipe *recipe = feeder->corpus->recipe;
    const char *path = feeder->corpus->inputs[note.file].path;
    usp_warned *warned = feeder->corpus->warned;
    bool *told = note.kind == USP_NOTE_BARE_CR ? &warned->of_cr[note.file] : &warned->of_shuffle;
    if (*told)
        return;
    *told = true;
    if (note.kind == USP_NOTE_BARE_CR)
        usp_warn_of_cr(recipe, path);
    else
        usp_warn(recipe,
                 "%s: read from its start and much larger than --shuffle-window, so it is shuffled "
                 "only locally; store it as plain UTF-8, split it, or raise the window",
                 path);
}

static usp_status start(usp_feeder *feeder, usp_error *err)
{
    const usp_corpus *corpus = feeder->corpus;
    const usp_options *options = &corpus->recipe->options;
    uint64_t used = feeder->origin.used;
    for (size_t i = 0; options->shuffle && !corpus->warned->of_shuffle && i < corpus->other_count;
         i++)
        if (corpus->inputs[corpus->others[i]].size / 2 >
            (int64_t)(corpus->recipe->window_blocks * corpus->recipe->rules.block_size *
                      usp_corpus_sharers(corpus, corpus->others[i])))
            tell(feeder, (usp_note){ USP_NOTE_LOCAL_SHUFFLE, corpus->others[i] });

    usp_status st =
        usp_reading_new(corpus, &feeder->origin.start, &feeder->pool, &feeder->reading, err);
    if (st == USP_OK && options->shuffle)
        st = usp_shuffler_new(corpus, feeder->reading, &feeder->pool, used ? used - 1 : 0,
                              &feeder->shuffler, err);
    if (st == USP_OK)
        st = usp_reading_start(feeder->reading, feeder->coordinator, err);
    if (st == USP_OK && options->shuffle)
        st = usp_shuffler_start(feeder->shuffler, feeder->coordinator, err);
    return st;
}

void usp_feeder_start(usp_feeder *feeder)
{
    if (!feeder->reading && feeder->outcome.status == USP_OK &&
        start(feeder, &feeder->outcome) != USP_OK)
        usp_feeder_cancel(feeder);
}

static const usp_fault *fault_ahead(const usp_feeder *feeder)
{
    const usp_records *records = &feeder->parcel->records;
    return feeder->next_fault < usp_fault_count(records)
               ? (const usp_fault *)records->faults.data + feeder->next_fault
               : NULL;
}

/* The first parcel after a resume holds the last record that was handed out. */
static usp_status find_origin(usp_feeder *feeder, usp_error *err)
{
    const usp_parcel *parcel = feeder->parcel;
    const usp_position *origin = &feeder->origin;
    size_t last = (size_t)(origin->used - 1 - parcel->first);
    bool there = last < usp_record_count(&parcel->records);
    if (!there && parcel->error.status != USP_OK)
        return usp_repeat(err, &parcel->error);
    /* Another on_error or max_record may have left it without steps to compare. */
    if (!there || (usp_parcel_spans(parcel)[last].length &&
                   record_hash(parcel, last, feeder->corpus->recipe) != origin->hash))
        return usp_fail(err, USP_EMISMATCH,
                        "%s: the text at the checkpoint's position has changed since it was saved",
                        feeder->corpus->inputs[origin->file].path);
    feeder->found_origin = true;
    feeder->next = last + 1;
    while (fault_ahead(feeder) && fault_ahead(feeder)->record <= last)
        feeder->next_fault++;
    return USP_OK;
}

/* Rows will jump about in a shuffled parcel, and memory is much faster when read in order. */
static void warm(const usp_buffer *steps)
{
    for (size_t at = 0; at < steps->size && at < 8 * USP_BLOCK_SIZE; at += 64)
        (void)*(const volatile uint8_t *)(steps->data + at);
}

/* A wrong encoding or a broken tokenizer makes every record bad, and skipping would hide why. */
static void warn_of_skips(usp_feeder *feeder)
{
    const usp_corpus *corpus = feeder->corpus;
    if (!corpus->warned->of_skips)
        usp_warn(corpus->recipe, "%s: only bad records, with %" PRId64 " skipped in a row: %s",
                 corpus->inputs[feeder->skip_file].path, feeder->skips_in_a_row,
                 feeder->skip_cause.message);
    corpus->warned->of_skips = true;
}

static void skip(usp_feeder *feeder, const usp_fault *fault)
{
    feeder->skipped++;
    bool suspect = ++feeder->skips_in_a_row == SUSPECT_SKIPS;
    if (suspect || (feeder->skips_in_a_row == 1 && !feeder->epoch_had_sequence)) {
        feeder->skip_file = usp_parcel_file(feeder->parcel, fault->record);
        usp_fault_explain(feeder->corpus->recipe, &feeder->parcel->records, fault,
                          &feeder->skip_cause);
    }
    if (suspect)
        warn_of_skips(feeder);
}

/* In as many epochs as there are shards, each has had every block. */
static usp_status end_epoch(usp_feeder *feeder, usp_error *err)
{
    const usp_corpus *corpus = feeder->corpus;
    const usp_options *options = &corpus->recipe->options;
    int64_t shards = options->shards;
    feeder->empty_epochs = feeder->epoch_had_sequence ? 0 : feeder->empty_epochs + 1;
    feeder->epoch_had_sequence = false;
    if (feeder->empty_epochs && feeder->skips_in_a_row)
        warn_of_skips(feeder);
    else if (feeder->empty_epochs && shards == 1 && options->targets &&
             options->tokens == USP_TOKENS_FLOATS)
        usp_warn(corpus->recipe, "no series has the two steps that --targets needs; if each line "
                                 "is one step, use --split paragraph, file or a size");
    feeder->skips_in_a_row = 0;
    if (feeder->empty_epochs && shards > 1 && !feeder->warned_of_empty) {
        feeder->warned_of_empty = true;
        if (corpus->warned->of_empty_shards++ < MOST_EMPTY_SHARDS_NAMED)
            usp_warn(
                corpus->recipe,
                "shard %" PRIu64 " of %" PRId64 " is empty in epoch %" PRIu64
                ": the input is dealt in blocks of 256 KiB, so use fewer --shards or more text",
                corpus->shard, shards, feeder->parcel->start.order.epoch);
    }
    return feeder->empty_epochs < shards ? USP_OK : usp_fail(err, USP_END, "end of input");
}

static usp_status accept_parcel(usp_feeder *feeder, usp_error *err)
{
    usp_parcel *parcel = feeder->parcel;
    usp_status st = feeder->untokenized
                        ? usp_custom_tokenize(feeder->corpus->recipe, &parcel->records, err)
                        : USP_OK;
    if (st != USP_OK)
        return st;
    feeder->untokenized = false;
    if (feeder->shuffler)
        warm(&parcel->records.steps);
    for (size_t i = 0; i < parcel->notes.size / sizeof(usp_note); i++)
        tell(feeder, ((const usp_note *)parcel->notes.data)[i]);
    if (!feeder->found_origin && (st = find_origin(feeder, err)) != USP_OK)
        return st;
    if (parcel->task.kind == USP_TASK_EPOCH_END)
        return end_epoch(feeder, err);
    feeder->epoch = (int64_t)parcel->start.order.epoch;
    feeder->bytes_read = parcel->bytes_read;
    return USP_OK;
}

static usp_status take_parcel(usp_feeder *feeder, int64_t timeout_ms, usp_error *err)
{
    if (feeder->parcel && feeder->parcel->error.status != USP_OK)
        return usp_repeat(err, &feeder->parcel->error);
    usp_parcel_release(feeder->parcel);
    feeder->next = feeder->next_fault = 0;
    usp_status st = feeder->shuffler
                        ? usp_shuffler_next(feeder->shuffler, timeout_ms, &feeder->parcel, err)
                        : usp_reading_next(feeder->reading, timeout_ms, &feeder->parcel, err);
    if (st != USP_OK)
        return st;
    feeder->untokenized = feeder->corpus->recipe->probe != NULL;
    return accept_parcel(feeder, err);
}

/* Passes the records without a sequence, up to one that has one or the parcel's end. */
static usp_status pass_faults(usp_feeder *feeder, usp_error *err)
{
    const usp_fault *fault;
    while ((fault = fault_ahead(feeder)) && fault->record == feeder->next) {
        bool bad = fault->kind != USP_FAULT_EMPTY;
        if (bad && feeder->corpus->recipe->options.on_error == USP_ON_ERROR_STOP)
            return usp_fault_describe(feeder->corpus, feeder->parcel, fault, err);
        feeder->next_fault++;
        if (fault->mended) {
            feeder->replaced++;
            break;
        }
        if (bad)
            skip(feeder, fault);
        feeder->next++;
    }
    return USP_OK;
}

static usp_status advance(usp_feeder *feeder, int64_t timeout_ms, usp_stretch **out, usp_error *err)
{
    usp_deadline deadline = { .timeout_ms = timeout_ms };
    usp_status st = feeder->untokenized ? accept_parcel(feeder, err) : USP_OK;
    for (bool first = true; st == USP_OK; first = false) {
        if (feeder->parcel && (st = pass_faults(feeder, err)) != USP_OK)
            return st;
        if (feeder->parcel && feeder->next < usp_record_count(&feeder->parcel->records))
            break;
        /* Blocks without a sequence may come faster than a wait could time out. */
        int64_t left = usp_deadline_left(&deadline);
        st = left || first ? take_parcel(feeder, left, err)
                           : usp_fail(err, USP_ETIMEOUT, "timed out waiting for input");
    }
    if (st != USP_OK)
        return st;

    const usp_fault *fault = fault_ahead(feeder);
    size_t end = fault ? fault->record : usp_record_count(&feeder->parcel->records);
    *out = malloc(sizeof **out);
    if (!*out)
        return usp_no_memory(err);
    **out = (usp_stretch){ feeder->parcel, feeder->next, end - feeder->next, feeder->skipped,
                           feeder->replaced };
    feeder->parcel->references++;
    feeder->next = end;
    feeder->epoch_had_sequence = true;
    feeder->skips_in_a_row = 0;
    return USP_OK;
}

usp_status usp_feeder_next(usp_feeder *feeder, int64_t timeout_ms, usp_stretch **out,
                           usp_error *err)
{
    *out = NULL;
    usp_feeder_start(feeder);
    if (feeder->outcome.status != USP_OK)
        return usp_repeat(err, &feeder->outcome);
    usp_status st = advance(feeder, timeout_ms, out, &feeder->outcome);
    if (st == USP_OK)
        return st;
    usp_repeat(err, &feeder->outcome);
    if (st == USP_ETIMEOUT || feeder->untokenized)
        feeder->outcome.status = USP_OK;
    else
        usp_feeder_cancel(feeder);
    return st;
}
