/* A vocabulary: a text file with one token on each line. A token's id is its line, from 0.
 * usp_vocab_build() in <unspool/pipeline.h> makes one from text.
 *
 * Threads: a vocabulary never changes, so any number of threads may read it. */
#ifndef UNSPOOL_VOCAB_H
#define UNSPOOL_VOCAB_H

#include <unspool/base.h>
#include <unspool/text.h>

typedef struct usp_vocab usp_vocab;

/* Ownership: yours until usp_vocab_free().
 * Errors:    USP_ENOTFOUND; USP_EIO; USP_EDATA names a line that is repeated or is not text. */
USP_API usp_status usp_vocab_load(const char *path, usp_vocab **out, usp_error *err);

/* The same for the tokenizer.json of a byte-level BPE tokenizer, as docs/bpe.md describes it.
 * Its tokens are bytes, which need not be whole characters; an id that has no token is empty.
 * Errors: USP_EDATA names what the file needs that is not supported. */
USP_API usp_status usp_vocab_load_bpe(const char *path, usp_vocab **out, usp_error *err);
USP_API void usp_vocab_free(usp_vocab *vocab);

/* Replaces the file atomically; a tokenizer.json is written as it was read.
 * Errors: USP_EIO; USP_ENOMEM. */
USP_API usp_status usp_vocab_save(const usp_vocab *vocab, const char *path, usp_error *err);

USP_API int32_t usp_vocab_size(const usp_vocab *vocab);

/* A hash of all that decides ids, whatever the layout of the file. */
USP_API uint64_t usp_vocab_digest(const usp_vocab *vocab);

/* A token's text, which lasts as long as the vocabulary; `data` is NULL for an unknown id. */
USP_API usp_string usp_vocab_token(const usp_vocab *vocab, int32_t id);

/* The id of exactly these bytes, or -1. */
USP_API int32_t usp_vocab_find(const usp_vocab *vocab, const char *token, size_t size);

/* The tokens that a pipeline makes of one record's text: a vector of int32, or float32 for floats.
 * `tokens` is a USP_TOKENS_..., and `vocab` may be NULL unless they are chars, words or bpe.
 * Ownership: `out` is yours until usp_tensor_free().
 * Errors:    USP_ERECORD says why the text is a bad record; USP_EINVAL; USP_ENOMEM. */
USP_API usp_status usp_text_tokens(int64_t tokens, const usp_vocab *vocab, const char *text,
                                   size_t size, usp_tensor *out, usp_error *err);

#endif
