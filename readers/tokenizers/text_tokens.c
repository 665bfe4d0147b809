/* The tokens of one text in memory, as a pipeline would make them. */
#include "readers/tokenizers/tokenizer.h"
#include "readers/tokenizers/unicode.h"
#include "readers/tokenizers/vocab.h"
#include "src/core/error.h"

static usp_status explain(const usp_tokenizer *tokenizer, usp_fault_kind fault, usp_error *err)
{
    int size = tokenizer->culprit.size < 40 ? (int)tokenizer->culprit.size : 40;
    switch (fault) {
    case USP_FAULT_NO_MEMORY:
        return usp_no_memory(err);
    case USP_FAULT_TOO_LONG:
        return usp_fail(err, USP_ERECORD, "the text is over 4 GiB");
    case USP_FAULT_MARKS:
        return usp_fail(err, USP_ERECORD, "over %d combining marks in a row", USP_MOST_MARKS);
    case USP_FAULT_REFUSED:
        return usp_fail(err, USP_ERECORD, "the tokenizer failed: %.*s", size,
                        tokenizer->culprit.data);
    case USP_FAULT_UNKNOWN:
    case USP_FAULT_NO_EOS:
        return usp_fail(err, USP_ERECORD, "'%.*s' is not in the vocabulary, which has no %s", size,
                        tokenizer->culprit.data, fault == USP_FAULT_UNKNOWN ? USP_UNK : USP_EOS);
    default:
        return usp_fail(err, USP_ERECORD, "'%.*s' is not %s", size, tokenizer->culprit.data,
                        usp_number_wanted(fault));
    }
}

static usp_status tokenize(usp_tokenizer *tokenizer, usp_buffer *text, usp_buffer *steps,
                           usp_tensor *out, usp_error *err)
{
    int64_t kind = tokenizer->kind;
    size_t valid =
        kind == USP_TOKENS_BYTES ? text->size : usp_utf8_check(text->data, text->size, false);
    if (valid < text->size)
        return usp_fail(err, USP_ERECORD, "NUL or invalid UTF-8 at byte %zu", valid + 1);
    usp_fault_kind fault = usp_tokenize(tokenizer, text->data, text->size, false, steps);
    if (fault != USP_FAULT_NONE)
        return explain(tokenizer, fault, err);

    int64_t count = (int64_t)(steps->size / usp_step_size(kind));
    usp_status st =
        usp_tensor_new(kind == USP_TOKENS_FLOATS ? USP_FLOAT32 : USP_INT32, 1, &count, out, err);
    if (st == USP_OK && kind != USP_TOKENS_BYTES)
        memcpy(out->data, steps->data, steps->size);
    for (int64_t i = 0; st == USP_OK && kind == USP_TOKENS_BYTES && i < count; i++)
        ((int32_t *)out->data)[i] = steps->data[i];
    return st;
}

usp_status usp_text_tokens(int64_t tokens, const usp_vocab *vocab, const char *text, size_t size,
                           usp_tensor *out, usp_error *err)
{
    *out = (usp_tensor){ 0 };
    if (tokens < USP_TOKENS_BYTES || (tokens > USP_TOKENS_FLOATS && tokens != USP_TOKENS_BPE))
        return usp_fail(err, USP_EINVAL, "there are no tokens of that kind");
    if ((tokens == USP_TOKENS_CHARS || tokens == USP_TOKENS_WORDS) && (!vocab || vocab->bpe))
        return usp_fail(err, USP_EINVAL, "chars and words need a vocabulary of one token a line");
    if (tokens == USP_TOKENS_BPE && (!vocab || !vocab->bpe))
        return usp_fail(err, USP_EINVAL, "bpe needs the vocabulary of a tokenizer.json");

    usp_tokenizer tokenizer = { .kind = tokens, .vocab = vocab };
    usp_buffer copy = { 0 }, steps = { 0 };
    usp_status st;
    if (usp_tokenizer_init(&tokenizer) && usp_buffer_reserve(&copy, size) &&
        usp_buffer_append(&copy, text, size)) {
        memset(copy.data + size, 0, USP_BUFFER_SLACK);
        st = tokenize(&tokenizer, &copy, &steps, out, err);
    } else {
        st = usp_no_memory(err);
    }
    usp_tokenizer_clear(&tokenizer);
    usp_buffer_clear(&copy);
    usp_buffer_clear(&steps);
    return st;
}
