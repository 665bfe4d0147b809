/* Shapes as values: the ops that give one, and those that make a tensor of one. */
#include "ops/sizes.h"

#include <inttypes.h>
#include <math.h>

#include "ops/array.h"
#include "ops/axis.h"
#include "ops/broadcast.h"
#include "src/graph/region.h"

enum { SHAPE_OF, SIZE_OF, RESHAPE_TO, BROADCAST_TO, RANGE };

/* In a loop or a branch, an outer value is an argument. */
static const usp_value *origin(const usp_value *value)
{
    const usp_region *region = value->node->region;
    size_t index = region ? usp_argument_index(region, value) : SIZE_MAX;
    const usp_value *source = index != SIZE_MAX ? usp_argument_at(region, index)->source : NULL;
    return source ? origin(source) : value;
}

bool usp_known_integer(const usp_value *value, size_t i, int64_t *number)
{
    value = origin(value);
    if (usp_is_stack(value) && value->type.rank == 1) {
        value = origin(value->node->inputs[i]);
        i = 0;
    }
    const usp_tensor *constant = usp_constant_of(value);
    if (constant)
        *number = usp_id_at(constant, i);
    else if (value->node->op == &usp_size_ops[SHAPE_OF])
        *number = value->node->inputs[0]->type.shape[i];
    else
        return usp_listed_size(value, i, number);
    return constant || *number != USP_ANY;
}

static bool integer_at(const usp_call *call, size_t input, size_t i, int64_t *number)
{
    if (!call->run)
        return usp_known_integer(call->node->inputs[input], i, number);
    *number = usp_id_at(call->in[input], i);
    return true;
}

usp_status usp_size_input(const usp_call *call, size_t input, const char *what, int64_t *size,
                          usp_error *err)
{
    if (!usp_is_index(call->in[input]->dtype) || call->in[input]->rank)
        return usp_fail(err, USP_EINVAL, "takes an int32 or int64 scalar as %s, not %s", what,
                        usp_tensor_text(call->in[input]).text);
    if (!integer_at(call, input, 0, size))
        *size = USP_ANY;
    else if (*size < 0)
        return usp_fail(err, USP_EINVAL, "%s is %" PRId64 ", less than 0", what, *size);
    return USP_OK;
}

usp_status usp_settle(const usp_call *call, const usp_tensor *type, usp_error *err)
{
    const usp_tensor *built = &call->node->outputs[0].type;
    if (call->run && !usp_types_fit(type, built))
        return usp_mismatch("the result's shape is not the one that was built", type, built, err);
    call->out->dtype = type->dtype;
    call->out->rank = type->rank;
    memcpy(call->out->shape, type->shape, sizeof type->shape);
    return USP_OK;
}

usp_status usp_recheck(usp_call *call, usp_error *err)
{
    return call->node->settled ? call->node->op->shape(call, err) : USP_OK;
}

static usp_status put_size(const usp_call *call, int i, int64_t size, usp_error *err)
{
    if (size > INT32_MAX)
        return usp_fail(err, USP_EINVAL, "int32 cannot hold the size %" PRId64 " of %s", size,
                        usp_tensor_text(call->in[0]).text);
    ((int32_t *)call->out->data)[i] = (int32_t)size;
    return USP_OK;
}

static usp_status shape_of_shape(const usp_call *call, usp_error *err)
{
    (void)err;
    *call->out = (usp_tensor){ .dtype = USP_INT32, .rank = 1, .shape = { call->in[0]->rank } };
    return USP_OK;
}

static usp_status shape_of_run(usp_call *call, usp_error *err)
{
    usp_status st = USP_OK;
    for (int i = 0; st == USP_OK && i < call->in[0]->rank; i++)
        st = put_size(call, i, call->in[0]->shape[i], err);
    return st;
}

static usp_status size_of_shape(const usp_call *call, usp_error *err)
{
    int axis = usp_axis_of(call->node);
    *call->out = (usp_tensor){ .dtype = USP_INT32 };
    return axis == USP_ALL_AXES ? USP_OK : usp_check_axis(call->in[0], axis, err);
}

static usp_status size_of_run(usp_call *call, usp_error *err)
{
    return put_size(call, 0, (int64_t)usp_lines_of(call->in[0], usp_axis_of(call->node)).size, err);
}

