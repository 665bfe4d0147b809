/* Making a distribution, and its properties. */
#include "ops/probability/distribution.h"

#include <stdio.h>

static const usp_family_row *const rows[USP_FAMILY_LIMIT] = {
    [USP_NORMAL] = &usp_normal_row,
    [USP_STUDENT_T] = &usp_student_t_row,
    [USP_UNIFORM] = &usp_uniform_row,
    [USP_GAMMA] = &usp_gamma_row,
    [USP_GAMMA_WITH_SOFTPLUS] = &usp_gamma_with_softplus_row,
    [USP_CHI2] = &usp_chi2_row,
    [USP_BETA] = &usp_beta_row,
    [USP_BETA_WITH_SOFTPLUS] = &usp_beta_with_softplus_row,
    [USP_BERNOULLI] = &usp_bernoulli_row,
    [USP_DIRICHLET] = &usp_dirichlet_row,
    [USP_DIRICHLET_MULTINOMIAL] = &usp_dirichlet_multinomial_row,
    [USP_MULTIVARIATE_NORMAL_DIAG] = &usp_mvn_diag_row,
    [USP_MULTIVARIATE_NORMAL_FULL] = &usp_mvn_full_row,
    [USP_WISHART_FULL] = &usp_wishart_full_row,
    [USP_QUANTIZED] = &usp_quantized_row,
};

const usp_family_row *usp_family_row_of(usp_family family)
{
    return (unsigned)family < USP_FAMILY_LIMIT ? rows[family] : NULL;
}

const char *usp_family_name(usp_family family)
{
    const usp_family_row *row = usp_family_row_of(family);
    return row ? row->name : NULL;
}

static void inherit(usp_family_row *row, const usp_family_row *from)
{
#define TAKE(member) row->member = row->member ? row->member : from->member
    TAKE(support), TAKE(check_value), TAKE(sample), TAKE(log_prob), TAKE(log_cdf);
    TAKE(log_survival), TAKE(prob), TAKE(cdf), TAKE(survival), TAKE(mean), TAKE(variance);
    TAKE(stddev), TAKE(mode), TAKE(entropy);
#undef TAKE
}

static int param_index(const usp_family_row *row, const char *name)
{
    for (int i = 0; name && i < USP_MAX_PARAMS && row->params[i].name; i++)
        if (strcmp(row->params[i].name, name) == 0)
            return i;
    return -1;
}

static usp_value *refuse_name(const usp_distribution *d, const char *name)
{
    char shown[128], names[64] = "";
    usp_escape(name ? name : "", name ? strlen(name) : 0, shown, sizeof shown);
    for (int i = 0; i < USP_MAX_PARAMS && d->row.params[i].name; i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", i ? ", " : "",
                 d->row.params[i].name);
    return usp_graph_refuse(d->graph, d->row.name, "has no parameter '%s', only %s", shown, names);
}

static bool take_param(usp_distribution *d, usp_param param)
{
    const int i = param_index(&d->row, param.name);
    const char *family = d->row.name;
    usp_value *value = param.value;
    if (i < 0)
        refuse_name(d, param.name);
    else if (d->given[i])
        usp_graph_refuse(d->graph, family, "%s is given twice", param.name);
    else if (!value || value->node->graph != d->graph)
        usp_graph_refuse(d->graph, family, "%s is NULL, or belongs to another graph", param.name);
    else if (!usp_is_float(value->type.dtype) || (d->dtype && d->dtype != value->type.dtype))
        usp_graph_refuse(d->graph, family, "%s must be %s, but is %s", param.name,
                         d->dtype ? usp_dtype_name(d->dtype) : "float32 or float64",
                         usp_is_tensor(value) ? usp_tensor_text(&value->type).text : "no tensor");
    else if (value->type.rank < d->row.params[i].event_rank)
        usp_graph_refuse(d->graph, family, "%s must be at least a %s, but is %s", param.name,
                         d->row.params[i].event_rank > 1 ? "matrix" : "vector",
                         usp_tensor_text(&value->type).text);
    else {
        d->given[i] = value;
        d->dtype = value->type.dtype;
        return true;
    }
    return false;
}

