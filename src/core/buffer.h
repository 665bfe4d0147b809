/* A growable run of bytes. All zeros is an empty buffer. */
#ifndef USP_CORE_BUFFER_H
#define USP_CORE_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Allocated beyond `capacity`, so that kernels may load and store whole vectors. */
#define USP_BUFFER_SLACK 320

typedef struct usp_buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool
        lent; /* the memory is someone else's, so growing leaves it and clearing does not free it */
} usp_buffer;

/* Each returns false, and leaves the buffer as it was, when out of memory. */
bool usp_buffer_grow(usp_buffer *buffer, size_t extra);
bool usp_buffer_append(usp_buffer *buffer, const void *data, size_t size);

/* Makes room for `extra` bytes after `size`. `data` is not NULL afterwards. */
static inline bool usp_buffer_reserve(usp_buffer *buffer, size_t extra)
{
    return (buffer->data && extra <= buffer->capacity - buffer->size) ||
           usp_buffer_grow(buffer, extra);
}

void usp_buffer_clear(usp_buffer *buffer);

#endif
