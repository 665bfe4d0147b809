/* Cutting a plain file anywhere. */
#include "readers/cutter.h"
#include "readers/scan.h"
#include "readers/view.h"
#include "src/core/error.h"
#include "src/core/file.h"

enum { STRIDE = 16 << 10 };

static size_t up_to(uint64_t size, size_t most)
{
    return size < most ? (size_t)size : most;
}

static usp_status read_file(usp_view *view, uint8_t *to, size_t capacity, size_t *size)
{
    const usp_plain_file *file = view->context;
    if (view->end >= file->size)
        return USP_END;
    *size = up_to(file->size - view->end, capacity);
    return usp_file_read_at(file->name, file->fd, to, *size, view->end, &view->failure);
}

static void open_view(usp_view *view, const usp_plain_file *file, usp_chunk *chunk, uint64_t offset)
{
    view->ended = false;
    view->failure.status = USP_OK;
    view->read = read_file;
    view->context = (void *)file;
    view->flat = file->flat;
    usp_view_start(view, &chunk->storage,
                   !offset ? 0 : offset - (file->flat ? file->flat->width : 1));
}

static usp_status view_status(const usp_view *view, usp_error *err)
{
    return view->failure.status == USP_OK ? USP_OK : usp_repeat(err, &view->failure);
}

/* Walks forward until it has passed `*lines` line ends or reached `*offset`, and sets both. */
static usp_status walk_lines(const usp_plain_file *file, uint8_t delimiter, uint64_t *lines,
                             uint64_t *offset, usp_error *err)
{
    uint8_t text[STRIDE + sizeof(uint64_t)];
    uint64_t at = file->flat ? file->flat->begin : 0, seen = 0;
    while (at < *offset && seen < *lines) {
        size_t size = up_to(*offset - at, STRIDE);
        usp_status st = usp_file_read_at(file->name, file->fd, text, size, at, err);
        if (st != USP_OK)
            return st;
        size_t count = usp_count_lines(file->flat, delimiter, text, size);
        if (count < *lines - seen)
            seen += count;
        else
            for (size = 0; seen < *lines; size++)
                seen += text[size] == delimiter;
        at += size;
    }
    *lines = seen;
    *offset = at;
    return USP_OK;
}

usp_status usp_plain_after_lines(const usp_plain_file *file, uint8_t delimiter, uint64_t lines,
                                 uint64_t *offset, usp_error *err)
{
    *offset = file->size;
    return walk_lines(file, delimiter, &lines, offset, err);
}

usp_status usp_plain_lines_before(const usp_plain_file *file, uint8_t delimiter, uint64_t offset,
                                  uint64_t *lines, usp_error *err)
{
    *lines = UINT64_MAX;
    return walk_lines(file, delimiter, lines, &offset, err);
}

/* Whether the line that `offset` lies in is blank up to there. */
static usp_status blank_before(const usp_plain_file *file, const usp_cut_rules *rules,
                               uint64_t offset, bool *blank, usp_error *err)
{
    uint8_t text[1024], delimiter = rules->delimiter;
    *blank = true;
    while (offset) {
        /* The last read is a long one, so that no two share a BOM. */
        size_t size = offset <= sizeof text ? (size_t)offset : sizeof text / 2;
        offset -= size;
        usp_status st = usp_file_read_at(file->name, file->fd, text, size, offset, err);
        if (st != USP_OK)
            return st;
        for (size_t bom = offset || rules->raw ? 0 : usp_bom_size(text, size); size-- > bom;) {
            *blank = text[size] == delimiter || usp_is_space(text[size]);
            if (text[size] == delimiter || !*blank)
                return USP_OK;
        }
    }
    return USP_OK;
}

