/* Cuts a file's decoded bytes into chunks of whole records, looking only at each chunk's ends.
 * This is the part of reading that is serial for a compressed file, so it does nothing else. */
#ifndef USP_READERS_CUTTER_H
#define USP_READERS_CUTTER_H

#include <stdatomic.h>
#include <unspool/text.h>

#include "readers/codecs/source.h"
#include "readers/flat.h"
#include "readers/scan.h"
#include "src/core/buffer.h"

#define USP_BLOCK_SIZE ((uint64_t)256 << 10)
#define USP_RECORD_LIMIT ((int64_t)2 << 30) /* the largest max_record; keeps offsets in 32 bits */

typedef struct usp_cut_rules {
    int64_t split; /* USP_SPLIT_..., or a size */
    uint8_t delimiter;
    bool raw;
    uint64_t max_record;
    uint64_t block_size; /* USP_BLOCK_SIZE, except in tests */
} usp_cut_rules;

/* Whether CRLF is a line end. */
static inline bool usp_drops_cr(const usp_cut_rules *rules)
{
    return !rules->raw && rules->delimiter == '\n';
}

static inline size_t usp_bom_size(const uint8_t *text, size_t size)
{
    return size >= 3 && text[0] == 0xEF && text[1] == 0xBB && text[2] == 0xBF ? 3 : 0;
}

/* The line ends in some text, or if `flat` is not NULL the end tokens among some ids. */
static inline size_t usp_count_lines(const usp_flat *flat, uint8_t delimiter, const uint8_t *data,
                                     size_t size)
{
    return flat ? usp_flat_count_ends(flat, data, size) : usp_count_byte(data, size, delimiter);
}

typedef enum usp_tail {
    USP_TAIL_WHOLE,    /* the last record is complete, though the file's end may be its line end */
    USP_TAIL_TOO_LONG, /* it is over max_record, and only its beginning is here */
    USP_TAIL_BROKEN,   /* reading failed inside it, so it must be dropped */
} usp_tail;

/* Whole records, as they are in the file: with BOM, CRs and line ends. Start from zeros and reuse
 * it. data[-1] and USP_BUFFER_SLACK bytes past the end may be read and written. */
typedef struct usp_chunk {
    uint8_t *data;
    size_t size;          /* 0 if no record starts in the range */
    uint64_t offset;      /* of data[0] in the decoded file */
    const usp_flat *flat; /* NULL for text */
    usp_tail tail;
    bool ends_file;        /* known only for a size split */
    uint64_t lines_before; /* line ends passed over on the way to data[0] */
    size_t counted;        /* line ends from data[counted] on belong to the next chunk's count */
    usp_buffer cuts;       /* for a size split: where each whole record ends, as uint32_t */
    usp_buffer storage;
} usp_chunk;

void usp_chunk_reset(usp_chunk *chunk); /* keeps its memory */
void usp_chunk_clear(usp_chunk *chunk);

typedef enum usp_cursor_mode {
    USP_AT_RECORD,     /* a record, or a header line, starts here */
    USP_IN_BLANK_LINE, /* inside a record that is being passed over; the line is blank so far */
    USP_IN_TEXT_LINE,  /* the same, and the line has text */
} usp_cursor_mode;

/* With an access point, all that is needed to go on. A file starts at { .header_left = N }. */
typedef struct usp_cursor {
    uint64_t offset;
    uint64_t header_left;
    usp_cursor_mode mode;
} usp_cursor;

/* Reading from front to back, for any source. */
typedef struct usp_cutter usp_cutter;

/* `point` is NULL, or what usp_cutter_point() gave at this cursor or an earlier one; or, right
 * after a line end, what usp_source_end_point() gave. */
usp_status usp_cutter_open(const usp_cut_rules *rules, const usp_source_spec *spec,
                           const usp_cursor *cursor, usp_point *point, usp_cutter **out,
                           usp_error *err);
void usp_cutter_free(usp_cutter *cutter);

/* Says, before the first cut, that this is a token file. It then takes no USP_CUT_AVAILABLE. */
void usp_cutter_set_flat(usp_cutter *cutter, const usp_flat *flat);

/* As a limit: about a block, or whatever has arrived if that is less, so a slow pipe flows. */
#define USP_CUT_AVAILABLE UINT64_C(0)

/* Takes the records that start before the decoded offset `limit`. Returns USP_END if the file has
 * no bytes from `limit` on. `chunk` holds the good records also after USP_END and after an error.
 */
usp_status usp_cutter_next(usp_cutter *cutter, uint64_t limit, usp_chunk *chunk, usp_error *err);

/* Where the next chunk will begin. The point is borrowed until the next call. */
const usp_cursor *usp_cutter_cursor(const usp_cutter *cutter);
bool usp_cutter_at_end(const usp_cutter *cutter); /* whether no byte is known to follow */
usp_point *usp_cutter_point(const usp_cutter *cutter);
uint64_t usp_cutter_consumed(const usp_cutter *cutter);
const usp_source *usp_cutter_source(const usp_cutter *cutter);

/* Entering a plain file anywhere. Any number of threads may cut one file at once. */
typedef struct usp_plain_file {
    const char *name;
    int fd;
    uint64_t size;
    const usp_flat *flat; /* NULL for text */
    uint64_t header_lines;
    uint64_t header_end; /* from usp_plain_after_lines() */
    /* For a split larger than a block, size / split + 2 zeros that come to hold the cuts, so that
     * the many blocks of one record do not each search for its start. Otherwise NULL. */
    _Atomic uint64_t *cuts;
} usp_plain_file;

/* The offset after so many lines, or the size if the file has fewer. */
usp_status usp_plain_after_lines(const usp_plain_file *file, uint8_t delimiter, uint64_t lines,
                                 uint64_t *offset, usp_error *err);

/* The number of line ends before an offset. */
usp_status usp_plain_lines_before(const usp_plain_file *file, uint8_t delimiter, uint64_t offset,
                                  uint64_t *lines, usp_error *err);

/* The records that start in block `index`. As above, `chunk` is valid after an error too. */
usp_status usp_cut_block(const usp_cut_rules *rules, const usp_plain_file *file, uint64_t index,
                         usp_chunk *chunk, usp_error *err);

/* The one record that is known to start at `offset`. */
usp_status usp_cut_record(const usp_cut_rules *rules, const usp_plain_file *file, uint64_t offset,
                          usp_chunk *chunk, usp_error *err);

#endif
