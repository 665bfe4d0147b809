/* From a sparse tensor to a dense one, and back for the gradient. */
#include <inttypes.h>
#include <stdio.h>
#include <unspool/parsing.h>

#include "ops/gradient.h"
#include "src/graph/pool.h"

enum { TO_DENSE, AT_INDICES };
enum { INDICES, VALUES, DENSE_SHAPE, FILL }; /* at_indices has a dense tensor for VALUES */

typedef struct index_text {
    char text[4 + 21 * USP_MAX_RANK];
} index_text;

static index_text text_of(const int64_t *index, int rank)
{
    index_text t = { "[" };
    char *at = t.text + 1;
    for (int axis = 0; axis < rank; axis++)
        at += sprintf(at, "%s%" PRId64, axis ? "," : "", index[axis]);
    stpcpy(at, "]");
    return t;
}

static const int64_t *index_at(const usp_tensor *indices, size_t i)
{
    return (const int64_t *)indices->data + i * (size_t)indices->shape[1];
}

static usp_status locate(const usp_tensor *indices, size_t i, const usp_tensor *dense,
                         size_t *place, usp_error *err)
{
    *place = 0;
    for (int axis = 0; axis < dense->rank; axis++) {
        const int64_t *index = index_at(indices, i);
        if (index[axis] < 0 || index[axis] >= dense->shape[axis])
            return usp_fail(err, USP_EINVAL, "index %zu, %s, is outside %s", i,
                            text_of(index, dense->rank).text, usp_tensor_text(dense).text);
        *place = *place * (size_t)dense->shape[axis] + (size_t)index[axis];
    }
    return USP_OK;
}

static usp_status to_dense_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *indices = call->in[INDICES], *values = call->in[VALUES];
    const usp_tensor *shape = call->in[DENSE_SHAPE];
    int64_t rank = shape->shape[0];
    if (shape->dtype != USP_INT64 || shape->rank != 1 || rank < 1 || rank > USP_MAX_RANK)
        return usp_wrong_type("a dense shape of 1 to 8 int64 sizes", shape, err);
    if (values->rank != 1)
        return usp_wrong_type("a vector of values", values, err);
    usp_tensor wanted = { .dtype = USP_INT64, .rank = 2, .shape = { values->shape[0], rank } };
    if (!usp_types_fit(&wanted, indices))
        return usp_fail(err, USP_EINVAL, "the indices should be %s, but are %s",
                        usp_tensor_text(&wanted).text, usp_tensor_text(indices).text);
    if (call->in_count > FILL && (call->in[FILL]->dtype != values->dtype || call->in[FILL]->rank))
        return usp_mismatch("the fill is not one of the values", call->in[FILL], values, err);
    *call->out = (usp_tensor){ .dtype = values->dtype, .rank = (int)rank };
    for (int axis = 0; axis < rank; axis++)
        call->out->shape[axis] = USP_ANY;
    return USP_OK;
}

static void fill_all(const usp_call *call)
{
    static const usp_string empty = { "", 0 };
    char *data = call->out->data;
    size_t size = usp_dtype_size(call->out->dtype);
    if (call->in_count > FILL)
        memcpy(data, call->in[FILL]->data, size);
    else if (call->out->dtype == USP_STRING)
        memcpy(data, &empty, size);
    else
        memset(data, 0, size);
    usp_repeat_first(call->out);
}

static usp_status put_values(const usp_call *call, usp_error *err)
{
    const usp_tensor *indices = call->in[INDICES], *values = call->in[VALUES], *out = call->out;
    size_t size = usp_dtype_size(out->dtype), mark_bytes = usp_tensor_count(out) / 8 + 1, place = 0;
    void *scratch = NULL;
    usp_status st = usp_call_scratch(call, mark_bytes, &scratch, err);
    if (st != USP_OK)
        return st;
    uint8_t *taken = memset(scratch, 0, mark_bytes);
    for (size_t i = 0; i < (size_t)values->shape[0]; i++) {
        st = locate(indices, i, out, &place, err);
        if (st != USP_OK)
            return st;
        if (taken[place / 8] >> place % 8 & 1)
            return usp_fail(err, USP_EINVAL, "index %zu, %s, is repeated", i,
                            text_of(index_at(indices, i), out->rank).text);
        taken[place / 8] |= (uint8_t)(1 << place % 8);
        memcpy((char *)out->data + place * size, (const char *)values->data + i * size, size);
    }
    return USP_OK;
}

