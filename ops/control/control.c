/* while_loop and cond. Their outputs are the run's own memory, since a body's buffers are used
 * again.
 */
#include "ops/control/control.h"

#include <stdlib.h>

static size_t aligned(size_t bytes)
{
    return (bytes + USP_TENSOR_ALIGN - 1) / USP_TENSOR_ALIGN * USP_TENSOR_ALIGN;
}

static bool is_numbers(const usp_tensor *tensor)
{
    return tensor->dtype && tensor->dtype != USP_STRING;
}

/* What is not a tensor, such as an array or an inner tape, lasts as long as the run by itself. */
static usp_status record(usp_call *call, size_t region, usp_error *err)
{
    const usp_frame *body = call->bodies[region];
    size_t count, first = usp_result_count(call->node->regions[region]);
    if (!usp_body_saves(body, &count))
        return USP_OK;
    size_t head = aligned(sizeof(usp_tape_record) + count * sizeof(usp_tensor)), bytes = head;
    for (size_t i = first; i < first + count; i++)
        if (is_numbers(usp_body_result(body, i)))
            bytes += aligned(usp_tensor_bytes(usp_body_result(body, i)));
    void *memory;
    usp_status st = usp_call_alloc(call, bytes, &memory, err);
    if (st != USP_OK)
        return st;

    usp_tensor *tape = &call->out[call->out_count - 1];
    const usp_tape_record *previous = tape->data;
    usp_tape_record *last = tape->data = memory;
    *last = (usp_tape_record){ previous, region, previous ? previous->number + 1 : 0 };
    char *data = (char *)memory + head;
    for (size_t i = 0; st == USP_OK && i < count; i++) {
        const usp_tensor *value = usp_body_result(body, first + i);
        last->saved[i] = *value;
        if (value->dtype == USP_STRING)
            st = usp_call_copy(call, value, &last->saved[i], err);
        if (is_numbers(value) && usp_tensor_count(value)) {
            last->saved[i].data = memcpy(data, value->data, usp_tensor_bytes(value));
            data += aligned(usp_tensor_bytes(value));
        }
    }
    return st;
}

usp_status usp_carry_in(usp_call *call, size_t first_input, size_t count, usp_error *err)
{
    usp_status st = USP_OK;
    call->out[call->out_count - 1].data = NULL;
    for (size_t i = 0; st == USP_OK && i < count; i++)
        st = usp_call_copy(call, call->in[first_input + i], &call->out[i], err);
    return st;
}

static usp_status changed(size_t index, const usp_tensor *type, const usp_tensor *result,
                          usp_error *err)
{
    return usp_fail(err, USP_EINVAL, "variable %zu is %s, but the body makes it %s", index,
                    usp_tensor_text(type).text, usp_tensor_text(result).text);
}

/* A result may be any of the arguments, so none is freed until all are copied. */
usp_status usp_carry_on(usp_call *call, usp_frame *body, size_t count, usp_error *err)
{
    for (size_t i = 0; i < count; i++) {
        const usp_tensor *result = usp_body_result(body, i), *type = &call->node->outputs[i].type;
        if (!usp_types_fit(result, type))
            return changed(i, type, result, err);
        if (result->data == call->out[i].data && usp_tensor_alike(result, &call->out[i]))
            continue;
        usp_status st = usp_call_copy(call, result, &call->out[i], err);
        if (st != USP_OK)
            return st;
    }
    const usp_tensor *before = usp_body_arguments(body);
    for (size_t i = 0; i < count; i++)
        if (before[i].data != call->out[i].data)
            usp_call_free(call, before[i].data);
    return USP_OK;
}

static void let_go(usp_call *call, bool run_succeeded)
{
    (void)run_succeeded;
    for (size_t i = 0; i + 1 < call->out_count; i++)
        usp_call_free(call, call->out[i].data);
}

static usp_status check_predicate(const usp_tensor *type, usp_error *err)
{
    return type->dtype == USP_BOOL && !type->rank
               ? USP_OK
               : usp_wrong_type("a bool scalar as its condition", type, err);
}

static const usp_tensor *result_type(const usp_call *call, size_t region, size_t index)
{
    return &usp_list_of(&call->node->regions[region]->results).items[index]->type;
}

