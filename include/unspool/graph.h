/* A dataflow graph and the Session that runs it. The builders are in <unspool/ops.h>; link with
 * libunspool-graph. docs/graph.md is the guide.
 *
 * A builder returns a value, or NULL if it fails or is given a NULL. The graph keeps the first
 * error, so a whole formula needs one check:
 *
 *     usp_value *y = usp_tanh(usp_add(usp_matmul(x, w), b));
 *     if (usp_session_new(graph, &session, &err) != USP_OK) ...
 *
 * Threads: any thread may build, also while sessions run. */
#ifndef UNSPOOL_GRAPH_H
#define UNSPOOL_GRAPH_H

#include <unspool/base.h>

typedef struct usp_graph usp_graph;
typedef struct usp_session usp_session;

/* One output of a node. It belongs to its graph and lasts as long. As a target or a dependency it
 * stands for the node. Some values, such as a group or a batch, are not tensors, and cannot be fed,
 * fetched or computed with. */
typedef struct usp_value usp_value;

typedef struct usp_list {
    usp_value *const *items;
    size_t count;
} usp_list;

/* The rank is always known while building. A size may be USP_ANY, which each run settles. */
typedef struct usp_shape {
    int rank;
    int64_t sizes[USP_MAX_RANK];
} usp_shape;

/* For C: USP_LIST(a, b), which lasts until the end of its block. In C++ write { items, count }. */
#define USP_COUNT_OF(type, ...) (sizeof((type[]){ __VA_ARGS__ }) / sizeof(type))
#define USP_LIST(...) \
    ((usp_list){ (usp_value *[]){ __VA_ARGS__ }, USP_COUNT_OF(void *, __VA_ARGS__) })

/* For C and C++: USP_SCALAR, and USP_SHAPE(USP_ANY, 3). */
#define USP_SCALAR USP_LITERAL(usp_shape, 0, { 0 })
#ifdef __cplusplus
extern "C++" template <class... Sizes> constexpr usp_shape USP_SHAPE(Sizes... sizes)
{
    return { sizeof...(sizes), { static_cast<int64_t>(sizes)... } };
}
#else
#define USP_SHAPE(...) ((usp_shape){ (int)USP_COUNT_OF(int64_t, __VA_ARGS__), { __VA_ARGS__ } })
#endif

/* Ownership: yours until usp_graph_free(). Free its sessions first.
 * Errors:    USP_ENOMEM. */
USP_API usp_status usp_graph_new(usp_graph **out, usp_error *err);
USP_API void usp_graph_free(usp_graph *graph);

/* Reports the first error of building, and forgets it. A failed builder adds no node, so the graph
 * stays usable.
 * Errors: USP_EINVAL names the op and, for a mismatch, both sides; USP_ENOMEM. */
USP_API usp_status usp_graph_check(usp_graph *graph, usp_error *err);

/* Gives the value's node a name, and returns the value. Until then its name is made from its op,
 * such as "add_7"; earlier names stay valid. Fails as a builder does if the name is empty, has a
 * ':' or belongs to another node. */
USP_API usp_value *usp_named(const char *name, usp_value *value);

/* Finds "NAME:N", output N of a node, or "NAME", its first. Fails as a builder does. */
USP_API usp_value *usp_graph_find(usp_graph *graph, const char *name);

/* Output `index` of the node that `value` belongs to. Fails as a builder does. */
USP_API usp_value *usp_output_of(usp_value *value, size_t index);

/* The node's name, and the value's dtype and static shape: `data` is NULL, and `dtype` is 0 for
 * what is not a tensor. Both last as long as the graph, and are NULL for a NULL value. */
USP_API const char *usp_value_name(const usp_value *value);
USP_API const usp_tensor *usp_value_type(const usp_value *value);

/* The graph as text for Graphviz's `dot`, followed by a NUL that `size` leaves out. Control edges
 * are dashed, and a dotted one leads from a variable to each node that changes or rereads it.
 * Blue ones cross the border of a loop or a branch.
 * Ownership: yours until usp_bytes_free().
 * Errors:    USP_ENOMEM. */
