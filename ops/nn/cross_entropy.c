/* Softmax cross-entropy. Only each row's scale is kept for the gradient, which computes the
 * exponentials again rather than read a second array as large as the logits, and writes over them
 * if it may. */
#include <inttypes.h>
#include <math.h>
#include <unspool/nn.h>

#include "ops/family.h"
#include "ops/nn/kernels.h"
#include "src/graph/pool.h"

#define TILE_LOGITS 32768

enum { FORWARD, BACK };
enum { LOGITS, TARGETS, SCALES, D_SUM }; /* inputs; the last two are the gradient's */
enum { SUM, COUNT, SAVED, OUTPUTS };

typedef struct job {
    const usp_nn_kernels *kernels;
    const usp_tensor *logits, *gradient;
    const int32_t *targets;
    usp_softmax_scale *scales;
    size_t rows, classes, tile_rows;
    double d_sum;
} job;

static double get(const usp_tensor *t, size_t i)
{
    return t->dtype == USP_FLOAT32 ? ((const float *)t->data)[i] : ((const double *)t->data)[i];
}

static void put(const usp_tensor *t, size_t i, double value)
{
    if (t->dtype == USP_FLOAT32)
        ((float *)t->data)[i] = (float)value;
    else
        ((double *)t->data)[i] = value;
}

static void *row_of(const job *j, const usp_tensor *t, size_t row)
{
    return (char *)t->data + row * j->classes * usp_dtype_size(t->dtype);
}

static usp_status check_inputs(const usp_call *call, usp_tensor *scales, usp_error *err)
{
    const usp_tensor *logits = call->in[LOGITS], *targets = call->in[TARGETS];
    if (!usp_is_float(logits->dtype) || targets->dtype != USP_INT32)
        return usp_mismatch("takes float32 or float64 logits and int32 targets", logits, targets,
                            err);
    bool fit = logits->rank == targets->rank + 1;
    for (int i = 0; fit && i < targets->rank; i++)
        fit = usp_sizes_fit(logits->shape[i], targets->shape[i]);
    if (!fit)
        return usp_mismatch("the targets must have the logits' shape without its last axis", logits,
                            targets, err);
    if (!logits->shape[targets->rank])
        return usp_wrong_type("logits with at least one class", logits, err);
    *scales = *logits;
    scales->dtype = USP_FLOAT64;
    scales->shape[targets->rank] = sizeof(usp_softmax_scale) / sizeof(double);
    return USP_OK;
}

static usp_status loss_shape(const usp_call *call, usp_error *err)
{
    call->out[SUM] = call->out[COUNT] = (usp_tensor){ .dtype = call->in[LOGITS]->dtype };
    return check_inputs(call, &call->out[SAVED], err);
}

/* Any input can be fed, so the gradient trusts none. */
static usp_status gradient_shape(const usp_call *call, usp_error *err)
{
    usp_tensor scales;
    usp_status st = check_inputs(call, &scales, err);
    if (st == USP_OK && !usp_types_fit(&scales, call->in[SCALES]))
        return usp_mismatch("the saved scales do not fit", call->in[LOGITS], call->in[SCALES], err);
    *call->out = *call->in[LOGITS];
    return st;
}

static usp_status run_tiles(const usp_call *call, job *j, usp_tile_work *work, usp_error *err)
{
    j->logits = call->in[LOGITS];
    j->kernels = usp_nn_kernels_for(j->logits->dtype);
    j->targets = call->in[TARGETS]->data;
    j->rows = usp_tensor_count(call->in[TARGETS]);
    j->classes = (size_t)j->logits->shape[j->logits->rank - 1];
    j->tile_rows = (TILE_LOGITS + j->classes - 1) / j->classes;
    for (size_t row = 0; row < j->rows; row++) {
        int32_t target = j->targets[row];
        if (target != USP_NO_TARGET && (target < 0 || (size_t)target >= j->classes))
            return usp_fail(err, USP_EINVAL, "target %zu is %" PRId32 ", not 0 to %zu or %d", row,
                            target, j->classes - 1, USP_NO_TARGET);
    }
    usp_call_parallel(call, (j->rows + j->tile_rows - 1) / j->tile_rows, work, j);
    return USP_OK;
}

