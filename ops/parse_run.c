/* Parses Examples. protobuf-c unpacks every record, and each wanted feature becomes a column of
 * cells: one per record, or one per step of a list. A column is checked and measured before its
 * outputs are made, so a bad record never causes a large allocation. Strings are not copied again:
 * they point into the unpacked messages, which last until the op is released. */
#include <example.pb-c.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "ops/parse.h"
#include "src/graph/pool.h"

enum { SMALLEST_CHUNK = 4 << 10, LARGEST_CHUNK = 256 << 10 };
enum { SHOWN_VALUES = 4, SHOWN_BYTES = 24 };

/* One Feature, which a record may give in parts. An absent one has none. */
typedef struct cell {
    Pb__Feature *const *parts;
    size_t part_count;
} cell;

typedef struct column {
    cell *cells;
    size_t rows;
    const Pb__ListEntry *list;
} column;

typedef struct parser {
    usp_call
        *call;  /* `held` is the newest block, which starts with the address of the one before */
    char *room; /* what is left of the newest chunk */
    size_t room_size, chunk_size;
    bool starved; /* protobuf-c gives NULL both for bad bytes and for no memory */
    column *columns;
} parser;

/* ---- Memory, all of which is freed at once ---- */

static void *take_block(parser *p, size_t bytes)
{
    void *block = NULL;
    if (usp_call_alloc(p->call, USP_TENSOR_ALIGN + bytes, &block, NULL) != USP_OK) {
        p->starved = true;
        return NULL;
    }
    *(void **)block = p->call->held;
    p->call->held = block;
    return (char *)block + USP_TENSOR_ALIGN;
}

static void *take(void *context, size_t bytes)
{
    parser *p = context;
    bytes = (bytes + 7) & ~(size_t)7;
    if (!p->room || bytes > p->room_size) {
        if (bytes > p->chunk_size / 4)
            return take_block(p, bytes);
        p->room_size = p->chunk_size - USP_TENSOR_ALIGN;
        p->room = take_block(p, p->room_size);
        if (!p->room)
            return NULL;
        if (p->chunk_size < LARGEST_CHUNK)
            p->chunk_size *= 2;
    }
    p->room += bytes;
    p->room_size -= bytes;
    return p->room - bytes;
}

