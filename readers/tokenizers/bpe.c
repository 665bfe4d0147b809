/* A text goes through these in turn, and each hands on pieces that the next sees one by one: added
 * tokens, the normalizer, more added tokens, the cuts, ByteLevel, and the words' ids. */
#include "readers/tokenizers/bpe.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "readers/tokenizers/bpe_words.h"

enum {
    KEPT_SIZE = 4 << 20, /* scratch space that one long record has blown up is not kept */
    FIRST_JIT_STACK = 32 << 10,
    MOST_JIT_STACK = 8 << 20,
    /* One match may take this many of PCRE2's steps: ample for a pattern of linear time. */
    MATCH_STEPS = 10000000,
    MATCH_STEPS_PER_BYTE = 16,
};

struct usp_bpe_worker {
    const usp_bpe *bpe;
    usp_word_splitter *split;
    usp_bpe_words words;
    usp_nfc_room nfc;
    usp_buffer prefixed, aged[USP_MOST_CUTS];
    pcre2_match_data *match;
    pcre2_match_context *limits;
    pcre2_jit_stack *stack;

    /* Of the text at hand. */
    usp_buffer *steps;
    bool ascii;
    size_t fault_at;
};

static void trim(usp_buffer *buffer, size_t kept)
{
    if (buffer->capacity >= kept)
        usp_buffer_clear(buffer);
}

static void trim_all(usp_bpe_worker *worker, size_t kept)
{
    trim(&worker->words.room, kept);
    trim(&worker->nfc.out, kept);
    trim(&worker->nfc.part, kept);
    trim(&worker->nfc.scratch, kept);
    trim(&worker->prefixed, kept);
    for (size_t i = 0; i < USP_MOST_CUTS; i++)
        trim(&worker->aged[i], kept);
}

void usp_bpe_worker_free(usp_bpe_worker *worker)
{
    if (!worker)
        return;
    trim_all(worker, 0);
    usp_bpe_words_clear(&worker->words);
    pcre2_match_data_free(worker->match);
    pcre2_match_context_free(worker->limits);
    pcre2_jit_stack_free(worker->stack);
    free(worker);
}

static bool prepare_matching(usp_bpe_worker *worker)
{
    worker->match = pcre2_match_data_create(1, NULL);
    worker->limits = pcre2_match_context_create(NULL);
    worker->stack = pcre2_jit_stack_create(FIRST_JIT_STACK, MOST_JIT_STACK, NULL);
    if (!worker->match || !worker->limits || !worker->stack)
        return false;
    pcre2_jit_stack_assign(worker->limits, NULL, worker->stack);
    return true;
}

usp_bpe_worker *usp_bpe_worker_new(const usp_vocab *vocab)
{
    usp_bpe_worker *worker = calloc(1, sizeof *worker);
    if (!worker)
        return NULL;
    worker->bpe = vocab->bpe;
    worker->split = usp_split_words_best();
    bool ok = usp_bpe_words_init(&worker->words, vocab);
    for (size_t i = 0; ok && !worker->match && i < vocab->bpe->cut_count; i++)
        ok = !vocab->bpe->cuts[i].pattern || prepare_matching(worker);
    if (ok)
        return worker;
    usp_bpe_worker_free(worker);
    return NULL;
}

static bool put_words(usp_bpe_worker *worker, const uint8_t *text, size_t at, const uint32_t *ends,
                      size_t count)
{
    usp_buffer *steps = worker->steps;
    if (!usp_buffer_reserve(steps, (ends[count - 1] - at) * sizeof(int32_t)))
        return false;
    int32_t *end = usp_bpe_words_encode(&worker->words, text, at, ends, count,
                                        (int32_t *)(steps->data + steps->size));
    if (end)
        steps->size = (size_t)((uint8_t *)end - steps->data);
    return end != NULL;
}

