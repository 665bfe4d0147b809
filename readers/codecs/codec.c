/* The table of codecs, and the bytes by which each format is known. */
#include "readers/codecs/codec.h"

const usp_codec_ops *usp_codec_ops_of(usp_codec codec)
{
    static const usp_codec_ops plain = { .name = "plain" };
    static const usp_codec_ops *const table[USP_CODEC_COUNT] = {
        [USP_CODEC_PLAIN] = &plain,       [USP_CODEC_GZIP] = &usp_gzip_ops,
        [USP_CODEC_LZ4] = &usp_lz4_ops,   [USP_CODEC_ZSTD] = &usp_zstd_ops,
        [USP_CODEC_ZLIB] = &usp_zlib_ops,
    };
    return table[codec];
}

const char *usp_codec_name(usp_codec codec)
{
    return (unsigned)codec < USP_CODEC_COUNT ? usp_codec_ops_of(codec)->name : "invalid";
}

enum { LONGEST_MAGIC = 15 };

typedef struct pattern {
    size_t size;
    uint8_t bytes[LONGEST_MAGIC];
    uint8_t free_bits[LONGEST_MAGIC]; /* that may have any value */
    usp_magic magic;
} pattern;

/* Each has a byte that text does not: a control character, or one that is invalid in UTF-8. */
static const pattern patterns[] = {
    { 2, { 0x1F, 0x8B }, { 0 }, { .codec = USP_CODEC_GZIP } },
    { 4, { 0x04, 0x22, 0x4D, 0x18 }, { 0 }, { .codec = USP_CODEC_LZ4 } },
    { 4, { 0x02, 0x21, 0x4C, 0x18 }, { 0 }, { .codec = USP_CODEC_LZ4 } }, /* legacy */
    { 4, { 0x28, 0xB5, 0x2F, 0xFD }, { 0 }, { .codec = USP_CODEC_ZSTD } },
    { 4, { 0x20, 0xB5, 0x2F, 0xFD }, { 0x07 }, { .codec = USP_CODEC_ZSTD } }, /* before 0.8 */
    { 4, { 0x50, 0x2A, 0x4D, 0x18 }, { 0x0F }, { .skippable = true } },
    { 6, { 0xFD, '7', 'z', 'X', 'Z', 0x00 }, { 0 }, { .unsupported = "xz" } },
    /* bzip2 starts with ten printable bytes. After the CRC comes the top of an index below 2^20. */
    { 15,
      { 'B', 'Z', 'h', '0', '1', 'A', 'Y', '&', 'S', 'Y' },
      { [3] = 0x0F, [10] = 0xFF, 0xFF, 0xFF, 0xFF, 0x07 },
      { .unsupported = "bzip2" } },
    { 10,
      { 'B', 'Z', 'h', '0', 0x17, 'r', 'E', '8', 'P', 0x90 }, /* with no blocks */
      { [3] = 0x0F },
      { .unsupported = "bzip2" } },
    { 4, { 'P', 'K', 0x03, 0x04 }, { 0 }, { .unsupported = "zip" } },
    { 4, { 'P', 'K', 0x05, 0x06 }, { 0 }, { .unsupported = "zip" } }, /* empty */
    { 4, { 'P', 'K', 0x07, 0x08 }, { 0 }, { .unsupported = "zip" } }, /* split */
    { 2, { 0x1F, 0x9D }, { 0 }, { .unsupported = "compress (.Z)" } },
};

static bool agrees(const pattern *p, const usp_input *in)
{
    for (size_t i = 0; i < p->size && i < usp_input_ready(in); i++)
        if ((usp_input_data(in)[i] & ~p->free_bits[i]) != p->bytes[i])
            return false;
    return true;
}

usp_status usp_magic_read(usp_input *in, usp_magic *out, usp_error *err)
{
    *out = (usp_magic){ 0 };
    for (const pattern *p = patterns; p < patterns + sizeof patterns / sizeof *patterns; p++) {
        usp_status st = USP_OK;
        while (st == USP_OK && agrees(p, in) && usp_input_ready(in) < p->size)
            st = usp_input_fill(in, usp_input_ready(in) + 1, err);
        if (st != USP_OK && st != USP_END)
            return st;
        /* Two bytes of a codec's magic and then the end are a cut file, not text. */
        bool enough = st == USP_OK || (p->magic.codec && usp_input_ready(in) >= 2);
        if (enough && agrees(p, in)) {
            *out = p->magic;
            break;
        }
        out->may_come |= agrees(p, in) && !p->magic.unsupported;
    }
    return USP_OK;
}