static void *take_zeros(parser *p, size_t count, size_t size)
{
    void *memory = take(p, count * size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

static void keep(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

void usp_parse_release(usp_call *call, bool run_succeeded)
{
    (void)run_succeeded;
    while (call->held) {
        void *block = call->held;
        call->held = *(void **)block;
        usp_call_free(call, block);
    }
}

/* ---- A cell's values ---- */

typedef struct contents {
    usp_dtype dtype; /* 0 if no list is set */
    usp_dtype other; /* of a list that should not be there too */
    size_t count;
} contents;

static void note(contents *c, usp_dtype dtype, size_t count)
{
    if (c->dtype && c->dtype != dtype)
        c->other = dtype;
    else
        c->dtype = dtype;
    c->count += count;
}

static contents inspect(cell c)
{
    contents found = { 0 };
    for (size_t part = 0; part < c.part_count; part++) {
        const Pb__Feature *f = c.parts[part];
        for (size_t i = 0; i < f->n_strings; i++)
            note(&found, USP_STRING, f->strings[i]->n_values);
        for (size_t i = 0; i < f->n_floats; i++)
            note(&found, USP_FLOAT32, f->floats[i]->n_values);
        for (size_t i = 0; i < f->n_ints; i++)
            note(&found, USP_INT64, f->ints[i]->n_values);
    }
    return found;
}

static char *put(char *to, const char *end, const void *from, size_t bytes)
{
    if (bytes > (size_t)(end - to))
        bytes = (size_t)(end - to);
    return bytes ? mempcpy(to, from, bytes) : to;
}

/* Copies the values of a cell with one dtype, as far as they fit, and returns where they end. */
static char *copy_cell(cell c, char *to, const char *end)
{
    for (size_t part = 0; part < c.part_count; part++) {
        const Pb__Feature *f = c.parts[part];
        for (size_t i = 0; i < f->n_floats; i++)
            to = put(to, end, f->floats[i]->values, f->floats[i]->n_values * sizeof(float));
        for (size_t i = 0; i < f->n_ints; i++)
            to = put(to, end, f->ints[i]->values, f->ints[i]->n_values * sizeof(int64_t));
        for (size_t i = 0; i < f->n_strings; i++) {
            for (size_t j = 0; j < f->strings[i]->n_values; j++) {
                ProtobufCBinaryData bytes = f->strings[i]->values[j];
                usp_string string = { bytes.len ? (const char *)bytes.data : "", bytes.len };
                to = put(to, end, &string, sizeof string);
            }
        }
    }
    return to;
}

/* ---- Messages ---- */

typedef struct text {
    char text[64 + SHOWN_VALUES * (4 * SHOWN_BYTES + 8)];
} text;

static text values_text(cell c, contents found)
{
    union {
        float floats[SHOWN_VALUES];
        int64_t ints[SHOWN_VALUES];
        usp_string strings[SHOWN_VALUES];
    } first = { .strings = { { 0 } } };
    copy_cell(c, (char *)&first, (char *)&first + SHOWN_VALUES * usp_dtype_size(found.dtype));
    text t;
    char *at = t.text;
    at += sprintf(at, "%zu %s value(s): [", found.count, usp_dtype_name(found.dtype));
    for (size_t i = 0; i < found.count && i < SHOWN_VALUES; i++) {
        at = stpcpy(at, i ? " " : "");
        if (found.dtype == USP_FLOAT32) {
            at += sprintf(at, "%g", first.floats[i]);
        } else if (found.dtype == USP_INT64) {
            at += sprintf(at, "%" PRId64, first.ints[i]);
        } else {
            usp_string s = first.strings[i];
            size_t shown = s.size < SHOWN_BYTES ? s.size : SHOWN_BYTES;
            *at++ = '\'';
            at += usp_escape(s.data, shown, at, 4 * SHOWN_BYTES + 1);
            at = stpcpy(at, shown < s.size ? "...'" : "'");
        }
    }
    stpcpy(at, found.count > SHOWN_VALUES ? " ...]" : "]");
    return t;
}

static text bytes_text(usp_string record)
{
    text t;
    char *at = t.text + sprintf(t.text, "%zu byte(s):", record.size);
    for (size_t i = 0; i < record.size && i < SHOWN_BYTES; i++)
        at += sprintf(at, " %02x", (unsigned char)record.data[i]);
    stpcpy(at, record.size > SHOWN_BYTES ? " ..." : "");
    return t;
}

/* Puts the record's index and name before the message. */
static usp_status blame_record(const usp_call *call, size_t index, usp_error *err)
{
    if (!err)
        return USP_EINVAL;
    if (call->in_count < 2)
        return usp_fail(err, USP_EINVAL, "example %zu: %s", index, err->message);
    usp_string name = ((const usp_string *)call->in[1]->data)[index];
    char shown[1024]; /* of a long name, the end has the place */
    size_t skipped = name.size < sizeof shown / 4 ? 0 : name.size - sizeof shown / 4 + 1;
    usp_escape(name.size ? name.data + skipped : "", name.size - skipped, shown, sizeof shown);
    return usp_fail(err, USP_EINVAL, "example %zu (%s%s): %s", index, skipped ? "..." : "", shown,
                    err->message);
}

static usp_status blame_cell(const usp_call *call, const usp_wanted *w, size_t row, usp_error *err)
{
    if (err && w->is_list)
        usp_error_set(err, USP_EINVAL, "step %zu of list '%s' %s", row, w->key, err->message);
    else if (err)
        usp_error_set(err, USP_EINVAL, "feature '%s' %s", w->key, err->message);
    return blame_record(call, w->is_list ? 0 : row, err);
}

/* ---- From records to columns ---- */

static column *column_of(const parser *p, ProtobufCBinaryData key, bool is_list)
{
    const usp_parse_attrs *attrs = p->call->attrs;
    usp_wanted probe;
    probe.key = (char *)key.data;
    probe.key_size = key.len;
    probe.is_list = is_list;
    const usp_wanted *w = bsearch(&probe, attrs->wanted, attrs->count, sizeof *w, usp_wanted_order);
    return w ? &p->columns[w - attrs->wanted] : NULL;
}

/* In both kinds of map, the last of equal keys wins. */
static void find_features(parser *p, Pb__Features *const *maps, size_t count, size_t row)
{
    for (size_t m = 0; m < count; m++) {
        for (size_t i = 0; i < maps[m]->n_entries; i++) {
            const Pb__Entry *entry = maps[m]->entries[i];
            column *c = column_of(p, entry->key, false);
            if (c)
                c->cells[row] = (cell){ entry->parts, entry->n_parts };
        }
    }
}

static void find_lists(parser *p, Pb__Lists *const *maps, size_t count)
{
    for (size_t m = 0; m < count; m++) {
        for (size_t i = 0; i < maps[m]->n_entries; i++) {
            column *c = column_of(p, maps[m]->entries[i]->key, true);
            if (c)
                c->list = maps[m]->entries[i];
        }
    }
}

static usp_status unpack(parser *p, size_t row, usp_error *err)
{
    usp_string record = ((const usp_string *)p->call->in[0]->data)[row];
    bool sequence = p->call->node->op == &usp_parse_ops[USP_PARSE_SEQUENCE];
    if (record.size > USP_EXAMPLE_LIMIT) {
        usp_error_set(err, USP_EINVAL, "%zu bytes are 2 GiB or more", record.size);
        return blame_record(p->call, row, err);
    }
    ProtobufCAllocator allocator = { take, keep, p };
    const uint8_t *bytes = (const uint8_t *)record.data;
    if (sequence) {
        const Pb__SequenceExample *e = pb__sequence_example__unpack(&allocator, record.size, bytes);
        if (e) {
            find_features(p, e->features, e->n_features, row);
            find_lists(p, e->lists, e->n_lists);
            return USP_OK;
        }
    } else {
        const Pb__Example *e = pb__example__unpack(&allocator, record.size, bytes);
        if (e) {
            find_features(p, e->features, e->n_features, row);
            return USP_OK;
        }
    }
    if (p->starved)
        return usp_no_memory(err);
    usp_error_set(err, USP_EINVAL, "not a valid %s: %s", sequence ? "SequenceExample" : "Example",
                  bytes_text(record).text);
    return blame_record(p->call, row, err);
}

static usp_status list_steps(parser *p, const usp_wanted *w, column *c, usp_error *err)
{
    if (!c->list && w->kind == USP_FIXED_LEN_SEQUENCE && !w->allow_missing) {
        usp_error_set(err, USP_EINVAL, "list '%s' is absent, and allow_missing is not set", w->key);
        return blame_record(p->call, 0, err);
    }
    size_t parts = c->list ? c->list->n_parts : 0, steps = 0;
    for (size_t part = 0; part < parts; part++)
        steps += c->list->parts[part]->n_steps;
    c->cells = take(p, steps * sizeof *c->cells);
    if (!c->cells)
        return usp_no_memory(err);
    for (size_t part = 0; part < parts; part++)
        for (size_t i = 0; i < c->list->parts[part]->n_steps; i++)
            c->cells[c->rows++] = (cell){ &c->list->parts[part]->steps[i], 1 };
    return USP_OK;
}

/* ---- From columns to tensors ---- */

/* Whether a cell is any number of steps, rather than one. */
static bool is_padded(const usp_wanted *w)
{
    return w->kind == USP_FIXED_LEN_SEQUENCE && !w->is_list;
}

static usp_status check_absent(const usp_wanted *w, usp_error *err)
{
    if (w->kind == USP_FIXED_LEN && !w->fallback.dtype)
        return usp_fail(err, USP_EINVAL, "is absent, and has no default");
    if (is_padded(w) && !w->allow_missing)
        return usp_fail(err, USP_EINVAL, "is absent, and allow_missing is not set");
    if (w->is_list && w->kind != USP_VAR_LEN)
        return usp_fail(err, USP_EINVAL, "should be %s, but has no values",
                        usp_tensor_text(&w->type).text);
    return USP_OK;
}

static usp_status check_cell(const usp_wanted *w, size_t width, cell c, contents found,
                             usp_error *err)
{
    if (!found.dtype)
        return check_absent(w, err);
    if (found.other)
        return usp_fail(err, USP_EINVAL, "has both %s and %s values", usp_dtype_name(found.dtype),
                        usp_dtype_name(found.other));
    bool sparse = w->kind == USP_VAR_LEN;
    bool fits = sparse || (is_padded(w) && width ? found.count % width == 0 : found.count == width);
    if (fits && found.dtype == w->type.dtype)
        return USP_OK;
    return usp_fail(err, USP_EINVAL, "should be %s%s, but has %s", is_padded(w) ? "steps of " : "",
                    sparse ? usp_dtype_name(w->type.dtype) : usp_tensor_text(&w->type).text,
                    values_text(c, found).text);
}

static usp_status place(parser *p, const usp_wanted *w, usp_tensor *out, usp_error *err)
{
    size_t bytes = 0;
    usp_status st = usp_shape_check(w->key, out->dtype, out->rank, out->shape, &bytes, err);
    if (st != USP_OK)
        return st;
    out->data = take_block(p, bytes);
    return out->data ? USP_OK : usp_no_memory(err);
}

static usp_status make_sparse(parser *p, const usp_wanted *w, const column *c, size_t total,
                              size_t longest, usp_error *err)
{
    usp_tensor *out = &p->call->out[w->output];
    out[USP_PARSED_VALUES].shape[0] = out[USP_PARSED_INDICES].shape[0] = (int64_t)total;
    for (int i = USP_PARSED_VALUES; i <= USP_PARSED_SHAPE; i++) {
        usp_status st = place(p, w, &out[i], err);
        if (st != USP_OK)
            return st;
    }
    bool has_rows = out[USP_PARSED_SHAPE].shape[0] == 2;
    int64_t *shape = out[USP_PARSED_SHAPE].data, *index = out[USP_PARSED_INDICES].data;
    shape[0] = (int64_t)c->rows;
    shape[has_rows] = (int64_t)longest;

    size_t size = usp_dtype_size(out->dtype);
    char *to = out->data, *end = to + total * size;
    for (size_t row = 0; row < c->rows; row++) {
        char *next = copy_cell(c->cells[row], to, end);
        for (int64_t i = 0; to < next; i++, to += size) {
            if (has_rows)
                *index++ = (int64_t)row;
            *index++ = i;
        }
    }
    return USP_OK;
}

static usp_status make_dense(parser *p, const usp_wanted *w, const column *c, size_t steps,
                             usp_error *err)
{
    usp_tensor *out = &p->call->out[w->output];
    if (w->kind == USP_FIXED_LEN_SEQUENCE)
        out->shape[out->rank - w->type.rank - 1] = (int64_t)(w->is_list ? c->rows : steps);
    usp_status st = place(p, w, out, err);
    if (st != USP_OK || !c->rows)
        return st;

    /* What a row lacks is a whole default, or single values of padding. */
    static const usp_string empty = { "", 0 };
    static const int64_t zero = 0;
    const void *nothing = out->dtype == USP_STRING ? (const void *)&empty : &zero;
    const void *fill = w->fallback.dtype ? w->fallback.data : nothing;
    size_t fill_bytes =
        w->fallback.dtype ? usp_tensor_bytes(&w->fallback) : usp_dtype_size(out->dtype);
    size_t row_bytes = usp_tensor_bytes(out) / c->rows;
    char *to = out->data;
    for (size_t row = 0; row < c->rows; row++) {
        const char *end = to + row_bytes;
        to = copy_cell(c->cells[row], to, end);
        while (to < end)
            to = put(to, end, fill, fill_bytes);
    }
    return USP_OK;
}

static usp_status make_outputs(parser *p, const usp_wanted *w, column *c, usp_error *err)
{
    usp_status st = w->is_list ? list_steps(p, w, c, err) : USP_OK;
    if (st != USP_OK)
        return st;
    size_t width = usp_tensor_count(&w->type), total = 0, longest = 0;
    for (size_t row = 0; row < c->rows; row++) {
        contents found = inspect(c->cells[row]);
        if (check_cell(w, width, c->cells[row], found, err) != USP_OK)
            return blame_cell(p->call, w, row, err);
        total += found.count;
        longest = found.count > longest ? found.count : longest;
    }
    return w->kind == USP_VAR_LEN ? make_sparse(p, w, c, total, longest, err)
                                  : make_dense(p, w, c, width ? longest / width : 0, err);
}

static usp_status parse_all(parser *p, usp_error *err)
{
    const usp_parse_attrs *attrs = p->call->attrs;
    size_t records = usp_tensor_count(p->call->in[0]);
    p->columns = take_zeros(p, attrs->count, sizeof *p->columns);
    if (!p->columns)
        return usp_no_memory(err);
    for (size_t i = 0; i < attrs->count && !attrs->wanted[i].is_list; i++) {
        p->columns[i] = (column){ .cells = take_zeros(p, records, sizeof(cell)), .rows = records };
        if (!p->columns[i].cells)
            return usp_no_memory(err);
    }
    usp_status st = USP_OK;
    for (size_t row = 0; st == USP_OK && row < records; row++)
        st = unpack(p, row, err);
    for (size_t i = 0; st == USP_OK && i < attrs->count; i++)
        st = make_outputs(p, &attrs->wanted[i], &p->columns[i], err);
    return st;
}

usp_status usp_parse_run(usp_call *call, usp_error *err)
{
    call->held = NULL;
    usp_status st = parse_all(&(parser){ .call = call, .chunk_size = SMALLEST_CHUNK }, err);
    if (st != USP_OK)
        usp_parse_release(call, false);
    return st;
}
