#include "ops/classifier.h"

#include <inttypes.h>
#include <math.h>

#include "ops/gradient.h"

enum { SUM_RUNS, SPREAD_RUNS, LOSSES, PROBABILITIES, LOSSES_GRAD };

static double get(const usp_tensor *t, int64_t row, int64_t column)
{
    int64_t i = t->rank == 2 ? row * t->shape[1] + column : row;
    return t->dtype == USP_FLOAT32 ? ((const float *)t->data)[i] : ((const double *)t->data)[i];
}

static void put(const usp_tensor *t, int64_t row, int64_t column, double value)
{
    int64_t i = t->rank == 2 ? row * t->shape[1] + column : row;
    if (t->dtype == USP_FLOAT32)
        ((float *)t->data)[i] = (float)value;
    else
        ((double *)t->data)[i] = value;
}

static bool is_matrix(const usp_tensor *x)
{
    return usp_is_float(x->dtype) && x->rank == 2;
}

static bool is_int32_vector(const usp_tensor *x)
{
    return x->dtype == USP_INT32 && x->rank == 1;
}

static usp_status sums_type(const usp_tensor *x, const usp_tensor *starts, usp_tensor *out,
                            usp_error *err)
{
    if (!is_matrix(x) || !is_int32_vector(starts) || !starts->shape[0])
        return usp_mismatch("takes a matrix of floats and one or more int32 starts", x, starts,
                            err);
    *out = *x;
    out->shape[0] = starts->shape[0] == USP_ANY ? USP_ANY : starts->shape[0] - 1;
    return USP_OK;
}

static usp_status sum_shape(const usp_call *call, usp_error *err)
{
    return sums_type(call->in[0], call->in[1], call->out, err);
}

static usp_status spread_shape(const usp_call *call, usp_error *err)
{
    usp_tensor sums;
    usp_take_like(call, 2);
    usp_status st = sums_type(call->out, call->in[1], &sums, err);
    if (st == USP_OK && !usp_types_fit(&sums, call->in[0]))
        return usp_mismatch("the sums and their gradient differ", &sums, call->in[0], err);
    return st;
}

static usp_status check_starts(const usp_tensor *starts, int64_t rows, usp_error *err)
{
    const int32_t *at = starts->data;
    for (int64_t i = 0, last = starts->shape[0] - 1; i <= last; i++)
        if ((i ? at[i] < at[i - 1] : at[i] != 0) || (i == last && at[i] != rows))
            return usp_fail(err, USP_EINVAL,
                            "start %" PRId64 " is %" PRId32
                            ", but they must rise from 0 to %" PRId64,
                            i, at[i], rows);
    return USP_OK;
}

static usp_status sum_run(usp_call *call, usp_error *err)
{
    const usp_tensor *x = call->in[0], *sums = call->out;
    const int32_t *starts = call->in[1]->data;
    usp_status st = check_starts(call->in[1], x->shape[0], err);
    for (int64_t run = 0; st == USP_OK && run < sums->shape[0]; run++) {
        for (int64_t column = 0; column < sums->shape[1]; column++) {
            double sum = 0;
            for (int64_t row = starts[run]; row < starts[run + 1]; row++)
                sum += get(x, row, column);
            put(sums, run, column, sum);
        }
    }
    return st;
}

static usp_status spread_run(usp_call *call, usp_error *err)
{
    const usp_tensor *sums = call->in[0], *x = call->out;
    const int32_t *starts = call->in[1]->data;
    usp_status st = check_starts(call->in[1], x->shape[0], err);
    for (int64_t run = 0; st == USP_OK && run < sums->shape[0]; run++)
        for (int64_t row = starts[run]; row < starts[run + 1]; row++)
            for (int64_t column = 0; column < sums->shape[1]; column++)
                put(x, row, column, get(sums, run, column));
    return st;
}

static void sum_grad(const usp_grad_call *call)
{
    usp_node_spec spec = { .op = &usp_classifier_ops[SPREAD_RUNS],
                           .inputs = USP_LIST(call->dy[0], call->node->inputs[1]) };
    call->dx[0] = usp_node_like(spec, call->node->inputs[0]);
}

static int64_t class_count(const usp_tensor *logits)
{
    return logits->shape[1] == 1 ? 2 : logits->shape[1];
}

static double logit_of(const usp_tensor *logits, int64_t row, int64_t k)
{
    if (logits->shape[1] == 1)
        return k ? get(logits, row, 0) : 0;
    return get(logits, row, k);
}

/* The sum of a row's exponentials is exp(most) * (1 + rest). Keeping the 1 apart keeps the digits
 * of a loss that is near 0. */
typedef struct scale {
    double most, rest;
} scale;

static scale scale_of(const usp_tensor *logits, int64_t row)
{
    int64_t best = 0;
    for (int64_t k = 1; k < class_count(logits); k++)
        if (logit_of(logits, row, k) > logit_of(logits, row, best))
            best = k;
    scale s = { .most = logit_of(logits, row, best) };
    for (int64_t k = 0; k < class_count(logits); k++)
        if (k != best)
            s.rest += exp(logit_of(logits, row, k) - s.most);
    return s;
}

