/* The memory behind a usp_lines, and how a reader fills it. */
#ifndef USP_READERS_LINE_STORE_H
#define USP_READERS_LINE_STORE_H

#include <unspool/reader.h>

#include "src/core/buffer.h"

typedef struct usp_line_store {
    usp_buffer text;   /* the file's name and a NUL, then the lines with their line ends */
    usp_buffer values; /* usp_string, with only the sizes set while `text` may still move */
    int64_t first_line;
} usp_line_store;

static inline size_t usp_line_store_count(const usp_line_store *store)
{
    return store->values.size / sizeof(usp_string);
}

/* Empties the lines and returns their store, or NULL if out of memory. */
usp_line_store *usp_lines_begin(usp_lines *lines);

/* Makes the lines in the store visible. There must be at least one. */
void usp_lines_publish(usp_lines *lines);

#endif
