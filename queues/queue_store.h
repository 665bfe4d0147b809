/* The stored items of a queue, and which of them leaves next. It has no lock of its own. */
#ifndef USP_QUEUES_QUEUE_STORE_H
#define USP_QUEUES_QUEUE_STORE_H

#include "queues/queue_item.h"

/* Starts as { .kind = K, .key = a random key }. */
typedef struct usp_store {
    usp_queue_kind kind;
    uint64_t key;
    usp_item **slots; /* a ring of `room` slots, a power of two; a binary heap if by priority */
    size_t room, head, count;
    uint64_t arrivals, draws;
} usp_store;

void usp_store_clear(usp_store *store);

/* Makes room for `extra` pushes, so that they cannot fail. False when out of memory. */
bool usp_store_reserve(usp_store *store, size_t extra);
void usp_store_push(usp_store *store, usp_item *item);

/* Removes the next `count` items, as a list. */
usp_item *usp_store_pop(usp_store *store, size_t count);

/* Undoes a pop, whose slots must still be free. If nothing has changed since, the same items will
 * leave in the same order. */
void usp_store_unpop(usp_store *store, usp_item *list);

#endif
