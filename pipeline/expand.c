#include "pipeline/expand.h"

#include <stdio.h>
#include <stdlib.h>

#include "pipeline/pattern.h"
#include "src/core/error.h"

void usp_names_clear(usp_buffer *names)
{
    for (size_t i = 0; i < names->size / sizeof(char *); i++)
        free(((char **)names->data)[i]);
    usp_buffer_clear(names);
}

/* After a name's NUL come a status, as one byte, and a message. */
static usp_status add_entry(usp_buffer *names, const char *path, usp_status status,
                            const char *message, usp_error *err)
{
    size_t size = strlen(path) + strlen(message) + 3;
    char *copy = malloc(size);
    if (copy)
        (void)snprintf(copy, size, "%s%c%c%s", path, 0, (int)status, message);
    if (copy && usp_buffer_append(names, &copy, sizeof copy))
        return USP_OK;
    free(copy);
    return usp_no_memory(err);
}

static usp_status add_name(usp_buffer *names, const char *path, usp_error *err)
{
    return add_entry(names, path, USP_OK, "", err);
}

usp_status usp_name_failure(const char *name, usp_error *err)
{
    const char *after = name + strlen(name) + 1;
    return *after ? usp_error_set(err, (usp_status)*after, "%s", after + 1) : USP_OK;
}

static int by_bytes(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

int usp_is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

bool usp_is_ancestor(const usp_ancestor *innermost, const struct stat *info)
{
    for (const usp_ancestor *at = innermost; at; at = at->parent)
        if (at->info->st_ino == info->st_ino && at->info->st_dev == info->st_dev)
            return true;
    return false;
}

/* With `all`, a path that has failed stands in the list for itself. */
static usp_status keep_failed(usp_buffer *names, bool all, const char *path, usp_status st,
                              usp_error *err)
{
    bool kept = all && (st == USP_ENOTFOUND || st == USP_EIO);
    return kept ? add_entry(names, path, st, err->message, err) : st;
}

/* What has gone since it was listed is left out, as a later listing would leave it. */
static usp_status unless_gone(usp_status st, const char *path)
{
    struct stat info;
    return st == USP_ENOTFOUND && lstat(path, &info) != 0 && errno == ENOENT ? USP_OK : st;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as a path is long, and loops are refused */
static usp_status add_tree(usp_buffer *names, bool all, const char *path,
                           const usp_ancestor *parent, usp_error *err)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return usp_fail_errno(err, path, "open");
    if (!S_ISDIR(info.st_mode))
        return S_ISREG(info.st_mode) || !parent ? add_name(names, path, err) : USP_OK;
    if (usp_is_ancestor(parent, &info))
        return usp_fail(err, USP_EIO, "%s: a link leads back to a directory above it", path);

    struct dirent **entries;
    int count = scandir(path, &entries, usp_is_visible, NULL);
    if (count < 0)
        return usp_fail_errno(err, path, "list");
    const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
    usp_status st = USP_OK;
    for (int i = 0; i < count; i++) {
        char *child;
        if (st == USP_OK && asprintf(&child, "%s%s%s", path, slash, entries[i]->d_name) < 0) {
            st = usp_no_memory(err);
        } else if (st == USP_OK) {
            st = add_tree(names, all, child, &(usp_ancestor){ &info, parent }, err);
            st = keep_failed(names, all, child, unless_gone(st, child), err);
            free(child);
        }
        free(entries[i]);
    }
    free(entries);
    return st;
}

static usp_status add_glob(usp_buffer *names, bool all, const char *pattern, usp_error *err)
{
    usp_buffer found = { 0 };
    errno = usp_pattern_expand(pattern, &found);
    usp_status st = errno ? usp_fail_errno(err, pattern, "list") : USP_OK;
    st = keep_failed(names, all, pattern, st, err);
    for (size_t i = 0; st == USP_OK && i < found.size / sizeof(char *); i++) {
        const char *path = ((char **)found.data)[i];
        st = add_tree(names, all, path, NULL, err);
        st = keep_failed(names, all, path, unless_gone(st, path), err);
    }
    usp_names_clear(&found);
    return st;
}

static usp_status add_path(usp_buffer *names, bool all, const char *path, usp_error *err)
{
    if (strcmp(path, "-") == 0)
        return add_name(names, path, err);

    struct stat info;
    size_t before = names->size;
    bool pattern = strpbrk(path, "*?[") && lstat(path, &info) != 0;
    usp_status st =
        pattern ? add_glob(names, all, path, err) : add_tree(names, all, path, NULL, err);
    if (st != USP_OK)
        return st;
    if (names->size == before)
        return usp_fail(err, USP_ENOTFOUND, "%s: %s", path,
                        pattern ? "no file matches this pattern" : "the directory has no files");
    qsort(names->data + before, (names->size - before) / sizeof(char *), sizeof(char *), by_bytes);
    return USP_OK;
}

static usp_status expand(const char *const *paths, size_t count, bool all, usp_buffer *names,
                         usp_error *err)
{
    usp_status st = count && paths ? USP_OK : usp_fail(err, USP_EINVAL, "no input file given");
    for (size_t i = 0; st == USP_OK && i < count; i++)
        st = paths[i] ? keep_failed(names, all, paths[i], add_path(names, all, paths[i], err), err)
                      : usp_fail(err, USP_EINVAL, "path %zu is NULL", i);
    return st;
}

usp_status usp_expand(const char *const *paths, size_t count, usp_buffer *names, usp_error *err)
{
    return expand(paths, count, false, names, err);
}

usp_status usp_expand_all(const char *const *paths, size_t count, usp_buffer *names, usp_error *err)
{
    usp_error failure;
    return expand(paths, count, true, names, &failure) == USP_OK ? USP_OK
                                                                 : usp_repeat(err, &failure);
}
