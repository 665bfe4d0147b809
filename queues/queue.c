/* Who waits for what. Producers and consumers each stand in a line, and only the first in a line is
 * served. A producer brings its items already copied, and whichever thread makes room stores them.
 * A consumer takes nothing until all it needs is stored; the capacity gives way to allow that. */
#include <inttypes.h>
#include <stdlib.h>
#include <unspool/queue.h>

#include "queues/queue_store.h"
#include "src/core/error.h"
#include "src/core/random.h"
#include "src/core/sized.h"
#include "src/core/sync.h"

/* The most items that a producer copies ahead of the room for them. */
#define CHUNK 256

/* Lives on the stack of the call that waits. */
typedef struct waiter {
    struct waiter *next;
    pthread_cond_t wake;
    size_t wanted;    /* items to take, or still to store */
    usp_item *copied; /* a producer's next few */
    size_t hurry;     /* a producer that has fewer than this to store ignores the capacity */
} waiter;

struct usp_queue {
    usp_queue_options options; /* constant */
    char *name;
    usp_component *components;

    pthread_mutex_t lock; /* guards all below, and the waiters */
    usp_store store;
    size_t promised; /* the store has slots reserved for so many items, copied or on loan */
    waiter *producers, *consumers;
    bool closed, cancelled; /* a cancelled queue is also closed */
    usp_error cause;
};

static usp_status check_options(const usp_queue_options *o, usp_error *err)
{
    if ((unsigned)o->kind > USP_QUEUE_PRIORITY)
        return usp_fail(err, USP_EINVAL, "%s: %d is not a kind of queue", o->name, (int)o->kind);
    if (o->capacity < 0)
        return usp_fail(err, USP_EINVAL, "%s: capacity %" PRId64 " is negative; 0 is no limit",
                        o->name, o->capacity);
    if (o->min_after_dequeue < 0)
        return usp_fail(err, USP_EINVAL, "%s: min_after_dequeue %" PRId64 " is negative", o->name,
                        o->min_after_dequeue);
    if (o->min_after_dequeue && o->kind != USP_QUEUE_RANDOM_SHUFFLE)
        return usp_fail(err, USP_EINVAL, "%s: min_after_dequeue is only for a shuffle queue",
                        o->name);
    if (o->capacity && o->min_after_dequeue >= o->capacity)
        return usp_fail(err, USP_EINVAL,
                        "%s: min_after_dequeue %" PRId64 " must be less than capacity %" PRId64,
                        o->name, o->min_after_dequeue, o->capacity);
    return usp_components_check(o, err);
}

usp_status usp_queue_new(const usp_queue_options *options, usp_queue **out, usp_error *err)
{
    *out = NULL;
    usp_queue_options o = { 0 };
    usp_status st = USP_TAKE_SIZED(usp_queue_options, seed, options, &o, err);
    if (!o.name)
        o.name = "queue";
    if (st == USP_OK)
        st = check_options(&o, err);
    if (st != USP_OK)
        return st;

    usp_queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return usp_no_memory(err);
    pthread_mutex_init(&queue->lock, NULL);
    queue->name = strdup(o.name);
    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): check_options() refuses 0 */
    queue->components = calloc(o.component_count, sizeof *o.components);
    if (!queue->name || !queue->components) {
        usp_queue_free(queue);
        return usp_no_memory(err);
    }
    o.components =
        memcpy(queue->components, o.components, o.component_count * sizeof *o.components);
    o.name = queue->name;
    queue->options = o;
    queue->store = (usp_store){ .kind = o.kind, .key = usp_random_key(o.seed, 0) };
    *out = queue;
    return USP_OK;
}

void usp_queue_free(usp_queue *queue)
{
    if (!queue)
        return;
    usp_store_clear(&queue->store);
    pthread_mutex_destroy(&queue->lock);
    free(queue->components);
    free(queue->name);
    free(queue);
}

static void join_line(waiter **line, waiter *w)
{
    usp_cond_init(&w->wake);
    while (*line)
        line = &(*line)->next;
    *line = w;
}

/* advance() may already have taken `w` out. */
static void leave_line(waiter **line, waiter *w)
{
    while (*line && *line != w)
        line = &(*line)->next;
    if (*line)
        *line = w->next;
    pthread_cond_destroy(&w->wake);
}

static bool input_ended(const usp_queue *queue)
{
    return queue->cancelled || (queue->closed && !queue->producers);
}

/* What must be stored before a consumer of an open queue is served. */
static uint64_t needed_by(const usp_queue *queue, const waiter *consumer)
{
    return consumer->wanted + (uint64_t)queue->options.min_after_dequeue;
}

static bool has_room(const usp_queue *queue)
{
    size_t count = queue->store.count;
    return !queue->options.capacity || count < (uint64_t)queue->options.capacity || queue->closed ||
           (queue->consumers && count < needed_by(queue, queue->consumers));
}

static bool has_turn(const usp_queue *queue, const waiter *consumer)
{
    return consumer == queue->consumers &&
           (input_ended(queue) || queue->store.count >= needed_by(queue, consumer));
}

