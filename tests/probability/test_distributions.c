/* What all families share: parameters, shapes, the methods they have, and their checks. */
#include <math.h>
#include <stdio.h>
#include <unspool/distributions.h>
#include <unspool/gradients.h>

#include "ops/family.h"
#include "tests/graph/fixture.h"

#define S USP_SHAPE
#define F64(shape, ...) usp_constant(graph, TENSOR(USP_FLOAT64, shape, __VA_ARGS__))
#define REAL(number) usp_scalar(graph, USP_FLOAT64, number)
#define MAKE(family, flags, ...) usp_distribution_of(graph, family, USP_PARAMS(__VA_ARGS__), flags)
#define assert_run_fails(value, text) assert_fails(FETCH(value), USP_EINVAL, text)

/* A fed tensor of one number, whose sizes building does not know. */
static usp_value *unknown(usp_shape shape, double number)
{
    double numbers[64];
    size_t count = 1;
    usp_shape hidden = shape;
    for (int i = 0; i < shape.rank; i++) {
        count *= (size_t)shape.sizes[i];
        hidden.sizes[i] = USP_ANY;
    }
    for (size_t i = 0; i < count; i++)
        numbers[i] = number;
    return feed(usp_placeholder(graph, NULL, USP_FLOAT64, hidden),
                tensor_of(USP_FLOAT64, shape, numbers, count));
}

static const char *shape_text(usp_shape shape)
{
    return type_of(usp_placeholder(graph, NULL, USP_BOOL, shape)) + strlen("bool");
}

static const char *fetched_type(usp_value *value)
{
    static usp_shape_name kept;
    assert_ok(FETCH(value));
    kept = usp_tensor_text(results);
    return kept.text;
}

/* Each family with a batch of [2]. `has` lists cdf, mean, variance, mode and entropy by initial,
 * with o for the mode. */
static const struct example {
    const char *name, *has;
    int event_rank;
    bool continuous;
    struct {
        const char *name;
        int event_rank;
        double number, bad;
    } params[USP_MAX_PARAMS];
} examples[] = {
    [USP_NORMAL] = { "Normal", "cmvoe", 0, true, { { "mu", 0, 1, NAN }, { "sigma", 0, 2, -1 } } },
    [USP_STUDENT_T] = { "StudentT",
                        "cmvoe",
                        0,
                        true,
                        { { "df", 0, 3, 0 }, { "mu", 0, 1, NAN }, { "sigma", 0, 2, 0 } } },
    [USP_UNIFORM] = { "Uniform", "cmve", 0, true, { { "a", 0, 0, NAN }, { "b", 0, 3, NAN } } },
    [USP_GAMMA] = { "Gamma", "cmvoe", 0, true, { { "alpha", 0, 3, 0 }, { "beta", 0, 2, -2 } } },
    [USP_GAMMA_WITH_SOFTPLUS] = { "GammaWithSoftplusAlphaBeta",
                                  "cmvoe",
                                  0,
                                  true,
                                  { { "alpha", 0, 3, NAN }, { "beta", 0, -1, NAN } } },
    [USP_CHI2] = { "Chi2", "cmvoe", 0, true, { { "df", 0, 4, -1 } } },
    [USP_BETA] = { "Beta", "cmvoe", 0, true, { { "a", 0, 2, 0 }, { "b", 0, 3, INFINITY } } },
    [USP_BETA_WITH_SOFTPLUS] = { "BetaWithSoftplusAB",
                                 "cmvoe",
                                 0,
                                 true,
                                 { { "a", 0, 2, NAN }, { "b", 0, 3, NAN } } },
    [USP_BERNOULLI] = { "Bernoulli", "mvoe", 0, false, { { "p", 0, 0.25, 1.5 } } },
    [USP_DIRICHLET] = { "Dirichlet", "mvoe", 1, true, { { "alpha", 1, 2, 0 } } },
    [USP_DIRICHLET_MULTINOMIAL] = { "DirichletMultinomial",
                                    "mv",
                                    1,
                                    false,
                                    { { "n", 0, 4, 2.5 }, { "alpha", 1, 2, -1 } } },
    [USP_MULTIVARIATE_NORMAL_DIAG] = { "MultivariateNormalDiag",
                                       "mvoe",
                                       1,
                                       true,
                                       { { "mu", 1, 1, NAN }, { "diag_stdev", 1, 2, 0 } } },
    [USP_MULTIVARIATE_NORMAL_FULL] = { "MultivariateNormalFull",
                                       "mvoe",
                                       1,
                                       true,
                                       { { "mu", 1, 1, NAN }, { "sigma", 2, 2, -1 } } },
    [USP_WISHART_FULL] = { "WishartFull",
                           "mvoe",
                           2,
                           true,
                           { { "df", 0, 6, 1 }, { "scale", 2, 2, 0 } } },
    [USP_QUANTIZED] = { "QuantizedDistribution",
                        "c",
                        0,
                        false,
                        { { "lower_cutoff", 0, -1, 0.5 }, { "upper_cutoff", 0, 2, NAN } } },
};

