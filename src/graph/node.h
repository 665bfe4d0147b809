/* Nodes and how builders add them. But for its name a node never changes, and it refers only to
 * older nodes: ids are an order of execution, and runs read nodes without a lock. */
#ifndef USP_GRAPH_NODE_H
#define USP_GRAPH_NODE_H

#include "src/graph/op.h"

#define USP_MOST_REGIONS 2

typedef struct usp_region usp_region;

struct usp_value {
    usp_node *node;
    size_t index;
    usp_tensor type;
};

struct usp_node {
    usp_graph *graph;
    const usp_op *op;
    size_t id;
    const char *_Atomic name;
    void *attrs;
    const usp_node *owner;                 /* whose session state it uses: by default its own */
    usp_region *region;                    /* that it stands in, or NULL */
    usp_region *regions[USP_MOST_REGIONS]; /* that it runs, if any */
    bool settled;                          /* every size of every input and output is known */
    usp_value **inputs;                    /* followed by the control inputs */
    size_t input_count;
    size_t control_count;
    size_t output_count;
    usp_value outputs[]; /* at least one, to stand for the node */
};

struct usp_graph {
    pthread_mutex_t lock; /* guards the rest; recursive, so a builder can look and then add */
    usp_node **nodes;
    size_t node_count;
    size_t node_capacity;
    void *names; /* a tsearch tree */
    usp_region *regions;
    struct usp_kept *kept;
    size_t gradient_number, gradient_depth; /* of the outermost usp_backprop(), from 1 */
    usp_error error;
};

typedef struct usp_node_spec {
    const usp_op *op;
    usp_graph *graph; /* may be left out if there is an input */
    const char *name;
    usp_list inputs;
    usp_list controls;
    const usp_node *owner;
    usp_region *regions[USP_MOST_REGIONS];
    size_t output_count; /* 0 means 1 */
    usp_tensor type;     /* of the output, for an op with no `shape` */
    void *attrs;         /* copied; what they point at is the node's, or is freed on failure */
    size_t attrs_size;
    void *shared_attrs; /* in their place: another node's */
} usp_node_spec;

/* Adds a node and returns its first output, or keeps the error in the graph and returns NULL. */
usp_value *usp_node_add(const usp_node_spec *spec);

/* The same in a given region, with the error returned. The attrs stay the caller's on failure. */
usp_status usp_node_make(usp_graph *graph, usp_region *region, const usp_node_spec *spec,
                         usp_value **out, usp_error *err);

/* Whether it, or a node in its regions, has USP_OP_STORES. */
bool usp_node_stores(const usp_node *node);

/* Keeps "what: cause" unless the graph, which may be NULL, has an error already. Returns NULL. */
usp_value *usp_graph_fail(usp_graph *graph, const char *what, const usp_error *cause);
usp_value *usp_graph_no_memory(usp_graph *graph, const char *what);
usp_value *usp_graph_refuse(usp_graph *graph, const char *what, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Zeroed memory that lasts as long as the graph, or NULL as from a builder. The second gives those
 * of one `kind`, which is any address: the newest for a NULL `previous`. Hold the lock for that. */
void *usp_graph_keep(usp_graph *graph, const void *kind, size_t size);
void *usp_graph_kept(usp_graph *graph, const void *kind, void *previous);
void usp_graph_free_kept(usp_graph *graph);

/* Makes `name`, or a fresh one if that is NULL, the node's name. Hold the lock. */
usp_status usp_node_name(usp_node *node, const char *name, usp_error *err);
bool usp_graph_has_name(const usp_graph *graph, const char *name);

/* Puts the node's name and op before the message. */
usp_status usp_node_blame(const usp_node *node, usp_status status, usp_error *err);

/* For a `grad` that builds on its node's result. */
static inline usp_value *usp_output(const usp_node *node, size_t index)
{
    return (usp_value *)&node->outputs[index];
}

static inline bool usp_is_tensor(const usp_value *value)
{
    return value->type.dtype != 0;
}

static inline bool usp_sizes_fit(int64_t a, int64_t b)
{
    return a == b || a == USP_ANY || b == USP_ANY;
}

/* Whether two types, which may have unknown sizes, can be the same. */
bool usp_types_fit(const usp_tensor *a, const usp_tensor *b);

/* The bytes of a type, with `unknown` for each unknown size. Errors as for usp_shape_check(). */
usp_status usp_type_bytes(const usp_tensor *type, int64_t unknown, size_t *bytes, usp_error *err);

#endif
