/* What the ops that work along one axis share. Their attrs start with that axis, as an int. */
#ifndef USP_OPS_AXIS_H
#define USP_OPS_AXIS_H

#include "ops/gradient.h"

/* A tensor as [outer, size, inner], where `size` is that of the axis. */
typedef struct usp_lines {
    size_t outer, size, inner;
} usp_lines;

static inline int usp_axis_in(const usp_tensor *x, int axis)
{
    return axis < 0 && axis != USP_ALL_AXES ? axis + x->rank : axis;
}

static inline int usp_axis_of(const usp_node *node)
{
    return *(const int *)node->attrs;
}

static inline usp_lines usp_lines_of(const usp_tensor *x, int axis)
{
    if (axis == USP_ALL_AXES)
        return (usp_lines){ 1, usp_tensor_count(x), 1 };
    axis = usp_axis_in(x, axis);
    usp_lines lines = { 1, (size_t)x->shape[axis], 1 };
    for (int i = 0; i < axis; i++)
        lines.outer *= (size_t)x->shape[i];
    for (int i = axis + 1; i < x->rank; i++)
        lines.inner *= (size_t)x->shape[i];
    return lines;
}

/* Where line `index`, of outer * inner, starts. Its elements are `inner` apart. */
static inline size_t usp_line_start(const usp_lines *lines, size_t index)
{
    return index / lines->inner * lines->size * lines->inner + index % lines->inner;
}

static inline usp_status usp_check_axis(const usp_tensor *x, int axis, usp_error *err)
{
    if (axis == USP_ALL_AXES)
        return usp_fail(err, USP_EINVAL, "takes one axis, not USP_ALL_AXES");
    if (axis < -x->rank || axis >= x->rank)
        return usp_fail(err, USP_EINVAL, "%s has no axis %d", usp_tensor_text(x).text, axis);
    return USP_OK;
}

/* Checks the axis, which may be USP_ALL_AXES, and gives x's type without it. */
static inline usp_status usp_drop_axis(const usp_tensor *x, int axis, usp_tensor *out,
                                       usp_error *err)
{
    usp_status st = axis == USP_ALL_AXES ? USP_OK : usp_check_axis(x, axis, err);
    *out = (usp_tensor){ .dtype = x->dtype };
    for (int i = 0; st == USP_OK && axis != USP_ALL_AXES && i < x->rank; i++)
        if (i != usp_axis_in(x, axis))
            out->shape[out->rank++] = x->shape[i];
    return st;
}

/* Gives x's type with one more axis, which is `axis` of the result. */
static inline usp_status usp_add_axis(const usp_tensor *x, int axis, int64_t size, usp_tensor *out,
                                      usp_error *err)
{
    if (x->rank == USP_MAX_RANK)
        return usp_fail(err, USP_EINVAL, "%s can have no more axes", usp_tensor_text(x).text);
    if (axis < -x->rank - 1 || axis > x->rank)
        return usp_fail(err, USP_EINVAL, "%s has no place for an axis %d", usp_tensor_text(x).text,
                        axis);
    usp_tensor type = { .dtype = x->dtype, .rank = x->rank + 1 };
    for (int i = 0, from = 0; i < type.rank; i++)
        type.shape[i] = i == usp_axis_in(&type, axis) ? size : x->shape[from++];
    *out = type;
    return USP_OK;
}

/* Adds a node whose attrs are only the axis. */
static inline usp_value *usp_apply_along(const usp_op *op, usp_list inputs, int axis)
{
    return usp_node_add(
        &(usp_node_spec){ .op = op, .inputs = inputs, .attrs = &axis, .attrs_size = sizeof axis });
}

/* Makes what was reduced over `axis` broadcast against what it came from. */
static inline usp_value *usp_keep_axis(usp_value *reduced, int axis)
{
    return axis == USP_ALL_AXES ? reduced : usp_expand_dims(reduced, axis);
}

/* Copies `count` rows of `bytes`, which start the given numbers of bytes apart. */
static inline void usp_copy_rows(void *to, size_t to_step, const void *from, size_t from_step,
                                 size_t count, size_t bytes)
{
    for (size_t i = 0; i < count; i++)
        memcpy((char *)to + i * to_step, (const char *)from + i * from_step, bytes);
}

#endif
