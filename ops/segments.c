/* Ops that put each element in the place that its id names. */
#include <inttypes.h>

#include "ops/array.h"
#include "ops/axis.h"
#include "ops/sizes.h"

enum { SEGMENT_SUM, SEGMENT_ROWS, ONE_HOT };

typedef struct one_hot {
    int64_t depth, dtype;
} one_hot;

static usp_status check_segments(const usp_tensor *ids, int64_t count, usp_error *err)
{
    for (size_t i = 0, total = usp_tensor_count(ids); i < total; i++)
        if (usp_id_at(ids, i) >= count)
            return usp_fail(err, USP_EINVAL,
                            "id %" PRId64 " (element %zu) is not below the %" PRId64 " segments",
                            usp_id_at(ids, i), i, count);
    return USP_OK;
}

static usp_status sum_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *x = call->in[0], *ids = call->in[1];
    if (x->dtype == USP_BOOL || x->dtype == USP_STRING)
        return usp_wrong_type("numbers", x, err);
    if (!usp_is_index(ids->dtype))
        return usp_wrong_type("int32 or int64 ids", ids, err);
    usp_tensor front = *x, row = { .dtype = x->dtype }, type;
    front.dtype = ids->dtype;
    front.rank = ids->rank;
    if (ids->rank > x->rank || !usp_types_fit(&front, ids))
        return usp_mismatch("the data's shape must start with that of the ids", x, ids, err);
    for (int i = ids->rank; i < x->rank; i++)
        row.shape[row.rank++] = x->shape[i];

    int64_t count = 0;
    usp_status st = usp_size_input(call, 2, "the count of segments", &count, err);
    if (st == USP_OK)
        st = usp_add_axis(&row, 0, count, &type, err);
    return st == USP_OK ? usp_settle(call, &type, err) : st;
}

static usp_status sum_run(usp_call *call, usp_error *err)
{
    const usp_tensor *ids = call->in[1], *out = call->out;
    usp_status st = usp_recheck(call, err);
    if (st == USP_OK)
        st = check_segments(ids, out->shape[0], err);
    if (st != USP_OK || !usp_tensor_count(out))
        return st;
    memset(out->data, 0, usp_tensor_bytes(out));
    for (size_t i = 0, count = usp_tensor_count(ids), width = usp_lines_of(out, 0).inner; i < count;
         i++)
        if (usp_id_at(ids, i) >= 0)
            usp_add_row(out, (size_t)usp_id_at(ids, i), call->in[0], i, width);
    return USP_OK;
}

static void sum_grad(const usp_grad_call *call)
{
    call->dx[0] =
        usp_apply(&usp_segment_ops[SEGMENT_ROWS], USP_LIST(call->dy[0], call->node->inputs[1]));
}

/* A gather that gives zeros for a negative id. */
static usp_status rows_run(usp_call *call, usp_error *err)
{
    const usp_tensor *table = call->in[0], *ids = call->in[1];
    usp_status st = check_segments(ids, table->shape[0], err);
    size_t bytes = usp_lines_of(table, 0).inner * usp_dtype_size(table->dtype);
    for (size_t i = 0, count = usp_tensor_count(ids); st == USP_OK && bytes && i < count; i++) {
        char *row = (char *)call->out->data + i * bytes;
        if (usp_id_at(ids, i) < 0)
            memset(row, 0, bytes);
        else
            memcpy(row, (const char *)table->data + (size_t)usp_id_at(ids, i) * bytes, bytes);
    }
    return st;
}

static usp_status one_hot_shape(const usp_call *call, usp_error *err)
{
    const one_hot *h = call->attrs;
    usp_dtype dtype = (usp_dtype)h->dtype;
    if (!usp_is_index(call->in[0]->dtype))
        return usp_wrong_type("int32 or int64 ids", call->in[0], err);
    if (!usp_dtype_size(dtype) || dtype == USP_STRING)
        return usp_fail(err, USP_EINVAL, "makes numbers or bool, not %s", usp_dtype_name(dtype));
    if (h->depth < 0)
        return usp_fail(err, USP_EINVAL, "the depth is %" PRId64 ", less than 0", h->depth);
    usp_status st = usp_add_axis(call->in[0], -1, h->depth, call->out, err);
    call->out->dtype = dtype;
    return st;
}

static usp_status one_hot_run(usp_call *call, usp_error *err)
{
    (void)err;
    const usp_tensor *ids = call->in[0], *out = call->out;
    size_t depth = (size_t)out->shape[ids->rank], width = usp_dtype_size(out->dtype);
    uint8_t yes = 1;
    memset(out->data, 0, usp_tensor_bytes(out));
    for (size_t i = 0, count = usp_tensor_count(ids); i < count; i++) {
        uint64_t id = (uint64_t)usp_id_at(ids, i);
        if (id < depth)
            usp_cast_tensor(&(usp_tensor){ .dtype = USP_BOOL, .data = &yes },
                            &(usp_tensor){ .dtype = out->dtype,
                                           .data = (char *)out->data + (i * depth + id) * width });
    }
    return USP_OK;
}

const usp_op usp_segment_ops[] = {
    [SEGMENT_SUM] = { .name = "unsorted_segment_sum",
                      .flags = USP_OP_PURE,
                      .shape = sum_shape,
                      .run = sum_run,
                      .grad = sum_grad },
    [SEGMENT_ROWS] = { .name = "segment_rows",
                       .flags = USP_OP_PURE | USP_OP_BACKWARD,
                       .shape = usp_gather_shape,
                       .run = rows_run },
    [ONE_HOT] = { .name = "one_hot",
                  .flags = USP_OP_PURE | USP_OP_NO_GRAD,
                  .shape = one_hot_shape,
                  .run = one_hot_run },
    { 0 },
};

usp_value *usp_unsorted_segment_sum(usp_value *x, usp_value *ids, usp_value *count)
{
    return usp_apply(&usp_segment_ops[SEGMENT_SUM], USP_LIST(x, ids, count));
}

usp_value *usp_one_hot(usp_value *ids, int64_t depth, usp_dtype dtype)
{
    one_hot attrs = { depth, dtype };
    return usp_node_add(&(usp_node_spec){ .op = &usp_segment_ops[ONE_HOT],
                                          .inputs = USP_LIST(ids),
                                          .attrs = &attrs,
                                          .attrs_size = sizeof attrs });
}
