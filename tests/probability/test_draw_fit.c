/* Goodness of fit. Each family's draws must pass for the true law, and fail for one that is a
 * little off. The laws' own formulas are checked against mpmath in test_values.c. */
#include <math.h>
#include <unspool/distributions.h>

#include "tests/graph/fixture.h"

#define DRAWS 60000
#define CUTS 127
#define MOST_OUTCOMES 28

/* A correct sampler exceeds these once in about 10,000 seeds. */
#define KS_LIMIT 2.2
#define CHI_SQUARE_LIMIT 3.7

typedef struct parameter {
    const char *name;
    int rank; /* each size is 3 */
    double numbers[9];
} parameter;

typedef struct law {
    usp_family family;
    parameter params[USP_MAX_PARAMS];
    usp_family base; /* of a quantized one, which gets the parameters before the cutoffs */
} law;

/* The control adds `nudge` to the first number of parameter `nudged` of the expected law. */
typedef struct fit_case {
    law drawn;
    int nudged;
    double nudge;
    double weights[9]; /* of a draw's elements, if it has several */
    law of_sum;        /* and then the law of their weighted sum */
} fit_case;

// clang-format off
#define NUMBER(name, x) { name, 0, { x } }
#define VECTOR(name, ...) { name, 1, { __VA_ARGS__ } }
#define MATRIX(name) { name, 2, { 4, 2, -1, 2, 3, 0.5, -1, 0.5, 2 } }
#define LAW(its_family, ...) { .family = (its_family), .params = { __VA_ARGS__ } }

#define NORMAL(mu, sigma) LAW(USP_NORMAL, NUMBER("mu", mu), NUMBER("sigma", sigma))
#define STUDENT_T(df) LAW(USP_STUDENT_T, NUMBER("df", df), NUMBER("mu", 1), NUMBER("sigma", 2))
#define GAMMA(alpha, beta) LAW(USP_GAMMA, NUMBER("alpha", alpha), NUMBER("beta", beta))
#define BETA(a, b) LAW(USP_BETA, NUMBER("a", a), NUMBER("b", b))
#define DIRICHLET(...) LAW(USP_DIRICHLET, VECTOR("alpha", __VA_ARGS__))
#define MU VECTOR("mu", 1, -2, 0.5)
#define WISHART(df) LAW(USP_WISHART_FULL, NUMBER("df", df), MATRIX("scale"))

#define OWN(its_law, index, by) { its_law, .nudged = (index), .nudge = (by) }

static const fit_case continuous_cases[] = {
    OWN(NORMAL(1, 2), 0, 0.1),
    OWN(NORMAL(-300, 0.25), 1, 0.02),
    OWN(STUDENT_T(0.5), 0, 0.06),
    OWN(STUDENT_T(1.5), 0, 0.35),
    OWN(STUDENT_T(2), 2, 0.2),
    OWN(STUDENT_T(30), 1, 0.1),
    OWN(LAW(USP_UNIFORM, NUMBER("a", -1), NUMBER("b", 3)), 1, 0.08),
    OWN(GAMMA(0x1p-7, 0x1p-100), 0, 0x1p-11),
    OWN(GAMMA(0.5, 3), 0, 0.025),
    OWN(GAMMA(1, 1), 0, 0.04),
    OWN(GAMMA(3, 2), 1, 0.06),
    OWN(GAMMA(1e6, 0.5), 0, 50),
    OWN(LAW(USP_GAMMA_WITH_SOFTPLUS, NUMBER("alpha", -1), NUMBER("beta", 2)), 0, 0.06),
    OWN(LAW(USP_CHI2, NUMBER("df", 5)), 0, 0.15),
    OWN(BETA(2, 3), 0, 0.08),
    OWN(BETA(0.25, 0.5), 0, 0.015),
    OWN(BETA(0x1p-6, 40), 0, 0x1p-10),
    OWN(BETA(500, 0.75), 1, 0.04),
    OWN(LAW(USP_BETA_WITH_SOFTPLUS, NUMBER("a", 0), NUMBER("b", 1)), 0, 0.06),
    { DIRICHLET(1, 2, 3), 0, 0.05, { 1 }, BETA(1, 5) },
    { DIRICHLET(0.125, 0.5, 0.25), 0, 0.03, { 1, 0, 1 }, BETA(0.375, 0.5) },
    { LAW(USP_MULTIVARIATE_NORMAL_DIAG, MU, VECTOR("diag_stdev", 1, 2, 0.5)),
      1, 0.25, { 2, 1, -2 }, NORMAL(-1, 3) },
    { LAW(USP_MULTIVARIATE_NORMAL_FULL, MU, MATRIX("sigma")), 1, 0.16, { 1 }, NORMAL(1, 2) },
    { LAW(USP_MULTIVARIATE_NORMAL_FULL, MU, MATRIX("sigma")),
      1, 0.25, { 1, -1, -1 }, NORMAL(2.5, 2.8284271247461903) },
    /* w'Xw is w'Sw times a chi-square. */
    { WISHART(3), 0, 0.06, { [8] = 1 }, GAMMA(1.5, 1.0 / 4) },
    { WISHART(7), 0, 0.1, { 1, -1, -1, -1, 1, 1, -1, 1, 1 }, GAMMA(3.5, 1.0 / 16) },
};

