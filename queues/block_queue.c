#include "queues/block_queue.h"

#include <inttypes.h>
#include <stdlib.h>

#include "src/core/error.h"
#include "src/core/sync.h"

struct usp_block_queue {
    pthread_mutex_t lock; /* guards everything below */
    pthread_cond_t room, ready;
    size_t capacity;
    uint64_t taken, reserved;
    uint64_t end; /* the number at which the consumer gets `outcome` */
    bool closed;
    usp_error outcome;
    void (*discard)(void *item);
    void *slots[];
};

usp_status usp_block_queue_new(size_t capacity, void (*discard)(void *item), usp_block_queue **out,
                               usp_error *err)
{
    *out = NULL;
    if (capacity < 1 || capacity > INT32_MAX)
        return usp_fail(err, USP_EINVAL, "block queue: capacity %zu is not in 1 to %d", capacity,
                        INT32_MAX);
    usp_block_queue *queue = calloc(1, sizeof *queue + capacity * sizeof(void *));
    if (!queue)
        return usp_no_memory(err);
    pthread_mutex_init(&queue->lock, NULL);
    usp_cond_init(&queue->room);
    usp_cond_init(&queue->ready);
    queue->capacity = capacity;
    queue->end = UINT64_MAX;
    queue->discard = discard;
    *out = queue;
    return USP_OK;
}

void usp_block_queue_free(usp_block_queue *queue)
{
    if (!queue)
        return;
    for (size_t i = 0; i < queue->capacity; i++)
        if (queue->slots[i] && queue->discard)
            queue->discard(queue->slots[i]);
    pthread_cond_destroy(&queue->room);
    pthread_cond_destroy(&queue->ready);
    pthread_mutex_destroy(&queue->lock);
    free(queue);
}

usp_status usp_block_queue_reserve(usp_block_queue *queue, int64_t timeout_ms, uint64_t *number,
                                   usp_error *err)
{
    usp_deadline deadline = { .timeout_ms = timeout_ms };
    usp_status st = USP_OK;
    pthread_mutex_lock(&queue->lock);
    while (st == USP_OK && !queue->closed && queue->reserved - queue->taken == queue->capacity)
        if (!usp_cond_wait(&queue->room, &queue->lock, &deadline))
            st = usp_fail(err, USP_ETIMEOUT, "block queue: timed out waiting for room");
    if (st == USP_OK && queue->closed)
        st = usp_fail(err, USP_ECANCELLED, "block queue: closed");
    if (st == USP_OK)
        *number = queue->reserved++;
    pthread_mutex_unlock(&queue->lock);
    return st;
}

usp_status usp_block_queue_put(usp_block_queue *queue, uint64_t number, void *item, usp_error *err)
{
    pthread_mutex_lock(&queue->lock);
    void **slot = &queue->slots[number % queue->capacity];
    bool valid = item && number >= queue->taken && number < queue->reserved && !*slot;
    bool awaited = valid && number == queue->taken;
    if (valid)
        *slot = item;
    pthread_mutex_unlock(&queue->lock);
    if (awaited)
        pthread_cond_signal(&queue->ready);
    if (!valid)
        return usp_fail(err, USP_EINVAL, "block queue: number %" PRIu64 " %s", number,
                        item ? "is not reserved, or is already filled" : "was given no item");
    return USP_OK;
}

usp_status usp_block_queue_take(usp_block_queue *queue, int64_t timeout_ms, void **item,
                                usp_error *err)
{
    usp_deadline deadline = { .timeout_ms = timeout_ms };
    usp_status st = USP_OK;
    *item = NULL;
    pthread_mutex_lock(&queue->lock);
    void **slot = &queue->slots[queue->taken % queue->capacity];
    while (st == USP_OK && queue->taken < queue->end && !*slot)
        if (!usp_cond_wait(&queue->ready, &queue->lock, &deadline))
            st = usp_fail(err, USP_ETIMEOUT, "timed out waiting for input");
    if (st == USP_OK && queue->taken >= queue->end)
        st = usp_repeat(err, &queue->outcome);
    if (st == USP_OK) {
        *item = *slot;
        *slot = NULL;
        queue->taken++;
    }
    pthread_mutex_unlock(&queue->lock);
    if (st == USP_OK)
        pthread_cond_signal(&queue->room);
    return st;
}

/* The earliest end wins. At the same number an error beats a clean end, and the first one stays. */
static void end_at(usp_block_queue *queue, uint64_t number, const usp_error *cause)
{
    static const usp_error cancelled = { USP_ECANCELLED, "cancelled" };
    pthread_mutex_lock(&queue->lock);
    number = number < queue->taken ? queue->taken : number;
    number = number > queue->reserved ? queue->reserved : number;
    if (number < queue->end || (number == queue->end && queue->outcome.status == USP_END)) {
        queue->end = number;
        queue->outcome = cause && cause->status != USP_OK ? *cause : cancelled;
    }
    queue->closed = true;
    pthread_cond_broadcast(&queue->room);
    pthread_cond_broadcast(&queue->ready);
    pthread_mutex_unlock(&queue->lock);
}

void usp_block_queue_fail(usp_block_queue *queue, uint64_t number, const usp_error *cause)
{
    end_at(queue, number, cause);
}

void usp_block_queue_close(usp_block_queue *queue)
{
    static const usp_error end = { USP_END, "end of input" };
    end_at(queue, UINT64_MAX, &end);
}

void usp_block_queue_cancel(usp_block_queue *queue, const usp_error *cause)
{
    end_at(queue, 0, cause && cause->status != USP_END ? cause : NULL);
}
