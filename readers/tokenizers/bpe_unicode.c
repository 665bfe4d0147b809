#include "readers/tokenizers/bpe_unicode.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

typedef struct range {
    int32_t first, last, stand_in;
} range;

/* What Unicode 15.0 to 16.0 added or moved, with the nearest older character of the same general
 * category and UTF-8 length. tests/interop/test_bpe.py checks both tables at every code point. */
static const range newer[] = {
    { 0x897, 0x897, 0x898 },       { 0xCF3, 0xCF3, 0xD02 },       { 0xECE, 0xECE, 0xECD },
    { 0x1B4E, 0x1B4F, 0x1B5A },    { 0x1B7F, 0x1B7F, 0x1B7E },    { 0x1C89, 0x1C89, 0x1C90 },
    { 0x1C8A, 0x1C8A, 0x1C88 },    { 0x2427, 0x2429, 0x2426 },    { 0x2FFC, 0x2FFF, 0x2FFB },
    { 0x31E4, 0x31E5, 0x31E3 },    { 0x31EF, 0x31EF, 0x31E3 },    { 0xA7CB, 0xA7CC, 0xA7C9 },
    { 0xA7CD, 0xA7CD, 0xA7CA },    { 0xA7DA, 0xA7DA, 0xA7D8 },    { 0xA7DB, 0xA7DB, 0xA7D9 },
    { 0xA7DC, 0xA7DC, 0xA7D8 },    { 0x105C0, 0x105F3, 0x10600 }, { 0x10D40, 0x10D49, 0x10D39 },
    { 0x10D4A, 0x10D4D, 0x10D23 }, { 0x10D4E, 0x10D4E, 0x107BA }, { 0x10D4F, 0x10D4F, 0x10D23 },
    { 0x10D50, 0x10D65, 0x10CB2 }, { 0x10D69, 0x10D6D, 0x10D27 }, { 0x10D6E, 0x10D6E, 0x10EAD },
    { 0x10D6F, 0x10D6F, 0x107BA }, { 0x10D70, 0x10D85, 0x10CF2 }, { 0x10D8E, 0x10D8F, 0x1D6C1 },
    { 0x10EC2, 0x10EC4, 0x10EB1 }, { 0x10EFC, 0x10EFF, 0x10F46 }, { 0x1123F, 0x11240, 0x1122B },
    { 0x11241, 0x11241, 0x1123E }, { 0x11380, 0x11389, 0x11361 }, { 0x1138B, 0x1138B, 0x11361 },
    { 0x1138E, 0x1138E, 0x11361 }, { 0x11390, 0x113B5, 0x11361 }, { 0x113B7, 0x113B7, 0x11400 },
    { 0x113B8, 0x113BA, 0x11363 }, { 0x113BB, 0x113C0, 0x11374 }, { 0x113C2, 0x113C2, 0x11363 },
    { 0x113C5, 0x113C5, 0x11363 }, { 0x113C7, 0x113CA, 0x11363 }, { 0x113CC, 0x113CD, 0x11363 },
    { 0x113CE, 0x113CE, 0x11374 }, { 0x113CF, 0x113CF, 0x11435 }, { 0x113D0, 0x113D0, 0x11374 },
    { 0x113D1, 0x113D1, 0x11400 }, { 0x113D2, 0x113D2, 0x11374 }, { 0x113D3, 0x113D3, 0x11400 },
    { 0x113D4, 0x113D5, 0x1144B }, { 0x113D7, 0x113D8, 0x1144B }, { 0x113E1, 0x113E2, 0x11438 },
    { 0x116D0, 0x116E3, 0x116C9 }, { 0x1171E, 0x1171E, 0x11720 }, { 0x11B00, 0x11B09, 0x11AA2 },
    { 0x11BC0, 0x11BE0, 0x11C00 }, { 0x11BE1, 0x11BE1, 0x11C41 }, { 0x11BF0, 0x11BF9, 0x11C50 },
    { 0x11F00, 0x11F01, 0x11EF4 }, { 0x11F02, 0x11F02, 0x11EF2 }, { 0x11F03, 0x11F03, 0x11EF6 },
    { 0x11F04, 0x11F10, 0x11EF2 }, { 0x11F12, 0x11F33, 0x11EF2 }, { 0x11F34, 0x11F35, 0x11EF6 },
    { 0x11F36, 0x11F3A, 0x11EF4 }, { 0x11F3E, 0x11F3F, 0x11EF6 }, { 0x11F40, 0x11F40, 0x11EF4 },
    { 0x11F41, 0x11F41, 0x11EF6 }, { 0x11F42, 0x11F42, 0x11EF4 }, { 0x11F43, 0x11F4F, 0x11EF8 },
    { 0x11F50, 0x11F59, 0x11DA9 }, { 0x11F5A, 0x11F5A, 0x11EF4 }, { 0x1342F, 0x1342F, 0x1342E },
    { 0x13439, 0x1343F, 0x13438 }, { 0x13440, 0x13440, 0x11EF4 }, { 0x13441, 0x13446, 0x1342E },
    { 0x13447, 0x13455, 0x11EF4 }, { 0x13460, 0x143FA, 0x1342E }, { 0x16100, 0x1611D, 0x16800 },
    { 0x1611E, 0x16129, 0x16AF0 }, { 0x1612A, 0x1612C, 0x16F51 }, { 0x1612D, 0x1612F, 0x16AF0 },
    { 0x16130, 0x16139, 0x16A60 }, { 0x16D40, 0x16D42, 0x16B43 }, { 0x16D43, 0x16D6A, 0x16B8F },
    { 0x16D6B, 0x16D6C, 0x16B43 }, { 0x16D6D, 0x16D6F, 0x16E97 }, { 0x16D70, 0x16D79, 0x16B59 },
    { 0x18CFF, 0x18CFF, 0x18D00 }, { 0x1B132, 0x1B132, 0x1B122 }, { 0x1B155, 0x1B155, 0x1B152 },
    { 0x1CC00, 0x1CCEF, 0x1CF50 }, { 0x1CCF0, 0x1CCF9, 0x1D7CE }, { 0x1CD00, 0x1CEB3, 0x1CF50 },
    { 0x1D2C0, 0x1D2D3, 0x1D2E0 }, { 0x1DF25, 0x1DF2A, 0x1DF1E }, { 0x1E030, 0x1E06D, 0x1E137 },
    { 0x1E08F, 0x1E08F, 0x1E02A }, { 0x1E4D0, 0x1E4EA, 0x1E2EB }, { 0x1E4EB, 0x1E4EB, 0x1E13D },
    { 0x1E4EC, 0x1E4EF, 0x1E2EF }, { 0x1E4F0, 0x1E4F9, 0x1E2F9 }, { 0x1E5D0, 0x1E5ED, 0x1E7E0 },
    { 0x1E5EE, 0x1E5EF, 0x1E8D0 }, { 0x1E5F0, 0x1E5F0, 0x1E7E0 }, { 0x1E5F1, 0x1E5FA, 0x1E2F9 },
    { 0x1E5FF, 0x1E5FF, 0x1E95E }, { 0x1F6DC, 0x1F6DC, 0x1F6DD }, { 0x1F774, 0x1F776, 0x1F773 },
    { 0x1F77B, 0x1F77F, 0x1F780 }, { 0x1F7D9, 0x1F7D9, 0x1F7D8 }, { 0x1F8B2, 0x1F8BB, 0x1F8B1 },
    { 0x1F8C0, 0x1F8C1, 0x1F8B1 }, { 0x1FA75, 0x1FA77, 0x1FA74 }, { 0x1FA87, 0x1FA89, 0x1FA86 },
    { 0x1FA8F, 0x1FA8F, 0x1FA90 }, { 0x1FAAD, 0x1FAAF, 0x1FAAC }, { 0x1FABB, 0x1FABF, 0x1FABA },
    { 0x1FAC6, 0x1FAC6, 0x1FAC5 }, { 0x1FACE, 0x1FACF, 0x1FAD0 }, { 0x1FADA, 0x1FADC, 0x1FAD9 },
    { 0x1FADF, 0x1FADF, 0x1FAE0 }, { 0x1FAE8, 0x1FAE9, 0x1FAE7 }, { 0x1FAF7, 0x1FAF8, 0x1FAF6 },
    { 0x1FBCB, 0x1FBEF, 0x1FBCA }, { 0x2B739, 0x2B739, 0x2B738 }, { 0x2EBF0, 0x2EE5D, 0x2EBE0 },
    { 0x31350, 0x323AF, 0x3134A },
};

