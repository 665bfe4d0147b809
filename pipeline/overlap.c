#include "pipeline/overlap.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline/expand.h"
#include "pipeline/front_end.h"
#include "pipeline/pattern.h"
#include "src/core/error.h"
#include "src/core/file.h"

enum { MOST_LINKS = 40 };

/* A regular file, or the folder in which one will be made under `name`. */
typedef struct place {
    const usp_target *target;
    dev_t device;
    ino_t inode;
    char name[NAME_MAX + 1]; /* "" for a file that exists */
} place;

typedef struct places {
    place at[USP_MAX_TARGETS];
    size_t count;
    int failure; /* the errno that cut a search short */
} places;

/* What is missing or forbidden is so for the reader too, which will say so. */
static void note(places *all, int code)
{
    if (code == ENOMEM || code == EMFILE || code == ENFILE || code == EIO)
        all->failure = code;
}

static bool look_at(places *all, const char *path, struct stat *info)
{
    if (stat(path, info) == 0)
        return true;
    note(all, errno);
    return false;
}

static void folder_of(const char *path, char folder[PATH_MAX])
{
    int size = (int)(usp_file_base_name(path) - path);
    (void)snprintf(folder, PATH_MAX, "%.*s", size ? size : 1, size ? path : ".");
}

/* A link to nothing makes the file that it points at. */
static void follow_links(char path[PATH_MAX])
{
    char link[PATH_MAX];
    for (int i = 0; i < MOST_LINKS; i++) {
        ssize_t size = readlink(path, link, sizeof link);
        if (size <= 0)
            return;
        size_t kept = link[0] == '/' ? 0 : (size_t)(usp_file_base_name(path) - path);
        (void)snprintf(path + kept, PATH_MAX - kept, "%.*s", (int)size, link);
    }
}

/* False for a device or a pipe, and for what cannot be made. */
static bool locate(places *all, const usp_target *target, place *to)
{
    struct stat info;
    *to = (place){ .target = target };
    bool is_stdout = strcmp(target->path, "-") == 0;
    if (is_stdout ? fstat(STDOUT_FILENO, &info) == 0 : look_at(all, target->path, &info)) {
        if (!S_ISREG(info.st_mode))
            return false;
    } else {
        char path[PATH_MAX], folder[PATH_MAX];
        (void)snprintf(path, sizeof path, "%s", target->path);
        follow_links(path);
        folder_of(path, folder);
        (void)snprintf(to->name, sizeof to->name, "%.*s", NAME_MAX, usp_file_base_name(path));
        if (is_stdout || !to->name[0] || !look_at(all, folder, &info))
            return false;
    }
    to->device = info.st_dev;
    to->inode = info.st_ino;
    return true;
}

static bool lies_at(const place *wanted, const struct stat *info)
{
    return wanted->device == info->st_dev && wanted->inode == info->st_ino;
}

/* The place that is read when this file or folder is. */
static const place *among(const places *all, const struct stat *info)
{
    for (const place *at = all->at; at < all->at + all->count; at++)
        if (lies_at(at, info) && at->name[0] != '.')
            return at;
    return NULL;
}

/* Not by fts_open(), which in glibc crashes when it is refused memory. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as a path is long, and loops are left */
static const place *in_tree(places *all, const char *path, const usp_ancestor *parent)
{
    struct stat info;
    if (!look_at(all, path, &info) || usp_is_ancestor(parent, &info))
        return NULL;
    const place *found = among(all, &info);
    if (found || !S_ISDIR(info.st_mode))
        return found;

    struct dirent **entries = NULL;
    int count = scandir(path, &entries, usp_is_visible, NULL);
    if (count < 0)
        note(all, errno);
    for (int i = 0; i < count; i++) {
        char *child;
        if (!found && asprintf(&child, "%s/%s", path, entries[i]->d_name) < 0) {
            note(all, ENOMEM);
        } else if (!found) {
            found = in_tree(all, child, &(usp_ancestor){ &info, parent });
            free(child);
        }
        free(entries[i]);
    }
    free(entries);
    return found;
}

