/* The continuous families of scalars. Their values are in scalars.json. */
#include <math.h>

#include <unspool/distributions.h>

#include "ops/probability/densities.h"
#include "tests/graph/fixture.h"

#define REAL(number) usp_scalar(graph, USP_FLOAT64, number)
#define VECTOR(...)     \
    usp_constant(graph, \
                 TENSOR(USP_FLOAT64, USP_SHAPE(USP_COUNT_OF(double, __VA_ARGS__)), __VA_ARGS__))
#define MAKE(family, flags, ...) usp_distribution_of(graph, family, USP_PARAMS(__VA_ARGS__), flags)

/* ---- The estimates against the formulas ---- */

static double unit(test_rng *rng)
{
    return ((double)rng_below(rng, UINT64_C(1) << 52) + 0.5) * 0x1p-52;
}

typedef enum range { USUAL, WIDE, WILD, RANGES } range;

static double positive(test_rng *rng, range r)
{
    static const double odd[] = { 0, -0.0, 1, 2, -1.5, -2.5, 1e-310, 1.7e308, INFINITY, NAN };
    if (r == WILD && rng_below(rng, 4) == 0)
        return odd[rng_below(rng, sizeof odd / sizeof *odd)];
    return pow(r == USUAL ? 30 : r == WIDE ? 1e9 : 1e300, 2 * unit(rng) - 1);
}

/* Often near the mean, where the terms cancel most. */
static double point_for(test_rng *rng, range r, usp_formula *formula, const double *in)
{
    const double z = 6 * unit(rng) - 3, n = in[0] + in[1];
    if (r != USUAL && rng_below(rng, 2))
        return positive(rng, r);
    if (formula == usp_gamma_log_density_at)
        return fabs(in[0] + z * sqrt(in[0])) / in[1];
    if (formula == usp_beta_log_density_at)
        return r == USUAL ? unit(rng) : (in[0] + z * sqrt(in[0] * in[1] / n)) / n;
    return formula == usp_normal_log_density_at ? in[0] + z * in[1] : in[1] + z * in[2];
}

static void check_estimate(usp_estimate *estimate, usp_formula *formula, size_t in_count)
{
    test_rng rng = { .seed = in_count };
    size_t usual = 0, given_up = 0;
    for (unsigned round = 0; round < 300; round += case_stride) {
        const range r = (range)rng_below(&rng, RANGES);
        double in[USP_MAX_POINT_INPUTS][USP_STRIP_POINTS], want[USP_STRIP_POINTS];
        double out[USP_STRIP_POINTS], unhoisted[USP_STRIP_POINTS],
            one[USP_MAX_POINT_INPUTS] = { 0 };
        usp_points points = { .count = 1 + rng_below(&rng, USP_STRIP_POINTS),
                              .in = { in[0], in[1], in[2], in[3] },
                              .out = { unhoisted },
                              .single = rng_below(&rng, 2) };
        bool same[USP_MAX_POINT_INPUTS] = { false };
        for (size_t k = 0; k + 1 < in_count; k++)
            same[k] = rng_below(&rng, 2);
        for (size_t i = 0; i < USP_STRIP_POINTS; i++) {
            for (size_t k = 0; k + 1 < in_count; k++)
                in[k][i] = one[k] = i && same[k] ? in[k][0] : positive(&rng, r);
            in[in_count - 1][i] = one[in_count - 1] = point_for(&rng, r, formula, one);
            want[i] = formula(one);
        }
        estimate(&points);
        memcpy(points.same, same, sizeof same);
        points.out[0] = out;
        const bool whole = estimate(&points);

        for (size_t i = 0; i < points.count; i++) {
            usual += r == USUAL;
            given_up += r == USUAL && isnan(out[i]);
            if (isnan(out[i])) {
                assert_true(!whole && isnan(unhoisted[i]));
                continue;
            }
            assert_true(out[i] == unhoisted[i]);
            if (!(fabs(out[i] / want[i] - 1) <= (points.single ? 1e-7 : 1e-10)))
                fail_msg("%.17g, not %.17g, at %.17g, %.17g, %.17g", out[i], want[i], in[0][i],
                         in[1][i], in[2][i]);
        }
    }
    assert_true(given_up * 100 < usual);
}

static void estimates_are_right_or_give_up(void **state)
{
    (void)state;
    const usp_density_estimates *tables[] = { &usp_estimates_plain, usp_estimates() };
    for (int i = 0; i < 2; i++) {
        check_estimate(tables[i]->normal, usp_normal_log_density_at, 3);
        check_estimate(tables[i]->student_t, usp_student_t_log_density_at, 4);
        check_estimate(tables[i]->gamma, usp_gamma_log_density_at, 3);
        check_estimate(tables[i]->beta, usp_beta_log_density_at, 3);
    }
}

