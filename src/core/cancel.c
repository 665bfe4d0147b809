#include "src/core/cancel.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "src/core/error.h"

struct usp_cancel {
    atomic_bool set;
    int pipe[2];
};

usp_status usp_cancel_new(bool wakes, usp_cancel **out, usp_error *err)
{
    usp_cancel *cancel = calloc(1, sizeof *cancel);
    *out = NULL;
    if (!cancel)
        return usp_no_memory(err);
    cancel->pipe[0] = cancel->pipe[1] = -1;
    if (wakes && pipe2(cancel->pipe, O_CLOEXEC) != 0) {
        usp_status st = usp_fail_errno(err, "reader threads", "make a pipe");
        free(cancel);
        return st;
    }
    *out = cancel;
    return USP_OK;
}

void usp_cancel_free(usp_cancel *cancel)
{
    if (!cancel)
        return;
    for (int end = 0; end < 2 && cancel->pipe[end] >= 0; end++)
        close(cancel->pipe[end]);
    free(cancel);
}

void usp_cancel_set(usp_cancel *cancel)
{
    if (!cancel || atomic_exchange(&cancel->set, true))
        return;
    while (cancel->pipe[1] >= 0 && write(cancel->pipe[1], "", 1) < 0 && errno == EINTR)
        ;
}

bool usp_cancel_is_set(const usp_cancel *cancel)
{
    return cancel && atomic_load(&cancel->set);
}

bool usp_cancel_wait_readable(const usp_cancel *cancel, int fd)
{
    struct pollfd fds[2] = { { .fd = fd, .events = POLLIN },
                             { .fd = cancel ? cancel->pipe[0] : -1, .events = POLLIN } };
    while (poll(fds, 2, -1) < 0 && errno == EINTR)
        ;
    return !usp_cancel_is_set(cancel);
}
