/* A chain is consecutive element-wise steps of one shape, run together a strip at a time, so that
 * what passes between them stays in the first cache. It may start with a split, whose input is its
 * source, and end with a join, whose output is its sink. Its steps keep their calls and their
 * buffers: whenever anything is amiss, they run one by one and fail as they would have. */
#ifndef USP_GRAPH_CHAIN_H
#define USP_GRAPH_CHAIN_H

#include "src/graph/plan.h"

#define USP_LONGEST_CHAIN 64
#define USP_STRIP_BYTES 4096
#define USP_STRIPS 8          /* for values that stay inside, on each thread's stack */
#define USP_CHAIN_TILE 131072 /* elements, times steps, that are worth a thread */
#define USP_LEAST_CHAINED 128 /* elements; fewer are done sooner step by step */

/* `calls` are those of the plan's steps from `first`, where a chain starts. */

/* Sets the shapes of the outputs, and tells whether they came out right and equal. */
bool usp_chain_shape(const usp_plan *plan, size_t first, const usp_call *calls);

/* The outputs that live in buffers must have their memory. Does nothing, and returns false, unless
 * the inputs repeat in a way that rows and columns can describe. */
bool usp_chain_run(const usp_plan *plan, size_t first, const usp_call *calls);

#endif
