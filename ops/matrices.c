/* Ops on a batch of matrices, which are the last two axes. */
#include <limits.h>

#include "ops/axis.h"
#include "ops/gemm.h"

enum { MATRIX_DIAG, MATRIX_DIAG_PART, BATCH_MATMUL };

typedef struct transposes {
    bool a, b;
} transposes;

static usp_status diag_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *x = call->in[0];
    if (!x->rank)
        return usp_wrong_type("at least one axis", x, err);
    return usp_add_axis(x, -1, x->shape[x->rank - 1], call->out, err);
}

static usp_status diag_run(usp_call *call, usp_error *err)
{
    (void)err;
    usp_lines l = usp_lines_of(call->in[0], -1);
    size_t width = usp_dtype_size(call->out->dtype), row = l.size * width;
    memset(call->out->data, 0, usp_tensor_bytes(call->out));
    for (size_t i = 0; row && i < l.outer; i++)
        usp_copy_rows((char *)call->out->data + i * l.size * row, row + width,
                      (const char *)call->in[0]->data + i * row, width, l.size, width);
    return USP_OK;
}

static void diag_grad(const usp_grad_call *call)
{
    call->dx[0] = usp_matrix_diag_part(call->dy[0]);
}

static usp_status diag_part_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *x = call->in[0];
    if (x->rank < 2 || !usp_sizes_fit(x->shape[x->rank - 2], x->shape[x->rank - 1]))
        return usp_wrong_type("square matrices", x, err);
    return usp_drop_axis(x, x->shape[x->rank - 1] == USP_ANY ? -1 : -2, call->out, err);
}

static usp_status diag_part_run(usp_call *call, usp_error *err)
{
    (void)err;
    usp_lines l = usp_lines_of(call->out, -1);
    size_t width = usp_dtype_size(call->out->dtype), row = l.size * width;
    for (size_t i = 0; row && i < l.outer; i++)
        usp_copy_rows((char *)call->out->data + i * row, width,
                      (const char *)call->in[0]->data + i * l.size * row, row + width, l.size,
                      width);
    return USP_OK;
}

static void diag_part_grad(const usp_grad_call *call)
{
    call->dx[0] = usp_matrix_diag(call->dy[0]);
}

static usp_status product_shape(const usp_call *call, usp_error *err)
{
    const transposes *t = call->attrs;
    const usp_tensor *a = call->in[0], *b = call->in[1];
    if (a->dtype != b->dtype)
        return usp_mismatch("dtypes differ", a, b, err);
    if (!usp_is_float(a->dtype) || a->rank < 2 || a->rank != b->rank)
        return usp_mismatch("takes float32 or float64 matrices of one rank", a, b, err);
    int batch = a->rank - 2;
    *call->out = *a;
    for (int i = 0; i < batch; i++) {
        if (!usp_sizes_fit(a->shape[i], b->shape[i]))
            return usp_mismatch("the batches differ", a, b, err);
        if (a->shape[i] == USP_ANY)
            call->out->shape[i] = b->shape[i];
    }
    const int64_t *left = a->shape + batch, *right = b->shape + batch;
    if (!usp_sizes_fit(left[!t->a], right[t->b]))
        return usp_mismatch("inner sizes differ", a, b, err);
    if (left[0] > INT_MAX || left[1] > INT_MAX || right[0] > INT_MAX || right[1] > INT_MAX)
        return usp_mismatch("a size is over 2^31 - 1", a, b, err);
    call->out->shape[batch] = left[t->a];
    call->out->shape[batch + 1] = right[!t->b];
    return USP_OK;
}

static usp_status product_run(usp_call *call, usp_error *err)
{
    const transposes *t = call->attrs;
    const usp_tensor *a = call->in[0], *b = call->in[1], *c = call->out;
    usp_lines l = usp_lines_of(c, -2);
    usp_product p = { .dtype = c->dtype,
                      .m = l.size,
                      .n = l.inner,
                      .k = (size_t)a->shape[a->rank - 1 - t->a],
                      .transpose_a = t->a,
                      .transpose_b = t->b };
    if (!p.k || !usp_tensor_count(c)) {
        memset(c->data, 0, usp_tensor_bytes(c));
        return USP_OK;
    }
    void *room = NULL;
    size_t width = usp_dtype_size(c->dtype);
    usp_status st = usp_call_scratch(call, usp_gemm_room(call->run->pool, &p), &room, err);
    for (size_t i = 0; st == USP_OK && i < l.outer; i++) {
        p.a = (const char *)a->data + i * p.m * p.k * width;
        p.b = (const char *)b->data + i * p.k * p.n * width;
        p.c = (char *)c->data + i * p.m * p.n * width;
        usp_gemm(call->run->pool, &p, room);
    }
    return st;
}

static void product_grad(const usp_grad_call *call)
{
    const transposes *t = call->node->attrs;
    usp_value *a = call->node->inputs[0], *b = call->node->inputs[1], *dy = call->dy[0];
    if (call->wanted[0])
        call->dx[0] =
            t->a ? usp_batch_matmul(b, t->b, dy, true) : usp_batch_matmul(dy, false, b, !t->b);
    if (call->wanted[1])
        call->dx[1] =
            t->b ? usp_batch_matmul(dy, true, a, t->a) : usp_batch_matmul(a, !t->a, dy, false);
}

#define FUNCTIONS(op) .flags = USP_OP_PURE, .shape = op##_shape, .run = op##_run, .grad = op##_grad

const usp_op usp_matrix_ops[] = {
    [MATRIX_DIAG] = { .name = "matrix_diag", FUNCTIONS(diag) },
    [MATRIX_DIAG_PART] = { .name = "matrix_diag_part", FUNCTIONS(diag_part) },
    [BATCH_MATMUL] = { .name = "batch_matmul", FUNCTIONS(product) },
    { 0 },
};

usp_value *usp_matrix_diag(usp_value *x)
{
    return usp_apply(&usp_matrix_ops[MATRIX_DIAG], USP_LIST(x));
}

usp_value *usp_matrix_diag_part(usp_value *x)
{
    return usp_apply(&usp_matrix_ops[MATRIX_DIAG_PART], USP_LIST(x));
}

usp_value *usp_batch_matmul(usp_value *a, bool transpose_a, usp_value *b, bool transpose_b)
{
    transposes t = { transpose_a, transpose_b };
    if (!usp_gemm_prepare(a, "batch_matmul"))
        return NULL;
    return usp_node_add(&(usp_node_spec){ .op = &usp_matrix_ops[BATCH_MATMUL],
                                          .inputs = USP_LIST(a, b),
                                          .attrs = &t,
                                          .attrs_size = sizeof t });
}