/* A file that does not exist yet, but that the pattern will match. */
static const place *will_match(places *all, const char *pattern)
{
    char folder[PATH_MAX];
    folder_of(pattern, folder);
    usp_buffer folders = { 0 };
    const place *found = NULL;
    note(all, usp_pattern_expand(folder, &folders));
    for (size_t i = 0; !found && i < folders.size / sizeof(char *); i++) {
        struct stat info;
        if (!look_at(all, ((char **)folders.data)[i], &info))
            continue;
        for (const place *at = all->at; !found && at < all->at + all->count; at++)
            if (at->name[0] && lies_at(at, &info) &&
                fnmatch(usp_file_base_name(pattern), at->name, FNM_PERIOD) == 0)
                found = at;
    }
    usp_names_clear(&folders);
    return found;
}

static const place *in_input(places *all, const char *input)
{
    struct stat info;
    if (strcmp(input, "-") == 0)
        return fstat(STDIN_FILENO, &info) == 0 ? among(all, &info) : NULL;
    if (look_at(all, input, &info))
        return in_tree(all, input, NULL);

    usp_buffer matches = { 0 };
    const place *found = will_match(all, input);
    if (!found)
        note(all, usp_pattern_expand(input, &matches));
    for (size_t i = 0; !found && i < matches.size / sizeof(char *); i++)
        found = in_tree(all, ((char **)matches.data)[i], NULL);
    usp_names_clear(&matches);
    return found;
}

/* An input could be overwritten if a search that was cut short counted as having found nothing. */
static usp_status check_complete(const places *all, const char *output, usp_error *err)
{
    errno = all->failure;
    return errno ? usp_fail_errno(err, output, "check that it is none of the inputs") : USP_OK;
}

static usp_status add_place(places *all, const usp_target *target, usp_error *err)
{
    place *last = &all->at[all->count];
    if (!target->path || !locate(all, target, last))
        return USP_OK;
    for (const place *at = all->at; at < last; at++)
        if (at->device == last->device && at->inode == last->inode &&
            strcmp(at->name, last->name) == 0)
            return usp_fail(err, USP_EINVAL, "%s %s and %s %s are one file: choose another path",
                            at->target->flag, at->target->path, target->flag, target->path);
    all->count++;
    return USP_OK;
}

usp_status usp_check_targets(const usp_target *targets, size_t count, const char *const *inputs,
                             size_t input_count, const char *vocab, usp_error *err)
{
    places all = { .count = 0 };
    usp_status st =
        count <= USP_MAX_TARGETS ? USP_OK : usp_fail(err, USP_EINVAL, "too many outputs");
    for (size_t i = 0; st == USP_OK && i < count; i++)
        st = add_place(&all, &targets[i], err);
    for (size_t i = 0; st == USP_OK && all.count && i <= input_count; i++) {
        const char *input = i == input_count ? vocab : inputs ? inputs[i] : NULL;
        const place *found = input ? in_input(&all, input) : NULL;
        if (found)
            st = usp_fail(err, USP_EINVAL, "%s %s %s one of the inputs (%s): choose another path",
                          found->target->flag, found->target->path,
                          found->name[0] ? "would be" : "is", input);
    }
    const usp_target *named = targets;
    while (named < targets + count && !named->path)
        named++;
    return st == USP_OK && all.failure ? check_complete(&all, named->path, err) : st;
}

usp_status usp_path_reaching(const char *const *paths, size_t path_count, const char *output,
                             const char **input, usp_error *err)
{
    const usp_target target = { .path = output };
    places all = { .count = 1 };
    bool located = locate(&all, &target, &all.at[0]);
    *input = NULL;
    for (size_t i = 0; located && !*input && i < path_count; i++)
        if (paths[i] && in_input(&all, paths[i]))
            *input = paths[i];
    return *input ? USP_OK : check_complete(&all, output, err);
}
