#include "ingest/identity.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <xxhash.h>

#include "src/core/error.h"
#include "src/core/file.h"
#include "src/core/size.h"

enum { STRIDE = 16 * USP_PAGE };

/* The coarsest clock of a common file system. */
static const int64_t CLOCK_STEP = 2 * USP_SECOND;

static uint64_t nanoseconds(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * (uint64_t)USP_SECOND + time.tv_nsec;
}

static int64_t since(uint64_t time)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)((uint64_t)now.tv_sec * (uint64_t)USP_SECOND + (uint64_t)now.tv_nsec - time);
}

bool usp_stamp_take(const char *path, int fd, usp_stamp *out)
{
    struct statx info;
    if (statx(fd < 0 ? AT_FDCWD : fd, fd < 0 ? path : "", fd < 0 ? 0 : AT_EMPTY_PATH,
              STATX_BASIC_STATS | STATX_BTIME, &info) != 0)
        return false;
    uint64_t device = (uint64_t)info.stx_dev_major << 32 | info.stx_dev_minor;
    *out = (usp_stamp){ .inode = info.stx_ino,
                        .birth = info.stx_mask & STATX_BTIME ? nanoseconds(info.stx_btime) : device,
                        .size = info.stx_size,
                        .modified = nanoseconds(info.stx_mtime),
                        .changed = nanoseconds(info.stx_ctime),
                        .device = device,
                        .regular = S_ISREG(info.stx_mode) };
    int64_t age = since(out->changed);
    if (age > -CLOCK_STEP && age < CLOCK_STEP)
        out->changed = 0;
    return true;
}

int64_t usp_stamp_age(const usp_stamp *stamp)
{
    return since(stamp->modified);
}

static bool in_memory(const usp_stored *file, uint64_t offset, uint64_t size)
{
    return file->size && offset >= file->offset && offset + size <= file->offset + file->size;
}

static usp_status hash_page(const usp_stored *file, uint64_t offset, uint64_t size, uint32_t *out,
                            usp_error *err)
{
    uint8_t page[USP_PAGE];
    bool known = in_memory(file, offset, size);
    usp_status st =
        known ? USP_OK : usp_file_read_at(file->name, file->fd, page, size, offset, err);
    if (st == USP_OK)
        *out = (uint32_t)XXH3_64bits(known ? file->data + (offset - file->offset) : page, size);
    return st;
}

usp_status usp_print_head(const usp_stored *file, uint64_t size, uint32_t *out, usp_error *err)
{
    return hash_page(file, 0, usp_least(size, USP_PAGE), out, err);
}

/* Needs the size, and the head if `keep_head`. */
static usp_status hash_ends(usp_print *print, const usp_stored *file, bool keep_head,
                            usp_error *err)
{
    usp_status st = keep_head ? USP_OK : usp_print_head(file, print->size, &print->head, err);
    print->tail = print->head;
    if (st == USP_OK && print->size > USP_PAGE)
        st = hash_page(file, print->size - USP_PAGE, USP_PAGE, &print->tail, err);
    return st;
}

static usp_status hash_pages(const usp_stored *file, uint64_t at, uint64_t end, uint64_t *chain,
                             usp_error *err)
{
    uint8_t scratch[STRIDE];
    while (at < end) {
        const uint8_t *data = scratch;
        uint64_t size = USP_PAGE;
        if (in_memory(file, at, size)) {
            data = file->data + (at - file->offset);
        } else if (usp_cancel_is_set(file->cancel)) {
            return usp_fail(err, USP_ECANCELLED, "%s: reading was cancelled", file->name);
        } else {
            size = in_memory(file, at + size, size) ? size : usp_least(end - at, STRIDE);
            usp_status st = usp_file_read_at(file->name, file->fd, scratch, size, at, err);
            if (st != USP_OK)
                return st;
        }
        for (uint64_t i = 0; i < size; i += USP_PAGE) {
            uint64_t link[2] = { *chain, XXH3_64bits(data + i, USP_PAGE) };
            *chain = XXH3_64bits(link, sizeof link);
        }
        at += size;
    }
    return USP_OK;
}

usp_status usp_print_extend(usp_print *print, const usp_stored *file, uint64_t size, usp_error *err)
{
    if (size <= print->size)
        return USP_OK;
    usp_print next = { .size = size, .pages = print->pages, .head = print->head };
    usp_status st = hash_pages(file, print->size / USP_PAGE * USP_PAGE, size / USP_PAGE * USP_PAGE,
                               &next.pages, err);
    if (st == USP_OK)
        st = hash_ends(&next, file, print->size >= USP_PAGE, err);
    if (st == USP_OK)
        *print = next;
    return st;
}

usp_status usp_print_check(const usp_print *print, const usp_stored *file, bool in_full, bool *same,
                           usp_error *err)
{
    usp_print now = { .size = print->size };
    usp_status st = print->size ? hash_ends(&now, file, false, err) : USP_OK;
    *same = now.head == print->head && now.tail == print->tail;
    if (st == USP_OK && *same && in_full) {
        st = hash_pages(file, 0, print->size / USP_PAGE * USP_PAGE, &now.pages, err);
        *same = now.pages == print->pages;
    }
    return st;
}
