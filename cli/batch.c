/* unspool batch: the stream on standard output or in files, with a checkpoint. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>
#include <unspool/checkpoint.h>

#include "cli/args.h"
#include "cli/digest.h"
#include "cli/exporting.h"
#include "cli/jsonl.h"
#include "cli/output.h"
#include "cli/paths.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "cli/signals.h"
#include "pipeline/front_end.h"

enum { FLAG_FORMAT, FLAG_OUTPUT, FLAG_STEPS, FLAG_STATE, FLAG_SAVE_EVERY, FLAG_RESUME_FROM };

typedef struct batch_job {
    usp_pipeline *pipeline;
    bool jsonl;
    XXH3_state_t *digest; /* NULL for the other formats */
    int64_t last_step;
    const char *state; /* the checkpoint's path, or NULL */
    char own_state[PATH_MAX];
    int64_t save_every_ms;
    double save_at;
    progress_meter meter;
} batch_job;

/* The output goes first, so a checkpoint is never ahead of what was written. */
static usp_status flush_and_save(batch_job *job, usp_error *err)
{
    usp_status st = output_flush(err);
    if (st == USP_OK && job->state)
        st = usp_pipeline_save(job->pipeline, job->state, err);
    job->save_at = signals_now() + (double)job->save_every_ms / 1000;
    return st;
}

static usp_status choose_format(batch_job *job, const char *format, usp_error *err)
{
    job->jsonl = strcmp(format, "jsonl") == 0;
    if (job->jsonl || strcmp(format, "null") == 0)
        return USP_OK;
    if (strcmp(format, "digest") == 0)
        return digest_new(&job->digest, err);
    if (strcmp(format, "npy") == 0)
        return usp_error_set(err, USP_EINVAL, "--format npy needs -o DIR");
    return usp_error_set(err, USP_EINVAL, "--format takes jsonl, npy, digest or null, not \"%s\"",
                         format);
}

/* A rank that a grown job has added has no checkpoint, and must not take that for a fresh start. */
static usp_status check_fresh(const char *pattern, const usp_options *options, usp_error *err)
{
    char path[PATH_MAX];
    usp_checkpoint *first;
    const usp_options rank_0 = { .world = 1 };
    if (!options->rank || usp_rank_path("", pattern, &rank_0, path, sizeof path, NULL) != USP_OK ||
        usp_checkpoint_load(path, &first, NULL) != USP_OK)
        return USP_OK;
    int64_t world = usp_checkpoint_get_options(first)->world;
    usp_checkpoint_free(first);
    if (world == options->world)
        return USP_OK;
    return usp_error_set(err, USP_EMISMATCH,
                         "%s: saved with --world %" PRId64 ", and rank %" PRId64
                         " has no checkpoint; "
                         "give --resume-from what `unspool state merge` makes",
                         path, world, options->rank);
}

/* Saving over an exporter's state would leave its files with nothing to complete them. */
static usp_status read_own(const char *path, usp_checkpoint **own, usp_error *err)
{
    usp_status st = usp_checkpoint_load(path, own, err);
    const usp_checkpoint_output *output = st == USP_OK ? usp_checkpoint_output_at(*own, 0) : NULL;
    if (output)
        return usp_error_set(err, USP_EMISMATCH,
                             "%s: saved by a job that writes %s to %s, but this run has no -o; "
                             "to go on without, give it as --resume-from",
                             path, output->format, output->name);
    return st;
}

/* The further of the two, so that the same command also serves for each later resume. */
static usp_status load_either(const batch_job *job, const char *from, usp_error *err)
{
    usp_checkpoint *given = NULL, *own = NULL;
    usp_status st = from ? usp_checkpoint_load(from, &given, err) : USP_OK;
    if (st == USP_OK && job->state)
        st = read_own(job->state, &own, err);
    if (st == USP_OK || (st == USP_ENOTFOUND && given)) {
        bool own_wins = !given || (own && usp_checkpoint_progress(own)->steps >
                                              usp_checkpoint_progress(given)->steps);
        st = usp_pipeline_resume(job->pipeline, own_wins ? own : given,
                                 own_wins ? job->state : from, err);
    }
    usp_checkpoint_free(given);
    usp_checkpoint_free(own);
    return st;
}