/* Called after every change: stores what now fits, and wakes those who can go on. */
static void advance(usp_queue *queue)
{
    while (queue->producers && !queue->cancelled) {
        waiter *p = queue->producers;
        while (p->copied && (has_room(queue) || p->wanted < p->hurry)) {
            usp_item *item = p->copied;
            p->copied = item->next;
            p->wanted--;
            queue->promised--;
            usp_store_push(&queue->store, item);
        }
        if (!p->copied)
            pthread_cond_signal(&p->wake);
        if (p->wanted)
            break;
        queue->producers = p->next;
    }
    if (queue->consumers && has_turn(queue, queue->consumers))
        pthread_cond_signal(&queue->consumers->wake);
}

static usp_status refuse_input(const usp_queue *queue, usp_error *err)
{
    return usp_fail(err, USP_ECANCELLED, "%s: cannot enqueue: it was %s", queue->name,
                    queue->cancelled ? "cancelled" : "closed");
}

/* Waits until a producer in the line has stored `list`. What did not go in is freed. */
static usp_status store_chunk(usp_queue *queue, waiter *p, usp_item *list, size_t count,
                              usp_deadline *deadline, usp_error *err)
{
    if (!usp_store_reserve(&queue->store, queue->promised + count)) {
        usp_items_free(list);
        return usp_no_memory(err);
    }
    size_t later = p->wanted - count;
    queue->promised += count;
    p->copied = list;
    advance(queue);
    while (p->copied && !queue->cancelled && usp_cond_wait(&p->wake, &queue->lock, deadline))
        continue;
    if (!p->copied)
        return USP_OK;

    queue->promised -= p->wanted - later;
    usp_items_free(p->copied);
    p->copied = NULL;
    if (queue->cancelled)
        return refuse_input(queue, err);
    return usp_fail(err, USP_ETIMEOUT, "%s: timed out waiting for room", queue->name);
}

static size_t chunk_of(size_t count)
{
    return count < CHUNK ? count : CHUNK;
}

static usp_status enqueue(usp_queue *queue, const usp_tensor *tensors, bool many, bool whole,
                          int64_t timeout_ms, int64_t *added, usp_error *err)
{
    const usp_queue_options *spec = &queue->options;
    usp_status st = usp_items_check(spec, tensors, many, err);
    if (st != USP_OK)
        return st;
    size_t total = many ? (size_t)tensors->shape[0] : 1;
    usp_item *list = NULL;
    st = usp_items_new(spec, tensors, many, 0, chunk_of(total), &list, err);
    if (st != USP_OK)
        return st;

    pthread_mutex_lock(&queue->lock);
    if (queue->closed || !total) {
        st = queue->closed ? refuse_input(queue, err) : USP_OK;
        pthread_mutex_unlock(&queue->lock);
        usp_items_free(list);
        return st;
    }

    usp_deadline deadline = { .timeout_ms = timeout_ms };
    waiter self = { .wanted = total, .hurry = whole ? total : 0 };
    join_line(&queue->producers, &self);
    while (st == USP_OK) {
        st = store_chunk(queue, &self, list, chunk_of(self.wanted), &deadline, err);
        size_t left = self.wanted;
        if (st != USP_OK || !left)
            break;
        /* This call stays first in the line, so no other items get between its own. */
        pthread_mutex_unlock(&queue->lock);
        st = usp_items_new(spec, tensors, many, total - left, chunk_of(left), &list, err);
        pthread_mutex_lock(&queue->lock);
    }
    leave_line(&queue->producers, &self);
    advance(queue);
    pthread_mutex_unlock(&queue->lock);

    if (added)
        *added = (int64_t)(total - self.wanted);
    return st;
}

usp_status usp_queue_enqueue(usp_queue *queue, const usp_tensor *item, int64_t timeout_ms,
                             usp_error *err)
{
    return enqueue(queue, item, false, false, timeout_ms, NULL, err);
}

usp_status usp_queue_enqueue_many(usp_queue *queue, const usp_tensor *items, int64_t timeout_ms,
                                  int64_t *added, usp_error *err)
{
    if (added)
        *added = 0;
    return enqueue(queue, items, true, false, timeout_ms, added, err);
}

usp_status usp_queue_enqueue_all(usp_queue *queue, const usp_tensor *items, int64_t timeout_ms,
                                 int64_t *added, usp_error *err)
{
    if (added)
        *added = 0;
    return enqueue(queue, items, true, true, timeout_ms, added, err);
}

/* Serves the consumer whose turn it is. */
static usp_status take(usp_queue *queue, usp_queue_amount how, size_t wanted, usp_tensor *out,
                       usp_queue_loan **loan, usp_error *err)
{
    size_t stored = queue->store.count;
    if (stored < (how == USP_QUEUE_MANY ? wanted : 1)) {
        if (queue->cancelled)
            return usp_repeat(err, &queue->cause);
        if (!stored)
            return usp_fail(err, USP_END, "%s: closed and empty", queue->name);
        return usp_fail(err, USP_END, "%s: closed with %zu left of the %zu items asked for",
                        queue->name, stored, wanted);
    }

    size_t count = stored < wanted ? stored : wanted;
    usp_item *list = usp_store_pop(&queue->store, count);
    usp_status st = usp_items_export(&queue->options, list, how != USP_QUEUE_ONE, out, err);
    if (st != USP_OK) {
        usp_store_unpop(&queue->store, list);
    } else if (loan) {
        *loan = (usp_queue_loan *)list;
        queue->promised += count;
    } else {
        usp_items_free(list);
    }
    return st;
}

