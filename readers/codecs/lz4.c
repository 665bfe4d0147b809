/* Frames are walked here and only their blocks go to liblz4, whose frame decoder can neither start
 * midway nor read legacy frames. */
#include <lz4.h>

#include "readers/codecs/codec.h"
#include "readers/codecs/xxh32.h"
#include "src/core/size.h"

#define LEGACY_MAGIC UINT32_C(0x184C2102)
#define STORED_BLOCK UINT32_C(0x80000000)

enum {
    WORD = 4, /* the size of a magic, a block's header and a checksum */
    HISTORY = 64 << 10,
    SLIDE_AFTER = 512 << 10, /* linked blocks pile up, so that their history seldom has to move */
    LEGACY_BLOCK = 8 << 20,
    BEST_RATIO = 255,
    END_MARGIN = 64, /* liblz4 is stricter near the end of its output than the lz4 command is */
};

/* The frame descriptor's first byte. A legacy frame is held as INDEPENDENT, with no version. */
enum {
    HAS_DICTIONARY = 0x01,
    RESERVED = 0x02,
    HAS_CHECKSUM = 0x04,
    HAS_SIZE = 0x08,
    HAS_BLOCK_CHECKSUMS = 0x10,
    INDEPENDENT = 0x20,
    VERSION_BITS = 0xC0,
    VERSION_1 = 0x40,
};

/* With the history, all that a frame needs to go on from the start of a block. */
typedef struct lz4_frame {
    uint8_t flags;
    uint8_t block_code;    /* the descriptor's second byte */
    uint64_t content_size; /* 0 if unknown */
    usp_xxh32 content;     /* of the bytes handed out; only their length, without HAS_CHECKSUM */
} lz4_frame;

typedef struct lz4_state {
    bool in_frame;
    lz4_frame frame;
    usp_buffer window; /* decoded bytes: history, then those from `served` on that still wait */
    size_t served;
} lz4_state;

static bool is_legacy(const lz4_frame *frame)
{
    return frame->flags == INDEPENDENT && frame->block_code == 0;
}

static bool is_valid_descriptor(const lz4_frame *frame)
{
    return (frame->flags & (VERSION_BITS | RESERVED)) == VERSION_1 &&
           (frame->block_code & 0xCF) == 0x40;
}

static size_t largest_block(const lz4_frame *frame)
{
    return is_legacy(frame) ? LEGACY_BLOCK : (size_t)1 << (8 + 2 * (frame->block_code >> 4));
}

static usp_status damaged(const usp_input *in, const char *cause, usp_error *err)
{
    return usp_input_fail(in, err, "damaged lz4 data: %s", cause);
}

static usp_status need(usp_input *in, size_t size, usp_error *err)
{
    return usp_input_need(in, size, "an lz4 frame", err);
}

static usp_status read_descriptor(lz4_frame *frame, usp_input *in, usp_error *err)
{
    usp_status st = need(in, WORD + 2, err);
    if (st != USP_OK)
        return st;
    frame->flags = usp_input_data(in)[WORD];
    frame->block_code = usp_input_data(in)[WORD + 1];
    if (!is_valid_descriptor(frame))
        return damaged(in, "the frame header is invalid", err);

    size_t size = 2 + (frame->flags & HAS_SIZE ? 8 : 0) + (frame->flags & HAS_DICTIONARY ? 4 : 0);
    st = need(in, WORD + size + 1, err);
    if (st != USP_OK)
        return st;
    const uint8_t *descriptor = usp_input_data(in) + WORD;
    if (descriptor[size] != (uint8_t)(usp_xxh32_of(descriptor, size) >> 8))
        return damaged(in, "the frame header's checksum is wrong", err);
    if (frame->flags & HAS_SIZE)
        memcpy(&frame->content_size, descriptor + 2, sizeof frame->content_size);
    usp_input_take(in, WORD + size + 1);
    return USP_OK;
}

static usp_status begin_frame(lz4_state *s, usp_input *in, usp_error *err)
{
    usp_status st = need(in, WORD, err);
    if (st != USP_OK)
        return st;
    s->frame = (lz4_frame){ .flags = INDEPENDENT };
    usp_xxh32_start(&s->frame.content);
    s->window.size = s->served = 0;
    if (usp_input_u32(in, 0) == LEGACY_MAGIC)
        usp_input_take(in, WORD);
    else
        st = read_descriptor(&s->frame, in, err);
    s->in_frame = st == USP_OK;
    return st;
}