static void to_dense_release(usp_call *call, bool run_succeeded)
{
    (void)run_succeeded;
    usp_call_free(call, call->held);
}

static usp_status to_dense_run(usp_call *call, usp_error *err)
{
    usp_tensor *out = call->out;
    size_t bytes = 0;
    memcpy(out->shape, call->in[DENSE_SHAPE]->data, (size_t)out->rank * sizeof *out->shape);
    if (usp_shape_check("", out->dtype, out->rank, out->shape, &bytes, NULL) != USP_OK)
        return usp_fail(err, USP_EINVAL, "the dense shape %s is negative or too large",
                        text_of(out->shape, out->rank).text);
    usp_status st = usp_call_alloc(call, bytes, &call->held, err);
    if (st != USP_OK)
        return st;
    out->data = call->held;
    if (bytes)
        fill_all(call);
    st = put_values(call, err);
    if (st != USP_OK)
        to_dense_release(call, false);
    return st;
}

static void to_dense_grad(const usp_grad_call *call)
{
    usp_value *const *in = call->node->inputs, *dy = call->dy[0];
    if (call->wanted[VALUES])
        call->dx[VALUES] = usp_apply(&usp_densify_ops[AT_INDICES], USP_LIST(in[INDICES], dy));
    if (call->node->input_count > FILL && call->wanted[FILL]) {
        usp_parsed holes = { usp_zeros_like(in[VALUES]), in[INDICES], in[DENSE_SHAPE] };
        usp_value *filled = usp_sparse_to_dense(holes, usp_scalar_like(dy, 1));
        usp_value *zero = usp_scalar_like(dy, 0);
        call->dx[FILL] =
            usp_reduce_sum(usp_select(usp_equal(filled, zero), zero, dy), USP_ALL_AXES);
    }
}

static usp_status at_indices_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *indices = call->in[INDICES], *dense = call->in[VALUES];
    if (!usp_sizes_fit(indices->shape[1], dense->rank))
        return usp_mismatch("the indices do not fit", indices, dense, err);
    *call->out = (usp_tensor){ .dtype = dense->dtype, .rank = 1, .shape = { indices->shape[0] } };
    return USP_OK;
}

static usp_status at_indices_run(usp_call *call, usp_error *err)
{
    const usp_tensor *dense = call->in[VALUES];
    size_t size = usp_dtype_size(dense->dtype), place = 0;
    for (size_t i = 0; i < (size_t)call->out->shape[0]; i++) {
        usp_status st = locate(call->in[INDICES], i, dense, &place, err);
        if (st != USP_OK)
            return st;
        memcpy((char *)call->out->data + i * size, (const char *)dense->data + place * size, size);
    }
    return USP_OK;
}

const usp_op usp_densify_ops[] = {
    [TO_DENSE] = { .name = "sparse_to_dense",
                   .flags = USP_OP_BORROWS,
                   .shape = to_dense_shape,
                   .run = to_dense_run,
                   .grad = to_dense_grad,
                   .release = to_dense_release },
    [AT_INDICES] = { .name = "at_indices",
                     .flags = USP_OP_BACKWARD,
                     .shape = at_indices_shape,
                     .run = at_indices_run },
    { 0 },
};

usp_value *usp_sparse_to_dense(usp_parsed sparse, usp_value *fill)
{
    const usp_op *op = &usp_densify_ops[TO_DENSE];
    if (sparse.values && !sparse.indices && !sparse.dense_shape)
        return usp_graph_refuse(sparse.values->node->graph, op->name, "'%s' has no indices",
                                sparse.values->node->name);
    usp_value *inputs[] = { sparse.indices, sparse.values, sparse.dense_shape, fill };
    return usp_apply(op, (usp_list){ inputs, fill ? FILL + 1 : FILL });
}
