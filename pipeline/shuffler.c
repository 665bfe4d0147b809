/* Records are dealt into piles at random, and each pile is then shuffled by itself. That is a
 * uniform permutation too, but no step jumps about in more memory than the cache holds. And since a
 * pile is an ordinary parcel, a long sequence in a row does not keep its whole window alive. */
#include "pipeline/shuffler.h"

#include <stdlib.h>
#include <unspool/block_queue.h>

#include "src/core/cpu.h"
#include "src/core/error.h"
#include "src/core/random.h"

enum { QUEUE_DEPTH = 4, MOST_PILES = 4096, SHORT_COPY = 64 };

/* Where the next record of a pile goes. Kept apart from the parcels, so that all fit in the cache;
 * the parcel's sizes are brought up to date only by settle(). */
typedef struct pile {
    uint8_t *steps;
    usp_span *spans;
    uint32_t *files; /* NULL if there is only one file */
    uint32_t step_count, step_room, count, room;
    usp_parcel *parcel;
} pile;

struct usp_shuffler {
    const usp_corpus *corpus;
    usp_reading *reading;
    usp_parcel_pool *pool;
    usp_block_queue *queue;
    uint64_t first;
    size_t step_size;

    /* The window. */
    usp_place start;
    usp_order end;
    uint64_t key, blocks, records;
    int64_t bytes_read;
    usp_buffer notes;
    usp_parcel *epoch_end; /* that closed it */

    usp_buffer fault_at; /* scratch */
    size_t pile_count;
    pile piles[];
};

static void empty_window(usp_shuffler *shuffler)
{
    for (size_t i = 0; i < shuffler->pile_count; i++) {
        usp_parcel_release(shuffler->piles[i].parcel);
        shuffler->piles[i] = (pile){ 0 };
    }
    usp_place_clear(&shuffler->start);
    usp_parcel_release(shuffler->epoch_end);
    shuffler->epoch_end = NULL;
    shuffler->blocks = shuffler->records = 0;
}

static void settle(const usp_shuffler *shuffler, const pile *to)
{
    to->parcel->records.steps.size = to->step_count * shuffler->step_size;
    to->parcel->records.records.size = to->count * sizeof *to->spans;
    to->parcel->files.size = to->files ? to->count * sizeof *to->files : 0;
}

static uint32_t room_in(const usp_buffer *buffer, size_t item_size)
{
    return buffer->capacity / item_size < UINT32_MAX ? (uint32_t)(buffer->capacity / item_size)
                                                     : UINT32_MAX;
}

static usp_status make_room(usp_shuffler *shuffler, pile *to, const usp_parcel *block, size_t steps,
                            usp_error *err)
{
    if (steps >= UINT32_MAX - to->step_count || to->count == UINT32_MAX)
        return usp_fail(err, USP_ENOMEM,
                        "%s: records this long cannot be shuffled; cut them with --split SIZE",
                        shuffler->corpus->inputs[block->task.file].path);
    to->parcel = to->parcel ? to->parcel : usp_parcel_get(shuffler->pool);
    if (!to->parcel)
        return usp_no_memory(err);
    settle(shuffler, to);

    usp_records *records = &to->parcel->records;
    usp_buffer *files = shuffler->corpus->count > 1 ? &to->parcel->files : NULL;
    if (!usp_buffer_reserve(&records->steps, steps * shuffler->step_size) ||
        !usp_buffer_reserve(&records->records, sizeof *to->spans))
        return usp_no_memory(err);
    to->room = room_in(&records->records, sizeof *to->spans);
    if (files && !usp_buffer_reserve(files, (to->room - to->count) * sizeof *to->files))
        return usp_no_memory(err);
    to->step_room = room_in(&records->steps, shuffler->step_size);
    to->steps = records->steps.data;
    to->spans = usp_parcel_spans(to->parcel);
    to->files = files ? (uint32_t *)files->data : NULL;
    return USP_OK;
}

static bool copy_fault(const usp_records *from, usp_fault fault, const pile *to)
{
    usp_records *records = &to->parcel->records;
    fault.record = to->count;
    if (fault.kind != USP_FAULT_BAD_BYTE && fault.byte) {
        const uint8_t *culprit = from->culprits.data + fault.at;
        fault.at = (uint32_t)records->culprits.size;
        if (!usp_buffer_append(&records->culprits, culprit, fault.byte))
            return false;
    }
    return usp_buffer_append(&records->faults, &fault, sizeof fault);
}

