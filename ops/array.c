/* Ops that move elements of any dtype without looking at them. */
#include "ops/array.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ops/gradient.h"

#define MOST_PARTS 65536

enum { GATHER, SLICE, AT, SPLIT, CONCAT, RESHAPE, UNSLICE, UNCONCAT, UNRESHAPE };

typedef struct range {
    int axis, unused; /* no padding, since equal attrs are found by their bytes */
    int64_t start, size;
} range;

/* The op's axis in its first input, counted from the front. */
static int axis_of(const usp_call *call)
{
    int axis = ((const range *)call->attrs)->axis;
    return axis < 0 ? axis + call->in[0]->rank : axis;
}

static usp_status check_axis(const usp_call *call, usp_error *err)
{
    if (axis_of(call) < 0 || axis_of(call) >= call->in[0]->rank)
        return usp_fail(err, USP_EINVAL, "%s has no axis %d", usp_tensor_text(call->in[0]).text,
                        ((const range *)call->attrs)->axis);
    return USP_OK;
}

/* The bytes of one entry along `axis`. */
static size_t entry_bytes(const usp_tensor *tensor, int axis)
{
    size_t bytes = usp_dtype_size(tensor->dtype);
    for (int i = axis + 1; i < tensor->rank; i++)
        bytes *= (size_t)tensor->shape[i];
    return bytes;
}

/* Copies between `part` and the entries of `whole` from `start` along `axis`. */
static void copy_part(const usp_tensor *whole, int axis, int64_t start, const usp_tensor *part,
                      bool into_whole)
{
    size_t total = usp_tensor_bytes(part), rows = 1;
    if (!total)
        return;
    for (int i = 0; i < axis; i++)
        rows *= (size_t)whole->shape[i];
    size_t entry = entry_bytes(whole, axis), width = total / rows;
    size_t stride = entry * (size_t)whole->shape[axis];
    for (size_t row = 0; row < rows; row++) {
        char *in_whole = (char *)whole->data + row * stride + (size_t)start * entry;
        char *in_part = (char *)part->data + row * width;
        memcpy(into_whole ? in_whole : in_part, into_whole ? in_part : in_whole, width);
    }
}

usp_status usp_gather_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *table = call->in[0], *ids = call->in[1];
    if (!usp_is_index(ids->dtype))
        return usp_wrong_type("int32 or int64 ids", ids, err);
    if (table->rank < 1)
        return usp_wrong_type("a table with rows", table, err);
    if (ids->rank + table->rank - 1 > USP_MAX_RANK)
        return usp_mismatch("the result would have too many axes", table, ids, err);
    *call->out = *ids;
    call->out->dtype = table->dtype;
    for (int i = 1; i < table->rank; i++)
        call->out->shape[call->out->rank++] = table->shape[i];
    return USP_OK;
}

static usp_status gather_run(usp_call *call, usp_error *err)
{
    const usp_tensor *table = call->in[0], *ids = call->in[1];
    size_t width = entry_bytes(table, 0), count = usp_tensor_count(ids);
    for (size_t i = 0; i < count; i++) {
        int64_t id = ids->dtype == USP_INT32 ? ((const int32_t *)ids->data)[i]
                                             : ((const int64_t *)ids->data)[i];
        if (id < 0 || id >= table->shape[0])
            return usp_fail(err, USP_EINVAL, "id %" PRId64 " (element %zu) is not a row of %s", id,
                            i, usp_tensor_text(table).text);
        if (width)
            memcpy((char *)call->out->data + i * width,
                   (const char *)table->data + (size_t)id * width, width);
    }
    return USP_OK;
}

static usp_status slice_shape(const usp_call *call, usp_error *err)
{
    usp_status st = check_axis(call, err);
    if (st != USP_OK)
        return st;
    const range *r = call->attrs;
    int axis = axis_of(call);
    int64_t have = call->in[0]->shape[axis];
    if (r->start < 0 || r->size < USP_ANY ||
        (have != USP_ANY && (r->start > have || r->size > have - r->start)))
        return usp_fail(err, USP_EINVAL,
                        "start %" PRId64 " and size %" PRId64 " do not fit axis %d of %s", r->start,
                        r->size, axis, usp_tensor_text(call->in[0]).text);
    *call->out = *call->in[0];
    call->out->shape[axis] = r->size != USP_ANY || have == USP_ANY ? r->size : have - r->start;
    return USP_OK;
}

static usp_status at_shape(const usp_call *call, usp_error *err)
{
    usp_status st = slice_shape(call, err);
    if (st != USP_OK)
        return st;
    usp_tensor *out = call->out;
    out->rank--;
    for (int i = axis_of(call); i < out->rank; i++)
        out->shape[i] = out->shape[i + 1];
    return USP_OK;
}

