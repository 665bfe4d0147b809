/* Whole reads and atomic writes. */
#ifndef USP_CORE_FILE_H
#define USP_CORE_FILE_H

#include <unspool/base.h>

/* Opens an input relative to the directory `dir` (or AT_FDCWD); "-" is a copy of standard input.
 * `size` is -1 for what is not a regular file. A directory is an error. Opening a named pipe does
 * not wait for its writer, so wait for it to be readable before each read. */
usp_status usp_file_open(int dir, const char *path, int *fd, int64_t *size, usp_error *err);

/* Reads exactly `size` bytes. A file that ends sooner has shrunk, which is USP_EDATA. */
usp_status usp_file_read_at(const char *name, int fd, void *data, size_t size, uint64_t offset,
                            usp_error *err);

/* Replaces a file so that a crash leaves either the old content or the new. */
usp_status usp_file_replace(const char *path, const void *data, size_t size, usp_error *err);

/* The part of a path after its last slash. */
const char *usp_file_base_name(const char *path);

#endif