/* So that a message names the parameters, and not the op that would have met them. */
static bool shapes_agree(const usp_distribution *d, int i, int j)
{
    const usp_tensor *a = &d->given[i]->type, *b = &d->given[j]->type;
    const int a_event = d->row.params[i].event_rank, b_event = d->row.params[j].event_rank;
    bool agree = true;
    for (int x = 1; x <= a_event; x++)
        for (int y = 1; y <= b_event; y++)
            agree = agree && usp_sizes_fit(a->shape[a->rank - x], b->shape[b->rank - y]);
    for (int x = a->rank - a_event - 1, y = b->rank - b_event - 1; x >= 0 && y >= 0; x--, y--)
        agree = agree &&
                (a->shape[x] == 1 || b->shape[y] == 1 || usp_sizes_fit(a->shape[x], b->shape[y]));
    if (!agree && i == j)
        usp_graph_refuse(d->graph, d->row.name, "%s must be square, but is %s",
                         d->row.params[i].name, usp_tensor_text(a).text);
    else if (!agree)
        usp_graph_refuse(d->graph, d->row.name, "the shapes of %s and %s do not agree: %s and %s",
                         d->row.params[j].name, d->row.params[i].name, usp_tensor_text(b).text,
                         usp_tensor_text(a).text);
    return agree;
}

static bool find_shapes(usp_distribution *d)
{
    usp_value *none = usp_sizes(d->graph, USP_SCALAR), *k = NULL;
    d->batch_sizes = d->base ? d->base->batch_sizes : none;
    d->event_sizes = none;
    for (int i = 0; i < USP_MAX_PARAMS; i++) {
        usp_value *x = d->given[i];
        if (!x)
            continue;
        for (int j = i; j >= 0; j--)
            if (d->given[j] && !shapes_agree(d, i, j))
                return false;
        const int event_rank = d->row.params[i].event_rank;
        usp_value *own = usp_leading_sizes(x, event_rank);
        d->batch_sizes = d->batch_sizes == none ? own : usp_broadcast_sizes(d->batch_sizes, own);
        for (int axis = x->type.rank - event_rank; axis < x->type.rank; axis++) {
            k = k ? usp_equal_sizes(k, usp_sizes_of(x, axis, 1)) : usp_sizes_of(x, axis, 1);
            if (!k)
                return false;
        }
    }
    if (d->row.event_rank)
        d->event_sizes = d->row.event_rank == 1 ? k : usp_join_sizes(k, k);
    d->batch = usp_known_sizes(d->batch_sizes);
    d->event = usp_known_sizes(d->event_sizes);
    return d->batch_sizes && d->event_sizes;
}

usp_distribution *usp_distribution_keep(const usp_distribution *d)
{
    usp_distribution *kept = usp_graph_keep(d->graph, rows, sizeof *kept);
    if (kept)
        *kept = *d;
    return kept;
}

static usp_distribution *make(usp_distribution d, usp_params params)
{
    d.row = *rows[d.family];
    for (usp_family parent = d.row.parent; parent; parent = rows[parent]->parent)
        inherit(&d.row, rows[parent]);
    if (d.flags & ~(unsigned)(USP_VALIDATE_ARGS | USP_REFUSE_NAN_STATS))
        return (void *)usp_graph_refuse(d.graph, d.row.name, "%#x has unknown flags", d.flags);
    for (size_t i = 0; i < params.count; i++)
        if (!take_param(&d, params.items ? params.items[i] : (usp_param){ 0 }))
            return NULL;
    d.dtype = d.dtype ? d.dtype : USP_FLOAT32;
    for (int i = 0; i < USP_MAX_PARAMS && d.row.params[i].name; i++) {
        const usp_param_row *param = &d.row.params[i];
        if (!d.given[i] && !param->optional)
            return (void *)usp_graph_refuse(d.graph, d.row.name, "%s is missing", param->name);
        d.p[i] = d.given[i] ? usp_in_domain(&d, d.given[i], param->name, param->domain) : NULL;
        if (d.given[i] && !d.p[i])
            return NULL;
    }
    if (!find_shapes(&d) || (d.row.prepare && !d.row.prepare(&d)))
        return NULL;
    return usp_distribution_keep(&d);
}

usp_distribution *usp_distribution_of(usp_graph *graph, usp_family family, usp_params params,
                                      unsigned flags)
{
    if (!graph || !usp_family_row_of(family))
        return (void *)usp_graph_refuse(graph, "distribution", "%d is not a family", (int)family);
    if (family == USP_QUANTIZED)
        return (void *)usp_graph_refuse(graph, rows[family]->name,
                                        "needs a base: call usp_quantized()");
    return make((usp_distribution){ .graph = graph, .family = family, .flags = flags }, params);
}

usp_distribution *usp_quantized(const usp_distribution *base, usp_params cutoffs, unsigned flags)
{
    if (!base)
        return NULL;
    return make((usp_distribution){ .graph = base->graph,
                                    .family = USP_QUANTIZED,
                                    .flags = flags,
                                    .dtype = base->dtype,
                                    .base = base },
                cutoffs);
}

usp_family usp_distribution_family(const usp_distribution *d)
{
    return d ? d->family : 0;
}

