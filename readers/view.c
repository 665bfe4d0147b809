#include "readers/view.h"

#include "readers/scan.h"
#include "src/core/error.h"
#include "src/core/size.h"

enum { CACHE_LINE = 64, LONGEST_CHARACTER = 4, BOM_AND_CRLF = 5 };

void usp_chunk_reset(usp_chunk *chunk)
{
    *chunk = (usp_chunk){ .cuts = chunk->cuts, .storage = chunk->storage };
    chunk->cuts.size = 0;
}

void usp_chunk_clear(usp_chunk *chunk)
{
    usp_buffer_clear(&chunk->cuts);
    usp_buffer_clear(&chunk->storage);
    usp_chunk_reset(chunk);
}

void usp_view_fail(usp_view *view, usp_status status)
{
    view->ended = true;
    if (status == USP_ENOMEM)
        usp_no_memory(&view->failure);
    view->failure.status = status == USP_END ? USP_OK : status;
}

void usp_view_start(usp_view *view, usp_buffer *buffer, uint64_t offset)
{
    view->buffer = buffer;
    view->offset = view->end = offset;
    buffer->size = 0;
    if (!usp_buffer_reserve(buffer, CACHE_LINE)) {
        usp_view_fail(view, USP_ENOMEM);
        return;
    }
    /* At least one byte of room in front, and copies run fastest when both sides align alike. */
    buffer->size = view->head = 1 + (offset - 1 - (uintptr_t)buffer->data) % CACHE_LINE;
}

void usp_view_need(usp_view *view, uint64_t end, size_t spare)
{
    while (view->end < end && !view->ended) {
        size_t want = (size_t)usp_least(end - view->end, USP_BLOCK_SIZE + CACHE_LINE) + spare,
               got = 0;
        /* The margin lets a reused buffer take the same amount at any alignment. */
        usp_status st = USP_ENOMEM;
        if (want <= view->buffer->capacity - view->buffer->size ||
            usp_buffer_grow(view->buffer, want + (size_t)2 * CACHE_LINE))
            st = view->read(view, usp_view_at(view, view->end), want, &got);
        if (st != USP_OK) {
            usp_view_fail(view, st);
            return;
        }
        view->end += got;
        view->buffer->size += got;
    }
}

static uint64_t find_end_token(usp_view *view, int64_t split, uint64_t from, uint64_t until)
{
    const usp_flat *flat = view->flat;
    from = from < flat->begin ? flat->begin : from - from % flat->width;
    for (size_t step = USP_LOOK_AHEAD; from + flat->width <= until;
         step = (size_t)usp_least(step * 2, USP_BLOCK_SIZE)) {
        usp_view_need(view, from + flat->width, step);
        if (view->end < from + flat->width)
            break;
        size_t size = (size_t)(usp_least(until, view->end) - from);
        size_t found =
            split == USP_SPLIT_FILE ? 0 : usp_flat_find_end(flat, usp_view_at(view, from), size);
        if (found)
            return from + found;
        from += size - size % flat->width;
    }
    return USP_NOWHERE;
}

uint64_t usp_view_find(usp_view *view, int64_t split, uint8_t delimiter, uint64_t from,
                       uint64_t until, usp_cursor_mode *mode)
{
    if (view->flat)
        return find_end_token(view, split, from, until);
    size_t step = USP_LOOK_AHEAD;
    while (from < until) {
        if (from >= view->end) {
            usp_view_need(view, from + 1, step);
            step = (size_t)usp_least(step * 2, USP_BLOCK_SIZE);
            if (from >= view->end)
                break;
        }
        const uint8_t *text = usp_view_at(view, from);
        size_t size = (size_t)(usp_least(until, view->end) - from);
        const uint8_t *stop = split == USP_SPLIT_FILE ? NULL : memchr(text, delimiter, size);
        if (stop)
            size = (size_t)(stop - text);
        if (split == USP_SPLIT_PARAGRAPH && *mode == USP_IN_BLANK_LINE &&
            !usp_is_blank(text, size, delimiter))
            *mode = USP_IN_TEXT_LINE;
        from += size;
        if (!stop)
            continue;
        from++;
        if (split != USP_SPLIT_PARAGRAPH || *mode == USP_IN_BLANK_LINE)
            return from;
        *mode = USP_IN_BLANK_LINE;
    }
    return USP_NOWHERE;
}

