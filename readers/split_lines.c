/* The commonest jobs, a chunk at a time. They give the same records as the general path in
 * records.c, to which they leave every chunk with a record that is bad or long and blank. */
#include "readers/split_job.h"
#include "readers/tokenizers/unicode.h"

static bool split_bytes(const usp_split_job *work, usp_chunk *chunk)
{
    const usp_splitter *splitter = work->splitter;
    usp_records *out = work->out;
    if (!usp_list_lines(work, false))
        return false;

    /* The end token is LF, which mostly stands on both sides of a line already. */
    const usp_span *records = (const usp_span *)out->records.data;
    size_t count = usp_record_count(out);
    size_t stride = work->crlf || splitter->rules.delimiter != '\n' || count < 2 ? 1 : count - 1;
    for (size_t i = 0; splitter->targets && i < count; i += stride) {
        chunk->storage.data[records[i].start] = '\n';
        chunk->storage.data[records[i].start + records[i].length] = '\n';
    }
    usp_buffer spare = out->steps;
    out->steps = chunk->storage;
    out->steps.size = (size_t)(work->text - out->steps.data) + work->size;
    chunk->storage = spare;
    return true;
}

/* With targets, each LF is a token too, and so the end token of the lines on both sides of it. */
static bool split_words(const usp_split_job *work)
{
    usp_splitter *splitter = work->splitter;
    const usp_tokenizer *tokenizer = &splitter->tokenizer;
    usp_buffer *steps = &work->out->steps;
    uint8_t *text = work->text + work->bom;
    uint32_t size = work->size - work->bom;
    if (!tokenizer->vocab || tokenizer->vocab->unk < 0 || splitter->rules.delimiter != '\n' ||
        !(work->ascii || usp_is_simple_text(text, size)) ||
        !usp_buffer_reserve(steps, ((size_t)size + 2) * sizeof(uint32_t)) ||
        !usp_buffer_reserve(&splitter->word_map, (size / 64 + 1) * sizeof(usp_word_map)))
        return false;

    uint32_t *tokens = (uint32_t *)steps->data + splitter->targets;
    size_t count = tokenizer->words->find(text, size, splitter->targets, tokens,
                                          (usp_word_map *)splitter->word_map.data);
    if (!usp_list_lines(work, true))
        return false;
    text[size] = '\n';
    tokenizer->words->look_up(tokenizer->vocab, text, tokens, count);
    if (splitter->targets)
        tokens[-1] = tokens[count++] = (uint32_t)splitter->end_token;
    steps->size = (size_t)((uint8_t *)(tokens + count) - steps->data);
    return true;
}

bool usp_split_lines_at_once(const usp_split_job *work, usp_chunk *chunk)
{
    usp_records *out = work->out;
    int64_t kind = work->splitter->tokenizer.kind;
    if ((kind != USP_TOKENS_BYTES && kind != USP_TOKENS_WORDS) ||
        work->splitter->rules.split != USP_SPLIT_LINE || !work->valid ||
        chunk->tail != USP_TAIL_WHOLE || work->size >= INT32_MAX ||
        !usp_buffer_reserve(&out->records, work->line_count * sizeof(usp_span)) ||
        !usp_buffer_reserve(&out->offsets,
                            work->by_offset ? 0 : work->line_count * sizeof(uint32_t)))
        return false;
    return kind == USP_TOKENS_BYTES ? split_bytes(work, chunk) : split_words(work);
}
