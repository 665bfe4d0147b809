/* The training loop. The file is the truth: a fit starts from it, and a failure goes back to it. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "learn/folder.h"
#include "learn/linear.h"
#include "learn/monitor.h"
#include "src/core/error.h"
#include "src/core/sized.h"
#include "src/core/sync.h"

#define SAVE_NS INT64_C(30000000000)

typedef struct fit {
    usp_linear_classifier *c;
    const usp_linear_input *input;
    usp_linear_fit_options options;
    usp_monitor *keeper; /* checks the loss and saves, ahead of the caller's monitors */
    usp_monitor_set *set;
    usp_feeder feeder;
    int64_t saved_step, saved_ns;
    usp_error failure; /* the keeper's, without its name in front */
} fit;

usp_status usp_linear_input_result(usp_status status, const usp_error *cause, usp_error *err)
{
    if (status == USP_OK)
        return USP_OK;
    return usp_fail(err, status, "%s",
                    cause->message[0] ? cause->message : "the input failed, and gave no cause");
}

usp_status usp_linear_input_start(const usp_linear_input *input, const usp_string *position,
                                  usp_error *err)
{
    if (!input->next || !input->save != !input->restore)
        return usp_fail(err, USP_EINVAL,
                        "an input needs `next`, and both `save` and `restore` or neither");
    usp_error cause;
    usp_monitor_blank(&cause);
    usp_status st = USP_OK;
    if (position && input->restore && position->data)
        st = input->restore(input->context, *position, &cause);
    else if (position && (input->restore || position->data))
        st = usp_fail(&cause, USP_EMISMATCH,
                      "this pass began with an input that %s; a new input needs a later pass",
                      position->data ? "saves its position" : "saves no position");
    else if (input->rewind)
        st = input->rewind(input->context, &cause);
    return usp_linear_input_result(st, &cause, err);
}

usp_status usp_linear_input_next(const usp_linear_input *input, usp_linear_batch *out, bool *ended,
                                 usp_error *err)
{
    usp_error cause;
    *out = (usp_linear_batch){ 0 };
    usp_status st = input->next(input->context, out, usp_monitor_blank(&cause));
    *ended = st == USP_END;
    return *ended ? USP_OK : usp_linear_input_result(st, &cause, err);
}

static usp_status save(fit *f, usp_error *err)
{
    usp_linear_progress progress = { .step = f->c->fitted.step, .pass = f->options.pass };
    usp_bytes monitors = { 0 };
    usp_error cause;
    usp_status st =
        usp_monitors_save(f->options.monitors, f->options.monitor_count, &monitors, err);
    progress.monitors = (usp_string){ monitors.data, monitors.size };
    if (st == USP_OK && f->input->save) {
        st = f->input->save(f->input->context, &progress.position, usp_monitor_blank(&cause));
        st = usp_linear_input_result(st, &cause, err);
        if (!progress.position.size)
            progress.position.data = "";
        if (st == USP_OK && !progress.position.data)
            st = usp_fail(err, USP_EINVAL, "the input's position is NULL");
    }
    if (st == USP_OK)
        st = usp_linear_write(f->c, &progress, err);
    usp_bytes_free(&monitors);
    if (st == USP_OK) {
        f->saved_step = progress.step;
        f->saved_ns = usp_now_ns();
    }
    return st;
}

static usp_status keeper_fetch(void *self, int64_t step, usp_list *fetches, usp_error *err)
{
    (void)step, (void)err;
    *fetches = (usp_list){ &((fit *)self)->c->loss, 1 };
    return USP_OK;
}

static usp_status keeper_check(void *self, int64_t step, const usp_tensor *outputs, bool *stop,
                               usp_error *err)
{
    (void)stop, (void)err;
    fit *f = self;
    f->c->fitted.step = step;
    bool finite = isfinite(*(const float *)outputs[0].data);
    return finite ? USP_OK : usp_linear_diverged(f->c, step, "the loss", &f->failure);
}

/* Their names are part of the stored state, and so do not change. */
static bool reads_checkpoints(const usp_monitor *monitor)
{
    return strcmp(monitor->name, "ValidationMonitor") == 0 ||
           strcmp(monitor->name, "ExportMonitor") == 0;
}