/* What Unicode 10 to 14 added that NFC would reorder or compose. */
static const range late_marks[] = {
    { 0x7FD, 0x7FD, 0 },     { 0x898, 0x89F, 0 },     { 0x8CA, 0x8D3, 0 },
    { 0x9FE, 0x9FE, 0 },     { 0xC3C, 0xC3C, 0 },     { 0xD3B, 0xD3C, 0 },
    { 0xEBA, 0xEBA, 0 },     { 0x1715, 0x1715, 0 },   { 0x1ABF, 0x1ACE, 0 },
    { 0x1DF6, 0x1DFA, 0 },   { 0xA82C, 0xA82C, 0 },   { 0x10D24, 0x10D27, 0 },
    { 0x10EAB, 0x10EAC, 0 }, { 0x10F46, 0x10F50, 0 }, { 0x10F82, 0x10F85, 0 },
    { 0x11070, 0x11070, 0 }, { 0x1133B, 0x1133B, 0 }, { 0x1145E, 0x1145E, 0 },
    { 0x11839, 0x1183A, 0 }, { 0x11930, 0x11930, 0 }, { 0x11938, 0x11938, 0 },
    { 0x1193D, 0x1193E, 0 }, { 0x11943, 0x11943, 0 }, { 0x119E0, 0x119E0, 0 },
    { 0x11A34, 0x11A34, 0 }, { 0x11A47, 0x11A47, 0 }, { 0x11A99, 0x11A99, 0 },
    { 0x11D42, 0x11D42, 0 }, { 0x11D44, 0x11D45, 0 }, { 0x11D97, 0x11D97, 0 },
    { 0x16FF0, 0x16FF1, 0 }, { 0x1E130, 0x1E136, 0 }, { 0x1E2AE, 0x1E2AE, 0 },
    { 0x1E2EC, 0x1E2EF, 0 },
};

