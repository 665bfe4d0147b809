/* What the files that make random jobs share. */
#ifndef USP_TESTS_PIPELINE_JOB_PARTS_H
#define USP_TESTS_PIPELINE_JOB_PARTS_H

#include "tests/pipeline/job.h"

#define PICK(rng, array) (array)[rng_below(rng, COUNT(array))]

static inline bool one_in(test_rng *rng, uint64_t n)
{
    return rng_below(rng, n) == 0;
}

static inline int64_t between(test_rng *rng, int64_t low, int64_t high)
{
    return low + (int64_t)rng_below(rng, (uint64_t)(high - low + 1));
}

static inline void append(usp_buffer *out, const void *data, size_t size)
{
    assert_true(usp_buffer_append(out, data, size));
}

static inline void append_text(usp_buffer *out, const char *text)
{
    append(out, text, strlen(text));
}

/* Each changes random options for text into ones that suit the format. */
void job_use_token_files(job *j);
void job_use_json_lines(job *j);

/* One thing in `invalid` is wrong, or none if that is 0. */
void job_add_token_file(job *j, test_variant variant, int64_t most_bytes, uint64_t invalid);
void job_append_json(test_rng *rng, const usp_buffer *words, uint64_t invalid, usp_buffer *out);

#endif
