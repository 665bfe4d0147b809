/* Stochastic tensors, their estimators and the surrogate loss. */
#include <math.h>
#include <unspool/control.h>
#include <unspool/gradients.h>
#include <unspool/stochastic.h>

#include "src/graph/node.h"
#include "tests/graph/fixture.h"
#include "tests/support/failing.h"

#define WITH(...) (&(usp_stochastic_options){ __VA_ARGS__ })
#define ARRAY(shape, ...) usp_constant(graph, TENSOR(USP_FLOAT64, shape, __VA_ARGS__))
#define VECTOR(...) ARRAY(USP_SHAPE(USP_COUNT_OF(double, __VA_ARGS__)), __VA_ARGS__)

static long until_failure = -1;

static bool fails_now(void)
{
    return until_failure >= 0 && until_failure-- == 0;
}

static usp_value *real(double x)
{
    return usp_scalar(graph, USP_FLOAT64, x);
}

static usp_value *whole(double x)
{
    return usp_scalar(graph, USP_INT32, x);
}

static usp_value *filled(usp_shape shape, double x)
{
    return usp_fill(usp_sizes(graph, shape), real(x));
}

static usp_stochastic *coins(usp_value *logits, uint64_t seed,
                             const usp_stochastic_options *options)
{
    return usp_stochastic_of(graph, USP_BERNOULLI, USP_PARAMS({ "logits", logits }), seed, NULL,
                             options);
}

static usp_stochastic *normal(usp_value *mu, const usp_stochastic_options *options)
{
    return usp_stochastic_of(graph, USP_NORMAL, USP_PARAMS({ "mu", mu }, { "sigma", real(2) }), 1,
                             whole(0), options);
}

static usp_value *value_of(const usp_stochastic *t)
{
    return usp_cast(usp_stochastic_value(t), USP_FLOAT64);
}

static usp_value *slope(usp_value *y, usp_value *x)
{
    usp_gradients(y, USP_LIST(x), &y);
    return y;
}

/* Two fair coins that show 1 and 0. */
static usp_stochastic *tossed(usp_value *logits, const usp_stochastic_options *options)
{
    usp_stochastic *t = coins(logits, 1, options);
    feed(usp_stochastic_value(t), TENSOR(USP_INT32, USP_SHAPE(2), 1, 0));
    return t;
}

static usp_value *surrogate_of(const usp_stochastic *t)
{
    return usp_surrogate_loss(USP_LIST(usp_square(usp_sub(value_of(t), real(0.25)))));
}

static void the_example_from_tensorflow(void **state)
{
    (void)state;
    usp_value *logits = VECTOR(0, 0), *surrogate = surrogate_of(tossed(logits, NULL));
    assert_value(surrogate, "float64[2]", 0.5625 * (1 - M_LN2), 0.0625 * (1 - M_LN2));
    assert_true(fabs(number_at(results, 0) - 0.1726047) + fabs(number_at(results, 1) - 0.0191783) <
                1e-7);
    assert_value(slope(surrogate, logits), "float64[2]", 0.28125, -0.03125);
}

