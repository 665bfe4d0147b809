/* Looks inside a pipeline's checkpoints, and merges them, without the files that they belong to. */
#ifndef UNSPOOL_CHECKPOINT_H
#define UNSPOOL_CHECKPOINT_H

#include <unspool/base.h>
#include <unspool/options.h>
#include <unspool/pipeline.h>

typedef struct usp_checkpoint usp_checkpoint;

/* Ownership: yours until usp_checkpoint_free(), and so is everything the calls below point at.
 * Threads:   it never changes, so any number of threads may read it.
 * Errors:    USP_ENOTFOUND; USP_EIO; USP_EDATA if it is damaged or from a later version. */
USP_API usp_status usp_checkpoint_load(const char *path, usp_checkpoint **out, usp_error *err);
USP_API void usp_checkpoint_free(usp_checkpoint *checkpoint);

USP_API int usp_checkpoint_version(const usp_checkpoint *checkpoint);
USP_API const usp_progress *usp_checkpoint_progress(const usp_checkpoint *checkpoint);

/* Those that shape the stream, and `epochs`, `rank` and `world`; the rest are defaults. `vocab` has
 * no directory. */
USP_API const usp_options *usp_checkpoint_get_options(const usp_checkpoint *checkpoint);

/* Whether the input of all its shards has run out, so that rows are going idle. */
USP_API bool usp_checkpoint_drained(const usp_checkpoint *checkpoint);

typedef struct usp_checkpoint_file {
    const char *name; /* without its directory */
    int64_t size;     /* when the job first started */
    bool open;        /* being read, so a resume also compares samples of its bytes */
} usp_checkpoint_file;

typedef struct usp_checkpoint_row {
    int64_t insertion_index; /* -1 if the row takes a new sequence next; the rest is then 0 */
    size_t file;
    int64_t line;   /* of the record, or -1 if its key is an offset */
    int64_t offset; /* of the record, or -1 if its unfinished tokens are in the checkpoint */
    int32_t epoch;
    int32_t done; /* steps handed out */
    int32_t total_length;
} usp_checkpoint_row;

/* Each takes an index from 0 and returns NULL past the last. Rows are the rank's, and a state is
 * [rows, ...]. */
USP_API const usp_checkpoint_file *usp_checkpoint_file_at(const usp_checkpoint *checkpoint,
                                                          size_t index);
USP_API const usp_checkpoint_row *usp_checkpoint_row_at(const usp_checkpoint *checkpoint,
                                                        size_t index);
USP_API const usp_tensor *usp_checkpoint_state_at(const usp_checkpoint *checkpoint, size_t index,
                                                  const char **name);

typedef struct usp_checkpoint_output {
    const char *name; /* without its directory */
    int64_t size;     /* bytes that are safely written */
    const char *format;
} usp_checkpoint_output;

/* The files of the exporter that saved it, in the same manner. */
USP_API const usp_checkpoint_output *usp_checkpoint_output_at(const usp_checkpoint *checkpoint,
                                                              size_t index);

/* Joins the checkpoints of all ranks of a job, in any order, into one from which any rank of any
 * world resumes: in memory (yours until usp_bytes_free()), or in a file that is replaced
 * atomically.
 * Errors: USP_EMISMATCH names a missing or repeated rank, ranks at unequal steps (one that has
 *         finished may be behind), or what differs between their jobs; those of loading; USP_EIO.
 */
USP_API usp_status usp_checkpoint_merge(const usp_bytes *parts, size_t count, usp_bytes *out,
                                        usp_error *err);
USP_API usp_status usp_checkpoint_merge_files(const char *const *paths, size_t count,
                                              const char *output, usp_error *err);

#endif
