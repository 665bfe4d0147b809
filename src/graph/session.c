/* The Session: checks a request, lends it a frame and a workspace, and keeps the nodes' state. */
#include "src/graph/session.h"

#include <search.h>
#include <stdlib.h>

#include "src/core/error.h"
#include "src/core/tensor.h"
#include "src/graph/plan.h"
#include "src/graph/pool.h"

typedef struct worker {
    struct worker *next;
    usp_frame *frame;
} worker;

typedef struct plan_entry {
    usp_run key; /* first, so that a usp_run finds its entry; the arrays follow the entry */
    usp_plan *plan;
    worker *idle; /* as many as have ever run this plan at once */
} plan_entry;

struct usp_session {
    usp_graph *graph;
    usp_pool *pool;
    atomic_bool closed;
    _Atomic int64_t timeout_ms;
    pthread_mutex_t lock; /* guards the rest; taken before the graph's, and not held in a run */
    pthread_cond_t drained;
    size_t running;
    usp_optimiser optimiser;
    void *plans;   /* a tsearch tree of plan_entry */
    void **states; /* by node id */
    size_t state_count;
    /* The idle ones. Plans of one size class share them, so a step that fetches one more value
     * needs no more memory, and a small run that waits holds no large buffers. */
    usp_workspace *workspaces[USP_SIZE_CLASSES];
};

usp_status usp_session_new(usp_graph *graph, usp_session **out, usp_error *err)
{
    *out = NULL;
    usp_status st = usp_graph_check(graph, err);
    if (st != USP_OK)
        return st;
    usp_session *session = calloc(1, sizeof *session);
    if (!session)
        return usp_no_memory(err);
    st = usp_pool_new(0, &session->pool, err);
    if (st != USP_OK) {
        free(session);
        return st;
    }
    session->graph = graph;
    session->optimiser.which = USP_ALL_OPTIMIZATIONS;
    atomic_init(&session->closed, false);
    atomic_init(&session->timeout_ms, USP_FOREVER);
    pthread_mutex_init(&session->lock, NULL);
    usp_cond_init(&session->drained);
    *out = session;
    return USP_OK;
}

usp_status usp_session_set_threads(usp_session *session, int threads, usp_error *err)
{
    if (threads < 0 || threads > USP_MAX_THREADS)
        return usp_fail(err, USP_EINVAL, "a session takes 0 to %d threads, not %d", USP_MAX_THREADS,
                        threads);
    usp_status st = USP_OK;
    pthread_mutex_lock(&session->lock);
    if (session->running)
        st = usp_fail(err, USP_ESTATE, "the thread count cannot change during a run");
    else
        usp_pool_resize(session->pool, threads);
    pthread_mutex_unlock(&session->lock);
    return st;
}

static void free_entry(void *pointer)
{
    plan_entry *entry = pointer;
    while (entry->idle) {
        worker *w = entry->idle;
        entry->idle = w->next;
        usp_frame_free(w->frame);
        free(w);
    }
    usp_plan_free(entry->plan);
    free(entry);
}

usp_status usp_session_set_optimizations(usp_session *session, unsigned which, usp_error *err)
{
    if (which & ~(unsigned)USP_ALL_OPTIMIZATIONS)
        return usp_fail(err, USP_EINVAL, "%u is not a set of optimisations", which);
    usp_status st = USP_OK;
    pthread_mutex_lock(&session->lock);
    if (session->running) {
        st = usp_fail(err, USP_ESTATE, "the optimisations cannot change during a run");
    } else {
        tdestroy(session->plans, free_entry);
        session->plans = NULL;
        session->optimiser = (usp_optimiser){ .which = which };
    }
    pthread_mutex_unlock(&session->lock);
    return st;
}

usp_optimised usp_session_optimised(usp_session *session)
{
    pthread_mutex_lock(&session->lock);
    usp_optimised counts = session->optimiser.counts;
    pthread_mutex_unlock(&session->lock);
    return counts;
}

