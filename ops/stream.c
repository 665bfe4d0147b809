/* Batches from a saver or a pipeline: taking one, reading its fields and saving its states.
 *
 * The source is shared by all sessions of the graph, so the batch in hand belongs to the node. It
 * stays there until a run has succeeded with it and every state is saved. */
#include <stdlib.h>

#include "ops/family.h"
#include "src/graph/transform.h"

enum {
    NEXT_BATCH,
    SEQUENCES,
    CONTEXT,
    STATE,
    LENGTH,
    TOTAL_LENGTH,
    SEQUENCE,
    SEQUENCE_COUNT,
    INSERTION_INDEX,
    EPOCH,
    POSITION,
    KEY,
    NEXT_KEY,
    SAVE_STATE,
};

typedef struct stream {
    usp_saver *saver; /* one of these two */
    usp_pipeline *pipeline;
    size_t state_count;

    pthread_mutex_t lock; /* guards `busy` */
    pthread_cond_t idle;
    bool busy; /* a run has its turn, and with it the source and the fields below */

    usp_batch *batch;
    bool delivered; /* a run has succeeded with it */
    bool saved[];   /* by state */
} stream;

typedef struct batch_attrs {
    stream *stream;
} batch_attrs;

typedef struct field_attrs {
    char *name;
    size_t index;
    usp_tensor type;
} field_attrs;

static stream *stream_of(const usp_node *batch)
{
    return ((const batch_attrs *)batch->attrs)->stream;
}

static const usp_saver_options *layout_of(const stream *s)
{
    return s->saver ? usp_saver_get_options(s->saver) : usp_pipeline_layout(s->pipeline);
}

static void drop_batch(stream *s)
{
    if (s->batch)
        usp_batch_release(s->batch);
    s->batch = NULL;
    s->delivered = false;
    memset(s->saved, 0, s->state_count * sizeof *s->saved);
}

static void stream_free(void *attrs)
{
    stream *s = ((batch_attrs *)attrs)->stream;
    drop_batch(s);
    pthread_cond_destroy(&s->idle);
    pthread_mutex_destroy(&s->lock);
    free(s);
}

static usp_status take_turn(void *context, int64_t timeout_ms, usp_error *err)
{
    (void)err;
    stream *s = context;
    usp_deadline deadline = { .timeout_ms = timeout_ms };
    pthread_mutex_lock(&s->lock);
    while (s->busy && usp_cond_wait(&s->idle, &s->lock, &deadline))
        continue;
    usp_status st = s->busy ? USP_ETIMEOUT : USP_OK;
    s->busy = true;
    pthread_mutex_unlock(&s->lock);
    return st;
}

static void end_turn(stream *s)
{
    pthread_mutex_lock(&s->lock);
    s->busy = false;
    pthread_cond_signal(&s->idle);
    pthread_mutex_unlock(&s->lock);
}

/* A batch in hand is kept on failure, so that its states can still be saved. */
static usp_status take_batch(void *context, int64_t timeout_ms, usp_error *err)
{
    stream *s = context;
    usp_batch *batch = NULL;
    usp_status st = s->saver ? usp_saver_next(s->saver, timeout_ms, &batch, err)
                             : usp_pipeline_next(s->pipeline, timeout_ms, &batch, err);
    if (st == USP_OK) {
        drop_batch(s);
        s->batch = batch;
    }
    return st;
}

/* A state that this run will save, or NULL: any one, or one that the batch in hand lacks. */
static const char *state_to_save(const usp_call *call, const stream *s, bool any)
{
    for (size_t i = 0; i < call->run->node_count; i++) {
        const usp_node *node = call->run->nodes[i];
        if (node->op != &usp_stream_ops[SAVE_STATE] || node->inputs[0]->node != call->node)
            continue;
        const field_attrs *state = node->attrs;
        if (any || !s->saved[state->index])
            return state->name;
    }
    return NULL;
}

