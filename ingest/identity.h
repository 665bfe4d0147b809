/* What tells one file from another, and a file that has grown from one that was rewritten. */
#ifndef USP_INGEST_IDENTITY_H
#define USP_INGEST_IDENTITY_H

#include <unspool/base.h>

#include "src/core/cancel.h"

#define USP_PAGE ((uint64_t)4096)
#define USP_SECOND INT64_C(1000000000)

/* What the file system says. Times are in nanoseconds. */
typedef struct usp_stamp {
    uint64_t inode;
    uint64_t birth; /* since inodes are reused; the device where there is no birth time */
    uint64_t size;
    uint64_t modified;
    uint64_t changed; /* 0 if so recent that another change could leave it the same */
    uint64_t device;  /* not saved, since it may differ after a reboot */
    bool regular;
} usp_stamp;

/* Of `path`, or of `fd` if that is not negative. False leaves the cause in errno. */
bool usp_stamp_take(const char *path, int fd, usp_stamp *out);

/* Nanoseconds since the file was modified. */
int64_t usp_stamp_age(const usp_stamp *stamp);

static inline bool usp_same_inode(const usp_stamp *a, const usp_stamp *b)
{
    return a->inode == b->inode && a->birth == b->birth;
}

/* Hashes of a file's first `size` bytes as stored. All zeros is that of no bytes. */
typedef struct usp_print {
    uint64_t size;
    uint64_t pages;      /* of all whole pages, chained so that it can be carried on */
    uint32_t head, tail; /* of the first and the last USP_PAGE bytes */
} usp_print;

typedef struct usp_stored {
    const char *name;
    int fd;
    const usp_cancel *cancel;
    /* Bytes of the file that are in memory already, if `size` is not 0. */
    const uint8_t *data;
    uint64_t offset, size;
} usp_stored;

/* Carries the print on to `size`, if that is further. A failure leaves it as it was. */
usp_status usp_print_extend(usp_print *print, const usp_stored *file, uint64_t size,
                            usp_error *err);

/* The `head` of the file's first `size` bytes. */
usp_status usp_print_head(const usp_stored *file, uint64_t size, uint32_t *out, usp_error *err);

/* Whether a file that is long enough starts with the printed bytes: all of them, or their ends. */
usp_status usp_print_check(const usp_print *print, const usp_stored *file, bool in_full, bool *same,
                           usp_error *err);

#endif