static int place_of(const void *key, const void *item)
{
    int32_t c = *(const int32_t *)key;
    return (c > ((const range *)item)->last) - (c < ((const range *)item)->first);
}

static const range *find_newer(int32_t c)
{
    return bsearch(&c, newer, sizeof newer / sizeof *newer, sizeof *newer, place_of);
}

static bool nfc_knows(int32_t c)
{
    return !find_newer(c) && !bsearch(&c, late_marks, sizeof late_marks / sizeof *late_marks,
                                      sizeof *late_marks, place_of);
}

static unsigned class_of(int32_t c)
{
    switch (utf8proc_category(c)) {
    case UTF8PROC_CATEGORY_LU:
    case UTF8PROC_CATEGORY_LL:
    case UTF8PROC_CATEGORY_LT:
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_LO:
        return USP_CHAR_LETTER;
    case UTF8PROC_CATEGORY_ND:
    case UTF8PROC_CATEGORY_NL:
    case UTF8PROC_CATEGORY_NO:
        return USP_CHAR_NUMBER;
    case UTF8PROC_CATEGORY_ZS:
    case UTF8PROC_CATEGORY_ZL:
    case UTF8PROC_CATEGORY_ZP:
        return USP_CHAR_SPACE;
    default:
        return (c >= '\t' && c <= '\r') || c == 0x85 ? USP_CHAR_SPACE : USP_CHAR_OTHER;
    }
}

