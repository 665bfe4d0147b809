/* One record's text on its way to steps: checked or mended, taken from its JSON, and tokenized. */
#include "readers/split_job.h"
#include "readers/tokenizers/unicode.h"

typedef usp_split_job job;

static bool has_end_token(const usp_splitter *splitter)
{
    return splitter->targets && splitter->tokenizer.kind != USP_TOKENS_FLOATS;
}

/* There is room for it. Neighbouring records share the one between them. */
static void put_end_token(const usp_splitter *splitter, usp_buffer *steps)
{
    memcpy(steps->data + steps->size, &splitter->end_token, sizeof splitter->end_token);
    steps->size += usp_step_size(splitter->tokenizer.kind);
}

/* Makes every line end LF, in place, and returns the new size. */
static size_t unify_line_ends(const job *work, uint8_t *text, size_t size)
{
    uint8_t delimiter = work->splitter->rules.delimiter, *end = text + size, *to = text;
    for (uint8_t *from = text, *stop; from < end; from = stop + 1) {
        stop = memchr(from, delimiter, (size_t)(end - from));
        size_t length = (size_t)((stop ? stop : end) - from);
        length -= work->crlf && stop && length && stop[-1] == '\r';
        memmove(to, from, length);
        to += length;
        if (!stop)
            break;
        *to++ = '\n';
    }
    return (size_t)(to - text);
}

static void find_bad_byte(const job *work, const uint8_t *text, size_t size, usp_fault *fault)
{
    uint8_t delimiter = work->splitter->rules.delimiter;
    size_t at = usp_utf8_check(text, size, delimiter == 0);
    if (at == size)
        return;
    const uint8_t *line_end = memrchr(text, delimiter, at);
    fault->kind = USP_FAULT_BAD_BYTE;
    fault->line = (uint32_t)usp_count_byte(text, at, delimiter);
    fault->at = (uint32_t)(line_end ? (size_t)(text + at - line_end) - 1 : at);
    fault->byte = text[at];
}

/* With another delimiter, or in a JSON string, an LF in the text is not a line of the file. */
static bool counts_lines(const usp_splitter *splitter)
{
    return splitter->rules.delimiter == '\n' && !splitter->field;
}

static void note_culprit(const job *work, usp_fault_kind kind, usp_fault *fault)
{
    const usp_splitter *splitter = work->splitter;
    usp_string culprit = splitter->tokenizer.culprit;
    *fault = (usp_fault){ .kind = (uint8_t)kind, .at = (uint32_t)work->out->culprits.size };
    if (kind == USP_FAULT_NO_MEMORY || splitter->on_error == USP_ON_ERROR_SKIP)
        return;
    fault->line = counts_lines(splitter) ? (uint32_t)splitter->tokenizer.culprit_line : 0;
    fault->byte = (uint8_t)(culprit.size < USP_CULPRIT_SHOWN ? culprit.size : USP_CULPRIT_SHOWN);
    if (!usp_buffer_append(&work->out->culprits, culprit.data, fault->byte))
        fault->kind = USP_FAULT_NO_MEMORY;
}

/* Whether a record with this fault goes on to the tokenizer. */
static bool mends(const usp_splitter *splitter, const usp_fault *fault)
{
    return splitter->on_error == USP_ON_ERROR_REPLACE &&
           (fault->kind == USP_FAULT_BAD_BYTE || fault->kind == USP_FAULT_JSON_ESCAPE);
}

/* Replaces a line with its field. False if the record ends here, with its fault. */
static inline bool take_field(const job *work, uint8_t **text, size_t *size, bool *ascii,
                              usp_fault *fault)
{
    usp_splitter *splitter = work->splitter;
    usp_json_found found = { 0 };
    uint8_t *end = *text + *size, after = *end;
    if (after >= ' ')
        *end = '\n';
    usp_fault_kind kind =
        usp_buffer_reserve(&splitter->decoded, *size)
            ? work->find_field(work->path, *text, *size, splitter->decoded.data, &found)
            : USP_FAULT_NO_MEMORY;
    if (after >= ' ')
        *end = after;
    if (kind != USP_FAULT_NONE) {
        *fault = (usp_fault){ .kind = (uint8_t)kind, .at = (uint32_t)found.at };
        fault->mended = mends(splitter, fault);
        if (!fault->mended)
            return false;
    }
    if (!splitter->keep_blank && usp_is_blank(found.text, found.size, '\n')) {
        *fault = (usp_fault){ .kind = USP_FAULT_EMPTY };
        return false;
    }
    *text = found.text;
    *size = found.size;
    *ascii &= !found.wide;
    return true;
}

