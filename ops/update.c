/* Ops that change variables in place, and those that work out by how much. */
#include "ops/update.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "src/core/cpu.h"
#include "src/graph/pool.h"
#include "src/graph/transform.h"

#define TILE 32768   /* elements that one thread updates at a time */
#define MOST_SUMS 64 /* that a sum of squares is put together from */

/* The inputs that all updates end with. */
typedef struct update {
    const usp_node *variable;
    const usp_tensor *type, *rate, *scale, *gradient;
    const usp_tensor *ids; /* NULL if the gradient is dense */
} update;

static update update_of(const usp_call *call)
{
    const usp_op *op = call->node->op;
    size_t first = op->handle_count + (op == &usp_update_ops[USP_ROW_ADAM]);
    const usp_node *variable = call->node->inputs[0]->node->owner;
    const usp_tensor *const *in = call->in + first;
    return (update){ variable, &variable->outputs[0].type,
                     in[0],    in[1],
                     in[2],    call->in_count > first + 3 ? in[3] : NULL };
}

static const usp_update_kernels *kernels_of(const usp_tensor *x)
{
    return usp_update_kernels_for(x->dtype, usp_cpu_avx2());
}

static size_t row_width(const usp_tensor *table)
{
    return table->shape[0] ? usp_tensor_count(table) / (size_t)table->shape[0] : 0;
}

static void *element(const usp_tensor *x, size_t index)
{
    return (char *)x->data + index * usp_dtype_size(x->dtype);
}

static usp_status update_shape(const usp_call *call, usp_error *err)
{
    update u = update_of(call);
    if (u.ids)
        return usp_check_sparse(u.type, u.ids, u.gradient, err);
    if (!usp_types_fit(u.type, u.gradient))
        return usp_fail(err, USP_EINVAL, "'%s' is %s, but its gradient is %s", u.variable->name,
                        usp_tensor_text(u.type).text, usp_tensor_text(u.gradient).text);
    return USP_OK;
}

static usp_status begin(const usp_call *call, const update *u, usp_tensor *values, usp_error *err)
{
    double rate = usp_real_of(u->rate);
    if (!(rate >= 0) || isinf(rate))
        return usp_fail(err, USP_EINVAL, "the rate %g is negative or not finite", rate);
    usp_status st = u->ids ? usp_check_ids(u->type, u->ids, err) : USP_OK;
    return st == USP_OK ? usp_variables_lock(call, values, err) : st;
}

/* Elements `from` to `to` of the variable and of the optimizer's state for it. */
typedef struct stretch {
    const usp_tensor *values;
    const usp_step_sizes *sizes;
    int row; /* of the op */
    size_t from, to;
    const char *gradient; /* at `from`; NULL for zeros */
} stretch;

static void update_tile(void *context, size_t tile)
{
    const stretch *s = context;
    const usp_tensor *x = s->values;
    size_t at = s->from + tile * TILE, count = s->to - at < TILE ? s->to - at : TILE;
    const char *g = s->gradient ? s->gradient + tile * TILE * usp_dtype_size(x->dtype) : NULL;
    if (s->row == USP_ROW_ADAM)
        kernels_of(x)->adam(count, element(x, at), element(x + 1, at), element(x + 2, at), g,
                            s->sizes);
    else if (s->row == USP_ROW_FTRL)
        kernels_of(x)->ftrl(count, element(x, at), element(x + 1, at), element(x + 2, at), g,
                            s->sizes);
    else
        kernels_of(x)->sgd(count, element(x, at), g, s->sizes);
}

static void update_between(const usp_call *call, stretch s, size_t from, size_t to,
                           const void *gradient)
{
    s.from = from;
    s.to = to;
    s.gradient = gradient;
    usp_call_parallel(call, (to - from + TILE - 1) / TILE, update_tile, &s);
}

static usp_status sgd_run(usp_call *call, usp_error *err)
{
    update u = update_of(call);
    usp_tensor w;
    usp_status st = begin(call, &u, &w, err);
    if (st != USP_OK)
        return st;
    usp_step_sizes sizes = { .scale = usp_real_of(u.scale), .rate = usp_real_of(u.rate) };
    size_t count = u.ids ? usp_tensor_count(u.ids) : 1;
    size_t width = u.ids ? row_width(&w) : usp_tensor_count(&w);
    for (size_t i = 0; width && i < count; i++) {
        size_t start = u.ids ? (size_t)usp_id_at(u.ids, i) * width : 0;
        update_between(call, (stretch){ .values = &w, .sizes = &sizes, .row = USP_ROW_SGD }, start,
                       start + width, element(u.gradient, i * width));
    }
    usp_variables_unlock(call);
    return USP_OK;
}

