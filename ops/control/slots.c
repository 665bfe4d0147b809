#include "ops/control/slots.h"

#include <inttypes.h>

#include "src/graph/pool.h"

/* The copy of a tensor that was put. Its slots share it, so a small element costs little. */
typedef struct piece {
    size_t slots;
    usp_tensor element; /* the shape of one, but for its first size; `data` is the whole copy */
    struct piece *next_spent;
} piece;

typedef struct slot {
    piece *piece; /* NULL if it is empty */
    char *data;   /* stays set once it has been written */
    int64_t rows; /* its first size */
} slot;

struct usp_array {
    usp_tensor element; /* what each must fit */
    unsigned flags;
    bool closed;
    int64_t size;
    slot *slots;
    piece *spent;           /* of strings: what was read may still point into them */
    size_t gradient_number; /* 0 for the array itself */
    usp_array *next_gradient;
};

static usp_status resize(const usp_call *call, usp_array *array, int64_t size, usp_error *err)
{
    if (size < 0 || size > USP_MAX_ARRAY_SIZE)
        return usp_fail(err, USP_EINVAL, "an array has 0 to %d slots, not %" PRId64,
                        USP_MAX_ARRAY_SIZE, size);
    size_t used = (size_t)array->size * sizeof(slot), wanted = (size_t)size * sizeof(slot);
    if (!array->slots || wanted > usp_call_room(array->slots)) {
        void *larger;
        usp_status st = usp_call_alloc(call, wanted + used, &larger, err);
        if (st != USP_OK)
            return st;
        if (array->slots)
            memcpy(larger, array->slots, used);
        usp_call_free(call, array->slots);
        array->slots = larger;
    }
    memset(array->slots + array->size, 0, wanted - used);
    array->size = size;
    return USP_OK;
}

usp_status usp_array_new(const usp_call *call, const usp_tensor *element, unsigned flags,
                         int64_t size, usp_array **out, usp_error *err)
{
    void *memory;
    usp_status st = usp_call_alloc(call, sizeof **out, &memory, err);
    if (st != USP_OK)
        return st;
    *out = memory;
    **out = (usp_array){ .element = *element, .flags = flags };
    return resize(call, *out, size, err);
}

usp_status usp_array_gradient(const usp_call *call, usp_array *array, size_t number,
                              usp_array **out, usp_error *err)
{
    for (*out = array->next_gradient; *out; *out = (*out)->next_gradient)
        if ((*out)->gradient_number == number)
            return USP_OK;
    usp_status st = usp_array_new(call, &array->element, USP_DYNAMIC_SIZE, 0, out, err);
    if (st != USP_OK)
        return st;
    (*out)->gradient_number = number;
    (*out)->next_gradient = array->next_gradient;
    array->next_gradient = *out;
    return USP_OK;
}

static usp_status check_open(const usp_array *array, usp_error *err)
{
    return array->closed ? usp_fail(err, USP_EINVAL, "the array has been closed") : USP_OK;
}

usp_status usp_array_size(const usp_array *array, int32_t *out, usp_error *err)
{
    *out = (int32_t)array->size;
    return check_open(array, err);
}

static void free_piece(const usp_call *call, piece *p)
{
    usp_call_free(call, p->element.data);
    usp_call_free(call, p);
}

static void let_go(const usp_call *call, usp_array *array, piece *p)
{
    if (!p || --p->slots)
        return;
    if (p->element.dtype == USP_STRING) {
        p->next_spent = array->spent;
        array->spent = p;
    } else {
        free_piece(call, p);
    }
}

static void empty(const usp_call *call, usp_array *array, slot *s)
{
    let_go(call, array, s->piece);
    s->piece = NULL;
}

usp_status usp_array_close(const usp_call *call, usp_array *array, usp_error *err)
{
    usp_status st = check_open(array, err);
    for (int64_t i = 0; i < array->size; i++)
        empty(call, array, &array->slots[i]);
    array->closed = true;
    return st;
}

void usp_array_free(const usp_call *call, usp_array *array)
{
    for (usp_array *gradient; array; array = gradient) {
        gradient = array->next_gradient;
        usp_array_close(call, array, NULL);
        for (piece *p = array->spent, *next; p; p = next) {
            next = p->next_spent;
            free_piece(call, p);
        }
        usp_call_free(call, array->slots);
        usp_call_free(call, array);
    }
}

static usp_tensor element_in(const slot *s)
{
    usp_tensor element = s->piece->element;
    element.shape[0] = s->rows;
    element.data = s->data;
    return element;
}

