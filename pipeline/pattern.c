#include "pipeline/pattern.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct search {
    usp_buffer *matches;
    int failure;
    bool past_wildcard;
} search;

static void note(search *s, int code)
{
    /* A looping link is a fault where it was named, and no match where a wildcard met it. */
    bool absent = code == ENOENT || code == ENOTDIR || code == ENAMETOOLONG ||
                  (code == ELOOP && s->past_wildcard);
    if (code == ENOMEM || (!absent && !s->failure))
        s->failure = code;
}

/* Takes `path`. One that was not seen in a listing may not exist. */
static void add_match(search *s, char *path, bool listed)
{
    struct stat info;
    if (!listed && lstat(path, &info) != 0)
        note(s, errno == EACCES ? ENOENT : errno);
    else if (usp_buffer_append(s->matches, &path, sizeof path))
        return;
    else
        note(s, ENOMEM);
    free(path);
}

static void descend(search *s, const char *folder, const char *name, const char *rest);

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the pattern has parts */
static void match_part(search *s, const char *folder, const char *pattern)
{
    size_t length = strcspn(pattern, "/");
    char *part = strndup(pattern, length);
    struct dirent **entries = NULL;
    int count = part ? scandir(*folder ? folder : ".", &entries, NULL, NULL) : -1;
    if (count < 0)
        note(s, part ? errno : ENOMEM);
    s->past_wildcard = true;
    for (int i = 0; i < count; i++) {
        int differs = fnmatch(part, entries[i]->d_name, FNM_PERIOD);
        if (!differs)
            descend(s, folder, entries[i]->d_name, pattern + length);
        else if (differs != FNM_NOMATCH)
            note(s, ENOMEM);
        free(entries[i]);
    }
    free(entries);
    free(part);
}

/* `name` in `folder` has matched. The parts of `rest` that have no wildcard need no listing. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void descend(search *s, const char *folder, const char *name, const char *rest)
{
    size_t plain = strcspn(rest, "*?[\\");
    if (rest[plain])
        while (plain && rest[plain - 1] != '/')
            plain--;
    char *path;
    if (s->failure == ENOMEM || asprintf(&path, "%s%s%.*s", folder, name, (int)plain, rest) < 0) {
        note(s, ENOMEM);
    } else if (!rest[plain]) {
        add_match(s, path, *name && !plain);
    } else {
        match_part(s, path, rest + plain);
        free(path);
    }
}

int usp_pattern_expand(const char *pattern, usp_buffer *matches)
{
    search s = { .matches = matches };
    descend(&s, "", "", pattern);
    return s.failure;
}
