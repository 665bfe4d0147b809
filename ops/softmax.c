/* Softmax and its logarithms, computed in float64. A line's sum of exp(x - peak) is kept as 1 plus
 * the rest, so that a rest far below 1 still shows in a logarithm. */
#include <math.h>

#include "ops/axis.h"
#include "src/graph/pool.h"

#define TILE 16384 /* elements that are worth a thread */

enum { SOFTMAX, LOG_SOFTMAX, LOGSUMEXP };

typedef struct job {
    ptrdiff_t row;
    usp_lines lines;
    size_t tile_lines;
    const void *in;
    void *out;
    void (*line)(const struct job *job, size_t index);
} job;

#define LINE(dtype, type, unused)                                                                \
    static void line_##type(const job *j, size_t index)                                          \
    {                                                                                            \
        typedef type element;                                                                    \
        const size_t first = usp_line_start(&j->lines, index), step = j->lines.inner;            \
        const size_t end = first + j->lines.size * step;                                         \
        const element *x = j->in;                                                                \
        element *y = j->out;                                                                     \
        double peak = -INFINITY, rest = 0;                                                       \
        size_t top = first;                                                                      \
        for (size_t i = first; i < end; i += step)                                               \
            if (x[i] > peak || isnan(x[i]))                                                      \
                peak = x[top = i];                                                               \
        for (size_t i = first; i < end; i += step) {                                             \
            double term = exp(x[i] - peak);                                                      \
            rest += i == top ? term - 1 : term; /* NaN if the peak is not finite */              \
            if (j->row == SOFTMAX)                                                               \
                y[i] = (element)term;                                                            \
        }                                                                                        \
        double log_sum = log1p(rest);                                                            \
        if (j->row == LOGSUMEXP)                                                                 \
            y[index] = (element)(isfinite(peak) ? peak + log_sum : peak);                        \
        else                                                                                     \
            for (size_t i = first; i < end; i += step)                                           \
                y[i] = (element)(j->row == SOFTMAX ? y[i] / (1 + rest) : x[i] - peak - log_sum); \
    }

USP_EACH_FLOAT(LINE, )

static void do_tile(void *context, size_t tile)
{
    const job *j = context;
    size_t count = j->lines.outer * j->lines.inner, first = tile * j->tile_lines;
    for (size_t i = first; i < count && i - first < j->tile_lines; i++)
        j->line(j, i);
}

static usp_status softmax_shape(const usp_call *call, usp_error *err)
{
    if (!usp_is_float(call->in[0]->dtype))
        return usp_wrong_type("float32 or float64", call->in[0], err);
    usp_status st = usp_drop_axis(call->in[0], usp_axis_of(call->node), call->out, err);
    if (call->node->op != &usp_softmax_ops[LOGSUMEXP])
        *call->out = *call->in[0];
    return st;
}

static usp_status softmax_run(usp_call *call, usp_error *err)
{
    (void)err;
    job j = { .row = call->node->op - usp_softmax_ops,
              .lines = usp_lines_of(call->in[0], usp_axis_of(call->node)),
              .in = call->in[0]->data,
              .out = call->out->data,
              .line = call->out->dtype == USP_FLOAT32 ? line_float : line_double };
    size_t count = usp_tensor_count(call->out) ? j.lines.outer * j.lines.inner : 0;
    j.tile_lines = TILE / (j.lines.size + 1) + 1;
    usp_call_parallel(call, (count + j.tile_lines - 1) / j.tile_lines, do_tile, &j);
    return USP_OK;
}

static void softmax_grad(const usp_grad_call *call)
{
    int axis = usp_axis_of(call->node);
    usp_value *y = usp_output(call->node, 0), *dy = call->dy[0];
    call->dx[0] =
        usp_mul(y, usp_sub(dy, usp_keep_axis(usp_reduce_sum(usp_mul(dy, y), axis), axis)));
}

static void log_softmax_grad(const usp_grad_call *call)
{
    int axis = usp_axis_of(call->node);
    usp_value *y = usp_output(call->node, 0), *dy = call->dy[0];
    call->dx[0] = usp_sub(dy, usp_mul(usp_exp(y), usp_keep_axis(usp_reduce_sum(dy, axis), axis)));
}

static void logsumexp_grad(const usp_grad_call *call)
{
    int axis = usp_axis_of(call->node);
    call->dx[0] =
        usp_mul(usp_softmax(call->node->inputs[0], axis), usp_keep_axis(call->dy[0], axis));
}

#define SHARED .flags = USP_OP_PURE, .shape = softmax_shape, .run = softmax_run

const usp_op usp_softmax_ops[] = {
    [SOFTMAX] = { .name = "softmax", SHARED, .grad = softmax_grad },
    [LOG_SOFTMAX] = { .name = "log_softmax", SHARED, .grad = log_softmax_grad },
    [LOGSUMEXP] = { .name = "reduce_logsumexp", SHARED, .grad = logsumexp_grad },
    { 0 },
};

usp_value *usp_softmax(usp_value *x, int axis)
{
    return usp_apply_along(&usp_softmax_ops[SOFTMAX], USP_LIST(x), axis);
}

usp_value *usp_log_softmax(usp_value *x, int axis)
{
    return usp_apply_along(&usp_softmax_ops[LOG_SOFTMAX], USP_LIST(x), axis);
}

usp_value *usp_reduce_logsumexp(usp_value *x, int axis)
{
    return usp_apply_along(&usp_softmax_ops[LOGSUMEXP], USP_LIST(x), axis);
}
