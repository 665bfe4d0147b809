/* Seeded rounds in which 1 to 64 threads race against a close, a cancel and their timeouts.
 *
 * UNSPOOL_RACE_SECONDS repeats each test for so long, and UNSPOOL_RACE_SEED is the first round's
 * seed. A seed fixes a round's sizes and each thread's choices, but not how the threads interleave.
 *
 * What is counted here is counted with relaxed atomics, which order nothing. So the tests hide no
 * missing lock from the thread sanitizer. */
#ifndef USP_TESTS_RACES_RACE_H
#define USP_TESTS_RACES_RACE_H

#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/support.h"

#define MOST_THREADS 64

typedef _Atomic int64_t counter;

/* Returns the value before. */
static inline int64_t count_up(counter *c, int64_t by)
{
    return atomic_fetch_add_explicit(c, by, memory_order_relaxed);
}

static inline int64_t count_of(counter *c)
{
    return count_up(c, 0);
}

/* An assertion for any thread. It names the round, and ends the program. */
#define require(condition) ((condition) ? (void)0 : race_fail(#condition, __FILE__, __LINE__))
_Noreturn void race_fail(const char *what, const char *file, int line);

typedef struct racer {
    void *shared;
    int number; /* among those that were started together, from 0 */
    test_rng rng;
    usp_error err;
} racer;

/* The cause that tests cancel with. */
extern const usp_error race_cause;

/* Calls `round` with 1, 2, 3, 8 and 64 threads. A round that does not end fails the program. */
void race_rounds(void (*round)(test_rng *rng, int threads));

/* Starts `count` threads, which wait for race_run(). */
void race_add(int count, void (*play)(racer *me), void *shared);

/* Has `end` called by whichever thread makes call number `at`, from 0, of race_step(). */
void race_end_at(int64_t at, void (*end)(void *shared), void *shared);
bool race_is_ending(void);

/* Lets the threads go, and joins them. */
void race_run(void);

/* Call before each call under test. It may pause or end the race, and returns a timeout. In some
 * rounds that is always USP_FOREVER, since calls that time out would make up for a lost wake-up. */
int64_t race_step(test_rng *rng);

/* Whether `status` is a timeout, which it requires to be possible. */
bool timed_out(usp_status status, int64_t timeout_ms);

/* For -Wl,--wrap: so many cores that a pipeline or a session starts 64 threads, on any machine. */
int __wrap_usp_cpu_count(void);

/* A generator for a thread that the library starts. */
test_rng race_rng(uint64_t stream);

#endif
