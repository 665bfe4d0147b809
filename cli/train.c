/* unspool train: a language model from the stream, in a directory that it resumes from. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <unspool/trainer.h>

#include "cli/args.h"
#include "cli/numbers.h"
#include "cli/paths.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "cli/signals.h"

enum { FLAG_MODEL_DIR, FLAG_STEPS, FLAG_SAVE_EVERY, OWN_FLAGS };

/* Unless told otherwise, it saves as often as costs 1% of the time. */
static const double LEAST_SAVE_SECONDS = 2.0, WORK_PER_SAVE = 100.0;

typedef struct train_job {
    usp_trainer *trainer;
    const char *folder;
    int64_t last_step;
    double save_every; /* negative to choose */
    double save_at, seconds;
    progress_meter meter, aside; /* of the training; of a vocabulary or a validation */
    bool is_aside;
} train_job;

static bool setting_at(size_t index, cli_flag *flag)
{
    static char fallback[32];
    const usp_option_info *option = usp_train_option_at(index);
    if (!option)
        return false;
    usp_train_options defaults;
    usp_train_options_init(&defaults, sizeof defaults);
    usp_train_options_get(&defaults, option->name, fallback, sizeof fallback);
    *flag = (cli_flag){ option->name, 0, option->argument, fallback, option->help };
    return true;
}

static bool on_aside(void *context, const usp_progress *progress)
{
    train_job *job = context;
    if (!job->is_aside)
        job->aside = progress_start(&(usp_progress){ 0 }, 1, INT64_MAX);
    job->is_aside = true;
    job->aside.label = job->trainer ? "validating: " : "counting tokens: ";
    usp_progress shown = *progress;
    shown.steps = 0; /* they would be taken for steps of the training */
    progress_update(&job->aside, &shown);
    return !signals_caught();
}

static void on_validated(void *context, int64_t step, const usp_evaluation *evaluation)
{
    ((train_job *)context)->is_aside = false;
    report_line("step %" PRId64 ": validation loss %.4f, perplexity %.5g", step, evaluation->loss,
                exp(evaluation->loss));
}

static usp_status save(train_job *job, usp_error *err)
{
    double start = signals_now();
    usp_status st = usp_trainer_save(job->trainer, err);
    double now = signals_now();
    job->save_at =
        now + (job->save_every >= 0 ? job->save_every
                                    : fmax(LEAST_SAVE_SECONDS, WORK_PER_SAVE * (now - start)));
    return st;
}

static usp_status open_job(train_job *job, cli_args *args, usp_error *err)
{
    usp_train_options options;
    usp_train_options_init(&options, sizeof options);
    options.report = on_aside;
    options.validated = on_validated;
    options.context = job;
    usp_status st = args_count(args, FLAG_STEPS, &job->last_step, err);
    if (st == USP_OK)
        st = args_number(args, FLAG_SAVE_EVERY, &job->save_every, err);
    const usp_option_info *option;
    for (size_t i = 0; st == USP_OK && (option = usp_train_option_at(i)); i++)
        if (args->values[OWN_FLAGS + i])
            st = usp_train_options_set(&options, option->name, args->values[OWN_FLAGS + i], err);
    if (st == USP_OK && job->folder)
        st = paths_check_folder(args, options.valid, job->folder, err);
    if (st == USP_OK)
        st = usp_trainer_open(job->folder, args->files, args->file_count, &args->options, &options,
                              &job->trainer, err);
    job->is_aside = false;
    return st;
}

/* Such as "loss 1.9170, 42,113 tokens/s". */
static void describe_pace(train_job *job, char *out, size_t capacity)
{
    const usp_training *now = usp_trainer_progress(job->trainer);
    double tokens = (double)(now->stream->tokens - job->meter.first.tokens);
    (void)snprintf(out, capacity, "loss %.4f, %s tokens/s", now->loss,
                   numbers_grouped(tokens > 0 ? (int64_t)(tokens / job->seconds) : 0).text);
}