static void the_student_t_shortcut_is_right_or_gives_up(void **state)
{
    (void)state;
    const usp_density_estimates *tables[] = { &usp_estimates_plain, usp_estimates() };
    test_rng rng = { .seed = 3 };
    for (int round = 0; round < 600; round++) {
        const range r = (range)(round % RANGES);
        double in[4] = { 0 };
        float x[USP_STRIP_POINTS], out[USP_STRIP_POINTS];
        for (int k = 0; k < 3; k++)
            in[k] = (float)positive(&rng, r);
        for (size_t i = 0; i < USP_STRIP_POINTS; i++)
            x[i] = (float)point_for(&rng, i ? USUAL : r, usp_student_t_log_density_at, in);
        const bool taken = tables[round % 2]->student_t_shortcut(in, x, out, USP_STRIP_POINTS);
        assert_true(taken || r != USUAL);
        for (size_t i = 0; taken && i < USP_STRIP_POINTS; i++) {
            in[3] = x[i];
            const double want = usp_student_t_log_density_at(in);
            assert_true(out[i] == (float)want || fabs(out[i] / want - 1) <= 1e-7);
        }
    }
}

/* ---- The families ---- */

static void a_run_mixes_estimates_and_formulas(void **state)
{
    (void)state;
    enum { COUNT = 5003 };
    static double alpha[COUNT], x[COUNT];
    test_rng rng = { .seed = 1 };
    for (size_t i = 0; i < COUNT; i++) {
        alpha[i] = positive(&rng, i % 700 ? USUAL : WIDE);
        x[i] = i % 1000 ? alpha[i] * (0.499 + 0.002 * unit(&rng)) : 0;
    }
    usp_value *alphas = usp_constant(graph, tensor_of(USP_FLOAT64, USP_SHAPE(COUNT), alpha, COUNT));
    usp_value *xs = usp_constant(graph, tensor_of(USP_FLOAT64, USP_SHAPE(COUNT), x, COUNT));
    assert_ok(
        FETCH(usp_log_prob(MAKE(USP_GAMMA, 0, { "alpha", alphas }, { "beta", REAL(2) }), xs)));
    for (size_t i = 0; i < COUNT; i++) {
        const double want = usp_gamma_log_density_at((double[]){ alpha[i], 2, x[i] });
        const double got = number_at(results, i);
        assert_true(got == want || fabs(got / want - 1) <= 1e-10);
    }
}

/* Whole tiles and then part of a strip, with elements that no estimate takes in one of the tiles.
 */
static void one_parameter_gives_the_bits_of_many(void **state)
{
    (void)state;
    enum { COUNT = 3 * 4096 + 300 };
    static double x[COUNT];
    test_rng rng = { .seed = 2 };
    for (size_t i = 0; i < COUNT; i++)
        x[i] = i == 5000 ? INFINITY : 0.5 + (unit(&rng) - 0.5) * positive(&rng, USUAL);
    for (usp_dtype dtype = USP_FLOAT32; dtype; dtype = dtype == USP_FLOAT32 ? USP_FLOAT64 : 0) {
        usp_value *xs = usp_constant(graph, tensor_of(dtype, USP_SHAPE(COUNT), x, COUNT));
        usp_value *y[2][2];
        for (int rank = 0; rank < 2; rank++) {
            usp_value *sizes = usp_sizes(graph, (usp_shape){ rank, { COUNT } });
            usp_value *df = usp_fill(sizes, usp_scalar(graph, dtype, 3.3));
            usp_value *mu = usp_fill(sizes, usp_scalar(graph, dtype, 0.4));
            usp_value *sigma = usp_fill(sizes, usp_scalar(graph, dtype, 0.1));
            y[0][rank] = usp_normal_log_density(mu, sigma, xs);
            y[1][rank] = usp_student_t_log_density(df, mu, sigma, xs);
        }
        for (int family = 0; family < 2; family++) {
            assert_ok(FETCH(y[family][0], y[family][1]));
            assert_memory_equal(results[0].data, results[1].data, usp_tensor_bytes(results));
            assert_true(number_at(results, 5000) == -INFINITY);
        }
    }
}

static void parameters_are_those_that_the_family_uses(void **state)
{
    (void)state;
    const usp_distribution *chi2 = MAKE(USP_CHI2, 0, { "df", VECTOR(4, 7) });
    assert_value(usp_distribution_param(chi2, "df"), "float64[2]", 4, 7);
    assert_value(usp_distribution_param(chi2, "alpha"), "float64[2]", 2, 3.5);
    assert_value(usp_distribution_param(chi2, "beta"), "float64[]", 0.5);
    assert_value(usp_entropy(chi2), "float64[2]", 2.2703628454614782, 2.6362291812939125);

    const usp_distribution *soft =
        MAKE(USP_BETA_WITH_SOFTPLUS, 0, { "a", REAL(0) }, { "b", REAL(1) });
    assert_value(usp_distribution_param(soft, "a"), "float64[]", log(2));
    assert_value(usp_distribution_param(soft, "b"), "float64[]", log1p(M_E));

    const usp_distribution *standard = usp_distribution_of(graph, USP_UNIFORM, USP_NO_PARAMS, 0);
    assert_value(usp_distribution_param(standard, "b"), "float32[]", 1);
    assert_value(usp_cdf(standard, usp_scalar(graph, USP_FLOAT32, 0.25)), "float32[]", 0.25);
    assert_value(usp_entropy(standard), "float32[]", 0);
    assert_refused(usp_mode(standard), "Uniform does not have it");
}

