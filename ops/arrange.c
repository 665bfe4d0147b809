/* Ops that repeat, pad, cut or reverse one axis, on any dtype. */
#include <inttypes.h>

#include "ops/axis.h"
#include "ops/sizes.h"

enum { TILE, UNTILE, PAD, SLICE_FROM, UNSLICE_FROM, REVERSE, REVERSE_SEQUENCE };

typedef struct padding {
    int axis, unused; /* no gap, so that equal attrs are equal bytes */
    int64_t before, after;
} padding;

typedef struct two_axes {
    int time, batch;
} two_axes;

/* The same lines, with `inner` in bytes. */
static usp_lines bytes_of(const usp_call *call, const usp_tensor *x)
{
    usp_lines lines = usp_lines_of(x, usp_axis_of(call->node));
    lines.inner *= usp_dtype_size(x->dtype);
    return lines;
}

static int64_t *size_in(const usp_call *call, usp_tensor *type)
{
    return &type->shape[usp_axis_in(type, usp_axis_of(call->node))];
}

/* Copies between `part` and the entries of `whole` from `start`. */
static void copy_part(const usp_call *call, const usp_tensor *whole, int64_t start,
                      const usp_tensor *part, bool into_whole)
{
    if (!usp_tensor_count(part))
        return;
    usp_lines l = bytes_of(call, whole);
    size_t bytes = bytes_of(call, part).size * l.inner;
    char *at = (char *)whole->data + (size_t)start * l.inner;
    if (into_whole)
        usp_copy_rows(at, l.size * l.inner, part->data, bytes, l.outer, bytes);
    else
        usp_copy_rows(part->data, bytes, at, l.size * l.inner, l.outer, bytes);
}

static usp_status tile_shape(const usp_call *call, usp_error *err)
{
    usp_tensor type = *call->in[0];
    int64_t times = 0;
    usp_status st = usp_check_axis(&type, usp_axis_of(call->node), err);
    if (st == USP_OK)
        st = usp_size_input(call, 1, "the count", &times, err);
    if (st != USP_OK)
        return st;
    int64_t *size = size_in(call, &type);
    if (*size == USP_ANY || times == USP_ANY)
        *size = USP_ANY;
    else if (__builtin_mul_overflow(*size, times, size))
        return usp_fail(err, USP_EINVAL, "%" PRId64 " times %s is too large", times,
                        usp_tensor_text(call->in[0]).text);
    return usp_settle(call, &type, err);
}

static usp_status tile_run(usp_call *call, usp_error *err)
{
    usp_status st = usp_recheck(call, err);
    if (st != USP_OK || !usp_tensor_count(call->out))
        return st;
    usp_lines l = bytes_of(call, call->in[0]);
    size_t bytes = l.size * l.inner, times = (size_t)usp_id_at(call->in[1], 0);
    for (size_t i = 0; i < l.outer; i++)
        usp_copy_rows((char *)call->out->data + i * times * bytes, bytes,
                      (const char *)call->in[0]->data + i * bytes, 0, times, bytes);
    return USP_OK;
}

/* Sums the copies. */
static usp_status untile_shape(const usp_call *call, usp_error *err)
{
    usp_take_like(call, 1);
    usp_tensor tiled = *call->in[0], one = *call->out;
    int64_t all = *size_in(call, &tiled), size = *size_in(call, &one);
    *size_in(call, &one) = USP_ANY;
    if (!usp_types_fit(&tiled, &one) || (all > 0 && size != USP_ANY && (!size || all % size)))
        return usp_mismatch("the gradient and its value differ", &tiled, call->out, err);
    return USP_OK;
}

static usp_status untile_run(usp_call *call, usp_error *err)
{
    (void)err;
    if (!usp_tensor_count(call->out))
        return USP_OK;
    usp_lines l = usp_lines_of(call->out, usp_axis_of(call->node));
    size_t times = usp_tensor_count(call->in[0]) / usp_tensor_count(call->out);
    usp_tensor copies = { .dtype = call->out->dtype,
                          .rank = 3,
                          .shape = { (int64_t)l.outer, (int64_t)times,
                                     (int64_t)(l.size * l.inner) },
                          .data = call->in[0]->data };
    usp_sum_axis(call, &copies, 1);
    return USP_OK;
}

static usp_status pad_shape(const usp_call *call, usp_error *err)
{
    const padding *p = call->attrs;
    usp_status st = usp_check_axis(call->in[0], p->axis, err);
    if (st != USP_OK)
        return st;
    *call->out = *call->in[0];
    int64_t *size = size_in(call, call->out), added = 0;
    if (p->before < 0 || p->after < 0 || __builtin_add_overflow(p->before, p->after, &added) ||
        (*size != USP_ANY && __builtin_add_overflow(*size, added, size)))
        return usp_fail(err, USP_EINVAL, "cannot add %" PRId64 " and %" PRId64 " entries to %s",
                        p->before, p->after, usp_tensor_text(call->in[0]).text);
    return USP_OK;
}

