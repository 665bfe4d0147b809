/* KL against Monte Carlo, its shapes and its registry. test_values.c checks the digits. */
#include <math.h>
#include <unspool/gradients.h>

#include "ops/probability/distribution.h"
#include "tests/graph/fixture.h"

#define OF(family, ...) usp_distribution_of(graph, family, USP_PARAMS(__VA_ARGS__), 0)
#define ARRAY(shape, ...) usp_constant(graph, TENSOR(USP_FLOAT64, shape, __VA_ARGS__))
#define VECTOR(...) ARRAY(USP_SHAPE(USP_COUNT_OF(double, __VA_ARGS__)), __VA_ARGS__)

static usp_value *real(double x)
{
    return usp_scalar(graph, USP_FLOAT64, x);
}

static usp_distribution *normal(usp_value *mu, usp_value *sigma)
{
    return OF(USP_NORMAL, { "mu", mu }, { "sigma", sigma });
}

static usp_distribution *diagonal(usp_value *mu, usp_value *stdev)
{
    return OF(USP_MULTIVARIATE_NORMAL_DIAG, { "mu", mu }, { "diag_stdev", stdev });
}

static usp_distribution *full(usp_value *mu, usp_value *sigma)
{
    return OF(USP_MULTIVARIATE_NORMAL_FULL, { "mu", mu }, { "sigma", sigma });
}

static usp_distribution *dirichlet(usp_value *alpha)
{
    return OF(USP_DIRICHLET, { "alpha", alpha });
}

static void check_by_sampling(const usp_distribution *a, const usp_distribution *b)
{
    enum { DRAWS = 20000 };
    usp_value *x = usp_sample_n(a, usp_sizes(graph, USP_SHAPE(DRAWS)), 7, NULL);
    usp_value *ratio = usp_sub(usp_log_prob(a, x), usp_log_prob(b, x));
    usp_value *mean = usp_reduce_mean(ratio, 0);
    assert_ok(FETCH(usp_kl(a, b), mean, usp_reduce_mean(usp_square(usp_sub(ratio, mean)), 0)));
    assert_true(usp_tensor_alike(&results[0], &results[1]));
    for (size_t i = 0; i < usp_tensor_count(results); i++) {
        double kl = number_at(&results[0], i), error = sqrt(number_at(&results[2], i) / DRAWS);
        assert_true(error < kl / 20);
        assert_true(fabs(kl - number_at(&results[1], i)) < 4 * error);
    }
}

static void every_pair_agrees_with_monte_carlo(void **state)
{
    (void)state;
    usp_value *two = VECTOR(2, 0.75), *other = VECTOR(0.5, 3),
              *rows = ARRAY(USP_SHAPE(2, 2), 2, 1, 1, 2);
    usp_value *covariances = ARRAY(USP_SHAPE(2, 2, 2), 1, -0.5, -0.5, 3, 4, 1, 1, 1);
    const usp_distribution *gamma = OF(USP_GAMMA, { "alpha", two }, { "beta", real(2) });
    check_by_sampling(normal(two, other), normal(real(1), two));
    check_by_sampling(gamma, OF(USP_GAMMA_WITH_SOFTPLUS, { "alpha", real(4) }, { "beta", other }));
    check_by_sampling(OF(USP_CHI2, { "df", other }), gamma);
    check_by_sampling(OF(USP_BETA, { "a", two }, { "b", real(3) }),
                      OF(USP_BETA_WITH_SOFTPLUS, { "a", other }, { "b", real(0) }));
    check_by_sampling(OF(USP_BERNOULLI, { "logits", two }), OF(USP_BERNOULLI, { "p", real(0.2) }));
    check_by_sampling(dirichlet(rows), dirichlet(VECTOR(0.5, 5)));
    check_by_sampling(diagonal(rows, two), diagonal(two, other));
    check_by_sampling(diagonal(rows, two), full(other, covariances));
    check_by_sampling(full(rows, rows), diagonal(two, other));
    check_by_sampling(full(two, covariances), full(rows, rows));
}

