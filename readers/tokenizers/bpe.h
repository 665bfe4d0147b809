/* Byte-level BPE with the ids of Hugging Face's tokenizers. docs/bpe.md has the rules. */
#ifndef USP_READERS_TOKENIZERS_BPE_H
#define USP_READERS_TOKENIZERS_BPE_H

#include "readers/tokenizers/bpe_added.h"
#include "readers/tokenizers/bpe_merge.h"
#include "readers/tokenizers/bpe_pattern.h"
#include "readers/tokenizers/bpe_split.h"
#include "readers/tokenizers/tokenizer.h"

#define USP_MOST_CUTS 8

/* A pre-tokenizer before ByteLevel: Split, or with no pattern Digits. */
typedef struct usp_bpe_cut {
    pcre2_code *pattern;
    usp_word_style style; /* that has the same pattern, if one does */
    bool literal;
    bool drops_rest; /* what the pattern does not match */
    bool each_digit;
} usp_bpe_cut;

/* What a tokenizer file says. It never changes once loaded. */
typedef struct usp_bpe {
    usp_buffer file;

    /* The vocabulary's table has each distinct text once. The first `spelled` are the model's
     * tokens of bytes; the others can never come of a word. */
    int32_t size, spelled;
    usp_buffer id_of_entry, entry_of_id; /* int32_t; an id that no token has is the empty text */

    usp_added added[2]; /* found before and after the normalizer */
    bool nfc;
    usp_bpe_cut cuts[USP_MOST_CUTS];
    size_t cut_count;
    bool prefix_space;
    usp_word_style style;

    int32_t byte_ids[256]; /* -1 if absent */
    int32_t unk;           /* for such a byte; with -1 it is dropped */
    bool fuse_unk, ignore_merges;
    usp_merges merges;

    usp_char_table chars;
} usp_bpe;

void usp_bpe_free(usp_bpe *bpe);

static inline int32_t usp_bpe_id_of(const usp_bpe *bpe, int32_t entry)
{
    return entry < 0 ? -1 : ((const int32_t *)bpe->id_of_entry.data)[entry];
}

/* One thread's cache and scratch space. NULL when out of memory. */
usp_bpe_worker *usp_bpe_worker_new(const usp_vocab *vocab);
void usp_bpe_worker_free(usp_bpe_worker *worker);

/* usp_tokenize() for this kind. */
usp_fault_kind usp_bpe_tokenize(usp_tokenizer *tokenizer, const uint8_t *text, size_t size,
                                bool ascii, usp_buffer *steps);

#endif
