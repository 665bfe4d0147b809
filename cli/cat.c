/* unspool cat: the records of files, with a position in each. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/args.h"
#include "cli/cat_format.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "cli/signals.h"
#include "ingest/front_end.h"
#include "pipeline/front_end.h"

enum {
    FLAG_KEYS,
    FLAG_FORMAT,
    FLAG_LIMIT,
    FLAG_STATE,
    FLAG_OUTPUT,
    FLAG_FOLLOW,
    FLAG_HOLD_BACK,
    FLAG_REREAD,
    FLAG_READER
};

/* A state of very many files is saved less often, so that saving takes a small part of the time. */
static const double SAVE_SECONDS = 1.0, SAVE_PATIENCE = 20;

typedef struct cat_job {
    usp_ingest *ingest;
    usp_ingest_options options;
    cat_format format;
    int64_t left; /* of --limit */
    int64_t first_record;
    double save_at;
    progress_meter meter;
} cat_job;

static usp_status choose_format(cat_job *job, const cli_args *args, usp_error *err)
{
    static const char *const names[][2] = { [CAT_TEXT] = { "text", "text --keys" },
                                            [CAT_JSONL] = { "jsonl", "jsonl" },
                                            [CAT_BASE64] = { "base64", "base64 --keys" } };
    const char *name = args->values[FLAG_FORMAT];
    for (cat_kind kind = CAT_TEXT; kind <= CAT_BASE64; kind++) {
        if (strcmp(name, names[kind][0]) != 0)
            continue;
        job->format = (cat_format){
            .kind = kind,
            .keys = args->values[FLAG_KEYS] != NULL,
            .paragraphs = kind == CAT_TEXT && args->options.split == USP_SPLIT_PARAGRAPH,
            .terminal = !job->options.output && isatty(STDOUT_FILENO),
        };
        job->options.output_format = names[kind][job->format.keys];
        return USP_OK;
    }
    return usp_error_set(err, USP_EINVAL, "--format takes text, jsonl or base64, not \"%s\"", name);
}

/* It would be read as it is written, without end. */
static usp_status check_redirection(const cli_args *args, usp_error *err)
{
    struct stat info;
    if (fstat(STDOUT_FILENO, &info) != 0 || !S_ISREG(info.st_mode))
        return USP_OK;
    const char *input;
    usp_status st = usp_path_reaching(args->files, args->file_count, "/dev/stdout", &input, err);
    if (input)
        return usp_error_set(err, USP_EINVAL,
                             "standard output is one of the inputs (%s): choose another path",
                             input);
    return st;
}

static usp_progress progress_of(const cat_job *job)
{
    usp_ingest_totals totals = *usp_ingest_progress(job->ingest);
    return (usp_progress){ .bytes_read = totals.bytes_read, .bytes_total = totals.bytes_total };
}

static usp_status open_job(cat_job *job, const cli_args *args, usp_error *err)
{
    const char *output = args->values[FLAG_OUTPUT];
    job->options =
        (usp_ingest_options){ .size = sizeof job->options,
                              .reader = args->values[FLAG_READER],
                              .state = args->values[FLAG_STATE],
                              .output = output && strcmp(output, "-") != 0 ? output : NULL,
                              .follow = args->values[FLAG_FOLLOW] != NULL,
                              .hold_back = args->values[FLAG_HOLD_BACK] != NULL,
                              .reread = args->values[FLAG_REREAD] != NULL };
    usp_status st = args_count(args, FLAG_LIMIT, &job->left, err);
    if (st == USP_OK)
        st = choose_format(job, args, err);
    if (st == USP_OK && !job->options.output)
        st = check_redirection(args, err);
    if (st == USP_OK)
        st = usp_ingest_open(args->files, args->file_count, &args->options, &job->options,
                             &job->ingest, err);
    if (st != USP_OK)
        return st;

    usp_progress first = progress_of(job);
    job->first_record = usp_ingest_progress(job->ingest)->records;
    job->meter = progress_start(&first, 1, INT64_MAX);
    job->meter.visible &= !job->format.terminal && !job->options.follow;
    job->save_at = signals_now() + SAVE_SECONDS;
    if (first.bytes_total >= 0) /* a silent pipe would keep a signal waiting */
        signals_defer();
    return USP_OK;
}

static usp_status write_chunk(cat_job *job, const usp_ingest_chunk *chunk, usp_error *err)
{
    usp_string lines;
    usp_status st = cat_format_chunk(&job->format, chunk, &lines, err);
    if (st != USP_OK)
        return st;
    job->left -= (int64_t)chunk->count;
    return job->options.output ? usp_ingest_write(job->ingest, lines.data, lines.size, err)
                               : output_at_once(lines.data, lines.size, err);
}

