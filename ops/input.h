/* What the queue ops, the reader ops and their runners share.
 *
 * A queue's or a reader's node is the owner of its ops and not their input, which leaves a dequeue
 * or a read with no edges, so it runs first. A queue's session state is a usp_queue. */
#ifndef USP_OPS_INPUT_H
#define USP_OPS_INPUT_H

#include <unspool/input_ops.h>

#include "ops/family.h"

/* The queue's or reader's node that a handle stands for, if its op is `kind`. Otherwise NULL, and
 * the graph, found through `spec` if need be, keeps an error about the op of `spec`. */
const usp_node *usp_handle_owner(usp_value *handle, const usp_op *kind, const usp_node_spec *spec);

/* Adds an op of the handle's owner, which must be of that kind. */
usp_value *usp_handle_apply(usp_value *handle, const usp_op *kind, const usp_node_spec *given);

/* What a call that waited on a queue or reader returns, given how the wait ended. */
usp_status usp_wait_outcome(const usp_call *call, usp_status st, usp_error *err);

/* The row of a queue's own node, and the options of such a node. */
const usp_op *usp_queue_op(void);
const usp_queue_options *usp_options_of_queue(const usp_node *queue);

bool usp_is_enqueue(const usp_node *node);

#endif
