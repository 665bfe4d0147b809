/* From a batch's features to each column's bucket ids. A feature is hashed once, however many
 * columns use it, and a cross is counted before it is made. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "learn/linear_columns.h"
#include "ops/gradient.h"

typedef struct encoder {
    const usp_columns *columns;
    usp_encoding *out;
    size_t examples;
    size_t room; /* for more ids in this batch */
} encoder;

#define REFUSE(feature, format, ...) \
    usp_fail(err, USP_EINVAL, "feature '%s': " format, (feature)->name, ##__VA_ARGS__)

/* Room for `count` elements, or NULL. The old ones are not kept. */
static void *room_for(usp_buffer *buffer, size_t count, size_t size)
{
    return usp_buffer_reserve(buffer, count * size) ? buffer->data : NULL;
}

static usp_tensor vector_of(usp_dtype dtype, size_t count, void *data)
{
    return (usp_tensor){ .dtype = dtype, .rank = 1, .shape = { (int64_t)count }, .data = data };
}

static usp_status check_tensor(const usp_linear_feature *f, const char *what,
                               const usp_tensor *tensor, usp_error *err)
{
    usp_error cause;
    return usp_tensor_check(what, tensor, &cause) == USP_OK ? USP_OK
                                                            : REFUSE(f, "%s", cause.message);
}

static usp_status find_features(const encoder *e, const usp_linear_batch *batch, usp_error *err)
{
    const usp_columns *all = e->columns;
    usp_encoded_feature *found = e->out->features;
    for (size_t i = 0; i < all->feature_count; i++) {
        found[i].given = NULL;
        found[i].hashed = false;
    }
    for (size_t i = 0; batch->features && i < batch->feature_count; i++) {
        const usp_linear_feature *f = &batch->features[i];
        if (!f->name)
            return usp_fail(err, USP_EINVAL, "feature %zu has no name", i);
        const usp_column_name *name =
            bsearch(f->name, all->features, all->feature_count, sizeof *name, usp_compare_names);
        if (!name)
            continue;
        if (found[name - all->features].given)
            return REFUSE(f, "it comes twice in the batch");
        found[name - all->features].given = f;
        usp_status st = check_tensor(f, "its values", &f->values, err);
        if (st == USP_OK && f->indices.dtype)
            st = check_tensor(f, "its indices", &f->indices, err);
        if (st != USP_OK)
            return st;
    }
    for (size_t i = 0; i < all->feature_count; i++)
        if (!found[i].given)
            return usp_fail(err, USP_EINVAL, "the batch has no feature '%s'",
                            all->features[i].text);
    return USP_OK;
}

static bool is_dense(const encoder *e, const usp_linear_feature *f)
{
    return !f->indices.dtype && (f->values.rank == 1 || f->values.rank == 2) &&
           f->values.shape[0] == (int64_t)e->examples;
}

static usp_status check_hashable(const encoder *e, const usp_linear_feature *f, usp_error *err)
{
    const usp_tensor *values = &f->values, *indices = &f->indices;
    if (values->dtype != USP_STRING && !usp_is_index(values->dtype))
        return REFUSE(f, "only strings, int32 and int64 are hashed, not %s",
                      usp_tensor_text(values).text);
    if (!indices->dtype && !is_dense(e, f))
        return REFUSE(f, "it is %s, but the batch has %zu examples", usp_tensor_text(values).text,
                      e->examples);
    bool vector = indices->rank == 1, matrix = indices->rank == 2 && indices->shape[1];
    if (indices->dtype && (indices->dtype != USP_INT64 || !(vector || matrix) ||
                           values->rank != 1 || indices->shape[0] != values->shape[0]))
        return REFUSE(f,
                      "a sparse one has [n] values and int64 [n] or [n, k] indices, not %s and %s",
                      usp_tensor_text(values).text, usp_tensor_text(indices).text);
    if (usp_tensor_count(values) > USP_MAX_BATCH_TERMS)
        return REFUSE(f, "it is %s, over the limit of 2^26 values in a batch",
                      usp_tensor_text(values).text);
    return USP_OK;
}

/* An integer's text ends at `end`, and has at most 20 bytes. */
static usp_string text_at(const usp_tensor *values, size_t i, char *end)
{
    if (values->dtype == USP_STRING)
        return ((const usp_string *)values->data)[i];
    int64_t number = usp_id_at(values, i);
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    char *at = end;
    do
        *--at = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        *--at = '-';
    return (usp_string){ at, (size_t)(end - at) };
}

static bool is_missing(const usp_tensor *values, size_t i)
{
    return values->dtype == USP_STRING ? !((const usp_string *)values->data)[i].size
                                       : usp_id_at(values, i) == -1;
}

static usp_status hash_feature(const encoder *e, usp_encoded_feature *feature, usp_error *err)
{
    const usp_linear_feature *f = feature->given;
    usp_status st = check_hashable(e, f, err);
    if (st != USP_OK)
        return st;
    size_t count = usp_tensor_count(&f->values), example = 0;
    uint64_t *hashes = room_for(&feature->hashes.items, count, sizeof *hashes);
    int32_t *starts = room_for(&feature->hashes.starts, e->examples + 1, sizeof *starts), kept = 0;
    if (!hashes || !starts)
        return usp_no_memory(err);

    bool sparse = f->indices.dtype;
    const usp_tensor *rows = sparse ? &f->indices : &f->values;
    size_t width = rows->rank == 2 ? (size_t)rows->shape[1] : 1;
    starts[0] = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t owner = sparse ? usp_id_at(rows, i * width) : (int64_t)(i / width);
        if (owner < (int64_t)example || owner >= (int64_t)e->examples)
            return REFUSE(f,
                          "index %zu is %" PRId64 ", but they must rise from 0 and stay below the "
                          "%zu examples",
                          i, owner, e->examples);
        while ((int64_t)example < owner)
            starts[++example] = kept;
        char digits[20];
        usp_string text = text_at(&f->values, i, digits + sizeof digits);
        if (text.size && !text.data)
            return REFUSE(f, "a string of example %zu is NULL", example);
        if (sparse || !is_missing(&f->values, i))
            hashes[kept++] = usp_value_hash(text);
    }
    while (example < e->examples)
        starts[++example] = kept;
    feature->hashed = true;
    return USP_OK;
}

