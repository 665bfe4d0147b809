/* Reads one file from its bookmark to the size that it had when it was opened. */
#ifndef USP_INGEST_VISIT_H
#define USP_INGEST_VISIT_H

#include "ingest/settings.h"

/* The records that were cut at one go, and where they leave the file. */
typedef struct usp_piece {
    usp_records records;
    size_t next, next_fault; /* the first not yet dealt with */
    usp_bookmark start, end; /* of `start`, only the number and the point count */
    usp_print print;         /* at `end`, and over a record that is open there */
    bool open;               /* the last record starts at `end`, and may be half written */
    usp_status status;       /* of the file after the piece, explained in `error` */
    usp_reach reach;         /* if that is USP_END */
    usp_error error;
} usp_piece;

/* Set the first two fields and the splitter, and zero the rest. It serves one file after another.
 */
typedef struct usp_visit {
    const usp_settings *settings;
    usp_ledger *ledger;
    usp_splitter splitter;

    usp_entry *entry; /* NULL between files */
    usp_stored stored;
    int64_t size; /* or USP_SIZE_OF_PIPE */
    usp_cutter *cutter;
    usp_record_file *file; /* instead, for the other readers */
    usp_record_list list;
    usp_chunk chunk;
    usp_piece piece;
    bool has_piece;
    usp_buffer spans;
    int64_t overhead; /* nanoseconds that the next visit will have to spend again */
} usp_visit;

/* Borrows `fd` until usp_visit_end(), which is needed even if this fails. */
usp_status usp_visit_begin(usp_visit *visit, usp_entry *entry, int fd, int64_t size,
                           usp_error *err);
void usp_visit_end(usp_visit *visit);
void usp_visit_clear(usp_visit *visit);

/* Takes up to `most` records, maybe none, and moves the entry and the totals past them. Any status
 * but USP_OK comes with none. The chunk outlasts the visit's end. */
usp_status usp_visit_take(usp_visit *visit, size_t most, usp_ingest_chunk *out, usp_error *err);

#endif
