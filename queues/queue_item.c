#include "queues/queue_item.h"

#include <inttypes.h>
#include <stdlib.h>

#include "src/core/error.h"
#include "src/core/tensor.h"

/* Adds the place to a message that was made with an empty `what`, and so starts with ": ". */
static usp_status blame(const usp_queue_options *spec, size_t component, usp_status st,
                        usp_error *err)
{
    return usp_fail(err, st, "%s: component %zu%s", spec->name, component, err ? err->message : "");
}

static usp_shape_name component_text(const usp_component *c)
{
    if (c->rank != USP_ANY)
        return usp_shape_text(c->dtype, c->rank, c->shape);
    usp_shape_name name;
    memcpy(stpcpy(name.text, usp_dtype_name(c->dtype)), "[...]", sizeof "[...]");
    return name;
}

static bool has_one_shape(const usp_component *c)
{
    for (int axis = 0; axis < c->rank; axis++)
        if (c->shape[axis] == USP_ANY)
            return false;
    return c->rank != USP_ANY;
}

/* The sizes that are known, and 0 for the others. */
static void least_shape(const usp_component *c, int64_t *shape)
{
    for (int axis = 0; axis < c->rank && axis < USP_MAX_RANK; axis++)
        shape[axis] = c->shape[axis] == USP_ANY ? 0 : c->shape[axis];
}

usp_status usp_components_check(const usp_queue_options *spec, usp_error *err)
{
    if (!spec->components || !spec->component_count)
        return usp_fail(err, USP_EINVAL, "%s: an item needs at least one component", spec->name);

    for (size_t i = 0; i < spec->component_count; i++) {
        const usp_component *c = &spec->components[i];
        int64_t shape[USP_MAX_RANK] = { 0 };
        size_t bytes = 0;
        least_shape(c, shape);
        if (usp_shape_check("", c->dtype, c->rank == USP_ANY ? 0 : c->rank, shape, &bytes, err) !=
            USP_OK)
            return blame(spec, i, USP_EINVAL, err);
        if (c->rank == USP_ANY && spec->kind == USP_QUEUE_PADDING_FIFO)
            return usp_fail(err, USP_EINVAL, "%s: component %zu: a padding queue needs its rank",
                            spec->name, i);
    }

    const usp_component *first = spec->components;
    if (spec->kind == USP_QUEUE_PRIORITY && (first->dtype != USP_INT64 || first->rank != 0))
        return usp_fail(err, USP_EINVAL, "%s: component 0 is the priority, so int64[] and not %s",
                        spec->name, component_text(first).text);
    return USP_OK;
}

usp_status usp_components_check_batch(const usp_queue_options *spec, int64_t count, usp_error *err)
{
    for (size_t i = 0; i < spec->component_count; i++) {
        const usp_component *c = &spec->components[i];
        if (!has_one_shape(c) && spec->kind != USP_QUEUE_PADDING_FIFO)
            return usp_fail(err, USP_EINVAL,
                            "%s: component %zu: %s cannot be batched; give it a full shape or use "
                            "a padding queue",
                            spec->name, i, component_text(c).text);

        int64_t shape[USP_MAX_RANK + 1] = { count };
        size_t bytes = 0;
        least_shape(c, shape + 1);
        if (usp_shape_check(": its batch", c->dtype, c->rank + 1, shape, &bytes, err) != USP_OK)
            return blame(spec, i, USP_EINVAL, err);
    }
    return USP_OK;
}

static bool fits(const usp_component *c, const usp_tensor *tensor, bool many)
{
    int skip = many ? 1 : 0;
    if (tensor->dtype != c->dtype || tensor->rank < skip)
        return false;
    if (c->rank != USP_ANY && tensor->rank - skip != c->rank)
        return false;
    for (int axis = 0; axis < c->rank; axis++)
        if (c->shape[axis] != USP_ANY && c->shape[axis] != tensor->shape[axis + skip])
            return false;
    return true;
}

usp_status usp_items_check(const usp_queue_options *spec, const usp_tensor *tensors, bool many,
                           usp_error *err)
{
    if (!tensors)
        return usp_fail(err, USP_EINVAL, "%s: no tensors given", spec->name);
    for (size_t i = 0; i < spec->component_count; i++) {
        const usp_tensor *tensor = &tensors[i];
        if (usp_tensor_check("", tensor, err) != USP_OK)
            return blame(spec, i, USP_EINVAL, err);
        if (!fits(&spec->components[i], tensor, many))
            return usp_fail(err, USP_EINVAL, "%s: component %zu: wanted %s%s, got %s", spec->name,
                            i, many ? "a stack of " : "", component_text(&spec->components[i]).text,
                            usp_tensor_text(tensor).text);
        if (many && tensor->shape[0] != tensors->shape[0])
            return usp_fail(err, USP_EINVAL,
                            "%s: component %zu has %" PRId64 " items, but component 0 has %" PRId64,
                            spec->name, i, tensor->shape[0], tensors->shape[0]);
    }
    return USP_OK;
}

/* A view of one item's part of a caller's tensor. */
static usp_tensor part_of(const usp_tensor *tensor, bool many, size_t index)
{
    int skip = many ? 1 : 0;
    usp_tensor part = { .dtype = tensor->dtype, .rank = tensor->rank - skip };
    memcpy(part.shape, tensor->shape + skip, (size_t)part.rank * sizeof *part.shape);
    size_t bytes = usp_tensor_bytes(&part);
    part.data = bytes ? (char *)tensor->data + index * bytes : NULL;
    return part;
}

static size_t string_count(const usp_tensor *part)
{
    return part->dtype == USP_STRING && part->data ? usp_tensor_count(part) : 0;
}

static size_t aligned(size_t size)
{
    return size + -size % sizeof(int64_t);
}

