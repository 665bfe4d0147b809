#include "readers/tokenizers/unicode.h"

#include <string.h>
#include <utf8proc.h>

#include "readers/scan.h"

enum {
    FIRST_COMBINING_LEAD =
        0xCC, /* of U+0300: all characters before it are NFC wherever they stand */
    NEXT_LINE = 0x85,
    /* A vowel that utf8proc before 2.11 takes for an empty final consonant, and drops. */
    HANGUL_O_YAE = 0x11A7,
};

static size_t decode(const uint8_t *text, size_t size, int32_t *c)
{
    utf8proc_ssize_t used = utf8proc_iterate(text, (utf8proc_ssize_t)size, c);
    return used > 0 ? (size_t)used : 0;
}

size_t usp_utf8_check(const uint8_t *text, size_t size, bool allow_nul)
{
    const usp_scanner *scan = usp_scanner_best();
    for (size_t i = 0; i < size;) {
        i += scan->unusual(text + i, size - i);
        while (i < size && (int8_t)text[i] <= 0) {
            int32_t c;
            size_t used = decode(text + i, size - i, &c);
            if (!used || (!c && !allow_nul))
                return i;
            i += used;
        }
    }
    return size;
}

/* The longest start of a valid character, which Unicode recommends replacing as one. */
static size_t invalid_length(const uint8_t *text, size_t size)
{
    size_t length = 1, whole = usp_utf8_length(text[0]);
    for (; length + 1 < whole && length < size; length++) {
        uint8_t completed[4] = { 0x80, 0x80, 0x80, 0x80 };
        int32_t c;
        memcpy(completed, text, length + 1);
        if (!decode(completed, whole, &c))
            break;
    }
    return length;
}

bool usp_utf8_mend(const uint8_t *text, size_t size, usp_buffer *out)
{
    out->size = 0;
    for (size_t i = 0;; i += invalid_length(text + i, size - i)) {
        size_t good = usp_utf8_check(text + i, size - i, false);
        if (!usp_buffer_append(out, text + i, good))
            return false;
        i += good;
        if (i == size)
            return true;
        if (!usp_buffer_append(out, "\xEF\xBF\xBD", 3))
            return false;
    }
}

static bool is_mark(int32_t c)
{
    utf8proc_category_t category = utf8proc_category(c);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC;
}

/* Where the stretch that needs normalising ends, or 0 if it has too many marks in a row. */
static size_t stretch_end(const uint8_t *text, size_t from, size_t size)
{
    size_t marks = 0, i = from;
    while (i < size && text[i] >= FIRST_COMBINING_LEAD) {
        int32_t c;
        size_t used = decode(text + i, size - i, &c);
        if (c == HANGUL_O_YAE && i > from)
            break;
        marks = is_mark(c) ? marks + 1 : 0;
        if (marks > USP_MOST_MARKS)
            return 0;
        i += used;
    }
    return i;
}

static bool normalise(const uint8_t *text, size_t size, usp_buffer *out, usp_buffer *scratch)
{
    const utf8proc_option_t nfc = UTF8PROC_STABLE | UTF8PROC_COMPOSE;
    size_t room = 2 * size + 1; /* no character decomposes into more than two per byte */
    if (!usp_buffer_reserve(scratch, room * sizeof(int32_t)))
        return false;
    int32_t *points = (int32_t *)scratch->data;
    utf8proc_ssize_t count =
        utf8proc_decompose(text, (utf8proc_ssize_t)size, points, (utf8proc_ssize_t)room, nfc);
    count = count >= 0 && (size_t)count < room ? utf8proc_reencode(points, count, nfc) : -1;
    return count >= 0 && usp_buffer_append(out, points, (size_t)count);
}

usp_status usp_nfc(const uint8_t *text, size_t size, usp_buffer *out, usp_buffer *scratch,
                   size_t *at)
{
    const usp_scanner *scan = usp_scanner_best();
    size_t done = 0;
    out->size = 0;
    for (size_t i = 0; (i += scan->unusual(text + i, size - i)) < size;) {
        if (text[i] < FIRST_COMBINING_LEAD) {
            i += usp_utf8_length(text[i]);
            continue;
        }
        size_t from = i, end = stretch_end(text, i, size);
        *at = i;
        if (!end)
            return USP_ERECORD;
        while (from > done && (text[--from] & 0xC0) == 0x80)
            ; /* the character before may combine with it */
        if (!usp_buffer_append(out, text + done, from - done) ||
            !normalise(text + from, end - from, out, scratch))
            return USP_ENOMEM;
        done = i = end;
    }
    return usp_buffer_append(out, text + done, size - done) ? USP_OK : USP_ENOMEM;
}

bool usp_is_simple_text(const uint8_t *text, size_t size)
{
    const usp_scanner *scan = usp_scanner_best();
    for (size_t i = 0; (i += scan->unusual(text + i, size - i)) < size;) {
        int32_t c;
        i += decode(text + i, size - i, &c);
        if (!((c > 0xA0 && c < 0x300) || (c >= 0x2010 && c <= 0x2027) || c == 0xFEFF))
            return false;
    }
    return true;
}

void usp_blank_out_spaces(uint8_t *text, size_t size)
{
    const usp_scanner *scan = usp_scanner_best();
    for (size_t i = 0; (i += scan->unusual(text + i, size - i)) < size;) {
        for (size_t used; i < size && (int8_t)text[i] <= 0; i += used) {
            int32_t c;
            used = decode(text + i, size - i, &c);
            utf8proc_category_t category = utf8proc_category(c);
            if (c == NEXT_LINE || category == UTF8PROC_CATEGORY_ZS ||
                category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP)
                memset(text + i, ' ', used);
        }
    }
}
