/* What the command needs of a pipeline beyond the public API. It is not installed or exported. */
#ifndef USP_PIPELINE_FRONT_END_H
#define USP_PIPELINE_FRONT_END_H

#include <unspool/checkpoint.h>

/* As usp_pipeline_load(), for a checkpoint that you have loaded. Messages call it `name`. */
usp_status usp_pipeline_resume(usp_pipeline *pipeline, const usp_checkpoint *checkpoint,
                               const char *name, usp_error *err);

/* Copies `pattern` with each {rank} replaced.
 * Errors: USP_EINVAL, which starts with `flag`, if it does not fit, or if the options have several
 *         ranks and the pattern has no {rank}. */
usp_status usp_rank_path(const char *flag, const char *pattern, const usp_options *options,
                         char *out, size_t capacity, usp_error *err);

/* Which of `paths` (names, directories or globs) takes in the file `output`, or will once that is
 * made. *input is that one, or NULL if none does.
 * Errors: USP_ENOMEM or USP_EIO if the search could not be completed. */
usp_status usp_path_reaching(const char *const *paths, size_t path_count, const char *output,
                             const char **input, usp_error *err);

#endif
