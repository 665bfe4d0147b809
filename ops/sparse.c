/* Sparse gradients. One is a `scatter` node, which would make the dense table. Those who can work
 * on ids and rows take its inputs instead, and then no run needs it. */
#include <inttypes.h>
#include <stdlib.h>

#include "ops/gradient.h"

enum { SCATTER, MERGE_ROWS };

usp_status usp_check_sparse(const usp_tensor *table, const usp_tensor *ids, const usp_tensor *rows,
                            usp_error *err)
{
    usp_tensor expected = *ids;
    expected.dtype = table->dtype;
    for (int i = 1; i < table->rank && expected.rank < USP_MAX_RANK; i++)
        expected.shape[expected.rank++] = table->shape[i];
    if (!usp_types_fit(rows, &expected))
        return usp_mismatch("the rows and what their ids select differ", rows, &expected, err);
    return USP_OK;
}

usp_status usp_check_ids(const usp_tensor *table, const usp_tensor *ids, usp_error *err)
{
    for (size_t i = 0, count = usp_tensor_count(ids); i < count; i++)
        if (usp_id_at(ids, i) < 0 || usp_id_at(ids, i) >= table->shape[0])
            return usp_fail(err, USP_EINVAL, "id %" PRId64 " (element %zu) is not a row of %s",
                            usp_id_at(ids, i), i, usp_tensor_text(table).text);
    return USP_OK;
}

void usp_add_row(const usp_tensor *to, size_t to_row, const usp_tensor *from, size_t from_row,
                 size_t width)
{
    size_t bytes = width * usp_dtype_size(to->dtype);
    usp_tensor a = { .dtype = to->dtype, .rank = 1, .shape = { (int64_t)width } }, b = a;
    a.data = (char *)to->data + to_row * bytes;
    b.data = (char *)from->data + from_row * bytes;
    usp_add_tensors(&a, &b, &a);
}

static usp_status scatter_shape(const usp_call *call, usp_error *err)
{
    usp_take_like(call, 2);
    return usp_check_sparse(call->out, call->in[0], call->in[1], err);
}

static usp_status scatter_run(usp_call *call, usp_error *err)
{
    const usp_tensor *ids = call->in[0], *rows = call->in[1];
    usp_status st = usp_check_ids(call->out, ids, err);
    if (st != USP_OK)
        return st;
    memset(call->out->data, 0, usp_tensor_bytes(call->out));
    size_t count = usp_tensor_count(ids), width = count ? usp_tensor_count(rows) / count : 0;
    for (size_t i = 0; width && i < count; i++)
        usp_add_row(call->out, (size_t)usp_id_at(ids, i), rows, i, width);
    return USP_OK;
}

/* The third output is room for sorting. */
static usp_status merge_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *ids = call->in[0], *rows = call->in[1];
    int64_t count = usp_sizes_known(ids) ? (int64_t)usp_tensor_count(ids) : USP_ANY;
    usp_tensor *merged = &call->out[1];
    if (rows->rank - ids->rank >= USP_MAX_RANK)
        return usp_mismatch("the result would have too many axes", ids, rows, err);
    call->out[0] = (usp_tensor){ .dtype = USP_INT64, .rank = 1, .shape = { count } };
    *merged = (usp_tensor){ .dtype = rows->dtype, .rank = 1, .shape = { count } };
    call->out[2] = (usp_tensor){ .dtype = USP_INT64, .rank = 2, .shape = { 2, count } };
    for (int i = ids->rank; i < rows->rank; i++)
        merged->shape[merged->rank++] = rows->shape[i];
    return usp_check_sparse(merged, ids, rows, err);
}

