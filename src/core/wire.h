/* The byte encoding of our stored formats: little-endian fields inside a versioned, compressed and
 * checksummed envelope. Failure is sticky on both sides, so callers check once at the end. */
#ifndef USP_CORE_WIRE_H
#define USP_CORE_WIRE_H

#include <unspool/base.h>

#include "src/core/buffer.h"

/* Arrays are stored as they lie in memory. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "unspool needs a little-endian machine");

typedef struct usp_writer {
    usp_buffer buffer;
    bool failed; /* out of memory */
} usp_writer;

void usp_put_u8(usp_writer *out, uint8_t value);
void usp_put_u32(usp_writer *out, uint32_t value);
void usp_put_u64(usp_writer *out, uint64_t value);
void usp_put_raw(usp_writer *out, const void *data, size_t size);
void usp_put_blob(usp_writer *out, const void *data, size_t size); /* u64 size, then the bytes */
void usp_put_text(usp_writer *out, const char *text);              /* a blob that ends in NUL */

typedef struct usp_parser {
    const uint8_t *at;
    size_t left;
    bool failed; /* ran out of bytes, or the caller found nonsense */
} usp_parser;

/* After a failure these give 0, NULL or "". Pointers lead into the parsed bytes. */
uint8_t usp_get_u8(usp_parser *in);
uint32_t usp_get_u32(usp_parser *in);
uint64_t usp_get_u64(usp_parser *in);
uint64_t usp_get_at_most(usp_parser *in, uint64_t most); /* a u64; a larger one fails */
const uint8_t *usp_get_raw(usp_parser *in, size_t size);
const uint8_t *usp_get_blob(usp_parser *in, size_t *size);
const char *usp_get_text(usp_parser *in);

typedef struct usp_format {
    char magic[9];    /* eight bytes */
    const char *kind; /* "checkpoint", for messages */
    uint32_t version; /* that we write; all from 1 up to it are read */
} usp_format;

/* Wraps the body in its envelope. Clears the writer, whether it succeeds or not. */
usp_status usp_seal(const usp_format *format, usp_writer *body, usp_bytes *out, usp_error *err);

/* Checks the envelope and fills the empty buffer `body`, which the caller clears in any case.
 * Errors are USP_EDATA and start with `name`. */
usp_status usp_unseal(const usp_format *format, const char *name, const void *data, size_t size,
                      usp_buffer *body, uint32_t *version, usp_error *err);

/* The same from a file. One of another kind is refused before it is read. */
usp_status usp_unseal_file(const usp_format *format, const char *path, usp_buffer *body,
                           uint32_t *version, usp_error *err);

#endif
