/* Tensors that a session keeps under handles. A graph has one `tensor_store` node, which owns the
 * other three ops and never runs. A handle is "tensor;NUMBER;SESSION": numbers are never used
 * again, and the last part is drawn at random, so another session's handle finds nothing. */
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <unspool/handles.h>

#include "ops/family.h"
#include "src/graph/transform.h"

#define PREFIX "tensor;"
#define SUFFIX_SIZE 17 /* ';' and 16 hexadecimal digits */
#define LONGEST_HANDLE 63

enum { TENSOR_STORE, GET_HANDLE, GET_TENSOR, DELETE_TENSOR };

typedef struct stored {
    usp_string handle; /* first, so that a usp_string finds its entry */
    char text[LONGEST_HANDLE + 1];
    atomic_size_t holders; /* the tree, and each call that uses the tensor or the text */
    usp_tensor tensor;
} entry;

typedef struct store {
    char suffix[SUFFIX_SIZE + 1];
    pthread_mutex_t lock; /* guards the rest */
    uint64_t made;
    void *entries; /* a tsearch tree */
} store;

static int compare(const void *left, const void *right)
{
    const usp_string *a = left, *b = right;
    return a->size != b->size ? (a->size < b->size ? -1 : 1) : memcmp(a->data, b->data, a->size);
}

static void let_go(void *pointer)
{
    entry *e = pointer;
    if (e && atomic_fetch_sub(&e->holders, 1) == 1) {
        usp_tensor_free(&e->tensor);
        free(e);
    }
}

static usp_status store_open(const usp_node *node, void **state, usp_error *err)
{
    uint64_t session = 0;
    if (getentropy(&session, sizeof session) != 0)
        return usp_fail_errno(err, node->name, "draw a random number");
    store *s = calloc(1, sizeof *s);
    if (!s)
        return usp_no_memory(err);
    snprintf(s->suffix, sizeof s->suffix, ";%016" PRIx64, session);
    pthread_mutex_init(&s->lock, NULL);
    *state = s;
    return USP_OK;
}

static void store_close(void *state)
{
    store *s = state;
    tdestroy(s->entries, let_go);
    pthread_mutex_destroy(&s->lock);
    free(s);
}

/* The entry or NULL, which the caller then holds. */
static entry *find(store *s, const usp_string *handle, bool removing)
{
    pthread_mutex_lock(&s->lock);
    entry *const *found = tfind(handle, &s->entries, compare);
    entry *e = found ? *found : NULL;
    if (e && removing)
        tdelete(e, &s->entries, compare);
    else if (e)
        e->holders++;
    pthread_mutex_unlock(&s->lock);
    return e;
}

static usp_status not_stored(const store *s, const usp_string *handle, usp_error *err)
{
    const char *cause = "is not a handle";
    if (handle->size > strlen(PREFIX) + SUFFIX_SIZE && handle->size <= LONGEST_HANDLE &&
        memcmp(handle->data, PREFIX, strlen(PREFIX)) == 0)
        cause = memcmp(handle->data + handle->size - SUFFIX_SIZE, s->suffix, SUFFIX_SIZE) == 0
                    ? "is a stale handle: its tensor was deleted"
                    : "is a handle of another session";
    char text[4 * LONGEST_HANDLE + 1];
    bool cut = handle->size > LONGEST_HANDLE;
    usp_escape(handle->data, cut ? LONGEST_HANDLE : handle->size, text, sizeof text);
    return usp_fail(err, USP_EINVAL, "\"%s%s\" %s", text, cut ? "..." : "", cause);
}

static usp_status put_run(usp_call *call, usp_error *err)
{
    store *s = call->state;
    entry *e = calloc(1, sizeof *e);
    if (!e)
        return usp_no_memory(err);
    atomic_init(&e->holders, 1);
    usp_status st = usp_tensor_copy(call->in[0], &e->tensor, err);
    if (st == USP_OK) {
        pthread_mutex_lock(&s->lock);
        snprintf(e->text, sizeof e->text, PREFIX "%" PRIu64 "%s", s->made++, s->suffix);
        e->handle = (usp_string){ e->text, strlen(e->text) };
        if (tsearch(e, &s->entries, compare))
            e->holders++;
        else
            st = usp_no_memory(err);
        pthread_mutex_unlock(&s->lock);
    }
    if (st != USP_OK) {
        let_go(e);
        return st;
    }
    call->held = e;
    call->out->data = &e->handle;
    return USP_OK;
}

