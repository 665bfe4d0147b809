#include "cli/output.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utf8proc.h>

#include "cli/signals.h"

/* A pipe is written in small pieces, so that a slow reader can be told from a blocked one. */
enum { FULL = 64 * 1024, PIPE_PIECE = 16 * 1024 };

static struct {
    char *data;
    size_t size, capacity;
    int failure; /* an errno */
} pending;

void output_out_of_memory(void)
{
    if (!pending.failure)
        pending.failure = ENOMEM;
}

char *output_reserve(size_t size)
{
    if (pending.failure)
        return NULL;
    if (!pending.data || size > pending.capacity - pending.size) {
        size_t capacity = 2 * (pending.size + size) + FULL;
        char *data = size < SIZE_MAX / 4 ? realloc(pending.data, capacity) : NULL;
        if (!data) {
            output_out_of_memory();
            return NULL;
        }
        pending.data = data;
        pending.capacity = capacity;
    }
    return pending.data + pending.size;
}

void output_commit(const char *end)
{
    pending.size = (size_t)(end - pending.data);
}

void output_bytes(const char *data, size_t size)
{
    char *to = output_reserve(size);
    if (to)
        output_commit(mempcpy(to, data, size));
}

void output_printf(const char *format, ...)
{
    va_list args;
    char *text;
    va_start(args, format);
    int size = vasprintf(&text, format, args);
    va_end(args);
    if (size < 0) {
        output_out_of_memory();
        return;
    }
    output_bytes(text, (size_t)size);
    free(text);
}

/* Escapes into the room past the end of the output, without committing it. */
static const char *stage_escaped(const char *text, size_t size, size_t *escaped_size)
{
    char *to = output_reserve(4 * size + 1);
    *escaped_size = to ? usp_escape(text, size, to, 4 * size + 1) : 0;
    return to;
}

void output_escaped(const char *text, size_t size)
{
    const char *escaped = stage_escaped(text, size, &size);
    if (escaped)
        output_commit(escaped + size);
}

size_t output_width(const char *text, size_t size)
{
    const uint8_t *escaped = (const uint8_t *)stage_escaped(text, size, &size);
    size_t width = 0;
    for (size_t i = 0; i < size;) {
        int32_t c;
        i += (size_t)utf8proc_iterate(escaped + i, (utf8proc_ssize_t)(size - i), &c);
        width += (size_t)utf8proc_charwidth(c);
    }
    return width;
}

int output_write(int fd, const char *data, size_t size)
{
    struct stat info;
    size_t piece = fstat(fd, &info) == 0 && S_ISREG(info.st_mode) ? size : PIPE_PIECE;
    while (size) {
        signals_begin_write();
        ssize_t done = write(fd, data, size < piece ? size : piece);
        int cause = done < 0 ? errno : 0;
        if (cause == EAGAIN) /* whoever shares the descriptor made it non-blocking */
            poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
        signals_end_write();
        if (cause && cause != EAGAIN && cause != EINTR)
            return cause;
        if (done > 0) {
            data += done;
            size -= (size_t)done;
        }
    }
    return 0;
}

usp_status output_flush(usp_error *err)
{
    if (!pending.failure && pending.size)
        pending.failure = output_write(STDOUT_FILENO, pending.data, pending.size);
    pending.size = 0;
    if (pending.failure)
        return usp_error_set(err, USP_EIO, "standard output: cannot write: %s",
                             strerror(pending.failure));
    return USP_OK;
}

usp_status output_flush_if_full(usp_error *err)
{
    return pending.size >= FULL || pending.failure ? output_flush(err) : USP_OK;
}

usp_status output_take(usp_string *taken, usp_error *err)
{
    *taken = (usp_string){ pending.data, pending.size };
    pending.size = 0;
    return pending.failure ? usp_error_set(err, USP_ENOMEM, "out of memory") : USP_OK;
}

usp_status output_at_once(const char *data, size_t size, usp_error *err)
{
    if (output_flush(NULL) == USP_OK)
        pending.failure = output_write(STDOUT_FILENO, data, size);
    return output_flush(err);
}

bool output_reader_left(void)
{
    return pending.failure == EPIPE;
}

void output_free(void)
{
    free(pending.data);
    pending.data = NULL;
    pending.size = pending.capacity = 0;
}
