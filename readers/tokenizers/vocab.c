#include "readers/tokenizers/vocab.h"

#include <fcntl.h>
#include <stdlib.h>
#include <xxhash.h>

#include "readers/cutter.h"
#include "readers/tokenizers/bpe.h"
#include "readers/tokenizers/unicode.h"
#include "src/core/error.h"
#include "src/core/file.h"

void usp_vocab_free(usp_vocab *vocab)
{
    if (!vocab)
        return;
    usp_word_table_clear(&vocab->table);
    usp_short_words_clear(&vocab->short_words);
    usp_bpe_free(vocab->bpe);
    free(vocab);
}

int32_t usp_vocab_size(const usp_vocab *vocab)
{
    return vocab->bpe ? vocab->bpe->size : vocab->table.size;
}

uint64_t usp_vocab_digest(const usp_vocab *vocab)
{
    return vocab->digest;
}

usp_string usp_vocab_token(const usp_vocab *vocab, int32_t id)
{
    if (id < 0 || id >= usp_vocab_size(vocab))
        return (usp_string){ 0 };
    int32_t entry = vocab->bpe ? ((const int32_t *)vocab->bpe->entry_of_id.data)[id] : id;
    return entry < 0 ? (usp_string){ "", 0 } : usp_word_text(&vocab->table, entry);
}

int32_t usp_vocab_find(const usp_vocab *vocab, const char *token, size_t size)
{
    int32_t entry = usp_word_table_find(&vocab->table, token ? token : "", size);
    return vocab->bpe ? usp_bpe_id_of(vocab->bpe, entry) : entry;
}

/* Builds the look-up tables and hands the vocabulary over, or frees it. */
static usp_status finish(usp_vocab *vocab, usp_status st, usp_vocab **out, usp_error *err)
{
    if (st == USP_OK) {
        vocab->unk = usp_vocab_find(vocab, USP_UNK, strlen(USP_UNK));
        vocab->eos = usp_vocab_find(vocab, USP_EOS, strlen(USP_EOS));
        if (!usp_short_words_build(&vocab->short_words, &vocab->table, vocab->eos))
            st = usp_no_memory(err);
    }
    if (st != USP_OK) {
        usp_vocab_free(vocab);
        return st;
    }
    for (int i = 0; i < 128; i++) {
        int32_t id = usp_vocab_find(vocab, &(char){ (char)i }, 1);
        vocab->ascii[i] = i == '\n' ? vocab->eos : id < 0 ? vocab->unk : id;
    }
    vocab->digest = XXH3_64bits(vocab->table.text.data, vocab->table.text.size);
    *out = vocab;
    return USP_OK;
}

typedef struct loader {
    const char *path;
    usp_word_table *table;
    usp_buffer normal, scratch;
    size_t empty_lines; /* held back: at the end of the file they are no tokens */
} loader;

static usp_status add_line(loader *from, const uint8_t *text, size_t size, usp_error *err)
{
    int32_t next = from->table->size;
    size_t at = usp_utf8_check(text, size, false);
    if (at < size)
        return usp_fail(err, USP_EDATA,
                        "%s:%d: byte 0x%02X; a vocabulary must be UTF-8 without NUL", from->path,
                        next + 1, text[at]);
    usp_status st = usp_nfc(text, size, &from->normal, &from->scratch, &at);
    if (st == USP_ERECORD)
        return usp_fail(err, USP_EDATA, "%s:%d: over %d combining marks in a row", from->path,
                        next + 1, USP_MOST_MARKS);

    int32_t id = st == USP_OK
                     ? usp_word_table_add(from->table, from->normal.data, from->normal.size, 0)
                     : -1;
    if (id < 0)
        return usp_no_memory(err);
    if (id != next)
        return usp_fail(err, USP_EDATA, "%s:%d: '%.200s' is already on line %d of the vocabulary",
                        from->path, next + 1, usp_word_text(from->table, id).data, id + 1);
    return USP_OK;
}

static usp_status add_lines(loader *from, const usp_chunk *chunk, usp_error *err)
{
    const uint8_t *at = chunk->data, *end = at + chunk->size;
    if (chunk->offset == 0)
        at += usp_bom_size(at, chunk->size);
    usp_status st = USP_OK;
    while (st == USP_OK && at < end) {
        const uint8_t *stop = memchr(at, '\n', (size_t)(end - at));
        if (!stop && chunk->tail == USP_TAIL_BROKEN)
            break;
        size_t size = (size_t)((stop ? stop : end) - at);
        size_t length = size - (stop && size && stop[-1] == '\r');
        for (; st == USP_OK && length && from->empty_lines; from->empty_lines--)
            st = add_line(from, at, 0, err);
        if (st == USP_OK && length)
            st = add_line(from, at, length, err);
        from->empty_lines += !length;
        at += size + 1;
    }
    return st;
}

