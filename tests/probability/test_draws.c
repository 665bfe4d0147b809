/* What draws depend on, and what they are for extreme parameters. test_draw_fit.c has their laws.
 */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <unspool/control.h>
#include <xxhash.h>

#include "ops/probability/draw_kernels.h"
#include "ops/probability/draws.h"
#include "tests/graph/fixture.h"

#define S USP_SHAPE
#define INT(x) usp_scalar(graph, USP_INT32, x)
#define REAL(x) usp_scalar(graph, USP_FLOAT64, x)
#define CONSTANT(dtype, shape, ...) usp_constant(graph, TENSOR(dtype, shape, __VA_ARGS__))

enum { NORMAL, UNIFORM, STUDENT_T, GAMMA, BETA, LOG_GAMMA, MULTINOMIAL, SAMPLERS };

static const usp_dtype dtypes[] = { USP_FLOAT32, USP_FLOAT64 };

static usp_draw draw_of(usp_shape shape, uint64_t seed)
{
    return (usp_draw){ usp_sizes(graph, shape), usp_draw_key(graph, seed, INT(5)) };
}

static uint64_t digest_of(const usp_tensor *x)
{
    return XXH3_64bits(x->data, usp_tensor_bytes(x));
}

static uint64_t fetched_digest(usp_value *x)
{
    assert_ok(FETCH(x));
    return digest_of(results);
}

static usp_value *rows_of(usp_family family, usp_params params, int rows)
{
    return usp_sample_n(usp_distribution_of(graph, family, params, 0), INT(rows), 11, INT(5));
}

/* Rows of four, whose parameters take each sampler down all its paths. */
static usp_value *mixed_draws(int sampler, usp_dtype dtype, int rows)
{
    usp_draw draw = draw_of(S(rows, 4), 11);
    usp_value *small = CONSTANT(dtype, S(4), 0x1p-9, 0.75, 1, 300);
    usp_value *large = CONSTANT(dtype, S(4), 0.5, 4, 2.5, 1024);
    switch (sampler) {
    case NORMAL:
        return rows_of(USP_NORMAL, USP_PARAMS({ "mu", small }, { "sigma", large }), rows);
    case UNIFORM:
        return rows_of(USP_UNIFORM, USP_PARAMS({ "a", small }, { "b", large }), rows);
    case STUDENT_T:
        return rows_of(USP_STUDENT_T,
                       USP_PARAMS({ "df", large }, { "mu", small }, { "sigma", large }), rows);
    case GAMMA:
        return rows_of(USP_GAMMA, USP_PARAMS({ "alpha", small }, { "beta", large }), rows);
    case BETA:
        return rows_of(USP_BETA, USP_PARAMS({ "a", small }, { "b", large }), rows);
    case LOG_GAMMA:
        return usp_draw_log_gamma(draw, small);
    default:
        return usp_draw_multinomial(draw, usp_scalar(graph, dtype, 50000),
                                    CONSTANT(dtype, S(4), 1, -7, 2, 0));
    }
}

static void new_session(int threads)
{
    usp_session_free(session);
    assert_ok(usp_session_new(graph, &session, &test_err));
    assert_ok(usp_session_set_threads(session, threads, &test_err));
}

/* Users' seeded results change if these do. */
static void seeded_draws_are_pinned_for_any_thread_count(void **state)
{
    (void)state;
    static const uint64_t pinned[SAMPLERS][2] = {
        { 0xccece35244e112c3, 0xabade7a618536b7b }, { 0xa4f0a7be50a85228, 0xfb16fc3343fd07ff },
        { 0xa9cf4a2fab2332a8, 0xd302445a3979b8cc }, { 0x385b373ecb5909f3, 0x28659cfb4b31755c },
        { 0x9d7b54c2133f39a9, 0xa26946733ab1803f }, { 0x68bfa8c86b38f25d, 0xd2ec3beed673fe7f },
        { 0xf28f04837034deca, 0x4b4b56a57e504b8a },
    };
    for (int threads = 1; threads <= 3; threads += 2) {
        new_session(threads);
        for (int sampler = 0; sampler < SAMPLERS; sampler++)
            for (int i = 0; i < 2; i++) {
                uint64_t digest = fetched_digest(mixed_draws(sampler, dtypes[i], 3001));
                if (digest != pinned[sampler][i])
                    fail_msg("sampler %d in %s on %d threads gives 0x%016" PRIx64, sampler,
                             usp_dtype_name(dtypes[i]), threads, digest);
            }
    }
}

