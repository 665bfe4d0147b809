#include "learn/linear_columns.h"

#include <inttypes.h>
#include <stdlib.h>
#include <xxhash.h>

#include "src/core/error.h"

usp_column usp_sparse_column_with_hash_bucket(const char *feature, int64_t buckets)
{
    return (usp_column){ .kind = USP_COLUMN_HASHED, .feature = feature, .size = buckets };
}

usp_column usp_crossed_column(const char *const *features, size_t count, int64_t buckets,
                              uint64_t hash_key)
{
    return (usp_column){ USP_COLUMN_CROSSED, NULL, features, count, buckets, hash_key };
}

usp_column usp_real_valued_column(const char *feature, int64_t dimension)
{
    return (usp_column){ .kind = USP_COLUMN_REAL, .feature = feature, .size = dimension };
}

uint64_t usp_value_hash(usp_string value)
{
    return XXH3_64bits(value.data, value.size);
}

uint64_t usp_cross_hash(uint64_t so_far, uint64_t value_hash)
{
    return XXH3_64bits((uint64_t[]){ so_far, value_hash }, 2 * sizeof(uint64_t));
}

int usp_compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* A column's features as they were given, and their places in byte order. */
typedef struct parts {
    const char *const *names;
    size_t order[USP_MAX_CROSSED], count;
} parts;

static usp_status parts_of(const usp_column *column, parts *out, usp_error *err)
{
    bool crossed = column->kind == USP_COLUMN_CROSSED;
    *out = (parts){ .names = crossed ? column->crossed : &column->feature,
                    .count = crossed ? column->crossed_count : 1 };
    if (!crossed && column->kind != USP_COLUMN_HASHED && column->kind != USP_COLUMN_REAL)
        return usp_fail(err, USP_EINVAL, "%d is not a kind of column", (int)column->kind);
    if (crossed && (!out->names || out->count < 2 || out->count > USP_MAX_CROSSED))
        return usp_fail(err, USP_EINVAL, "a cross takes 2 to %d features, not %zu", USP_MAX_CROSSED,
                        out->names ? out->count : 0);
    for (size_t i = 0; i < out->count; i++) {
        const char *name = out->names[i];
        if (!name || !name[0])
            return usp_fail(err, USP_EINVAL, "a feature has no name");
        char shown[8];
        if (strchr(name, ':') ||
            usp_escape(name, strlen(name), shown, sizeof shown) != strlen(name))
            return usp_fail(err, USP_EINVAL, "the name '%s' has a colon, or is not printable UTF-8",
                            name);
        size_t at = i;
        for (; at && strcmp(out->names[out->order[at - 1]], name) > 0; at--)
            out->order[at] = out->order[at - 1];
        out->order[at] = i;
    }
    return USP_OK;
}

int64_t usp_column_bucket(const usp_column *column, const usp_string *values)
{
    parts p;
    if (!column || !values || parts_of(column, &p, NULL) != USP_OK ||
        column->kind == USP_COLUMN_REAL || column->size < 1)
        return -1;
    uint64_t hash = p.count == 1 ? usp_value_hash(values[0]) : column->hash_key;
    for (size_t i = 0; p.count > 1 && i < p.count; i++)
        hash = usp_cross_hash(hash, usp_value_hash(values[p.order[i]]));
    return (int64_t)(hash % (uint64_t)column->size);
}

static usp_status name_column(const parts *p, usp_column_name *name, usp_error *err)
{
    size_t length = 0;
    for (size_t i = 0; i < p->count; i++) {
        const char *part = p->names[p->order[i]], *joint = i ? "_X_" : "";
        char *end = name->text + length;
        length += strlen(joint) + strlen(part);
        if (length > USP_MAX_COLUMN_NAME)
            return usp_fail(err, USP_EINVAL, "its name is over the limit of %d bytes, with '%s'",
                            USP_MAX_COLUMN_NAME, part);
        memcpy(mempcpy(end, joint, strlen(joint)), part, strlen(part) + 1);
    }
    return USP_OK;
}

