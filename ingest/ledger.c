#include "ingest/ledger.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "src/core/error.h"
#include "src/core/file.h"

static const usp_format format = { "USPINGST", "ingestion state", 1 };

/* Far above any real count, and low enough that sums cannot overflow. */
#define LARGEST (UINT64_C(1) << 61)

void usp_bookmark_set(usp_bookmark *mark, const usp_bookmark *to)
{
    usp_point *old = mark->point;
    *mark = *to;
    usp_point_ref(mark->point);
    usp_point_unref(old);
}

bool usp_ledger_add_setting(usp_ledger *ledger, const char *name, const char *value)
{
    return usp_buffer_append(&ledger->settings, name, strlen(name) + 1) &&
           usp_buffer_append(&ledger->settings, value, strlen(value) + 1);
}

bool usp_ledger_setting_at(const usp_ledger *ledger, size_t index, const char **name,
                           const char **value)
{
    for (size_t at = 0; at < ledger->settings.size; index--) {
        *name = (const char *)ledger->settings.data + at;
        *value = *name + strlen(*name) + 1;
        at += strlen(*name) + strlen(*value) + 2;
        if (!index)
            return true;
    }
    return false;
}

void usp_ledger_clear(usp_ledger *ledger)
{
    for (size_t i = 0; i < usp_entry_count(ledger); i++) {
        usp_entry *entry = usp_entry_at(ledger, i);
        free(entry->path);
        free(entry->real);
        usp_point_unref(entry->mark.point);
    }
    usp_buffer_clear(&ledger->entries);
    usp_buffer_clear(&ledger->settings);
}

/* Most numbers are small, or near that of the entry before, so they are stored seven bits a byte:
 * the size of a state with many files is that of its numbers. */
static void put_number(usp_writer *out, uint64_t value)
{
    if (!usp_buffer_reserve(&out->buffer, 10)) {
        out->failed = true;
        return;
    }
    for (; value >= 0x80; value >>= 7)
        out->buffer.data[out->buffer.size++] = (uint8_t)(value | 0x80);
    out->buffer.data[out->buffer.size++] = (uint8_t)value;
}

static uint64_t get_number(usp_parser *in, uint64_t most)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte = usp_get_u8(in);
        value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80 && value <= most)
            return value;
        if (byte < 0x80)
            break;
    }
    in->failed = true;
    return 0;
}

static void put_near(usp_writer *out, uint64_t value, uint64_t other)
{
    uint64_t step = value - other;
    put_number(out, step << 1 ^ (0 - (step >> 63)));
}

static uint64_t get_near(usp_parser *in, uint64_t other, uint64_t most)
{
    uint64_t folded = get_number(in, UINT64_MAX),
             value = other + (folded >> 1 ^ (0 - (folded & 1)));
    in->failed |= value > most;
    return in->failed ? 0 : value;
}

/* How much it shares with the name before, then the rest. */
static void put_name(usp_writer *out, const char *name, const char *before)
{
    size_t shared = 0;
    while (name[shared] && name[shared] == before[shared])
        shared++;
    size_t rest = strlen(name + shared);
    put_number(out, shared);
    put_number(out, rest);
    usp_put_raw(out, name + shared, rest);
}

/* NULL only when out of memory. */
static char *get_name(usp_parser *in, const char *before)
{
    size_t shared = get_number(in, strlen(before)), rest = get_number(in, in->left);
    const uint8_t *text = usp_get_raw(in, rest);
    char *name = calloc(shared + rest + 1, 1);
    if (name && !in->failed)
        memcpy(mempcpy(name, before, shared), text, rest);
    return name;
}

static void put_entry(usp_writer *out, const usp_entry *entry, const usp_entry *before)
{
    const usp_stamp *stamp = &entry->stamp;
    const usp_cursor *cursor = &entry->mark.cursor;
    put_name(out, entry->path, before->path);
    put_name(out, entry->real, before->real);
    put_near(out, stamp->inode, before->stamp.inode);
    put_near(out, stamp->birth, before->stamp.birth);
    put_near(out, stamp->modified, before->stamp.modified);
    put_near(out, stamp->changed, before->stamp.changed);
    put_number(out, stamp->size);

    put_near(out, entry->print.size, stamp->size);
    if (entry->print.size)
        usp_put_u32(out, entry->print.head);
    if (entry->print.size >= USP_PAGE) {
        usp_put_u32(out, entry->print.tail);
        usp_put_u64(out, entry->print.pages);
    }
    put_near(out, cursor->offset, entry->print.size);
    put_number(out, entry->mark.number);
    put_number(out, cursor->header_left);
    put_number(out, cursor->mode);
    put_number(out, entry->reach);
    put_number(out, entry->missed);
    put_number(out, entry->open);
    if (entry->open == USP_OPEN_GIVEN)
        usp_put_u64(out, entry->open_hash);
    usp_point_write(entry->mark.point, out);
}

