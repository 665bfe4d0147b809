#include "src/core/buffer.h"

#include <stdlib.h>
#include <string.h>

bool usp_buffer_grow(usp_buffer *buffer, size_t extra)
{
    if (extra > PTRDIFF_MAX / 2 - buffer->size)
        return false;
    size_t capacity = buffer->capacity + buffer->capacity / 2;
    if (capacity < buffer->size + extra)
        capacity = buffer->size + extra;
    uint8_t *data = realloc(buffer->lent ? NULL : buffer->data, capacity + USP_BUFFER_SLACK);
    if (!data)
        return false;
    if (buffer->lent && buffer->data)
        memcpy(data, buffer->data, buffer->size);
    *buffer = (usp_buffer){ .data = data, .size = buffer->size, .capacity = capacity };
    return true;
}

bool usp_buffer_append(usp_buffer *buffer, const void *data, size_t size)
{
    if (!usp_buffer_reserve(buffer, size))
        return false;
    if (size)
        memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
    return true;
}

void usp_buffer_clear(usp_buffer *buffer)
{
    if (!buffer->lent)
        free(buffer->data);
    *buffer = (usp_buffer){ 0 };
}