usp_status usp_sizes_input(const usp_call *call, size_t input, int64_t least, usp_tensor *type,
                           usp_error *err)
{
    const usp_tensor *sizes = call->in[input];
    if (!usp_is_index(sizes->dtype) || sizes->rank != 1 || sizes->shape[0] == USP_ANY ||
        sizes->shape[0] > USP_MAX_RANK)
        return usp_fail(err, USP_EINVAL,
                        "takes int32 or int64 sizes whose count is known and at most %d, not %s",
                        USP_MAX_RANK, usp_tensor_text(sizes).text);
    *type = (usp_tensor){ .dtype = call->in[0]->dtype, .rank = (int)sizes->shape[0] };
    for (int i = 0; i < type->rank; i++) {
        if (!integer_at(call, input, (size_t)i, &type->shape[i]))
            type->shape[i] = USP_ANY;
        else if (type->shape[i] < least)
            return usp_fail(err, USP_EINVAL, "size %d is %" PRId64 ", less than 0", i,
                            type->shape[i]);
    }
    return USP_OK;
}

static usp_status reshape_to_shape(const usp_call *call, usp_error *err)
{
    usp_tensor type;
    usp_status st = usp_sizes_input(call, 1, USP_ANY, &type, err);
    if (st != USP_OK)
        return st;
    int unknown = 0, empty = 0;
    for (int i = 0; i < type.rank; i++) {
        unknown += type.shape[i] == USP_ANY;
        empty += type.shape[i] == 0;
    }
    if (call->run || !unknown || unknown + empty == 1)
        st = usp_reshape_type(call->in[0], &type, err);
    return st == USP_OK ? usp_settle(call, &type, err) : st;
}

static void reshape_to_grad(const usp_grad_call *call)
{
    call->dx[0] = usp_reshape_like(call->dy[0], call->node->inputs[0]);
}

static usp_status broadcast_to_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *x = call->in[0];
    usp_tensor type;
    usp_status st = usp_sizes_input(call, 1, 0, &type, err);
    if (st != USP_OK)
        return st;
    bool fits = x->rank <= type.rank;
    for (int i = 0; fits && i < x->rank; i++)
        fits = x->shape[i] == 1 || usp_sizes_fit(x->shape[i], type.shape[type.rank - x->rank + i]);
    if (!fits)
        return usp_fail(err, USP_EINVAL, "%s does not broadcast to %s", usp_tensor_text(x).text,
                        usp_tensor_text(&type).text);
    return usp_settle(call, &type, err);
}

#define REPEAT_LOOP(dtype, type, unused)                    \
    static void repeat_##type(const usp_strip *strip)       \
    {                                                       \
        typedef type element;                               \
        const usp_strip s = *strip;                         \
        const element first = *(element *)s.in[0];          \
        if (s.step[0])                                      \
            memcpy(s.out, s.in[0], s.count * sizeof first); \
        else                                                \
            for (size_t i = 0; i < s.count; i++)            \
                ((element *)s.out)[i] = first;              \
    }

USP_EACH_NUMBER(REPEAT_LOOP, )
REPEAT_LOOP(USP_STRING, usp_string, )

static usp_status broadcast_to_run(usp_call *call, usp_error *err)
{
    static usp_loop *const loops[USP_DTYPE_LIMIT] = { [USP_BOOL] = repeat_uint8_t,
                                                      [USP_STRING] = repeat_usp_string,
                                                      USP_EACH_NUMBER(USP_BY_DTYPE, repeat) };
    usp_status st = usp_recheck(call, err);
    if (st == USP_OK)
        usp_broadcast(&(usp_call){ .in = call->in, .in_count = 1, .out = call->out },
                      loops[call->out->dtype]);
    return st;
}

static void broadcast_to_grad(const usp_grad_call *call)
{
    call->dx[0] = usp_sum_like(call->dy[0], call->node->inputs[0]);
}