static usp_status load_state(batch_job *job, const cli_args *args, usp_error *err)
{
    const usp_options *options = usp_pipeline_get_options(job->pipeline);
    const char *pattern = job->state, *from = args->values[FLAG_RESUME_FROM];
    if (!pattern)
        return from ? load_either(job, from, err) : USP_OK;
    job->state = job->own_state;
    usp_status st = usp_rank_path("--state", pattern, options, job->own_state, PATH_MAX, err);
    if (st != USP_OK)
        return st;
    st = load_either(job, from, err);
    /* A checkpoint that loads is no input, so a resume is spared a second walk of the corpus. */
    usp_status apart = st != USP_OK || from ? paths_check_state(args, job->state, err) : USP_OK;
    if (apart != USP_OK)
        return apart;
    return st == USP_ENOTFOUND && !from ? check_fresh(pattern, options, err) : st;
}

static usp_status open_job(batch_job *job, const cli_args *args, usp_error *err)
{
    usp_status st = args_count(args, FLAG_STEPS, &job->last_step, err);
    if (st == USP_OK)
        st = exporting_save_every(args, FLAG_SAVE_EVERY, &job->save_every_ms, err);
    if (st == USP_OK)
        st = choose_format(job, args->values[FLAG_FORMAT], err);
    if (st == USP_OK && job->state && strcmp(job->state, "-") == 0)
        st = usp_error_set(err, USP_EINVAL, "--state needs a file, not -");
    if (st == USP_OK)
        st = usp_pipeline_open(args->files, args->file_count, &args->options, &job->pipeline, err);
    if (st == USP_OK)
        st = load_state(job, args, err);
    if (st != USP_OK)
        return st;
    signals_defer();
    return flush_and_save(job, err); /* a path that cannot be written fails before any output */
}

static usp_status on_tick(batch_job *job, usp_error *err)
{
    progress_update(&job->meter, usp_pipeline_progress(job->pipeline));
    return signals_now() >= job->save_at ? flush_and_save(job, err) : output_flush(err);
}

/* USP_OK at the end of the input, at the last step and after a signal. */
static usp_status stream(batch_job *job, int64_t step, usp_error *err)
{
    while (step < job->last_step) {
        usp_batch *batch;
        usp_status st = usp_pipeline_next(job->pipeline, SIGNALS_TICK_MS, &batch, err);
        if (st == USP_OK) {
            step++;
            if (job->jsonl)
                st = jsonl_gather(batch, err);
            else if (job->digest)
                digest_add(job->digest, batch);
            usp_batch_release(batch);
            if (st == USP_OK && job->jsonl)
                st = output_flush_if_full(err);
        }
        if (st != USP_OK && st != USP_ETIMEOUT)
            return st == USP_END ? USP_OK : st;
        if (signals_take_tick()) {
            if (signals_caught())
                break;
            st = on_tick(job, err);
            if (st != USP_OK)
                return st;
        }
    }
    return USP_OK;
}

static void report_totals(const batch_job *job)
{
    const usp_progress *totals = usp_pipeline_progress(job->pipeline);
    report_count(totals->steps, "batch", "batches", totals,
                 report_run_note(job->meter.first.steps).text);
}

static usp_status run_job(batch_job *job, int64_t epochs, usp_error *err)
{
    job->meter = progress_start(usp_pipeline_progress(job->pipeline), epochs, job->last_step);
    if (job->jsonl && isatty(STDOUT_FILENO))
        job->meter.visible = false; /* it would land among the batches */

    usp_status st = stream(job, job->meter.first.steps, err);
    report_status("");
    if (st == USP_ERECORD) {
        /* The files are sound, so a rerun with --on-error can go on from right here. */
        usp_error later;
        if (flush_and_save(job, &later) != USP_OK)
            return usp_error_set(err, later.status, "%s; then %s", err->message, later.message);
    }
    if (st != USP_OK)
        return st;

    if (job->digest)
        digest_print(job->digest);
    st = flush_and_save(job, err);
    if (st == USP_OK)
        report_totals(job);
    return st;
}

