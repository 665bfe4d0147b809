#undef _FORTIFY_SOURCE /* it would define some of these itself */
#include "tests/reliability/faults.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

const char *const fault_names[FAULT_KINDS] = { "none",  "allocate",  "thread", "open",  "read",
                                               "write", "sync",      "rename", "close", "other",
                                               "short", "interrupt", "kill" };

enum { SECTOR = 512 };

static _Atomic fault_kind armed;
static atomic_long calls, first;
static atomic_bool lasts, disk_is_full;
static __thread bool is_paused __attribute__((tls_model("initial-exec")));

void faults_arm(fault_kind kind, long nth, bool lasting)
{
    armed = FAULT_NONE;
    calls = 0;
    first = nth;
    lasts = lasting;
    disk_is_full = false;
    armed = kind;
}

void faults_pause(bool paused)
{
    is_paused = paused;
}

bool faults_hit(fault_kind kind)
{
    if (kind != armed || is_paused)
        return false;
    long call = ++calls;
    return call == first || (lasts && call > first);
}

long faults_calls(void)
{
    return calls;
}

static bool fails(fault_kind kind, int code)
{
    bool hit = faults_hit(kind);
    if (hit)
        errno = code;
    return hit;
}

static bool change_fails(fault_kind kind, int code)
{
    if (faults_hit(FAULT_KILL))
        kill(getpid(), SIGKILL);
    return fails(kind, code);
}

/* False if the transfer is interrupted. It may lower `size`. */
static bool may_move(size_t *size)
{
    if (*size > 1 && faults_hit(FAULT_SHORT))
        *size /= 2;
    return !fails(FAULT_INTERRUPT, EINTR) || (calls - first) % 3 == 2;
}

static bool may_read(size_t *size)
{
    return !fails(FAULT_READ, EIO) && may_move(size);
}

/* Standard error is spared, so that the test can read the message. */
static bool may_write(int fd, size_t *size, bool *dies)
{
    *dies = false;
    if (fd == STDERR_FILENO || is_paused)
        return true;
    if (atomic_exchange(&disk_is_full, false)) {
        errno = ENOSPC;
        return false;
    }
    if (fails(FAULT_WRITE, ENOSPC)) {
        if (*size < 2 || calls > first)
            return false;
        disk_is_full = true;
        *size /= 2;
    }
    *dies = faults_hit(FAULT_KILL);
    if (*dies)
        *size /= 2;
    return may_move(size);
}

static ssize_t after_write(ssize_t result, bool dies)
{
    if (dies)
        kill(getpid(), SIGKILL);
    return result;
}

STAND_IN(ssize_t, read, int fd, void *data, size_t size)
{
    return may_read(&size) ? REAL(read)(fd, data, size) : -1;
}

STAND_IN(ssize_t, pread, int fd, void *data, size_t size, off_t offset)
{
    return may_read(&size) ? REAL(pread)(fd, data, size, offset) : -1;
}

STAND_IN(ssize_t, write, int fd, const void *data, size_t size)
{
    bool dies;
    return may_write(fd, &size, &dies) ? after_write(REAL(write)(fd, data, size), dies) : -1;
}

STAND_IN(ssize_t, pwrite, int fd, const void *data, size_t size, off_t offset)
{
    bool dies;
    if (!may_write(fd, &size, &dies))
        return -1;
    if (dies && size < SECTOR / 2) /* so little is written whole or not at all */
        return after_write(0, dies);
    return after_write(REAL(pwrite)(fd, data, size, offset), dies);
}

/* No test cuts the power, so none waits for the disk. */
static int sync_file(int fd)
{
    return change_fails(FAULT_SYNC, EIO) || fcntl(fd, F_GETFD) < 0 ? -1 : 0;
}

STAND_IN(int, fsync, int fd)
{
    return sync_file(fd);
}

STAND_IN(int, fdatasync, int fd)
{
    return sync_file(fd);
}

STAND_IN(int, rename, const char *from, const char *to)
{
    return change_fails(FAULT_RENAME, EIO) ? -1 : REAL(rename)(from, to);
}

STAND_IN(int, renameat, int from_dir, const char *from, int to_dir, const char *to)
{
    return change_fails(FAULT_RENAME, EIO) ? -1 : REAL(renameat)(from_dir, from, to_dir, to);
}

static bool open_fails(int flags)
{
    return flags & O_CREAT ? change_fails(FAULT_OPEN, ENFILE) : fails(FAULT_OPEN, ENFILE);
}

STAND_IN(int, openat, int dir, const char *path, int flags, ...)
{
    va_list more;
    va_start(more, flags);
    mode_t mode = flags & O_CREAT ? va_arg(more, mode_t) : 0;
    va_end(more);
    return open_fails(flags) ? -1 : REAL(openat)(dir, path, flags, mode);
}

STAND_IN(int, open, const char *path, int flags, ...)
{
    va_list more;
    va_start(more, flags);
    mode_t mode = flags & O_CREAT ? va_arg(more, mode_t) : 0;
    va_end(more);
    return open_fails(flags) ? -1 : REAL(open)(path, flags, mode);
}

/* Linux releases the descriptor whatever it returns. */
STAND_IN(int, close, int fd)
{
    int result = REAL(close)(fd);
    return fails(FAULT_CLOSE, EIO) ? -1 : result;
}

STAND_IN(int, stat, const char *path, struct stat *info)
{
    return fails(FAULT_OTHER, EIO) ? -1 : REAL(stat)(path, info);
}

STAND_IN(int, lstat, const char *path, struct stat *info)
{
    return fails(FAULT_OTHER, EIO) ? -1 : REAL(lstat)(path, info);
}

STAND_IN(int, fstat, int fd, struct stat *info)
{
    return fails(FAULT_OTHER, EIO) ? -1 : REAL(fstat)(fd, info);
}

STAND_IN(int, fstatat, int dir, const char *path, struct stat *info, int flags)
{
    return fails(FAULT_OTHER, EIO) ? -1 : REAL(fstatat)(dir, path, info, flags);
}

STAND_IN(int, statx, int dir, const char *path, int flags, unsigned mask, struct statx *info)
{
    return fails(FAULT_OTHER, EIO) ? -1 : REAL(statx)(dir, path, flags, mask, info);
}

STAND_IN(int, access, const char *path, int mode)
{
    return fails(FAULT_OTHER, EIO) ? -1 : REAL(access)(path, mode);
}

STAND_IN(int, ftruncate, int fd, off_t size)
{
    return change_fails(FAULT_OTHER, EIO) ? -1 : REAL(ftruncate)(fd, size);
}

STAND_IN(int, flock, int fd, int operation)
{
    return fails(FAULT_OTHER, EIO) ? -1 : REAL(flock)(fd, operation);
}

STAND_IN(int, mkdir, const char *path, mode_t mode)
{
    return change_fails(FAULT_OTHER, EIO) ? -1 : REAL(mkdir)(path, mode);
}
