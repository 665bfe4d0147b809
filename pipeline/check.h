/* What a check's two ways of reading share: the report so far, and telling the caller. */
#ifndef USP_PIPELINE_CHECK_H
#define USP_PIPELINE_CHECK_H

#include <unspool/reader.h>

#include "pipeline/check_lengths.h"
#include "src/core/sync.h"

typedef struct usp_checker {
    usp_check_options given;
    usp_reader_options reader; /* zeros for a stream */
    char *const *names;        /* of the files, and of what could not be listed */
    size_t name_count;
    usp_check_report *report;
    usp_lengths *lengths;
    int64_t bytes_total; /* about, or -1 */
    usp_deadline next_progress;
} usp_checker;

/* Where a record starts: -1 for what is not known. */
typedef struct usp_record_place {
    int64_t line, offset;
} usp_record_place;

/* The place that a key's number stands for, which depends on the reader. */
usp_record_place usp_checker_place(const usp_checker *checker, int64_t number);

/* Each of these three returns USP_ECANCELLED if the caller has had enough. */

/* Counts and tells what ended a file. A failure that is not the file's, such as USP_ENOMEM, is
 * returned. */
usp_status usp_checker_bad_file(usp_checker *checker, const char *file, const usp_error *failure,
                                usp_error *err);
usp_status usp_checker_bad_record(usp_checker *checker, const char *file, usp_record_place place,
                                  const char *cause, bool replaced, usp_error *err);

/* Tells the progress, if that is due. */
usp_status usp_checker_tick(usp_checker *checker, usp_error *err);

usp_status usp_checker_set_longest(usp_checker *checker, uint32_t length, const char *file,
                                   usp_record_place place, usp_error *err);

/* These read the files as a pipeline does, and as a reader does. */
usp_status usp_check_stream(usp_checker *checker, const usp_options *options, usp_error *err);
usp_status usp_check_with_reader(usp_checker *checker, const usp_options *options, usp_error *err);

#endif
