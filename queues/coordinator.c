#include <stdatomic.h>
#include <stdlib.h>
#include <unspool/coordinator.h>

#include "src/core/error.h"
#include "src/core/sync.h"

typedef struct stop_hook {
    struct stop_hook *next;
    void (*stop)(void *context, const usp_error *cause);
    void *context;
} stop_hook;

typedef struct worker {
    struct worker *next;
    usp_coordinator *coordinator;
    usp_status (*step)(void *context, usp_error *err);
    void *context;
    pthread_t thread;
} worker;

typedef struct allocation {
    struct allocation *next;
    max_align_t data[];
} allocation;

struct usp_coordinator {
    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t idle;
    atomic_bool stopped; /* may be read without the lock */
    usp_error cause;     /* USP_OK unless the stop was a failure; constant once stopped */
    bool in_hooks;
    size_t running;
    worker *workers; /* not yet joined */
    stop_hook *hooks, **last_hook;
    allocation *allocations;
};

usp_status usp_coordinator_new(usp_coordinator **out, usp_error *err)
{
    usp_coordinator *c = calloc(1, sizeof *c);
    *out = c;
    if (!c)
        return usp_no_memory(err);
    pthread_mutex_init(&c->lock, NULL);
    usp_cond_init(&c->idle);
    atomic_init(&c->stopped, false);
    c->last_hook = &c->hooks;
    return USP_OK;
}

void usp_coordinator_free(usp_coordinator *c)
{
    if (!c)
        return;
    usp_coordinator_request_stop(c, NULL);
    usp_coordinator_join(c, USP_FOREVER, NULL);
    for (allocation *a = c->allocations, *next; a; a = next) {
        next = a->next;
        free(a);
    }
    pthread_cond_destroy(&c->idle);
    pthread_mutex_destroy(&c->lock);
    free(c);
}

void *usp_coordinator_allocate(usp_coordinator *c, size_t size)
{
    allocation *a = size < PTRDIFF_MAX / 2 ? calloc(1, sizeof *a + size) : NULL;
    if (!a)
        return NULL;
    pthread_mutex_lock(&c->lock);
    a->next = c->allocations;
    c->allocations = a;
    pthread_mutex_unlock(&c->lock);
    return a->data;
}

bool usp_coordinator_should_stop(const usp_coordinator *c)
{
    return atomic_load(&c->stopped);
}

static const usp_error *failure_of(const usp_coordinator *c)
{
    return c->cause.status == USP_OK ? NULL : &c->cause;
}

usp_status usp_coordinator_on_stop(usp_coordinator *c,
                                   void (*stop)(void *context, const usp_error *cause),
                                   void *context, usp_error *err)
{
    if (!c || !stop)
        return usp_fail(err, USP_EINVAL, "coordinator: no %s given",
                        c ? "stop callback" : "coordinator");
    stop_hook *hook = malloc(sizeof *hook);
    if (!hook)
        return usp_no_memory(err);
    *hook = (stop_hook){ .stop = stop, .context = context };

    pthread_mutex_lock(&c->lock);
    bool stopped = usp_coordinator_should_stop(c);
    if (!stopped) {
        *c->last_hook = hook;
        c->last_hook = &hook->next;
    }
    pthread_mutex_unlock(&c->lock);

    if (stopped) {
        free(hook);
        stop(context, failure_of(c));
    }
    return USP_OK;
}

void usp_coordinator_request_stop(usp_coordinator *c, const usp_error *cause)
{
    pthread_mutex_lock(&c->lock);
    if (usp_coordinator_should_stop(c)) {
        pthread_mutex_unlock(&c->lock);
        return;
    }
    if (cause && cause->status != USP_OK && cause->status != USP_END)
        c->cause = *cause;
    atomic_store(&c->stopped, true);
    stop_hook *hooks = c->hooks;
    c->hooks = NULL;
    c->in_hooks = true;
    pthread_mutex_unlock(&c->lock);

    for (stop_hook *hook = hooks, *next; hook; hook = next) {
        next = hook->next;
        hook->stop(hook->context, failure_of(c));
        free(hook);
    }

    pthread_mutex_lock(&c->lock);
    c->in_hooks = false;
    pthread_cond_broadcast(&c->idle);
    pthread_mutex_unlock(&c->lock);
}

static void *run_worker(void *argument)
{
    const worker *w = argument;
    usp_coordinator *c = w->coordinator;
    usp_error err = { 0 };
    usp_status st = USP_OK;
    while (st == USP_OK && !usp_coordinator_should_stop(c)) {
        err.message[0] = '\0';
        st = w->step(w->context, &err);
    }
    if (st != USP_OK && st != USP_END) {
        if (!err.message[0])
            usp_error_set(&err, st, "a thread failed with status %d and no message", (int)st);
        err.status = st;
        usp_coordinator_request_stop(c, &err);
    }

    pthread_mutex_lock(&c->lock);
    if (--c->running == 0)
        pthread_cond_broadcast(&c->idle);
    pthread_mutex_unlock(&c->lock);
    return NULL;
}

usp_status usp_coordinator_start(usp_coordinator *c,
                                 usp_status (*step)(void *context, usp_error *err), void *context,
                                 usp_error *err)
{
    if (!c || !step)
        return usp_fail(err, USP_EINVAL, "coordinator: no %s given", c ? "step" : "coordinator");
    worker *w = malloc(sizeof *w);
    if (!w)
        return usp_no_memory(err);

    pthread_mutex_lock(&c->lock);
    *w = (worker){ .next = c->workers, .coordinator = c, .step = step, .context = context };
    usp_status st = usp_thread_start(&w->thread, run_worker, w, err);
    if (st == USP_OK) {
        c->workers = w;
        c->running++;
    } else {
        free(w);
    }
    pthread_mutex_unlock(&c->lock);
    return st;
}

static usp_status join_locked(usp_coordinator *c, usp_deadline *deadline, usp_error *err)
{
    for (const worker *w = c->workers; w; w = w->next)
        if (pthread_equal(w->thread, pthread_self()))
            return usp_fail(err, USP_ESTATE, "coordinator: a thread cannot join itself");

    while (c->running || c->in_hooks)
        if (!usp_cond_wait(&c->idle, &c->lock, deadline))
            return usp_fail(err, USP_ETIMEOUT,
                            "coordinator: timed out with %zu thread%s running%s%s", c->running,
                            c->running == 1 ? "" : "s", failure_of(c) ? " after a failure: " : "",
                            c->cause.message);

    /* Each of these has let go of the lock for the last time. */
    for (worker *w = c->workers, *next; w; w = next) {
        next = w->next;
        pthread_join(w->thread, NULL);
        free(w);
    }
    c->workers = NULL;
    return failure_of(c) ? usp_repeat(err, &c->cause) : USP_OK;
}

usp_status usp_coordinator_join(usp_coordinator *c, int64_t timeout_ms, usp_error *err)
{
    usp_deadline deadline = { .timeout_ms = timeout_ms };
    pthread_mutex_lock(&c->lock);
    usp_status st = join_locked(c, &deadline, err);
    pthread_mutex_unlock(&c->lock);
    return st;
}
