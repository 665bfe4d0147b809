#include "pipeline/sink.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "src/core/error.h"
#include "src/core/file.h"

/* A piece stays in the cache while it is filled and copied. */
enum { SAMPLE = 4096, PIECE = 256 * 1024, WRITE_BACK = 8 * 1024 * 1024 };

struct usp_sink {
    char *path;
    int fd; /* -1 until a missing file is made */
    bool resumable, is_file, started;
    uint64_t header;
    uint64_t written, written_back;
    usp_error failure;
    size_t held;
    uint8_t piece[];
};

void usp_sink_mark_put(usp_writer *out, const usp_sink_mark *mark)
{
    usp_put_u64(out, mark->size);
    usp_put_u64(out, mark->header);
    usp_put_u64(out, mark->head);
    usp_put_u64(out, mark->tail);
    usp_put_u8(out, mark->closed);
}

usp_sink_mark usp_sink_mark_get(usp_parser *in)
{
    usp_sink_mark mark = { .size = usp_get_at_most(in, INT64_MAX) };
    mark.header = usp_get_at_most(in, mark.size);
    mark.head = usp_get_u64(in);
    mark.tail = usp_get_u64(in);
    mark.closed = usp_get_u8(in);
    return mark;
}

static usp_status cannot_write(const usp_sink *sink, usp_error *err)
{
    return usp_fail_write(err, sink->path);
}

static usp_status fail_for_good(usp_sink *sink, usp_error *err)
{
    cannot_write(sink, &sink->failure);
    return usp_repeat(err, &sink->failure);
}

static usp_status in_use(const usp_sink *sink, usp_error *err)
{
    return usp_fail(err, USP_ESTATE, "%s: another run is writing this file", sink->path);
}

static usp_status lock(const usp_sink *sink, usp_error *err)
{
    if (flock(sink->fd, LOCK_EX | LOCK_NB) == 0)
        return USP_OK;
    if (errno == EWOULDBLOCK)
        return in_use(sink, err);
    /* Some cluster file systems are mounted without locks, and must still be usable. */
    return errno == ENOSYS || errno == EOPNOTSUPP ? USP_OK : cannot_write(sink, err);
}

/* Other programs go by the name, and would find the file damaged. */
static usp_status check_name(const char *path, usp_error *err)
{
    static const char *const suffixes[] = { ".gz", ".zst", ".lz4", ".xz", ".bz2", ".zip", ".npz" };
    const char *suffix = strrchr(path, '.');
    for (size_t i = 0; suffix && i < sizeof suffixes / sizeof *suffixes; i++)
        if (strcasecmp(suffix, suffixes[i]) == 0)
            return usp_fail(err, USP_EINVAL,
                            "%s: the output is not compressed, so its name cannot end in %s", path,
                            suffix);
    return USP_OK;
}

static usp_status open_existing(usp_sink *sink, bool is_stdout, usp_error *err)
{
    struct stat info = { 0 };
    if (!is_stdout && stat(sink->path, &info) != 0) {
        sink->is_file = true;
        return errno == ENOENT && *sink->path ? USP_OK : cannot_write(sink, err);
    }
    sink->is_file = S_ISREG(info.st_mode);
    if (sink->resumable && !sink->is_file && !S_ISDIR(info.st_mode))
        return usp_fail(err, USP_EINVAL, "%s: with --state, the output must be a regular file",
                        sink->path);
    sink->fd = is_stdout
                   ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                   : open(sink->path, (sink->is_file ? O_RDWR : O_WRONLY) | O_CLOEXEC | O_NOCTTY);
    if (sink->fd < 0)
        return cannot_write(sink, err);
    return sink->is_file ? lock(sink, err) : USP_OK;
}

usp_status usp_sink_open(const char *path, bool resumable, usp_sink **out, usp_error *err)
{
    usp_sink *sink = malloc(sizeof *sink + PIECE);
    *out = NULL;
    if (!sink)
        return usp_no_memory(err);
    bool is_stdout = strcmp(path, "-") == 0;
    *sink = (usp_sink){ .path = strdup(is_stdout ? "standard output" : path),
                        .fd = -1,
                        .resumable = resumable };
    usp_status st = sink->path ? open_existing(sink, is_stdout, err) : usp_no_memory(err);
    if (st == USP_OK && sink->is_file)
        st = check_name(path, err);
    if (st == USP_OK)
        *out = sink;
    else
        usp_sink_free(sink);
    return st;
}

