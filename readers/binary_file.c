/* Files of TFRecord frames, of fixed-length records, and of one record. */
#include <inttypes.h>

#include "readers/record_kind.h"
#include "readers/window.h"
#include "src/core/error.h"
#include "src/core/tfrecord.h"

typedef struct binary_file {
    usp_record_file file;
    usp_window window;
} binary_file;

static usp_status binary_start(usp_record_file *file, const usp_source_spec *spec, usp_error *err)
{
    usp_window *window = &((binary_file *)file)->window;
    usp_status st = usp_window_open(window, spec, file->place.point, file->place.offset, err);
    file->source = window->source;
    return st;
}

static void binary_clear(usp_record_file *file)
{
    usp_window_clear(&((binary_file *)file)->window);
}

static usp_status need(binary_file *f, const usp_record_store *store, size_t size)
{
    if (usp_window_ready(&f->window) >= size)
        return USP_OK;
    if (!usp_may_wait(&f->file, store))
        return USP_ETIMEOUT;
    return usp_window_fill(&f->window, size, &f->file.error);
}

/* Copies a record that is ready, and puts the place `advance` bytes into the window. */
static usp_status add(binary_file *f, usp_record_store *store, const uint8_t *data, size_t size,
                      size_t advance)
{
    if (usp_record_store_count(store) == 0)
        store->first_place = usp_next_place(&f->file);
    if (!usp_buffer_reserve(&store->bytes, size + 1) || !usp_record_store_note(store, size))
        return USP_ENOMEM;
    memcpy(store->bytes.data + store->bytes.size, data, size);
    store->bytes.size += size;
    store->bytes.data[store->bytes.size++] = '\0';
    usp_window_take(&f->window, advance);
    f->file.place.offset = f->window.offset;
    f->file.place.count++;
    return USP_OK;
}

/* Runs a step that takes one record until the store is full. */
static inline usp_status take_each(usp_record_file *file, usp_record_store *store,
                                   usp_status (*take_one)(binary_file *, usp_record_store *))
{
    binary_file *f = (binary_file *)file;
    usp_status st = USP_OK;
    while (st == USP_OK && usp_record_store_has_room(store))
        st = take_one(f, store);
    file->place.offset = f->window.offset;
    usp_set_point(file, usp_window_point(&f->window));
    return st;
}

static usp_status hold_back(usp_record_file *file)
{
    file->held_back = true;
    return USP_END;
}

static usp_status cut_frame(usp_record_file *file, const char *part)
{
    if (file->holds_back)
        return hold_back(file);
    return usp_record_file_fail(file, USP_EDATA, "the file is cut short inside a TFRecord %s",
                                part);
}

static usp_status take_frame(binary_file *f, usp_record_store *store)
{
    usp_record_file *file = &f->file;
    usp_status st = need(f, store, USP_TFRECORD_HEADER);
    if (st != USP_OK)
        return st == USP_END && usp_window_ready(&f->window) ? cut_frame(file, "header") : st;
    if (!usp_tfrecord_verify(usp_window_data(&f->window), USP_TFRECORD_LENGTH))
        return usp_record_file_fail(file, USP_EDATA, "%s: the length's checksum is wrong",
                                    file->place.offset ? "damaged TFRecord frame"
                                                       : "damaged, or not a TFRecord file");
    uint64_t size;
    memcpy(&size, usp_window_data(&f->window), sizeof size);
    if (size > (uint64_t)file->rules->options.max_record)
        return usp_record_file_fail(file, USP_ERECORD,
                                    "the record's %" PRIu64 " bytes are over max_record (%" PRId64
                                    " bytes)",
                                    size, file->rules->options.max_record);

    st = need(f, store, size + USP_TFRECORD_OVERHEAD);
    if (st != USP_OK)
        return st == USP_END ? cut_frame(file, "frame") : st;
    const uint8_t *payload = usp_window_data(&f->window) + USP_TFRECORD_HEADER;
    if (!usp_tfrecord_verify(payload, size))
        return usp_record_file_fail(file, USP_EDATA,
                                    "damaged TFRecord frame: the payload's checksum is wrong");
    return add(f, store, payload, size, size + USP_TFRECORD_OVERHEAD);
}

static usp_status tfrecord_step(usp_record_file *file, usp_record_store *store)
{
    return take_each(file, store, take_frame);
}

static bool tfrecord_possible(const usp_reader_options *options, const usp_record_place *place)
{
    (void)options;
    return !place->unended && place->count <= place->offset / USP_TFRECORD_OVERHEAD;
}

static uint64_t start_of(const usp_reader_options *options, uint64_t index)
{
    return (uint64_t)options->header_bytes + index * (uint64_t)options->hop_bytes;
}