static void place(const usp_call *call, int64_t start)
{
    memset(call->out->data, 0, usp_tensor_bytes(call->out));
    copy_part(call, call->out, start, call->in[0], true);
}

static usp_status pad_run(usp_call *call, usp_error *err)
{
    (void)err;
    place(call, ((const padding *)call->attrs)->before);
    return USP_OK;
}

/* Input 1 is where a part of `size` starts. */
static usp_status check_part(const usp_call *call, const usp_tensor *whole, int64_t size,
                             usp_error *err)
{
    int64_t start = 0, have = whole->shape[usp_axis_in(whole, usp_axis_of(call->node))];
    usp_status st = usp_size_input(call, 1, "the start", &start, err);
    if (st == USP_OK && start != USP_ANY && size != USP_ANY && have != USP_ANY &&
        size > have - start)
        return usp_fail(err, USP_EINVAL,
                        "start %" PRId64 " and size %" PRId64 " do not fit axis %d of %s", start,
                        size, usp_axis_of(call->node), usp_tensor_text(whole).text);
    return st;
}

static usp_status slice_from_shape(const usp_call *call, usp_error *err)
{
    usp_tensor type = *call->in[0];
    usp_status st = usp_check_axis(&type, usp_axis_of(call->node), err);
    if (st == USP_OK)
        st = usp_size_input(call, 2, "the size", size_in(call, &type), err);
    if (st == USP_OK)
        st = check_part(call, call->in[0], *size_in(call, &type), err);
    return st == USP_OK ? usp_settle(call, &type, err) : st;
}

static usp_status slice_from_run(usp_call *call, usp_error *err)
{
    usp_status st = usp_recheck(call, err);
    if (st == USP_OK)
        copy_part(call, call->in[0], usp_id_at(call->in[1], 0), call->out, false);
    return st;
}

static usp_status unslice_from_shape(const usp_call *call, usp_error *err)
{
    usp_take_like(call, 2);
    usp_tensor part = *call->in[0];
    int64_t size = *size_in(call, &part);
    *size_in(call, &part) = USP_ANY;
    if (!usp_types_fit(&part, call->out))
        return usp_mismatch("the gradient and its value differ", call->in[0], call->out, err);
    return check_part(call, call->out, size, err);
}

static usp_status unslice_from_run(usp_call *call, usp_error *err)
{
    usp_status st = usp_recheck(call, err);
    if (st == USP_OK)
        place(call, usp_id_at(call->in[1], 0));
    return st;
}

static usp_status reverse_shape(const usp_call *call, usp_error *err)
{
    *call->out = *call->in[0];
    return usp_check_axis(call->out, usp_axis_of(call->node), err);
}

static usp_status reverse_run(usp_call *call, usp_error *err)
{
    (void)err;
    usp_lines l = bytes_of(call, call->out);
    for (size_t i = 0; l.size && l.inner && i < l.outer; i++)
        for (size_t t = 0; t < l.size; t++)
            memcpy((char *)call->out->data + (i * l.size + t) * l.inner,
                   (const char *)call->in[0]->data + (i * l.size + l.size - 1 - t) * l.inner,
                   l.inner);
    return USP_OK;
}

static usp_status reverse_sequence_shape(const usp_call *call, usp_error *err)
{
    const two_axes *a = call->attrs;
    const usp_tensor *x = call->in[0], *lengths = call->in[1];
    usp_status st = reverse_shape(call, err);
    if (st == USP_OK)
        st = usp_check_axis(x, a->batch, err);
    if (st != USP_OK)
        return st;
    if (usp_axis_in(x, a->time) == usp_axis_in(x, a->batch))
        return usp_fail(err, USP_EINVAL, "axis %d cannot be both time and batch", a->time);
    if (!usp_is_index(lengths->dtype) || lengths->rank != 1 ||
        !usp_sizes_fit(lengths->shape[0], x->shape[usp_axis_in(x, a->batch)]))
        return usp_mismatch("takes an int32 or int64 length for each row", x, lengths, err);
    return USP_OK;
}