static usp_status read_lines(loader *from, usp_error *err)
{
    const usp_cut_rules rules = { .split = USP_SPLIT_LINE,
                                  .delimiter = '\n',
                                  .max_record = (uint64_t)256 << 20,
                                  .block_size = USP_BLOCK_SIZE };
    usp_source_spec spec = { .name = from->path };
    usp_cutter *cutter = NULL;
    usp_chunk chunk = { 0 };
    usp_status st = usp_file_open(AT_FDCWD, from->path, &spec.fd, &spec.size, err);
    if (st == USP_OK)
        st = usp_cutter_open(&rules, &spec, &(usp_cursor){ 0 }, NULL, &cutter, err);
    while (st == USP_OK) {
        st = usp_cutter_next(cutter, USP_CUT_AVAILABLE, &chunk, err);
        usp_status added = USP_OK;
        if (chunk.tail == USP_TAIL_TOO_LONG)
            added = usp_fail(err, USP_EDATA, "%s:%d: a line of the vocabulary is over 256M long",
                             from->path, from->table->size + 1);
        else if (chunk.size)
            added = add_lines(from, &chunk, err);
        st = added == USP_OK ? st : added;
    }
    usp_chunk_clear(&chunk);
    usp_cutter_free(cutter);
    return st == USP_END ? USP_OK : st;
}

usp_status usp_vocab_load(const char *path, usp_vocab **out, usp_error *err)
{
    usp_vocab *vocab = calloc(1, sizeof *vocab);
    *out = NULL;
    if (!vocab)
        return usp_no_memory(err);
    loader from = { .path = path, .table = &vocab->table };
    usp_status st = read_lines(&from, err);
    usp_buffer_clear(&from.normal);
    usp_buffer_clear(&from.scratch);
    if (st == USP_OK && !vocab->table.size)
        st = usp_fail(err, USP_EDATA, "%s: the vocabulary is empty", path);
    return finish(vocab, st, out, err);
}

usp_status usp_vocab_save(const usp_vocab *vocab, const char *path, usp_error *err)
{
    if (vocab->bpe)
        return usp_file_replace(path, vocab->bpe->file.data, vocab->bpe->file.size, err);
    usp_writer out = { 0 };
    for (int32_t id = 0; id < vocab->table.size; id++) {
        usp_string token = usp_word_text(&vocab->table, id);
        /* Reading drops one leading BOM and one CR a line, so those in tokens get another. */
        if (id == 0)
            usp_put_raw(&out, token.data, usp_bom_size((const uint8_t *)token.data, token.size));
        usp_put_raw(&out, token.data, token.size);
        if (token.size && token.data[token.size - 1] == '\r')
            usp_put_u8(&out, '\r');
        usp_put_u8(&out, '\n');
    }
    usp_status st = out.failed ? usp_no_memory(err)
                               : usp_file_replace(path, out.buffer.data, out.buffer.size, err);
    usp_buffer_clear(&out.buffer);
    return st;
}

typedef struct ranked {
    uint64_t count;
    const char *text;
} ranked;

static int by_rank(const void *left, const void *right)
{
    const ranked *a = left, *b = right;
    return a->count == b->count ? strcmp(a->text, b->text) : a->count > b->count ? -1 : 1;
}

static bool add_token(usp_vocab *vocab, const char *text)
{
    return usp_word_table_add(&vocab->table, text, strlen(text), 0) >= 0;
}

usp_status usp_vocab_from_counts(const usp_word_table *counts, int64_t size, usp_vocab **out,
                                 usp_error *err)
{
    usp_vocab *vocab = calloc(1, sizeof *vocab);
    ranked *order = calloc((size_t)counts->size + 1, sizeof *order);
    bool ok = vocab && order && add_token(vocab, USP_UNK) && add_token(vocab, USP_EOS);
    *out = NULL;
    for (int32_t id = 0; ok && id < counts->size; id++)
        order[id] = (ranked){ usp_word_at(counts, id)->count, usp_word_text(counts, id).data };
    if (ok)
        qsort(order, (size_t)counts->size, sizeof *order, by_rank);
    for (int32_t i = 0; ok && i < counts->size && (!size || vocab->table.size < size); i++)
        ok = add_token(vocab, order[i].text);
    free(order);
    return finish(vocab, ok ? USP_OK : usp_no_memory(err), out, err);
}
