/* Several monitors around the runs of a Session. */
#include <stdlib.h>

#include "learn/monitor.h"
#include "src/core/buffer.h"
#include "src/core/error.h"

/* What one monitor fetches. It has its own results, so that their memory is used again whichever
 * others fire with it. */
typedef struct request {
    usp_list fetches;
    usp_tensor *outputs;
    size_t capacity;
} request;

struct usp_monitor_set {
    usp_monitor **monitors;
    request *requests;
    size_t count;
    usp_buffer fetches; /* of usp_value *: the caller's, then each monitor's */
    usp_buffer results; /* of usp_tensor, on loan for one run */
};

usp_status usp_monitor_set_new(usp_monitor *const *monitors, size_t count, usp_monitor_set **out,
                               usp_error *err)
{
    *out = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!monitors || !monitors[i])
            return usp_fail(err, USP_EINVAL, "monitor %zu is NULL", i);
        for (size_t k = 0; k < i; k++)
            if (monitors[k] == monitors[i])
                return usp_fail(err, USP_EINVAL, "monitor '%s' comes twice", monitors[i]->name);
    }
    usp_monitor_set *set = calloc(1, sizeof *set);
    if (!set)
        return usp_no_memory(err);
    set->monitors = calloc(count + 1, sizeof(usp_monitor *));
    set->requests = calloc(count + 1, sizeof *set->requests);
    if (!set->monitors || !set->requests) {
        usp_monitor_set_free(set);
        return usp_no_memory(err);
    }
    for (; set->count < count; set->count++)
        set->monitors[set->count] = monitors[set->count];
    *out = set;
    return USP_OK;
}

void usp_monitor_set_free(usp_monitor_set *set)
{
    if (!set)
        return;
    for (size_t i = 0; set->requests && i < set->count; i++) {
        for (size_t k = 0; k < set->requests[i].capacity; k++)
            usp_tensor_free(&set->requests[i].outputs[k]);
        free(set->requests[i].outputs);
    }
    usp_buffer_clear(&set->fetches);
    usp_buffer_clear(&set->results);
    free(set->requests);
    free(set->monitors);
    free(set);
}

usp_status usp_monitor_set_begin(usp_monitor_set *set, const usp_trainee *trainee,
                                 int64_t max_steps, bool *stop, usp_error *err)
{
    usp_status st = USP_OK;
    *stop = false;
    for (size_t i = 0; st == USP_OK && i < set->count; i++) {
        bool wish = false;
        st = usp_monitor_begin(set->monitors[i], trainee, max_steps, &wish, err);
        *stop |= wish;
    }
    return st;
}

usp_status usp_monitor_set_end(usp_monitor_set *set, usp_error *err)
{
    usp_status first = USP_OK;
    for (size_t i = 0; i < set->count; i++) {
        usp_status st = usp_monitor_end(set->monitors[i], first == USP_OK ? err : NULL);
        if (first == USP_OK)
            first = st;
    }
    return first;
}

usp_status usp_monitor_set_epoch_begin(usp_monitor_set *set, int64_t epoch, usp_error *err)
{
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < set->count; i++)
        st = usp_monitor_epoch_begin(set->monitors[i], epoch, err);
    return st;
}

usp_status usp_monitor_set_epoch_end(usp_monitor_set *set, int64_t epoch, usp_error *err)
{
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < set->count; i++)
        st = usp_monitor_epoch_end(set->monitors[i], epoch, err);
    return st;
}

usp_status usp_monitor_set_save(usp_monitor_set *set, usp_bytes *out, usp_error *err)
{
    return usp_monitors_save(set->monitors, set->count, out, err);
}

usp_status usp_monitor_set_restore(usp_monitor_set *set, const void *data, size_t size,
                                   usp_error *err)
{
    return usp_monitors_restore(set->monitors, set->count, data, size, err);
}

static bool make_room(request *r)
{
    size_t count = r->fetches.count;
    if (count <= r->capacity)
        return true;
    usp_tensor *outputs = calloc(count, sizeof *outputs);
    if (!outputs)
        return false;
    if (r->capacity)
        memcpy(outputs, r->outputs, r->capacity * sizeof *outputs);
    free(r->outputs);
    r->outputs = outputs;
    r->capacity = count;
    return true;
}

static bool lend(usp_monitor_set *set, usp_list fetches, const usp_tensor *results)
{
    return !fetches.count ||
           (usp_buffer_append(&set->fetches, fetches.items, fetches.count * sizeof(usp_value *)) &&
            usp_buffer_append(&set->results, results, fetches.count * sizeof *results));
}

static const usp_tensor *take_back(const usp_tensor *from, size_t count, usp_tensor *results)
{
    if (count)
        memcpy(results, from, count * sizeof *results);
    return from + count;
}

static usp_status run_with_requests(usp_monitor_set *set, usp_session *session, const usp_run *run,
                                    usp_tensor *results, int64_t timeout_ms, usp_error *err)
{
    size_t extra = 0;
    for (size_t i = 0; i < set->count; i++)
        extra += set->requests[i].fetches.count;
    bool faulty = !run || (run->fetches.count && (!run->fetches.items || !results));
    if (!extra || faulty) /* the session names the fault */
        return usp_session_run(session, run, timeout_ms, results, err);

    set->fetches.size = set->results.size = 0;
    bool ok = lend(set, run->fetches, results);
    for (request *r = set->requests; ok && r < set->requests + set->count; r++)
        ok = make_room(r) && lend(set, r->fetches, r->outputs);
    if (!ok)
        return usp_no_memory(err);

    usp_run whole = *run;
    whole.fetches = (usp_list){ (usp_value **)set->fetches.data, run->fetches.count + extra };
    usp_tensor *all = (usp_tensor *)set->results.data;
    usp_status st = usp_session_run(session, &whole, timeout_ms, all, err);
    const usp_tensor *at = take_back(all, run->fetches.count, results);
    for (request *r = set->requests; r < set->requests + set->count; r++)
        at = take_back(at, r->fetches.count, r->outputs);
    return st;
}

usp_status usp_monitored_step(usp_monitor_set *set, usp_session *session, int64_t step,
                              const usp_run *run, int64_t timeout_ms, usp_tensor *results,
                              bool *stop, usp_error *err)
{
    usp_status st = USP_OK;
    size_t opened = 0;
    bool wish = false;
    *stop = false;
    while (st == USP_OK && opened < set->count) {
        st = usp_monitor_step_begin(set->monitors[opened], step, &set->requests[opened].fetches,
                                    err);
        opened += st == USP_OK;
    }
    if (st == USP_OK)
        st = run_with_requests(set, session, run, results, timeout_ms, err);
    for (size_t i = 0; st == USP_OK && i < set->count; i++) {
        st = usp_monitor_step_end(set->monitors[i], step, set->requests[i].outputs, &wish, err);
        *stop |= wish;
    }
    for (size_t i = 0; i < opened; i++) /* gives the step up, where a failure left it open */
        set->monitors[i]->open_step = USP_NO_STEP;
    for (size_t i = 0; st == USP_OK && i < set->count; i++) {
        st = usp_monitor_post_step(set->monitors[i], step, &wish, err);
        *stop |= wish;
    }
    return st;
}
