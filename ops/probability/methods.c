/* A distribution's methods: what they check before its row's functions, and shape after them. */
#include <math.h>

#include "ops/probability/distribution.h"
#include "ops/probability/draws.h"

static usp_value *lacks(const usp_distribution *d, const char *method)
{
    return usp_graph_refuse(d->graph, method, "%s does not have it", d->row.name);
}

/* Whether building knows every size of every parameter, so that no run has any to compare. */
static bool is_settled(const usp_distribution *d)
{
    for (; d; d = d->base)
        for (int i = 0; i < USP_MAX_PARAMS; i++)
            if (d->given[i] && !usp_sizes_known(&d->given[i]->type))
                return false;
    return true;
}

static usp_value *with_shape(const usp_distribution *d, usp_value *x, usp_value *sizes)
{
    if (!x || !sizes)
        return NULL;
    const usp_shape shape = usp_known_sizes(sizes);
    const bool has = is_settled(d) && usp_sizes_known(&x->type) && x->type.rank == shape.rank &&
                     memcmp(x->type.shape, shape.sizes, (size_t)shape.rank * sizeof(int64_t)) == 0;
    return has ? x : usp_broadcast_to(x, sizes);
}

/* A formula may not use every parameter, but each is to be checked. */
static usp_value *validated(const usp_distribution *d, usp_value *result)
{
    for (; d; d = d->base)
        for (int i = 0; d->flags & USP_VALIDATE_ARGS && i <= USP_MAX_PARAMS; i++)
            if (d->p[i] && d->p[i] != result)
                result = usp_after(USP_LIST(d->p[i]), result);
    return result;
}

usp_value *usp_sample_n(const usp_distribution *d, usp_value *sizes, uint64_t seed, usp_value *step)
{
    if (!d || !sizes)
        return NULL;
    usp_draw draw = { usp_join_sizes(sizes, d->batch_sizes), usp_draw_key(d->graph, seed, step) };
    if (!draw.sizes || !draw.key)
        return NULL;
    usp_value *drawn = d->row.sample(d, draw);
    return validated(d, d->row.reparameterized ? drawn : usp_stop_gradient(drawn));
}

usp_value *usp_sample(const usp_distribution *d, uint64_t seed, usp_value *step)
{
    return d ? usp_sample_n(d, usp_sizes(d->graph, USP_SCALAR), seed, step) : NULL;
}

/* `x` as a row's functions take it. */
static usp_value *argument(const usp_distribution *d, const char *method, usp_value *x)
{
    const usp_tensor *type = &x->type;
    const bool whole = type->dtype && type->dtype != USP_STRING && !usp_is_float(type->dtype);
    if (type->dtype != d->dtype && !(d->row.discrete && whole))
        return usp_graph_refuse(d->graph, method, "this %s takes %s%s, not %s", d->row.name,
                                usp_dtype_name(d->dtype), d->row.discrete ? " or integers" : "",
                                usp_is_tensor(x) ? usp_tensor_text(type).text : "that value");
    const int rank = d->batch.rank + d->event.rank;
    usp_tensor draw = { .dtype = d->dtype, .rank = rank < USP_MAX_RANK ? rank : USP_MAX_RANK };
    bool fits = type->rank >= d->event.rank;
    for (int back = 1; back <= draw.rank; back++) {
        const bool event = back <= d->event.rank;
        const int64_t size = event ? d->event.sizes[0] : d->batch.sizes[rank - back];
        const int64_t own = back <= type->rank ? type->shape[type->rank - back] : 1;
        draw.shape[draw.rank - back] = size;
        fits = fits && (own == 1 || (size == 1 && !event) || usp_sizes_fit(own, size));
    }
    if (!fits)
        return usp_graph_refuse(
            d->graph, method, "%s does not broadcast with a draw of this %s, %s",
            usp_tensor_text(type).text, d->row.name, usp_tensor_text(&draw).text);
    x = whole ? usp_cast(x, d->dtype) : x;
    if (!d->event.rank)
        return x;
    return with_shape(d, x, usp_join_sizes(usp_leading_sizes(x, d->event.rank), d->event_sizes));
}

/* A row's tails go on beyond the support, where QuantizedDistribution needs them. */
static usp_value *nan_outside(const usp_distribution *d, usp_value *x, usp_value *result)
{
    if (d->row.support != USP_NON_NEGATIVE && d->row.support != USP_UNIT_INTERVAL)
        return result;
    usp_value *outside = usp_less(x, usp_real(d, 0));
    if (d->row.support == USP_UNIT_INTERVAL)
        outside = usp_logical_or(outside, usp_greater(x, usp_real(d, 1)));
    return usp_select(outside, usp_real(d, NAN), result);
}

