/* Stochastic tensors: their values, and the loss of each. */
#include "ops/probability/stochastic.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "src/core/sized.h"
#include "src/graph/region.h"

static const char what[] = "stochastic tensor";

static _Thread_local usp_stochastic_type scope;

usp_stochastic_type usp_set_value_type(usp_stochastic_type type)
{
    usp_stochastic_type before = scope;
    scope = type;
    return before;
}

const usp_stochastic *usp_stochastic_before(usp_graph *graph, const usp_stochastic *t)
{
    return usp_graph_kept(graph, what, (void *)t);
}

static bool settle_options(usp_graph *graph, usp_stochastic_options *o)
{
    if (!o->type.kind && (o->type.n || o->type.stop_gradient))
        return usp_graph_refuse(graph, what, "its value type has no kind");
    if (!o->type.kind)
        o->type = scope.kind ? scope : (usp_stochastic_type){ USP_SAMPLE_AND_RESHAPE_VALUE, 1, 0 };
    o->type.n += !o->type.n;
    o->name = o->name ? o->name : "StochasticTensor";

    if (o->type.kind < USP_MEAN_VALUE || o->type.kind > USP_SAMPLE_AND_RESHAPE_VALUE)
        return usp_graph_refuse(graph, what, "%d is not a kind of value", (int)o->type.kind);
    if (o->type.n < 0 || o->type.n > INT32_MAX)
        return usp_graph_refuse(graph, what, "n is %" PRId64 ", not from 1 to %d", o->type.n,
                                INT32_MAX);
    if (!(o->average_decay >= 0 && o->average_decay < 1))
        return usp_graph_refuse(graph, what, "average_decay is %g, not above 0 and below 1",
                                o->average_decay);
    if (!!o->baseline + !!o->baseline_fn + (o->average_decay > 0) + !!o->loss_fn + o->no_loss > 1)
        return usp_graph_refuse(
            graph, what,
            "give only one of baseline, baseline_fn, average_decay, loss_fn and no_loss");
    return true;
}

/* From [a, b, ...] to [a * b, ...]. */
static usp_value *fold_first_axes(usp_value *x)
{
    if (!x || x->type.rank < 2)
        return x;
    usp_shape shape = { .rank = x->type.rank - 1 };
    const int64_t *old = x->type.shape;
    memcpy(shape.sizes, old + 1, (size_t)shape.rank * sizeof *old);
    shape.sizes[0] = old[0] == USP_ANY || old[1] == USP_ANY ? USP_ANY : old[0] * old[1];

    usp_value *sizes[USP_MAX_RANK];
    for (int i = 0; i < shape.rank; i++)
        sizes[i] = shape.sizes[i] == USP_ANY
                       ? usp_cast(usp_size_of(x, i + 1), USP_INT64)
                       : usp_scalar(x->node->graph, USP_INT64, (double)shape.sizes[i]);
    if (shape.sizes[0] == USP_ANY)
        sizes[0] = usp_mul(usp_cast(usp_size_of(x, 0), USP_INT64), sizes[0]);
    return usp_reshape_to(x, usp_stack((usp_list){ sizes, (size_t)shape.rank }, 0));
}

static usp_value *choose_value(usp_stochastic *t, uint64_t seed, usp_value *step)
{
    const usp_distribution *d = t->distribution;
    usp_stochastic_type type = t->options.type;
    if (type.kind == USP_MEAN_VALUE)
        return usp_mean(d);
    if (type.kind == USP_SAMPLE_AND_RESHAPE_VALUE && type.n == 1)
        return usp_sample(d, seed, step);
    usp_value *draws = usp_sample_n(d, usp_sizes(d->graph, USP_SHAPE(type.n)), seed, step);
    if (type.kind == USP_SAMPLE_VALUE)
        return draws;
    t->draws = draws;
    return fold_first_axes(draws);
}