static void free_workspaces(usp_workspace **stack)
{
    while (*stack) {
        usp_workspace *w = *stack;
        *stack = w->next;
        for (size_t i = 0; i < w->buffer_count; i++)
            usp_tensor_free(&w->buffers[i]);
        usp_tensor_free(&w->scratch);
        usp_arena_clear(&w->arena);
        free(w->buffers);
        free(w);
    }
}

/* Wakes the runs that wait on a queue or a reader. */
static void cancel_states(usp_session *session)
{
    pthread_mutex_lock(&session->graph->lock);
    for (size_t id = 0; id < session->state_count; id++)
        if (session->states[id] && session->graph->nodes[id]->op->cancel)
            session->graph->nodes[id]->op->cancel(session->states[id], NULL);
    pthread_mutex_unlock(&session->graph->lock);
}

void usp_session_close(usp_session *session)
{
    if (!session)
        return;
    pthread_mutex_lock(&session->lock);
    session->closed = true;
    cancel_states(session);
    while (session->running)
        pthread_cond_wait(&session->drained, &session->lock);

    usp_pool_resize(session->pool, 1);
    tdestroy(session->plans, free_entry);
    for (size_t i = 0; i < USP_SIZE_CLASSES; i++)
        free_workspaces(&session->workspaces[i]);
    pthread_mutex_lock(&session->graph->lock);
    for (size_t id = 0; id < session->state_count; id++)
        if (session->states[id])
            session->graph->nodes[id]->op->close(session->states[id]);
    pthread_mutex_unlock(&session->graph->lock);
    free(session->states);
    session->plans = NULL;
    session->states = NULL;
    session->state_count = 0;
    pthread_mutex_unlock(&session->lock);
}

void usp_session_free(usp_session *session)
{
    if (!session)
        return;
    usp_session_close(session);
    usp_pool_free(session->pool);
    pthread_cond_destroy(&session->drained);
    pthread_mutex_destroy(&session->lock);
    free(session);
}

static usp_status check_value(usp_graph *graph, const char *role, size_t i, const usp_value *value,
                              bool tensor, usp_error *err)
{
    if (!value) {
        usp_status st = usp_graph_check(graph, err);
        return st != USP_OK ? st : usp_fail(err, USP_EINVAL, "%s %zu is NULL", role, i);
    }
    if (value->node->graph != graph)
        return usp_fail(err, USP_EINVAL, "%s '%s' belongs to another graph", role,
                        value->node->name);
    if (value->node->region)
        return usp_fail(err, USP_EINVAL, "%s '%s' is inside a loop or a branch", role,
                        value->node->name);
    if (tensor && !usp_is_tensor(value))
        return usp_fail(err, USP_EINVAL, "%s '%s' is not a tensor; it can only be a target", role,
                        value->node->name);
    return USP_OK;
}

static usp_status check_feed(usp_graph *graph, size_t i, const usp_feed *feed, usp_error *err)
{
    usp_status st = check_value(graph, "feed", i, feed->value, true, err);
    if (st != USP_OK)
        return st;
    const usp_node *node = feed->value->node;
    st = usp_tensor_check("feed", feed->tensor, err);
    if (st == USP_OK && !usp_types_fit(feed->tensor, &feed->value->type))
        st = usp_fail(err, USP_EINVAL, "fed %s, but it is %s", usp_tensor_text(feed->tensor).text,
                      usp_tensor_text(&feed->value->type).text);
    return st == USP_OK ? st : usp_node_blame(node, st, err);
}

