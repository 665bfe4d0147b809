/* Conversion between dtypes. Elements pass through int64 or double, which hold any of them exactly,
 * so each dtype needs one way in and two ways out. */
#include <math.h>

#include "ops/family.h"

#define CHUNK 256

typedef union chunk {
    int64_t whole[CHUNK];
    double real[CHUNK];
} chunk;

typedef void loader(size_t count, const void *in, chunk *to);
typedef void storer(size_t count, const chunk *from, void *out);

static inline int64_t saturate(double x, usp_dtype dtype)
{
    static const int64_t most[USP_DTYPE_LIMIT] = {
        [USP_INT8] = INT8_MAX,   [USP_UINT8] = UINT8_MAX, [USP_INT16] = INT16_MAX,
        [USP_INT32] = INT32_MAX, [USP_INT64] = INT64_MAX,
    };
    int64_t high = most[dtype], low = dtype == USP_UINT8 ? 0 : -high - 1;
    if (isnan(x))
        return 0;
    if (x <= (double)low)
        return low;
    return x >= (double)high ? high : (int64_t)x;
}

#define LOAD(dtype, type, kind)                                      \
    static void load_##type(size_t count, const void *in, chunk *to) \
    {                                                                \
        for (size_t i = 0; i < count; i++)                           \
            to->kind[i] = +((const type *)in)[i];                    \
    }
#define STORE(name, type, formula)                               \
    static void name(size_t count, const chunk *from, void *out) \
    {                                                            \
        for (size_t i = 0; i < count; i++)                       \
            ((type *)out)[i] = (type)(formula);                  \
    }
#define STORE_PLAIN(dtype, type, kind) STORE(kind##_to_##type, type, from->kind[i])
#define STORE_SATURATED(dtype, type, unused) \
    STORE(real_to_##type, type, saturate(from->real[i], dtype))

USP_EACH_FLOAT(LOAD, real)
USP_EACH_INTEGER(LOAD, whole)
USP_EACH_NUMBER(STORE_PLAIN, whole)
USP_EACH_FLOAT(STORE_PLAIN, real)
USP_EACH_INTEGER(STORE_SATURATED, )
STORE(whole_to_bool, uint8_t, from->whole[i] != 0)
STORE(real_to_bool, uint8_t, from->real[i] != 0)

static loader *const load[USP_DTYPE_LIMIT] = { [USP_BOOL] = load_uint8_t,
                                               USP_EACH_NUMBER(USP_BY_DTYPE, load) };
static storer *const store_whole[USP_DTYPE_LIMIT] = { [USP_BOOL] = whole_to_bool,
                                                      USP_EACH_NUMBER(USP_BY_DTYPE, whole_to) };
static storer *const store_real[USP_DTYPE_LIMIT] = { [USP_BOOL] = real_to_bool,
                                                     USP_EACH_NUMBER(USP_BY_DTYPE, real_to) };

void usp_cast_tensor(const usp_tensor *x, const usp_tensor *out)
{
    storer *store = usp_is_float(x->dtype) ? store_real[out->dtype] : store_whole[out->dtype];
    size_t total = usp_tensor_count(x);
    chunk wide;
    for (size_t done = 0; done < total; done += CHUNK) {
        size_t count = total - done < CHUNK ? total - done : CHUNK;
        load[x->dtype](count, (const char *)x->data + done * usp_dtype_size(x->dtype), &wide);
        store(count, &wide, (char *)out->data + done * usp_dtype_size(out->dtype));
    }
}

static usp_status cast_shape(const usp_call *call, usp_error *err)
{
    usp_dtype dtype = *(const usp_dtype *)call->attrs;
    if (call->in[0]->dtype == USP_STRING || dtype == USP_STRING || !usp_dtype_size(dtype))
        return usp_fail(err, USP_EINVAL, "cannot convert %s to %s",
                        usp_tensor_text(call->in[0]).text, usp_dtype_name(dtype));
    *call->out = *call->in[0];
    call->out->dtype = dtype;
    return USP_OK;
}

static usp_status cast_run(usp_call *call, usp_error *err)
{
    (void)err;
    usp_cast_tensor(call->in[0], call->out);
    return USP_OK;
}

static void cast_strip(const usp_strip *strip)
{
    usp_tensor x = { strip->node->inputs[0]->type.dtype,
                     1,
                     { (int64_t)strip->count },
                     .data = (void *)strip->in[0] };
    usp_cast_tensor(
        &x, &(usp_tensor){ .dtype = strip->node->outputs[0].type.dtype, .data = strip->out });
}

static usp_loop *cast_loop(const usp_node *node)
{
    (void)node;
    return cast_strip;
}

static void cast_grad(const usp_grad_call *call)
{
    call->dx[0] = usp_cast(call->dy[0], call->node->inputs[0]->type.dtype);
}

const usp_op usp_cast_ops[] = {
    { .name = "cast", .shape = cast_shape, .run = cast_run, .loop = cast_loop, .grad = cast_grad },
    { 0 },
};

usp_value *usp_cast(usp_value *x, usp_dtype dtype)
{
    return usp_node_add(&(usp_node_spec){
        .op = usp_cast_ops, .inputs = USP_LIST(x), .attrs = &dtype, .attrs_size = sizeof dtype });
}
