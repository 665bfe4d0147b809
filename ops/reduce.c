/* Sums over axes, and their reverse. Floats are summed in float64, in an order that only the shape
 * decides. */
#include "ops/array.h"
#include "ops/gradient.h"
#include "src/core/cpu.h"
#include "src/graph/pool.h"

#define LANES 8    /* partial sums of a contiguous stretch */
#define CHUNK 1024 /* results that are summed side by side */
#define TILE 65536 /* elements that are worth a thread */

enum { SUM, MEAN, SPREAD, SUM_TO, ADD_N };

typedef struct reduction {
    int axis;
    int mean; /* as wide, since equal attrs are found by their bytes */
} reduction;

typedef struct axes {
    int rank;
    size_t count; /* of all their entries */
    size_t size[USP_MAX_RANK], stride[USP_MAX_RANK];
} axes;

/* A tensor as `inner` contiguous elements, all summed or all kept, under the other axes. */
typedef struct layout {
    axes kept, summed;
    size_t inner;
    bool inner_summed;
    double divisor;
} layout;

static layout layout_of(const usp_tensor *x, unsigned summed_axes, bool mean)
{
    layout l = { .kept.count = 1, .summed.count = 1, .inner = 1, .divisor = 1 };
    size_t stride = 1;
    for (int i = x->rank; i-- > 0;) {
        size_t size = (size_t)x->shape[i];
        bool summed = summed_axes >> i & 1;
        if (size == 1)
            continue;
        if (!l.kept.rank && !l.summed.rank && (l.inner == 1 || l.inner_summed == summed)) {
            l.inner *= size;
            l.inner_summed = summed;
        } else {
            axes *a = summed ? &l.summed : &l.kept;
            a->size[a->rank] = size;
            a->stride[a->rank++] = stride;
            a->count *= size;
        }
        stride *= size;
        if (summed && mean)
            l.divisor *= (double)size;
    }
    return l;
}

static size_t offset_of(const axes *a, size_t index)
{
    size_t offset = 0;
    for (int i = 0; i + 1 < a->rank; i++) {
        offset += index % a->size[i] * a->stride[i];
        index /= a->size[i];
    }
    return a->rank ? offset + index * a->stride[a->rank - 1] : 0;
}

typedef void kernel(const layout *l, const void *in, void *out);

/* The results are cut into chunks, and each chunk is summed by one thread. */
typedef struct summing {
    layout l;
    const void *in;
    void *out;
    size_t width, across; /* contiguous results, and the chunks that they make */
    size_t tile_chunks;
    void (*chunk)(const struct summing *job, size_t k, size_t done);
} summing;

#define TARGET_plain
#define TARGET_avx2 USP_AVX2

#define SUM_KERNEL(name, isa, type, wide, finish)                                              \
    static TARGET_##isa wide stretch_##name(const type *x, size_t count)                       \
    {                                                                                          \
        wide lanes[LANES] = { 0 }, total = 0;                                                  \
        size_t i = 0;                                                                          \
        for (; i + LANES <= count; i += LANES)                                                 \
            for (size_t j = 0; j < LANES; j++)                                                 \
                lanes[j] += (wide)x[i + j];                                                    \
        for (size_t j = 0; j < LANES; j++)                                                     \
            total += lanes[j];                                                                 \
        for (; i < count; i++)                                                                 \
            total += (wide)x[i];                                                               \
        return total;                                                                          \
    }                                                                                          \
    static TARGET_##isa void sum_##name(const summing *job, size_t k, size_t done)             \
    {                                                                                          \
        const layout *l = &job->l;                                                             \
        wide totals[CHUNK];                                                                    \
        size_t count = job->width - done < CHUNK ? job->width - done : CHUNK, s = 0;           \
        const type *first = (const type *)job->in + offset_of(&l->kept, k) + done;             \
        memset(totals, 0, count * sizeof *totals);                                             \
        for (; l->inner_summed && s < l->summed.count; s++)                                    \
            totals[0] += stretch_##name(first + offset_of(&l->summed, s), l->inner);           \
        for (; s + 4 <= l->summed.count; s += 4) {                                             \
            const type *x[4];                                                                  \
            for (size_t j = 0; j < 4; j++)                                                     \
                x[j] = first + offset_of(&l->summed, s + j);                                   \
            for (size_t i = 0; i < count; i++)                                                 \
                totals[i] =                                                                    \
                    totals[i] + (wide)x[0][i] + (wide)x[1][i] + (wide)x[2][i] + (wide)x[3][i]; \
        }                                                                                      \
        for (; s < l->summed.count; s++) {                                                     \
            const type *x = first + offset_of(&l->summed, s);                                  \
            for (size_t i = 0; i < count; i++)                                                 \
                totals[i] += (wide)x[i];                                                       \
        }                                                                                      \
        for (size_t i = 0; i < count; i++)                                                     \
            ((type *)job->out)[k * job->width + done + i] = (type)(finish);                    \
    }
