/* The matcher, views, transforms and the export. record_editor.py took TensorFlow's results. */
#include <stdio.h>
#include <unspool/control.h>
#include <unspool/editor.h>
#include <unspool/handles.h>
#include <unspool/input_ops.h>
#include <unspool/optimizers.h>
#include <unspool/tensor_array.h>

#include "tests/graph/recorded.h"

#define S USP_SHAPE
#define ANY_OP \
    {          \
        0      \
    }
#define NAMED(expression)    \
    {                        \
        .name = (expression) \
    }

static usp_value *a, *b, *c, *d, *n;
static usp_subgraph *view;
static usp_transform_info *info;

static usp_value *real(double number)
{
    return usp_scalar(graph, USP_FLOAT32, number);
}

/* c = a + b and d = c * b, where d also waits for n. Only an edit can give a mul a control edge. */
static int setup(void **state)
{
    usp_graph *first;
    graph_setup(state);
    assert_ok(usp_graph_new(&first, &test_err));
    a = usp_named("a", usp_scalar(first, USP_FLOAT32, 1));
    b = usp_named("b", usp_scalar(first, USP_FLOAT32, 2));
    n = usp_named("n", usp_group(first, NOTHING));
    c = usp_named("c", usp_add(a, b));
    d = usp_named("d", usp_mul(c, b));
    assert_ok(usp_subgraph_all(first, &view, &test_err));
    usp_transformer how = { .into = graph,
                            .orderings = &(usp_ordering){ d, n },
                            .ordering_count = 1 };
    assert_ok(usp_transform(view, &how, NULL, &test_err));
    usp_subgraph_free(view);
    usp_graph_free(first);

    usp_value **values[] = { &a, &b, &c, &d, &n };
    for (size_t i = 0; i < 5; i++)
        *values[i] = usp_graph_find(graph, (char[]){ "abcdn"[i], 0 });
    assert_ok(usp_subgraph_new(USP_LIST(d, c, d), &view, &test_err));
    return 0;
}

static int teardown(void **state)
{
    usp_subgraph_free(view);
    usp_transform_info_free(info);
    info = NULL;
    return graph_teardown(state);
}

static usp_status transform(usp_transformer how)
{
    usp_transform_info_free(info);
    return usp_transform(view, &how, &info, &test_err);
}

static void view_needs(usp_list roots)
{
    usp_subgraph_free(view);
    assert_ok(usp_subgraph_needed(roots, NOTHING, &view, &test_err));
}

/* Makes `other` the fixture's graph, and frees the old one. */
static void move_to(usp_graph *other)
{
    usp_session_free(session);
    usp_graph_free(graph);
    graph = other;
    assert_ok(usp_session_new(graph, &session, &test_err));
}

static usp_graph *new_graph(void)
{
    usp_graph *other;
    assert_ok(usp_graph_new(&other, &test_err));
    return other;
}

static const char *names(usp_list values)
{
    static char text[512];
    size_t size = 0;
    text[0] = '\0';
    for (size_t i = 0; i < values.count; i++)
        size += (size_t)snprintf(text + size, sizeof text - size, "%s%s", i ? " " : "",
                                 usp_value_name(values.items[i]));
    return text;
}

static size_t count_of(const char *type)
{
    usp_subgraph *all, *found;
    assert_ok(usp_subgraph_all(graph, &all, &test_err));
    assert_ok(usp_subgraph_filter(all, &(usp_matcher){ .type = type }, &found, &test_err));
    size_t count = usp_subgraph_ops(found).count;
    usp_subgraph_free(all);
    usp_subgraph_free(found);
    return count;
}

static bool fits(usp_value *op, usp_matcher matcher)
{
    bool answer;
    assert_ok(usp_matches(&matcher, op, &answer, &test_err));
    return answer;
}

#define FITS(op, ...) fits(op, (usp_matcher){ __VA_ARGS__ })

#define assert_verdict(name, op, ...) \
    assert_int_equal(FITS(op, __VA_ARGS__), number_at(recorded("fits/" name), 0))

