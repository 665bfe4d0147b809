/* Queues as ops. A run waits inside the queue's own line for all of its time, and closing the
 * session cancels the queue to wake it. What a run dequeues is on loan until the run has ended. */
#include <stdlib.h>

#include "ops/input.h"

enum { QUEUE, ENQUEUE, ENQUEUE_MANY, DEQUEUE, DEQUEUE_MANY, DEQUEUE_UP_TO, SIZE, CLOSE };

typedef struct queue_attrs {
    usp_queue *model; /* stays empty: it keeps the options, and checks requests while building */
} queue_attrs;

typedef struct dequeue_attrs {
    usp_queue_amount amount;
    int64_t count;
} dequeue_attrs;

typedef struct dequeued {
    usp_queue_loan *loan;
    usp_tensor tensors[];
} dequeued;

const usp_op *usp_queue_op(void)
{
    return &usp_queue_ops[QUEUE];
}

bool usp_is_enqueue(const usp_node *node)
{
    return node->op == &usp_queue_ops[ENQUEUE] || node->op == &usp_queue_ops[ENQUEUE_MANY];
}

static usp_queue *model_of(const usp_node *queue)
{
    return ((const queue_attrs *)queue->attrs)->model;
}

const usp_queue_options *usp_options_of_queue(const usp_node *queue)
{
    return usp_queue_get_options(model_of(queue));
}

static usp_status queue_open(const usp_node *node, void **state, usp_error *err)
{
    usp_queue_options options = *usp_options_of_queue(node);
    usp_queue *queue = NULL;
    options.name = node->name;
    usp_status st = usp_queue_new(&options, &queue, err);
    *state = queue;
    return st;
}

static void queue_cancel(void *state, const usp_error *cause)
{
    usp_queue_cancel(state, cause);
}

static void queue_close(void *state)
{
    usp_queue_free(state);
}

static void queue_free(void *attrs)
{
    usp_queue_free(((queue_attrs *)attrs)->model);
}

/* The type of a component, or of `count` of them stacked. The rank must leave room for that. */
static usp_tensor type_of(const usp_component *c, bool stacked, int64_t count)
{
    usp_tensor type = { .dtype = c->dtype };
    if (stacked)
        type.shape[type.rank++] = count;
    for (int axis = 0; axis < c->rank; axis++)
        type.shape[type.rank++] = c->shape[axis];
    return type;
}

static usp_status enqueue_shape(const usp_call *call, usp_error *err)
{
    const usp_node *queue = call->node->owner;
    const usp_queue_options *options = usp_options_of_queue(queue);
    bool many = call->node->op == &usp_queue_ops[ENQUEUE_MANY];
    if (call->in_count != options->component_count)
        return usp_fail(err, USP_EINVAL, "'%s' has %zu component(s), but got %zu", queue->name,
                        options->component_count, call->in_count);

    int64_t count = USP_ANY;
    for (size_t i = 0; i < call->in_count; i++) {
        if (many && options->components[i].rank == USP_MAX_RANK)
            return usp_fail(err, USP_EINVAL, "component %zu of '%s' has too many axes to stack", i,
                            queue->name);
        usp_tensor wanted = type_of(&options->components[i], many, count);
        if (!usp_types_fit(&wanted, call->in[i]))
            return usp_fail(err, USP_EINVAL, "component %zu of '%s' takes %s, not %s", i,
                            queue->name, usp_tensor_text(&wanted).text,
                            usp_tensor_text(call->in[i]).text);
        if (many && count == USP_ANY)
            count = call->in[i]->shape[0];
    }
    return USP_OK;
}