#define FLOAT_SUM(dtype, type, unused) SUM_KERNEL(type, plain, type, double, totals[i] / l->divisor)
#define INTEGER_SUM(dtype, type, unused) SUM_KERNEL(type, plain, type, uint64_t, totals[i])

#define SPREAD_KERNEL(dtype, type, unused)                                                    \
    static void spread_##type(const layout *l, const void *in, void *out)                     \
    {                                                                                         \
        for (size_t k = 0; k < l->kept.count; k++)                                            \
            for (size_t s = 0; s < l->summed.count; s++) {                                    \
                size_t first = offset_of(&l->kept, k) + offset_of(&l->summed, s);             \
                for (size_t i = 0; i < l->inner; i++) {                                       \
                    size_t from = l->inner_summed ? k : k * l->inner + i;                     \
                    ((type *)out)[first + i] = (type)(((const type *)in)[from] / l->divisor); \
                }                                                                             \
            }                                                                                 \
    }

USP_EACH_FLOAT(FLOAT_SUM, )
USP_EACH_INTEGER(INTEGER_SUM, )
USP_EACH_FLOAT(SPREAD_KERNEL, )
#if USP_HAVE_AVX2
SUM_KERNEL(avx2, avx2, float, double, totals[i] / l->divisor)
#endif

typedef void sum_kernel(const summing *job, size_t k, size_t done);

static sum_kernel *const sums[USP_DTYPE_LIMIT] = { USP_EACH_NUMBER(USP_BY_DTYPE, sum) };
static kernel *const spreads[USP_DTYPE_LIMIT] = { USP_EACH_FLOAT(USP_BY_DTYPE, spread) };

static void sum_tile(void *context, size_t tile)
{
    const summing *job = context;
    size_t chunks = job->l.kept.count * job->across, first = tile * job->tile_chunks;
    for (size_t i = first; i < chunks && i - first < job->tile_chunks; i++)
        job->chunk(job, i / job->across, i % job->across * CHUNK);
}

static void sum(const usp_call *call, const usp_tensor *x, unsigned summed_axes, bool mean)
{
    const usp_tensor *out = call->out;
    /* An empty tensor may have huge other axes, and no memory. */
    static const uint64_t nothing;
    usp_tensor empty = { .rank = 2, .shape = { 0, (int64_t)usp_tensor_count(out) } };
    bool has_data = usp_tensor_count(x) > 0;
    layout l = has_data ? layout_of(x, summed_axes, mean) : layout_of(&empty, 1, mean);
    summing job = { l, has_data ? x->data : &nothing, out->data,
                    .width = l.inner_summed ? 1 : l.inner, .chunk = sums[out->dtype] };
#if USP_HAVE_AVX2
    if (out->dtype == USP_FLOAT32 && usp_cpu_avx2())
        job.chunk = sum_avx2;
#endif
    job.across = (job.width + CHUNK - 1) / CHUNK;
    size_t chunks = l.kept.count * job.across;
    job.tile_chunks = chunks / (usp_tensor_count(x) / TILE + 1) + 1;
    usp_call_parallel(call, (chunks + job.tile_chunks - 1) / job.tile_chunks, sum_tile, &job);
}