static void assert_names(usp_list values, const char *name)
{
    char text[512];
    snprintf(text, sizeof text, "%s|", names(values));
    assert_string_equal(text, joined(recorded(name)));
}

static bool has_inputs(void *count, usp_value *op)
{
    return usp_op_inputs(op).count == *(size_t *)count;
}

static void a_matcher_tests_an_op_and_its_neighbours(void **state)
{
    (void)state;
    assert_true(FITS(c, 0) && FITS(c, .op = c) && !FITS(c, .op = d));
    assert_verdict("part of a name", usp_named("layer/bias", real(0)), .name = "r/b");
    assert_verdict("another name", c, .name = "^d$");
    assert_true(FITS(c, .type = "add") && !FITS(c, .type = "ad") && !FITS(c, .type = "addn"));
    assert_true(FITS(c, .test = has_inputs, .context = &(size_t){ 2 }));
    assert_false(FITS(a, .test = has_inputs, .context = &(size_t){ 2 }));

    assert_verdict("inputs", c, .inputs = USP_MATCHERS(NAMED("^a$"), NAMED("^b$")));
    assert_verdict("any input", c, .inputs = USP_MATCHERS(ANY_OP, { .op = b }));
    assert_verdict("inputs swapped", c, .inputs = USP_MATCHERS(NAMED("^b$"), NAMED("^a$")));
    assert_verdict("too few inputs", c, .inputs = USP_MATCHERS(NAMED("^a$")));
    assert_verdict("nested", d,
                   .inputs =
                       USP_MATCHERS({ .inputs = USP_MATCHERS(NAMED("a"), NAMED("b")) }, NAMED("b")),
                   .control_inputs = USP_MATCHERS(NAMED("n")));
    assert_verdict("no controls of c", c, .control_inputs = USP_NO_OPS);
    assert_verdict("no controls of d", d, .control_inputs = USP_NO_OPS);

    assert_verdict("readers", b, .outputs = &USP_MATCHERS(NAMED("c"), NAMED("d")),
                   .output_count = 1);
    assert_verdict("readers swapped", b, .outputs = &USP_MATCHERS(NAMED("d"), NAMED("c")),
                   .output_count = 1);
    assert_verdict("too few readers", b, .outputs = &USP_MATCHERS(NAMED("c")), .output_count = 1);
    assert_verdict("no readers", d, .outputs = &USP_NO_OPS, .output_count = 1);
    usp_value *parts[2];
    usp_split(usp_placeholder(graph, "x", USP_INT8, S(2)), 0, 2, parts);
    usp_add(parts[1], parts[1]);
    const usp_matchers readers[] = { USP_NO_OPS, USP_MATCHERS({ .type = "add" }, ANY_OP) };
    assert_true(FITS(parts[1], .outputs = readers, .output_count = 2));
    assert_false(FITS(parts[1], .outputs = readers, .output_count = 1));
    assert_ptr_equal(usp_op_output(parts[1], 0), parts[0]);
    assert_int_equal(usp_value_index(parts[1]), 1);
}

static void a_wrong_matcher_is_refused(void **state)
{
    (void)state;
    bool answer;
    usp_matcher endless = { .inputs = { &endless, 1 } };
    assert_fails(usp_matches(&endless, d, &answer, &test_err), USP_EINVAL, "nested 64 deep");
    assert_fails(usp_matches(&(usp_matcher)NAMED("(a"), d, &answer, &test_err), USP_EINVAL, "'(a'");
    assert_fails(usp_matches(NULL, d, &answer, &test_err), USP_EINVAL, "no matcher");
    assert_fails(usp_matches(&endless, NULL, &answer, &test_err), USP_EINVAL, "NULL");
    usp_value *op = usp_named("aaaaaaaaaaaaaaaaaaaa!", real(0));
    assert_fails(
        usp_matches(&(usp_matcher)NAMED("(*LIMIT_MATCH=99)^(a+)+$"), op, &answer, &test_err),
        USP_EINVAL, "limit");
}

