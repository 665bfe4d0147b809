/* Variables. A run holds on to the version that it read, and an assignment writes one that nobody
 * holds. So reading copies nothing, and no run sees a value change under it. */
#include <stdlib.h>

#include "ops/gradient.h"
#include "src/graph/region.h"

enum { VARIABLE, READ, ASSIGN, ASSIGN_ADD, REFERENCE };

typedef struct version {
    struct version *next;
    size_t holders;
    usp_tensor tensor;
} version;

typedef struct store {
    pthread_mutex_t lock; /* guards the list, `current` and `holders` */
    version *versions;
    version *current; /* NULL until assigned */
} store;

static usp_status store_open(const usp_node *node, void **state, usp_error *err)
{
    (void)node;
    store *s = calloc(1, sizeof *s);
    if (!s)
        return usp_no_memory(err);
    pthread_mutex_init(&s->lock, NULL);
    *state = s;
    return USP_OK;
}

static void store_close(void *state)
{
    store *s = state;
    while (s->versions) {
        version *v = s->versions;
        s->versions = v->next;
        usp_tensor_free(&v->tensor);
        free(v);
    }
    pthread_mutex_destroy(&s->lock);
    free(s);
}

static usp_status no_value(const usp_node *variable, usp_error *err)
{
    return usp_fail(err, USP_ESTATE, "'%s' has not been assigned in this session", variable->name);
}

/* Makes the current version the call's output. */
static usp_status hold(usp_call *call, store *s, usp_error *err)
{
    if (!s->current)
        return no_value(call->node->owner, err);
    s->current->holders++;
    call->held = s->current;
    *call->out = s->current->tensor;
    return USP_OK;
}

static void let_go(usp_call *call, bool run_succeeded)
{
    (void)run_succeeded;
    store *s = call->state;
    if (!call->held)
        return;
    pthread_mutex_lock(&s->lock);
    ((version *)call->held)->holders--;
    pthread_mutex_unlock(&s->lock);
    call->held = NULL;
}

/* Lets an update later in the run work in place. Other tensors may still point at strings. */
static void let_go_early(usp_call *call)
{
    if (call->out->dtype != USP_STRING)
        let_go(call, true);
}

static usp_status read_run(usp_call *call, usp_error *err)
{
    store *s = call->state;
    pthread_mutex_lock(&s->lock);
    usp_status st = hold(call, s, err);
    pthread_mutex_unlock(&s->lock);
    return st;
}

/* A version like `value` that is neither held nor current, so that a failure changes nothing. */
static usp_status spare_version(store *s, const usp_tensor *value, version **out, usp_error *err)
{
    version *v = s->versions;
    while (v && (v->holders || v == s->current))
        v = v->next;
    if (!v) {
        v = calloc(1, sizeof *v);
        if (!v)
            return usp_no_memory(err);
        v->next = s->versions;
        s->versions = v;
    }
    *out = v;
    if (v->tensor.data && usp_tensor_alike(&v->tensor, value))
        return USP_OK;
    usp_tensor_free(&v->tensor);
    return usp_tensor_new(value->dtype, value->rank, value->shape, &v->tensor, err);
}

static bool adds(const usp_call *call)
{
    return call->node->op == &usp_variable_ops[ASSIGN_ADD];
}

static usp_status unlike(const usp_call *call, const usp_tensor *variable, usp_error *err)
{
    return usp_fail(err, USP_EINVAL, "'%s' is %s, but the value is %s", call->node->owner->name,
                    usp_tensor_text(variable).text, usp_tensor_text(call->in[0]).text);
}

static usp_status assign_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *type = &call->node->owner->outputs[0].type;
    if (!usp_types_fit(type, call->in[0]))
        return unlike(call, type, err);
    if (adds(call) && (type->dtype == USP_BOOL || type->dtype == USP_STRING))
        return usp_wrong_type("numbers", type, err);
    *call->out = *type;
    return USP_OK;
}

static usp_status write_version(usp_call *call, store *s, usp_error *err)
{
    const usp_tensor *value = call->in[0];
    if (adds(call) && !s->current)
        return no_value(call->node->owner, err);
    if (adds(call) && !usp_tensor_alike(&s->current->tensor, value))
        return unlike(call, &s->current->tensor, err);

    version *v = NULL;
    usp_status st = spare_version(s, value, &v, err);
    if (st != USP_OK)
        return st;
    if (adds(call))
        usp_add_tensors(&s->current->tensor, value, &v->tensor);
    else if (usp_tensor_count(value))
        memcpy(v->tensor.data, value->data, usp_tensor_bytes(value));
    st = usp_tensor_own_strings(&v->tensor, err);
    if (st != USP_OK)
        return st;
    s->current = v;
    return hold(call, s, err);
}