static usp_status adam_run(usp_call *call, usp_error *err)
{
    update u = update_of(call);
    int64_t step = usp_id_at(call->in[3], 0);
    if (step < 1)
        return usp_fail(err, USP_EINVAL, "the step %" PRId64 " is below 1", step);
    usp_tensor wmv[3];
    usp_status st = begin(call, &u, wmv, err);
    if (st != USP_OK)
        return st;
    const usp_moments *options = call->attrs;
    usp_step_sizes sizes = { .scale = usp_real_of(u.scale),
                             .rate = usp_real_of(u.rate) / (1 - pow(options->beta1, (double)step)),
                             .adam = *options,
                             .root = sqrt(1 - pow(options->beta2, (double)step)) };
    stretch whole = { .values = wmv, .sizes = &sizes, .row = USP_ROW_ADAM };
    size_t done = 0, count = u.ids ? usp_tensor_count(u.ids) : 0,
           width = count ? row_width(wmv) : 0;
    for (size_t i = 0; width && i < count; i++) {
        size_t start = (size_t)usp_id_at(u.ids, i) * width;
        if (start < done) /* the padding after merged rows */
            break;
        update_between(call, whole, done, start, NULL);
        done = start + width;
        update_between(call, whole, start, done, element(u.gradient, i * width));
    }
    update_between(call, whole, done, usp_tensor_count(wmv), u.ids ? NULL : u.gradient->data);
    usp_variables_unlock(call);
    return USP_OK;
}

static usp_status ftrl_run(usp_call *call, usp_error *err)
{
    update u = update_of(call);
    usp_step_sizes sizes = { .scale = usp_real_of(u.scale),
                             .rate = usp_real_of(u.rate),
                             .ftrl = *(const usp_leader *)call->attrs };
    if (sizes.rate == 0)
        return usp_fail(err, USP_EINVAL, "the rate is 0, and FTRL divides by it");
    usp_tensor wnz[3];
    usp_status st = begin(call, &u, wnz, err);
    if (st != USP_OK)
        return st;
    stretch whole = { .values = wnz, .sizes = &sizes, .row = USP_ROW_FTRL };
    size_t count = u.ids ? usp_tensor_count(u.ids) : 1;
    size_t width = u.ids ? row_width(wnz) : usp_tensor_count(wnz);
    for (size_t i = 0, done = 0; width && i < count; i++) {
        size_t start = u.ids ? (size_t)usp_id_at(u.ids, i) * width : 0;
        if (start < done) /* the padding after merged rows */
            break;
        done = start + width;
        update_between(call, whole, start, done, element(u.gradient, i * width));
    }
    usp_variables_unlock(call);
    return USP_OK;
}

static usp_status sum_squares_shape(const usp_call *call, usp_error *err)
{
    if (!usp_is_float(call->in[0]->dtype))
        return usp_wrong_type("float32 or float64", call->in[0], err);
    *call->out = (usp_tensor){ .dtype = USP_FLOAT64 };
    return USP_OK;
}

typedef struct squares {
    const usp_tensor *x;
    size_t count, tile;
    double sums[MOST_SUMS];
} squares;

static void squares_tile(void *context, size_t tile)
{
    squares *s = context;
    size_t at = tile * s->tile, count = s->count - at < s->tile ? s->count - at : s->tile;
    s->sums[tile] = kernels_of(s->x)->sum_squares(count, element(s->x, at));
}

static usp_status sum_squares_run(usp_call *call, usp_error *err)
{
    (void)err;
    squares s = { .x = call->in[0], .count = usp_tensor_count(call->in[0]) };
    s.tile = (s.count / ((size_t)MOST_SUMS * TILE) + 1) * TILE;
    size_t tiles = (s.count + s.tile - 1) / s.tile;
    usp_call_parallel(call, tiles, squares_tile, &s);
    double total = 0;
    for (size_t i = 0; i < tiles; i++)
        total += s.sums[i];
    *(double *)call->out->data = total;
    return USP_OK;
}

