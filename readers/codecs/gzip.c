/* zlib parses a member's header. The data is then inflated raw and the trailer is checked here, so
 * that a member entered at an access point takes the same path as one read from its start.
 * A zlib stream is a member with another header and trailer. */
#define ZLIB_CONST
#include <zlib.h>

#include "readers/codecs/codec.h"

enum {
    WINDOW = 32 << 10,
    RAW_MODE = -MAX_WBITS,
    GZIP_MODE = MAX_WBITS + 16,
    GZIP_TRAILER = 8,
    ZLIB_TRAILER = 4,
    SLICE = 1 << 20, /* zlib's counts are 32-bit, and the CRC should find its bytes in the cache */
    /* The parts of z_stream.data_type. */
    SPARE_BITS = 63,
    IN_LAST_BLOCK = 64,
    AT_BOUNDARY = 128,
};

typedef enum gzip_stage { BEFORE_MEMBER, IN_HEADER, IN_DATA, IN_TRAILER } gzip_stage;

/* With the window, all that a member needs to go on from a boundary between deflate blocks. */
typedef struct gzip_progress {
    uint64_t length;
    uint32_t check;     /* CRC-32, or Adler-32 in a zlib stream */
    uint8_t spare_bits; /* at the top of last_byte, and not yet used */
    uint8_t last_byte;
} gzip_progress;

typedef struct gzip_state {
    z_stream z;
    bool is_zlib;
    bool has_stream;
    bool at_boundary;
    gzip_stage stage;
    gzip_progress progress;
} gzip_state;

static usp_status restart(gzip_state *s, int mode, gzip_stage stage, usp_error *err)
{
    if ((s->has_stream ? inflateReset2(&s->z, mode) : inflateInit2(&s->z, mode)) != Z_OK)
        return usp_no_memory(err);
    s->has_stream = true;
    s->at_boundary = false;
    s->stage = stage;
    s->progress = (gzip_progress){ .check = s->is_zlib ? 1 : 0 };
    return USP_OK;
}

/* Runs to the end of the header, a block, the input or the output, whichever comes first. */
static usp_status inflate_some(gzip_state *s, usp_input *in, uint8_t *out, size_t capacity,
                               size_t *size, usp_error *err)
{
    size_t given = usp_input_ready(in) < SLICE ? usp_input_ready(in) : SLICE;
    s->z.next_in = usp_input_data(in);
    s->z.avail_in = (uInt)given;
    s->z.next_out = out;
    s->z.avail_out = (uInt)(capacity < SLICE ? capacity : SLICE);
    int code = inflate(&s->z, Z_BLOCK);
    usp_input_take(in, given - s->z.avail_in);
    *size = (size_t)(s->z.next_out - out);

    gzip_progress *progress = &s->progress;
    progress->length += *size;
    progress->check = (uint32_t)(s->is_zlib ? adler32 : crc32)(progress->check, out, (uInt)*size);
    progress->spare_bits = (uint8_t)(s->z.data_type & SPARE_BITS);
    if (s->z.avail_in < given)
        progress->last_byte = s->z.next_in[-1];
    bool boundary = s->z.data_type & AT_BOUNDARY;
    s->at_boundary = boundary && !(s->z.data_type & IN_LAST_BLOCK) && progress->spare_bits < 8;

    if (code == Z_MEM_ERROR)
        return usp_no_memory(err);
    if (code == Z_STREAM_END) {
        s->stage = IN_TRAILER;
        return USP_OK;
    }
    if (code != Z_OK && code != Z_BUF_ERROR)
        return usp_input_fail(in, err, "damaged %s data: %s", s->is_zlib ? "zlib" : "gzip",
                              s->z.msg ? s->z.msg : zError(code));
    if (boundary)
        return s->stage == IN_HEADER ? restart(s, RAW_MODE, IN_DATA, err) : USP_OK;
    const char *what = s->is_zlib ? "a zlib stream" : "a gzip member";
    return code == Z_BUF_ERROR ? usp_input_need(in, 1, what, err) : USP_OK;
}

static usp_status check_gzip_trailer(gzip_state *s, usp_input *in, usp_error *err)
{
    usp_status st = usp_input_need(in, GZIP_TRAILER, "a gzip member's trailer", err);
    if (st != USP_OK)
        return st;
    if (usp_input_u32(in, 0) != s->progress.check)
        return usp_input_fail(in, err, "damaged gzip data: %s", "the checksum is wrong");
    if (usp_input_u32(in, 4) != (uint32_t)s->progress.length)
        return usp_input_fail(in, err, "damaged gzip data: %s", "the length is wrong");
    usp_input_take(in, GZIP_TRAILER);
    s->stage = BEFORE_MEMBER;
    return USP_END;
}