/* A failed run gives nobody the handle, so nobody could delete the tensor. */
static void put_release(usp_call *call, bool run_succeeded)
{
    entry *e = call->held;
    if (!run_succeeded && find(call->state, &e->handle, true))
        e->holders--;
    let_go(e);
}

static usp_status handle_shape(const usp_call *call, usp_error *err)
{
    if (call->in[0]->dtype != USP_STRING || call->in[0]->rank)
        return usp_wrong_type("a string scalar as the handle", call->in[0], err);
    return USP_OK;
}

static usp_status get_run(usp_call *call, usp_error *err)
{
    const usp_tensor *wanted = &call->node->outputs[0].type;
    entry *e = find(call->state, call->in[0]->data, false);
    if (!e)
        return not_stored(call->state, call->in[0]->data, err);
    if (!usp_types_fit(&e->tensor, wanted)) {
        usp_error_set(err, USP_EINVAL, "\"%s\" holds %s, not %s", e->text,
                      usp_tensor_text(&e->tensor).text, usp_tensor_text(wanted).text);
        let_go(e);
        return USP_EINVAL;
    }
    call->held = e;
    *call->out = e->tensor;
    return USP_OK;
}

static void get_release(usp_call *call, bool run_succeeded)
{
    (void)run_succeeded;
    let_go(call->held);
}

static usp_status delete_run(usp_call *call, usp_error *err)
{
    entry *e = find(call->state, call->in[0]->data, true);
    if (!e)
        return not_stored(call->state, call->in[0]->data, err);
    let_go(e);
    return USP_OK;
}

static const usp_node *store_of(usp_graph *graph)
{
    const usp_op *op = &usp_session_tensor_ops[TENSOR_STORE];
    for (size_t id = graph->node_count; id-- > 0;)
        if (graph->nodes[id]->owner->op == op)
            return graph->nodes[id]->owner;
    usp_value *added = usp_node_add(&(usp_node_spec){ .op = op, .graph = graph });
    return added ? added->node : NULL;
}

/* With two stores, a handle would be good for only some of a graph's ops. */
static usp_value *store_copy(const usp_copy_call *call)
{
    const usp_node *node = store_of(call->spec.graph);
    return node ? usp_output(node, 0) : NULL;
}

const usp_op usp_session_tensor_ops[] = {
    [TENSOR_STORE] = { .name = "tensor_store",
                       .flags = USP_OP_NO_GRAD,
                       .open = store_open,
                       .close = store_close,
                       .copy = store_copy },
    [GET_HANDLE] = { .name = "get_session_handle",
                     .flags = USP_OP_BORROWS | USP_OP_STORES | USP_OP_NO_GRAD,
                     .run = put_run,
                     .release = put_release },
    [GET_TENSOR] = { .name = "get_session_tensor",
                     .flags = USP_OP_BORROWS | USP_OP_NO_GRAD | USP_OP_NESTS,
                     .shape = handle_shape,
                     .run = get_run,
                     .release = get_release },
    [DELETE_TENSOR] = { .name = "delete_session_tensor",
                        .flags = USP_OP_NO_GRAD | USP_OP_NESTS,
                        .shape = handle_shape,
                        .run = delete_run },
    { 0 },
};

/* Hold the graph's lock. Looking from the end stops at the store's last user. */
static usp_value *use_store(int row, usp_value *input, usp_tensor type)
{
    if (!input)
        return NULL;
    usp_graph *graph = input->node->graph;
    pthread_mutex_lock(&graph->lock);
    const usp_node *owner = store_of(graph);
    pthread_mutex_unlock(&graph->lock);
    usp_node_spec spec = {
        .op = &usp_session_tensor_ops[row], .inputs = USP_LIST(input), .owner = owner, .type = type
    };
    return owner ? usp_node_add(&spec) : NULL;
}

usp_value *usp_get_session_handle(usp_value *value)
{
    return use_store(GET_HANDLE, value, (usp_tensor){ .dtype = USP_STRING });
}

usp_value *usp_get_session_tensor(usp_value *handle, usp_dtype dtype, usp_shape shape)
{
    if (handle && !usp_dtype_size(dtype))
        return usp_graph_refuse(handle->node->graph, "get_session_tensor", "%d is not a dtype",
                                (int)dtype);
    usp_tensor type = { .dtype = dtype, .rank = shape.rank };
    memcpy(type.shape, shape.sizes, sizeof type.shape);
    return use_store(GET_TENSOR, handle, type);
}

usp_value *usp_delete_session_tensor(usp_value *handle)
{
    return use_store(DELETE_TENSOR, handle, (usp_tensor){ 0 });
}
