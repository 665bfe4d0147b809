/* zlib parses a member's header. The data is then inflated raw and the trailer is checked here, so
 * that a member entered at an access point takes the same path as one read from its start.
 * A zlib stream is a member with another header and trailer. */
#include <stdlib.h>

#include "readers/codecs/codec.h"
#include "readers/codecs/isal.h"

enum {
    WINDOW = 32 << 10,
    RAW_MODE = -MAX_WBITS,
    GZIP_MODE = MAX_WBITS + 16,
    GZIP_TRAILER = 8,
    ZLIB_TRAILER = 4,
    SLICE = 1 << 20, /* zlib's counts are 32-bit, and the CRC should find its bytes in the cache */
    /* ISA-L builds slower tables if it sees less input than this at a block's start. */
    AMPLE_INPUT = 5 << 10,
    /* Its tables do not pay for so many short blocks in a row, as of a log flushed at each line. */
    SHORT_BLOCK = 2 << 10,
    SHORT_RUN = 8,
    /* The parts of z_stream.data_type. */
    SPARE_BITS = 63,
    IN_LAST_BLOCK = 64,
    AT_BOUNDARY = 128,
    AFTER_BLOCK_HEADER = 256,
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

    usp_isal *isal;
    bool in_isal;         /* it has the current block, and `z` has that block's codes */
    uint64_t block_start; /* the length so far at the last boundary */
    unsigned short_run;
} gzip_state;

static usp_status restart(gzip_state *s, int mode, gzip_stage stage, usp_error *err)
{
    if ((s->has_stream ? inflateReset2(&s->z, mode) : inflateInit2(&s->z, mode)) != Z_OK)
        return usp_no_memory(err);
    s->has_stream = true;
    s->at_boundary = stage == IN_DATA;
    s->block_start = 0;
    s->stage = stage;
    s->progress = (gzip_progress){ .check = s->is_zlib ? 1 : 0 };
    return USP_OK;
}

static uint32_t slice(size_t size)
{
    return size < SLICE ? (uint32_t)size : SLICE;
}

static void add_text(gzip_state *s, const uint8_t *text, size_t size)
{
    gzip_progress *progress = &s->progress;
    progress->length += size;
    progress->check = s->is_zlib ? (uint32_t)adler32_z(progress->check, text, size)
                                 : usp_crc32(progress->check, text, size);
}

static void end_block(gzip_state *s)
{
    bool is_short = s->progress.length - s->block_start < SHORT_BLOCK;
    s->short_run = is_short ? s->short_run + (s->short_run < SHORT_RUN) : 0;
    s->block_start = s->progress.length;
}

/* Makes the spare bits the next that zlib reads. */
static void prime(gzip_state *s)
{
    int bits = s->progress.spare_bits;
    inflatePrime(&s->z, -1, 0);
    inflatePrime(&s->z, bits, s->progress.last_byte >> (8 - bits));
}

/* Runs to the end of the header, a block, the input or the output, whichever comes first. With
 * Z_TREES it also stops after a block's header. */
static usp_status inflate_some(gzip_state *s, usp_input *in, int stop, uint8_t *out,
                               size_t capacity, size_t *size, usp_error *err)
{
    size_t given = slice(usp_input_ready(in));
    s->z.next_in = usp_input_data(in);
    s->z.avail_in = (uInt)given;
    s->z.next_out = out;
    s->z.avail_out = slice(capacity);
    int code = inflate(&s->z, stop);
    usp_input_take(in, given - s->z.avail_in);
    *size = (size_t)(s->z.next_out - out);
    add_text(s, out, *size);

    gzip_progress *progress = &s->progress;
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
    if (boundary && s->stage == IN_HEADER)
        return restart(s, RAW_MODE, IN_DATA, err);
    if (boundary)
        end_block(s);
    if (code == Z_OK || s->z.data_type & (AT_BOUNDARY | AFTER_BLOCK_HEADER))
        return USP_OK;
    return usp_input_need(in, 1, s->is_zlib ? "a zlib stream" : "a gzip member", err);
}

static usp_bits ready_bits(const gzip_state *s, const usp_input *in)
{
    return (usp_bits){ s->progress.spare_bits, s->progress.last_byte, usp_input_data(in),
                       usp_input_data(in) + slice(usp_input_ready(in)) };
}

static usp_status hand_back(gzip_state *s)
{
    s->in_isal = false;
    prime(s);
    return USP_OK;
}

/* Lets ISA-L go on in its block. `bits` are the ready ones, or start at the block's header. */
static usp_status accelerate(gzip_state *s, usp_input *in, usp_bits bits, uint8_t *out,
                             size_t capacity, size_t *size, usp_error *err)
{
    usp_isal_outcome outcome = usp_isal_decode(s->isal, &s->z, &bits, out, slice(capacity), size);
    if (outcome == USP_ISAL_DECLINES)
        return hand_back(s);
    usp_input_take(in, (size_t)(bits.next - usp_input_data(in)));
    s->progress.spare_bits = bits.spare;
    s->progress.last_byte = bits.last_byte;
    add_text(s, out, *size);
    if (*size && inflateSetDictionary(&s->z, out, (uInt)*size) != Z_OK)
        return usp_no_memory(err);

    if (outcome == USP_ISAL_BLOCK_ENDS) {
        end_block(s);
        s->at_boundary = !(s->z.data_type & IN_LAST_BLOCK);
        s->stage = s->at_boundary ? IN_DATA : IN_TRAILER;
        inflateResetKeep(&s->z); /* all but the window */
        return hand_back(s);
    }
    usp_status st = *size ? USP_OK : usp_input_fill(in, usp_input_ready(in) + 1, err);
    return st == USP_END ? hand_back(s) : st;
}

/* zlib reads the header first, since ISA-L accepts codes that gzip does not. A header that has not
 * arrived in full leaves its block to zlib. */
static usp_status begin_block(gzip_state *s, usp_input *in, uint8_t *out, size_t capacity,
                              size_t *size, usp_error *err)
{
    usp_status st = usp_input_fill(in, usp_input_is_pipe(in) ? 1 : AMPLE_INPUT, err);
    if (st != USP_OK && st != USP_END)
        return st;
    if (!usp_input_ready(in))
        return inflate_some(s, in, Z_BLOCK, out, capacity, size, err);
    usp_bits header = ready_bits(s, in);
    st = inflate_some(s, in, Z_TREES, out, capacity, size, err);
    if (st != USP_OK || !(s->z.data_type & AFTER_BLOCK_HEADER) || s->progress.spare_bits > 7)
        return st;

    s->isal = s->isal ? s->isal : usp_isal_new();
    if (!s->isal)
        return usp_no_memory(err);
    usp_isal_begin(s->isal);
    s->in_isal = true;
    return accelerate(s, in, header, out, capacity, size, err);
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
    if (s->in_isal)
        return accelerate(s, in, ready_bits(s, in), out, capacity, size, err);
    if (s->at_boundary && s->short_run < SHORT_RUN && usp_isal_usable())
        return begin_block(s, in, out, capacity, size, err);
    return inflate_some(s, in, Z_BLOCK, out, capacity, size, err);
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
    s->block_start = s->progress.length;
    prime(s);
    return inflateSetDictionary(&s->z, window, (uInt)size) == Z_OK ? USP_OK : usp_no_memory(err);
}

static void gzip_clear(void *state)
{
    gzip_state *s = state;
    if (s->has_stream)
        inflateEnd(&s->z);
    free(s->isal);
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
