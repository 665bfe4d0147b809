#include "readers/codecs/decoder.h"

#include <stdlib.h>

#include "readers/codecs/point.h"
#include "src/core/tfrecord.h"

enum { SKIPPABLE_HEADER = 8 };

static usp_status pass_skippable_frame(usp_input *in, usp_error *err)
{
    if (!usp_input_may_read(in))
        return USP_ETIMEOUT; /* now, since it could not stop halfway */
    const char *what = "a skippable frame";
    usp_status st = usp_input_need(in, SKIPPABLE_HEADER, what, err);
    if (st != USP_OK)
        return st;
    return usp_input_skip(in, SKIPPABLE_HEADER + (uint64_t)usp_input_u32(in, 4), what, err);
}

static usp_status refuse(const usp_input *in, const char *format, usp_error *err)
{
    return usp_input_fail(in, err, "%s is not supported: decompress it, or use gzip, lz4 or zstd",
                          format);
}

static usp_status stray_bytes(const usp_decoder *d, usp_error *err)
{
    return usp_input_fail(&d->input, err, "damaged %s data: stray bytes where a %s should start",
                          usp_codec_name(d->file_codec),
                          d->file_codec == USP_CODEC_GZIP ? "member" : "frame");
}

/* Tapes and archives pad a gzip file with zeros. They are fine only if nothing follows them. */
static usp_status pass_padding(usp_decoder *d, usp_error *err)
{
    usp_input *in = &d->input;
    usp_status st = usp_input_may_read(in) ? USP_OK : USP_ETIMEOUT;
    while (st == USP_OK) {
        if (usp_input_data(in)[0] != 0)
            return stray_bytes(d, err);
        usp_input_take(in, 1);
        st = usp_input_ready(in) ? USP_OK : usp_input_fill(in, 1, err);
    }
    return st;
}

static usp_status find_by_magic(usp_decoder *d, usp_error *err)
{
    usp_magic magic;
    usp_status st = usp_magic_read(&d->input, &magic, err);
    bool skipped = magic.skippable;
    while (st == USP_OK && magic.skippable) {
        st = pass_skippable_frame(&d->input, err);
        if (st == USP_OK)
            st = usp_magic_read(&d->input, &magic, err);
    }
    if (st == USP_OK && magic.unsupported)
        return refuse(&d->input, magic.unsupported, err);
    d->file_codec = skipped && magic.codec != USP_CODEC_LZ4 ? USP_CODEC_ZSTD : magic.codec;
    return st;
}

/* Deflate with a window of at most 32 KiB, and a header that is a multiple of 31 (RFC 1950). */
static bool starts_like_zlib(const usp_input *in)
{
    if (usp_input_ready(in) < 2)
        return false;
    const uint8_t *head = usp_input_data(in);
    return (head[0] & 0x8F) == 8 && (head[0] << 8 | head[1]) % 31 == 0;
}

/* A frame's length can be any codec's magic, so the 32 bits that check it are asked first. */
static usp_status find_for_tfrecord(usp_decoder *d, bool growing, usp_error *err)
{
    usp_input *in = &d->input;
    usp_status st = usp_input_fill(in, USP_TFRECORD_HEADER, err);
    if (st == USP_END && growing)
        return USP_OK; /* too soon to tell, and too short for a record in any codec */
    if (st == USP_OK && usp_tfrecord_verify(usp_input_data(in), USP_TFRECORD_LENGTH))
        return USP_OK;
    if (st != USP_OK && st != USP_END)
        return st;
    st = find_by_magic(d, err);
    if (st == USP_OK && d->file_codec == USP_CODEC_PLAIN && starts_like_zlib(in))
        d->file_codec = USP_CODEC_ZLIB;
    return st;
}

static usp_status expect(usp_decoder *d, usp_codec codec, usp_error *err)
{
    usp_input *in = &d->input;
    usp_magic magic;
    usp_status st = usp_input_need(in, 4, "its first header", err); /* which is never shorter */
    if (st == USP_OK)
        st = usp_magic_read(in, &magic, err);
    if (st != USP_OK)
        return st;
    bool may_skip = codec == USP_CODEC_LZ4 || codec == USP_CODEC_ZSTD;
    if (codec == USP_CODEC_ZLIB ? !starts_like_zlib(in)
                                : magic.codec != codec && !(may_skip && magic.skippable))
        return usp_input_fail(in, err, "compression is %s, but the file does not start as such",
                              usp_codec_name(codec));
    d->file_codec = codec;
    return USP_OK;
}

usp_status usp_decoder_start(usp_decoder *d, const usp_source_spec *spec, usp_error *err)
{
    switch (spec->compression) {
    case USP_COMPRESSION_NONE:
        return USP_OK;
    case USP_COMPRESSION_GZIP:
        return expect(d, USP_CODEC_GZIP, err);
    case USP_COMPRESSION_LZ4:
        return expect(d, USP_CODEC_LZ4, err);
    case USP_COMPRESSION_ZSTD:
        return expect(d, USP_CODEC_ZSTD, err);
    case USP_COMPRESSION_ZLIB:
        return expect(d, USP_CODEC_ZLIB, err);
    default:
        return spec->tfrecord ? find_for_tfrecord(d, spec->growing, err) : find_by_magic(d, err);
    }
}

