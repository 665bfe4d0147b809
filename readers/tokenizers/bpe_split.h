/* Cuts text into words as the commonest patterns do, without a regular expression engine. */
#ifndef USP_READERS_TOKENIZERS_BPE_SPLIT_H
#define USP_READERS_TOKENIZERS_BPE_SPLIT_H

#include "readers/tokenizers/bpe_unicode.h"

typedef enum usp_word_style {
    USP_WORDS_UNCUT,
    USP_WORDS_GPT2,
    USP_WORDS_LLAMA3,
    USP_WORDS_QWEN2, /* the same, with each digit a word */
    USP_WORD_STYLES
} usp_word_style;

/* The pattern of each style but the first, as tokenizer files spell it. */
extern const char *const usp_word_patterns[USP_WORD_STYLES];

#define USP_SPLIT_ROOM 256

/* Stores where the next words end, of which the first starts at `at`, before `size`. Returns how
 * many: 1 to USP_SPLIT_ROOM. The text is valid UTF-8 in a usp_buffer. */
typedef size_t usp_word_splitter(usp_word_style style, const usp_char_table *table,
                                 const uint8_t *text, size_t size, size_t at, uint32_t *ends);

usp_word_splitter usp_split_words_portable;
usp_word_splitter *usp_split_words_best(void);

#endif
