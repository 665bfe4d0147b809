/* Added tokens, which are found in the text before it is cut into words. Starts as zeros. */
#ifndef USP_READERS_TOKENIZERS_BPE_ADDED_H
#define USP_READERS_TOKENIZERS_BPE_ADDED_H

#include "src/core/buffer.h"

/* Bounds the work at each byte of a text. */
#define USP_LONGEST_ADDED 256

typedef struct usp_added_token {
    int32_t id; /* -1 for a special one, which stays text but hides any that it overlaps */
    uint32_t size;
    uint8_t *text;
} usp_added_token;

typedef struct usp_added {
    usp_buffer tokens;
    bool any_ordinary;
    uint64_t openings[0x10000 / 64]; /* a bit for each two bytes with which one can start */
} usp_added;

/* Copies the text, which is not empty. False when out of memory. */
bool usp_added_put(usp_added *added, const uint8_t *text, size_t size, int32_t id);
void usp_added_finish(usp_added *added);
void usp_added_clear(usp_added *added);

/* Moves `*at` to the leftmost and then longest token that is not special, or to `size` with NULL.
 * The text lies in a usp_buffer. */
const usp_added_token *usp_added_find(const usp_added *added, const uint8_t *text, size_t size,
                                      size_t *at);

#endif
