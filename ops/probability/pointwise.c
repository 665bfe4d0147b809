#include "ops/probability/pointwise.h"

#include "ops/broadcast.h"
#include "src/core/cpu.h"
#include "src/graph/pool.h"

#define TILE_POINTS ((size_t)16 * USP_STRIP_POINTS)
#define MOST_OPERANDS (USP_MAX_POINT_INPUTS + 1) /* the last may be a gradient */

typedef struct job {
    const usp_call *call;
    usp_point_kernel *kernel;
    usp_point_shortcut *shortcut;
    size_t in_count, total;
    size_t counts[MOST_OPERANDS];
    uint64_t key;
    bool backward; /* each output is a slope times the input after the kernel's */
} job;

/* Whole strips of float32. The compiler vectorises a loop whose count it knows. */
static inline void widen_plain(const float *restrict from, double *restrict to)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < USP_STRIP_POINTS; i++)
        to[i] = from[i];
}

static inline void narrow_plain(const double *restrict from, float *restrict to)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < USP_STRIP_POINTS; i++)
        to[i] = (float)from[i];
}

#if USP_HAVE_AVX2
USP_AVX2 static void widen_avx2(const float *restrict from, double *restrict to)
{
    widen_plain(from, to);
}

USP_AVX2 static void narrow_avx2(const double *restrict from, float *restrict to)
{
    narrow_plain(from, to);
}

#define CONVERT(name) (usp_cpu_avx2() ? name##_avx2 : name##_plain)
#else
#define CONVERT(name) name##_plain
#endif

static void widen(const usp_tensor *x, size_t from, size_t step, size_t count, double *restrict to)
{
    const float *singles = (const float *)x->data + from;
    if (!step) {
        const double only = x->dtype == USP_FLOAT32 ? *singles : ((const double *)x->data)[from];
        for (size_t i = 0; i < count; i++)
            to[i] = only;
    } else if (x->dtype == USP_FLOAT32) {
        for (size_t i = 0; i < count; i++)
            to[i] = singles[i];
    } else {
        memcpy(to, (const double *)x->data + from, count * sizeof *to);
    }
}

/* The elements of `x` that are broadcast to a stretch of `whole`. It is taken in runs along the
 * last axes: those that `x` has all of, or none of. */
static void gather(const usp_tensor *x, const usp_tensor *whole, size_t first, size_t count,
                   double *to)
{
    size_t run = 1, step = 0;
    int back = 1;
    for (; back <= whole->rank; back++) {
        size_t size = (size_t)whole->shape[whole->rank - back];
        size_t has = back <= x->rank && x->shape[x->rank - back] != 1;
        if (size > 1 && run > 1 && has != step)
            break;
        step = size > 1 ? has : step;
        run *= size;
    }
    while (count) {
        size_t within = first % run, outer = first / run, stride = step ? run : 1;
        size_t from = within * step, taken = run - within < count ? run - within : count;
        for (int axis = back; axis <= x->rank; axis++) {
            size_t size = (size_t)whole->shape[whole->rank - axis];
            size_t own = (size_t)x->shape[x->rank - axis];
            from += own > 1 ? outer % size * stride : 0;
            stride *= own;
            outer /= size;
        }
        widen(x, from, step, taken, to);
        to += taken;
        first += taken;
        count -= taken;
    }
}

static void narrow(const double *restrict from, size_t count, const usp_tensor *out, size_t first)
{
    if (out->dtype == USP_FLOAT32 && count == USP_STRIP_POINTS)
        CONVERT(narrow)(from, (float *)out->data + first);
    else if (out->dtype == USP_FLOAT32)
        for (size_t i = 0; i < count; i++)
            ((float *)out->data)[first + i] = (float)from[i];
    else
        memcpy((double *)out->data + first, from, count * sizeof *from);
}

/* A strip of input i: where it lies if it is whole and of float64, and otherwise in `room`. */
static const double *take_strip(const job *j, size_t i, size_t first, size_t count, double *room)
{
    const usp_tensor *x = j->call->in[i];
    if (j->counts[i] == j->total && count == USP_STRIP_POINTS) {
        /* The next one comes from memory while the kernel is busy with this. */
        const size_t size = x->dtype == USP_FLOAT64 ? sizeof(double) : sizeof(float);
        for (size_t at = 0; first + 2 * count <= j->total && at < count * size; at += 64)
            __builtin_prefetch((const char *)x->data + (first + count) * size + at);
        if (x->dtype == USP_FLOAT64)
            return (const double *)x->data + first;
        CONVERT(widen)((const float *)x->data + first, room);
        return room;
    }
    gather(x, j->call->out, first, count, room);
    for (size_t at = count; at % 16; at++)
        room[at] = room[count - 1];
    return room;
}

static bool take_shortcut(const job *j, size_t start, size_t count)
{
    const usp_call *call = j->call;
    if (!j->shortcut || call->out->dtype != USP_FLOAT32 || count % USP_STRIP_POINTS)
        return false;
    double params[USP_MAX_POINT_INPUTS];
    for (size_t i = 0; i + 1 < j->in_count; i++) {
        if (j->counts[i] != 1)
            return false;
        params[i] = *(const float *)call->in[i]->data;
    }
    return j->shortcut(params, (const float *)call->in[j->in_count - 1]->data + start,
                       (float *)call->out->data + start, count);
}

