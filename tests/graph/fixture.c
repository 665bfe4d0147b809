#include "tests/graph/fixture.h"

#include <math.h>
#include <stdio.h>

#include "ops/family.h"

usp_graph *graph;
usp_session *session;
usp_tensor results[16];

static usp_tensor tensors[4096];
static usp_feed feeds[4096];
static const usp_op *tested[1024];
static size_t tensor_count, feed_count, tested_count;

int graph_setup(void **state)
{
    (void)state;
    assert_ok(usp_graph_new(&graph, &test_err));
    assert_ok(usp_session_new(graph, &session, &test_err));
    return 0;
}

/* test_gradients and test_optimizers answer for these. */
static bool is_for_training(const usp_op *op)
{
    for (const usp_op *row = usp_update_ops; row->name; row++)
        if (row == op)
            return true;
    return (op->flags & USP_OP_BACKWARD) || strcmp(op->name, "reference") == 0;
}

static bool was_tested(const usp_op *op)
{
    for (size_t i = 0; i < tested_count; i++)
        if (tested[i] == op)
            return true;
    return is_for_training(op);
}

int graph_teardown(void **state)
{
    (void)state;
    assert_ok(usp_graph_check(graph, &test_err));
    for (size_t i = 0; i < graph->node_count; i++)
        if (!was_tested(graph->nodes[i]->op))
            tested[tested_count++] = graph->nodes[i]->op;
    usp_session_free(session);
    usp_graph_free(graph);
    for (size_t i = 0; i < sizeof results / sizeof *results; i++)
        usp_tensor_free(&results[i]);
    while (tensor_count)
        usp_tensor_free(&tensors[--tensor_count]);
    feed_count = 0;
    return 0;
}

void assert_family_tested(const struct usp_op *family)
{
    for (const usp_op *op = family; op->name; op++)
        if (!was_tested(op))
            fail_msg("no test has the op %s", op->name);
}

const usp_op *const recorded_families[] = {
    usp_arrange_ops,   usp_assertion_ops,
    usp_bytes_ops,     usp_fold_ops,
    usp_function_ops,  usp_image_ops,
    usp_logic_ops,     usp_matrix_ops,
    usp_piecewise_ops, usp_segment_ops,
    usp_size_ops,      usp_softmax_ops,
    usp_stack_ops,     NULL,
};

/* Each has a program that calls assert_family_tested(). */
static const usp_op *const families_apart[] = {
    usp_bernoulli_ops,      usp_cholesky_ops,   usp_classifier_ops, usp_control_ops,
    usp_densify_ops,        usp_density_ops,    usp_divergence_ops, usp_domain_ops,
    usp_draw_ops,           usp_handle_ops,     usp_insert_ops,     usp_parse_ops,
    usp_pointwise_ops,      usp_quantized_ops,  usp_queue_ops,      usp_reader_ops,
    usp_session_tensor_ops, usp_size_list_ops,  usp_special_ops,    usp_tail_ops,
    usp_tensor_array_ops,   usp_triangular_ops, usp_vectorwise_ops, NULL,
};

static bool is_among(const usp_op *family, const usp_op *const *list)
{
    while (*list && *list != family)
        list++;
    return *list != NULL;
}

static bool has_own_program(const usp_op *family)
{
    return is_among(family, recorded_families) || is_among(family, families_apart);
}

void assert_rows_tested(bool streams)
{
    for (const usp_op *const *family = usp_op_families; *family; family++)
        for (const usp_op *op = *family; op->name; op++)
            if ((*family == usp_stream_ops) == streams && !has_own_program(*family) &&
                !was_tested(op))
                fail_msg("no test has the op %s", op->name);
}

static usp_tensor *new_tensor(usp_dtype dtype, int rank, const int64_t *shape)
{
    assert_true(tensor_count < sizeof tensors / sizeof *tensors);
    assert_ok(usp_tensor_new(dtype, rank, shape, &tensors[tensor_count], &test_err));
    return &tensors[tensor_count++];
}

#define SET(its_dtype, type, unused) \
    if (dtype == (its_dtype))        \
        ((type *)tensor->data)[i] = (type)numbers[i];
#define GET(its_dtype, type, unused)  \
    if (tensor->dtype == (its_dtype)) \
        return (double)((const type *)tensor->data)[index];

usp_tensor *tensor_of(usp_dtype dtype, usp_shape shape, const double *numbers, size_t count)
{
    usp_tensor *tensor = new_tensor(dtype, shape.rank, shape.sizes);
    assert_int_equal(usp_tensor_count(tensor), count);
    for (size_t i = 0; i < count; i++) {
        USP_EACH_NUMBER(SET, )
        SET(USP_BOOL, uint8_t, )
    }
    return tensor;
}

double number_at(const usp_tensor *tensor, size_t index)
{
    USP_EACH_NUMBER(GET, )
    return ((const uint8_t *)tensor->data)[index];
}

usp_tensor *strings_of(const char *const *texts, size_t count)
{
    usp_tensor *tensor = new_tensor(USP_STRING, 1, &(int64_t){ (int64_t)count });
    for (size_t i = 0; i < count; i++)
        ((usp_string *)tensor->data)[i] = (usp_string){ texts[i], strlen(texts[i]) };
    return tensor;
}

usp_value *feed(usp_value *value, const usp_tensor *tensor)
{
    size_t i = 0;
    while (i < feed_count && feeds[i].value != value)
        i++;
    assert_true(i < sizeof feeds / sizeof *feeds);
    feeds[i] = (usp_feed){ value, tensor };
    feed_count += i == feed_count;
    return value;
}

void feed_nothing(void)
{
    feed_count = 0;
}

usp_status run(usp_list fetches, usp_list targets)
{
    usp_run request = { feeds, feed_count, fetches, targets };
    return usp_session_run(session, &request, 0, results, &test_err);
}

void check_tensor(const usp_tensor *tensor, const char *type, const double *numbers, size_t count,
                  const char *file, int line)
{
    _assert_string_equal(usp_tensor_text(tensor).text, type, file, line);
    _assert_int_equal(usp_tensor_count(tensor), count, file, line);
    double slack = tensor->dtype == USP_FLOAT32 ? 1e-6 : tensor->dtype == USP_FLOAT64 ? 1e-14 : 0;
    for (size_t i = 0; i < count; i++) {
        double got = number_at(tensor, i), want = numbers[i];
        bool near = isfinite(want) && fabs(got - want) <= slack * fabs(want);
        if (!near && got != want && !(isnan(got) && isnan(want))) {
            print_error("element %zu is %.17g, not %.17g\n", i, got, want);
            _fail(file, line);
        }
    }
}

const char *joined(const usp_tensor *strings)
{
    static char text[512];
    size_t size = 0;
    text[0] = '\0';
    assert_int_equal(strings->dtype, USP_STRING);
    for (size_t i = 0; i < usp_tensor_count(strings) && size < sizeof text; i++)
        size += (size_t)snprintf(text + size, sizeof text - size, "%s|",
                                 ((const usp_string *)strings->data)[i].data);
    return text;
}

const char *type_of(const usp_value *value)
{
    static usp_shape_name name;
    assert_ok(usp_graph_check(graph, &test_err));
    name = usp_tensor_text(usp_value_type(value));
    return name.text;
}
