#include "pipeline/check.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline/expand.h"
#include "pipeline/options.h"
#include "src/core/error.h"
#include "src/core/sized.h"

enum { PROGRESS_EVERY_MS = 50 };

static usp_status cancelled(usp_error *err)
{
    return usp_fail(err, USP_ECANCELLED, "the check was cancelled");
}

static usp_status tell(const usp_checker *checker, const usp_problem *problem, usp_error *err)
{
    const usp_check_options *given = &checker->given;
    return !given->problem || given->problem(given->context, problem) ? USP_OK : cancelled(err);
}

usp_record_place usp_checker_place(const usp_checker *checker, int64_t number)
{
    const usp_reader_options *reader = &checker->reader;
    if (reader->kind == USP_READER_LINES)
        return (usp_record_place){ .line = number, .offset = -1 };
    if (reader->kind == USP_READER_FIXED)
        number = reader->header_bytes +
                 number * (reader->hop_bytes ? reader->hop_bytes : reader->record_bytes);
    return (usp_record_place){ .line = -1, .offset = number };
}

/* Takes `before`, a number and ": " from the front of a text, if they are there. */
static bool take_number(const char **text, const char *before, int64_t *number)
{
    if (strncmp(*text, before, strlen(before)) != 0)
        return false;
    const char *digits = *text + strlen(before);
    size_t size = strspn(digits, "0123456789");
    if (!size || strncmp(digits + size, ": ", 2) != 0)
        return false;
    *number = strtoll(digits, NULL, 10);
    *text = digits + size;
    return true;
}

/* The library's messages are "file: cause", with ":number", "@offset" or ": byte N" after the file.
 */
static void take_apart(const usp_checker *checker, usp_problem *problem)
{
    size_t size = strlen(problem->shown_file);
    if (strncmp(problem->message, problem->shown_file, size) != 0)
        return;
    const char *rest = problem->message + size;
    int64_t number;
    if (take_number(&rest, ":", &number)) {
        usp_record_place place = usp_checker_place(checker, number);
        problem->line = place.line;
        problem->offset = place.offset;
    } else if (!take_number(&rest, "@", &problem->offset)) {
        take_number(&rest, ": byte ", &problem->offset);
    }
    if (strncmp(rest, ": ", 2) == 0)
        problem->cause = rest + 2;
}

usp_status usp_checker_bad_file(usp_checker *checker, const char *file, const usp_error *failure,
                                usp_error *err)
{
    usp_status st = failure->status;
    if (st != USP_EDATA && st != USP_ERECORD && st != USP_ENOTFOUND && st != USP_EIO)
        return usp_repeat(err, failure);
    usp_error shown;
    usp_error_set(&shown, USP_OK, "%s", file);
    usp_problem problem = { .status = st == USP_ERECORD ? USP_EDATA : st,
                            .file = file,
                            .line = -1,
                            .offset = -1,
                            .shown_file = shown.message,
                            .cause = failure->message,
                            .message = failure->message };
    take_apart(checker, &problem);
    checker->report->bad_files++;
    return tell(checker, &problem, err);
}

usp_status usp_checker_bad_record(usp_checker *checker, const char *file, usp_record_place place,
                                  const char *cause, bool replaced, usp_error *err)
{
    usp_error shown;
    char message[2 * sizeof shown.message + 32];
    bool by_line = place.line >= 0;
    usp_error_set(&shown, USP_OK, "%s", file);
    (void)snprintf(message, sizeof message, "%s%c%" PRId64 ": %s", shown.message,
                   by_line ? ':' : '@', by_line ? place.line : place.offset, cause);
    const usp_problem problem = { .status = USP_ERECORD,
                                  .replaced = replaced,
                                  .file = file,
                                  .line = place.line,
                                  .offset = place.offset,
                                  .shown_file = shown.message,
                                  .cause = cause,
                                  .message = message };
    return tell(checker, &problem, err);
}

usp_status usp_checker_tick(usp_checker *checker, usp_error *err)
{
    if (usp_deadline_left(&checker->next_progress))
        return USP_OK;
    const usp_check_report *report = checker->report;
    const usp_progress progress = { .sequences = report->sequences,
                                    .tokens = report->tokens,
                                    .skipped = report->bad_records - report->replaced,
                                    .replaced = report->replaced,
                                    .bytes_read = report->bytes,
                                    .bytes_total = checker->bytes_total };
    const usp_check_options *given = &checker->given;
    checker->next_progress.at_ns = 0;
    return !given->progress || given->progress(given->context, &progress) ? USP_OK : cancelled(err);
}

