/* UTF-8 and NFC through utf8proc, which sees only the parts of a text that are not ASCII.
 * Texts must have the slack of a usp_buffer after them. */
#ifndef USP_READERS_TOKENIZERS_UNICODE_H
#define USP_READERS_TOKENIZERS_UNICODE_H

#include <unspool/base.h>

#include "src/core/buffer.h"

/* Putting combining marks in order takes time quadratic in their number. */
#define USP_MOST_MARKS 1000

/* The index of the first NUL or invalid byte, or `size`. */
size_t usp_utf8_check(const uint8_t *text, size_t size, bool allow_nul);

/* Replaces `out` with the text, in which each NUL and each maximal invalid part is U+FFFD.
 * False when out of memory. */
bool usp_utf8_mend(const uint8_t *text, size_t size, usp_buffer *out);

/* Replaces `out` with the NFC of valid text. USP_ENOMEM, or USP_ERECORD with `*at` set if more
 * than USP_MOST_MARKS combining marks stand in a row. */
usp_status usp_nfc(const uint8_t *text, size_t size, usp_buffer *out, usp_buffer *scratch,
                   size_t *at);

/* Whether valid text has only Latin letters and common punctuation outside ASCII. If so it is NFC,
 * and all its white space is ASCII. */
bool usp_is_simple_text(const uint8_t *text, size_t size);

/* Overwrites white space outside ASCII with spaces, in valid text. */
void usp_blank_out_spaces(uint8_t *text, size_t size);

/* The length of a character of valid text, from its first byte. */
static inline size_t usp_utf8_length(uint8_t lead)
{
    return lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
}

#endif