/* Only the parameter `batched` has the batch's axis, and `spoilt` is outside its domain. */
static usp_distribution *example(usp_family family, usp_dtype dtype, size_t batched, size_t spoilt,
                                 unsigned flags)
{
    usp_param params[USP_MAX_PARAMS];
    size_t count = 0;
    for (; count < USP_MAX_PARAMS && examples[family].params[count].name; count++) {
        const __typeof__(examples->params[0]) *p = &examples[family].params[count];
        usp_shape shape = count == batched ? S(2) : USP_SCALAR;
        if (p->event_rank)
            shape.sizes[shape.rank++] = 3;
        usp_value *value = usp_cast(unknown(shape, count == spoilt ? p->bad : p->number), dtype);
        params[count] = (usp_param){ p->name, p->event_rank == 2 ? usp_matrix_diag(value) : value };
    }
    if (family != USP_QUANTIZED)
        return usp_distribution_of(graph, family, (usp_params){ params, count }, flags);
    return usp_quantized(example(USP_NORMAL, dtype, SIZE_MAX, SIZE_MAX, 0),
                         (usp_params){ params, count }, flags);
}

static void check_type(usp_value *value, usp_dtype dtype, const char *sizes, int event_rank)
{
    char wanted[64];
    snprintf(wanted, sizeof wanted, "%s[%s%.*s]", usp_dtype_name(dtype), sizes, 2 * event_rank,
             ",3,3");
    assert_string_equal(fetched_type(value), wanted);
    for (size_t i = 0; i < usp_tensor_count(results); i++)
        assert_false(isnan(number_at(results, i)));
}

static void check_methods(usp_family family, usp_dtype dtype, size_t batched)
{
    const struct example *e = &examples[family];
    usp_distribution *d = example(family, dtype, batched, SIZE_MAX, USP_VALIDATE_ARGS);
    const usp_dtype drawn = family == USP_BERNOULLI ? USP_INT32 : dtype;
    assert_string_equal(usp_family_name(family), e->name);
    assert_int_equal(usp_distribution_family(d), family);
    assert_int_equal(usp_distribution_dtype(d), drawn);
    assert_int_equal(usp_is_continuous(d), e->continuous);
    assert_value(usp_distribution_batch_shape(d), "int32[1]", 2);
    assert_value(usp_reduce_sum(usp_distribution_event_shape(d), 0), "int32[]", 3 * e->event_rank);
    assert_int_equal(usp_distribution_static_event_shape(d).rank, e->event_rank);

    usp_value *x = usp_sample_n(d, usp_sizes(graph, S(4, 5)), 1, usp_scalar(graph, USP_INT32, 0));
    check_type(x, drawn, "4,5,2", e->event_rank);
    check_type(usp_sample(d, 1, NULL), drawn, "2", e->event_rank);
    check_type(usp_log_prob(d, x), dtype, "4,5,2", 0);
    usp_value *right = (e->continuous ? usp_pdf : usp_pmf)(d, x);
    usp_value *right_log = (e->continuous ? usp_log_pdf : usp_log_pmf)(d, x);
    assert_value(usp_reduce_all(usp_equal(right, usp_prob(d, x)), USP_ALL_AXES), "bool[]", 1);
    assert_value(usp_reduce_all(usp_equal(right_log, usp_log_prob(d, x)), USP_ALL_AXES), "bool[]",
                 1);
    const char *kind = e->continuous ? "is continuous" : "is discrete";
    assert_refused((e->continuous ? usp_pmf : usp_pdf)(d, x), kind);
    assert_refused((e->continuous ? usp_log_pmf : usp_log_pdf)(d, x), kind);

    usp_value *(*const tails[])(const usp_distribution *,
                                usp_value *) = { usp_cdf, usp_log_cdf, usp_survival_function,
                                                 usp_log_survival_function };
    for (size_t i = 0; i < 4; i++)
        if (strchr(e->has, 'c'))
            check_type(tails[i](d, x), dtype, "4,5,2", 0);
        else
            assert_refused(tails[i](d, x), "does not have it");
    usp_value *(*const statistics[])(
        const usp_distribution *) = { usp_mean, usp_variance, usp_stddev, usp_mode, usp_entropy };
    for (size_t i = 0; i < 5; i++)
        if (strchr(e->has, "mvvoe"[i]))
            check_type(statistics[i](d), i == 3 ? drawn : dtype, "2", i == 4 ? 0 : e->event_rank);
        else
            assert_refused(statistics[i](d), "does not have it");
}

