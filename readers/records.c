#include "readers/records.h"

#include "readers/split_job.h"
#include "readers/tokenizers/unicode.h"
#include "src/core/error.h"

/* Scratch space that one long record has blown up is not kept. */
#define KEPT_SIZE ((size_t)4 << 20)

typedef usp_split_job job;

static void trim(usp_buffer *buffer)
{
    if (buffer->capacity > KEPT_SIZE)
        usp_buffer_clear(buffer);
    buffer->size = 0;
}

void usp_records_reset(usp_records *records)
{
    trim(&records->steps);
    trim(&records->records);
    trim(&records->offsets);
    trim(&records->faults);
    trim(&records->culprits);
    records->offset = records->end = records->lines = 0;
    records->bare_cr = false;
}

void usp_records_clear(usp_records *records)
{
    usp_buffer_clear(&records->steps);
    usp_buffer_clear(&records->records);
    usp_buffer_clear(&records->offsets);
    usp_buffer_clear(&records->faults);
    usp_buffer_clear(&records->culprits);
}

void usp_splitter_clear(usp_splitter *splitter)
{
    usp_tokenizer_clear(&splitter->tokenizer);
    usp_buffer_clear(&splitter->ends);
    usp_buffer_clear(&splitter->mended);
    usp_buffer_clear(&splitter->decoded);
    usp_buffer_clear(&splitter->word_map);
}

/* Finds the lines, and what kinds of byte there are, in one pass. */
static bool survey(job *work)
{
    const uint32_t stride = 32 << 10;
    const usp_scanner *scan = usp_scanner_at(work->splitter->level);
    const usp_cut_rules *rules = &work->splitter->rules;
    const usp_chunk *chunk = work->chunk;
    usp_buffer *ends = &work->splitter->ends;
    unsigned seen = 0;
    ends->size = 0;
    for (uint32_t at = 0; at < work->size; at += stride) {
        size_t size = work->size - at < stride ? work->size - at : stride;
        if (!usp_buffer_reserve(ends, (size + USP_SCAN_SPARE) * sizeof(uint32_t)))
            return false;
        uint32_t *to = (uint32_t *)(ends->data + ends->size);
        ends->size +=
            sizeof *to * scan->lines(work->text + at, size, rules->delimiter, at, to, &seen);
    }
    size_t counted = ends->size / sizeof(uint32_t);
    while (counted && ((const uint32_t *)ends->data)[counted - 1] >= chunk->counted)
        counted--;
    work->out->lines += counted;
    if ((work->text[work->size - 1] != rules->delimiter || chunk->tail != USP_TAIL_WHOLE) &&
        !usp_buffer_append(ends, &work->size, sizeof work->size))
        return false;
    work->ends = (const uint32_t *)ends->data;
    work->line_count = ends->size / sizeof(uint32_t);

    work->bom = chunk->offset || rules->raw ? 0 : (uint32_t)usp_bom_size(work->text, work->size);
    work->ascii = !(seen & USP_SAW_UNUSUAL);
    work->valid = work->ascii || rules->raw ||
                  usp_utf8_check(work->text, work->size, rules->delimiter == 0) == work->size;
    work->crlf = seen & USP_SAW_CR && usp_drops_cr(rules);
    work->out->bare_cr = work->crlf && scan->bare_cr(work->text, work->size) <
                                           work->size - (chunk->tail != USP_TAIL_WHOLE);
    return true;
}

static inline uint32_t before_cr(const job *work, uint32_t from, uint32_t end)
{
    return end - (work->crlf && end > from && end < work->size && work->text[end] == '\n' &&
                  work->text[end - 1] == '\r');
}

/* Whether a size split has cut a line at the start or the end of the record [begin, end). */
static bool is_cut_in_line(const job *work, uint32_t begin, uint32_t end)
{
    const usp_cut_rules *rules = &work->splitter->rules;
    return rules->split > 0 &&
           ((work->chunk->offset + begin && work->text[(ptrdiff_t)begin - 1] != rules->delimiter) ||
            (end < work->size ? work->text[end] != rules->delimiter : !work->chunk->ends_file));
}

/* Blank lines between paragraphs or JSON objects are not records. */
static bool keeps_blank(const usp_splitter *splitter)
{
    return splitter->keep_blank && !splitter->field && splitter->rules.split != USP_SPLIT_PARAGRAPH;
}

/* The record that starts at `begin`, on `line`, and whose last line ends at `end`. */
static inline bool add_record(const job *work, uint32_t begin, uint32_t end, size_t line,
                              usp_tail tail)
{
    const usp_cut_rules *rules = &work->splitter->rules;
    uint32_t from = begin < work->bom ? work->bom : begin, span = end - begin;
    if (tail == USP_TAIL_BROKEN || end < from)
        return true;
    end = before_cr(work, from, end);
    uint8_t *text = work->text + from;
    bool blank = tail == USP_TAIL_WHOLE && !keeps_blank(work->splitter) &&
                 usp_is_blank(text, end - from, rules->delimiter);
    if (blank && span < rules->block_size)
        return true;

    usp_span record = { 0 };
    usp_fault fault = { 0 };
    if (tail == USP_TAIL_TOO_LONG || end - from > rules->max_record)
        fault.kind = USP_FAULT_TOO_LONG;
    else if (blank)
        fault.kind = USP_FAULT_EMPTY;
    else if (work->splitter->values > 1 && is_cut_in_line(work, begin, begin + span))
        fault.kind = USP_FAULT_CUT_IN_LINE;
    else
        usp_record_steps(work, text, end - from, &record, &fault);

    return usp_split_add(work, record, begin, line, fault);
}

