#include "readers/tokenizers/tokenizer.h"

#include <math.h>
#include <stdlib.h>

#include "readers/tokenizers/bpe.h"
#include "readers/tokenizers/unicode.h"

/* One text on its way to steps. */
typedef struct job {
    usp_tokenizer *tokenizer;
    const uint8_t *text;
    size_t size;
    int32_t *ids;
    size_t count;
} job;

bool usp_tokenizer_init(usp_tokenizer *tokenizer)
{
    tokenizer->words = usp_words_at(usp_cpu_level());
    tokenizer->c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (tokenizer->kind == USP_TOKENS_BPE &&
        !(tokenizer->bpe = usp_bpe_worker_new(tokenizer->vocab)))
        return false;
    return tokenizer->c_locale != (locale_t)0;
}

void usp_tokenizer_clear(usp_tokenizer *tokenizer)
{
    if (tokenizer->c_locale)
        freelocale(tokenizer->c_locale);
    tokenizer->c_locale = (locale_t)0;
    usp_bpe_worker_free(tokenizer->bpe);
    tokenizer->bpe = NULL;
    usp_buffer_clear(&tokenizer->normal);
    usp_buffer_clear(&tokenizer->scratch);
}

static usp_fault_kind blame(const job *work, usp_fault_kind kind, size_t at, size_t size)
{
    work->tokenizer->culprit = (usp_string){ (const char *)work->text + at, size };
    work->tokenizer->culprit_line = usp_count_byte(work->text, at, '\n');
    return kind;
}

/* Moves `*at` to the next char or word, of which LF is one, and returns its length or 0. */
static size_t next_token(const job *work, size_t *at)
{
    if (work->tokenizer->kind == USP_TOKENS_CHARS)
        return *at < work->size ? usp_utf8_length(work->text[*at]) : 0;
    for (; *at < work->size && usp_is_space(work->text[*at]); ++*at)
        if (work->text[*at] == '\n')
            return 1;
    return usp_next_word(work->text, work->size, at);
}

static usp_fault_kind count_tokens(job *work)
{
    for (size_t at = 0, size; (size = next_token(work, &at)); at += size) {
        if (work->text[at] != '\n' &&
            usp_word_table_add(work->tokenizer->counts, work->text + at, size, 1) < 0)
            return USP_FAULT_NO_MEMORY;
        work->count++;
    }
    return USP_FAULT_NONE;
}

static void look_up_chars(job *work, bool ascii)
{
    const usp_vocab *vocab = work->tokenizer->vocab;
    const uint8_t *text = work->text, *end = text + work->size;
    int32_t *ids = work->ids;
    while (ascii && text < end)
        *ids++ = vocab->ascii[*text++];
    for (size_t size; text < end; text += size) {
        size = usp_utf8_length(*text);
        *ids++ = size == 1 ? vocab->ascii[*text]
                           : usp_short_words_find(&vocab->short_words, text, size, vocab->unk);
    }
    work->count = (size_t)(ids - work->ids);
}

static void look_up_words(job *work)
{
    const usp_word_kernels *words = work->tokenizer->words;
    work->count = words->find(work->text, (uint32_t)work->size, true, (uint32_t *)work->ids, NULL);
    words->look_up(work->tokenizer->vocab, work->text, (uint32_t *)work->ids, work->count);
}

static usp_fault_kind find_missing(const job *work)
{
    int32_t all = 0;
    for (size_t i = 0; i < work->count; i++)
        all |= work->ids[i];
    for (size_t i = 0, at = 0, size; all < 0 && (size = next_token(work, &at)); i++, at += size)
        if (work->ids[i] < 0)
            return blame(work, work->text[at] == '\n' ? USP_FAULT_NO_EOS : USP_FAULT_UNKNOWN, at,
                         size);
    return USP_FAULT_NONE;
}

static usp_fault_kind look_up(job *work, bool ascii)
{
    const usp_vocab *vocab = work->tokenizer->vocab;
    if (work->tokenizer->kind == USP_TOKENS_WORDS)
        look_up_words(work);
    else
        look_up_chars(work, ascii);
    return vocab->unk < 0 || vocab->eos < 0 ? find_missing(work) : USP_FAULT_NONE;
}