/* It comes before the others' post_step, which a resume from this file therefore makes again. */
static usp_status keeper_save(void *self, int64_t step, bool *stop, usp_error *err)
{
    (void)stop, (void)err;
    fit *f = self;
    const usp_linear_fit_options *o = &f->options;
    bool due = o->save_every ? step % o->save_every == 0 : usp_now_ns() - f->saved_ns >= SAVE_NS;
    for (size_t i = 0; !due && i < o->monitor_count; i++)
        due = usp_monitor_fires(o->monitors[i], step) && reads_checkpoints(o->monitors[i]);
    return due ? save(f, &f->failure) : USP_OK;
}

static usp_status latest_checkpoint(void *context, int64_t *step, usp_error *err)
{
    (void)err;
    *step = ((const fit *)context)->saved_step;
    return USP_OK;
}

static usp_status check_kept(const fit *f, int64_t checkpoint, usp_error *err)
{
    if (checkpoint < 0 || checkpoint != f->saved_step)
        return usp_fail(err, USP_EINVAL, "step %" PRId64 " is not the latest checkpoint",
                        checkpoint);
    return USP_OK;
}

static usp_status evaluate(void *context, int64_t checkpoint, void *data, usp_metrics *out,
                           usp_error *err)
{
    usp_linear_classifier *c = ((fit *)context)->c;
    usp_fitted older = { 0 };
    usp_status st = check_kept(context, checkpoint, err);
    if (st == USP_OK && checkpoint != c->fitted.step)
        st = usp_linear_load(c, &older, err);
    if (st == USP_OK)
        st = usp_linear_score(c, older.session ? older : c->fitted, data, 0, out, err);
    usp_session_free(older.session);
    return st;
}

static usp_status export_to(void *context, int64_t checkpoint, const char *folder, usp_error *err)
{
    const fit *f = context;
    char *path = usp_path_join(folder, USP_LINEAR_FILE);
    usp_status st = path ? check_kept(f, checkpoint, err) : usp_no_memory(err);
    if (st == USP_OK)
        st = usp_file_copy(f->c->path, path, err);
    free(path);
    return st;
}

static usp_status make_monitors(fit *f, usp_error *err)
{
    static const usp_monitor_hooks hooks = { .name = "Checkpoint",
                                             .step_begin = keeper_fetch,
                                             .step_end = keeper_check,
                                             .post_step = keeper_save };
    size_t count = f->options.monitor_count;
    for (size_t i = 0; i < count; i++)
        if (!f->options.monitors || !f->options.monitors[i])
            return usp_fail(err, USP_EINVAL, "monitor %zu is NULL", i);
    usp_monitor **all = calloc(count + 1, sizeof(usp_monitor *));
    usp_status st = all ? usp_monitor_new(&hooks, f, &f->keeper, err) : usp_no_memory(err);
    for (size_t i = 0; st == USP_OK && i <= count; i++)
        all[i] = i ? f->options.monitors[i - 1] : f->keeper;
    if (st == USP_OK)
        st = usp_monitor_set_new(all, count + 1, &f->set, err);
    free(all);
    return st;
}

static usp_status begin_anew(fit *f, usp_error *err)
{
    const usp_run reset = { .targets = { &f->c->reset, 1 } };
    usp_status st = usp_session_run(f->c->fitted.session, &reset, USP_FOREVER, NULL, err);
    return st == USP_OK ? usp_linear_input_start(f->input, NULL, err) : st;
}

static usp_status resume(fit *f, const usp_safetensors *file, const usp_linear_progress *stored,
                         usp_error *err)
{
    usp_linear_classifier *c = f->c;
    bool same_pass = stored->pass == f->options.pass;
    usp_error cause;
    usp_status st = usp_linear_compare_training(c, file, same_pass, err);
    if (st == USP_OK)
        st = usp_linear_assign(c, file, c->variable_count, c->fitted.session, err);
    if (st != USP_OK)
        return st;
    if (same_pass)
        st = usp_monitors_restore(f->options.monitors, f->options.monitor_count,
                                  stored->monitors.data, stored->monitors.size, &cause);
    if (st != USP_OK)
        return usp_fail(err, st, "%s: %s%s", c->path, cause.message,
                        st == USP_EMISMATCH ? "; only a later pass may change the monitors" : "");
    return usp_linear_input_start(f->input, same_pass ? &stored->position : NULL, err);
}

/* A pass that may take no step must not begin: its file would say that the stored pass had ended,
 * and a fit with a higher `max_steps` would skip the rest of that. */
static bool has_nothing_to_do(const usp_linear_fit_options *o, const usp_linear_progress *stored)
{
    bool at_limit = o->max_steps && stored->step >= o->max_steps;
    return o->pass < stored->pass || (o->pass > stored->pass && at_limit);
}

