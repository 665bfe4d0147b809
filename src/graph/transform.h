/* A transform has three parts: edits.c works out the new edges and an order, transform.c gives each
 * op its turn, and copy.c makes the copies. What needs a particular op is in ops/editing.c. */
#ifndef USP_GRAPH_TRANSFORM_H
#define USP_GRAPH_TRANSFORM_H

#include "src/graph/subgraph.h"

/* What stands for an op. */
typedef struct usp_image {
    usp_value *first;
    bool faithful; /* the op itself or its copy, so what is not a tensor means what it did */
} usp_image;

typedef struct usp_edge {
    usp_value *value;
    bool as_is; /* not to be looked up in the view, nor given to a handler */
} usp_edge;

/* The op that is being handled. */
typedef struct usp_turn {
    const usp_node *node;
    usp_list inputs, controls;
    usp_value *copy; /* the latest */
} usp_turn;

struct usp_transform_info {
    usp_subgraph view;
    usp_transformer how;        /* with no NULL handler or graph */
    const usp_region *home;     /* the view's ops in other regions come with their loop */
    usp_edge_test *ignores;     /* inputs that the op handler will not need; may be NULL */
    bool replaces;              /* each reroute's `to` is taken as it is */
    char *scope;                /* "name/", or NULL */
    usp_image *images;          /* by place in the view */
    void *inner;                /* a tsearch tree, from regions and their nodes to images */
    size_t *first_edge;         /* by place, and one more */
    usp_edge *edges;            /* an op's inputs and then its control inputs */
    size_t *order, order_count; /* places */
    usp_turn *turn;
};

/* Has the defaults, which the caller may change before it runs the transform. That looks at the new
 * graph's error only if a handler fails. */
usp_status usp_transform_new(const usp_subgraph *view, const usp_transformer *how,
                             usp_transform_info **out, usp_error *err);
usp_status usp_transform_run(usp_transform_info *info, usp_error *err);

/* Fills `first_edge`, `edges` and `order`. */
usp_status usp_edits_apply(usp_transform_info *info, usp_error *err);

/* Whether `to`, which may be NULL, has a type that can stand for the tensor `from`. */
usp_status usp_check_replacement(const usp_value *from, const usp_value *to, usp_error *err);

/* The same. Gradients and loops were built on the sizes that were known, so if `*value` knows fewer
 * than `old`, it becomes a node that checks them in the run. With `exactly`, so does one that knows
 * more. */
usp_status usp_keep_sizes(const usp_value *old, usp_value **value, bool exactly, usp_error *err);

/* The error behind a NULL from a handler or a builder. */
usp_status usp_transform_failure(usp_graph *graph, usp_error *err);

/* Gives a turn to each node that a region's results need. Its arguments have their images. */
usp_status usp_transform_region(usp_transform_info *info, const usp_region *region, usp_error *err);

/* What `inner` holds for a region or a node in one. With `add`, NULL means no memory. */
typedef struct usp_inner {
    const void *key;
    usp_image image;
    usp_region *region;
} usp_inner;
usp_inner *usp_transform_inner(usp_transform_info *info, const void *key, bool add);

/* Picks the scope and checks the names. */
usp_status usp_scope_choose(usp_transform_info *info, usp_error *err);

/* The scope and `name`, with a suffix if the new graph has that already. Hold its lock until the
 * name is used. It is from malloc; NULL leaves an error in the graph. */
char *usp_transform_name(const usp_transform_info *info, const char *name);

/* What a row's `copy` gets. */
struct usp_copy_call {
    usp_transform_info *info;
    const usp_node *node;
    usp_node_spec spec; /* of the plain copy */
};

#endif
