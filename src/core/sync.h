/* Deadlines on the monotonic clock, and the library's threads. */
#ifndef USP_CORE_SYNC_H
#define USP_CORE_SYNC_H

#include <pthread.h>
#include <unspool/base.h>

/* Starts as { .timeout_ms = T }. The clock is first read when a call has to wait. */
typedef struct usp_deadline {
    int64_t timeout_ms;
    int64_t at_ns;
} usp_deadline;

int64_t usp_now_ns(void);

/* What is left, as a timeout for another call: rounded up, 0 once expired, or USP_FOREVER. */
int64_t usp_deadline_left(usp_deadline *deadline);

/* Conditions must come from here, so that setting the wall clock does not move a deadline. */
void usp_cond_init(pthread_cond_t *cond);

/* One wait. Returns false, without waiting, once the deadline has passed, so
 *     while (!ready) if (!usp_cond_wait(...)) return timeout;
 * always looks at its condition once more before it gives up. */
bool usp_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, usp_deadline *deadline);

/* The thread blocks all signals, which therefore reach the program's own threads. */
usp_status usp_thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                            usp_error *err);

#endif
