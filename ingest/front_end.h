/* What the command and the Python package need of ingestion beyond the public API. It is not
 * installed or exported. */
#ifndef USP_INGEST_FRONT_END_H
#define USP_INGEST_FRONT_END_H

#include <unspool/ingest.h>

/* Whether a row of the options table applies to ingestion. The others are ignored. */
bool usp_ingest_takes(const char *option);

/* Opens a state file only to look at it, without its files or its lock.
 * Ownership: yours until usp_ingest_free().
 * Errors:    USP_ENOTFOUND; USP_EMISMATCH for another kind of file; USP_EDATA; USP_EIO. */
usp_status usp_ingest_inspect(const char *path, usp_ingest **out, usp_error *err);

/* A setting that a resume must repeat, from 0, such as "split" and "line". False past the last.
 * The strings last as long as the job. */
bool usp_ingest_setting_at(const usp_ingest *ingest, size_t index, const char **name,
                           const char **value);

typedef struct usp_ingest_file {
    const char *path; /* as last given; lasts until the next usp_ingest_next() */
    int64_t size;     /* when it was last looked at */
    int64_t passed;   /* lines, or records of another reader, before its position */
    bool finished;    /* nothing was left at that size */
} usp_ingest_file;

/* Each file that the state knows, from 0. False past the last. */
bool usp_ingest_file_at(const usp_ingest *ingest, size_t index, usp_ingest_file *out);

#endif