static void each_family_has_its_methods_in_both_dtypes(void **state)
{
    for (usp_family family = USP_NORMAL; family <= USP_QUANTIZED; family++)
        for (size_t i = 0; i < USP_MAX_PARAMS && examples[family].params[i].name; i++) {
            check_methods(family, USP_FLOAT32, i);
            check_methods(family, USP_FLOAT64, i);
            assert_int_equal(graph_teardown(state) | graph_setup(state), 0);
        }
}

static void each_method_names_each_bad_parameter(void **state)
{
    for (usp_family family = USP_NORMAL; family <= USP_QUANTIZED; family++)
        for (size_t i = 0; i < USP_MAX_PARAMS && examples[family].params[i].name; i++) {
            const struct example *e = &examples[family];
            usp_distribution *d = example(family, USP_FLOAT64, 0, i, USP_VALIDATE_ARGS);
            usp_value *x = usp_sample(example(family, USP_FLOAT64, 0, SIZE_MAX, 0), 1, NULL);
            char named[64];
            snprintf(named, sizeof named, "%s: %s ", e->name, e->params[i].name);
            assert_run_fails(usp_log_prob(d, x), named);
            assert_run_fails(usp_sample(d, 1, NULL), named);
            assert_run_fails(strchr(e->has, 'm') ? usp_mean(d) : usp_cdf(d, x), named);
            if (strchr(e->has, 'e'))
                assert_run_fails(usp_entropy(d), named);
            assert_int_equal(graph_teardown(state) | graph_setup(state), 0);
        }
}

static void values_are_checked_only_on_request(void **state)
{
    (void)state;
    usp_value *x = F64(S(3), 1, 0.5, -2);
    usp_distribution *gamma = example(USP_GAMMA, USP_FLOAT64, SIZE_MAX, SIZE_MAX, 0);
    assert_value(usp_is_nan(usp_log_prob(gamma, x)), "bool[3]", 0, 0, 1);
    assert_value(usp_is_nan(usp_cdf(gamma, x)), "bool[3]", 0, 0, 1);
    assert_value(usp_is_nan(usp_log_prob(example(USP_NORMAL, USP_FLOAT64, SIZE_MAX, 1, 0), x)),
                 "bool[3]", 1, 1, 1);
#define CHECKED(family) example(family, USP_FLOAT64, SIZE_MAX, SIZE_MAX, USP_VALIDATE_ARGS)
    assert_run_fails(usp_log_prob(CHECKED(USP_GAMMA), x),
                     "Gamma: x must be at least 0, but element 2 is -2");
    assert_ptr_equal(strstr(test_err.message, "Gamma"), test_err.message);
    assert_run_fails(usp_cdf(CHECKED(USP_BETA), x), "Beta: x must be from 0 to 1");
    assert_run_fails(usp_prob(CHECKED(USP_NORMAL), REAL(NAN)), "x must be a number, but is nan");
    assert_run_fails(usp_prob(CHECKED(USP_BERNOULLI), x), "must be 0 or 1, but element 1 is 0.5");
    assert_run_fails(usp_prob(CHECKED(USP_QUANTIZED), x), "x must be a whole number");
    assert_value(usp_cdf(CHECKED(USP_QUANTIZED), REAL(1.5)), "float64[]", 0.5);
    usp_value *crossed = usp_prob(
        usp_quantized(gamma, USP_PARAMS({ "lower_cutoff", REAL(2) }, { "upper_cutoff", REAL(2) }),
                      USP_VALIDATE_ARGS),
        REAL(2));
    assert_run_fails(crossed, "lower_cutoff must be below upper_cutoff, but is 2");
}