static usp_status measure_item(const usp_queue_options *spec, const usp_tensor *tensors, bool many,
                               size_t index, size_t *size, usp_error *err)
{
    size_t total = sizeof(usp_item) + spec->component_count * sizeof(usp_tensor);
    for (size_t i = 0; i < spec->component_count; i++) {
        usp_tensor part = part_of(&tensors[i], many, index);
        const usp_string *strings = part.data;
        bool overflow = __builtin_add_overflow(total, usp_tensor_bytes(&part), &total);
        for (size_t k = 0, count = string_count(&part); k < count; k++) {
            if (strings[k].size && !strings[k].data)
                return usp_fail(err, USP_EINVAL, "%s: component %zu: a string has no data",
                                spec->name, i);
            overflow |= __builtin_add_overflow(total, strings[k].size, &total);
        }
        if (overflow || total > PTRDIFF_MAX / 2)
            return usp_no_memory(err);
        total = aligned(total);
    }
    *size = total;
    return USP_OK;
}

/* Moves what a view points at to `room`, and returns the bytes used. */
static size_t move_part(usp_tensor *part, char *room)
{
    size_t used = usp_tensor_bytes(part);
    if (part->data)
        part->data = memcpy(room, part->data, used);
    usp_string *strings = part->data;
    for (size_t k = 0, count = string_count(part); k < count; k++) {
        size_t size = strings[k].size;
        strings[k].data = size ? memcpy(room + used, strings[k].data, size) : "";
        used += size;
    }
    return aligned(used);
}

static usp_status new_item(const usp_queue_options *spec, const usp_tensor *tensors, bool many,
                           size_t index, usp_item **out, usp_error *err)
{
    size_t size = sizeof(usp_item);
    usp_status st = measure_item(spec, tensors, many, index, &size, err);
    if (st != USP_OK)
        return st;
    usp_item *item = malloc(size);
    if (!item)
        return usp_no_memory(err);

    item->next = NULL;
    item->priority = 0;
    if (spec->kind == USP_QUEUE_PRIORITY)
        memcpy(&item->priority, (const int64_t *)tensors->data + index, sizeof item->priority);
    char *room = (char *)&item->parts[spec->component_count];
    for (size_t i = 0; i < spec->component_count; i++) {
        item->parts[i] = part_of(&tensors[i], many, index);
        room += move_part(&item->parts[i], room);
    }
    *out = item;
    return USP_OK;
}

usp_status usp_items_new(const usp_queue_options *spec, const usp_tensor *tensors, bool many,
                         size_t first, size_t count, usp_item **list, usp_error *err)
{
    usp_item **last = list;
    *list = NULL;
    for (size_t i = 0; i < count; i++) {
        usp_status st = new_item(spec, tensors, many, first + i, last, err);
        if (st != USP_OK) {
            usp_items_free(*list);
            *list = NULL;
            return st;
        }
        last = &(*last)->next;
    }
    return USP_OK;
}

void usp_items_free(usp_item *list)
{
    for (usp_item *next; list; list = next) {
        next = list->next;
        free(list);
    }
}

/* Copies `part` into the corner of an array whose every axis is at least as long. */
static void copy_into_corner(const usp_tensor *part, const int64_t *shape, char *to)
{
    size_t bytes = usp_tensor_bytes(part);
    if (!bytes)
        return;

    /* A run is the last axis that differs, with the equal ones after it. */
    size_t unit = usp_dtype_size(part->dtype);
    int axis = part->rank - 1;
    for (; axis >= 0 && part->shape[axis] == shape[axis]; axis--)
        unit *= (size_t)shape[axis];
    if (axis < 0) {
        memcpy(to, part->data, bytes);
        return;
    }

    size_t run = unit * (size_t)part->shape[axis];
    for (size_t n = 0; n < bytes / run; n++) {
        size_t offset = 0, stride = unit * (size_t)shape[axis], rest = n;
        for (int outer = axis - 1; outer >= 0; outer--) {
            offset += rest % (size_t)part->shape[outer] * stride;
            rest /= (size_t)part->shape[outer];
            stride *= (size_t)shape[outer];
        }
        memcpy(to + offset, (const char *)part->data + n * run, run);
    }
}

static usp_status stack_component(const usp_component *c, size_t index, const usp_item *list,
                                  usp_tensor *out, usp_error *err)
{
    int64_t shape[USP_MAX_RANK + 1] = { 0 };
    least_shape(c, shape + 1);
    for (const usp_item *item = list; item; item = item->next) {
        shape[0]++;
        for (int axis = 0; axis < c->rank; axis++)
            if (shape[axis + 1] < item->parts[index].shape[axis])
                shape[axis + 1] = item->parts[index].shape[axis];
    }
    usp_status st = usp_tensor_new(c->dtype, c->rank + 1, shape, out, err);
    if (st != USP_OK || !list)
        return st;

    size_t row_bytes = usp_tensor_bytes(out) / (size_t)shape[0];
    char *row = out->data;
    for (const usp_item *item = list; item; item = item->next, row += row_bytes)
        copy_into_corner(&item->parts[index], shape + 1, row);
    return usp_tensor_own_strings(out, err);
}

usp_status usp_items_export(const usp_queue_options *spec, const usp_item *list, bool many,
                            usp_tensor *out, usp_error *err)
{
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < spec->component_count; i++)
        st = many ? stack_component(&spec->components[i], i, list, &out[i], err)
                  : usp_tensor_copy(&list->parts[i], &out[i], err);
    if (st == USP_OK)
        return USP_OK;
    for (size_t i = 0; i < spec->component_count; i++)
        usp_tensor_free(&out[i]);
    return usp_fail(err, st, "%s: %s", spec->name, err ? err->message : "");
}
