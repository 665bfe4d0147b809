/* Calls made on other threads. cmocka's checks are for the test's own thread, so a call only
 * records its result. */
#ifndef USP_TESTS_QUEUES_THREADS_H
#define USP_TESTS_QUEUES_THREADS_H

#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/support.h"

typedef usp_status (*call_function)(void *argument, usp_error *err);

typedef struct call {
    call_function run;
    void *argument;
    pthread_t thread;
    atomic_int task; /* the kernel's number for the thread, once it runs */
    atomic_bool done;
    usp_status status;
    usp_error err;
} call;

void call_start(call *c, call_function run, void *argument);

/* Also waits until the call is asleep, and fails if it returns instead. */
void call_start_blocked(call *c, call_function run, void *argument);

/* Waits for the call and returns its status, with its error in test_err. */
usp_status call_finish(call *c);

void sleep_us(uint64_t microseconds);

/* Turns a hang into a failure of the whole program. */
void start_watchdog(void);

#endif
