/* The reference's records in a flat token file. */
#include "tests/pipeline/reference.h"

static int64_t id_at(const ref_file *file, size_t offset)
{
    uint64_t bits = 0;
    for (size_t i = file->width; i--;)
        bits = bits * 256 + file->text[offset + i];
    bool top_bit = file->text[offset + file->width - 1] >= 0x80;
    if (top_bit && file->width == 8 && !file->is_signed)
        return INT64_MAX;
    if (top_bit && file->width < 8 && file->is_signed)
        return (int64_t)bits - (INT64_C(1) << 8 * file->width);
    return (int64_t)bits;
}

static bool follows_end_token(const ref_corpus *corpus, const ref_file *file, size_t offset)
{
    return offset > file->header && corpus->options.end_token != USP_NO_TOKEN &&
           id_at(file, offset - file->width) == corpus->options.end_token;
}

/* Returns the line after it. */
static size_t add_record(const ref_corpus *corpus, ref_file *file, size_t start, size_t end,
                         size_t line)
{
    size_t last = end - (end > start && follows_end_token(corpus, file, end) ? file->width : 0);
    if (last == start)
        return line + (end > start);
    ref_record *record = ref_add_record(corpus, file, start, line);
    record->length = last - start;
    record->tokens = calloc(record->length, sizeof(int32_t));
    assert_non_null(record->tokens);
    for (size_t at = start; at < last; at += file->width) {
        int64_t id = id_at(file, at);
        record->tokens[record->count++] = (int32_t)id;
        if ((int32_t)id != id && !record->unusable_line)
            record->unusable_line = line;
        line += follows_end_token(corpus, file, at + file->width);
    }
    return line + (end > last);
}

static size_t find_cut(const ref_corpus *corpus, const ref_file *file, size_t low, size_t high)
{
    for (size_t at = low; at < high && at <= file->size; at += file->width)
        if (follows_end_token(corpus, file, at))
            return at;
    return low;
}

void ref_split_tokens(const ref_corpus *corpus, ref_file *file)
{
    int64_t split = corpus->options.split;
    size_t start = file->header, line = 1, step = split > 0 ? (size_t)split : file->width;
    for (size_t low = step; split != USP_SPLIT_FILE && low < file->size; low += step) {
        if (low <= file->header || (split < 0 && !follows_end_token(corpus, file, low)))
            continue;
        size_t cut = find_cut(corpus, file, low, low + step);
        line = add_record(corpus, file, start, cut, line);
        start = cut;
    }
    add_record(corpus, file, start, file->size, line);
}
