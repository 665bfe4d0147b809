/* LSTM and GRU as ops: their shapes, builders and gradients. segment.c does the arithmetic. */
#include <inttypes.h>
#include <limits.h>
#include <unspool/nn.h>

#include "ops/family.h"
#include "ops/gemm.h"
#include "ops/nn/segment.h"

enum { LSTM, GRU, LSTM_GRAD, GRU_GRAD };

/* A letter stands for one size wherever it appears. */
static const char letters[] = "BSFHG";
static const char *const size_names[] = { "batch sizes", "steps", "features", "hidden sizes",
                                          "gate sizes" };
enum { BATCH, STEPS, FEATURES, HIDDEN, GATES, SIZES };

static const struct {
    const char *name, *axes;
} roles[RNN_ROLES] = {
    [RNN_X] = { "x", "BSF" },
    [RNN_WEIGHT_IH] = { "weight_ih", "GF" },
    [RNN_WEIGHT_HH] = { "weight_hh", "GH" },
    [RNN_BIAS_IH] = { "bias_ih", "G" },
    [RNN_BIAS_HH] = { "bias_hh", "G" },
    [RNN_H] = { "h", "BH" },
    [RNN_C] = { "c", "BH" },
    [RNN_RESET_H] = { "reset_h", "H" },
    [RNN_RESET_C] = { "reset_c", "H" },
    [RNN_LENGTH] = { "length", "B" },
    [RNN_POSITION] = { "position", "BS" },
    [RNN_GATES] = { "the saved gates", "BSG" },
    [RNN_MEMO] = { "the saved terms", "BSH" },
    [RNN_OLD_H] = { "the saved h", "BSH" },
    [RNN_Y] = { "the gradient of y", "BSH" },
    [RNN_LAST_H] = { "the gradient of h", "BH" },
    [RNN_LAST_C] = { "the gradient of c", "BH" },
};

/* The role of each input and output. An output of a gradient op is the gradient of its role. */
typedef struct layer {
    bool lstm;
    usp_rnn_role in[RNN_ROLES], out[RNN_ROLES];
} layer;

typedef struct sizes {
    int64_t of[SIZES];
    size_t source[SIZES]; /* the input that gave it */
} sizes;

static size_t size_at(usp_rnn_role role, int axis)
{
    return (size_t)(strchr(letters, roles[role].axes[axis]) - letters);
}

static usp_status disagree(const usp_call *call, const char *what, size_t a, size_t b,
                           usp_error *err)
{
    const layer *l = call->attrs;
    return usp_fail(err, USP_EINVAL, "%s differ: %s is %s and %s is %s", what, roles[l->in[a]].name,
                    usp_tensor_text(call->in[a]).text, roles[l->in[b]].name,
                    usp_tensor_text(call->in[b]).text);
}

static usp_status check_input(const usp_call *call, size_t i, sizes *s, usp_error *err)
{
    usp_rnn_role role = ((const layer *)call->attrs)->in[i];
    const usp_tensor *t = call->in[i];
    bool integer = role == RNN_LENGTH || role == RNN_POSITION;
    int rank = (int)strlen(roles[role].axes);
    if (t->rank != rank || (integer ? t->dtype != USP_INT32 : !usp_is_float(t->dtype)))
        return usp_fail(err, USP_EINVAL, "%s must be %s of rank %d, not %s", roles[role].name,
                        integer ? "int32" : "float32 or float64", rank, usp_tensor_text(t).text);
    if (!integer && t->dtype != call->in[0]->dtype)
        return disagree(call, "dtypes", 0, i, err);
    for (int axis = 0; axis < rank; axis++) {
        size_t size = size_at(role, axis);
        if (!usp_sizes_fit(s->of[size], t->shape[axis]))
            return disagree(call, size_names[size], s->source[size], i, err);
        if (t->shape[axis] > INT_MAX)
            return usp_fail(err, USP_EINVAL, "%s is %s, with a size over 2^31 - 1",
                            roles[role].name, usp_tensor_text(t).text);
        if (s->of[size] == USP_ANY) {
            s->of[size] = t->shape[axis];
            s->source[size] = i;
        }
    }
    return USP_OK;
}