static void properties_and_clones(void **state)
{
    (void)state;
    char name[] = "sigma";
    usp_value *mu = VECTOR(1, 2), *sigma = real(1);
    usp_stochastic *t =
        usp_stochastic_of(graph, USP_NORMAL, USP_PARAMS({ name, sigma }, { "mu", mu }), 1, NULL,
                          WITH(.name = "z", .type = { USP_MEAN_VALUE, 0, true }, .no_loss = true));
    name[0] = 'x';
    usp_params inputs = usp_stochastic_inputs(t);
    assert_int_equal(inputs.count, 2);
    assert_string_equal(inputs.items[0].name, "sigma");
    assert_true(inputs.items[0].value == sigma && inputs.items[1].value == mu);
    assert_ptr_equal(usp_stochastic_graph(t), graph);
    assert_ptr_equal(usp_graph_find(graph, "z"), usp_stochastic_value(t));
    assert_value(usp_stochastic_value(t), "float64[2]", 1, 2);
    assert_value(usp_stochastic_mean(t), "float64[2]", 1, 2);
    assert_value(usp_stochastic_entropy(t), "float64[2]", 1.4189385332046727, 1.4189385332046727);

    assert_refused(usp_stochastic_clone(t, USP_PARAMS({ "mu", mu }), 1, NULL, NULL), "sigma");
    usp_stochastic *clone = usp_stochastic_clone(t, inputs, 2, NULL, WITH(.name = "z"));
    assert_int_equal(usp_distribution_family(usp_stochastic_distribution(clone)), USP_NORMAL);
    assert_int_equal(usp_stochastic_value_type(clone).kind, USP_SAMPLE_AND_RESHAPE_VALUE);
    assert_false(usp_stochastic_value_type(clone).stop_gradient);
    assert_string_equal(usp_stochastic_name(t), "z");
    assert_string_equal(usp_stochastic_name(clone), "z_1");
    assert_string_equal(usp_stochastic_name(normal(mu, NULL)), "StochasticTensor");
    assert_null(usp_stochastic_clone(NULL, inputs, 1, NULL, NULL));
    assert_null(usp_stochastic_mean(NULL));
}

static void value_types_have_their_shapes(void **state)
{
    (void)state;
    usp_value *mu = filled(USP_SHAPE(2, 3), 1);
    usp_value *stacked = value_of(normal(mu, WITH(.type = { USP_SAMPLE_VALUE, 4, false })));
    usp_stochastic_options *folded = WITH(.type = { USP_SAMPLE_AND_RESHAPE_VALUE, 4, false });
    assert_string_equal(type_of(stacked), "float64[4,2,3]");
    assert_string_equal(type_of(value_of(normal(mu, NULL))), "float64[2,3]");
    assert_string_equal(type_of(value_of(normal(mu, WITH(.type.kind = USP_SAMPLE_VALUE)))),
                        "float64[1,2,3]");
    assert_string_equal(type_of(value_of(normal(mu, folded))), "float64[8,3]");
    assert_string_equal(type_of(value_of(normal(real(0), NULL))), "float64[]");
    assert_string_equal(type_of(value_of(normal(real(0), folded))), "float64[4]");

    usp_stochastic *t = normal(usp_with_shape(mu, USP_SHAPE(USP_ANY, USP_ANY)), folded);
    usp_value *flat = usp_reshape(stacked, USP_SHAPE(8, 3));
    usp_value *log_prob = usp_log_prob(usp_stochastic_distribution(t), stacked);
    assert_value(usp_reduce_all(usp_equal(value_of(t), flat), USP_ALL_AXES), "bool[]", 1);
    assert_value(usp_reduce_all(usp_equal(usp_score_function(t, real(1), NULL),
                                          usp_reshape(log_prob, USP_SHAPE(8, 3))),
                                USP_ALL_AXES),
                 "bool[]", 1);
}

static usp_value_kind default_kind(void)
{
    return usp_stochastic_value_type(normal(real(0), NULL)).kind;
}

static void *find_default_kind(void *out)
{
    *(usp_value_kind *)out = default_kind();
    return NULL;
}

static void scopes_nest_and_belong_to_a_thread(void **state)
{
    (void)state;
    usp_stochastic_type outer = usp_set_value_type((usp_stochastic_type){ .kind = USP_MEAN_VALUE });
    usp_stochastic_type inner =
        usp_set_value_type((usp_stochastic_type){ USP_SAMPLE_VALUE, 5, true });
    assert_string_equal(type_of(value_of(normal(real(0), NULL))), "float64[5]");
    assert_value(value_of(normal(real(7), WITH(.type.kind = USP_MEAN_VALUE))), "float64[]", 7);
    pthread_t thread;
    usp_value_kind elsewhere = USP_MEAN_VALUE;
    assert_int_equal(pthread_create(&thread, NULL, find_default_kind, &elsewhere), 0);
    pthread_join(thread, NULL);
    assert_int_equal(elsewhere, USP_SAMPLE_AND_RESHAPE_VALUE);
    usp_set_value_type(inner);
    assert_int_equal(default_kind(), USP_MEAN_VALUE);
    usp_set_value_type(outer);
    assert_int_equal(default_kind(), USP_SAMPLE_AND_RESHAPE_VALUE);
}

