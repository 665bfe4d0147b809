/* The ops of a TensorArray. Each puts a tensor in slots or takes one from them, and the gradient of
 * the one is the other, on the array's gradient. The gradient of a flow is again only a token,
 * whose sums order the puts before the takes. */
#include "ops/control/slots.h"

#include "src/graph/pool.h"

enum {
    WRITE,
    SCATTER,
    UNSTACK,
    SPLIT,
    READ,
    GATHER,
    STACK,
    CONCAT,
    NEW,
    SIZE,
    CLOSE,
    ADD,
    COLLECT
};

/* The inputs of all but NEW. A put's value, or the shape that COLLECT is to have, comes third, and
 * is followed by `where` if the layout has one. COLLECT ends with the token that it waits for. */
enum { HANDLE, FLOW, OPERAND };

typedef struct access {
    usp_array_layout layout;
    size_t gradient_number;
} access;

typedef struct kind {
    usp_tensor element;
    unsigned flags;
} kind;

static const usp_tensor flow_type = { .dtype = USP_FLOAT32 };

static usp_status check_indices(const usp_tensor *type, int rank, usp_error *err)
{
    if ((type->dtype == USP_INT32 || type->dtype == USP_INT64) && type->rank == rank)
        return USP_OK;
    return usp_wrong_type(rank ? "an int32 or int64 vector" : "an int32 or int64 scalar", type,
                          err);
}

static usp_status new_shape(const usp_call *call, usp_error *err)
{
    call->out[1] = flow_type;
    return check_indices(call->in[0], 0, err);
}

static usp_status new_run(usp_call *call, usp_error *err)
{
    const kind *k = call->attrs;
    usp_array *array = NULL;
    usp_status st =
        usp_array_new(call, &k->element, k->flags, usp_id_at(call->in[0], 0), &array, err);
    call->held = NULL;
    call->out[0].data = array;
    *(float *)call->out[1].data = 0;
    return st;
}

/* So no tape has saved the handle, and the array ends with the iteration that made it. */
static void new_unneeded(usp_call *call)
{
    call->held = call->out[0].data;
}

static void new_release(usp_call *call, bool run_succeeded)
{
    (void)run_succeeded;
    usp_array_free(call, call->held);
}

static usp_status size_run(usp_call *call, usp_error *err)
{
    return usp_array_size(call->in[HANDLE]->data, call->out->data, err);
}

static usp_status close_run(usp_call *call, usp_error *err)
{
    return usp_array_close(call, call->in[HANDLE]->data, err);
}

static bool is_row(const usp_node *node, int first, int last)
{
    return node->op >= &usp_tensor_array_ops[first] && node->op <= &usp_tensor_array_ops[last];
}

/* The index of `where` among the inputs, or 0. */
static size_t where_of(const usp_node *node)
{
    const access *a = node->attrs;
    bool takes = is_row(node, READ, CONCAT);
    if (a->layout == USP_FIRST_SLOTS || (takes && a->layout == USP_RUNS_OF_ROWS))
        return 0;
    return OPERAND + !takes;
}

static usp_status check_where(const usp_call *call, usp_error *err)
{
    const access *a = call->attrs;
    size_t where = where_of(call->node);
    return where ? check_indices(call->in[where], a->layout != USP_ONE_SLOT, err) : USP_OK;
}

static const usp_tensor *where_in(const usp_call *call)
{
    return where_of(call->node) ? call->in[where_of(call->node)] : NULL;
}

static usp_status array_in(const usp_call *call, usp_array **out, usp_error *err)
{
    const access *a = call->attrs;
    *out = call->in[HANDLE]->data;
    return a->gradient_number ? usp_array_gradient(call, *out, a->gradient_number, out, err)
                              : USP_OK;
}

/* The second output is the value's shape, which is all that the gradient needs of it. */
static usp_status put_shape(const usp_call *call, usp_error *err)
{
    call->out[0] = flow_type;
    call->out[1] =
        (usp_tensor){ .dtype = USP_INT64, .rank = 1, .shape = { call->in[OPERAND]->rank } };
    return check_where(call, err);
}

