#include "src/core/sync.h"

#include <signal.h>
#include <time.h>

#include "src/core/error.h"

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
#define LONGEST_MS (INT64_MAX / NS_PER_MS / 2) /* over a century */

int64_t usp_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

int64_t usp_deadline_left(usp_deadline *deadline)
{
    if (deadline->timeout_ms < 0 || deadline->timeout_ms > LONGEST_MS)
        return USP_FOREVER;
    if (deadline->timeout_ms == 0)
        return 0;
    int64_t now = usp_now_ns();
    if (!deadline->at_ns)
        deadline->at_ns = now + deadline->timeout_ms * NS_PER_MS;
    return now >= deadline->at_ns ? 0 : (deadline->at_ns - now + NS_PER_MS - 1) / NS_PER_MS;
}

void usp_cond_init(pthread_cond_t *cond)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool usp_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, usp_deadline *deadline)
{
    int64_t left = usp_deadline_left(deadline);
    if (left == 0)
        return false;
    if (left == USP_FOREVER) {
        pthread_cond_wait(cond, mutex);
    } else {
        struct timespec at = { deadline->at_ns / NS_PER_S, deadline->at_ns % NS_PER_S };
        pthread_cond_timedwait(cond, mutex, &at);
    }
    return true;
}

usp_status usp_thread_start(pthread_t *thread, void *(*run)(void *), void *argument, usp_error *err)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int code = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (code == 0)
        return USP_OK;
    char text[128];
    return usp_fail(err, USP_ENOMEM, "cannot start a thread: %s",
                    strerror_r(code, text, sizeof text));
}
