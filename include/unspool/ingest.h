/* Reads records for a job that must lose and repeat none. It keeps a position in each file, so a
 * later run takes up appended data and new files. docs/ingest.md has the rules.
 *
 *     while ((st = usp_ingest_next(ingest, 10000, USP_FOREVER, &chunk, &err)) == USP_OK)
 *         if (!do_the_work(&chunk) || (st = usp_ingest_commit(ingest, &err)) != USP_OK)
 *             break;
 *
 * Threads: it starts none. One caller per job at a time, except for usp_ingest_cancel(). */
#ifndef UNSPOOL_INGEST_H
#define UNSPOOL_INGEST_H

#include <unspool/base.h>
#include <unspool/options.h>

typedef struct usp_ingest usp_ingest;

typedef struct usp_ingest_options {
    size_t size;
    const char *reader; /* "lines" (or NULL), "tfrecord", "fixed:N" or "file" */

    /* Give at most one: the file that usp_ingest_commit() writes, which is resumed from if it
     * exists and is locked while the job is open; or what usp_ingest_state() gave. */
    const char *state;
    usp_bytes resume;

    /* The file that usp_ingest_write() adds to, or NULL. A resume cuts it back to the last commit,
     * and is refused if `output_format`, which is any text or NULL, has changed. */
    const char *output;
    const char *output_format;

    bool follow;    /* wait for more at the end; implies hold_back */
    bool hold_back; /* leave a last record that may be half written for later */
    bool reread;    /* read a truncated or replaced file from its start, and do not refuse it */
} usp_ingest_options;

/* Finds the files (names, directories, globs, or "-" for standard input) and checks them against
 * the state. Of `text`, only split, field, encoding, delimiter, skip_header, on_error, max_record
 * and warn count. Either struct may be NULL.
 * Ownership: yours until usp_ingest_free(), which commits nothing. The options are copied.
 * Errors:    USP_EINVAL for wrong options, a state with a pipe, or a state or output among the
 *            inputs; USP_EMISMATCH names the file, output or option that has changed; USP_EDATA
 *            for a damaged state; USP_ESTATE if another run has it; USP_ENOTFOUND; USP_EIO. */
USP_API usp_status usp_ingest_open(const char *const *paths, size_t path_count,
                                   const usp_options *text, const usp_ingest_options *options,
                                   usp_ingest **out, usp_error *err);
USP_API void usp_ingest_free(usp_ingest *ingest);

#define USP_NO_NUMBER UINT64_MAX

/* Records of one file. Record i is records[i].length bytes at data + records[i].start. Its key is
 * path:records[i].number, or the path alone for the USP_NO_NUMBER of the "file" reader. */
typedef struct usp_ingest_chunk {
    const char *path;
    const char *data;
    const usp_span *records;
    size_t count;
    bool amends; /* the first was given before under the same key, when it was half written */
} usp_ingest_chunk;

/* Takes 1 to `most` records. A timeout does not end a wait on a pipe, and 0 does all that can be
 * done without waiting for files to grow.
 * Ownership: the chunk lasts until the next usp_ingest_next().
 * Errors:    USP_END after the last record; USP_ETIMEOUT. USP_ERECORD, USP_EDATA, USP_EMISMATCH
 *            and USP_EIO name the file and place, come after the records before them and repeat
 *            on later calls. The records taken so far can be committed after any of them. */
USP_API usp_status usp_ingest_next(usp_ingest *ingest, size_t most, int64_t timeout_ms,
                                   usp_ingest_chunk *out, usp_error *err);

/* Makes a waiting usp_ingest_next(), and each later one, return USP_ECANCELLED.
 * Threads: any. */
USP_API void usp_ingest_cancel(usp_ingest *ingest);

/* Adds bytes to the output, in one system call.
 * Errors: USP_ESTATE with no output; USP_EIO, after which nothing can be committed. */
USP_API usp_status usp_ingest_write(usp_ingest *ingest, const void *data, size_t size,
                                    usp_error *err);

/* Records that all the records taken so far are dealt with: syncs the output, then replaces the
 * state file atomically and syncs that. It does nothing if nothing has changed.
 * usp_ingest_finish() also ends the writing, so that a resume refuses bytes that someone else has
 * added to the output, and does not cut them off.
 * Errors: USP_ESTATE with no state file; USP_EIO. */
USP_API usp_status usp_ingest_commit(usp_ingest *ingest, usp_error *err);
USP_API usp_status usp_ingest_finish(usp_ingest *ingest, usp_error *err);

/* The state after the records taken so far, to store in your own transaction.
 * Ownership: yours until usp_bytes_free().
 * Errors:    USP_EINVAL if an input is a pipe, or if the job has an output. */
USP_API usp_status usp_ingest_state(usp_ingest *ingest, usp_bytes *out, usp_error *err);

typedef struct usp_ingest_totals {
    int64_t records;  /* these four count the runs before this one too */
    int64_t skipped;  /* bad records left out */
    int64_t replaced; /* bad records mended */
    int64_t amended;  /* records given again, because they had been half written */
    int64_t held;     /* of the files last looked at, those whose end is being held back */
    int64_t bytes_read, bytes_total; /* of those files as stored, about; the total -1 for a pipe */
    int64_t output_size;             /* at the last commit; -1 with no output */
} usp_ingest_totals;

/* Takes time in proportion to the number of files. The result lasts until the next such call. */
USP_API const usp_ingest_totals *usp_ingest_progress(usp_ingest *ingest);

#endif