static void a_view_knows_its_border(void **state)
{
    (void)state;
    assert_names(usp_subgraph_ops(view), "view/ops");
    assert_names(usp_subgraph_inputs(view), "view/inputs");
    assert_names(usp_subgraph_outputs(view), "view/outputs");
    assert_true(usp_subgraph_has(view, c) && !usp_subgraph_has(view, n));

    usp_subgraph *other;
    usp_value *e = usp_named("e", usp_neg(c));
    assert_ok(usp_subgraph_filter(view, &(usp_matcher)ANY_OP, &other, &test_err));
    assert_string_equal(names(usp_subgraph_outputs(other)), "c d");
    usp_subgraph_free(other);
    assert_ok(usp_subgraph_needed(USP_LIST(d), USP_LIST(c), &other, &test_err));
    assert_string_equal(names(usp_subgraph_ops(other)), "b n d");
    usp_subgraph_free(other);
    assert_ok(usp_subgraph_between(USP_LIST(a), USP_LIST(e), &other, &test_err));
    assert_string_equal(names(usp_subgraph_ops(other)), "c e");
    usp_subgraph_free(other);

    usp_graph *foreign = new_graph();
    assert_fails(usp_subgraph_new(USP_LIST(a, usp_group(foreign, NOTHING)), &other, &test_err),
                 USP_EINVAL, "another graph");
    assert_fails(usp_subgraph_new(USP_LIST(a, usp_add(a, n)), &other, &test_err), USP_EINVAL,
                 "add: 'n' is not a tensor");
    assert_fails(usp_subgraph_new(NOTHING, &other, &test_err), USP_EINVAL, "no op");
    usp_graph_free(foreign);
}

static void copies_get_scopes_and_placeholders(void **state)
{
    (void)state;
    assert_ok(usp_subgraph_copy(view, NULL, "k", &info, &test_err));
    usp_value *new_c = usp_transformed(info, c), *new_d = usp_transformed(info, d);
    assert_names(USP_LIST(new_c, new_d), "copy/ops");
    assert_names(usp_op_inputs(new_c), "copy/inputs of c");
    assert_names(usp_op_inputs(new_d), "copy/inputs of d");
    assert_names(usp_op_control_inputs(new_d), "copy/controls of d");
    assert_null(usp_transformed(info, a));
    feed(usp_graph_find(graph, "k/geph__a_0"), TENSOR(USP_FLOAT32, USP_SCALAR, 3));
    feed(usp_graph_find(graph, "k/geph__b_0"), TENSOR(USP_FLOAT32, USP_SCALAR, 4));
    feed(usp_graph_find(graph, "k/geph__b_0_1"), TENSOR(USP_FLOAT32, USP_SCALAR, 5));
    assert_recorded(new_d, "copy/d");

    assert_ok(transform((usp_transformer){ .dst_scope = "k" }));
    assert_names(USP_LIST(usp_transformed(info, c)), "copy/again");
    for (int i = 1; i < 12; i++) {
        char name[24];
        snprintf(name, sizeof name, "copy/c_%d", i);
        assert_ok(transform((usp_transformer){ 0 }));
        assert_names(USP_LIST(usp_transformed(info, c)), name);
    }
    assert_fails(transform((usp_transformer){ .src_scope = "k" }), USP_EINVAL,
                 "'c' is not in the scope 'k'");
    assert_fails(transform((usp_transformer){ .dst_scope = "k:" }), USP_EINVAL, "has a ':'");
    view_needs(USP_LIST(new_c));
    assert_ok(transform((usp_transformer){ .src_scope = "k", .dst_scope = "j/" }));
    assert_string_equal(usp_value_name(usp_transformed(info, new_c)), "j/c");
}

static usp_value *never_keep(usp_transform_info *state, usp_value *op)
{
    return usp_transform_op_if_inside_handler(state, op, false);
}