/* Names the value, and makes the variable that is named after it. Hold the lock. */
static bool give_name(usp_stochastic *t)
{
    usp_graph *graph = t->distribution->graph;
    const char *wish = t->options.name;
    size_t room = strlen(wish) + 32, number = t->number;
    char *name = malloc(room);
    if (!name)
        return usp_graph_no_memory(graph, what);
    (void)snprintf(name, room, "%s", wish);
    while (usp_graph_has_name(graph, name))
        (void)snprintf(name, room, "%s_%zu", wish, number++);
    t->options.name = usp_value_name(usp_named(name, t->value));

    bool averages = t->options.name && t->options.average_decay > 0;
    if (averages) {
        (void)snprintf(name, room, "%s/average", t->options.name);
        t->average = usp_variable(graph, name, USP_FLOAT64, USP_SHAPE(2));
    }
    free(name);
    return averages ? t->average != NULL : t->options.name != NULL;
}

static usp_stochastic *record(usp_stochastic *t)
{
    usp_graph *graph = t->distribution->graph;
    pthread_mutex_lock(&graph->lock);
    const usp_stochastic *last = usp_stochastic_before(graph, NULL);
    t->number = last ? last->number + 1 : 0;
    usp_stochastic *kept = give_name(t) ? usp_graph_keep(graph, what, sizeof *kept) : NULL;
    if (kept)
        *kept = *t;
    else
        usp_graph_no_memory(graph, what);
    pthread_mutex_unlock(&graph->lock);
    return kept;
}

/* The caller's names may not last, but the family's do. */
static void keep_inputs(usp_stochastic *t, usp_params params)
{
    const usp_param_row *rows = t->distribution->row.params;
    for (size_t i = 0; i < params.count; i++)
        for (size_t k = 0; k < USP_MAX_PARAMS && t->input_count < USP_MAX_PARAMS; k++)
            if (rows[k].name && !strcmp(rows[k].name, params.items[i].name))
                t->inputs[t->input_count++] = (usp_param){ rows[k].name, params.items[i].value };
}

usp_stochastic *usp_stochastic_of(usp_graph *graph, usp_family family, usp_params params,
                                  uint64_t seed, usp_value *step,
                                  const usp_stochastic_options *options)
{
    usp_error err;
    usp_stochastic t = { 0 };
    if (USP_TAKE_SIZED(usp_stochastic_options, context, options, &t.options, &err) != USP_OK) {
        usp_graph_fail(graph, what, &err);
        return NULL;
    }
    if (!settle_options(graph, &t.options))
        return NULL;
    t.distribution = usp_distribution_of(graph, family, params, t.options.flags);
    if (!t.distribution)
        return NULL;
    keep_inputs(&t, params);

    usp_stochastic_type type = t.options.type;
    bool passes = !type.stop_gradient &&
                  (type.kind == USP_MEAN_VALUE || usp_is_reparameterized(t.distribution));
    t.has_loss = !passes && !t.options.no_loss;
    if (t.has_loss && usp_region_current(graph)) {
        usp_graph_refuse(graph, what,
                         "'%s' needs a loss, which surrogate_loss cannot reach in a loop or a "
                         "branch; unroll it, or set no_loss and add its score function yourself",
                         t.options.name);
        return NULL;
    }

    /* Always a node of its own, as a mean may be the very parameter that others use. */
    usp_value *value = choose_value(&t, seed, step);
    t.value = passes ? usp_after((usp_list){ 0 }, value) : usp_stop_gradient(value);
    return t.value ? record(&t) : NULL;
}

usp_stochastic *usp_stochastic_clone(const usp_stochastic *t, usp_params params, uint64_t seed,
                                     usp_value *step, const usp_stochastic_options *options)
{
    return t ? usp_stochastic_of(t->distribution->graph, t->distribution->family, params, seed,
                                 step, options)
             : NULL;
}

usp_value *usp_stochastic_value(const usp_stochastic *t)
{
    return t ? t->value : NULL;
}

const char *usp_stochastic_name(const usp_stochastic *t)
{
    return t ? t->options.name : NULL;
}

usp_params usp_stochastic_inputs(const usp_stochastic *t)
{
    return t ? (usp_params){ t->inputs, t->input_count } : USP_NO_PARAMS;
}

const usp_distribution *usp_stochastic_distribution(const usp_stochastic *t)
{
    return t ? t->distribution : NULL;
}

usp_graph *usp_stochastic_graph(const usp_stochastic *t)
{
    return t ? t->distribution->graph : NULL;
}

usp_stochastic_type usp_stochastic_value_type(const usp_stochastic *t)
{
    return t ? t->options.type : (usp_stochastic_type){ 0 };
}