usp_status usp_checker_set_longest(usp_checker *checker, uint32_t length, const char *file,
                                   usp_record_place place, usp_error *err)
{
    usp_check_report *report = checker->report;
    free(report->longest_file);
    report->longest_file = strdup(file);
    report->longest = length;
    report->longest_line = place.line;
    report->longest_offset = place.offset;
    return report->longest_file ? USP_OK : usp_no_memory(err);
}

/* Adds up the sizes, and refuses a pipe that is named twice: its second reader would hang. */
static usp_status survey(usp_checker *checker, usp_error *err)
{
    typedef struct pipe_identity {
        dev_t device;
        ino_t inode;
    } pipe_identity;
    usp_buffer pipes = { 0 };
    usp_status st = USP_OK;
    int64_t bytes = 0;
    checker->bytes_total = -1;
    for (size_t i = 0; st == USP_OK && i < checker->name_count; i++) {
        const char *name = checker->names[i];
        struct stat info;
        bool is_stdin = strcmp(name, "-") == 0;
        st = usp_checker_tick(checker, err);
        if (st != USP_OK || (is_stdin ? fstat(STDIN_FILENO, &info) : stat(name, &info)) != 0)
            continue;
        if (!is_stdin && !S_ISFIFO(info.st_mode)) {
            bytes += S_ISREG(info.st_mode) ? info.st_size : 0;
            continue;
        }
        const pipe_identity *seen = (const pipe_identity *)pipes.data;
        for (size_t k = 0; k < pipes.size / sizeof *seen; k++)
            if (seen[k].device == info.st_dev && seen[k].inode == info.st_ino)
                st = usp_fail(err, USP_EINVAL,
                              "%s: a pipe can be read only once, and it was already given", name);
        if (!usp_buffer_append(&pipes, &(pipe_identity){ info.st_dev, info.st_ino }, sizeof *seen))
            st = usp_no_memory(err);
    }
    checker->bytes_total = pipes.size ? -1 : bytes;
    usp_buffer_clear(&pipes);
    return st;
}

/* One allocation, which starts with the report. */
static usp_check_report *new_report(void)
{
    struct {
        usp_check_report report;
        usp_length_bin bins[USP_CHECK_MAX_BINS];
        usp_unroll_cost unrolls[USP_CHECK_MAX_UNROLLS];
    } *whole = calloc(1, sizeof *whole);
    if (!whole)
        return NULL;
    whole->report.bins = whole->bins;
    whole->report.unrolls = whole->unrolls;
    return &whole->report;
}

usp_status usp_check(const char *const *paths, size_t path_count, const usp_options *options,
                     const usp_check_options *check, usp_check_report **out, usp_error *err)
{
    usp_options taken;
    usp_buffer names = { 0 };
    usp_checker checker = { .report = new_report(),
                            .lengths = calloc(1, sizeof *checker.lengths),
                            .next_progress = { .timeout_ms = PROGRESS_EVERY_MS } };
    *out = NULL;
    usp_status st = checker.report && checker.lengths ? usp_options_take(options, &taken, err)
                                                      : usp_no_memory(err);
    if (st == USP_OK)
        st = USP_TAKE_SIZED(usp_check_options, most_records_per_file, check, &checker.given, err);
    if (st == USP_OK)
        st = usp_expand_all(paths, path_count, &names, err);
    if (st == USP_OK) {
        checker.names = (char *const *)names.data;
        checker.name_count = names.size / sizeof(char *);
        checker.report->files = (int64_t)checker.name_count;
        checker.report->longest_line = checker.report->longest_offset = -1;
        st = survey(&checker, err);
    }
    if (st == USP_OK)
        st = checker.given.reader ? usp_check_with_reader(&checker, &taken, err)
                                  : usp_check_stream(&checker, &taken, err);
    if (st == USP_OK) {
        usp_lengths_summarize(checker.lengths, checker.report);
        *out = checker.report;
    } else {
        usp_check_report_free(checker.report);
    }
    usp_names_clear(&names);
    free(checker.lengths);
    return st;
}

void usp_check_report_free(usp_check_report *report)
{
    if (report)
        free(report->longest_file);
    free(report);
}