#define COUNTS(n, ...) LAW(USP_DIRICHLET_MULTINOMIAL, NUMBER("n", n), VECTOR("alpha", __VA_ARGS__))
#define ROUNDED(its_base, ...) \
    { .family = USP_QUANTIZED, .base = (its_base), .params = { __VA_ARGS__ } }

static const fit_case discrete_cases[] = {
    OWN(LAW(USP_BERNOULLI, NUMBER("p", 0.25)), 0, 0.015),
    OWN(LAW(USP_BERNOULLI, NUMBER("logits", 4)), 0, 0.25),
    OWN(COUNTS(4, 1, 2, 3), 1, 0.08),
    OWN(COUNTS(6, 0.25, 0.5, 0.125), 1, 0.025),
    OWN(ROUNDED(USP_NORMAL, NUMBER("mu", 0.25), NUMBER("sigma", 2), NUMBER("upper_cutoff", 3)),
        0, 0.1),
    OWN(ROUNDED(USP_UNIFORM, NUMBER("a", -0.5), NUMBER("b", 6.25), NUMBER("lower_cutoff", 2)),
        0, -0.2),
};
// clang-format on

static usp_distribution *build(const law *of, usp_dtype dtype)
{
    usp_param params[USP_MAX_PARAMS];
    size_t count = 0;
    for (const parameter *p = of->params; count < USP_MAX_PARAMS && p->name; p++) {
        usp_shape shape = { p->rank, { 3, 3 } };
        usp_tensor *numbers = tensor_of(dtype, shape, p->numbers, (size_t)pow(3, p->rank));
        params[count++] = (usp_param){ p->name, usp_constant(graph, numbers) };
    }
    if (!of->base)
        return usp_distribution_of(graph, of->family, (usp_params){ params, count }, 0);
    return usp_quantized(usp_distribution_of(graph, of->base, (usp_params){ params, count - 1 }, 0),
                         (usp_params){ &params[count - 1], 1 }, 0);
}

static usp_distribution *expected(const fit_case *c, bool control)
{
    law of = c->of_sum.family ? c->of_sum : c->drawn;
    of.params[c->nudged].numbers[0] += control ? c->nudge : 0;
    return build(&of, USP_FLOAT64);
}

/* Leaves the draws in `results`, and returns the elements in each. */
static size_t draw(const fit_case *c, usp_dtype dtype, uint64_t seed, size_t count)
{
    usp_value *size = usp_scalar(graph, USP_INT32, (double)count);
    assert_ok(FETCH(usp_sample_n(build(&c->drawn, dtype), size, seed, NULL)));
    assert_int_equal(results->dtype, c->drawn.family == USP_BERNOULLI ? USP_INT32 : dtype);
    return usp_tensor_count(results) / count;
}

