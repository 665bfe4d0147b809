/* The special functions and the log tails, with their slopes. record_tails.py makes tails.json. */
#include <float.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>

#include "ops/gradient.h"
#include "ops/probability/special_ops.h"
#include "ops/probability/tails.h"
#include "tests/graph/fixture.h"

#define MOST_INPUTS 4
#define MOST_POINTS 4096

typedef struct function {
    const char *name;
    size_t input_count;
    usp_value *(*of_one)(usp_value *);
    usp_value *(*of_two)(usp_value *, usp_value *);
    usp_value *(*tail)(usp_value *, usp_value *, usp_value *, bool);
    bool upper;
} function;

enum { NORMAL = 0, STUDENT_T = 2, GAMMA = 4, BETA = 6, LGAMMA = 8, DIGAMMA, LBETA, XLOGY };

static const function functions[] = {
    [NORMAL] = { "normal_log_cdf", 3, .tail = usp_normal_log_tail },
    { "normal_log_survival", 3, .tail = usp_normal_log_tail, .upper = true },
    [STUDENT_T] = { "student_t_log_cdf", 4, .upper = false },
    { "student_t_log_survival", 4, .upper = true },
    [GAMMA] = { "gamma_log_cdf", 3, .tail = usp_gamma_log_tail },
    { "gamma_log_survival", 3, .tail = usp_gamma_log_tail, .upper = true },
    [BETA] = { "beta_log_cdf", 3, .tail = usp_beta_log_tail },
    { "beta_log_survival", 3, .tail = usp_beta_log_tail, .upper = true },
    [LGAMMA] = { "lgamma", 1, .of_one = usp_lgamma },
    [DIGAMMA] = { "digamma", 1, .of_one = usp_digamma },
    [LBETA] = { "lbeta", 2, .of_two = usp_lbeta },
    [XLOGY] = { "xlogy", 2, .of_two = usp_xlogy },
    { "erf", 1, .of_one = usp_erf },
    { "erfc", 1, .of_one = usp_erfc },
    { "stirling_error", 1, .of_one = usp_stirling_error_op },
    { "log_gamma_ratio", 2, .of_two = usp_log_gamma_ratio_op },
    { "digamma_difference", 2, .of_two = usp_digamma_difference_op },
};

static double points[MOST_INPUTS][MOST_POINTS];

/* Leaves in `results` the function at the first points, and then its slope in each input. */
static void evaluate(const function *f, size_t count)
{
    usp_value *x[MOST_INPUTS] = { 0 }, *out[1 + MOST_INPUTS] = { 0 };
    usp_shape shape = { 1, { (int64_t)count } };
    for (size_t k = 0; k < f->input_count; k++)
        x[k] = usp_constant(graph, tensor_of(USP_FLOAT64, shape, points[k], count));
    out[0] = f->of_one   ? f->of_one(x[0])
             : f->of_two ? f->of_two(x[0], x[1])
             : f->tail   ? f->tail(x[0], x[1], x[2], f->upper)
                         : usp_student_t_log_tail(x[0], x[1], x[2], x[3], f->upper);
    usp_gradients(out[0], (usp_list){ x, f->input_count }, out + 1);
    assert_ok(run((usp_list){ out, 1 + f->input_count }, NOTHING));
}

static void fail_at(const function *f, size_t i, size_t result, double wanted)
{
    fail_msg("%s(%.17g, %.17g, %.17g, %.17g): result %zu is %.17g, not %.17g", f->name,
             points[0][i], points[1][i], points[2][i], points[3][i], result,
             number_at(&results[result], i), wanted);
}

static void check_result(const function *f, size_t i, size_t result, double wanted)
{
    double got = number_at(&results[result], i);
    if (isfinite(wanted) ? !(fabs(got - wanted) <= 2e-11 * fabs(wanted) + DBL_MIN)
                         : got != wanted && !(isnan(got) && isnan(wanted)))
        fail_at(f, i, result, wanted);
}

static void values_and_slopes_match_mpmath(void **state)
{
    (void)state;
    char path[4096];
    const char *root = getenv("srcdir");
    snprintf(path, sizeof path, "%s/tests/probability/tails.json", root ? root : "..");
    json_t *file = json_load_file(path, JSON_DECODE_INT_AS_REAL, NULL);
    assert_int_equal(json_object_size(file), sizeof functions / sizeof *functions);
    for (const function *f = functions; f < functions + json_object_size(file); f++) {
        json_t *rows = json_object_get(file, f->name), *row = NULL;
        size_t i = 0;
        assert_in_range(json_array_size(rows), 1, MOST_POINTS);
        json_array_foreach(rows, i, row) for (size_t k = 0; k < f->input_count; k++) points[k][i] =
            json_real_value(json_array_get(row, k));
        evaluate(f, json_array_size(rows));
        json_array_foreach(rows, i, row) for (size_t k = 0; k <= f->input_count; k++)
            check_result(f, i, k, json_real_value(json_array_get(row, f->input_count + k)));
    }
    json_decref(file);
}