static usp_status choose_batch(const usp_call *call, stream *s, usp_error *err)
{
    /* A pipeline that was restored to an earlier step will make the batch in hand again. */
    if (s->batch && s->pipeline &&
        usp_pipeline_progress(s->pipeline)->steps <= usp_batch_step(s->batch))
        drop_batch(s);

    if (s->delivered && state_to_save(call, s, false))
        return USP_OK;
    const char *blind = call->observed ? NULL : state_to_save(call, s, true);
    if (blind && !s->delivered)
        return usp_fail(err, USP_ESTATE,
                        "saving state '%s' alone would skip a batch that no run has read; "
                        "fetch something from the batch in the same run",
                        blind);
    if (s->batch && !s->delivered)
        return USP_OK;
    /* If a state is unsaved, the source refuses and names it. */
    return usp_call_wait(call, take_batch, s, err);
}

static usp_status next_batch_run(usp_call *call, usp_error *err)
{
    stream *s = stream_of(call->node);
    usp_status st = usp_call_wait(call, take_turn, s, err);
    if (st != USP_OK)
        return st;
    st = choose_batch(call, s, err);
    if (st != USP_OK)
        end_turn(s);
    call->out->data = s;
    call->run->borrowed = true;
    return st;
}

static void next_batch_release(usp_call *call, bool run_succeeded)
{
    stream *s = stream_of(call->node);
    s->delivered |= run_succeeded;
    bool finished = s->delivered;
    for (size_t i = 0; i < s->state_count; i++)
        finished &= s->saved[i];
    if (finished)
        drop_batch(s);
    end_turn(s);
}

static usp_status field_data(const usp_call *call, usp_batch *batch, const void **data,
                             usp_error *err)
{
    const field_attrs *field = call->attrs;
    const usp_string *keys = NULL;
    usp_status st = USP_OK;
    switch (call->node->op - usp_stream_ops) {
    case SEQUENCES:
        *data = usp_batch_sequences(batch, field->name)->data;
        break;
    case CONTEXT:
        *data = usp_batch_context(batch, field->name)->data;
        break;
    case STATE:
        *data = usp_batch_state(batch, field->name)->data;
        break;
    case LENGTH:
        *data = usp_batch_length(batch);
        break;
    case TOTAL_LENGTH:
        *data = usp_batch_total_length(batch);
        break;
    case SEQUENCE:
        *data = usp_batch_sequence(batch);
        break;
    case SEQUENCE_COUNT:
        *data = usp_batch_sequence_count(batch);
        break;
    case INSERTION_INDEX:
        *data = usp_batch_insertion_index(batch);
        break;
    case EPOCH:
        *data = usp_batch_epoch(batch);
        break;
    case POSITION:
        *data = usp_batch_position(batch);
        break;
    case KEY:
        st = usp_batch_key(batch, &keys, err);
        *data = keys;
        break;
    default:
        st = usp_batch_next_key(batch, &keys, err);
        *data = keys;
        break;
    }
    return st;
}

static usp_status field_run(usp_call *call, usp_error *err)
{
    const stream *s = call->in[0]->data;
    const void *data = NULL;
    usp_status st = field_data(call, s->batch, &data, err);
    call->out->data = (void *)data;
    return st;
}

static void field_free(void *attrs)
{
    free(((field_attrs *)attrs)->name);
}

static usp_status save_shape(const usp_call *call, usp_error *err)
{
    const field_attrs *state = call->attrs;
    if (!usp_types_fit(&state->type, call->in[1]))
        return usp_fail(err, USP_EINVAL, "state '%s' is %s, but the value is %s", state->name,
                        usp_tensor_text(&state->type).text, usp_tensor_text(call->in[1]).text);
    return USP_OK;
}

static usp_status save_commit(usp_call *call, usp_error *err)
{
    const field_attrs *state = call->attrs;
    stream *s = call->in[0]->data;
    usp_status st = usp_batch_save_state(s->batch, state->name, call->in[1], err);
    if (st == USP_OK)
        s->saved[state->index] = true;
    if (st == USP_ESTATE) /* the source has moved on, so no later run could save it either */
        drop_batch(s);
    return st;
}

static usp_value *next_batch_copy(const usp_copy_call *call);

#define FIELD                                                                   \
    .flags = USP_OP_HANDLE | USP_OP_BORROWS | USP_OP_NO_GRAD, .run = field_run, \
    .free_attrs = field_free

