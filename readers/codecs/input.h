/* The stored bytes of a file or a pipe, through a buffer that decoders look into. */
#ifndef USP_READERS_CODECS_INPUT_H
#define USP_READERS_CODECS_INPUT_H

#include <inttypes.h>

#include "src/core/buffer.h"
#include "src/core/cancel.h"
#include "src/core/error.h"

/* Set the first four fields and leave the rest zero. Clearing `buffer` frees all that it owns. */
typedef struct usp_input {
    const char *name;
    int fd;
    int64_t size; /* negative for a pipe */
    const usp_cancel *cancel;

    bool hurried;    /* the caller has bytes to return, so a pipe gives USP_ETIMEOUT, not a wait */
    bool ended;      /* a pipe has reported its end */
    bool cut_short;  /* the error was that the file ends too soon */
    uint64_t offset; /* in the file, of the next byte to be taken */
    size_t at;       /* the same byte in `buffer` */
    usp_buffer buffer;
} usp_input;

static inline bool usp_input_is_pipe(const usp_input *in)
{
    return in->size < 0;
}

static inline bool usp_input_may_read(const usp_input *in)
{
    return !(in->hurried && usp_input_is_pipe(in));
}

/* The bytes that are ready. The pointer lasts until the next call that reads. */
static inline size_t usp_input_ready(const usp_input *in)
{
    return in->buffer.size - in->at;
}

static inline const uint8_t *usp_input_data(const usp_input *in)
{
    return in->buffer.data + in->at;
}

static inline void usp_input_take(usp_input *in, size_t size)
{
    in->at += size;
    in->offset += size;
}

/* The little-endian number that lies so far into the ready bytes. */
static inline uint32_t usp_input_u32(const usp_input *in, size_t at)
{
    const uint8_t *p = usp_input_data(in) + at;
    return p[0] | (uint32_t)p[1] << 8 | (uint32_t)p[2] << 16 | (uint32_t)p[3] << 24;
}

/* Make `size` bytes ready, and take none. If the file ends sooner, the first returns USP_END and
 * the second says that it is cut short inside `what`. */
usp_status usp_input_fill(usp_input *in, size_t size, usp_error *err);
usp_status usp_input_need(usp_input *in, size_t size, const char *what, usp_error *err);

/* Passes over bytes, in a file without reading them. The input must not be a hurried pipe. */
usp_status usp_input_skip(usp_input *in, uint64_t size, const char *what, usp_error *err);

/* Takes between 1 and `capacity` bytes, past the buffer if it is empty. USP_END at the end. */
usp_status usp_input_read(usp_input *in, uint8_t *out, size_t capacity, size_t *size,
                          usp_error *err);

/* For a regular file, and an offset within its size. */
void usp_input_seek(usp_input *in, uint64_t offset);

/* USP_EDATA, naming the file and the offset of the next byte. */
#define usp_input_fail(in, err, format, ...) \
    usp_fail(err, USP_EDATA, "%s: byte %" PRIu64 ": " format, (in)->name, (in)->offset, __VA_ARGS__)

#endif
