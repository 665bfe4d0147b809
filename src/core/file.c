#include "src/core/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/core/error.h"

usp_status usp_file_open(int dir, const char *path, int *fd, int64_t *size, usp_error *err)
{
    bool is_stdin = strcmp(path, "-") == 0;
    *fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                   : openat(dir, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (*fd < 0)
        return usp_fail_errno(err, path, "open");

    struct stat info;
    usp_status st = USP_OK;
    if (fstat(*fd, &info) != 0)
        st = usp_fail_errno(err, path, "open");
    else if (S_ISDIR(info.st_mode))
        st = usp_fail(err, USP_EIO, "%s: cannot read: it is a directory", path);
    else
        *size = S_ISREG(info.st_mode) && !is_stdin ? (int64_t)info.st_size : -1;
    if (st != USP_OK) {
        close(*fd);
        *fd = -1;
    }
    return st;
}

usp_status usp_file_read_at(const char *name, int fd, void *data, size_t size, uint64_t offset,
                            usp_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return usp_fail(err, USP_EDATA,
                            "%s: byte %" PRIu64 ": the file shrank while being read", name,
                            offset + done);
        else if (errno != EINTR)
            return usp_fail_errno(err, name, "read");
    }
    return USP_OK;
}

const char *usp_file_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool write_all(int fd, const char *data, size_t size)
{
    while (size) {
        ssize_t done = write(fd, data, size);
        if (done < 0 && errno != EINTR)
            return false;
        if (done > 0) {
            data += done;
            size -= (size_t)done;
        }
    }
    return true;
}

/* Closes without disturbing the errno of an earlier failure. */
static bool finish(int fd, bool ok)
{
    int earlier = errno;
    bool closed = close(fd) == 0;
    if (!ok)
        errno = earlier;
    return ok && closed;
}

/* The temporary has a fixed name, so that killed jobs leave no litter. The lock keeps two writers
 * apart; the one that waited finds the name gone or reused, and starts again. */
static int open_temporary(int dir, const char *name)
{
    for (;;) {
        int fd = openat(dir, name, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
        if (fd < 0)
            return -1;
        while (flock(fd, LOCK_EX) != 0 && errno == EINTR)
            ;
        struct stat held, named;
        bool found = fstat(fd, &held) == 0 && fstatat(dir, name, &named, AT_SYMLINK_NOFOLLOW) == 0;
        if (found && held.st_ino == named.st_ino)
            return fd;
        if (!finish(fd, found || errno == ENOENT))
            return -1;
    }
}

static bool replace_in(int dir, const char *name, const void *data, size_t size)
{
    char temporary[256];
    (void)snprintf(temporary, sizeof temporary, ".%.200s.unspool-tmp", name);
    int fd = open_temporary(dir, temporary);
    if (fd < 0)
        return false;

    struct stat old;
    if (fstatat(dir, name, &old, 0) == 0)
        (void)fchmod(fd, old.st_mode & 0777);
    bool ok = ftruncate(fd, 0) == 0 && write_all(fd, data, size) && fsync(fd) == 0 &&
              renameat(dir, temporary, dir, name) == 0;
    if (!ok) {
        int cause = errno;
        unlinkat(dir, temporary, 0);
        errno = cause;
    }
    /* EINVAL: this file system does not sync directories. */
    return finish(fd, ok) && (fsync(dir) == 0 || errno == EINVAL);
}

static bool replace_regular(const char *path, const void *data, size_t size)
{
    const char *name = usp_file_base_name(path);
    char *folder = name == path ? strdup(".") : strndup(path, (size_t)(name - path));
    int dir = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    free(folder);
    return dir >= 0 && finish(dir, replace_in(dir, name, data, size));
}

usp_status usp_file_replace(const char *path, const void *data, size_t size, usp_error *err)
{
    struct stat info;
    bool ok;
    bool exists = stat(path, &info) == 0;
    if (!exists && (errno == EIO || errno == ENOMEM)) {
        ok = false;
    } else if (exists && !S_ISREG(info.st_mode)) {
        /* A device or a pipe is written to, never renamed over. */
        int fd = open(path, O_WRONLY | O_CLOEXEC);
        ok = fd >= 0 && finish(fd, write_all(fd, data, size));
    } else {
        char *target = realpath(path, NULL); /* a link stays a link */
        ok = (target || errno != ENOMEM) && replace_regular(target ? target : path, data, size);
        free(target);
    }
    if (ok)
        return USP_OK;
    return usp_fail_write(err, path);
}