const usp_op usp_stream_ops[] = {
    [NEXT_BATCH] = { .name = "next_batch",
                     .flags = USP_OP_WAITS | USP_OP_BORROWS | USP_OP_NO_GRAD,
                     .run = next_batch_run,
                     .release = next_batch_release,
                     .free_attrs = stream_free,
                     .copy = next_batch_copy },
    [SEQUENCES] = { .name = "sequences", FIELD },
    [CONTEXT] = { .name = "context", FIELD },
    [STATE] = { .name = "state", FIELD },
    [LENGTH] = { .name = "length", FIELD },
    [TOTAL_LENGTH] = { .name = "total_length", FIELD },
    [SEQUENCE] = { .name = "sequence", FIELD },
    [SEQUENCE_COUNT] = { .name = "sequence_count", FIELD },
    [INSERTION_INDEX] = { .name = "insertion_index", FIELD },
    [EPOCH] = { .name = "epoch", FIELD },
    [POSITION] = { .name = "position", FIELD },
    [KEY] = { .name = "key", FIELD },
    [NEXT_KEY] = { .name = "next_key", FIELD },
    [SAVE_STATE] = { .name = "save_state",
                     .flags = USP_OP_HANDLE | USP_OP_NO_GRAD,
                     .shape = save_shape,
                     .commit = save_commit,
                     .free_attrs = field_free },
    { 0 },
};

static usp_value *find_or_add_batch(usp_graph *graph, const stream *source)
{
    const usp_op *op = &usp_stream_ops[NEXT_BATCH];
    for (size_t id = 0; id < graph->node_count; id++) {
        usp_node *node = graph->nodes[id];
        if (node->op == op && stream_of(node)->saver == source->saver &&
            stream_of(node)->pipeline == source->pipeline)
            return node->outputs;
    }
    size_t states = layout_of(source)->state_count;
    stream *s = calloc(1, sizeof *s + states * sizeof *s->saved);
    if (!s)
        return usp_graph_no_memory(graph, op->name);
    s->saver = source->saver;
    s->pipeline = source->pipeline;
    s->state_count = states;
    pthread_mutex_init(&s->lock, NULL);
    usp_cond_init(&s->idle);
    batch_attrs attrs = { s };
    return usp_node_add(
        &(usp_node_spec){ .op = op, .graph = graph, .attrs = &attrs, .attrs_size = sizeof attrs });
}

static usp_value *batch_node(usp_graph *graph, const stream *source)
{
    if (!graph || (!source->saver && !source->pipeline))
        return usp_graph_refuse(graph, "next_batch", "no saver or pipeline given");
    pthread_mutex_lock(&graph->lock);
    usp_value *batch = find_or_add_batch(graph, source);
    pthread_mutex_unlock(&graph->lock);
    return batch;
}

/* A graph has one node for a source, or its runs would wait for their own turn. */
static usp_value *next_batch_copy(const usp_copy_call *call)
{
    usp_graph *graph = call->spec.graph;
    size_t before = graph->node_count;
    if (call->spec.controls.count)
        return usp_graph_refuse(graph, "copy", "a batch is taken before anything else runs");
    usp_value *batch = find_or_add_batch(graph, stream_of(call->node));
    return graph->node_count > before ? usp_named(call->spec.name, batch) : batch;
}

usp_value *usp_saver_batch(usp_graph *graph, usp_saver *saver)
{
    return batch_node(graph, &(stream){ .saver = saver });
}

usp_value *usp_pipeline_batch(usp_graph *graph, usp_pipeline *pipeline)
{
    return batch_node(graph, &(stream){ .pipeline = pipeline });
}

/* Appends one row's shape to the type. */
static usp_status find_declared(const char *kind, const usp_field *fields, size_t count,
                                const char *name, field_attrs *field, usp_error *err)
{
    size_t i = 0;
    while (i < count && (!name || strcmp(fields[i].name, name) != 0))
        i++;
    if (i == count)
        return usp_fail(err, USP_EINVAL, "the stream has no %s '%s'", kind, name ? name : "");
    field->index = i;
    field->type.dtype = fields[i].dtype;
    for (int a = 0; a < fields[i].rank; a++)
        field->type.shape[field->type.rank++] = fields[i].shape[a];
    field->name = strdup(fields[i].name);
    return field->name ? USP_OK : usp_no_memory(err);
}