static usp_status put_run(usp_call *call, usp_error *err)
{
    const access *a = call->attrs;
    const usp_tensor *value = call->in[OPERAND];
    usp_array *array;
    *(float *)call->out[0].data = 0;
    memcpy(call->out[1].data, value->shape, (size_t)value->rank * sizeof *value->shape);
    usp_status st = array_in(call, &array, err);
    return st == USP_OK ? usp_array_put(call, array, a->layout, where_in(call), value, err) : st;
}

/* The first output's type is the builder's. A second is the lengths of a concat. */
static usp_status take_shape(const usp_call *call, usp_error *err)
{
    if (call->out_count > 1)
        call->out[1] = (usp_tensor){ .dtype = USP_INT64, .rank = 1, .shape = { USP_ANY } };
    return check_where(call, err);
}

static usp_status take_run(usp_call *call, usp_error *err)
{
    const access *a = call->attrs;
    const usp_tensor *type = &call->node->outputs->type;
    usp_array *array;
    *call->out = *type;
    if (a->gradient_number)
        memcpy(call->out->shape, call->in[OPERAND]->data, (size_t)type->rank * sizeof *type->shape);
    usp_status st = array_in(call, &array, err);
    if (st == USP_OK)
        st = usp_array_take(call, array, a->layout, where_in(call), call->out, call->out + 1, err);
    if (st == USP_OK && !usp_types_fit(call->out, type))
        return usp_mismatch("the result is not of its static type", call->out, type, err);
    return st;
}

static void take_release(usp_call *call, bool run_succeeded)
{
    (void)run_succeeded;
    for (size_t i = 0; i < call->out_count; i++)
        usp_call_free(call, call->out[i].data);
}

static usp_value *add_access(int row, access a, usp_list inputs, size_t outputs, usp_tensor type)
{
    return usp_node_add(&(usp_node_spec){ .op = &usp_tensor_array_ops[row],
                                          .inputs = inputs,
                                          .output_count = outputs,
                                          .type = type,
                                          .attrs = &a,
                                          .attrs_size = sizeof a });
}

static access gradient_of(const usp_node *node)
{
    return (access){ ((const access *)node->attrs)->layout, node->graph->gradient_number };
}

static void put_grad(const usp_grad_call *call)
{
    const usp_node *node = call->node;
    usp_value *inputs[5] = { node->inputs[HANDLE], usp_output(node, 0), usp_output(node, 1) };
    size_t count = OPERAND + 1;
    if (where_of(node))
        inputs[count++] = node->inputs[where_of(node)];
    inputs[count++] = call->dx[FLOW] = call->dy[0];
    if (call->wanted[OPERAND])
        call->dx[OPERAND] = add_access(COLLECT, gradient_of(node), (usp_list){ inputs, count }, 1,
                                       node->inputs[OPERAND]->type);
}

static void take_grad(const usp_grad_call *call)
{
    const usp_node *node = call->node;
    usp_value *inputs[4] = { node->inputs[HANDLE], node->inputs[FLOW], call->dy[0] };
    size_t count = OPERAND + 1;
    if (where_of(node) || node->output_count > 1)
        inputs[count++] = where_of(node) ? node->inputs[where_of(node)] : usp_output(node, 1);
    call->dx[FLOW] = add_access(ADD, gradient_of(node), (usp_list){ inputs, count }, 2, flow_type);
}

#define PUTS .handle_count = 1, .shape = put_shape, .run = put_run
#define TAKES .handle_count = 1, .shape = take_shape, .run = take_run, .release = take_release
#define PUT(method)                                            \
    {                                                          \
        .name = "tensor_array_" method, PUTS, .grad = put_grad \
    }
#define TAKE(method)                                                                      \
    {                                                                                     \
        .name = "tensor_array_" method, TAKES, .flags = USP_OP_BORROWS, .grad = take_grad \
    }

