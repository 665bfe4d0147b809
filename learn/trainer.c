/* The training loop: monitored steps, with a checkpoint and a validation on schedule. */
#include "learn/trainer.h"

#include <inttypes.h>
#include <math.h>

#include "src/core/error.h"

#define RECENT_STEPS 50

enum { KEEPER, SUMMARIES, VALIDATION };

usp_status usp_trainer_diverged(usp_trainer *trainer, const char *what, usp_error *err)
{
    usp_error_set(&trainer->failure, USP_EDATA,
                  "step %" PRId64
                  ": %s is not finite, so training has stopped; %s keeps step %" PRId64
                  "; try a lower --lr or --clip%s",
                  trainer->step, what, trainer->files.checkpoint, trainer->saved_step,
                  trainer->saved_step > 0 ? ", in another --model-dir" : "");
    return usp_repeat(err, &trainer->failure);
}

static usp_status keeper_fetch(void *self, int64_t step, usp_list *fetches, usp_error *err)
{
    (void)step;
    (void)err;
    *fetches = (usp_list){ ((usp_trainer *)self)->fetches, USP_FETCHES };
    return USP_OK;
}

static usp_status keeper_check(void *self, int64_t step, const usp_tensor *outputs, bool *stop,
                               usp_error *err)
{
    (void)stop;
    usp_trainer *trainer = self;
    double sum = *(const float *)outputs[USP_FETCH_SUM].data;
    double count = *(const float *)outputs[USP_FETCH_COUNT].data;
    trainer->step = step;
    if (!isfinite(sum) || !isfinite(*(const double *)outputs[USP_FETCH_NORM].data))
        return usp_trainer_diverged(trainer, isfinite(sum) ? "the loss's gradient" : "the loss",
                                    err);
    trainer->recent_sum += sum - trainer->recent_sum / RECENT_STEPS;
    trainer->recent_count += count - trainer->recent_count / RECENT_STEPS;
    trainer->progress.epoch = *(const int64_t *)outputs[USP_FETCH_EPOCH].data;
    return USP_OK;
}

/* It comes before the validation, which a resume from this checkpoint therefore makes again. */
static usp_status keeper_save(void *self, int64_t step, bool *stop, usp_error *err)
{
    (void)stop;
    usp_trainer *trainer = self;
    bool due = trainer->own[VALIDATION] && usp_monitor_fires(trainer->own[VALIDATION], step);
    return due ? usp_trainer_commit(trainer, err) : USP_OK;
}

static usp_status latest_checkpoint(void *context, int64_t *step, usp_error *err)
{
    (void)err;
    *step = ((const usp_trainer *)context)->published_step;
    return USP_OK;
}

static usp_status export_to(void *context, int64_t checkpoint, const char *folder, usp_error *err)
{
    (void)checkpoint;
    return usp_trainer_export(context, folder, err);
}

static usp_status score_file(const usp_trainer *trainer, const char *path, usp_evaluation *out,
                             usp_error *err)
{
    const usp_train_options *train = &trainer->settings.train;
    usp_options options = trainer->settings.stream;
    options.shuffle = false;
    options.epochs = options.shards = 1;
    if (trainer->validations.last_step >= 0)
        options.warn = NULL; /* it would repeat itself */
    usp_model *model;
    usp_status st = usp_model_open(trainer->files.folder, &model, err);
    if (st == USP_OK)
        st = usp_model_evaluate(model, &path, 1, &options, train->report, train->context, out, err);
    usp_model_free(model);
    return st;
}

static usp_status record_validation(usp_trainer *trainer, int64_t step,
                                    const usp_evaluation *evaluation, usp_error *err)
{
    usp_validations *v = &trainer->validations;
    const usp_train_options *train = &trainer->settings.train;
    usp_status st =
        usp_event_writer_add_scalar(trainer->events, step, "valid/loss", evaluation->loss, err);
    bool best = v->best_step < 0 || evaluation->loss < v->best_loss;
    if (st == USP_OK && best)
        st = usp_trainer_export(trainer, trainer->files.best, err);
    if (st != USP_OK)
        return st;
    v->last_step = (double)step;
    v->last_loss = evaluation->loss;
    if (best) {
        v->best_step = v->last_step;
        v->best_loss = v->last_loss;
    }
    if (train->validated)
        train->validated(train->context, step, evaluation);
    return USP_OK;
}

/* `data` is a path: the trainer's own, or that of a ValidationMonitor which the caller added. */
static usp_status evaluate(void *context, int64_t checkpoint, void *data, usp_metrics *out,
                           usp_error *err)
{
    usp_trainer *trainer = context;
    usp_evaluation evaluation;
    usp_status st = score_file(trainer, data, &evaluation, err);
    if (st != USP_OK)
        return st;
    trainer->metric = (usp_metric){ "loss", evaluation.loss };
    *out = (usp_metrics){ &trainer->metric, 1 };
    return data == trainer->valid ? record_validation(trainer, checkpoint, &evaluation, err)
                                  : USP_OK;
}

