#include "pipeline/shuffler.h"

#include <stdlib.h>
#include <unspool/block_queue.h>

#include "src/core/error.h"
#include "src/core/random.h"

enum { QUEUE_DEPTH = 4, GROUP = 64, PARCEL_BYTES = 128 << 10 };

/* One record of the window. */
typedef struct ticket {
    uint32_t record;
    uint32_t block : 31, faulty : 1;
} ticket;

/* What gathering needs of a block, packed so that the whole window's fit in the cache. */
typedef struct source {
    const usp_span *spans;
    const uint8_t *steps;
    uint64_t number_base;
    uint32_t file;
    usp_parcel *parcel;
} source;

struct usp_shuffler {
    const usp_recipe *recipe;
    usp_reading *reading;
    usp_parcel_pool *pool;
    usp_block_queue *queue;
    uint64_t first;

    usp_buffer sources, tickets, notes;
    usp_parcel *epoch_end; /* that closed the window */
};

static size_t block_count(const usp_shuffler *shuffler)
{
    return shuffler->sources.size / sizeof(source);
}

static const source *source_at(const usp_shuffler *shuffler, size_t block)
{
    return (const source *)shuffler->sources.data + block;
}

static void empty_window(usp_shuffler *shuffler)
{
    for (size_t i = 0; i < block_count(shuffler); i++)
        usp_parcel_release(source_at(shuffler, i)->parcel);
    usp_parcel_release(shuffler->epoch_end);
    shuffler->epoch_end = NULL;
    shuffler->sources.size = shuffler->tickets.size = 0;
}

/* The inside-out Fisher-Yates shuffle, which can run while later blocks are still being read. */
static bool deal(usp_shuffler *shuffler, const usp_records *records, uint32_t block, uint64_t key)
{
    size_t count = usp_record_count(records), dealt = shuffler->tickets.size / sizeof(ticket);
    if (!usp_buffer_reserve(&shuffler->tickets, count * sizeof(ticket)))
        return false;
    ticket *tickets = (ticket *)shuffler->tickets.data;
    const usp_fault *faults = (const usp_fault *)records->faults.data;
    size_t fault = 0, fault_count = usp_fault_count(records);
    for (uint32_t record = 0; record < count; record++, dealt++) {
        bool faulty = fault < fault_count && faults[fault].record == record;
        size_t other = (size_t)usp_random_below(key, dealt, dealt + 1);
        tickets[dealt] = tickets[other];
        tickets[other] = (ticket){ .record = record, .block = block, .faulty = faulty };
        fault += faulty;
    }
    shuffler->tickets.size = dealt * sizeof(ticket);
    return true;
}

static usp_status add_block(usp_shuffler *shuffler, usp_parcel *parcel, usp_error *err)
{
    uint32_t block = (uint32_t)block_count(shuffler);
    const source entry = { usp_parcel_spans(parcel), parcel->records.steps.data,
                           parcel->number_base, (uint32_t)parcel->task.file, parcel };
    if (!usp_buffer_append(&shuffler->sources, &entry, sizeof entry)) {
        usp_parcel_release(parcel);
        return usp_no_memory(err);
    }
    if (parcel->error.status != USP_OK)
        return usp_repeat(err, &parcel->error);
    /* Only the first block's place is a place to resume from, and access points are large. */
    if (block)
        usp_place_clear(&parcel->start);
    usp_point_unref(parcel->after.point);
    parcel->after.point = NULL;

    const usp_order *start = &source_at(shuffler, 0)->parcel->start.order;
    return usp_buffer_append(&shuffler->notes, parcel->notes.data, parcel->notes.size) &&
                   deal(shuffler, &parcel->records, block,
                        usp_order_window_key(start, shuffler->recipe))
               ? USP_OK
               : usp_no_memory(err);
}

static usp_status fill_window(usp_shuffler *shuffler, usp_error *err)
{
    usp_status st = USP_OK;
    while (st == USP_OK && !shuffler->epoch_end &&
           block_count(shuffler) < shuffler->recipe->window_blocks) {
        usp_parcel *parcel;
        st = usp_reading_next(shuffler->reading, USP_FOREVER, &parcel, err);
        if (st == USP_OK && parcel->task.kind == USP_TASK_EPOCH_END)
            shuffler->epoch_end = parcel;
        else if (st == USP_OK)
            st = add_block(shuffler, parcel, err);
    }
    return st;
}

