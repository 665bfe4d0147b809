/* What an op is to the builder and the executor: one row of a table, and the call that its
 * functions get. Nothing in this folder knows a particular row. */
#ifndef USP_GRAPH_OP_H
#define USP_GRAPH_OP_H

#include <stdatomic.h>
#include <unspool/graph.h>

#include "src/core/sync.h"
#include "src/graph/strip.h"

typedef struct usp_arena usp_arena;
typedef struct usp_copy_call usp_copy_call;
typedef struct usp_frame usp_frame;
typedef struct usp_node usp_node;
typedef struct usp_pool usp_pool;

/* What all the calls of one run share. */
typedef struct usp_run_context {
    const usp_node *const *nodes; /* that this run executes, in order */
    size_t node_count;
    usp_deadline deadline;
    bool borrowed;    /* input that a failure gives back */
    int64_t enqueued; /* items that a failure leaves where they are */
    const atomic_bool *closed;
    usp_pool *pool; /* ops reach these three through pool.h */
    usp_tensor *scratch;
    usp_arena *arena;
} usp_run_context;

typedef struct usp_call {
    const usp_node *node;
    const void *attrs;
    const usp_tensor *const *in;
    size_t in_count;
    usp_tensor *out;
    size_t out_count;

    /* Unset while building. */
    usp_run_context *run;
    void *state;       /* what `open` made for the node's owner, in this session */
    void *outer_state; /* the same for that owner's own owner */
    void *held;        /* the op's own, from `run` to `release` */
    void *memo; /* from usp_call_alloc(), for an op in a loop: freed for it when the loop ends */
    usp_frame *const *bodies; /* one for each of the node's regions */
    bool observed;            /* an output's data reaches a fetch or a USP_OP_STORES op */
} usp_call;

/* What a row's `grad` gets. It builds nodes, and a failure stays in the graph like any builder's.
 * A gradient has the dtype and, in each run, the shape of its value. Only floats have one.
 * A node with no inputs is taken to have one, its owner's output. */
typedef struct usp_grad_call {
    const usp_node *node;
    usp_value *const *dy; /* per output: NULL where none flows, but never all */
    const bool *wanted;   /* per input: at least one is */
    usp_value **dx;       /* per input: to fill where wanted; left NULL, that is an error */
} usp_grad_call;

/* For `dx`: the outputs turn out not to depend on this input. */
extern usp_value usp_no_gradient;

enum {
    USP_OP_VIEW = 1,    /* the output is the memory of input 0; needs no `run` */
    USP_OP_BORROWS = 2, /* `run` points the outputs at memory that lasts until `release` */
    USP_OP_FED = 4,     /* never runs: the output must be fed */
    USP_OP_HANDLE = 8,  /* input 0 is not a tensor; its `data` is whatever its op put there */
    USP_OP_STORES = 16, /* keeps its input where later runs can see it */
    /* Waits for something outside, whose errors pass unchanged. With no inputs it runs before all
     * other ops, so that a timeout or the end of input leaves nothing half done. */
    USP_OP_WAITS = 32,
    /* Has no gradient by nature, as a source, a comparison or an effect has none. Differentiation
     * takes its outputs for constants. */
    USP_OP_NO_GRAD = 64,
    /* Made only by other rows' `grad`, and checked through them. Without a `grad` of its own,
     * differentiating it is an error. Every row has a `grad` or one of these two flags. */
    USP_OP_BACKWARD = 128,
    /* The only output has the dtype and shape of input 0, and may be given its memory if nothing
     * else needs that. */
    USP_OP_IN_PLACE = 256,
    /* May stand in a loop or a branch though it has session state. One that waits or commits
     * cannot, since a run takes its input once and gives it back if it fails. */
    USP_OP_NESTS = 512,
    /* Its outputs, or its error, follow from its inputs and attrs, and it has no other effect. So
     * the Session may run it less often. A row with a `loop` need not say so. */
    USP_OP_PURE = 1024,
    USP_OP_CONSTANT = 2048, /* has no inputs and cannot fail: its attrs are its output's tensor */
    USP_OP_REPEATS = 4096,  /* may run its regions many times in one call */
    /* Its outputs are input 0 cut into equal parts along one axis, or its output is its inputs
     * joined along one, and its `run` cannot fail. A chain may read or write the parts in place. */
    USP_OP_SPLITS = 8192,
    USP_OP_JOINS = 16384,
    /* Output 0 is a handle to something that each execution makes anew, and that its users change.
     * usp_graph_replace() gives its copies their own. */
    USP_OP_MUTABLE = 32768,
    /* Added behind the user's back, so its name would tell them nothing: a run's errors lack it. */
    USP_OP_ANONYMOUS = 65536,
};

/* Any function may be NULL. Messages give only the cause: the caller adds the node.
 *
 * The bytes that a string element points at last for the whole run, so a kernel moves strings as it
 * does numbers. Outputs never overlap inputs, but for USP_OP_IN_PLACE. */
typedef struct usp_op {
    const char *name;
    unsigned flags;
    size_t handle_count; /* so many leading inputs are as input 0 is with USP_OP_HANDLE */
    const void *detail;  /* lets a family's rows share their functions */

    /* Checks the inputs and sets each output's dtype, rank and shape. Called while building, when
     * sizes may be USP_ANY and there is no data, and again in each run if any was. */
    usp_status (*shape)(const usp_call *call, usp_error *err);
    usp_status (*run)(usp_call *call, usp_error *err);

    /* For a pure op with one output. If the node is element-wise and its `run` cannot fail, gives
     * the loop that has the same results whenever the inputs broadcast to the output; or NULL. */
    usp_loop *(*loop)(const usp_node *node);

    void (*grad)(const usp_grad_call *call);

    /* Called in order once every `run` has succeeded. The inputs are kept until then. */
    usp_status (*commit)(usp_call *call, usp_error *err);
    /* Called when nothing later in the run needs output 0, if that comes before the run's end. */
    void (*unneeded)(usp_call *call);
    /* Called last, in reverse order, if the op's own `run` succeeded. */
    void (*release)(usp_call *call, bool run_succeeded);

    /* State that belongs to one session and lasts across its runs. */
    usp_status (*open)(const usp_node *node, void **state, usp_error *err);
    /* Ends every wait on the state for good, from any thread. `cause` may be NULL. */
    void (*cancel)(void *state, const usp_error *cause);
    void (*close)(void *state);

    void (*free_attrs)(void *attrs); /* frees what they point at */
    /* The editor's copies share the attrs, and may outlive the graph. If that will not do, as when
     * they point at nodes, this adds the copy, or fails as a builder does. */
    usp_value *(*copy)(const usp_copy_call *call);
} usp_op;

/* Calls `attempt` with short timeouts until it returns something other than USP_ETIMEOUT, the run's
 * time is up, or the session closes. An attempt that times out must lose nothing. */
typedef usp_status usp_attempt(void *context, int64_t timeout_ms, usp_error *err);
usp_status usp_call_wait(const usp_call *call, usp_attempt *attempt, void *context, usp_error *err);

/* For a loop, which might never end: fails once the session has closed, or a timeout above 0 is up.
 */
usp_status usp_call_may_go_on(const usp_call *call, usp_error *err);

#endif