void usp_sink_free(usp_sink *sink)
{
    if (!sink)
        return;
    if (sink->fd >= 0 && sink->is_file)
        flock(sink->fd, LOCK_UN); /* which a forked child would otherwise keep */
    if (sink->fd >= 0)
        close(sink->fd);
    free(sink->path);
    free(sink);
}

bool usp_sink_is_file(const usp_sink *sink)
{
    return sink->is_file;
}

bool usp_sink_is_terminal(const usp_sink *sink)
{
    return isatty(sink->fd);
}

uint64_t usp_sink_size(const usp_sink *sink)
{
    return sink->written + sink->held;
}

bool usp_sink_holds_data(const usp_sink *sink)
{
    return usp_sink_size(sink) > sink->header;
}

static size_t sample_size(const usp_sink_mark *mark)
{
    return mark->size - mark->header < SAMPLE ? (size_t)(mark->size - mark->header) : SAMPLE;
}

static usp_status hash_ends(const usp_sink *sink, usp_sink_mark *mark, usp_error *err)
{
    uint8_t head[SAMPLE], tail[SAMPLE];
    size_t size = sample_size(mark);
    usp_status st = usp_file_read_at(sink->path, sink->fd, head, size, mark->header, err);
    if (st == USP_OK)
        st = usp_file_read_at(sink->path, sink->fd, tail, size, mark->size - size, err);
    if (st == USP_OK) {
        mark->head = XXH3_64bits(head, size);
        mark->tail = XXH3_64bits(tail, size);
    }
    return st;
}

#define START_AGAIN "; restore it, or remove %s to start again"

usp_status usp_sink_check(const usp_sink *sink, const usp_sink_mark *mark, const char *state,
                          usp_error *err)
{
    struct stat info;
    if (sink->fd < 0)
        return usp_fail(err, USP_EMISMATCH,
                        "%s: the output is missing, but the job had written %" PRIu64
                        " bytes" START_AGAIN,
                        sink->path, mark->size, state);
    if (fstat(sink->fd, &info) != 0)
        return cannot_write(sink, err);
    uint64_t size = (uint64_t)info.st_size;
    if (size < mark->size || (mark->closed && size > mark->size))
        return usp_fail(err, USP_EMISMATCH,
                        "%s: the output is %s than the job left it: %" PRIu64
                        " bytes, not %" PRIu64 START_AGAIN,
                        sink->path, size < mark->size ? "shorter" : "longer", size, mark->size,
                        state);

    usp_sink_mark now = *mark;
    usp_status st = hash_ends(sink, &now, err);
    if (st != USP_OK || (now.head == mark->head && now.tail == mark->tail))
        return st;
    uint64_t from = now.head != mark->head ? mark->header : mark->size - sample_size(mark);
    return usp_fail(err, USP_EMISMATCH,
                    "%s: the output was changed or is another job's: bytes %" PRIu64 " to %" PRIu64
                    " differ" START_AGAIN,
                    sink->path, from, from + sample_size(mark), state);
}

/* A new file's name must reach the disk before a state that speaks of it. */
static bool sync_folder(const char *path)
{
    char *real = realpath(path, NULL);
    if (!real)
        return false;
    real[usp_file_base_name(real) - real] = '\0';
    int dir = open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(real);
    if (dir < 0)
        return errno == EACCES; /* a folder that may be written, but not listed */
    int cause = fsync(dir) == 0 ? 0 : errno;
    close(dir);
    errno = cause;
    return !cause || cause == EINVAL; /* this file system does not sync directories */
}

static usp_status create(usp_sink *sink, usp_error *err)
{
    sink->fd = open(sink->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY, 0666);
    usp_status st = sink->fd < 0 ? cannot_write(sink, err) : lock(sink, err);
    if (st == USP_OK && lseek(sink->fd, 0, SEEK_END) > 0)
        st = in_use(sink, err); /* since the sink was opened, so its state was not seen */
    if (st == USP_OK && sink->resumable && !sync_folder(sink->path))
        st = cannot_write(sink, err);
    return st;
}

