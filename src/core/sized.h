/* The public structs that start with their `size`, so that a later release can add fields. */
#ifndef USP_CORE_SIZED_H
#define USP_CORE_SIZED_H

#include "src/core/error.h"

#define USP_END_OF(type, field) (offsetof(type, field) + sizeof(__typeof__(((type *)0)->field)))

/* Copies the fields that the caller's struct has over the defaults in `out`, which gets our size.
 * `given` may be NULL. `last` is the struct's last field in release 0.1, whatever is added. */
#define USP_TAKE_SIZED(type, last, given, out, err)                                      \
    usp_take_sized(#type, USP_END_OF(type, last), sizeof(type), (const type *){ given }, \
                   (type *){ out }, err)

static inline usp_status usp_take_sized(const char *type, size_t first, size_t ours,
                                        const void *given, void *out, usp_error *err)
{
    size_t size = given ? *(const size_t *)given : 0;
    if (size > ours)
        return usp_fail(err, USP_EINVAL,
                        "a %s has size %zu, not %zu: it was not set up, or the program needs a "
                        "later unspool",
                        type, size, ours);
    if (size && size < first)
        return usp_fail(err, USP_EINVAL, "a %s has size %zu: set that to its sizeof", type, size);
    if (given)
        memcpy(out, given, size ? size : first);
    *(size_t *)out = ours;
    return USP_OK;
}

/* The same for a struct whose defaults are not zeros, and which has an _init function. */
#define USP_TAKE_INITIALISED(type, last, given, out, err)                       \
    ((given) && !(given)->size                                                  \
         ? usp_fail(err, USP_EINVAL, "start a " #type " with " #type "_init()") \
         : USP_TAKE_SIZED(type, last, given, out, err))

#endif