static void a_control_edge_is_copied_kept_or_dropped(void **state)
{
    (void)state;
    usp_graph *other = new_graph();
    assert_ok(transform((usp_transformer){ .control_handler = never_keep }));
    assert_int_equal(usp_op_control_inputs(usp_transformed(info, d)).count, 0);
    assert_ok(transform((usp_transformer){ .into = other }));
    assert_names(usp_op_control_inputs(usp_transformed(info, d)), "copy/controls elsewhere");
    usp_graph_free(other);
    view_needs(USP_LIST(d));
    assert_ok(transform((usp_transformer){ .control_handler = never_keep }));
    assert_string_equal(names(usp_op_control_inputs(usp_transformed(info, d))), "n_1");
}

/* Turns each add into what the context says. */
static usp_value *rewrite(usp_transform_info *state, usp_value *op, usp_list inputs)
{
    if (strcmp(usp_op_type(op), "add") != 0)
        return usp_copy_op_handler(state, op, inputs);
    switch (*(const char *)usp_transform_context(state)) {
    case '-':
        return usp_sub(inputs.items[0], inputs.items[1]);
    case 'i':
        return usp_cast(inputs.items[0], USP_INT32);
    case 'n':
        return usp_sub(inputs.items[0], n);
    case 'd':
        return usp_copy_op_handler(state, d, inputs);
    default:
        return NULL;
    }
}

static usp_status rewrite_as(const char *what)
{
    return transform((usp_transformer){ .op_handler = rewrite,
                                        .input_handler = usp_keep_if_possible_handler,
                                        .context = (char *)what });
}

static void handlers_change_ops_and_are_checked(void **state)
{
    (void)state;
    assert_ok(rewrite_as("-"));
    assert_value(usp_transformed(info, d), "float32[]", -2);
    assert_fails(rewrite_as("i"), USP_EINVAL, "'c' is float32[], but what replaces it is int32[]");
    assert_fails(rewrite_as("n"), USP_EINVAL, "add 'c': sub: 'n' is not a tensor");
    assert_fails(rewrite_as("d"), USP_EINVAL, "having its turn");
    assert_fails(rewrite_as("0"), USP_EINVAL, "add 'c': the handler gave NULL");
}

static usp_status replace(usp_value *target, usp_value *from, usp_value *to, usp_value **out)
{
    return usp_graph_replace(USP_LIST(target), &(usp_replacement){ from, to }, 1, out, &test_err);
}

static void graph_replace_copies_what_lies_between(void **state)
{
    (void)state;
    usp_value *out[3];
    assert_ok(
        usp_graph_replace(USP_LIST(d, b, a), &(usp_replacement){ a, real(10) }, 1, out, &test_err));
    assert_recorded(out[0], "replace/targets/0");
    assert_recorded(out[1], "replace/targets/1");
    assert_ptr_equal(out[1], b);
    assert_value(out[2], "float32[]", 10);
    assert_recorded(d, "replace/original");
    assert_ptr_equal(usp_op_inputs(out[0]).items[1], b);
    assert_ok(replace(d, a, d, out)); /* unrolls it once */
    assert_recorded(out[0], "replace/by the target");
    assert_ok(usp_graph_replace(USP_LIST(d), (usp_replacement[]){ { a, b }, { b, a } }, 2, out,
                                &test_err));
    assert_recorded(out[0], "replace/swap");
    assert_fails(usp_graph_replace(USP_LIST(d), NULL, 1, out, &test_err), USP_EINVAL, "NULL");
    assert_null(out[0]);

    assert_fails(replace(c, d, a, out), USP_EINVAL, "no target depends on 'd'");
    assert_null(out[0]);
    assert_fails(replace(d, a, n, out), USP_EINVAL, "what replaces it is not a tensor");
    assert_fails(replace(d, a, NULL, out), USP_EINVAL, "NULL");
    assert_fails(usp_graph_replace(USP_LIST(d), (usp_replacement[]){ { a, b }, { a, c } }, 2, out,
                                   &test_err),
                 USP_EINVAL, "'a' is replaced twice");

    usp_value *x = usp_placeholder(graph, "x", USP_FLOAT32, S(2));
    usp_value *open = usp_placeholder(graph, "open", USP_FLOAT32, S(USP_ANY));
    assert_ok(replace(usp_neg(x), x, open, out));
    feed(open, TENSOR(USP_FLOAT32, S(3), 1, 2, 3));
    assert_fails(FETCH(out[0]), USP_EINVAL, "takes float32[2], not float32[3]");
}

