#include "readers/codecs/input.h"

#include <unistd.h>

enum {
    FIRST_READ = 4 << 10, /* small, since a plain file needs the buffer only for its magic */
    LATER_READ = 128 << 10,
    NEXT_HEADER = 16, /* read along with a large block, so that little is left to move */
};

/* One read of the bytes that follow the ready ones. */
static usp_status read_some(usp_input *in, uint8_t *out, size_t capacity, size_t *size,
                            usp_error *err)
{
    bool is_pipe = usp_input_is_pipe(in);
    uint64_t from = in->offset + usp_input_ready(in);
    if (is_pipe ? in->ended : from == (uint64_t)in->size)
        return USP_END;
    if (!usp_input_may_read(in))
        return USP_ETIMEOUT;
    if (!is_pipe && capacity > (uint64_t)in->size - from)
        capacity = (uint64_t)in->size - from;

    ssize_t got;
    do {
        if (is_pipe && !usp_cancel_wait_readable(in->cancel, in->fd))
            return usp_fail(err, USP_ECANCELLED, "%s: reading was cancelled", in->name);
        got = is_pipe ? read(in->fd, out, capacity) : pread(in->fd, out, capacity, (off_t)from);
    } while (got < 0 && (errno == EINTR || (is_pipe && errno == EAGAIN)));

    if (got < 0) {
        char text[128];
        return usp_fail(err, USP_EIO, "%s: byte %" PRIu64 ": cannot read: %s", in->name, from,
                        strerror_r(errno, text, sizeof text));
    }
    if (got == 0 && !is_pipe)
        return usp_fail(err, USP_EDATA, "%s: byte %" PRIu64 ": the file shrank while being read",
                        in->name, from);
    *size = (size_t)got;
    in->ended = got == 0;
    return in->ended ? USP_END : USP_OK;
}

usp_status usp_input_fill(usp_input *in, size_t size, usp_error *err)
{
    size_t ready = usp_input_ready(in);
    if (ready >= size)
        return USP_OK;

    size_t goal = in->buffer.data ? LATER_READ : FIRST_READ;
    if (goal < size + NEXT_HEADER)
        goal = size + NEXT_HEADER;
    if (!usp_input_is_pipe(in) && goal > (uint64_t)in->size - in->offset)
        goal = (uint64_t)in->size - in->offset;
    if (in->buffer.data && in->at)
        memmove(in->buffer.data, usp_input_data(in), ready);
    in->at = 0;
    in->buffer.size = ready;
    if (!usp_buffer_reserve(&in->buffer, goal - ready))
        return usp_no_memory(err);

    while (in->buffer.size < size) {
        size_t got = 0;
        usp_status st =
            read_some(in, in->buffer.data + in->buffer.size, goal - in->buffer.size, &got, err);
        if (st != USP_OK)
            return st;
        in->buffer.size += got;
    }
    return USP_OK;
}

usp_status usp_input_need(usp_input *in, size_t size, const char *what, usp_error *err)
{
    usp_status st = usp_input_fill(in, size, err);
    if (st != USP_END)
        return st;
    usp_input_take(in, usp_input_ready(in));
    in->cut_short = true;
    return usp_input_fail(in, err, "the file is cut short inside %s", what);
}

usp_status usp_input_skip(usp_input *in, uint64_t size, const char *what, usp_error *err)
{
    while (size > usp_input_ready(in)) {
        uint64_t step = usp_input_ready(in);
        if (!usp_input_is_pipe(in)) {
            uint64_t left = (uint64_t)in->size - in->offset;
            step = size < left ? size : left;
        }
        in->offset += step;
        in->at = in->buffer.size;
        size -= step;
        usp_status st = usp_input_need(in, size ? 1 : 0, what, err);
        if (st != USP_OK)
            return st;
    }
    usp_input_take(in, size);
    return USP_OK;
}

usp_status usp_input_read(usp_input *in, uint8_t *out, size_t capacity, size_t *size,
                          usp_error *err)
{
    size_t ready = usp_input_ready(in);
    *size = ready < capacity ? ready : capacity;
    if (ready) {
        memcpy(out, usp_input_data(in), *size);
        usp_input_take(in, *size);
        return USP_OK;
    }
    usp_status st = read_some(in, out, capacity, size, err);
    in->offset += *size;
    return st;
}

void usp_input_seek(usp_input *in, uint64_t offset)
{
    in->offset = offset;
    in->at = in->buffer.size;
}
