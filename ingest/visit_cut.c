/* Cuts the next piece of a text file, and finds how much of it no appended byte could change. */
#include "ingest/visit_parts.h"
#include "pipeline/faults.h"
#include "readers/scan.h"
#include "src/core/error.h"
#include "src/core/sync.h"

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

usp_status usp_visit_cut(usp_visit *visit, usp_error *err)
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
    usp_status st = usp_visit_print(visit, covered, chunk, &piece->print, err);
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