static usp_status reroute(usp_reroute edit)
{
    return transform((usp_transformer){ .reroutes = &edit, .reroute_count = 1 });
}

static void edits_reorder_ops_and_a_cycle_is_named(void **state)
{
    (void)state;
    usp_value *e = usp_named("e", usp_neg(b));
    view_needs(USP_LIST(d, e));
    size_t before = count_of(NULL);
    assert_fails(reroute((usp_reroute){ .from = a, .to = d }), USP_EINVAL,
                 "the edits make a cycle: 'c' needs 'd' needs 'c'");
    assert_fails(reroute((usp_reroute){ .from = b, .to = e }), USP_EINVAL, "'e' needs 'e'");
    assert_fails(
        transform((usp_transformer){ .orderings = &(usp_ordering){ n, d }, .ordering_count = 1 }),
        USP_EINVAL, "'n' needs 'd' needs 'n'");
    assert_fails(reroute((usp_reroute){ a, b, USP_LIST(d) }), USP_EINVAL, "'d' does not read 'a'");
    assert_int_equal(count_of(NULL), before);
    assert_ok(reroute((usp_reroute){ b, e, USP_LIST(c) }));
    assert_value(usp_transformed(info, d), "float32[]", -2);

    usp_value *first = usp_named("first", usp_neg(a)), *last = first;
    for (int i = 0; i < 20000; i++)
        last = usp_neg(last);
    view_needs(USP_LIST(last));
    assert_fails(reroute((usp_reroute){ .from = a, .to = last }), USP_EINVAL,
                 "19989 more, of which the last needs 'first'");
}

static void a_copy_trains_after_its_source_is_gone(void **state)
{
    (void)state;
    usp_value *w = usp_variable(graph, "w", USP_FLOAT32, USP_SCALAR), *dw;
    usp_value *start = usp_named("start", usp_assign(w, real(3)));
    usp_gradients(usp_square(w), USP_LIST(w), &dw);
    usp_value *step = usp_adam("adam", USP_LIST(w), USP_LIST(dw), real(1), NULL);
    usp_named("ftrl", usp_ftrl("ftrl", USP_LIST(w), USP_LIST(dw), real(1), NULL));
    usp_named("word", usp_constant(graph, STRINGS("kept")));
    usp_graph *other = new_graph();

    usp_subgraph_free(view);
    assert_ok(usp_subgraph_new(USP_LIST(start), &view, &test_err));
    assert_fails(transform((usp_transformer){ .into = other }), USP_EINVAL,
                 "assign 'start': copy: its variable 'w' must be copied too");
    assert_ok(transform((usp_transformer){ 0 }));
    assert_ptr_equal(usp_op_owner(usp_transformed(info, start)), w);

    usp_subgraph_free(view);
    assert_ok(usp_subgraph_all(graph, &view, &test_err));
    assert_ok(transform((usp_transformer){ .into = other }));
    step = usp_transformed(info, step);
    move_to(other);
    assert_ok(RUN(usp_graph_find(graph, "start"), usp_optimizer_reset(step)));
    assert_ok(RUN(step));
    assert_value(usp_graph_find(graph, "w"), "float32[]", 2);
    assert_ok(RUN(usp_optimizer_reset(usp_graph_find(graph, "ftrl"))));
    assert_value(usp_graph_find(graph, "ftrl/w/accumulator"), "float32[]", 0.1);
    assert_ok(FETCH(usp_graph_find(graph, "word")));
    assert_string_equal(joined(results), "kept|");
}

