#include "ops/probability/vectorwise.h"

#include "ops/broadcast.h"
#include "src/graph/pool.h"

enum { LOG_PROB, ENTROPY, MULTINOMIAL, SLOPES };

#define TILE_ELEMENTS 2048

/* The attrs of SLOPES, whose inputs are the operands of `row` and then the gradient that flows in.
 * Its output has the shape that the operands broadcast to. */
typedef struct slope_of {
    int row, input;
} slope_of;

static bool is_slopes(const usp_call *call)
{
    return call->node->op == &usp_vectorwise_ops[SLOPES];
}

static usp_status vectorwise_shape(const usp_call *call, usp_error *err)
{
    usp_call operands = *call;
    operands.in_count -= is_slopes(call);
    const usp_tensor *a = call->in[0], *b = call->in[operands.in_count - 1];
    if (a->dtype != USP_FLOAT64 || b->dtype != USP_FLOAT64 || !a->rank || !b->rank ||
        !usp_sizes_fit(a->shape[a->rank - 1], b->shape[b->rank - 1]))
        return usp_mismatch("takes float64 vectors of one size", a, b, err);
    usp_status st = usp_broadcast_shape(&operands, err);
    if (st != USP_OK)
        return st;
    call->out->dtype = USP_FLOAT64;
    usp_tensor result = *call->out;
    result.shape[--result.rank] = 0;
    if (!is_slopes(call))
        *call->out = result;
    else if (!usp_types_fit(&result, call->in[operands.in_count]))
        return usp_mismatch("the gradient does not fit", call->in[operands.in_count], &result, err);
    return USP_OK;
}

typedef struct work {
    const usp_call *call;
    const usp_tensor *result; /* the output, or the gradient that flows in */
    size_t operands, k, per_tile;
} work;

static const double *vector_of(const work *w, const usp_tensor *x, size_t place)
{
    size_t offset = 0, step = w->k;
    for (int back = 1; back < x->rank; back++) {
        size_t size = (size_t)w->result->shape[w->result->rank - back];
        if (x->shape[x->rank - 1 - back] != 1) {
            offset += place % size * step;
            step *= size;
        }
        place /= size;
    }
    return w->k ? (const double *)x->data + offset : NULL;
}

/* Where no gradient flows in, a slope is not used: masked padding may be NaN. */
static void scaled_slopes(const slope_of *of, const usp_vectors *v, double dy, double *out)
{
    const usp_vectorwise *kernels = usp_vectorwise_ops[of->row].detail;
    if (dy != 0)
        kernels->slopes[of->input](v, out);
    for (size_t i = 0; i < v->k; i++)
        out[i] = dy != 0 ? dy * out[i] : 0;
}

static void work_tile(void *context, size_t tile)
{
    const work *w = context;
    const usp_call *call = w->call;
    const usp_vectorwise *kernels = call->node->op->detail;
    size_t first = tile * w->per_tile, count = usp_tensor_count(w->result);
    double *result = w->result->data;
    usp_vectors v = { .k = w->k };
    for (size_t i = first; i < count && i < first + w->per_tile; i++) {
        const double *last = v.in[0];
        for (size_t j = 0; j < w->operands && j < 2; j++)
            v.in[j] = vector_of(w, call->in[j], i);
        v.same = i > first && v.in[0] == last;
        if (kernels)
            result[i] = kernels->value(&v);
        else
            scaled_slopes(call->attrs, &v, result[i], (double *)call->out->data + i * w->k);
    }
}

static usp_status vectorwise_run(usp_call *call, usp_error *err)
{
    (void)err;
    if (!usp_tensor_count(call->out))
        return USP_OK;
    work w = { .call = call, .operands = call->in_count - is_slopes(call) };
    w.result = is_slopes(call) ? call->in[w.operands] : call->out;
    w.k = (size_t)call->in[0]->shape[call->in[0]->rank - 1];
    w.per_tile = TILE_ELEMENTS / (w.k + 1) + 1;
    usp_call_parallel(call, (usp_tensor_count(w.result) + w.per_tile - 1) / w.per_tile, work_tile,
                      &w);
    return USP_OK;
}

static void vectorwise_grad(const usp_grad_call *call)
{
    const usp_node *node = call->node;
    size_t count = node->input_count;
    usp_value *inputs[3] = { node->inputs[0], count > 1 ? node->inputs[1] : call->dy[0],
                             call->dy[0] };
    for (size_t i = 0; i < count; i++) {
        if (!call->wanted[i])
            continue;
        slope_of of = { (int)(node->op - usp_vectorwise_ops), (int)i };
        usp_value *all = usp_node_add(&(usp_node_spec){ .op = &usp_vectorwise_ops[SLOPES],
                                                        .inputs = { inputs, count + 1 },
                                                        .attrs = &of,
                                                        .attrs_size = sizeof of });
        call->dx[i] = count > 1 ? usp_sum_like(all, inputs[i]) : all;
    }
}

#define ROW(its_name, kernels)                                                                     \
    {                                                                                              \
        .name = (its_name), .flags = USP_OP_PURE, .detail = &(kernels), .shape = vectorwise_shape, \
        .run = vectorwise_run, .grad = vectorwise_grad                                             \
    }

const usp_op usp_vectorwise_ops[] = {
    [LOG_PROB] = ROW("dirichlet_log_prob", usp_dirichlet_log_prob_kernels),
    [ENTROPY] = ROW("dirichlet_entropy", usp_dirichlet_entropy_kernels),
    [MULTINOMIAL] = ROW("dirichlet_multinomial_log_prob", usp_dirichlet_multinomial_kernels),
    [SLOPES] = { .name = "vector_slopes",
                 .flags = USP_OP_PURE | USP_OP_BACKWARD,
                 .shape = vectorwise_shape,
                 .run = vectorwise_run },
    { 0 },
};

usp_value *usp_dirichlet_log_prob(usp_value *alpha, usp_value *x)
{
    return usp_apply(&usp_vectorwise_ops[LOG_PROB], USP_LIST(alpha, x));
}

usp_value *usp_dirichlet_entropy(usp_value *alpha)
{
    return usp_apply(&usp_vectorwise_ops[ENTROPY], USP_LIST(alpha));
}

usp_value *usp_dirichlet_multinomial_log_prob(usp_value *alpha, usp_value *x)
{
    return usp_apply(&usp_vectorwise_ops[MULTINOMIAL], USP_LIST(alpha, x));
}