/* `direct`, or else the exp of `log`. */
static usp_value *evaluate(const usp_distribution *d, const char *method, bool tail,
                           usp_function_of *direct, usp_function_of *log, usp_value *x)
{
    if (!direct && !log)
        return lacks(d, method);
    x = x ? argument(d, method, x) : NULL;
    const bool steps = tail && d->row.discrete; /* so it is defined between the draws too */
    x = usp_in_domain(d, x, "x", steps ? USP_NUMBER : d->row.support);
    if (x && !steps && d->flags & USP_VALIDATE_ARGS && d->row.check_value)
        x = d->row.check_value(d, x);
    if (!x)
        return NULL;
    usp_value *result = direct ? direct(d, x) : usp_exp(log(d, x));
    result = tail ? nan_outside(d, x, result) : result;
    usp_value *sizes = usp_broadcast_sizes(usp_leading_sizes(x, d->event.rank), d->batch_sizes);
    return validated(d, with_shape(d, result, sizes));
}

usp_value *usp_log_prob(const usp_distribution *d, usp_value *x)
{
    return d ? evaluate(d, "log_prob", false, d->row.log_prob, NULL, x) : NULL;
}

usp_value *usp_prob(const usp_distribution *d, usp_value *x)
{
    return d ? evaluate(d, "prob", false, d->row.prob, d->row.log_prob, x) : NULL;
}

usp_value *usp_log_cdf(const usp_distribution *d, usp_value *x)
{
    return d ? evaluate(d, "log_cdf", true, d->row.log_cdf, NULL, x) : NULL;
}

usp_value *usp_cdf(const usp_distribution *d, usp_value *x)
{
    return d ? evaluate(d, "cdf", true, d->row.cdf, d->row.log_cdf, x) : NULL;
}

usp_value *usp_log_survival_function(const usp_distribution *d, usp_value *x)
{
    return d ? evaluate(d, "log_survival_function", true, d->row.log_survival, NULL, x) : NULL;
}

usp_value *usp_survival_function(const usp_distribution *d, usp_value *x)
{
    return d ? evaluate(d, "survival_function", true, d->row.survival, d->row.log_survival, x)
             : NULL;
}

/* `d` if it is of that kind, and otherwise NULL. */
static const usp_distribution *only(const usp_distribution *d, bool discrete, const char *method)
{
    if (!d || d->row.discrete == discrete)
        return d;
    usp_graph_refuse(d->graph, method, "%s is %s, so it has a %s and not a %s", d->row.name,
                     discrete ? "continuous" : "discrete", discrete ? "pdf" : "pmf",
                     discrete ? "pmf" : "pdf");
    return NULL;
}

usp_value *usp_log_pdf(const usp_distribution *d, usp_value *x)
{
    return usp_log_prob(only(d, false, "log_pdf"), x);
}

usp_value *usp_pdf(const usp_distribution *d, usp_value *x)
{
    return usp_prob(only(d, false, "pdf"), x);
}

usp_value *usp_log_pmf(const usp_distribution *d, usp_value *x)
{
    return usp_log_prob(only(d, true, "log_pmf"), x);
}

usp_value *usp_pmf(const usp_distribution *d, usp_value *x)
{
    return usp_prob(only(d, true, "pmf"), x);
}

static usp_value *statistic(const usp_distribution *d, const char *method, const char *name,
                            usp_statistic *build)
{
    if (!build)
        return lacks(d, method);
    usp_value *result = with_shape(d, build(d), usp_join_sizes(d->batch_sizes, d->event_sizes));
    result = validated(d, result);
    if (!result || !(d->flags & USP_REFUSE_NAN_STATS) || !usp_is_float(result->type.dtype))
        return result;
    return usp_demand(d, result, usp_logical_not(usp_is_nan(result)), result, name, "defined");
}

usp_value *usp_mean(const usp_distribution *d)
{
    return d ? statistic(d, "mean", "the mean", d->row.mean) : NULL;
}

usp_value *usp_variance(const usp_distribution *d)
{
    return d ? statistic(d, "variance", "the variance", d->row.variance) : NULL;
}

usp_value *usp_stddev(const usp_distribution *d)
{
    if (d && !d->row.stddev && d->row.variance)
        return usp_sqrt(usp_variance(d));
    return d ? statistic(d, "stddev", "the standard deviation", d->row.stddev) : NULL;
}

usp_value *usp_mode(const usp_distribution *d)
{
    return d ? statistic(d, "mode", "the mode", d->row.mode) : NULL;
}

usp_value *usp_entropy(const usp_distribution *d)
{
    if (!d || !d->row.entropy)
        return d ? lacks(d, "entropy") : NULL;
    return validated(d, with_shape(d, d->row.entropy(d), d->batch_sizes));
}
