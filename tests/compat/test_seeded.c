/* What follows from a seed or a key, outside the pipeline. No number here may change. */
#include <math.h>
#include <unspool/distributions.h>
#include <unspool/linear.h>
#include <unspool/queue.h>

#include "tests/graph/fixture.h"

/* It changes if any element does, or if two change places. */
static double weighted_sum(usp_value *value)
{
    assert_ok(FETCH(value));
    double sum = 0;
    for (size_t i = 0; i < usp_tensor_count(results); i++)
        sum += number_at(results, i) * sqrt((double)i + 1);
    return sum;
}

static usp_value *parameter(usp_dtype dtype, const char *name, usp_family family)
{
    bool matrix =
        !strcmp(name, "scale") || (family == USP_MULTIVARIATE_NORMAL_FULL && *name == 's');
    const usp_tensor *value = matrix               ? TENSOR(dtype, USP_SHAPE(2, 2), 2, 0.5, 0.5, 1)
                              : !strcmp(name, "n") ? TENSOR(dtype, USP_SCALAR, 40)
                              : family == USP_WISHART_FULL ? TENSOR(dtype, USP_SCALAR, 3.5)
                              : !strcmp(name, "b")         ? TENSOR(dtype, USP_SHAPE(2), 2, 9)
                                                           : TENSOR(dtype, USP_SHAPE(2), 0.75, 4);
    return usp_constant(graph, value);
}

static void draws_differ_only_by_rounding(void **state)
{
    (void)state;
    static const struct {
        usp_family family;
        const char *names[USP_MAX_PARAMS];
        double sum;
    } pinned[] = {
        { USP_NORMAL, { "mu", "sigma" }, 440.2984278647 },
        { USP_STUDENT_T, { "df", "mu", "sigma" }, 547.69073917821 },
        { USP_UNIFORM, { "a", "b" }, 613.31383358069 },
        { USP_GAMMA, { "alpha", "beta" }, 187.05033163574 },
        { USP_CHI2, { "df" }, 446.25321103654 },
        { USP_BETA, { "a", "b" }, 49.448533915179 },
        { USP_BERNOULLI, { "logits" }, 153.08028313958 },
        { USP_DIRICHLET, { "alpha" }, 86.651504541135 },
        { USP_DIRICHLET_MULTINOMIAL, { "n", "alpha" }, 3469.6886925724 },
        { USP_MULTIVARIATE_NORMAL_DIAG, { "mu", "diag_stdev" }, 440.2984278647 },
        { USP_MULTIVARIATE_NORMAL_FULL, { "mu", "sigma" }, 425.2264022755 },
        { USP_WISHART_FULL, { "df", "scale" }, 2357.2489722249 },
    };
    usp_value *count = usp_scalar(graph, USP_INT32, 20), *step = usp_scalar(graph, USP_INT64, 5);
    for (size_t i = 0; i < sizeof pinned / sizeof *pinned; i++) {
        for (int narrow = 0; narrow < 2; narrow++) {
            usp_dtype dtype = narrow ? USP_FLOAT32 : USP_FLOAT64;
            usp_family family = pinned[i].family;
            usp_param given[USP_MAX_PARAMS];
            size_t n = 0;
            for (; n < USP_MAX_PARAMS && pinned[i].names[n]; n++)
                given[n] =
                    (usp_param){ pinned[i].names[n], parameter(dtype, pinned[i].names[n], family) };
            usp_distribution *d = usp_distribution_of(graph, family, (usp_params){ given, n }, 0);
            double sum = weighted_sum(usp_sample_n(d, count, 3, step)), want = pinned[i].sum;
            if (!(fabs(sum - want) <= fabs(want) * (narrow ? 1e-5 : 1e-10)))
                fail_msg("%s, %s: %.14g", usp_family_name(family), usp_dtype_name(dtype), sum);
        }
    }
}

static void dropout_keeps_its_mask(void **state)
{
    (void)state;
    usp_value *ones = usp_ones(usp_sizes(graph, USP_SHAPE(3, 21)), USP_FLOAT32);
    usp_value *rate = usp_scalar(graph, USP_FLOAT32, 0.4), *step = usp_scalar(graph, USP_INT64, 5);
    assert_ok(FETCH(usp_dropout(ones, rate, 3, step)));
    uint64_t mask = 0;
    for (size_t i = 0; i < 63; i++)
        mask = mask << 1 | (number_at(results, i) != 0);
    assert_int_equal(mask, 0x37bcd8390afe42dc);
}

static void a_shuffle_queue_keeps_its_order(void **state)
{
    (void)state;
    usp_queue *queue;
    usp_component digit = { .dtype = USP_UINT8 };
    usp_queue_options options = {
        .kind = USP_QUEUE_RANDOM_SHUFFLE, .components = &digit, .component_count = 1, .seed = 3
    };
    char digits[] = "0123456789";
    usp_tensor all = { .dtype = USP_UINT8, .rank = 1, .shape = { 10 }, .data = digits }, out;
    assert_ok(usp_queue_new(&options, &queue, &test_err));
    assert_ok(usp_queue_enqueue_many(queue, &all, 0, NULL, &test_err));
    assert_ok(usp_queue_dequeue_many(queue, 10, 0, &out, &test_err));
    assert_memory_equal(out.data, "3190748256", 10);
    usp_tensor_free(&out);
    usp_queue_free(queue);
}

static void features_keep_their_buckets(void **state)
{
    (void)state;
    const usp_string values[] = { { "spool", 5 }, { "42", 2 } };
    usp_column hashed = usp_sparse_column_with_hash_bucket("a", 1000003);
    usp_column crossed = usp_crossed_column((const char *[]){ "b", "a" }, 2, 1000003, 3);
    assert_int_equal(usp_column_bucket(&hashed, values), 20276);
    assert_int_equal(usp_column_bucket(&crossed, values), 528625);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(draws_differ_only_by_rounding),
        graph_test(dropout_keeps_its_mask),
        graph_test(a_shuffle_queue_keeps_its_order),
        graph_test(features_keep_their_buckets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