static usp_status count_integers(const usp_call *call, int64_t *count, usp_error *err)
{
    int64_t start, limit, delta;
    if (!integer_at(call, 0, 0, &start) || !integer_at(call, 1, 0, &limit) ||
        !integer_at(call, 2, 0, &delta))
        return USP_OK;
    if (!delta || (delta > 0 ? start > limit : start < limit))
        return usp_fail(err, USP_EINVAL,
                        "steps of %" PRId64 " do not lead from %" PRId64 " to %" PRId64, delta,
                        start, limit);
    uint64_t span = (uint64_t)limit - (uint64_t)start, step = (uint64_t)delta;
    if (delta < 0) {
        span = 0 - span;
        step = 0 - step;
    }
    uint64_t steps = span / step + (span % step != 0);
    if (steps > INT64_MAX)
        return usp_fail(err, USP_EINVAL, "%" PRIu64 " elements are too many", steps);
    *count = (int64_t)steps;
    return USP_OK;
}

static usp_status count_reals(const usp_call *call, int64_t *count, usp_error *err)
{
    if (!call->run)
        return USP_OK;
    double start = usp_real_of(call->in[0]), limit = usp_real_of(call->in[1]);
    double delta = usp_real_of(call->in[2]), steps = (limit - start) / delta;
    if (call->in[0]->dtype == USP_FLOAT32) /* or else 0 to 0.3 by 0.1 would have four */
        steps = (float)(limit - start) / (float)delta;
    if (!(steps >= 0 && steps < 0x1p63) || isinf(delta))
        return usp_fail(err, USP_EINVAL, "steps of %g do not lead from %g to %g", delta, start,
                        limit);
    *count = (int64_t)ceil(steps);
    return USP_OK;
}

static usp_status range_shape(const usp_call *call, usp_error *err)
{
    usp_tensor type = { .dtype = call->in[0]->dtype, .rank = 1, .shape = { USP_ANY } };
    for (size_t i = 0; i < 3; i++) {
        if (call->in[i]->rank || !(usp_is_index(type.dtype) || usp_is_float(type.dtype)))
            return usp_wrong_type("scalars of int32, int64, float32 or float64", call->in[i], err);
        if (call->in[i]->dtype != type.dtype)
            return usp_mismatch("dtypes differ", call->in[0], call->in[i], err);
    }
    usp_status st =
        (usp_is_float(type.dtype) ? count_reals : count_integers)(call, type.shape, err);
    return st == USP_OK ? usp_settle(call, &type, err) : st;
}

#define FILL_RANGE(its_dtype, type, wide)                                   \
    if (call->out->dtype == (its_dtype)) {                                  \
        const wide start = (wide)((const type *)call->in[0]->data)[0];      \
        const wide delta = (wide)((const type *)call->in[2]->data)[0];      \
        for (size_t i = 0; i < count; i++)                                  \
            ((type *)call->out->data)[i] = (type)(start + (wide)i * delta); \
    }

static usp_status range_run(usp_call *call, usp_error *err)
{
    usp_status st = usp_recheck(call, err);
    size_t count = st == USP_OK ? usp_tensor_count(call->out) : 0;
    USP_EACH_FLOAT(FILL_RANGE, double)
    FILL_RANGE(USP_INT32, int32_t, uint64_t)
    FILL_RANGE(USP_INT64, int64_t, uint64_t)
    return st;
}

const usp_op usp_size_ops[] = {
    [SHAPE_OF] = { .name = "shape_of",
                   .flags = USP_OP_PURE | USP_OP_NO_GRAD,
                   .shape = shape_of_shape,
                   .run = shape_of_run },
    [SIZE_OF] = { .name = "size_of",
                  .flags = USP_OP_PURE | USP_OP_NO_GRAD,
                  .shape = size_of_shape,
                  .run = size_of_run },
    [RESHAPE_TO] = { .name = "reshape_to",
                     .flags = USP_OP_PURE | USP_OP_VIEW,
                     .shape = reshape_to_shape,
                     .run = usp_recheck,
                     .grad = reshape_to_grad },
    [BROADCAST_TO] = { .name = "broadcast_to",
                       .flags = USP_OP_PURE,
                       .shape = broadcast_to_shape,
                       .run = broadcast_to_run,
                       .grad = broadcast_to_grad },
    [RANGE] = { .name = "range",
                .flags = USP_OP_PURE | USP_OP_NO_GRAD,
                .shape = range_shape,
                .run = range_run },
    { 0 },
};

