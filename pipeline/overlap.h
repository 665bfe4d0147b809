/* Keeps what a job writes away from what it reads. */
#ifndef USP_PIPELINE_OVERLAP_H
#define USP_PIPELINE_OVERLAP_H

#include <unspool/base.h>

typedef struct usp_target {
    const char *flag; /* for the message, such as "-o" */
    const char *path; /* NULL is passed over */
} usp_target;

enum { USP_MAX_TARGETS = 16 };

/* USP_EINVAL if two targets are one file, or if one is `vocab` (may be NULL), is among the inputs,
 * or would be once it is made in a directory or under a glob. Walks the inputs once. */
usp_status usp_check_targets(const usp_target *targets, size_t count, const char *const *inputs,
                             size_t input_count, const char *vocab, usp_error *err);

#endif