/* ---- Estimators ---- */

enum { DRAWS = 20000 };

/* The estimates are the rows of a gradient. Returns the variance of their first elements. */
static double check_unbiased(usp_value *estimates, double wanted)
{
    assert_ok(FETCH(estimates));
    size_t width = usp_tensor_count(results) / DRAWS;
    double sum = 0, squares = 0;
    for (size_t i = 0; i < DRAWS; i++) {
        double x = number_at(results, i * width);
        sum += x;
        squares += x * x;
    }
    double mean = sum / DRAWS, variance = squares / DRAWS - mean * mean;
    double error = sqrt(fmax(variance, 0) / DRAWS);
    if (!(fabs(mean - wanted) < 4 * error + 1e-9 && error < fabs(wanted) / 10))
        fail_msg("%g with an error of %g, not %g", mean, error, wanted);
    return variance;
}

/* The loss is the square of a draw's first element. */
static double check_family(usp_family family, usp_params params, bool stop, bool passes,
                           double wanted)
{
    usp_stochastic *t = usp_stochastic_of(graph, family, params, 3, NULL,
                                          WITH(.type = { USP_SAMPLE_AND_RESHAPE_VALUE, 1, stop }));
    assert_int_equal(usp_stochastic_has_loss(t), !passes);
    usp_value *x = value_of(t);
    x = usp_value_type(x)->rank > 1 ? usp_at(x, 1, 0) : x;
    assert_int_equal(usp_stochastic_loss(t, x) == NULL, passes);
    return check_unbiased(slope(usp_surrogate_loss(USP_LIST(usp_square(x))), params.items[0].value),
                          wanted);
}

static void both_estimators_match_closed_forms(void **state)
{
    (void)state;
    usp_value *one = filled(USP_SHAPE(DRAWS), 1), *pair = filled(USP_SHAPE(DRAWS, 2), 1);
    usp_params scalar = USP_PARAMS({ "mu", one }, { "sigma", real(2) });
    assert_true(check_family(USP_NORMAL, scalar, false, true, 2) <
                check_family(USP_NORMAL, scalar, true, false, 2));
    for (int stop = 0; stop < 2; stop++) {
        check_family(USP_NORMAL, USP_PARAMS({ "sigma", one }, { "mu", real(1) }), stop, !stop, 2);
        check_family(USP_MULTIVARIATE_NORMAL_DIAG,
                     USP_PARAMS({ "mu", pair }, { "diag_stdev", VECTOR(1, 3) }), stop, !stop, 2);
    }
    /* E x^2 is alpha (alpha + 1) / beta^2, sigmoid(logit), and a (a + 1) / (a + 1) / (a + 2). */
    check_family(USP_GAMMA, USP_PARAMS({ "alpha", one }, { "beta", real(2) }), false, false, 0.75);
    check_family(USP_BERNOULLI, USP_PARAMS({ "logits", one }), false, false, M_E / pow(1 + M_E, 2));
    check_family(USP_DIRICHLET, USP_PARAMS({ "alpha", pair }), false, false, 2.0 / 9);
}

static void a_mean_passes_gradients(void **state)
{
    (void)state;
    usp_value *logits = VECTOR(0, 0);
    usp_stochastic *t = coins(logits, 1, WITH(.type.kind = USP_MEAN_VALUE));
    assert_false(usp_stochastic_has_loss(t));
    assert_value(slope(surrogate_of(t), logits), "float64[2]", 0.125, 0.125);
}