static void a_draw_depends_on_neither_the_count_nor_the_dtype(void **state)
{
    (void)state;
    for (int sampler = 0; sampler < SAMPLERS; sampler++) {
        assert_ok(FETCH(mixed_draws(sampler, USP_FLOAT64, 70),
                        mixed_draws(sampler, USP_FLOAT64, 99),
                        mixed_draws(sampler, USP_FLOAT32, 70)));
        assert_memory_equal(results[0].data, results[1].data, usp_tensor_bytes(results));
        for (size_t i = 0; i < usp_tensor_count(results); i++) {
            double wide = number_at(results, i);
            assert_true(fabs(number_at(&results[2], i) - wide) <=
                        fabs(wide) * FLT_EPSILON + FLT_MIN);
        }
    }
}

static void a_draw_does_not_depend_on_its_neighbours(void **state)
{
    (void)state;
    usp_draw draw = draw_of(S(500, 2), 1);
    usp_value *one = CONSTANT(USP_FLOAT64, S(2), 0.1, 2),
              *two = CONSTANT(USP_FLOAT64, S(2), NAN, 2);
    assert_ok(FETCH(usp_draw_gamma(draw, one, one), usp_draw_gamma(draw, two, two),
                    usp_draw_beta(draw, one, one), usp_draw_beta(draw, two, two),
                    usp_draw_student_t(draw, one, one, one),
                    usp_draw_student_t(draw, two, two, two)));
    for (int pair = 0; pair < 6; pair += 2)
        for (size_t i = 1; i < 1000; i += 2)
            assert_true(number_at(&results[pair], i) == number_at(&results[pair + 1], i));
}

static usp_value *normals(uint64_t seed, usp_value *step)
{
    usp_params params = USP_PARAMS({ "mu", REAL(0) }, { "sigma", REAL(1) });
    return usp_sample_n(usp_distribution_of(graph, USP_NORMAL, params, 0), INT(4000), seed, step);
}

static void other_seeds_steps_and_purposes_are_independent(void **state)
{
    (void)state;
    usp_draw draw = { usp_sizes(graph, S(4000)), usp_draw_key(graph, 1, INT(2)) };
    const usp_list all = USP_LIST(normals(1, INT(2)), normals(2, INT(1)), normals(1, INT(3)),
                                  normals(1, INT(-2)), normals(1, CONSTANT(USP_INT32, S(2), 2, 0)),
                                  normals(1, CONSTANT(USP_INT32, S(2), 0, 2)),
                                  usp_draw_normal(usp_draw_again(draw, 0), REAL(0), REAL(1)),
                                  usp_draw_normal(usp_draw_again(draw, 1), REAL(0), REAL(1)));
    assert_ok(run(all, NOTHING));
    for (size_t a = 0; a < all.count; a++)
        for (size_t b = 0; b <= a; b++)
            for (size_t lag = a == b; lag < 2; lag++) {
                double sum = 0;
                for (size_t i = lag; i < 4000; i++)
                    sum += number_at(&results[a], i) * number_at(&results[b], i - lag);
                assert_true(fabs(sum) < 4.5 * sqrt(4000));
            }
    assert_int_equal(fetched_digest(all.items[0]),
                     fetched_digest(normals(1, CONSTANT(USP_INT64, S(1), 2))));
}

static void with_no_step_a_session_counts_runs(void **state)
{
    (void)state;
    usp_value *first = normals(7, NULL), *second = normals(7, NULL);
    for (int restart = 0; restart < 2; restart++) {
        new_session(1);
        for (int step = 0; step < 3; step++) {
            assert_ok(FETCH(first, second, normals(7, INT(step))));
            assert_int_equal(digest_of(&results[0]), digest_of(&results[2]));
            assert_int_equal(digest_of(&results[1]), digest_of(&results[2]));
        }
    }
}

