#include "tests/races/race.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "src/core/sync.h"
#include "tests/queues/threads.h"

enum { HUNG_SECONDS = 120, MOST_RACERS = 4 * MOST_THREADS };

const usp_error race_cause = { USP_EIO, "the test's own cause" };

typedef struct entrant {
    racer racer;
    void (*play)(racer *me);
    pthread_t thread;
} entrant;

static char title[96];
static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
static entrant entrants[MOST_RACERS];
static counter timeouts, endings;

static struct round {
    uint64_t seed;
    bool patient;
    int entered;
    counter steps, ending;
    int64_t end_at;
    void (*end)(void *shared);
    void *shared;
} now;

void race_fail(const char *what, const char *file, int line)
{
    (void)fprintf(stderr, "%s:%d: not true: %s\n%s", file, line, what, title);
    abort();
}

int __wrap_usp_cpu_count(void)
{
    return MOST_THREADS;
}

static void on_hang(int signal)
{
    static const char text[] = "a thread never woke\n";
    (void)signal;
    if (write(STDERR_FILENO, text, sizeof text - 1) > 0)
        (void)!write(STDERR_FILENO, title, strlen(title));
    abort();
}

static uint64_t setting(const char *name)
{
    const char *text = getenv(name);
    char *end = NULL;
    uint64_t value = text ? strtoull(text, &end, 10) : 0;
    if (text && (end == text || *end))
        fail_msg("%s is not a whole number", name);
    return value;
}

void race_rounds(void (*round)(test_rng *rng, int threads))
{
    /* A round of 64 costs as much as all the others. */
    static const int counts[] = { 1, 2, 3, 8, 1, 2, 3, 8, 2, 3, MOST_THREADS };
    const uint64_t first = setting("UNSPOOL_RACE_SEED"), cycle = sizeof counts / sizeof *counts;
    const int64_t until = usp_now_ns() + (int64_t)setting("UNSPOOL_RACE_SECONDS") * 1000000000;
    assert_true(signal(SIGALRM, on_hang) != SIG_ERR);
    timeouts = endings = 0;
    uint64_t seed = first;
    for (; seed - first < 2 * cycle || usp_now_ns() < until; seed++) {
        int threads = counts[seed % cycle];
        (void)snprintf(title, sizeof title, "with %d threads and UNSPOOL_RACE_SEED=%" PRIu64 "\n",
                       threads, seed);
        now = (struct round){ .seed = seed, .patient = seed % 2, .end_at = -1 };
        test_rng rng = race_rng(0);
        alarm(HUNG_SECONDS);
        round(&rng, threads);
    }
    alarm(0);
    print_message("%" PRIu64 " rounds, %" PRId64 " ended midway, %" PRId64 " timeouts\n",
                  seed - first, count_of(&endings), count_of(&timeouts));
}

test_rng race_rng(uint64_t stream)
{
    return (test_rng){ usp_random_key(now.seed, stream), 0 };
}

static void *enter(void *argument)
{
    entrant *e = argument;
    pthread_rwlock_rdlock(&gate);
    pthread_rwlock_unlock(&gate);
    e->play(&e->racer);
    return NULL;
}

void race_add(int count, void (*play)(racer *me), void *shared)
{
    for (int i = 0; i < count; i++) {
        require(now.entered < MOST_RACERS);
        if (!now.entered)
            pthread_rwlock_wrlock(&gate);
        entrant *e = &entrants[now.entered++];
        *e = (entrant){ .racer = { shared, i, race_rng(1000 + (uint64_t)now.entered), { 0 } },
                        .play = play };
        require(pthread_create(&e->thread, NULL, enter, e) == 0);
    }
}

void race_run(void)
{
    if (now.entered)
        pthread_rwlock_unlock(&gate);
    while (now.entered)
        require(pthread_join(entrants[--now.entered].thread, NULL) == 0);
}

void race_end_at(int64_t at, void (*end)(void *shared), void *shared)
{
    now.steps = now.ending = 0;
    now.end_at = at;
    now.end = end;
    now.shared = shared;
}

bool race_is_ending(void)
{
    return count_of(&now.ending);
}

int64_t race_step(test_rng *rng)
{
    /* Now and then long enough for the timeouts of others to run out. */
    if (!rng_below(rng, 16))
        sleep_us(rng_below(rng, 16) ? 1 : 1200);
    if (count_up(&now.steps, 1) == now.end_at) {
        count_up(&now.ending, 1);
        count_up(&endings, 1);
        now.end(now.shared);
    }
    static const int64_t choices[] = { 0, 1, 1, USP_FOREVER };
    return now.patient ? USP_FOREVER : choices[rng_below(rng, 4)];
}

bool timed_out(usp_status status, int64_t timeout_ms)
{
    if (status != USP_ETIMEOUT)
        return false;
    require(timeout_ms != USP_FOREVER);
    count_up(&timeouts, 1);
    return true;
}