static usp_status deal(usp_shuffler *shuffler, const usp_parcel *block, usp_error *err)
{
    const usp_records *from = &block->records;
    const usp_span *spans = usp_parcel_spans(block);
    const usp_fault *faults = (const usp_fault *)from->faults.data;
    const uint8_t *text = from->steps.data;
    const size_t count = usp_record_count(from), fault_count = usp_fault_count(from);
    const size_t step = shuffler->step_size, piles = shuffler->pile_count;
    const size_t extra = usp_targets_read(shuffler->corpus->recipe);
    const uint64_t key = usp_random_key(shuffler->key, 0), dealt = shuffler->records;
    const uint64_t number_base = block->number_base;
    const uint32_t file = (uint32_t)block->task.file;
    for (size_t i = 0, fault = 0; i < count; i++) {
        pile *to = &shuffler->piles[usp_random_below(key, dealt + i, piles)];
        const usp_span span = spans[i];
        size_t steps = span.length ? span.length + extra : 0, size = steps * step;
        if (to->count == to->room || steps > to->step_room - to->step_count) {
            usp_status st = make_room(shuffler, to, block, steps, err);
            if (st != USP_OK)
                return st;
        }
        if (fault < fault_count && faults[fault].record == i &&
            !copy_fault(from, faults[fault++], to))
            return usp_no_memory(err);

        /* Both sides have slack. The next visit to this pile is far enough off to fetch for it. */
        uint8_t *out = to->steps + to->step_count * step;
        __builtin_prefetch(text + span.start * step + 2048);
        __builtin_prefetch(spans + i + 64);
        memcpy(out, text + span.start * step, SHORT_COPY);
        if (size > SHORT_COPY)
            memcpy(out, text + span.start * step, size);
        usp_prefetch_to_write(out, size + SHORT_COPY);
        usp_prefetch_to_write(to->spans + to->count, 64);
        if (to->files)
            to->files[to->count] = file;
        to->spans[to->count++] =
            (usp_span){ to->step_count, span.length, number_base + span.number };
        to->step_count += (uint32_t)steps;
    }
    shuffler->records += count;
    return USP_OK;
}

/* Sizes the piles by a window's first block, with a margin for chance. */
static void stock_piles(const usp_shuffler *shuffler, const usp_records *sample)
{
    const usp_corpus *corpus = shuffler->corpus;
    uint64_t block_size = corpus->recipe->rules.block_size, size = sample->end - sample->offset;
    uint64_t blocks = ((uint64_t)corpus->bytes / block_size + corpus->other_blocks) /
                      (uint64_t)corpus->recipe->options.shards;
    if (size < block_size / 2 || size > block_size * 2 ||
        corpus->recipe->window_blocks > MOST_PILES)
        return;
    double share = (double)block_size / (double)size * 1.125;
    if (blocks < shuffler->pile_count)
        share *= (double)blocks / (double)shuffler->pile_count;
    usp_parcel_pool_stock(shuffler->pool, shuffler->pile_count,
                          (size_t)(share * (double)sample->steps.size),
                          (size_t)(share * (double)usp_record_count(sample)), corpus->count > 1);
}

static usp_status add_block(usp_shuffler *shuffler, const usp_parcel *block, usp_error *err)
{
    if (block->error.status != USP_OK)
        return usp_repeat(err, &block->error);
    if (!usp_buffer_append(&shuffler->notes, block->notes.data, block->notes.size))
        return usp_no_memory(err);
    if (block->task.foreign)
        return USP_OK;
    if (!shuffler->blocks++) {
        usp_place_copy(&shuffler->start, &block->start);
        stock_piles(shuffler, &block->records);
        shuffler->key = usp_order_window_key(&block->start.order, shuffler->corpus);
    }
    shuffler->end = block->end;
    shuffler->bytes_read = block->bytes_read;
    return deal(shuffler, block, err);
}

static usp_status fill_window(usp_shuffler *shuffler, usp_error *err)
{
    usp_status st = USP_OK;
    while (st == USP_OK && shuffler->blocks < shuffler->corpus->recipe->window_blocks) {
        usp_parcel *block;
        st = usp_reading_next(shuffler->reading, USP_FOREVER, &block, err);
        if (st == USP_OK && block->task.kind == USP_TASK_EPOCH_END) {
            shuffler->epoch_end = block;
            break;
        }
        if (st == USP_OK)
            st = add_block(shuffler, block, err);
        usp_parcel_release(block);
    }
    return st;
}

static void permute_words(uint32_t *words, uint32_t count, uint64_t key)
{
    for (uint32_t i = 1; i < count; i++) {
        uint32_t *other = &words[usp_random_below(key, i, (uint64_t)i + 1)], word = *other;
        *other = words[i];
        words[i] = word;
    }
}