/* The shape of an element of `whole`. With runs of rows, its first size is for each slot to set. */
static usp_tensor element_of(const usp_tensor *whole, usp_array_layout layout)
{
    usp_tensor element = *whole;
    if (layout == USP_SOME_SLOTS || layout == USP_FIRST_SLOTS)
        memmove(element.shape, whole->shape + 1, (size_t)--element.rank * sizeof *whole->shape);
    return element;
}

static int64_t index_at(usp_array_layout layout, const usp_tensor *where, size_t i)
{
    return where && layout != USP_RUNS_OF_ROWS ? usp_id_at(where, i) : (int64_t)i;
}

static usp_status out_of_range(const usp_array *array, int64_t index, usp_error *err)
{
    return usp_fail(err, USP_EINVAL, "index %" PRId64 " is not among the array's %" PRId64 " slots",
                    index, array->size);
}

static usp_status unlike(int64_t index, const usp_tensor *element, const usp_tensor *others,
                         usp_error *err)
{
    return usp_fail(err, USP_EINVAL, "element %" PRId64 " is %s, but the others are %s", index,
                    usp_tensor_text(element).text, usp_tensor_text(others).text);
}

static usp_status put_one(const usp_call *call, usp_array *array, int64_t index, piece *p,
                          const usp_tensor *element, usp_error *err)
{
    bool grows = array->flags & USP_DYNAMIC_SIZE && index >= array->size && index < INT64_MAX;
    usp_status st = grows ? resize(call, array, index + 1, err) : USP_OK;
    if (st != USP_OK)
        return st;
    if (index < 0 || index >= array->size)
        return out_of_range(array, index, err);
    if (!usp_types_fit(element, &array->element))
        return unlike(index, element, &array->element, err);
    if (array->flags & USP_INFER_SHAPE)
        array->element = *element;

    slot *s = &array->slots[index];
    if (!s->data) {
        *s = (slot){ p, element->data, element->shape[0] };
        p->slots++;
        return USP_OK;
    }
    if (!array->gradient_number)
        return usp_fail(err, USP_EINVAL, "slot %" PRId64 " has been written already", index);
    const usp_tensor sum = element_in(s);
    if (!usp_tensor_alike(&sum, element))
        return unlike(index, element, &sum, err);
    usp_add_tensors(&sum, element, &sum);
    return USP_OK;
}

static usp_status check_lengths(const usp_tensor *lengths, const usp_tensor *whole, usp_error *err)
{
    int64_t left = whole->shape[0];
    size_t i = 0, count = usp_tensor_count(lengths);
    for (; i < count && usp_id_at(lengths, i) >= 0 && usp_id_at(lengths, i) <= left; i++)
        left -= usp_id_at(lengths, i);
    if (i < count)
        return usp_fail(err, USP_EINVAL,
                        "length %zu is %" PRId64 ", but %s has %" PRId64 " rows left", i,
                        usp_id_at(lengths, i), usp_tensor_text(whole).text, left);
    if (left)
        return usp_fail(err, USP_EINVAL, "the lengths leave out %" PRId64 " rows of %s", left,
                        usp_tensor_text(whole).text);
    return USP_OK;
}

/* How many slots a tensor is spread over. */
static usp_status count_parts(usp_array_layout layout, const usp_tensor *where,
                              const usp_tensor *whole, size_t *count, usp_error *err)
{
    *count = where ? usp_tensor_count(where) : (size_t)whole->shape[0];
    if (!where)
        return USP_OK;
    if (layout == USP_SOME_SLOTS && *count != (size_t)whole->shape[0])
        return usp_mismatch("needs an index for each row", where, whole, err);
    return layout == USP_RUNS_OF_ROWS ? check_lengths(where, whole, err) : USP_OK;
}

usp_status usp_array_put(const usp_call *call, usp_array *array, usp_array_layout layout,
                         const usp_tensor *where, const usp_tensor *value, usp_error *err)
{
    size_t count;
    void *memory;
    usp_tensor element;
    usp_status st = check_open(array, err);
    if (st != USP_OK || (st = count_parts(layout, where, value, &count, err)) != USP_OK)
        return st;
    if (layout == USP_RUNS_OF_ROWS && !array->gradient_number && count < (size_t)array->size)
        return usp_fail(err, USP_EINVAL, "%zu lengths cannot fill the array's %" PRId64 " slots",
                        count, array->size);
    bool from_first = layout == USP_FIRST_SLOTS || layout == USP_RUNS_OF_ROWS;
    if (from_first && array->flags & USP_DYNAMIC_SIZE && count > (size_t)array->size)
        st = resize(call, array, (int64_t)count, err);
    if (st != USP_OK || (st = usp_call_alloc(call, sizeof(piece), &memory, err)) != USP_OK ||
        (st = usp_call_copy(call, value, &element, err)) != USP_OK)
        return st;

    piece *p = memory;
    element = element_of(&element, layout);
    *p = (piece){ .slots = 1, .element = element };
    for (size_t i = 0; st == USP_OK && i < count; i++) {
        if (where && layout == USP_RUNS_OF_ROWS)
            element.shape[0] = usp_id_at(where, i);
        st = put_one(call, array, index_at(layout, where, i), p, &element, err);
        element.data = (char *)element.data + usp_tensor_bytes(&element);
    }
    let_go(call, array, p);
    return st;
}

