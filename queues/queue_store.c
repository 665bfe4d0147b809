#include "queues/queue_store.h"

#include <stdlib.h>

#include "src/core/random.h"

#define LEAST_ROOM 16

static usp_item **slot(const usp_store *store, size_t index)
{
    return &store->slots[(store->head + index) & (store->room - 1)];
}

static void swap(const usp_store *store, size_t a, size_t b)
{
    usp_item *item = *slot(store, a);
    *slot(store, a) = *slot(store, b);
    *slot(store, b) = item;
}

void usp_store_clear(usp_store *store)
{
    for (size_t i = 0; i < store->count; i++)
        free(*slot(store, i));
    free((void *)store->slots);
    *store = (usp_store){ 0 };
}

bool usp_store_reserve(usp_store *store, size_t extra)
{
    if (store->count + extra <= store->room)
        return true;
    size_t room = LEAST_ROOM;
    while (room < store->count + extra)
        room *= 2;
    usp_item **slots = (usp_item **)calloc(room, sizeof(usp_item *));
    if (!slots)
        return false;
    for (size_t i = 0; i < store->count; i++)
        slots[i] = *slot(store, i);
    free((void *)store->slots);
    store->slots = slots;
    store->room = room;
    store->head = 0;
    return true;
}

static bool precedes(const usp_store *store, size_t a, size_t b)
{
    const usp_item *x = *slot(store, a), *y = *slot(store, b);
    return x->priority != y->priority ? x->priority < y->priority : x->arrival < y->arrival;
}

static void sift_up(const usp_store *store, size_t at)
{
    for (; at && precedes(store, at, (at - 1) / 2); at = (at - 1) / 2)
        swap(store, at, (at - 1) / 2);
}

static void sift_down(const usp_store *store, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < store->count; at = child) {
        if (child + 1 < store->count && precedes(store, child + 1, child))
            child++;
        if (!precedes(store, child, at))
            break;
        swap(store, child, at);
    }
}

static void append(usp_store *store, usp_item *item)
{
    *slot(store, store->count++) = item;
    if (store->kind == USP_QUEUE_PRIORITY)
        sift_up(store, store->count - 1);
}

void usp_store_push(usp_store *store, usp_item *item)
{
    item->arrival = store->arrivals++;
    append(store, item);
}

/* Brings the item of a draw to the front. Doing it twice changes nothing. */
static void swap_drawn(const usp_store *store, uint64_t draw)
{
    swap(store, 0, usp_random_below(store->key, draw, store->count));
}

static usp_item *pop_one(usp_store *store)
{
    if (store->kind == USP_QUEUE_RANDOM_SHUFFLE)
        swap_drawn(store, store->draws++);
    usp_item *item = *slot(store, 0);
    store->count--;
    if (store->kind == USP_QUEUE_PRIORITY) {
        *slot(store, 0) = *slot(store, store->count);
        sift_down(store, 0);
    } else {
        store->head++;
    }
    return item;
}

usp_item *usp_store_pop(usp_store *store, size_t count)
{
    usp_item *list = NULL, **last = &list;
    for (size_t i = 0; i < count; i++) {
        *last = pop_one(store);
        last = &(*last)->next;
    }
    *last = NULL;
    return list;
}

void usp_store_unpop(usp_store *store, usp_item *list)
{
    usp_item *reversed = NULL;
    for (usp_item *next; list; list = next) {
        next = list->next;
        list->next = reversed;
        reversed = list;
    }
    for (usp_item *item = reversed; item; item = item->next) {
        if (store->kind == USP_QUEUE_PRIORITY) {
            append(store, item);
            continue;
        }
        store->head--;
        store->count++;
        *slot(store, 0) = item;
        if (store->kind == USP_QUEUE_RANDOM_SHUFFLE)
            swap_drawn(store, --store->draws);
    }
}