/* What one example has of one feature. */
typedef struct run {
    const uint64_t *hashes;
    size_t count;
} run;

/* Fills a run for each part, and returns the product of their counts, which may be past 2^64. */
static double runs_of(const encoder *e, const usp_model_column *column, size_t example, run *runs)
{
    double product = 1;
    for (size_t i = 0; i < column->part_count; i++) {
        const usp_runs *all = &e->out->features[column->parts[i]].hashes;
        const int32_t *starts = (const int32_t *)all->starts.data + example;
        runs[i] =
            (run){ (const uint64_t *)all->items.data + starts[0], (size_t)(starts[1] - starts[0]) };
        product *= (double)runs[i].count;
    }
    return product;
}

static usp_status count_ids(encoder *e, const usp_model_column *column, int32_t *starts,
                            usp_error *err)
{
    run runs[USP_MAX_CROSSED];
    starts[0] = 0;
    for (size_t i = 0; i < e->examples; i++) {
        double count = runs_of(e, column, i, runs);
        if (column->kind == USP_COLUMN_CROSSED && count > USP_MAX_COMBINATIONS)
            return usp_fail(err, USP_EINVAL,
                            "column '%s': example %zu has %.15g combinations, over the limit of %d",
                            column->name.text, i, count, USP_MAX_COMBINATIONS);
        if (count > (double)e->room)
            return usp_fail(
                err, USP_EINVAL,
                "column '%s': at example %zu, the batch's ids times its logits pass the "
                "limit of 2^26; use smaller batches",
                column->name.text, i);
        e->room -= (size_t)count;
        starts[i + 1] = starts[i] + (int32_t)count;
    }
    return USP_OK;
}

/* The last run varies fastest. Returns the end of the ids. */
static int32_t *cross(const run *runs, size_t count, uint64_t so_far, uint64_t buckets,
                      int32_t *ids)
{
    for (size_t i = 0; i < runs->count; i++) {
        uint64_t hash = usp_cross_hash(so_far, runs->hashes[i]);
        if (count > 1)
            ids = cross(runs + 1, count - 1, hash, buckets, ids);
        else
            *ids++ = (int32_t)(hash % buckets);
    }
    return ids;
}

static usp_status encode_ids(encoder *e, const usp_model_column *column, usp_encoded_column *out,
                             usp_error *err)
{
    int32_t *starts = room_for(&out->memory.starts, e->examples + 1, sizeof *starts);
    usp_status st = starts ? USP_OK : usp_no_memory(err);
    for (size_t i = 0; st == USP_OK && i < column->part_count; i++) {
        usp_encoded_feature *feature = &e->out->features[column->parts[i]];
        st = feature->hashed ? USP_OK : hash_feature(e, feature, err);
    }
    if (st == USP_OK)
        st = count_ids(e, column, starts, err);
    if (st != USP_OK)
        return st;
    size_t count = (size_t)starts[e->examples];
    int32_t *ids = room_for(&out->memory.items, count, sizeof *ids);
    if (!ids)
        return usp_no_memory(err);
    out->values = vector_of(USP_INT32, count, ids);
    out->starts = vector_of(USP_INT32, e->examples + 1, starts);

    uint64_t buckets = (uint64_t)column->size;
    if (column->kind == USP_COLUMN_HASHED) {
        const usp_buffer *hashes = &e->out->features[column->parts[0]].hashes.items;
        for (size_t i = 0; i < count; i++)
            ids[i] = (int32_t)(((const uint64_t *)hashes->data)[i] % buckets);
        return USP_OK;
    }
    run runs[USP_MAX_CROSSED] = { 0 };
    for (size_t i = 0; i < e->examples; i++)
        if (runs_of(e, column, i, runs) > 0)
            cross(runs, column->part_count, column->hash_key, buckets, ids + starts[i]);
    return USP_OK;
}

