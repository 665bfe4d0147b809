/* A bounded queue that releases items by number: threads finish blocks of work in any order, and
 * the consumer gets them as 0, 1, 2, ... An item is a pointer, so nothing is copied.
 *
 * Threads: any number of producers and one consumer at a time; any thread may close. */
#ifndef USP_QUEUES_BLOCK_QUEUE_H
#define USP_QUEUES_BLOCK_QUEUE_H

#include <unspool/base.h>

typedef struct usp_block_queue usp_block_queue;

/* Ownership: yours until usp_block_queue_free(), which passes each item that was never taken to
 *            `discard` (may be NULL).
 * Errors:    USP_EINVAL for a capacity of 0; USP_ENOMEM. */
usp_status usp_block_queue_new(size_t capacity, void (*discard)(void *item), usp_block_queue **out,
                               usp_error *err);
void usp_block_queue_free(usp_block_queue *queue);

/* Waits for room and claims the next number. Reserve before doing the work, so that no more than
 * `capacity` results ever exist, and follow with one put or one fail.
 * Errors: USP_ETIMEOUT; USP_ECANCELLED once the queue is closed or has failed. */
usp_status usp_block_queue_reserve(usp_block_queue *queue, int64_t timeout_ms, uint64_t *number,
                                   usp_error *err);

/* Fills a reserved slot; never waits. The queue owns the item, not NULL, if this succeeds.
 * Errors: USP_EINVAL if the number is not reserved or is already filled. */
usp_status usp_block_queue_put(usp_block_queue *queue, uint64_t number, void *item, usp_error *err);

/* Ends the queue at a reserved number: the consumer gets the items before it, then `cause`, whose
 * status may be USP_END. Of several failures, that with the lowest number counts. */
void usp_block_queue_fail(usp_block_queue *queue, uint64_t number, const usp_error *cause);

/* Waits for the item with the next number, which becomes yours.
 * Errors: USP_ETIMEOUT; USP_END after the last item of a closed queue; the cause of a failure or
 *         of a cancel, again at each call. */
usp_status usp_block_queue_take(usp_block_queue *queue, int64_t timeout_ms, void **item,
                                usp_error *err);

/* Refuses further reservations. Those already made are still delivered. */
void usp_block_queue_close(usp_block_queue *queue);

/* Ends every wait now. The consumer gets `cause`, or USP_ECANCELLED if that is NULL. */
void usp_block_queue_cancel(usp_block_queue *queue, const usp_error *cause);

#endif