/* The end mark is next. */
static usp_status end_frame(const lz4_frame *frame, usp_input *in, usp_error *err)
{
    size_t size = frame->flags & HAS_CHECKSUM ? 2 * WORD : WORD;
    usp_status st = need(in, size, err);
    if (st != USP_OK)
        return st;
    if (frame->content_size && frame->content_size != frame->content.length)
        return damaged(in, "the length is wrong", err);
    if (frame->flags & HAS_CHECKSUM && usp_input_u32(in, WORD) != usp_xxh32_digest(&frame->content))
        return damaged(in, "the checksum is wrong", err);
    usp_input_take(in, size);
    return USP_END;
}

typedef struct lz4_block {
    const uint8_t *data;
    size_t size;
    size_t framed_size; /* with its header and checksum */
    bool stored;
} lz4_block;

/* Makes the whole of the next block ready, or returns USP_END after the frame. */
static usp_status find_block(const lz4_frame *frame, usp_input *in, lz4_block *block,
                             usp_error *err)
{
    /* A legacy frame ends with the file, or at a size so large that it can only be a magic. */
    bool legacy = is_legacy(frame);
    usp_status st = legacy ? usp_input_fill(in, 1, err) : USP_OK;
    if (st == USP_OK)
        st = need(in, WORD, err);
    if (st != USP_OK)
        return st;
    uint32_t header = usp_input_u32(in, 0);
    if (legacy && header > LZ4_COMPRESSBOUND(LEGACY_BLOCK))
        return USP_END;
    if (!legacy && header == 0)
        return end_frame(frame, in, err);

    bool summed = frame->flags & HAS_BLOCK_CHECKSUMS;
    block->stored = header & STORED_BLOCK;
    block->size = header & ~STORED_BLOCK;
    block->framed_size = WORD + block->size + (summed ? WORD : 0);
    if (!legacy && block->size > largest_block(frame))
        return damaged(in, "a block is too large", err);
    st = need(in, block->framed_size, err);
    if (st != USP_OK)
        return st;
    block->data = usp_input_data(in) + WORD;
    if (summed && usp_input_u32(in, WORD + block->size) != usp_xxh32_of(block->data, block->size))
        return damaged(in, "a block's checksum is wrong", err);
    return USP_OK;
}

static size_t history_size(const lz4_state *s)
{
    return s->frame.flags & INDEPENDENT ? 0 : usp_least(s->window.size, HISTORY);
}

/* Where the next block goes in the window, just after its history. NULL if out of memory. */
static uint8_t *make_room(lz4_state *s, size_t size)
{
    size_t history = history_size(s);
    if (history == 0 || s->window.size > SLIDE_AFTER) {
        if (history)
            memmove(s->window.data, s->window.data + s->window.size - history, history);
        s->window.size = s->served = history;
    }
    return usp_buffer_reserve(&s->window, size) ? s->window.data + s->window.size : NULL;
}

/* Decodes into `out` if the block is sure to fit and no later one refers to it, or else into the
 * window. */
static usp_status decode_block(lz4_state *s, usp_input *in, uint8_t *out, size_t capacity,
                               size_t *size, usp_error *err)
{
    lz4_block block = { 0 };
    usp_status st = find_block(&s->frame, in, &block, err);
    if (st != USP_OK)
        return st;

    size_t most = block.stored
                      ? block.size
                      : usp_least(largest_block(&s->frame), block.size * BEST_RATIO + END_MARGIN);
    bool direct = s->frame.flags & INDEPENDENT && most <= capacity;
    char *to = (char *)(direct ? out : make_room(s, most));
    if (!to)
        return usp_no_memory(err);

    int made = (int)block.size, history = (int)history_size(s);
    if (block.stored)
        memcpy(to, block.data, block.size);
    else
        made = LZ4_decompress_safe_usingDict((const char *)block.data, to, (int)block.size,
                                             (int)most, to - history, history);
    if (made < 0 && s->frame.flags & HAS_DICTIONARY)
        return usp_input_fail(in, err, "%s", "the lz4 frame needs a dictionary, or is damaged");
    if (made < 0)
        return damaged(in, "a block does not decompress", err);
    usp_input_take(in, block.framed_size);
    if (direct)
        *size = (size_t)made;
    else
        s->window.size += (size_t)made;
    return USP_OK;
}

