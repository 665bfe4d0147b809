/* Shapes, errors and gradients through draws. vectors.json has the values. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unspool/distributions.h>

#include "ops/gradient.h"
#include "tests/graph/fixture.h"

#define S USP_SHAPE
#define F32(shape, ...) usp_constant(graph, TENSOR(USP_FLOAT32, shape, __VA_ARGS__))
#define F64(shape, ...) usp_constant(graph, TENSOR(USP_FLOAT64, shape, __VA_ARGS__))
#define REAL(number) usp_scalar(graph, USP_FLOAT64, number)
#define ONES(...) usp_ones(usp_sizes(graph, S(__VA_ARGS__)), USP_FLOAT64)
#define SCALE F64(S(2, 2), 2, 1, 1, 2)
#define assert_run_fails(value, text) assert_fails(FETCH(value), USP_EINVAL, text)

static const usp_distribution *make(usp_family family, usp_value *a, usp_value *b, unsigned flags)
{
    static const char *const names[][2] = {
        { "alpha" }, { "n", "alpha" }, { "mu", "diag_stdev" }, { "mu", "sigma" }, { "df", "scale" }
    };
    const char *const *name = names[family - USP_DIRICHLET];
    const usp_param params[] = { { name[0], a }, { name[1], b } };
    return usp_distribution_of(graph, family, (usp_params){ params, name[1] ? 2 : 1 }, flags);
}

/* The same numbers, with no size known while building. */
static usp_value *hidden(usp_value *x)
{
    usp_shape shape = { .rank = x->type.rank };
    for (int i = 0; i < shape.rank; i++)
        shape.sizes[i] = USP_ANY;
    return feed(usp_placeholder(graph, NULL, x->type.dtype, shape), usp_constant_of(x));
}

static usp_value *known(usp_value *x)
{
    return x;
}

static void assert_runs_as(usp_value *value, const char *type)
{
    assert_ok(FETCH(value));
    assert_string_equal(usp_tensor_text(results).text, type);
}

static void check_batch(const usp_distribution *d, bool known_sizes, const char *event)
{
    char type[64];
    assert_value(usp_distribution_batch_shape(d), "int32[2]", 3, 2);
    snprintf(type, sizeof type, "float64[3,2,%s]", event);
    assert_runs_as(usp_mean(d), type);
    assert_runs_as(usp_variance(d), type);
    assert_runs_as(usp_stddev(d), type);
    assert_runs_as(usp_sample(d, 1, NULL), type);
    if (usp_is_continuous(d)) {
        assert_runs_as(usp_mode(d), type);
        assert_runs_as(usp_entropy(d), "float64[3,2]");
    }
    snprintf(type, sizeof type, "float64[5,4,3,2,%s]", event);
    usp_value *x = usp_sample_n(d, usp_sizes(graph, S(5, 4)), 1, usp_scalar(graph, USP_INT32, 0));
    assert_runs_as(x, type);
    if (known_sizes)
        assert_string_equal(type_of(x), type);
    assert_runs_as(usp_log_prob(d, usp_slice(x, 3, 0, 1)), "float64[5,4,3,2]");
    assert_value(usp_reduce_all(usp_is_finite(usp_log_prob(d, x)), USP_ALL_AXES), "bool[]", 1);
    assert_runs_as(usp_log_prob(d, usp_sample_n(d, usp_sizes(graph, S(0)), 1, NULL)),
                   "float64[0,3,2]");
}

static void parameters_and_values_broadcast(void **state)
{
    (void)state;
    usp_value *rows = F64(S(2, 2), 1, 2, 3, 4), *column = F64(S(3, 1), 2, 3, 9);
    usp_value *mu = F64(S(3, 1, 2), 1, 2, 3, 4, 5, 6);
    usp_value *matrices = F64(S(2, 2, 2), 2, 1, 1, 2, 5, -1, -1, 1);
    usp_value *alpha = F64(S(3, 2, 2), 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12);
    for (int i = 0; i < 2; i++) {
        usp_value *(*as)(usp_value *) = i ? known : hidden;
        const unsigned flags = USP_VALIDATE_ARGS; /* so each draw is checked too */
        check_batch(make(USP_DIRICHLET, as(alpha), NULL, flags), i, "2");
        check_batch(make(USP_DIRICHLET_MULTINOMIAL, as(column), as(rows), flags), i, "2");
        check_batch(make(USP_MULTIVARIATE_NORMAL_DIAG, as(mu), as(rows), flags), i, "2");
        check_batch(make(USP_MULTIVARIATE_NORMAL_FULL, as(mu), as(matrices), flags), i, "2");
        check_batch(make(USP_WISHART_FULL, as(column), as(matrices), flags), i, "2,2");
    }
}

