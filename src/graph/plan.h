/* A plan is what one set of feeds, fetches and targets needs: which nodes, in what order, and in
 * which buffers. It never changes. A frame is the state of one run of a plan at a time, and a
 * workspace holds the buffers of one run of any plan. */
#ifndef USP_GRAPH_PLAN_H
#define USP_GRAPH_PLAN_H

#include "src/graph/arena.h"
#include "src/graph/node.h"

#define USP_NO_BUFFER SIZE_MAX
#define USP_SIZE_CLASSES 64

/* A tensor of the run. The feeds come first, then each step's outputs. */
typedef struct usp_slot {
    size_t root;   /* the slot whose memory it is: itself, unless it is a view */
    size_t buffer; /* USP_NO_BUFFER if the memory is a view, fed or borrowed */
    size_t bytes;  /* exact if its node is settled */
    size_t kept;   /* from 1, the frame's own buffer that it has instead; or 0 */
    /* Where it lives while its chain runs as one, and which strip or part that is. */
    enum { USP_IN_BUFFER, USP_IN_STRIP, USP_IN_SOURCE, USP_IN_SINK } home;
    size_t part;
} usp_slot;

typedef struct usp_step {
    size_t first_input;  /* in `inputs` */
    size_t first_output; /* in `slots` */
    bool observed;
    bool partly_fed; /* a feed replaces one of its outputs */
    bool once;       /* skipped while the frame still has what it made */
    size_t chain;    /* the number of steps in the chain that starts here, or 0 */
    usp_loop *loop;  /* of a step in a chain */
    struct usp_plan *bodies[USP_MOST_REGIONS]; /* of its node's regions */
    /* The list of steps whose `unneeded` is due after this one. Each link is a step + 1, or 0. */
    size_t first_unneeded, next_unneeded;
} usp_step;

typedef struct usp_plan {
    const usp_node **nodes;
    usp_step *steps; /* one per node */
    size_t step_count;
    usp_slot *slots;
    size_t slot_count;
    size_t *inputs; /* slots */
    size_t input_count;
    size_t *fetches; /* slots */
    size_t fetch_count;
    size_t feed_count;
    size_t buffer_count; /* numbered from the largest down, so that like plans use them alike */
    int size_class;      /* of the largest */
    size_t kept_count;

    /* A region's feeds are its arguments, and its fetches its results and then what it saves. */
    bool saves;
    size_t saved_count;
} usp_plan;

/* The folded values that a session keeps, for each thread that runs it at once. */
#define USP_MAX_FOLDED_BYTES ((size_t)64 << 20)

/* The ops to which each optimisation was done, summed over the session's plans. */
typedef struct usp_optimised {
    size_t folded, shared, fused, hoisted;
    size_t folded_bytes;
} usp_optimised;

usp_optimised usp_session_optimised(usp_session *session);

/* A session's choice of optimisations, and what they have come to. */
typedef struct usp_optimiser {
    unsigned which;
    usp_optimised counts;
} usp_optimiser;

/* The run's values must be the graph's own. Its tensors are not looked at. */
usp_status usp_plan_new(usp_graph *graph, const usp_run *run, usp_optimiser *optimiser,
                        usp_plan **out, usp_error *err);
void usp_plan_free(usp_plan *plan);

typedef struct usp_workspace {
    struct usp_workspace *next;
    usp_tensor scratch, *buffers; /* of bytes; a run makes them larger as it needs */
    size_t buffer_count;          /* at least the plan's */
    usp_arena arena;
} usp_workspace;

/* `states` is indexed by node id, and has an entry for the owner of each node of the plan and
 * its bodies. */
usp_status usp_frame_new(const usp_plan *plan, void *const *states, const atomic_bool *closed,
                         usp_pool *pool, usp_frame **out, usp_error *err);
void usp_frame_free(usp_frame *frame);

/* `feeds` are those of the plan, and fit their static types. */
usp_status usp_frame_run(usp_frame *frame, usp_workspace *workspace, const usp_feed *feeds,
                         usp_tensor *results, int64_t timeout_ms, usp_error *err);

#endif
