/* Cutting from front to back. */
#include "readers/cutter.h"

#include <stdlib.h>
#include <unistd.h>

#include "readers/view.h"
#include "src/core/error.h"

struct usp_cutter {
    usp_cut_rules rules;
    usp_source *source;
    usp_cursor cursor;
    usp_view view; /* from the byte before the cursor, which a size split needs */
    usp_buffer buffer;
    usp_point_trail points;
};

static uint64_t view_start_for(const usp_cursor *cursor)
{
    return cursor->offset ? cursor->offset - 1 : 0;
}

static usp_status read_source(usp_view *view, uint8_t *to, size_t capacity, size_t *size)
{
    usp_cutter *cutter = view->context;
    const usp_flat *flat = view->flat;
    if (flat && flat->end > view->end && flat->end - view->end < capacity)
        capacity = (size_t)(flat->end - view->end);
    usp_status st = usp_source_read(cutter->source, to, capacity, size, &view->failure);
    if (flat && (st == USP_END || (st == USP_OK && flat->end && flat->end == view->end)) &&
        usp_flat_check_size(flat, view->end + (st == USP_OK), &view->failure) != USP_OK)
        return USP_EDATA;
    if (flat && st == USP_OK && !view->offset && view->end < sizeof USP_NPY_MAGIC &&
        usp_flat_check_start(flat, usp_view_at(view, 0), view->end + *size, &view->failure) !=
            USP_OK)
        return USP_EDATA;
    if (st == USP_OK && !usp_point_trail_add(&cutter->points, usp_source_point(cutter->source)))
        return USP_ENOMEM;
    return st;
}

usp_status usp_cutter_open(const usp_cut_rules *rules, const usp_source_spec *spec,
                           const usp_cursor *cursor, usp_point *point, usp_cutter **out,
                           usp_error *err)
{
    usp_cutter *cutter = calloc(1, sizeof *cutter);
    *out = NULL;
    if (!cutter || !usp_point_trail_add(&cutter->points, point)) {
        free(cutter);
        close(spec->fd);
        return usp_no_memory(err);
    }
    cutter->rules = *rules;
    cutter->cursor = *cursor;
    cutter->view.read = read_source;
    cutter->view.context = cutter;
    bool at_point = cursor->offset && usp_point_offset(point) == cursor->offset;
    usp_status st =
        usp_source_open_at(spec, point, view_start_for(cursor) + at_point, &cutter->source, err);
    if (st != USP_OK) {
        usp_cutter_free(cutter);
        return st;
    }
    usp_view_start(&cutter->view, &cutter->buffer, view_start_for(cursor));
    if (at_point && !cutter->view.ended && usp_buffer_append(&cutter->buffer, &rules->delimiter, 1))
        cutter->view.end++;
    else if (at_point)
        usp_view_fail(&cutter->view, USP_ENOMEM);
    *out = cutter;
    return USP_OK;
}

void usp_cutter_free(usp_cutter *cutter)
{
    if (!cutter)
        return;
    usp_point_trail_clear(&cutter->points);
    usp_buffer_clear(&cutter->buffer);
    usp_source_free(cutter->source);
    free(cutter);
}

void usp_cutter_set_flat(usp_cutter *cutter, const usp_flat *flat)
{
    cutter->view.flat = flat;
}

/* The end of the last whole line that has arrived, after one read if there is none. */
static uint64_t available_limit(usp_cutter *cutter)
{
    usp_view *view = &cutter->view;
    uint64_t from = cutter->cursor.offset;
    usp_view_need(view, from, 0);
    for (int tries = 0; tries < 2; tries++) {
        if (tries)
            usp_view_need(view, view->end + 1, (size_t)cutter->rules.block_size);
        if (view->end <= from)
            continue;
        const uint8_t *text = usp_view_at(view, from);
        const uint8_t *last = memrchr(text, cutter->rules.delimiter, (size_t)(view->end - from));
        if (last)
            return from + (uint64_t)(last - text) + 1;
    }
    return view->end > from ? view->end : from;
}

