#include "cli/cat_format.h"

#include <resolv.h>
#include <stdlib.h>
#include <string.h>

#include "cli/json_text.h"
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
    size_t length = (size + 2) / 3 * 4; /* may not fit the int that b64_ntop() returns */
    char *to = reserve(out, length + 1);
    if (to) {
        (void)b64_ntop((const unsigned char *)text, size, to, length + 1);
        out->size += length;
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
    if (out->terminal) {
        char *text = json_text_dump(string, 0);
        out->failed |= !text;
        if (text)
            put(out, text, strlen(text));
        free(text);
    } else {
        out->failed |= json_dump_callback(string, put_piece, out, JSON_ENCODE_ANY) != 0;
        json_decref(string);
    }
}

/* What the keys of a chunk start with: the path as text that stays on its line and in its column,
 * or as a JSON string without its closing quote. */
static void put_key_start(cat_format *out, const char *path)
{
    if (out->kind == CAT_JSONL) {
        PUT(out, "{\"key\":");
        put_json(out, json_text_of_path(path, strlen(path)));
        out->size -= !out->failed;
    } else {
        put_escaped(out, path, strlen(path));
    }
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
    json_t *string;
    if (json_text_if_unicode(text, size, &string)) {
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