static bool looks_compressed(const usp_record_file *file)
{
    usp_codec codec;
    return file->rules->options.compression == USP_COMPRESSION_NONE &&
           !usp_record_file_is_pipe(file) &&
           usp_codec_sniff(file->name, file->fd, file->size, &codec, NULL) == USP_OK &&
           codec != USP_CODEC_PLAIN;
}

/* The file is sound if each byte between header and footer lay in a record or in the gap after. */
static usp_status end_fixed(binary_file *f)
{
    usp_record_file *file = &f->file;
    const usp_reader_options *options = &file->rules->options;
    uint64_t size = f->window.offset + usp_window_ready(&f->window);
    uint64_t footer = (uint64_t)options->footer_bytes;
    uint64_t start = start_of(options, file->place.count), covered = start;
    if (file->place.count && options->hop_bytes < options->record_bytes)
        covered += (uint64_t)(options->record_bytes - options->hop_bytes);

    bool framed = size >= (uint64_t)options->header_bytes + footer;
    if (framed && size - footer <= covered)
        return USP_END;
    if (file->holds_back)
        return hold_back(file);
    if (!framed)
        return usp_fail(&file->error, USP_EDATA,
                        "%s: the file is cut short: it has %" PRIu64
                        " bytes, and its header and footer take %" PRIu64,
                        file->name, size, (uint64_t)options->header_bytes + footer);
    return usp_record_file_fail(
        file, USP_EDATA, "the last record is cut short: it has %" PRIu64 " of %" PRId64 " bytes%s",
        size - footer - start, options->record_bytes,
        looks_compressed(file) ? "; the file starts like a compressed one, but compression is none"
                               : "");
}

/* The end of a compressed file shows only when it comes, so a footer's worth must be ready too. */
static usp_status take_fixed(binary_file *f, usp_record_store *store)
{
    usp_record_file *file = &f->file;
    const usp_reader_options *options = &file->rules->options;
    size_t size = (size_t)options->record_bytes, hop = (size_t)options->hop_bytes;
    uint64_t start = start_of(options, file->place.count);
    if (start - f->window.offset > usp_window_ready(&f->window) && !usp_may_wait(file, store))
        return USP_ETIMEOUT;
    usp_status st = usp_window_skip_to(&f->window, start, &file->error);
    if (st == USP_OK)
        st = need(f, store, size + (size_t)options->footer_bytes);
    if (st != USP_OK)
        return st == USP_END ? end_fixed(f) : st;
    return add(f, store, usp_window_data(&f->window), size, hop < size ? hop : size);
}

static usp_status fixed_step(usp_record_file *file, usp_record_store *store)
{
    return take_each(file, store, take_fixed);
}

/* The place lies after the last record's start, and not beyond the next one's. */
static bool fixed_possible(const usp_reader_options *options, const usp_record_place *place)
{
    if (place->unended || place->count > place->offset / (uint64_t)options->hop_bytes + 1)
        return false;
    return place->offset <= start_of(options, place->count) &&
           (!place->count || place->offset > start_of(options, place->count - 1));
}

static usp_status whole_step(usp_record_file *file, usp_record_store *store)
{
    usp_window *window = &((binary_file *)file)->window;
    if (file->place.count) {
        usp_status st = usp_window_fill(window, 1, &file->error);
        if (st != USP_OK)
            return st;
        return usp_record_file_fail(file, USP_EMISMATCH, "the file has grown since it was read");
    }

    int64_t most = file->rules->options.max_record;
    bool too_long = usp_is_as_stored(file) && file->size > most;
    usp_status st = too_long ? USP_OK : usp_window_fill(window, (size_t)most + 1, &file->error);
    if (st == USP_OK)
        return usp_record_file_fail(file, USP_ERECORD,
                                    "the file is longer than max_record (%" PRId64 " bytes)", most);
    if (st != USP_END || usp_source_cut_short(file->source))
        return st;

    /* The store gets the window's memory, so a large file is not held twice. */
    size_t size = usp_window_ready(window);
    if (!usp_record_store_note(store, size))
        return USP_ENOMEM;
    usp_buffer_clear(&store->bytes);
    store->bytes = window->buffer;
    window->buffer = (usp_buffer){ 0 };
    file->place.offset = window->offset = size;
    file->place.count = 1;
    file->place.unended = true;
    usp_set_point(file, usp_window_point(window));
    return USP_END;
}

static bool whole_possible(const usp_reader_options *options, const usp_record_place *place)
{
    (void)options;
    return place->count == place->unended && (place->count || !place->offset);
}

#define BINARY .size = sizeof(binary_file), .start = binary_start, .clear = binary_clear

const usp_record_kind usp_tfrecord_kind = { BINARY, .step = tfrecord_step,
                                            .is_possible = tfrecord_possible };
const usp_record_kind usp_fixed_kind = { BINARY, .step = fixed_step,
                                         .is_possible = fixed_possible };
const usp_record_kind usp_whole_kind = { BINARY, .step = whole_step,
                                         .is_possible = whole_possible };
