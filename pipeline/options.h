#ifndef USP_PIPELINE_OPTIONS_H
#define USP_PIPELINE_OPTIONS_H

#include <unspool/options.h>

/* Copies a caller's options, or the defaults for NULL, and checks each against its range. */
usp_status usp_options_take(const usp_options *given, usp_options *out, usp_error *err);

bool usp_options_raw(const usp_options *options);

/* The encoding to convert from, or NULL if the bytes are used as they are. */
const char *usp_options_conversion(const usp_options *options);

/* USP_EMISMATCH names the first option that shapes the stream and differs. A vocabulary may be
 * renamed, so its content is for the caller to compare. */
usp_status usp_options_compare(const usp_options *saved, const char *name, const usp_options *other,
                               const char *other_name, usp_error *err);

/* Bytes in one step of a finished sequence. */
size_t usp_options_step_size(const usp_options *options);

#endif