static usp_status find(const usp_array *array, int64_t index, slot **out, usp_error *err)
{
    if (index < 0 || index >= array->size)
        return out_of_range(array, index, err);
    *out = &array->slots[index];
    if ((*out)->piece)
        return USP_OK;
    return usp_fail(err, USP_EINVAL, "slot %" PRId64 " %s", index,
                    (*out)->data ? "was cleared when it was read; leave out USP_CLEAR_AFTER_READ"
                                 : "has not been written");
}

/* The first element tells the sizes. With none, what is known of them must do. */
static usp_status size_up(const usp_array *array, usp_array_layout layout, const usp_tensor *where,
                          usp_tensor *out, usp_error *err)
{
    size_t count = where ? usp_tensor_count(where) : (size_t)array->size;
    int lead = layout == USP_SOME_SLOTS || layout == USP_FIRST_SLOTS;
    slot *first = NULL;
    usp_status st = count ? find(array, index_at(layout, where, 0), &first, err) : USP_OK;
    if (st != USP_OK)
        return st;
    const usp_tensor element = first ? element_in(first) : array->element;
    if (element.dtype != out->dtype || element.rank + lead != out->rank)
        return usp_mismatch("the array's elements cannot make its result", &element, out, err);
    if (lead)
        out->shape[0] = (int64_t)count;
    for (int i = 0; i < element.rank; i++)
        if (out->shape[lead + i] == USP_ANY)
            out->shape[lead + i] = element.shape[i] == USP_ANY ? 0 : element.shape[i];
    return USP_OK;
}

static usp_status measure_rows(const usp_call *call, const usp_array *array, usp_tensor *out,
                               usp_tensor *lengths, usp_error *err)
{
    usp_status st =
        usp_call_alloc(call, (size_t)array->size * sizeof(int64_t), &lengths->data, err);
    lengths->shape[0] = array->size;
    out->shape[0] = 0;
    for (int64_t i = 0; st == USP_OK && i < array->size; i++) {
        ((int64_t *)lengths->data)[i] = array->slots[i].rows;
        if (__builtin_add_overflow(out->shape[0], array->slots[i].rows, &out->shape[0]))
            return usp_fail(err, USP_EINVAL, "the elements have over 2^63 rows");
    }
    return st;
}

static usp_status take_one(const usp_call *call, usp_array *array, int64_t index,
                           const usp_tensor *to, usp_error *err)
{
    slot *s = NULL;
    usp_status st = find(array, index, &s, array->gradient_number ? NULL : err);
    if (st != USP_OK && array->gradient_number) {
        memset(to->data, 0, usp_tensor_bytes(to));
        return USP_OK;
    }
    if (st != USP_OK)
        return st;
    const usp_tensor element = element_in(s);
    if (!usp_tensor_alike(&element, to))
        return unlike(index, &element, to, err);
    memcpy(to->data, element.data, usp_tensor_bytes(to));
    if (array->flags & USP_CLEAR_AFTER_READ)
        empty(call, array, s);
    return USP_OK;
}

usp_status usp_array_take(const usp_call *call, usp_array *array, usp_array_layout layout,
                          const usp_tensor *where, usp_tensor *out, usp_tensor *lengths,
                          usp_error *err)
{
    size_t count, bytes;
    usp_status st = check_open(array, err);
    if (st == USP_OK && !array->gradient_number)
        st = size_up(array, layout, where, out, err);
    if (st == USP_OK && !where && layout == USP_RUNS_OF_ROWS) {
        st = measure_rows(call, array, out, lengths, err);
        where = lengths;
    }
    if (st != USP_OK ||
        (st = usp_shape_check("result", out->dtype, out->rank, out->shape, &bytes, err)) !=
            USP_OK ||
        (st = count_parts(layout, where, out, &count, err)) != USP_OK ||
        (st = usp_call_alloc(call, bytes, &out->data, err)) != USP_OK)
        return st;

    usp_tensor element = element_of(out, layout);
    for (size_t i = 0; st == USP_OK && i < count; i++) {
        if (where && layout == USP_RUNS_OF_ROWS)
            element.shape[0] = usp_id_at(where, i);
        st = take_one(call, array, index_at(layout, where, i), &element, err);
        element.data = (char *)element.data + usp_tensor_bytes(&element);
    }
    return st;
}
