/* A shell pattern's matches. glob() passes over a failure to read a directory, and glibc's frees
 * its names twice when memory runs out. */
#ifndef USP_PIPELINE_PATTERN_H
#define USP_PIPELINE_PATTERN_H

#include "src/core/buffer.h"

/* Appends a char * to `matches` for each, in no order; usp_names_clear() frees them. It goes on
 * past a directory that cannot be listed, and returns 0 or the errno of a failure. */
int usp_pattern_expand(const char *pattern, usp_buffer *matches);

#endif
