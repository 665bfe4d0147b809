/* A file is known first by its inode, then by its name, and last as the copy of one that has gone.
 * Whichever finds it, the bytes that were read must still be there. */
#include "ingest/survey.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "ingest/verify.h"
#include "pipeline/expand.h"
#include "src/core/error.h"
#include "src/core/file.h"

#define NO_ENTRY SIZE_MAX
#define REPEATED (SIZE_MAX - 1)

enum {
    MOST_TRIES = 64,   /* of the files that have gone and look like one that is new */
    MOST_WARNINGS = 10 /* of one survey */
};

typedef struct found {
    const char *path;
    usp_stamp stamp;
    size_t entry;
    bool renamed;
} found;

typedef enum key_kind { BY_REAL, BY_PATH, BY_TIME, BY_HEAD, BY_BASE_NAME, LATEST } key_kind;

typedef struct slot {
    uint64_t key;
    size_t entry;
    size_t passed; /* in the first slot of a key: how many of its slots are known to be claimed */
} slot;

typedef struct work {
    usp_survey *survey;
    usp_ledger *ledger;
    usp_buffer names, files, index;
    size_t warnings;
} work;

#define WARN(work, ...)                                    \
    do {                                                   \
        if ((work)->warnings++ < MOST_WARNINGS)            \
            usp_warn((work)->survey->recipe, __VA_ARGS__); \
    } while (0)

static uint64_t text_key(key_kind kind, const char *text)
{
    return XXH3_64bits_withSeed(text, strlen(text), kind);
}

static uint64_t pair_key(key_kind kind, uint64_t a, uint64_t b)
{
    return XXH3_64bits_withSeed((uint64_t[]){ a, b }, 2 * sizeof a, kind);
}

static int by_key(const void *left, const void *right)
{
    const slot *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key)
                            : (a->entry > b->entry) - (a->entry < b->entry);
}

static bool add_key(work *w, uint64_t key, size_t entry)
{
    return usp_buffer_append(&w->index, &(slot){ key, entry, 0 }, sizeof(slot));
}

static void sort_index(work *w)
{
    if (w->index.size)
        qsort(w->index.data, w->index.size / sizeof(slot), sizeof(slot), by_key);
}

static bool is_claimed(const work *w, size_t entry)
{
    return usp_entry_at(w->ledger, entry)->round == w->survey->round;
}