static int by_record(const void *key, const void *fault)
{
    uint32_t a = *(const uint32_t *)key, b = ((const usp_fault *)fault)->record;
    return (a > b) - (a < b);
}

static bool copy_fault(const usp_records *from, uint32_t record, usp_records *to, size_t index)
{
    const usp_fault *found =
        bsearch(&record, from->faults.data, usp_fault_count(from), sizeof *found, by_record);
    usp_fault fault = *found;
    fault.record = (uint32_t)index;
    if (fault.kind != USP_FAULT_BAD_BYTE && fault.byte) {
        fault.at = (uint32_t)to->culprits.size;
        if (!usp_buffer_append(&to->culprits, from->culprits.data + found->at, fault.byte))
            return false;
    }
    return usp_buffer_append(&to->faults, &fault, sizeof fault);
}

/* Adds up to GROUP records, fewer if they are long, and returns how many; 0 when out of memory.
 * Each pass asks for the memory that the next one needs, so that the cache misses overlap. */
static size_t gather(const usp_shuffler *shuffler, const ticket *tickets, size_t count,
                     usp_parcel *out)
{
    const usp_options *options = &shuffler->recipe->options;
    const size_t step = usp_step_size(options->tokens), first = usp_record_count(&out->records);
    const source *sources = source_at(shuffler, 0);
    usp_records *to = &out->records;
    if (!usp_buffer_reserve(&to->records, GROUP * sizeof(usp_span)) ||
        !usp_buffer_reserve(&out->files, GROUP * sizeof(uint32_t)))
        return 0;
    usp_span *spans = usp_parcel_spans(out) + first;
    uint32_t *files = (uint32_t *)out->files.data + first;

    for (size_t i = GROUP; i < count && i < (size_t)2 * GROUP; i++)
        __builtin_prefetch(&sources[tickets[i].block].spans[tickets[i].record]);
    const uint8_t *steps[GROUP];
    size_t taken = 0, bytes = 0;
    for (; taken < count && taken < GROUP && bytes < PARCEL_BYTES; taken++) {
        const source *from = &sources[tickets[taken].block];
        const usp_span span = from->spans[tickets[taken].record];
        size_t size = span.length ? ((size_t)span.length + options->targets) * step : 0;
        steps[taken] = from->steps + span.start * step;
        __builtin_prefetch(steps[taken]);
        __builtin_prefetch(steps[taken] + (size < 128 ? size : 64));
        __builtin_prefetch(steps[taken] + (size < 128 ? size / 2 : 128));
        spans[taken] = (usp_span){ 0, span.length, from->number_base + span.number };
        files[taken] = from->file;
        bytes += size;
        if (tickets[taken].faulty &&
            !copy_fault(&from->parcel->records, tickets[taken].record, to, first + taken))
            return 0;
    }

    if (!usp_buffer_reserve(&to->steps, bytes))
        return 0;
    size_t at = to->steps.size / step;
    for (size_t i = 0; i < taken; i++) {
        size_t length = spans[i].length ? (size_t)spans[i].length + options->targets : 0;
        memcpy(to->steps.data + at * step, steps[i], length * step);
        spans[i].start = (uint32_t)at;
        at += length;
    }
    to->steps.size = at * step;
    to->records.size += taken * sizeof *spans;
    out->files.size += taken * sizeof *files;
    return taken;
}

static usp_status send(usp_shuffler *shuffler, usp_parcel *parcel, usp_error *err)
{
    uint64_t number;
    usp_status st = usp_block_queue_reserve(shuffler->queue, USP_FOREVER, &number, err);
    if (st == USP_OK)
        st = usp_block_queue_put(shuffler->queue, number, parcel, err);
    if (st != USP_OK)
        usp_parcel_release(parcel);
    return st;
}