static void each_value_meets_its_own_member(void **state)
{
    (void)state;
    const usp_distribution *d = make(USP_DIRICHLET, F64(S(2, 1, 2), 2, 1, 1, 3), NULL, 0);
    assert_value(usp_prob(d, F64(S(3, 2), 0.25, 0.75, 0.5, 0.5, 1, 0)), "float64[2,3]", 0.5, 1, 2,
                 1.6875, 0.75, 0);
    d = make(USP_DIRICHLET_MULTINOMIAL, REAL(2), F64(S(2, 2), 1, 1, 1, 2), 0);
    usp_value *counts = usp_constant(graph, TENSOR(USP_INT32, S(2, 1, 2), 2, 0, 0, 2));
    assert_value(usp_cast(usp_pmf(d, counts), USP_FLOAT32), "float32[2,2]", 1.0 / 3, 1.0 / 6,
                 1.0 / 3, 0.5);
}

static void sigma_is_the_dense_covariance(void **state)
{
    (void)state;
    usp_value *mu = F64(S(2, 2), 0, 0, 1, 1);
    const usp_distribution *d = make(USP_MULTIVARIATE_NORMAL_DIAG, mu, F64(S(2), 1, 2), 0);
    assert_value(usp_distribution_param(d, "sigma"), "float64[2,2,2]", 1, 0, 0, 4, 1, 0, 0, 4);
    assert_value(usp_distribution_param(d, "diag_stdev"), "float64[2]", 1, 2);
    d = make(USP_MULTIVARIATE_NORMAL_FULL, mu, hidden(F64(S(2, 2), 2, NAN, 1, 3)),
             USP_VALIDATE_ARGS);
    assert_value(usp_distribution_param(d, "sigma"), "float64[2,2,2]", 2, 1, 1, 3, 2, 1, 1, 3);
}

static void every_method_fails_on_a_bad_matrix(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        const bool normal = i % 2;
        usp_value *bad = F64(S(2, 2, 2), 2, 1, 1, 2, 1, 0, i < 2 ? 2 : NAN, 1), *mu = ONES(2);
        const usp_distribution *d = normal ? make(USP_MULTIVARIATE_NORMAL_FULL, mu, bad, 0)
                                           : make(USP_WISHART_FULL, REAL(3), hidden(bad), 0);
        usp_value *all[] = { usp_mean(d),
                             usp_variance(d),
                             usp_stddev(d),
                             usp_mode(d),
                             usp_entropy(d),
                             usp_sample(d, 1, NULL),
                             usp_log_prob(d, normal ? mu : SCALE),
                             usp_distribution_param(d, normal ? "sigma" : "scale") };
        for (size_t j = 0; j < sizeof all / sizeof(usp_value *); j++)
            assert_run_fails(all[j], normal ? "MultivariateNormalFull: sigma is not positive "
                                              "definite in batch member [1]"
                                            : "WishartFull: scale is not positive definite in "
                                              "batch member [1]");
    }
    assert_run_fails(usp_log_pdf(make(USP_WISHART_FULL, REAL(3), SCALE, 0), ONES(2, 2)),
                     "WishartFull: x is not positive definite");
}

