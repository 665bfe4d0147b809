/* Views, as the rest of the editor sees them. */
#ifndef USP_GRAPH_SUBGRAPH_H
#define USP_GRAPH_SUBGRAPH_H

#include <unspool/editor.h>

#include "src/graph/region.h"

#define USP_OUTSIDE SIZE_MAX

struct usp_subgraph {
    usp_graph *graph;
    usp_value **ops; /* by id, ascending */
    size_t count;
    usp_buffer inputs, outputs; /* of values; only the public calls fill them */
};

/* A view of these nodes, in any order. It has no inputs and outputs, so it costs no pass over the
 * whole graph. */
usp_status usp_subgraph_of(usp_graph *graph, const usp_node *const *nodes, size_t count,
                           usp_subgraph **out, usp_error *err);

/* The node's index in `ops`, or USP_OUTSIDE. */
size_t usp_subgraph_place(const usp_subgraph *view, const usp_node *node);

/* usp_subgraph_needed(), but an input for which `ignores`, unless NULL, holds is not needed. */
typedef bool usp_edge_test(const usp_node *node, size_t input);
usp_status usp_subgraph_walk(usp_list roots, usp_list fed, usp_edge_test *ignores,
                             usp_subgraph **out, usp_error *err);

/* usp_subgraph_between(). `with_arrays` adds the USP_OP_MUTABLE nodes that its ops use, but for
 * those in `shared`, which may be NULL, and then what depends on them. */
usp_status usp_subgraph_affected(usp_list from, usp_list roots, bool with_arrays,
                                 const usp_subgraph *shared, usp_subgraph **out, usp_error *err);

/* Appends to `inputs` those of the node that it needs, and to `owners` its own and those of the
 * nodes in its regions. Either may be NULL. With `ignores`, what a region captures is needed only
 * if its results need that. */
usp_status usp_list_needs(const usp_node *node, usp_edge_test *ignores, usp_buffer *inputs,
                          usp_buffer *owners, usp_error *err);

/* Fills `ops` with what the region's results need, oldest first, and appends to `owners`. */
usp_status usp_region_ops(const usp_region *region, usp_edge_test *ignores, usp_buffer *ops,
                          usp_buffer *owners, usp_error *err);

/* How many inputs come before those that the node's regions capture. */
size_t usp_own_input_count(const usp_node *node);

/* Whether the node stands in a region that is neither `home` nor one around it. */
bool usp_is_inner(const usp_node *node, const usp_region *home);

int usp_compare_ops_by_age(const void *left, const void *right); /* for qsort() on values */

static inline usp_value *usp_list_pop(usp_buffer *values)
{
    values->size -= sizeof(usp_value *);
    return *(usp_value **)(values->data + values->size);
}

/* Checks that no value is NULL, and that all are of `*graph`, which the first sets if it is NULL.
 */
usp_status usp_list_check(const char *what, usp_list list, usp_graph **graph, usp_error *err);

#endif