static usp_status encode_numbers(const encoder *e, const usp_model_column *column,
                                 usp_encoded_column *out, usp_error *err)
{
    const usp_linear_feature *f = e->out->features[column->parts[0]].given;
    const usp_tensor *values = &f->values;
    if (values->dtype == USP_STRING || !is_dense(e, f) ||
        (values->rank == 2 ? values->shape[1] : 1) != column->size)
        return REFUSE(f, "its column takes dense numbers, [%zu,%" PRId64 "], not %s%s", e->examples,
                      column->size, f->indices.dtype ? "sparse " : "",
                      usp_tensor_text(values).text);
    size_t count = usp_tensor_count(values);
    float *numbers = room_for(&out->memory.items, count, sizeof *numbers);
    if (!numbers)
        return usp_no_memory(err);
    out->values = (usp_tensor){ .dtype = USP_FLOAT32,
                                .rank = 2,
                                .shape = { values->shape[0], column->size },
                                .data = numbers };
    if (count)
        usp_cast_tensor(values, &out->values);
    for (size_t i = 0; i < count; i++)
        if (!isfinite(numbers[i]))
            return REFUSE(f, "example %zu has %g as float32, which is not finite",
                          i / (size_t)column->size, numbers[i]);
    return USP_OK;
}

static usp_status encode_labels(const encoder *e, const usp_linear_batch *batch, usp_error *err)
{
    if (!batch->examples || !batch->labels)
        return usp_fail(err, USP_EINVAL, "the batch has no %s",
                        batch->examples ? "labels" : "examples");
    int32_t *labels = room_for(&e->out->label_memory, e->examples, sizeof *labels);
    float *weights = room_for(&e->out->weight_memory, e->examples, sizeof *weights);
    if (!labels || !weights)
        return usp_no_memory(err);
    for (size_t i = 0; i < e->examples; i++) {
        labels[i] = batch->labels[i];
        weights[i] = batch->weights ? batch->weights[i] : 1;
        if (labels[i] < 0 || labels[i] >= e->columns->classes)
            return usp_fail(err, USP_EINVAL,
                            "example %zu has the label %" PRId32 ", not 0 to %" PRId32, i,
                            labels[i], e->columns->classes - 1);
        if (weights[i] < 0 || !isfinite(weights[i]))
            return usp_fail(err, USP_EINVAL,
                            "example %zu has the weight %g, which is negative or not finite", i,
                            weights[i]);
    }
    e->out->labels = vector_of(USP_INT32, e->examples, labels);
    e->out->weights = vector_of(USP_FLOAT32, e->examples, weights);
    return USP_OK;
}

usp_status usp_encode(const usp_columns *columns, const usp_linear_batch *batch, bool labelled,
                      usp_encoding *encoding, usp_error *err)
{
    size_t room = (size_t)(USP_MAX_BATCH_TERMS / columns->logits);
    if (!batch)
        return usp_fail(err, USP_EINVAL, "no batch given");
    if (batch->examples > room)
        return usp_fail(err, USP_EINVAL,
                        "the batch's %zu examples times its logits pass the limit of 2^26",
                        batch->examples);
    if (!encoding->features)
        encoding->features = calloc(columns->feature_count, sizeof *encoding->features);
    if (!encoding->columns)
        encoding->columns = calloc(columns->count, sizeof *encoding->columns);
    if (!encoding->features || !encoding->columns)
        return usp_no_memory(err);

    encoder e = { columns, encoding, batch->examples, room - batch->examples };
    usp_status st = labelled ? encode_labels(&e, batch, err) : USP_OK;
    if (st == USP_OK)
        st = find_features(&e, batch, err);
    for (size_t i = 0; st == USP_OK && i < columns->count; i++)
        st = columns->items[i].kind == USP_COLUMN_REAL
                 ? encode_numbers(&e, &columns->items[i], &encoding->columns[i], err)
                 : encode_ids(&e, &columns->items[i], &encoding->columns[i], err);
    return st;
}

static void clear_runs(usp_runs *runs)
{
    usp_buffer_clear(&runs->items);
    usp_buffer_clear(&runs->starts);
}

void usp_encoding_clear(const usp_columns *columns, usp_encoding *encoding)
{
    for (size_t i = 0; encoding->features && i < columns->feature_count; i++)
        clear_runs(&encoding->features[i].hashes);
    for (size_t i = 0; encoding->columns && i < columns->count; i++)
        clear_runs(&encoding->columns[i].memory);
    free(encoding->features);
    free(encoding->columns);
    usp_buffer_clear(&encoding->label_memory);
    usp_buffer_clear(&encoding->weight_memory);
    *encoding = (usp_encoding){ 0 };
}
