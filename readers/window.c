#include "readers/window.h"

#include <unistd.h>

#include "src/core/error.h"

enum { READ_SIZE = 128 << 10 };

usp_status usp_window_open(usp_window *window, const usp_source_spec *spec, usp_point *point,
                           uint64_t offset, usp_error *err)
{
    window->cancel = spec->cancel;
    window->offset = offset;
    if (usp_point_trail_add(&window->points, point))
        return usp_source_open_at(spec, point, offset, &window->source, err);
    close(spec->fd);
    return usp_no_memory(err);
}

void usp_window_clear(usp_window *window)
{
    usp_source_free(window->source);
    usp_buffer_clear(&window->buffer);
    usp_point_trail_clear(&window->points);
}

static usp_status read_more(usp_window *window, usp_error *err)
{
    if (usp_cancel_is_set(window->cancel))
        return usp_fail(err, USP_ECANCELLED, "the reader was cancelled");
    /* Moving no more than has been taken keeps the work linear when much must stay ready. */
    usp_buffer *buffer = &window->buffer;
    size_t ready = usp_window_ready(window), size;
    if (window->at && window->at >= ready) {
        memmove(buffer->data, usp_window_data(window), ready);
        buffer->size = ready;
        window->at = 0;
    }
    if (!usp_buffer_reserve(buffer, READ_SIZE))
        return usp_no_memory(err);
    usp_status st =
        usp_source_read(window->source, buffer->data + buffer->size, READ_SIZE, &size, err);
    buffer->size += size;
    usp_point_trail_advance(&window->points, window->offset);
    if (st == USP_OK && !usp_point_trail_add(&window->points, usp_source_point(window->source)))
        return usp_no_memory(err);
    return st;
}

usp_status usp_window_fill(usp_window *window, size_t size, usp_error *err)
{
    usp_status st = USP_OK;
    while (st == USP_OK && usp_window_ready(window) < size)
        st = read_more(window, err);
    return st;
}

usp_status usp_window_skip_to(usp_window *window, uint64_t offset, usp_error *err)
{
    while (offset - window->offset > usp_window_ready(window)) {
        usp_window_take(window, usp_window_ready(window));
        window->offset += usp_source_jump(window->source, offset - window->offset);
        usp_status st = window->offset < offset ? read_more(window, err) : USP_OK;
        if (st != USP_OK)
            return st;
    }
    usp_window_take(window, (size_t)(offset - window->offset));
    return USP_OK;
}

usp_point *usp_window_point(usp_window *window)
{
    usp_point_trail_advance(&window->points, window->offset);
    return usp_point_trail_first(&window->points);
}