/* Sends the next parcel of the window, and moves `*next` past its records. */
static usp_status send_part(usp_shuffler *shuffler, size_t *next, size_t count, usp_error *err)
{
    const usp_parcel *head = source_at(shuffler, 0)->parcel;
    const usp_parcel *tail = source_at(shuffler, block_count(shuffler) - 1)->parcel;
    usp_parcel *out = usp_parcel_get(shuffler->pool);
    bool ok = out && usp_buffer_append(&out->notes, shuffler->notes.data, shuffler->notes.size);
    size_t first = *next;
    while (ok && *next < count &&
           out->records.steps.size + out->records.records.size < PARCEL_BYTES) {
        size_t taken =
            gather(shuffler, (ticket *)shuffler->tickets.data + *next, count - *next, out);
        ok = taken > 0;
        *next += taken;
    }
    if (!ok) {
        usp_parcel_release(out);
        return usp_no_memory(err);
    }
    shuffler->notes.size = 0;
    usp_place_copy(&out->start, &head->start);
    out->end = tail->end;
    out->first = first;
    double part = *next < count ? (double)*next / (double)count : 1;
    out->bytes_read = head->start.bytes_read +
                      (int64_t)(part * (double)(tail->bytes_read - head->start.bytes_read));
    return send(shuffler, out, err);
}

static usp_status send_window(usp_shuffler *shuffler, usp_error *err)
{
    size_t count = shuffler->tickets.size / sizeof(ticket), next = (size_t)shuffler->first;
    usp_status st = USP_OK;
    shuffler->first = 0;
    for (bool more = block_count(shuffler) > 0; st == USP_OK && more; more = next < count)
        st = send_part(shuffler, &next, count, err);
    if (st != USP_OK || !shuffler->epoch_end)
        return st;
    usp_parcel *end = shuffler->epoch_end;
    shuffler->epoch_end = NULL;
    return send(shuffler, end, err);
}

static usp_status step(void *context, usp_error *err)
{
    usp_shuffler *shuffler = context;
    usp_error cause;
    uint64_t number;
    (void)err;
    usp_status st = fill_window(shuffler, &cause);
    if (st == USP_OK)
        st = send_window(shuffler, &cause);
    empty_window(shuffler);
    if (st == USP_OK)
        return USP_OK;
    /* An error waits its turn behind the windows before it, like the end of input. */
    if (usp_block_queue_reserve(shuffler->queue, USP_FOREVER, &number, NULL) == USP_OK)
        usp_block_queue_fail(shuffler->queue, number, &cause);
    return USP_END;
}

static void stop(void *queue, const usp_error *cause)
{
    usp_block_queue_cancel(queue, cause);
}

usp_status usp_shuffler_new(const usp_recipe *recipe, usp_reading *reading, usp_parcel_pool *pool,
                            uint64_t first, usp_shuffler **out, usp_error *err)
{
    usp_shuffler *shuffler = malloc(sizeof *shuffler);
    *out = NULL;
    if (!shuffler)
        return usp_no_memory(err);
    *shuffler =
        (usp_shuffler){ .recipe = recipe, .reading = reading, .pool = pool, .first = first };
    usp_status st = usp_block_queue_new(QUEUE_DEPTH, usp_parcel_release, &shuffler->queue, err);
    if (st == USP_OK)
        *out = shuffler;
    else
        free(shuffler);
    return st;
}

void usp_shuffler_free(usp_shuffler *shuffler)
{
    if (!shuffler)
        return;
    usp_block_queue_free(shuffler->queue);
    usp_buffer_clear(&shuffler->sources);
    usp_buffer_clear(&shuffler->tickets);
    usp_buffer_clear(&shuffler->notes);
    free(shuffler);
}

usp_status usp_shuffler_start(usp_shuffler *shuffler, usp_coordinator *coordinator, usp_error *err)
{
    usp_status st = usp_coordinator_on_stop(coordinator, stop, shuffler->queue, err);
    return st == USP_OK ? usp_coordinator_start(coordinator, step, shuffler, err) : st;
}

usp_status usp_shuffler_next(usp_shuffler *shuffler, int64_t timeout_ms, usp_parcel **out,
                             usp_error *err)
{
    void *item;
    usp_status st = usp_block_queue_take(shuffler->queue, timeout_ms, &item, err);
    *out = item;
    return st;
}