static void a_graph_keeps_one_node_for_a_stream(void **state)
{
    (void)state;
    const usp_field field = { .name = "x", .dtype = USP_INT32 };
    const usp_saver_options options = { sizeof options, 1, 1, .sequences = &field,
                                        .sequence_count = 1 };
    usp_saver *saver;
    assert_ok(usp_saver_new(&options, &saver, &test_err));
    usp_value *batch = usp_saver_batch(graph, saver), *x = usp_sequences_of(batch, "x");
    view_needs(USP_LIST(x));
    assert_ok(transform((usp_transformer){ 0 }));
    assert_ptr_equal(usp_transformed(info, batch), batch);

    usp_graph *other = new_graph();
    assert_ok(transform((usp_transformer){ .into = other }));
    assert_ptr_equal(usp_transformed(info, batch), usp_saver_batch(other, saver));
    usp_subgraph_free(view);
    assert_ok(usp_subgraph_new(USP_LIST(x), &view, &test_err));
    assert_fails(transform((usp_transformer){ .into = other }), USP_EINVAL, "must be copied too");
    usp_graph_free(other);
    move_to(new_graph());
    usp_saver_free(saver);
}

static void a_queue_is_shared_unless_it_is_in_the_view(void **state)
{
    (void)state;
    const usp_queue_options options = { sizeof options, .capacity = 4,
                                        .components = &(usp_component){ .dtype = USP_FLOAT32 },
                                        .component_count = 1 };
    usp_value *queue = usp_graph_queue(graph, &options), *put = usp_enqueue(queue, USP_LIST(c));
    usp_value *taken = usp_dequeue(queue), *other;
    assert_ok(replace(put, a, real(10), &other));
    assert_ok(RUN(put, other));
    assert_value(taken, "float32[]", 3);
    assert_fails(replace(taken, queue, usp_graph_queue(graph, &options), &other), USP_EINVAL,
                 "no target depends");

    view_needs(USP_LIST(put, taken));
    assert_ok(transform((usp_transformer){ 0 }));
    assert_fails(FETCH(usp_transformed(info, taken)), USP_ETIMEOUT, "timed out");
    assert_value(taken, "float32[]", 12);

    usp_graph *second = new_graph();
    assert_ok(transform((usp_transformer){ .into = second }));
    put = usp_transformed(info, put);
    taken = usp_transformed(info, taken);
    move_to(second);
    assert_ok(RUN(put));
    assert_value(taken, "float32[]", 3);
}

static void a_graph_keeps_one_store_of_handles(void **state)
{
    (void)state;
    usp_value *handle = usp_get_session_handle(c);
    usp_value *stored = usp_get_session_tensor(handle, USP_FLOAT32, USP_SCALAR), *other;
    view_needs(USP_LIST(handle));
    assert_ok(transform((usp_transformer){ 0 }));
    assert_ok(replace(stored, handle, usp_transformed(info, handle), &other));
    assert_value(other, "float32[]", 3);
}

typedef struct model {
    usp_value *w, *rate;
    usp_tensor_array rows;
} model;

static void below_three(void *context, usp_list in, usp_value **out)
{
    (void)context;
    out[0] = usp_less(in.items[0], usp_scalar(graph, USP_INT32, 3));
}

static void times_w(void *context, usp_list in, usp_value **out)
{
    const model *m = context;
    (void)in;
    out[0] = usp_after(USP_LIST(n), m->w);
}

static void one(void *context, usp_list in, usp_value **out)
{
    (void)context;
    (void)in;
    out[0] = real(1);
}

/* Multiplies by w in all steps but the first, and adds a row of the array. */
static void model_step(void *context, usp_list in, usp_value **out)
{
    const model *m = context;
    usp_value *t = in.items[0], *factor;
    usp_cond(usp_cast(t, USP_BOOL), times_w, one, context, 1, &factor);
    out[0] = usp_add(t, usp_scalar(graph, USP_INT32, 1));
    out[1] = usp_dropout(usp_mul(in.items[1], factor), usp_square(m->rate), 7, t);
    out[1] = usp_add(out[1], usp_tensor_array_read(m->rows, t));
}