/* Only marks and Hangul's vowels and final consonants join what stands before them. */
static bool is_unstable(int32_t c)
{
    const utf8proc_property_t *property = utf8proc_get_property(c);
    if (property->category == UTF8PROC_CATEGORY_MN || property->category == UTF8PROC_CATEGORY_MC ||
        (c >= 0x1161 && c <= 0x11C2))
        return true;
    int32_t parts[4];
    utf8proc_ssize_t count = utf8proc_decompose_char(c, parts, 4, UTF8PROC_DECOMPOSE, NULL);
    if (count > 1 && count <= 4)
        count = utf8proc_normalize_utf32(parts, count, UTF8PROC_STABLE | UTF8PROC_COMPOSE);
    return count != 1 || parts[0] != c;
}

unsigned usp_char_traits_of(int32_t c)
{
    const range *found = find_newer(c);
    return found ? class_of(found->stand_in) | USP_CHAR_NEWER
                 : class_of(c) | (is_unstable(c) ? USP_CHAR_UNSTABLE : 0);
}

void usp_char_table_fill(usp_char_table *table)
{
    for (int32_t c = 0; c < 0x10000; c++)
        table->traits[c] = (uint8_t)usp_char_traits_of(c);
}

bool usp_char_is_digit(const usp_char_table *table, const uint8_t *at)
{
    /* It asks Rust's own tables, which have the numerals of Unicode 17. */
    int32_t c = usp_char_at(at);
    return (usp_char_traits(table, at) & USP_CHAR_CLASS) == USP_CHAR_NUMBER ||
           (c >= 0x11DE0 && c <= 0x11DE9) || (c >= 0x16FF4 && c <= 0x16FF6);
}

const uint8_t *usp_bpe_age(const usp_char_table *table, const uint8_t *text, size_t size,
                           usp_buffer *room)
{
    room->size = 0;
    for (size_t i = 0; i < size; i++) {
        if (text[i] < 0xE0 || !(usp_char_traits(table, text + i) & USP_CHAR_NEWER))
            continue;
        if (!room->size && !usp_buffer_append(room, text, size))
            return NULL;
        utf8proc_encode_char(find_newer(usp_char_at(text + i))->stand_in, room->data + i);
    }
    return room->size ? room->data : text;
}

static bool needs_nfc(const usp_char_table *table, const uint8_t *at)
{
    return *at >= 0xCC && usp_char_traits(table, at) & USP_CHAR_UNSTABLE &&
           nfc_knows(usp_char_at(at));
}

usp_status usp_bpe_nfc(const usp_char_table *table, const uint8_t **text, size_t *size,
                       usp_nfc_room *room, size_t *at)
{
    const uint8_t *in = *text;
    size_t done = 0;
    room->out.size = 0;
    for (size_t i = 0; i < *size; i++) {
        if (!needs_nfc(table, in + i))
            continue;
        size_t from = i, ignored;
        *at = i;
        while (from > done && (in[--from] & 0xC0) == 0x80)
            ; /* the character before may combine with it */
        if (!nfc_knows(usp_char_at(in + from)))
            from = i;
        while (i < *size && needs_nfc(table, in + i))
            i += usp_utf8_length(in[i]);
        usp_status st = usp_nfc(in + from, i - from, &room->part, &room->scratch, &ignored);
        if (st != USP_OK)
            return st;
        if (!usp_buffer_append(&room->out, in + done, from - done) ||
            !usp_buffer_append(&room->out, room->part.data, room->part.size))
            return USP_ENOMEM;
        done = i;
    }
    if (!done)
        return USP_OK;
    if (!usp_buffer_append(&room->out, in + done, *size - done))
        return USP_ENOMEM;
    *text = room->out.data;
    *size = room->out.size;
    return USP_OK;
}