static int by_record(const void *left, const void *right)
{
    uint32_t a = ((const usp_fault *)left)->record, b = ((const usp_fault *)right)->record;
    return (a > b) - (a < b);
}

/* Makes the faults follow their records. */
static bool permute_faults(usp_shuffler *shuffler, const pile *cards, uint64_t key)
{
    usp_records *records = &cards->parcel->records;
    usp_fault *faults = (usp_fault *)records->faults.data;
    size_t count = usp_fault_count(records), size = cards->count * sizeof(uint32_t);
    if (!count)
        return true;
    if (!usp_buffer_reserve(&shuffler->fault_at, size))
        return false;
    uint32_t *fault_at = memset(shuffler->fault_at.data, 0, size);
    for (uint32_t i = 0; i < count; i++)
        fault_at[faults[i].record] = i + 1;
    permute_words(fault_at, cards->count, key);
    for (uint32_t i = 0; i < cards->count; i++)
        if (fault_at[i])
            faults[fault_at[i] - 1].record = i;
    qsort(faults, count, sizeof *faults, by_record);
    return true;
}

static bool permute_pile(usp_shuffler *shuffler, const pile *cards, uint64_t key)
{
    usp_span *spans = cards->spans;
    for (uint32_t i = 1, count = cards->count; i < count; i++) {
        usp_span *other = &spans[usp_random_below(key, i, (uint64_t)i + 1)], span = *other;
        *other = spans[i];
        spans[i] = span;
    }
    if (cards->files)
        permute_words(cards->files, cards->count, key);
    return permute_faults(shuffler, cards, key);
}

static usp_status send(usp_shuffler *shuffler, usp_parcel **parcel, usp_error *err)
{
    uint64_t number;
    usp_status st = usp_block_queue_reserve(shuffler->queue, USP_FOREVER, &number, err);
    if (st == USP_OK)
        st = usp_block_queue_put(shuffler->queue, number, *parcel, err);
    if (st == USP_OK)
        *parcel = NULL;
    return st;
}

/* Sends a pile, whose first record is record `first` of the window. */
static usp_status send_pile(usp_shuffler *shuffler, size_t index, uint64_t first, usp_error *err)
{
    pile *cards = &shuffler->piles[index];
    usp_parcel *out = cards->parcel =
        cards->parcel ? cards->parcel : usp_parcel_get(shuffler->pool);
    if (!out)
        return usp_no_memory(err);
    settle(shuffler, cards);
    if (!permute_pile(shuffler, cards, usp_random_key(shuffler->key, index + 1)) ||
        !usp_buffer_append(&out->notes, shuffler->notes.data, shuffler->notes.size))
        return usp_no_memory(err);
    shuffler->notes.size = 0;
    usp_place_copy(&out->start, &shuffler->start);
    out->end = shuffler->end;
    out->first = first;
    int64_t before = shuffler->start.bytes_read;
    double part = (double)(index + 1) / (double)shuffler->pile_count;
    out->bytes_read = before + (int64_t)(part * (double)(shuffler->bytes_read - before));
    return send(shuffler, &cards->parcel, err);
}

static usp_status send_window(usp_shuffler *shuffler, usp_error *err)
{
    usp_status st = USP_OK;
    uint64_t first = 0;
    for (size_t i = 0; st == USP_OK && shuffler->blocks && i < shuffler->pile_count; i++) {
        uint64_t end = first + shuffler->piles[i].count;
        if ((end > first && end > shuffler->first) || i + 1 == shuffler->pile_count)
            st = send_pile(shuffler, i, first, err);
        first = end;
    }
    shuffler->first = 0;
    return st == USP_OK && shuffler->epoch_end ? send(shuffler, &shuffler->epoch_end, err) : st;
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

usp_status usp_shuffler_new(const usp_corpus *corpus, usp_reading *reading, usp_parcel_pool *pool,
                            uint64_t first, usp_shuffler **out, usp_error *err)
{
    const usp_recipe *recipe = corpus->recipe;
    size_t piles = recipe->window_blocks < MOST_PILES ? (size_t)recipe->window_blocks : MOST_PILES;
    usp_shuffler *shuffler = calloc(1, sizeof *shuffler + piles * sizeof(pile));
    *out = NULL;
    if (!shuffler)
        return usp_no_memory(err);
    shuffler->corpus = corpus;
    shuffler->reading = reading;
    shuffler->pool = pool;
    shuffler->first = first;
    shuffler->step_size = usp_step_size(usp_tokens_read(recipe)) * (size_t)recipe->options.values;
    shuffler->pile_count = piles;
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
    usp_buffer_clear(&shuffler->fault_at);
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