static usp_status get_entry(usp_parser *in, usp_entry *entry, const usp_entry *before,
                            usp_error *err)
{
    usp_stamp *stamp = &entry->stamp;
    usp_cursor *cursor = &entry->mark.cursor;
    entry->path = get_name(in, before->path);
    entry->real = get_name(in, before->real);
    if (!entry->path || !entry->real)
        return usp_no_memory(err);
    stamp->inode = get_near(in, before->stamp.inode, UINT64_MAX);
    stamp->birth = get_near(in, before->stamp.birth, UINT64_MAX);
    stamp->modified = get_near(in, before->stamp.modified, UINT64_MAX);
    stamp->changed = get_near(in, before->stamp.changed, UINT64_MAX);
    stamp->size = get_number(in, LARGEST);
    stamp->regular = true;

    entry->print.size = get_near(in, stamp->size, LARGEST);
    if (entry->print.size)
        entry->print.head = entry->print.tail = usp_get_u32(in);
    if (entry->print.size >= USP_PAGE) {
        entry->print.tail = usp_get_u32(in);
        entry->print.pages = usp_get_u64(in);
    }
    cursor->offset = get_near(in, entry->print.size, LARGEST);
    entry->mark.number = get_number(in, LARGEST);
    cursor->header_left = get_number(in, INT64_MAX);
    cursor->mode = (usp_cursor_mode)get_number(in, USP_IN_TEXT_LINE);
    entry->reach = (usp_reach)get_number(in, USP_FINISHED);
    entry->missed = get_number(in, 1);
    entry->open = (usp_open_record)get_number(in, USP_OPEN_SKIPPED);
    if (entry->open == USP_OPEN_GIVEN)
        entry->open_hash = usp_get_u64(in);
    usp_status st = usp_point_read(in, &entry->mark.point, err);
    in->failed |= usp_point_offset(entry->mark.point) > cursor->offset;
    return st;
}

static const usp_entry no_entry = { .path = "", .real = "" };

usp_status usp_ledger_encode(const usp_ledger *ledger, usp_bytes *out, usp_error *err)
{
    usp_writer body = { 0 };
    const char *name, *value;
    for (size_t i = 0; usp_ledger_setting_at(ledger, i, &name, &value); i++) {
        usp_put_text(&body, name);
        usp_put_text(&body, value);
    }
    usp_put_text(&body, "");
    usp_put_u64(&body, ledger->records);
    usp_put_u64(&body, ledger->skipped);
    usp_put_u64(&body, ledger->replaced);
    usp_put_u64(&body, ledger->amended);
    usp_put_u8(&body, ledger->has_output);
    if (ledger->has_output)
        usp_sink_mark_put(&body, &ledger->output);
    usp_put_u64(&body, usp_entry_count(ledger));
    for (size_t i = 0; i < usp_entry_count(ledger); i++)
        put_entry(&body, usp_entry_at(ledger, i), i ? usp_entry_at(ledger, i - 1) : &no_entry);
    return usp_seal(&format, &body, out, err);
}

static usp_status parse(usp_ledger *ledger, usp_parser *in, usp_error *err)
{
    for (const char *name; (name = usp_get_text(in))[0];)
        if (!usp_ledger_add_setting(ledger, name, usp_get_text(in)))
            return usp_no_memory(err);
    ledger->records = usp_get_at_most(in, LARGEST);
    ledger->skipped = usp_get_at_most(in, LARGEST);
    ledger->replaced = usp_get_at_most(in, LARGEST);
    ledger->amended = usp_get_at_most(in, LARGEST);
    ledger->has_output = usp_get_u8(in);
    if (ledger->has_output)
        ledger->output = usp_sink_mark_get(in);

    usp_status st = USP_OK;
    for (size_t i = 0, count = usp_get_u64(in); st == USP_OK && !in->failed && i < count; i++) {
        if (!usp_buffer_append(&ledger->entries, &(usp_entry){ 0 }, sizeof(usp_entry)))
            return usp_no_memory(err);
        st = get_entry(in, usp_entry_at(ledger, i), i ? usp_entry_at(ledger, i - 1) : &no_entry,
                       err);
    }
    return st;
}

usp_status usp_ledger_decode(usp_ledger *ledger, const char *name, const usp_bytes *bytes,
                             usp_error *err)
{
    usp_buffer body = { 0 };
    uint32_t version;
    usp_status st = bytes
                        ? usp_unseal(&format, name, bytes->data, bytes->size, &body, &version, err)
                        : usp_unseal_file(&format, name, &body, &version, err);
    usp_parser in = { .at = body.data, .left = body.size };
    if (st == USP_OK)
        st = parse(ledger, &in, err);
    if (st == USP_OK && (in.failed || in.left))
        st = usp_fail(err, USP_EDATA, "%s: damaged %s: its content makes no sense", name,
                      format.kind);
    usp_buffer_clear(&body);
    return st;
}

bool usp_is_ledger(const char *path)
{
    char magic[sizeof format.magic - 1];
    int fd;
    int64_t size;
    if (usp_file_open(AT_FDCWD, path, &fd, &size, NULL) != USP_OK)
        return false;
    bool is = size > 0 && usp_file_read_at(path, fd, magic, sizeof magic, 0, NULL) == USP_OK &&
              memcmp(magic, format.magic, sizeof magic) == 0;
    close(fd);
    return is;
}