static void wishart_refuses_few_degrees_of_freedom(void **state)
{
    (void)state;
    const usp_distribution *d = make(USP_WISHART_FULL, F64(S(2), 2, 1.5), hidden(SCALE), 0);
    usp_value *all[] = { usp_mean(d),    usp_variance(d),        usp_stddev(d),         usp_mode(d),
                         usp_entropy(d), usp_sample(d, 1, NULL), usp_log_prob(d, SCALE) };
    for (size_t i = 0; i < sizeof all / sizeof(usp_value *); i++)
        assert_run_fails(all[i], "df must be at least the scale's number of rows, but element 1");
    assert_run_fails(usp_mean(make(USP_WISHART_FULL, REAL(NAN), SCALE, 0)), "df must be");
}

static void validation_names_what_is_wrong(void **state)
{
    (void)state;
    const unsigned on = USP_VALIDATE_ARGS;
    usp_value *good = F64(S(2), 1, 2), *bad = F64(S(2), 1, 0), *skew = F64(S(2, 2), 2, 0, 1, 2);
    const usp_distribution *d = make(USP_DIRICHLET, good, NULL, on);
    assert_run_fails(usp_log_prob(d, F64(S(2, 2), 0.5, 0.5, 0.5, 0.25)),
                     "Dirichlet: the sum of x must be 1, but element 1 is 0.75");
    assert_run_fails(usp_log_prob(d, F64(S(2), -1, 2)), "x must be from 0 to 1");
    assert_ok(FETCH(usp_log_prob(d, bad)));
    assert_run_fails(usp_mean(make(USP_DIRICHLET, bad, NULL, on)), "alpha must be above 0");

    d = make(USP_DIRICHLET_MULTINOMIAL, F64(S(2), 3, 4), good, on);
    assert_run_fails(usp_log_prob(d, good), "the sum of x must be n, but element 1 is 3");
    assert_run_fails(usp_log_prob(d, F64(S(2), 1.5, 1.5)), "x must be a whole number");
    assert_run_fails(usp_mean(make(USP_DIRICHLET_MULTINOMIAL, REAL(-1), good, on)), "n must be");
    assert_run_fails(usp_mean(make(USP_MULTIVARIATE_NORMAL_DIAG, good, bad, on)),
                     "diag_stdev must be above 0");

    assert_run_fails(usp_log_prob(make(USP_WISHART_FULL, REAL(3), SCALE, on), skew),
                     "WishartFull: x must be symmetric");
    assert_run_fails(usp_entropy(make(USP_WISHART_FULL, REAL(3), skew, on)),
                     "WishartFull: scale must be symmetric");
    assert_value(usp_mean(make(USP_WISHART_FULL, REAL(3), skew, 0)), "float64[2,2]", 6, 3, 3, 6);
    assert_run_fails(usp_mode(make(USP_DIRICHLET, good, NULL, USP_REFUSE_NAN_STATS)),
                     "the mode must be defined");
}

static void sizes_that_differ_are_refused(void **state)
{
    (void)state;
    usp_value *three = F64(S(3), 1, 2, 3), *two = F64(S(2), 1, 2);
    assert_refused(make(USP_MULTIVARIATE_NORMAL_FULL, three, SCALE, 0), "do not agree");
    assert_refused(make(USP_WISHART_FULL, REAL(3), ONES(2, 3), 0), "scale must be square");
    assert_refused(make(USP_DIRICHLET, REAL(1), NULL, 0), "alpha must be at least a vector");
    assert_refused(usp_log_prob(make(USP_DIRICHLET, three, NULL, 0), two), "does not broadcast");
    assert_refused(usp_entropy(make(USP_DIRICHLET_MULTINOMIAL, REAL(1), two, 0)), "does not have");
    assert_refused(usp_cdf(make(USP_DIRICHLET, two, NULL, 0), two), "does not have");
    assert_run_fails(usp_mean(make(USP_MULTIVARIATE_NORMAL_FULL, hidden(three), SCALE, 0)), "");
    assert_run_fails(usp_log_prob(make(USP_DIRICHLET, hidden(three), NULL, 0), hidden(two)), "");
}

