/* Cuts text into words as GPT-2's pattern does, without a regular expression engine. */
#ifndef USP_READERS_TOKENIZERS_BPE_SPLIT_H
#define USP_READERS_TOKENIZERS_BPE_SPLIT_H

#include "readers/tokenizers/bpe_unicode.h"

#define USP_GPT2_PATTERN \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

#define USP_SPLIT_ROOM 256

/* Stores where the next words end, of which the first starts at `at`, before `size`. Returns how
 * many: 1 to USP_SPLIT_ROOM. The text is valid UTF-8 in a usp_buffer. */
typedef size_t usp_word_splitter(const usp_char_table *table, const uint8_t *text, size_t size,
                                 size_t at, uint32_t *ends);

usp_word_splitter usp_gpt2_split_portable;
usp_word_splitter *usp_gpt2_split_best(void);

#endif