static void undefined_statistics_are_nan_or_refused(void **state)
{
    (void)state;
    usp_params params =
        USP_PARAMS({ "df", F64(S(3), 3, 1.5, 1) }, { "mu", REAL(0) }, { "sigma", REAL(1) });
    usp_distribution *lax = usp_distribution_of(graph, USP_STUDENT_T, params, 0);
    usp_distribution *strict =
        usp_distribution_of(graph, USP_STUDENT_T, params, USP_REFUSE_NAN_STATS);
    assert_value(usp_is_nan(usp_mean(lax)), "bool[3]", 0, 0, 1);
    assert_run_fails(usp_mean(strict), "StudentT: the mean must be defined, but element 2 is nan");
    assert_ptr_equal(strstr(test_err.message, "StudentT"), test_err.message);
    assert_run_fails(usp_stddev(strict), "the standard deviation must be defined");
    assert_value(usp_mode(strict), "float64[3]", 0, 0, 0);
}

static void bad_parameters_are_refused_while_building(void **state)
{
    (void)state;
    usp_value *one = REAL(1), *single = usp_scalar(graph, USP_FLOAT32, 1);
    assert_refused(MAKE(0, 0, { "mu", one }), "0 is not a family");
    assert_null(usp_family_name(USP_QUANTIZED + 1));
    assert_refused(MAKE(USP_NORMAL, 0, { "mu", one }), "Normal: sigma is missing");
    assert_refused(MAKE(USP_NORMAL, 0, { "l\033c", one }), "'l\\x1bc', only mu, sigma");
    assert_refused(MAKE(USP_NORMAL, 0, { "mu", one }, { "mu", one }), "mu is given twice");
    assert_refused(MAKE(USP_NORMAL, 0, { "mu", one }, { "sigma", NULL }), "sigma is NULL");
    assert_refused(MAKE(USP_NORMAL, 0, { "mu", one }, { "sigma", single }),
                   "sigma must be float64, but is float32[]");
    assert_refused(MAKE(USP_CHI2, 0, { "df", usp_scalar(graph, USP_INT32, 1) }),
                   "df must be float32 or float64");
    assert_refused(MAKE(USP_CHI2, 4, { "df", one }), "unknown flags");
    assert_refused(MAKE(USP_BETA, 0, { "a", F64(S(2), 1, 1) }, { "b", F64(S(3), 1, 1, 1) }),
                   "the shapes of a and b do not agree: float64[2] and float64[3]");
    assert_refused(MAKE(USP_DIRICHLET, 0, { "alpha", one }), "alpha must be at least a vector");
    assert_refused(MAKE(USP_WISHART_FULL, 0, { "df", one }, { "scale", F64(S(1, 2), 1, 1) }),
                   "scale must be square");
    assert_refused(MAKE(USP_BERNOULLI, 0, { "p", one }, { "logits", one }), "exactly one");
    assert_refused(usp_distribution_of(graph, USP_BERNOULLI, USP_NO_PARAMS, 0), "exactly one");
    assert_refused(MAKE(USP_QUANTIZED, 0, { "lower_cutoff", one }), "call usp_quantized()");
    assert_refused(usp_quantized(MAKE(USP_BERNOULLI, 0, { "p", one }), USP_NO_PARAMS, 0),
                   "the base needs a cdf, and Bernoulli has none");

    usp_distribution *d = MAKE(USP_CHI2, 0, { "df", F64(S(2), 1, 1) });
    assert_refused(usp_prob(d, single), "this Chi2 takes float64, not float32[]");
    assert_refused(usp_prob(d, F64(S(3), 1, 1, 1)), "with a draw of this Chi2, float64[2]");
    assert_refused(usp_sample_n(d, one, 0, NULL), "int32 or int64 sizes");
    assert_refused(usp_sample_n(d, usp_sizes(graph, S(1, 1, 1, 1, 1, 1, 1, 1)), 0, NULL), "axes");
    assert_refused(usp_distribution_param(d, "mu"), "has no parameter 'mu'");
    assert_null(usp_log_prob(NULL, one));
    assert_null(usp_log_prob(d, NULL));
    assert_null(usp_entropy(NULL));
    for (int depth = 0; d && depth < 17; depth++)
        d = usp_quantized(d, USP_NO_PARAMS, 0);
    assert_refused(d, "nests more than 16 deep");
}