/* Without dropout, y = (x + 1) w^2 + 2 w + 3. */
static usp_value *build_model(usp_value *x, model *m)
{
    usp_value *out[2];
    m->w = usp_variable(graph, "w", USP_FLOAT32, USP_SCALAR);
    m->rate = usp_placeholder(graph, "rate", USP_FLOAT32, USP_SCALAR);
    m->rows = usp_tensor_array_new(usp_scalar(graph, USP_INT32, 3), USP_FLOAT32, USP_SCALAR, 0);
    m->rows =
        usp_tensor_array_unstack(m->rows, usp_constant(graph, TENSOR(USP_FLOAT32, S(3), 1, 2, 3)));
    usp_while_loop(below_three, model_step, m, USP_LIST(usp_scalar(graph, USP_INT32, 0), x), out);
    return usp_named("y", usp_dropout(out[1], m->rate, 1, usp_scalar(graph, USP_INT32, 0)));
}

static void loops_and_their_gradients_are_copied(void **state)
{
    (void)state;
    model m;
    usp_value *y = build_model(a, &m), *dw, *out[2];
    usp_gradients(y, USP_LIST(m.w), &dw);
    assert_ok(RUN(usp_assign(m.w, real(5))));
    feed(m.rate, TENSOR(USP_FLOAT32, USP_SCALAR, 0));
    assert_ok(usp_graph_replace(USP_LIST(y, dw), &(usp_replacement){ a, b }, 1, out, &test_err));
    assert_value(y, "float32[]", 63);
    assert_value(dw, "float32[]", 22);
    assert_value(out[0], "float32[]", 88);
    assert_value(out[1], "float32[]", 32);
    usp_gradients(out[0], USP_LIST(b), out);
    assert_value(out[0], "float32[]", 25);

    usp_subgraph *inside;
    usp_subgraph_free(view);
    assert_ok(usp_subgraph_all(graph, &view, &test_err));
    assert_ok(usp_subgraph_filter(view, &(usp_matcher){ .type = "square" }, &inside, &test_err));
    assert_fails(usp_transform(inside, NULL, NULL, &test_err), USP_EINVAL, "its loop or branch");
    usp_subgraph_free(inside);

    usp_graph *other = new_graph();
    assert_ok(transform((usp_transformer){
        .into = other,
        .reroutes = &(usp_reroute){ .from = m.rate, .to = usp_scalar(other, USP_FLOAT32, 0) },
        .reroute_count = 1 }));
    dw = usp_transformed(info, dw);
    move_to(other);
    feed_nothing();
    assert_ok(RUN(usp_assign(usp_graph_find(graph, "w"), real(1))));
    assert_value(dw, "float32[]", 6);
}

static usp_value *whole(int number)
{
    return usp_scalar(graph, USP_INT32, number);
}

static usp_value *through_array(usp_value *x)
{
    usp_tensor_array array = usp_tensor_array_new(whole(1), USP_FLOAT32, USP_SCALAR, 0);
    return usp_tensor_array_read(usp_tensor_array_write(array, whole(0), x), whole(0));
}

static void pass_through_array(void *context, usp_list in, usp_value **out)
{
    (void)context;
    out[0] = usp_add(in.items[0], whole(1));
    out[1] = through_array(in.items[1]);
}

static void times_b(void *context, usp_list in, usp_value **out)
{
    (void)context;
    out[0] = usp_mul(in.items[0], b);
}

/* Fetches `y` together with what it is when b is 10. */
static void assert_both(usp_value *y, double before, double after)
{
    usp_value *other;
    assert_ok(replace(y, b, real(10), &other));
    assert_ok(FETCH(y, other));
    assert_tensor(&results[0], "float32[]", before);
    assert_tensor(&results[1], "float32[]", after);
}

