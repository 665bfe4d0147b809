/* Monitors as bytes: a count, then for each its name, its progress, and its own state with that
 * state's version. */
#include "learn/monitor.h"
#include "src/core/error.h"
#include "src/core/wire.h"

static const usp_format format = { "USPMONIT", "state of monitors", 1 };

enum { FIRED = 1, POST_STEP_DUE = 2, STOP = 4, ALL_FLAGS = 7 };

typedef struct saved {
    const char *name;
    usp_monitor_progress progress;
    uint32_t version;
    usp_string state;
} saved;

static usp_status put_monitor(usp_writer *out, const usp_monitor *m, usp_error *err)
{
    if (m->open_step != USP_NO_STEP)
        return usp_fail(err, USP_ESTATE, "monitor '%s': cannot be saved before step_end", m->name);
    usp_string state = { "", 0 };
    usp_error cause;
    usp_status st =
        m->hooks.save ? m->hooks.save(m->self, &state, usp_monitor_blank(&cause)) : USP_OK;
    if (st != USP_OK)
        return usp_monitor_blame(m, st, &cause, err);

    const usp_monitor_progress *p = &m->progress;
    usp_put_text(out, m->name);
    usp_put_u64(out, (uint64_t)p->last_fired);
    usp_put_u64(out, (uint64_t)p->epoch);
    usp_put_u64(out, (uint64_t)p->step);
    usp_put_u8(out, p->fired * FIRED | p->post_step_due * POST_STEP_DUE | p->stop * STOP);
    usp_put_u32(out, m->hooks.version);
    usp_put_blob(out, state.data, state.size);
    return USP_OK;
}

usp_status usp_monitors_save(usp_monitor *const *monitors, size_t count, usp_bytes *out,
                             usp_error *err)
{
    usp_writer body = { 0 };
    *out = (usp_bytes){ 0 };
    usp_put_u64(&body, count);
    for (size_t i = 0; i < count; i++) {
        usp_status st = put_monitor(&body, monitors[i], err);
        if (st != USP_OK) {
            usp_buffer_clear(&body.buffer);
            return st;
        }
    }
    return usp_seal(&format, &body, out, err);
}

static saved get_monitor(usp_parser *in)
{
    saved s = { .name = usp_get_text(in) };
    usp_monitor_progress *p = &s.progress;
    p->last_fired = (int64_t)usp_get_at_most(in, INT64_MAX);
    p->epoch = (int64_t)usp_get_u64(in);
    p->step = (int64_t)usp_get_u64(in);
    unsigned flags = usp_get_u8(in);
    p->fired = flags & FIRED;
    p->post_step_due = flags & POST_STEP_DUE;
    p->stop = flags & STOP;
    s.version = usp_get_u32(in);
    s.state.data = (const char *)usp_get_blob(in, &s.state.size);
    in->failed |= p->epoch < -1 || p->step < (flags ? 0 : USP_NO_STEP) || flags > ALL_FLAGS;
    return s;
}

static usp_status check_fit(const usp_monitor *m, const saved *s, usp_error *err)
{
    if (m->begun)
        return usp_fail(err, USP_ESTATE, "monitor '%s': cannot be restored after begin", m->name);
    if (strcmp(s->name, m->name) != 0)
        return usp_fail(err, USP_EMISMATCH, "monitor '%s': the saved state is that of '%s'",
                        m->name, s->name);
    if (s->version > m->hooks.version)
        return usp_fail(err, USP_EDATA, "monitor '%s': saved by version %u, but this is version %u",
                        m->name, s->version, m->hooks.version);
    if (s->state.size && !m->hooks.restore)
        return usp_fail(err, USP_EMISMATCH, "monitor '%s': has no restore hook for its saved state",
                        m->name);
    return USP_OK;
}

static usp_status check_all(usp_monitor *const *monitors, size_t count, usp_parser in,
                            usp_error *err)
{
    uint64_t found = usp_get_u64(&in);
    if (!in.failed && found != count)
        return usp_fail(err, USP_EMISMATCH, "the saved state is of %llu monitors, not %zu",
                        (unsigned long long)found, count);
    for (size_t i = 0; i < count; i++) {
        saved s = get_monitor(&in);
        usp_status st = in.failed ? USP_OK : check_fit(monitors[i], &s, err);
        if (st != USP_OK)
            return st;
    }
    if (in.failed || in.left)
        return usp_fail(err, USP_EDATA, "monitors: damaged %s: its fields are wrong", format.kind);
    return USP_OK;
}

static usp_status apply(usp_monitor *m, saved s, usp_error *err)
{
    usp_error cause;
    usp_status st = m->hooks.restore
                        ? m->hooks.restore(m->self, s.state, s.version, usp_monitor_blank(&cause))
                        : USP_OK;
    if (st != USP_OK)
        return usp_monitor_blame(m, st, &cause, err);
    m->progress = s.progress;
    m->restored = true;
    return USP_OK;
}

usp_status usp_monitors_restore(usp_monitor *const *monitors, size_t count, const void *data,
                                size_t size, usp_error *err)
{
    usp_buffer body = { 0 };
    uint32_t version;
    usp_status st = usp_unseal(&format, "monitors", data, data ? size : 0, &body, &version, err);
    usp_parser in = { .at = body.data, .left = body.size };
    if (st == USP_OK)
        st = check_all(monitors, count, in, err);
    usp_get_u64(&in);
    for (size_t i = 0; st == USP_OK && i < count; i++)
        st = apply(monitors[i], get_monitor(&in), err);
    usp_buffer_clear(&body);
    return st;
}

usp_status usp_monitor_save(usp_monitor *monitor, usp_bytes *out, usp_error *err)
{
    return usp_monitors_save(&monitor, 1, out, err);
}

usp_status usp_monitor_restore(usp_monitor *monitor, const void *data, size_t size, usp_error *err)
{
    return usp_monitors_restore(&monitor, 1, data, size, err);
}
