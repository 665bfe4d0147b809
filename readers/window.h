/* The next decoded bytes of a file, for records whose size is known before they are read. */
#ifndef USP_READERS_WINDOW_H
#define USP_READERS_WINDOW_H

#include "readers/codecs/source.h"

typedef struct usp_window {
    usp_source *source;
    const usp_cancel *cancel;
    uint64_t offset; /* in the file, of the first ready byte */
    size_t at;       /* the same byte in `buffer` */
    usp_buffer buffer;
    usp_point_trail points;
} usp_window;

/* Start from zeros, and clear it even if opening fails. */
usp_status usp_window_open(usp_window *window, const usp_source_spec *spec, usp_point *point,
                           uint64_t offset, usp_error *err);
void usp_window_clear(usp_window *window);

static inline size_t usp_window_ready(const usp_window *window)
{
    return window->buffer.size - window->at;
}

static inline const uint8_t *usp_window_data(const usp_window *window)
{
    return window->buffer.data + window->at;
}

static inline void usp_window_take(usp_window *window, size_t size)
{
    window->at += size;
    window->offset += size;
}

/* Makes `size` bytes ready, with memory only for those that do come. USP_END if the file ends
 * sooner, and then all that it had is ready. */
usp_status usp_window_fill(usp_window *window, size_t size, usp_error *err);

/* Moves on to `offset`, which must not lie behind, or with USP_END to the end of the file. */
usp_status usp_window_skip_to(usp_window *window, uint64_t offset, usp_error *err);

/* The latest point from which the first ready byte can be reached. Borrowed. */
usp_point *usp_window_point(usp_window *window);

#endif