static usp_status slice_run(usp_call *call, usp_error *err)
{
    (void)err;
    copy_part(call->in[0], axis_of(call), ((const range *)call->attrs)->start, call->out, false);
    return USP_OK;
}

static usp_status split_shape(const usp_call *call, usp_error *err)
{
    usp_status st = check_axis(call, err);
    if (st != USP_OK)
        return st;
    int axis = axis_of(call);
    int64_t have = call->in[0]->shape[axis], parts = (int64_t)call->out_count;
    if (have != USP_ANY && have % parts)
        return usp_fail(err, USP_EINVAL, "axis %d of %s is not %" PRId64 " equal parts", axis,
                        usp_tensor_text(call->in[0]).text, parts);
    for (size_t i = 0; i < call->out_count; i++) {
        call->out[i] = *call->in[0];
        call->out[i].shape[axis] = have == USP_ANY ? USP_ANY : have / parts;
    }
    return USP_OK;
}

static usp_status split_run(usp_call *call, usp_error *err)
{
    (void)err;
    int axis = axis_of(call);
    for (size_t i = 0; i < call->out_count; i++)
        copy_part(call->in[0], axis, (int64_t)i * call->out[i].shape[axis], &call->out[i], false);
    return USP_OK;
}

static usp_status concat_shape(const usp_call *call, usp_error *err)
{
    usp_status st = check_axis(call, err);
    if (st != USP_OK)
        return st;
    int axis = axis_of(call);
    usp_tensor *out = call->out;
    int64_t total = 0;
    *out = *call->in[0];
    for (size_t i = 0; i < call->in_count; i++) {
        const usp_tensor *part = call->in[i];
        out->shape[axis] = USP_ANY;
        if (!usp_types_fit(out, part)) {
            out->shape[axis] = call->in[0]->shape[axis];
            return usp_mismatch("parts differ", out, part, err);
        }
        for (int a = 0; a < out->rank; a++)
            if (out->shape[a] == USP_ANY)
                out->shape[a] = part->shape[a];
        if (total == USP_ANY || part->shape[axis] == USP_ANY)
            total = USP_ANY;
        else if (__builtin_add_overflow(total, part->shape[axis], &total))
            return usp_fail(err, USP_EINVAL, "the result is too large");
    }
    out->shape[axis] = total;
    return USP_OK;
}

static usp_status concat_run(usp_call *call, usp_error *err)
{
    (void)err;
    int axis = axis_of(call);
    int64_t start = 0;
    for (size_t i = 0; i < call->in_count; i++) {
        copy_part(call->out, axis, start, call->in[i], true);
        start += call->in[i]->shape[axis];
    }
    return USP_OK;
}

/* The product of the known sizes of a checked type, and the number of unknown ones. */
static int64_t known_count(const usp_tensor *type, int *unknown)
{
    int64_t count = 1;
    *unknown = 0;
    for (int i = 0; i < type->rank; i++) {
        if (type->shape[i] == USP_ANY)
            ++*unknown;
        else
            count *= type->shape[i];
    }
    return count;
}

usp_status usp_reshape_type(const usp_tensor *x, usp_tensor *out, usp_error *err)
{
    size_t bytes = 0;
    usp_status st = usp_type_bytes(out, 1, &bytes, err);
    if (st != USP_OK)
        return st;

    int open_in, open_out;
    int64_t have = known_count(x, &open_in), want = known_count(out, &open_out);
    if (open_out > 1 || (open_out && !want))
        return usp_fail(err, USP_EINVAL, "the unknown size of %s cannot be worked out",
                        usp_tensor_text(out).text);
    if (open_in && have && (open_out || want % have == 0))
        return USP_OK; /* only the run can tell */
    if ((open_in && have) || (open_out ? have % want != 0 : have != want))
        return usp_mismatch("element counts differ", x, out, err);
    for (int i = 0; open_out && i < out->rank; i++)
        if (out->shape[i] == USP_ANY)
            out->shape[i] = have / want;
    return USP_OK;
}

static usp_status reshape_shape(const usp_call *call, usp_error *err)
{
    const usp_shape *shape = call->attrs;
    *call->out = (usp_tensor){ .dtype = call->in[0]->dtype, .rank = shape->rank };
    memcpy(call->out->shape, shape->sizes, sizeof shape->sizes);
    return usp_reshape_type(call->in[0], call->out, err);
}

/* The reverse of a slice or an `at`: zeros, with the input in its place. The axis is not negative.
 */
