#include "cli/paths.h"

#include <errno.h>
#include <fnmatch.h>
#include <fts.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Whether `wanted` is the file at `path` or, with `descend`, anything that is read below it. */
static bool reaches(const char *path, const struct stat *wanted, bool descend)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return false;
    if (same_file(&info, wanted))
        return true;
    if (!descend || !S_ISDIR(info.st_mode))
        return false;

    char *roots[] = { (char *)path, NULL };
    FTS *tree = fts_open(roots, FTS_LOGICAL, NULL);
    if (!tree)
        return false;
    bool found = false;
    for (FTSENT *entry; !found && (entry = fts_read(tree));) {
        if (entry->fts_level > 0 && entry->fts_name[0] == '.')
            fts_set(tree, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_F || entry->fts_info == FTS_D)
            found = same_file(entry->fts_statp, wanted);
    }
    fts_close(tree);
    return found;
}

static bool pattern_reaches(const char *pattern, const struct stat *wanted, bool descend)
{
    if (access(pattern, F_OK) == 0)
        return reaches(pattern, wanted, descend);
    glob_t matches = { 0 };
    bool found = false;
    if (glob(pattern, GLOB_NOSORT, NULL, &matches) == 0)
        for (size_t i = 0; !found && i < matches.gl_pathc; i++)
            found = reaches(matches.gl_pathv[i], wanted, descend);
    globfree(&matches);
    return found;
}

/* The argument through which this file is read, or NULL. */
static const char *find_input(const cli_args *args, const struct stat *file)
{
    if (!S_ISREG(file->st_mode))
        return NULL;
    for (size_t i = 0; i < args->file_count; i++) {
        const char *input = args->files[i];
        struct stat info;
        if (strcmp(input, "-") == 0 ? fstat(STDIN_FILENO, &info) == 0 && same_file(&info, file)
                                    : pattern_reaches(input, file, true))
            return input;
    }
    const char *vocab = args->options.vocab;
    return vocab && reaches(vocab, file, false) ? vocab : NULL;
}

/* The directory or glob that would take in a file once it is made at `path`, or NULL. */
static const char *find_future_input(const cli_args *args, const char *path)
{
    path_parts target = split_path(path);
    struct stat folder;
    if (stat(target.folder, &folder) != 0)
        return NULL;
    for (size_t i = 0; i < args->file_count; i++) {
        const char *input = args->files[i];
        if (target.name[0] != '.' && pattern_reaches(input, &folder, true))
            return input;
        path_parts pattern = split_path(input);
        if (fnmatch(pattern.name, target.name, FNM_PERIOD) == 0 && access(input, F_OK) != 0 &&
            pattern_reaches(pattern.folder, &folder, false))
            return input;
    }
    return NULL;
}

usp_status paths_check_state(const cli_args *args, const char *path, usp_error *err)
{
    struct stat info;
    bool exists = stat(path, &info) == 0;
    const char *input = exists ? find_input(args, &info) : find_future_input(args, path);
    if (input)
        return usp_error_set(err, USP_EINVAL,
                             "--state %s %s one of the inputs (%s): choose another path", path,
                             exists ? "is" : "would be", input);
    return USP_OK;
}

usp_status paths_check_folder(const cli_args *args, const char *valid, const char *folder,
                              usp_error *err)
{
    /* What would be made first: a file in the folder, or the first missing part of its path. */
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/checkpoint", folder);
    for (char *slash; access(split_path(path).folder, F_OK) != 0 && (slash = strrchr(path, '/'));)
        *slash = '\0';
    const char *input = find_future_input(args, path);
    if (!input && valid)
        input = find_future_input(&(cli_args){ .files = &valid, .file_count = 1 }, path);
    if (input)
        return usp_error_set(err, USP_EINVAL,
                             "--model-dir %s would be among the inputs (%s): choose another path",
                             folder, input);
    return USP_OK;
}

usp_status paths_check_output(const cli_args *args, const char *path, usp_error *err)
{
    path_parts target = split_path(path);
    struct stat info;
    int cause = 0;
    if (stat(path, &info) == 0) {
        const char *input = find_input(args, &info);
        if (input)
            return usp_error_set(err, USP_EINVAL,
                                 "-o %s is one of the inputs (%s): choose another path", path,
                                 input);
        cause = S_ISDIR(info.st_mode) ? EISDIR : 0;
    } else if (errno != ENOENT || access(target.folder, W_OK | X_OK) != 0) {
        cause = errno;
    }
    if (cause)
        return usp_error_set(err, USP_EIO, "%s: cannot write: %s", path, strerror(cause));
    return USP_OK;
}
