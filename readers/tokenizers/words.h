/* Looks up the words of one line. The vectorised kernel has a plain twin. */
#ifndef USP_READERS_TOKENIZERS_WORDS_H
#define USP_READERS_TOKENIZERS_WORDS_H

#include "readers/scan.h"
#include "readers/tokenizers/vocab.h"

/* Splits on ASCII white space, stores the ids (-1 for an unknown word if there is no <unk>) and
 * returns how many. text[size] must be white space, and 64 more bytes may be read. */
typedef size_t usp_words_kernel(const usp_vocab *vocab, const uint8_t *text, size_t size,
                                int32_t *ids);

usp_words_kernel usp_words_plain;

/* The fastest that this CPU runs. */
usp_words_kernel *usp_words_best(void);

/* Moves `*at` to the next word and returns its length, or 0 if none is left. */
static inline size_t usp_next_word(const uint8_t *text, size_t size, size_t *at)
{
    size_t start = *at;
    while (start < size && usp_is_space(text[start]))
        start++;
    size_t end = start;
    while (end < size && !usp_is_space(text[end]))
        end++;
    *at = start;
    return end - start;
}

#endif