static usp_status enqueue_run(usp_call *call, usp_error *err)
{
    usp_tensor *tensors = calloc(call->in_count, sizeof *tensors);
    if (!tensors)
        return usp_no_memory(err);
    for (size_t i = 0; i < call->in_count; i++)
        tensors[i] = *call->in[i];

    int64_t timeout_ms = usp_deadline_left(&call->run->deadline), added = 0;
    usp_status st = USP_OK;
    if (call->node->op == &usp_queue_ops[ENQUEUE]) {
        st = usp_queue_enqueue(call->state, tensors, timeout_ms, err);
        added = st == USP_OK;
    } else if (call->run->borrowed) {
        st = usp_queue_enqueue_all(call->state, tensors, timeout_ms, &added, err);
    } else {
        st = usp_queue_enqueue_many(call->state, tensors, timeout_ms, &added, err);
    }
    free(tensors);
    call->run->enqueued += added;
    /* Another run may have the items by now, so a close that came after them is no failure. */
    return st == USP_OK ? st : usp_wait_outcome(call, st, err);
}

static usp_status dequeue_shape(const usp_call *call, usp_error *err)
{
    (void)err;
    const dequeue_attrs *attrs = call->attrs;
    const usp_component *components = usp_options_of_queue(call->node->owner)->components;
    for (size_t i = 0; i < call->out_count; i++)
        call->out[i] = type_of(&components[i], attrs->amount != USP_QUEUE_ONE,
                               attrs->amount == USP_QUEUE_MANY ? attrs->count : USP_ANY);
    return USP_OK;
}

static void dequeue_release(usp_call *call, bool run_succeeded)
{
    dequeued *d = call->held;
    usp_queue_settle(call->state, d->loan, run_succeeded);
    for (size_t i = 0; i < call->out_count; i++)
        usp_tensor_free(&d->tensors[i]);
    free(d);
}

static usp_status dequeue_run(usp_call *call, usp_error *err)
{
    const dequeue_attrs *attrs = call->attrs;
    dequeued *d = calloc(1, sizeof *d + call->out_count * sizeof *d->tensors);
    if (!d)
        return usp_no_memory(err);
    call->held = d;
    usp_status st =
        usp_queue_borrow(call->state, attrs->amount, attrs->count,
                         usp_deadline_left(&call->run->deadline), d->tensors, &d->loan, err);
    st = usp_wait_outcome(call, st, err);
    if (st != USP_OK) {
        dequeue_release(call, false);
        return st;
    }
    memcpy(call->out, d->tensors, call->out_count * sizeof *call->out);
    call->run->borrowed = true;
    return USP_OK;
}

static usp_status size_run(usp_call *call, usp_error *err)
{
    (void)err;
    *(int64_t *)call->out->data = usp_queue_size(call->state);
    return USP_OK;
}

static usp_status close_run(usp_call *call, usp_error *err)
{
    (void)err;
    if (*(const bool *)call->attrs) {
        usp_error end;
        usp_error_set(&end, USP_END, "%s: closed with too few items left", call->node->owner->name);
        usp_queue_cancel(call->state, &end);
    } else {
        usp_queue_close(call->state);
    }
    return USP_OK;
}

#define PUTS                                                                        \
    .flags = USP_OP_NO_GRAD | USP_OP_WAITS | USP_OP_STORES, .shape = enqueue_shape, \
    .run = enqueue_run
#define TAKES                                                                        \
    .flags = USP_OP_NO_GRAD | USP_OP_WAITS | USP_OP_BORROWS, .shape = dequeue_shape, \
    .run = dequeue_run, .release = dequeue_release

const usp_op usp_queue_ops[] = {
    [QUEUE] = { .name = "queue",
                .flags = USP_OP_NO_GRAD,
                .open = queue_open,
                .cancel = queue_cancel,
                .close = queue_close,
                .free_attrs = queue_free },
    [ENQUEUE] = { .name = "enqueue", PUTS },
    [ENQUEUE_MANY] = { .name = "enqueue_many", PUTS },
    [DEQUEUE] = { .name = "dequeue", TAKES },
    [DEQUEUE_MANY] = { .name = "dequeue_many", TAKES },
    [DEQUEUE_UP_TO] = { .name = "dequeue_up_to", TAKES },
    [SIZE] = { .name = "size_of_queue", .flags = USP_OP_NO_GRAD, .run = size_run },
    [CLOSE] = { .name = "close_queue", .flags = USP_OP_NO_GRAD, .run = close_run },
    { 0 },
};