static void shapes_are_known_as_far_as_they_can_be(void **state)
{
    (void)state;
    usp_value *df = feed(usp_placeholder(graph, NULL, USP_FLOAT64, S(USP_ANY, 1)),
                         TENSOR(USP_FLOAT64, S(2, 1), 3, 4));
    usp_distribution *d =
        MAKE(USP_STUDENT_T, 0, { "df", df }, { "mu", F64(S(3), 1, 2, 3) }, { "sigma", REAL(1) });
    assert_string_equal(shape_text(usp_distribution_static_batch_shape(d)), "[?,3]");
    assert_string_equal(shape_text(usp_distribution_static_event_shape(d)), "[]");
    assert_value(usp_distribution_batch_shape(d), "int32[2]", 2, 3);
    assert_empty(usp_distribution_event_shape(d), "int32[0]");
    assert_string_equal(type_of(usp_sample_n(d, usp_sizes(graph, S(4, 5)), 0, NULL)),
                        "float64[4,5,?,3]");
    assert_value(usp_mode(d), "float64[2,3]", 1, 2, 3, 1, 2, 3);
    usp_value *n =
        feed(usp_placeholder(graph, NULL, USP_INT32, USP_SCALAR), TENSOR(USP_INT32, USP_SCALAR, 0));
    assert_empty(usp_log_prob(d, usp_sample_n(d, n, 0, NULL)), "float64[0,2,3]");
    assert_refused(usp_sample_n(d, usp_scalar(graph, USP_INT32, -2), 0, NULL), "less than 0");

    usp_distribution *dirichlet = MAKE(USP_DIRICHLET, 0, { "alpha", unknown(S(2, 3), 1) });
    assert_string_equal(fetched_type(usp_log_prob(dirichlet, unknown(S(4, 1, 3), 1.0 / 3))),
                        "float64[4,2]");
    assert_run_fails(usp_log_prob(dirichlet, unknown(S(2), 0.5)), "does not broadcast");
    assert_run_fails(
        usp_mean(MAKE(USP_NORMAL, 0, { "mu", F64(S(3), 1, 2, 3) }, { "sigma", unknown(S(2), 1) })),
        "the sizes 3 and 2 do not broadcast");
    assert_run_fails(usp_mean(MAKE(USP_MULTIVARIATE_NORMAL_DIAG, 0, { "mu", F64(S(2), 1, 2) },
                                   { "diag_stdev", unknown(S(1), 1) })),
                     "the sizes 2 and 1 must be equal");
}

static void parameter_shapes_give_a_draw_its_shape(void **state)
{
    (void)state;
    usp_value *sizes = usp_sizes(graph, S(5, 2));
    usp_param params[USP_MAX_PARAMS];
    usp_param_shape shapes[USP_MAX_PARAMS];
    for (usp_family family = USP_NORMAL; family <= USP_BERNOULLI; family++) {
        const size_t count = usp_param_shapes(family, NULL, sizes, params);
        assert_int_equal(usp_param_static_shapes(graph, family, NULL, S(5, 2), shapes), count);
        for (size_t i = 0; i < count; i++) {
            assert_string_equal(shapes[i].name, params[i].name);
            assert_string_equal(shape_text(shapes[i].shape), "[5,2]");
            params[i].value = usp_fill(params[i].value, REAL((double)i + 1));
        }
        usp_distribution *d = usp_distribution_of(graph, family, (usp_params){ params, count }, 0);
        assert_non_null(strstr(fetched_type(usp_sample(d, 0, NULL)), "[5,2]"));
    }
    assert_string_equal(params[0].name, "logits");
    usp_distribution *base = usp_quantized(MAKE(USP_CHI2, 0, { "df", REAL(1) }), USP_NO_PARAMS, 0);
    assert_int_equal(usp_param_shapes(USP_QUANTIZED, base, sizes, params), 1);
    assert_string_equal(params[0].name, "df");
    assert_int_equal(usp_param_static_shapes(graph, USP_QUANTIZED, base, S(2), shapes), 1);
    assert_refused(usp_param_shapes(USP_QUANTIZED, NULL, sizes, params), "takes a base");
    assert_refused(usp_param_shapes(USP_DIRICHLET, NULL, sizes, params), "Dirichlet does not have");
    assert_refused(usp_param_shapes(USP_GAMMA, NULL, REAL(1), params), "int32 or int64 vector");
    assert_refused(usp_param_static_shapes(graph, USP_GAMMA, NULL, S(USP_ANY, 2), shapes),
                   "every size must be known");
}