#define assert_invalid(value, text) assert_fails(FETCH(value), USP_EINVAL, text)
#define CHECKED(family, ...) MAKE(family, USP_VALIDATE_ARGS, __VA_ARGS__)

static void validation_names_what_is_outside_its_domain(void **state)
{
    (void)state;
    usp_value *one = REAL(1), *two = REAL(2), *zero = REAL(0);
    assert_invalid(usp_log_prob(CHECKED(USP_NORMAL, { "mu", one }, { "sigma", REAL(-1) }), one),
                   "Normal: sigma must be");
    assert_invalid(
        usp_mode(CHECKED(USP_STUDENT_T, { "df", zero }, { "mu", one }, { "sigma", one })),
        "StudentT: df must be");
    assert_invalid(usp_mean(CHECKED(USP_UNIFORM, { "a", VECTOR(1, 2) }, { "b", two })),
                   "Uniform: a must be less than b");
    assert_invalid(usp_mean(CHECKED(USP_UNIFORM, { "a", two })), "Uniform: a must be less than b");
    assert_invalid(usp_mean(CHECKED(USP_CHI2, { "df", REAL(NAN) })), "Chi2: df must be");
    assert_invalid(
        usp_mean(CHECKED(USP_GAMMA_WITH_SOFTPLUS, { "alpha", one }, { "beta", REAL(-800) })),
        "beta must be large enough to have a positive softplus");

    const usp_distribution *gamma = CHECKED(USP_GAMMA, { "alpha", one }, { "beta", two });
    const usp_distribution *beta = CHECKED(USP_BETA, { "a", two }, { "b", one });
    assert_invalid(usp_log_prob(gamma, REAL(-1)), "Gamma: x must be");
    assert_invalid(usp_log_prob(beta, two), "Beta: x must be");
    assert_value(usp_log_prob(gamma, zero), "float64[]", log(2));
    assert_value(usp_log_prob(beta, VECTOR(0, 1)), "float64[2]", -INFINITY, log(2));
    assert_value(usp_prob(CHECKED(USP_UNIFORM, { "b", two }), VECTOR(1, 3)), "float64[2]", 0.5, 0);
}

static void only_statistics_that_are_not_defined_are_refused(void **state)
{
    (void)state;
    const unsigned flags = USP_REFUSE_NAN_STATS;
    usp_value *one = REAL(1);
    const usp_distribution *cauchy =
        MAKE(USP_STUDENT_T, flags, { "df", one }, { "mu", one }, { "sigma", one });
    assert_invalid(usp_mean(cauchy), "the mean must be defined");
    assert_invalid(usp_variance(cauchy), "the variance must be defined");
    assert_value(usp_entropy(cauchy), "float64[]", log(4 * M_PI));
    assert_value(usp_variance(MAKE(USP_STUDENT_T, flags, { "df", REAL(2) }, { "mu", one },
                                   { "sigma", one })),
                 "float64[]", INFINITY);

    const usp_distribution *flat = MAKE(USP_BETA, flags, { "a", one }, { "b", one });
    assert_invalid(usp_mode(flat), "the mode must be defined");
    assert_value(usp_entropy(flat), "float64[]", 0);
}

static void results_have_the_shape_of_the_batch(void **state)
{
    (void)state;
    usp_value *df = usp_reshape(VECTOR(3, 5), USP_SHAPE(2, 1));
    const usp_distribution *t =
        MAKE(USP_STUDENT_T, 0, { "df", df }, { "mu", VECTOR(1, 2, 3) }, { "sigma", REAL(1) });
    assert_value(usp_mode(t), "float64[2,3]", 1, 2, 3, 1, 2, 3);
    assert_value(usp_variance(t), "float64[2,3]", 3, 3, 3, 5.0 / 3, 5.0 / 3, 5.0 / 3);
    assert_string_equal(type_of(usp_log_prob(t, REAL(0))), "float64[2,3]");
    assert_string_equal(type_of(usp_sample_n(t, usp_sizes(graph, USP_SHAPE(4, 5)), 1, NULL)),
                        "float64[4,5,2,3]");
}

static void every_row_was_tested(void **state)
{
    (void)state;
    assert_family_tested(usp_density_ops);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(estimates_are_right_or_give_up),
        cmocka_unit_test(the_student_t_shortcut_is_right_or_gives_up),
        graph_test(a_run_mixes_estimates_and_formulas),
        graph_test(one_parameter_gives_the_bits_of_many),
        graph_test(parameters_are_those_that_the_family_uses),
        graph_test(validation_names_what_is_outside_its_domain),
        graph_test(only_statistics_that_are_not_defined_are_refused),
        graph_test(results_have_the_shape_of_the_batch),
        cmocka_unit_test(every_row_was_tested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