const usp_op usp_tensor_array_ops[] = {
    [WRITE] = PUT("write"),
    [SCATTER] = PUT("scatter"),
    [UNSTACK] = PUT("unstack"),
    [SPLIT] = PUT("split"),
    [READ] = TAKE("read"),
    [GATHER] = TAKE("gather"),
    [STACK] = TAKE("stack"),
    [CONCAT] = TAKE("concat"),
    [NEW] = { .name = "tensor_array",
              .flags = USP_OP_NO_GRAD | USP_OP_MUTABLE,
              .shape = new_shape,
              .run = new_run,
              .unneeded = new_unneeded,
              .release = new_release },
    [SIZE] = { .name = "tensor_array_size",
               .flags = USP_OP_HANDLE | USP_OP_NO_GRAD,
               .run = size_run },
    [CLOSE] = { .name = "tensor_array_close",
                .flags = USP_OP_HANDLE | USP_OP_NO_GRAD,
                .run = close_run },
    [ADD] = { .name = "tensor_array_add_gradient", PUTS, .flags = USP_OP_BACKWARD },
    [COLLECT] = { .name = "tensor_array_gradient",
                  TAKES,
                  .flags = USP_OP_BORROWS | USP_OP_BACKWARD },
    { 0 },
};

usp_tensor_array usp_tensor_array_new(usp_value *size, usp_dtype dtype, usp_shape element_shape,
                                      unsigned flags)
{
    const usp_op *op = &usp_tensor_array_ops[NEW];
    kind k = { { .dtype = dtype, .rank = element_shape.rank }, flags };
    usp_error err;
    size_t bytes;
    memcpy(k.element.shape, element_shape.sizes, sizeof k.element.shape);
    usp_status st = flags & ~(unsigned)(USP_DYNAMIC_SIZE | USP_ARRAY_DEFAULTS)
                        ? usp_fail(&err, USP_EINVAL, "%u is not a set of its flags", flags)
                        : usp_type_bytes(&k.element, 1, &bytes, &err);
    usp_value *handle = st != USP_OK
                            ? usp_graph_fail(size ? size->node->graph : NULL, op->name, &err)
                            : usp_node_add(&(usp_node_spec){ .op = op,
                                                             .inputs = USP_LIST(size),
                                                             .output_count = 2,
                                                             .attrs = &k,
                                                             .attrs_size = sizeof k });
    return (usp_tensor_array){ handle, handle ? handle + 1 : NULL, element_shape };
}

/* The type of an element, with no dtype if the array is not one. */
static usp_tensor element_type(const usp_tensor_array *array, int row)
{
    const usp_value *handle = array->handle, *any = handle ? handle : array->flow;
    const kind *k =
        handle && is_row(handle->node, NEW, NEW) && !handle->index ? handle->node->attrs : NULL;
    usp_tensor type = { .rank = array->element_shape.rank };
    memcpy(type.shape, array->element_shape.sizes, sizeof type.shape);
    if (k && array->flow && usp_tensor_alike(&array->flow->type, &flow_type) &&
        type.rank == k->element.rank)
        type.dtype = k->element.dtype;
    else if (any)
        usp_graph_refuse(any->node->graph, usp_tensor_array_ops[row].name,
                         "needs the handle, flow and element shape of an array");
    return type;
}

/* What the array knows of its elements once it has `value`; false if that cannot be. */
static bool learn_shape(usp_tensor_array *array, int row, const usp_tensor *type,
                        const usp_value *value)
{
    const kind *k = array->handle->node->attrs;
    int lead = row == SCATTER || row == UNSTACK;
    bool fits = value->type.dtype == type->dtype && value->type.rank == type->rank + lead &&
                (row != SPLIT || type->rank);
    for (int i = row == SPLIT; fits && i < type->rank; i++) {
        int64_t size = value->type.shape[lead + i];
        fits = usp_sizes_fit(size, type->shape[i]);
        if (k->flags & USP_INFER_SHAPE && size != USP_ANY)
            array->element_shape.sizes[i] = size;
    }
    if (!fits)
        usp_graph_refuse(value->node->graph, usp_tensor_array_ops[row].name,
                         "%s does not fit an array of %s", usp_tensor_text(&value->type).text,
                         usp_tensor_text(type).text);
    return fits;
}