static usp_status scaled_run(usp_call *call, usp_error *err)
{
    (void)err;
    const void *x = call->in[0]->data;
    void *y = call->out->data;
    double scale = usp_real_of(call->in[1]);
    size_t count = usp_tensor_count(call->out);
    if (call->out->dtype == USP_FLOAT32)
        for (size_t i = 0; i < count; i++)
            ((float *)y)[i] = (float)scale * ((const float *)x)[i];
    else
        for (size_t i = 0; i < count; i++)
            ((double *)y)[i] = scale * ((const double *)x)[i];
    return USP_OK;
}

static usp_status decay_shape(const usp_call *call, usp_error *err)
{
    const usp_decay *d = call->attrs;
    const usp_tensor *count = call->in[0];
    if (!usp_is_index(count->dtype) || count->rank)
        return usp_wrong_type("an int32 or int64 scalar", count, err);
    if (!(d->rate >= 0 && d->factor >= 0) || isinf(d->rate) || isinf(d->factor))
        return usp_fail(err, USP_EINVAL, "the rate %g or the factor %g is negative or not finite",
                        d->rate, d->factor);
    if (d->every < 1)
        return usp_fail(err, USP_EINVAL, "`every` is %" PRId64 ", which is below 1", d->every);
    *call->out = (usp_tensor){ .dtype = USP_FLOAT64 };
    return USP_OK;
}

static usp_status decay_run(usp_call *call, usp_error *err)
{
    (void)err;
    const usp_decay *d = call->attrs;
    int64_t count = usp_id_at(call->in[0], 0);
    uint64_t past = count > d->start ? (uint64_t)count - (uint64_t)d->start : 0;
    uint64_t times = past / (uint64_t)d->every;
    *(double *)call->out->data = d->rate * pow(d->factor, (double)times);
    return USP_OK;
}

static void optimizer_free(void *attrs)
{
    free(((usp_optimizer *)attrs)->state);
}

/* The copy lists the copies of the state, and has its own reset. */
static usp_value *optimizer_copy(const usp_copy_call *call)
{
    const usp_optimizer *old = call->node->attrs;
    usp_node_spec spec = call->spec;
    size_t count = old->state_count;
    usp_optimizer own = { .state = calloc(2 * count + 1, sizeof(usp_value *)),
                          .state_count = count };
    if (!own.state)
        return usp_graph_no_memory(spec.graph, "copy");
    usp_value **resets = own.state + count;
    for (size_t i = 0; i < count; i++) {
        own.state[i] = usp_transform_op_if_inside_handler(call->info, old->state[i], true);
        if (!own.state[i])
            usp_graph_refuse(spec.graph, "copy", "its variable '%s' must be copied too",
                             old->state[i]->node->name);
        const usp_value *start = old->reset->node->inputs[i]->node->inputs[0];
        resets[i] = usp_assign(own.state[i], usp_fill_like(own.state[i], usp_filled_with(start)));
    }
    own.reset = usp_group(spec.graph, (usp_list){ resets, count });
    if (!own.reset) {
        free(own.state);
        return NULL;
    }
    spec.shared_attrs = NULL;
    spec.attrs = &own;
    spec.attrs_size = sizeof own;
    return usp_node_add(&spec);
}

#define UPDATES .flags = USP_OP_STORES | USP_OP_NO_GRAD, .shape = update_shape

const usp_op usp_update_ops[] = {
    [USP_ROW_SGD] = { .name = "sgd", UPDATES, .handle_count = 1, .run = sgd_run },
    [USP_ROW_ADAM] = { .name = "adam", UPDATES, .handle_count = 3, .run = adam_run },
    [USP_ROW_FTRL] = { .name = "ftrl", UPDATES, .handle_count = 3, .run = ftrl_run },
    [USP_ROW_SUM_SQUARES] = { .name = "sum_squares",
                              .flags = USP_OP_BACKWARD,
                              .shape = sum_squares_shape,
                              .run = sum_squares_run },
    [USP_ROW_SCALED] = { .name = "scaled",
                         .flags = USP_OP_BACKWARD,
                         .shape = usp_shape_of_input,
                         .run = scaled_run },
    [USP_ROW_DECAY] = { .name = "decayed_rate",
                        .flags = USP_OP_NO_GRAD,
                        .shape = decay_shape,
                        .run = decay_run },
    [USP_ROW_OPTIMIZER] = { .name = "optimizer",
                            .flags = USP_OP_NO_GRAD,
                            .free_attrs = optimizer_free,
                            .copy = optimizer_copy },
    { 0 },
};
