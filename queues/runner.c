#include <stdatomic.h>
#include <unspool/runner.h>

#include "src/core/error.h"

typedef struct target_kind {
    void (*close)(void *target);
    void (*cancel)(void *target, const usp_error *cause);
} target_kind;

typedef struct runner runner;

typedef struct runner_thread {
    runner *runner;
    size_t number;
} runner_thread;

struct runner {
    usp_coordinator *coordinator;
    const target_kind *kind;
    void *target;
    usp_runner_step *step;
    void *context;
    atomic_size_t unfinished; /* threads that have not reached USP_END */
    runner_thread threads[];
};

static void close_queue(void *target)
{
    usp_queue_close(target);
}

static void cancel_queue(void *target, const usp_error *cause)
{
    usp_queue_cancel(target, cause);
}

static void close_saver(void *target)
{
    usp_saver_close(target);
}

static void cancel_saver(void *target, const usp_error *cause)
{
    usp_saver_cancel(target, cause);
}

static usp_status run_step(void *context, usp_error *err)
{
    const runner_thread *thread = context;
    runner *r = thread->runner;
    usp_status st = r->step(r->context, thread->number, err);

    /* A step may answer a stop with USP_END. The cancel is on its way, and a close before it would
     * show the consumer an ordinary end. */
    if (st == USP_END && atomic_fetch_sub(&r->unfinished, 1) == 1 &&
        !usp_coordinator_should_stop(r->coordinator))
        r->kind->close(r->target);
    return st;
}

static usp_status start_threads(const runner *plan, size_t threads, usp_error *err)
{
    usp_coordinator *c = plan->coordinator;
    runner *r = usp_coordinator_allocate(c, sizeof *r + threads * sizeof *r->threads);
    if (!r)
        return usp_no_memory(err);
    *r = *plan;
    atomic_init(&r->unfinished, threads);

    usp_status st = usp_coordinator_on_stop(c, r->kind->cancel, r->target, err);
    for (size_t i = 0; st == USP_OK && i < threads; i++) {
        r->threads[i] = (runner_thread){ .runner = r, .number = i };
        st = usp_coordinator_start(c, run_step, &r->threads[i], err);
    }
    return st;
}

static usp_status feed(usp_coordinator *c, const target_kind *kind, void *target, size_t threads,
                       usp_runner_step *step, void *context, usp_error *err)
{
    if (!c || !target || !step)
        return usp_fail(err, USP_EINVAL, "runner: needs a coordinator, a target and a step");
    if (threads < 1 || threads > USP_RUNNER_MAX_THREADS)
        return usp_fail(err, USP_EINVAL, "runner: %zu threads is not in 1 to %d", threads,
                        USP_RUNNER_MAX_THREADS);

    runner plan = {
        .coordinator = c, .kind = kind, .target = target, .step = step, .context = context
    };
    usp_error cause = { 0 };
    if (start_threads(&plan, threads, &cause) == USP_OK)
        return USP_OK;

    /* With a thread missing, nothing would ever close the target. */
    usp_coordinator_request_stop(c, &cause);
    kind->cancel(target, &cause);
    return usp_repeat(err, &cause);
}

usp_status usp_runner_feed_queue(usp_coordinator *c, usp_queue *target, size_t threads,
                                 usp_runner_step *step, void *context, usp_error *err)
{
    static const target_kind kind = { close_queue, cancel_queue };
    return feed(c, &kind, target, threads, step, context, err);
}

usp_status usp_runner_feed_saver(usp_coordinator *c, usp_saver *target, size_t threads,
                                 usp_runner_step *step, void *context, usp_error *err)
{
    static const target_kind kind = { close_saver, cancel_saver };
    return feed(c, &kind, target, threads, step, context, err);
}

usp_status usp_runner_watch_queue(usp_coordinator *c, usp_queue *queue, usp_error *err)
{
    if (!queue)
        return usp_fail(err, USP_EINVAL, "runner: no queue given");
    return usp_coordinator_on_stop(c, cancel_queue, queue, err);
}