static usp_status on_tick(cat_job *job, usp_error *err)
{
    double now = signals_now();
    if (job->meter.visible && now >= job->meter.due_at) {
        usp_progress progress = progress_of(job);
        progress_update(&job->meter, &progress);
    }
    if (!job->options.state || now < job->save_at)
        return USP_OK;
    usp_status st = usp_ingest_commit(job->ingest, err);
    double pause = (signals_now() - now) * SAVE_PATIENCE;
    job->save_at = signals_now() + (pause > SAVE_SECONDS ? pause : SAVE_SECONDS);
    return st;
}

/* After a failure to read, which goes in `stop`, all that was taken has still been written. */
static usp_status copy(cat_job *job, usp_error *stop, usp_error *err)
{
    usp_status st = USP_OK;
    while (st == USP_OK && job->left) {
        usp_ingest_chunk chunk;
        usp_error cause;
        st = usp_ingest_next(job->ingest, (size_t)job->left, SIGNALS_TICK_MS, &chunk, &cause);
        if (st != USP_OK && st != USP_ETIMEOUT) {
            if (st != USP_END)
                *stop = cause;
            return USP_OK;
        }
        st = st == USP_OK ? write_chunk(job, &chunk, err) : USP_OK;
        if (st == USP_OK && signals_take_tick()) {
            if (signals_caught())
                break;
            st = on_tick(job, err);
        }
    }
    return st;
}

static void report_totals(const cat_job *job)
{
    usp_ingest_totals totals = *usp_ingest_progress(job->ingest);
    int64_t count = totals.records - job->first_record;
    char before[64] = "", held[96] = "";
    if (job->first_record)
        (void)snprintf(before, sizeof before, " (%" PRId64 " in all)", totals.records);
    if (totals.held)
        (void)snprintf(held, sizeof held, "; the unfinished end of %" PRId64 " file%s held back",
                       totals.held, totals.held == 1 ? "" : "s");
    report_line("%" PRId64 " record%s%s, %" PRId64 " skipped, %" PRId64 " replaced%s%s", count,
                count == 1 ? "" : "s", before, totals.skipped, totals.replaced, held,
                report_run_note(0).text);
}

static usp_status run_job(cat_job *job, usp_error *err)
{
    usp_error stop = { .status = USP_OK };
    usp_status st = copy(job, &stop, err);
    report_status("");
    if (st == USP_OK && job->options.state)
        st = usp_ingest_finish(job->ingest, err);
    if (stop.status != USP_OK && st != USP_OK)
        return usp_error_set(err, st, "%s; then %s", stop.message, err->message);
    if (stop.status != USP_OK)
        return (*err = stop).status;
    if (st == USP_OK)
        report_totals(job);
    return st;
}

static usp_status run(cli_args *args, usp_error *err)
{
    cat_job job = { .left = INT64_MAX };
    usp_status st = open_job(&job, args, err);
    if (st == USP_OK)
        st = run_job(&job, err);
    usp_ingest_free(job.ingest);
    free(job.format.data);
    return st;
}

const cli_command cli_cat = {
    .name = "cat",
    .summary = "copy records, and take up appended data and new files on a rerun",
    .usage = "FILE... [FLAGS]",
    .description = "Writes the records of the files, blank ones included, one a line. A FILE is\n"
                   "plain, gzip, lz4 or zstd; a directory; a glob; or - for standard input. With\n"
                   "--state and -o, a job that is killed and rerun loses and repeats nothing. To\n"
                   "standard output it may then repeat records, but never skips one.",
    .example = "unspool cat corpus.txt.gz --keys --state cat.state -o records.txt",
    .flags = {
        [FLAG_KEYS] = { "keys", 0, NULL, NULL, "start each line with the record's key and a tab" },
        [FLAG_FORMAT] = { "format", 0, "text|jsonl|base64", "text",
                          "the last two keep binary and multi-line records apart" },
        [FLAG_LIMIT] = { "limit", 0, "N", NULL, "stop after N records in this run" },
        [FLAG_STATE] = { "state", 0, "FILE", NULL,
                         "keep each file's position in FILE, which is saved about once a second, on "
                         "SIGINT or SIGTERM, and at the end" },
        [FLAG_OUTPUT] = { "output", 'o', "FILE", NULL, "write to FILE; with --state, exactly once" },
        [FLAG_FOLLOW] = { "follow", 0, NULL, NULL, "wait for more records and new files; implies --hold-back" },
        [FLAG_HOLD_BACK] = { "hold-back", 0, NULL, NULL, "leave a half-written last record for a later run" },
        [FLAG_REREAD] = { "reread", 0, NULL, NULL,
                          "read a truncated or replaced file from its start, and do not refuse it" },
        [FLAG_READER] = { "reader", 0, "lines|tfrecord|fixed:N|file", "lines",
                          "what the files hold: text, TFRecord frames, records of N bytes, or one record each" },
    },
    .takes = usp_ingest_takes,
    .run = run,
};