static usp_status assign_run(usp_call *call, usp_error *err)
{
    store *s = call->state;
    pthread_mutex_lock(&s->lock);
    usp_status st = write_version(call, s, err);
    pthread_mutex_unlock(&s->lock);
    return st;
}

static usp_status reference_run(usp_call *call, usp_error *err)
{
    (void)err;
    call->out->data = call->state;
    return USP_OK;
}

/* Makes sure that nobody holds the current version, by a copy if need be. */
static usp_status make_writable(store *s, const usp_node *variable, usp_error *err)
{
    if (!s->current)
        return no_value(variable, err);
    if (!s->current->holders)
        return USP_OK;
    version *v = NULL;
    usp_status st = spare_version(s, &s->current->tensor, &v, err);
    if (st == USP_OK) {
        memcpy(v->tensor.data, s->current->tensor.data, usp_tensor_bytes(&v->tensor));
        s->current = v;
    }
    return st;
}

usp_status usp_variables_lock(const usp_call *call, usp_tensor *values, usp_error *err)
{
    usp_status st = USP_OK;
    for (size_t i = 0; i < call->node->op->handle_count; i++) {
        store *s = call->in[i]->data;
        pthread_mutex_lock(&s->lock);
        if (st == USP_OK)
            st = make_writable(s, call->node->inputs[i]->node->owner, err);
        if (st == USP_OK)
            values[i] = s->current->tensor;
    }
    if (st != USP_OK)
        usp_variables_unlock(call);
    return st;
}

void usp_variables_unlock(const usp_call *call)
{
    for (size_t i = call->node->op->handle_count; i-- > 0;)
        pthread_mutex_unlock(&((store *)call->in[i]->data)->lock);
}

#define READS .run = read_run, .unneeded = let_go_early, .release = let_go
#define WRITES                                                               \
    .flags = USP_OP_BORROWS | USP_OP_STORES | USP_OP_NO_GRAD | USP_OP_NESTS, \
    .shape = assign_shape, .run = assign_run, .unneeded = let_go_early, .release = let_go

const usp_op usp_variable_ops[] = {
    [VARIABLE] = { .name = "variable",
                   .flags = USP_OP_BORROWS | USP_OP_NO_GRAD,
                   READS,
                   .open = store_open,
                   .close = store_close },
    [READ] = { .name = "read",
               .flags = USP_OP_BORROWS | USP_OP_NESTS,
               READS,
               .grad = usp_grad_unchanged },
    [ASSIGN] = { .name = "assign", WRITES },
    [ASSIGN_ADD] = { .name = "assign_add", WRITES },
    [REFERENCE] = { .name = "reference",
                    .flags = USP_OP_NO_GRAD | USP_OP_NESTS,
                    .run = reference_run },
    { 0 },
};

usp_value *usp_variable(usp_graph *graph, const char *name, usp_dtype dtype, usp_shape shape)
{
    return usp_declare(&usp_variable_ops[VARIABLE], graph, name, dtype, &shape);
}

bool usp_is_variable(const usp_value *value)
{
    return value && value->node->op == &usp_variable_ops[VARIABLE];
}

usp_value *usp_read_after(usp_list dependencies, usp_value *variable)
{
    /* A gradient leaves a loop or a branch only along an edge. */
    usp_list edge = { &variable, usp_region_current(variable->node->graph) != NULL };
    return usp_node_add(&(usp_node_spec){ .op = &usp_variable_ops[READ],
                                          .inputs = edge,
                                          .graph = variable->node->graph,
                                          .controls = dependencies,
                                          .owner = variable->node,
                                          .type = variable->type });
}

usp_value *usp_reference(usp_value *variable)
{
    if (!variable)
        return NULL;
    return usp_node_add(&(usp_node_spec){ .op = &usp_variable_ops[REFERENCE],
                                          .graph = variable->node->graph,
                                          .owner = variable->node });
}

/* The variable is not an input, as that would read it. It is older than its assignments, so a run
 * that also reads it does that first. */
static usp_value *assignment(const usp_op *op, usp_value *variable, usp_value *value)
{
    if (!variable)
        return usp_graph_refuse(value ? value->node->graph : NULL, op->name, "no variable given");
    usp_graph *graph = variable->node->graph;
    if (!usp_is_variable(variable))
        return usp_graph_refuse(graph, op->name, "'%s' is not a variable", variable->node->name);
    return usp_node_add(&(usp_node_spec){
        .op = op, .graph = graph, .inputs = USP_LIST(value), .owner = variable->node });
}

usp_value *usp_assign(usp_value *variable, usp_value *value)
{
    return assignment(&usp_variable_ops[ASSIGN], variable, value);
}

usp_value *usp_assign_add(usp_value *variable, usp_value *value)
{
    return assignment(&usp_variable_ops[ASSIGN_ADD], variable, value);
}