/* Adds the column, and its features whether or not they are there already. */
static usp_status add_column(usp_columns *all, const usp_column *given, usp_error *err)
{
    usp_model_column *column = &all->items[all->count];
    parts p;
    usp_error cause;
    if (parts_of(given, &p, &cause) != USP_OK || name_column(&p, &column->name, &cause) != USP_OK)
        return usp_fail(err, USP_EINVAL, "column %zu: %s", all->count, cause.message);
    if (given->size < 1 || given->size > USP_MAX_LINEAR_WEIGHTS)
        return usp_fail(
            err, USP_EINVAL, "column '%s': its %s is %" PRId64 ", not 1 to 2^30", column->name.text,
            given->kind == USP_COLUMN_REAL ? "dimension" : "number of buckets", given->size);
    column->kind = given->kind;
    column->size = given->size;
    column->hash_key = given->hash_key;
    column->part_count = p.count;
    for (size_t i = 0; i < p.count; i++)
        memcpy(&all->features[all->feature_count++], p.names[i], strlen(p.names[i]) + 1);
    all->count++;
    return USP_OK;
}

static void link_features(usp_columns *all, const usp_column *given)
{
    usp_column_name *names = all->features;
    qsort(names, all->feature_count, sizeof *names, usp_compare_names);
    size_t distinct = 1;
    for (size_t i = 1; i < all->feature_count; i++)
        if (usp_compare_names(&names[i], &names[distinct - 1]) != 0)
            names[distinct++] = names[i];
    all->feature_count = distinct;

    for (size_t c = 0; c < all->count; c++) {
        parts p;
        bool sound = parts_of(&given[c], &p, NULL) == USP_OK;
        for (size_t i = 0; sound && i < p.count; i++) {
            const usp_column_name *found =
                bsearch(p.names[p.order[i]], names, distinct, sizeof *names, usp_compare_names);
            all->items[c].parts[i] = (size_t)(found - names);
        }
    }
}

static usp_status check_whole(const usp_columns *all, usp_error *err)
{
    int64_t rows = 1; /* the bias */
    for (size_t i = 0; i < all->count; i++) {
        const usp_model_column *column = &all->items[i];
        if (i && usp_compare_names(column, column - 1) == 0)
            return usp_fail(err, USP_EINVAL, "column '%s' comes twice", column->name.text);
        rows += column->size;
    }
    if (rows > USP_MAX_LINEAR_WEIGHTS / all->logits)
        return usp_fail(err, USP_EINVAL,
                        "the model would have %" PRId64 " x %" PRId32
                        " weights, over the limit of 2^30",
                        rows, all->logits);
    return USP_OK;
}

usp_status usp_columns_take(const usp_linear_options *options, usp_columns *out, usp_error *err)
{
    int32_t classes = options->classes ? options->classes : 2;
    size_t count = options->columns ? options->column_count : 0;
    *out = (usp_columns){ .classes = classes, .logits = classes == 2 ? 1 : classes };
    if (classes < 2 || classes > USP_MAX_BATCH_TERMS)
        return usp_fail(err, USP_EINVAL, "a classifier takes 2 to 2^26 classes, not %" PRId32,
                        classes);
    if (!count || count > USP_MAX_COLUMNS)
        return usp_fail(err, USP_EINVAL, "a classifier takes 1 to %d columns, not %zu",
                        USP_MAX_COLUMNS, count);
    out->items = calloc(count, sizeof *out->items);
    out->features = calloc(count * USP_MAX_CROSSED, sizeof *out->features);
    if (!out->items || !out->features)
        return usp_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        usp_status st = add_column(out, &options->columns[i], err);
        if (st != USP_OK)
            return st;
    }
    link_features(out, options->columns);
    qsort(out->items, count, sizeof *out->items, usp_compare_names);
    return check_whole(out, err);
}

void usp_columns_clear(usp_columns *columns)
{
    free(columns->items);
    free(columns->features);
    *columns = (usp_columns){ 0 };
}