void usp_sum_axis(const usp_call *call, const usp_tensor *x, int axis)
{
    sum(call, x, 1U << axis, false);
}

/* One bit for each axis that is summed. */
static unsigned axes_of(const reduction *r, const usp_tensor *x)
{
    return r->axis == USP_ALL_AXES ? ~0U : 1U << (r->axis < 0 ? r->axis + x->rank : r->axis);
}

static usp_tensor reduced(const reduction *r, const usp_tensor *x)
{
    usp_tensor type = { .dtype = x->dtype };
    for (int i = 0; i < x->rank; i++)
        if (!(axes_of(r, x) >> i & 1))
            type.shape[type.rank++] = x->shape[i];
    return type;
}

static usp_status reduce_shape(const usp_call *call, usp_error *err)
{
    const reduction *r = call->attrs;
    const usp_tensor *x = call->in[0];
    if (r->mean ? !usp_is_float(x->dtype) : !sums[x->dtype])
        return usp_wrong_type(r->mean ? "float32 or float64" : "numbers", x, err);
    if (r->axis != USP_ALL_AXES && (r->axis < -x->rank || r->axis >= x->rank))
        return usp_fail(err, USP_EINVAL, "%s has no axis %d", usp_tensor_text(x).text, r->axis);
    *call->out = reduced(r, x);
    return USP_OK;
}

static usp_status reduce_run(usp_call *call, usp_error *err)
{
    (void)err;
    const reduction *r = call->attrs;
    sum(call, call->in[0], axes_of(r, call->in[0]), r->mean);
    return USP_OK;
}

static void reduce_grad(const usp_grad_call *call)
{
    usp_node_spec spec = { .op = &usp_reduce_ops[SPREAD],
                           .inputs = USP_LIST(call->dy[0]),
                           .attrs = call->node->attrs,
                           .attrs_size = sizeof(reduction) };
    call->dx[0] = usp_node_like(spec, call->node->inputs[0]);
}

static usp_status spread_shape(const usp_call *call, usp_error *err)
{
    usp_take_like(call, 1);
    usp_tensor expected = reduced(call->attrs, call->out);
    if (!usp_types_fit(call->in[0], &expected))
        return usp_mismatch("the gradient and its value differ", call->in[0], &expected, err);
    return USP_OK;
}

static usp_status spread_run(usp_call *call, usp_error *err)
{
    (void)err;
    const reduction *r = call->attrs;
    layout l = layout_of(call->out, axes_of(r, call->out), r->mean);
    if (usp_tensor_count(call->out))
        spreads[call->out->dtype](&l, call->in[0]->data, call->out->data);
    return USP_OK;
}

/* The size of `x` along an axis of a shape of `rank` axes that it is broadcast to. */
static int64_t aligned_size(const usp_tensor *x, int rank, int axis)
{
    return axis < rank - x->rank ? 1 : x->shape[axis - (rank - x->rank)];
}

static usp_status sum_to_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *x = call->in[0];
    usp_take_like(call, 1);
    for (int i = 0; i < x->rank; i++) {
        int64_t size = aligned_size(call->out, x->rank, i);
        if (size != 1 && !usp_sizes_fit(size, x->shape[i]))
            return usp_mismatch("shapes do not broadcast", x, call->out, err);
    }
    return USP_OK;
}

static usp_status sum_to_run(usp_call *call, usp_error *err)
{
    (void)err;
    const usp_tensor *x = call->in[0];
    unsigned summed_axes = 0;
    for (int i = 0; i < x->rank; i++)
        summed_axes |= (unsigned)(aligned_size(call->out, x->rank, i) != x->shape[i]) << i;
    if (summed_axes)
        sum(call, x, summed_axes, false);
    else if (usp_tensor_count(x))
        memcpy(call->out->data, x->data, usp_tensor_bytes(x));
    return USP_OK;
}

