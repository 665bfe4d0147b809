/* What all kinds of file share: opening, the end of a take, and the saved position. */
#include "readers/record_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "readers/record_kind.h"
#include "src/core/error.h"
#include "src/core/file.h"

enum { SAMPLE_SIZE = 4 << 10 };

static const usp_record_kind *kind_of(const usp_record_rules *rules)
{
    static const usp_record_kind *const kinds[] = {
        [USP_READER_LINES] = &usp_line_kind,
        [USP_READER_TFRECORD] = &usp_tfrecord_kind,
        [USP_READER_FIXED] = &usp_fixed_kind,
        [USP_READER_FILE] = &usp_whole_kind,
    };
    return kinds[rules->options.kind];
}

usp_status usp_record_file_open_at(const char *name, int fd, int64_t size,
                                   const usp_record_rules *rules, const usp_record_place *place,
                                   usp_record_file **out, usp_error *err)
{
    const usp_record_kind *kind = kind_of(rules);
    if (!kind->is_possible(&rules->options, place)) {
        close(fd);
        return usp_fail(err, USP_EDATA,
                        "%s: the saved state is damaged: %" PRIu64
                        " records cannot end at byte %" PRIu64,
                        name, place->count, place->offset);
    }
    size_t name_size = strlen(name) + 1;
    usp_record_file *file = calloc(1, kind->size + name_size);
    if (!file) {
        close(fd);
        return usp_no_memory(err);
    }
    file->name = memcpy((char *)file + kind->size, name, name_size);
    file->rules = rules;
    file->fd = fd;
    file->size = size;
    file->holds_back = rules->holds_back && size != USP_SIZE_OF_PIPE;
    file->place = *place;
    usp_point_ref(place->point);

    usp_source_spec spec = { .name = name,
                             .fd = fd,
                             .size = size,
                             .encoding = rules->options.encoding,
                             .cancel = rules->cancel,
                             .compression = rules->options.compression,
                             .tfrecord = rules->options.kind == USP_READER_TFRECORD,
                             .growing = file->holds_back };
    usp_status st = kind->start(file, &spec, err);
    if (st != USP_OK) {
        usp_record_file_free(file);
        return st;
    }
    *out = file;
    return USP_OK;
}

usp_status usp_record_file_open(const char *name, const usp_record_rules *rules,
                                usp_record_file **out, usp_error *err)
{
    int fd;
    int64_t size = 0;
    *out = NULL;
    usp_status st = usp_file_open(AT_FDCWD, name, &fd, &size, err);
    return st == USP_OK
               ? usp_record_file_open_at(name, fd, size, rules, &(usp_record_place){ 0 }, out, err)
               : st;
}

void usp_record_file_free(usp_record_file *file)
{
    if (!file)
        return;
    kind_of(file->rules)->clear(file);
    usp_point_unref(file->place.point);
    free(file);
}

bool usp_record_file_is_pipe(const usp_record_file *file)
{
    return file->size == USP_SIZE_OF_PIPE;
}

int usp_record_file_descriptor(const usp_record_file *file)
{
    return file->fd;
}

int64_t usp_record_file_size(const usp_record_file *file)
{
    return file->size;
}

bool usp_record_file_held_back(const usp_record_file *file)
{
    return file->held_back || usp_source_cut_short(file->source);
}

usp_status usp_record_file_fail(usp_record_file *file, usp_status status, const char *format, ...)
{
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    int64_t place = usp_next_place(file);
    if (place < 0)
        return usp_fail(&file->error, status, "%s: %s", file->name, cause);
    return usp_fail(&file->error, status, "%s:%" PRId64 ": %s", file->name, place, cause);
}

usp_status usp_record_file_take(usp_record_file *file, size_t most, usp_record_list *out,
                                usp_error *err)
{
    usp_record_store *store = usp_record_list_begin(out);
    usp_status st = file->status;
    if (!store || !usp_buffer_append(&store->name, file->name, strlen(file->name) + 1)) {
        st = USP_ENOMEM;
    } else {
        store->kind = file->rules->options.kind;
        store->most = most;
        store->most_bytes = file->rules->take_bytes ? file->rules->take_bytes : SIZE_MAX;
        while (st == USP_OK && usp_record_store_has_room(store))
            st = kind_of(file->rules)->step(file, store);
        usp_record_list_publish(out);
    }
    if (st == USP_ENOMEM)
        usp_record_file_fail(file, USP_ENOMEM, "out of memory");
    file->status = st == USP_ETIMEOUT ? USP_OK : st;
    if (st == USP_END)
        return USP_END;
    return out->count ? USP_OK : usp_repeat(err, &file->error);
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

usp_status usp_record_file_save(const usp_record_file *file, usp_writer *out, usp_error *err)
{
    if (usp_record_file_is_pipe(file))
        return usp_fail(err, USP_EINVAL, "%s: cannot save a position in a pipe", file->name);

    /* Before its first record a growing file may be too short to show its codec or the end of its
     * header, so it is read again from its start. */
    usp_record_place place = file->place;
    if (file->holds_back && !usp_has_taken_any(file))
        place = (usp_record_place){ 0 };

    /* Where decoded bytes are not the stored ones, the position is how far decoding has got. */
    file_marks marks = { .size = (uint64_t)file->size };
    marks.position = usp_is_as_stored(file) ? place.offset : usp_source_consumed(file->source);
    usp_status st = take_samples(file->name, file->fd, &marks, err);
    if (st != USP_OK)
        return st;

    usp_put_text(out, file->name);
    usp_put_u64(out, marks.size);
    usp_put_u64(out, marks.position);
    usp_put_u64(out, marks.head);
    usp_put_u64(out, marks.near);
    usp_put_u64(out, place.offset);
    usp_put_u64(out, place.count);
    usp_put_u8(out, place.unended);
    usp_point_write(place.point, out);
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

static usp_status reopen(const char *name, const file_marks *marks, const usp_record_rules *rules,
                         const usp_record_place *place, usp_record_file **out, usp_error *err)
{
    int fd;
    int64_t size = 0;
    usp_status st = usp_file_open(AT_FDCWD, name, &fd, &size, err);
    if (st != USP_OK)
        return st;
    st = recognise(name, fd, size, marks, err);
    if (st == USP_OK)
        return usp_record_file_open_at(name, fd, rules->reads_growth ? size : (int64_t)marks->size,
                                       rules, place, out, err);
    close(fd);
    return st;
}

usp_status usp_record_file_restore(usp_parser *in, const char *name, const usp_record_rules *rules,
                                   usp_record_file **out, usp_error *err)
{
    *out = NULL;
    const char *saved_name = usp_get_text(in);
    file_marks marks = { .size = usp_get_at_most(in, INT64_MAX) };
    marks.position = usp_get_at_most(in, marks.size);
    marks.head = usp_get_u64(in);
    marks.near = usp_get_u64(in);
    usp_record_place place = { .offset = usp_get_at_most(in, INT64_MAX / 2) };
    place.count = usp_get_at_most(in, INT64_MAX / 2);
    uint8_t unended = usp_get_u8(in);
    place.unended = unended;
    usp_status st = usp_point_read(in, &place.point, err);
    if (st != USP_OK)
        return st;

    in->failed |= in->left || unended > 1 || usp_point_offset(place.point) > place.offset ||
                  !kind_of(rules)->is_possible(&rules->options, &place);
    if (!in->failed)
        st = reopen(name ? name : saved_name, &marks, rules, &place, out, err);
    usp_point_unref(place.point);
    return st;
}
