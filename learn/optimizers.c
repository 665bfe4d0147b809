/* Puts optimizers together from the ops of ops/update.h. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unspool/optimizers.h>

#include "ops/update.h"
#include "src/core/sized.h"

#define CLIP_EPSILON 1e-6

static usp_graph *graph_of(usp_list values, usp_value *other)
{
    for (size_t i = 0; values.items && i < values.count; i++)
        if (values.items[i])
            return values.items[i]->node->graph;
    return other ? other->node->graph : NULL;
}

/* A gradient as `scale` times `values`, which are rows if there are `ids`. */
typedef struct parts {
    usp_value *scale, *values, *ids;
    bool sparse;
} parts;

static parts parts_of(usp_graph *graph, usp_value *gradient, bool merged)
{
    parts p = { .values = gradient };
    p.sparse = usp_sparse_parts(gradient, &p.ids, &p.values);
    bool clipped = p.values && p.values->node->op == &usp_update_ops[USP_ROW_SCALED];
    p.scale = clipped ? p.values->node->inputs[1] : usp_scalar(graph, USP_FLOAT64, 1);
    if (clipped) /* which has merged the rows */
        p.values = p.values->node->inputs[0];
    else if (p.sparse && merged)
        usp_merge_rows(&p.ids, &p.values);
    return p;
}

/* Returns what is wrong with one of the variables, or NULL. `seen` is by node id. */
static const char *fault_of(usp_graph *graph, const usp_value *variable, bool *seen)
{
    if (variable->node->graph != graph)
        return "belongs to another graph";
    if (!usp_is_variable(variable))
        return "is not a variable";
    if (!usp_is_float(variable->type.dtype) || !usp_sizes_known(&variable->type))
        return "is not float32 or float64 with known sizes";
    if (seen[variable->node->id])
        return "is listed twice";
    seen[variable->node->id] = true;
    return NULL;
}

static bool check_variables(usp_graph *graph, const char *what, usp_list variables)
{
    pthread_mutex_lock(&graph->lock);
    bool *seen = calloc(graph->node_count + 1, sizeof *seen), ok = seen != NULL;
    pthread_mutex_unlock(&graph->lock);
    if (!seen)
        usp_graph_no_memory(graph, what);
    for (size_t i = 0; ok && i < variables.count; i++) {
        const usp_value *variable = variables.items[i];
        const char *fault = variable ? fault_of(graph, variable, seen) : NULL;
        if (!variable)
            usp_graph_refuse(graph, what, "variable %zu is NULL", i);
        else if (fault)
            usp_graph_refuse(graph, what, "'%s' %s", variable->node->name, fault);
        ok = variable && !fault;
    }
    free(seen);
    return ok;
}

static bool check_arguments(usp_graph *graph, const char *what, usp_list variables,
                            usp_list gradients, const usp_value *rate)
{
    if (!graph)
        return false;
    if (!variables.count || variables.count != gradients.count || !variables.items ||
        !gradients.items)
        usp_graph_refuse(graph, what,
                         "takes a gradient for each of one or more variables, not %zu for %zu",
                         gradients.count, variables.count);
    else if (!rate || !usp_is_float(rate->type.dtype) || rate->type.rank)
        usp_graph_refuse(graph, what, "the rate is not a float32 or float64 scalar");
    else
        return check_variables(graph, what, variables);
    return false;
}

/* An optimizer being built: an update for each variable, and a reset for each part of its state. */
typedef struct draft {
    usp_graph *graph;
    size_t count, state_count;
    usp_value **updates, **resets, **state;
} draft;

static bool begin(draft *d, const char *what)
{
    d->updates = calloc(d->count + d->state_count, sizeof(usp_value *));
    d->state = d->state_count ? calloc(d->state_count, sizeof(usp_value *)) : NULL;
    if (d->updates && (d->state || !d->state_count)) {
        d->resets = d->updates + d->count;
        return true;
    }
    free(d->updates);
    free(d->state);
    usp_graph_no_memory(d->graph, what);
    return false;
}

static usp_value *finish(draft *d)
{
    usp_optimizer optimizer = { usp_group(d->graph, (usp_list){ d->resets, d->state_count }),
                                d->state, d->state_count };
    usp_value *made = NULL;
    if (optimizer.reset) /* the node takes over the state */
        made = usp_node_add(&(usp_node_spec){ .op = &usp_update_ops[USP_ROW_OPTIMIZER],
                                              .graph = d->graph,
                                              .controls = { d->updates, d->count },
                                              .attrs = &optimizer,
                                              .attrs_size = sizeof optimizer });
    else
        free(d->state);
    free(d->updates);
    return made;
}