static usp_status probabilities_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *logits = call->in[0];
    if (!is_matrix(logits) || !logits->shape[1])
        return usp_wrong_type("a matrix of floats with at least one column", logits, err);
    *call->out = *logits;
    call->out->shape[1] = class_count(logits);
    return USP_OK;
}

static usp_status losses_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *logits = call->in[0], *labels = call->in[1];
    usp_status st = probabilities_shape(call, err);
    if (st != USP_OK)
        return st;
    if (!is_int32_vector(labels) || !usp_sizes_fit(logits->shape[0], labels->shape[0]))
        return usp_mismatch("takes an int32 label for each row of logits", logits, labels, err);
    *call->out = (usp_tensor){ .dtype = logits->dtype, .rank = 1, .shape = { logits->shape[0] } };
    return USP_OK;
}

/* The logits, labels, probabilities and the losses' gradient. Any can be fed, so none is trusted.
 */
static usp_status losses_grad_shape(const usp_call *call, usp_error *err)
{
    usp_status st = losses_shape(call, err);
    if (st != USP_OK)
        return st;
    usp_tensor probabilities = *call->in[0];
    probabilities.shape[1] = class_count(call->in[0]);
    if (!usp_types_fit(&probabilities, call->in[2]) || !usp_types_fit(call->out, call->in[3]))
        return usp_mismatch("these do not fit the logits", call->in[2], call->in[3], err);
    *call->out = *call->in[0];
    return USP_OK;
}

static usp_status probabilities_run(usp_call *call, usp_error *err)
{
    (void)err;
    const usp_tensor *logits = call->in[0];
    for (int64_t row = 0; row < logits->shape[0]; row++) {
        scale s = scale_of(logits, row);
        for (int64_t k = 0; k < class_count(logits); k++)
            put(call->out, row, k, exp(logit_of(logits, row, k) - s.most) / (1 + s.rest));
    }
    return USP_OK;
}

static usp_status losses_run(usp_call *call, usp_error *err)
{
    const usp_tensor *logits = call->in[0];
    const int32_t *labels = call->in[1]->data;
    for (int64_t row = 0; row < logits->shape[0]; row++) {
        if (labels[row] < 0 || labels[row] >= class_count(logits))
            return usp_fail(err, USP_EINVAL, "label %" PRId64 " is %" PRId32 ", not 0 to %" PRId64,
                            row, labels[row], class_count(logits) - 1);
        scale s = scale_of(logits, row);
        put(call->out, row, 0, s.most - logit_of(logits, row, labels[row]) + log1p(s.rest));
    }
    return USP_OK;
}

/* dy (probability - 1 at the label) */
static usp_status losses_grad_run(usp_call *call, usp_error *err)
{
    (void)err;
    const usp_tensor *dx = call->out, *probabilities = call->in[2], *dy = call->in[3];
    const int32_t *labels = call->in[1]->data;
    int64_t first = dx->shape[1] == 1; /* the class of the first logit */
    for (int64_t row = 0; row < dx->shape[0]; row++)
        for (int64_t k = first; k < class_count(dx); k++)
            put(dx, row, k - first,
                get(dy, row, 0) * (get(probabilities, row, k) - (k == labels[row])));
    return USP_OK;
}

static void losses_grad(const usp_grad_call *call)
{
    usp_value *logits = call->node->inputs[0], *labels = call->node->inputs[1];
    call->dx[0] = usp_apply(&usp_classifier_ops[LOSSES_GRAD],
                            USP_LIST(logits, labels, usp_class_probabilities(logits), call->dy[0]));
}

const usp_op usp_classifier_ops[] = {
    [SUM_RUNS] = { "sum_runs", .shape = sum_shape, .run = sum_run, .grad = sum_grad },
    [SPREAD_RUNS] = { "spread_runs", USP_OP_BACKWARD, .shape = spread_shape, .run = spread_run },
    [LOSSES] = { "class_losses", .shape = losses_shape, .run = losses_run, .grad = losses_grad },
    [PROBABILITIES] = { "class_probabilities", USP_OP_BACKWARD, .shape = probabilities_shape,
                        .run = probabilities_run },
    [LOSSES_GRAD] = { "class_losses_grad", USP_OP_BACKWARD, .shape = losses_grad_shape,
                      .run = losses_grad_run },
    { 0 },
};

usp_value *usp_sum_runs(usp_value *x, usp_value *starts)
{
    return usp_apply(&usp_classifier_ops[SUM_RUNS], USP_LIST(x, starts));
}

usp_value *usp_class_losses(usp_value *logits, usp_value *labels)
{
    return usp_apply(&usp_classifier_ops[LOSSES], USP_LIST(logits, labels));
}

usp_value *usp_class_probabilities(usp_value *logits)
{
    return usp_apply(&usp_classifier_ops[PROBABILITIES], USP_LIST(logits));
}
