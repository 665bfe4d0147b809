#include "readers/codecs/point.h"

#include <stdlib.h>

#include "readers/codecs/codec.h"

usp_point *usp_point_new(void)
{
    usp_point *point = calloc(1, sizeof *point);
    if (point)
        atomic_init(&point->references, 1);
    return point;
}

usp_point *usp_point_ref(usp_point *point)
{
    if (point)
        atomic_fetch_add(&point->references, 1);
    return point;
}

void usp_point_unref(usp_point *point)
{
    if (!point || atomic_fetch_sub(&point->references, 1) > 1)
        return;
    usp_buffer_clear(&point->saved);
    free(point);
}

uint64_t usp_point_offset(const usp_point *point)
{
    return point ? point->decoded_offset : 0;
}

void usp_point_write(const usp_point *point, usp_writer *out)
{
    usp_put_u8(out, (uint8_t)(point ? point->file_codec : USP_CODEC_PLAIN));
    if (!point)
        return;
    usp_put_u8(out, (uint8_t)point->frame_codec);
    usp_put_u64(out, point->decoded_offset);
    usp_put_u64(out, point->stored_offset);
    usp_put_raw(out, point->saved.data, point->saved.size);
}

usp_status usp_point_read(usp_parser *in, usp_point **out, usp_error *err)
{
    *out = NULL;
    uint8_t file_codec = usp_get_u8(in);
    if (file_codec == USP_CODEC_PLAIN)
        return USP_OK;
    uint8_t frame_codec = usp_get_u8(in);
    uint64_t decoded_offset = usp_get_at_most(in, INT64_MAX);
    uint64_t stored_offset = usp_get_at_most(in, INT64_MAX);
    in->failed |= file_codec >= USP_CODEC_COUNT || frame_codec >= USP_CODEC_COUNT;

    const uint8_t *saved = in->at;
    if (!in->failed && frame_codec != USP_CODEC_PLAIN) {
        const usp_codec_ops *ops = usp_codec_ops_of(frame_codec);
        if (ops->check && usp_codec_may_hold(file_codec, frame_codec))
            ops->check(in);
        else
            in->failed = true;
    }
    if (in->failed)
        return USP_OK;

    usp_point *point = usp_point_new();
    if (!point || !usp_buffer_append(&point->saved, saved, (size_t)(in->at - saved))) {
        free(point);
        return usp_no_memory(err);
    }
    point->file_codec = file_codec;
    point->frame_codec = frame_codec;
    point->decoded_offset = decoded_offset;
    point->stored_offset = stored_offset;
    *out = point;
    return USP_OK;
}

static usp_point **points_of(const usp_point_trail *trail, size_t *count)
{
    *count = trail->points.size / sizeof(usp_point *);
    return (usp_point **)trail->points.data;
}

bool usp_point_trail_add(usp_point_trail *trail, usp_point *point)
{
    size_t count;
    usp_point **points = points_of(trail, &count);
    if (count && points[count - 1] == point)
        return true;
    if (!usp_buffer_append(&trail->points, &point, sizeof(usp_point *)))
        return false;
    usp_point_ref(point);
    return true;
}

void usp_point_trail_advance(usp_point_trail *trail, uint64_t offset)
{
    size_t count, old = 0;
    usp_point **points = points_of(trail, &count);
    while (old + 1 < count && usp_point_offset(points[old + 1]) <= offset)
        usp_point_unref(points[old++]);
    trail->points.size -= old * sizeof(usp_point *);
    if (old)
        memmove(points, points + old, trail->points.size);
}

usp_point *usp_point_trail_first(const usp_point_trail *trail)
{
    size_t count;
    return points_of(trail, &count)[0];
}

void usp_point_trail_clear(usp_point_trail *trail)
{
    size_t count;
    usp_point **points = points_of(trail, &count);
    for (size_t i = 0; i < count; i++)
        usp_point_unref(points[i]);
    usp_buffer_clear(&trail->points);
}
