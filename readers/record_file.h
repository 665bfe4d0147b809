/* One open file of any kind of reader: its records, and its place among them.
 *
 * Threads: one caller per file at a time. */
#ifndef USP_READERS_RECORD_FILE_H
#define USP_READERS_RECORD_FILE_H

#include <unspool/reader.h>

#include "src/core/cancel.h"
#include "src/core/wire.h"

typedef struct usp_record_file usp_record_file;

/* Must outlast the files that are opened with it, and so must its encoding. */
typedef struct usp_record_rules {
    usp_reader_options options; /* with the defaults filled in */
    const usp_cancel *cancel;   /* may be NULL */
    size_t take_bytes;          /* unless 0, a take stops early once it has about this many bytes */

    /* A restored file is read to its present size, not the one that it had. If a record was ended
     * by the end of the file (a whole file, a line without LF) and has grown since it was taken,
     * the next take is USP_EMISMATCH. A line that has gained only its line end is fine. */
    bool reads_growth;

    /* A regular file may still be being written. An unfinished last line, TFRecord frame, fixed
     * record or compressed frame is then no record and no error: the take gives USP_END, and the
     * position stays before it. To see what has been added, save and restore. */
    bool holds_back;
} usp_record_rules;

/* Checks the options, which may be NULL, fills in their defaults, and zeroes the other fields. */
usp_status usp_record_rules_init(usp_record_rules *rules, const usp_reader_options *options,
                                 usp_error *err);

/* The options that a position depends on. A file's saved state does not hold them, so store them
 * once beside it. Matching gives USP_EMISMATCH and names the option, or on nonsense fails `in`. */
void usp_record_rules_save(const usp_record_rules *rules, usp_writer *out);
usp_status usp_record_rules_match(const usp_record_rules *rules, usp_parser *in, usp_error *err);

/* Reads the file up to the size that it has now. */
usp_status usp_record_file_open(const char *name, const usp_record_rules *rules,
                                usp_record_file **out, usp_error *err);
void usp_record_file_free(usp_record_file *file);

bool usp_record_file_is_pipe(const usp_record_file *file);
int usp_record_file_descriptor(const usp_record_file *file); /* borrowed, as for fstat() */
int64_t usp_record_file_size(const usp_record_file *file);   /* stored bytes to read; a pipe's -1 */

/* After USP_END: whether something unfinished was held back. */
bool usp_record_file_held_back(const usp_record_file *file);

/* Replaces the list's records by up to `most`, which is 1 or more. USP_END, if it ran into the
 * file's end, may come with records. An error comes with none, since it waits until those before it
 * have been taken. Both repeat on later calls. */
usp_status usp_record_file_take(usp_record_file *file, size_t most, usp_record_list *out,
                                usp_error *err);

/* The name, and the position after the last record taken. It works after USP_END or an error too.
 * A position in a compressed file holds up to 64 KiB of its decoded bytes. */
usp_status usp_record_file_save(const usp_record_file *file, usp_writer *out, usp_error *err);

/* Opens the file that `in` describes to its last byte, by `name` or else by the saved one. On
 * nonsense it fails `in`, opens nothing and returns USP_OK. USP_EMISMATCH if the file has shrunk,
 * or differs at its start or before the position. */
usp_status usp_record_file_restore(usp_parser *in, const char *name, const usp_record_rules *rules,
                                   usp_record_file **out, usp_error *err);

#endif