static usp_status unslice_shape(const usp_call *call, usp_error *err)
{
    usp_take_like(call, 1);
    const usp_tensor *whole = call->out;
    usp_tensor part;
    usp_call forward = { .attrs = call->attrs, .in = &whole, .out = &part };
    usp_status st = (call->in[0]->rank < whole->rank ? at_shape : slice_shape)(&forward, err);
    if (st == USP_OK && !usp_types_fit(call->in[0], &part))
        return usp_mismatch("the gradient and its value differ", call->in[0], &part, err);
    return st;
}

static usp_status unslice_run(usp_call *call, usp_error *err)
{
    (void)err;
    const range *r = call->attrs;
    memset(call->out->data, 0, usp_tensor_bytes(call->out));
    copy_part(call->out, r->axis, r->start, call->in[0], true);
    return USP_OK;
}

/* Cuts input 0 into parts like the other inputs. */
static usp_status unconcat_shape(const usp_call *call, usp_error *err)
{
    usp_tensor whole;
    usp_call forward = {
        .attrs = call->attrs, .in = call->in + 1, .in_count = call->out_count, .out = &whole
    };
    usp_status st = concat_shape(&forward, err);
    if (st == USP_OK && !usp_types_fit(call->in[0], &whole))
        return usp_mismatch("the gradient and its value differ", call->in[0], &whole, err);
    for (size_t i = 0; i < call->out_count; i++)
        call->out[i] = *call->in[i + 1];
    return st;
}

static usp_status unconcat_run(usp_call *call, usp_error *err)
{
    (void)err;
    int axis = axis_of(call);
    int64_t start = 0;
    for (size_t i = 0; i < call->out_count; i++) {
        copy_part(call->in[0], axis, start, &call->out[i], false);
        start += call->out[i].shape[axis];
    }
    return USP_OK;
}

static usp_status unreshape_shape(const usp_call *call, usp_error *err)
{
    usp_take_like(call, 1);
    if (usp_sizes_known(call->in[0]) && usp_sizes_known(call->out) &&
        usp_tensor_count(call->in[0]) != usp_tensor_count(call->out))
        return usp_mismatch("element counts differ", call->in[0], call->out, err);
    return USP_OK;
}

static usp_value *along_axis(int row, usp_list inputs, range r, size_t outputs)
{
    return usp_node_add(&(usp_node_spec){ .op = &usp_array_ops[row],
                                          .inputs = inputs,
                                          .output_count = outputs,
                                          .attrs = &r,
                                          .attrs_size = sizeof r });
}

static range range_of(const usp_node *node)
{
    range r = *(const range *)node->attrs;
    r.axis += r.axis < 0 ? node->inputs[0]->type.rank : 0;
    return r;
}

static usp_value **new_list(const usp_node *node, size_t count)
{
    usp_value **list = calloc(count + 1, sizeof(usp_value *));
    if (!list)
        usp_graph_no_memory(node->graph, node->op->name);
    return list;
}

static void gather_grad(const usp_grad_call *call)
{
    call->dx[0] = usp_sparse(call->node->inputs[0], call->node->inputs[1], call->dy[0]);
}

static void slice_grad(const usp_grad_call *call)
{
    range r = range_of(call->node);
    usp_node_spec spec = { .op = &usp_array_ops[UNSLICE],
                           .inputs = USP_LIST(call->dy[0]),
                           .attrs = &r,
                           .attrs_size = sizeof r };
    call->dx[0] = usp_node_like(spec, call->node->inputs[0]);
}

usp_value *usp_join_gradients(const usp_grad_call *call, usp_value *(*join)(usp_list, int),
                              int axis)
{
    const usp_node *node = call->node;
    usp_value **parts = new_list(node, node->output_count), *zeros = NULL;
    if (!parts)
        return NULL;
    for (size_t i = 0; i < node->output_count; i++) {
        if (!call->dy[i] && !zeros)
            zeros = usp_zeros_like(usp_output(node, i));
        parts[i] = call->dy[i] ? call->dy[i] : zeros;
    }
    usp_value *whole = join((usp_list){ parts, node->output_count }, axis);
    free(parts);
    return whole;
}

static void split_grad(const usp_grad_call *call)
{
    call->dx[0] = usp_join_gradients(call, usp_concat, range_of(call->node).axis);
}