usp_value *usp_stochastic_mean(const usp_stochastic *t)
{
    return usp_mean(usp_stochastic_distribution(t));
}

usp_value *usp_stochastic_entropy(const usp_stochastic *t)
{
    return usp_entropy(usp_stochastic_distribution(t));
}

/* ---- Losses ---- */

/* It starts from the value, which a run may feed, and not from the draws behind it. */
static usp_value *log_prob_of_value(const usp_stochastic *t)
{
    usp_value *value = usp_stop_gradient(t->value);
    if (!t->draws)
        return usp_log_prob(t->distribution, value);
    return fold_first_axes(
        usp_log_prob(t->distribution, usp_reshape_to(value, usp_shape_of(t->draws))));
}

usp_value *usp_score_function(const usp_stochastic *t, usp_value *downstream, usp_value *baseline)
{
    if (!t)
        return NULL;
    usp_value *log_prob = log_prob_of_value(t), *advantage = downstream;
    /* A baseline that made the product larger would have the loss counted many times. */
    if (baseline)
        advantage = usp_sub(
            downstream, usp_broadcast_to(baseline, usp_shape_of(usp_mul(log_prob, downstream))));
    return usp_mul(log_prob, usp_stop_gradient(advantage));
}

/* The variable holds a decayed sum of means and the sum of their weights, so early values are not
 * drawn toward 0. Its users see it as it was before this run, whose draws would bias the gradient.
 */
static usp_value *moving_average(const usp_stochastic *t, usp_value *downstream)
{
    usp_value *old = t->average;
    usp_value *mean = usp_reduce_mean(usp_cast(downstream, USP_FLOAT64), USP_ALL_AXES);
    usp_value *news = usp_stack(USP_LIST(mean, usp_scalar_like(old, 1)), 0);
    usp_value *next = usp_add(usp_mul(old, usp_scalar_like(old, t->options.average_decay)), news);
    usp_value *update = usp_assign(old, usp_select(usp_is_finite(mean), next, old));
    usp_value *average =
        usp_div(usp_at(old, 0, 0), usp_maximum(usp_at(old, 0, 1), usp_scalar_like(old, DBL_MIN)));
    return usp_after(USP_LIST(update), usp_cast(average, downstream->type.dtype));
}

bool usp_stochastic_has_loss(const usp_stochastic *t)
{
    return t && t->has_loss;
}

usp_value *usp_stochastic_loss(const usp_stochastic *t, usp_value *downstream)
{
    if (!usp_stochastic_has_loss(t))
        return NULL;
    const usp_stochastic_options *o = &t->options;
    usp_graph *graph = t->distribution->graph;
    if (!downstream)
        return usp_graph_refuse(graph, what, "'%s' was given no downstream loss", o->name);
    if (!o->loss_fn && !o->baseline_fn && !t->average)
        return usp_score_function(t, downstream, o->baseline);

    usp_value *made = t->average
                          ? moving_average(t, downstream)
                          : (o->loss_fn ? o->loss_fn : o->baseline_fn)(o->context, t, downstream);
    if (!made)
        return usp_graph_refuse(graph, what, "the function of '%s' returned NULL", o->name);
    return o->loss_fn ? made : usp_score_function(t, downstream, made);
}

usp_value *usp_stochastic_average(const usp_stochastic *t)
{
    if (t && !t->average)
        return usp_graph_refuse(t->distribution->graph, what, "'%s' has no moving average",
                                t->options.name);
    return t ? t->average : NULL;
}

usp_value *usp_reset_averages(usp_graph *graph)
{
    if (!graph)
        return NULL;
    usp_buffer resets = { 0 };
    usp_value *zeros = usp_zeros(usp_sizes(graph, USP_SHAPE(2)), USP_FLOAT64);
    bool ok = true;
    pthread_mutex_lock(&graph->lock);
    for (const usp_stochastic *t = NULL; ok && (t = usp_stochastic_before(graph, t));)
        ok = !t->average || usp_list_add(&resets, usp_assign(t->average, zeros));
    pthread_mutex_unlock(&graph->lock);
    usp_value *all = ok ? usp_group(graph, usp_list_of(&resets)) : usp_graph_no_memory(graph, what);
    usp_buffer_clear(&resets);
    return all;
}
