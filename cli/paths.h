/* Checks a path that a command will write, before the work starts. */
#ifndef CLI_PATHS_H
#define CLI_PATHS_H

#include "cli/command.h"

/* USP_EINVAL if `path` is an input, or would be one of a resume once it exists. */
usp_status paths_check_state(const cli_args *args, const char *path, usp_error *err);

/* USP_EINVAL if the files in a model's folder would be inputs, or be read as `valid` (or NULL). */
usp_status paths_check_folder(const cli_args *args, const char *valid, const char *folder,
                              usp_error *err);

/* USP_EINVAL if `path` is an input; USP_EIO if it plainly cannot be written. */
usp_status paths_check_output(const cli_args *args, const char *path, usp_error *err);

#endif
