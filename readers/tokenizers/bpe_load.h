/* What the parts that read a tokenizer.json share. */
#ifndef USP_READERS_TOKENIZERS_BPE_LOAD_H
#define USP_READERS_TOKENIZERS_BPE_LOAD_H

#include <jansson.h>

#include "readers/tokenizers/bpe.h"
#include "src/core/error.h"

typedef struct usp_bpe_loader {
    const char *path;
    usp_vocab *vocab;
    usp_bpe *bpe;
    usp_error *err;
} usp_bpe_loader;

/* The file is sound but needs something that we lack, or it is not sound. */
#define usp_bpe_refuse(from, what, ...) \
    usp_fail((from)->err, USP_EDATA, "%s: " what " is not supported", (from)->path, ##__VA_ARGS__)
#define usp_bpe_damaged(from, what, ...)                                                    \
    usp_fail((from)->err, USP_EDATA, "%s: not a valid tokenizer.json: " what, (from)->path, \
             ##__VA_ARGS__)

/* A member, or NULL if it is absent or null. */
static inline json_t *usp_json_member(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

/* A member that is a string, or "". */
static inline const char *usp_json_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

/* Adds to the vocabulary's digest, which must see all that decides an id. */
void usp_bpe_digest(const usp_bpe_loader *from, const void *data, size_t size);

/* Sets `*out` to a member that is true or false, if it is there, and adds `*out` to the digest. */
usp_status usp_bpe_read_flag(const usp_bpe_loader *from, const json_t *object, const char *name,
                             bool *out);

/* Reads all that happens to a text before the model sees its words, except added tokens. */
usp_status usp_bpe_read_rules(const usp_bpe_loader *from, const json_t *root);

#endif