static bool parse_int(const uint8_t *word, size_t size, int32_t *out)
{
    bool negative = word[0] == '-';
    size_t i = negative || word[0] == '+';
    int64_t value = 0;
    if (i == size)
        return false;
    for (; i < size; i++) {
        value = value * 10 + (word[i] - '0');
        if (word[i] < '0' || word[i] > '9' || value > (int64_t)INT32_MAX + negative)
            return false;
    }
    *out = (int32_t)(negative ? -value : value);
    return true;
}

/* Decimal and finite only. White space follows the word, so the C library stops there. */
static bool parse_float(const job *work, const uint8_t *word, size_t size, int32_t *out)
{
    for (size_t i = 0; i < size; i++)
        if ((word[i] | 0x20) == 'x')
            return false;
    char *end;
    float value = strtof_l((const char *)word, &end, work->tokenizer->c_locale);
    memcpy(out, &value, sizeof value);
    return end == (const char *)word + size && isfinite(value);
}

static usp_fault_kind parse_numbers(job *work)
{
    bool ints = work->tokenizer->kind == USP_TOKENS_INTS;
    for (size_t at = 0, size; (size = usp_next_word(work->text, work->size, &at)); at += size) {
        int32_t *out = &work->ids[work->count++];
        if (ints ? !parse_int(work->text + at, size, out)
                 : !parse_float(work, work->text + at, size, out))
            return blame(work, ints ? USP_FAULT_NOT_INT : USP_FAULT_NOT_FLOAT, at, size);
    }
    return USP_FAULT_NONE;
}

static usp_fault_kind normalise(job *work)
{
    usp_tokenizer *tokenizer = work->tokenizer;
    size_t at = 0;
    usp_status st = usp_nfc(work->text, work->size, &tokenizer->normal, &tokenizer->scratch, &at);
    if (st != USP_OK)
        return st == USP_ENOMEM ? USP_FAULT_NO_MEMORY : blame(work, USP_FAULT_MARKS, at, 0);
    if (tokenizer->kind == USP_TOKENS_WORDS)
        usp_blank_out_spaces(tokenizer->normal.data, tokenizer->normal.size);
    work->text = tokenizer->normal.data;
    work->size = tokenizer->normal.size;
    return USP_FAULT_NONE;
}

usp_fault_kind usp_tokenize(usp_tokenizer *tokenizer, uint8_t *text, size_t size, bool ascii,
                            usp_buffer *steps)
{
    if (tokenizer->kind == USP_TOKENS_BYTES)
        return usp_buffer_reserve(steps, size + 1) && usp_buffer_append(steps, text, size)
                   ? USP_FAULT_NONE
                   : USP_FAULT_NO_MEMORY;
    if (tokenizer->kind == USP_TOKENS_BPE)
        return usp_bpe_tokenize(tokenizer, text, size, ascii, steps);

    job work = { .tokenizer = tokenizer, .text = text, .size = size };
    bool numbers = tokenizer->kind == USP_TOKENS_INTS || tokenizer->kind == USP_TOKENS_FLOATS;
    if (!numbers && !ascii) {
        usp_fault_kind fault = normalise(&work);
        if (fault != USP_FAULT_NONE)
            return fault;
        text = tokenizer->normal.data;
    }
    if (work.size > UINT32_MAX)
        return blame(&work, USP_FAULT_TOO_LONG, 0, 0);
    if (!usp_buffer_reserve(steps, (work.size + 1) * sizeof(int32_t)))
        return USP_FAULT_NO_MEMORY;
    work.ids = (int32_t *)(steps->data + steps->size);

    /* Writing only when needed spares the kernels a load that waits for the store. */
    uint8_t after = text[work.size];
    if (after != '\n')
        text[work.size] = '\n';
    usp_fault_kind fault = numbers             ? parse_numbers(&work)
                           : tokenizer->counts ? count_tokens(&work)
                                               : look_up(&work, ascii);
    if (after != '\n')
        text[work.size] = after;
    if (fault == USP_FAULT_NONE)
        steps->size += work.count * sizeof(int32_t);
    return fault;
}
