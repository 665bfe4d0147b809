/* Hands out the records of a piece, and moves the file's entry past them. */
#include <inttypes.h>

#include "ingest/visit_parts.h"
#include "pipeline/faults.h"
#include "src/core/error.h"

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
            : !bad &&
                  entry->open_hash ==
                      usp_visit_hash(visit, (const char *)piece->records.steps.data + first->start,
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
            is_as_stored(visit) ? usp_visit_print(visit, offset, NULL, &print, err) : USP_OK;
        if (st != USP_OK)
            return st;
    }
    visit->ledger->dirty |= sum->next || mark.cursor.offset != entry->mark.cursor.offset ||
                            print.size != entry->print.size;
    if (sum->next || mark.cursor.offset != entry->mark.cursor.offset)
        entry->open = done && piece->open ? sum->last : USP_NONE_OPEN;
    if (sum->next && entry->open == USP_OPEN_GIVEN)
        entry->open_hash =
            usp_visit_hash(visit, (const char *)records->steps.data + spans[sum->next - 1].start,
                           spans[sum->next - 1].length);
    usp_bookmark_set(&entry->mark, &mark);
    entry->print = print;
    piece->next = sum->next;
    piece->next_fault = sum->next_fault;
    if (done && piece->status == USP_END)
        usp_visit_finish(visit, piece->reach);
    return USP_OK;
}

usp_status usp_visit_take_text(usp_visit *visit, size_t most, usp_ingest_chunk *out, usp_error *err)
{
    usp_piece *piece = &visit->piece;
    if (!visit->has_piece || piece->next == usp_record_count(&piece->records)) {
        if (visit->has_piece && piece->status != USP_OK)
            return piece->status == USP_END ? USP_END : usp_repeat(err, &piece->error);
        usp_status st = usp_visit_cut(visit, err);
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
        usp_visit_amend(visit, (int64_t)out->records[0].number, out);
    return USP_OK;
}