usp_status usp_sink_start(usp_sink *sink, const usp_sink_mark *mark, const char *state,
                          usp_error *err)
{
    usp_status st = mark           ? usp_sink_check(sink, mark, state, err)
                    : sink->fd < 0 ? create(sink, err)
                                   : USP_OK;
    if (st != USP_OK)
        return st;
    sink->started = true;
    sink->header = mark ? mark->header : 0;
    sink->written = sink->written_back = mark ? mark->size : 0;
    off_t end = (off_t)sink->written;
    if (sink->is_file && lseek(sink->fd, 0, SEEK_END) != end &&
        (ftruncate(sink->fd, end) != 0 || lseek(sink->fd, end, SEEK_SET) != end))
        return fail_for_good(sink, err);
    return USP_OK;
}

static usp_status write_out(usp_sink *sink, const uint8_t *data, size_t size, usp_error *err)
{
    if (sink->failure.status != USP_OK)
        return usp_repeat(err, &sink->failure);
    for (size_t done = 0; done < size;) {
        ssize_t put = write(sink->fd, data + done, size - done);
        if (put >= 0)
            done += (size_t)put;
        else if (errno == EAGAIN) /* whoever shares the descriptor made it non-blocking */
            poll(&(struct pollfd){ .fd = sink->fd, .events = POLLOUT }, 1, -1);
        else if (errno != EINTR)
            return fail_for_good(sink, err);
    }
    sink->written += size;
    /* The disk works while the job does, so that a sync has little left to wait for. */
    if (sink->resumable && sink->written - sink->written_back >= WRITE_BACK) {
        (void)sync_file_range(sink->fd, (off_t)sink->written_back,
                              (off_t)(sink->written - sink->written_back), SYNC_FILE_RANGE_WRITE);
        sink->written_back = sink->written;
    }
    return USP_OK;
}

usp_status usp_sink_flush(usp_sink *sink, usp_error *err)
{
    usp_status st = write_out(sink, sink->piece, sink->held, err);
    if (st == USP_OK)
        sink->held = 0;
    return st;
}

usp_status usp_sink_settle(usp_sink *sink, usp_error *err)
{
    usp_status st = usp_sink_flush(sink, err);
    int copy = st == USP_OK ? fcntl(sink->fd, F_DUPFD_CLOEXEC, 0) : -1;
    return copy >= 0 && close(copy) != 0 && errno != EINTR ? fail_for_good(sink, err) : st;
}

usp_status usp_sink_write(usp_sink *sink, const void *data, size_t size, usp_error *err)
{
    if (size > PIECE - sink->held || size >= PIECE / 2 || sink->failure.status != USP_OK) {
        usp_status st = usp_sink_flush(sink, err);
        if (st != USP_OK)
            return st;
        if (size >= PIECE / 2)
            return write_out(sink, data, size, err);
    }
    if (size)
        memcpy(sink->piece + sink->held, data, size);
    sink->held += size;
    return USP_OK;
}

usp_status usp_sink_sync(usp_sink *sink, usp_sink_mark *mark, usp_error *err)
{
    struct stat info;
    usp_status st = usp_sink_flush(sink, err);
    if (st != USP_OK)
        return st;
    if (fdatasync(sink->fd) != 0 || fstat(sink->fd, &info) != 0)
        return fail_for_good(sink, err);
    if (!info.st_nlink || (uint64_t)info.st_size != sink->written) {
        usp_error_set(&sink->failure, USP_EIO, "%s: the output was %s during the job", sink->path,
                      info.st_nlink ? "changed by another program" : "removed or replaced");
        return usp_repeat(err, &sink->failure);
    }
    *mark = (usp_sink_mark){ .size = sink->written, .header = sink->header };
    return hash_ends(sink, mark, err);
}

usp_status usp_sink_get_header(const usp_sink *sink, void *data, size_t size, usp_error *err)
{
    return usp_file_read_at(sink->path, sink->fd, data, size, 0, err);
}

usp_status usp_sink_put_header(usp_sink *sink, const void *data, size_t size, usp_error *err)
{
    if (sink->started && !usp_sink_size(sink)) {
        sink->header = size;
        return write_out(sink, data, size, err);
    }
    for (size_t done = 0; done < size;) {
        ssize_t put = pwrite(sink->fd, (const char *)data + done, size - done, (off_t)done);
        if (put >= 0)
            done += (size_t)put;
        else if (errno != EINTR)
            return fail_for_good(sink, err);
    }
    return !sink->resumable || fdatasync(sink->fd) == 0 ? USP_OK : fail_for_good(sink, err);
}
