/* ISA-L has no call that stops at the end of a block, or that starts at a bit. So each block is
 * shown to it as the last of a stream, and its state's fields, which igzip_lib.h describes, are set
 * directly. tests/readers/test_inflate.c holds all this against zlib. */
#include "readers/codecs/isal.h"

#include <stdlib.h>
#include <string.h>

#include "src/core/cpu.h"

#ifdef USP_HAVE_ISAL

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>

enum { LAST_BLOCK = 1, BLOCK_TYPE = 6 }; /* the first bits of a header */

struct usp_isal {
    struct inflate_state state;
};

bool usp_isal_usable(void)
{
    return !usp_cpu_portable();
}

uint32_t usp_crc32(uint32_t crc, const uint8_t *data, size_t size)
{
    return usp_isal_usable() ? crc32_gzip_refl(crc, data, size)
                             : (uint32_t)crc32_z(crc, data, size);
}

usp_isal *usp_isal_new(void)
{
    return malloc(sizeof(usp_isal));
}

void usp_isal_begin(usp_isal *isal)
{
    isal_inflate_init(&isal->state);
}

/* Text that was decoded beyond the room for it. */
static size_t waiting(const struct inflate_state *s)
{
    return (size_t)(s->tmp_out_valid - s->tmp_out_processed);
}

static bool has_ended(const struct inflate_state *s)
{
    return s->block_state == ISAL_BLOCK_INPUT_DONE || s->block_state == ISAL_BLOCK_FINISH;
}

/* False for a stored block, which zlib copies as quickly. */
static bool load_bits(struct inflate_state *s, const usp_bits *bits)
{
    const uint8_t *next = bits->next;
    s->read_in = (uint64_t)bits->last_byte >> (8 - bits->spare);
    s->read_in_length = bits->spare;
    bool at_header = s->block_state == ISAL_BLOCK_NEW_HDR;
    if (at_header) {
        if (next == bits->end)
            return false;
        s->read_in |= (uint64_t)*next++ << bits->spare | LAST_BLOCK;
        s->read_in_length += 8;
    }
    s->next_in = (uint8_t *)next;
    s->avail_in = (uint32_t)(bits->end - next);
    return !at_header || s->read_in & BLOCK_TYPE;
}

/* Gives back the whole bytes that ISA-L has read ahead. */
static void unload_bits(const struct inflate_state *s, usp_bits *bits)
{
    const uint8_t *next = s->next_in - s->read_in_length / 8;
    if (next > bits->next)
        bits->last_byte = next[-1];
    bits->next = next;
    bits->spare = (uint8_t)(s->read_in_length % 8);
}

usp_isal_outcome usp_isal_decode(usp_isal *isal, z_stream *zlib, usp_bits *bits, uint8_t *out,
                                 uint32_t capacity, size_t *size)
{
    struct inflate_state *s = &isal->state;
    if (waiting(s)) {
        *size = waiting(s) < capacity ? waiting(s) : capacity;
        memcpy(out, s->tmp_out_buffer + s->tmp_out_processed, *size);
        s->tmp_out_processed += (int32_t)*size;
    } else {
        uInt history = 0;
        if (!load_bits(s, bits) || inflateGetDictionary(zlib, s->tmp_out_buffer, &history) != Z_OK)
            return USP_ISAL_DECLINES;
        s->tmp_out_valid = s->tmp_out_processed = (int32_t)history;
        s->next_out = out;
        s->avail_out = capacity;
        /* The text of a call that fails may end in garbage, so none of it counts. */
        if (isal_inflate(s) != ISAL_DECOMP_OK ||
            (s->block_state != ISAL_BLOCK_CODED && !has_ended(s)))
            return USP_ISAL_DECLINES;
        unload_bits(s, bits);
        *size = (size_t)(s->next_out - out);
    }
    return has_ended(s) && !waiting(s) ? USP_ISAL_BLOCK_ENDS : USP_ISAL_GOES_ON;
}

#else

bool usp_isal_usable(void)
{
    return false;
}

uint32_t usp_crc32(uint32_t crc, const uint8_t *data, size_t size)
{
    return (uint32_t)crc32_z(crc, data, size);
}

usp_isal *usp_isal_new(void)
{
    return NULL;
}

void usp_isal_begin(usp_isal *isal)
{
    (void)isal;
}

usp_isal_outcome usp_isal_decode(usp_isal *isal, z_stream *zlib, usp_bits *bits, uint8_t *out,
                                 uint32_t capacity, size_t *size)
{
    (void)isal, (void)zlib, (void)bits, (void)out, (void)capacity, (void)size;
    return USP_ISAL_DECLINES;
}

#endif