static usp_status add_n_shape(const usp_call *call, usp_error *err)
{
    if (!sums[call->in[0]->dtype])
        return usp_wrong_type("numbers", call->in[0], err);
    return usp_common_type(call, call->out, err);
}

static usp_status add_n_run(usp_call *call, usp_error *err)
{
    (void)err;
    if (call->in_count == 1 && usp_tensor_count(call->out))
        memcpy(call->out->data, call->in[0]->data, usp_tensor_bytes(call->out));
    for (size_t i = 1; i < call->in_count; i++)
        usp_add_tensors(i == 1 ? call->in[0] : call->out, call->in[i], call->out);
    return USP_OK;
}

static void add_n_grad(const usp_grad_call *call)
{
    for (size_t i = 0; i < call->node->input_count; i++)
        call->dx[i] = call->dy[0];
}

static void copy_strip(const usp_strip *strip)
{
    memcpy(strip->out, strip->in[0],
           strip->count * usp_dtype_size(strip->node->outputs[0].type.dtype));
}

/* Most are there only because an unknown size might have been 1, and find nothing to sum. */
static usp_loop *sum_to_loop(const usp_node *node)
{
    const usp_tensor *x = &node->inputs[0]->type, *out = &node->outputs[0].type;
    bool copies = x->rank == out->rank;
    for (int i = 0; copies && i < x->rank; i++)
        copies = out->shape[i] != 1 || x->shape[i] == 1;
    return copies ? copy_strip : NULL;
}

#define REDUCES .flags = USP_OP_PURE, .shape = reduce_shape, .run = reduce_run, .grad = reduce_grad

const usp_op usp_reduce_ops[] = {
    [SUM] = { .name = "reduce_sum", REDUCES },
    [MEAN] = { .name = "reduce_mean", REDUCES },
    [SPREAD] = { .name = "spread",
                 .flags = USP_OP_BACKWARD | USP_OP_PURE,
                 .shape = spread_shape,
                 .run = spread_run },
    [SUM_TO] = { .name = "sum_to",
                 .flags = USP_OP_BACKWARD,
                 .shape = sum_to_shape,
                 .run = sum_to_run,
                 .loop = sum_to_loop },
    [ADD_N] = { .name = "add_n",
                .flags = USP_OP_PURE,
                .shape = add_n_shape,
                .run = add_n_run,
                .grad = add_n_grad },
    { 0 },
};

static usp_value *reduce(int row, usp_value *x, int axis)
{
    reduction r = { axis, row == MEAN };
    return usp_node_add(&(usp_node_spec){
        .op = &usp_reduce_ops[row], .inputs = USP_LIST(x), .attrs = &r, .attrs_size = sizeof r });
}

usp_value *usp_reduce_sum(usp_value *x, int axis)
{
    return reduce(SUM, x, axis);
}

usp_value *usp_reduce_mean(usp_value *x, int axis)
{
    return reduce(MEAN, x, axis);
}

usp_value *usp_add_n(usp_list terms)
{
    return usp_apply(&usp_reduce_ops[ADD_N], terms);
}

usp_value *usp_sum_like(usp_value *gradient, usp_value *like)
{
    usp_node_spec spec = { .op = &usp_reduce_ops[SUM_TO], .inputs = USP_LIST(gradient) };
    return usp_node_like(spec, like);
}

/* An unknown size may turn out to be 1. */
static bool may_repeat(const usp_node *node, const usp_value *x)
{
    int rank = node->outputs[0].type.rank;
    if (x->type.rank != rank)
        return true;
    for (int axis = 0; axis < rank; axis++) {
        if (x->type.shape[axis] != 1 && x->type.shape[axis] != USP_ANY)
            continue;
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] != x && aligned_size(&node->inputs[i]->type, rank, axis) != 1)
                return true;
    }
    return false;
}

usp_value *usp_unbroadcast(const usp_node *node, size_t input, usp_value *gradient)
{
    if (!may_repeat(node, node->inputs[input]))
        return gradient;
    return usp_sum_like(gradient, node->inputs[input]);
}
