/* Summaries of a graph's values, and the event files from which TensorBoard shows them. Link with
 * libunspool-graph. docs/monitors.md is the guide. */
#ifndef UNSPOOL_SUMMARY_H
#define UNSPOOL_SUMMARY_H

#include <unspool/graph.h>

/* Builders, as in <unspool/ops.h>. Each yields a string scalar that holds a serialized Summary, and
 * has no gradient. A tag is UTF-8 text that is not empty. */

/* One number of rank 0, stored as float32. */
USP_API usp_value *usp_scalar_summary(const char *tag, usp_value *x);

/* The distribution of numbers of any shape. One that is not finite fails the run. */
USP_API usp_value *usp_histogram_summary(const char *tag, usp_value *x);

/* All the summaries in one or more string tensors; or the graph's scalar and histogram summaries so
 * far, of which there must be one. A loop's body or a branch has a set of its own. A tag that comes
 * twice fails the run. */
USP_API usp_value *usp_merge_summaries(usp_list summaries);
USP_API usp_value *usp_merge_all_summaries(usp_graph *graph);

typedef struct usp_event_writer usp_event_writer;

/* Makes the folder if need be, and in it an event file that sorts after those already there.
 * TensorBoard follows one file a folder, so a folder that this process has open gives that writer.
 * Ownership: call usp_event_writer_free() once for each open.
 * Threads:   any, for all of these calls.
 * Errors:    USP_EINVAL, USP_EIO, USP_ENOMEM. */
USP_API usp_status usp_event_writer_open(const char *folder, usp_event_writer **out,
                                         usp_error *err);
USP_API void usp_event_writer_free(usp_event_writer *writer);

/* The event file. It lasts as long as the writer. */
USP_API const char *usp_event_writer_path(const usp_event_writer *writer);

typedef enum usp_session_event {
    /* Write it in every run, with the run's first step: readers then drop what earlier runs wrote
     * for that step and later ones. */
    USP_SESSION_START = 1,
    USP_SESSION_STOP,
    USP_SESSION_CHECKPOINT,
} usp_session_event;

/* Each appends one event, which other processes see at once. A failure leaves the file as it was.
 * Errors: USP_EINVAL for a negative step, a wrong tag, or bytes that are not a Summary or are over
 *         1 GiB; USP_EIO; USP_ENOMEM. */
USP_API usp_status usp_event_writer_add_summary(usp_event_writer *writer, int64_t step,
                                                usp_string summary, usp_error *err);
USP_API usp_status usp_event_writer_add_scalar(usp_event_writer *writer, int64_t step,
                                               const char *tag, double value, usp_error *err);
USP_API usp_status usp_event_writer_add_session_event(usp_event_writer *writer, int64_t step,
                                                      usp_session_event event, usp_error *err);

/* Waits until the events are on the disk.
 * Errors: USP_EIO. */
USP_API usp_status usp_event_writer_flush(usp_event_writer *writer, usp_error *err);

#endif
