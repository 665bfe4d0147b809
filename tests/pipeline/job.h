/* A job is files and options. A run is a pipeline on a job, with the reference in step beside it.
 */
#ifndef USP_TESTS_PIPELINE_JOB_H
#define USP_TESTS_PIPELINE_JOB_H

#include "tests/pipeline/reference.h"
#include "tests/support/compress.h"

#define COUNT(array) (sizeof(array) / sizeof(array)[0])

enum { REAL_BLOCK = 256 << 10, PATIENCE_MS = 30000 };

typedef struct job {
    ref_corpus corpus;
    bool has_state;
    bool custom;  /* its bytes go through a caller's tokenizer */
    test_rng rng; /* for the test's own choices */
} job;

/* Default options and no files. Set options, add files, then call ref_prepare(). */
void job_init(job *j, size_t block_size);
void job_add_file(job *j, test_variant variant, const void *text, size_t size, size_t piece);

/* Adds `size` bytes of sample_text(). */
void job_add_sample(job *j, test_variant variant, size_t size, size_t piece);

/* Writes a vocabulary of these words, which end with NULL. */
void job_set_vocab(job *j, const char *const *words);

/* A prepared job with awkward text and any options. It has small blocks, or for seeds from
 * LARGE_JOBS on real ones, and files large enough to have access points. */
#define LARGE_JOBS UINT64_C(1000000000)
void job_random(job *j, uint64_t seed);
int64_t job_random_max_record(job *j);
void job_free(job *j);

/* Calls `test` on the random jobs of `count` seeds from `first` on, by case_stride. In the
 * environment, UNSPOOL_TEST_SEED and UNSPOOL_TEST_JOBS replace the two. */
void for_random_jobs(uint64_t first, uint64_t count, void (*test)(job *j));

/* A cmocka teardown that prints the random job at which a test failed. */
int job_report(void **state);

/* Collects a pipeline's warnings, each with a line end, until the next call. */
const char *collect_warnings(usp_options *options);
size_t count_of(const char *text, const char *part);

/* Opens a pipeline with the job's options as they are now, and declares its state. */
usp_pipeline *job_open(const job *j, int64_t threads);

typedef struct run {
    job *job;
    usp_pipeline *pipeline;
    ref_place place;
    usp_status accepted; /* an error that may come instead of any batch, if not USP_OK */
    bool impatient;      /* asks for each batch with short timeouts, and counts them */
    int64_t timeouts;
} run;

run run_start(job *j, int64_t threads);

/* Compares a batch with the one that the reference has just made. */
void run_compare(const run *r, usp_batch *batch, const ref_batch *expected);

/* Takes a batch from both, compares everything, and saves the state. Returns the status of both. */
usp_status run_step(run *r);

/* Steps until that is not USP_OK, or `most` times, or a few epochs into a job without end. */
usp_status run_steps(run *r, int64_t most);
bool run_is_far_enough(const run *r);

/* Steps to the end, which must be `last`, and frees the pipeline. */
void run_finish(run *r, usp_status last);

typedef struct run_mark {
    usp_bytes bytes;
    ref_place place;
} run_mark;

run_mark run_checkpoint(run *r);
void run_restore(run *r, const run_mark *mark);

/* Replaces the pipeline with a new one that is restored from `mark`. */
void run_reopen(run *r, const run_mark *mark, int64_t threads);

#endif
