#include "readers/codecs/recoder.h"

#include <iconv.h>
#include <stdlib.h>

enum {
    RAW_CAPACITY = 8 << 10,
    /* Room for the worst, twelve bytes from one. When its output fills, glibc repeats work, and in
     * the middle of such an expansion it goes on wrongly. */
    TEXT_CAPACITY = 13 * RAW_CAPACITY,
    WIDEST_UNIT = 4,
    BAD_UNIT = 0xFF, /* never valid in UTF-8, so whoever checks the text finds the record */
};

#define MODULE_SIZE ((size_t)1 << 20)
#define ICONV_FAILED ((size_t)-1)

struct usp_recoder {
    iconv_t converter;
    size_t unit;         /* bytes to pass over at an invalid one */
    usp_status upstream; /* the decoder's latest status */
    bool starved;        /* `raw` has no whole character left */
    bool finished;
    size_t raw_size, text_at, text_size;
    char raw[RAW_CAPACITY];
    char text[TEXT_CAPACITY];
};

static usp_status open_converter(const char *encoding, iconv_t *out, usp_error *err)
{
    /* To iconv, an empty name means the locale's encoding, which would be a guess. */
    if (strcspn(encoding, "/") > 0) {
        *out = iconv_open("UTF-8", encoding);
        if ((intptr_t)*out != -1)
            return USP_OK;
        /* glibc also says EINVAL when it has no memory to load the encoding's module. */
        void *volatile room = errno == ENOMEM ? NULL : malloc(MODULE_SIZE);
        if (!room)
            return usp_no_memory(err);
        free(room);
    }
    return usp_fail(err, USP_EINVAL, "unknown encoding '%s'; `iconv -l` lists the names", encoding);
}

usp_status usp_encoding_check(const char *encoding, usp_error *err)
{
    iconv_t converter;
    usp_status st = open_converter(encoding, &converter, err);
    if (st == USP_OK)
        iconv_close(converter);
    return st;
}

/* The size of a code unit is that of NUL. Asking iconv covers every alias of UTF-16 and UTF-32. */
static usp_status measure_unit(const char *encoding, size_t *unit, usp_error *err)
{
    iconv_t converter;
    usp_status st = open_converter(encoding, &converter, err);
    if (st != USP_OK)
        return st;
    char zeros[WIDEST_UNIT] = { 0 }, text[WIDEST_UNIT], *from = zeros, *to = text;
    size_t left = sizeof zeros, room = sizeof text;
    bool converted = iconv(converter, &from, &left, &to, &room) != ICONV_FAILED && to > text;
    *unit = converted ? sizeof zeros / (size_t)(to - text) : 1;
    iconv_close(converter);
    return USP_OK;
}

usp_status usp_recoder_new(const char *encoding, usp_recoder **out, usp_error *err)
{
    usp_recoder *r = malloc(sizeof *r);
    *out = NULL;
    if (!r)
        return usp_no_memory(err);
    memset(r, 0, offsetof(usp_recoder, raw));
    r->starved = true;
    usp_status st = measure_unit(encoding, &r->unit, err);
    if (st == USP_OK)
        st = open_converter(encoding, &r->converter, err);
    if (st != USP_OK) {
        free(r);
        return st;
    }
    *out = r;
    return USP_OK;
}

void usp_recoder_free(usp_recoder *r)
{
    if (!r)
        return;
    iconv_close(r->converter);
    free(r);
}

/* Refills `text` from `raw`, which keeps what is not used. */
static void convert(usp_recoder *r)
{
    char *from = r->raw, *to = r->text;
    size_t left = r->raw_size, room = sizeof r->text;
    r->starved = true;
    while (left && iconv(r->converter, &from, &left, &to, &room) == ICONV_FAILED) {
        if (errno == EINVAL && r->upstream != USP_END)
            break; /* the rest of this character is still to come, or was lost to damage */
        if (errno == E2BIG || room == 0) {
            r->starved = false;
            break;
        }
        size_t bad = left < r->unit ? left : r->unit;
        from += bad;
        left -= bad;
        *to++ = (char)BAD_UNIT;
        room--;
    }
    memmove(r->raw, from, left);
    r->raw_size = left;
    r->text_at = 0;
    r->text_size = (size_t)(to - r->text);
}

/* Some converters hold a letter back in case an accent follows. */
static void finish(usp_recoder *r)
{
    char *to = r->text;
    size_t room = sizeof r->text;
    iconv(r->converter, NULL, NULL, &to, &room);
    r->text_at = 0;
    r->text_size = (size_t)(to - r->text);
    r->finished = true;
}

usp_status usp_recoder_read(usp_recoder *r, usp_decoder *decoder, uint8_t *out, size_t capacity,
                            size_t *size, usp_error *err)
{
    *size = 0;
    while (*size < capacity) {
        size_t count = r->text_size - r->text_at;
        if (count) {
            count = count < capacity - *size ? count : capacity - *size;
            memcpy(out + *size, r->text + r->text_at, count);
            r->text_at += count;
            *size += count;
        } else if (r->finished) {
            return r->upstream;
        } else if (!r->starved) {
            convert(r);
        } else if (r->upstream != USP_OK) {
            finish(r);
        } else if (*size && usp_input_is_pipe(&decoder->input)) {
            break;
        } else {
            r->upstream = usp_decoder_read(decoder, (uint8_t *)r->raw + r->raw_size,
                                           sizeof r->raw - r->raw_size, &count, err);
            r->raw_size += count;
            r->starved = false;
        }
    }
    return USP_OK;
}
