/* Every family against the values that the recorders took from mpmath: see recording.py. An
 * argument names another file of cases to check in their place. */
#include <float.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <unspool/distributions.h>
#include <unspool/gradients.h>

#include "tests/graph/fixture.h"

static const char *const files[] = {
    "discrete",
    "scalars",
    "kl",
    "vectors",
};

static const struct {
    const char *name;
    usp_value *(*of)(const usp_distribution *d, usp_value *x);
    usp_value *(*statistic)(const usp_distribution *d);
} methods[] = {
    { "log_prob", usp_log_prob, NULL },
    { "prob", usp_prob, NULL },
    { "log_cdf", usp_log_cdf, NULL },
    { "cdf", usp_cdf, NULL },
    { "log_survival_function", usp_log_survival_function, NULL },
    { "survival_function", usp_survival_function, NULL },
    { "mean", NULL, usp_mean },
    { "variance", NULL, usp_variance },
    { "stddev", NULL, usp_stddev },
    { "mode", NULL, usp_mode },
    { "entropy", NULL, usp_entropy },
};

typedef struct numbers {
    usp_shape shape;
    size_t count;
    double items[1024];
} numbers;

static void flatten(const json_t *json, int depth, numbers *out)
{
    if (json_is_array(json)) {
        out->shape.rank = depth + 1 > out->shape.rank ? depth + 1 : out->shape.rank;
        out->shape.sizes[depth] = (int64_t)json_array_size(json);
        for (size_t i = 0; i < json_array_size(json); i++)
            flatten(json_array_get(json, i), depth + 1, out);
        return;
    }
    assert_true(out->count < sizeof out->items / sizeof *out->items);
    out->items[out->count++] =
        json_is_string(json) ? strtod(json_string_value(json), NULL) : json_number_value(json);
}

static const char *text_of(const json_t *entry, const char *key)
{
    const char *text = json_string_value(json_object_get(entry, key));
    return text ? text : "";
}

typedef struct trial {
    usp_dtype dtype;
    bool sizes_known;
    const char *wrt;
    usp_value *variable; /* the input of that name */
} trial;

static usp_value *input(trial *t, const char *name, const json_t *json)
{
    numbers n = { .count = 0 };
    flatten(json, 0, &n);
    const usp_tensor *tensor = tensor_of(t->dtype, n.shape, n.items, n.count);
    for (int i = 0; !t->sizes_known && i < n.shape.rank; i++)
        n.shape.sizes[i] = USP_ANY;
    usp_value *value = feed(usp_placeholder(graph, NULL, t->dtype, n.shape), tensor);
    t->variable = strcmp(name, t->wrt) == 0 ? value : t->variable;
    return value;
}

static const usp_distribution *distribution(trial *t, const json_t *entry)
{
    usp_param params[USP_MAX_PARAMS];
    size_t count = 0;
    json_t *given = json_object_get(entry, "params"), *json;
    const char *name;
    json_object_foreach (given, name, json)
        params[count++] = (usp_param){ name, input(t, name, json) };
    const json_t *base = json_object_get(entry, "base");
    if (base)
        return usp_quantized(distribution(t, base), (usp_params){ params, count }, 0);
    usp_family family = USP_NORMAL;
    while (family < USP_QUANTIZED &&
           !(usp_family_name(family) &&
             strcmp(usp_family_name(family), text_of(entry, "family")) == 0))
        family++;
    return usp_distribution_of(graph, family, (usp_params){ params, count }, 0);
}

/* Relative to the value, however small. In float32, a probability is the exp of a rounded
 * logarithm, and a gradient is a sum of rounded terms. */
static bool is_close(double got, double wanted, const trial *t)
{
    const bool single = t->dtype == USP_FLOAT32;
    if (single && fabs(wanted) > FLT_MAX)
        wanted = copysign(INFINITY, wanted);
    if (!isfinite(wanted))
        return isnan(wanted) ? isnan(got) : got == wanted;
    const double least = single ? FLT_MIN : DBL_MIN;
    return fabs(got - wanted) <= (single ? 2e-5 : 1e-9) * fabs(wanted) + least;
}

static bool holds(const json_t *entry, trial t)
{
    assert_int_equal(graph_teardown(NULL) | graph_setup(NULL), 0);
    t.wrt = text_of(entry, "wrt");
    const usp_distribution *d = distribution(&t, entry);
    usp_value *y = NULL;
    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++)
        if (strcmp(methods[i].name, text_of(entry, "method")) == 0)
            y = methods[i].of ? methods[i].of(d, input(&t, "x", json_object_get(entry, "x")))
                              : methods[i].statistic(d);
    if (json_object_get(entry, "other")) { /* of a KL, whose parameters are "other.NAME" */
        trial other = t;
        other.wrt = strncmp(t.wrt, "other.", 6) == 0 ? t.wrt + 6 : "";
        y = usp_kl(d, distribution(&other, json_object_get(entry, "other")));
        t.variable = other.variable;
    }
    if (*t.wrt)
        usp_gradients(y, USP_LIST(t.variable), &y);
    if (FETCH(y) != USP_OK) {
        print_error("%s\n", test_err.message);
        return false;
    }
    numbers wanted = { .count = 0 };
    flatten(json_object_get(entry, "expect"), 0, &wanted);
    if (results->rank != wanted.shape.rank ||
        memcmp(results->shape, wanted.shape.sizes, (size_t)results->rank * sizeof(int64_t)) != 0) {
        print_error("the result has another shape: %s\n", type_of(y));
        return false;
    }
    bool all = true;
    for (size_t i = 0; i < wanted.count; i++)
        if (!is_close(number_at(results, i), wanted.items[i], &t)) {
            print_error("element %zu of %s is %.17g, not %.17g\n", i, type_of(y),
                        number_at(results, i), wanted.items[i]);
            all = false;
        }
    return all;
}

static size_t failures_in(const char *path)
{
    json_error_t error;
    json_t *cases = json_load_file(path, 0, &error);
    if (!json_array_size(cases))
        fail_msg("%s has no cases: %s", path, error.text);
    size_t failures = 0;
    for (size_t i = 0; i < json_array_size(cases); i++) {
        const json_t *entry = json_array_get(cases, i);
        if (holds(entry, (trial){ .dtype = USP_FLOAT64, .sizes_known = i % 2 }) &&
            (!json_object_get(entry, "single") ||
             holds(entry, (trial){ .dtype = USP_FLOAT32, .sizes_known = !(i % 2) })))
            continue;
        print_error("  in line %zu of %s: %s %s %s\n", i + 2, path, text_of(entry, "family"),
                    text_of(entry, "method"), text_of(entry, "wrt"));
        failures++;
    }
    json_decref(cases);
    return failures;
}

static const char *other_file;

static void values_agree_with_mpmath(void **state)
{
    (void)state;
    size_t failures = other_file ? failures_in(other_file) : 0;
    for (size_t i = 0; !other_file && i < sizeof files / sizeof *files; i++) {
        char path[4096];
        const char *root = getenv("srcdir");
        snprintf(path, sizeof path, "%s/tests/probability/%s.json", root ? root : "..", files[i]);
        failures += failures_in(path);
    }
    assert_int_equal(failures, 0);
}

int main(int argc, char **argv)
{
    other_file = argc > 1 ? argv[1] : NULL;
    const struct CMUnitTest tests[] = { graph_test(values_agree_with_mpmath) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