static usp_value *unsized(const usp_tensor *tensor)
{
    usp_shape shape = { .rank = tensor->rank };
    for (int i = 0; i < shape.rank; i++)
        shape.sizes[i] = USP_ANY;
    return feed(usp_placeholder(graph, NULL, tensor->dtype, shape), tensor);
}

static void both_batches_broadcast(void **state)
{
    (void)state;
    usp_value *column = unsized(TENSOR(USP_FLOAT64, USP_SHAPE(2, 1, 1), 0, 2));
    usp_value *row = unsized(TENSOR(USP_FLOAT64, USP_SHAPE(3, 1), 0, 2, 4));
    usp_value *one = VECTOR(1), *unit = ARRAY(USP_SHAPE(1, 1), 1);
    assert_value(usp_kl(normal(column, one), normal(row, one)), "float64[2,3,1]", 0, 2, 8, 2, 0, 2);
    assert_value(usp_kl(diagonal(column, one), diagonal(row, one)), "float64[2,3]", 0, 2, 8, 2, 0,
                 2);
    assert_value(usp_kl(full(column, unit), full(row, unit)), "float64[2,3]", 0, 2, 8, 2, 0, 2);
    assert_value(usp_kl(dirichlet(ARRAY(USP_SHAPE(2, 1, 2), 1, 1, 2, 1)),
                        dirichlet(ARRAY(USP_SHAPE(2, 2), 1, 1, 2, 1))),
                 "float64[2,2]", 0, 1 - M_LN2, M_LN2 - 0.5, 0);
}

static void what_does_not_fit_is_refused(void **state)
{
    (void)state;
    usp_value *one = VECTOR(1), *two = VECTOR(1, 2), *single = usp_scalar(graph, USP_FLOAT32, 1);
    assert_refused(usp_kl(normal(one, one), normal(single, single)), "float64 and float32");
    assert_refused(usp_kl(normal(two, one), normal(VECTOR(1, 2, 3), one)), "");
    assert_refused(usp_kl(normal(one, one), NULL), "a distribution is NULL");
    assert_refused(usp_kl(dirichlet(two), dirichlet(one)), "sizes differ: 2 and 1");
    assert_refused(usp_kl(diagonal(one, one), diagonal(two, two)), "sizes differ: 1 and 2");
    assert_null(usp_kl(NULL, NULL));

    usp_value *later = unsized(TENSOR(USP_FLOAT64, USP_SHAPE(1), 1));
    assert_fails(FETCH(usp_kl(diagonal(two, two), diagonal(later, later))), USP_EINVAL,
                 "event's size");
    assert_fails(FETCH(usp_kl(dirichlet(two), dirichlet(later))), USP_EINVAL, "event's size");
}

static void bad_parameters_give_nan_unless_masked(void **state)
{
    (void)state;
    usp_value *bad = VECTOR(-1, NAN), *one = real(1);
    const usp_distribution *pairs[][2] = {
        { normal(one, bad), normal(one, bad) },
        { OF(USP_CHI2, { "df", bad }), OF(USP_CHI2, { "df", one }) },
        { OF(USP_BETA, { "a", one }, { "b", one }), OF(USP_BETA, { "a", bad }, { "b", real(3) }) },
        { OF(USP_BERNOULLI, { "p", real(0) }), OF(USP_BERNOULLI, { "p", bad }) },
        { OF(USP_BERNOULLI, { "p", bad }), OF(USP_BERNOULLI, { "p", real(1) }) },
        { dirichlet(usp_stack(USP_LIST(bad, VECTOR(2, 2)), 1)), dirichlet(VECTOR(1, 1)) },
    };
    for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
        usp_value *kl = usp_kl(pairs[i][0], pairs[i][1]), *slope = NULL;
        assert_value(usp_is_nan(kl), "bool[2]", 1, 1);
        usp_gradients(usp_select(usp_is_nan(kl), one, kl), USP_LIST(bad), &slope);
        assert_value(slope, "float64[2]", 0, 0);
    }
}

