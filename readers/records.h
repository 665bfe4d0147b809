/* Splits a chunk into records, checks them and tokenizes them: the part of reading that any number
 * of threads do at once. */
#ifndef USP_READERS_RECORDS_H
#define USP_READERS_RECORDS_H

#include "readers/cutter.h"
#include "readers/tokenizers/tokenizer.h"
#include "src/core/level.h"

#define USP_CULPRIT_SHOWN 40 /* bytes */

typedef struct usp_fault {
    uint32_t record;
    uint32_t line; /* of the fault, from the record's first as 0 */
    /* For a bad byte or JSON, the index in the line. For a token, where its text is in `culprits`.
     * For part of a step, the numbers on the line. */
    uint32_t at;
    uint8_t kind; /* usp_fault_kind */
    uint8_t byte; /* the bad byte, or the length of the token's text */
    bool mended;  /* the record has its sequence after all */
} usp_fault;

/* The records of one chunk. Start from zeros and reuse it.
 *
 * Short blank records are left out. All others are here, with a fault if they give no sequence,
 * so a record's index does not depend on on_error or max_record, which a resume may change.
 *
 * With targets, a record's steps are its tokens, and its targets start one step later. */
typedef struct usp_records {
    usp_buffer steps;
    usp_buffer records; /* usp_span */
    usp_buffer offsets; /* uint32_t per record, from `offset`; only when numbered by line */
    usp_buffer faults;  /* usp_fault, by rising record */
    usp_buffer culprits;
    uint64_t offset, end; /* of the chunk in the decoded file */
    uint64_t lines;       /* line ends from this chunk's range to the next one's */
    bool bare_cr;
} usp_records;

void usp_records_reset(usp_records *records);
void usp_records_clear(usp_records *records);

static inline size_t usp_record_count(const usp_records *records)
{
    return records->records.size / sizeof(usp_span);
}

static inline size_t usp_fault_count(const usp_records *records)
{
    return records->faults.size / sizeof(usp_fault);
}

/* One thread's splitter. Set the fields up to `tokenizer`, zero the rest, and init the tokenizer.
 */
typedef struct usp_splitter {
    usp_cut_rules rules;
    int64_t on_error;
    const char *field; /* if set, a line is a JSON object and the record is this string in it */
    bool keep_blank;   /* blank records are ordinary ones; only for bytes without targets */
    uint32_t values;   /* in one step of floats; 0 is 1 */
    usp_level level;   /* of the kernels */
    bool targets;
    int32_t end_token;
    usp_tokenizer tokenizer;
    usp_buffer ends, mended, decoded, word_map;
} usp_splitter;

void usp_splitter_clear(usp_splitter *splitter);

/* Records are numbered by offset, or by the line ends before them in the chunk's range. The chunk
 * is used up, and may swap its memory with `out`. Fails only when out of memory. */
usp_status usp_split_chunk(usp_splitter *splitter, usp_chunk *chunk, bool by_offset,
                           usp_records *out, usp_error *err);

/* Only counts a chunk's lines, and makes no record. */
void usp_pass_chunk(const usp_splitter *splitter, const usp_chunk *chunk, usp_records *out);

#endif
