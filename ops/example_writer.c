/* Serializes Examples: lays protobuf-c's structs over the caller's tensors, and packs them. */
#include <example.pb-c.h>
#include <inttypes.h>
#include <stdlib.h>

#include "ops/parse.h"

/* A Feature and its one list. */
typedef struct feature {
    Pb__Feature message;
    union {
        Pb__Strings strings;
        Pb__Floats floats;
        Pb__Ints ints;
    } list;
    union {
        Pb__Strings *strings;
        Pb__Floats *floats;
        Pb__Ints *ints;
    } address;
} feature;

/* An entry of either map. That of a plain feature has one step. */
typedef struct entry {
    Pb__Entry plain;
    Pb__ListEntry list;
    Pb__Steps steps, *steps_address;
    feature *features;
    ProtobufCBinaryData *strings;
} entry;

typedef struct record {
    entry *entries; /* the plain ones first */
    size_t count;
    Pb__Features features;
    Pb__Lists lists;
    size_t least_size;
} record;

static void record_free(record *r)
{
    for (size_t i = 0; i < r->count; i++) {
        free(r->entries[i].features);
        free(r->entries[i].strings);
        free(r->entries[i].steps.steps);
    }
    free(r->entries);
    free(r->features.entries);
    free(r->lists.entries);
}

/* Counts bytes that the record will have at least. Refusing early bounds the memory of the structs,
 * and keeps protobuf-c's own sums from overflowing. */
static usp_status grow(record *r, size_t bytes, usp_error *err)
{
    if (bytes > USP_EXAMPLE_LIMIT - r->least_size)
        return usp_fail(err, USP_EINVAL, "the record would be 2 GiB or more");
    r->least_size += bytes;
    return USP_OK;
}

static usp_status count_steps(const usp_feature_data *f, bool is_list, size_t *steps,
                              usp_error *err)
{
    size_t left = usp_tensor_count(&f->values);
    if (!is_list && f->lengths)
        return usp_fail(err, USP_EINVAL, "only a list has lengths");
    if (!f->lengths && f->length_count)
        return usp_fail(err, USP_EINVAL, "its lengths are NULL");
    if (!f->lengths && is_list && !f->values.rank)
        return usp_fail(err, USP_EINVAL, "a scalar has no steps");
    *steps = !is_list ? 1 : f->lengths ? f->length_count : (size_t)f->values.shape[0];
    for (size_t i = 0; i < f->length_count; left -= (size_t)f->lengths[i++])
        if (f->lengths[i] < 0 || (size_t)f->lengths[i] > left)
            return usp_fail(err, USP_EINVAL, "step %zu has length %" PRId64 ", with %zu left", i,
                            f->lengths[i], left);
    if (f->lengths && left)
        return usp_fail(err, USP_EINVAL, "its lengths leave %zu value(s) over", left);
    return USP_OK;
}

static usp_status check(record *r, const usp_feature_data *f, bool is_list, size_t *steps,
                        usp_error *err)
{
    if (!usp_is_utf8(f->key))
        return usp_fail(err, USP_EINVAL, "the key is not UTF-8");
    usp_status st = usp_tensor_check("values", &f->values, err);
    if (st != USP_OK)
        return st;
    if (!usp_is_feature_dtype(f->values.dtype))
        return usp_wrong_type("float32, int64 or string", &f->values, err);
    size_t count = usp_tensor_count(&f->values);
    st = count_steps(f, is_list, steps, err);
    if (st == USP_OK)
        st = grow(r, 4 * *steps, err);
    if (st == USP_OK)
        st = grow(r, f->values.dtype == USP_FLOAT32 ? 4 * count : count, err);
    for (size_t i = 0; st == USP_OK && f->values.dtype == USP_STRING && i < count; i++)
        st = grow(r, ((const usp_string *)f->values.data)[i].size, err);
    return st;
}

static void set_feature(feature *f, const entry *e, const usp_tensor *values, size_t start,
                        size_t count)
{
    pb__feature__init(&f->message);
    if (values->dtype == USP_STRING) {
        f->list.strings = (Pb__Strings)PB__STRINGS__INIT;
        f->list.strings.n_values = count;
        f->list.strings.values = e->strings + start;
        f->address.strings = &f->list.strings;
        f->message.n_strings = 1;
        f->message.strings = &f->address.strings;
    } else if (values->dtype == USP_FLOAT32) {
        f->list.floats = (Pb__Floats)PB__FLOATS__INIT;
        f->list.floats.n_values = count;
        f->list.floats.values = count ? (float *)values->data + start : NULL;
        f->address.floats = &f->list.floats;
        f->message.n_floats = 1;
        f->message.floats = &f->address.floats;
    } else {
        f->list.ints = (Pb__Ints)PB__INTS__INIT;
        f->list.ints.n_values = count;
        f->list.ints.values = count ? (int64_t *)values->data + start : NULL;
        f->address.ints = &f->list.ints;
        f->message.n_ints = 1;
        f->message.ints = &f->address.ints;
    }
}

