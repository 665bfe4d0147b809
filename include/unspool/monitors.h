/* Monitors watch a training loop: they fetch extra tensors, report, and may ask it to stop. Link
 * with libunspool-graph. docs/monitors.md is the guide.
 *
 * Threads: one at a time for a monitor or a set. Callbacks run on the caller's thread. */
#ifndef UNSPOOL_MONITORS_H
#define UNSPOOL_MONITORS_H

#include <unspool/summary.h>

typedef struct usp_monitor usp_monitor;
typedef struct usp_monitor_set usp_monitor_set;

#define USP_NO_STEP INT64_C(-1)

/* ---- The model being trained ---- */

typedef struct usp_metric {
    const char *name;
    double value;
} usp_metric;

typedef struct usp_metrics {
    const usp_metric *items;
    size_t count;
} usp_metrics;

/* The value of the metric with this name, or NaN if there is none. */
USP_API double usp_metric_value(usp_metrics metrics, const char *name);

/* Any part may be NULL: a monitor that needs it then refuses to begin. What it points at must last
 * until the monitors have ended. */
typedef struct usp_trainee {
    size_t size;
    const char *model_dir;
    void *context;

    /* The latest checkpoint's step. It is USP_NO_STEP on entry, which means that there is none. */
    usp_status (*latest_checkpoint)(void *context, int64_t *step, usp_error *err);
    /* Evaluates that checkpoint on `data`. The metrics stay yours, and last until the next call. */
    usp_status (*evaluate)(void *context, int64_t checkpoint, void *data, usp_metrics *out,
                           usp_error *err);
    /* Writes that checkpoint into an empty folder, which is renamed afterwards. */
    usp_status (*export_to)(void *context, int64_t checkpoint, const char *folder, usp_error *err);
} usp_trainee;

/* ---- Your own monitor ---- */

/* All but the name may be NULL. A hook's error reaches the caller with the name in front; USP_END
 * and USP_ETIMEOUT become USP_ESTATE, so that a loop does not take them for its input's. */
typedef struct usp_monitor_hooks {
    size_t size;
    const char *name;

    usp_status (*begin)(void *self, const usp_trainee *trainee, int64_t max_steps, usp_error *err);
    /* Before the first step after `begin`, whether or not it fires. */
    usp_status (*first_step)(void *self, int64_t step, usp_error *err);
    usp_status (*end)(void *self, usp_error *err);
    usp_status (*epoch_begin)(void *self, int64_t epoch, usp_error *err);
    usp_status (*epoch_end)(void *self, int64_t epoch, usp_error *err);

    /* `fetches` starts empty, and its items must last until the step ends. If the run fails, there
     * is no `step_end`, and the step may begin again. */
    usp_status (*step_begin)(void *self, int64_t step, usp_list *fetches, usp_error *err);
    /* `outputs` has one tensor per fetch. `stop` starts false, here and in `post_step`. */
    usp_status (*step_end)(void *self, int64_t step, const usp_tensor *outputs, bool *stop,
                           usp_error *err);
    /* After all monitors' `step_end`: the place to write a checkpoint, or to use one. */
    usp_status (*post_step)(void *self, int64_t step, bool *stop, usp_error *err);

    /* Your state, which `save` points at and the library copies. `restore` gets it back, unaligned,
     * with the `version` that it was saved under; a later version than yours is refused for you. */
    uint32_t version;
    usp_status (*save)(void *self, usp_string *state, usp_error *err);
    usp_status (*restore)(void *self, usp_string state, uint32_t version, usp_error *err);

    void (*free)(void *self);
} usp_monitor_hooks;

/* A step fires if it is at most `first_n`, at least `every_n` after the last that fired (at first,
 * after 0), or `max_steps`. */
typedef struct usp_schedule {
    int64_t every_n; /* at least 1 */
    int64_t first_n;
} usp_schedule;

