/* A caller's own tokenizer. The threads read its records as bytes, and it is called on the
 * consumer's thread only, so it may be code that has a lock of its own, as Python does. */
#ifndef USP_PIPELINE_CUSTOM_H
#define USP_PIPELINE_CUSTOM_H

#include "pipeline/recipe.h"

/* Turns records of bytes into records of ids. A failure leaves them as they were. */
usp_status usp_custom_tokenize(const usp_recipe *recipe, usp_records *records, usp_error *err);

/* USP_EMISMATCH unless the tokenizer makes of a checkpoint's probe what the one before did. */
usp_status usp_custom_check(const usp_recipe *recipe, usp_string probe, uint64_t digest,
                            const char *name, usp_error *err);

#endif
