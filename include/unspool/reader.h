/* Readers: the lines, TFRecord frames, fixed-length records or whole contents of one file after
 * another, in any codec, with a state that can be saved and restored at any record. A reader starts
 * no threads.
 *
 * Threads: any number may share a reader, and each record goes to one of them. */
#ifndef UNSPOOL_READER_H
#define UNSPOOL_READER_H

#include <unspool/source.h>

typedef struct usp_reader usp_reader;

typedef enum usp_reader_kind {
    /* The TextLineReader. A line ends at LF or at the end of the file. A leading BOM and the CR of
     * a CRLF are dropped, and all other bytes pass unchecked. An empty line is a record. */
    USP_READER_LINES,
    /* The payloads of TFRecord frames, with both checksums verified. */
    USP_READER_TFRECORD,
    /* Record i is the record_bytes bytes at header_bytes + i * hop_bytes. A partial last record is
     * an error. */
    USP_READER_FIXED,
    /* Each file is one record, even an empty one. */
    USP_READER_FILE,
} usp_reader_kind;

/* All zeros, or NULL for the whole struct, reads lines. Leave zero what the kind does not use. */
typedef struct usp_reader_options {
    size_t size;
    usp_reader_kind kind;
    usp_compression compression; /* the default is AUTO for lines and TFRecord, otherwise NONE */
    int64_t max_record;          /* bytes in a record, up to 2 GiB; 0 means 256 MiB */

    /* For lines. */
    int64_t skip_header_lines; /* in each file */
    const char *encoding;      /* as for usp_source_open() */

    /* For fixed-length records. All count decoded bytes. */
    int64_t record_bytes;               /* from 1 to max_record */
    int64_t header_bytes, footer_bytes; /* in each file; the footer is at most max_record */
    int64_t hop_bytes;                  /* from one start to the next; 0 means record_bytes */
} usp_reader_options;

/* Sets the kind, and the options that the text names, from the value of a flag:
 *
 *     lines[,header=LINES]    tfrecord    fixed:N[,header=N][,footer=N][,hop=N]    file
 *
 * Each may be followed by ",compression=" and auto, none, gzip, zlib, lz4 or zstd. N may end in K,
 * M or G. Whether the options fit together is checked when a reader is made.
 * Errors: USP_EINVAL, which leaves the options as they were. */
USP_API usp_status usp_reader_options_parse(usp_reader_options *options, const char *text,
                                            usp_error *err);

/* Gives the next file's name, or "-" for standard input, in storage that lasts until its next call.
 * It may wait up to `timeout_ms`. Any status but USP_OK goes to the caller of the read, and the
 * next read asks again: USP_END says that there are no more names, USP_ETIMEOUT none yet.
 *
 * `index` counts the names given so far, and is part of the reader's state. If the name depends
 * only on `index`, a restored reader goes on exactly. If names come from elsewhere, such as a
 * queue, save and restore that along with the reader, while no read is running.
 *
 * Threads: one call at a time, on a thread that is reading. It must not read from the reader. */
typedef usp_status usp_next_name(void *context, int64_t index, int64_t timeout_ms,
                                 const char **name, usp_error *err);

/* Make a reader of the files that a callback names, or of a fixed list, which is copied. Neither
 * opens a file yet.
 * Ownership: yours until usp_reader_free(); `context` must last as long.
 * Errors:    USP_EINVAL for wrong options; USP_ENOMEM. */
USP_API usp_status usp_reader_new(usp_next_name *next_name, void *context,
                                  const usp_reader_options *options, usp_reader **out,
                                  usp_error *err);
USP_API usp_status usp_reader_open(const char *const *paths, size_t path_count,
                                   const usp_reader_options *options, usp_reader **out,
                                   usp_error *err);
USP_API void usp_reader_free(usp_reader *reader);

/* Consecutive records of one file. Start from zeros and pass the same struct to each read, which
 * reuses its memory. What it points at lasts until then, even if the reader is freed. */
typedef struct usp_record_list {
    size_t count;
    const usp_string *values; /* each is also followed by a NUL */
    const char *name;         /* of the file, as it was given */
    void *owner;              /* private */
} usp_record_list;

/* Frees the memory and clears the struct. */
USP_API void usp_record_list_free(usp_record_list *list);

/* A record's place in its file: its line, from 1 and counting header lines; its TFRecord frame's
 * offset in the decoded bytes; or its index among fixed-length records, from 0. It is -1 for a
 * whole file, and for an index past the last. */
USP_API int64_t usp_record_list_place(const usp_record_list *list, size_t index);

/* Prints a record's key in the manner of snprintf: "name:place", or "name" for a whole file, or ""
 * for an index past the last. */
USP_API size_t usp_record_list_key(const usp_record_list *list, size_t index, char *out,
                                   size_t capacity);

/* Read one record, or between 1 and `most`: fewer only at the end of a file, before an error, or
 * when a pipe has no more yet. The timeout covers waiting for a name or for another thread's read.
 * It does not cover a silent pipe, which only usp_reader_cancel() interrupts.
 * Errors: each leaves `out` with no records. USP_END when the names have run out. USP_ETIMEOUT
 *         loses nothing. USP_ENOTFOUND, USP_EIO, USP_EDATA, USP_ENOMEM and USP_ERECORD (one over
 *         max_record) come once, after the file's good records, and the next read goes on with the
 *         next file. */
USP_API usp_status usp_reader_read(usp_reader *reader, int64_t timeout_ms, usp_record_list *out,
                                   usp_error *err);
USP_API usp_status usp_reader_read_up_to(usp_reader *reader, size_t most, int64_t timeout_ms,
                                         usp_record_list *out, usp_error *err);

/* Makes each later read return USP_ECANCELLED, and so too one that waits on a pipe or for its turn.
 * A callback that is waiting is yours to wake. */
USP_API void usp_reader_cancel(usp_reader *reader);

/* Records handed out, and files whose end a read has run into; one that failed does not count.
 * These never wait. */
USP_API int64_t usp_reader_num_records_produced(const usp_reader *reader);
USP_API int64_t usp_reader_num_work_units_completed(const usp_reader *reader);

/* Zeroes both counters and abandons the open file. Reading goes on with the next name. */
USP_API void usp_reader_reset(usp_reader *reader);

/* True, except while the open file is a pipe. */
USP_API bool usp_reader_supports_serialize(const usp_reader *reader);

/* Records the counters, the number of names taken, and the position after the last record handed
 * out. It does not wait for a read that is waiting for a name.
 * Ownership: `out` is yours until usp_bytes_free().
 * Errors:    USP_EINVAL while the open file is a pipe; USP_EIO; USP_EDATA if it has shrunk. */
USP_API usp_status usp_reader_serialize_state(usp_reader *reader, usp_bytes *out, usp_error *err);

/* Goes on from a saved state, at any time. The file that was open is opened again by its saved
 * name, and read up to the size that it had. A reader of a list uses the list's name for it, so the
 * files may have moved to another directory.
 * Errors: USP_EDATA for a damaged state. USP_EMISMATCH if the file has shrunk or differs in its
 *         first 4 KiB or the 4 KiB before the position, or if the list up to that file or
 *         any option but max_record differs. USP_ENOTFOUND; USP_EIO. USP_ESTATE while a read is
 *         waiting for a name. After a failure the reader is as it was. */
USP_API usp_status usp_reader_restore_state(usp_reader *reader, const void *data, size_t size,
                                            usp_error *err);

#endif