/* A plain monitor, for which every step fires, and an EveryN. Only a step that fires reaches the
 * three step hooks, but if the final one did not, `post_step` is called for it before `end`.
 * Ownership: yours until usp_monitor_free(), as is every monitor below. The hooks are copied. The
 *            monitor owns `self`: a failure here calls the `free` hook too, unless `size` is wrong.
 * Errors:    USP_EINVAL, USP_ENOMEM. */
USP_API usp_status usp_monitor_new(const usp_monitor_hooks *hooks, void *self, usp_monitor **out,
                                   usp_error *err);
USP_API usp_status usp_every_n_new(const usp_monitor_hooks *hooks, void *self,
                                   usp_schedule schedule, usp_monitor **out, usp_error *err);
USP_API void usp_monitor_free(usp_monitor *monitor);

/* Whether a step fires: the one under way, the last that ended, or the next. */
USP_API bool usp_monitor_fires(const usp_monitor *monitor, int64_t step);

/* ---- Ready-made monitors ---- */

/* In these options `every_n` 0 means 100, and what is said to be optional may be NULL.
 * Errors: USP_EINVAL, USP_ENOMEM. */

/* Passes on lines such as "Step 1: loss = 0.5, w = [1 2]", safe for a terminal, with no LF. */
typedef struct usp_print_tensor_options {
    size_t size;
    usp_list values;
    const char *const *labels; /* optional, as is each label: the default is the value's name */
    int64_t every_n;
    int64_t first_n; /* 0 means 1, and a negative number none */
    void (*print)(void *context, const char *line);
    void *context;
} usp_print_tensor_options;

USP_API usp_status usp_print_tensor_new(const usp_print_tensor_options *options, usp_monitor **out,
                                        usp_error *err);

/* Writes USP_SESSION_START at the first step, and the summary at each that fires (first_n is 1). */
typedef struct usp_summary_saver_options {
    size_t size;
    usp_value *summary;
    usp_graph *graph; /* optional: with no `summary`, all that it has now are merged */
    int64_t every_n;
    usp_event_writer *writer; /* optional; it must outlive the monitor */
    const char *output_dir;   /* optional; with neither, the model's directory is used */
} usp_summary_saver_options;

USP_API usp_status usp_summary_saver_new(const usp_summary_saver_options *options,
                                         usp_monitor **out, usp_error *err);

/* Evaluates the latest checkpoint in `post_step` (first_n is -1), unless there is none or it was
 * evaluated last time. With early stopping, results that lack the metric are USP_EINVAL. */
typedef struct usp_validation_monitor_options {
    size_t size;
    void *data; /* for the trainee's `evaluate` */
    int64_t every_n;
    bool early_stopping;
    int64_t early_stopping_rounds; /* steps, not evaluations, since the best value */
    const char *metric;            /* optional: "loss" */
    bool maximize;
} usp_validation_monitor_options;

USP_API usp_status usp_validation_monitor_new(const usp_validation_monitor_options *options,
                                              usp_monitor **out, usp_error *err);

typedef struct usp_validation_result {
    int64_t best_step; /* USP_NO_STEP, with a value of NaN, until one is tracked */
    double best_value;
    bool early_stopped;
} usp_validation_result;

/* NULL for a monitor of another kind. It lasts as long as the monitor. */
USP_API const usp_validation_result *usp_validation_result_of(const usp_monitor *monitor);

/* Exports the latest checkpoint in `post_step` (first_n is 1) and in `end`, unless there is none or
 * its folder, such as "00000005", exists. Then removes the lowest of the other such folders. */
typedef struct usp_export_monitor_options {
    size_t size;
    int64_t every_n;
    const char *export_dir; /* optional: "export" in the model's directory */
    size_t exports_to_keep; /* 0 means 5, and SIZE_MAX all */
} usp_export_monitor_options;

USP_API usp_status usp_export_monitor_new(const usp_export_monitor_options *options,
                                          usp_monitor **out, usp_error *err);

/* ---- The protocol, for a loop that drives one monitor itself ---- */