static usp_status render_jsonl(void *context, usp_batch *batch, usp_string *bytes, usp_error *err)
{
    (void)context;
    usp_status st = jsonl_gather(batch, err);
    return st == USP_OK ? output_take(bytes, err) : st;
}

static usp_status run_into_files(const cli_args *args, usp_error *err)
{
    usp_exporter_options to;
    usp_exporter_options_init(&to, sizeof to);
    to.output = args->values[FLAG_OUTPUT];
    to.state = args->values[FLAG_STATE];
    to.resume_from = args->values[FLAG_RESUME_FROM];
    to.format_name = args->values[FLAG_FORMAT];
    if (strcmp(to.format_name, "jsonl") == 0) {
        const char *suffix = strrchr(to.output, '.');
        if (suffix && strcasecmp(suffix, ".npy") == 0)
            return usp_error_set(err, USP_EINVAL,
                                 "%s would hold JSON Lines; for arrays use --format npy -o DIR, or "
                                 "`unspool encode`",
                                 to.output);
        to.format = USP_EXPORT_CUSTOM;
        to.render = render_jsonl;
    } else if (strcmp(to.format_name, "npy") != 0) {
        return usp_error_set(err, USP_EINVAL, "with -o, --format takes jsonl or npy, not \"%s\"",
                             to.format_name);
    }
    usp_status st = args_count(args, FLAG_STEPS, &to.steps, err);
    if (st == USP_OK)
        st = exporting_save_every(args, FLAG_SAVE_EVERY, &to.save_every_ms, err);
    return st == USP_OK ? exporting_run(args, &to, err) : st;
}

static usp_status run(cli_args *args, usp_error *err)
{
    if (args->values[FLAG_OUTPUT] && strcmp(args->values[FLAG_OUTPUT], "-") != 0)
        return run_into_files(args, err);
    batch_job job = { .last_step = INT64_MAX, .state = args->values[FLAG_STATE] };
    usp_status st = open_job(&job, args, err);
    if (st == USP_OK)
        st = run_job(&job, args->options.epochs, err);
    usp_pipeline_free(job.pipeline);
    XXH3_freeState(job.digest);
    return st;
}

const cli_command cli_batch = {
    .name = "batch",
    .summary = "stream text as [batch, unroll] batches, and resume exactly",
    .usage = "FILE... [FLAGS]",
    .description = "Cuts text into batches for a recurrent model and writes them to standard\n"
                   "output or to -o. A FILE is plain, gzip, lz4 or zstd; a directory; a glob; or -\n"
                   "for standard input.",
    .example = "unspool batch corpus.txt.gz --unroll 128 --targets --shuffle --state job.state",
    .flags = {
        [FLAG_FORMAT] = { "format", 0, "jsonl|npy|digest|null", "jsonl",
                          "one JSON object a batch, NumPy arrays in the directory -o, one hash of "
                          "them all, or nothing" },
        [FLAG_OUTPUT] = { "output", 'o', "PATH", NULL,
                          "write here, and with --state exactly once, even across kills. {rank} "
                          "in it stands for the rank" },
        [FLAG_STEPS] = { "steps", 0, "N", NULL,
                         "stop after N batches in all, counting those before a resume" },
        [FLAG_STATE] = { "state", 0, "FILE", NULL,
                         "resume from FILE if it exists; save to it every few seconds, on SIGINT "
                         "or SIGTERM, and at the end. {rank} in it stands for the rank" },
        [FLAG_SAVE_EVERY] = EXPORTING_SAVE_EVERY_FLAG,
        [FLAG_RESUME_FROM] = { "resume-from", 0, "FILE", NULL, "resume from this checkpoint, such as a merged one, unless --state has got further" },
    },
    .takes = args_every_option,
    .run = run,
};