static usp_status describe(int row, const stream *s, const char *name, field_attrs *field,
                           usp_error *err)
{
    const usp_saver_options *layout = layout_of(s);
    bool padded_only =
        row == TOTAL_LENGTH || row == SEQUENCE || row == SEQUENCE_COUNT || row == NEXT_KEY;
    if (layout->pack ? padded_only : row == POSITION)
        return usp_fail(err, USP_EINVAL, "a %s batch has none", layout->pack ? "packed" : "padded");
    if (layout->state_count != s->state_count)
        return usp_fail(err, USP_EINVAL, "a state was declared after the batch's node was built");

    field->type = (usp_tensor){ .dtype = USP_INT32,
                                .rank = row == SEQUENCES || row == POSITION ? 2 : 1,
                                .shape = { layout->batch_size, layout->num_unroll } };
    if (row == INSERTION_INDEX)
        field->type.dtype = USP_INT64;
    if (row == KEY || row == NEXT_KEY)
        field->type.dtype = USP_STRING;
    if (row == SEQUENCES)
        return find_declared("sequence", layout->sequences, layout->sequence_count, name, field,
                             err);
    if (row == CONTEXT)
        return find_declared("context", layout->context, layout->context_count, name, field, err);
    if (row == STATE || row == SAVE_STATE)
        return find_declared("state", layout->states, layout->state_count, name, field, err);
    return USP_OK;
}

static usp_value *field_node(int row, usp_list inputs, const char *name)
{
    const usp_op *op = &usp_stream_ops[row];
    field_attrs field = { 0 };
    usp_node_spec spec = {
        .op = op, .inputs = inputs, .attrs = &field, .attrs_size = sizeof field
    };
    if (!inputs.items[0])
        return usp_node_add(&spec); /* which refuses it */

    const usp_node *batch = inputs.items[0]->node;
    usp_error err;
    if (batch->op != &usp_stream_ops[NEXT_BATCH])
        return usp_graph_refuse(batch->graph, op->name, "'%s' is not a batch", batch->name);
    if (describe(row, stream_of(batch), name, &field, &err) != USP_OK)
        return usp_graph_fail(batch->graph, op->name, &err);
    if (row != SAVE_STATE)
        spec.type = field.type;
    return usp_node_add(&spec);
}

usp_value *usp_sequences_of(usp_value *batch, const char *name)
{
    return field_node(SEQUENCES, USP_LIST(batch), name);
}

usp_value *usp_context_of(usp_value *batch, const char *name)
{
    return field_node(CONTEXT, USP_LIST(batch), name);
}

usp_value *usp_state_of(usp_value *batch, const char *name)
{
    return field_node(STATE, USP_LIST(batch), name);
}

usp_value *usp_length_of(usp_value *batch)
{
    return field_node(LENGTH, USP_LIST(batch), NULL);
}

usp_value *usp_total_length_of(usp_value *batch)
{
    return field_node(TOTAL_LENGTH, USP_LIST(batch), NULL);
}

usp_value *usp_sequence_of(usp_value *batch)
{
    return field_node(SEQUENCE, USP_LIST(batch), NULL);
}

usp_value *usp_sequence_count_of(usp_value *batch)
{
    return field_node(SEQUENCE_COUNT, USP_LIST(batch), NULL);
}

usp_value *usp_insertion_index_of(usp_value *batch)
{
    return field_node(INSERTION_INDEX, USP_LIST(batch), NULL);
}

usp_value *usp_epoch_of(usp_value *batch)
{
    return field_node(EPOCH, USP_LIST(batch), NULL);
}

usp_value *usp_position_of(usp_value *batch)
{
    return field_node(POSITION, USP_LIST(batch), NULL);
}

usp_value *usp_key_of(usp_value *batch)
{
    return field_node(KEY, USP_LIST(batch), NULL);
}

usp_value *usp_next_key_of(usp_value *batch)
{
    return field_node(NEXT_KEY, USP_LIST(batch), NULL);
}

usp_value *usp_save_state(usp_value *batch, const char *name, usp_value *value)
{
    return field_node(SAVE_STATE, USP_LIST(batch, value), name);
}