static usp_status check_zlib_trailer(gzip_state *s, usp_input *in, usp_error *err)
{
    usp_status st = usp_input_need(in, ZLIB_TRAILER, "a zlib stream's trailer", err);
    if (st != USP_OK)
        return st;
    if (__builtin_bswap32(usp_input_u32(in, 0)) != s->progress.check)
        return usp_input_fail(in, err, "damaged zlib data: %s", "the checksum is wrong");
    usp_input_take(in, ZLIB_TRAILER);
    s->stage = BEFORE_MEMBER;
    return USP_END;
}

static usp_status gzip_step(void *state, usp_input *in, uint8_t *out, size_t capacity, size_t *size,
                            usp_error *err)
{
    gzip_state *s = state;
    if (s->stage == BEFORE_MEMBER)
        return restart(s, s->is_zlib ? MAX_WBITS : GZIP_MODE, IN_HEADER, err);
    if (s->stage == IN_TRAILER)
        return s->is_zlib ? check_zlib_trailer(s, in, err) : check_gzip_trailer(s, in, err);
    return inflate_some(s, in, out, capacity, size, err);
}

static bool gzip_can_save(const void *state)
{
    const gzip_state *s = state;
    return s->at_boundary;
}

static void gzip_save(void *state, usp_writer *out)
{
    gzip_state *s = state;
    usp_put_u64(out, s->progress.length);
    usp_put_u32(out, s->progress.check);
    usp_put_u8(out, s->progress.spare_bits);
    usp_put_u8(out, s->progress.last_byte);

    uInt size = 0;
    inflateGetDictionary(&s->z, NULL, &size);
    usp_put_u64(out, size);
    out->failed = out->failed || !usp_buffer_reserve(&out->buffer, size);
    if (!out->failed) {
        inflateGetDictionary(&s->z, out->buffer.data + out->buffer.size, &size);
        out->buffer.size += size;
    }
}

/* Returns the window. */
static const uint8_t *parse(usp_parser *saved, gzip_progress *progress, size_t *size)
{
    progress->length = usp_get_at_most(saved, INT64_MAX);
    progress->check = usp_get_u32(saved);
    progress->spare_bits = usp_get_u8(saved);
    progress->last_byte = usp_get_u8(saved);
    const uint8_t *window = usp_get_blob(saved, size);
    saved->failed |= progress->spare_bits > 7;
    saved->failed |= *size != (progress->length < WINDOW ? progress->length : WINDOW);
    return window;
}

static void gzip_check(usp_parser *saved)
{
    gzip_progress progress;
    size_t size;
    parse(saved, &progress, &size);
}

static usp_status gzip_resume(void *state, usp_parser *saved, usp_error *err)
{
    gzip_state *s = state;
    usp_status st = restart(s, RAW_MODE, IN_DATA, err);
    if (st != USP_OK)
        return st;
    size_t size;
    const uint8_t *window = parse(saved, &s->progress, &size);
    int bits = s->progress.spare_bits;
    if (inflatePrime(&s->z, bits, s->progress.last_byte >> (8 - bits)) != Z_OK ||
        inflateSetDictionary(&s->z, window, (uInt)size) != Z_OK)
        return usp_no_memory(err);
    return USP_OK;
}

static void gzip_clear(void *state)
{
    gzip_state *s = state;
    if (s->has_stream)
        inflateEnd(&s->z);
}

const usp_codec_ops usp_gzip_ops = {
    .name = "gzip",
    .point_spacing = 128 << 10,
    .state_size = sizeof(gzip_state),
    .clear = gzip_clear,
    .step = gzip_step,
    .can_save = gzip_can_save,
    .save = gzip_save,
    .check = gzip_check,
    .resume = gzip_resume,
};

static usp_status zlib_step(void *state, usp_input *in, uint8_t *out, size_t capacity, size_t *size,
                            usp_error *err)
{
    ((gzip_state *)state)->is_zlib = true;
    return gzip_step(state, in, out, capacity, size, err);
}

const usp_codec_ops usp_zlib_ops = {
    .name = "zlib",
    .point_spacing = 128 << 10,
    .state_size = sizeof(gzip_state),
    .clear = gzip_clear,
    .step = zlib_step,
    .can_save = gzip_can_save,
    .save = gzip_save,
    .check = gzip_check,
    .resume = gzip_resume,
};
