/* unspool batch: the stream on standard output, with a checkpoint. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <unspool/checkpoint.h>

#include "cli/args.h"
#include "cli/digest.h"
#include "cli/jsonl.h"
#include "cli/output.h"
#include "cli/paths.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "cli/signals.h"

enum { FLAG_FORMAT, FLAG_STEPS, FLAG_STATE, FLAG_RESUME_FROM };

static const double SAVE_SECONDS = 2.0;

typedef struct batch_job {
    usp_pipeline *pipeline;
    bool jsonl;
    XXH3_state_t *digest; /* NULL for the other formats */
    int64_t last_step;
    const char *state; /* the checkpoint's path, or NULL */
    char own_state[PATH_MAX];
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

#define RANK_MARK "{rank}"

static usp_status name_state(const char *pattern, int64_t rank, char *path, usp_error *err)
{
    size_t size = 0;
    for (const char *at = pattern; *at && size < PATH_MAX;) {
        bool mark = strncmp(at, RANK_MARK, strlen(RANK_MARK)) == 0;
        size += (size_t)(mark ? snprintf(path + size, PATH_MAX - size, "%" PRId64, rank)
                              : snprintf(path + size, PATH_MAX - size, "%c", *at));
        at += mark ? strlen(RANK_MARK) : 1;
    }
    return size < PATH_MAX ? USP_OK
                           : usp_error_set(err, USP_EINVAL, "--state: the path is too long");
}

typedef struct glimpse {
    int64_t steps, world;
} glimpse;

static usp_status glimpse_at(const char *path, glimpse *out, usp_error *err)
{
    usp_checkpoint *checkpoint;
    usp_status st = usp_checkpoint_read(path, &checkpoint, err);
    if (st == USP_OK)
        *out = (glimpse){ usp_checkpoint_progress(checkpoint)->steps,
                          usp_checkpoint_options(checkpoint)->world };
    usp_checkpoint_free(checkpoint);
    return st;
}

/* A rank that a grown job has added has no checkpoint, and must not take that for a fresh start. */
static usp_status check_fresh(const char *pattern, const usp_options *options, usp_error *err)
{
    char first[PATH_MAX];
    glimpse other;
    if (!options->rank || name_state(pattern, 0, first, NULL) != USP_OK ||
        glimpse_at(first, &other, NULL) != USP_OK || other.world == options->world)
        return USP_OK;
    return usp_error_set(err, USP_EMISMATCH,
                         "%s: saved with --world %" PRId64 ", and rank %" PRId64
                         " has no checkpoint; "
                         "give --resume-from what `unspool state merge` makes",
                         first, other.world, options->rank);
}

/* The further of the two, so that the same command also serves for each later resume. */
static usp_status load_either(const batch_job *job, const char *from, usp_error *err)
{
    glimpse given, own = { .steps = -1 };
    usp_status st = glimpse_at(from, &given, err);
    if (st != USP_OK)
        return st;
    st = job->state ? glimpse_at(job->state, &own, err) : USP_OK;
    if (st != USP_OK && st != USP_ENOTFOUND)
        return st;
    return usp_pipeline_load(job->pipeline, own.steps > given.steps ? job->state : from, err);
}

static usp_status load_state(batch_job *job, const cli_args *args, usp_error *err)
{
    const usp_options *options = usp_pipeline_options(job->pipeline);
    const char *pattern = job->state, *from = args->values[FLAG_RESUME_FROM];
    if (!pattern)
        return from ? load_either(job, from, err) : USP_OK;
    if (options->world > 1 && !strstr(pattern, RANK_MARK))
        return usp_error_set(err, USP_EINVAL,
                             "with several ranks, --state must contain " RANK_MARK
                             ", so that each has its own file");
    job->state = job->own_state;
    usp_status st = name_state(pattern, options->rank, job->own_state, err);
    if (st != USP_OK)
        return st;
    st = from ? load_either(job, from, err) : usp_pipeline_load(job->pipeline, job->state, err);
    /* A checkpoint that loads is no input, so a resume is spared a second walk of the corpus. */
    if ((st != USP_OK || from) && paths_check_state(args, job->state, err) != USP_OK)
        return USP_EINVAL;
    return st == USP_ENOTFOUND && !from ? check_fresh(pattern, options, err) : st;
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
                         "or SIGTERM, and at the end. {rank} in it stands for the rank" },
        [FLAG_RESUME_FROM] = { "resume-from", 0, "FILE", NULL, "resume from this checkpoint, such as a merged one, unless --state has got further" },
    },
    .takes = args_every_option,
    .run = run,
};
