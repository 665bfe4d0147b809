/* Compressed files, against the decoders of zlib, liblz4 and libzstd; and other encodings. */
#define ZLIB_CONST
#include <fcntl.h>
#include <lz4frame.h>
#include <xxhash.h>
#include <zlib.h>
#include <zstd.h>

#include "readers/codecs/source.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/compress.h"

enum { MOST = 400 << 10, AS_ZLIB = 1, UNMENDED = 2 };

typedef struct decoded {
    usp_status status; /* USP_OK if it was stopped at MOST bytes */
    size_t size;
    uint8_t data[MOST];
} decoded;

static decoded ours, theirs, resumed;

/* Each of these decodes one frame into `theirs`, and returns its stored size or else 0. */

static size_t inflate_member(uint8_t *data, size_t size, bool zlib, bool mend)
{
    z_stream z = { .next_in = data,
                   .avail_in = (uInt)size,
                   .next_out = theirs.data + theirs.size,
                   .avail_out = (uInt)(MOST - theirs.size) };
    require(inflateInit2(&z, zlib ? MAX_WBITS : MAX_WBITS + 16) == Z_OK);
    int code = Z_OK;
    while (code == Z_OK) {
        code = inflate(&z, Z_BLOCK);
        bool before_trailer = code == Z_OK && (z.data_type & 192) == 192;
        uint32_t trailer[] = { zlib ? __builtin_bswap32((uint32_t)z.adler) : (uint32_t)z.adler,
                               (uint32_t)z.total_out };
        if (mend && before_trailer && z.avail_in >= (zlib ? 4 : 8))
            memcpy(data + z.total_in, trailer, zlib ? 4 : 8);
    }
    theirs.size += z.total_out;
    inflateEnd(&z);
    return code == Z_STREAM_END ? z.total_in : 0;
}

static size_t decode_lz4(uint8_t *data, size_t size, bool mend)
{
    size_t descriptor = size < 7 ? size : 2 + (data[4] & 8U) + 4 * (data[4] & 1U);
    if (mend && data[0] == 4 && 4 + descriptor < size)
        data[4 + descriptor] = (uint8_t)(XXH32(data + 4, descriptor, 0) >> 8);
    LZ4F_dctx *context;
    require(!LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION)));
    size_t made = MOST - theirs.size;
    size_t more = LZ4F_decompress(context, theirs.data + theirs.size, &made, data, &size, NULL);
    LZ4F_freeDecompressionContext(context);
    theirs.size += made;
    return more ? 0 : size;
}

static size_t decode_zstd(const uint8_t *data, size_t size)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, 31);
    ZSTD_inBuffer in = { data, 0, 0 };
    ZSTD_outBuffer out = { theirs.data, MOST, theirs.size };
    /* Given a whole frame at once, it takes a shortcut that accepts more than its stream does. */
    in.size = size < 5 ? size : 5;
    size_t more = ZSTD_decompressStream(context, &out, &in);
    in.size = size;
    if (more && !ZSTD_isError(more))
        more = ZSTD_decompressStream(context, &out, &in);
    ZSTD_freeDCtx(context);
    theirs.size = out.pos;
    return more ? 0 : in.pos;
}

/* Also mends the checksums that it meets. Returns false if the libraries have no verdict on a file
 * that they do not finish: it is plain, or has legacy lz4 or a mix of codecs. */
static bool decode_theirs(usp_buffer *file, unsigned variant)
{
    bool mend = !(variant & UNMENDED), zlib = variant & AS_ZLIB;
    uint8_t first = 0;
    theirs.size = 0;
    theirs.status = USP_EDATA;
    for (size_t at = 0, used; at < file->size; at += used) {
        uint8_t *data = file->data + at, kind = zlib ? 0x1F : data[0];
        size_t size = file->size - at;
        if (first == 0x1F && !zlib && !kind && !memcmp(data, data + 1, size - 1))
            break; /* padding */
        bool skippable = kind >> 4 == 5 && first != 0x1F;
        first = first || skippable ? first : kind;
        if (!skippable && (kind != first || (kind != 0x1F && kind != 4 && kind != 0x28)))
            return false;
        if (kind == 0x1F && at && !zlib && file->data[0] != 0x1F)
            return false;
        used = kind == 0x1F   ? inflate_member(data, size, zlib, mend)
               : kind == 0x28 ? decode_zstd(data, size)
                              : decode_lz4(data, size, mend);
        if (!used)
            return theirs.size < MOST;
    }
    theirs.status = file->size ? USP_END : USP_EDATA;
    return true;
}