static usp_fault_kind byte_level(usp_bpe_worker *worker, const uint8_t *text, size_t size)
{
    const usp_bpe *bpe = worker->bpe;
    usp_buffer *prefixed = &worker->prefixed;
    if (bpe->prefix_space && text[0] != ' ') {
        prefixed->size = 0;
        if (!usp_buffer_append(prefixed, " ", 1) || !usp_buffer_append(prefixed, text, size++))
            return USP_FAULT_NO_MEMORY;
        text = prefixed->data;
    }
    if (size > UINT32_MAX)
        return USP_FAULT_TOO_LONG;
    uint32_t ends[USP_SPLIT_ROOM];
    ends[0] = (uint32_t)size;
    for (size_t at = 0, count = 1; at < size; at = ends[count - 1]) {
        if (bpe->style)
            count = worker->split(bpe->style, &bpe->chars, text, size, at, ends);
        if (!put_words(worker, text, at, ends, count))
            return USP_FAULT_NO_MEMORY;
    }
    return USP_FAULT_NONE;
}

static usp_fault_kind cut(usp_bpe_worker *worker, size_t level, const uint8_t *text, size_t size);

static bool is_digit(const usp_bpe *bpe, const uint8_t *at)
{
    return *at < 0x80 ? *at >= '0' && *at <= '9'
                      : *at >= 0xC0 && usp_char_is_digit(&bpe->chars, at);
}

static size_t next_digit(const usp_bpe *bpe, const uint8_t *text, size_t size, size_t at)
{
    const uint64_t each = UINT64_MAX / 255;
    for (; at < size; at++) {
        uint64_t bytes;
        memcpy(&bytes, text + at, sizeof bytes);
        /* Sets the top bit of a byte from '0' to '9', and of one outside ASCII. */
        uint64_t low = (bytes & each * 0x7F) ^ each * '0';
        uint64_t suspects = le64toh((~(low + each * (0x80 - 10)) | bytes) & each * 0x80);
        at += suspects ? (size_t)__builtin_ctzll(suspects) / 8 : sizeof bytes - 1;
        if (suspects && at < size && is_digit(bpe, text + at))
            return at;
    }
    return size;
}

static usp_fault_kind cut_digits(usp_bpe_worker *worker, size_t level, const uint8_t *text,
                                 size_t size)
{
    const usp_bpe *bpe = worker->bpe;
    usp_fault_kind fault = USP_FAULT_NONE;
    for (size_t at = 0, end; !fault && at < size; at = end) {
        end = at + usp_utf8_length(text[at]);
        if (!is_digit(bpe, text + at))
            end = next_digit(bpe, text, size, end);
        else if (!bpe->cuts[level].each_digit)
            while (end < size && is_digit(bpe, text + end))
                end += usp_utf8_length(text[end]);
        fault = cut(worker, level + 1, text + at, end - at);
    }
    return fault;
}

/* The pieces of a Split. Where they are the words, those that adjoin are looked up together. */
typedef struct pieces {
    const uint8_t *text;
    size_t level;
    bool are_words;
    size_t from, count;
    uint32_t *ends;
} pieces;

static usp_fault_kind flush(usp_bpe_worker *worker, pieces *held)
{
    bool ok = !held->count || put_words(worker, held->text, held->from, held->ends, held->count);
    held->count = 0;
    return ok ? USP_FAULT_NONE : USP_FAULT_NO_MEMORY;
}

static inline usp_fault_kind hand_on(usp_bpe_worker *worker, pieces *held, size_t start, size_t end)
{
    if (!held->are_words)
        return cut(worker, held->level, held->text + start, end - start);
    bool apart = held->count && held->ends[held->count - 1] != start;
    usp_fault_kind fault =
        apart || held->count == USP_SPLIT_ROOM ? flush(worker, held) : USP_FAULT_NONE;
    if (!held->count)
        held->from = start;
    held->ends[held->count++] = (uint32_t)end;
    return fault;
}