/* The first slot with this key, or NULL. */
static slot *look_up(const work *w, uint64_t key)
{
    slot *slots = (slot *)w->index.data;
    size_t low = 0, count = w->index.size / sizeof(slot);
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (slots[middle].key < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count && slots[low].key == key ? slots + low : NULL;
}

static size_t entry_in(const work *w, const slot *first, size_t step)
{
    size_t at = first ? (size_t)(first - (const slot *)w->index.data) + step : 0;
    return first && at < w->index.size / sizeof(slot) && first[step].key == first->key
               ? first[step].entry
               : NO_ENTRY;
}

/* The next entry with the key that no file has claimed. `step` starts as 0. */
static size_t next_free(const work *w, slot *first, size_t *step)
{
    size_t entry;
    if (first && *step < first->passed)
        *step = first->passed;
    while ((entry = entry_in(w, first, (*step)++)) != NO_ENTRY && is_claimed(w, entry))
        first->passed += first->passed == *step - 1;
    return entry;
}

/* Matching. */

static void claim(work *w, found *file, size_t entry)
{
    usp_entry_restamp(w->survey, usp_entry_at(w->ledger, entry), &file->stamp);
    file->entry = entry;
    file->renamed = true;
}

static usp_status match_inode(work *w, found *file, usp_error *err)
{
    const slot *first = look_up(w, file->stamp.inode);
    size_t index;
    for (size_t step = 0; (index = entry_in(w, first, step)) != NO_ENTRY; step++) {
        usp_entry *entry = usp_entry_at(w->ledger, index);
        if (!usp_same_inode(&entry->stamp, &file->stamp) || is_claimed(w, index))
            continue;
        bool renamed = strcmp(entry->path, file->path) != 0 || !*entry->real, holds = true;
        bool first_sight = !entry->round && entry->stamp.changed != file->stamp.changed;
        usp_status st = USP_OK;
        if (renamed && file->stamp.birth == file->stamp.device) {
            /* With no birth time, this may as well be a new file in a reused inode. */
            st = usp_entry_holds(w->survey, entry, file->path, -1, &file->stamp, &holds, err);
            if (holds && first_sight && access(entry->real, F_OK) != 0)
                WARN(w, "%s: taken to be %s, moved", file->path, entry->path);
        }
        if (st == USP_OK && !holds)
            continue;
        if (st == USP_OK)
            st = usp_entry_refresh(w->survey, entry, file->path, -1, &file->stamp, err);
        file->entry = index;
        file->renamed = renamed || first_sight;
        return st;
    }
    return USP_OK;
}

static usp_status match_name(work *w, found *file, const char *real, usp_error *err)
{
    size_t step = 0, index = next_free(w, look_up(w, text_key(BY_REAL, real)), &step);
    step = 0;
    if (index == NO_ENTRY)
        index = next_free(w, look_up(w, text_key(BY_PATH, file->path)), &step);
    if (index == NO_ENTRY || !*usp_entry_at(w->ledger, index)->real)
        return USP_OK;

    usp_entry *entry = usp_entry_at(w->ledger, index);
    bool holds;
    usp_status st = usp_entry_holds(w->survey, entry, file->path, -1, &file->stamp, &holds, err);
    if (st == USP_OK && holds)
        claim(w, file, index);
    else if (st == USP_OK &&
             (st = usp_entry_object(w->survey, entry, file->path, &file->stamp, err)) == USP_OK)
        *entry->real = '\0'; /* the old file keeps its position, in case it was rotated away */
    return st;
}

/* Equal bytes alone do not make two files one, since a new file may repeat one that has gone. */
static bool is_moved(const usp_entry *entry, const found *file)
{
    bool same_size = entry->stamp.size == file->stamp.size;
    return (same_size && entry->stamp.modified == file->stamp.modified) ||
           (strcmp(usp_file_base_name(entry->path), usp_file_base_name(file->path)) == 0 &&
            (same_size || entry->print.size >= USP_PAGE));
}

/* Up to a page of what a compressed file holds. Reading will report any fault. */
static size_t decode_head(const found *file, int fd, uint8_t *page)
{
    usp_source_spec spec = { .name = file->path, .size = (int64_t)file->stamp.size };
    usp_source *source = NULL;
    size_t filled = 0, size;
    if ((spec.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) >= 0 &&
        usp_source_open_at(&spec, NULL, 0, &source, NULL) == USP_OK &&
        usp_source_codec(source) != USP_CODEC_PLAIN)
        while (filled < USP_PAGE &&
               usp_source_read(source, page + filled, USP_PAGE - filled, &size, NULL) == USP_OK)
            filled += size;
    usp_source_free(source);
    return filled;
}

/* A log that is compressed once it has been rotated would otherwise be repeated in silence. */
static void warn_if_compressed_copy(work *w, const found *file, int fd)
{
    slot *first = look_up(w, pair_key(LATEST, 0, 0));
    uint8_t page[USP_PAGE];
    usp_stored decoded = { .data = page, .size = decode_head(file, fd, page) };
    for (size_t step = 0, index; (index = next_free(w, first, &step)) != NO_ENTRY;) {
        const usp_entry *entry = usp_entry_at(w->ledger, index);
        uint32_t head;
        if ((decoded.size == USP_PAGE || decoded.size >= entry->print.size) &&
            usp_print_head(&decoded, entry->print.size, &head, NULL) == USP_OK &&
            head == entry->print.head) {
            WARN(w,
                 "%s: read as a new file, though it seems to be %s, compressed; if so, leave it "
                 "out, or its records are repeated",
                 file->path, entry->path);
            return;
        }
    }
}

static usp_status match_copy(work *w, found *file, usp_error *err)
{
    usp_stored stored = { .name = file->path };
    int64_t size;
    uint32_t head = 0;
    usp_status st = usp_file_open(AT_FDCWD, file->path, &stored.fd, &size, err);
    if (st != USP_OK)
        return st;
    (void)usp_print_head(&stored, file->stamp.size, &head, NULL); /* reading will report it */
    const uint64_t keys[] = { pair_key(BY_TIME, file->stamp.size, file->stamp.modified),
                              text_key(BY_BASE_NAME, usp_file_base_name(file->path)),
                              pair_key(BY_HEAD, file->stamp.size, head) };
    const usp_entry *alike = NULL;
    for (size_t k = 0; k < sizeof keys / sizeof *keys; k++) {
        slot *first = look_up(w, keys[k]);
        size_t step = 0, index;
        for (int tries = 0; st == USP_OK && file->entry == NO_ENTRY && tries < MOST_TRIES &&
                            (index = next_free(w, first, &step)) != NO_ENTRY;
             tries++) {
            const usp_entry *entry = usp_entry_at(w->ledger, index);
            bool holds = false, moved = is_moved(entry, file);
            if ((moved || !alike) && access(entry->real, F_OK) != 0)
                st = usp_entry_holds(w->survey, entry, file->path, stored.fd, &file->stamp, &holds,
                                     err);
            alike = holds ? entry : alike;
            if (holds && moved)
                claim(w, file, index);
        }
    }
    if (st == USP_OK && !alike)
        warn_if_compressed_copy(w, file, stored.fd);
    close(stored.fd);
    if (alike && file->entry != NO_ENTRY)
        WARN(w, "%s: taken to be %s, moved, so it goes on from there", file->path, alike->path);
    else if (alike)
        WARN(
            w,
            "%s: read as a new file, though it starts with all that was read of %s, which has gone",
            file->path, alike->path);
    return st;
}

static usp_status add_entry(work *w, found *file, usp_error *err)
{
    usp_entry entry = { .path = strdup(file->path), .real = strdup("") };
    if (!entry.path || !entry.real ||
        !usp_buffer_append(&w->ledger->entries, &entry, sizeof entry)) {
        free(entry.path);
        free(entry.real);
        return usp_no_memory(err);
    }
    size_t index = usp_entry_count(w->ledger) - 1;
    usp_entry_start_over(w->survey, usp_entry_at(w->ledger, index));
    claim(w, file, index);
    return USP_OK;
}

/* Takes `real`. */
static usp_status rename_entry(work *w, const found *file, char *real, usp_error *err)
{
    usp_entry *entry = usp_entry_at(w->ledger, file->entry);
    char *path = strdup(file->path);
    if (!path) {
        free(real);
        return usp_no_memory(err);
    }
    slot *first = look_up(w, text_key(BY_REAL, real));
    for (size_t step = 0, other; (other = next_free(w, first, &step)) != NO_ENTRY;)
        *usp_entry_at(w->ledger, other)->real = '\0';
    w->ledger->dirty |= strcmp(entry->path, path) != 0 || strcmp(entry->real, real) != 0;
    free(entry->path);
    free(entry->real);
    entry->path = path;
    entry->real = real;
    return USP_OK;
}

/* Of the entries whose inodes were not found. */
static bool index_unclaimed(work *w, bool *any_read)
{
    bool ok = true;
    w->index.size = 0;
    for (size_t i = usp_entry_count(w->ledger), latest = 0; ok && i--;) {
        const usp_entry *entry = usp_entry_at(w->ledger, i);
        if (is_claimed(w, i))
            continue;
        if (*entry->real)
            ok = add_key(w, text_key(BY_REAL, entry->real), i) &&
                 add_key(w, text_key(BY_PATH, entry->path), i);
        if (ok && entry->print.size)
            ok = add_key(w, pair_key(BY_TIME, entry->stamp.size, entry->stamp.modified), i) &&
                 add_key(w, pair_key(BY_HEAD, entry->stamp.size, entry->print.head), i) &&
                 add_key(w, text_key(BY_BASE_NAME, usp_file_base_name(entry->path)), i);
        if (ok && entry->print.size && latest++ < MOST_TRIES)
            ok = add_key(w, pair_key(LATEST, 0, 0), i);
        *any_read |= entry->print.size > 0;
    }
    sort_index(w);
    return ok;
}

static usp_status match_rest(work *w, found *file, bool any_read, usp_error *err)
{
    if (!file->stamp.regular)
        return add_entry(w, file, err);
    char *real = realpath(file->path, NULL);
    if (!real)
        return usp_fail_errno(err, file->path, "open");
    usp_status st = file->entry == NO_ENTRY ? match_name(w, file, real, err) : USP_OK;
    if (st == USP_OK && file->entry == NO_ENTRY && any_read)
        st = match_copy(w, file, err);
    if (st == USP_OK && file->entry == NO_ENTRY)
        st = add_entry(w, file, err);
    if (st == USP_OK)
        return rename_entry(w, file, real, err);
    free(real);
    return st;
}

/* A file has one position, so it is read under the first of its names. */
static bool drop_repeats(work *w, found *files, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (files[i].stamp.regular &&
            !add_key(w, pair_key(BY_REAL, files[i].stamp.device, files[i].stamp.inode), i))
            return false;
    sort_index(w);
    const slot *slots = (const slot *)w->index.data;
    for (size_t i = 1, first = 0; i < w->index.size / sizeof(slot); i++) {
        found *file = &files[slots[i].entry], *earlier = &files[slots[first].entry];
        if (slots[i].key != slots[first].key || !usp_same_inode(&file->stamp, &earlier->stamp)) {
            first = i;
            continue;
        }
        file->entry = REPEATED;
        if (w->survey->round == 1)
            WARN(w, "%s: the same file as %s, so it is read once", file->path, earlier->path);
    }
    return true;
}

static usp_status match_all(work *w, usp_error *err)
{
    found *files = (found *)w->files.data;
    size_t count = w->files.size / sizeof(found);
    bool ok = drop_repeats(w, files, count), indexed = false, any_read = false;
    w->index.size = 0;
    for (size_t i = 0; ok && i < usp_entry_count(w->ledger); i++)
        ok = add_key(w, usp_entry_at(w->ledger, i)->stamp.inode, i);
    sort_index(w);

    usp_status st = ok ? USP_OK : usp_no_memory(err);
    for (size_t i = 0; st == USP_OK && i < count; i++)
        if (files[i].stamp.regular && files[i].entry == NO_ENTRY)
            st = match_inode(w, &files[i], err);
    for (size_t i = 0; st == USP_OK && i < count; i++) {
        found *file = &files[i];
        if (file->entry == REPEATED)
            continue;
        if (file->entry == NO_ENTRY || file->renamed) {
            ok = indexed || index_unclaimed(w, &any_read);
            indexed = true;
            st = ok ? match_rest(w, file, any_read, err) : usp_no_memory(err);
        }
        if (st == USP_OK && !usp_buffer_append(&w->survey->listed, &file->entry, sizeof(size_t)))
            st = usp_no_memory(err);
        w->survey->pipes += !file->stamp.regular;
    }
    return st;
}

/* Listing. */

/* A name that was never there is probably mistyped, and one that the job has emptied is not. */
static bool may_be_absent(const work *w, const char *path)
{
    size_t count = usp_entry_count(w->ledger);
    if (w->survey->follow || (count && (strpbrk(path, "*?[") || access(path, F_OK) == 0)))
        return true;
    for (size_t i = 0; i < count; i++)
        if (strcmp(usp_entry_at(w->ledger, i)->path, path) == 0)
            return usp_entry_at(w->ledger, i)->reach == USP_FINISHED;
    return false;
}

static usp_status list_files(work *w, usp_error *err)
{
    const char *const *paths = (const char *const *)w->survey->paths.data;
    for (size_t i = 0; i < w->survey->paths.size / sizeof(char *); i++) {
        usp_error cause;
        size_t before = w->names.size, length = strlen(paths[i]);
        usp_status st = usp_expand(paths + i, 1, &w->names, &cause);
        bool absent = st == USP_ENOTFOUND && w->names.size == before &&
                      strncmp(cause.message, paths[i], length) == 0 && cause.message[length] == ':';
        if (st != USP_OK && !(absent && may_be_absent(w, paths[i])))
            return usp_repeat(err, &cause);
        if (absent && w->survey->round == 1)
            WARN(w, "%s%s", cause.message, w->survey->follow ? "; waiting for it" : "");
    }
    for (size_t i = 0; i < w->names.size / sizeof(char *); i++) {
        found file = { .path = ((char **)w->names.data)[i], .entry = NO_ENTRY };
        if (strcmp(file.path, "-") != 0 && !usp_stamp_take(file.path, -1, &file.stamp)) {
            if (errno != ENOENT)
                return usp_fail_errno(err, file.path, "open");
        } else if (!usp_buffer_append(&w->files, &file, sizeof file)) {
            return usp_no_memory(err);
        }
    }
    return USP_OK;
}

static void warn_of_losses(work *w)
{
    for (size_t i = 0; i < usp_entry_count(w->ledger); i++) {
        usp_entry *entry = usp_entry_at(w->ledger, i);
        bool newly_absent = !is_claimed(w, i) && entry->round >= w->survey->last_whole;
        if (!newly_absent || entry->missed || entry->reach == USP_FINISHED || !entry->stamp.size ||
            access(entry->real, F_OK) == 0)
            continue;
        entry->missed = w->ledger->dirty = true;
        WARN(w, "%s: the file has gone before it was read to its end; its position is kept",
             entry->path);
    }
}

static usp_status run_once(usp_survey *survey, usp_error *err)
{
    work w = { .survey = survey, .ledger = survey->ledger };
    survey->round++;
    survey->listed.size = survey->pipes = 0;
    usp_status st = list_files(&w, err);
    if (st == USP_OK)
        st = match_all(&w, err);
    if (st == USP_OK) {
        warn_of_losses(&w);
        survey->last_whole = survey->round;
    }
    if (w.warnings > MOST_WARNINGS)
        usp_warn(survey->recipe, "and %zu more warnings about the list of files",
                 w.warnings - MOST_WARNINGS);
    usp_names_clear(&w.names);
    usp_buffer_clear(&w.files);
    usp_buffer_clear(&w.index);
    return st;
}

usp_status usp_survey_run(usp_survey *survey, usp_error *err)
{
    /* Between being listed and being looked at, a file may go, or be rotated and so seem replaced.
     */
    usp_status st = USP_ENOTFOUND;
    for (int tries = 0; (st == USP_ENOTFOUND && tries < 8) || (st == USP_EMISMATCH && tries < 2);
         tries++)
        st = run_once(survey, err);
    return st;
}
