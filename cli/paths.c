#include "cli/paths.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline/front_end.h"

typedef struct path_parts {
    char folder[PATH_MAX];
    const char *name;
} path_parts;

static path_parts split_path(const char *path)
{
    const char *slash = strrchr(path, '/');
    path_parts parts = { .folder = ".", .name = slash ? slash + 1 : path };
    if (slash)
        (void)snprintf(parts.folder, sizeof parts.folder, "%.*s", (int)(parts.name - path), path);
    return parts;
}

/* The argument through which this file is read, or will be once it is made; or NULL. */
static usp_status find_input(const cli_args *args, const char *path, const char **input,
                             usp_error *err)
{
    usp_status st = usp_path_reaching(args->files, args->file_count, path, input, err);
    return st != USP_OK || *input ? st
                                  : usp_path_reaching(&args->options.vocab, 1, path, input, err);
}

usp_status paths_check_state(const cli_args *args, const char *path, usp_error *err)
{
    struct stat info;
    bool exists = stat(path, &info) == 0;
    const char *input;
    usp_status st = find_input(args, path, &input, err);
    if (input)
        return usp_error_set(err, USP_EINVAL,
                             "--state %s %s one of the inputs (%s): choose another path", path,
                             exists ? "is" : "would be", input);
    return st;
}

usp_status paths_check_folder(const cli_args *args, const char *valid, const char *folder,
                              usp_error *err)
{
    /* What would be made first: a file in the folder, or the first missing part of its path. */
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/checkpoint", folder);
    for (char *slash; access(split_path(path).folder, F_OK) != 0 && errno == ENOENT &&
                      (slash = strrchr(path, '/'));)
        *slash = '\0';
    const char *input;
    usp_status st = find_input(args, path, &input, err);
    if (st == USP_OK && !input && valid)
        st = usp_path_reaching(&valid, 1, path, &input, err);
    if (input)
        return usp_error_set(err, USP_EINVAL,
                             "--model-dir %s would be among the inputs (%s): choose another path",
                             folder, input);
    return st;
}

usp_status paths_check_output(const cli_args *args, const char *path, usp_error *err)
{
    path_parts target = split_path(path);
    struct stat info;
    const char *input;
    usp_status st = find_input(args, path, &input, err);
    if (st != USP_OK)
        return st;
    bool exists = stat(path, &info) == 0;
    if (input)
        return usp_error_set(err, USP_EINVAL,
                             "-o %s %s one of the inputs (%s): choose another path", path,
                             exists ? "is" : "would be", input);
    int cause = 0;
    if (exists) {
        cause = S_ISDIR(info.st_mode) ? EISDIR : 0;
    } else if (errno != ENOENT || access(target.folder, W_OK | X_OK) != 0) {
        cause = errno;
    }
    if (cause)
        return usp_error_set(err, USP_EIO, "%s: cannot write: %s", path, strerror(cause));
    return USP_OK;
}