static usp_tail tail_at(const job *work, size_t line)
{
    return line + 1 == work->line_count ? work->chunk->tail : USP_TAIL_WHOLE;
}

static uint32_t line_start(const job *work, size_t line)
{
    return line ? work->ends[line - 1] + 1 : 0;
}

static bool split_lines(const job *work)
{
    bool ok = true;
    for (size_t line = 0; ok && line < work->line_count; line++)
        ok = add_record(work, line_start(work, line), work->ends[line], line, tail_at(work, line));
    return ok;
}

/* A line that is cut off may yet have text. */
static bool has_text(const job *work, size_t line)
{
    uint32_t start = line ? line_start(work, line) : work->bom;
    return tail_at(work, line) != USP_TAIL_WHOLE ||
           !usp_is_blank(work->text + start, work->ends[line] - start,
                         work->splitter->rules.delimiter);
}

/* Whether a long blank line takes the paragraph that it ends over max_record. The cutter may give
 * up inside such a line, and the verdict must not depend on whether it did. */
static bool overruns(const job *work, size_t first, size_t blank)
{
    const usp_cut_rules *rules = &work->splitter->rules;
    if (blank == work->line_count ||
        work->ends[blank] - line_start(work, blank) < rules->block_size)
        return false;
    uint32_t from = first ? line_start(work, first) : work->bom;
    return before_cr(work, from, work->ends[blank]) - from > rules->max_record;
}

static bool split_paragraphs(const job *work)
{
    bool ok = true;
    for (size_t line = 0; ok && line < work->line_count; line++) {
        size_t first = line, last = line;
        if (has_text(work, line)) {
            while (++line < work->line_count && has_text(work, line))
                last = line;
            last += overruns(work, first, line);
        }
        ok =
            add_record(work, line_start(work, first), work->ends[last], first, tail_at(work, last));
    }
    return ok;
}

/* The record [begin, end), which may or may not finish with a line end. */
static bool add_stretch(const job *work, uint32_t begin, uint32_t end, size_t line, usp_tail tail)
{
    end -= work->text[end - 1] == work->splitter->rules.delimiter;
    return add_record(work, begin, end, line, tail);
}

static bool split_at_cuts(const job *work)
{
    const uint32_t *cuts = (const uint32_t *)work->chunk->cuts.data;
    bool ok = true;
    for (size_t i = 0, line = 0; ok && i < work->chunk->cuts.size / sizeof *cuts; i++) {
        uint32_t begin = i ? cuts[i - 1] : 0;
        while (work->ends[line] < begin)
            line++;
        ok = add_stretch(work, begin, cuts[i], line, USP_TAIL_WHOLE);
    }
    return ok;
}

static bool split(const job *work)
{
    if (!usp_begin_steps(work))
        return false;
    switch (work->splitter->rules.split) {
    case USP_SPLIT_LINE:
        return split_lines(work);
    case USP_SPLIT_PARAGRAPH:
        return split_paragraphs(work);
    case USP_SPLIT_FILE:
        return add_stretch(work, 0, work->size, 0, work->chunk->tail);
    default:
        return split_at_cuts(work);
    }
}

static void begin_records(const usp_chunk *chunk, usp_records *out)
{
    usp_records_reset(out);
    out->offset = chunk->offset;
    out->end = chunk->offset + chunk->size;
    out->lines = chunk->lines_before;
}

void usp_pass_chunk(const usp_splitter *splitter, const usp_chunk *chunk, usp_records *out)
{
    begin_records(chunk, out);
    if (chunk->size)
        out->lines += usp_count_lines(chunk->flat, splitter->rules.delimiter, chunk->data,
                                      chunk->counted < chunk->size ? chunk->counted : chunk->size);
}

usp_status usp_split_chunk(usp_splitter *splitter, usp_chunk *chunk, bool by_offset,
                           usp_records *out, usp_error *err)
{
    begin_records(chunk, out);
    if (!chunk->size)
        return USP_OK;

    usp_json_path path;
    if (splitter->field && !usp_json_path_parse(splitter->field, &path))
        return usp_fail(err, USP_EINVAL, "'%s' is not the name of a field", splitter->field);
    job work = { .splitter = splitter,
                 .path = &path,
                 .find_field = usp_json_finder_at(splitter->level),
                 .chunk = chunk,
                 .out = out,
                 .by_offset = by_offset,
                 .text = chunk->data,
                 .size = (uint32_t)chunk->size };
    bool ok = chunk->flat
                  ? usp_split_flat(&work)
                  : survey(&work) && ((!splitter->field && usp_split_lines_at_once(&work, chunk)) ||
                                      split(&work));
    trim(&chunk->storage);
    trim(&splitter->ends);
    trim(&splitter->mended);
    trim(&splitter->decoded);
    trim(&splitter->word_map);
    trim(&splitter->tokenizer.normal);
    trim(&splitter->tokenizer.scratch);
    return ok ? USP_OK : usp_no_memory(err);
}