void usp_decoder_clear(usp_decoder *d)
{
    for (usp_codec codec = USP_CODEC_GZIP; codec <= USP_CODEC_ZLIB; codec++) {
        if (d->states[codec])
            usp_codec_ops_of(codec)->clear(d->states[codec]);
        free(d->states[codec]);
    }
    usp_point_unref(d->point);
    usp_buffer_clear(&d->input.buffer);
}

static usp_status enter_frame(usp_decoder *d, usp_codec codec, usp_error *err)
{
    if (!d->states[codec])
        d->states[codec] = calloc(1, usp_codec_ops_of(codec)->state_size);
    if (!d->states[codec])
        return usp_no_memory(err);
    d->frame_codec = codec;
    return USP_OK;
}

static usp_status between_frames(usp_decoder *d, usp_error *err)
{
    usp_input *in = &d->input;
    usp_magic magic;
    usp_status st = usp_input_fill(in, 1, err);
    if (st == USP_OK && d->file_codec == USP_CODEC_ZLIB)
        return enter_frame(d, USP_CODEC_ZLIB, err);
    if (st == USP_OK)
        st = usp_magic_read(in, &magic, err);
    if (st != USP_OK)
        return st;
    if (usp_codec_may_hold(d->file_codec, magic.codec))
        return enter_frame(d, magic.codec, err);
    if (magic.unsupported)
        return refuse(in, magic.unsupported, err);
    in->cut_short = magic.may_come;
    if (d->file_codec == USP_CODEC_GZIP)
        return pass_padding(d, err);
    return magic.skippable ? pass_skippable_frame(in, err) : stray_bytes(d, err);
}

usp_status usp_decoder_resume(usp_decoder *d, usp_point *point, usp_error *err)
{
    usp_input *in = &d->input;
    if (point->file_codec != d->file_codec)
        return usp_fail(err, USP_EMISMATCH, "%s: the file is %s, but the saved position is in %s",
                        in->name, usp_codec_name(d->file_codec), usp_codec_name(point->file_codec));
    if (point->stored_offset > (uint64_t)in->size)
        return usp_fail(err, USP_EMISMATCH, "%s: the file ends before the saved position",
                        in->name);

    usp_input_seek(in, point->stored_offset);
    d->offset = point->decoded_offset;
    d->point = usp_point_ref(point);
    if (point->frame_codec == USP_CODEC_PLAIN)
        return USP_OK;
    usp_status st = enter_frame(d, point->frame_codec, err);
    if (st != USP_OK)
        return st;
    usp_parser saved = { .at = point->saved.data, .left = point->saved.size };
    return usp_codec_ops_of(d->frame_codec)->resume(d->states[d->frame_codec], &saved, err);
}

static bool wants_point(const usp_decoder *d)
{
    uint64_t since = d->offset - usp_point_offset(d->point);
    if (!d->leaves_points || since < usp_codec_ops_of(d->file_codec)->point_spacing)
        return false;
    const usp_codec_ops *ops = usp_codec_ops_of(d->frame_codec);
    return d->frame_codec == USP_CODEC_PLAIN ||
           (ops->can_save && ops->can_save(d->states[d->frame_codec]));
}

static usp_status leave_point(usp_decoder *d, usp_error *err)
{
    usp_writer saved = { 0 };
    if (d->frame_codec != USP_CODEC_PLAIN)
        usp_codec_ops_of(d->frame_codec)->save(d->states[d->frame_codec], &saved);
    usp_point *point = saved.failed ? NULL : usp_point_new();
    if (!point) {
        usp_buffer_clear(&saved.buffer);
        return usp_no_memory(err);
    }
    point->file_codec = d->file_codec;
    point->frame_codec = d->frame_codec;
    point->decoded_offset = d->offset;
    point->stored_offset = d->input.offset;
    point->saved = saved.buffer;
    usp_point_unref(d->point);
    d->point = point;
    return USP_OK;
}

static usp_status step(usp_decoder *d, uint8_t *out, size_t capacity, size_t *size, usp_error *err)
{
    if (d->file_codec == USP_CODEC_PLAIN)
        return usp_input_read(&d->input, out, capacity, size, err);
    if (wants_point(d))
        return leave_point(d, err);
    if (d->frame_codec == USP_CODEC_PLAIN)
        return between_frames(d, err);

    const usp_codec_ops *ops = usp_codec_ops_of(d->frame_codec);
    usp_status st = ops->step(d->states[d->frame_codec], &d->input, out, capacity, size, err);
    if (st != USP_END)
        return st;
    d->frame_codec = USP_CODEC_PLAIN;
    return USP_OK;
}

usp_status usp_decoder_read(usp_decoder *d, uint8_t *out, size_t capacity, size_t *size,
                            usp_error *err)
{
    usp_status st = USP_OK;
    *size = 0;
    while (st == USP_OK && *size < capacity) {
        size_t made = 0;
        d->input.hurried = *size > 0;
        st = step(d, out + *size, capacity - *size, &made, err);
        *size += made;
        d->offset += made;
    }
    return st == USP_ETIMEOUT ? USP_OK : st;
}
