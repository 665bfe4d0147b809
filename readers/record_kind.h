/* The inside of a usp_record_file, and what each kind of reader adds to it. */
#ifndef USP_READERS_RECORD_KIND_H
#define USP_READERS_RECORD_KIND_H

#include "readers/codecs/source.h"
#include "readers/record_file.h"
#include "readers/record_store.h"

/* Where the next record is to be looked for. */
typedef struct usp_record_place {
    uint64_t offset; /* in decoded bytes */
    uint64_t count;  /* of records before it, and of header lines */
    bool unended;    /* only the end of the file ended the last one */
    usp_point *point;
} usp_record_place;

/* Each kind's own struct starts with this. */
struct usp_record_file {
    const usp_record_rules *rules;
    const char *name;
    const usp_source *source; /* the kind owns it */
    int fd;                   /* the source's */
    int64_t size;
    bool holds_back, held_back;
    usp_record_place place;
    usp_status status; /* once it is not USP_OK, every take returns it */
    usp_error error;
};

typedef struct usp_record_kind {
    size_t size; /* of its struct, which starts as zeros */

    /* Opens the source at the file's place. `clear` is called even if this fails. */
    usp_status (*start)(usp_record_file *file, const usp_source_spec *spec, usp_error *err);
    void (*clear)(usp_record_file *file);

    /* Reads, or adds records while the store has room, and keeps the place up to date. With records
     * in the store it gives USP_ETIMEOUT rather than wait on a pipe. Any other status but USP_OK is
     * final, and but for USP_END and USP_ENOMEM is explained in the file's `error`. */
    usp_status (*step)(usp_record_file *file, usp_record_store *store);

    /* Whether a place that was read from a saved state makes sense. */
    bool (*is_possible)(const usp_reader_options *options, const usp_record_place *place);
} usp_record_kind;

extern const usp_record_kind usp_line_kind, usp_tfrecord_kind, usp_fixed_kind, usp_whole_kind;

/* For a caller that keeps the place and recognises the file itself. Closes `fd` if it fails. */
usp_status usp_record_file_open_at(const char *name, int fd, int64_t size,
                                   const usp_record_rules *rules, const usp_record_place *place,
                                   usp_record_file **out, usp_error *err);

/* Sets the file's `error` to the next record's key and the cause. */
__attribute__((format(printf, 3, 4))) usp_status
usp_record_file_fail(usp_record_file *file, usp_status status, const char *format, ...);

/* As usp_record_list_place() will give it. */
static inline int64_t usp_next_place(const usp_record_file *file)
{
    switch (file->rules->options.kind) {
    case USP_READER_LINES:
        return (int64_t)file->place.count + 1;
    case USP_READER_TFRECORD:
        return (int64_t)file->place.offset;
    case USP_READER_FIXED:
        return (int64_t)file->place.count;
    default:
        return -1;
    }
}

static inline bool usp_has_taken_any(const usp_record_file *file)
{
    return file->place.count > (uint64_t)file->rules->options.skip_header_lines;
}

/* Whether the decoded bytes are the stored ones. */
static inline bool usp_is_as_stored(const usp_record_file *file)
{
    return usp_source_codec(file->source) == USP_CODEC_PLAIN && !file->rules->options.encoding;
}

static inline bool usp_may_wait(const usp_record_file *file, const usp_record_store *store)
{
    return file->size != USP_SIZE_OF_PIPE || usp_record_store_count(store) == 0;
}

static inline void usp_set_point(usp_record_file *file, usp_point *point)
{
    usp_point_ref(point);
    usp_point_unref(file->place.point);
    file->place.point = point;
}

#endif
