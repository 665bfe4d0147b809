/* Finds words and looks them up, in two passes with hardly a branch. Each vectorised kernel has a
 * plain twin. The text must have the slack of a usp_buffer, and white space right after it. */
#ifndef USP_READERS_TOKENIZERS_WORDS_H
#define USP_READERS_TOKENIZERS_WORDS_H

#include "readers/scan.h"
#include "readers/tokenizers/vocab.h"
#include "src/core/level.h"

/* Which of 64 bytes start a token, and how many tokens start before them. */
typedef struct usp_word_map {
    uint64_t starts, before;
} usp_word_map;

/* The number of tokens that start before a byte, or before the end. */
static inline uint32_t usp_tokens_before(const usp_word_map *map, uint32_t at)
{
    const usp_word_map *part = &map[at / 64];
    return (uint32_t)part->before +
           (uint32_t)__builtin_popcountll(part->starts & ((UINT64_C(1) << at % 64) - 1));
}

typedef struct usp_word_kernels {
    /* Stores where each token starts and returns how many there are. They are the words between
     * ASCII white space and, if asked for, each LF. `starts` needs the slack of a usp_buffer.
     * `map` is NULL, or has size / 64 + 1 parts. */
    size_t (*find)(const uint8_t *text, uint32_t size, bool with_lf, uint32_t *starts,
                   usp_word_map *map);
    /* Replaces each start by its id: <eos> for LF, <unk> if unknown, -1 if that is absent. */
    void (*look_up)(const usp_vocab *vocab, const uint8_t *text, uint32_t *tokens, size_t count);
} usp_word_kernels;

const usp_word_kernels *usp_words_at(usp_level level);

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
