#ifndef USP_READERS_SPLIT_JOB_H
#define USP_READERS_SPLIT_JOB_H

#include "readers/json_field.h"
#include "readers/records.h"

/* One chunk on its way to records. Places are indexes into `text`. */
typedef struct usp_split_job {
    usp_splitter *splitter;
    const usp_chunk *chunk;
    usp_records *out;
    bool by_offset;
    uint8_t *text;
    uint32_t size, bom;
    const uint32_t *ends; /* of the lines: each delimiter, and the chunk's end if that ends one */
    size_t line_count;
    bool ascii, valid, crlf;
    const usp_json_path *path; /* with a field */
    usp_json_finder *find_field;
} usp_split_job;

/* Does the whole chunk without a call per record, if it is clean lines of bytes or words. Returns
 * false, with no record made, if it is not. */
bool usp_split_lines_at_once(const usp_split_job *work, usp_chunk *chunk);

#endif