static void concat_grad(const usp_grad_call *call)
{
    const usp_node *node = call->node;
    range r = range_of(node);
    if (node->outputs[0].type.shape[r.axis] != USP_ANY) { /* the parts need not be kept */
        for (size_t i = 0; i < node->input_count; i++, r.start += r.size) {
            r.size = node->inputs[i]->type.shape[r.axis];
            if (call->wanted[i])
                call->dx[i] = along_axis(SLICE, USP_LIST(call->dy[0]), r, 1);
        }
        return;
    }
    usp_value **inputs = new_list(node, node->input_count + 1);
    if (!inputs)
        return;
    inputs[0] = call->dy[0];
    memcpy(inputs + 1, node->inputs, node->input_count * sizeof(usp_value *));
    usp_value *first =
        along_axis(UNCONCAT, (usp_list){ inputs, node->input_count + 1 }, r, node->input_count);
    for (size_t i = 0; first && i < node->input_count; i++)
        call->dx[i] = first + i;
    free(inputs);
}

usp_value *usp_reshape_like(usp_value *gradient, usp_value *like)
{
    usp_node_spec spec = { .op = &usp_array_ops[UNRESHAPE], .inputs = USP_LIST(gradient) };
    return usp_node_like(spec, like);
}

static void reshape_grad(const usp_grad_call *call)
{
    call->dx[0] = usp_reshape_like(call->dy[0], call->node->inputs[0]);
}

const usp_op usp_array_ops[] = {
    [GATHER] = { .name = "gather",
                 .flags = USP_OP_PURE,
                 .shape = usp_gather_shape,
                 .run = gather_run,
                 .grad = gather_grad },
    [SLICE] = { .name = "slice",
                .flags = USP_OP_PURE,
                .shape = slice_shape,
                .run = slice_run,
                .grad = slice_grad },
    [AT] = { .name = "at",
             .flags = USP_OP_PURE,
             .shape = at_shape,
             .run = slice_run,
             .grad = slice_grad },
    [SPLIT] = { .name = "split",
                .flags = USP_OP_PURE | USP_OP_SPLITS,
                .shape = split_shape,
                .run = split_run,
                .grad = split_grad },
    [CONCAT] = { .name = "concat",
                 .flags = USP_OP_PURE | USP_OP_JOINS,
                 .shape = concat_shape,
                 .run = concat_run,
                 .grad = concat_grad },
    [RESHAPE] = { .name = "reshape",
                  .flags = USP_OP_PURE | USP_OP_VIEW,
                  .shape = reshape_shape,
                  .grad = reshape_grad },
    [UNSLICE] = { .name = "unslice",
                  .flags = USP_OP_PURE | USP_OP_BACKWARD,
                  .shape = unslice_shape,
                  .run = unslice_run },
    [UNCONCAT] = { .name = "unconcat",
                   .flags = USP_OP_PURE | USP_OP_BACKWARD,
                   .shape = unconcat_shape,
                   .run = unconcat_run },
    [UNRESHAPE] = { .name = "unreshape",
                    .flags = USP_OP_PURE | USP_OP_VIEW | USP_OP_BACKWARD,
                    .shape = unreshape_shape },
    { 0 },
};

usp_value *usp_gather(usp_value *table, usp_value *ids)
{
    return usp_apply(&usp_array_ops[GATHER], USP_LIST(table, ids));
}

usp_value *usp_slice(usp_value *x, int axis, int64_t start, int64_t size)
{
    return along_axis(SLICE, USP_LIST(x), (range){ axis, .start = start, .size = size }, 1);
}

usp_value *usp_at(usp_value *x, int axis, int64_t index)
{
    return along_axis(AT, USP_LIST(x), (range){ axis, .start = index, .size = 1 }, 1);
}

void usp_add_parts(const usp_node_spec *spec, usp_value **parts)
{
    usp_value *x = spec->inputs.items[0], *first = NULL;
    size_t count = spec->output_count;
    if (count >= 1 && count <= MOST_PARTS)
        first = usp_node_add(spec);
    else if (x)
        usp_graph_refuse(x->node->graph, spec->op->name, "takes 1 to %d parts, not %zu", MOST_PARTS,
                         count);
    for (size_t i = 0; i < count; i++)
        parts[i] = first ? first + i : NULL;
}

void usp_split(usp_value *x, int axis, size_t count, usp_value **parts)
{
    range r = { .axis = axis };
    usp_add_parts(&(usp_node_spec){ .op = &usp_array_ops[SPLIT],
                                    .inputs = USP_LIST(x),
                                    .output_count = count,
                                    .attrs = &r,
                                    .attrs_size = sizeof r },
                  parts);
}

usp_value *usp_concat(usp_list parts, int axis)
{
    return along_axis(CONCAT, parts, (range){ .axis = axis }, 1);
}

usp_value *usp_reshape(usp_value *x, usp_shape shape)
{
    return usp_node_add(&(usp_node_spec){ .op = &usp_array_ops[RESHAPE],
                                          .inputs = USP_LIST(x),
                                          .attrs = &shape,
                                          .attrs_size = sizeof shape });
}