static void a_restored_step_resumes_the_draws(void **state)
{
    (void)state;
    usp_value *step = usp_variable(graph, "step", USP_INT32, USP_SCALAR);
    usp_value *x = normals(7, usp_assign_add(step, INT(1)));
    uint64_t digests[5];
    assert_ok(RUN(usp_assign(step, INT(0))));
    for (int i = 0; i < 5; i++)
        digests[i] = fetched_digest(x);
    new_session(2);
    assert_ok(RUN(usp_assign(step, INT(3))));
    assert_int_not_equal(digests[3], digests[4]);
    assert_int_equal(fetched_digest(x), digests[3]);
    assert_int_equal(fetched_digest(x), digests[4]);
}

typedef struct loop_draws {
    usp_value *sigma;
    bool counted;
} loop_draws;

static void draw_in_body(void *context, usp_list in, usp_value **out)
{
    const loop_draws *loop = context;
    usp_params params = USP_PARAMS({ "mu", REAL(0) }, { "sigma", loop->sigma });
    *out = usp_sample(usp_distribution_of(graph, USP_NORMAL, params, 0), 7,
                      loop->counted ? NULL : in.items[0]);
}

/* The gradient in sigma is the sum of the noise, if it sees the draws that the loop made. */
static void each_turn_of_a_loop_draws_anew(void **state)
{
    (void)state;
    for (int counted = 0; counted < 2; counted++) {
        loop_draws loop = { REAL(2), counted };
        usp_value *x, *slope;
        usp_map_fn(draw_in_body, &loop, USP_LIST(CONSTANT(USP_INT32, S(3), 0, 1, 2)), 1, &x);
        usp_gradients(usp_reduce_sum(x, 0), USP_LIST(loop.sigma), &slope);
        for (int first = 0; first <= 3 * counted; first += 3) {
            assert_ok(FETCH(normals(7, INT(first)), normals(7, INT(first + 1)),
                            normals(7, INT(first + 2)), x, slope));
            double z[] = { number_at(results, 0), number_at(results + 1, 0),
                           number_at(results + 2, 0) };
            assert_tensor(&results[3], "float64[3]", 2 * z[0], 2 * z[1], 2 * z[2]);
            assert_tensor(&results[4], "float64[]", z[0] + z[1] + z[2]);
        }
    }
}

static void shapes_are_known_as_far_as_the_sizes_are(void **state)
{
    (void)state;
    usp_value *n =
        feed(usp_placeholder(graph, "n", USP_INT32, USP_SCALAR), TENSOR(USP_INT32, USP_SCALAR, 0));
    usp_draw draw = { usp_stack(USP_LIST(n, INT(2)), 0), usp_draw_key(graph, 1, NULL) };
    usp_value *pair = CONSTANT(USP_FLOAT64, S(2), 1, 2), *x = usp_draw_beta(draw, pair, pair);
    assert_string_equal(type_of(x), "float64[?,2]");
    assert_empty(x, "float64[0,2]");
    assert_empty(usp_draw_multinomial(draw, REAL(3), pair), "float64[0,2]");
    assert_fails(FETCH(usp_draw_multinomial(draw, pair, pair)), USP_EINVAL,
                 "float64[2] does not broadcast to float64[0,2]");
    assert_refused(usp_draw_gamma(draw_of(S(3), 1), pair, pair),
                   "does not broadcast to float64[3]");
    assert_refused(usp_draw_key(graph, 1, pair), "as the step, not float64[2]");
}

static const double extremes[] = {
    NAN,      -INFINITY, -DBL_MAX, -FLT_MAX,        -1, 0,    DBL_TRUE_MIN, DBL_MIN, FLT_TRUE_MIN,
    1e-8,     0.001,     1,        1 + FLT_EPSILON, 3,  1e12, FLT_MAX,      1e308,   DBL_MAX,
    INFINITY,
};

#define EXTREMES (sizeof extremes / sizeof *extremes)

static usp_value *extremes_along(usp_dtype dtype, usp_shape shape)
{
    usp_tensor *numbers = tensor_of(USP_FLOAT64, shape, extremes, EXTREMES);
    return usp_cast(usp_constant(graph, numbers), dtype);
}

