#include "pipeline/feeder.h"

#include <stdlib.h>
#include <xxhash.h>

#include "pipeline/faults.h"
#include "src/core/error.h"
#include "src/core/sync.h"

enum { HASHED_STEPS = 1024 };

uint64_t usp_steps_hash(const usp_recipe *recipe, const void *steps, size_t count, uint64_t seed)
{
    size_t size =
        (count < HASHED_STEPS ? count : HASHED_STEPS) * usp_step_size(recipe->options.tokens);
    return XXH3_64bits_withSeed(steps, size, seed + count);
}

static uint64_t record_hash(const usp_parcel *parcel, size_t record, const usp_recipe *recipe)
{
    const usp_span *span = &usp_parcel_spans(parcel)[record];
    const uint8_t *steps =
        parcel->records.steps.data + span->start * usp_step_size(recipe->options.tokens);
    return usp_steps_hash(recipe, steps, span->length, (parcel->number_base + span->number) << 16);
}

uint64_t usp_record_offset(const usp_parcel *parcel, size_t record, const usp_corpus *corpus)
{
    const usp_records *records = &parcel->records;
    if (record == usp_record_count(records))
        return records->end;
    return corpus->recipe->options.shuffle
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

usp_status usp_feeder_new(const usp_corpus *corpus, const usp_position *origin, usp_feeder **out,
                          usp_error *err)
{
    usp_feeder *feeder = calloc(1, sizeof *feeder);
    *out = NULL;
    if (!feeder)
        return usp_no_memory(err);
    feeder->corpus = corpus;
    usp_parcel_pool_init(&feeder->pool);
    if (origin) {
        usp_position_copy(&feeder->origin, origin);
        feeder->skipped = origin->skipped;
        feeder->replaced = origin->replaced;
        feeder->epoch = (int64_t)origin->start.order.epoch;
        feeder->bytes_read = origin->start.bytes_read;
    }
    feeder->epoch_had_sequence = feeder->origin.used > 0;
    feeder->found_origin = !feeder->origin.used;
    feeder->warned_of_cr = calloc(corpus->count, sizeof *feeder->warned_of_cr);
    usp_status st =
        feeder->warned_of_cr ? usp_coordinator_new(&feeder->coordinator, err) : usp_no_memory(err);
    if (st == USP_OK)
        *out = feeder;
    else
        usp_feeder_free(feeder);
    return st;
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
    free(feeder->warned_of_cr);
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
    bool *told = note.kind == USP_NOTE_BARE_CR ? &feeder->warned_of_cr[note.file]
                                               : &feeder->warned_of_shuffle;
    if (*told)
        return;
    *told = true;
    if (note.kind == USP_NOTE_BARE_CR)
        usp_warn(recipe,
                 "%s: a CR without LF is kept as text; if CR ends the lines, use --delimiter '\\r'",
                 path);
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
    for (size_t i = 0; options->shuffle && i < corpus->other_count; i++)
        if (corpus->inputs[corpus->others[i]].size / 2 >
            (int64_t)(corpus->recipe->window_blocks * corpus->recipe->rules.block_size))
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

    const usp_parcel *parcel = feeder->parcel;
    if (feeder->shuffler)
        warm(&parcel->records.steps);
    for (size_t i = 0; i < parcel->notes.size / sizeof(usp_note); i++)
        tell(feeder, ((const usp_note *)parcel->notes.data)[i]);
    if (!feeder->found_origin && (st = find_origin(feeder, err)) != USP_OK)
        return st;
    if (parcel->task.kind != USP_TASK_EPOCH_END) {
        feeder->epoch = (int64_t)parcel->start.order.epoch;
        feeder->bytes_read = parcel->bytes_read;
        return USP_OK;
    }
    if (!feeder->epoch_had_sequence)
        return usp_fail(err, USP_END, "end of input");
    feeder->epoch_had_sequence = false;
    return USP_OK;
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
        feeder->skipped += bad;
        feeder->next++;
    }
    return USP_OK;
}

static usp_status advance(usp_feeder *feeder, int64_t timeout_ms, usp_stretch **out, usp_error *err)
{
    usp_deadline deadline = { .timeout_ms = timeout_ms };
    usp_status st = feeder->reading ? USP_OK : start(feeder, err);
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
    return USP_OK;
}

usp_status usp_feeder_next(usp_feeder *feeder, int64_t timeout_ms, usp_stretch **out,
                           usp_error *err)
{
    *out = NULL;
    if (feeder->outcome.status != USP_OK)
        return usp_repeat(err, &feeder->outcome);
    usp_status st = advance(feeder, timeout_ms, out, &feeder->outcome);
    if (st == USP_OK)
        return st;
    usp_repeat(err, &feeder->outcome);
    if (st == USP_ETIMEOUT)
        feeder->outcome.status = USP_OK;
    else
        usp_feeder_cancel(feeder);
    return st;
}