usp_value *usp_sizes(usp_graph *graph, usp_shape shape)
{
    if (shape.rank < 0 || shape.rank > USP_MAX_RANK)
        return usp_graph_refuse(graph, "sizes", "rank %d is not in 0 to %d", shape.rank,
                                USP_MAX_RANK);
    return usp_constant(graph, &(usp_tensor){ USP_INT64, 1, { shape.rank }, .data = shape.sizes });
}

/* What is known is a constant, so that a run needs no tensor just for its shape. */
usp_value *usp_shape_of(usp_value *x)
{
    int32_t sizes[USP_MAX_RANK];
    bool known = x && usp_is_tensor(x);
    for (int i = 0; known && i < x->type.rank; i++) {
        known = x->type.shape[i] != USP_ANY && x->type.shape[i] <= INT32_MAX;
        sizes[i] = (int32_t)x->type.shape[i];
    }
    if (!known)
        return usp_apply(&usp_size_ops[SHAPE_OF], USP_LIST(x));
    return usp_constant(x->node->graph,
                        &(usp_tensor){ USP_INT32, 1, { x->type.rank }, .data = sizes });
}

usp_value *usp_size_of(usp_value *x, int axis)
{
    int64_t size = USP_ANY;
    if (x && usp_is_tensor(x) && axis == USP_ALL_AXES && usp_sizes_known(&x->type))
        size = (int64_t)usp_tensor_count(&x->type);
    else if (x && usp_check_axis(&x->type, axis, NULL) == USP_OK)
        size = x->type.shape[usp_axis_in(&x->type, axis)];
    if (size != USP_ANY && size <= INT32_MAX)
        return usp_scalar(x->node->graph, USP_INT32, (double)size);
    return usp_apply_along(&usp_size_ops[SIZE_OF], USP_LIST(x), axis);
}

usp_value *usp_reshape_to(usp_value *x, usp_value *sizes)
{
    return usp_apply(&usp_size_ops[RESHAPE_TO], USP_LIST(x, sizes));
}

usp_value *usp_broadcast_to(usp_value *x, usp_value *sizes)
{
    return usp_apply(&usp_size_ops[BROADCAST_TO], USP_LIST(x, sizes));
}

usp_value *usp_fill(usp_value *sizes, usp_value *scalar)
{
    if (scalar && scalar->type.rank)
        return usp_graph_refuse(scalar->node->graph, "fill", "takes a scalar, not %s",
                                usp_tensor_text(&scalar->type).text);
    return usp_broadcast_to(scalar, sizes);
}

usp_value *usp_zeros(usp_value *sizes, usp_dtype dtype)
{
    return sizes ? usp_fill(sizes, usp_scalar(sizes->node->graph, dtype, 0)) : NULL;
}

usp_value *usp_ones(usp_value *sizes, usp_dtype dtype)
{
    return sizes ? usp_fill(sizes, usp_scalar(sizes->node->graph, dtype, 1)) : NULL;
}

usp_value *usp_ones_like(usp_value *x)
{
    return usp_fill_like(x, 1);
}

usp_value *usp_range(usp_value *start, usp_value *limit, usp_value *delta)
{
    return usp_apply(&usp_size_ops[RANGE], USP_LIST(start, limit, delta));
}

usp_value *usp_sequence_mask(usp_value *lengths, usp_value *width)
{
    if (lengths && !usp_is_index(lengths->type.dtype))
        return usp_graph_refuse(lengths->node->graph, "sequence_mask",
                                "takes int32 or int64 lengths, not %s",
                                usp_tensor_text(&lengths->type).text);
    if (width && (!usp_is_index(width->type.dtype) || width->type.rank))
        return usp_graph_refuse(width->node->graph, "sequence_mask",
                                "takes an int32 or int64 scalar as the width, not %s",
                                usp_tensor_text(&width->type).text);
    usp_value *steps = usp_range(usp_scalar_like(width, 0), width, usp_scalar_like(width, 1));
    if (lengths && steps && lengths->type.dtype != steps->type.dtype) {
        lengths = usp_cast(lengths, USP_INT64);
        steps = usp_cast(steps, USP_INT64);
    }
    return usp_less(steps, usp_expand_dims(lengths, -1));
}
