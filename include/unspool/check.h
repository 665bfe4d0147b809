/* The preflight for a long job: reads everything once, goes on past whatever is wrong, and measures
 * the sequences. docs/check.md defines the figures. */
#ifndef UNSPOOL_CHECK_H
#define UNSPOOL_CHECK_H

#include <unspool/pipeline.h>

#define USP_CHECK_MAX_UNROLLS 16

/* A bad record, or a file that cannot be read to its end. */
typedef struct usp_problem {
    usp_status status;      /* USP_ERECORD for a record; USP_EDATA, USP_ENOTFOUND or USP_EIO */
    bool replaced;          /* on_error mended the record, so it is among the sequences */
    const char *file;       /* as it was given: any bytes */
    int64_t line, offset;   /* each is -1 if the place is not known that way */
    const char *shown_file; /* this and the next two are UTF-8, and safe for a terminal */
    const char *cause;
    const char *message; /* "file:line: cause" */
} usp_problem;

/* All zeros, or NULL for the whole struct, gives the defaults. The callbacks may be NULL. They run
 * on the caller's thread, get what lasts until they return, and stop the check with false. */
typedef struct usp_check_options {
    size_t size;

    /* NULL, or a reader as usp_reader_options_parse() takes it. Its records then stand for the
     * sequences and their bytes for the tokens, and no padding is measured. Of the stream's options
     * only encoding, skip_header, max_record and threads may be set. */
    const char *reader;

    /* To measure beside the stream's own. With none: a quarter, half, twice and four times that. */
    const int64_t *unrolls;
    size_t unroll_count; /* under USP_CHECK_MAX_UNROLLS */

    bool (*problem)(void *context, const usp_problem *problem);    /* in the order of the input */
    bool (*progress)(void *context, const usp_progress *progress); /* several times a second */
    void *context;

    /* If above 0, bad records past so many are only counted, which is much quicker. */
    int64_t most_records, most_records_per_file;
} usp_check_options;

typedef struct usp_length_bin {
    int64_t least, most; /* both included */
    int64_t count;
} usp_length_bin;

/* One unshuffled epoch without shards, counting the idle rows at its end. */
typedef struct usp_padding {
    int64_t batches;
    int64_t padding; /* steps that hold no token */
    double waste;    /* their share of all steps, from 0 to 1 */
} usp_padding;

typedef struct usp_unroll_cost {
    int64_t unroll;
    usp_padding padded, packed;
} usp_unroll_cost;

typedef struct usp_check_report {
    int64_t files, bytes; /* as stored */
    int64_t bad_files;    /* damaged, missing or unreadable */
    int64_t bad_records;  /* with those that were replaced */
    int64_t replaced;
    int64_t sequences, tokens;

    /* Of the sequences' total_length; zeros if there are none. A percentile above 65536 is up to
     * 0.1% too high. */
    int64_t shortest, median, p90, p99, longest;
    char *longest_file; /* where the first of the longest starts, or NULL */
    int64_t longest_line, longest_offset;
    usp_length_bin *bins;
    size_t bin_count;

    int64_t batch_size;
    usp_unroll_cost *unrolls; /* rising */
    size_t unroll_count;
} usp_check_report;

/* Reads the files as a pipeline with these options would, in one unshuffled epoch without shards.
 * Bad input is no error: it goes to `problem`, and is counted in the report.
 * Ownership: `out` is yours until usp_check_report_free().
 * Errors:    USP_EINVAL for wrong options; those of the vocabulary or of your tokenizer;
 *            USP_ECANCELLED if a callback returned false; USP_ENOMEM. */
USP_API usp_status usp_check(const char *const *paths, size_t path_count,
                             const usp_options *options, const usp_check_options *check,
                             usp_check_report **out, usp_error *err);
USP_API void usp_check_report_free(usp_check_report *report);

#endif
