/* Records are dealt into piles at random, and each pile is then shuffled by itself. That is a
 * uniform permutation too, but no step jumps about in more memory than the cache holds. And since a
 * pile is an ordinary parcel, a long sequence in a row does not keep its whole window alive. */
#include "pipeline/shuffler.h"

#include <stdlib.h>

#include "pipeline/piles.h"
#include "queues/block_queue.h"
#include "src/core/error.h"
#include "src/core/random.h"

enum { QUEUE_DEPTH = 4, MOST_PILES = 4096 };

struct usp_shuffler {
    const usp_corpus *corpus;
    usp_reading *reading;
    usp_block_queue *queue;
    uint64_t first;

    /* The window. */
    usp_place start;
    usp_order end;
    uint64_t key, blocks, records;
    int64_t bytes_read;
    usp_buffer notes;
    usp_parcel *epoch_end; /* that closed it */

    usp_piles piles;
    usp_pile memory[]; /* of the piles */
};

static void empty_window(usp_shuffler *shuffler)
{
    for (size_t i = 0; i < shuffler->piles.count; i++) {
        usp_parcel_release(shuffler->piles.each[i].parcel);
        shuffler->piles.each[i] = (usp_pile){ 0 };
    }
    usp_place_clear(&shuffler->start);
    usp_parcel_release(shuffler->epoch_end);
    shuffler->epoch_end = NULL;
    shuffler->blocks = shuffler->records = 0;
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
    if (blocks < shuffler->piles.count)
        share *= (double)blocks / (double)shuffler->piles.count;
    usp_parcel_pool_stock(shuffler->piles.pool, shuffler->piles.count,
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
    uint64_t dealt = shuffler->records;
    shuffler->records += usp_record_count(&block->records);
    return usp_piles_deal(&shuffler->piles, block, usp_random_key(shuffler->key, 0), dealt, err);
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
    usp_pile *cards = &shuffler->piles.each[index];
    usp_parcel *out = cards->parcel =
        cards->parcel ? cards->parcel : usp_parcel_get(shuffler->piles.pool);
    if (!out)
        return usp_no_memory(err);
    if (!usp_piles_permute(&shuffler->piles, cards, usp_random_key(shuffler->key, index + 1)) ||
        !usp_buffer_append(&out->notes, shuffler->notes.data, shuffler->notes.size))
        return usp_no_memory(err);
    shuffler->notes.size = 0;
    usp_place_copy(&out->start, &shuffler->start);
    out->end = shuffler->end;
    out->first = first;
    int64_t before = shuffler->start.bytes_read;
    double part = (double)(index + 1) / (double)shuffler->piles.count;
    out->bytes_read = before + (int64_t)(part * (double)(shuffler->bytes_read - before));
    return send(shuffler, &cards->parcel, err);
}

static usp_status send_window(usp_shuffler *shuffler, usp_error *err)
{
    usp_status st = USP_OK;
    uint64_t first = 0;
    for (size_t i = 0; st == USP_OK && shuffler->blocks && i < shuffler->piles.count; i++) {
        uint64_t end = first + shuffler->piles.each[i].count;
        if ((end > first && end > shuffler->first) || i + 1 == shuffler->piles.count)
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
    usp_shuffler *shuffler = calloc(1, sizeof *shuffler + piles * sizeof(usp_pile));
    *out = NULL;
    if (!shuffler)
        return usp_no_memory(err);
    shuffler->corpus = corpus;
    shuffler->reading = reading;
    shuffler->first = first;
    shuffler->piles = (usp_piles){ .corpus = corpus,
                                   .pool = pool,
                                   .level = usp_cpu_level(),
                                   .targets = usp_targets_read(recipe),
                                   .count = piles,
                                   .each = shuffler->memory,
                                   .step_size = usp_step_size(usp_tokens_read(recipe)) *
                                                (size_t)recipe->options.values };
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
    usp_buffer_clear(&shuffler->piles.fault_at);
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
