#include "cli/cat_format.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "cli/numbers.h"

/* Room at the end for `size` more bytes, or NULL. */
static inline char *reserve(cat_format *out, size_t size)
{
    if (!out->failed && (!out->data || size > out->capacity - out->size)) {
        size_t capacity = out->size + size + out->capacity / 2 + 1;
        char *data = realloc(out->data, capacity);
        out->failed = !data;
        out->data = data ? data : out->data;
        out->capacity = data ? capacity : out->capacity;
    }
    return out->failed ? NULL : out->data + out->size;
}

static inline void put(cat_format *out, const char *text, size_t size)
{
    char *to = reserve(out, size);
    if (to) {
        memcpy(to, text, size);
        out->size += size;
    }
}

#define PUT(out, literal) put(out, literal, sizeof(literal) - 1)

static void put_escaped(cat_format *out, const char *text, size_t size)
{
    char *to = reserve(out, 4 * size + 1);
    out->size += to ? usp_escape(text, size, to, 4 * size + 1) : 0;
}

/* Tabs and line ends only move the cursor on. */
static void put_for_terminal(cat_format *out, const char *text, size_t size)
{
    for (size_t at = 0, end = 0; at < size; at = ++end) {
        while (end < size && text[end] != '\t' && text[end] != '\n')
            end++;
        put_escaped(out, text + at, end - at);
        put(out, text + end, end < size);
    }
}

static void put_base64(cat_format *out, const char *text, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const uint8_t *from = (const uint8_t *)text;
    char *to = reserve(out, size / 3 * 4 + 4);
    for (size_t i = 0; to && i < size; i += 3, to += 4, out->size += 4) {
        size_t left = size - i;
        uint32_t bits = (uint32_t)from[i] << 16 | (left > 1 ? (uint32_t)from[i + 1] << 8 : 0) |
                        (left > 2 ? from[i + 2] : 0);
        memset(to, '=', 4);
        for (size_t k = 0; k < 4 && k <= left; k++)
            to[k] = digits[bits >> (18 - 6 * k) & 63];
    }
}

static int put_piece(const char *text, size_t size, void *out)
{
    put(out, text, size);
    return 0;
}

/* Takes the string. */
static void put_json(cat_format *out, json_t *string)
{
    size_t flags = JSON_ENCODE_ANY | (out->terminal ? JSON_ENSURE_ASCII : 0);
    out->failed |= json_dump_callback(string, put_piece, out, flags) != 0;
    json_decref(string);
}

/* What the keys of a chunk start with: the path as text that stays on its line and in its column,
 * or as a JSON string without its closing quote. */
static void put_key_start(cat_format *out, const char *path)
{
    json_t *string = out->kind == CAT_JSONL ? json_string(path) : NULL;
    if (!string)
        put_escaped(out, path, strlen(path));
    if (out->kind != CAT_JSONL || out->failed)
        return;
    string = string ? string : json_stringn(out->data, out->size);
    out->size = 0;
    PUT(out, "{\"key\":");
    put_json(out, string);
    out->size -= !out->failed;
}

static void put_key(cat_format *out, size_t start_size, uint64_t number)
{
    char *to = reserve(out, start_size + NUMBERS_ROOM + 1);
    if (!to)
        return;
    to = mempcpy(to, out->data, start_size);
    if (number != USP_NO_NUMBER) {
        *to++ = ':';
        to = numbers_int(to, (int64_t)number);
    }
    *to++ = out->kind == CAT_JSONL ? '"' : '\t';
    out->size = (size_t)(to - out->data);
}

static void put_member(cat_format *out, const char *text, size_t size)
{
    json_t *string = json_stringn(text, size);
    if (string) {
        PUT(out, ",\"text\":");
        put_json(out, string);
        PUT(out, "}");
    } else {
        PUT(out, ",\"base64\":\"");
        put_base64(out, text, size);
        PUT(out, "\"}");
    }
}

/* Whether the chunk's own bytes are the output, as they are for the lines of most files. */
static bool lies_as_lines(const usp_ingest_chunk *chunk)
{
    const usp_span *records = chunk->records;
    for (size_t i = 1; i < chunk->count; i++) {
        uint32_t end = records[i - 1].start + records[i - 1].length;
        if (records[i].start != end + 1 || chunk->data[end] != '\n')
            return false;
    }
    return chunk->data[records[chunk->count - 1].start + records[chunk->count - 1].length] == '\n';
}

usp_status cat_format_chunk(cat_format *format, const usp_ingest_chunk *chunk, usp_string *lines,
                            usp_error *err)
{
    const usp_span *first = chunk->records, *last = first + chunk->count - 1;
    bool keys = format->keys || format->kind == CAT_JSONL;
    bool plain = format->kind == CAT_TEXT && !format->terminal;
    if (plain && !keys && !format->paragraphs && lies_as_lines(chunk)) {
        *lines = (usp_string){ chunk->data + first->start,
                               (size_t)last->start + last->length + 1 - first->start };
        return USP_OK;
    }

    format->size = 0;
    if (keys)
        put_key_start(format, chunk->path);
    size_t start_size = format->size;
    for (const usp_span *record = first; record <= last; record++) {
        const char *text = chunk->data + record->start;
        if (keys)
            put_key(format, start_size, record->number);
        if (plain)
            put(format, text, record->length);
        else if (format->kind == CAT_TEXT)
            put_for_terminal(format, text, record->length);
        else if (format->kind == CAT_BASE64)
            put_base64(format, text, record->length);
        else
            put_member(format, text, record->length);
        PUT(format, "\n");
        if (format->paragraphs)
            PUT(format, "\n");
    }
    if (format->failed)
        return usp_error_set(err, USP_ENOMEM, "%s: out of memory", chunk->path);
    *lines = (usp_string){ format->data + start_size, format->size - start_size };
    return USP_OK;
}