static void gradients_pass_through_normal_draws(void **state)
{
    (void)state;
    usp_value *mu = F64(S(2), 1, -1), *scale = REAL(3), *step = usp_scalar(graph, USP_INT32, 4);
    const usp_distribution *both[] = {
        make(USP_MULTIVARIATE_NORMAL_DIAG, mu, usp_mul(F64(S(2), 1, 2), scale), 0),
        make(USP_MULTIVARIATE_NORMAL_FULL, mu, usp_mul(SCALE, usp_square(scale)), 0),
    };
    for (int i = 0; i < 2; i++) {
        usp_value *x = usp_sample_n(both[i], usp_scalar(graph, USP_INT32, 5), 1, step), *slopes[2];
        assert_true(usp_is_reparameterized(both[i]));
        usp_gradients(x, USP_LIST(mu, scale), slopes);
        assert_value(slopes[0], "float64[2]", 5, 5);
        assert_ok(FETCH(slopes[1], usp_reduce_sum(usp_sub(x, mu), USP_ALL_AXES)));
        assert_true(fabs(3 * number_at(results, 0) / number_at(results + 1, 0) - 1) < 1e-12);
    }
}

static void tiny_alphas_give_draws_with_a_density(void **state)
{
    (void)state;
    const usp_distribution *d =
        make(USP_DIRICHLET, F32(S(3), 1e-8, 1e-8, 1e-30), NULL, USP_VALIDATE_ARGS);
    usp_value *x = usp_sample_n(d, usp_scalar(graph, USP_INT32, 200), 1, NULL);
    assert_value(usp_reduce_all(usp_is_finite(usp_log_prob(d, x)), 0), "bool[]", 1);
}

static void masked_padding_leaves_gradients_finite(void **state)
{
    (void)state;
    usp_value *alpha = F64(S(2), 1, 1), *slope = NULL;
    usp_value *all =
        usp_log_prob(make(USP_DIRICHLET, alpha, NULL, 0), F64(S(2, 2), 0.5, 0.5, 0, 0));
    usp_gradients(usp_at(all, 0, 0), USP_LIST(alpha), &slope);
    assert_value(usp_cast(slope, USP_FLOAT32), "float32[2]", 1 - log(2), 1 - log(2));
}

static void a_normal_may_be_padded_with_anything(void **state)
{
    (void)state;
    usp_value *mu = F64(S(2), 0, 0), *size = REAL(1), *slopes[2];
    usp_value *x = F64(S(3, 2), 2, 1, INFINITY, INFINITY, 1, NAN);
    const usp_distribution *both[] = {
        make(USP_MULTIVARIATE_NORMAL_DIAG, mu, usp_mul(ONES(2), usp_sqrt(size)), 0),
        make(USP_MULTIVARIATE_NORMAL_FULL, mu, usp_mul(F64(S(2, 2), 1, 0, 0, 1), size), 0),
    };
    for (int i = 0; i < 2; i++) {
        usp_value *all = usp_log_prob(both[i], x);
        assert_ok(FETCH(all));
        assert_true(number_at(results, 1) == -INFINITY && isnan(number_at(results, 2)));
        usp_gradients(usp_at(all, 0, 0), USP_LIST(mu, size), slopes);
        assert_value(slopes[0], "float64[2]", 2, 1);
        assert_value(slopes[1], "float64[]", 1.5);
    }
}

/* Each family, with `a` in its first parameter and `b` in its second, if it has one. */
static const usp_distribution *scaled(usp_family family, usp_value *a, usp_value *b)
{
    const usp_dtype dtype = a->type.dtype;
    usp_value *vector = usp_cast(F64(S(2), 1, 0.5), dtype);
    const bool matrix = family >= USP_MULTIVARIATE_NORMAL_FULL;
    const bool scalar = family == USP_DIRICHLET_MULTINOMIAL || family == USP_WISHART_FULL;
    return make(family, scalar ? a : usp_mul(a, vector),
                usp_mul(b, matrix ? usp_cast(SCALE, dtype) : vector), 0);
}

