/* A visit's start and end, and the records of readers other than that of lines. */
#include <fcntl.h>
#include <inttypes.h>
#include <xxhash.h>

#include "ingest/visit_parts.h"
#include "pipeline/faults.h"
#include "readers/codecs/point.h"
#include "readers/record_kind.h"
#include "src/core/error.h"
#include "src/core/sync.h"

/* A finished file of up to this many decoded bytes is decoded again if it grows, which is better
 * than keeping a codec's window for each of very many. */
#define WORTH_A_WINDOW ((uint64_t)64 << 20)

/* The print covers no more of a plain file than was taken, so a bad record can still be mended. */
usp_status usp_visit_print(const usp_visit *visit, uint64_t offset, const usp_chunk *known,
                           usp_print *print, usp_error *err)
{
    usp_stored stored = visit->stored;
    *print = visit->entry->print;
    if (is_pipe(visit) || !offset)
        return USP_OK;
    if (!is_as_stored(visit))
        return usp_print_extend(print, &stored, usp_source_consumed(source_of(visit)), err);
    if (known) {
        stored.data = known->data;
        stored.offset = known->offset;
        stored.size = known->size;
    }
    return usp_print_extend(print, &stored, offset, err);
}

usp_status usp_visit_begin(usp_visit *visit, usp_entry *entry, int fd, int64_t size, usp_error *err)
{
    const usp_settings *settings = visit->settings;
    const usp_bookmark *mark = &entry->mark;
    int64_t began = usp_now_ns();
    visit->entry = entry;
    visit->stored = (usp_stored){ .name = entry->path, .fd = fd };
    visit->size = size;
    visit->has_piece = false;
    usp_source_spec spec = { .name = entry->path,
                             .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0),
                             .size = size,
                             .encoding = settings->recipe.conversion,
                             .cancel = settings->reader.cancel,
                             .compression = settings->reader.options.compression,
                             .growing = holds_back(visit) };
    if (spec.fd < 0)
        return usp_fail_errno(err, entry->path, "open");

    usp_record_place place = { mark->cursor.offset, mark->number, false, mark->point };
    usp_status st = settings->reader.options.kind == USP_READER_LINES
                        ? usp_cutter_open(&settings->recipe.rules, &spec, &mark->cursor,
                                          mark->point, &visit->cutter, err)
                        : usp_record_file_open_at(entry->path, spec.fd, size, &settings->reader,
                                                  &place, &visit->file, err);
    visit->overhead = usp_now_ns() - began;
    return st;
}

void usp_visit_end(usp_visit *visit)
{
    usp_cutter_free(visit->cutter);
    usp_record_file_free(visit->file);
    visit->cutter = NULL;
    visit->file = NULL;
    visit->entry = NULL;
}

void usp_visit_clear(usp_visit *visit)
{
    usp_visit_end(visit);
    usp_splitter_clear(&visit->splitter);
    usp_record_list_free(&visit->list);
    usp_chunk_clear(&visit->chunk);
    usp_records_clear(&visit->piece.records);
    usp_point_unref(visit->piece.start.point);
    usp_point_unref(visit->piece.end.point);
    usp_buffer_clear(&visit->spans);
}

/* Leaves the smallest point that serves, since the state holds one for every file. */
void usp_visit_finish(usp_visit *visit, usp_reach reach)
{
    usp_entry *entry = visit->entry;
    usp_bookmark *mark = &entry->mark;
    visit->ledger->dirty |= entry->reach != reach;
    entry->reach = reach;
    if (reach != USP_FINISHED || is_pipe(visit))
        return;
    bool at_record =
        mark->cursor.offset && mark->cursor.mode == USP_AT_RECORD && !mark->cursor.header_left;
    usp_point *end = at_record ? usp_source_end_point(source_of(visit), mark->cursor.offset) : NULL;
    if (end || (mark->point && mark->point->saved.size && mark->cursor.offset < WORTH_A_WINDOW)) {
        usp_point_unref(mark->point);
        mark->point = end;
    }
}

/* A CR at the very end may be the first half of a line end. */
uint64_t usp_visit_hash(const usp_visit *visit, const char *data, size_t size)
{
    if (visit->cutter && usp_drops_cr(&visit->settings->recipe.rules))
        size -= size && data[size - 1] == '\r';
    return XXH3_64bits(data, size);
}

void usp_visit_amend(usp_visit *visit, int64_t number, usp_ingest_chunk *out)
{
    const char *path = visit->entry->path;
    out->amends = true;
    visit->ledger->amended++;
    if (number < 0)
        usp_warn(&visit->settings->recipe,
                 "%s: the file has grown since it was given as a record, so it is given again",
                 path);
    else
        usp_warn(&visit->settings->recipe,
                 "%s:%" PRId64 ": this record was half written when it was given, so it is given "
                 "again whole; --hold-back waits for such a record's end",
                 path, number);
}

static usp_status take_binary(usp_visit *visit, size_t most, usp_ingest_chunk *out, usp_error *err)
{
    usp_entry *entry = visit->entry;
    const usp_record_list *list = &visit->list;
    const usp_record_place *place = &visit->file->place;
    usp_print print;
    usp_status taken = usp_record_file_take(visit->file, most, &visit->list, err);
    if (taken != USP_OK && taken != USP_END)
        return taken;
    if (list->count) {
        usp_status st = usp_visit_print(visit, place->offset, NULL, &print, err);
        if (st != USP_OK)
            return st;
        if (!usp_buffer_reserve(&visit->spans, list->count * sizeof(usp_span)))
            return usp_no_memory(err);
        out->data = list->values[0].data;
        out->records = (const usp_span *)visit->spans.data;
        out->count = list->count;
        for (size_t i = 0; i < list->count; i++)
            ((usp_span *)visit->spans.data)[i] =
                (usp_span){ (uint32_t)(list->values[i].data - out->data),
                            (uint32_t)list->values[i].size,
                            (uint64_t)usp_record_list_place(list, i) };
        entry->print = print;
        visit->ledger->dirty = true;
    }
    if (list->count && place->unended) { /* a whole file, which is always an open record */
        uint64_t hash = usp_visit_hash(visit, out->data, list->values[0].size);
        if (entry->open == USP_OPEN_GIVEN && entry->open_hash == hash)
            out->count = 0;
        else if (entry->open == USP_OPEN_GIVEN)
            usp_visit_amend(visit, -1, out);
        entry->open = USP_OPEN_GIVEN;
        entry->open_hash = hash;
    } else if (list->count) {
        usp_bookmark_set(&entry->mark, &(usp_bookmark){ .cursor.offset = place->offset,
                                                        .number = place->count,
                                                        .point = place->point });
    }
    if (taken == USP_END)
        usp_visit_finish(visit, usp_record_file_held_back(visit->file) ? USP_HELD : USP_FINISHED);
    return out->count ? USP_OK : taken;
}

usp_status usp_visit_take(usp_visit *visit, size_t most, usp_ingest_chunk *out, usp_error *err)
{
    *out = (usp_ingest_chunk){ .path = visit->entry->path };
    usp_status st = visit->cutter ? usp_visit_take_text(visit, most, out, err)
                                  : take_binary(visit, most, out, err);
    visit->ledger->records += out->count;
    return st;
}
