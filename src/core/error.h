/* Short ways to return the common errors. */
#ifndef USP_CORE_ERROR_H
#define USP_CORE_ERROR_H

#include <errno.h>
#include <string.h>
#include <unspool/base.h>

/* A macro, so that the compiler and the analyser see which status comes back. */
#define usp_fail(err, status, ...) (usp_error_set(err, status, __VA_ARGS__), status)

static inline usp_status usp_no_memory(usp_error *err)
{
    return usp_fail(err, USP_ENOMEM, "out of memory");
}

/* "name: cannot ACTION: reason", from errno. */
static inline usp_status usp_fail_errno(usp_error *err, const char *name, const char *action)
{
    int code = errno;
    char text[128];
    usp_status status = code == ENOENT ? USP_ENOTFOUND : code == ENOMEM ? USP_ENOMEM : USP_EIO;
    return usp_fail(err, status, "%s: cannot %s: %s", name, action,
                    strerror_r(code, text, sizeof text));
}

/* The same for a write. Never USP_ENOTFOUND, which callers take to mean that there is no state yet.
 */
static inline usp_status usp_fail_write(usp_error *err, const char *name)
{
    usp_status status = errno == ENOMEM ? USP_ENOMEM : USP_EIO;
    usp_fail_errno(err, name, "write");
    if (err)
        err->status = status;
    return status;
}

/* Hands a stored error to the caller. */
static inline usp_status usp_repeat(usp_error *err, const usp_error *stored)
{
    if (err && err != stored)
        *err = *stored;
    return stored->status;
}

#endif
