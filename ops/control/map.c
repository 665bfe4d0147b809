/* map_fn: a loop over arrays. */
#include <stdlib.h>
#include <unspool/assertions.h>
#include <unspool/tensor_array.h>

#include "ops/control/control.h"

typedef struct mapping {
    usp_body *function;
    void *context;
    usp_value *size;
    size_t in_count, out_count;
    usp_tensor_array *arrays; /* the inputs, then the outputs */
    usp_value **rows;         /* likewise */
} mapping;

static usp_value *whole(const usp_value *like, double number)
{
    return usp_scalar(like->node->graph, USP_INT32, number);
}

static usp_shape shape_from(const usp_tensor *type, int first_axis)
{
    usp_shape shape = { type->rank - first_axis, { 0 } };
    memcpy(shape.sizes, type->shape + first_axis, (size_t)shape.rank * sizeof *shape.sizes);
    return shape;
}

static void has_more(void *context, usp_list in, usp_value **out)
{
    out[0] = usp_less(in.items[0], ((const mapping *)context)->size);
}

/* What the function yields is known only now, so the arrays for it are made from in here. */
static void map_row(void *context, usp_list in, usp_value **out)
{
    const mapping *m = context;
    usp_value *index = in.items[0], **results = m->rows + m->in_count;
    for (size_t i = 0; i < m->in_count; i++)
        if (!(m->rows[i] = usp_tensor_array_read(m->arrays[i], index)))
            return;
    m->function(m->context, (usp_list){ m->rows, m->in_count }, results);
    out[0] = usp_add(index, whole(index, 1));

    usp_region *body = index->node->region;
    for (size_t i = 0; i < m->out_count; i++) {
        if (!results[i] || !usp_is_tensor(results[i])) {
            usp_graph_refuse(body->graph, "map_fn", "result %zu is NULL, or is not a tensor", i);
            return;
        }
        const usp_tensor *type = &results[i]->type;
        usp_tensor_array *array = &m->arrays[m->in_count + i];
        usp_region_suspend(body);
        *array =
            usp_tensor_array_new(m->size, type->dtype, shape_from(type, 0), USP_ARRAY_DEFAULTS);
        usp_region_resume(body);
        array->flow = in.items[1 + i];
        out[1 + i] = usp_tensor_array_write(*array, index, results[i]).flow;
    }
}

/* Sets the size, and returns it if it is known, and otherwise USP_ANY. */
static int64_t count_rows(mapping *m, usp_list elements)
{
    static const usp_assert_options why = { .message = "map_fn needs equally many rows" };
    int64_t rows = USP_ANY;
    for (size_t i = 0; i < elements.count; i++) {
        usp_value *x = elements.items[i];
        if (!x->type.rank || !usp_sizes_fit(rows, x->type.shape[0])) {
            m->size = usp_graph_refuse(x->node->graph, "map_fn",
                                       "the elements need equally many rows, but number %zu is %s",
                                       i, usp_tensor_text(&x->type).text);
            break;
        }
        usp_value *size = usp_size_of(x, 0);
        if (!i)
            m->size = size;
        else if (rows == USP_ANY || x->type.shape[0] == USP_ANY)
            m->size = usp_after(USP_LIST(usp_assert_equal(m->size, size, &why)), m->size);
        rows = rows == USP_ANY ? x->type.shape[0] : rows;
    }
    return rows;
}

static void build(mapping *m, usp_list elements, usp_value **variables, usp_value **out)
{
    int64_t rows = count_rows(m, elements);
    if (!m->size)
        return;
    for (size_t i = 0; i < elements.count; i++) {
        const usp_tensor *type = &elements.items[i]->type;
        m->arrays[i] = usp_tensor_array_unstack(
            usp_tensor_array_new(m->size, type->dtype, shape_from(type, 1), USP_ARRAY_DEFAULTS),
            elements.items[i]);
    }
    for (size_t i = 0; i <= m->out_count; i++)
        variables[i] = usp_scalar(m->size->node->graph, i ? USP_FLOAT32 : USP_INT32, 0);
    usp_while_loop(has_more, map_row, m, (usp_list){ variables, 1 + m->out_count }, variables);
    for (size_t i = 0; variables[0] && i < m->out_count; i++) {
        usp_tensor_array array = m->arrays[m->in_count + i];
        array.flow = variables[1 + i];
        if (!(out[i] = usp_tensor_array_stack(array))) {
            memset(out, 0, i * sizeof(usp_value *));
            return;
        }
        usp_shape shape = shape_from(&out[i]->type, 0);
        shape.sizes[0] = rows;
        out[i] = usp_with_shape(out[i], shape);
    }
}

void usp_map_fn(usp_body *function, void *context, usp_list elements, size_t count, usp_value **out)
{
    usp_graph *graph = usp_graph_of_tensors("map_fn", elements);
    size_t all = elements.count + count;
    mapping m = { .function = function,
                  .context = context,
                  .in_count = elements.count,
                  .out_count = count,
                  .arrays = calloc(all + 1, sizeof *m.arrays),
                  .rows = calloc(all + 2 * count + 1, sizeof(usp_value *)) };
    bool ok = m.arrays && m.rows;
    if (!ok)
        usp_graph_no_memory(graph, "map_fn");
    else if (!function || !count)
        usp_graph_refuse(graph, "map_fn", "needs a function that yields at least one tensor");
    else if (graph)
        build(&m, elements, m.rows + all + count, m.rows + all);
    for (size_t i = 0; i < count; i++)
        ok = ok && m.rows[all + i];
    for (size_t i = 0; i < count; i++)
        out[i] = ok ? m.rows[all + i] : NULL;
    free(m.arrays);
    free(m.rows);
}