/* The places of the ids by ascending id, and by place among equal ones: a radix sort. */
static const uint64_t *sort_places(const usp_tensor *ids, size_t count, uint64_t *room)
{
    uint64_t *places = room, *next = room + count, bits = 0;
    for (size_t i = 0; i < count; i++) {
        places[i] = i;
        bits |= (uint64_t)usp_id_at(ids, i);
    }
    for (unsigned shift = 0; shift < 64 && bits >> shift; shift += 8) {
        size_t starts[257] = { 0 };
        for (size_t i = 0; i < count; i++)
            starts[((uint64_t)usp_id_at(ids, i) >> shift & 255) + 1]++;
        for (size_t digit = 1; digit < 256; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            next[starts[(uint64_t)usp_id_at(ids, places[i]) >> shift & 255]++] = places[i];
        uint64_t *sorted = next;
        next = places;
        places = sorted;
    }
    return places;
}

static usp_status merge_run(usp_call *call, usp_error *err)
{
    (void)err;
    const usp_tensor *ids = call->in[0], *rows = call->in[1];
    size_t count = usp_tensor_count(ids), unique = 0;
    if (!count)
        return USP_OK;
    size_t width = usp_tensor_count(rows) / count;
    const uint64_t *places = sort_places(ids, count, call->out[2].data);
    int64_t *merged = call->out[0].data;
    memset(call->out[1].data, 0, usp_tensor_bytes(rows));
    for (size_t i = 0; i < count; i++) {
        int64_t id = usp_id_at(ids, places[i]);
        if (!unique || merged[unique - 1] != id)
            merged[unique++] = id;
        if (width)
            usp_add_row(&call->out[1], unique - 1, rows, places[i], width);
    }
    for (size_t i = unique; i < count; i++)
        merged[i] = merged[unique - 1];
    return USP_OK;
}

const usp_op usp_sparse_ops[] = {
    [SCATTER] = { .name = "scatter",
                  .flags = USP_OP_PURE | USP_OP_BACKWARD,
                  .shape = scatter_shape,
                  .run = scatter_run },
    [MERGE_ROWS] = { .name = "merge_rows",
                     .flags = USP_OP_PURE | USP_OP_BACKWARD,
                     .shape = merge_shape,
                     .run = merge_run },
    { 0 },
};

usp_value *usp_sparse(usp_value *table, usp_value *ids, usp_value *rows)
{
    usp_node_spec spec = { .op = &usp_sparse_ops[SCATTER], .inputs = USP_LIST(ids, rows) };
    return usp_node_like(spec, table);
}

usp_value *usp_sparse_with(usp_value *gradient, usp_value *ids, usp_value *rows)
{
    const usp_node *node = gradient->node;
    return usp_sparse(node->input_count > 2 ? node->inputs[2] : gradient, ids, rows);
}

bool usp_is_sparse(const usp_value *gradient)
{
    return gradient && gradient->node->op == &usp_sparse_ops[SCATTER];
}

bool usp_sparse_parts(const usp_value *gradient, usp_value **ids, usp_value **rows)
{
    if (!usp_is_sparse(gradient))
        return false;
    *ids = gradient->node->inputs[0];
    *rows = gradient->node->inputs[1];
    return true;
}

void usp_merge_rows(usp_value **ids, usp_value **rows)
{
    *ids = usp_node_add(&(usp_node_spec){
        .op = &usp_sparse_ops[MERGE_ROWS], .inputs = USP_LIST(*ids, *rows), .output_count = 3 });
    *rows = *ids ? *ids + 1 : NULL;
}

usp_value *usp_sparse_join(usp_list gradients)
{
    usp_value *total = gradients.items[0];
    usp_shape list = { total->type.rank, { USP_ANY } };
    bool joins = gradients.count > 1; /* reshaping to a list of rows needs their sizes */
    for (int i = 1; i < list.rank; i++) {
        list.sizes[i] = total->type.shape[i];
        joins &= list.sizes[i] > 0;
    }
    if (!joins) {
        for (size_t i = 1; i < gradients.count; i++)
            total = usp_add(total, gradients.items[i]);
        return total;
    }

    usp_value **ids = calloc(2 * gradients.count, sizeof(usp_value *));
    if (!ids)
        return usp_graph_no_memory(total->node->graph, "gradients");
    usp_value **rows = ids + gradients.count;
    for (size_t i = 0; i < gradients.count; i++) {
        usp_sparse_parts(gradients.items[i], &ids[i], &rows[i]);
        ids[i] = usp_reshape(usp_cast(ids[i], USP_INT64), USP_SHAPE(USP_ANY));
        rows[i] = usp_reshape(rows[i], list);
    }
    usp_value *all_ids = usp_concat((usp_list){ ids, gradients.count }, 0);
    total = usp_sparse_with(total, all_ids, usp_concat((usp_list){ rows, gradients.count }, 0));
    free(ids);
    return total;
}
