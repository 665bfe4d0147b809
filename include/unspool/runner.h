/* Queue runners: threads of a coordinator that repeat a step which feeds a queue or a saver.
 *
 * The last thread whose step returns USP_END closes the target, so a step that passes on USP_END
 * from the queue it reads carries the end of input downstream. A stop of the coordinator cancels
 * the target with its cause, so the first error anywhere reaches the consumer of every target.
 *
 * Ownership: the coordinator owns a runner. Targets and contexts must outlast the coordinator.
 * Threads:   as for usp_coordinator_start(). */
#ifndef UNSPOOL_RUNNER_H
#define UNSPOOL_RUNNER_H

#include <unspool/coordinator.h>
#include <unspool/queue.h>
#include <unspool/saver.h>

#define USP_RUNNER_MAX_THREADS 1024

/* One unit of work on thread number `thread`, from 0. The threads share `context`. */
typedef usp_status usp_runner_step(void *context, size_t thread, usp_error *err);

/* Starts `threads` threads. Give a target one runner only, or the first to end would close it.
 * Errors: USP_EINVAL, with nothing started; USP_ENOMEM, which also stops the coordinator and
 *         cancels the target. */
USP_API usp_status usp_runner_feed_queue(usp_coordinator *c, usp_queue *target, size_t threads,
                                         usp_runner_step *step, void *context, usp_error *err);
USP_API usp_status usp_runner_feed_saver(usp_coordinator *c, usp_saver *target, size_t threads,
                                         usp_runner_step *step, void *context, usp_error *err);

/* Has a stop cancel a queue that steps wait on but no runner feeds, such as one that you fill.
 * Errors: USP_EINVAL; USP_ENOMEM. */
USP_API usp_status usp_runner_watch_queue(usp_coordinator *c, usp_queue *queue, usp_error *err);

#endif
