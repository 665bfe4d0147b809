#include "python/native/native.h"

void gate_open(gate *gate, void *handle)
{
    *gate = (struct gate){ .kind = gate->kind,
                           .handle = handle,
                           .generation = generation,
                           .closed = gate->closed,
                           .turnstile = PTHREAD_MUTEX_INITIALIZER,
                           .lock = PTHREAD_MUTEX_INITIALIZER };
}

void gate_free_handle(gate *gate)
{
    void *handle = gate->handle;
    gate->handle = NULL;
    if (!handle || gate->generation != generation)
        return;
    PyThreadState *thread = gil_release();
    gate->kind->free(handle);
    gil_acquire(thread);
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

bool gate_lock(gate *gate)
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

bool gate_enter(gate *gate)
{
    if (!gate->closed) {
        if (gate->generation != generation) {
            raise_status(USP_ESTATE, gate->kind->forked);
            return false;
        }
        if (!gate_lock(gate))
            return false;
        if (!gate->closed)
            return true;
        gate_leave(gate);
    }
    raise_status(USP_ECANCELLED, gate->kind->closed);
    return false;
}

void gate_leave(gate *gate)
{
    if (gate->closed) /* while still inside, so that whoever comes next finds its files released */
        gate_free_handle(gate);
    gate->holder = 0;
    pthread_mutex_unlock(&gate->lock);
}
