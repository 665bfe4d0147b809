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

/* Comes before a chunk's first record. False when out of memory. */
bool usp_begin_steps(const usp_split_job *work);

/* Appends a record's steps and says where they are, or sets its fault, or both if it is mended. */
void usp_record_steps(const usp_split_job *work, uint8_t *text, size_t size, usp_span *record,
                      usp_fault *fault);

/* Lists a record that starts at `begin`, on `line`, and its fault if it has one. */
static inline bool usp_split_add(const usp_split_job *work, usp_span record, uint32_t begin,
                                 size_t line, usp_fault fault)
{
    usp_records *out = work->out;
    record.number =
        work->by_offset ? work->chunk->offset + begin : work->chunk->lines_before + line;
    fault.record = (uint32_t)usp_record_count(out);
    if (fault.kind == USP_FAULT_NO_MEMORY ||
        (fault.kind && !usp_buffer_append(&out->faults, &fault, sizeof fault)) ||
        !usp_buffer_reserve(&out->records, sizeof record) ||
        !usp_buffer_reserve(&out->offsets, sizeof begin))
        return false;
    ((usp_span *)out->records.data)[fault.record] = record;
    out->records.size += sizeof record;
    if (!work->by_offset) {
        ((uint32_t *)out->offsets.data)[fault.record] = begin;
        out->offsets.size += sizeof begin;
    }
    return true;
}

/* Does a chunk of a token file, for which nothing after `size` is set. False when out of memory. */
bool usp_split_flat(const usp_split_job *work);

/* Makes a record of each line, in room that is reserved: of its bytes, or of its words by the
 * splitter's word_map. False, with no record made, if one is too long, or long and blank. */
bool usp_list_lines(const usp_split_job *work, bool words);

/* Does the whole chunk without a call per record, if it is clean lines of bytes or words. Returns
 * false, with no record made, if it is not. */
bool usp_split_lines_at_once(const usp_split_job *work, usp_chunk *chunk);

#endif
