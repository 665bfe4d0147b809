/* The samplers' ops. Their inputs are the parameters, then the sizes, then the key. */
#include "ops/probability/draws.h"

#include <float.h>
#include <stdlib.h>

#include "ops/probability/draw_kernels.h"
#include "ops/probability/variates.h"
#include "ops/sizes.h"
#include "src/graph/pool.h"

enum { KEY, COUNTED_KEY, NORMAL, UNIFORM, STUDENT_T, GAMMA, LOG_GAMMA, BETA, MULTINOMIAL };

/* Keeps a sampler apart from dropout and shuffles that have its seed. */
#define DRAWS_PURPOSE UINT64_C(0x8000006472617773)

static usp_status key_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *step = call->in[call->in_count - 1];
    if (!usp_is_index(step->dtype) || step->rank > 1)
        return usp_wrong_type("an int32 or int64 scalar or vector as the step", step, err);
    *call->out = (usp_tensor){ .dtype = USP_INT64 };
    return USP_OK;
}

static usp_status key_run(usp_call *call, usp_error *err)
{
    (void)err;
    uint64_t key = (uint64_t)usp_id_at(call->in[0], 0);
    for (size_t i = 0, count = usp_tensor_count(call->in[1]); i < count; i++)
        key = usp_random_key(key, (uint64_t)usp_id_at(call->in[1], i));
    *(uint64_t *)call->out->data = key;
    return USP_OK;
}

static usp_status counter_open(const usp_node *node, void **state, usp_error *err)
{
    (void)node;
    _Atomic uint64_t *runs = malloc(sizeof *runs);
    if (!runs)
        return usp_fail(err, USP_ENOMEM, "out of memory");
    atomic_init(runs, 0);
    *state = (void *)runs;
    return USP_OK;
}

static usp_status counted_key_run(usp_call *call, usp_error *err)
{
    (void)err;
    uint64_t step = atomic_fetch_add((_Atomic uint64_t *)call->state, 1);
    *(uint64_t *)call->out->data = usp_random_key((uint64_t)usp_id_at(call->in[0], 0), step);
    return USP_OK;
}

/* Whether `x` broadcasts to the first `rank` axes of `type`. */
static bool spreads_to(const usp_tensor *x, const usp_tensor *type, int rank)
{
    bool fits = x->rank <= rank;
    for (int i = 0; fits && i < x->rank; i++)
        fits = x->shape[i] == 1 || usp_sizes_fit(x->shape[i], type->shape[rank - x->rank + i]);
    return fits;
}

static usp_status draw_shape(const usp_call *call, usp_error *err)
{
    const size_t params = call->in_count - 2;
    const bool counts = call->node->op == &usp_draw_ops[MULTINOMIAL];
    usp_tensor type;
    usp_status st = usp_sizes_input(call, params, 0, &type, err);
    if (st != USP_OK)
        return st;
    if (!usp_is_float(type.dtype))
        return usp_wrong_type("float32 or float64", call->in[0], err);
    for (size_t i = 0; i < params; i++) {
        if (call->in[i]->dtype != type.dtype)
            return usp_mismatch("dtypes differ", call->in[0], call->in[i], err);
        if (!spreads_to(call->in[i], &type, type.rank - (counts && i == 0)))
            return usp_fail(err, USP_EINVAL, "%s does not broadcast to %s",
                            usp_tensor_text(call->in[i]).text, usp_tensor_text(&type).text);
    }
    return usp_settle(call, &type, err);
}

static uint64_t key_of(const usp_call *call)
{
    return (uint64_t)usp_id_at(call->in[call->in_count - 1], 0);
}

static usp_status draw_run(usp_call *call, usp_error *err)
{
    const usp_pointwise *kernels = call->node->op->detail;
    usp_status st = usp_recheck(call, err);
    if (st == USP_OK)
        usp_points_map(call, call->in_count - 2, kernels->value, key_of(call));
    return st;
}

/* The node's own noise, made again: its draw for the parameters 0 and 1. */
static usp_value *standard_draw(const usp_node *node)
{
    usp_value *const *in = node->inputs;
    return usp_apply(node->op,
                     USP_LIST(usp_scalar_like(in[0], 0), usp_scalar_like(in[0], 1), in[2], in[3]));
}

