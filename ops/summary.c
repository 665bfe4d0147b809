/* Ops that describe a tensor for TensorBoard. Each holds its bytes until the run ends. */
#include "ops/summary.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <summary.pb-c.h>
#include <unspool/summary.h>

#include "ops/family.h"
#include "src/core/buffer.h"
#include "src/graph/region.h"

enum { SCALAR, HISTOGRAM, MERGE };

/* The edges 1e-12 * 1.1^k below 1e20, then DBL_MAX; the same below zero; and zero. */
enum { EDGES = 775, BUCKETS = 2 * EDGES + 1, CHUNK = 256 };

usp_status usp_summary_check_tag(const char *tag, usp_error *err)
{
    if (!tag || !*tag)
        return usp_fail(err, USP_EINVAL, "the tag is empty");
    if (!usp_is_utf8(tag))
        return usp_fail(err, USP_EINVAL, "the tag '%s' is not UTF-8", tag);
    return USP_OK;
}

/* protobuf-c gives NULL both for bad bytes and for no memory; this tells them apart. */
static void *noting_alloc(void *starved, size_t size)
{
    void *memory = malloc(size ? size : 1);
    if (!memory)
        *(bool *)starved = true;
    return memory;
}

static void noting_free(void *starved, void *memory)
{
    (void)starved;
    free(memory);
}

static int compare_tags(const void *left, const void *right)
{
    return strcmp((*(Pb__Value *const *)left)->tag, (*(Pb__Value *const *)right)->tag);
}

static usp_status check_tags(Pb__Value **values, size_t count, usp_error *err)
{
    for (size_t i = 0; i < count; i++) {
        usp_status st = usp_summary_check_tag(values[i]->tag, err);
        if (st != USP_OK)
            return st;
    }
    if (count > 1)
        qsort(values, count, sizeof(Pb__Value *), compare_tags);
    for (size_t i = 1; i < count; i++)
        if (compare_tags(&values[i - 1], &values[i]) == 0)
            return usp_fail(err, USP_EINVAL, "the tag '%s' comes twice", values[i]->tag);
    return USP_OK;
}

static usp_status too_large(usp_error *err)
{
    return usp_fail(err, USP_EINVAL, "the summary is over 1 GiB");
}

usp_status usp_summary_check(usp_string summary, usp_error *err)
{
    if (summary.size > USP_SUMMARY_MAX_BYTES)
        return too_large(err);
    if (!summary.size)
        return USP_OK;
    bool starved = false;
    ProtobufCAllocator allocator = { noting_alloc, noting_free, &starved };
    Pb__Summary *parsed =
        summary.data ? pb__summary__unpack(&allocator, summary.size, (const uint8_t *)summary.data)
                     : NULL;
    if (!parsed)
        return starved ? usp_no_memory(err)
                       : usp_fail(err, USP_EINVAL, "the bytes are not a serialized Summary");
    usp_status st = check_tags(parsed->values, parsed->n_values, err);
    pb__summary__free_unpacked(parsed, &allocator);
    return st;
}

static usp_status pack_value(Pb__Value *value, usp_bytes *out, usp_error *err)
{
    Pb__Summary summary = PB__SUMMARY__INIT;
    summary.n_values = 1;
    summary.values = &value;
    out->data = malloc(pb__summary__get_packed_size(&summary));
    if (!out->data)
        return usp_no_memory(err);
    out->size = pb__summary__pack(&summary, out->data);
    return USP_OK;
}

usp_status usp_summary_of_scalar(const char *tag, double number, usp_bytes *out, usp_error *err)
{
    Pb__Value value = PB__VALUE__INIT;
    value.tag = (char *)tag;
    value.has_scalar = true;
    value.scalar = (float)number;
    return pack_value(&value, out, err);
}

static char *tag_of(const usp_call *call)
{
    return (char *)call->attrs;
}

static usp_status yield(usp_call *call, usp_status st, usp_bytes bytes)
{
    call->held = bytes.data;
    *(usp_string *)call->out->data = (usp_string){ bytes.data, bytes.size };
    return st;
}

static void let_go(usp_call *call, bool run_succeeded)
{
    (void)run_succeeded;
    free(call->held);
}