static void any_parameters_give_draws_or_a_named_error(void **state)
{
    (void)state;
    static const double numbers[] = { NAN, INFINITY, -1, 0, 1e-320, 1e-30, 3, 1e18, 1.7e308 };
    enum { COUNT = sizeof numbers / sizeof *numbers };
    usp_value *a = usp_placeholder(graph, NULL, USP_FLOAT64, USP_SCALAR);
    usp_value *b = usp_placeholder(graph, NULL, USP_FLOAT64, USP_SCALAR);
    for (int kind = 0; kind < 10; kind++) {
        const usp_family family = USP_DIRICHLET + kind / 2;
        const usp_dtype dtype = kind % 2 ? USP_FLOAT32 : USP_FLOAT64;
        const usp_distribution *d = scaled(family, usp_cast(a, dtype), usp_cast(b, dtype));
        usp_value *x = usp_sample_n(d, usp_sizes(graph, S(8)), 1, NULL);
        usp_value *density = usp_log_prob(d, family == USP_WISHART_FULL ? usp_mean(d) : x);
        for (int i = 0; i < COUNT * COUNT; i++) {
            const double first = numbers[i / COUNT], second = numbers[i % COUNT];
            feed_nothing();
            feed(a, TENSOR(USP_FLOAT64, USP_SCALAR, first));
            feed(b, TENSOR(USP_FLOAT64, USP_SCALAR, second));
            const bool ordinary = (first == 3 || first == 1e18) && second == 3;
            if (FETCH(x, density) != USP_OK) {
                assert_true(family >= USP_MULTIVARIATE_NORMAL_FULL && !ordinary);
                assert_non_null(strstr(test_err.message, usp_family_name(family)));
            } else if (ordinary) {
                assert_true(isfinite(number_at(results, 0)) && isfinite(number_at(results + 1, 0)));
            } else if (isnan(first)) {
                assert_true(isnan(number_at(results, 0)));
            }
        }
    }
}

static void the_thread_count_changes_no_bit(void **state)
{
    (void)state;
    for (int kind = 0; kind < 10; kind++) {
        const usp_dtype dtype = kind % 2 ? USP_FLOAT32 : USP_FLOAT64;
        usp_value *a = usp_scalar(graph, dtype, 9), *b = usp_scalar(graph, dtype, 2), *slope = NULL;
        const usp_distribution *d = scaled(USP_DIRICHLET + kind / 2, a, b);
        usp_value *x =
            usp_sample_n(d, usp_sizes(graph, S(5001)), 1, usp_scalar(graph, USP_INT32, 0));
        usp_value *density = usp_log_prob(d, usp_stop_gradient(x));
        usp_gradients(density, USP_LIST(a), &slope);
        usp_tensor seen[2][3] = { 0 };
        for (int i = 0; i < 2; i++) {
            usp_session *own = NULL;
            assert_ok(usp_session_new(graph, &own, &test_err));
            assert_ok(usp_session_set_threads(own, 1 + 2 * i, &test_err));
            assert_ok(usp_session_run(own, &(usp_run){ .fetches = USP_LIST(x, density, slope) },
                                      USP_SESSION_TIMEOUT, seen[i], &test_err));
            usp_session_free(own);
        }
        for (int j = 0; j < 3; j++) {
            assert_memory_equal(seen[0][j].data, seen[1][j].data, usp_tensor_bytes(&seen[0][j]));
            usp_tensor_free(&seen[0][j]);
            usp_tensor_free(&seen[1][j]);
        }
    }
}

static void every_row_is_tested(void **state)
{
    (void)state;
    assert_family_tested(usp_vectorwise_ops);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(parameters_and_values_broadcast),
        graph_test(each_value_meets_its_own_member),
        graph_test(sigma_is_the_dense_covariance),
        graph_test(every_method_fails_on_a_bad_matrix),
        graph_test(wishart_refuses_few_degrees_of_freedom),
        graph_test(validation_names_what_is_wrong),
        graph_test(sizes_that_differ_are_refused),
        graph_test(gradients_pass_through_normal_draws),
        graph_test(tiny_alphas_give_draws_with_a_density),
        graph_test(masked_padding_leaves_gradients_finite),
        graph_test(a_normal_may_be_padded_with_anything),
        graph_test(any_parameters_give_draws_or_a_named_error),
        graph_test(the_thread_count_changes_no_bit),
        cmocka_unit_test(every_row_is_tested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
