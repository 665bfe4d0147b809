/* One thread takes SIGINT and SIGTERM and keeps time, so no system call is ever interrupted and a
 * busy loop has only a flag to test. */
#ifndef CLI_SIGNALS_H
#define CLI_SIGNALS_H

#include <stdatomic.h>
#include <unspool/base.h>

enum { SIGNALS_TICK_MS = 50, SIGNALS_EXIT_BASE = 128 };

/* Call it before any other thread starts. A signal then ends the process at once, with 128 + n. */
usp_status signals_start(usp_error *err);
void signals_stop(void);

/* From now on a first signal is only noted. The process still ends at a second one, or if a write
 * then stays blocked for two seconds. */
void signals_defer(void);

/* The signal that was noted, or 0. */
int signals_caught(void);

/* Put these around a write that may block. */
void signals_begin_write(void);
void signals_end_write(void);

extern atomic_bool signals_ticked;

/* True once for each tick, and straight after a signal. */
static inline bool signals_take_tick(void)
{
    return atomic_load_explicit(&signals_ticked, memory_order_relaxed) &&
           atomic_exchange(&signals_ticked, false);
}

/* Seconds on the monotonic clock. */
double signals_now(void);

#endif
