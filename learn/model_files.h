/* The files of a model's directory, and the settings in their metadata. docs/models.md has both. */
#ifndef USP_LEARN_MODEL_FILES_H
#define USP_LEARN_MODEL_FILES_H

#include "learn/safetensors.h"
#include "learn/train_options.h"
#include "readers/flat.h"

typedef struct usp_model_files {
    char *folder, *weights, *vocab, *tokenizer, *checkpoint, *best;
} usp_model_files;

/* Clear them whether this succeeds or not. */
usp_status usp_model_files_name(const char *folder, usp_model_files *out, usp_error *err);
void usp_model_files_clear(usp_model_files *files);

/* Whether the input already is ids, so that no text is known for them. */
static inline bool usp_tokens_are_ids(int64_t tokens)
{
    return tokens == USP_TOKENS_INTS || usp_tokens_are_flat(tokens);
}

static inline bool usp_tokens_have_vocab(int64_t tokens)
{
    return tokens == USP_TOKENS_CHARS || tokens == USP_TOKENS_WORDS || tokens == USP_TOKENS_BPE;
}

/* Where the directory keeps the vocabulary of these tokens. */
static inline const char *usp_model_vocab_path(const usp_model_files *files, int64_t tokens)
{
    return tokens == USP_TOKENS_BPE ? files->tokenizer : files->vocab;
}

static inline usp_status usp_model_vocab_load(const char *path, int64_t tokens, usp_vocab **out,
                                              usp_error *err)
{
    return tokens == USP_TOKENS_BPE ? usp_vocab_load_bpe(path, out, err)
                                    : usp_vocab_load(path, out, err);
}

/* What a model's file says of it. Its strings are borrowed. */
typedef struct usp_model_settings {
    usp_options stream;
    usp_train_options train; /* only those of the architecture */
    int64_t classes;
    uint64_t vocab_hash; /* 0 for none */
} usp_model_settings;

uint64_t usp_vocab_hash(const usp_vocab *vocab, int64_t tokens);

/* A new object, or NULL when out of memory. */
json_t *usp_model_settings_pack(const usp_model_settings *settings);
usp_status usp_model_settings_unpack(const usp_safetensors *file, usp_model_settings *out,
                                     usp_error *err);

#endif