/* A line that held part of a step would shift every later value to another place in its step. */
static bool has_whole_steps(const usp_splitter *splitter, const uint8_t *text, size_t size,
                            usp_fault *fault)
{
    uint32_t line = 0, count = 0;
    for (size_t i = 0; i <= size; i++) {
        if (i < size && text[i] != '\n') {
            count += !usp_is_space(text[i]) && (!i || usp_is_space(text[i - 1]));
            continue;
        }
        if (count % splitter->values) {
            *fault = (usp_fault){ .kind = USP_FAULT_PART_OF_STEP,
                                  .line = counts_lines(splitter) ? line : 0,
                                  .at = count };
            return false;
        }
        line++;
        count = 0;
    }
    return true;
}

static inline size_t steps_in(const usp_splitter *splitter, size_t bytes)
{
    size_t items = splitter->tokenizer.kind == USP_TOKENS_BYTES ? bytes : bytes / sizeof(int32_t);
    return splitter->values > 1 ? items / splitter->values : items;
}

bool usp_begin_steps(const usp_split_job *work)
{
    if (!usp_buffer_reserve(&work->out->steps, sizeof work->splitter->end_token))
        return false;
    if (has_end_token(work->splitter))
        put_end_token(work->splitter, &work->out->steps);
    return true;
}

void usp_record_steps(const usp_split_job *work, uint8_t *text, size_t size, usp_span *record,
                      usp_fault *fault)
{
    usp_splitter *splitter = work->splitter;
    usp_buffer *steps = &work->out->steps;
    if (!work->valid)
        find_bad_byte(work, text, size, fault);
    if (fault->kind && !mends(splitter, fault))
        return;
    if (splitter->rules.split != USP_SPLIT_LINE &&
        (work->crlf || splitter->rules.delimiter != '\n'))
        size = unify_line_ends(work, text, size);
    if (fault->kind) {
        fault->mended = usp_utf8_mend(text, size, &splitter->mended);
        fault->kind = fault->mended ? fault->kind : USP_FAULT_NO_MEMORY;
        if (!fault->mended)
            return;
        text = splitter->mended.data;
        size = splitter->mended.size;
    }

    bool ascii = work->ascii;
    if (splitter->field && !take_field(work, &text, &size, &ascii, fault))
        return;
    ascii = ascii || splitter->tokenizer.kind == USP_TOKENS_BYTES ||
            usp_scanner_best()->unusual(text, size) == size;
    size_t before = steps->size;
    usp_fault_kind kind = usp_tokenize(&splitter->tokenizer, text, size, ascii, steps);
    if (kind != USP_FAULT_NONE) {
        note_culprit(work, kind, fault);
        return;
    }
    if (splitter->values > 1 && !has_whole_steps(splitter, text, size, fault)) {
        steps->size = before;
        return;
    }
    size_t count = steps_in(splitter, steps->size - before), ends = has_end_token(splitter);
    size_t length = !count ? 0 : ends ? count + 1 : count - splitter->targets;
    if ((!length && !splitter->keep_blank) || length > INT32_MAX ||
        steps_in(splitter, steps->size) >= UINT32_MAX) {
        *fault = (usp_fault){ .kind = length ? USP_FAULT_TOO_LONG : USP_FAULT_EMPTY };
        steps->size = before;
        return;
    }
    if (ends)
        put_end_token(splitter, steps);
    record->start = (uint32_t)(steps_in(splitter, before) - ends);
    record->length = (uint32_t)length;
}
