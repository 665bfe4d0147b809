/* Bounded queues whose items are tuples of tensors. Items are copied in and out.
 *
 * Waiting producers, and waiting consumers, are each served in the order they arrived. A dequeue
 * takes nothing until it can finish, so one that times out or fails loses nothing.
 *
 * Threads: every call but usp_queue_free() may be made from any thread at any time. */
#ifndef UNSPOOL_QUEUE_H
#define UNSPOOL_QUEUE_H

#include <unspool/base.h>

typedef struct usp_queue usp_queue;

typedef enum usp_queue_kind {
    USP_QUEUE_FIFO = 0,
    USP_QUEUE_RANDOM_SHUFFLE, /* each stored item is as likely to be next */
    USP_QUEUE_PADDING_FIFO,   /* pads axes of any size with 0 or "" to the largest in the batch */
    USP_QUEUE_PRIORITY,       /* by component 0, an int64 scalar: smallest first, ties as FIFO */
} usp_queue_kind;

/* One tensor of an item. A size or the rank may be USP_ANY, but only a padding queue can batch
 * items of any size, and it needs their rank. */
typedef struct usp_component {
    usp_dtype dtype;
    int rank;
    int64_t shape[USP_MAX_RANK];
} usp_component;

typedef struct usp_queue_options {
    size_t size;
    usp_queue_kind kind;
    const char *name; /* starts every message; NULL is "queue" */
    int64_t capacity; /* enqueues wait while so many items are stored; 0 is no limit */
    const usp_component *components; /* at least one */
    size_t component_count;
    /* For a shuffle queue: dequeues leave at least so many items, fewer than `capacity`, until the
     * queue is closed. The same seed and the same order of calls give the same items. */
    int64_t min_after_dequeue;
    uint64_t seed;
} usp_queue_options;

/* Ownership: yours until usp_queue_free(). Everything in `options` is copied.
 * Errors:    USP_EINVAL names the option or component; USP_ENOMEM. */
USP_API usp_status usp_queue_new(const usp_queue_options *options, usp_queue **out, usp_error *err);
USP_API void usp_queue_free(usp_queue *queue);

/* Waits for room and adds one item: one tensor per component.
 * Errors: USP_EINVAL names the component and both shapes; USP_ETIMEOUT; USP_ECANCELLED after a
 *         close or cancel; USP_ENOMEM. A failed enqueue changes nothing. */
USP_API usp_status usp_queue_enqueue(usp_queue *queue, const usp_tensor *item, int64_t timeout_ms,
                                     usp_error *err);

/* Adds the slices along the first axis of each tensor, as room appears and with no other call's
 * items between them. `added` (may be NULL) is how many went in, and they stay even on failure.
 * Errors: as for usp_queue_enqueue(). */
USP_API usp_status usp_queue_enqueue_many(usp_queue *queue, const usp_tensor *items,
                                          int64_t timeout_ms, int64_t *added, usp_error *err);

/* The same, but once there is room for the first item the others follow past the capacity, so a
 * timeout adds none. */
USP_API usp_status usp_queue_enqueue_all(usp_queue *queue, const usp_tensor *items,
                                         int64_t timeout_ms, int64_t *added, usp_error *err);

/* Waits for one item and stores one tensor per component in `out`.
 * Ownership: each is yours until usp_tensor_free(); all are left empty on failure.
 * Errors:    USP_ETIMEOUT; USP_ENOMEM; once the queue is empty, USP_END after a close or the cause
 *            of a cancel, again at each call. */
USP_API usp_status usp_queue_dequeue(usp_queue *queue, int64_t timeout_ms, usp_tensor *out,
                                     usp_error *err);

/* Waits for `count` items and stacks them along a new first axis. While this waits, the queue may
 * grow past its capacity as far as is needed to serve it.
 * Errors: as for usp_queue_dequeue(), but the end comes once fewer than `count` items are left, and
 *         those stay in the queue; USP_EINVAL if the components cannot be stacked. */
USP_API usp_status usp_queue_dequeue_many(usp_queue *queue, int64_t count, int64_t timeout_ms,
                                          usp_tensor *out, usp_error *err);

/* The same, and it too waits for all `count` items, but after a close or cancel it gives the
 * remainder as a smaller batch. */
USP_API usp_status usp_queue_dequeue_up_to(usp_queue *queue, int64_t count, int64_t timeout_ms,
                                           usp_tensor *out, usp_error *err);

typedef enum usp_queue_amount { USP_QUEUE_ONE, USP_QUEUE_MANY, USP_QUEUE_UP_TO } usp_queue_amount;
typedef struct usp_queue_loan usp_queue_loan;

/* One of the three dequeues above, in a form that can be undone. USP_QUEUE_ONE ignores `count`.
 * Items on loan are not stored, so other consumers go on past them, and may reach the end.
 * Ownership: as above. Settle `loan`, which is NULL if no item was taken, before freeing the queue.
 * Errors:    as above. */
USP_API usp_status usp_queue_borrow(usp_queue *queue, usp_queue_amount amount, int64_t count,
                                    int64_t timeout_ms, usp_tensor *out, usp_queue_loan **loan,
                                    usp_error *err);

/* Ends a loan, which may be NULL. Unless they are kept, its items go back to the front of the
 * queue, even if that is full or closed. Never waits and cannot fail. */
USP_API void usp_queue_settle(usp_queue *queue, usp_queue_loan *loan, bool keep);

/* The items stored, including those that a waiting dequeue is going to take. */
USP_API int64_t usp_queue_size(usp_queue *queue);

/* Ends the input. Enqueues that are waiting complete, whatever the capacity. Never waits. */
USP_API void usp_queue_close(usp_queue *queue);

/* Ends every wait, even after a close. Enqueues get USP_ECANCELLED. Consumers get the stored items
 * and then the first `cause` given, or USP_ECANCELLED if that is NULL. So this looks like the end
 * of input only if you pass a cause whose status is USP_END. */
USP_API void usp_queue_cancel(usp_queue *queue, const usp_error *cause);

/* Whether the queue was closed or cancelled. */
USP_API bool usp_queue_is_closed(usp_queue *queue);

/* The options that the queue was made with. They last as long as it does. */
USP_API const usp_queue_options *usp_queue_get_options(const usp_queue *queue);

#endif
