/* Builds the ops that parse Examples: checks what is asked for, and gives the outputs their types.
 */
#include "ops/parse.h"

#include <stdlib.h>

int usp_wanted_order(const void *left, const void *right)
{
    const usp_wanted *a = left, *b = right;
    if (a->is_list != b->is_list)
        return a->is_list - b->is_list;
    if (a->key_size != b->key_size)
        return a->key_size < b->key_size ? -1 : 1;
    return a->key_size ? memcmp(a->key, b->key, a->key_size) : 0;
}

static usp_status parse_shape(const usp_call *call, usp_error *err)
{
    const usp_parse_attrs *attrs = call->attrs;
    const usp_tensor *records = call->in[0];
    bool batch = call->node->op == &usp_parse_ops[USP_PARSE_BATCH];
    if (records->dtype != USP_STRING || records->rank != batch)
        return usp_wrong_type(batch ? "a vector of strings" : "a string scalar", records, err);
    if (call->in_count > 1 && !usp_types_fit(records, call->in[1]))
        return usp_mismatch("the records and their names differ", records, call->in[1], err);

    for (const usp_wanted *w = attrs->wanted; w < attrs->wanted + attrs->count; w++) {
        usp_tensor *out = &call->out[w->output];
        *out = (usp_tensor){ .dtype = w->type.dtype };
        if (w->kind == USP_VAR_LEN) {
            int64_t rank = batch || w->is_list ? 2 : 1;
            out->shape[out->rank++] = USP_ANY;
            out[USP_PARSED_INDICES] =
                (usp_tensor){ .dtype = USP_INT64, .rank = 2, .shape = { USP_ANY, rank } };
            out[USP_PARSED_SHAPE] =
                (usp_tensor){ .dtype = USP_INT64, .rank = 1, .shape = { rank } };
            continue;
        }
        if (batch + (w->kind == USP_FIXED_LEN_SEQUENCE) + w->type.rank > USP_MAX_RANK)
            return usp_fail(err, USP_EINVAL, "feature '%s': %s has too many axes to stack", w->key,
                            usp_tensor_text(&w->type).text);
        if (batch)
            out->shape[out->rank++] = records->shape[0];
        if (w->kind == USP_FIXED_LEN_SEQUENCE)
            out->shape[out->rank++] = USP_ANY;
        for (int axis = 0; axis < w->type.rank; axis++)
            out->shape[out->rank++] = w->type.shape[axis];
    }
    return USP_OK;
}

static void parse_free(void *memory)
{
    usp_parse_attrs *attrs = memory;
    for (size_t i = 0; i < attrs->count; i++) {
        free(attrs->wanted[i].key);
        usp_tensor_free(&attrs->wanted[i].fallback);
    }
    free(attrs->wanted);
}

#define PARSES                                                                            \
    .flags = USP_OP_NO_GRAD | USP_OP_BORROWS, .shape = parse_shape, .run = usp_parse_run, \
    .release = usp_parse_release, .free_attrs = parse_free

const usp_op usp_parse_ops[] = {
    [USP_PARSE_BATCH] = { .name = "parse_example", PARSES },
    [USP_PARSE_SINGLE] = { .name = "parse_single_example", PARSES },
    [USP_PARSE_SEQUENCE] = { .name = "parse_single_sequence_example", PARSES },
    { 0 },
};

/* Why the kind cannot be used like this, or NULL. */
static const char *misuse(const usp_feature *f, bool is_list)
{
    if (f->allow_missing && f->kind != USP_FIXED_LEN_SEQUENCE)
        return "allow_missing is only for USP_FIXED_LEN_SEQUENCE";
    switch (f->kind) {
    case USP_FIXED_LEN:
        return is_list ? "a list is USP_FIXED_LEN_SEQUENCE or USP_VAR_LEN" : NULL;
    case USP_VAR_LEN:
        return f->shape.rank || f->default_value ? "USP_VAR_LEN has no shape or default" : NULL;
    case USP_FIXED_LEN_SEQUENCE:
        return is_list && f->default_value ? "a list has no default" : NULL;
    }
    return "its kind is unknown";
}

static usp_status copy_default(const usp_tensor *given, usp_wanted *w, usp_error *err)
{
    usp_status st = usp_tensor_check("default", given, err);
    if (st != USP_OK)
        return st;
    usp_tensor type = w->kind == USP_FIXED_LEN ? w->type : (usp_tensor){ .dtype = w->type.dtype };
    if (given->dtype != type.dtype || usp_tensor_count(given) != usp_tensor_count(&type))
        return usp_fail(err, USP_EINVAL, "its default must fill %s, but is %s",
                        usp_tensor_text(&type).text, usp_tensor_text(given).text);
    return usp_tensor_copy(given, &w->fallback, err);
}