static usp_status dequeue(usp_queue *queue, usp_queue_amount how, int64_t count, int64_t timeout_ms,
                          usp_tensor *out, usp_queue_loan **loan, usp_error *err)
{
    const usp_queue_options *spec = &queue->options;
    if (!out)
        return usp_fail(err, USP_EINVAL, "%s: no tensors given", queue->name);
    memset(out, 0, spec->component_count * sizeof *out);
    if (count < 0)
        return usp_fail(err, USP_EINVAL, "%s: cannot dequeue %" PRId64 " items", queue->name,
                        count);
    usp_status st = USP_OK;
    if (how != USP_QUEUE_ONE)
        st = usp_components_check_batch(spec, how == USP_QUEUE_MANY ? count : 1, err);
    if (st != USP_OK)
        return st;
    if (!count)
        return usp_items_export(spec, NULL, true, out, err);

    usp_deadline deadline = { .timeout_ms = timeout_ms };
    waiter self = { .wanted = (size_t)count };
    pthread_mutex_lock(&queue->lock);
    join_line(&queue->consumers, &self);
    advance(queue);
    while (!has_turn(queue, &self) && usp_cond_wait(&self.wake, &queue->lock, &deadline))
        continue;
    if (has_turn(queue, &self))
        st = take(queue, how, self.wanted, out, loan, err);
    else
        st =
            usp_fail(err, USP_ETIMEOUT, "%s: timed out with %zu stored of the %" PRIu64 " needed%s",
                     queue->name, queue->store.count, needed_by(queue, &self),
                     queue->consumers == &self ? "" : ", behind another consumer");
    leave_line(&queue->consumers, &self);
    advance(queue);
    pthread_mutex_unlock(&queue->lock);
    return st;
}

usp_status usp_queue_dequeue(usp_queue *queue, int64_t timeout_ms, usp_tensor *out, usp_error *err)
{
    return dequeue(queue, USP_QUEUE_ONE, 1, timeout_ms, out, NULL, err);
}

usp_status usp_queue_dequeue_many(usp_queue *queue, int64_t count, int64_t timeout_ms,
                                  usp_tensor *out, usp_error *err)
{
    return dequeue(queue, USP_QUEUE_MANY, count, timeout_ms, out, NULL, err);
}

usp_status usp_queue_dequeue_up_to(usp_queue *queue, int64_t count, int64_t timeout_ms,
                                   usp_tensor *out, usp_error *err)
{
    return dequeue(queue, USP_QUEUE_UP_TO, count, timeout_ms, out, NULL, err);
}

usp_status usp_queue_borrow(usp_queue *queue, usp_queue_amount amount, int64_t count,
                            int64_t timeout_ms, usp_tensor *out, usp_queue_loan **loan,
                            usp_error *err)
{
    *loan = NULL;
    return dequeue(queue, amount, amount == USP_QUEUE_ONE ? 1 : count, timeout_ms, out, loan, err);
}

void usp_queue_settle(usp_queue *queue, usp_queue_loan *loan, bool keep)
{
    usp_item *list = (usp_item *)loan;
    size_t count = 0;
    for (const usp_item *item = list; item; item = item->next)
        count++;
    pthread_mutex_lock(&queue->lock);
    queue->promised -= count;
    if (!keep) {
        usp_store_unpop(&queue->store, list);
        advance(queue);
    }
    pthread_mutex_unlock(&queue->lock);
    if (keep)
        usp_items_free(list);
}

int64_t usp_queue_size(usp_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    size_t count = queue->store.count;
    pthread_mutex_unlock(&queue->lock);
    return (int64_t)count;
}

void usp_queue_close(usp_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->closed = true;
    advance(queue);
    pthread_mutex_unlock(&queue->lock);
}

void usp_queue_cancel(usp_queue *queue, const usp_error *cause)
{
    pthread_mutex_lock(&queue->lock);
    if (!queue->cancelled) {
        if (cause && cause->status != USP_OK)
            queue->cause = *cause;
        else
            usp_error_set(&queue->cause, USP_ECANCELLED, "%s: cancelled", queue->name);
        queue->closed = queue->cancelled = true;
        for (waiter *p = queue->producers; p; p = p->next)
            pthread_cond_signal(&p->wake);
        advance(queue);
    }
    pthread_mutex_unlock(&queue->lock);
}

bool usp_queue_is_closed(usp_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    bool closed = queue->closed;
    pthread_mutex_unlock(&queue->lock);
    return closed;
}

const usp_queue_options *usp_queue_get_options(const usp_queue *queue)
{
    return &queue->options;
}
