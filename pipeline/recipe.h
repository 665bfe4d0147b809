/* Everything but the files that decides a stream: checked options, and what follows from them.
 * It never changes once made, so all threads read it. */
#ifndef USP_PIPELINE_RECIPE_H
#define USP_PIPELINE_RECIPE_H

#include "pipeline/options.h"
#include "readers/records.h"

typedef struct usp_recipe {
    usp_options options; /* owns its strings */
    usp_cut_rules rules;
    const char *conversion;
    usp_vocab *vocab;
    int32_t end_token;
    uint64_t window_blocks;
    bool counting; /* tokens are counted for a vocabulary, not looked up in one */
} usp_recipe;

/* Starts from zeros, but for `counting`. Clear it whether this succeeds or not. */
usp_status usp_recipe_make(usp_recipe *recipe, const usp_options *given, uint64_t block_size,
                           usp_error *err);
void usp_recipe_clear(usp_recipe *recipe);

/* Clear the splitter whether this succeeds or not. */
usp_status usp_recipe_splitter(const usp_recipe *recipe, usp_splitter *out, usp_error *err);

void usp_warn(const usp_recipe *recipe, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