static usp_status check_run(usp_graph *graph, const usp_run *run, const usp_tensor *results,
                            usp_error *err)
{
    if (!run || (!run->fetches.count && !run->targets.count))
        return usp_fail(err, USP_EINVAL, "the run has no fetch and no target");
    if ((run->feed_count && !run->feeds) || (run->targets.count && !run->targets.items) ||
        (run->fetches.count && (!run->fetches.items || !results)))
        return usp_fail(err, USP_EINVAL, "the run's feeds, fetches, targets or results are NULL");

    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < run->feed_count; i++)
        st = check_feed(graph, i, &run->feeds[i], err);
    for (size_t i = 0; st == USP_OK && i < run->fetches.count; i++)
        st = check_value(graph, "fetch", i, run->fetches.items[i], true, err);
    for (size_t i = 0; st == USP_OK && i < run->targets.count; i++)
        st = check_value(graph, "target", i, run->targets.items[i], false, err);
    return st;
}

static int compare(uintptr_t a, uintptr_t b)
{
    return (a > b) - (a < b);
}

static int compare_lists(const usp_list *a, const usp_list *b)
{
    int order = compare(a->count, b->count);
    for (size_t i = 0; !order && i < a->count; i++)
        order = compare((uintptr_t)a->items[i], (uintptr_t)b->items[i]);
    return order;
}

static int compare_runs(const void *left, const void *right)
{
    const usp_run *a = left, *b = right;
    int order = compare(a->feed_count, b->feed_count);
    for (size_t i = 0; !order && i < a->feed_count; i++)
        order = compare((uintptr_t)a->feeds[i].value, (uintptr_t)b->feeds[i].value);
    if (!order)
        order = compare_lists(&a->fetches, &b->fetches);
    return order ? order : compare_lists(&a->targets, &b->targets);
}

static usp_list copy_list(usp_list list, usp_value **to)
{
    for (size_t i = 0; i < list.count; i++)
        to[i] = list.items[i];
    return (usp_list){ to, list.count };
}

static plan_entry *new_entry(const usp_run *run)
{
    size_t roots = run->fetches.count + run->targets.count;
    plan_entry *entry =
        calloc(1, sizeof *entry + run->feed_count * sizeof(usp_feed) + roots * sizeof(usp_value *));
    if (!entry)
        return NULL;
    usp_feed *feeds = (usp_feed *)(entry + 1);
    usp_value **values = (usp_value **)(feeds + run->feed_count);
    for (size_t i = 0; i < run->feed_count; i++)
        feeds[i].value = run->feeds[i].value;
    entry->key = (usp_run){ feeds, run->feed_count, copy_list(run->fetches, values),
                            copy_list(run->targets, values + run->fetches.count) };
    return entry;
}

static usp_status open_state(usp_session *session, const usp_node *owner, usp_error *err)
{
    if (owner->id >= session->state_count) {
        size_t count = 2 * owner->id + 16;
        void **states = realloc(session->states, count * sizeof *states);
        if (!states)
            return usp_no_memory(err);
        while (session->state_count < count)
            states[session->state_count++] = NULL;
        session->states = states;
    }
    if (!owner->op->open || session->states[owner->id])
        return USP_OK;
    return owner->op->open(owner, &session->states[owner->id], err);
}

static usp_status open_states(usp_session *session, const usp_plan *plan, usp_error *err)
{
    usp_status st = USP_OK;
    for (size_t s = 0; st == USP_OK && s < plan->step_count; s++) {
        const usp_node *owner = plan->nodes[s]->owner;
        st = open_state(session, owner, err);
        if (st == USP_OK)
            st = open_state(session, owner->owner, err);
        for (size_t r = 0; st == USP_OK && r < USP_MOST_REGIONS && plan->steps[s].bodies[r]; r++)
            st = open_states(session, plan->steps[s].bodies[r], err);
    }
    return st;
}

usp_status usp_session_visit(usp_session *session, const usp_node *node, usp_visitor *visit,
                             void *context, usp_error *err)
{
    pthread_mutex_lock(&session->lock);
    usp_status st = session->closed ? usp_fail(err, USP_ECANCELLED, "the session is closed")
                                    : open_state(session, node, err);
    if (st == USP_OK && visit)
        visit(node, session->states[node->id], context);
    pthread_mutex_unlock(&session->lock);
    return st;
}

usp_graph *usp_session_graph(const usp_session *session)
{
    return session->graph;
}

