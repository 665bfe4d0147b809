/* The reference's records and tokens. */
#include "tests/pipeline/reference.h"

#include <jansson.h>
#include <math.h>
#include <utf8proc.h>

enum { MOST_MARKS = 1000 };

bool ref_is_raw(const usp_options *options)
{
    return options->encoding && strcmp(options->encoding, "raw") == 0;
}

static bool is_space(uint8_t c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static bool is_unicode_space(int32_t c)
{
    return (c < 0x80 && is_space((uint8_t)c)) || c == 0x85 || c == 0xA0 || c == 0x1680 ||
           (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 || c == 0x202F ||
           c == 0x205F || c == 0x3000;
}

static bool is_continuation(uint8_t c)
{
    return (c & 0xC0) == 0x80;
}

static void *zeros(size_t size)
{
    void *memory = calloc(size + 1, 1);
    assert_non_null(memory);
    return memory;
}

/* Tokens */

int32_t ref_word_id(const ref_corpus *corpus, const char *word, size_t size)
{
    for (size_t i = 0; i < corpus->word_count; i++)
        if (strlen(corpus->words[i]) == size && memcmp(corpus->words[i], word, size) == 0)
            return (int32_t)i;
    return -1;
}

static void require(ref_record *record, bool usable)
{
    if (!usable && !record->unusable_line)
        record->unusable_line = record->line_reached;
}

/* With another delimiter an LF may be text, and a fault is placed at the record's first line. */
static void pass(const ref_corpus *corpus, ref_record *record, int32_t c)
{
    record->line_reached +=
        c == '\n' && corpus->options.delimiter == '\n' && !corpus->options.field;
}

static void add_id(ref_record *record, int32_t id)
{
    require(record, id >= 0);
    record->tokens[record->count++] = id;
}

static void add_word(const ref_corpus *corpus, ref_record *record, const uint8_t *word, size_t size)
{
    int32_t id = ref_word_id(corpus, (const char *)word, size);
    add_id(record, id < 0 ? ref_word_id(corpus, "<unk>", 5) : id);
}

static bool has_too_many_marks(const uint8_t *text)
{
    for (size_t marks = 0; *text;) {
        int32_t c;
        text += utf8proc_iterate(text, -1, &c);
        utf8proc_category_t kind = utf8proc_category(c);
        marks = kind == UTF8PROC_CATEGORY_MN || kind == UTF8PROC_CATEGORY_MC ? marks + 1 : 0;
        if (marks > MOST_MARKS)
            return true;
    }
    return false;
}

static void tokenize_text(const ref_corpus *corpus, ref_record *record, const uint8_t *text)
{
    require(record, !has_too_many_marks(text));
    uint8_t *normal = utf8proc_NFC(text);
    assert_non_null(normal);
    bool words = corpus->options.tokens == USP_TOKENS_WORDS;
    const uint8_t *word = normal, *at = normal;
    while (*at) {
        int32_t c;
        size_t size = (size_t)utf8proc_iterate(at, -1, &c);
        if (words && is_unicode_space(c)) {
            if (at > word)
                add_word(corpus, record, word, (size_t)(at - word));
            word = at + size;
        }
        if (c == '\n')
            add_id(record, ref_word_id(corpus, "<eos>", 5));
        else if (!words)
            add_word(corpus, record, at, size);
        pass(corpus, record, c);
        at += size;
    }
    if (words && at > word)
        add_word(corpus, record, word, (size_t)(at - word));
    free(normal);
}

/* With only these characters, what the C library reads to the end is a decimal number. */
static void add_number(ref_record *record, const char *word, size_t size, bool floats)
{
    char *end;
    int32_t *token = &record->tokens[record->count++];
    if (floats) {
        float value = strtof(word, &end);
        memcpy(token, &value, sizeof value);
        require(record, isfinite(value));
    } else {
        long long value = strtoll(word, &end, 10);
        *token = (int32_t)value;
        require(record, *token == value);
    }
    require(record, end == word + size && strspn(word, "+-0123456789.eE") == size);
}

static void tokenize(const ref_corpus *corpus, ref_record *record, const uint8_t *text, size_t size)
{
    int64_t kind = corpus->options.tokens;
    record->line_reached = record->line;
    record->tokens = zeros(2 * size * sizeof(int32_t)); /* NFC may lengthen text */
    if (kind == USP_TOKENS_BYTES) {
        for (size_t i = 0; i < size; i++)
            add_id(record, text[i]);
    } else if (kind == USP_TOKENS_CHARS || kind == USP_TOKENS_WORDS) {
        tokenize_text(corpus, record, text);
    } else {
        for (size_t at = 0, end; at < size; at = end + 1) {
            for (end = at; end < size && !is_space(text[end]);)
                end++;
            if (end > at)
                add_number(record, (const char *)text + at, end - at, kind == USP_TOKENS_FLOATS);
            pass(corpus, record, text[end]);
        }
    }
}

/* Records */

typedef struct splitter {
    const ref_corpus *corpus;
    ref_file *file;
    const uint8_t *text;
    size_t size;
    uint8_t delimiter;
    bool raw, crlf;
    size_t bom;
    size_t line, line_counted_to;
} splitter;

/* Whether a well-formed character starts with these bytes. Each range of second bytes in Unicode's
 * table of well-formed sequences has 0x80 or 0xBF in it. */
static bool can_start_character(const uint8_t *text, size_t size)
{
    for (int fill = 0x80; fill <= 0xBF; fill += 0x3F) {
        uint8_t bytes[4];
        int32_t c;
        memset(bytes, fill, sizeof bytes);
        memcpy(bytes, text, size);
        if (utf8proc_iterate(bytes, sizeof bytes, &c) > (utf8proc_ssize_t)size)
            return true;
    }
    return false;
}

static size_t invalid_part(const uint8_t *text, size_t left)
{
    size_t size = 1;
    while (size < left && size < 3 && can_start_character(text, size + 1))
        size++;
    return size;
}

/* Copies [at, end) with each line end as LF, mending it on the way. */
static size_t clean(const splitter *s, size_t at, size_t end, ref_record *record, uint8_t *out)
{
    size_t size = 0;
    record->line_reached = record->line;
    while (at < end) {
        int32_t c = -1;
        const uint8_t *from = s->text + at;
        ptrdiff_t valid = s->raw ? 1 : utf8proc_iterate(from, (ptrdiff_t)(end - at), &c);
        if (*from == s->delimiter) {
            out[size++] = '\n';
            record->line_reached++;
            at++;
        } else if (s->crlf && *from == '\r' && at + 1 < end && from[1] == '\n') {
            at++;
        } else if (valid > 0 && c != 0) {
            while (valid--)
                out[size++] = s->text[at++];
        } else {
            if (!record->invalid_line)
                record->invalid_line = record->line_reached;
            size += (size_t)utf8proc_encode_char(0xFFFD, out + size);
            at += invalid_part(from, end - at);
        }
    }
    return size;
}

static size_t after_bom(const splitter *s, size_t start)
{
    return start < s->bom ? s->bom : start;
}

static size_t before_delimiter(const splitter *s, size_t end)
{
    return end - (s->text[end - 1] == s->delimiter);
}

static size_t before_line_end(const splitter *s, size_t start, size_t end)
{
    bool crlf = s->crlf && end - start >= 2 && memcmp(s->text + end - 2, "\r\n", 2) == 0;
    return before_delimiter(s, end) - crlf;
}

static bool is_blank(const splitter *s, size_t start, size_t end)
{
    for (size_t at = after_bom(s, start); at < end; at++)
        if (!is_space(s->text[at]) && s->text[at] != s->delimiter)
            return false;
    return true;
}

ref_record *ref_add_record(const ref_corpus *corpus, ref_file *file, size_t start, size_t line)
{
    size_t count = file->record_count++;
    if ((count & (count - 1)) == 0) {
        ref_record *more = realloc(file->records, (2 * count + 1) * sizeof *more);
        assert_non_null(more);
        file->records = more;
    }
    file->records[count] =
        (ref_record){ .file = (size_t)(file - corpus->files), .start = start, .line = line };
    return &file->records[count];
}

static void tokenize_field(const ref_corpus *corpus, ref_record *record, const uint8_t *line,
                           size_t size)
{
    json_t *object = json_loadb((const char *)line, size, 0, NULL);
    const char *text = json_string_value(json_object_get(object, corpus->options.field));
    record->line_reached = record->line;
    require(record, text != NULL);
    if (text && text[strspn(text, " \t\n\v\f\r")])
        tokenize(corpus, record, (const uint8_t *)text, strlen(text));
    json_decref(object);
}

static void add_record(splitter *s, size_t start, size_t end)
{
    if (start >= end)
        return;
    for (; s->line_counted_to < start; s->line_counted_to++)
        s->line += s->text[s->line_counted_to] == s->delimiter;

    ref_record *record = ref_add_record(s->corpus, s->file, start, s->line);
    record->blank = is_blank(s, start, end);
    record->extent = before_delimiter(s, end) - start;
    end = before_line_end(s, start, end);
    start = after_bom(s, start);
    record->length = end > start ? end - start : 0;

    uint8_t *text = zeros(3 * record->length);
    size_t size = clean(s, start, end, record, text);
    if (!record->blank && s->corpus->options.field)
        tokenize_field(s->corpus, record, text, size);
    else if (!record->blank)
        tokenize(s->corpus, record, text, size);
    free(text);
}

static size_t next_line(const splitter *s, size_t at)
{
    while (at < s->size && s->text[at] != s->delimiter)
        at++;
    return at + (at < s->size);
}

/* A long blank line that ends a paragraph counts in its length. */
static void count_blank_line(const splitter *s, size_t start, size_t end)
{
    ref_record *paragraph = &s->file->records[s->file->record_count - 1];
    if (start < end && before_delimiter(s, end) - start >= s->corpus->block_size)
        paragraph->length = before_line_end(s, start, end) - after_bom(s, paragraph->start);
}

static void split_paragraphs(splitter *s, size_t at)
{
    while (at < s->size) {
        size_t end = at;
        while (end < s->size && !is_blank(s, end, next_line(s, end)))
            end = next_line(s, end);
        add_record(s, at, end > at ? end : next_line(s, at));
        if (end > at)
            count_blank_line(s, end, next_line(s, end));
        at = next_line(s, end);
    }
}

/* The cut in [low, high), or 0 if there is none. */
static size_t find_cut(const splitter *s, size_t low, size_t high)
{
    const uint8_t *text = s->text;
    for (size_t at = low; at < high; at++)
        if (at == s->size || text[at - 1] == s->delimiter)
            return at;
    for (size_t at = low; at < high; at++) {
        if (s->crlf && text[at] == '\r' && at + 1 < s->size && text[at + 1] == '\n')
            return 0;
        if (is_space(text[at]))
            return at + 1;
    }
    size_t run = 0;
    while (!s->raw && run < 4 && low + run < s->size && is_continuation(text[low + run]))
        run++;
    if (run == 4)
        return low;
    return low + run < high ? low + run : 0;
}

static void split_by_size(splitter *s, size_t at, size_t step)
{
    for (size_t low = step; low < s->size; low += step) {
        size_t cut = find_cut(s, low, low + step);
        if (cut > at) {
            add_record(s, at, cut);
            at = cut;
        }
    }
    add_record(s, at, s->size);
}

static void split_file(const ref_corpus *corpus, ref_file *file)
{
    const usp_options *options = &corpus->options;
    splitter s = { .corpus = corpus,
                   .file = file,
                   .text = file->text,
                   .size = file->size,
                   .delimiter = (uint8_t)options->delimiter,
                   .raw = ref_is_raw(options),
                   .line = 1 };
    s.crlf = !s.raw && s.delimiter == '\n';
    s.bom = !s.raw && s.size >= 3 && memcmp(s.text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;

    size_t at = 0;
    for (int64_t i = 0; i < options->skip_header; i++)
        at = next_line(&s, at);
    for (size_t i = at; s.crlf && i < s.size; i++)
        file->has_bare_cr |= s.text[i] == '\r' && (i + 1 == s.size || s.text[i + 1] != '\n');
    if (options->split == USP_SPLIT_LINE)
        for (; at < s.size; at = next_line(&s, at))
            add_record(&s, at, next_line(&s, at));
    else if (options->split == USP_SPLIT_PARAGRAPH)
        split_paragraphs(&s, at);
    else if (options->split == USP_SPLIT_FILE)
        add_record(&s, at, s.size);
    else
        split_by_size(&s, at, (size_t)options->split);
}

void ref_prepare(ref_corpus *corpus)
{
    size_t total = 0;
    for (size_t i = 0; i < corpus->file_count; i++) {
        (corpus->files[i].width ? ref_split_tokens : split_file)(corpus, &corpus->files[i]);
        total += corpus->files[i].record_count;
    }
    corpus->order = zeros(total * sizeof(const ref_record *));
    corpus->order_epoch = -1;
}

void ref_free(ref_corpus *corpus)
{
    for (size_t i = 0; i < corpus->file_count; i++) {
        ref_file *file = &corpus->files[i];
        for (size_t j = 0; j < file->record_count; j++)
            free(file->records[j].tokens);
        free(file->records);
        free(file->text);
    }
    free(corpus->order);
}
