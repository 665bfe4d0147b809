/* Deadlines, threads, cancellation and the choice of kernels. */
#include "tests/support/support.h"

#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/core/cancel.h"
#include "src/core/cpu.h"
#include "src/core/sync.h"

static void zero_never_waits_and_extremes_never_end(void **state)
{
    (void)state;
    assert_int_equal(usp_deadline_left(&(usp_deadline){ .timeout_ms = 0 }), 0);
    assert_int_equal(usp_deadline_left(&(usp_deadline){ .timeout_ms = -7 }), USP_FOREVER);
    assert_int_equal(usp_deadline_left(&(usp_deadline){ .timeout_ms = INT64_MAX }), USP_FOREVER);
}

static void a_deadline_starts_at_its_first_use_and_runs_down(void **state)
{
    (void)state;
    usp_deadline deadline = { .timeout_ms = 1000000 };
    usleep(2000);
    assert_int_equal(usp_deadline_left(&deadline), 1000000);
    usleep(5000);
    assert_in_range(usp_deadline_left(&deadline), 1, 1000000 - 5);
}

static void a_wait_sleeps_for_its_whole_timeout(void **state)
{
    (void)state;
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t cond;
    usp_cond_init(&cond);
    usp_deadline deadline = { .timeout_ms = 30 };
    int64_t start = usp_now_ns();
    int waits = 0;
    pthread_mutex_lock(&mutex);
    while (usp_cond_wait(&cond, &mutex, &deadline))
        waits++;
    pthread_mutex_unlock(&mutex);
    pthread_cond_destroy(&cond);
    assert_true(usp_now_ns() - start >= 30000000);
    assert_in_range(waits, 1, 5); /* on the wrong clock it would spin */
}

typedef struct meeting {
    pthread_mutex_t mutex;
    pthread_cond_t cond;
    bool arrived;
    sigset_t mask;
} meeting;

static void *arrive(void *argument)
{
    meeting *place = argument;
    pthread_mutex_lock(&place->mutex);
    pthread_sigmask(SIG_SETMASK, NULL, &place->mask);
    place->arrived = true;
    pthread_cond_signal(&place->cond);
    pthread_mutex_unlock(&place->mutex);
    return NULL;
}

static void a_thread_blocks_signals_and_ends_a_wait(void **state)
{
    (void)state;
    const int64_t timeouts[] = { USP_FOREVER, 1000000, INT64_MAX / 2000000, INT64_MAX };
    for (size_t i = 0; i < sizeof timeouts / sizeof *timeouts; i++) {
        meeting place = { .mutex = PTHREAD_MUTEX_INITIALIZER };
        usp_deadline deadline = { .timeout_ms = timeouts[i] };
        pthread_t thread;
        usp_cond_init(&place.cond);
        pthread_mutex_lock(&place.mutex);
        assert_ok(usp_thread_start(&thread, arrive, &place, &test_err));
        while (!place.arrived)
            assert_true(usp_cond_wait(&place.cond, &place.mutex, &deadline));
        pthread_mutex_unlock(&place.mutex);
        pthread_join(thread, NULL);
        pthread_cond_destroy(&place.cond);

        sigset_t mine;
        pthread_sigmask(SIG_SETMASK, NULL, &mine);
        assert_true(sigismember(&place.mask, SIGINT) && sigismember(&place.mask, SIGTERM));
        assert_false(sigismember(&mine, SIGTERM));
    }
}

static void *cancel_soon(void *cancel)
{
    usleep(10000);
    usp_cancel_set(cancel);
    return NULL;
}

static void cancel_wakes_a_reader_and_stays_set(void **state)
{
    (void)state;
    usp_cancel *cancel;
    int ends[2];
    pthread_t thread;
    assert_ok(usp_cancel_new(true, &cancel, &test_err));
    assert_int_equal(pipe(ends), 0);
    assert_false(usp_cancel_is_set(cancel));
    assert_ok(usp_thread_start(&thread, cancel_soon, cancel, &test_err));
    assert_false(usp_cancel_wait_readable(cancel, ends[0]));
    pthread_join(thread, NULL);

    for (int i = 0; i < 100000; i++) /* more than a pipe holds */
        usp_cancel_set(cancel);
    assert_true(usp_cancel_is_set(cancel));
    assert_false(usp_cancel_wait_readable(cancel, ends[0]));
    close(ends[0]);
    close(ends[1]);
    usp_cancel_free(cancel);
}

static void data_or_the_end_of_a_pipe_ends_the_wait(void **state)
{
    (void)state;
    usp_cancel *cancel;
    int ends[2];
    char byte;
    assert_ok(usp_cancel_new(true, &cancel, &test_err));
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], "x", 1), 1);
    assert_true(usp_cancel_wait_readable(cancel, ends[0]));
    assert_int_equal(read(ends[0], &byte, 1), 1);
    close(ends[1]);
    assert_true(usp_cancel_wait_readable(cancel, ends[0]));

    usp_cancel_set(NULL);
    assert_false(usp_cancel_is_set(NULL));
    assert_true(usp_cancel_wait_readable(NULL, ends[0]));
    close(ends[0]);
    usp_cancel_free(cancel);
    usp_cancel_free(NULL);
}

/* The choice is made once in a process, so this must be its first caller. */
static void the_environment_can_choose_the_portable_kernels(void **state)
{
    (void)state;
    assert_int_equal(setenv("UNSPOOL_CPU", "portable", 1), 0);
    assert_false(usp_cpu_avx2());
}

static void only_the_allowed_cores_count(void **state)
{
    (void)state;
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(usp_cpu_count(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
    int quota = usp_cpu_quota("/sys/fs/cgroup");
    assert_int_equal(usp_cpu_count(), CPU_COUNT(&all) < quota ? CPU_COUNT(&all) : quota);
}

static void a_containers_quota_counts_as_its_cores(void **state)
{
    (void)state;
    const char *cgroups = scratch_path(".");
    assert_int_equal(usp_cpu_quota(cgroups), INT_MAX);
    assert_int_equal(mkdir(scratch_path("cpu"), 0700), 0);
    scratch_text("cpu/cpu.cfs_period_us", "100000\n");
    scratch_text("cpu/cpu.cfs_quota_us", "300000\n");
    assert_int_equal(usp_cpu_quota(cgroups), 3);
    scratch_text("cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(usp_cpu_quota(cgroups), INT_MAX);

    static const struct {
        const char *text;
        int cores;
    } cases[] = { { "150000 100000\n", 2 }, { "1000 100000\n", 1 }, { "max 100000\n", INT_MAX },
                  { "5 0\n", INT_MAX },     { "", INT_MAX },        { "99999999999 1", INT_MAX } };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        scratch_text("cpu.max", cases[i].text);
        assert_int_equal(usp_cpu_quota(cgroups), cases[i].cores);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(zero_never_waits_and_extremes_never_end),
        cmocka_unit_test(a_deadline_starts_at_its_first_use_and_runs_down),
        cmocka_unit_test(a_wait_sleeps_for_its_whole_timeout),
        cmocka_unit_test(a_thread_blocks_signals_and_ends_a_wait),
        cmocka_unit_test(cancel_wakes_a_reader_and_stays_set),
        cmocka_unit_test(data_or_the_end_of_a_pipe_ends_the_wait),
        cmocka_unit_test(the_environment_can_choose_the_portable_kernels),
        cmocka_unit_test(only_the_allowed_cores_count),
        cmocka_unit_test(a_containers_quota_counts_as_its_cores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
