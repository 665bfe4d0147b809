#include "tests/support/compress.h"

#define ZLIB_CONST
#include <lz4.h>
#include <lz4frame.h>
#include <zlib.h>
#include <zstd.h>

#include "tests/support/support.h"

enum { PIECE_OVERHEAD = 256 };

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Makes room at the end of `out` for the worst that `size` bytes can compress to. */
static size_t make_room(usp_buffer *out, size_t size)
{
    size_t room = size + size / 8 + PIECE_OVERHEAD;
    assert_true(usp_buffer_reserve(out, room));
    return room;
}

static void append_u32(usp_buffer *out, uint32_t value)
{
    assert_true(usp_buffer_append(out, &value, sizeof value));
}

void append_skippable_frame(usp_buffer *out, uint32_t size)
{
    append_u32(out, 0x184D2A50 + size % 16);
    append_u32(out, size);
    make_room(out, size);
    memset(out->data + out->size, 's', size);
    out->size += size;
}

/* Each of these writes one frame, with a block boundary after every piece. */
typedef void frame_writer(test_variant variant, const uint8_t *data, size_t size, size_t piece,
                          usp_buffer *out);

static void write_plain(test_variant variant, const uint8_t *data, size_t size, size_t piece,
                        usp_buffer *out)
{
    (void)variant, (void)piece;
    assert_true(usp_buffer_append(out, data, size));
}

static void write_gzip(test_variant variant, const uint8_t *data, size_t size, size_t piece,
                       usp_buffer *out)
{
    Bytef extra[] = { 'R', 'A', 2, 0, 1, 0 }, name[] = "name", comment[] = "note";
    gz_header header = {
        .extra = extra, .extra_len = sizeof extra, .name = name, .comment = comment, .hcrc = 1
    };
    z_stream z = { .next_in = data };
    assert_int_equal(deflateInit2(&z, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY), Z_OK);
    if (variant == VARIANT_GZIP_MEMBERS)
        assert_int_equal(deflateSetHeader(&z, &header), Z_OK);
    do {
        z.avail_in = (uInt)smaller(piece, size);
        size -= z.avail_in;
        z.avail_out = (uInt)make_room(out, z.avail_in);
        z.next_out = out->data + out->size;
        assert_int_equal(deflate(&z, size ? Z_BLOCK : Z_FINISH), size ? Z_OK : Z_STREAM_END);
        out->size = (size_t)(z.next_out - out->data);
    } while (size);
    deflateEnd(&z);
}

static void keep_lz4_output(usp_buffer *out, size_t size)
{
    assert_false(LZ4F_isError(size));
    out->size += size;
}

static void write_lz4(test_variant variant, const uint8_t *data, size_t size, size_t piece,
                      usp_buffer *out)
{
    LZ4F_preferences_t how = { .frameInfo.contentChecksumFlag = LZ4F_contentChecksumEnabled,
                               .autoFlush = 1 };
    if (piece > 64 << 10)
        how.frameInfo.blockSizeID = LZ4F_max4MB;
    if (variant == VARIANT_LZ4_INDEPENDENT) {
        how.frameInfo.blockMode = LZ4F_blockIndependent;
        how.frameInfo.blockChecksumFlag = LZ4F_blockChecksumEnabled;
        how.frameInfo.contentSize = size;
    }
    LZ4F_cctx *context;
    assert_false(LZ4F_isError(LZ4F_createCompressionContext(&context, LZ4F_VERSION)));
    size_t room = make_room(out, 0);
    keep_lz4_output(out, LZ4F_compressBegin(context, out->data + out->size, room, &how));
    for (size_t at = 0; at < size; at += piece) {
        size_t count = smaller(piece, size - at);
        room = make_room(out, count);
        keep_lz4_output(
            out, LZ4F_compressUpdate(context, out->data + out->size, room, data + at, count, NULL));
    }
    room = make_room(out, 0);
    keep_lz4_output(out, LZ4F_compressEnd(context, out->data + out->size, room, NULL));
    LZ4F_freeCompressionContext(context);
}

static void write_legacy_lz4(test_variant variant, const uint8_t *data, size_t size, size_t piece,
                             usp_buffer *out)
{
    (void)variant;
    piece = smaller(piece, 8 << 20);
    append_u32(out, 0x184C2102);
    for (size_t at = 0; at < size; at += piece) {
        size_t count = smaller(piece, size - at), room = make_room(out, count) - sizeof(uint32_t);
        char *block = (char *)out->data + out->size + sizeof(uint32_t);
        int made = LZ4_compress_default((const char *)data + at, block, (int)count, (int)room);
        assert_true(made > 0);
        append_u32(out, (uint32_t)made);
        out->size += (size_t)made;
    }
}