usp_value *usp_sgd(usp_list variables, usp_list gradients, usp_value *rate)
{
    usp_graph *graph = graph_of(variables, rate);
    if (!check_arguments(graph, "sgd", variables, gradients, rate))
        return NULL;
    draft d = { graph, variables.count, .state_count = 0 };
    if (!begin(&d, "sgd"))
        return NULL;
    for (size_t i = 0; i < variables.count; i++) {
        parts g = parts_of(graph, gradients.items[i], false);
        usp_value *inputs[] = { usp_reference(variables.items[i]), rate, g.scale, g.values, g.ids };
        d.updates[i] = usp_apply(&usp_update_ops[USP_ROW_SGD], (usp_list){ inputs, 4 + g.sparse });
    }
    return finish(&d);
}

/* A variable like `like`, named after it, or the int64 count of steps if that is NULL. */
static usp_value *state_variable(usp_graph *graph, const char *prefix, const usp_value *like,
                                 const char *suffix)
{
    char *name = NULL;
    if (asprintf(&name, "%s/%s%s", prefix, like ? like->node->name : "", suffix) < 0)
        return usp_graph_no_memory(graph, prefix);
    usp_shape shape = USP_SCALAR;
    for (; like && shape.rank < like->type.rank; shape.rank++)
        shape.sizes[shape.rank] = like->type.shape[shape.rank];
    usp_value *variable = usp_variable(graph, name, like ? like->type.dtype : USP_INT64, shape);
    free(name);
    return variable;
}

usp_value *usp_adam(const char *name, usp_list variables, usp_list gradients, usp_value *rate,
                    const usp_adam_options *given)
{
    usp_graph *graph = graph_of(variables, rate);
    if (!check_arguments(graph, "adam", variables, gradients, rate))
        return NULL;
    if (!name)
        return usp_graph_refuse(graph, "adam", "no name given");
    usp_error err;
    usp_adam_options options = USP_ADAM_DEFAULTS;
    if (USP_TAKE_SIZED(usp_adam_options, epsilon, given, &options, &err) != USP_OK)
        return usp_graph_fail(graph, "adam", &err);
    if (!(options.beta1 >= 0 && options.beta1 < 1 && options.beta2 >= 0 && options.beta2 < 1 &&
          options.epsilon > 0))
        return usp_graph_refuse(
            graph, "adam",
            "takes betas from 0 to below 1 and an epsilon above 0, not %g, %g and %g",
            options.beta1, options.beta2, options.epsilon);

    const size_t count = variables.count;
    draft d = { graph, count, .state_count = 1 + 2 * count };
    if (!begin(&d, "adam"))
        return NULL;
    d.state[0] = state_variable(graph, name, NULL, "step");
    for (size_t i = 0; i < count; i++) {
        d.state[1 + 2 * i] = state_variable(graph, name, variables.items[i], "/exp_avg");
        d.state[2 + 2 * i] = state_variable(graph, name, variables.items[i], "/exp_avg_sq");
    }
    for (size_t i = 0; i < d.state_count; i++)
        d.resets[i] = usp_assign(d.state[i], usp_zeros_like(d.state[i]));

    usp_moments moments = { options.beta1, options.beta2, options.epsilon };
    usp_value *step = usp_assign_add(d.state[0], usp_scalar(graph, USP_INT64, 1));
    for (size_t i = 0; i < count; i++) {
        parts g = parts_of(graph, gradients.items[i], true);
        usp_value *w = usp_reference(variables.items[i]), *m = usp_reference(d.state[1 + 2 * i]);
        usp_value *v = usp_reference(d.state[2 + 2 * i]);
        usp_value *inputs[] = { w, m, v, step, rate, g.scale, g.values, g.ids };
        d.updates[i] = usp_node_add(&(usp_node_spec){ .op = &usp_update_ops[USP_ROW_ADAM],
                                                      .inputs = { inputs, 7 + g.sparse },
                                                      .attrs = &moments,
                                                      .attrs_size = sizeof moments });
    }
    return finish(&d);
}

