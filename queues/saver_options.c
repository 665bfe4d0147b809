/* Checking a saver's options, and its own copy of them. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "queues/saver_private.h"
#include "src/core/error.h"

typedef enum field_kind { SEQUENCE, CONTEXT, STATE } field_kind;

usp_tensor usp_field_shape(const usp_field *field, int lead, int64_t first, int64_t second)
{
    usp_tensor shape = { .dtype = field->dtype, .rank = lead + field->rank };
    shape.shape[0] = lead > 0 ? first : 0;
    shape.shape[1] = lead > 1 ? second : 0;
    memcpy(shape.shape + lead, field->shape, (size_t)field->rank * sizeof *field->shape);
    return shape;
}

static usp_status check_sizes(const usp_saver_options *options, usp_error *err)
{
    if (options->batch_size < 1 || options->num_unroll < 1 ||
        options->batch_size > INT32_MAX / options->num_unroll)
        return usp_fail(err, USP_EINVAL,
                        "saver: batch_size %" PRId64 " and num_unroll %" PRId64
                        " must be positive, with a product of at most %d",
                        options->batch_size, options->num_unroll, INT32_MAX);
    if (options->capacity < 0)
        return usp_fail(err, USP_EINVAL, "saver: capacity is negative; 0 means no limit");
    if (!options->sequence_count)
        return usp_fail(err, USP_EINVAL, "saver: declare at least one sequence");
    if (!options->sequences || (options->context_count && !options->context) ||
        (options->state_count && !options->states) ||
        (options->key_prefix_count && !options->key_prefixes))
        return usp_fail(err, USP_EINVAL, "saver: an array in the options is NULL");
    if (options->pack && options->context_count)
        return usp_fail(err, USP_EINVAL,
                        "saver: a packed row holds several sequences, so it can have no context");
    return USP_OK;
}

static usp_status check_field(const usp_saver_options *options, field_kind kind,
                              const usp_field *fields, size_t index, usp_error *err)
{
    static const char *const kinds[] = { "sequence", "context", "state" };
    const usp_field *field = &fields[index];
    if (!field->name || !field->name[0])
        return usp_fail(err, USP_EINVAL, "saver: %s %zu has no name", kinds[kind], index);

    char what[256];
    (void)snprintf(what, sizeof what, "saver: %s '%s'", kinds[kind], field->name);
    for (size_t i = 0; i < index; i++)
        if (strcmp(fields[i].name, field->name) == 0)
            return usp_fail(err, USP_EINVAL, "%s is declared twice", what);
    int lead = kind == SEQUENCE ? 2 : 1;
    if (field->rank < 0 || field->rank > USP_MAX_RANK - lead)
        return usp_fail(err, USP_EINVAL, "%s: rank %d is not in 0 to %d", what, field->rank,
                        USP_MAX_RANK - lead);
    if (field->from_bytes && (kind != SEQUENCE || field->dtype != USP_INT32 || field->rank))
        return usp_fail(err, USP_EINVAL, "%s: from_bytes needs an int32 sequence of rank 0", what);

    size_t bytes;
    usp_tensor whole = usp_field_shape(field, lead, options->batch_size, options->num_unroll);
    return usp_shape_check(what, whole.dtype, whole.rank, whole.shape, &bytes, err);
}

static usp_status copy_fields(usp_saver *saver, field_kind kind, const usp_field *fields,
                              size_t count, size_t first, usp_error *err)
{
    for (size_t i = 0; i < count; i++) {
        usp_status st = check_field(&saver->options, kind, fields, i, err);
        if (st != USP_OK)
            return st;
        usp_field *copy = &saver->fields[first + i];
        usp_tensor *fill = &saver->fills[first + i];
        *copy = fields[i];
        copy->name = strdup(fields[i].name);
        if (!copy->name)
            return usp_no_memory(err);

        st = usp_tensor_new(copy->dtype, kind == SEQUENCE ? 0 : copy->rank, copy->shape, fill, err);
        if (st == USP_OK && copy->fill && kind != CONTEXT) {
            memcpy(fill->data, copy->fill, usp_tensor_bytes(fill));
            st = usp_tensor_own_strings(fill, err);
        }
        copy->fill = fill->data;
        if (st != USP_OK)
            return st;
    }
    return USP_OK;
}

static usp_status copy_prefixes(usp_saver *saver, const usp_saver_options *options, usp_error *err)
{
    int64_t count = (int64_t)options->key_prefix_count;
    usp_status st = usp_tensor_new(USP_STRING, 1, &count, &saver->prefixes, err);
    if (st != USP_OK)
        return st;
    usp_string *strings = saver->prefixes.data;
    for (int64_t i = 0; i < count; i++) {
        if (!options->key_prefixes[i])
            return usp_fail(err, USP_EINVAL, "saver: key prefix %" PRId64 " is NULL", i);
        strings[i] = (usp_string){ options->key_prefixes[i], strlen(options->key_prefixes[i]) };
    }
    st = usp_tensor_own_strings(&saver->prefixes, err);
    if (st != USP_OK)
        return st;

    const char **pointers = calloc((size_t)count + 1, sizeof *pointers);
    saver->options.key_prefixes = pointers;
    for (int64_t i = 0; pointers && i < count; i++)
        pointers[i] = strings[i].data;
    return pointers ? USP_OK : usp_no_memory(err);
}

usp_status usp_saver_copy_options(usp_saver *saver, const usp_saver_options *options,
                                  usp_error *err)
{
    usp_status st = check_sizes(options, err);
    if (st != USP_OK)
        return st;
    size_t context_at = options->sequence_count, states_at = context_at + options->context_count;
    saver->options = *options;
    saver->options.key_prefixes = NULL;
    saver->rows = (size_t)options->batch_size;
    saver->unroll = (size_t)options->num_unroll;
    saver->divisor = usp_unroll_of((int32_t)saver->unroll);
    saver->fields = calloc(usp_field_count(saver), sizeof *saver->fields);
    saver->fills = calloc(usp_field_count(saver), sizeof *saver->fills);
    saver->columns = calloc(options->sequence_count, sizeof *saver->columns);
    if (!saver->fields || !saver->fills || !saver->columns)
        return usp_no_memory(err);
    saver->options.sequences = saver->fields;
    saver->options.context = saver->fields + context_at;
    saver->options.states = saver->fields + states_at;

    st = copy_fields(saver, SEQUENCE, options->sequences, options->sequence_count, 0, err);
    if (st == USP_OK)
        st = copy_fields(saver, CONTEXT, options->context, options->context_count, context_at, err);
    if (st == USP_OK)
        st = copy_fields(saver, STATE, options->states, options->state_count, states_at, err);
    if (st != USP_OK)
        return st;

    for (size_t i = 0; i < options->sequence_count; i++) {
        const usp_field *field = &saver->fields[i];
        usp_tensor step = usp_field_shape(field, 0, 0, 0);
        saver->columns[i] = (usp_step_column){ .index = i,
                                               .step_size = usp_tensor_bytes(&step),
                                               .item_size = usp_dtype_size(field->dtype),
                                               .from_bytes = field->from_bytes,
                                               .pad = field->fill };
    }
    return copy_prefixes(saver, options, err);
}

void usp_saver_drop_options(usp_saver *saver)
{
    for (size_t i = 0; saver->fields && saver->fills && i < usp_field_count(saver); i++) {
        free((char *)saver->fields[i].name);
        usp_tensor_free(&saver->fills[i]);
    }
    free(saver->fields);
    free(saver->fills);
    free(saver->columns);
    free((void *)saver->options.key_prefixes);
    usp_tensor_free(&saver->prefixes);
}

const usp_saver_options *usp_saver_get_options(const usp_saver *saver)
{
    return &saver->options;
}
