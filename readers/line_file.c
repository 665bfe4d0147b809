#include "readers/line_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "readers/cutter.h"
#include "src/core/error.h"
#include "src/core/file.h"

enum { SAMPLE_SIZE = 4 << 10 };

/* The place of the next line. */
typedef struct line_place {
    uint64_t offset; /* in decoded bytes */
    uint64_t lines;  /* before it, counting header lines */
    usp_point *point;
} line_place;

struct usp_line_file {
    const usp_line_rules *rules;
    usp_cutter *cutter;
    int fd; /* the cutter's */
    int64_t size;
    line_place place;
    usp_chunk chunk;
    size_t left;       /* bytes at the chunk's end that have not been taken */
    usp_status status; /* what comes after the chunk */
    usp_error error;
    char name[];
};

/* Closes `fd` if it fails. */
static usp_status open_at(const char *name, int fd, int64_t size, const usp_line_rules *rules,
                          const line_place *place, usp_line_file **out, usp_error *err)
{
    size_t name_size = strlen(name) + 1;
    usp_line_file *file = calloc(1, sizeof *file + name_size);
    if (!file) {
        close(fd);
        return usp_no_memory(err);
    }
    memcpy(file->name, name, name_size);
    file->rules = rules;
    file->fd = fd;
    file->size = size;
    file->place = *place;
    usp_point_ref(place->point);

    usp_cut_rules cut = { .split = USP_SPLIT_LINE,
                          .delimiter = '\n',
                          .max_record = rules->max_record,
                          .block_size = USP_BLOCK_SIZE };
    usp_source_spec spec = {
        .name = name, .fd = fd, .size = size, .encoding = rules->encoding, .cancel = rules->cancel
    };
    usp_cursor cursor = { .offset = place->offset };
    if (place->lines < rules->header_lines)
        cursor.header_left = rules->header_lines - place->lines;
    usp_status st = usp_cutter_open(&cut, &spec, &cursor, place->point, &file->cutter, err);
    if (st != USP_OK) {
        usp_line_file_free(file);
        return st;
    }
    *out = file;
    return USP_OK;
}

usp_status usp_line_file_open(const char *name, const usp_line_rules *rules, usp_line_file **out,
                              usp_error *err)
{
    int fd;
    int64_t size = 0;
    *out = NULL;
    usp_status st = usp_file_open(AT_FDCWD, name, &fd, &size, err);
    return st == USP_OK ? open_at(name, fd, size, rules, &(line_place){ 0 }, out, err) : st;
}

void usp_line_file_free(usp_line_file *file)
{
    if (!file)
        return;
    usp_cutter_free(file->cutter);
    usp_point_unref(file->place.point);
    usp_chunk_clear(&file->chunk);
    free(file);
}

bool usp_line_file_is_pipe(const usp_line_file *file)
{
    return file->size == USP_SIZE_OF_PIPE;
}

static void next_chunk(usp_line_file *file)
{
    /* The point from before a chunk is cut serves every line in it. */
    usp_point_unref(file->place.point);
    file->place.point = usp_point_ref(usp_cutter_point(file->cutter));

    const usp_chunk *chunk = &file->chunk;
    file->status = usp_cutter_next(file->cutter, USP_CUT_AVAILABLE, &file->chunk, &file->error);
    file->left = chunk->size;
    file->place.lines += chunk->lines_before;
    file->place.offset = chunk->size ? chunk->offset : usp_cutter_cursor(file->cutter)->offset;
    if (file->place.offset == 0) {
        file->place.offset = usp_bom_size(chunk->data, chunk->size);
        file->left -= file->place.offset;
    }
}

/* Notes the sizes of the chunk's next lines, and sets *span to the bytes that they cover. */
static usp_status measure_lines(usp_line_file *file, const char *text, size_t most,
                                usp_line_store *store, size_t *span)
{
    for (*span = 0; *span < file->left && usp_line_store_count(store) < most;) {
        const char *line = text + *span, *end = memchr(line, '\n', file->left - *span);
        size_t size = end ? (size_t)(end - line) : file->left - *span;
        size_t stored = end ? size + 1 : size;
        if (!end && file->chunk.tail == USP_TAIL_BROKEN) {
            file->left = *span;
            break;
        }
        if (end && size && end[-1] == '\r')
            size--;
        if (size > file->rules->max_record)
            return USP_ERECORD;
        if (!usp_buffer_reserve(&store->values, sizeof(usp_string)))
            return USP_ENOMEM;
        ((usp_string *)store->values.data)[usp_line_store_count(store)].size = size;
        store->values.size += sizeof(usp_string);
        *span += stored;
    }
    return USP_OK;
}

static usp_status take_from_chunk(usp_line_file *file, size_t most, usp_line_store *store)
{
    const char *text = (const char *)file->chunk.data + file->chunk.size - file->left;
    size_t before = usp_line_store_count(store), span;
    usp_status st = measure_lines(file, text, most, store, &span);
    if (!usp_buffer_append(&store->text, text, span)) {
        store->values.size = before * sizeof(usp_string);
        return USP_ENOMEM;
    }
    if (before == 0)
        store->first_line = (int64_t)file->place.lines + 1;
    file->left -= span;
    file->place.offset += span;
    file->place.lines += usp_line_store_count(store) - before;
    return st;
}

