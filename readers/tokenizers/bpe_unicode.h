/* Characters as Hugging Face's tokenizers sees them. Its patterns know Unicode 16 and its NFC knows
 * Unicode 9, whatever PCRE2 and utf8proc know here. Texts are valid UTF-8 in a usp_buffer. */
#ifndef USP_READERS_TOKENIZERS_BPE_UNICODE_H
#define USP_READERS_TOKENIZERS_BPE_UNICODE_H

#include "readers/tokenizers/unicode.h"

enum {
    USP_CHAR_OTHER,
    USP_CHAR_LETTER,
    USP_CHAR_NUMBER,
    USP_CHAR_SPACE,
    USP_CHAR_CLASS = 3,    /* the bits of the four above */
    USP_CHAR_NEWER = 4,    /* than Unicode 14 */
    USP_CHAR_UNSTABLE = 8, /* NFC may change it, or join it to the character before */
};

/* The USP_CHAR_... of the first 65,536 characters. */
typedef struct usp_char_table {
    uint8_t traits[0x10000];
} usp_char_table;

void usp_char_table_fill(usp_char_table *table);
unsigned usp_char_traits_of(int32_t c);

static inline int32_t usp_char_at(const uint8_t *at)
{
    if (at[0] < 0xE0)
        return at[0] < 0x80 ? at[0] : (at[0] & 0x1F) << 6 | (at[1] & 0x3F);
    int32_t c = (at[0] & 0x0F) << 12 | (at[1] & 0x3F) << 6 | (at[2] & 0x3F);
    return at[0] < 0xF0 ? c : c << 6 | (at[3] & 0x3F);
}

static inline unsigned usp_char_traits(const usp_char_table *table, const uint8_t *at)
{
    int32_t c = usp_char_at(at);
    return c < 0x10000 ? table->traits[c] : usp_char_traits_of(c);
}

/* What the pre-tokenizer Digits takes for one. */
bool usp_char_is_digit(const usp_char_table *table, const uint8_t *at);

/* The text for PCRE2 to match: `text` itself, or a copy in `room` where each character newer than
 * Unicode 14 is an older one of the same category and length. NULL when out of memory. */
const uint8_t *usp_bpe_age(const usp_char_table *table, const uint8_t *text, size_t size,
                           usp_buffer *room);

typedef struct usp_nfc_room {
    usp_buffer out, part, scratch;
} usp_nfc_room;

/* Points `*text` at its NFC, in `room` if that differs. Fails as usp_nfc() does. */
usp_status usp_bpe_nfc(const usp_char_table *table, const uint8_t **text, size_t *size,
                       usp_nfc_room *room, size_t *at);

#endif
