/* A region is the part of a graph that a loop or a branch runs: any number of times, with arguments
 * of its own. While one is open, it gets the nodes that its thread builds. Their inputs from
 * outside become arguments too, so no edge crosses its border, and it is planned as a run is. */
#ifndef USP_GRAPH_REGION_H
#define USP_GRAPH_REGION_H

#include "src/core/buffer.h"
#include "src/graph/node.h"

#define USP_DEEPEST_REGION 64
#define USP_NOT_SAVED SIZE_MAX

typedef struct usp_argument {
    usp_value *value;
    usp_value *source; /* what it stands for; NULL if it was declared, and is the op's to set */
    size_t saved;      /* its index among the values that `forward` saves; or it is captured */
} usp_argument;

struct usp_region {
    usp_graph *graph;
    usp_region *parent;   /* NULL at the top */
    usp_region *forward;  /* whose gradient this is, and whose values it may use */
    usp_buffer arguments; /* usp_argument, the declared ones first */
    usp_buffer results;   /* usp_value * */
    /* usp_value *, which gradients need from each execution. Nothing else changes once the region
     * is closed; this grows at its end, under the graph's lock. */
    usp_buffer saved;
    bool stores;             /* it has a node that does */
    size_t first_id, end_id; /* its nodes lie between, among others */

    int depth;
    void *known, *places; /* tsearch trees, from values to indexes in `arguments` and `saved` */
    usp_region *next_in_graph, *next_open;
};

extern const usp_op usp_argument_op;

/* The innermost region of this graph that this thread has open, or NULL. */
usp_region *usp_region_current(const usp_graph *graph);

/* Each of these leaves an error in the graph if it returns NULL or false. Close every region that
 * was opened, innermost first; it lasts as long as the graph. `what` starts a message. */
usp_region *usp_region_open(usp_graph *graph, const char *what, usp_region *forward);
usp_value *usp_region_declare(usp_region *region, const usp_tensor *type);
bool usp_region_close(usp_region *region, const char *what, usp_list results);

/* Lets the thread build outside its innermost region for a while. */
void usp_region_suspend(usp_region *region);
void usp_region_resume(usp_region *region);

/* The index of one of its arguments, or SIZE_MAX for any other value. */
size_t usp_argument_index(const usp_region *region, const usp_value *value);

/* Replaces a value with the one that stands for it in `region`, which is open or NULL. */
usp_status usp_region_reach(usp_region *region, usp_value **value, usp_error *err);

/* Adds a node whose inputs are those of `spec`, followed by what each of its closed regions
 * captures. It gets one more output, which is not a tensor but the tape of what they save. */
usp_value *usp_region_node(usp_node_spec spec);

void usp_regions_free(usp_graph *graph);

static inline size_t usp_argument_count(const usp_region *region)
{
    return region->arguments.size / sizeof(usp_argument);
}

static inline const usp_argument *usp_argument_at(const usp_region *region, size_t index)
{
    return (const usp_argument *)region->arguments.data + index;
}

static inline bool usp_is_captured(const usp_argument *argument)
{
    return argument->source && argument->saved == USP_NOT_SAVED;
}

/* Whether a value is the same in every execution of its region, from entering to leaving. */
bool usp_is_invariant(const usp_value *value);

/* A buffer of usp_value *. */
static inline usp_list usp_list_of(const usp_buffer *values)
{
    return (usp_list){ (usp_value *const *)values->data, values->size / sizeof(usp_value *) };
}

static inline bool usp_list_add(usp_buffer *values, usp_value *value)
{
    return usp_buffer_append(values, &value, sizeof(usp_value *));
}

/* In a run, call->bodies has a frame for each of the node's regions. */

/* The first sets the captured arguments of each from the call's inputs. */
void usp_bodies_enter(const usp_call *call);
void usp_bodies_leave(const usp_call *call);
usp_tensor *usp_body_arguments(usp_frame *body);

/* The results last from a run that succeeded until usp_body_release(). If the tape is needed, the
 * saved values follow them, and usp_body_saves() says so and how many they are. */
usp_status usp_body_run(usp_frame *body, usp_error *err);
const usp_tensor *usp_body_result(const usp_frame *body, size_t index);
bool usp_body_saves(const usp_frame *body, size_t *count);
void usp_body_release(usp_frame *body, bool succeeded);

#endif
