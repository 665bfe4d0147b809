#include "ingest/visit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <xxhash.h>

#include "pipeline/faults.h"
#include "readers/codecs/point.h"
#include "readers/record_kind.h"
#include "readers/scan.h"
#include "src/core/error.h"
#include "src/core/sync.h"

/* A finished file of up to this many decoded bytes is decoded again if it grows, which is better
 * than keeping a codec's window for each of very many. */
#define WORTH_A_WINDOW ((uint64_t)64 << 20)

static bool is_pipe(const usp_visit *visit)
{
    return visit->size == USP_SIZE_OF_PIPE;
}

static bool holds_back(const usp_visit *visit)
{
    return visit->settings->reader.holds_back && !is_pipe(visit);
}

static const usp_source *source_of(const usp_visit *visit)
{
    return visit->cutter ? usp_cutter_source(visit->cutter) : visit->file->source;
}

static bool is_as_stored(const usp_visit *visit)
{
    return usp_source_codec(source_of(visit)) == USP_CODEC_PLAIN &&
           !visit->settings->recipe.conversion;
}

/* The print covers no more of a plain file than was taken, so a bad record can still be mended. */
static usp_status print_up_to(const usp_visit *visit, uint64_t offset, const usp_chunk *known,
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
static void finish_file(usp_visit *visit, usp_reach reach)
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

/* Text. */

static size_t after_last_line(const usp_chunk *chunk, size_t size, uint8_t delimiter)
{
    const uint8_t *last = memrchr(chunk->data, delimiter, size);
    return last ? (size_t)(last - chunk->data) + 1 : 0;
}

static size_t after_last_blank_line(const usp_chunk *chunk, size_t bom, uint8_t delimiter)
{
    size_t end = after_last_line(chunk, chunk->size, delimiter);
    while (end) {
        size_t start = after_last_line(chunk, end - 1, delimiter), from = start ? start : bom;
        if (usp_is_blank(chunk->data + from, end - from, delimiter))
            break;
        end = start;
    }
    return end;
}

/* A short last run of whole lines need not be given again if more follow, but it can be waited
 * for, so that the cuts fall where they would in the finished file. */
static size_t after_last_cut(const usp_visit *visit, const usp_cut_rules *rules)
{
    const usp_chunk *chunk = &visit->chunk;
    const uint32_t *cuts = (const uint32_t *)chunk->cuts.data;
    size_t count = chunk->cuts.size / sizeof *cuts, start = count > 1 ? cuts[count - 2] : 0;
    uint64_t size = (uint64_t)rules->split, begin = chunk->offset + start;
    uint64_t due = (begin / size + 1) * size;
    if (!usp_cutter_at_end(visit->cutter) ||
        (chunk->data[chunk->size - 1] == rules->delimiter &&
         (!holds_back(visit) || chunk->offset + chunk->size >= due)))
        return chunk->size;
    return start;
}

/* How much of the chunk is records that no appended byte could change. */
static size_t settled_size(const usp_visit *visit, size_t bom)
{
    const usp_cut_rules *rules = &visit->settings->recipe.rules;
    const usp_chunk *chunk = &visit->chunk;
    if (!chunk->size || chunk->tail == USP_TAIL_TOO_LONG)
        return chunk->size;
    if (rules->split > 0)
        return after_last_cut(visit, rules);
    if (rules->split == USP_SPLIT_PARAGRAPH)
        return after_last_blank_line(chunk, bom, rules->delimiter);
    return rules->split == USP_SPLIT_LINE ? after_last_line(chunk, chunk->size, rules->delimiter)
                                          : 0;
}

static void cut_back(usp_chunk *chunk, size_t size)
{
    const uint32_t *cuts = (const uint32_t *)chunk->cuts.data;
    while (chunk->cuts.size && cuts[chunk->cuts.size / sizeof *cuts - 1] > size)
        chunk->cuts.size -= sizeof *cuts;
    chunk->size = chunk->counted = size;
    chunk->tail = USP_TAIL_WHOLE;
}

/* Whether the unsettled end of the chunk is left for later. A whole file has no end to wait for. */
static bool leaves_end(const usp_visit *visit)
{
    if (visit->settings->recipe.rules.split == USP_SPLIT_FILE &&
        !usp_source_cut_short(source_of(visit)))
        return visit->chunk.tail == USP_TAIL_BROKEN;
    return visit->chunk.tail == USP_TAIL_BROKEN || holds_back(visit);
}

static void warn_of_cr(usp_visit *visit)
{
    const usp_records *records = &visit->piece.records;
    const usp_recipe *recipe = &visit->settings->recipe;
    if (!records->bare_cr || visit->entry->warned_of_cr ||
        (usp_fault_count(records) && recipe->options.on_error == USP_ON_ERROR_STOP))
        return;
    visit->entry->warned_of_cr = true;
    usp_warn_of_cr(recipe, visit->entry->path);
}

static usp_status cut_piece(usp_visit *visit, usp_error *err)
{
    const usp_cut_rules *rules = &visit->settings->recipe.rules;
    usp_piece *piece = &visit->piece;
    usp_chunk *chunk = &visit->chunk;
    usp_bookmark end = visit->entry->mark;
    int64_t began = usp_now_ns();
    usp_bookmark_set(&piece->start, &(usp_bookmark){ .number = end.number,
                                                     .point = usp_cutter_point(visit->cutter) });
    uint64_t limit = usp_cutter_cursor(visit->cutter)->offset + rules->block_size;
    piece->status = usp_cutter_next(visit->cutter, is_pipe(visit) ? USP_CUT_AVAILABLE : limit,
                                    chunk, &piece->error);
    if (piece->status == USP_ENOMEM)
        return usp_repeat(err, &piece->error);

    size_t bom = chunk->offset || rules->raw ? 0 : usp_bom_size(chunk->data, chunk->size);
    size_t size = chunk->size, settled = settled_size(visit, bom);
    bool unsettled = settled < size, left = unsettled && (leaves_end(visit) || size == bom);
    if (left)
        cut_back(chunk, settled);
    if (unsettled && piece->status == USP_OK)
        piece->status = USP_END;
    if (unsettled)
        visit->overhead += usp_now_ns() - began;
    piece->reach =
        (left && size > bom) || usp_source_cut_short(source_of(visit)) ? USP_HELD : USP_FINISHED;

    /* The bookmark never enters a line that is passed over at the end: converted, it may change. */
    if (unsettled)
        end = (usp_bookmark){ .cursor.offset = chunk->offset + settled,
                              .number = end.number + chunk->lines_before +
                                        usp_count_byte(chunk->data, settled, rules->delimiter),
                              .point = piece->start.point };
    else if (size || piece->status == USP_OK)
        end = (usp_bookmark){ *usp_cutter_cursor(visit->cutter), end.number,
                              usp_cutter_point(visit->cutter) };
    uint64_t covered = chunk->size ? chunk->offset + chunk->size : end.cursor.offset;
    usp_status st = print_up_to(visit, covered, chunk, &piece->print, err);
    if (st == USP_OK)
        st = usp_split_chunk(&visit->splitter, chunk, false, &piece->records, err);
    if (st != USP_OK)
        return st;

    size_t count = usp_record_count(&piece->records);
    if (!unsettled && (size || piece->status == USP_OK))
        end.number += piece->records.lines;
    usp_bookmark_set(&piece->end, &end);
    piece->open = count && ((const uint32_t *)piece->records.offsets.data)[count - 1] >= settled;
    piece->next = piece->next_fault = 0;
    visit->has_piece = true;
    warn_of_cr(visit);
    return USP_OK;
}

/* A CR at the very end may be the first half of a line end. */
static uint64_t hash_record(const usp_visit *visit, const char *data, size_t size)
{
    if (visit->cutter && usp_drops_cr(&visit->settings->recipe.rules))
        size -= size && data[size - 1] == '\r';
    return XXH3_64bits(data, size);
}

static void amend(usp_visit *visit, int64_t number, usp_ingest_chunk *out)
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

static usp_status refuse_record(const usp_visit *visit, const usp_fault *fault, usp_error *err)
{
    const usp_piece *piece = &visit->piece;
    const usp_span *record = (const usp_span *)piece->records.records.data + fault->record;
    bool last = piece->open && fault->record + 1 == usp_record_count(&piece->records);
    usp_error cause;
    usp_fault_explain(&visit->settings->recipe, &piece->records, fault, &cause);
    return usp_fail(err, USP_ERECORD, "%s:%" PRIu64 ": %s%s%s", visit->entry->path,
                    piece->start.number + record->number + 1 + fault->line, cause.message,
                    fault->kind == USP_FAULT_BAD_BYTE
                        ? ", or go on with --on-error skip or replace"
                        : ", or leave such records out with --on-error skip",
                    last && !is_pipe(visit) && !holds_back(visit)
                        ? "; if it is still being written, use --hold-back"
                        : "");
}

/* What a stretch of a piece comes to. */
typedef struct tally {
    size_t next, next_fault, count;
    uint64_t skipped, replaced;
    usp_open_record last; /* what became of the last record */
} tally;

static const usp_fault *fault_at(const usp_piece *piece, size_t index)
{
    return index < usp_fault_count(&piece->records)
               ? (const usp_fault *)piece->records.faults.data + index
               : NULL;
}

static bool stops_job(const usp_visit *visit, const usp_fault *fault)
{
    return !fault->mended && fault->kind != USP_FAULT_EMPTY &&
           visit->settings->recipe.options.on_error == USP_ON_ERROR_STOP;
}

/* Passes over the first record if it is the open one and has gained nothing but its end. */
static void pass_open_record(const usp_visit *visit, tally *sum)
{
    const usp_piece *piece = &visit->piece;
    const usp_entry *entry = visit->entry;
    const usp_span *first = (const usp_span *)piece->records.records.data;
    const usp_fault *fault = fault_at(piece, 0);
    bool faulty = fault && fault->record == 0, bad = faulty && !fault->mended;
    if (entry->open == USP_OPEN_SKIPPED
            ? bad && !stops_job(visit, fault)
            : !bad && entry->open_hash ==
                          hash_record(visit, (const char *)piece->records.steps.data + first->start,
                                      first->length))
        *sum = (tally){ .next = 1, .next_fault = faulty, .last = entry->open };
}

static void gather(const usp_visit *visit, size_t most, tally *sum)
{
    const usp_piece *piece = &visit->piece;
    const usp_span *records = (const usp_span *)piece->records.records.data;
    usp_span *out = (usp_span *)visit->spans.data;
    const size_t total = usp_record_count(&piece->records);
    const uint64_t base = piece->start.number + 1;
    while (sum->next < total && sum->count < most) {
        const usp_fault *fault = fault_at(piece, sum->next_fault);
        size_t run = (fault ? fault->record : total) - sum->next;
        if (fault && !run) {
            if (stops_job(visit, fault))
                return;
            bool bad = !fault->mended && fault->kind != USP_FAULT_EMPTY;
            run = fault->mended;
            sum->next += !run;
            sum->next_fault++;
            sum->replaced += run;
            sum->skipped += bad;
            sum->last = bad ? USP_OPEN_SKIPPED : USP_NONE_OPEN;
        }
        run = run < most - sum->count ? run : most - sum->count;
        const usp_span *from = records + sum->next;
        usp_span *to = out + sum->count;
        for (size_t i = 0; i < run; i++)
            to[i] = (usp_span){ from[i].start, from[i].length, base + from[i].number };
        sum->next += run;
        sum->count += run;
        sum->last = run ? USP_OPEN_GIVEN : sum->last;
    }
}

/* The one step that can fail comes first, so the entry moves wholly or not at all. */
static usp_status move_entry(usp_visit *visit, const tally *sum, usp_error *err)
{
    usp_piece *piece = &visit->piece;
    usp_entry *entry = visit->entry;
    const usp_records *records = &piece->records;
    const usp_span *spans = (const usp_span *)records->records.data;
    bool done = sum->next == usp_record_count(records);
    usp_bookmark mark = piece->end;
    usp_print print = piece->print;
    if (!done) {
        uint64_t offset = records->offset + ((const uint32_t *)records->offsets.data)[sum->next];
        mark = (usp_bookmark){ .cursor.offset = offset,
                               .number = piece->start.number + spans[sum->next].number,
                               .point = piece->start.point };
        usp_status st =
            is_as_stored(visit) ? print_up_to(visit, offset, NULL, &print, err) : USP_OK;
        if (st != USP_OK)
            return st;
    }
    visit->ledger->dirty |= sum->next || mark.cursor.offset != entry->mark.cursor.offset ||
                            print.size != entry->print.size;
    if (sum->next || mark.cursor.offset != entry->mark.cursor.offset)
        entry->open = done && piece->open ? sum->last : USP_NONE_OPEN;
    if (sum->next && entry->open == USP_OPEN_GIVEN)
        entry->open_hash =
            hash_record(visit, (const char *)records->steps.data + spans[sum->next - 1].start,
                        spans[sum->next - 1].length);
    usp_bookmark_set(&entry->mark, &mark);
    entry->print = print;
    piece->next = sum->next;
    piece->next_fault = sum->next_fault;
    if (done && piece->status == USP_END)
        finish_file(visit, piece->reach);
    return USP_OK;
}

static usp_status take_text(usp_visit *visit, size_t most, usp_ingest_chunk *out, usp_error *err)
{
    usp_piece *piece = &visit->piece;
    if (!visit->has_piece || piece->next == usp_record_count(&piece->records)) {
        if (visit->has_piece && piece->status != USP_OK)
            return piece->status == USP_END ? USP_END : usp_repeat(err, &piece->error);
        usp_status st = cut_piece(visit, err);
        if (st != USP_OK)
            return st;
    }
    size_t total = usp_record_count(&piece->records);
    const usp_fault *fault = fault_at(piece, piece->next_fault);
    if (fault && fault->record == piece->next && stops_job(visit, fault))
        return refuse_record(visit, fault, err);
    if (!usp_buffer_reserve(&visit->spans, total * sizeof(usp_span)))
        return usp_no_memory(err);

    tally sum = { .next = piece->next, .next_fault = piece->next_fault };
    bool reopened = total && !piece->next && visit->entry->open != USP_NONE_OPEN &&
                    !*(const uint32_t *)piece->records.offsets.data;
    if (reopened)
        pass_open_record(visit, &sum);
    bool given = reopened && !sum.next && !(fault && fault->record == 0 && !fault->mended);
    usp_open_record was = given ? visit->entry->open : USP_NONE_OPEN;
    gather(visit, most, &sum);
    usp_status st = move_entry(visit, &sum, err);
    if (st != USP_OK)
        return st;

    out->data = (const char *)piece->records.steps.data;
    out->records = (const usp_span *)visit->spans.data;
    out->count = sum.count;
    visit->ledger->skipped += sum.skipped;
    visit->ledger->skipped -=
        was == USP_OPEN_SKIPPED && visit->ledger->skipped; /* it was only unfinished */
    visit->ledger->replaced += sum.replaced;
    if (was == USP_OPEN_GIVEN)
        amend(visit, (int64_t)out->records[0].number, out);
    return USP_OK;
}

/* The other readers. */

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
        usp_status st = print_up_to(visit, place->offset, NULL, &print, err);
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
        uint64_t hash = hash_record(visit, out->data, list->values[0].size);
        if (entry->open == USP_OPEN_GIVEN && entry->open_hash == hash)
            out->count = 0;
        else if (entry->open == USP_OPEN_GIVEN)
            amend(visit, -1, out);
        entry->open = USP_OPEN_GIVEN;
        entry->open_hash = hash;
    } else if (list->count) {
        usp_bookmark_set(&entry->mark, &(usp_bookmark){ .cursor.offset = place->offset,
                                                        .number = place->count,
                                                        .point = place->point });
    }
    if (taken == USP_END)
        finish_file(visit, usp_record_file_held_back(visit->file) ? USP_HELD : USP_FINISHED);
    return out->count ? USP_OK : taken;
}

usp_status usp_visit_take(usp_visit *visit, size_t most, usp_ingest_chunk *out, usp_error *err)
{
    *out = (usp_ingest_chunk){ .path = visit->entry->path };
    usp_status st =
        visit->cutter ? take_text(visit, most, out, err) : take_binary(visit, most, out, err);
    visit->ledger->records += out->count;
    return st;
}
