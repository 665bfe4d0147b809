/* Folders that trainers and monitors write into. */
#ifndef USP_LEARN_FOLDER_H
#define USP_LEARN_FOLDER_H

#include <unspool/base.h>

/* "folder/name", for free(); NULL when out of memory. */
char *usp_path_join(const char *folder, const char *name);

/* Makes a folder and its parents, unless they exist. */
usp_status usp_folder_make(const char *path, usp_error *err);

/* Makes a model's folder, and keeps other trainers out of it until `fd` is closed. That is -1 after
 * a failure, which is USP_ESTATE if one of them is there. */
usp_status usp_folder_lock(const char *folder, int *fd, usp_error *err);

/* Calls `visit` with the name of each entry, until it fails. */
typedef usp_status usp_folder_visitor(void *context, const char *name, usp_error *err);
usp_status usp_folder_list(const char *path, usp_folder_visitor *visit, void *context,
                           usp_error *err);

/* Replaces `to` atomically. */
usp_status usp_file_copy(const char *from, const char *to, usp_error *err);

/* A folder and all that is in it, following no link. Removing what is not there succeeds. */
usp_status usp_folder_remove(const char *path, usp_error *err);
usp_status usp_folder_sync(const char *path, usp_error *err);

#endif