usp_status usp_line_file_take(usp_line_file *file, size_t most, usp_line_store *store,
                              usp_error *err)
{
    store->text.size = 0;
    bool named = usp_buffer_append(&store->text, file->name, strlen(file->name) + 1);
    usp_status st = named ? USP_OK : USP_ENOMEM;
    while (st == USP_OK && usp_line_store_count(store) < most) {
        bool has_lines = usp_line_store_count(store) > 0;
        if (file->left)
            st = take_from_chunk(file, most, store);
        else if (file->status == USP_END)
            return USP_END;
        else if (has_lines && (file->status != USP_OK || usp_line_file_is_pipe(file)))
            break;
        else if (file->status == USP_OK)
            next_chunk(file);
        else if (file->status == USP_ENOMEM)
            st = USP_ENOMEM;
        else
            return usp_repeat(err, &file->error);
    }
    if (usp_line_store_count(store))
        return USP_OK;
    if (st == USP_ERECORD)
        return usp_fail(err, USP_ERECORD,
                        "%s:%" PRIu64 ": the line is longer than max_record (%" PRIu64 " bytes)",
                        file->name, file->place.lines + 1, file->rules->max_record);
    return usp_fail(err, USP_ENOMEM, "%s:%" PRIu64 ": out of memory", file->name,
                    file->place.lines + 1);
}

/* What a file is recognised by: the hashes of two samples of its stored bytes. */
typedef struct file_marks {
    uint64_t size;
    uint64_t position; /* where the second sample ends */
    uint64_t head, near;
} file_marks;

static usp_status hash_before(const char *name, int fd, uint64_t end, uint64_t *hash,
                              usp_error *err)
{
    uint8_t sample[SAMPLE_SIZE];
    size_t size = end < SAMPLE_SIZE ? (size_t)end : SAMPLE_SIZE;
    usp_status st = usp_file_read_at(name, fd, sample, size, end - size, err);
    *hash = st == USP_OK ? XXH3_64bits(size ? sample : NULL, size) : 0;
    return st;
}

static usp_status take_samples(const char *name, int fd, file_marks *marks, usp_error *err)
{
    uint64_t head_end = marks->size < SAMPLE_SIZE ? marks->size : SAMPLE_SIZE;
    usp_status st = hash_before(name, fd, head_end, &marks->head, err);
    return st == USP_OK ? hash_before(name, fd, marks->position, &marks->near, err) : st;
}

usp_status usp_line_file_save(const usp_line_file *file, usp_writer *out, usp_error *err)
{
    if (usp_line_file_is_pipe(file))
        return usp_fail(err, USP_EINVAL, "%s: cannot save a position in a pipe", file->name);
    usp_codec codec;
    usp_status st = usp_codec_sniff(file->name, file->fd, file->size, &codec, err);
    if (st != USP_OK)
        return st;

    /* Where decoded bytes are not the stored ones, the position is how far decoding has got. */
    bool as_stored = codec == USP_CODEC_PLAIN && !file->rules->encoding;
    file_marks marks = { .size = (uint64_t)file->size };
    marks.position = as_stored ? file->place.offset : usp_cutter_consumed(file->cutter);
    st = take_samples(file->name, file->fd, &marks, err);
    if (st != USP_OK)
        return st;

    usp_put_text(out, file->name);
    usp_put_u64(out, marks.size);
    usp_put_u64(out, marks.position);
    usp_put_u64(out, marks.head);
    usp_put_u64(out, marks.near);
    usp_put_u64(out, file->place.offset);
    usp_put_u64(out, file->place.lines);
    usp_point_write(file->place.point, out);
    return USP_OK;
}

static usp_status recognise(const char *name, int fd, int64_t size, const file_marks *saved,
                            usp_error *err)
{
    if (size == USP_SIZE_OF_PIPE)
        return usp_fail(err, USP_EMISMATCH, "%s: it is no longer a regular file", name);
    if ((uint64_t)size < saved->size)
        return usp_fail(err, USP_EMISMATCH,
                        "%s: the file has shrunk from %" PRIu64 " to %" PRId64
                        " bytes since the state was saved",
                        name, saved->size, size);
    file_marks now = *saved;
    usp_status st = take_samples(name, fd, &now, err);
    if (st == USP_OK && (now.head != saved->head || now.near != saved->near))
        return usp_fail(err, USP_EMISMATCH, "%s: the file has changed %s since the state was saved",
                        name, now.head != saved->head ? "at its start" : "before the position");
    return st;
}

static usp_status reopen(const char *name, const file_marks *marks, const usp_line_rules *rules,
                         const line_place *place, usp_line_file **out, usp_error *err)
{
    int fd;
    int64_t size = 0;
    usp_status st = usp_file_open(AT_FDCWD, name, &fd, &size, err);
    if (st != USP_OK)
        return st;
    st = recognise(name, fd, size, marks, err);
    if (st == USP_OK)
        return open_at(name, fd, (int64_t)marks->size, rules, place, out, err);
    close(fd);
    return st;
}

usp_status usp_line_file_restore(usp_parser *in, const char *name, const usp_line_rules *rules,
                                 usp_line_file **out, usp_error *err)
{
    *out = NULL;
    const char *saved_name = usp_get_text(in);
    file_marks marks = { .size = usp_get_at_most(in, INT64_MAX) };
    marks.position = usp_get_at_most(in, marks.size);
    marks.head = usp_get_u64(in);
    marks.near = usp_get_u64(in);
    line_place place = { .offset = usp_get_at_most(in, INT64_MAX / 2) };
    place.lines = usp_get_at_most(in, place.offset);
    usp_status st = usp_point_read(in, &place.point, err);
    if (st != USP_OK)
        return st;

    in->failed |= in->left || (place.point && usp_point_offset(place.point) >= place.offset);
    if (!in->failed)
        st = reopen(name ? name : saved_name, &marks, rules, &place, out, err);
    usp_point_unref(place.point);
    return st;
}