static usp_status check_sizes(const usp_call *call, const sizes *s, usp_error *err)
{
    const layer *l = call->attrs;
    int gates = l->lstm ? 4 : 3;
    if (!s->of[HIDDEN])
        return usp_fail(err, USP_EINVAL, "the hidden size is 0");
    if (s->of[HIDDEN] != USP_ANY && !usp_sizes_fit(s->of[GATES], gates * s->of[HIDDEN]))
        return usp_fail(
            err, USP_EINVAL, "%s is %s, but %d gates of %" PRId64 " need %" PRId64 " rows",
            roles[l->in[s->source[GATES]]].name, usp_tensor_text(call->in[s->source[GATES]]).text,
            gates, s->of[HIDDEN], gates * s->of[HIDDEN]);
    if (s->of[BATCH] * s->of[STEPS] > INT_MAX)
        return usp_fail(err, USP_EINVAL, "x is %s, with over 2^31 - 1 steps in all",
                        usp_tensor_text(call->in[0]).text);
    return USP_OK;
}

static usp_status layer_shape(const usp_call *call, usp_error *err)
{
    const layer *l = call->attrs;
    sizes s = { .of = { USP_ANY, USP_ANY, USP_ANY, USP_ANY, USP_ANY } };
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < call->in_count; i++)
        st = check_input(call, i, &s, err);
    if (st == USP_OK)
        st = check_sizes(call, &s, err);
    for (size_t i = 0; st == USP_OK && i < call->out_count; i++) {
        usp_tensor *out = &call->out[i];
        *out =
            (usp_tensor){ .dtype = call->in[0]->dtype, .rank = (int)strlen(roles[l->out[i]].axes) };
        for (int axis = 0; axis < out->rank; axis++)
            out->shape[axis] = s.of[size_at(l->out[i], axis)];
    }
    return st;
}

static usp_status layer_run(usp_call *call, usp_error *err)
{
    const layer *l = call->attrs;
    const usp_tensor *x = call->in[RNN_X];
    bool back = call->node->op->flags & USP_OP_BACKWARD;
    usp_segment s = { .lstm = l->lstm,
                      .dtype = x->dtype,
                      .batch = (size_t)x->shape[0],
                      .steps = (size_t)x->shape[1],
                      .features = (size_t)x->shape[2],
                      .hidden = (size_t)call->in[RNN_WEIGHT_HH]->shape[1] };
    for (size_t i = 0; i < call->in_count; i++)
        s.data[l->in[i]] = call->in[i]->data;
    for (size_t i = 0; i < call->out_count; i++)
        (back ? s.gradient : s.data)[l->out[i]] = call->out[i].data;

    const int32_t *length = s.data[RNN_LENGTH];
    for (size_t row = 0; length && row < s.batch; row++)
        if (length[row] < 0 || (size_t)length[row] > s.steps)
            return usp_fail(err, USP_EINVAL, "row %zu has length %" PRId32 ", not 0 to %zu", row,
                            length[row], s.steps);
    return back ? usp_segment_back(call, &s, err) : usp_segment_forward(call, &s, err);
}

/* `given` is by role. A required value that is NULL goes in too, for usp_node_add() to report. */
static usp_value *add_layer(int row, layer *l, usp_value *const *given, size_t output_count)
{
    usp_value *inputs[RNN_ROLES];
    size_t count = 0;
    for (usp_rnn_role role = 0; role < RNN_ROLES; role++) {
        if (given[role] || role < RNN_H) {
            l->in[count] = role;
            inputs[count++] = given[role];
        }
    }
    return usp_node_add(&(usp_node_spec){ .op = &usp_recurrent_ops[row],
                                          .inputs = { inputs, count },
                                          .output_count = output_count,
                                          .attrs = l,
                                          .attrs_size = sizeof *l });
}

