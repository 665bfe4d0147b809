/* From what the user named to a list of files. */
#ifndef USP_PIPELINE_EXPAND_H
#define USP_PIPELINE_EXPAND_H

#include <dirent.h>
#include <sys/stat.h>
#include <unspool/base.h>

#include "src/core/buffer.h"

/* Appends a char * to `names` for each file. Clear the list whether this succeeds or not. */
usp_status usp_expand(const char *const *paths, size_t count, usp_buffer *names, usp_error *err);
void usp_names_clear(usp_buffer *names);

/* The same, but what is missing or cannot be listed is among the names too. */
usp_status usp_expand_all(const char *const *paths, size_t count, usp_buffer *names,
                          usp_error *err);

/* Why a name from that list is no file, or USP_OK. */
usp_status usp_name_failure(const char *name, usp_error *err);

/* For walks of a tree: the directories that are being listed, innermost first. */
typedef struct usp_ancestor {
    const struct stat *info;
    const struct usp_ancestor *parent;
} usp_ancestor;

bool usp_is_ancestor(const usp_ancestor *innermost, const struct stat *info);
int usp_is_visible(const struct dirent *entry); /* a filter for scandir() */

#endif
