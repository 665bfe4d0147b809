/* Tensors that stay in a session between runs. A handle is a string scalar: fetch it, and feed it
 * to later runs of the same session.
 *
 * Threads: runs may store, read and delete at once. One that has read a tensor keeps it to its end.
 * Errors:  a run fails with USP_EINVAL for a handle that was deleted, is another session's, or is
 *          no handle. <unspool/graph.h> says how builders fail and who owns the result. */
#ifndef UNSPOOL_HANDLES_H
#define UNSPOOL_HANDLES_H

#include <unspool/graph.h>

/* Stores a copy of `value` each time that it runs, and yields a new handle. The copy lasts until it
 * is deleted or the session closes. A run that fails stores nothing. It cannot be built in a loop
 * or a branch. */
USP_API usp_value *usp_get_session_handle(usp_value *value);

/* The stored tensor, which is not copied. The run fails if it does not have this dtype and shape,
 * whose sizes may be USP_ANY. No gradient flows through it. */
USP_API usp_value *usp_get_session_tensor(usp_value *handle, usp_dtype dtype, usp_shape shape);

/* A target that deletes the stored tensor, for good even if its run fails later. */
USP_API usp_value *usp_delete_session_tensor(usp_value *handle);

#endif