static void normal_grad(const usp_grad_call *call)
{
    usp_value *const *in = call->node->inputs;
    if (call->wanted[0])
        call->dx[0] = usp_sum_like(call->dy[0], in[0]);
    if (call->wanted[1])
        call->dx[1] = usp_sum_like(usp_mul(call->dy[0], standard_draw(call->node)), in[1]);
}

static void uniform_grad(const usp_grad_call *call)
{
    usp_value *const *in = call->node->inputs, *u = standard_draw(call->node);
    if (call->wanted[0])
        call->dx[0] =
            usp_sum_like(usp_mul(call->dy[0], usp_sub(usp_scalar_like(in[0], 1), u)), in[0]);
    if (call->wanted[1])
        call->dx[1] = usp_sum_like(usp_mul(call->dy[0], u), in[1]);
}

#define MOST_TILES 64
#define LEAST_TILE 2048 /* counts */

typedef struct multinomials {
    const usp_call *call;
    size_t rows, classes, tile_rows;
    double *scratch; /* for each tile, two numbers a class */
} multinomials;

/* The place in `x` that broadcasts to a place in the first `rank` axes of `out`. */
static size_t source_place(const usp_tensor *x, const usp_tensor *out, int rank, size_t place)
{
    size_t source = 0, stride = 1;
    for (int back = 1; back <= x->rank; back++) {
        size_t size = (size_t)out->shape[rank - back], own = (size_t)x->shape[x->rank - back];
        source += own == 1 ? 0 : place % size * stride;
        stride *= own;
        place /= size;
    }
    return source;
}

/* Turns log weights into counts. Each class takes a binomial share of what the later ones left. */
static void share_out(usp_dice dice, double n, double *row, double *before, size_t classes)
{
    double largest = -INFINITY, sum = 0;
    for (size_t j = 0; j < classes; j++)
        largest = row[j] > largest ? row[j] : largest;
    for (size_t j = 0; j < classes; j++) {
        before[j] = sum;
        sum += row[j] = usp_fixed_exp(row[j] - largest);
    }
    const bool valid = sum >= 1 && n >= 0 && n <= DBL_MAX && n == floor(n);
    for (size_t j = classes; j--;) {
        double weight = row[j], total = weight + before[j];
        if (!valid)
            row[j] = NAN;
        else if (n == 0 || weight == 0)
            row[j] = 0;
        else if (weight <= before[j])
            row[j] = usp_binomial_variate(&dice, n, weight / total);
        else
            row[j] = n - usp_binomial_variate(&dice, n, before[j] / total);
        n -= row[j];
    }
}

static void multinomial_tile(void *context, size_t tile)
{
    const multinomials *m = context;
    const usp_tensor *n = m->call->in[0], *weights = m->call->in[1], *out = m->call->out;
    const size_t classes = m->classes,
                 step = weights->rank && weights->shape[weights->rank - 1] > 1;
    double *row = m->scratch + 2 * classes * tile;
    for (size_t r = tile * m->tile_rows; r < m->rows && r < (tile + 1) * m->tile_rows; r++) {
        size_t first = source_place(weights, out, out->rank, r * classes);
        for (size_t j = 0; j < classes; j++)
            row[j] = usp_real_at(weights, first + j * step);
        share_out(usp_dice_for(key_of(m->call), r),
                  usp_real_at(n, source_place(n, out, out->rank - 1, r)), row, row + classes,
                  classes);
        for (size_t j = 0; j < classes; j++)
            if (out->dtype == USP_FLOAT32)
                ((float *)out->data)[r * classes + j] = (float)row[j];
            else
                ((double *)out->data)[r * classes + j] = row[j];
    }
}