static void read_numbers(const usp_tensor *x, size_t start, size_t count, double *out)
{
    usp_tensor from = { .dtype = x->dtype, .rank = 1, .shape = { (int64_t)count } }, to = from;
    from.data = (char *)x->data + start * usp_dtype_size(x->dtype);
    to.dtype = USP_FLOAT64;
    to.data = out;
    usp_cast_tensor(&from, &to);
}

static usp_status numbers_shape(const usp_call *call, usp_error *err)
{
    const usp_tensor *x = call->in[0];
    if (x->dtype == USP_BOOL || x->dtype == USP_STRING)
        return usp_wrong_type("numbers", x, err);
    if (call->node->op == &usp_summary_ops[SCALAR] && x->rank)
        return usp_wrong_type("a scalar", x, err);
    *call->out = (usp_tensor){ .dtype = USP_STRING };
    return USP_OK;
}

static usp_status scalar_run(usp_call *call, usp_error *err)
{
    double number = 0;
    usp_bytes bytes = { 0 };
    read_numbers(call->in[0], 0, 1, &number);
    usp_status st = usp_summary_of_scalar(tag_of(call), number, &bytes, err);
    return yield(call, st, bytes);
}

static void set_limits(double *limits)
{
    double edge = 1e-12;
    limits[EDGES] = 0;
    for (size_t k = 1; k <= EDGES; k++) {
        limits[EDGES + k] = k < EDGES ? edge : DBL_MAX;
        limits[EDGES - k] = -limits[EDGES + k];
        edge *= 1.1;
    }
}

/* The first bucket whose limit is above x, or the last. Branches would be mispredicted. */
static size_t bucket_of(const double *limits, double x)
{
    size_t first = 0;
    for (size_t count = BUCKETS; count > 1; count -= count / 2)
        first += (limits[first + count / 2 - 1] <= x) * (count / 2);
    return first;
}

static usp_status tally(const usp_tensor *x, Pb__Histogram *h, usp_error *err)
{
    double numbers[CHUNK];
    size_t total = usp_tensor_count(x);
    h->has_min = h->has_max = h->has_count = h->has_sum = h->has_sum_squares = true;
    h->min = DBL_MAX;
    h->max = -DBL_MAX;
    h->count = (double)total;
    for (size_t done = 0; done < total; done += CHUNK) {
        size_t count = total - done < CHUNK ? total - done : CHUNK;
        read_numbers(x, done, count, numbers);
        for (size_t i = 0; i < count; i++) {
            double number = numbers[i];
            if (!isfinite(number))
                return usp_fail(err, USP_EINVAL, "element %zu is %s", done + i,
                                isnan(number) ? "NaN" : "infinite");
            h->min = number < h->min ? number : h->min;
            h->max = number > h->max ? number : h->max;
            h->sum += number;
            h->sum_squares += number * number;
            h->buckets[bucket_of(h->limits, number)]++;
        }
    }
    return USP_OK;
}

/* Of each run of empty buckets, only the last is kept. */
static size_t squeeze(double *limits, double *buckets)
{
    size_t kept = 0;
    for (size_t i = 0; i < BUCKETS; i++) {
        if (buckets[i] == 0 && i + 1 < BUCKETS && buckets[i + 1] == 0)
            continue;
        limits[kept] = limits[i];
        buckets[kept++] = buckets[i];
    }
    return kept;
}

static usp_status histogram_run(usp_call *call, usp_error *err)
{
    double limits[BUCKETS], buckets[BUCKETS] = { 0 };
    Pb__Histogram histogram = PB__HISTOGRAM__INIT;
    histogram.limits = limits;
    histogram.buckets = buckets;
    set_limits(limits);
    usp_status st = tally(call->in[0], &histogram, err);
    if (st != USP_OK)
        return usp_fail(err, st, "'%s': %s", tag_of(call), err ? err->message : "");
    histogram.n_limits = histogram.n_buckets = squeeze(limits, buckets);

    Pb__Value value = PB__VALUE__INIT;
    value.tag = tag_of(call);
    value.histogram = &histogram;
    usp_bytes bytes = { 0 };
    st = pack_value(&value, &bytes, err);
    return yield(call, st, bytes);
}

