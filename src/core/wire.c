#include "src/core/wire.h"

#include <string.h>

void usp_put_raw(usp_writer *out, const void *data, size_t size)
{
    out->failed = out->failed || !usp_buffer_append(&out->buffer, data, size);
}

void usp_put_u8(usp_writer *out, uint8_t value)
{
    usp_put_raw(out, &value, sizeof value);
}

void usp_put_u32(usp_writer *out, uint32_t value)
{
    usp_put_raw(out, &value, sizeof value);
}

void usp_put_u64(usp_writer *out, uint64_t value)
{
    usp_put_raw(out, &value, sizeof value);
}

void usp_put_blob(usp_writer *out, const void *data, size_t size)
{
    usp_put_u64(out, size);
    usp_put_raw(out, data, size);
}

void usp_put_text(usp_writer *out, const char *text)
{
    usp_put_blob(out, text, strlen(text) + 1);
}

const uint8_t *usp_get_raw(usp_parser *in, size_t size)
{
    in->failed |= size > in->left;
    if (in->failed)
        return NULL;
    const uint8_t *data = in->at;
    in->at += size;
    in->left -= size;
    return data;
}

static uint64_t get_number(usp_parser *in, size_t size)
{
    uint64_t value = 0;
    const uint8_t *data = usp_get_raw(in, size);
    if (data)
        memcpy(&value, data, size);
    return value;
}

uint8_t usp_get_u8(usp_parser *in)
{
    return (uint8_t)get_number(in, 1);
}

uint32_t usp_get_u32(usp_parser *in)
{
    return (uint32_t)get_number(in, 4);
}

uint64_t usp_get_u64(usp_parser *in)
{
    return get_number(in, 8);
}

uint64_t usp_get_at_most(usp_parser *in, uint64_t most)
{
    uint64_t value = usp_get_u64(in);
    in->failed |= value > most;
    return in->failed ? 0 : value;
}

const uint8_t *usp_get_blob(usp_parser *in, size_t *size)
{
    *size = usp_get_at_most(in, SIZE_MAX);
    const uint8_t *data = usp_get_raw(in, *size);
    if (!data)
        *size = 0;
    return data;
}

const char *usp_get_text(usp_parser *in)
{
    size_t size;
    const char *text = (const char *)usp_get_blob(in, &size);
    in->failed |= !size || strnlen(text, size) != size - 1;
    return in->failed ? "" : text;
}
