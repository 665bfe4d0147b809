/* Turns one record's text into steps. */
#ifndef USP_READERS_TOKENIZERS_TOKENIZER_H
#define USP_READERS_TOKENIZERS_TOKENIZER_H

#include <locale.h>
#include <unspool/text.h>

#include "readers/tokenizers/words.h"

typedef enum usp_fault_kind {
    USP_FAULT_NONE,
    USP_FAULT_EMPTY, /* not bad, but it gives no sequence */
    USP_FAULT_TOO_LONG,
    USP_FAULT_BAD_BYTE,
    USP_FAULT_MARKS,
    USP_FAULT_UNKNOWN,
    USP_FAULT_NO_EOS,
    USP_FAULT_NOT_INT,
    USP_FAULT_NOT_FLOAT,
    USP_FAULT_REFUSED, /* by a caller's tokenizer or a pattern; the culprit says why */
    USP_FAULT_NO_MEMORY,
    /* Found before a tokenizer has the text. */
    USP_FAULT_JSON_NOT_OBJECT,
    USP_FAULT_JSON_BOM,
    USP_FAULT_JSON_BROKEN,
    USP_FAULT_JSON_CUT,
    USP_FAULT_JSON_DEEP,
    USP_FAULT_JSON_MISSING,
    USP_FAULT_JSON_NOT_STRING,
    USP_FAULT_JSON_ESCAPE, /* of NUL, or of half a surrogate pair */
    USP_FAULT_PART_OF_STEP,
    USP_FAULT_CUT_IN_LINE,
    USP_FAULT_WIDE_ID,
} usp_fault_kind;

static inline const char *usp_number_wanted(usp_fault_kind kind)
{
    return kind == USP_FAULT_NOT_INT ? "an integer that fits 32 bits"
                                     : "a finite decimal number that fits float32";
}

typedef struct usp_bpe_worker usp_bpe_worker;

/* One thread's tokenizer. Set the first three fields, zero the rest, and call init. */
typedef struct usp_tokenizer {
    int64_t kind;           /* USP_TOKENS_... */
    const usp_vocab *vocab; /* for bpe, and chars and words unless they are only counted */
    usp_word_table *counts; /* if set, tokens are counted here and the steps mean nothing */

    const usp_word_kernels *words;
    usp_bpe_worker *bpe;
    locale_t c_locale;
    usp_buffer normal, scratch;

    /* After a fault: the token, and the LFs before it. They last until the next call. */
    usp_string culprit;
    size_t culprit_line;
} usp_tokenizer;

/* False when out of memory. Clear it in either case. */
bool usp_tokenizer_init(usp_tokenizer *tokenizer);
void usp_tokenizer_clear(usp_tokenizer *tokenizer);

/* Bytes are stored as they are, and widened only in the batch. */
static inline size_t usp_step_size(int64_t kind)
{
    return kind == USP_TOKENS_BYTES ? 1 : 4;
}

/* Appends the steps of a text, valid UTF-8 for chars, words and bpe, and leaves room for one more.
 * `ascii` is set only if it is all ASCII. The text must lie in a usp_buffer, and the
 * byte after it may be changed for the length of the call. A fault appends nothing. */
usp_fault_kind usp_tokenize(usp_tokenizer *tokenizer, uint8_t *text, size_t size, bool ascii,
                            usp_buffer *steps);

#endif
