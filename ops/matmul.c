/* The matrix product, alone and with a bias. */
#include <limits.h>
#include <unspool/nn.h>

#include "ops/gemm.h"
#include "ops/gradient.h"
#include "src/graph/region.h"

enum { MATMUL, LINEAR };

typedef struct transposes {
    bool a, b;
} transposes;

static usp_status matmul_shape(const usp_call *call, usp_error *err)
{
    const transposes *t = call->attrs;
    const usp_tensor *a = call->in[0], *b = call->in[1];
    if (a->dtype != b->dtype)
        return usp_mismatch("dtypes differ", a, b, err);
    if (!usp_is_float(a->dtype) || a->rank != 2 || b->rank != 2)
        return usp_mismatch("takes float32 or float64 matrices", a, b, err);
    if (!usp_sizes_fit(a->shape[!t->a], b->shape[t->b]))
        return usp_fail(err, USP_EINVAL, "inner sizes differ: %s%s and %s%s",
                        usp_tensor_text(a).text, t->a ? " transposed" : "", usp_tensor_text(b).text,
                        t->b ? " transposed" : "");
    for (int i = 0; i < 2; i++)
        if (a->shape[i] > INT_MAX || b->shape[i] > INT_MAX)
            return usp_mismatch("a size is over 2^31 - 1", a, b, err);
    *call->out =
        (usp_tensor){ .dtype = a->dtype, .rank = 2, .shape = { a->shape[t->a], b->shape[!t->b] } };
    return USP_OK;
}

static usp_status linear_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *weight = call->in[1], *bias = call->in[2];
    usp_status st = matmul_shape(call, err);
    if (st == USP_OK && (bias->dtype != weight->dtype || bias->rank != 1 ||
                         !usp_sizes_fit(bias->shape[0], weight->shape[0])))
        return usp_mismatch("the bias must have a number for each row of the weight", weight, bias,
                            err);
    return st;
}

/* A weight that a loop has captured is the same in each iteration. */
static usp_status pack_once(usp_call *call, usp_product *product, usp_error *err)
{
    size_t bytes = call->memo ? 0 : usp_gemm_packed_size(product);
    if (bytes && usp_is_invariant(call->node->inputs[1])) {
        usp_status st = usp_call_alloc(call, bytes, &call->memo, err);
        if (st != USP_OK)
            return st;
        usp_gemm_pack(product, call->memo);
    }
    product->packed_b = call->memo;
    return USP_OK;
}

static usp_status matmul_run(usp_call *call, usp_error *err)
{
    const transposes *t = call->attrs;
    const usp_tensor *a = call->in[0], *b = call->in[1], *c = call->out;
    usp_product product = { .dtype = c->dtype,
                            .m = (size_t)c->shape[0],
                            .n = (size_t)c->shape[1],
                            .k = (size_t)a->shape[!t->a],
                            .a = a->data,
                            .b = b->data,
                            .c = c->data,
                            .transpose_a = t->a,
                            .transpose_b = t->b,
                            .bias = call->in_count > 2 ? call->in[2]->data : NULL };
    void *room = NULL;
    usp_status st = pack_once(call, &product, err);
    if (st == USP_OK)
        st = usp_call_scratch(call, usp_gemm_room(call->run->pool, &product), &room, err);
    if (st == USP_OK)
        usp_gemm(call->run->pool, &product, room);
    return st;
}

static void matmul_grad(const usp_grad_call *call)
{
    const transposes *t = call->node->attrs;
    usp_value *a = call->node->inputs[0], *b = call->node->inputs[1], *dy = call->dy[0];
    if (call->wanted[0])
        call->dx[0] = t->a ? usp_matmul_transposed(b, t->b, dy, true)
                           : usp_matmul_transposed(dy, false, b, !t->b);
    if (call->wanted[1])
        call->dx[1] = t->b ? usp_matmul_transposed(dy, true, a, t->a)
                           : usp_matmul_transposed(a, !t->a, dy, false);
    if (call->node->input_count > 2 && call->wanted[2])
        call->dx[2] = usp_reduce_sum(dy, 0);
}

const usp_op usp_matmul_ops[] = {
    [MATMUL] = { .name = "matmul",
                 .flags = USP_OP_PURE,
                 .shape = matmul_shape,
                 .run = matmul_run,
                 .grad = matmul_grad },
    [LINEAR] = { .name = "linear",
                 .flags = USP_OP_PURE,
                 .shape = linear_shape,
                 .run = matmul_run,
                 .grad = matmul_grad },
    { 0 },
};

static usp_value *build(int row, usp_list inputs, transposes t)
{
    if (!usp_gemm_prepare(inputs.items[0], usp_matmul_ops[row].name))
        return NULL;
    return usp_node_add(&(usp_node_spec){
        .op = &usp_matmul_ops[row], .inputs = inputs, .attrs = &t, .attrs_size = sizeof t });
}

usp_value *usp_matmul_transposed(usp_value *a, bool transpose_a, usp_value *b, bool transpose_b)
{
    return build(MATMUL, USP_LIST(a, b), (transposes){ transpose_a, transpose_b });
}

bool usp_is_outer_product(const usp_value *value)
{
    const transposes *t = value->node->attrs;
    return value->node->op == &usp_matmul_ops[MATMUL] && t->a && !t->b;
}

usp_value *usp_linear(usp_value *x, usp_value *weight, usp_value *bias)
{
    return build(LINEAR, USP_LIST(x, weight, bias), (transposes){ false, true });
}

usp_value *usp_matmul(usp_value *a, usp_value *b)
{
    return usp_matmul_transposed(a, false, b, false);
}