static usp_tensor_array put(int row, usp_tensor_array array, usp_value *value, usp_value *where)
{
    const usp_tensor type = element_type(&array, row);
    usp_value *inputs[] = { array.handle, array.flow, value, where };
    bool fits = type.dtype && (!value || learn_shape(&array, row, &type, value));
    array.flow = fits ? add_access(row, (access){ .layout = (usp_array_layout)(row - WRITE) },
                                   (usp_list){ inputs, row == UNSTACK ? 3 : 4 }, 2, flow_type)
                      : NULL;
    return array;
}

static usp_value *take(int row, usp_tensor_array array, usp_value *where)
{
    usp_tensor type = element_type(&array, row);
    usp_value *inputs[] = { array.handle, array.flow, where };
    bool stacks = row == GATHER || row == STACK;
    if (!type.dtype)
        return NULL;
    if (type.rank == (stacks ? USP_MAX_RANK : row == CONCAT ? 0 : -1))
        return usp_graph_refuse(array.handle->node->graph, usp_tensor_array_ops[row].name,
                                "cannot join elements of %s", usp_tensor_text(&type).text);
    if (stacks)
        memmove(type.shape + 1, type.shape, (size_t)type.rank++ * sizeof *type.shape);
    if (row != READ)
        type.shape[0] = row == GATHER && where && where->type.rank ? where->type.shape[0] : USP_ANY;
    return add_access(row, (access){ .layout = (usp_array_layout)(row - READ) },
                      (usp_list){ inputs, row <= GATHER ? 3 : 2 }, row == CONCAT ? 2 : 1, type);
}

usp_tensor_array usp_tensor_array_write(usp_tensor_array array, usp_value *index, usp_value *value)
{
    return put(WRITE, array, value, index);
}

usp_tensor_array usp_tensor_array_scatter(usp_tensor_array array, usp_value *indices,
                                          usp_value *value)
{
    return put(SCATTER, array, value, indices);
}

usp_tensor_array usp_tensor_array_unstack(usp_tensor_array array, usp_value *value)
{
    return put(UNSTACK, array, value, NULL);
}

usp_tensor_array usp_tensor_array_split(usp_tensor_array array, usp_value *value,
                                        usp_value *lengths)
{
    return put(SPLIT, array, value, lengths);
}

usp_value *usp_tensor_array_read(usp_tensor_array array, usp_value *index)
{
    return take(READ, array, index);
}

usp_value *usp_tensor_array_gather(usp_tensor_array array, usp_value *indices)
{
    return take(GATHER, array, indices);
}

usp_value *usp_tensor_array_stack(usp_tensor_array array)
{
    return take(STACK, array, NULL);
}

usp_value *usp_tensor_array_concat(usp_tensor_array array)
{
    return take(CONCAT, array, NULL);
}

static usp_value *ask(int row, usp_tensor_array array, usp_dtype dtype)
{
    if (!element_type(&array, row).dtype)
        return NULL;
    return usp_node_add(&(usp_node_spec){ .op = &usp_tensor_array_ops[row],
                                          .inputs = USP_LIST(array.handle, array.flow),
                                          .type.dtype = dtype });
}

usp_value *usp_tensor_array_size(usp_tensor_array array)
{
    return ask(SIZE, array, USP_INT32);
}

usp_value *usp_tensor_array_close(usp_tensor_array array)
{
    return ask(CLOSE, array, 0);
}

usp_tensor_array usp_tensor_array_identity(usp_tensor_array array, usp_list dependencies)
{
    array.flow = usp_after(dependencies, array.flow);
    return array;
}