static void a_chain_of_draws_is_unbiased(void **state)
{
    (void)state;
    /* The second coin's logit is the first coin, and only the second reaches the loss. */
    usp_value *logits = filled(USP_SHAPE(DRAWS), 0);
    usp_value *second = value_of(coins(value_of(coins(logits, 1, NULL)), 2, NULL));
    check_unbiased(slope(usp_surrogate_loss(USP_LIST(second)), logits),
                   (M_E / (1 + M_E) - 0.5) / 4);
}

static void a_loss_may_mix_draws_along_an_axis_of_one(void **state)
{
    (void)state;
    usp_value *logits = filled(USP_SHAPE(DRAWS, 3), 0), *direct = filled(USP_SHAPE(DRAWS, 1), 0);
    usp_value *heads = usp_reduce_sum(value_of(coins(logits, 1, NULL)), 1);
    assert_refused(usp_surrogate_loss(USP_LIST(heads)), "");
    usp_value *loss = usp_add(usp_square(usp_expand_dims(heads, 1)), direct);
    usp_value *surrogate = usp_surrogate_loss(USP_LIST(loss));
    check_unbiased(slope(surrogate, logits), 0.75);
    check_unbiased(slope(surrogate, direct), 1);

    usp_value *square =
        usp_reduce_sum(value_of(coins(filled(USP_SHAPE(3, 3), 0), 1, WITH(.name = "z"))), 1);
    assert_refused(usp_surrogate_loss(USP_LIST(square)),
                   "the loss of 'z' is float64[3,3], but the losses are float64[3]");
}

/* ---- Baselines ---- */

static usp_value *its_context(void *context, const usp_stochastic *t, usp_value *downstream)
{
    assert_true(t && downstream);
    return context;
}

static double variance_with(const usp_stochastic_options *options)
{
    usp_value *logits = filled(USP_SHAPE(DRAWS), 0);
    usp_value *loss = usp_add(value_of(coins(logits, 1, options)), real(3));
    usp_value *estimates = slope(usp_surrogate_loss(USP_LIST(loss)), logits);
    assert_ok(RUN(usp_reset_averages(graph)));
    check_unbiased(estimates, 0.25);
    return check_unbiased(estimates, 0.25);
}

static void baselines_lower_the_variance(void **state)
{
    (void)state;
    assert_true(variance_with(NULL) > 3);
    assert_true(variance_with(WITH(.baseline = real(3))) < 0.07);
    assert_true(variance_with(WITH(.baseline_fn = its_context, .context = real(3.25))) < 0.02);
    assert_true(variance_with(WITH(.average_decay = USP_BASELINE_DECAY)) < 0.001);
}

static void an_average_is_of_earlier_runs_and_can_be_restored(void **state)
{
    (void)state;
    usp_value *logits = VECTOR(0, 0),
              *loss = usp_placeholder(graph, NULL, USP_FLOAT64, USP_SHAPE(2));
    usp_stochastic *t = tossed(logits, WITH(.name = "z", .average_decay = 0.5));
    usp_value *gradient = slope(usp_stochastic_loss(t, loss), logits);
    usp_tensor *given = TENSOR(USP_FLOAT64, USP_SHAPE(2), 2, 4);
    double *numbers = given->data;
    feed(loss, given);
    assert_fails(FETCH(gradient), USP_ESTATE, "z/average");
    assert_ok(RUN(usp_reset_averages(graph)));
    assert_value(gradient, "float64[2]", 1, -2);
    numbers[0] = 8;
    assert_value(gradient, "float64[2]", 2.5, -0.5);
    numbers[0] = NAN;
    assert_ok(FETCH(gradient));
    numbers[0] = 8;

    assert_ok(FETCH(usp_stochastic_average(t)));
    usp_value *restore = usp_assign(usp_stochastic_average(t), usp_constant(graph, results));
    for (int resumed = 0; resumed < 2; resumed++) {
        assert_value(gradient, "float64[2]", 1.5, 0.5);
        assert_value(usp_stochastic_average(t), "float64[2]", 9.75, 1.75);
        usp_session_free(session);
        assert_ok(usp_session_new(graph, &session, &test_err));
        assert_ok(RUN(restore));
    }
}