static usp_fault_kind cut_matches(usp_bpe_worker *worker, size_t level, const uint8_t *text,
                                  size_t size)
{
    const usp_bpe *bpe = worker->bpe;
    const usp_bpe_cut *rule = &bpe->cuts[level];
    uint32_t ends[USP_SPLIT_ROOM];
    pieces held = { .text = text, .level = level + 1, .ends = ends };
    held.are_words =
        held.level == bpe->cut_count && !bpe->style && !bpe->prefix_space && size <= UINT32_MAX;
    const uint8_t *seen = worker->ascii || rule->literal
                              ? text
                              : usp_bpe_age(&bpe->chars, text, size, &worker->aged[level]);
    const size_t *span = pcre2_get_ovector_pointer(worker->match);
    usp_fault_kind fault = seen ? USP_FAULT_NONE : USP_FAULT_NO_MEMORY;
    for (size_t at = 0, end; !fault && at < size; at = end) {
        int found =
            pcre2_jit_match(rule->pattern, seen, size, at, 0, worker->match, worker->limits);
        if (found < 0 && found != PCRE2_ERROR_NOMATCH)
            return USP_FAULT_REFUSED;
        size_t start = found < 0 ? size : span[0];
        end = found < 0 ? size : span[1];
        if (start > at && !rule->drops_rest)
            fault = hand_on(worker, &held, at, start);
        if (!fault && end > start)
            fault = hand_on(worker, &held, start, end);
    }
    return fault ? fault : flush(worker, &held);
}

static usp_fault_kind cut(usp_bpe_worker *worker, size_t level, const uint8_t *text, size_t size)
{
    if (level == worker->bpe->cut_count)
        return byte_level(worker, text, size);
    return worker->bpe->cuts[level].pattern ? cut_matches(worker, level, text, size)
                                            : cut_digits(worker, level, text, size);
}

typedef usp_fault_kind stage(usp_bpe_worker *worker, const uint8_t *text, size_t size);

/* Gives the text between added tokens to `next`. */
static inline usp_fault_kind take_added(usp_bpe_worker *worker, const usp_added *added,
                                        const uint8_t *text, size_t size, stage *next)
{
    if (!added->any_ordinary)
        return next(worker, text, size);
    for (size_t from = 0, at = 0; at < size; from = at) {
        const usp_added_token *token = usp_added_find(added, text, size, &at);
        usp_fault_kind fault = at > from ? next(worker, text + from, at - from) : USP_FAULT_NONE;
        if (fault == USP_FAULT_MARKS)
            worker->fault_at += from;
        if (fault || !token)
            return fault;
        if (!usp_buffer_append(worker->steps, &token->id, sizeof token->id))
            return USP_FAULT_NO_MEMORY;
        at += token->size;
    }
    return USP_FAULT_NONE;
}

static usp_fault_kind pre_tokenize(usp_bpe_worker *worker, const uint8_t *text, size_t size)
{
    return cut(worker, 0, text, size);
}

static usp_fault_kind normalize(usp_bpe_worker *worker, const uint8_t *text, size_t size)
{
    const usp_bpe *bpe = worker->bpe;
    usp_status st = bpe->nfc && !worker->ascii
                        ? usp_bpe_nfc(&bpe->chars, &text, &size, &worker->nfc, &worker->fault_at)
                        : USP_OK;
    if (st != USP_OK)
        return st == USP_ENOMEM ? USP_FAULT_NO_MEMORY : USP_FAULT_MARKS;
    return take_added(worker, &bpe->added[1], text, size, pre_tokenize);
}

usp_fault_kind usp_bpe_tokenize(usp_tokenizer *tokenizer, const uint8_t *text, size_t size,
                                bool ascii, usp_buffer *steps)
{
    usp_bpe_worker *worker = tokenizer->bpe;
    size_t before = steps->size;
    worker->steps = steps;
    worker->ascii = ascii;
    uint64_t most = MATCH_STEPS + (uint64_t)size * MATCH_STEPS_PER_BYTE;
    if (worker->limits)
        pcre2_set_match_limit(worker->limits, most < INT32_MAX ? (uint32_t)most : INT32_MAX);
    usp_fault_kind fault =
        size ? take_added(worker, &worker->bpe->added[0], text, size, normalize) : USP_FAULT_NONE;
    if (size > KEPT_SIZE / 32)
        trim_all(worker, KEPT_SIZE);
    if (!fault && usp_buffer_reserve(steps, sizeof(int32_t)))
        return USP_FAULT_NONE;

    const char *why = fault == USP_FAULT_REFUSED ? "its pattern backtracks too much" : "";
    tokenizer->culprit = (usp_string){ why, strlen(why) };
    tokenizer->culprit_line =
        fault == USP_FAULT_MARKS ? usp_count_byte(text, worker->fault_at, '\n') : 0;
    steps->size = before;
    return fault ? fault : USP_FAULT_NO_MEMORY;
}
