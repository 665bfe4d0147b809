/* From what the user named to a list of files. */
#ifndef USP_PIPELINE_EXPAND_H
#define USP_PIPELINE_EXPAND_H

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

#endif