void usp_session_set_timeout(usp_session *session, int64_t timeout_ms)
{
    session->timeout_ms = timeout_ms;
}

static usp_status find_plan(usp_session *session, const usp_run *run, plan_entry **out,
                            usp_error *err)
{
    plan_entry *const *found = tfind(run, &session->plans, compare_runs);
    if (found) {
        *out = *found;
        return USP_OK;
    }
    plan_entry *entry = new_entry(run);
    if (!entry)
        return usp_no_memory(err);
    usp_optimiser optimiser = session->optimiser;
    usp_status st = usp_plan_new(session->graph, run, &optimiser, &entry->plan, err);
    if (st == USP_OK)
        st = open_states(session, entry->plan, err);
    if (st == USP_OK && !tsearch(entry, &session->plans, compare_runs))
        st = usp_no_memory(err);
    if (st != USP_OK) {
        free_entry(entry);
        return st;
    }
    session->optimiser = optimiser;
    *out = entry;
    return USP_OK;
}

static usp_status take_worker(usp_session *session, plan_entry *entry, worker **out, usp_error *err)
{
    if (entry->idle) {
        *out = entry->idle;
        entry->idle = entry->idle->next;
        return USP_OK;
    }
    worker *w = calloc(1, sizeof *w);
    if (!w)
        return usp_no_memory(err);
    usp_status st = usp_frame_new(entry->plan, session->states, &session->closed, session->pool,
                                  &w->frame, err);
    if (st == USP_OK)
        *out = w;
    else
        free(w);
    return st;
}

/* Sees that the first idle workspace of the plan's size class has all its buffers. */
static usp_status offer_workspace(usp_session *session, const usp_plan *plan, usp_error *err)
{
    usp_workspace **top = &session->workspaces[plan->size_class];
    if (!*top)
        *top = calloc(1, sizeof **top);
    usp_workspace *w = *top;
    if (!w)
        return usp_no_memory(err);
    if (w->buffer_count >= plan->buffer_count)
        return USP_OK;
    usp_tensor *buffers = realloc(w->buffers, plan->buffer_count * sizeof *buffers);
    if (!buffers)
        return usp_no_memory(err);
    w->buffers = buffers;
    while (w->buffer_count < plan->buffer_count)
        buffers[w->buffer_count++] = (usp_tensor){ 0 };
    return USP_OK;
}

usp_status usp_session_run(usp_session *session, const usp_run *run, int64_t timeout_ms,
                           usp_tensor *results, usp_error *err)
{
    usp_status st = check_run(session->graph, run, results, err);
    if (st != USP_OK)
        return st;

    plan_entry *entry = NULL;
    worker *w = NULL;
    usp_workspace *workspace = NULL;
    pthread_mutex_lock(&session->lock);
    st = session->closed ? usp_fail(err, USP_ECANCELLED, "the session is closed")
                         : find_plan(session, run, &entry, err);
    if (st == USP_OK)
        st = offer_workspace(session, entry->plan, err);
    if (st == USP_OK)
        st = take_worker(session, entry, &w, err);
    if (st == USP_OK) {
        workspace = session->workspaces[entry->plan->size_class];
        session->workspaces[entry->plan->size_class] = workspace->next;
        session->running++;
    }
    pthread_mutex_unlock(&session->lock);
    if (st != USP_OK)
        return st;

    if (timeout_ms == USP_SESSION_TIMEOUT)
        timeout_ms = session->timeout_ms;
    st = usp_frame_run(w->frame, workspace, run->feeds, results, timeout_ms, err);

    pthread_mutex_lock(&session->lock);
    w->next = entry->idle;
    entry->idle = w;
    workspace->next = session->workspaces[entry->plan->size_class];
    session->workspaces[entry->plan->size_class] = workspace;
    if (--session->running == 0)
        pthread_cond_broadcast(&session->drained);
    pthread_mutex_unlock(&session->lock);
    return st;
}