static double sum_at(const fit_case *c, size_t width, size_t i)
{
    double sum = 0;
    for (size_t j = 0; j < width; j++)
        sum += (width > 1 ? c->weights[j] : 1) * number_at(results, i * width + j);
    return sum;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void judge(const fit_case *c, size_t index, usp_dtype dtype, bool control, double statistic,
                  double limit)
{
    if (control ? !(statistic > limit) : !(statistic < limit))
        fail_msg("case %zu, %s in %s: the statistic is %.2f for the %s law", index,
                 usp_family_name(c->drawn.family), usp_dtype_name(dtype), statistic,
                 control ? "wrong" : "true");
}

/* Kolmogorov and Smirnov's distance, taken at a few further draws. That needs no sort. */
static void check_continuous(size_t index, usp_dtype dtype)
{
    const fit_case *c = &continuous_cases[index];
    size_t width = draw(c, dtype, 2 * index + dtype, DRAWS + CUTS), between[CUTS + 1] = { 0 };
    double cuts[CUTS];
    for (size_t i = 0; i < CUTS; i++)
        cuts[i] = sum_at(c, width, DRAWS + i);
    qsort(cuts, CUTS, sizeof *cuts, ascending);
    for (size_t i = 0; i < DRAWS; i++) {
        double x = sum_at(c, width, i);
        size_t at = 0;
        for (size_t step = (CUTS + 1) / 2; step; step /= 2)
            at += step * (x > cuts[at + step - 1]);
        between[at]++;
    }
    usp_value *at = usp_constant(graph, tensor_of(USP_FLOAT64, USP_SHAPE(CUTS), cuts, CUTS));
    assert_ok(FETCH(usp_cdf(expected(c, false), at), usp_cdf(expected(c, true), at)));
    for (int control = 0; control < 2; control++) {
        double distance = 0, below = 0;
        for (size_t i = 0; i < CUTS; i++) {
            below += (double)between[i];
            double gap = fabs(below / DRAWS - number_at(&results[control], i));
            assert_true(gap <= 1);
            distance = fmax(distance, gap);
        }
        judge(c, index, dtype, control, distance * sqrt(DRAWS), KS_LIMIT);
    }
}

/* Pearson's test on the outcomes that were seen, with one more cell for all rare and unseen ones.
 * The statistic is made a standard normal by Wilson and Hilferty's cube root. */
static double chi_square(const double *seen, const usp_tensor *chances, size_t outcomes)
{
    double sum = 0, cells = 0, rest_seen = DRAWS, rest = DRAWS;
    for (size_t i = 0; i < outcomes; i++) {
        double mean = DRAWS * number_at(chances, i);
        assert_true(mean > 0);
        if (mean < 20)
            continue;
        sum += (seen[i] - mean) * (seen[i] - mean) / mean;
        rest_seen -= seen[i];
        rest -= mean;
        cells++;
    }
    sum += (rest_seen - rest) * (rest_seen - rest) / fmax(rest, 1);
    double freedom = cells - (rest < 1), variance = 2 / (9 * freedom);
    return (cbrt(sum / freedom) - 1 + variance) / sqrt(variance);
}

static void check_discrete(size_t index, usp_dtype dtype)
{
    const fit_case *c = &discrete_cases[index];
    size_t width = draw(c, dtype, 100 + 2 * index + dtype, DRAWS), count = 0;
    double outcomes[(MOST_OUTCOMES + 1) * 3], codes[MOST_OUTCOMES], seen[MOST_OUTCOMES] = { 0 };
    for (size_t i = 0; i < DRAWS; i++) {
        double code = 0;
        for (size_t j = 0; j < width; j++)
            code = 100 * code + (outcomes[count * width + j] = number_at(results, i * width + j));
        size_t at = 0;
        while (at < count && codes[at] != code)
            at++;
        if (at == count) {
            assert_true(count < MOST_OUTCOMES);
            codes[count++] = code;
        }
        seen[at]++;
    }
    usp_shape shape = { width > 1 ? 2 : 1, { (int64_t)count, 3 } };
    usp_value *at = usp_constant(graph, tensor_of(USP_FLOAT64, shape, outcomes, count * width));
    assert_ok(FETCH(usp_pmf(expected(c, false), at), usp_pmf(expected(c, true), at)));
    for (int control = 0; control < 2; control++)
        judge(c, index, dtype, control, chi_square(seen, &results[control], count),
              CHI_SQUARE_LIMIT);
}

#define COUNT(array) (sizeof(array) / sizeof *(array))

static void continuous_families_fit(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(continuous_cases); i += case_stride) {
        check_continuous(i, USP_FLOAT32);
        check_continuous(i, USP_FLOAT64);
    }
}

static void discrete_families_fit(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT(discrete_cases); i += case_stride) {
        check_discrete(i, USP_FLOAT32);
        check_discrete(i, USP_FLOAT64);
    }
}

static void every_family_has_a_case(void **state)
{
    (void)state;
    for (usp_family family = USP_NORMAL; usp_family_name(family); family++) {
        bool found = false;
        for (size_t i = 0; i < COUNT(continuous_cases); i++)
            found |= continuous_cases[i].drawn.family == family;
        for (size_t i = 0; i < COUNT(discrete_cases); i++)
            found |= discrete_cases[i].drawn.family == family;
        if (!found)
            fail_msg("%s has no case", usp_family_name(family));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(continuous_families_fit),
        graph_test(discrete_families_fit),
        cmocka_unit_test(every_family_has_a_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
