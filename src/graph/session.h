/* What ops need of a session outside its runs. */
#ifndef USP_GRAPH_SESSION_H
#define USP_GRAPH_SESSION_H

#include "src/graph/node.h"

usp_graph *usp_session_graph(const usp_session *session);

/* Opens the node's state if need be, and calls `visit`, unless NULL, while the session cannot
 * close. It holds the session's lock, so it must not wait.
 * Errors: USP_ECANCELLED after a close; those of the op's `open`. */
typedef void usp_visitor(const usp_node *node, void *state, void *context);
usp_status usp_session_visit(usp_session *session, const usp_node *node, usp_visitor *visit,
                             void *context, usp_error *err);

#endif