static usp_status open_model(fit *f, bool *over, usp_error *err)
{
    usp_linear_classifier *c = f->c;
    usp_safetensors file;
    usp_linear_progress stored;
    usp_status st = usp_linear_read(c, &file, &stored, err);
    bool found = st == USP_OK;
    if (found || st == USP_ENOTFOUND) {
        f->saved_step = found ? stored.step : USP_NO_STEP;
        c->fitted.step = found ? stored.step : 0;
        *over = found && has_nothing_to_do(&f->options, &stored);
        st = *over ? USP_OK : usp_linear_session(c, &c->fitted.session, err);
    }
    if (st == USP_OK && !*over)
        st = found ? resume(f, &file, &stored, err) : begin_anew(f, err);
    usp_safetensors_clear(&file);
    return st;
}

static usp_status take_step(fit *f, bool *stop, usp_error *err)
{
    usp_linear_classifier *c = f->c;
    int64_t step = c->fitted.step + 1;
    usp_linear_batch batch;
    usp_error cause;
    usp_status st = usp_linear_input_next(f->input, &batch, stop, err);
    if (st != USP_OK || *stop)
        return st;
    st = usp_feeder_fill(c, &batch, true, &f->feeder, &cause);
    if (st != USP_OK)
        return usp_fail(err, st, "step %" PRId64 ": %s", step, cause.message);
    const usp_run run = { f->feeder.feeds, f->feeder.feed_count, .targets = { &c->learn, 1 } };
    st = usp_monitored_step(f->set, c->fitted.session, step, &run, USP_FOREVER, NULL, stop, err);
    return f->failure.status != USP_OK ? usp_repeat(err, &f->failure) : st;
}

/* The monitors are not told of `max_steps`, which would fire them: a fit that stops there and goes
 * on validates at the same steps as one that does not. */
static usp_status train(fit *f, usp_error *err)
{
    usp_linear_classifier *c = f->c;
    const usp_trainee trainee = { sizeof trainee,    c->folder, f,
                                  latest_checkpoint, evaluate,  export_to };
    int64_t last = f->options.max_steps ? f->options.max_steps : INT64_MAX;
    bool stop;
    f->saved_ns = usp_now_ns();
    usp_status st = usp_monitor_set_begin(f->set, &trainee, USP_NO_STEP, &stop, err);
    while (st == USP_OK && !stop && c->fitted.step < last)
        st = take_step(f, &stop, err);
    if (st == USP_OK && !c->fitted.step)
        st = usp_fail(err, USP_EDATA, "the input has no examples to fit");
    if (st == USP_OK)
        st = save(f, err);
    return st == USP_OK ? usp_monitor_set_end(f->set, err) : st;
}

static void forget_weights(usp_linear_classifier *c)
{
    usp_session_free(c->fitted.session);
    c->fitted.session = NULL;
}

usp_status usp_linear_fit(usp_linear_classifier *c, const usp_linear_input *input,
                          const usp_linear_fit_options *options, usp_error *err)
{
    usp_linear_input taken = { 0 };
    fit f = { .c = c, .input = &taken, .saved_step = c->fitted.step };
    usp_status st = USP_TAKE_SIZED(usp_linear_input, restore, input, &taken, err);
    if (st == USP_OK)
        st = USP_TAKE_SIZED(usp_linear_fit_options, monitor_count, options, &f.options, err);
    if (st != USP_OK)
        return st;
    if (c->busy)
        return usp_fail(err, USP_ESTATE, "this classifier is in the middle of a fit or evaluation");
    if (f.options.max_steps < 0 || f.options.pass < 0 || f.options.save_every < 0)
        return usp_fail(err, USP_EINVAL,
                        "max_steps, pass and save_every are at least 0, not %" PRId64 ", %" PRId64
                        " and %" PRId64,
                        f.options.max_steps, f.options.pass, f.options.save_every);
    int lock = -1;
    bool over = false;
    c->busy++;
    forget_weights(c);
    st = make_monitors(&f, err);
    if (st == USP_OK)
        st = usp_folder_lock(c->folder, &lock, err);
    if (st == USP_OK)
        st = open_model(&f, &over, err);
    if (st == USP_OK && !over)
        st = train(&f, err);
    if (st != USP_OK) {
        forget_weights(c);
        c->fitted.step = f.saved_step > 0 ? f.saved_step : 0;
    }
    usp_feeder_clear(c, &f.feeder);
    usp_monitor_set_free(f.set);
    usp_monitor_free(f.keeper);
    if (lock >= 0)
        close(lock);
    c->busy--;
    return st;
}