/* ---- The surrogate loss ---- */

static usp_value *the_downstream(void *seen, const usp_stochastic *t, usp_value *downstream)
{
    (void)t;
    *(usp_value **)seen = downstream;
    return usp_zeros_like(downstream);
}

static void each_tensor_gets_the_losses_that_depend_on_it(void **state)
{
    (void)state;
    enum { TENSORS = 12, LOSSES = 150 };
    test_rng rng = { .seed = 4 };
    usp_value *values[TENSORS], *seen[TENSORS] = { 0 }, *losses[LOSSES];
    unsigned above[TENSORS];
    double sums[TENSORS] = { 0 };
    for (unsigned i = 0; i < TENSORS; i++) {
        size_t parent = i % 4 ? rng_below(&rng, i) : i;
        above[i] = 1U << i | (parent < i ? above[parent] : 0);
        values[i] = value_of(coins(parent < i ? values[parent] : VECTOR(0), i,
                                   WITH(.loss_fn = the_downstream, .context = &seen[i])));
    }
    for (size_t k = 0; k < LOSSES; k++) {
        size_t i = rng_below(&rng, TENSORS - 1);
        double amount = (double)rng_below(&rng, 1000000);
        losses[k] = usp_add(usp_mul(values[i], real(0)), real(amount));
        losses[k] = usp_after(USP_LIST(values[TENSORS - 1]), losses[k]); /* not a data edge */
        for (unsigned j = 0; j < TENSORS; j++)
            sums[j] += above[i] >> j & 1 ? amount : 0;
    }
    assert_non_null(usp_surrogate_loss((usp_list){ losses, LOSSES }));
    assert_null(seen[TENSORS - 1]);
    for (size_t i = 0; i < TENSORS - 1; i++)
        assert_value(seen[i], "float64[1]", sums[i]);
}

static void a_long_chain_costs_a_few_edges_a_step(void **state)
{
    (void)state;
    enum { STEPS = 500 };
    usp_value *losses[STEPS], *x = VECTOR(0);
    for (uint64_t i = 0; i < STEPS; i++)
        losses[i] = x = value_of(coins(x, i, NULL));
    size_t edges = 0, id = graph->node_count;
    assert_non_null(usp_surrogate_loss((usp_list){ losses, STEPS }));
    for (; id < graph->node_count; id++)
        edges += graph->nodes[id]->input_count;
    assert_in_range(edges, STEPS, 30 * STEPS);
}

static void below_three(void *context, usp_list in, usp_value **out)
{
    (void)context;
    out[0] = usp_less(in.items[0], whole(3));
}

static void add_context(void *context, usp_list in, usp_value **out)
{
    out[0] = usp_add(in.items[0], whole(1));
    out[1] = usp_add(in.items[1], context);
}

static void add_a_normal(void *options, usp_list in, usp_value **out)
{
    add_context(value_of(normal(in.items[1], options)), in, out);
}

static void add_a_surrogate(void *context, usp_list in, usp_value **out)
{
    add_context(usp_surrogate_loss(USP_LIST(context)), in, out);
}

static usp_value *looped(usp_body *body, void *context, usp_value *start)
{
    usp_value *out[2];
    usp_while_loop(below_three, body, context, USP_LIST(whole(0), start), out);
    return out[1];
}

