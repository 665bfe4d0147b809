/* Queues and readers as ops, and threads that run their enqueues. docs/input-ops.md is the guide,
 * and <unspool/graph.h> says how builders fail.
 *
 * Each session has its own queues and readers, which start empty and end with it. They behave as
 * <unspool/queue.h> and <unspool/reader.h> describe, and their errors come out of the run.
 *
 * A run that fails, for any reason, gives back what it dequeued or read, for a later run to get.
 * Nothing else is undone. None of these ops has a gradient. */
#ifndef UNSPOOL_INPUT_OPS_H
#define UNSPOOL_INPUT_OPS_H

#include <unspool/coordinator.h>
#include <unspool/ops.h>
#include <unspool/queue.h>
#include <unspool/reader.h>

/* ---- Queues ---- */

/* A queue of any kind, which is not a tensor. `options` is copied, and its name, unless NULL, is
 * the node's. Each component needs a rank.
 *
 * Ops that are built on usp_after(dependencies, queue) wait for the dependencies; so too with a
 * reader. Otherwise a run dequeues and reads before it does anything else. */
USP_API usp_value *usp_graph_queue(usp_graph *graph, const usp_queue_options *options);

/* Targets that add one item, or the slices along the first axis: one tensor per component. In a
 * run that has dequeued or read, the second is usp_queue_enqueue_all(), so that a timeout cannot
 * leave a part of that input both enqueued and given back. */
USP_API usp_value *usp_enqueue(usp_value *queue, usp_list item);
USP_API usp_value *usp_enqueue_many(usp_value *queue, usp_list items);

/* Each has one output per component, and returns the first: usp_output_of() gives the others. The
 * batches have a new first axis: of size `count`, and of size USP_ANY. */
USP_API usp_value *usp_dequeue(usp_value *queue);
USP_API usp_value *usp_dequeue_many(usp_value *queue, int64_t count);
USP_API usp_value *usp_dequeue_up_to(usp_value *queue, int64_t count);

/* The number of items stored, as an int64 scalar. */
USP_API usp_value *usp_size_of_queue(usp_value *queue);

/* A target that ends the input: dequeues get what is stored and then USP_END, and later enqueues
 * USP_ECANCELLED. Enqueues that are waiting complete, or get USP_ECANCELLED too. */
USP_API usp_value *usp_close_queue(usp_value *queue, bool cancel_waiting_enqueues);

/* ---- Readers ---- */

/* A reader of the files named by a queue whose items are one string scalar. It is not a tensor.
 * `options` names its kind and is copied; NULL reads lines. */
USP_API usp_value *usp_file_reader(usp_value *names, const usp_reader_options *options);

/* One record as string scalars, or from 1 to `most` records of one file as string vectors. Output
 * 0, which is returned, has the keys, and output 1 the records. */
USP_API usp_value *usp_read(usp_value *reader);
USP_API usp_value *usp_read_up_to(usp_value *reader, int64_t most);

/* int64 scalars. Records that were given back do not count. */
USP_API usp_value *usp_num_records_produced(usp_value *reader);
USP_API usp_value *usp_num_work_units_completed(usp_value *reader);

/* A target that zeroes the counters, and abandons the open file and what was given back. */
USP_API usp_value *usp_reset_reader(usp_value *reader);

/* The reader's state as a string scalar, and a target that goes on from one, in any session. It
 * holds the records that were given back, but not the names that are still queued. Run these
 * while no other run is reading. */
USP_API usp_value *usp_serialize_state(usp_value *reader);
USP_API usp_value *usp_restore_state(usp_value *reader, usp_value *state);

/* ---- Runners ---- */

/* Starts `threads` threads for each of `enqueues`, which are ops of one queue and need no feeds.
 * Each thread repeats its op, with no timeout, until that gives USP_END or the queue is closed.
 * The last to end closes the queue, so give a queue one runner only.
 *
 * Any other error stops the coordinator. A stop cancels the queue, and each queue and reader that
 * the ops use, so the consumer's run gets the stored items and then the first error. A saver or a
 * pipeline that they wait on is yours to cancel.
 *
 * Ownership: the coordinator owns the runner. Free it before the session, which may be closed at
 *            any time.
 * Errors:    USP_EINVAL, or USP_ECANCELLED for a closed session, with nothing started; USP_ENOMEM,
 *            which also stops the coordinator. */
USP_API usp_status usp_runner_repeat_enqueues(usp_coordinator *c, usp_session *session,
                                              usp_list enqueues, size_t threads, usp_error *err);

#endif