bool usp_is_continuous(const usp_distribution *d)
{
    return d && !d->row.discrete;
}

bool usp_is_reparameterized(const usp_distribution *d)
{
    return d && d->row.reparameterized;
}

usp_dtype usp_distribution_dtype(const usp_distribution *d)
{
    return !d ? 0 : d->row.dtype ? d->row.dtype : d->dtype;
}

usp_value *usp_distribution_param(const usp_distribution *d, const char *name)
{
    if (!d)
        return NULL;
    usp_value *own = name && d->row.param ? d->row.param(d, name) : NULL;
    if (own)
        return own;
    for (usp_family family = d->family; family; family = rows[family]->parent) {
        const int i = param_index(rows[family], name);
        if (i >= 0)
            return d->p[i] ? d->p[i]
                           : usp_graph_refuse(d->graph, d->row.name, "%s was not given", name);
    }
    return refuse_name(d, name);
}

/* As usp_shape_of(), a constant if building knows it. */
static usp_value *narrowed(const usp_distribution *d, usp_value *sizes, const usp_shape *shape)
{
    int32_t known[USP_MAX_RANK];
    for (int i = 0; i < shape->rank; i++) {
        if (shape->sizes[i] == USP_ANY || shape->sizes[i] > INT32_MAX)
            return usp_cast(sizes, USP_INT32);
        known[i] = (int32_t)shape->sizes[i];
    }
    return usp_constant(d->graph, &(usp_tensor){ USP_INT32, 1, { shape->rank }, .data = known });
}

usp_value *usp_distribution_batch_shape(const usp_distribution *d)
{
    return d ? narrowed(d, d->batch_sizes, &d->batch) : NULL;
}

usp_value *usp_distribution_event_shape(const usp_distribution *d)
{
    return d ? narrowed(d, d->event_sizes, &d->event) : NULL;
}

usp_shape usp_distribution_static_batch_shape(const usp_distribution *d)
{
    return d ? d->batch : USP_SCALAR;
}

usp_shape usp_distribution_static_event_shape(const usp_distribution *d)
{
    return d ? d->event : USP_SCALAR;
}

/* The row whose parameters all have a draw's shape, and how many of them a caller gives. */
static size_t scalar_params(usp_graph *graph, const char *what, usp_family family,
                            const usp_distribution *base, const usp_family_row **row)
{
    if ((family == USP_QUANTIZED) != (base != NULL))
        return usp_graph_refuse(graph, what,
                                "takes a base for QuantizedDistribution, and for no "
                                "other family") != NULL;
    for (; base; base = base->base)
        family = base->family;
    *row = usp_family_row_of(family);
    if (!*row)
        return usp_graph_refuse(graph, what, "%d is not a family", (int)family) != NULL;
    if ((*row)->event_rank)
        return usp_graph_refuse(graph, what, "%s does not have it, as its draws are not scalars",
                                (*row)->name) != NULL;
    size_t count = 1; /* Bernoulli's second is an alternative to its first */
    while (family != USP_BERNOULLI && count < USP_MAX_PARAMS && (*row)->params[count].name)
        count++;
    return count;
}

size_t usp_param_shapes(usp_family family, const usp_distribution *base, usp_value *sizes,
                        usp_param out[USP_MAX_PARAMS])
{
    if (!sizes)
        return 0;
    const usp_family_row *row = NULL;
    usp_graph *graph = sizes->node->graph;
    if (!usp_is_index(sizes->type.dtype) || sizes->type.rank != 1)
        return usp_graph_refuse(graph, "param_shapes", "takes an int32 or int64 vector, not %s",
                                usp_tensor_text(&sizes->type).text) != NULL;
    const size_t count = scalar_params(graph, "param_shapes", family, base, &row);
    for (size_t i = 0; row && i < count; i++)
        out[i] = (usp_param){ row->params[i].name, sizes };
    return count;
}

size_t usp_param_static_shapes(usp_graph *graph, usp_family family, const usp_distribution *base,
                               usp_shape shape, usp_param_shape out[USP_MAX_PARAMS])
{
    const usp_family_row *row = NULL;
    bool known = shape.rank >= 0 && shape.rank <= USP_MAX_RANK;
    for (int i = 0; known && i < shape.rank; i++)
        known = shape.sizes[i] >= 0;
    if (!known)
        return usp_graph_refuse(graph, "param_static_shapes", "every size must be known") != NULL;
    const size_t count = scalar_params(graph, "param_static_shapes", family, base, &row);
    for (size_t i = 0; row && i < count; i++)
        out[i] = (usp_param_shape){ row->params[i].name, shape };
    return count;
}
