/* A stop flag that also wakes a thread that is waiting on a descriptor. */
#ifndef USP_CORE_CANCEL_H
#define USP_CORE_CANCEL_H

#include <unspool/base.h>

typedef struct usp_cancel usp_cancel;

/* Unless it `wakes` those who wait for a pipe, it takes no descriptor. */
usp_status usp_cancel_new(bool wakes, usp_cancel **out, usp_error *err);
void usp_cancel_free(usp_cancel *cancel);

/* Any thread may call these. A NULL flag is never set. */
void usp_cancel_set(usp_cancel *cancel);
bool usp_cancel_is_set(const usp_cancel *cancel);

/* Waits until a read of `fd` would not block. Returns false if the flag was set first. */
bool usp_cancel_wait_readable(const usp_cancel *cancel, int fd);

#endif