static usp_status merge_shape(const usp_call *call, usp_error *err)
{
    for (size_t i = 0; i < call->in_count; i++)
        if (call->in[i]->dtype != USP_STRING)
            return usp_wrong_type("strings", call->in[i], err);
    *call->out = (usp_tensor){ .dtype = USP_STRING };
    return USP_OK;
}

/* Serialized messages that are joined read as one, with the repeated fields of all. */
static usp_status join(const usp_call *call, usp_buffer *whole, usp_error *err)
{
    for (size_t i = 0; i < call->in_count; i++) {
        const usp_string *parts = call->in[i]->data;
        for (size_t k = 0, count = usp_tensor_count(call->in[i]); k < count; k++) {
            usp_status st = usp_summary_check(parts[k], err);
            if (st != USP_OK)
                return st;
            if (parts[k].size > USP_SUMMARY_MAX_BYTES - whole->size)
                return too_large(err);
            if (parts[k].size && !usp_buffer_append(whole, parts[k].data, parts[k].size))
                return usp_no_memory(err);
        }
    }
    return usp_summary_check((usp_string){ (const char *)whole->data, whole->size }, err);
}

static usp_status merge_run(usp_call *call, usp_error *err)
{
    usp_buffer whole = { 0 };
    usp_status st = usp_buffer_reserve(&whole, 0) ? join(call, &whole, err) : usp_no_memory(err);
    if (st != USP_OK)
        usp_buffer_clear(&whole);
    return yield(call, st, (usp_bytes){ whole.data, whole.size });
}

#define SUMMARY .flags = USP_OP_NO_GRAD, .release = let_go

const usp_op usp_summary_ops[] = {
    [SCALAR] = { .name = "scalar_summary", SUMMARY, .shape = numbers_shape, .run = scalar_run },
    [HISTOGRAM] = { .name = "histogram_summary",
                    SUMMARY,
                    .shape = numbers_shape,
                    .run = histogram_run },
    [MERGE] = { .name = "merge_summaries", SUMMARY, .shape = merge_shape, .run = merge_run },
    { 0 },
};

static usp_value *tagged(const usp_op *op, const char *tag, usp_value *x)
{
    usp_error err;
    if (usp_summary_check_tag(tag, &err) != USP_OK)
        return usp_graph_fail(x ? x->node->graph : NULL, op->name, &err);
    return usp_node_add(&(usp_node_spec){
        .op = op, .inputs = USP_LIST(x), .attrs = (char *)tag, .attrs_size = strlen(tag) + 1 });
}

usp_value *usp_scalar_summary(const char *tag, usp_value *x)
{
    return tagged(&usp_summary_ops[SCALAR], tag, x);
}

usp_value *usp_histogram_summary(const char *tag, usp_value *x)
{
    return tagged(&usp_summary_ops[HISTOGRAM], tag, x);
}

usp_value *usp_merge_summaries(usp_list summaries)
{
    return usp_apply(&usp_summary_ops[MERGE], summaries);
}

usp_value *usp_merge_all_summaries(usp_graph *graph)
{
    if (!graph)
        return NULL;
    const char *what = usp_summary_ops[MERGE].name;
    pthread_mutex_lock(&graph->lock);
    usp_value **found = calloc(graph->node_count + 1, sizeof(usp_value *)), *merged;
    size_t count = 0;
    for (size_t i = 0; found && i < graph->node_count; i++) {
        usp_node *node = graph->nodes[i];
        if (node->region == usp_region_current(graph) &&
            (node->op == &usp_summary_ops[SCALAR] || node->op == &usp_summary_ops[HISTOGRAM]))
            found[count++] = node->outputs;
    }
    pthread_mutex_unlock(&graph->lock);

    if (!found)
        merged = usp_graph_fail(graph, what, &(usp_error){ USP_ENOMEM, "out of memory" });
    else if (!count)
        merged = usp_graph_refuse(graph, what, "the graph has no summary");
    else
        merged = usp_merge_summaries((usp_list){ found, count });
    free(found);
    return merged;
}