/* The first line or paragraph boundary in [start, limit). */
static usp_status first_boundary(usp_view *view, const usp_cut_rules *rules, uint64_t start,
                                 uint64_t limit, uint64_t *begin, usp_error *err)
{
    usp_cursor_mode mode = USP_IN_BLANK_LINE;
    *begin = usp_view_find(view, USP_SPLIT_LINE, rules->delimiter, start - 1, limit - 1, &mode);
    if (*begin == USP_NOWHERE || rules->split == USP_SPLIT_LINE)
        return USP_OK;

    bool blank =
        usp_is_blank(usp_view_at(view, start - 1), (size_t)(*begin - start), rules->delimiter);
    usp_status st = blank ? blank_before(view->context, rules, start - 1, &blank, err) : USP_OK;
    if (!blank)
        *begin = usp_view_find(view, rules->split, rules->delimiter, *begin, limit - 1, &mode);
    return st;
}

/* The first cut at or after `start`, if one may lie before `limit`. Uses the chunk as scratch. */
static usp_status first_cut(const usp_cut_rules *rules, const usp_plain_file *file, uint64_t start,
                            uint64_t limit, usp_chunk *chunk, uint64_t *begin, usp_error *err)
{
    uint64_t size = (uint64_t)rules->split;
    *begin = USP_NOWHERE;
    for (uint64_t index = start > size ? (start - 1) / size : 1;
         index * size < limit && index * size < file->size; index++) {
        uint64_t cut = file->cuts ? atomic_load(&file->cuts[index]) : 0;
        if (!cut) {
            usp_view view;
            bool last;
            open_view(&view, file, chunk, index * size);
            cut = usp_view_cut(&view, rules, index, &last);
            if (view.failure.status != USP_OK)
                return view_status(&view, err);
            if (file->cuts)
                atomic_store(&file->cuts[index], cut);
        }
        if (cut != USP_NOWHERE && cut >= start) {
            *begin = cut;
            break;
        }
    }
    return USP_OK;
}

usp_status usp_cut_block(const usp_cut_rules *rules, const usp_plain_file *file, uint64_t index,
                         usp_chunk *chunk, usp_error *err)
{
    uint64_t start = index * rules->block_size;
    uint64_t limit = start + up_to(file->size - start, (size_t)rules->block_size);
    uint64_t begin = file->header_end;
    bool search = begin < start;
    usp_chunk_reset(chunk);

    if (rules->split == USP_SPLIT_FILE) {
        usp_status st =
            search || begin >= limit ? USP_OK : usp_cut_record(rules, file, begin, chunk, err);
        chunk->lines_before = chunk->size ? file->header_lines : 0;
        return st;
    }

    usp_status st = USP_OK;
    if (search && rules->split > 0)
        st = first_cut(rules, file, start, limit, chunk, &begin, err);
    if (st != USP_OK)
        return st;

    usp_view view;
    open_view(&view, file, chunk, start);
    usp_view_need(&view, limit, USP_LOOK_AHEAD);
    if (view.end < limit)
        return view_status(&view, err);
    if (search && rules->split < 0)
        st = first_boundary(&view, rules, start, limit, &begin, err);
    if (st != USP_OK || start == limit)
        return st;

    uint64_t from = file->flat && start < file->flat->begin ? file->flat->begin : start;
    if (from < limit)
        chunk->lines_before =
            usp_count_lines(file->flat, rules->delimiter, usp_view_at(&view, from),
                            (size_t)((begin < limit ? begin : limit) - from));
    if (begin >= limit)
        return USP_OK;
    usp_cursor cursor = { .offset = begin };
    usp_view_take(&view, rules, &cursor, limit, chunk);
    chunk->counted = up_to(limit - begin, chunk->size);
    return view_status(&view, err);
}

usp_status usp_cut_record(const usp_cut_rules *rules, const usp_plain_file *file, uint64_t offset,
                          usp_chunk *chunk, usp_error *err)
{
    usp_view view;
    usp_cursor cursor = { .offset = offset };
    usp_chunk_reset(chunk);
    open_view(&view, file, chunk, offset);
    usp_view_need(&view, offset + 1, USP_LOOK_AHEAD);
    if (view.end > offset)
        usp_view_take(&view, rules, &cursor, offset + 1, chunk);
    return view_status(&view, err);
}