static usp_value *its_context(void *context, const usp_distribution *a, const usp_distribution *b)
{
    (void)b;
    return context ? usp_real(a, *(const double *)context) : NULL;
}

static double numbers[] = { 0, 1, 2, 3 };

static void a_pair_is_registered_once(void **state)
{
    (void)state;
    const usp_distribution *a = OF(USP_UNIFORM, { "b", VECTOR(1, 2) }),
                           *b = normal(real(0), real(1));
    assert_refused(usp_kl(a, b), "no function is registered for KL(Uniform || Normal)");
    assert_fails(usp_register_kl(USP_NORMAL, USP_NORMAL, NULL, NULL, &test_err), USP_EINVAL,
                 "no function");
    assert_fails(usp_register_kl(USP_NORMAL, 99, its_context, NULL, &test_err), USP_EINVAL,
                 "99 is not");
    assert_fails(usp_register_kl(0, USP_NORMAL, its_context, NULL, &test_err), USP_EINVAL,
                 "0 is not");
    assert_fails(usp_register_kl(USP_NORMAL, USP_NORMAL, its_context, NULL, &test_err), USP_ESTATE,
                 "KL(Normal || Normal)");

    assert_ok(usp_register_kl(USP_UNIFORM, USP_NORMAL, its_context, &numbers[1], &test_err));
    assert_fails(usp_register_kl(USP_UNIFORM, USP_NORMAL, its_context, &numbers[2], &test_err),
                 USP_ESTATE, "already");
    assert_value(usp_kl(a, b), "float64[2]", 1, 1);
    assert_refused(usp_kl(b, a), "KL(Normal || Uniform)");
    assert_ok(usp_register_kl(USP_UNIFORM, USP_UNIFORM, its_context, NULL, &test_err));
    assert_refused(usp_kl(a, a), "returned NULL");
}

static void the_nearest_pair_wins(void **state)
{
    (void)state;
    const usp_distribution *a = OF(USP_CHI2, { "df", real(1) });
    const usp_distribution *b = OF(USP_BETA_WITH_SOFTPLUS, { "a", real(1) }, { "b", real(1) });
    const usp_family pairs[][2] = { { USP_GAMMA, USP_BETA },
                                    { USP_GAMMA, USP_BETA_WITH_SOFTPLUS },
                                    { USP_CHI2, USP_BETA },
                                    { USP_CHI2, USP_BETA_WITH_SOFTPLUS } };
    for (int i = 0; i < 4; i++) {
        assert_ok(usp_register_kl(pairs[i][0], pairs[i][1], its_context, &numbers[i], &test_err));
        assert_value(usp_kl(a, b), "float64[]", i);
    }
}

static atomic_int winners;

static void *race(void *distribution)
{
    for (usp_family b = USP_NORMAL; b <= USP_QUANTIZED; b++) {
        winners += usp_register_kl(USP_STUDENT_T, b, its_context, numbers, NULL) == USP_OK;
        if (!usp_kl(distribution, distribution))
            winners = -100;
    }
    return NULL;
}

static void one_of_several_threads_registers(void **state)
{
    (void)state;
    pthread_t threads[4];
    usp_distribution *d = normal(real(0), real(1));
    for (int i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, race, d), 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(winners, USP_QUANTIZED);
}

static void every_row_was_tested(void **state)
{
    (void)state;
    assert_family_tested(usp_divergence_ops);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(every_pair_agrees_with_monte_carlo),
        graph_test(both_batches_broadcast),
        graph_test(what_does_not_fit_is_refused),
        graph_test(bad_parameters_give_nan_unless_masked),
        graph_test(a_pair_is_registered_once),
        graph_test(the_nearest_pair_wins),
        graph_test(one_of_several_threads_registers),
        cmocka_unit_test(every_row_was_tested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
