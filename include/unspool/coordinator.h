/* A group of threads that stop together and report one result. The first stop decides that result:
 * what goes wrong afterwards is taken to be its consequence.
 *
 * Threads: every call but usp_coordinator_free() may be made from any thread at any time. Steps and
 *          stop callbacks must not free or join their own coordinator. */
#ifndef UNSPOOL_COORDINATOR_H
#define UNSPOOL_COORDINATOR_H

#include <unspool/base.h>

typedef struct usp_coordinator usp_coordinator;

/* Ownership: yours until usp_coordinator_free(), which stops and joins. So free the coordinator
 *            before anything that its steps and stop callbacks use.
 * Errors:    USP_ENOMEM. */
USP_API usp_status usp_coordinator_new(usp_coordinator **out, usp_error *err);
USP_API void usp_coordinator_free(usp_coordinator *c);

/* Zeroed memory for a step's context, which lasts until the coordinator is freed, or NULL. */
USP_API void *usp_coordinator_allocate(usp_coordinator *c, size_t size);

/* Has `stop` called once, to wake whatever a step may be waiting on: at the first stop, on the
 * thread that causes it and in the order of registration, or at once if that has happened. `cause`
 * is NULL for a clean stop. No lock of the coordinator is held.
 * Errors: USP_EINVAL; USP_ENOMEM. `stop` is never called after a failure. */
USP_API usp_status usp_coordinator_on_stop(usp_coordinator *c,
                                           void (*stop)(void *context, const usp_error *cause),
                                           void *context, usp_error *err);

/* Starts one thread, with all signals blocked, that repeats `step` while it returns USP_OK and no
 * stop is requested. USP_END ends that thread alone. Any other status stops everything, with the
 * message that the step left in its `err`. After a stop this succeeds and `step` never runs.
 * Errors: USP_EINVAL; USP_ENOMEM. */
USP_API usp_status usp_coordinator_start(usp_coordinator *c,
                                         usp_status (*step)(void *context, usp_error *err),
                                         void *context, usp_error *err);

/* Asks every thread to end after its present step, and does not wait for that. The stop is clean if
 * `cause` is NULL or its status is USP_OK or USP_END. */
USP_API void usp_coordinator_request_stop(usp_coordinator *c, const usp_error *cause);
USP_API bool usp_coordinator_should_stop(const usp_coordinator *c);

/* Waits until every thread has ended and no stop callback is running. It requests no stop.
 * Errors: the cause of the stop, again at each call; USP_ETIMEOUT, whose message also gives that
 *         cause; USP_ESTATE if called from one of the coordinator's threads. */
USP_API usp_status usp_coordinator_join(usp_coordinator *c, int64_t timeout_ms, usp_error *err);

#endif