static void loops_are_right_or_refused(void **state)
{
    (void)state;
    usp_value *zeros = VECTOR(0, 0);
    usp_value *thrice = looped(add_context, value_of(tossed(zeros, NULL)), VECTOR(0, 0));
    assert_value(slope(usp_surrogate_loss(USP_LIST(thrice)), zeros), "float64[2]", 1.5, 0);
    usp_value *doubled = looped(add_a_normal, NULL, zeros);
    assert_value(slope(usp_surrogate_loss(USP_LIST(doubled)), zeros), "float64[2]", 8, 8);
    assert_refused(looped(add_a_normal,
                          WITH(.name = "z", .type = { USP_SAMPLE_AND_RESHAPE_VALUE, 1, true }),
                          zeros),
                   "'z' needs a loss, which surrogate_loss cannot reach in a loop");
    assert_refused(looped(add_a_surrogate, zeros, zeros), "cannot stand in a loop");
}

static void wrong_arguments_are_refused(void **state)
{
    (void)state;
    usp_value *x = VECTOR(0, 0);
    assert_refused(coins(x, 1, WITH(.type.kind = 9)), "9 is not a kind");
    assert_refused(coins(x, 1, WITH(.type.stop_gradient = true)), "has no kind");
    assert_refused(coins(x, 1, WITH(.type = { USP_SAMPLE_VALUE, -1, false })), "n is -1");
    assert_refused(coins(x, 1, WITH(.average_decay = 1)), "average_decay is 1");
    assert_refused(coins(x, 1, WITH(.average_decay = NAN)), "average_decay");
    assert_refused(coins(x, 1, WITH(.baseline = x, .no_loss = true)), "only one of");
    assert_refused(coins(x, 1, WITH(.name = "a:b")), "':'");
    assert_refused(usp_stochastic_average(coins(x, 1, NULL)), "no moving average");
    assert_refused(surrogate_of(coins(x, 1, WITH(.baseline_fn = its_context))), "returned NULL");
    assert_refused(surrogate_of(coins(x, 1, WITH(.baseline = filled(USP_SHAPE(3, 2), 0)))),
                   "broadcast");
    assert_refused(usp_surrogate_loss(USP_LIST(x, real(1))), "rank 1 or more");
    assert_refused(usp_surrogate_loss(USP_LIST(x, NULL)), "loss 1 is NULL");
    assert_refused(usp_surrogate_loss(USP_LIST(x, VECTOR(1))), "float64[1]");
    assert_null(usp_surrogate_loss(NOTHING));
    assert_value(surrogate_of(tossed(x, WITH(.no_loss = true))), "float64[2]", 0.5625, 0.0625);
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    usp_value *logits = VECTOR(0, 0), *surrogate = NULL, *reset = NULL;
    for (long n = 0; !surrogate || !reset; n++) {
        until_failure = n;
        surrogate = surrogate_of(coins(logits, 1, WITH(.average_decay = 0.5)));
        reset = usp_reset_averages(graph);
        bool failed = until_failure < 0;
        until_failure = -1;
        assert_int_equal(usp_graph_check(graph, NULL), failed ? USP_ENOMEM : USP_OK);
        surrogate = failed ? NULL : surrogate;
        assert_int_equal(graph_teardown(NULL) | graph_setup(NULL), 0);
        logits = VECTOR(0, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(the_example_from_tensorflow),
        graph_test(properties_and_clones),
        graph_test(value_types_have_their_shapes),
        graph_test(scopes_nest_and_belong_to_a_thread),
        graph_test(both_estimators_match_closed_forms),
        graph_test(a_mean_passes_gradients),
        graph_test(a_chain_of_draws_is_unbiased),
        graph_test(a_loss_may_mix_draws_along_an_axis_of_one),
        graph_test(baselines_lower_the_variance),
        graph_test(an_average_is_of_earlier_runs_and_can_be_restored),
        graph_test(each_tensor_gets_the_losses_that_depend_on_it),
        graph_test(a_long_chain_costs_a_few_edges_a_step),
        graph_test(loops_are_right_or_refused),
        graph_test(wrong_arguments_are_refused),
        graph_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
