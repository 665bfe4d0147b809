#include "learn/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "src/core/error.h"
#include "src/core/file.h"

enum { OPEN_FOLDERS = 16 };

char *usp_path_join(const char *folder, const char *name)
{
    size_t size = strlen(folder) + strlen(name) + 2;
    char *path = malloc(size);
    if (path)
        (void)snprintf(path, size, "%s/%s", folder, name);
    return path;
}

static bool make_one(const char *path)
{
    struct stat info;
    if (mkdir(path, 0777) == 0)
        return true;
    int cause = errno;
    bool seen = stat(path, &info) == 0;
    if (seen && S_ISDIR(info.st_mode))
        return true;
    errno = cause != EEXIST ? cause : seen ? ENOTDIR : errno;
    return false;
}

usp_status usp_folder_make(const char *path, usp_error *err)
{
    if (!path || !*path)
        return usp_fail(err, USP_EINVAL, "no folder given");
    char *copy = strdup(path);
    if (!copy)
        return usp_no_memory(err);
    bool ok = true;
    for (char *slash = strchr(copy + 1, '/'); ok && slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        ok = make_one(copy);
        *slash = '/';
    }
    usp_status st = ok && make_one(path) ? USP_OK : usp_fail_errno(err, path, "make the folder");
    free(copy);
    return st;
}

static usp_status take_lock(const char *folder, int fd, usp_error *err)
{
    /* A trainer that was just killed needs a moment to let go. */
    for (int tries = 25; flock(fd, LOCK_EX | LOCK_NB) != 0; tries--) {
        if (errno != EWOULDBLOCK)
            return usp_fail_errno(err, folder, "lock");
        if (!tries)
            return usp_fail(err, USP_ESTATE,
                            "%s: locked: another trainer is running in this directory", folder);
        nanosleep(&(struct timespec){ .tv_nsec = 20000000 }, NULL);
    }
    return USP_OK;
}

usp_status usp_folder_lock(const char *folder, int *fd, usp_error *err)
{
    *fd = -1;
    usp_status st = usp_folder_make(folder, err);
    if (st != USP_OK)
        return st;
    char *path = usp_path_join(folder, ".lock");
    if (!path)
        return usp_no_memory(err);
    int opened = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    st = opened < 0 ? usp_fail_errno(err, folder, "write") : take_lock(folder, opened, err);
    free(path);
    if (st == USP_OK)
        *fd = opened;
    else if (opened >= 0)
        close(opened);
    return st;
}

usp_status usp_folder_list(const char *path, usp_folder_visitor *visit, void *context,
                           usp_error *err)
{
    DIR *dir = opendir(path);
    if (!dir)
        return usp_fail_errno(err, path, "list");
    usp_status st = USP_OK;
    while (st == USP_OK) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry) {
            st = errno ? usp_fail_errno(err, path, "list") : USP_OK;
            break;
        }
        st = visit(context, entry->d_name, err);
    }
    closedir(dir);
    return st;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info, (void)kind, (void)place;
    return remove(path);
}

usp_status usp_folder_remove(const char *path, usp_error *err)
{
    if (nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT)
        return USP_OK;
    return usp_fail_errno(err, path, "remove");
}

static int sync_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)place;
    if (kind == FTW_NS || (!S_ISREG(info->st_mode) && !S_ISDIR(info->st_mode)))
        return 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    /* EINVAL: this file system does not sync directories. */
    int result = fsync(fd) == 0 || errno == EINVAL ? 0 : -1, cause = errno;
    close(fd);
    errno = cause;
    return result;
}

usp_status usp_folder_sync(const char *path, usp_error *err)
{
    if (nftw(path, sync_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0)
        return USP_OK;
    return usp_fail_errno(err, path, "write");
}

usp_status usp_file_copy(const char *from, const char *to, usp_error *err)
{
    int fd;
    int64_t found;
    usp_status st = usp_file_open(AT_FDCWD, from, &fd, &found, err);
    if (st != USP_OK)
        return st;
    size_t size = found > 0 ? (size_t)found : 0;
    void *data = malloc(size + 1);
    st = data ? usp_file_read_at(from, fd, data, size, 0, err) : usp_no_memory(err);
    close(fd);
    if (st == USP_OK)
        st = usp_file_replace(to, data, size, err);
    free(data);
    return st;
}
