#include "readers/codecs/source.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "readers/codecs/decoder.h"
#include "readers/codecs/point.h"
#include "readers/codecs/recoder.h"
#include "src/core/file.h"

enum { SKIP_STEP = 64 << 10 };

struct usp_source {
    usp_decoder decoder;
    usp_recoder *recoder; /* NULL for no conversion */
    bool growing;
    usp_status status; /* once it is not USP_OK, every read returns it */
    usp_error error;
    char name[];
};

usp_status usp_codec_sniff(const char *name, int fd, int64_t size, usp_codec *out, usp_error *err)
{
    usp_decoder decoder = { .input = { .name = name, .fd = fd, .size = size } };
    usp_status st = usp_decoder_start(&decoder, &(usp_source_spec){ 0 }, err);
    *out = decoder.file_codec;
    usp_decoder_clear(&decoder);
    return st;
}

static usp_status ends_too_soon(const usp_source *source, usp_error *err)
{
    return usp_fail(err, USP_EMISMATCH, "%s: the file ends before the saved position",
                    source->name);
}

static usp_status decode_and_drop(usp_source *source, uint64_t count, usp_error *err)
{
    if (count == 0)
        return USP_OK;
    uint8_t *scratch = malloc(SKIP_STEP);
    usp_status st = scratch ? USP_OK : usp_no_memory(err);
    while (st == USP_OK && count) {
        size_t size = 0;
        if (usp_cancel_is_set(source->decoder.input.cancel))
            st = usp_fail(err, USP_ECANCELLED, "%s: reading was cancelled", source->name);
        else
            st =
                usp_source_read(source, scratch, count < SKIP_STEP ? count : SKIP_STEP, &size, err);
        count -= size;
    }
    free(scratch);
    return st == USP_END ? ends_too_soon(source, err) : st;
}

static usp_status move_to(usp_source *source, usp_point *point, uint64_t offset, usp_error *err)
{
    usp_decoder *decoder = &source->decoder;
    bool can_jump = !source->recoder && !usp_input_is_pipe(&decoder->input);
    decoder->leaves_points = can_jump;
    if (point) {
        if (!can_jump || usp_point_offset(point) > offset)
            return usp_fail(err, USP_EINVAL, "%s: the access point does not fit the position",
                            source->name);
        usp_status st = usp_decoder_resume(decoder, point, err);
        if (st != USP_OK)
            return st;
    } else if (offset && can_jump && decoder->file_codec == USP_CODEC_PLAIN) {
        if (offset > (uint64_t)decoder->input.size)
            return ends_too_soon(source, err);
        usp_input_seek(&decoder->input, offset);
        decoder->offset = offset;
    }
    return decode_and_drop(source, offset - decoder->offset, err);
}

usp_status usp_source_open_at(const usp_source_spec *spec, usp_point *point, uint64_t offset,
                              usp_source **out, usp_error *err)
{
    size_t name_size = strlen(spec->name) + 1;
    usp_source *source = calloc(1, sizeof *source + name_size);
    *out = NULL;
    if (!source) {
        close(spec->fd);
        return usp_no_memory(err);
    }
    memcpy(source->name, spec->name, name_size);
    source->growing = spec->growing;
    source->decoder.input = (usp_input){
        .name = source->name, .fd = spec->fd, .size = spec->size, .cancel = spec->cancel
    };

    usp_status st = USP_OK;
    if (spec->encoding)
        st = usp_recoder_new(spec->encoding, &source->recoder, err);
    if (st == USP_OK)
        st = usp_decoder_start(&source->decoder, spec, err);
    if (st == USP_OK) {
        st = move_to(source, point, offset, err);
    } else if (usp_source_cut_short(source) && offset == 0) {
        source->status = USP_END;
        st = USP_OK;
    }
    if (st != USP_OK) {
        usp_source_free(source);
        return st;
    }
    *out = source;
    return USP_OK;
}

usp_status usp_source_open(const char *path, const char *encoding, usp_source **out, usp_error *err)
{
    usp_source_spec spec = { .name = path, .encoding = encoding };
    *out = NULL;
    usp_status st = usp_file_open(AT_FDCWD, path, &spec.fd, &spec.size, err);
    return st == USP_OK ? usp_source_open_at(&spec, NULL, 0, out, err) : st;
}

void usp_source_free(usp_source *source)
{
    if (!source)
        return;
    close(source->decoder.input.fd);
    usp_recoder_free(source->recoder);
    usp_decoder_clear(&source->decoder);
    free(source);
}

usp_status usp_source_read(usp_source *source, void *buffer, size_t capacity, size_t *size,
                           usp_error *err)
{
    *size = 0;
    if (capacity == 0)
        return usp_fail(err, USP_EINVAL, "%s: cannot read into an empty buffer", source->name);
    if (source->status == USP_OK && source->recoder)
        source->status = usp_recoder_read(source->recoder, &source->decoder, buffer, capacity, size,
                                          &source->error);
    else if (source->status == USP_OK)
        source->status = usp_decoder_read(&source->decoder, buffer, capacity, size, &source->error);

    if (*size)
        return USP_OK;
    if (source->status == USP_END || usp_source_cut_short(source))
        return usp_fail(err, USP_END, "the file has ended");
    return usp_repeat(err, &source->error);
}

usp_codec usp_source_codec(const usp_source *source)
{
    return source->decoder.file_codec;
}

usp_point *usp_source_point(const usp_source *source)
{
    return source->decoder.point;
}

usp_point *usp_source_end_point(const usp_source *source, uint64_t offset)
{
    const usp_decoder *decoder = &source->decoder;
    /* A legacy lz4 frame ends with the file, and goes on if that grows. */
    if (source->status != USP_END || !decoder->leaves_points || decoder->offset != offset ||
        decoder->file_codec == USP_CODEC_PLAIN ||
        (source->growing && decoder->file_codec == USP_CODEC_LZ4))
        return NULL;
    usp_point *point = usp_point_new();
    if (point) {
        point->file_codec = decoder->file_codec;
        point->decoded_offset = offset;
        point->stored_offset = decoder->input.offset;
    }
    return point;
}

bool usp_source_cut_short(const usp_source *source)
{
    return source->growing && source->decoder.input.cut_short;
}

uint64_t usp_source_jump(usp_source *source, uint64_t count)
{
    usp_decoder *decoder = &source->decoder;
    usp_input *in = &decoder->input;
    if (source->recoder || usp_input_is_pipe(in) || decoder->file_codec != USP_CODEC_PLAIN ||
        source->status != USP_OK)
        return 0;
    if (count > (uint64_t)in->size - in->offset)
        count = (uint64_t)in->size - in->offset;
    usp_input_seek(in, in->offset + count);
    decoder->offset += count;
    return count;
}

uint64_t usp_source_consumed(const usp_source *source)
{
    return source->decoder.input.offset;
}