static void loss_tile(void *context, size_t tile)
{
    const job *j = context;
    for (size_t row = tile * j->tile_rows; row < j->rows && row / j->tile_rows == tile; row++)
        j->scales[row] = j->targets[row] == USP_NO_TARGET
                             ? (usp_softmax_scale){ 0 }
                             : j->kernels->softmax_scale(row_of(j, j->logits, row), j->classes);
}

static usp_status loss_run(usp_call *call, usp_error *err)
{
    job j = { .scales = call->out[SAVED].data };
    usp_status st = run_tiles(call, &j, loss_tile, err);
    if (st != USP_OK)
        return st;
    double sum = 0, count = 0;
    for (size_t row = 0; row < j.rows; row++) {
        if (j.targets[row] == USP_NO_TARGET)
            continue;
        double logit = get(j.logits, row * j.classes + (size_t)j.targets[row]);
        sum += j.scales[row].max - logit + log(j.scales[row].sum);
        count++;
    }
    put(&call->out[SUM], 0, sum);
    put(&call->out[COUNT], 0, count);
    return USP_OK;
}

/* d_sum (softmax - 1 at the target) */
static void gradient_tile(void *context, size_t tile)
{
    const job *j = context;
    for (size_t row = tile * j->tile_rows; row < j->rows && row / j->tile_rows == tile; row++) {
        void *gradient = row_of(j, j->gradient, row);
        if (j->targets[row] == USP_NO_TARGET) {
            memset(gradient, 0, j->classes * usp_dtype_size(j->gradient->dtype));
            continue;
        }
        j->kernels->scaled_exp(gradient, row_of(j, j->logits, row), j->classes, j->scales[row].max,
                               j->d_sum / j->scales[row].sum);
        size_t at = row * j->classes + (size_t)j->targets[row];
        put(j->gradient, at, get(j->gradient, at) - j->d_sum);
    }
}

static usp_status gradient_run(usp_call *call, usp_error *err)
{
    job j = { .gradient = call->out,
              .scales = call->in[SCALES]->data,
              .d_sum = get(call->in[D_SUM], 0) };
    return run_tiles(call, &j, gradient_tile, err);
}

/* The count does not change with the logits, so what flows into it is dropped. */
static void loss_grad(const usp_grad_call *call)
{
    const usp_node *node = call->node;
    if (call->dy[SAVED]) {
        usp_graph_refuse(node->graph, node->op->name, "output %d has no gradient", SAVED);
        return;
    }
    usp_value *d_sum =
        call->dy[SUM] ? call->dy[SUM] : usp_scalar(node->graph, node->outputs[SUM].type.dtype, 0);
    call->dx[LOGITS] = usp_apply(&usp_cross_entropy_ops[BACK],
                                 USP_LIST(node->inputs[LOGITS], node->inputs[TARGETS],
                                          (usp_value *)&node->outputs[SAVED], d_sum));
}

const usp_op usp_cross_entropy_ops[] = {
    [FORWARD] = { "softmax_cross_entropy", USP_OP_PURE, .shape = loss_shape, .run = loss_run,
                  .grad = loss_grad },
    [BACK] = { "softmax_cross_entropy_grad", USP_OP_PURE | USP_OP_BACKWARD | USP_OP_IN_PLACE,
               .shape = gradient_shape, .run = gradient_run },
    { 0 },
};

usp_loss usp_softmax_cross_entropy(usp_value *logits, usp_value *targets)
{
    usp_value *out = usp_node_add(&(usp_node_spec){ .op = &usp_cross_entropy_ops[FORWARD],
                                                    .inputs = USP_LIST(logits, targets),
                                                    .output_count = OUTPUTS });
    return out ? (usp_loss){ &out[SUM], &out[COUNT] } : (usp_loss){ 0 };
}
