/* Looking at a graph, finding ops in it, and copying parts of it with changes. Link with
 * libunspool-graph. docs/editor.md is the guide.
 *
 * A node never changes, so an edit makes new nodes and sessions on the old ones go on undisturbed.
 * Where a call takes an op, any of the op's outputs stands for it; where it gives one, that is its
 * first output. A NULL value makes a call fail with its graph's error, if it can tell the graph.
 *
 * Threads: any, also while others build or run. Handlers and tests run on the caller's thread. */
#ifndef UNSPOOL_EDITOR_H
#define UNSPOOL_EDITOR_H

#include <unspool/graph.h>

/* Inspection. What these give lasts as long as the graph. NULL gives NULL, 0 or no items. */
USP_API const char *usp_op_type(const usp_value *op); /* such as "add" */
USP_API usp_list usp_op_inputs(const usp_value *op);
USP_API usp_list usp_op_control_inputs(const usp_value *op);
USP_API size_t usp_op_output_count(const usp_value *op);
USP_API usp_value *usp_op_output(const usp_value *op, size_t index); /* NULL past the last */
/* The variable, queue or reader that the op works on without taking it as an input, or NULL. */
USP_API usp_value *usp_op_owner(const usp_value *op);
USP_API size_t usp_value_index(const usp_value *value); /* among its op's outputs */
USP_API usp_graph *usp_value_graph(const usp_value *value);

/* A pattern for one op. The op must fit every field that is set, so all zeros fits any. */
typedef struct usp_matcher usp_matcher;

/* Unset while `items` is NULL. Otherwise the count and the order must both agree. */
typedef struct usp_matchers {
    const usp_matcher *items;
    size_t count;
} usp_matchers;

struct usp_matcher {
    const char *name;    /* a PCRE2 expression, searched anywhere in the op's name */
    const char *type;    /* all of usp_op_type() */
    const usp_value *op; /* this op and no other */
    bool (*test)(void *context, usp_value *op);
    void *context;
    usp_matchers inputs; /* the op that makes each input */
    usp_matchers control_inputs;
    /* Unless NULL, one list per output: the ops that read it, oldest first and once per use. */
    const usp_matchers *outputs;
    size_t output_count;
};

/* For C: USP_MATCHERS({ .name = "^a$" }, { 0 }), and the list that only no ops fit. */
#define USP_MATCHERS(...) \
    ((usp_matchers){ (const usp_matcher[]){ __VA_ARGS__ }, USP_COUNT_OF(usp_matcher, __VA_ARGS__) })
#define USP_NO_OPS ((usp_matchers){ &(const usp_matcher){ 0 }, 0 })

#define USP_MAX_MATCHER_DEPTH 64
#define USP_MAX_MATCHERS 100000 /* in one pattern */

/* To try many ops, usp_subgraph_filter() is quicker: it prepares the pattern once.
 * Errors: USP_EINVAL for a wrong expression, one that takes too long, or a pattern past the limits
 *         above; USP_ENOMEM. */
USP_API usp_status usp_matches(const usp_matcher *matcher, usp_value *op, bool *out,
                               usp_error *err);

/* A view of some ops of one graph, as it was when the view was made.
 * Ownership: yours until usp_subgraph_free(). The graph must outlive it.
 * Errors:    USP_EINVAL for a NULL, no op to tell the graph by, or ops of two graphs. */
typedef struct usp_subgraph usp_subgraph;

USP_API usp_status usp_subgraph_new(usp_list ops, usp_subgraph **out, usp_error *err);
USP_API usp_status usp_subgraph_all(usp_graph *graph, usp_subgraph **out, usp_error *err);

/* What a run of `roots` needs if `fed` are fed, with the variables, queues and readers it uses. */
USP_API usp_status usp_subgraph_needed(usp_list roots, usp_list fed, usp_subgraph **out,
                                       usp_error *err);

/* Of those, the ops that depend on a value of `from`, by data or control edges. */
USP_API usp_status usp_subgraph_between(usp_list from, usp_list roots, usp_subgraph **out,
                                        usp_error *err);

/* The ops of `view` that fit. It also has the errors of usp_matches(). */
USP_API usp_status usp_subgraph_filter(const usp_subgraph *view, const usp_matcher *matcher,
                                       usp_subgraph **out, usp_error *err);
USP_API void usp_subgraph_free(usp_subgraph *view);

/* These last as long as the view, and have no repeats. The ops are oldest first. The inputs are the
 * values that they read from outside, in the order of first use. The outputs are their tensors that
 * an op outside reads, or none inside. */
USP_API usp_list usp_subgraph_ops(const usp_subgraph *view);
USP_API usp_list usp_subgraph_inputs(const usp_subgraph *view);
USP_API usp_list usp_subgraph_outputs(const usp_subgraph *view);
USP_API bool usp_subgraph_has(const usp_subgraph *view, const usp_value *op);

/* The state of a transform while it runs, and then the mapping from old values to new. */
typedef struct usp_transform_info usp_transform_info;

/* The copies of `users`, or with none of all ops of the view, read `to` in place of `from`. If `to`
 * is in the view, that means its copy. The two must have one dtype and shapes that can agree. */
typedef struct usp_reroute {
    usp_value *from, *to;
    usp_list users;
} usp_reroute;

