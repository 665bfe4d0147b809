/* Threads that repeat enqueue ops. They reach the queues only through the session, which may close
 * and free them at any moment. */
#include <unspool/runner.h>

#include "ops/input.h"
#include "src/graph/plan.h"
#include "src/graph/session.h"

typedef struct runner {
    usp_coordinator *coordinator;
    usp_session *session;
    const usp_node *target;
    atomic_size_t unfinished; /* threads that have not reached USP_END */
    size_t used_count;
    const usp_node *used[]; /* the queues and readers that a stop cancels */
} runner;

typedef struct job {
    runner *runner;
    usp_value *enqueue;
} job;

static void close_queue(const usp_node *node, void *state, void *context)
{
    (void)node;
    (void)context;
    usp_queue_close(state);
}

static void note_if_closed(const usp_node *node, void *state, void *closed)
{
    (void)node;
    *(bool *)closed = usp_queue_is_closed(state);
}

static void cancel_state(const usp_node *node, void *state, void *cause)
{
    node->op->cancel(state, cause);
}

static void on_stop(void *context, const usp_error *cause)
{
    const runner *r = context;
    for (size_t i = 0; i < r->used_count; i++)
        usp_session_visit(r->session, r->used[i], cancel_state, (void *)cause, NULL);
}

static usp_status step(void *context, usp_error *err)
{
    const job *j = context;
    runner *r = j->runner;
    usp_run run = { .targets = { &j->enqueue, 1 } };
    usp_status st = usp_session_run(r->session, &run, USP_FOREVER, NULL, err);

    bool unwanted = false; /* to close the queue is to ask for no more, which is not a failure */
    if (st == USP_ECANCELLED)
        usp_session_visit(r->session, r->target, note_if_closed, &unwanted, NULL);
    if (unwanted)
        return USP_END;

    /* After a stop the cancel is on its way, and a close before it would hide the cause. */
    if (st == USP_END && atomic_fetch_sub(&r->unfinished, 1) == 1 &&
        !usp_coordinator_should_stop(r->coordinator))
        usp_session_visit(r->session, r->target, close_queue, NULL, NULL);
    return st;
}

static usp_status check_enqueues(usp_graph *graph, usp_list enqueues, usp_error *err)
{
    for (size_t i = 0; i < enqueues.count; i++) {
        if (!enqueues.items[i]) {
            usp_status st = usp_graph_check(graph, err);
            return st != USP_OK ? st : usp_fail(err, USP_EINVAL, "runner: op %zu is NULL", i);
        }
        const usp_node *node = enqueues.items[i]->node, *first = enqueues.items[0]->node;
        if (node->graph != graph)
            return usp_fail(err, USP_EINVAL, "runner: '%s' belongs to another graph", node->name);
        if (!usp_is_enqueue(node))
            return usp_fail(err, USP_EINVAL, "runner: '%s' is not an enqueue", node->name);
        if (node->owner != first->owner)
            return usp_fail(err, USP_EINVAL, "runner: the ops fill both '%s' and '%s'",
                            first->owner->name, node->owner->name);
    }
    return USP_OK;
}

/* Makes a runner that knows each queue and reader which the plan's nodes use. A reader's own owner
 * is its queue of names. Cancelling one twice does no harm. */
static usp_status new_runner(usp_coordinator *c, usp_session *session, const usp_plan *plan,
                             runner **out, usp_error *err)
{
    size_t count = 0;
    for (size_t s = 0; s < plan->step_count; s++)
        count += plan->nodes[s]->owner->op->cancel ? 2 : 0;
    runner *r = usp_coordinator_allocate(c, sizeof *r + count * sizeof(usp_node *));
    if (!r)
        return usp_no_memory(err);
    r->coordinator = c;
    r->session = session;
    for (size_t s = 0; s < plan->step_count; s++) {
        const usp_node *owner = plan->nodes[s]->owner;
        if (owner->op->cancel) {
            r->used[r->used_count++] = owner;
            r->used[r->used_count++] = owner->owner;
        }
    }
    *out = r;

    /* Opened now, so that a stop needs no memory. */
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < r->used_count; i++)
        st = usp_session_visit(session, r->used[i], NULL, NULL, err);
    return st;
}

static usp_status start_threads(runner *r, usp_list enqueues, size_t threads, usp_error *err)
{
    job *jobs = usp_coordinator_allocate(r->coordinator, enqueues.count * sizeof *jobs);
    if (!jobs)
        return usp_no_memory(err);
    r->target = enqueues.items[0]->node->owner;
    atomic_init(&r->unfinished, enqueues.count * threads);
    usp_status st = usp_coordinator_on_stop(r->coordinator, on_stop, r, err);
    for (size_t i = 0; i < enqueues.count; i++) {
        jobs[i] = (job){ r, enqueues.items[i] };
        for (size_t t = 0; st == USP_OK && t < threads; t++)
            st = usp_coordinator_start(r->coordinator, step, &jobs[i], err);
    }
    return st;
}

usp_status usp_runner_repeat_enqueues(usp_coordinator *c, usp_session *session, usp_list enqueues,
                                      size_t threads, usp_error *err)
{
    if (!c || !session || !enqueues.items || !enqueues.count)
        return usp_fail(err, USP_EINVAL, "runner: needs a coordinator, a session and an enqueue");
    if (threads < 1 || threads > USP_RUNNER_MAX_THREADS / enqueues.count)
        return usp_fail(err, USP_EINVAL,
                        "runner: %zu threads for each of %zu op(s) is not 1 to %d in all", threads,
                        enqueues.count, USP_RUNNER_MAX_THREADS);
    usp_graph *graph = usp_session_graph(session);
    usp_status st = check_enqueues(graph, enqueues, err);
    if (st != USP_OK)
        return st;

    usp_error cause = { 0 };
    usp_plan *plan = NULL;
    runner *r = NULL;
    st = usp_plan_new(graph, &(usp_run){ .targets = enqueues }, &(usp_optimiser){ 0 }, &plan,
                      &cause);
    if (st == USP_OK)
        st = new_runner(c, session, plan, &r, &cause);
    usp_plan_free(plan);
    if (st == USP_OK)
        st = start_threads(r, enqueues, threads, &cause);
    if (st == USP_OK)
        return USP_OK;

    /* With a thread missing, nothing would ever close the queue. */
    if (st == USP_ENOMEM) {
        usp_coordinator_request_stop(c, &cause);
        usp_session_visit(session, enqueues.items[0]->node->owner, cancel_state, &cause, NULL);
    }
    usp_repeat(err, &cause);
    return st;
}
