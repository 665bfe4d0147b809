/* What every C test includes: cmocka, scratch files and seeded numbers. */
#ifndef USP_TESTS_SUPPORT_H
#define USP_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <unspool/base.h>

#include "src/core/random.h"

/* The error that the two checks below look at. Pass &test_err, on the test's own thread. */
extern usp_error test_err;

#define assert_ok(call) check_status(call, USP_OK, "", __FILE__, __LINE__)

/* The call must return `status`, with `text` somewhere in its message. */
#define assert_fails(call, status, text) check_status(call, status, text, __FILE__, __LINE__)

void check_status(usp_status got, usp_status want, const char *text, const char *file, int line);

#ifdef __clang_analyzer__
/* The analyser cannot see that a failed assertion leaves the test. */
#undef assert_ok
#undef assert_true
#undef assert_non_null
#undef fail
#define assert_true(condition) ((condition) ? (void)0 : abort())
#define assert_ok(call) assert_true((call) == USP_OK)
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#define fail() abort()
#endif

/* A long loop over seeded cases takes one in this many. The thread sanitizer is some ten times
 * slower, and sees a race in any case that reaches it, whether or not that case goes wrong. */
extern const unsigned case_stride;

/* A path in this program's scratch directory, which is removed at exit. It lasts until then. */
const char *scratch_path(const char *name);

/* Write a scratch file and return its path. */
const char *scratch_file(const char *name, const void *data, size_t size);
const char *scratch_text(const char *name, const char *text);

typedef struct test_rng {
    uint64_t seed, count;
} test_rng;

static inline uint64_t rng_below(test_rng *rng, uint64_t bound)
{
    return usp_random_below(rng->seed, rng->count++, bound);
}

#endif
