/* Event files. Nothing is buffered, so a killed job has written every event up to its checkpoint.
 */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "learn/event_record.h"
#include "learn/folder.h"
#include "ops/summary.h"
#include "src/core/error.h"

#define PREFIX "events.out.tfevents."

struct usp_event_writer {
    usp_event_writer *next; /* this and `users` are guarded by `writers_lock` */
    size_t users;
    dev_t device; /* of the folder */
    ino_t inode;
    char *path;
    int fd;
    pthread_mutex_t lock; /* guards the file's end */
    off_t size;
};

static pthread_mutex_t writers_lock = PTHREAD_MUTEX_INITIALIZER;
static usp_event_writer *writers;

/* Readers stop at a broken record, so a failed write must not stay in front of later ones. */
static usp_status write_record(usp_event_writer *writer, usp_bytes record, usp_error *err)
{
    for (size_t done = 0; done < record.size;) {
        ssize_t wrote = pwrite(writer->fd, (char *)record.data + done, record.size - done,
                               writer->size + (off_t)done);
        if (wrote >= 0) {
            done += (size_t)wrote;
        } else if (errno != EINTR) {
            usp_status st = usp_fail_errno(err, writer->path, "write");
            if (ftruncate(writer->fd, writer->size) != 0)
                return usp_fail_errno(err, writer->path, "undo a failed write");
            return st;
        }
    }
    writer->size += (off_t)record.size;
    return USP_OK;
}

static usp_status append(usp_event_writer *writer, usp_event event, usp_error *err)
{
    if (event.step < 0)
        return usp_fail(err, USP_EINVAL, "%s: step %lld is negative", writer->path,
                        (long long)event.step);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    event.wall_time = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
    usp_bytes record = { 0 };
    usp_status st = usp_event_record(&event, &record, err);
    if (st != USP_OK)
        return st;
    pthread_mutex_lock(&writer->lock);
    st = write_record(writer, record, err);
    pthread_mutex_unlock(&writer->lock);
    usp_bytes_free(&record);
    return st;
}

/* Readers take files in the order of their names, and a START drops only what came before it. So a
 * new file must sort last, even within one second or after the clock was set back. */
static usp_status move_past(void *context, const char *name, usp_error *err)
{
    (void)err;
    long long *seconds = context;
    if (strncmp(name, PREFIX, strlen(PREFIX)) == 0) {
        long long taken = strtoll(name + strlen(PREFIX), NULL, 10);
        if (taken >= *seconds && taken < LLONG_MAX / 2)
            *seconds = taken + 1;
    }
    return USP_OK;
}

static usp_status create_file(usp_event_writer *writer, const char *folder, usp_error *err)
{
    char host[HOST_NAME_MAX + 1] = "", name[sizeof PREFIX + 24 + sizeof host];
    if (gethostname(host, sizeof host) != 0)
        return usp_fail_errno(err, folder, "name an event file");
    long long seconds = time(NULL);
    usp_status st = usp_folder_list(folder, move_past, &seconds, err);
    while (st == USP_OK && writer->fd < 0) {
        (void)snprintf(name, sizeof name, PREFIX "%010lld.%s", seconds++, host);
        free(writer->path);
        writer->path = usp_path_join(folder, name);
        if (!writer->path)
            return usp_no_memory(err);
        writer->fd = open(writer->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (writer->fd < 0 && errno != EEXIST)
            st = usp_fail_errno(err, writer->path, "create");
    }
    if (st == USP_OK)
        st = append(writer, (usp_event){ .file_version = "brain.Event:2" }, err);
    if (st != USP_OK && writer->fd >= 0)
        unlink(writer->path);
    return st;
}

static void destroy(usp_event_writer *writer)
{
    if (writer->fd >= 0)
        close(writer->fd);
    pthread_mutex_destroy(&writer->lock);
    free(writer->path);
    free(writer);
}

/* A removed folder's inode may be given to a new one, so the file must still have a name. */
static bool writes_in(const usp_event_writer *writer, const struct stat *folder)
{
    struct stat file;
    return writer->device == folder->st_dev && writer->inode == folder->st_ino &&
           fstat(writer->fd, &file) == 0 && file.st_nlink > 0;
}

static usp_status find_or_create(const char *folder, usp_event_writer **out, usp_error *err)
{
    struct stat info;
    if (stat(folder, &info) != 0)
        return usp_fail_errno(err, folder, "open");
    usp_event_writer *writer = writers;
    while (writer && !writes_in(writer, &info))
        writer = writer->next;
    if (!writer) {
        writer = malloc(sizeof *writer);
        if (!writer)
            return usp_no_memory(err);
        *writer = (usp_event_writer){
            .next = writers, .device = info.st_dev, .inode = info.st_ino, .fd = -1
        };
        pthread_mutex_init(&writer->lock, NULL);
        usp_status st = create_file(writer, folder, err);
        if (st != USP_OK) {
            destroy(writer);
            return st;
        }
        writers = writer;
    }
    writer->users++;
    *out = writer;
    return USP_OK;
}

usp_status usp_event_writer_open(const char *folder, usp_event_writer **out, usp_error *err)
{
    *out = NULL;
    usp_status st = usp_folder_make(folder, err);
    if (st != USP_OK)
        return st;
    pthread_mutex_lock(&writers_lock);
    st = find_or_create(folder, out, err);
    pthread_mutex_unlock(&writers_lock);
    return st;
}

void usp_event_writer_free(usp_event_writer *writer)
{
    if (!writer)
        return;
    pthread_mutex_lock(&writers_lock);
    if (--writer->users == 0) {
        usp_event_writer **link = &writers;
        while (*link != writer)
            link = &(*link)->next;
        *link = writer->next;
        destroy(writer);
    }
    pthread_mutex_unlock(&writers_lock);
}

const char *usp_event_writer_path(const usp_event_writer *writer)
{
    return writer->path;
}

usp_status usp_event_writer_add_summary(usp_event_writer *writer, int64_t step, usp_string summary,
                                        usp_error *err)
{
    usp_status st = usp_summary_check(summary, err);
    return st == USP_OK ? append(writer, (usp_event){ .step = step, .summary = summary }, err) : st;
}

usp_status usp_event_writer_add_scalar(usp_event_writer *writer, int64_t step, const char *tag,
                                       double value, usp_error *err)
{
    usp_bytes summary = { 0 };
    usp_status st = usp_summary_check_tag(tag, err);
    if (st == USP_OK)
        st = usp_summary_of_scalar(tag, value, &summary, err);
    if (st == USP_OK)
        st = usp_event_writer_add_summary(writer, step, (usp_string){ summary.data, summary.size },
                                          err);
    usp_bytes_free(&summary);
    return st;
}

usp_status usp_event_writer_add_session_event(usp_event_writer *writer, int64_t step,
                                              usp_session_event event, usp_error *err)
{
    if (event < USP_SESSION_START || event > USP_SESSION_CHECKPOINT)
        return usp_fail(err, USP_EINVAL, "%d is not a session event", (int)event);
    return append(writer, (usp_event){ .step = step, .session = event }, err);
}

usp_status usp_event_writer_flush(usp_event_writer *writer, usp_error *err)
{
    return fsync(writer->fd) == 0 ? USP_OK : usp_fail_errno(err, writer->path, "write");
}
