#include <math.h>

#include "ops/gradient.h"
#include "tests/graph/gradient_cases.h"

#define S USP_SHAPE
#define F32(shape, ...) usp_constant(graph, TENSOR(USP_FLOAT32, shape, __VA_ARGS__))
#define F64(shape, ...) usp_constant(graph, TENSOR(USP_FLOAT64, shape, __VA_ARGS__))
#define I32(shape, ...) usp_constant(graph, TENSOR(USP_INT32, shape, __VA_ARGS__))

#define NUDGE 1e-6

static usp_tensor *random_tensor(test_rng *rng, int rank, const int64_t *sizes)
{
    double numbers[4096];
    usp_shape shape = { .rank = rank };
    size_t count = 1;
    for (int i = 0; i < rank; i++)
        count *= (size_t)(shape.sizes[i] = sizes[i]);
    assert_true(count <= sizeof numbers / sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = (double)rng_below(rng, 1 << 30) / (1 << 29) - 1;
    return tensor_of(USP_FLOAT64, shape, numbers, count);
}

static double number_of(usp_value *scalar)
{
    assert_ok(FETCH(scalar));
    return number_at(results, 0);
}

static bool graph_has(const char *row, size_t from_id)
{
    for (size_t id = from_id; id < graph->node_count; id++)
        if (strcmp(graph->nodes[id]->op->name, row) == 0)
            return true;
    return false;
}

static void check_input(const char *row, usp_value *loss, usp_tensor *input, usp_value *gradient)
{
    usp_tensor got;
    assert_non_null(input);
    assert_ok(FETCH(gradient));
    assert_ok(usp_tensor_copy(results, &got, &test_err));
    assert_string_equal(usp_tensor_text(&got).text, usp_tensor_text(input).text);
    double *x = input->data, largest = 0;
    for (size_t i = 0; i < usp_tensor_count(input); i++) {
        double kept = x[i];
        x[i] = kept + NUDGE;
        double above = number_of(loss);
        x[i] = kept - NUDGE;
        double slope = (above - number_of(loss)) / (2 * NUDGE);
        x[i] = kept;
        if (!(fabs(number_at(&got, i) - slope) <= 1e-7 * (1 + fabs(slope))))
            fail_msg("%s: element %zu of the gradient of %s is %.12g, but the slope is %.12g", row,
                     i, usp_tensor_text(input).text, number_at(&got, i), slope);
        largest = fmax(largest, fabs(slope));
    }
    usp_tensor_free(&got);
    if (largest < 1e-4)
        fail_msg("%s: the case hardly depends on %s", row, usp_tensor_text(input).text);
}

static void check_case(const gradient_case *c, bool sizes_known)
{
    test_rng rng = { .seed = 1 };
    usp_value *x[MOST_CASE_INPUTS] = { 0 }, *dx[MOST_CASE_INPUTS] = { 0 };
    usp_tensor *inputs[MOST_CASE_INPUTS] = { 0 };
    size_t first_id = graph->node_count;
    for (size_t i = 0; i < c->input_count; i++) {
        usp_shape shape = c->shapes[i];
        inputs[i] = random_tensor(&rng, shape.rank, shape.sizes);
        for (int axis = 0; !sizes_known && axis < shape.rank; axis++)
            shape.sizes[axis] = USP_ANY;
        x[i] = feed(usp_placeholder(graph, NULL, USP_FLOAT64, shape), inputs[i]);
    }
    usp_value *y = c->build(x);
    assert_ok(FETCH(y));
    assert_true(graph_has(c->row, first_id));

    /* Unequal weights, so that a gradient in the wrong place shows. */
    usp_value *weights = usp_constant(graph, random_tensor(&rng, results->rank, results->shape));
    usp_value *loss = usp_reduce_sum(usp_mul(y, weights), USP_ALL_AXES);
    usp_gradients(loss, (usp_list){ x, c->input_count }, dx);
    for (size_t i = 0; i < c->input_count; i++)
        check_input(c->row, loss, inputs[i], dx[i]);
}

static const gradient_case *const case_lists[] = {
    gradient_cases,          special_gradient_cases, control_gradient_cases,
    kl_gradient_cases,       scalar_gradient_cases,  draw_gradient_cases,
    discrete_gradient_cases, vector_gradient_cases,  NULL,
};

static bool is_checked(const usp_op *op)
{
    for (const gradient_exemption *e = gradient_exemptions; e->row; e++)
        if (strcmp(e->row, op->name) == 0)
            return true;
    for (const gradient_case *const *list = case_lists; *list; list++)
        for (const gradient_case *c = *list; op->grad && c->row; c++)
            if (strcmp(c->row, op->name) == 0)
                return true;
    if (op->grad)
        return false;
    return op->flags & USP_OP_BACKWARD ? graph_has(op->name, 0) : op->flags & USP_OP_NO_GRAD;
}

static void every_row_matches_finite_differences(void **state)
{
    (void)state;
    for (const gradient_case *const *list = case_lists; *list; list++)
        for (const gradient_case *c = *list; c->row; c++) {
            check_case(c, true);
            check_case(c, false);
        }
    for (const usp_op *const *family = usp_op_families; *family; family++)
        for (const usp_op *op = *family; op->name; op++)
            if (!is_checked(op))
                fail_msg("the op %s needs USP_OP_NO_GRAD or a case in gradient_cases.c", op->name);
}

static usp_value *gradient(usp_value *y, usp_value *x)
{
    usp_value *dx = x;
    usp_gradients(y, USP_LIST(x), &dx);
    return dx;
}

static void gradients_sum_stop_and_pass_through_xs(void **state)
{
    (void)state;
    usp_value *x = F32(S(2), 2, 3), *h = usp_square(x), *d[3];
    usp_value *y = usp_add(usp_mul(h, x), usp_mul(usp_stop_gradient(x), x));
    usp_gradients(y, USP_LIST(x, h, y), d);
    assert_value(d[0], "float32[2]", 14, 30);
    assert_value(d[1], "float32[2]", 2, 3);
    assert_value(d[2], "float32[2]", 1, 1);
    assert_value(gradient(d[0], x), "float32[2]", 12, 18);
    assert_value(gradient(usp_cast(h, USP_FLOAT64), x), "float32[2]", 4, 6);
    assert_value(gradient(usp_maximum(x, F32(S(2), 2, 4)), x), "float32[2]", 0.5, 0);
    assert_value(gradient(usp_relu(usp_sub(x, F32(S(1), 2))), x), "float32[2]", 0, 1);
}

static void the_youngest_user_is_summed_first(void **state)
{
    (void)state;
    usp_value *x = F32(S(1), 1), *small = usp_mul(x, F32(S(1), 1));
    usp_value *up = usp_mul(x, F32(S(1), 1e10)), *down = usp_mul(x, F32(S(1), -1e10));
    assert_value(gradient(usp_add(usp_add(up, small), down), x), "float32[1]", 1);
}

static void a_reread_variable_is_the_variable(void **state)
{
    (void)state;
    usp_value *v = usp_variable(graph, "v", USP_FLOAT64, S(1));
    assert_ok(RUN(usp_assign(v, F64(S(1), 3))));
    usp_value *again = usp_after(NOTHING, v), *y = usp_mul(usp_square(again), v);
    assert_value(gradient(y, v), "float64[1]", 27);
    assert_value(gradient(y, again), "float64[1]", 18);
}

static void an_embedding_has_a_sparse_gradient(void **state)
{
    (void)state;
    /* Far too large to be made. */
    usp_value *table = usp_placeholder(graph, "table", USP_FLOAT32, S(INT64_C(1) << 50, 2));
    usp_value *first = usp_gather(table, I32(S(1, 2), 7, 5));
    usp_value *second = usp_mul(usp_gather(table, I32(USP_SCALAR, 7)), F32(S(2), 3, 4));
    usp_value *ids = NULL, *rows = NULL;
    assert_true(usp_sparse_parts(gradient(usp_add(first, second), table), &ids, &rows));
    assert_value(ids, "int64[3]", 7, 7, 5);
    assert_value(rows, "float32[3,2]", 6, 8, 1, 1, 1, 1);
    usp_value *tied = usp_add(second, table);
    assert_false(usp_sparse_parts(gradient(tied, table), &ids, &rows));

    usp_value *small = F32(S(2), 1, 2);
    assert_fails(FETCH(gradient(usp_gather(small, I32(S(1), 2)), small)), USP_EINVAL,
                 "id 2 (element 0) is not a row of float32[2]");
}

static void a_deep_graph_needs_no_deep_stack(void **state)
{
    (void)state;
    usp_value *x = F64(USP_SCALAR, 1), *y = x;
    for (int i = 0; i < 10000; i++)
        y = usp_add(y, x);
    assert_value(gradient(y, x), "float64[]", 10001);
}

static void empty_values_have_gradients(void **state)
{
    (void)state;
    usp_value *none = usp_constant(graph, tensor_of(USP_FLOAT32, S(0, 2), NULL, 0));
    usp_value *bias = F32(S(2), 1, 2), *y = usp_reduce_mean(usp_add(none, bias), 0);
    assert_value(y, "float32[2]", NAN, NAN);
    assert_value(gradient(y, bias), "float32[2]", 0, 0);
    assert_empty(gradient(y, none), "float32[0,2]");
}

static void what_has_no_gradient_is_refused(void **state)
{
    (void)state;
    usp_value *x = usp_named("x", F32(S(2), 1, 2)), *z = usp_named("z", F32(USP_SCALAR, 0.5));
    usp_value *n = usp_named("n", I32(USP_SCALAR, 1)), *y = usp_named("y", usp_exp(x)), *d[2];
    usp_gradients(y, USP_LIST(x, z), d);
    assert_null(d[1]);
    assert_refused(d[0], "gradients: no gradient flows from 'y' to 'z'");
    assert_refused(gradient(usp_stop_gradient(x), x), "no gradient flows");
    assert_refused(gradient(usp_cast(usp_cast(x, USP_INT32), USP_FLOAT32), x), "no gradient flows");
    assert_refused(gradient(y, n), "'n' is not float32 or float64");
    assert_refused(gradient(n, x), "'n' is not float32 or float64");
    assert_refused(gradient(NULL, x), "NULL");
    assert_refused(gradient(y, NULL), "NULL");
    assert_refused(gradient(usp_named("d", usp_dropout(x, z, 0, n)), z),
                   "dropout 'd' has no gradient for its input 'z'");
    usp_value *once = usp_named("once", gradient(usp_square(usp_at(x, 0, 1)), x));
    assert_refused(gradient(once, x), "unslice 'once' has no gradient");

    usp_graph *other = NULL;
    assert_ok(usp_graph_new(&other, &test_err));
    assert_refused(gradient(y, usp_scalar(other, USP_FLOAT32, 1)), "another graph");
    usp_graph_free(other);
}

/* Any tensor may be fed, so a backward op cannot trust the sizes that reach it. */
static void a_gradient_of_the_wrong_size_fails_the_run(void **state)
{
    (void)state;
    usp_value *x = usp_placeholder(graph, "x", USP_FLOAT32, S(USP_ANY, USP_ANY));
    usp_value *ids =
        feed(usp_placeholder(graph, NULL, USP_INT32, S(USP_ANY)), TENSOR(USP_INT32, S(1), 0));
    feed(x, TENSOR(USP_FLOAT32, S(2, 2), 1, 2, 3, 4));
    usp_value *ys[] = { usp_slice(x, 0, 0, 1), usp_concat(USP_LIST(x, x), 0),
                        usp_reshape(x, S(1, USP_ANY)), usp_gather(x, ids),
                        usp_add(x, F32(S(2, 1), 1, 2)) };
    const usp_tensor *wrong = TENSOR(USP_FLOAT32, S(1, 3), 1, 2, 3);
    for (size_t i = 0; i < sizeof ys / sizeof(usp_value *); i++) {
        usp_value *d[2];
        usp_gradients(ys[i], USP_LIST(x, ys[i]), d);
        feed(d[1], i < 4 ? wrong : TENSOR(USP_FLOAT32, S(2, 3), 1, 2, 3, 4, 5, 6));
        assert_fails(FETCH(d[0]), USP_EINVAL, ",3] and float32[");
    }
}

static void the_graph_exports_to_graphviz(void **state)
{
    (void)state;
    usp_value *v = usp_variable(graph, "a\"b\\N &lt;\n\x1b\xff<é>", USP_INT8, S(USP_ANY)),
              *parts[2];
    usp_split(v, 0, 2, parts);
    usp_group(graph, USP_LIST(usp_assign(v, parts[1])));
    usp_bytes dot;
    assert_ok(usp_graph_to_dot(graph, &dot, &test_err));
    assert_int_equal(strlen(dot.data), dot.size);
    assert_string_equal(
        dot.data,
        "digraph unspool {\n  node [shape=box];\n"
        "  n0 [label=\"a\\\"b\\\\N &amp;lt;\\\\n\\\\x1b\\\\xff<é>\\nvariable int8[?]\"];\n"
        "  n1 [label=\"split_1\\nsplit\"];\n  n0 -> n1;\n"
        "  n2 [label=\"assign_2\\nassign int8[?]\"];\n"
        "  n1 -> n2 [label=\":1 int8[?]\"];\n  n0 -> n2 [style=dotted];\n"
        "  n3 [label=\"group_3\\ngroup\"];\n  n2 -> n3 [style=dashed];\n}\n");
    usp_bytes_free(&dot);

    static char name[20000];
    usp_named(memset(name, 'w', sizeof name - 1), v);
    assert_ok(usp_graph_to_dot(graph, &dot, &test_err));
    assert_true(dot.size < 1000 && strstr(dot.data, "www...\\nvariable"));
    usp_bytes_free(&dot);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(every_row_matches_finite_differences),
        graph_test(gradients_sum_stop_and_pass_through_xs),
        graph_test(the_youngest_user_is_summed_first),
        graph_test(a_reread_variable_is_the_variable),
        graph_test(an_embedding_has_a_sparse_gradient),
        graph_test(a_deep_graph_needs_no_deep_stack),
        graph_test(empty_values_have_gradients),
        graph_test(what_has_no_gradient_is_refused),
        graph_test(a_gradient_of_the_wrong_size_fails_the_run),
        graph_test(the_graph_exports_to_graphviz),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
