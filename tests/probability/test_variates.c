/* What a test of a whole sample's fit is too coarse to see. */
#include <float.h>

#include "ops/probability/variates.h"
#include "tests/support/support.h"

static void assert_ulps(double got, double want, double ulps)
{
    if (got != want && !(fabs(got - want) <= ulps * fmax(fabs(want) * DBL_EPSILON, DBL_TRUE_MIN)))
        fail_msg("%a is not %a", got, want);
}

/* Within 4.5 standard deviations. */
static void assert_frequency(double seen, double draws, double chance)
{
    if (!(fabs(seen - draws * chance) <= 4.5 * sqrt(draws * chance * (1 - chance))))
        fail_msg("%g were seen, and %g expected", seen, draws * chance);
}

static void exp_and_log_agree_with_the_c_library(void **state)
{
    (void)state;
    usp_dice dice = usp_dice_for(1, 0);
    for (int i = 0; i < 50000; i++) {
        double x = (i % 2 ? 1454 : 2) * usp_unit_variate(&dice) - (i % 2 ? 744.3 : 1);
        assert_ulps(usp_fixed_exp(x), exp(x), 2);
        assert_ulps(usp_fixed_log(exp(x)), log(exp(x)), 2);
    }
    const double edges[] = { 0, 709.78, 709.79, 749, 1e308, INFINITY, 745.1, 745.2 };
    for (size_t i = 0; i < sizeof edges / sizeof *edges; i++) {
        assert_ulps(usp_fixed_exp(edges[i]), exp(edges[i]), 2);
        assert_ulps(usp_fixed_exp(-edges[i]), exp(-edges[i]), 2);
    }
    assert_true(isnan(usp_fixed_exp(NAN)) && usp_fixed_log(1) == 0);
    assert_ulps(usp_fixed_log(DBL_MAX), log(DBL_MAX), 2);
    assert_ulps(usp_fixed_log(DBL_TRUE_MIN), log(DBL_TRUE_MIN), 2);
}

static void the_layers_have_equal_areas(void **state)
{
    (void)state;
    const double *x = usp_ziggurat_widths, *y = usp_ziggurat_heights;
    const double area = x[1] * y[1] + sqrt(acos(0)) * erfc(x[1] / sqrt(2));
    for (int i = 0; i < USP_ZIGGURAT_LAYERS; i++) {
        assert_ulps(x[i] * (y[i + 1] - y[i]), area, 1000);
        assert_ulps(y[i + 1], exp(-x[i + 1] * x[i + 1] / 2), 16);
    }
    assert_true(x[USP_ZIGGURAT_LAYERS] == 0);
}

/* The top layer is all edge, and the tail starts at 3.65. */
static void the_normal_has_its_peak_and_tails(void **state)
{
    (void)state;
    const double cuts[] = { 0.1, 0.2, 1, 2, 3, 3.4, 3.65, 3.9, 4.2, 4.5 };
    enum { CUTS = sizeof cuts / sizeof *cuts };
    const unsigned draws = 4000000 / case_stride;
    unsigned passed[2][CUTS + 1] = { 0 };
    for (unsigned i = 0; i < draws; i++) {
        usp_dice dice = usp_dice_for(2, i);
        double z = usp_normal_variate(&dice);
        size_t count = 0;
        for (size_t j = 0; j < CUTS; j++)
            count += fabs(z) > cuts[j];
        passed[z < 0][count]++;
    }
    for (int side = 0; side < 2; side++)
        for (size_t j = 0; j <= CUTS; j++) {
            double from = j ? cuts[j - 1] : 0, to = j < CUTS ? cuts[j] : INFINITY;
            assert_frequency(passed[side][j], draws,
                             (erfc(from / sqrt(2)) - erfc(to / sqrt(2))) / 2);
        }
}

/* Here the usual form of the acceptance test is all rounding error. */
static void a_gamma_of_huge_shape_is_normal(void **state)
{
    (void)state;
    const unsigned draws = 100000;
    unsigned beyond[4] = { 0 };
    for (unsigned i = 0; i < draws; i++) {
        usp_dice dice = usp_dice_for(3, i);
        double z = (usp_gamma_variate(&dice, 1e20).factor - 1e20) / 1e10;
        for (int j = 0; j < 4; j++)
            beyond[j] += z > j;
    }
    for (int j = 0; j < 4; j++)
        assert_frequency(beyond[j], draws, erfc(j / sqrt(2)) / 2);
}

/* The chance of at most k successes, summed term by term. */
static double binomial_cdf(double trials, double chance, int k)
{
    double log_mass = trials * log1p(-chance), sum = 0;
    for (int i = 0; i <= k; i++) {
        sum += exp(log_mass);
        log_mass += log((trials - i) / (i + 1) * chance / (1 - chance));
    }
    return sum;
}

static void binomials_fit_on_both_sides_of_the_change_of_method(void **state)
{
    (void)state;
    const double cases[][2] = { { 12, 0.5 },  { 63, 0.5 },     { 64, 0.5 },     { 900, 0.04 },
                                { 9e3, 0.4 }, { 1e15, 7e-15 }, { 1e15, 5e-14 }, { 1e15, 0.3 } };
    const unsigned draws = 60000 / case_stride;
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        const double trials = cases[c][0], chance = cases[c][1];
        const double mean = trials * chance, deviation = sqrt(mean * (1 - chance));
        unsigned at_most[5] = { 0 };
        for (unsigned i = 0; i < draws; i++) {
            usp_dice dice = usp_dice_for(c, i);
            double count = usp_binomial_variate(&dice, trials, chance);
            assert_true(count >= 0 && count <= trials && count == floor(count));
            for (int j = 0; j < 5; j++)
                at_most[j] += count <= mean + (j - 2) * deviation;
        }
        for (int j = 0; j < 5; j++)
            assert_frequency(at_most[j], draws,
                             mean < 1e4
                                 ? binomial_cdf(trials, chance, (int)(mean + (j - 2) * deviation))
                                 : erfc((2 - j) / sqrt(2)) / 2);
    }
}

static void a_binomial_takes_few_words_for_any_trials(void **state)
{
    (void)state;
    for (int power = 0; power <= 308; power++)
        for (int rarity = 0; rarity <= 320; rarity += 5) {
            usp_dice dice = usp_dice_for((uint64_t)power, (uint64_t)rarity);
            double trials = pow(10, power);
            double count = usp_binomial_variate(&dice, trials, 0.5 * pow(10, -rarity));
            assert_true(count >= 0 && count <= trials && count == floor(count));
            assert_in_range(dice.thrown, 1, power <= 15 ? 40 : 120);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exp_and_log_agree_with_the_c_library),
        cmocka_unit_test(the_layers_have_equal_areas),
        cmocka_unit_test(the_normal_has_its_peak_and_tails),
        cmocka_unit_test(a_gamma_of_huge_shape_is_normal),
        cmocka_unit_test(binomials_fit_on_both_sides_of_the_change_of_method),
        cmocka_unit_test(a_binomial_takes_few_words_for_any_trials),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