/* Reads from `offset` on, and returns a reference to the last access point, or NULL. */
static usp_point *decode(usp_source_spec spec, usp_point *from, size_t offset, size_t piece,
                         decoded *out)
{
    usp_source *source = NULL;
    spec.fd = open(spec.name, O_RDONLY);
    out->size = 0;
    out->status = usp_source_open_at(&spec, from, offset, &source, &fuzz_err);
    while (works(out->status) && offset + out->size < MOST) {
        size_t room = MOST - offset - out->size, size = 0;
        piece += piece / 8;
        out->status = usp_source_read(source, out->data + out->size, piece < room ? piece : room,
                                      &size, &fuzz_err);
        out->size += size;
    }
    usp_point *point = source ? usp_point_ref(usp_source_point(source)) : NULL;
    usp_source_free(source);
    return point;
}

static usp_string bytes_from(const decoded *bytes, size_t offset)
{
    return (usp_string){ (const char *)bytes->data + offset, bytes->size - offset };
}

/* Decodes into `ours`, then again in other pieces from a point that was stored and read back. */
static void decode_twice(usp_source_spec spec, size_t piece)
{
    usp_point *point = decode(spec, NULL, 0, MOST, &ours), *stored;
    usp_writer writer = { 0 };
    usp_point_write(point, &writer);
    usp_parser in = { .at = writer.buffer.data, .left = writer.buffer.size };
    must(usp_point_read(&in, &stored, &fuzz_err));
    size_t offset = usp_point_offset(stored);
    require(!in.failed && !in.left && offset <= ours.size);
    offset += (ours.size - offset) / 3;

    fuzz_portable = piece & 4; /* zlib in place of ISA-L */
    usp_point_unref(decode(spec, stored, offset, piece, &resumed));
    fuzz_portable = false;
    require(resumed.status == ours.status || ours.size == MOST);
    require(same(bytes_from(&resumed, 0), bytes_from(&ours, offset)));
    usp_point_unref(stored);
    usp_point_unref(point);
    usp_buffer_clear(&writer.buffer);
}

static void seed_frames(usp_buffer text, size_t piece)
{
    static uint8_t packed[FUZZ_LONGEST];
    const char *bytes = (const char *)packed;
    for (test_variant variant = VARIANT_GZIP; variant < VARIANT_COUNT; variant++) {
        usp_buffer file = { 0 };
        compress_bytes(variant, text.data, text.size, piece, &file);
        fuzz_seed(0, view_of(file));
        usp_buffer_clear(&file);
    }
    uLongf size = sizeof packed;
    require(compress(packed, &size, text.data, text.size) == Z_OK);
    fuzz_seed(AS_ZLIB, (usp_string){ bytes, size });
    /* These two have no checksum of their content. */
    fuzz_seed(0,
              (usp_string){ bytes, ZSTD_compress(packed, sizeof packed, text.data, text.size, 1) });
    if (text.size < sizeof packed)
        fuzz_seed(0, (usp_string){ bytes, LZ4F_compressFrame(packed, sizeof packed, text.data,
                                                             text.size, NULL) });
}

static void prepare_frames(void)
{
    usp_buffer line = sample_text(1, 300), text = { 0 };
    seed_frames(line, 120);
    while (text.size < 330 << 10) /* enough for access points */
        require(usp_buffer_append(&text, line.data, line.size));
    seed_frames(text, 60 << 10);
    usp_buffer_clear(&line);
    usp_buffer_clear(&text);
}

static bool run_frames(unsigned variant, usp_string input)
{
    usp_buffer file = fuzz_copy(input);
    bool judged = decode_theirs(&file, variant);
    fuzz_write("packed", view_of(file));
    const usp_source_spec spec = { .name = "packed",
                                   .size = (int64_t)input.size,
                                   .compression = variant & AS_ZLIB ? USP_COMPRESSION_ZLIB
                                                                    : USP_COMPRESSION_AUTO };
    decode_twice(spec, 8 + variant);

    bool plain = ours.status == USP_END && same(bytes_from(&ours, 0), view_of(file));
    usp_buffer_clear(&file);
    if (judged && !plain && ours.status != USP_OK && ours.status != USP_ENOMEM) {
        require(ours.status == theirs.status);
        require(ours.status != USP_END || same(bytes_from(&ours, 0), bytes_from(&theirs, 0)));
    }
    return ours.status == USP_END;
}

const fuzz_part fuzz_frames = { prepare_frames, run_frames };

static const char *const encodings[] = { "UTF-16",    "UTF-16BE", "UTF-32",
                                         "SHIFT_JIS", "CP1252",   "ISO-2022-JP" };

static void prepare_encodings(void)
{
    for (unsigned i = 0; i < COUNT(encodings); i++)
        fuzz_seed(i, text_of("\xFF\xFEone\n\x3D\xD8\x01\xDE\x82\xA0\x1B$B$\"\x1B(B\n"));
}

static bool run_encodings(unsigned variant, usp_string input)
{
    fuzz_write("encoded", input);
    const usp_source_spec spec = { .name = "encoded",
                                   .size = (int64_t)input.size,
                                   .encoding = encodings[variant % COUNT(encodings)] };
    decode_twice(spec, 1 + variant / COUNT(encodings));
    return ours.status == USP_END;
}

const fuzz_part fuzz_encodings = { prepare_encodings, run_encodings };
