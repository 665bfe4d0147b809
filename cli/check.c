/* unspool check: reads everything, lists what is bad, and measures the sequences. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/args.h"
#include "cli/check_print.h"
#include "cli/numbers.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "cli/signals.h"

enum { FLAG_JSON, FLAG_ALL, FLAG_UNROLLS, FLAG_READER };
enum { SHOWN_PER_FILE = 10, SHOWN_IN_ALL = 100 };

typedef struct check_job {
    bool json, terminal;
    int64_t problems, records; /* listed so far */
    progress_meter meter;
} check_job;

static bool on_problem(void *context, const usp_problem *problem)
{
    check_job *job = context;
    if (job->json) {
        check_json_problem(problem, !job->problems);
    } else {
        const char *end = problem->replaced ? " (replaced)\n" : "\n";
        output_bytes(problem->message, strlen(problem->message));
        output_bytes(end, strlen(end));
    }
    job->problems++;
    job->records += problem->status == USP_ERECORD;
    if (job->terminal)
        report_status("");
    return (job->terminal ? output_flush(NULL) : output_flush_if_full(NULL)) == USP_OK &&
           !signals_caught();
}

static bool on_progress(void *context, const usp_progress *progress)
{
    check_job *job = context;
    if (!(job->json && job->terminal && job->problems)) /* or it would overwrite an open line */
        progress_update(&job->meter, progress);
    return output_flush(NULL) == USP_OK && !signals_caught();
}

static usp_status read_unrolls(const char *list, int64_t *unrolls, size_t *count, usp_error *err)
{
    for (const char *at = list; at;) {
        size_t digits = strspn(at, "0123456789");
        errno = 0;
        unrolls[*count] = strtoll(at, NULL, 10);
        if (!digits || errno || (at[digits] && at[digits] != ',') ||
            ++*count == USP_CHECK_MAX_UNROLLS)
            return usp_error_set(err, USP_EINVAL,
                                 "--unrolls takes up to %d numbers, such as 35,70,140, not \"%s\"",
                                 USP_CHECK_MAX_UNROLLS - 1, list);
        at = at[digits] ? at + digits + 1 : NULL;
    }
    return USP_OK;
}

static void print_report(const check_job *job, const usp_check_report *report,
                         const usp_options *options)
{
    if (job->json) {
        check_json_report(report, job->problems > 0);
        return;
    }
    int64_t folded = report->bad_records - job->records;
    if (folded)
        output_printf("... and %s more bad record%s (--all lists them)\n",
                      numbers_grouped(folded).text, folded == 1 ? "" : "s");
    if (job->problems)
        output_printf("\n");
    check_print_text(report, options);
}

static usp_status verdict(const usp_check_report *report, usp_error *err)
{
    int64_t files = report->bad_files, records = report->bad_records;
    if (files || records)
        return usp_error_set(err, USP_EDATA,
                             "check failed: %" PRId64 " bad file%s, %" PRId64 " bad record%s",
                             files, files == 1 ? "" : "s", records, records == 1 ? "" : "s");
    return USP_OK;
}

static usp_status run(cli_args *args, usp_error *err)
{
    check_job job = { .json = args->values[FLAG_JSON] != NULL,
                      .terminal = isatty(STDOUT_FILENO),
                      .meter = progress_start(&(usp_progress){ 0 }, 1, INT64_MAX) };
    bool folds = job.terminal && !job.json && !args->values[FLAG_ALL];
    int64_t unrolls[USP_CHECK_MAX_UNROLLS];
    usp_check_options check = { .reader = args->values[FLAG_READER],
                                .unrolls = unrolls,
                                .problem = on_problem,
                                .progress = on_progress,
                                .context = &job,
                                .most_records = folds ? SHOWN_IN_ALL : 0,
                                .most_records_per_file = folds ? SHOWN_PER_FILE : 0 };
    usp_status st = read_unrolls(args->values[FLAG_UNROLLS], unrolls, &check.unroll_count, err);
    if (st != USP_OK)
        return st;

    usp_check_report *report;
    signals_defer();
    st = usp_check(args->files, args->file_count, &args->options, &check, &report, err);
    report_status("");
    if (st == USP_ECANCELLED)
        usp_error_set(err, st, "stopped by a signal; the rest is not checked");
    if (st == USP_OK)
        print_report(&job, report, &args->options);
    else if (job.json && job.problems)
        check_json_failure(err);
    if (output_flush(err) != USP_OK)
        st = USP_EIO;
    if (st == USP_OK)
        st = verdict(report, err);
    usp_check_report_free(report);
    return st;
}

const cli_command cli_check = {
    .name = "check",
    .summary = "find every bad file and record, and measure lengths and padding",
    .usage = "FILE... [FLAGS]",
    .description = "Reads everything as batch would, and goes on past what is wrong. Lists each bad\n"
                   "file and record, draws the sequences' lengths, and shows the padding of one\n"
                   "unshuffled epoch at several unrolls, with and without --pack. The exit status\n"
                   "is 1 if anything is bad, whatever --on-error says.",
    .example = "unspool check corpus.txt.gz --batch-size 64 --unroll 128 --targets",
    .flags = {
        [FLAG_JSON] = { "json", 0, NULL, NULL, "write one JSON object" },
        [FLAG_ALL] = { "all", 0, NULL, NULL,
                       "list every bad record on a terminal too, not just the first ones" },
        [FLAG_UNROLLS] = { "unrolls", 0, "N,N...", NULL,
                           "to measure beside --unroll (default: 1/4, 1/2, 2 and 4 times that)" },
        [FLAG_READER] = { "reader", 0, "lines|tfrecord|fixed:N|file", NULL,
                          "check such records, not a stream of batches, and measure their bytes" },
    },
    .takes = args_every_option,
    .run = run,
};