static usp_status multinomial_run(usp_call *call, usp_error *err)
{
    usp_status st = usp_recheck(call, err);
    size_t count = st == USP_OK ? usp_tensor_count(call->out) : 0;
    if (!count)
        return st;
    multinomials m = { .call = call, .classes = (size_t)call->out->shape[call->out->rank - 1] };
    m.rows = count / m.classes;
    m.tile_rows = m.rows / MOST_TILES + LEAST_TILE / m.classes + 1;
    size_t tiles = (m.rows + m.tile_rows - 1) / m.tile_rows;
    void *scratch;
    st = usp_call_scratch(call, 2 * m.classes * tiles * sizeof(double), &scratch, err);
    if (st != USP_OK)
        return st;
    m.scratch = scratch;
    usp_call_parallel(call, tiles, multinomial_tile, &m);
    return USP_OK;
}

#define SAMPLER(family)                                                                         \
    .name = "draw_" #family, .detail = &(const usp_pointwise){ .value = usp_##family##_draws }, \
    .shape = draw_shape, .run = draw_run
#define OPAQUE (USP_OP_PURE | USP_OP_NO_GRAD)

const usp_op usp_draw_ops[] = {
    [KEY] = { .name = "draw_key", .flags = OPAQUE, .shape = key_shape, .run = key_run },
    [COUNTED_KEY] = { .name = "counted_draw_key",
                      .flags = USP_OP_NO_GRAD | USP_OP_NESTS,
                      .shape = key_shape,
                      .run = counted_key_run,
                      .open = counter_open,
                      .close = free },
    [NORMAL] = { SAMPLER(normal), .flags = USP_OP_PURE, .grad = normal_grad },
    [UNIFORM] = { SAMPLER(uniform), .flags = USP_OP_PURE, .grad = uniform_grad },
    [STUDENT_T] = { SAMPLER(student_t), .flags = OPAQUE },
    [GAMMA] = { SAMPLER(gamma), .flags = OPAQUE },
    [LOG_GAMMA] = { SAMPLER(log_gamma), .flags = OPAQUE },
    [BETA] = { SAMPLER(beta), .flags = OPAQUE },
    [MULTINOMIAL] = { .name = "draw_multinomial",
                      .flags = OPAQUE,
                      .shape = draw_shape,
                      .run = multinomial_run },
    { 0 },
};

static usp_value *word(usp_graph *graph, uint64_t bits)
{
    return usp_constant(graph, &(usp_tensor){ .dtype = USP_INT64, .data = &bits });
}

/* The seed is an input, because a node with none would not stay in its loop. */
usp_value *usp_draw_key(usp_graph *graph, uint64_t seed, usp_value *step)
{
    usp_value *key = word(graph, usp_random_key(seed, DRAWS_PURPOSE));
    return step ? usp_apply(&usp_draw_ops[KEY], USP_LIST(key, step))
                : usp_apply(&usp_draw_ops[COUNTED_KEY], USP_LIST(key));
}

/* The key stands as the step: the other way round, this would be the key of a longer step. */
usp_draw usp_draw_again(usp_draw draw, uint64_t purpose)
{
    if (draw.key)
        draw.key = usp_draw_key(draw.key->node->graph, purpose, draw.key);
    return draw;
}

#define DRAW(row, ...) usp_apply(&usp_draw_ops[row], USP_LIST(__VA_ARGS__, draw.sizes, draw.key))

usp_value *usp_draw_normal(usp_draw draw, usp_value *mu, usp_value *sigma)
{
    return DRAW(NORMAL, mu, sigma);
}

usp_value *usp_draw_uniform(usp_draw draw, usp_value *a, usp_value *b)
{
    return DRAW(UNIFORM, a, b);
}

usp_value *usp_draw_student_t(usp_draw draw, usp_value *df, usp_value *mu, usp_value *sigma)
{
    return DRAW(STUDENT_T, df, mu, sigma);
}

usp_value *usp_draw_gamma(usp_draw draw, usp_value *alpha, usp_value *beta)
{
    return DRAW(GAMMA, alpha, beta);
}

usp_value *usp_draw_beta(usp_draw draw, usp_value *a, usp_value *b)
{
    return DRAW(BETA, a, b);
}

usp_value *usp_draw_log_gamma(usp_draw draw, usp_value *alpha)
{
    return DRAW(LOG_GAMMA, alpha);
}

usp_value *usp_draw_multinomial(usp_draw draw, usp_value *n, usp_value *log_weights)
{
    return DRAW(MULTINOMIAL, n, log_weights);
}
