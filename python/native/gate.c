#include "python/native/native.h"

void gate_init(gate *gate)
{
    *gate = (struct gate){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, 0, 0 };
}

static bool lock_within_slice(gate *gate)
{
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_nsec += SLICE_MS * 1000000L;
    end.tv_sec += end.tv_nsec / 1000000000L;
    end.tv_nsec %= 1000000000L;
    if (pthread_mutex_timedlock(&gate->turnstile, &end) != 0)
        return false;
    bool locked = pthread_mutex_timedlock(&gate->lock, &end) == 0;
    pthread_mutex_unlock(&gate->turnstile);
    return locked;
}

bool gate_enter(gate *gate)
{
    unsigned long self = (unsigned long)pthread_self();
    if (gate->holder == self) {
        raise_status(USP_ESTATE, "called from inside another call on the same object");
        return false;
    }
    bool locked = !gate->waiting && pthread_mutex_trylock(&gate->lock) == 0;
    while (!locked) {
        gate->waiting++;
        PyThreadState *thread = PyEval_SaveThread();
        locked = lock_within_slice(gate);
        PyEval_RestoreThread(thread);
        gate->waiting--;
        if (!locked && PyErr_CheckSignals() < 0)
            return false;
    }
    gate->holder = self;
    return true;
}

void gate_leave(gate *gate)
{
    gate->holder = 0;
    pthread_mutex_unlock(&gate->lock);
}
