/* The file that a TextLineReader has open: its lines, and its place among them. */
#ifndef USP_READERS_LINE_FILE_H
#define USP_READERS_LINE_FILE_H

#include "readers/line_store.h"
#include "src/core/cancel.h"
#include "src/core/wire.h"

typedef struct usp_line_file usp_line_file;

/* Must outlast the files that are opened with it. */
typedef struct usp_line_rules {
    uint64_t header_lines;
    uint64_t max_record;
    const char *encoding;
    const usp_cancel *cancel;
} usp_line_rules;

usp_status usp_line_file_open(const char *name, const usp_line_rules *rules, usp_line_file **out,
                              usp_error *err);
void usp_line_file_free(usp_line_file *file);

bool usp_line_file_is_pipe(const usp_line_file *file);

/* Puts up to `most` lines in the empty store. USP_END, if it ran into the file's end, may come with
 * lines. An error comes with none, since it waits until those before it have been taken. */
usp_status usp_line_file_take(usp_line_file *file, size_t most, usp_line_store *store,
                              usp_error *err);

usp_status usp_line_file_save(const usp_line_file *file, usp_writer *out, usp_error *err);

/* Opens the file that `in` describes to its last byte, by `name` or else by the saved one. On
 * nonsense it fails `in`, opens nothing and returns USP_OK. */
usp_status usp_line_file_restore(usp_parser *in, const char *name, const usp_line_rules *rules,
                                 usp_line_file **out, usp_error *err);

#endif
