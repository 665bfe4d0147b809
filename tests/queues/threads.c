#include "tests/queues/threads.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

static void *run_call(void *argument)
{
    call *c = argument;
    atomic_store(&c->task, gettid());
    c->status = c->run(c->argument, &c->err);
    atomic_store(&c->done, true);
    return NULL;
}

void call_start(call *c, call_function run, void *argument)
{
    *c = (call){ .run = run, .argument = argument };
    assert_int_equal(pthread_create(&c->thread, NULL, run_call, c), 0);
}

static bool is_asleep(int task)
{
    char path[64], line[512] = "";
    assert_true(snprintf(path, sizeof path, "/proc/self/task/%d/stat", task) > 0);
    FILE *file = fopen(path, "r");
    if (!file)
        return false;
    bool asleep = fgets(line, sizeof line, file) && strstr(line, ") S ");
    assert_int_equal(fclose(file), 0);
    return asleep;
}

void call_start_blocked(call *c, call_function run, void *argument)
{
    call_start(c, run, argument);
    /* Several looks in a row, since a thread also sleeps for a moment on a lock. */
    for (int looks = 0; looks < 5; looks = is_asleep(atomic_load(&c->task)) ? looks + 1 : 0) {
        assert_false(atomic_load(&c->done));
        sleep_us(1000);
    }
}

usp_status call_finish(call *c)
{
    assert_int_equal(pthread_join(c->thread, NULL), 0);
    test_err = c->err;
    return c->status;
}

void sleep_us(uint64_t microseconds)
{
    struct timespec span = { (time_t)(microseconds / 1000000),
                             (long)(microseconds % 1000000 * 1000) };
    nanosleep(&span, NULL);
}

void start_watchdog(void)
{
    alarm(300);
}
