/* Records as the lines that unspool cat writes. */
#ifndef CLI_CAT_FORMAT_H
#define CLI_CAT_FORMAT_H

#include <unspool/ingest.h>

typedef enum cat_kind { CAT_TEXT, CAT_JSONL, CAT_BASE64 } cat_kind;

/* Set the first four fields and zero the rest. Free `data` at the end. */
typedef struct cat_format {
    cat_kind kind;
    bool keys;
    bool paragraphs; /* an empty line follows each record of text */
    bool terminal;
    char *data;
    size_t size, capacity;
    bool failed;
} cat_format;

/* The lines last until the next call, or as long as the chunk. */
usp_status cat_format_chunk(cat_format *format, const usp_ingest_chunk *chunk, usp_string *lines,
                            usp_error *err);

#endif
