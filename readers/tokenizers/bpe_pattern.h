/* The patterns of a tokenizer file, which are written for Oniguruma, run by PCRE2. */
#ifndef USP_READERS_TOKENIZERS_BPE_PATTERN_H
#define USP_READERS_TOKENIZERS_BPE_PATTERN_H

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdbool.h>
#include <unspool/base.h>

/* `literal` makes every character stand for itself. USP_EDATA names what the two libraries would
 * read differently, as a phrase that fits "... is not supported". Free it with pcre2_code_free().
 */
usp_status usp_pattern_compile(const char *pattern, bool literal, pcre2_code **out, usp_error *err);

#endif
