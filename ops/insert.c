/* The op that inserts a sequence into a saver. Its inputs are the key, the sequences, the context
 * and perhaps a length. */
#include <inttypes.h>
#include <stdlib.h>
#include <unspool/parsing.h>

#include "ops/gradient.h"
#include "src/graph/pool.h"

typedef struct insert_attrs {
    usp_saver *saver;
} insert_attrs;

typedef struct insertion {
    usp_saver *saver;
    usp_sequence sequence;
} insertion;

static usp_saver *saver_of(const usp_call *call)
{
    return ((const insert_attrs *)call->attrs)->saver;
}

/* `steps` is NULL for a context. Otherwise it is what the sequences so far have. */
static usp_status check_field(const usp_field *field, const usp_tensor *given, int64_t *steps,
                              usp_error *err)
{
    usp_tensor wanted = { .dtype = field->from_bytes ? USP_UINT8 : field->dtype };
    if (steps)
        wanted.shape[wanted.rank++] = *steps;
    for (int axis = 0; axis < field->rank; axis++)
        wanted.shape[wanted.rank++] = field->shape[axis];
    if (!usp_types_fit(&wanted, given))
        return usp_fail(err, USP_EINVAL, "%s '%s' takes %s, not %s", steps ? "sequence" : "context",
                        field->name, usp_tensor_text(&wanted).text, usp_tensor_text(given).text);
    if (steps && *steps == USP_ANY)
        *steps = given->shape[0];
    return USP_OK;
}

static usp_status insert_shape(const usp_call *call, usp_error *err)
{
    const usp_saver_options *layout = usp_saver_get_options(saver_of(call));
    const usp_tensor *const *in = call->in;
    if ((*in)->dtype != USP_STRING || (*in)->rank)
        return usp_wrong_type("a string scalar as the key", *in, err);
    in++;
    usp_status st = USP_OK;
    int64_t steps = USP_ANY;
    for (size_t i = 0; st == USP_OK && i < layout->sequence_count; i++)
        st = check_field(&layout->sequences[i], *in++, &steps, err);
    for (size_t i = 0; st == USP_OK && i < layout->context_count; i++)
        st = check_field(&layout->context[i], *in++, NULL, err);
    if (st != USP_OK || in == call->in + call->in_count)
        return st;
    if ((*in)->rank || !usp_is_index((*in)->dtype))
        return usp_wrong_type("an int32 or int64 scalar as the length", *in, err);
    return USP_OK;
}

static usp_status gather_inputs(const usp_call *call, usp_sequence *sequence, usp_error *err)
{
    const usp_saver_options *layout = usp_saver_get_options(saver_of(call));
    size_t fields = layout->sequence_count + layout->context_count;
    usp_string key = *(const usp_string *)call->in[0]->data;
    void *scratch = NULL;
    usp_status st =
        usp_call_scratch(call, fields * sizeof(usp_tensor) + key.size + 1, &scratch, err);
    if (st != USP_OK)
        return st;
    usp_tensor *tensors = scratch;
    for (size_t i = 0; i < fields; i++)
        tensors[i] = *call->in[1 + i];
    char *text = (char *)(tensors + fields);
    *(char *)mempcpy(text, key.size ? key.data : "", key.size) = '\0';
    if (strlen(text) != key.size)
        return usp_fail(err, USP_EINVAL, "the key has a NUL after '%s'", text);

    int64_t steps = call->in[1]->shape[0];
    int64_t length = call->in_count > 1 + fields ? usp_id_at(call->in[1 + fields], 0) : steps;
    if (length < 0 || length > steps)
        return usp_fail(err, USP_EINVAL, "'%s' has length %" PRId64 ", but %" PRId64 " step(s)",
                        text, length, steps);
    *sequence = (usp_sequence){ .key = text,
                                .sequences = tensors,
                                .context = tensors + layout->sequence_count,
                                .padding = steps - length };
    return USP_OK;
}

static usp_status attempt(void *context, int64_t timeout_ms, usp_error *err)
{
    const insertion *i = context;
    return usp_saver_insert(i->saver, &i->sequence, timeout_ms, err);
}

static usp_status insert_run(usp_call *call, usp_error *err)
{
    insertion i = { .saver = saver_of(call) };
    usp_status st = gather_inputs(call, &i.sequence, err);
    if (st != USP_OK)
        return usp_node_blame(call->node, st, err);
    st = usp_call_wait(call, attempt, &i, err);
    call->run->enqueued += st == USP_OK;
    return st;
}

const usp_op usp_insert_ops[] = {
    { .name = "insert_sequence",
      .flags = USP_OP_NO_GRAD | USP_OP_WAITS | USP_OP_STORES,
      .shape = insert_shape,
      .run = insert_run },
    { 0 },
};

static usp_graph *graph_of_any(usp_value *value, usp_list others)
{
    for (size_t i = 0; !value && others.items && i < others.count; i++)
        value = others.items[i];
    return value ? value->node->graph : NULL;
}

usp_value *usp_insert_sequence(usp_saver *saver, usp_value *key, usp_list sequences,
                               usp_list context, usp_value *length)
{
    const char *name = usp_insert_ops->name;
    usp_graph *graph = graph_of_any(key, sequences);
    if (!saver)
        return usp_graph_refuse(graph, name, "no saver given");
    const usp_saver_options *layout = usp_saver_get_options(saver);
    if (sequences.count != layout->sequence_count || context.count != layout->context_count)
        return usp_graph_refuse(
            graph, name, "the saver has %zu sequence(s) and %zu context(s), not %zu and %zu",
            layout->sequence_count, layout->context_count, sequences.count, context.count);

    usp_value **inputs = calloc(sequences.count + context.count + 2, sizeof(usp_value *));
    if (!inputs)
        return usp_graph_no_memory(graph, name);
    size_t count = 0;
    inputs[count++] = key;
    for (size_t i = 0; i < sequences.count; i++)
        inputs[count++] = sequences.items ? sequences.items[i] : NULL;
    for (size_t i = 0; i < context.count; i++)
        inputs[count++] = context.items ? context.items[i] : NULL;
    if (length)
        inputs[count++] = length;
    insert_attrs attrs = { saver };
    usp_value *insert = usp_node_add(&(usp_node_spec){ .op = usp_insert_ops,
                                                       .inputs = { inputs, count },
                                                       .attrs = &attrs,
                                                       .attrs_size = sizeof attrs });
    free(inputs);
    return insert;
}