static void parameters_are_those_that_the_family_uses(void **state)
{
    (void)state;
    usp_distribution *chi2 = MAKE(USP_CHI2, 0, { "df", REAL(3) });
    assert_value(usp_distribution_param(chi2, "df"), "float64[]", 3);
    assert_value(usp_distribution_param(chi2, "alpha"), "float64[]", 1.5);
    usp_distribution *soft = MAKE(USP_BETA_WITH_SOFTPLUS, 0, { "b", REAL(1) }, { "a", REAL(0) });
    assert_value(usp_distribution_param(soft, "a"), "float64[]", M_LN2);
    usp_distribution *coin = MAKE(USP_BERNOULLI, 0, { "p", REAL(0.25) });
    assert_value(usp_distribution_param(coin, "logits"), "float64[]", -log(3));
    assert_value(usp_pmf(coin, usp_scalar(graph, USP_INT32, 1)), "float64[]", 0.25);
    assert_value(usp_mean(usp_distribution_of(graph, USP_UNIFORM, USP_NO_PARAMS, 0)), "float32[]",
                 0.5);
}

/* A saver pads with 0, where a Gamma's log_prob is infinite. */
static void masked_padding_does_not_spoil_a_gradient(void **state)
{
    (void)state;
    usp_value *alpha = REAL(3), *x = F64(S(2), 1, 0), *slope = NULL;
    usp_value *all = usp_log_prob(MAKE(USP_GAMMA, 0, { "alpha", alpha }, { "beta", REAL(1) }), x);
    usp_gradients(usp_select(usp_greater(x, REAL(0)), all, REAL(0)), USP_LIST(alpha), &slope);
    assert_value(slope, "float64[]", -0.92278433509846714);
}

/* Against the same operands broadcast beforehand, over several strips and tiles. */
static void any_broadcast_gives_the_same_bits(void **state)
{
    (void)state;
    const usp_shape whole = S(3, 1, 5, 7, 50);
    test_rng rng = { .seed = 7 };
    for (int trial = 0; trial < 40; trial++) {
        usp_value *own[3], *full[3];
        for (int i = 0; i < 3; i++) {
            usp_shape shape = { (int)rng_below(&rng, 6), { 0 } };
            for (int axis = 0; axis < shape.rank; axis++)
                shape.sizes[axis] = rng_below(&rng, 2) ? whole.sizes[5 - shape.rank + axis] : 1;
            own[i] = usp_sample_n(MAKE(USP_UNIFORM, 0, { "a", REAL(1) }, { "b", REAL(9) }),
                                  usp_sizes(graph, shape), rng_below(&rng, 1000), NULL);
            own[i] = usp_cast(own[i], trial % 2 ? USP_FLOAT32 : USP_FLOAT64);
            full[i] = usp_broadcast_to(own[i], usp_sizes(graph, whole));
        }
        usp_value *a =
            usp_log_prob(MAKE(USP_GAMMA, 0, { "alpha", own[0] }, { "beta", own[1] }), own[2]);
        usp_value *b =
            usp_log_prob(MAKE(USP_GAMMA, 0, { "alpha", full[0] }, { "beta", full[1] }), full[2]);
        assert_value(usp_reduce_all(usp_equal(a, b), USP_ALL_AXES), "bool[]", 1);
    }
}

static void every_row_has_a_test(void **state)
{
    (void)state;
    assert_family_tested(usp_bernoulli_ops);
    assert_family_tested(usp_domain_ops);
    assert_family_tested(usp_quantized_ops);
    assert_family_tested(usp_size_list_ops);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(each_family_has_its_methods_in_both_dtypes),
        graph_test(each_method_names_each_bad_parameter),
        graph_test(values_are_checked_only_on_request),
        graph_test(undefined_statistics_are_nan_or_refused),
        graph_test(bad_parameters_are_refused_while_building),
        graph_test(shapes_are_known_as_far_as_they_can_be),
        graph_test(parameter_shapes_give_a_draw_its_shape),
        graph_test(parameters_are_those_that_the_family_uses),
        graph_test(masked_padding_does_not_spoil_a_gradient),
        graph_test(any_broadcast_gives_the_same_bits),
        graph_test(every_row_has_a_test),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