static void do_tile(void *context, size_t tile)
{
    const job *j = context;
    const usp_call *call = j->call;
    _Alignas(32) double in[MOST_OPERANDS][USP_STRIP_POINTS];
    _Alignas(32) double out[USP_MAX_POINT_INPUTS][USP_STRIP_POINTS];
    usp_points points = { .single = call->out->dtype == USP_FLOAT32, .key = j->key };
    const size_t operands = j->in_count + j->backward, start = tile * TILE_POINTS;
    const size_t end = j->total - start < TILE_POINTS ? j->total : start + TILE_POINTS;
    if (take_shortcut(j, start, end - start))
        return;
    const double *strips[MOST_OPERANDS] = { 0 };
    for (size_t first = start; first < end; first += USP_STRIP_POINTS) {
        const size_t count = end - first < USP_STRIP_POINTS ? end - first : USP_STRIP_POINTS;
        const bool direct = !points.single && !j->backward && count == USP_STRIP_POINTS;
        for (size_t i = 0; i < operands; i++)
            if (j->counts[i] != 1 || first == start)
                strips[i] = take_strip(j, i, first, count, in[i]);
        for (size_t i = 0; i < USP_MAX_POINT_INPUTS; i++) {
            points.in[i] = strips[i];
            points.same[i] = j->counts[i] == 1;
            points.out[i] = direct && !i ? (double *)call->out->data + first : out[i];
        }
        points.first = first;
        points.count = count;
        j->kernel(&points);
        for (size_t i = 0; !direct && i < (j->backward ? j->in_count : 1); i++) {
            const double *dy = strips[j->in_count];
            for (size_t at = 0; j->backward && at < count; at++)
                out[i][at] = dy[at] == 0 ? 0 : dy[at] * out[i][at];
            narrow(out[i], count, &call->out[i], first);
        }
    }
}

static void run_job(job j)
{
    j.total = usp_tensor_count(j.call->out);
    for (size_t i = 0; i < j.in_count + j.backward; i++)
        j.counts[i] = usp_tensor_count(j.call->in[i]);
    usp_call_parallel(j.call, (j.total + TILE_POINTS - 1) / TILE_POINTS, do_tile, &j);
}

void usp_points_map(const usp_call *call, size_t in_count, usp_point_kernel *kernel, uint64_t key)
{
    run_job((job){ .call = call, .kernel = kernel, .in_count = in_count, .key = key });
}

usp_status usp_pointwise_shape(const usp_call *call, usp_error *err)
{
    if (!usp_is_float(call->in[0]->dtype))
        return usp_wrong_type("float32 or float64", call->in[0], err);
    for (size_t i = 1; i < call->in_count; i++)
        if (call->in[i]->dtype != call->in[0]->dtype)
            return usp_mismatch("dtypes differ", call->in[0], call->in[i], err);
    call->out->dtype = call->in[0]->dtype;
    usp_status st = usp_broadcast_shape(call, err);
    for (size_t i = 1; i < call->out_count; i++)
        call->out[i] = call->out[0];
    return st;
}

usp_status usp_pointwise_run(usp_call *call, usp_error *err)
{
    (void)err;
    const usp_pointwise *kernels = call->node->op->detail;
    run_job((job){ .call = call,
                   .kernel = kernels->value,
                   .shortcut = kernels->shortcut,
                   .in_count = call->in_count });
    return USP_OK;
}

/* The attrs are the forward row's. */
static usp_status slopes_run(usp_call *call, usp_error *err)
{
    (void)err;
    const usp_pointwise *kernels = call->attrs;
    run_job((job){
        .call = call, .kernel = kernels->slopes, .in_count = call->out_count, .backward = true });
    return USP_OK;
}

const usp_op usp_pointwise_ops[] = {
    { .name = "slopes",
      .flags = USP_OP_PURE | USP_OP_BACKWARD,
      .shape = usp_pointwise_shape,
      .run = slopes_run },
    { 0 },
};

void usp_pointwise_grad(const usp_grad_call *call)
{
    const usp_node *node = call->node;
    usp_pointwise kernels = *(const usp_pointwise *)node->op->detail;
    usp_value *inputs[MOST_OPERANDS];
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = node->inputs[i];
    inputs[node->input_count] = call->dy[0];
    usp_value *slopes = usp_node_add(&(usp_node_spec){ .op = usp_pointwise_ops,
                                                       .inputs = { inputs, node->input_count + 1 },
                                                       .output_count = node->input_count,
                                                       .attrs = &kernels,
                                                       .attrs_size = sizeof kernels });
    for (size_t i = 0; slopes && i < node->input_count; i++)
        if (call->wanted[i])
            call->dx[i] = usp_unbroadcast(node, i, usp_output(slopes->node, i));
}