/* The copy of `op` gets `after`, or its copy if that is in the view, as one more control input. */
typedef struct usp_ordering {
    usp_value *op, *after;
} usp_ordering;

/* All zeros makes a plain copy in the same graph. */
typedef struct usp_transformer {
    size_t size;
    usp_graph *into;
    /* Every name must start with "SRC_SCOPE/", which is dropped, and gets "DST_SCOPE/". A scope or
     * a name that is in use gets a suffix: "_1", "_2" and so on. */
    const char *src_scope, *dst_scope;
    const usp_reroute *reroutes;
    size_t reroute_count;
    const usp_ordering *orderings;
    size_t ordering_count;

    /* Gives the value that stands for the op's first output; the other outputs follow it in its
     * node. `inputs` are the new ones. NULL is a failure. The default is usp_copy_op_handler(). */
    usp_value *(*op_handler)(usp_transform_info *info, usp_value *op, usp_list inputs);
    /* Is called for each use of a tensor from outside the view. It may give NULL if `op_handler`
     * will not need that input. The default is usp_replace_with_placeholder_handler(). */
    usp_value *(*input_handler)(usp_transform_info *info, usp_value *input);
    /* Is called for each control input; NULL drops the edge. The default is
     * usp_transform_op_if_inside_handler(info, op, true). */
    usp_value *(*control_handler)(usp_transform_info *info, usp_value *op);
    void *context;
} usp_transformer;

/* Gives each op of the view to the handler, oldest first unless an edit needs another order.
 * Copying a loop or a branch gives the ops in it their turns, whether the view lists them or not.
 * `transformer` and `out` may be NULL. Copies that were made before a failure stay, unused.
 * Ownership: the mapping is yours until usp_transform_info_free(). Both graphs must outlive it. A
 *            copy in another graph needs nothing of the first, which may be freed.
 * Errors:    USP_EINVAL for edits that make a cycle (it names the ops), a type that does not fit,
 *            an op outside `src_scope`, or an op going to another graph without its variable, queue
 *            or batch; those of usp_graph_check() on the new graph, before and after. */
USP_API usp_status usp_transform(const usp_subgraph *view, const usp_transformer *transformer,
                                 usp_transform_info **out, usp_error *err);
USP_API void usp_transform_info_free(usp_transform_info *info);

/* A transform with only `into` and `dst_scope`. Either may be NULL. */
USP_API usp_status usp_subgraph_copy(const usp_subgraph *view, usp_graph *into, const char *scope,
                                     usp_transform_info **out, usp_error *err);

/* What stands for a value of the view, or NULL if it is outside or has not had its turn. */
USP_API usp_value *usp_transformed(const usp_transform_info *info, const usp_value *value);
USP_API usp_graph *usp_transform_graph(const usp_transform_info *info); /* the one it builds in */
USP_API void *usp_transform_context(const usp_transform_info *info);

/* For an op handler: the new control inputs of the op that is having its turn. */
USP_API usp_list usp_transform_controls(const usp_transform_info *info);

/* Handlers, to use or to call from your own. They fail as builders do. */

/* Copies the op that is having its turn, with its control inputs, and with these inputs. */
USP_API usp_value *usp_copy_op_handler(usp_transform_info *info, usp_value *op, usp_list inputs);

/* A new placeholder of the input's type: "geph__b_0" for "b:0", in `dst_scope`. */
USP_API usp_value *usp_replace_with_placeholder_handler(usp_transform_info *info, usp_value *input);

/* The input itself within one graph, and else a placeholder. */
USP_API usp_value *usp_keep_if_possible_handler(usp_transform_info *info, usp_value *input);

/* The op's copy if it is in the view. Otherwise the op itself if `keep_if_possible` and the copies
 * go to the same graph, or else NULL. */
USP_API usp_value *usp_transform_op_if_inside_handler(usp_transform_info *info, usp_value *op,
                                                      bool keep_if_possible);

typedef struct usp_replacement {
    usp_value *from, *to;
} usp_replacement;

/* Gives in `out`, for each target, what it would be with each `to` in place of its `from`. Only the
 * ops between them are copied, with the TensorArrays that they use and all that depends on those.
 * A `to` is taken as it is, even if it was computed from a `from`.
 * Errors: USP_EINVAL if no target depends on a `from`; those of usp_transform(). `out` is then all
 *         NULL. */
USP_API usp_status usp_graph_replace(usp_list targets, const usp_replacement *replacements,
                                     size_t count, usp_value **out, usp_error *err);

typedef struct usp_inference {
    size_t size;
    usp_list outputs;
    usp_list inputs;     /* tensors that become placeholders, such as the fields of a batch */
    usp_session *freeze; /* unless NULL, variables become constants with this session's values */
    usp_value **new_outputs, **new_inputs; /* unless NULL, each is filled with the counterparts */
} usp_inference;

/* Copies what the outputs need into a new graph, under the same names and without any dropout, nor
 * what only a dropout's rate and step need.
 * Ownership: the graph is yours until usp_graph_free(), and may outlive the original.
 * Errors:    USP_EINVAL if an output needs an op that changes a frozen variable; USP_ESTATE for a
 *            frozen variable with no value; those of usp_transform(). */
USP_API usp_status usp_export_inference(const usp_inference *what, usp_graph **out, usp_error *err);

#endif