usp_value *usp_graph_queue(usp_graph *graph, const usp_queue_options *options)
{
    queue_attrs attrs;
    usp_error err;
    if (usp_queue_new(options, &attrs.model, &err) != USP_OK)
        return usp_graph_fail(graph, "graph_queue", &err);
    for (size_t i = 0; i < options->component_count; i++) {
        if (options->components[i].rank == USP_ANY) {
            usp_queue_free(attrs.model);
            return usp_graph_refuse(graph, "graph_queue", "component %zu needs a rank", i);
        }
    }
    return usp_node_add(&(usp_node_spec){ .op = usp_queue_op(),
                                          .graph = graph,
                                          .name = options->name,
                                          .attrs = &attrs,
                                          .attrs_size = sizeof attrs });
}

usp_value *usp_enqueue(usp_value *queue, usp_list item)
{
    return usp_handle_apply(queue, usp_queue_op(),
                            &(usp_node_spec){ .op = &usp_queue_ops[ENQUEUE], .inputs = item });
}

usp_value *usp_enqueue_many(usp_value *queue, usp_list items)
{
    return usp_handle_apply(
        queue, usp_queue_op(),
        &(usp_node_spec){ .op = &usp_queue_ops[ENQUEUE_MANY], .inputs = items });
}

/* The empty queue refuses a batch for the reasons that any would, or else times out. */
static usp_status check_batch(const usp_node *queue, const dequeue_attrs *attrs, usp_error *err)
{
    size_t components = usp_options_of_queue(queue)->component_count;
    usp_tensor *tensors = calloc(components, sizeof *tensors);
    usp_queue_loan *none = NULL;
    if (!tensors)
        return usp_no_memory(err);
    usp_status st =
        usp_queue_borrow(model_of(queue), attrs->amount, attrs->count, 0, tensors, &none, err);
    for (size_t i = 0; i < components; i++)
        usp_tensor_free(&tensors[i]);
    free(tensors);
    return st == USP_ETIMEOUT ? USP_OK : st;
}

static usp_value *dequeue_node(int row, usp_value *queue, dequeue_attrs attrs)
{
    usp_node_spec spec = { .op = &usp_queue_ops[row], .attrs = &attrs, .attrs_size = sizeof attrs };
    const usp_node *owner = usp_handle_owner(queue, usp_queue_op(), &spec);
    usp_error err;
    if (!owner)
        return NULL;
    if (check_batch(owner, &attrs, &err) != USP_OK)
        return usp_graph_fail(owner->graph, spec.op->name, &err);
    spec.output_count = usp_options_of_queue(owner)->component_count;
    return usp_handle_apply(queue, usp_queue_op(), &spec);
}

usp_value *usp_dequeue(usp_value *queue)
{
    return dequeue_node(DEQUEUE, queue, (dequeue_attrs){ USP_QUEUE_ONE, 1 });
}

usp_value *usp_dequeue_many(usp_value *queue, int64_t count)
{
    return dequeue_node(DEQUEUE_MANY, queue, (dequeue_attrs){ USP_QUEUE_MANY, count });
}

usp_value *usp_dequeue_up_to(usp_value *queue, int64_t count)
{
    return dequeue_node(DEQUEUE_UP_TO, queue, (dequeue_attrs){ USP_QUEUE_UP_TO, count });
}

usp_value *usp_size_of_queue(usp_value *queue)
{
    return usp_handle_apply(
        queue, usp_queue_op(),
        &(usp_node_spec){ .op = &usp_queue_ops[SIZE], .type = { .dtype = USP_INT64 } });
}

usp_value *usp_close_queue(usp_value *queue, bool cancel_waiting_enqueues)
{
    return usp_handle_apply(queue, usp_queue_op(),
                            &(usp_node_spec){ .op = &usp_queue_ops[CLOSE],
                                              .attrs = &cancel_waiting_enqueues,
                                              .attrs_size = sizeof cancel_waiting_enqueues });
}