static void a_replaced_version_has_its_own_arrays(void **state)
{
    (void)state;
    usp_value *da, *out[2];
    usp_gradients(usp_mul(through_array(a), b), USP_LIST(a), &da);
    assert_both(da, 2, 10);
    assert_both(through_array(b), 2, 10);
    usp_while_loop(below_three, pass_through_array, NULL, USP_LIST(whole(0), a), out);
    usp_gradients(usp_mul(out[1], b), USP_LIST(a), &da);
    assert_both(da, 2, 10);

    usp_map_fn(times_b, NULL, USP_LIST(usp_stack(USP_LIST(a, a), 0)), 1, out);
    usp_gradients(usp_reduce_sum(out[0], 0), USP_LIST(a), &da);
    assert_both(da, 4, 20);

    /* Only one of two reads leads to b. */
    usp_tensor_array empty = usp_tensor_array_new(whole(1), USP_FLOAT32, USP_SCALAR, 0);
    usp_tensor_array full = usp_tensor_array_write(empty, whole(0), a);
    usp_value *first = usp_tensor_array_read(full, whole(0));
    usp_gradients(usp_add(usp_mul(first, b), usp_tensor_array_read(full, whole(0))), USP_LIST(a),
                  &da);
    assert_both(da, 3, 11);

    assert_ok(replace(first, full.flow, usp_tensor_array_write(empty, whole(0), b).flow, out));
    assert_value(out[0], "float32[]", 2);
}

static void an_export_has_no_dropout(void **state)
{
    (void)state;
    model m;
    usp_value *y = build_model(c, &m), *new_y, *new_c;
    usp_inference what = { .outputs = USP_LIST(y), USP_LIST(c), session, &new_y, &new_c };
    usp_graph *frozen, *live;
    assert_fails(usp_export_inference(&what, &frozen, &test_err), USP_ESTATE, "'w' has not been");
    usp_value *start = usp_assign(m.w, real(5));
    assert_ok(RUN(start));
    assert_fails(
        usp_export_inference(&(usp_inference){ .outputs = USP_LIST(start), .freeze = session },
                             &live, &test_err),
        USP_EINVAL, "'w' is frozen");
    assert_ok(usp_export_inference(&(usp_inference){ .outputs = USP_LIST(y) }, &live, &test_err));
    assert_ok(usp_export_inference(&what, &frozen, &test_err));

    move_to(live);
    assert_int_equal(count_of("dropout") + count_of("square") + count_of("placeholder"), 0);
    assert_ok(RUN(usp_assign(usp_graph_find(graph, "w"), real(2))));
    assert_value(usp_graph_find(graph, "y"), "float32[]", 23);

    move_to(frozen);
    assert_int_equal(count_of("dropout") + count_of("variable") + count_of("read"), 0);
    assert_string_equal(names(USP_LIST(new_y, new_c)), "y c");
    feed(new_c, TENSOR(USP_FLOAT32, USP_SCALAR, 1));
    assert_value(new_y, "float32[]", 63);
}

#define editor_test(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        editor_test(a_matcher_tests_an_op_and_its_neighbours),
        editor_test(a_wrong_matcher_is_refused),
        editor_test(a_view_knows_its_border),
        editor_test(copies_get_scopes_and_placeholders),
        editor_test(a_control_edge_is_copied_kept_or_dropped),
        editor_test(handlers_change_ops_and_are_checked),
        editor_test(graph_replace_copies_what_lies_between),
        editor_test(edits_reorder_ops_and_a_cycle_is_named),
        editor_test(a_copy_trains_after_its_source_is_gone),
        editor_test(a_graph_keeps_one_node_for_a_stream),
        editor_test(a_queue_is_shared_unless_it_is_in_the_view),
        editor_test(a_graph_keeps_one_store_of_handles),
        editor_test(loops_and_their_gradients_are_copied),
        editor_test(a_replaced_version_has_its_own_arrays),
        editor_test(an_export_has_no_dropout),
    };
    recorded_load("tests/graph/editor.json");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