static bool is_positive(double x)
{
    return x > 0 && isfinite(x);
}

static bool is_right(int sampler, double a, double b, double x)
{
    switch (sampler) {
    case NORMAL:
        return isfinite(a) && isfinite(b) && b >= 0 ? isfinite(x) && (b > 0 || x == a) : isnan(x);
    case UNIFORM:
        return isfinite(a) && isfinite(b) && a <= b ? x >= a && (x < b || x == a) : isnan(x);
    case STUDENT_T:
        return is_positive(a) && isfinite(b) && b >= 0 ? isfinite(x) : isnan(x);
    case GAMMA:
        return is_positive(a) && is_positive(b) ? is_positive(x) : isnan(x);
    case BETA:
        return is_positive(a) && is_positive(b) ? x > 0 && x < 1 : isnan(x);
    case LOG_GAMMA:
        return is_positive(a) ? isfinite(x) : isnan(x);
    default: /* a trials, and log weights that are all b */
        return isfinite(a) && a >= 0 && a == floor(a) && isfinite(b)
                   ? x >= 0 && x <= a && x == floor(x)
                   : isnan(x);
    }
}

static void any_parameters_give_a_point_of_the_support_or_nan(void **state)
{
    (void)state;
    enum { EACH = 24 };
    for (int i = 0; i < 2; i++) {
        usp_draw draw = draw_of(S(EXTREMES, EXTREMES, EACH), 3);
        usp_value *a = extremes_along(dtypes[i], S(EXTREMES, 1, 1));
        usp_value *b = extremes_along(dtypes[i], S(EXTREMES, 1));
        assert_ok(FETCH(usp_draw_normal(draw, a, b), usp_draw_uniform(draw, a, b),
                        usp_draw_student_t(draw, a, b, b), usp_draw_gamma(draw, a, b),
                        usp_draw_beta(draw, a, b), usp_draw_log_gamma(draw, a),
                        usp_draw_multinomial(draw, b, b), b));
        for (int sampler = 0; sampler < SAMPLERS; sampler++)
            for (size_t at = 0; at < EXTREMES * EXTREMES * EACH; at++) {
                double first = number_at(&results[SAMPLERS], at / EACH / EXTREMES);
                double second = number_at(&results[SAMPLERS], at / EACH % EXTREMES);
                double x = number_at(&results[sampler], at);
                if (!is_right(sampler, first, second, x))
                    fail_msg("sampler %d of %g and %g in %s gives %g", sampler, first, second,
                             usp_dtype_name(dtypes[i]), x);
            }
    }
}

/* A strip of one is too short for AVX2. */
static void wide_normals_are_the_portable_ones(void **state)
{
    (void)state;
    test_rng rng = { .seed = 1 };
    for (uint64_t key = 0; key < 400; key++) {
        double in[2][USP_STRIP_POINTS], together[USP_STRIP_POINTS], alone[USP_STRIP_POINTS];
        usp_points points = { .count = USP_STRIP_POINTS - key % 7,
                              .in = { in[0], in[1] },
                              .out = { together },
                              .single = key % 2,
                              .key = key };
        const size_t count = points.count;
        for (size_t i = 0; i < 2 * count; i++)
            in[i % 2][i / 2] = rng_below(&rng, 4) ? 0.3 : extremes[rng_below(&rng, EXTREMES)];
        usp_normal_draws(&points);
        for (points.count = 1; points.first < count; points.first++) {
            points.in[0] = &in[0][points.first];
            points.in[1] = &in[1][points.first];
            points.out[0] = &alone[points.first];
            usp_normal_draws(&points);
        }
        assert_memory_equal(together, alone, count * sizeof *alone);
    }
}

