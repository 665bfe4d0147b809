/* Reductions other than sums, and running sums. Each goes through its axis in order. */
#include <math.h>

#include "ops/axis.h"

enum { MAX, MIN, PROD, ALL, ANY, ARGMAX, ARGMIN, CUMSUM, OTHER_FACTORS };

typedef void kernel(const usp_lines *l, const void *in, void *out);

/* `step` makes the next `a` from it and the element `x`. */
#define FOLD(name, type, wide, start, step)                                    \
    static void name##_##type(const usp_lines *l, const void *in, void *out)   \
    {                                                                          \
        for (size_t line = 0; line < l->outer * l->inner; line++) {            \
            size_t first = usp_line_start(l, line);                            \
            wide a = start;                                                    \
            for (size_t i = 0; i < l->size; i++) {                             \
                const wide x = (wide)((const type *)in)[first + i * l->inner]; \
                a = (wide)(step);                                              \
            }                                                                  \
            ((type *)out)[line] = (type)a;                                     \
        }                                                                      \
    }

/* `beats` compares the element `x` with the best so far, `a`. */
#define SEARCH(name, type, beats)                                               \
    static void name##_##type(const usp_lines *l, const void *in, void *out)    \
    {                                                                           \
        for (size_t line = 0; line < l->outer * l->inner; line++) {             \
            const type *first = (const type *)in + usp_line_start(l, line);     \
            size_t best = 0;                                                    \
            for (size_t i = 1; i < l->size; i++) {                              \
                const type a = first[best * l->inner], x = first[i * l->inner]; \
                best = (beats) ? i : best;                                      \
            }                                                                   \
            ((int64_t *)out)[line] = (int64_t)best;                             \
        }                                                                       \
    }

#define RUNNING_SUM(type, wide)                                                                  \
    static void cumsum_##type(const usp_lines *l, const void *in, void *out)                     \
    {                                                                                            \
        for (size_t line = 0; line < l->outer * l->inner; line++) {                              \
            wide sum = 0;                                                                        \
            for (size_t i = 0, at = usp_line_start(l, line); i < l->size; i++, at += l->inner) { \
                sum += (wide)((const type *)in)[at];                                             \
                ((type *)out)[at] = (type)sum;                                                   \
            }                                                                                    \
        }                                                                                        \
    }

/* For each element, the product of the others. Dividing the whole product would fail at a 0. */
#define OTHERS(type)                                                         \
    static void others_##type(const usp_lines *l, const void *in, void *out) \
    {                                                                        \
        for (size_t line = 0; line < l->outer * l->inner; line++) {          \
            size_t at = usp_line_start(l, line);                             \
            double before = 1, after = 1;                                    \
            for (size_t i = 0; i < l->size; i++, at += l->inner) {           \
                ((type *)out)[at] = (type)before;                            \
                before *= ((const type *)in)[at];                            \
            }                                                                \
            for (size_t i = 0; i < l->size; i++) {                           \
                at -= l->inner;                                              \
                ((type *)out)[at] = (type)(((type *)out)[at] * after);       \
                after *= ((const type *)in)[at];                             \
            }                                                                \
        }                                                                    \
    }

#define FLOAT_KERNELS(dtype, type, unused)                      \
    FOLD(max, type, type, -INFINITY, x > a || isnan(x) ? x : a) \
    FOLD(min, type, type, INFINITY, x < a || isnan(x) ? x : a)  \
    FOLD(prod, type, double, 1, (a * x))                        \
    SEARCH(argmax, type, !(x <= a) && !isnan(a))                \
    SEARCH(argmin, type, !(x >= a) && !isnan(a))                \
    RUNNING_SUM(type, double)                                   \
    OTHERS(type)

#define INTEGER_KERNELS(type, least, most)      \
    FOLD(max, type, type, least, x > a ? x : a) \
    FOLD(min, type, type, most, x < a ? x : a)  \
    FOLD(prod, type, uint64_t, 1, (a * x))      \
    SEARCH(argmax, type, x > a)                 \
    SEARCH(argmin, type, x < a)                 \
    RUNNING_SUM(type, uint64_t)

USP_EACH_FLOAT(FLOAT_KERNELS, )
INTEGER_KERNELS(int8_t, INT8_MIN, INT8_MAX)
INTEGER_KERNELS(uint8_t, 0, UINT8_MAX)
INTEGER_KERNELS(int16_t, INT16_MIN, INT16_MAX)
INTEGER_KERNELS(int32_t, INT32_MIN, INT32_MAX)
INTEGER_KERNELS(int64_t, INT64_MIN, INT64_MAX)
FOLD(all, uint8_t, bool, true, (a && x))
FOLD(any, uint8_t, bool, false, (a || x))

static kernel *const kernels[][USP_DTYPE_LIMIT] = {
    [MAX] = { USP_EACH_NUMBER(USP_BY_DTYPE, max) },
    [MIN] = { USP_EACH_NUMBER(USP_BY_DTYPE, min) },
    [PROD] = { USP_EACH_NUMBER(USP_BY_DTYPE, prod) },
    [ALL] = { [USP_BOOL] = all_uint8_t },
    [ANY] = { [USP_BOOL] = any_uint8_t },
    [ARGMAX] = { USP_EACH_NUMBER(USP_BY_DTYPE, argmax) },
    [ARGMIN] = { USP_EACH_NUMBER(USP_BY_DTYPE, argmin) },
    [CUMSUM] = { USP_EACH_NUMBER(USP_BY_DTYPE, cumsum) },
    [OTHER_FACTORS] = { USP_EACH_FLOAT(USP_BY_DTYPE, others) },
};