usp_status usp_trainer_watch(usp_trainer *trainer, usp_error *err)
{
    static const usp_monitor_hooks keeper = { .name = "Checkpoint",
                                              .step_begin = keeper_fetch,
                                              .step_end = keeper_check,
                                              .post_step = keeper_save };
    const usp_train_options *train = &trainer->settings.train;
    usp_status st = usp_event_writer_open(trainer->files.folder, &trainer->events, err);
    const usp_summary_saver_options summaries = { .summary = trainer->summary,
                                                  .writer = trainer->events };
    const usp_validation_monitor_options validation = { .data = trainer->valid,
                                                        .every_n = train->valid_every,
                                                        .early_stopping = train->patience > 0,
                                                        .early_stopping_rounds =
                                                            train->patience * train->valid_every };
    if (st == USP_OK)
        st = usp_monitor_new(&keeper, trainer, &trainer->own[KEEPER], err);
    if (st == USP_OK)
        st = usp_summary_saver_new(&summaries, &trainer->own[SUMMARIES], err);
    if (st == USP_OK && trainer->valid)
        st = usp_validation_monitor_new(&validation, &trainer->own[VALIDATION], err);
    for (size_t i = 0; st == USP_OK && i < USP_OWN_MONITORS && trainer->own[i]; i++)
        st = usp_trainer_add_monitor(trainer, trainer->own[i], err);
    return st;
}

usp_graph *usp_trainer_graph(usp_trainer *trainer)
{
    return trainer->graph;
}

usp_status usp_trainer_add_monitor(usp_trainer *trainer, usp_monitor *monitor, usp_error *err)
{
    if (trainer->set || trainer->failure.status != USP_OK)
        return usp_fail(err, USP_ESTATE, "monitors must be added before the first step or save");
    return usp_buffer_append(&trainer->monitors, &monitor, sizeof(usp_monitor *))
               ? USP_OK
               : usp_no_memory(err);
}

/* The monitors are not told of a last step, which would fire them: a run that stops and goes on
 * validates at the same steps as one that does not. */
static usp_status begin_monitors(usp_trainer *trainer, usp_error *err)
{
    const usp_trainee trainee = { sizeof trainee, trainer->files.folder,
                                  trainer,        latest_checkpoint,
                                  evaluate,       export_to };
    const usp_buffer *saved = &trainer->monitors_saved;
    usp_status st =
        usp_monitor_set_new((usp_monitor **)trainer->monitors.data,
                            trainer->monitors.size / sizeof(usp_monitor *), &trainer->set, err);
    if (st == USP_OK)
        st = trainer->step ? usp_monitor_set_restore(trainer->set, saved->data, saved->size, err)
                           : usp_trainer_commit(trainer, err);
    if (st == USP_OK)
        st = usp_monitor_set_begin(trainer->set, &trainee, USP_NO_STEP, &trainer->progress.stopped,
                                   err);
    return st;
}

/* Keeps the first failure, which says more than a monitor's echo of it. */
static usp_status fail_for_good(usp_trainer *trainer, const usp_error *cause, usp_error *err)
{
    if (trainer->failure.status == USP_OK)
        trainer->failure = *cause;
    return usp_repeat(err, &trainer->failure);
}

usp_status usp_trainer_begin(usp_trainer *trainer, usp_error *err)
{
    usp_error cause;
    if (trainer->failure.status != USP_OK)
        return usp_repeat(err, &trainer->failure);
    if (!trainer->set && begin_monitors(trainer, &cause) != USP_OK)
        return fail_for_good(trainer, &cause, err);
    return USP_OK;
}

usp_status usp_trainer_step(usp_trainer *trainer, usp_error *err)
{
    usp_status st = usp_trainer_begin(trainer, err);
    if (st != USP_OK)
        return st;
    if (trainer->progress.stopped)
        return usp_fail(err, USP_END, "a monitor has stopped the training");

    int64_t before = trainer->step;
    usp_error cause;
    const usp_run run = { .targets = USP_LIST(trainer->learn) };
    st = usp_monitored_step(trainer->set, trainer->session, before + 1, &run, USP_FOREVER, NULL,
                            &trainer->progress.stopped, &cause);
    if (st == USP_OK)
        return st;
    /* The batch comes first in the run, so without one nothing has changed. */
    if (usp_pipeline_progress(trainer->pipeline)->steps == before)
        return usp_repeat(err, &cause);
    return fail_for_good(trainer, &cause, err);
}

usp_status usp_trainer_save(usp_trainer *trainer, usp_error *err)
{
    usp_status st = usp_trainer_begin(trainer, err);
    return st == USP_OK ? usp_trainer_commit(trainer, err) : st;
}

usp_status usp_trainer_finish(usp_trainer *trainer, usp_error *err)
{
    usp_status st = usp_trainer_save(trainer, err);
    if (st == USP_OK && trainer->valid && trainer->validations.last_step != (double)trainer->step &&
        trainer->step) {
        usp_metrics metrics;
        st = evaluate(trainer, trainer->step, trainer->valid, &metrics, err);
        if (st == USP_OK)
            st = usp_trainer_commit(trainer, err);
    }
    if (st != USP_OK)
        return st;
    usp_error_set(&trainer->failure, USP_ESTATE, "the training has finished");
    return usp_monitor_set_end(trainer->set, err);
}

const usp_training *usp_trainer_progress(usp_trainer *trainer)
{
    usp_training *progress = &trainer->progress;
    progress->stream = usp_pipeline_progress(trainer->pipeline);
    progress->parameters = trainer->network.parameters;
    progress->loss = trainer->recent_count > 0 ? trainer->recent_sum / trainer->recent_count : NAN;
    progress->best_step = (int64_t)trainer->validations.best_step;
    progress->best_loss = trainer->validations.best_loss;
    return progress;
}
