/* The Session's optimisations. They find their ops with the editor and change only the plan. Every
 * step that can fail keeps its node and its place in the order, so errors stay as they were. */
#ifndef USP_GRAPH_OPTIMISE_H
#define USP_GRAPH_OPTIMISE_H

#include "src/graph/plan.h"
#include "src/graph/subgraph.h"

/* Takes a plan whose inputs and fetches are wired, but which has no roots or buffers yet. `region`
 * is what it is the plan of, or NULL, and `repeats` says whether that is run again and again. */
usp_status usp_optimise(usp_plan *plan, usp_graph *graph, const usp_region *region, bool repeats,
                        usp_optimiser *optimiser, usp_error *err);

/* Two of its passes. `view` has the plan's nodes, and `steps` their steps by place in it. */
usp_status usp_share_steps(usp_plan *plan, const usp_subgraph *view, const size_t *steps,
                           const usp_region *region, size_t *shared, usp_error *err);
usp_status usp_find_chains(usp_plan *plan, usp_graph *graph, size_t *fused, usp_error *err);

/* Fits the ops whose outputs are tensors that depend on nothing but their inputs and attrs. */
extern const usp_matcher usp_pure_matcher;

#endif