static usp_status fold_shape(const usp_call *call, usp_error *err)
{
    kernel *const *by_dtype = call->node->op->detail;
    if (!by_dtype[call->in[0]->dtype])
        return usp_wrong_type(by_dtype[USP_BOOL] ? "bool" : "numbers", call->in[0], err);
    return usp_drop_axis(call->in[0], usp_axis_of(call->node), call->out, err);
}

static usp_status search_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *x = call->in[0];
    int axis = usp_axis_of(call->node);
    usp_status st = fold_shape(call, err);
    call->out->dtype = USP_INT64;
    for (int i = 0; st == USP_OK && i < x->rank; i++)
        if (!x->shape[i] && (axis == USP_ALL_AXES || i == usp_axis_in(x, axis)))
            return usp_fail(err, USP_EINVAL, "axis %d of %s is empty", i, usp_tensor_text(x).text);
    return st;
}

static usp_status cumsum_shape(const usp_call *call, usp_error *err)
{
    usp_status st = usp_check_axis(call->in[0], usp_axis_of(call->node), err);
    if (st == USP_OK)
        st = fold_shape(call, err);
    *call->out = *call->in[0];
    return st;
}

static usp_status fold_run(usp_call *call, usp_error *err)
{
    (void)err;
    kernel *const *by_dtype = call->node->op->detail;
    usp_lines lines = usp_lines_of(call->in[0], usp_axis_of(call->node));
    if (usp_tensor_count(call->out))
        by_dtype[call->in[0]->dtype](&lines, call->in[0]->data, call->out->data);
    return USP_OK;
}

/* Elements that tie share the gradient equally. */
static void extreme_grad(const usp_grad_call *call)
{
    int axis = usp_axis_of(call->node);
    usp_value *x = call->node->inputs[0];
    usp_value *wins = usp_equal(x, usp_keep_axis(usp_output(call->node, 0), axis));
    usp_value *share = usp_div(call->dy[0], usp_reduce_sum(usp_cast(wins, x->type.dtype), axis));
    call->dx[0] = usp_select(wins, usp_keep_axis(share, axis), usp_scalar_like(x, 0));
}

static void prod_grad(const usp_grad_call *call)
{
    int axis = usp_axis_of(call->node);
    usp_value *others =
        usp_apply_along(&usp_fold_ops[OTHER_FACTORS], USP_LIST(call->node->inputs[0]), axis);
    call->dx[0] = usp_mul(others, usp_keep_axis(call->dy[0], axis));
}

static void cumsum_grad(const usp_grad_call *call)
{
    int axis = usp_axis_of(call->node);
    call->dx[0] = usp_reverse(usp_cumsum(usp_reverse(call->dy[0], axis), axis), axis);
}

#define ROW(row, its_name, its_shape, ...) \
    [row] = { .name = (its_name),          \
              .detail = kernels[row],      \
              .shape = (its_shape),        \
              .run = fold_run,             \
              __VA_ARGS__ }

const usp_op usp_fold_ops[] = {
    ROW(MAX, "reduce_max", fold_shape, .flags = USP_OP_PURE, .grad = extreme_grad),
    ROW(MIN, "reduce_min", fold_shape, .flags = USP_OP_PURE, .grad = extreme_grad),
    ROW(PROD, "reduce_prod", fold_shape, .flags = USP_OP_PURE, .grad = prod_grad),
    ROW(ALL, "reduce_all", fold_shape, .flags = USP_OP_PURE | USP_OP_NO_GRAD),
    ROW(ANY, "reduce_any", fold_shape, .flags = USP_OP_PURE | USP_OP_NO_GRAD),
    ROW(ARGMAX, "argmax", search_shape, .flags = USP_OP_PURE | USP_OP_NO_GRAD),
    ROW(ARGMIN, "argmin", search_shape, .flags = USP_OP_PURE | USP_OP_NO_GRAD),
    ROW(CUMSUM, "cumsum", cumsum_shape, .flags = USP_OP_PURE, .grad = cumsum_grad),
    ROW(OTHER_FACTORS, "other_factors", usp_shape_of_input, .flags = USP_OP_PURE | USP_OP_BACKWARD),
    { 0 },
};

usp_value *usp_reduce_max(usp_value *x, int axis)
{
    return usp_apply_along(&usp_fold_ops[MAX], USP_LIST(x), axis);
}

usp_value *usp_reduce_min(usp_value *x, int axis)
{
    return usp_apply_along(&usp_fold_ops[MIN], USP_LIST(x), axis);
}

usp_value *usp_reduce_prod(usp_value *x, int axis)
{
    return usp_apply_along(&usp_fold_ops[PROD], USP_LIST(x), axis);
}

usp_value *usp_reduce_all(usp_value *x, int axis)
{
    return usp_apply_along(&usp_fold_ops[ALL], USP_LIST(x), axis);
}

usp_value *usp_reduce_any(usp_value *x, int axis)
{
    return usp_apply_along(&usp_fold_ops[ANY], USP_LIST(x), axis);
}

usp_value *usp_argmax(usp_value *x, int axis)
{
    return usp_apply_along(&usp_fold_ops[ARGMAX], USP_LIST(x), axis);
}

usp_value *usp_argmin(usp_value *x, int axis)
{
    return usp_apply_along(&usp_fold_ops[ARGMIN], USP_LIST(x), axis);
}

usp_value *usp_cumsum(usp_value *x, int axis)
{
    return usp_apply_along(&usp_fold_ops[CUMSUM], USP_LIST(x), axis);
}