static void write_zstd(test_variant variant, const uint8_t *data, size_t size, size_t piece,
                       usp_buffer *out)
{
    (void)variant;
    ZSTD_CCtx *context = ZSTD_createCCtx();
    assert_non_null(context);
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    ZSTD_inBuffer from = { .src = data };
    do {
        from.size = smaller(from.pos + piece, size);
        ZSTD_outBuffer to = { .size = make_room(out, from.size - from.pos) };
        to.dst = out->data + out->size;
        ZSTD_EndDirective then = from.size < size ? ZSTD_e_flush : ZSTD_e_end;
        assert_int_equal(ZSTD_compressStream2(context, &to, &from, then), 0);
        out->size += to.pos;
    } while (from.pos < size);
    ZSTD_freeCCtx(context);
}

static const struct {
    const char *name;
    frame_writer *write;
    usp_codec codec;
    bool frame_per_piece;
} variants[VARIANT_COUNT] = {
    [VARIANT_PLAIN] = { "plain", write_plain, USP_CODEC_PLAIN, false },
    [VARIANT_GZIP] = { "gzip", write_gzip, USP_CODEC_GZIP, false },
    [VARIANT_GZIP_MEMBERS] = { "gzip-members", write_gzip, USP_CODEC_GZIP, true },
    [VARIANT_LZ4_LINKED] = { "lz4-linked", write_lz4, USP_CODEC_LZ4, false },
    [VARIANT_LZ4_INDEPENDENT] = { "lz4-independent", write_lz4, USP_CODEC_LZ4, false },
    [VARIANT_LZ4_FRAMES] = { "lz4-frames", write_lz4, USP_CODEC_LZ4, true },
    [VARIANT_LZ4_LEGACY] = { "lz4-legacy", write_legacy_lz4, USP_CODEC_LZ4, false },
    [VARIANT_ZSTD] = { "zstd", write_zstd, USP_CODEC_ZSTD, false },
    [VARIANT_ZSTD_FRAMES] = { "zstd-frames", write_zstd, USP_CODEC_ZSTD, true },
};

const char *variant_name(test_variant variant)
{
    return variants[variant].name;
}

usp_codec variant_codec(test_variant variant)
{
    return variants[variant].codec;
}

void compress_bytes(test_variant variant, const void *data, size_t size, size_t piece,
                    usp_buffer *out)
{
    const uint8_t *bytes = size ? data : (const uint8_t *)"";
    piece = piece ? piece : size;
    bool skippable = variant == VARIANT_LZ4_FRAMES || variant == VARIANT_ZSTD_FRAMES;
    size_t frame = variants[variant].frame_per_piece ? piece : size, at = 0;
    if (skippable)
        append_skippable_frame(out, 5);
    do {
        variants[variant].write(variant, bytes + at, smaller(frame, size - at), piece, out);
        if (skippable)
            append_skippable_frame(out, (uint32_t)(at % 7));
        at += frame;
    } while (at < size);
    if (variant == VARIANT_GZIP_MEMBERS)
        append_u32(out, 0);
}

const char *compressed_file(const char *name, test_variant variant, const void *data, size_t size,
                            size_t piece)
{
    usp_buffer stored = { 0 };
    compress_bytes(variant, data, size, piece, &stored);
    const char *path = scratch_file(name, stored.data, stored.size);
    usp_buffer_clear(&stored);
    return path;
}

usp_buffer sample_text(uint64_t seed, size_t size)
{
    test_rng rng = { .seed = seed };
    usp_buffer text = { 0 };
    make_room(&text, size);
    while (text.size < size) {
        /* A word is spelled from its number, and small numbers are the common ones. */
        uint64_t letters = usp_random(1, rng_below(&rng, 1 + rng_below(&rng, 2000)));
        for (uint64_t count = 2 + letters % 7; count; count--) {
            letters /= 26;
            text.data[text.size++] = (uint8_t)('a' + letters % 26);
        }
        text.data[text.size++] = rng_below(&rng, 10) ? ' ' : '\n';
    }
    text.size = size;
    return text;
}
