/* The order of a monitor's calls, and which steps fire. */
#include "learn/monitor.h"

#include <inttypes.h>
#include <stdlib.h>

#include "src/core/error.h"
#include "src/core/sized.h"

#define REFUSE(status, format, ...) \
    usp_fail(err, status, "monitor '%s': " format, m->name, ##__VA_ARGS__)

/* Calls a hook, if there is one, with `self` and the error around its arguments. */
#define CALL(hook, ...)                                                                           \
    (m->hooks.hook                                                                                \
         ? usp_monitor_blame(m, m->hooks.hook(m->self, ##__VA_ARGS__, usp_monitor_blank(&cause)), \
                             &cause, err)                                                         \
         : USP_OK)

usp_status usp_monitor_blame(const usp_monitor *m, usp_status status, const usp_error *cause,
                             usp_error *err)
{
    if (status == USP_OK)
        return USP_OK;
    if (status == USP_END || status == USP_ETIMEOUT)
        status = USP_ESTATE;
    return REFUSE(status, "%s", cause->message[0] ? cause->message : "failed, and gave no cause");
}

usp_status usp_every_n_new(const usp_monitor_hooks *given, void *self, usp_schedule schedule,
                           usp_monitor **out, usp_error *err)
{
    usp_monitor *m = *out = NULL;
    usp_monitor_hooks hooks = { 0 };
    usp_status st = USP_TAKE_SIZED(usp_monitor_hooks, free, given, &hooks, err);
    if (st != USP_OK)
        return st;
    if (!hooks.name || !*hooks.name)
        st = usp_fail(err, USP_EINVAL, "a monitor needs a name");
    else if (schedule.every_n < 1)
        st = usp_fail(err, USP_EINVAL, "monitor '%s': every_n is %" PRId64 ", not at least 1",
                      hooks.name, schedule.every_n);
    else if (!hooks.save != !hooks.restore)
        st = usp_fail(err, USP_EINVAL, "monitor '%s': save and restore go together", hooks.name);
    else
        m = calloc(1, sizeof *m + strlen(hooks.name) + 1);
    *out = m;
    if (!m) {
        if (hooks.free)
            hooks.free(self);
        return st == USP_OK ? usp_no_memory(err) : st;
    }
    m->hooks = hooks;
    m->hooks.name = memcpy(m->name, hooks.name, strlen(hooks.name) + 1);
    m->self = self;
    m->schedule = schedule;
    m->progress = (usp_monitor_progress){ .epoch = -1, .step = USP_NO_STEP };
    m->max_steps = m->open_step = USP_NO_STEP;
    return USP_OK;
}

usp_status usp_monitor_new(const usp_monitor_hooks *hooks, void *self, usp_monitor **out,
                           usp_error *err)
{
    return usp_every_n_new(hooks, self, (usp_schedule){ 1, INT64_MAX }, out, err);
}

void usp_monitor_free(usp_monitor *m)
{
    if (m && m->hooks.free)
        m->hooks.free(m->self);
    free(m);
}

static bool is_due(const usp_monitor *m, int64_t step)
{
    return step <= m->schedule.first_n || step - m->progress.last_fired >= m->schedule.every_n ||
           step == m->max_steps;
}

bool usp_monitor_fires(const usp_monitor *m, int64_t step)
{
    if (step < 0)
        return false;
    if (step == m->open_step)
        return m->open_fires;
    return step == m->progress.step ? m->progress.fired : is_due(m, step);
}

static usp_status check_begun(const usp_monitor *m, const char *call, usp_error *err)
{
    return m->begun ? USP_OK : REFUSE(USP_ESTATE, "%s was called without begin", call);
}

usp_status usp_monitor_begin(usp_monitor *m, const usp_trainee *trainee, int64_t max_steps,
                             bool *stop, usp_error *err)
{
    *stop = false;
    if (m->begun)
        return REFUSE(USP_ESTATE, "begin was called twice without end");
    if (max_steps < USP_NO_STEP)
        return REFUSE(USP_EINVAL, "max_steps is %" PRId64, max_steps);
    usp_error cause;
    m->trainee = (usp_trainee){ 0 };
    usp_status st = USP_TAKE_SIZED(usp_trainee, export_to, trainee, &m->trainee, err);
    if (st == USP_OK)
        st = CALL(begin, &m->trainee, max_steps);
    if (st != USP_OK)
        return st;
    m->begun = true;
    m->stepped = false;
    m->max_steps = max_steps;
    if (!m->restored)
        return USP_OK;

    m->restored = false;
    if (m->progress.post_step_due)
        st = usp_monitor_post_step(m, m->progress.step, stop, err);
    *stop = st == USP_OK && m->progress.stop;
    return st;
}

usp_status usp_monitor_end(usp_monitor *m, usp_error *err)
{
    usp_status st = check_begun(m, "end", err);
    if (st != USP_OK)
        return st;
    usp_error cause;
    bool ignored = false;
    m->open_step = USP_NO_STEP;
    /* This leaves `last_fired` alone: a run that ends and resumes fires as one that never did. */
    if (m->progress.step != USP_NO_STEP && !m->progress.fired)
        st = CALL(post_step, m->progress.step, &ignored);
    if (st != USP_OK)
        err = NULL; /* the first error is the one reported */
    usp_status ended = CALL(end);
    m->begun = false;
    m->progress.epoch = -1;
    return st != USP_OK ? st : ended;
}

usp_status usp_monitor_epoch_begin(usp_monitor *m, int64_t epoch, usp_error *err)
{
    usp_status st = check_begun(m, "epoch_begin", err);
    if (st != USP_OK)
        return st;
    if (m->progress.epoch >= 0)
        return REFUSE(USP_ESTATE, "epoch_begin was called twice: epoch %" PRId64 " is still open",
                      m->progress.epoch);
    if (epoch < 0)
        return REFUSE(USP_EINVAL, "epoch %" PRId64 " is negative", epoch);
    usp_error cause;
    st = CALL(epoch_begin, epoch);
    if (st == USP_OK)
        m->progress.epoch = epoch;
    return st;
}

static usp_status check_open(const usp_monitor *m, const char *call, const char *unit,
                             int64_t given, int64_t open, usp_error *err)
{
    usp_status st = check_begun(m, call, err);
    if (st != USP_OK || (open >= 0 && given == open))
        return st;
    if (open < 0)
        return REFUSE(USP_ESTATE, "%s was called for %s %" PRId64 ", but none awaits it", call,
                      unit, given);
    return REFUSE(USP_ESTATE, "%s was called for %s %" PRId64 ", but %s %" PRId64 " awaits it",
                  call, unit, given, unit, open);
}

usp_status usp_monitor_epoch_end(usp_monitor *m, int64_t epoch, usp_error *err)
{
    usp_status st = check_open(m, "epoch_end", "epoch", epoch, m->progress.epoch, err);
    if (st != USP_OK)
        return st;
    usp_error cause;
    m->progress.epoch = -1;
    return CALL(epoch_end, epoch);
}

usp_status usp_monitor_step_begin(usp_monitor *m, int64_t step, usp_list *fetches, usp_error *err)
{
    *fetches = (usp_list){ 0 };
    usp_status st = check_begun(m, "step_begin", err);
    if (st != USP_OK)
        return st;
    if (m->open_step != USP_NO_STEP)
        return REFUSE(USP_ESTATE, "step_begin was called twice: step %" PRId64 " is still open",
                      m->open_step);
    if (step < 0)
        return REFUSE(USP_EINVAL, "step %" PRId64 " is negative", step);
    if (m->max_steps != USP_NO_STEP && step > m->max_steps)
        return REFUSE(USP_EINVAL, "step %" PRId64 " is above max_steps, %" PRId64, step,
                      m->max_steps);

    usp_error cause;
    usp_list wanted = { 0 };
    if (!m->stepped)
        st = CALL(first_step, step);
    if (st != USP_OK)
        return st;
    m->stepped = true;
    m->open_step = step;
    m->open_fires = is_due(m, step);
    if (m->open_fires)
        st = CALL(step_begin, step, &wanted);
    if (st == USP_OK && wanted.count && !wanted.items)
        st = REFUSE(USP_EINVAL, "its fetches are NULL");
    if (st != USP_OK) {
        m->open_step = USP_NO_STEP;
        return st;
    }
    m->fetch_count = wanted.count;
    *fetches = wanted;
    return USP_OK;
}

usp_status usp_monitor_step_end(usp_monitor *m, int64_t step, const usp_tensor *outputs, bool *stop,
                                usp_error *err)
{
    *stop = false;
    usp_status st = check_open(m, "step_end", "step", step, m->open_step, err);
    if (st != USP_OK)
        return st;
    if (m->fetch_count && !outputs)
        return REFUSE(USP_EINVAL, "step_end was given no outputs for its fetches");
    usp_error cause;
    bool wish = false;
    if (m->open_fires)
        st = CALL(step_end, step, outputs, &wish);
    m->open_step = USP_NO_STEP;
    if (st != USP_OK)
        return st;
    m->progress.step = step;
    m->progress.fired = m->open_fires;
    m->progress.post_step_due = true;
    *stop = m->progress.stop = wish;
    return USP_OK;
}

usp_status usp_monitor_post_step(usp_monitor *m, int64_t step, bool *stop, usp_error *err)
{
    *stop = false;
    bool due = m->progress.post_step_due && m->open_step == USP_NO_STEP;
    usp_status st =
        check_open(m, "post_step", "step", step, due ? m->progress.step : USP_NO_STEP, err);
    if (st != USP_OK)
        return st;

    /* Before the hook, so that a checkpoint which it writes does not owe this call again. */
    usp_monitor_progress before = m->progress;
    m->progress.post_step_due = false;
    if (!m->progress.fired)
        return USP_OK;
    m->progress.last_fired = step;
    usp_error cause;
    bool wish = false;
    st = CALL(post_step, step, &wish);
    if (st != USP_OK) {
        m->progress = before;
        return st;
    }
    m->progress.stop |= wish;
    *stop = wish;
    return USP_OK;
}
