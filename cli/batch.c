/* unspool batch: the stream on standard output, with a checkpoint. */
#include <string.h>
#include <unistd.h>
#include <unspool/pipeline.h>

#include "cli/args.h"
#include "cli/digest.h"
#include "cli/jsonl.h"
#include "cli/output.h"
#include "cli/paths.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "cli/signals.h"

enum { FLAG_FORMAT, FLAG_STEPS, FLAG_STATE };

static const double SAVE_SECONDS = 2.0;

typedef struct batch_job {
    usp_pipeline *pipeline;
    bool jsonl;
    XXH3_state_t *digest; /* NULL for the other formats */
    int64_t last_step;
    const char *state; /* the checkpoint's path, or NULL */
    double save_at;
    progress_meter meter;
} batch_job;

/* The output goes first, so a checkpoint is never ahead of what was written. */
static usp_status flush_and_save(batch_job *job, usp_error *err)
{
    usp_status st = output_flush(err);
    if (st == USP_OK && job->state)
        st = usp_pipeline_save(job->pipeline, job->state, err);
    job->save_at = signals_now() + SAVE_SECONDS;
    return st;
}

static usp_status choose_format(batch_job *job, const char *format, usp_error *err)
{
    job->jsonl = strcmp(format, "jsonl") == 0;
    if (job->jsonl || strcmp(format, "null") == 0)
        return USP_OK;
    if (strcmp(format, "digest") == 0)
        return digest_new(&job->digest, err);
    return usp_error_set(err, USP_EINVAL, "--format takes jsonl, digest or null, not \"%s\"",
                         format);
}

static usp_status load_state(batch_job *job, const cli_args *args, usp_error *err)
{
    usp_status st = usp_pipeline_load(job->pipeline, job->state, err);
    /* A checkpoint that loads is no input, so a resume is spared a second walk of the corpus. */
    if (st != USP_OK && paths_check_state(args, job->state, err) != USP_OK)
        return USP_EINVAL;
    return st == USP_ENOTFOUND ? USP_OK : st;
}

static usp_status open_job(batch_job *job, const cli_args *args, usp_error *err)
{
    usp_status st = args_count(args, FLAG_STEPS, &job->last_step, err);
    if (st == USP_OK)
        st = choose_format(job, args->values[FLAG_FORMAT], err);
    if (st == USP_OK && job->state && strcmp(job->state, "-") == 0)
        st = usp_error_set(err, USP_EINVAL, "--state needs a file, not -");
    if (st == USP_OK)
        st = usp_pipeline_open(args->files, args->file_count, &args->options, &job->pipeline, err);
    if (st == USP_OK && job->state)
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
                st = jsonl_write(batch, err);
            else if (job->digest)
                digest_add(job->digest, batch);
            usp_batch_release(batch);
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

static usp_status run(cli_args *args, usp_error *err)
{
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
                   "output. A FILE is plain, gzip, lz4 or zstd; a directory; a glob; or - for\n"
                   "standard input.",
    .example = "unspool batch corpus.txt.gz --unroll 128 --targets --shuffle --state job.state",
    .flags = {
        [FLAG_FORMAT] = { "format", 0, "jsonl|digest|null", "jsonl",
                          "one JSON object a batch, one hash of them all, or nothing" },
        [FLAG_STEPS] = { "steps", 0, "N", NULL,
                         "stop after N batches in all, counting those before a resume" },
        [FLAG_STATE] = { "state", 0, "FILE", NULL,
                         "resume from FILE if it exists; save to it every few seconds, on SIGINT "
                         "or SIGTERM, and at the end" },
    },
    .takes = args_every_option,
    .run = run,
};
