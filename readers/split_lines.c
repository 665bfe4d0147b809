/* The commonest jobs, a chunk at a time. They give the same records as the general path in
 * records.c, to which they leave every chunk with a record that is bad or long and blank. */
#include "readers/split_job.h"
#include "readers/tokenizers/unicode.h"
#include "src/core/cpu.h"

#define INLINE static inline __attribute__((always_inline))

typedef struct line_shape {
    bool words; /* else bytes, where the chunk's text already is the steps */
    bool crlf, by_offset;
    bool keep_blank;
} line_shape;

INLINE bool list_lines(const usp_split_job *work, line_shape shape)
{
    const usp_cut_rules *rules = &work->splitter->rules;
    const usp_word_map *map = (const usp_word_map *)work->splitter->word_map.data;
    const uint8_t *text = work->text;
    const uint32_t *ends = work->ends, size = work->size, bom = work->bom;
    const uint32_t targets = work->splitter->targets;
    const uint32_t shift = (uint32_t)(text - work->chunk->storage.data) - targets;
    const uint64_t half_block = rules->block_size / 2;
    const uint32_t longest =
        (uint32_t)(rules->max_record < half_block ? rules->max_record : half_block);
    const uint64_t base = shape.by_offset ? work->chunk->offset : work->chunk->lines_before;
    usp_span *restrict records = (usp_span *)work->out->records.data;
    uint32_t *restrict offsets = (uint32_t *)work->out->offsets.data;

    size_t count = 0;
    uint32_t begin = bom, token = 0;
    for (size_t line = 0, lines = work->line_count; line < lines; line++) {
        uint32_t end = ends[line], length = end - begin, steps, start;
        if (shape.crlf)
            length -= (length > 0) & (end < size) & (text[(ptrdiff_t)end - 1] == '\r');
        /* Empty lines come at random, so they are dropped by arithmetic and not by a branch. */
        bool unsure = length >= longest;
        if (shape.words) {
            start = token;
            token = usp_tokens_before(map, end - bom);
            steps = token - start;
            token += targets;
        } else {
            start = begin + shift;
            steps = length;
            if (!shape.keep_blank)
                unsure |= (text[(ptrdiff_t)(begin + length) - 1] | (uint32_t)!length << 8) <= ' ';
        }
        if (__builtin_expect(unsure, 0)) {
            bool blank = !shape.keep_blank && usp_is_blank(text + begin, length, rules->delimiter);
            if (length >= longest && (blank || length > rules->max_record))
                return false;
            steps = blank ? 0 : steps;
        }
        usp_prefetch_to_write(records + count, 1024);
        records[count] =
            (usp_span){ start, steps + targets, base + (shape.by_offset ? begin : line) };
        if (!shape.by_offset)
            offsets[count] = begin;
        count += shape.keep_blank || steps > 0;
        begin = end + 1;
    }

    /* A BOM is no part of the steps, but its line still starts at 0. */
    if (count && shape.by_offset && records[0].number == bom)
        records[0].number -= bom;
    if (count && !shape.by_offset && offsets[0] == bom)
        offsets[0] = 0;
    work->out->records.size = count * sizeof *records;
    work->out->offsets.size = shape.by_offset ? 0 : count * sizeof *offsets;
    return true;
}

/* One loop for each common shape, with its tests folded away. */
INLINE bool list_lines_of(const usp_split_job *work, bool words)
{
    if (!words && work->splitter->keep_blank)
        return work->crlf || work->by_offset
                   ? list_lines(work, (line_shape){ false, work->crlf, work->by_offset, true })
                   : list_lines(work, (line_shape){ .keep_blank = true });
    return work->crlf        ? list_lines(work, (line_shape){ words, true, work->by_offset, false })
           : work->by_offset ? list_lines(work, (line_shape){ .words = words, .by_offset = true })
                             : list_lines(work, (line_shape){ .words = words });
}

static bool split_bytes(const usp_split_job *work, usp_chunk *chunk)
{
    const usp_splitter *splitter = work->splitter;
    usp_records *out = work->out;
    if (!list_lines_of(work, false))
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

#if USP_HAVE_AVX2
/* The same loop, compiled with an instruction for counting bits. */
USP_AVX2 static bool list_word_lines_avx2(const usp_split_job *work)
{
    return list_lines_of(work, true);
}
#endif

static bool list_word_lines(const usp_split_job *work)
{
#if USP_HAVE_AVX2
    if (usp_cpu_avx2())
        return list_word_lines_avx2(work);
#endif
    return list_lines_of(work, true);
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
    if (!list_word_lines(work))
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