USP_API usp_status usp_graph_to_dot(usp_graph *graph, usp_bytes *out, usp_error *err);

/* A session holds the values of the graph's variables, and a plan for each kind of run.
 * Ownership: yours until usp_session_free(). The graph must outlive it, and may still grow.
 * Errors:    those of usp_graph_check(), which this calls. */
USP_API usp_status usp_session_new(usp_graph *graph, usp_session **out, usp_error *err);
USP_API void usp_session_free(usp_session *session);

#define USP_MAX_THREADS 256

/* How many threads share the arithmetic of a run, its caller included. 0, the default, is one for
 * each core, and no more than that ever run. Results are the same, bit for bit, for any count. The
 * threads start when an op is large enough to need them, and end when the session closes.
 * Errors: USP_EINVAL outside 0 to USP_MAX_THREADS; USP_ESTATE while a run is in progress. */
USP_API usp_status usp_session_set_threads(usp_session *session, int threads, usp_error *err);

/* What a session may do to run a graph faster. None changes a bit of any result, an error, what can
 * be fed, or the graph. docs/editor.md has the details. */
enum {
    USP_FOLD_CONSTANTS = 1,   /* what depends only on constants is computed once */
    USP_SHARE_DUPLICATES = 2, /* so are equal ops with equal inputs, in each run */
    USP_FUSE_CHAINS = 4,      /* element-wise ops run together, a cache-sized strip at a time */
    USP_HOIST_INVARIANTS = 8, /* what a loop does not change is computed once for all iterations */
    USP_ALL_OPTIMIZATIONS = 15,
};

/* Allows these, in place of all, and forgets the session's plans.
 * Errors: USP_EINVAL for other bits; USP_ESTATE while a run is in progress. */
USP_API usp_status usp_session_set_optimizations(usp_session *session, unsigned which,
                                                 usp_error *err);

typedef struct usp_feed {
    usp_value *value; /* any tensor of the graph; what it was computed from is not needed */
    const usp_tensor *tensor;
} usp_feed;

typedef struct usp_run {
    const usp_feed *feeds;
    size_t feed_count;
    usp_list fetches; /* tensors to return */
    usp_list targets; /* nodes to run for their effect */
} usp_run;

/* A run that gives USP_SESSION_TIMEOUT has the session's timeout, which is USP_FOREVER until it is
 * set. Any other that a run gives, USP_FOREVER too, overrides it.
 * Threads: any; runs in progress keep theirs. */
#define USP_SESSION_TIMEOUT INT64_MIN
USP_API void usp_session_set_timeout(usp_session *session, int64_t timeout_ms);

/* Runs the nodes that the fetches and targets need, each once. The timeout counts from the start
 * of the run and ends a wait for input, or if above 0 a loop; it never cuts arithmetic short.
 *
 * `results` has one tensor per fetch, and may be NULL if there is none. Start with zeroed ones and
 * pass them again: a result with the right dtype and shape is overwritten, and any other is freed
 * and replaced. Numbers may also go to your own memory, if the dtype and shape are right. A result
 * may be one of the feeds.
 *
 * Ownership: each result is yours until usp_tensor_free(). A failed run leaves them as they were.
 * Threads:   any number may run one session at once.
 * Errors:    USP_EINVAL names the feed, fetch or node (for a NULL value, it is the graph's error);
 *            USP_ESTATE for a variable with no value; USP_ETIMEOUT; USP_ECANCELLED after a close;
 *            USP_ENOMEM; whatever a stream, queue or reader returns, USP_END included. The session
 *            stays usable. Assignments that were made are not undone. */
USP_API usp_status usp_session_run(usp_session *session, const usp_run *run, int64_t timeout_ms,
                                   usp_tensor *results, usp_error *err);

/* Ends the runs in progress with USP_ECANCELLED, waits for them, and frees the variables, queues,
 * readers and plans. Later runs are refused. Savers and pipelines are left open.
 * Threads: any, any number of times. */
USP_API void usp_session_close(usp_session *session);

#endif