static void layer_grad(const usp_grad_call *call)
{
    const usp_node *node = call->node;
    const layer *forward = node->attrs;
    layer l = { .lstm = forward->lstm };
    usp_value *given[RNN_ROLES] = { 0 };
    size_t count = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        given[forward->in[i]] = node->inputs[i];
        if (call->wanted[i])
            l.out[count++] = forward->in[i];
    }
    for (size_t i = 0; i < node->output_count; i++) {
        usp_rnn_role role = forward->out[i];
        if (role < RNN_Y && call->dy[i]) {
            usp_graph_refuse(node->graph, node->op->name, "output %zu has no gradient", i);
            return;
        }
        given[role] = role < RNN_Y ? (usp_value *)&node->outputs[i] : call->dy[i];
    }
    usp_value *next = add_layer(l.lstm ? LSTM_GRAD : GRU_GRAD, &l, given, count);
    for (size_t i = 0; next && i < node->input_count; i++)
        if (call->wanted[i])
            call->dx[i] = next++;
}

const usp_op usp_recurrent_ops[] = {
    [LSTM] = { .name = "lstm",
               .flags = USP_OP_PURE,
               .shape = layer_shape,
               .run = layer_run,
               .grad = layer_grad },
    [GRU] = { .name = "gru",
              .flags = USP_OP_PURE,
              .shape = layer_shape,
              .run = layer_run,
              .grad = layer_grad },
    [LSTM_GRAD] = { "lstm_grad", USP_OP_BACKWARD, .shape = layer_shape, .run = layer_run },
    [GRU_GRAD] = { "gru_grad", USP_OP_BACKWARD, .shape = layer_shape, .run = layer_run },
    { 0 },
};

static usp_rnn_outputs build(int row, const usp_rnn_inputs *in)
{
    if (!in)
        return (usp_rnn_outputs){ 0 };
    usp_value *const given[RNN_ROLES] = {
        [RNN_X] = in->x,
        [RNN_WEIGHT_IH] = in->weight_ih,
        [RNN_WEIGHT_HH] = in->weight_hh,
        [RNN_BIAS_IH] = in->bias_ih,
        [RNN_BIAS_HH] = in->bias_hh,
        [RNN_H] = in->h,
        [RNN_C] = in->c,
        [RNN_RESET_H] = in->reset_h,
        [RNN_RESET_C] = in->reset_c,
        [RNN_LENGTH] = in->length,
        [RNN_POSITION] = in->position,
    };
    usp_value *c = in->c ? in->c : in->reset_c;
    if (row == GRU && c) {
        usp_graph_refuse(c->node->graph, "gru", "takes no c and no reset_c");
        return (usp_rnn_outputs){ 0 };
    }
    if (!usp_gemm_prepare(in->x, row == LSTM ? "lstm" : "gru"))
        return (usp_rnn_outputs){ 0 };
    layer l = { .lstm = row == LSTM, .out = { RNN_Y, RNN_LAST_H } };
    size_t count = 2;
    if (l.lstm)
        l.out[count++] = RNN_LAST_C;
    for (usp_rnn_role role = RNN_GATES; role < RNN_Y; role++)
        l.out[count++] = role;
    usp_value *y = add_layer(row, &l, given, count);
    return y ? (usp_rnn_outputs){ y, y + 1, l.lstm ? y + 2 : NULL } : (usp_rnn_outputs){ 0 };
}

usp_rnn_outputs usp_lstm(const usp_rnn_inputs *inputs)
{
    return build(LSTM, inputs);
}

usp_rnn_outputs usp_gru(const usp_rnn_inputs *inputs)
{
    return build(GRU, inputs);
}
