/* A monitor's insides, for the protocol, its saved state and the set. */
#ifndef USP_LEARN_MONITOR_H
#define USP_LEARN_MONITOR_H

#include <unspool/monitors.h>

/* What a checkpoint holds. Beginning a step changes none of it, so a step can be given up. */
typedef struct usp_monitor_progress {
    int64_t last_fired; /* 0 at first */
    int64_t epoch;      /* that is open, or -1 */
    int64_t step;       /* the last that ended, or USP_NO_STEP; the rest is about that step */
    bool fired;
    bool post_step_due;
    bool stop;
} usp_monitor_progress;

struct usp_monitor {
    usp_monitor_hooks hooks;
    usp_trainee trainee;
    void *self;
    usp_schedule schedule; /* a plain monitor's first_n is INT64_MAX */
    usp_monitor_progress progress;

    bool restored;
    bool begun;
    bool stepped; /* since `begin` */
    int64_t max_steps;
    int64_t open_step; /* or USP_NO_STEP */
    bool open_fires;
    size_t fetch_count;
    char name[];
};

/* Readies the error that a hook is given, as it may fail without a message. */
static inline usp_error *usp_monitor_blank(usp_error *cause)
{
    cause->message[0] = '\0';
    return cause;
}

/* Hands on what a hook returned, under the monitor's name. */
usp_status usp_monitor_blame(const usp_monitor *monitor, usp_status status, const usp_error *cause,
                             usp_error *err);

/* The schedule of a ready-made monitor. */
static inline usp_schedule usp_schedule_of(int64_t every_n, int64_t first_n)
{
    return (usp_schedule){ every_n ? every_n : 100, first_n };
}

usp_status usp_monitors_save(usp_monitor *const *monitors, size_t count, usp_bytes *out,
                             usp_error *err);
usp_status usp_monitors_restore(usp_monitor *const *monitors, size_t count, const void *data,
                                size_t size, usp_error *err);

#endif
