/* Everything but the files that decides a stream: checked options, and what follows from them.
 * It never changes once made, so all threads read it. */
#ifndef USP_PIPELINE_RECIPE_H
#define USP_PIPELINE_RECIPE_H

#include "pipeline/options.h"
#include "readers/records.h"

/* Some text that a caller's tokenizer was given and a hash of its ids, by which a resume knows the
 * tokenizer. Only the consumer's thread touches it. */
typedef struct usp_probe {
    usp_buffer texts;
    uint64_t digest;
} usp_probe;

typedef struct usp_recipe {
    usp_options options; /* owns its strings */
    usp_cut_rules rules;
    const char *conversion;
    usp_vocab *vocab;
    int32_t end_token;
    int32_t largest_id;     /* that a token file can hold, or 0 if ids go unchecked */
    uint64_t window_blocks; /* of one shard */
    usp_probe *probe;       /* only with custom tokens */
    bool counting;          /* tokens are counted for a vocabulary, not looked up in one */
} usp_recipe;

/* What the reader threads make: the records of a caller's tokenizer are bytes until their turn. */
static inline int64_t usp_tokens_read(const usp_recipe *recipe)
{
    return recipe->probe ? USP_TOKENS_BYTES : recipe->options.tokens;
}

static inline bool usp_targets_read(const usp_recipe *recipe)
{
    return recipe->options.targets && !recipe->probe;
}

/* Starts from zeros, but for `counting`. Clear it whether this succeeds or not. */
usp_status usp_recipe_make(usp_recipe *recipe, const usp_options *given, uint64_t block_size,
                           usp_error *err);
void usp_recipe_clear(usp_recipe *recipe);

/* Clear the splitter whether this succeeds or not. */
usp_status usp_recipe_splitter(const usp_recipe *recipe, usp_splitter *out, usp_error *err);

void usp_warn(const usp_recipe *recipe, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void usp_warn_of_cr(const usp_recipe *recipe, const char *path);

#endif