static usp_status while_shape(const usp_call *call, usp_error *err)
{
    if (call->run)
        return USP_OK;
    for (size_t i = 0; i + 1 < call->out_count; i++) {
        const usp_tensor *type = call->in[i], *result = result_type(call, USP_LOOP_BODY, i);
        if (!usp_types_fit(type, result))
            return changed(i, type, result, err);
        call->out[i] = *type;
    }
    return check_predicate(result_type(call, USP_LOOP_CONDITION, 0), err);
}

/* USP_END once the condition fails. */
static usp_status iterate(usp_call *call, usp_error *err)
{
    usp_frame *condition = call->bodies[USP_LOOP_CONDITION], *body = call->bodies[USP_LOOP_BODY];
    size_t count = call->out_count - 1;
    memcpy(usp_body_arguments(condition), call->out, count * sizeof *call->out);
    usp_status st = usp_body_run(condition, err);
    if (st != USP_OK)
        return st;
    bool goes_on = *(const uint8_t *)usp_body_result(condition, 0)->data;
    usp_body_release(condition, true);
    if (!goes_on)
        return USP_END;

    memcpy(usp_body_arguments(body), call->out, count * sizeof *call->out);
    st = usp_call_may_go_on(call, err);
    if (st != USP_OK || (st = usp_body_run(body, err)) != USP_OK)
        return st;
    st = record(call, USP_LOOP_BODY, err);
    if (st == USP_OK)
        st = usp_carry_on(call, body, count, err);
    usp_body_release(body, st == USP_OK);
    return st;
}

static usp_status while_run(usp_call *call, usp_error *err)
{
    usp_status st = usp_carry_in(call, 0, call->out_count - 1, err);
    if (st != USP_OK)
        return st;
    usp_bodies_enter(call);
    size_t done = 0;
    while ((st = iterate(call, err)) == USP_OK)
        done++;
    usp_bodies_leave(call);
    return st == USP_END ? USP_OK
                         : usp_fail(err, st, "iteration %zu: %s", done, err ? err->message : "");
}

static usp_status cond_shape(const usp_call *call, usp_error *err)
{
    if (call->run)
        return USP_OK;
    for (size_t i = 0; i + 1 < call->out_count; i++) {
        const usp_tensor *a = result_type(call, 0, i), *b = result_type(call, 1, i);
        if (a->dtype != b->dtype || a->rank != b->rank)
            return usp_mismatch("the branches yield different dtypes or ranks", a, b, err);
        call->out[i] = *a;
        for (int axis = 0; axis < a->rank; axis++)
            if (a->shape[axis] != b->shape[axis])
                call->out[i].shape[axis] = USP_ANY;
    }
    return check_predicate(call->in[0], err);
}

static usp_status cond_run(usp_call *call, usp_error *err)
{
    size_t branch = !*(const uint8_t *)call->in[0]->data;
    usp_frame *body = call->bodies[branch];
    call->out[call->out_count - 1].data = NULL;
    usp_bodies_enter(call);
    usp_status st = usp_body_run(body, err);
    usp_bodies_leave(call);
    if (st != USP_OK)
        return st;
    st = record(call, branch, err);
    for (size_t i = 0; st == USP_OK && i + 1 < call->out_count; i++)
        st = usp_call_copy(call, usp_body_result(body, i), &call->out[i], err);
    usp_body_release(body, st == USP_OK);
    return st;
}

static usp_status with_shape_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *wanted = call->attrs;
    if (!usp_types_fit(call->in[0], wanted))
        return usp_wrong_type(usp_tensor_text(wanted).text, call->in[0], err);
    *call->out = call->run ? *call->in[0] : *wanted;
    return USP_OK;
}

static usp_value *with_type(usp_value *x, usp_tensor type)
{
    return usp_node_add(&(usp_node_spec){ .op = &usp_control_ops[USP_ROW_WITH_SHAPE],
                                          .inputs = USP_LIST(x),
                                          .attrs = &type,
                                          .attrs_size = sizeof type });
}

usp_value *usp_as_type_of(usp_value *x, const usp_value *like)
{
    return usp_tensor_alike(&x->type, &like->type) ? x : with_type(x, like->type);
}

static void with_shape_grad(const usp_grad_call *call)
{
    call->dx[0] = usp_as_type_of(call->dy[0], call->node->inputs[0]);
}

#define RUNS_REGIONS .release = let_go, .flags = USP_OP_BORROWS