/* Passes over header lines and the rest of a record that was too long, but not beyond `limit`. */
static void pass_over(usp_cutter *cutter, uint64_t limit, usp_chunk *chunk)
{
    usp_cursor *cursor = &cutter->cursor;
    usp_view *view = &cutter->view;
    uint8_t delimiter = cutter->rules.delimiter;
    if (limit > view->end)
        limit = view->end;
    if (view->flat && cursor->offset < view->flat->begin)
        cursor->offset = view->flat->begin < limit ? view->flat->begin : limit;
    while (cursor->offset < limit && (cursor->header_left || cursor->mode != USP_AT_RECORD)) {
        int64_t split = cursor->header_left ? USP_SPLIT_LINE : cutter->rules.split;
        uint64_t from = cursor->offset;
        uint64_t found = usp_view_find(view, split, delimiter, from, limit, &cursor->mode);
        cursor->offset = found == USP_NOWHERE ? limit : found;
        chunk->lines_before += usp_count_lines(view->flat, delimiter, usp_view_at(view, from),
                                               (size_t)(cursor->offset - from));
        if (found != USP_NOWHERE) {
            cursor->header_left -= cursor->header_left > 0;
            cursor->mode = USP_AT_RECORD;
        }
    }
}

/* Gives the buffer to the chunk, and carries what lies after the cursor into the chunk's old one.
 */
static void hand_over(usp_cutter *cutter, usp_chunk *chunk)
{
    usp_view *view = &cutter->view;
    uint64_t start = view_start_for(&cutter->cursor);
    if (start == view->offset && !chunk->size)
        return;
    const uint8_t *rest = usp_view_at(view, start);
    size_t size = (size_t)(view->end - start);

    usp_buffer full = cutter->buffer;
    cutter->buffer = chunk->storage;
    chunk->storage = full;
    usp_view_start(view, &cutter->buffer, start);
    if (view->buffer->data && usp_buffer_append(view->buffer, rest, size))
        view->end += size;
    else
        usp_view_fail(view, USP_ENOMEM);
}

usp_status usp_cutter_next(usp_cutter *cutter, uint64_t limit, usp_chunk *chunk, usp_error *err)
{
    usp_view *view = &cutter->view;
    usp_cursor *cursor = &cutter->cursor;
    usp_chunk_reset(chunk);
    if (limit == USP_CUT_AVAILABLE)
        limit = available_limit(cutter);
    else
        usp_view_need(view, limit + 1, USP_LOOK_AHEAD); /* one more shows whether this is the end */

    pass_over(cutter, limit, chunk);
    if (cursor->offset < limit && cursor->offset < view->end)
        usp_view_take(view, &cutter->rules, cursor, limit, chunk);
    hand_over(cutter, chunk);
    usp_point_trail_advance(&cutter->points, view_start_for(cursor));

    bool over = view->ended && view->end <= limit;
    if (view->failure.status != USP_OK &&
        (over || chunk->tail == USP_TAIL_BROKEN || view->failure.status == USP_ENOMEM))
        return usp_repeat(err, &view->failure);
    return over ? USP_END : USP_OK;
}

const usp_cursor *usp_cutter_cursor(const usp_cutter *cutter)
{
    return &cutter->cursor;
}

bool usp_cutter_at_end(const usp_cutter *cutter)
{
    return cutter->view.ended && cutter->cursor.offset >= cutter->view.end;
}

usp_point *usp_cutter_point(const usp_cutter *cutter)
{
    return usp_point_trail_first(&cutter->points);
}

uint64_t usp_cutter_consumed(const usp_cutter *cutter)
{
    return usp_source_consumed(cutter->source);
}

const usp_source *usp_cutter_source(const usp_cutter *cutter)
{
    return cutter->source;
}
