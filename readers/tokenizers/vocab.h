#ifndef USP_READERS_TOKENIZERS_VOCAB_H
#define USP_READERS_TOKENIZERS_VOCAB_H

#include <unspool/vocab.h>

#include "readers/tokenizers/short_words.h"
#include "readers/tokenizers/word_table.h"

#define USP_UNK "<unk>"
#define USP_EOS "<eos>"

struct usp_vocab {
    usp_word_table table;
    struct usp_bpe *bpe; /* of a tokenizer.json, for which `eos` is only a hint; or NULL */
    usp_short_words short_words;
    int32_t unk, eos;   /* -1 if absent */
    int32_t ascii[128]; /* the id of each character; `unk` if absent, and `eos` for LF */
    uint64_t digest;    /* of all that decides ids, however the file spelled it */
};

/* The most frequent words of `counts`, after <unk> and <eos>; all of them if `size` is 0. */
usp_status usp_vocab_from_counts(const usp_word_table *counts, int64_t size, usp_vocab **out,
                                 usp_error *err);

#endif