static usp_status set_steps(entry *e, const usp_feature_data *f, size_t steps, usp_error *err)
{
    size_t count = usp_tensor_count(&f->values);
    size_t strings = f->values.dtype == USP_STRING ? count : 0;
    pb__steps__init(&e->steps);
    e->steps.n_steps = steps;
    e->steps.steps = calloc(steps + 1, sizeof(Pb__Feature *));
    e->features = calloc(steps + 1, sizeof *e->features);
    e->strings = calloc(strings + 1, sizeof *e->strings);
    if (!e->steps.steps || !e->features || !e->strings)
        return usp_no_memory(err);
    for (size_t i = 0; i < strings; i++) {
        usp_string s = ((const usp_string *)f->values.data)[i];
        e->strings[i] = (ProtobufCBinaryData){ s.size, (uint8_t *)(s.size ? s.data : "") };
    }
    for (size_t i = 0, start = 0; i < steps; i++) {
        size_t length = f->lengths ? (size_t)f->lengths[i] : count / steps;
        set_feature(&e->features[i], e, &f->values, start, length);
        e->steps.steps[i] = &e->features[i].message;
        start += length;
    }
    return USP_OK;
}

static usp_status add_entry(record *r, const usp_feature_data *f, bool is_list, usp_error *err)
{
    entry *e = &r->entries[r->count++];
    size_t steps = 0;
    usp_status st = check(r, f, is_list, &steps, err);
    if (st == USP_OK)
        st = set_steps(e, f, steps, err);
    if (st != USP_OK)
        return st;
    ProtobufCBinaryData key = { strlen(f->key), (uint8_t *)f->key };
    if (is_list) {
        pb__list_entry__init(&e->list);
        e->steps_address = &e->steps;
        e->list.has_key = true;
        e->list.key = key;
        e->list.n_parts = 1;
        e->list.parts = &e->steps_address;
        r->lists.entries[r->lists.n_entries++] = &e->list;
    } else {
        pb__entry__init(&e->plain);
        e->plain.has_key = true;
        e->plain.key = key;
        e->plain.n_parts = 1;
        e->plain.parts = e->steps.steps;
        r->features.entries[r->features.n_entries++] = &e->plain;
    }
    return USP_OK;
}

static int key_order(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* A parser would keep only the last of two equal keys. */
static usp_status check_keys(const usp_feature_data *features, size_t count, usp_error *err)
{
    const char **keys = calloc(count + 1, sizeof(char *));
    if (!keys)
        return usp_no_memory(err);
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < count; i++) {
        keys[i] = features ? features[i].key : NULL;
        if (!keys[i])
            st = usp_fail(err, USP_EINVAL, "feature %zu has no key", i);
    }
    if (st == USP_OK)
        qsort(keys, count, sizeof(char *), key_order);
    for (size_t i = 1; st == USP_OK && i < count; i++)
        if (strcmp(keys[i - 1], keys[i]) == 0)
            st = usp_fail(err, USP_EINVAL, "feature '%s' is given twice", keys[i]);
    free(keys);
    return st;
}

static usp_status add_entries(record *r, const usp_feature_data *features, size_t count,
                              bool is_list, usp_error *err)
{
    usp_status st = check_keys(features, count, err);
    for (size_t i = 0; st == USP_OK && i < count; i++) {
        st = add_entry(r, &features[i], is_list, err);
        if (st != USP_OK && err)
            usp_error_set(err, st, "feature '%s': %s", features[i].key, err->message);
    }
    return st;
}

static usp_status pack(record *r, usp_bytes *out, usp_error *err)
{
    Pb__SequenceExample message = PB__SEQUENCE_EXAMPLE__INIT;
    Pb__Features *features = &r->features;
    Pb__Lists *lists = &r->lists;
    message.n_features = features->n_entries > 0;
    message.features = &features;
    message.n_lists = lists->n_entries > 0;
    message.lists = &lists;
    size_t size = pb__sequence_example__get_packed_size(&message);
    r->least_size = 0;
    usp_status st = grow(r, size, err);
    if (st != USP_OK)
        return st;
    uint8_t *bytes = malloc(size + 1);
    if (!bytes)
        return usp_no_memory(err);
    *out = (usp_bytes){ bytes, pb__sequence_example__pack(&message, bytes) };
    return USP_OK;
}

usp_status usp_sequence_example_serialize(const usp_feature_data *context, size_t context_count,
                                          const usp_feature_data *lists, size_t list_count,
                                          usp_bytes *out, usp_error *err)
{
    *out = (usp_bytes){ 0 };
    record r = { .features = PB__FEATURES__INIT, .lists = PB__LISTS__INIT };
    r.entries = calloc(context_count + list_count + 1, sizeof *r.entries);
    r.features.entries = calloc(context_count + 1, sizeof(Pb__Entry *));
    r.lists.entries = calloc(list_count + 1, sizeof(Pb__ListEntry *));
    usp_status st = r.entries && r.features.entries && r.lists.entries
                        ? add_entries(&r, context, context_count, false, err)
                        : usp_no_memory(err);
    if (st == USP_OK)
        st = add_entries(&r, lists, list_count, true, err);
    if (st == USP_OK)
        st = pack(&r, out, err);
    record_free(&r);
    return st;
}

/* On the wire, an Example is a SequenceExample with only a context. */
usp_status usp_example_serialize(const usp_feature_data *features, size_t count, usp_bytes *out,
                                 usp_error *err)
{
    return usp_sequence_example_serialize(features, count, NULL, 0, out, err);
}