/* `trainee` may be NULL, and `max_steps` USP_NO_STEP. After a restore, `begin` makes the
 * `post_step` call that was still due, and `stop` says whether the saved step asked to stop.
 * Errors: USP_ESTATE for `begin` twice, any other call without it, a step or epoch that begins
 *         while one is open, or the end of one that is not; USP_EINVAL for a negative step or
 *         epoch, or a step above `max_steps`; those of the hooks. */
USP_API usp_status usp_monitor_begin(usp_monitor *monitor, const usp_trainee *trainee,
                                     int64_t max_steps, bool *stop, usp_error *err);
USP_API usp_status usp_monitor_end(usp_monitor *monitor, usp_error *err);
USP_API usp_status usp_monitor_epoch_begin(usp_monitor *monitor, int64_t epoch, usp_error *err);
USP_API usp_status usp_monitor_epoch_end(usp_monitor *monitor, int64_t epoch, usp_error *err);
USP_API usp_status usp_monitor_step_begin(usp_monitor *monitor, int64_t step, usp_list *fetches,
                                          usp_error *err);
USP_API usp_status usp_monitor_step_end(usp_monitor *monitor, int64_t step,
                                        const usp_tensor *outputs, bool *stop, usp_error *err);
USP_API usp_status usp_monitor_post_step(usp_monitor *monitor, int64_t step, bool *stop,
                                         usp_error *err);

/* Save between steps or from a `post_step` hook, whose own call then counts as made. Restore before
 * `begin`, into a monitor of the same name.
 * Ownership: `out` is yours until usp_bytes_free().
 * Errors:    USP_ESTATE at any other time; USP_EDATA for damaged bytes or a later version;
 *            USP_EMISMATCH for another monitor's; USP_ENOMEM; those of the hooks. */
USP_API usp_status usp_monitor_save(usp_monitor *monitor, usp_bytes *out, usp_error *err);
USP_API usp_status usp_monitor_restore(usp_monitor *monitor, const void *data, size_t size,
                                       usp_error *err);

/* ---- Monitored steps on a Session ---- */

/* Ownership: yours until usp_monitor_set_free(). The monitors stay yours, and must outlive it.
 * Errors:    USP_EINVAL for a monitor that is NULL or comes twice; USP_ENOMEM. */
USP_API usp_status usp_monitor_set_new(usp_monitor *const *monitors, size_t count,
                                       usp_monitor_set **out, usp_error *err);
USP_API void usp_monitor_set_free(usp_monitor_set *set);

/* As for one monitor, on each in order until one fails; but every monitor that has begun is ended.
 * A restore needs the same names in the same order, and changes nothing unless it has them. */
USP_API usp_status usp_monitor_set_begin(usp_monitor_set *set, const usp_trainee *trainee,
                                         int64_t max_steps, bool *stop, usp_error *err);
USP_API usp_status usp_monitor_set_end(usp_monitor_set *set, usp_error *err);
USP_API usp_status usp_monitor_set_epoch_begin(usp_monitor_set *set, int64_t epoch, usp_error *err);
USP_API usp_status usp_monitor_set_epoch_end(usp_monitor_set *set, int64_t epoch, usp_error *err);
USP_API usp_status usp_monitor_set_save(usp_monitor_set *set, usp_bytes *out, usp_error *err);
USP_API usp_status usp_monitor_set_restore(usp_monitor_set *set, const void *data, size_t size,
                                           usp_error *err);

/* usp_session_run() with the monitors' fetches added, then `step_end` on all and `post_step` on
 * all, even once one has asked to stop. A step on which none fires allocates no more than the run.
 * Errors: those of the run, after which the step may be repeated; those of the monitors, of which
 *         the first ends the step, so that no checkpoint follows a failed check. */
USP_API usp_status usp_monitored_step(usp_monitor_set *set, usp_session *session, int64_t step,
                                      const usp_run *run, int64_t timeout_ms, usp_tensor *results,
                                      bool *stop, usp_error *err);

#endif