static usp_status reverse_sequence_run(usp_call *call, usp_error *err)
{
    const two_axes *a = call->attrs;
    const usp_tensor *x = call->in[0], *lengths = call->in[1];
    usp_lines time = usp_lines_of(x, a->time), batch = usp_lines_of(x, a->batch);
    for (size_t row = 0; row < batch.size; row++)
        if ((uint64_t)usp_id_at(lengths, row) > time.size)
            return usp_fail(err, USP_EINVAL, "length %" PRId64 " (element %zu) is not in 0 to %zu",
                            usp_id_at(lengths, row), row, time.size);

    if (!time.size || !time.inner || !batch.size || !batch.inner)
        return USP_OK;
    size_t width = usp_dtype_size(x->dtype), count = usp_tensor_count(x);
    size_t together = time.inner < batch.inner ? time.inner : batch.inner;
    for (size_t i = 0; i < count; i += together) {
        size_t length = (size_t)usp_id_at(lengths, i / batch.inner % batch.size);
        size_t t = i / time.inner % time.size;
        size_t from = t < length ? i - t * time.inner + (length - 1 - t) * time.inner : i;
        memcpy((char *)call->out->data + i * width, (const char *)x->data + from * width,
               together * width);
    }
    return USP_OK;
}

static usp_value *undo(const usp_grad_call *call, int row, usp_list inputs)
{
    usp_node_spec spec = { .op = &usp_arrange_ops[row],
                           .inputs = inputs,
                           .attrs = call->node->attrs,
                           .attrs_size = sizeof(int) };
    return usp_node_like(spec, call->node->inputs[0]);
}

static void tile_grad(const usp_grad_call *call)
{
    call->dx[0] = undo(call, UNTILE, USP_LIST(call->dy[0]));
}

static void slice_from_grad(const usp_grad_call *call)
{
    call->dx[0] = undo(call, UNSLICE_FROM, USP_LIST(call->dy[0], call->node->inputs[1]));
}

static void pad_grad(const usp_grad_call *call)
{
    padding p = *(const padding *)call->node->attrs;
    usp_value *start =
        usp_constant(call->node->graph, &(usp_tensor){ .dtype = USP_INT64, .data = &p.before });
    call->dx[0] =
        usp_slice_from(call->dy[0], p.axis, start, usp_size_of(call->node->inputs[0], p.axis));
}

static void reverse_grad(const usp_grad_call *call)
{
    call->dx[0] = usp_reverse(call->dy[0], usp_axis_of(call->node));
}

static void reverse_sequence_grad(const usp_grad_call *call)
{
    const two_axes *a = call->node->attrs;
    call->dx[0] = usp_reverse_sequence(call->dy[0], call->node->inputs[1], a->time, a->batch);
}

#define FORWARD(op) \
    .name = #op, .flags = USP_OP_PURE, .shape = op##_shape, .run = op##_run, .grad = op##_grad
#define BACKWARD(op) \
    .name = #op, .flags = USP_OP_PURE | USP_OP_BACKWARD, .shape = op##_shape, .run = op##_run

const usp_op usp_arrange_ops[] = {
    [TILE] = { FORWARD(tile) },
    [UNTILE] = { BACKWARD(untile) },
    [PAD] = { FORWARD(pad) },
    [SLICE_FROM] = { FORWARD(slice_from) },
    [UNSLICE_FROM] = { BACKWARD(unslice_from) },
    [REVERSE] = { FORWARD(reverse) },
    [REVERSE_SEQUENCE] = { FORWARD(reverse_sequence) },
    { 0 },
};

usp_value *usp_tile(usp_value *x, int axis, usp_value *count)
{
    return usp_apply_along(&usp_arrange_ops[TILE], USP_LIST(x, count), axis);
}

usp_value *usp_pad(usp_value *x, int axis, int64_t before, int64_t after)
{
    padding p = { .axis = axis, .before = before, .after = after };
    return usp_node_add(&(usp_node_spec){
        .op = &usp_arrange_ops[PAD], .inputs = USP_LIST(x), .attrs = &p, .attrs_size = sizeof p });
}

usp_value *usp_slice_from(usp_value *x, int axis, usp_value *start, usp_value *size)
{
    return usp_apply_along(&usp_arrange_ops[SLICE_FROM], USP_LIST(x, start, size), axis);
}

usp_value *usp_reverse(usp_value *x, int axis)
{
    return usp_apply_along(&usp_arrange_ops[REVERSE], USP_LIST(x), axis);
}

usp_value *usp_reverse_sequence(usp_value *x, usp_value *lengths, int time_axis, int batch_axis)
{
    two_axes axes = { time_axis, batch_axis };
    return usp_node_add(&(usp_node_spec){ .op = &usp_arrange_ops[REVERSE_SEQUENCE],
                                          .inputs = USP_LIST(x, lengths),
                                          .attrs = &axes,
                                          .attrs_size = sizeof axes });
}