uint64_t usp_view_cut(usp_view *view, const usp_cut_rules *rules, uint64_t index, bool *last)
{
    uint64_t low = index * (uint64_t)rules->split, high = low + (uint64_t)rules->split;
    usp_cursor_mode mode = USP_IN_TEXT_LINE;
    *last = false;
    if (view->flat && low <= view->flat->begin)
        return USP_NOWHERE;
    uint64_t cut = usp_view_find(view, USP_SPLIT_LINE, rules->delimiter, low - 1, high - 1, &mode);
    if (cut != USP_NOWHERE)
        return cut;

    if (view->flat) {
        /* The file's end does not count, so that ids with no end token give equal records. */
        usp_view_need(view, low + 1, 0);
        /* Nor does damage that lies past the ids searched, since it may not have been met yet. */
        uint64_t searched = high - 1 - (high - 1) % view->flat->width;
        *last = view->end <= low || (view->end < searched && view->failure.status != USP_OK);
        return *last ? view->end : low;
    }
    usp_view_need(view, high + LONGEST_CHARACTER, 0);
    *last = view->end < high || (view->end == high && view->failure.status != USP_OK);
    if (*last)
        return view->end;

    const uint8_t *text = usp_view_at(view, low);
    size_t size = (size_t)rules->split, known = (size_t)(view->end - low);
    for (size_t i = 0; i < size; i++) {
        if (!usp_is_space(text[i]))
            continue;
        /* A CRLF is one line end. The next cut comes right after it. */
        bool crlf = text[i] == '\r' && i + 1 < known && text[i + 1] == '\n';
        return crlf && usp_drops_cr(rules) ? USP_NOWHERE : low + i + 1;
    }
    for (size_t i = 0; i < LONGEST_CHARACTER; i++)
        if (rules->raw || i == known || (text[i] & 0xC0) != 0x80)
            return i < size ? low + i : USP_NOWHERE;
    return low; /* not UTF-8, so any byte will do, and records stay short */
}

static uint64_t take_sized(usp_view *view, const usp_cut_rules *rules, uint64_t begin,
                           uint64_t limit, usp_chunk *chunk)
{
    uint64_t size = (uint64_t)rules->split, end = begin;
    bool last = false;
    /* In text, the cut before may lie right at the start of the next one's range. */
    for (uint64_t index = (begin - (begin && !view->flat)) / size + 1; end < limit && !last;
         index++) {
        uint64_t cut = usp_view_cut(view, rules, index, &last);
        if (cut == USP_NOWHERE || cut <= end)
            continue;
        uint32_t relative = (uint32_t)(cut - begin);
        if (!usp_buffer_append(&chunk->cuts, &relative, sizeof relative)) {
            usp_view_fail(view, USP_ENOMEM);
            last = true;
            break;
        }
        if (last && view->failure.status != USP_OK)
            chunk->cuts.size -= sizeof relative;
        else
            end = cut;
    }
    if (last && view->failure.status != USP_OK)
        chunk->tail = USP_TAIL_BROKEN;
    chunk->ends_file = last && chunk->tail == USP_TAIL_WHOLE;
    return end;
}

static usp_cursor_mode mode_at(const usp_view *view, const usp_cut_rules *rules, uint64_t begin,
                               uint64_t at)
{
    if (begin == 0 && !rules->raw)
        begin = usp_bom_size(usp_view_at(view, 0), (size_t)at);
    while (at-- > begin && *usp_view_at(view, at) != rules->delimiter)
        if (!usp_is_space(*usp_view_at(view, at)))
            return USP_IN_TEXT_LINE;
    return USP_IN_BLANK_LINE;
}

static uint64_t take_delimited(usp_view *view, const usp_cut_rules *rules, usp_cursor *cursor,
                               uint64_t limit, usp_chunk *chunk)
{
    /* Never less than a block, so that max_record cannot change which records are blank. */
    uint64_t most = rules->max_record > rules->block_size ? rules->max_record : rules->block_size;
    if (rules->split == USP_SPLIT_PARAGRAPH)
        most += rules->block_size + BOM_AND_CRLF; /* for the blank line that ends it */
    uint64_t give_up = limit + most + BOM_AND_CRLF, from = usp_least(limit - 1, view->end);
    usp_cursor_mode mode =
        view->flat ? USP_IN_TEXT_LINE : mode_at(view, rules, cursor->offset, from);
    if (view->flat) /* with room for the end token, and between two ids */
        give_up = limit + (most / sizeof(uint64_t) + 2) * sizeof(uint64_t);
    uint64_t end = usp_view_find(view, rules->split, rules->delimiter, from, give_up, &mode);
    if (end != USP_NOWHERE)
        return end;
    if (view->end >= give_up) {
        chunk->tail = USP_TAIL_TOO_LONG;
        cursor->mode = mode;
        return give_up;
    }
    if (view->failure.status != USP_OK)
        chunk->tail = USP_TAIL_BROKEN;
    return view->end;
}

void usp_view_take(usp_view *view, const usp_cut_rules *rules, usp_cursor *cursor, uint64_t limit,
                   usp_chunk *chunk)
{
    uint64_t begin = cursor->offset;
    cursor->offset = rules->split > 0 ? take_sized(view, rules, begin, limit, chunk)
                                      : take_delimited(view, rules, cursor, limit, chunk);
    chunk->data = usp_view_at(view, begin);
    chunk->offset = begin;
    chunk->flat = view->flat;
    chunk->counted = chunk->size = (size_t)(cursor->offset - begin);
}