/* USP_OK at the end of the input, at the last step, after early stopping and after a signal. */
static usp_status take_steps(train_job *job, usp_error *err)
{
    usp_status st = USP_OK;
    for (int64_t step = job->meter.first.steps;
         st == USP_OK && step < job->last_step && !signals_caught(); step++) {
        st = usp_trainer_step(job->trainer, err);
        job->seconds = signals_now() - job->meter.started_at;
        if (st == USP_OK && signals_now() >= job->save_at)
            st = save(job, err);
        if (st == USP_OK && signals_take_tick()) {
            char pace[96];
            describe_pace(job, pace, sizeof pace);
            const usp_training *now = usp_trainer_progress(job->trainer);
            progress_update_with(&job->meter, now->stream, now->epoch, pace);
        }
    }
    return st == USP_END ? USP_OK : st;
}

static void report_totals(train_job *job)
{
    usp_training now = *usp_trainer_progress(job->trainer);
    if (now.best_step != USP_NO_STEP)
        report_line("%sthe best validation loss is %.4f, at step %" PRId64 ": %s/best",
                    now.stopped ? "stopped early: " : "", now.best_loss, now.best_step,
                    job->folder);
    char pace[96] = ", ", faults[96] = "";
    describe_pace(job, pace + 2, sizeof pace - 2);
    if (now.stream->skipped || now.stream->replaced)
        (void)snprintf(faults, sizeof faults,
                       "; bad records: %" PRId64 " skipped, %" PRId64 " replaced",
                       now.stream->skipped, now.stream->replaced);
    report_line("%" PRId64 " step%s, %s tokens%s%s%s", now.stream->steps,
                now.stream->steps == 1 ? "" : "s", numbers_grouped(now.stream->tokens).text,
                isnan(now.loss) ? "" : pace, faults, report_run_note(job->meter.first.steps).text);
}

static usp_status run_job(train_job *job, const cli_args *args, usp_error *err)
{
    signals_defer();
    usp_status st = usp_trainer_begin(job->trainer, err);
    job->meter = progress_start(usp_trainer_progress(job->trainer)->stream, args->options.epochs,
                                job->last_step);
    job->save_at = signals_now() + (job->save_every >= 0 ? job->save_every : LEAST_SAVE_SECONDS);
    if (st != USP_OK)
        return st;
    st = take_steps(job, err);
    report_status("");
    if (st == USP_ERECORD) /* a rerun with --on-error can go on from right here */
        (void)usp_trainer_save(job->trainer, NULL);
    if (st != USP_OK)
        return st;
    if (!usp_trainer_progress(job->trainer)->stream->steps && job->last_step && !signals_caught())
        return usp_error_set(err, USP_EDATA, "%s: there is no text to train on", args->files[0]);
    return signals_caught() ? save(job, err) : usp_trainer_finish(job->trainer, err);
}

static usp_status run(cli_args *args, usp_error *err)
{
    train_job job = { .folder = args->values[FLAG_MODEL_DIR],
                      .last_step = INT64_MAX,
                      .save_every = -1 };
    usp_status st = open_job(&job, args, err);
    if (st == USP_OK)
        st = run_job(&job, args, err);
    /* A signal has stopped a validation, whose checkpoint was saved first. */
    if (st == USP_ECANCELLED && job.trainer && signals_caught())
        st = USP_OK;
    if (st == USP_OK)
        report_totals(&job);
    usp_trainer_free(job.trainer);
    return st;
}

const cli_command cli_train = {
    .name = "train",
    .summary = CLI_TRAIN_SUMMARY,
    .usage = "FILE... --model-dir DIR [FLAGS]",
    .description = "Trains an LSTM or GRU to predict the next token, and keeps its weights in\n"
                   "DIR/model.safetensors. The same command again resumes exactly, even after\n"
                   "SIGKILL. Targets are always on. For chars and words it builds a vocabulary,\n"
                   "unless --vocab names one. --seed also decides the weights and the dropout, and\n"
                   "--threads also share the arithmetic.",
    .example = "unspool train corpus.txt.gz --model-dir model --split 4K --pack --shuffle",
    .flags = {
        [FLAG_MODEL_DIR] = { "model-dir", 0, "DIR", NULL, "holds the model and its checkpoint" },
        [FLAG_STEPS] = { "steps", 0, "N", NULL,
                         "stop after N steps in all, counting those before a resume" },
        [FLAG_SAVE_EVERY] = { "save-every", 0, "SECONDS", NULL,
                              "between checkpoints (default: 2, or more for a large model)" },
    },
    .more_flags = setting_at,
    .takes = args_every_option,
    .run = run,
};