static void draws_at_the_edge_have_a_finite_log_prob(void **state)
{
    (void)state;
    enum { LAWS = 4 };
    for (int i = 0; i < 2; i++) {
        usp_value *a = CONSTANT(dtypes[i], S(5, 1), 1e-20, 1e-4, 0.05, 1, 1e12);
        usp_value *b = usp_reshape(a, S(5));
        const usp_distribution *laws[LAWS] = {
            usp_distribution_of(graph, USP_GAMMA, USP_PARAMS({ "alpha", a }, { "beta", b }), 0),
            usp_distribution_of(graph, USP_BETA, USP_PARAMS({ "a", a }, { "b", b }), 0),
            usp_distribution_of(graph, USP_STUDENT_T,
                                USP_PARAMS({ "df", a }, { "mu", b }, { "sigma", b }), 0),
            usp_distribution_of(graph, USP_UNIFORM, USP_PARAMS({ "b", b }), 0),
        };
        for (size_t j = 0; j < LAWS; j++) {
            assert_ok(FETCH(usp_log_prob(laws[j], usp_sample_n(laws[j], INT(200), 1, NULL))));
            for (size_t at = 0; at < usp_tensor_count(results); at++)
                if (!isfinite(number_at(results, at)))
                    fail_msg("law %zu in %s, at %zu", j, usp_dtype_name(dtypes[i]), at);
        }
    }
}

/* Such a Beta is a coin that shows 1 with the chance a / (a + b). */
static void the_smallest_shapes_keep_their_odds(void **state)
{
    (void)state;
    usp_value *x = usp_draw_beta(draw_of(S(20000), 1), REAL(DBL_TRUE_MIN), REAL(3 * DBL_TRUE_MIN));
    assert_ok(FETCH(usp_reduce_mean(x, 0)));
    assert_true(fabs(number_at(results, 0) - 0.25) < 0.012);
}

static void counts_sum_to_n_and_follow_the_weights(void **state)
{
    (void)state;
    enum { ROWS = 3000 };
    const double n[] = { 0, 1, 90, 0x1p52 }, chances[] = { 0.5, 0, 0.125, 0.375 };
    usp_value *trials = usp_constant(graph, tensor_of(USP_FLOAT64, S(4), n, 4));
    usp_value *weights = usp_constant(graph, tensor_of(USP_FLOAT64, S(4), chances, 4));
    assert_ok(FETCH(usp_draw_multinomial(draw_of(S(ROWS, 4, 4), 1), trials, usp_log(weights))));
    for (size_t i = 0; i < 4; i++) {
        double excess[4] = { 0 };
        for (size_t row = 0; row < ROWS; row++) {
            const double *counts = (const double *)results->data + 16 * row + 4 * i;
            assert_true(counts[0] + counts[1] + counts[2] + counts[3] == n[i]);
            for (size_t j = 0; j < 4; j++)
                excess[j] += counts[j] - n[i] * chances[j];
        }
        for (size_t j = 0; j < 4; j++)
            assert_true(fabs(excess[j]) <= 4 * sqrt(ROWS * n[i] * chances[j] * (1 - chances[j])));
    }
    assert_value(usp_draw_multinomial(draw_of(S(2, 2), 1), REAL(5),
                                      CONSTANT(USP_FLOAT64, S(2, 2), 1e300, 1e299, -9000, -8000)),
                 "float64[2,2]", 5, 0, 0, 5);
}

static void every_op_was_tested(void **state)
{
    (void)state;
    assert_family_tested(usp_draw_ops);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(seeded_draws_are_pinned_for_any_thread_count),
        graph_test(a_draw_depends_on_neither_the_count_nor_the_dtype),
        graph_test(a_draw_does_not_depend_on_its_neighbours),
        graph_test(other_seeds_steps_and_purposes_are_independent),
        graph_test(with_no_step_a_session_counts_runs),
        graph_test(a_restored_step_resumes_the_draws),
        graph_test(each_turn_of_a_loop_draws_anew),
        graph_test(shapes_are_known_as_far_as_the_sizes_are),
        graph_test(any_parameters_give_a_point_of_the_support_or_nan),
        cmocka_unit_test(wide_normals_are_the_portable_ones),
        graph_test(draws_at_the_edge_have_a_finite_log_prob),
        graph_test(the_smallest_shapes_keep_their_odds),
        graph_test(counts_sum_to_n_and_follow_the_weights),
        cmocka_unit_test(every_op_was_tested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
