/* An output file that a killed job can go on with. A job does this, in this order:
 *
 *     usp_sink_open()                 takes the lock, so that the state cannot move any more
 *     read the state, check all else
 *     usp_sink_start()                cuts the file back to the state's mark, or empties it
 *     usp_sink_sync(), save the mark  before the first write, and then from time to time
 *
 * The file is never behind a saved mark, and what lies beyond one is made again.
 * After a failed write or sync every later one repeats the error. One thread at a time. */
#ifndef USP_PIPELINE_SINK_H
#define USP_PIPELINE_SINK_H

#include "src/core/wire.h"

typedef struct usp_sink usp_sink;

typedef struct usp_sink_mark {
    uint64_t size;
    uint64_t header;     /* bytes at the start that may be rewritten, and so are not hashed */
    uint64_t head, tail; /* hashes of up to 4 KiB after the header, and before `size` */
    /* The run stopped here, so more bytes are someone else's and are refused, not cut off. Save a
     * mark that is not closed before you write again. */
    bool closed;
} usp_sink_mark;

void usp_sink_mark_put(usp_writer *out, const usp_sink_mark *mark);
usp_sink_mark usp_sink_mark_get(usp_parser *in);

/* Locks the file if it exists, and neither makes nor changes it. Unless it must be `resumable`, it
 * may also be a device, a pipe, or "-" for standard output.
 * Errors: USP_EIO, also if another run has the file; USP_EINVAL, also for the name of a compressed
 * file; USP_ENOMEM. */
usp_status usp_sink_open(const char *path, bool resumable, usp_sink **out, usp_error *err);

/* Drops what was not flushed, and the lock. */
void usp_sink_free(usp_sink *sink);

/* Whether it is a regular file, or will be one. */
bool usp_sink_is_file(const usp_sink *sink);

bool usp_sink_is_terminal(const usp_sink *sink);

/* Changes nothing. USP_EMISMATCH names a file that is missing, shorter or not the one that was
 * marked; `state` is where the mark came from. */
usp_status usp_sink_check(const usp_sink *sink, const usp_sink_mark *mark, const char *state,
                          usp_error *err);

/* Checks the file and cuts it back to `mark`, or makes it anew if that is NULL. One that ends at
 * its mark is not touched. */
usp_status usp_sink_start(usp_sink *sink, const usp_sink_mark *mark, const char *state,
                          usp_error *err);

/* Gathers bytes, and writes them out in large pieces. */
usp_status usp_sink_write(usp_sink *sink, const void *data, size_t size, usp_error *err);

/* The bytes so far, gathered or written. */
uint64_t usp_sink_size(const usp_sink *sink);

/* Whether any of them come after the header. */
bool usp_sink_holds_data(const usp_sink *sink);

/* Hands all that has gathered to the system. */
usp_status usp_sink_flush(usp_sink *sink, usp_error *err);

/* Flushes, and learns of a full disk from a file system that tells only when a file is closed. */
usp_status usp_sink_settle(usp_sink *sink, usp_error *err);

/* Flushes a resumable sink, waits for the disk, and gives the mark to save, which is not closed.
 * A file that was removed or changed its size under the job is USP_EIO. */
usp_status usp_sink_sync(usp_sink *sink, usp_sink_mark *mark, usp_error *err);

/* A file's first `size` bytes, which no mark hashes. Writing them is the first write to a new file;
 * later it replaces them in place, even before usp_sink_start(), and syncs a resumable file. */
usp_status usp_sink_get_header(const usp_sink *sink, void *data, size_t size, usp_error *err);
usp_status usp_sink_put_header(usp_sink *sink, const void *data, size_t size, usp_error *err);

#endif