usp_value *usp_ftrl(const char *name, usp_list variables, usp_list gradients, usp_value *rate,
                    const usp_ftrl_options *given)
{
    usp_graph *graph = graph_of(variables, rate);
    if (!check_arguments(graph, "ftrl", variables, gradients, rate))
        return NULL;
    if (!name)
        return usp_graph_refuse(graph, "ftrl", "no name given");
    usp_error err;
    usp_ftrl_options options = USP_FTRL_DEFAULTS;
    if (USP_TAKE_SIZED(usp_ftrl_options, power, given, &options, &err) != USP_OK)
        return usp_graph_fail(graph, "ftrl", &err);
    double initial = options.initial_accumulator;
    if (!(options.l1 >= 0 && options.l2 >= 0 && initial >= FLT_MIN && initial <= FLT_MAX &&
          options.power <= 0) ||
        isinf(options.l1) || isinf(options.l2) || isinf(options.power))
        return usp_graph_refuse(
            graph, "ftrl",
            "takes a finite l1 and l2 of at least 0, an accumulator above 0 that float32 can hold, "
            "and a power of at most 0, not %g, %g, %g and %g",
            options.l1, options.l2, initial, options.power);

    const size_t count = variables.count;
    draft d = { graph, count, .state_count = 2 * count };
    if (!begin(&d, "ftrl"))
        return NULL;
    usp_leader leader = { options.l1, options.l2, options.power };
    for (size_t i = 0; i < count; i++) {
        usp_value *n = d.state[2 * i] =
            state_variable(graph, name, variables.items[i], "/accumulator");
        usp_value *z = d.state[2 * i + 1] =
            state_variable(graph, name, variables.items[i], "/linear");
        d.resets[2 * i] = usp_assign(n, usp_fill_like(n, initial));
        d.resets[2 * i + 1] = usp_assign(z, usp_zeros_like(z));
        parts g = parts_of(graph, gradients.items[i], true);
        usp_value *inputs[] = { usp_reference(variables.items[i]),
                                usp_reference(n),
                                usp_reference(z),
                                rate,
                                g.scale,
                                g.values,
                                g.ids };
        d.updates[i] = usp_node_add(&(usp_node_spec){ .op = &usp_update_ops[USP_ROW_FTRL],
                                                      .inputs = { inputs, 6 + g.sparse },
                                                      .attrs = &leader,
                                                      .attrs_size = sizeof leader });
    }
    return finish(&d);
}

static const usp_optimizer *optimizer_of(const usp_value *value, const char *what)
{
    if (value && value->node->op == &usp_update_ops[USP_ROW_OPTIMIZER])
        return value->node->attrs;
    if (value)
        usp_graph_refuse(value->node->graph, what, "'%s' is not an optimizer", value->node->name);
    return NULL;
}

usp_value *usp_optimizer_reset(usp_value *optimizer)
{
    const usp_optimizer *o = optimizer_of(optimizer, "optimizer_reset");
    return o ? o->reset : NULL;
}

usp_list usp_optimizer_state(usp_value *optimizer)
{
    const usp_optimizer *o = optimizer_of(optimizer, "optimizer_state");
    return o ? (usp_list){ o->state, o->state_count } : (usp_list){ 0 };
}

/* Leaves the gradients in `out`, the sparse ones merged. */
static usp_value *global_norm(usp_graph *graph, usp_list gradients, usp_value **out)
{
    usp_value *total = usp_scalar(graph, USP_FLOAT64, 0);
    for (size_t i = 0; i < gradients.count; i++) {
        usp_value *values = out[i] = gradients.items ? gradients.items[i] : NULL, *ids = NULL;
        if (usp_sparse_parts(out[i], &ids, &values)) {
            usp_merge_rows(&ids, &values);
            out[i] = usp_sparse_with(out[i], ids, values);
        }
        total = usp_add(total, usp_apply(&usp_update_ops[USP_ROW_SUM_SQUARES], USP_LIST(values)));
    }
    return usp_sqrt(total);
}

static usp_value *clip(usp_graph *graph, usp_list gradients, double limit, usp_value **out)
{
    if (!(limit > 0))
        return usp_graph_refuse(graph, "clip_by_global_norm", "the limit %g is not above 0", limit);
    usp_value *norm = global_norm(graph, gradients, out);
    usp_value *padded = usp_add(norm, usp_scalar_like(norm, CLIP_EPSILON));
    usp_value *ratio = usp_div(usp_scalar_like(norm, limit), padded);
    usp_value *scale = usp_minimum(ratio, usp_scalar_like(norm, 1));
    for (size_t i = 0; i < gradients.count; i++) {
        usp_value *values = out[i], *ids = NULL;
        bool sparse = usp_sparse_parts(out[i], &ids, &values);
        values = usp_apply(&usp_update_ops[USP_ROW_SCALED], USP_LIST(values, scale));
        out[i] = sparse ? usp_sparse_with(out[i], ids, values) : values;
        if (!out[i])
            return NULL;
    }
    return norm;
}

usp_value *usp_clip_by_global_norm(usp_list gradients, double limit, usp_value **out)
{
    usp_value *norm = clip(graph_of(gradients, NULL), gradients, limit, out);
    for (size_t i = 0; !norm && i < gradients.count; i++)
        out[i] = NULL;
    return norm;
}

usp_value *usp_decayed_rate(double rate, double factor, usp_value *count, int64_t start,
                            int64_t every)
{
    usp_decay decay = { rate, factor, start, every };
    return usp_node_add(&(usp_node_spec){ .op = &usp_update_ops[USP_ROW_DECAY],
                                          .inputs = USP_LIST(count),
                                          .attrs = &decay,
                                          .attrs_size = sizeof decay });
}
