#include "ingest/verify.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "src/core/error.h"
#include "src/core/file.h"

enum { ALWAYS_IN_FULL = 256 << 10, ONCE_IN_FULL = 64 << 20 };

/* Hashing all that was read of a large file is kept for when it has not simply grown. */
static bool needs_full_check(const usp_entry *entry, const usp_stamp *now)
{
    bool touched = now->size <= entry->stamp.size && now->modified != entry->stamp.modified;
    if (!usp_same_inode(&entry->stamp, now) || entry->print.size <= ALWAYS_IN_FULL)
        return true;
    return entry->round ? touched && entry->print.size <= ONCE_IN_FULL
                        : touched || entry->print.size <= ONCE_IN_FULL;
}

usp_status usp_entry_holds(const usp_survey *survey, const usp_entry *entry, const char *path,
                           int fd, const usp_stamp *now, bool *holds, usp_error *err)
{
    const usp_stamp *then = &entry->stamp;
    *holds = now->size >= entry->print.size;
    if (!*holds || !entry->print.size ||
        (usp_same_inode(then, now) && now->size == then->size && now->modified == then->modified &&
         now->changed == then->changed && now->changed))
        return USP_OK;

    usp_stored file = { .name = path, .fd = fd, .cancel = survey->cancel };
    int64_t size;
    usp_stamp opened;
    usp_status st = fd < 0 ? usp_file_open(AT_FDCWD, path, &file.fd, &size, err) : USP_OK;
    if (st != USP_OK)
        return st;
    if (fd < 0 && usp_stamp_take(path, file.fd, &opened) && !usp_same_inode(&opened, now))
        st = usp_fail(err, USP_ENOTFOUND, "%s: the file keeps being replaced", path);
    else
        st = usp_print_check(&entry->print, &file, needs_full_check(entry, now), holds, err);
    if (fd < 0)
        close(file.fd);
    *holds &= st == USP_OK;
    return st == USP_EDATA ? USP_OK : st; /* it has shrunk just now */
}

void usp_entry_restamp(usp_survey *survey, usp_entry *entry, const usp_stamp *now)
{
    const usp_stamp *then = &entry->stamp;
    bool altered = now->size != then->size || now->modified != then->modified;
    survey->ledger->dirty |= altered || now->changed != then->changed || !usp_same_inode(then, now);
    if (now->size != then->size || (altered && entry->print.size < now->size))
        entry->reach = USP_HAS_MORE;
    entry->stamp = *now;
    entry->missed = false;
    entry->round = survey->round;
}

usp_status usp_entry_object(const usp_survey *survey, const usp_entry *entry, const char *path,
                            const usp_stamp *now, usp_error *err)
{
    usp_error cause;
    if (now->size < entry->print.size)
        usp_error_set(&cause, USP_EMISMATCH,
                      "%s: the file was truncated or replaced: it has %" PRIu64
                      " bytes, and %" PRIu64 " had been read",
                      path, now->size, entry->print.size);
    else
        usp_error_set(&cause, USP_EMISMATCH,
                      "%s: the file was replaced or edited: its first %" PRIu64
                      " bytes are not those that had been read",
                      path, entry->print.size);
    if (!survey->reread)
        return usp_fail(err, USP_EMISMATCH,
                        "%s; restore it, or read it from its start with --reread", cause.message);
    usp_warn(survey->recipe, "%s; reading it from its start", cause.message);
    return USP_OK;
}

void usp_entry_start_over(usp_survey *survey, usp_entry *entry)
{
    uint64_t header = (uint64_t)survey->recipe->options.skip_header;
    usp_bookmark_set(&entry->mark, &(usp_bookmark){ .cursor.header_left = header });
    entry->print = (usp_print){ 0 };
    entry->reach = USP_HAS_MORE;
    entry->open = USP_NONE_OPEN;
    survey->ledger->dirty = true;
}

usp_status usp_entry_refresh(usp_survey *survey, usp_entry *entry, const char *path, int fd,
                             const usp_stamp *now, usp_error *err)
{
    bool holds;
    usp_status st = usp_entry_holds(survey, entry, path, fd, now, &holds, err);
    if (st == USP_OK && !holds && (st = usp_entry_object(survey, entry, path, now, err)) == USP_OK)
        usp_entry_start_over(survey, entry);
    if (st == USP_OK)
        usp_entry_restamp(survey, entry, now);
    return st;
}