static usp_status describe(const usp_feature *f, usp_wanted *w, usp_error *err)
{
    const char *wrong = misuse(f, w->is_list);
    if (wrong)
        return usp_fail(err, USP_EINVAL, "%s", wrong);
    if (!usp_is_feature_dtype(f->dtype))
        return usp_fail(err, USP_EINVAL, "takes float32, int64 or string, not %s",
                        usp_dtype_name(f->dtype));
    size_t bytes = 0;
    usp_status st = usp_shape_check("shape", f->dtype, f->shape.rank, f->shape.sizes, &bytes, err);
    if (st != USP_OK)
        return st;
    w->kind = f->kind;
    w->allow_missing = f->allow_missing;
    w->type = (usp_tensor){ .dtype = f->dtype, .rank = f->shape.rank };
    memcpy(w->type.shape, f->shape.sizes, (size_t)f->shape.rank * sizeof *f->shape.sizes);
    if (!bytes && f->kind == USP_FIXED_LEN_SEQUENCE && !w->is_list)
        return usp_fail(err, USP_EINVAL, "steps of %s cannot be counted",
                        usp_tensor_text(&w->type).text);
    w->key_size = strlen(f->key);
    w->key = strdup(f->key);
    if (!w->key)
        return usp_no_memory(err);
    return f->default_value ? copy_default(f->default_value, w, err) : USP_OK;
}

/* The context or an Example's features, and then the lists. */
typedef struct request {
    usp_features features;
    usp_parsed *out;
} request;

static size_t outputs_of(const usp_feature *feature)
{
    return feature->kind == USP_VAR_LEN ? 3 : 1;
}

static usp_status describe_all(const request asked[2], usp_parse_attrs *attrs, size_t *outputs,
                               usp_error *err)
{
    for (int part = 0; part < 2; part++)
        if (asked[part].features.count && (!asked[part].features.items || !asked[part].out))
            return usp_fail(err, USP_EINVAL, "the features or their results are NULL");
    size_t total = asked[0].features.count + asked[1].features.count;
    if (!total)
        return usp_fail(err, USP_EINVAL, "no feature is asked for");
    attrs->wanted = calloc(total, sizeof *attrs->wanted);
    if (!attrs->wanted)
        return usp_no_memory(err);

    for (int part = 0; part < 2; part++) {
        for (size_t i = 0; i < asked[part].features.count; i++) {
            const usp_feature *f = &asked[part].features.items[i];
            usp_wanted *w = &attrs->wanted[attrs->count++];
            *w = (usp_wanted){ .is_list = part, .output = *outputs };
            *outputs += outputs_of(f);
            if (!f->key)
                return usp_fail(err, USP_EINVAL, "feature %zu has no key", i);
            usp_status st = describe(f, w, err);
            if (st != USP_OK)
                return usp_fail(err, st, "feature '%s': %s", f->key, err->message);
        }
    }
    qsort(attrs->wanted, total, sizeof *attrs->wanted, usp_wanted_order);
    for (size_t i = 1; i < total; i++)
        if (usp_wanted_order(&attrs->wanted[i - 1], &attrs->wanted[i]) == 0)
            return usp_fail(err, USP_EINVAL, "feature '%s' is asked for twice",
                            attrs->wanted[i].key);
    return USP_OK;
}

static usp_value *parse_node(int row, usp_value *serialized, usp_value *names,
                             const request asked[2])
{
    usp_parse_attrs attrs = { 0 };
    usp_value *inputs[] = { serialized, names }, *known = serialized ? serialized : names;
    usp_node_spec spec = { .op = &usp_parse_ops[row],
                           .inputs = { inputs, names ? 2 : 1 },
                           .attrs = &attrs,
                           .attrs_size = sizeof attrs };
    usp_error err;
    if (describe_all(asked, &attrs, &spec.output_count, &err) == USP_OK)
        return usp_node_add(&spec);
    parse_free(&attrs);
    return usp_graph_fail(known ? known->node->graph : NULL, spec.op->name, &err);
}

static void parse(int row, usp_value *serialized, usp_value *names, const request asked[2])
{
    usp_value *next = parse_node(row, serialized, names, asked);
    for (const request *r = asked; r < asked + 2; r++) {
        for (size_t i = 0; r->out && i < r->features.count; i++) {
            r->out[i] = (usp_parsed){ .values = next };
            if (!next)
                continue;
            if (r->features.items[i].kind == USP_VAR_LEN) {
                r->out[i].indices = next + USP_PARSED_INDICES;
                r->out[i].dense_shape = next + USP_PARSED_SHAPE;
            }
            next += outputs_of(&r->features.items[i]);
        }
    }
}

void usp_parse_example(usp_value *serialized, usp_value *names, usp_features features,
                       usp_parsed *out)
{
    parse(USP_PARSE_BATCH, serialized, names, (request[2]){ { features, out } });
}

void usp_parse_single_example(usp_value *serialized, usp_value *name, usp_features features,
                              usp_parsed *out)
{
    parse(USP_PARSE_SINGLE, serialized, name, (request[2]){ { features, out } });
}

void usp_parse_single_sequence_example(usp_value *serialized, usp_value *name, usp_features context,
                                       usp_parsed *context_out, usp_features lists,
                                       usp_parsed *lists_out)
{
    parse(USP_PARSE_SEQUENCE, serialized, name,
          (request[2]){ { context, context_out }, { lists, lists_out } });
}
