/* A file of lines, cut by the same cutter as a pipeline's. */
#include <inttypes.h>

#include "readers/cutter.h"
#include "readers/record_kind.h"
#include "src/core/error.h"

typedef struct line_file {
    usp_record_file file;
    usp_cutter *cutter;
    usp_chunk chunk;
    size_t left;      /* bytes at the chunk's end that have not been taken */
    usp_status after; /* what comes after the chunk */
} line_file;

static usp_status lines_start(usp_record_file *file, const usp_source_spec *spec, usp_error *err)
{
    line_file *f = (line_file *)file;
    uint64_t header_lines = (uint64_t)file->rules->options.skip_header_lines;
    usp_cut_rules cut = { .split = USP_SPLIT_LINE,
                          .delimiter = '\n',
                          .max_record = (uint64_t)file->rules->options.max_record,
                          .block_size = USP_BLOCK_SIZE };
    usp_cursor cursor = { .offset = file->place.offset };
    if (file->place.count < header_lines)
        cursor.header_left = header_lines - file->place.count;
    usp_status st = usp_cutter_open(&cut, spec, &cursor, file->place.point, &f->cutter, err);
    if (st == USP_OK)
        file->source = usp_cutter_source(f->cutter);
    return st;
}

static void lines_clear(usp_record_file *file)
{
    line_file *f = (line_file *)file;
    usp_cutter_free(f->cutter);
    usp_chunk_clear(&f->chunk);
}

static void next_chunk(line_file *f)
{
    /* The point from before a chunk is cut serves every line in it. */
    usp_set_point(&f->file, usp_cutter_point(f->cutter));

    const usp_chunk *chunk = &f->chunk;
    usp_record_place *place = &f->file.place;
    f->after = usp_cutter_next(f->cutter, USP_CUT_AVAILABLE, &f->chunk, &f->file.error);
    f->left = chunk->size;
    place->count += chunk->lines_before;
    place->offset = chunk->size ? chunk->offset : usp_cutter_cursor(f->cutter)->offset;
    if (place->offset == 0) {
        place->offset = usp_bom_size(chunk->data, chunk->size);
        f->left -= place->offset;
    }
}

/* Notes the sizes of the chunk's next lines, and sets *span to the bytes that they cover. */
static usp_status measure_lines(line_file *f, const char *text, usp_record_store *store,
                                size_t *span)
{
    size_t longest = (size_t)f->file.rules->options.max_record;
    size_t room = store->most_bytes - store->bytes.size, until = room < f->left ? room : f->left;
    for (*span = 0; *span < until && usp_record_store_count(store) < store->most;) {
        const char *line = text + *span, *end = memchr(line, '\n', f->left - *span);
        size_t size = end ? (size_t)(end - line) : f->left - *span;
        size_t stored = end ? size + 1 : size;
        if (!end && f->chunk.tail == USP_TAIL_BROKEN)
            return f->after;
        if ((end || f->file.holds_back) && size && line[size - 1] == '\r')
            size--;
        if (size > longest)
            return USP_ERECORD;
        if (!end && f->file.holds_back) {
            f->file.held_back = true;
            return USP_END;
        }
        if (!usp_record_store_note(store, size))
            return USP_ENOMEM;
        *span += stored;
    }
    return USP_OK;
}

static usp_status take_lines(line_file *f, const char *text, usp_record_store *store)
{
    usp_record_file *file = &f->file;
    size_t before = usp_record_store_count(store), span;
    usp_status st = measure_lines(f, text, store, &span);
    if (!usp_buffer_append(&store->bytes, text, span)) {
        store->values.size = before * sizeof(usp_string);
        return USP_ENOMEM;
    }
    if (before == 0)
        store->first_place = usp_next_place(file);
    f->left -= span;
    file->place.offset += span;
    file->place.count += usp_record_store_count(store) - before;
    file->place.unended = span && text[span - 1] != '\n';
    if (st != USP_ERECORD)
        return st;
    return usp_record_file_fail(file, st, "the line is longer than max_record (%" PRId64 " bytes)",
                                file->rules->options.max_record);
}

/* The file has grown after a line that had no line end. Anything else would split a line in two. */
static usp_status pass_line_end(line_file *f, const char *text)
{
    usp_record_file *file = &f->file;
    size_t size = text[0] == '\r' ? 2 : 1;
    if (size > f->left && file->holds_back) {
        file->held_back = true;
        return USP_END;
    }
    if (size > f->left || text[size - 1] != '\n')
        return usp_fail(&file->error, USP_EMISMATCH,
                        "%s:%" PRIu64 ": the line was read without a line end, and has since grown",
                        file->name, file->place.count);
    f->left -= size;
    file->place.offset += size;
    file->place.unended = false;
    return USP_OK;
}

static usp_status lines_step(usp_record_file *file, usp_record_store *store)
{
    line_file *f = (line_file *)file;
    if (f->left) {
        const char *text = (const char *)f->chunk.data + f->chunk.size - f->left;
        return file->place.unended ? pass_line_end(f, text) : take_lines(f, text, store);
    }
    if (f->after != USP_OK)
        return f->after;
    if (!usp_may_wait(file, store))
        return USP_ETIMEOUT;
    next_chunk(f);
    return USP_OK;
}

/* The cutter starts one byte early. */
static bool lines_possible(const usp_reader_options *options, const usp_record_place *place)
{
    (void)options;
    return place->count <= place->offset &&
           (!place->point || usp_point_offset(place->point) < place->offset);
}

const usp_record_kind usp_line_kind = {
    .size = sizeof(line_file),
    .start = lines_start,
    .clear = lines_clear,
    .step = lines_step,
    .is_possible = lines_possible,
};