static usp_status lz4_step(void *state, usp_input *in, uint8_t *out, size_t capacity, size_t *size,
                           usp_error *err)
{
    lz4_state *s = state;
    if (!s->in_frame)
        return begin_frame(s, in, err);

    usp_status st = USP_OK;
    if (s->served < s->window.size) {
        *size = usp_least(capacity, s->window.size - s->served);
        memcpy(out, s->window.data + s->served, *size);
        s->served += *size;
    } else {
        st = decode_block(s, in, out, capacity, size, err);
        s->in_frame = st != USP_END;
    }
    /* Summed on the way out, while the bytes are in the cache. */
    if (s->frame.flags & HAS_CHECKSUM)
        usp_xxh32_add(&s->frame.content, out, *size);
    else
        s->frame.content.length += *size;
    return st;
}

static bool lz4_can_save(const void *state)
{
    const lz4_state *s = state;
    return s->in_frame && s->served == s->window.size;
}

static void lz4_save(void *state, usp_writer *out)
{
    const lz4_state *s = state;
    const lz4_frame *frame = &s->frame;
    usp_put_u8(out, frame->flags);
    usp_put_u8(out, frame->block_code);
    usp_put_u64(out, frame->content_size);
    usp_put_u64(out, frame->content.length);
    if (frame->flags & HAS_CHECKSUM) {
        for (int i = 0; i < USP_XXH32_LANES; i++)
            usp_put_u32(out, frame->content.lanes[i]);
        usp_put_raw(out, frame->content.tail, frame->content.length % USP_XXH32_STRIPE);
    }
    size_t history = history_size(s);
    usp_put_blob(out, history ? s->window.data + s->window.size - history : NULL, history);
}

/* Returns the history. */
static const uint8_t *parse(usp_parser *saved, lz4_frame *frame, size_t *size)
{
    *frame = (lz4_frame){ .flags = usp_get_u8(saved) };
    frame->block_code = usp_get_u8(saved);
    frame->content_size = usp_get_at_most(saved, frame->flags & HAS_SIZE ? UINT64_MAX : 0);
    frame->content.length = usp_get_at_most(saved, INT64_MAX);
    if (frame->flags & HAS_CHECKSUM) {
        for (int i = 0; i < USP_XXH32_LANES; i++)
            frame->content.lanes[i] = usp_get_u32(saved);
        for (size_t i = 0; i < frame->content.length % USP_XXH32_STRIPE; i++)
            frame->content.tail[i] = usp_get_u8(saved);
    }
    const uint8_t *history = usp_get_blob(saved, size);
    saved->failed |= !is_legacy(frame) && !is_valid_descriptor(frame);
    saved->failed |=
        *size != (frame->flags & INDEPENDENT ? 0 : usp_least(frame->content.length, HISTORY));
    return history;
}

static void lz4_check(usp_parser *saved)
{
    lz4_frame frame;
    size_t size;
    parse(saved, &frame, &size);
}

static usp_status lz4_resume(void *state, usp_parser *saved, usp_error *err)
{
    lz4_state *s = state;
    const uint8_t *history = parse(saved, &s->frame, &s->served);
    s->in_frame = true;
    return usp_buffer_append(&s->window, history, s->served) ? USP_OK : usp_no_memory(err);
}

static void lz4_clear(void *state)
{
    lz4_state *s = state;
    usp_buffer_clear(&s->window);
}

const usp_codec_ops usp_lz4_ops = {
    .name = "lz4",
    .point_spacing = 256 << 10, /* a point among linked blocks copies 64 KiB, and lz4 is quick */
    .state_size = sizeof(lz4_state),
    .clear = lz4_clear,
    .step = lz4_step,
    .can_save = lz4_can_save,
    .save = lz4_save,
    .check = lz4_check,
    .resume = lz4_resume,
};