static void evaluate_at(const function *f, const double *point)
{
    for (size_t k = 0; k < MOST_INPUTS; k++)
        points[k][0] = point[k];
    evaluate(f, 1);
}

static void tails_are_flat_outside_the_support_and_nan_outside_the_domain(void **state)
{
    (void)state;
    static const struct {
        int row;
        double point[MOST_INPUTS], below;
    } cases[] = {
        { NORMAL, { 1, 2, -INFINITY }, 0 },
        { NORMAL, { 1, 2, INFINITY }, 1 },
        { NORMAL, { 1, -2, 0 }, NAN },
        { NORMAL, { 1, 2, NAN }, NAN },
        { STUDENT_T, { 3, 1, 2, -INFINITY }, 0 },
        { STUDENT_T, { 3, 1, 2, INFINITY }, 1 },
        { STUDENT_T, { 0, 1, 2, 0 }, NAN },
        { STUDENT_T, { NAN, 1, 2, 0 }, NAN },
        { GAMMA, { 0.5, 2, -1 }, 0 },
        { GAMMA, { 0.5, 2, 0 }, 0 },
        { GAMMA, { 3, 2, INFINITY }, 1 },
        { GAMMA, { 3, 2, NAN }, NAN },
        { GAMMA, { INFINITY, 2, 1 }, NAN },
        { GAMMA, { 3, -2, 1 }, NAN },
        { BETA, { 0.5, 2, -1 }, 0 },
        { BETA, { 0.5, 2, 0 }, 0 },
        { BETA, { 2, 0.5, 1 }, 1 },
        { BETA, { 2, 3, INFINITY }, 1 },
        { BETA, { 2, NAN, 0.5 }, NAN },
        { BETA, { 0, 3, 0.5 }, NAN },
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        for (int upper = 0; upper < 2; upper++) {
            const function *f = &functions[cases[i].row + upper];
            evaluate_at(f, cases[i].point);
            check_result(f, 0, 0, log(upper ? 1 - cases[i].below : cases[i].below));
            for (size_t k = 1; k <= f->input_count; k++)
                check_result(f, 0, k, isnan(cases[i].below) ? NAN : 0);
        }
}

static void functions_have_their_limits(void **state)
{
    (void)state;
    static const struct {
        int row;
        double point[MOST_INPUTS], value;
    } cases[] = {
        { STUDENT_T, { INFINITY, 1, 2, 0 }, -1.1759117615936186 },
        { LGAMMA, { 0 }, INFINITY },
        { LGAMMA, { INFINITY }, INFINITY },
        { DIGAMMA, { -2 }, NAN },
        { DIGAMMA, { -INFINITY }, NAN },
        { DIGAMMA, { INFINITY }, INFINITY },
        { LBETA, { 0, 2 }, INFINITY },
        { LBETA, { INFINITY, 2 }, -INFINITY },
        { LBETA, { -0.5, 2 }, NAN },
        { LBETA, { 2, NAN }, NAN },
        { XLOGY, { 2, 0 }, -INFINITY },
        { XLOGY, { 0, 0 }, 0 },
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        evaluate_at(&functions[cases[i].row], cases[i].point);
        check_result(&functions[cases[i].row], 0, 0, cases[i].value);
    }
    assert_tensor(&results[1], "float64[1]", 0);
    assert_tensor(&results[2], "float64[1]", 0);
}

static void tails_add_up_to_one_at_any_magnitude(void **state)
{
    (void)state;
    static const double sizes[] = { 1e-300, 1e-30, 0.5, 1 - 0x1p-53, 1, 99, 200, 1e30, 1e300 };
    const size_t n = sizeof sizes / sizeof *sizes, count = n * n * n;
    static double lower[MOST_POINTS];
    for (const function *f = functions; f < functions + LGAMMA; f++) {
        for (size_t i = 0; i < count; i++) {
            points[1][i] = 0;
            points[0][i] = sizes[i / n / n];
            points[f->input_count - 2][i] = sizes[i / n % n];
            points[f->input_count - 1][i] = sizes[i % n];
        }
        evaluate(f, count);
        for (size_t i = 0; i < count; i++) {
            for (size_t k = 0; k <= f->input_count; k++)
                if (isnan(number_at(&results[k], i)))
                    fail_at(f, i, k, 0);
            if (!f->upper)
                lower[i] = number_at(results, i);
            else if (fabs(exp(lower[i]) + exp(number_at(results, i)) - 1) > 1e-14)
                fail_at(f, i, 0, log(-expm1(lower[i])));
        }
    }
}

static void every_row_is_tested(void **state)
{
    (void)state;
    assert_family_tested(usp_special_ops);
    assert_family_tested(usp_tail_ops);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(values_and_slopes_match_mpmath),
        graph_test(tails_are_flat_outside_the_support_and_nan_outside_the_domain),
        graph_test(functions_have_their_limits),
        graph_test(tails_add_up_to_one_at_any_magnitude),
        graph_test(every_row_is_tested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