const usp_op usp_control_ops[] = {
    [USP_ROW_WHILE] = { .name = "while_loop",
                        RUNS_REGIONS | USP_OP_REPEATS,
                        .shape = while_shape,
                        .run = while_run,
                        .grad = usp_control_grad },
    [USP_ROW_COND] = { .name = "cond",
                       RUNS_REGIONS,
                       .shape = cond_shape,
                       .run = cond_run,
                       .grad = usp_control_grad },
    [USP_ROW_UNWIND] = { .name = "unwind",
                         RUNS_REGIONS | USP_OP_REPEATS | USP_OP_BACKWARD,
                         .shape = usp_unwind_shape,
                         .run = usp_unwind_run },
    [USP_ROW_WITH_SHAPE] = { .name = "with_shape",
                             .flags = USP_OP_PURE | USP_OP_VIEW,
                             .shape = with_shape_shape,
                             .grad = with_shape_grad },
    { 0 },
};

usp_value *usp_with_shape(usp_value *x, usp_shape shape)
{
    if (!x)
        return NULL;
    if (shape.rank != x->type.rank)
        return usp_graph_refuse(x->node->graph, "with_shape", "%s cannot have %d axes",
                                usp_tensor_text(&x->type).text, shape.rank);
    usp_tensor type = { .dtype = x->type.dtype, .rank = shape.rank };
    memcpy(type.shape, shape.sizes, (size_t)shape.rank * sizeof *type.shape);
    return with_type(x, type);
}

/* A region that takes values like `like`, and yields `count`. */
static usp_region *build_region(usp_graph *graph, const char *what, usp_body *body, void *context,
                                usp_list like, size_t count)
{
    usp_value **values = calloc(like.count + count + 1, sizeof(usp_value *));
    usp_region *region = values && body ? usp_region_open(graph, what, NULL) : NULL;
    if (!values)
        usp_graph_no_memory(graph, what);
    if (!body)
        usp_graph_refuse(graph, what, "a function is NULL");
    bool ok = region != NULL;
    for (size_t i = 0; ok && i < like.count; i++)
        ok = (values[i] = usp_region_declare(region, &like.items[i]->type)) != NULL;
    if (ok)
        body(context, (usp_list){ values, like.count }, values + like.count);
    if (region)
        ok = usp_region_close(region, what, (usp_list){ values + like.count, count }) && ok;
    free(values);
    return ok ? region : NULL;
}

usp_graph *usp_graph_of_tensors(const char *what, usp_list values)
{
    usp_graph *graph = NULL;
    for (size_t i = 0; values.items && !graph && i < values.count; i++)
        graph = values.items[i] ? values.items[i]->node->graph : NULL;
    for (size_t i = 0; graph && i < values.count; i++) {
        if (!values.items[i] || !usp_is_tensor(values.items[i])) {
            usp_graph_refuse(graph, what, "input %zu is NULL, or is not a tensor", i);
            return NULL;
        }
    }
    return graph;
}

static void add_node(int row, usp_list inputs, usp_region *first, usp_region *second, size_t count,
                     usp_value **out)
{
    usp_value *outputs = first && second
                             ? usp_region_node((usp_node_spec){ .op = &usp_control_ops[row],
                                                                .inputs = inputs,
                                                                .regions = { first, second },
                                                                .output_count = count })
                             : NULL;
    for (size_t i = 0; i < count; i++)
        out[i] = outputs ? outputs + i : NULL;
}

void usp_while_loop(usp_body *condition, usp_body *body, void *context, usp_list initial,
                    usp_value **out)
{
    const char *what = usp_control_ops[USP_ROW_WHILE].name;
    usp_graph *graph = usp_graph_of_tensors(what, initial);
    usp_region *test = graph ? build_region(graph, what, condition, context, initial, 1) : NULL;
    usp_region *step =
        test ? build_region(graph, what, body, context, initial, initial.count) : NULL;
    add_node(USP_ROW_WHILE, initial, step, test, initial.count, out);
}

void usp_cond(usp_value *predicate, usp_body *if_true, usp_body *if_false, void *context,
              size_t count, usp_value **out)
{
    const char *what = usp_control_ops[USP_ROW_COND].name;
    const usp_list none = { 0 };
    usp_graph *graph = usp_graph_of_tensors(what, USP_LIST(predicate));
    if (graph && !count)
        usp_graph_refuse(graph, what, "the branches must yield at least one tensor");
    usp_region *yes =
        graph && count ? build_region(graph, what, if_true, context, none, count) : NULL;
    usp_region *no = yes ? build_region(graph, what, if_false, context, none, count) : NULL;
    add_node(USP_ROW_COND, USP_LIST(predicate), yes, no, count, out);
}
