#include "cli/signals.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const double BLOCKED_SECONDS = 2.0;
/* timeout(1) and some launchers signal a process and then its group. That is one request. */
static const double ECHO_SECONDS = 0.1;

atomic_bool signals_ticked;
static atomic_bool deferred, stopping;
static atomic_int caught;
static atomic_uint write_edges; /* odd during a write */
static sigset_t watched;
static pthread_t watcher;

double signals_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Standard error may be the very pipe that is blocked, so it gets the line only if it has room. */
static _Noreturn void give_up(int number, const char *line)
{
    struct pollfd target = { .fd = STDERR_FILENO, .events = POLLOUT };
    if (!isatty(STDERR_FILENO))
        line++; /* the leading newline is for a progress line */
    if (poll(&target, 1, 0) == 1)
        (void)!write(STDERR_FILENO, line, strlen(line));
    _exit(SIGNALS_EXIT_BASE + number);
}

static void *watch(void *unused)
{
    const struct timespec tick = { .tv_nsec = SIGNALS_TICK_MS * 1000000L };
    double caught_at = 0, moved_at = 0;
    unsigned edges_seen = 0;
    for (;;) {
        int number = sigtimedwait(&watched, NULL, &tick);
        if (stopping)
            return unused;
        double now = signals_now();
        if (number > 0 && !deferred)
            _exit(SIGNALS_EXIT_BASE + number);
        if (number > 0 && !caught) {
            caught = number;
            caught_at = now;
        } else if (number > 0 && now - caught_at > ECHO_SECONDS) {
            give_up(number, "\nunspool: a second signal: stopped without saving\n");
        }

        unsigned edges = write_edges;
        if (!caught || number > 0 || edges % 2 == 0 || edges != edges_seen)
            moved_at = now;
        else if (now - moved_at > BLOCKED_SECONDS)
            give_up(caught, "\nunspool: the output is blocked: stopped without saving\n");
        edges_seen = edges;
        signals_ticked = true;
    }
}

usp_status signals_start(usp_error *err)
{
    /* As failed writes, these two are handled where they happen. */
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);

    sigemptyset(&watched);
    sigaddset(&watched, SIGINT);
    sigaddset(&watched, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &watched, NULL);
    (void)signal(SIGINT, SIG_DFL); /* a script's background job starts with it ignored */
    (void)signal(SIGTERM, SIG_DFL);
    int cause = pthread_create(&watcher, NULL, watch, NULL);
    if (cause)
        return usp_error_set(err, USP_ENOMEM, "cannot start a thread: %s", strerror(cause));
    return USP_OK;
}

void signals_stop(void)
{
    stopping = true;
    pthread_kill(watcher, SIGINT);
    pthread_join(watcher, NULL);
}

void signals_defer(void)
{
    deferred = true;
}

int signals_caught(void)
{
    return caught;
}

void signals_begin_write(void)
{
    write_edges++;
}

void signals_end_write(void)
{
    write_edges++;
}
