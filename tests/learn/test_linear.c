/* The LinearClassifier and FTRL: against TensorFlow's values, and on bad input. */
#include <math.h>
#include <stdio.h>
#include <unspool/linear.h>
#include <unspool/optimizers.h>

#include "learn/safetensors.h"
#include "ops/classifier.h"
#include "ops/family.h"
#include "tests/graph/recorded.h"
#include "tests/learn/linear_fit.h"

#define S USP_SHAPE
#define NAMES(...) (const char *[]){ __VA_ARGS__ }, USP_COUNT_OF(const char *, __VA_ARGS__)
#define COLUMNS(...) \
    .columns = (usp_column[]){ __VA_ARGS__ }, .column_count = USP_COUNT_OF(usp_column, __VA_ARGS__)
#define OPTIONS(...) (&(usp_linear_options){ __VA_ARGS__ })
#define HASHED usp_sparse_column_with_hash_bucket
#define REAL usp_real_valued_column
#define CROSS(buckets, ...) usp_crossed_column(NAMES(__VA_ARGS__), buckets, 0)
#define FEATURES(...)                                  \
    .features = (usp_linear_feature[]){ __VA_ARGS__ }, \
    .feature_count = USP_COUNT_OF(usp_linear_feature, __VA_ARGS__)
#define DENSE(feature, tensor) ((usp_linear_feature){ feature, .values = *(tensor) })
#define SPARSE(feature, tensor, places) ((usp_linear_feature){ feature, *(tensor), *(places) })

static usp_linear_classifier *model;

static usp_status open_in(const char *folder, const usp_linear_options *options)
{
    usp_linear_free(model);
    return usp_linear_open(scratch_path(folder), options, &model, &test_err);
}

typedef struct batch_list {
    const usp_linear_batch *items;
    size_t count, at;
} batch_list;

static usp_status next_listed(void *context, usp_linear_batch *out, usp_error *err)
{
    (void)err;
    batch_list *list = context;
    if (list->at == list->count)
        return USP_END;
    *out = list->items[list->at++];
    return USP_OK;
}

static usp_status fit_on(const usp_linear_batch *batches, size_t count)
{
    const usp_linear_input input = { .context = &(batch_list){ batches, count, 0 },
                                     .next = next_listed };
    return usp_linear_fit(model, &input, NULL, &test_err);
}

static usp_metrics metrics;

static usp_status evaluate_on(const usp_linear_batch *batches, size_t count, int64_t steps)
{
    const usp_linear_input input = { .context = &(batch_list){ batches, count, 0 },
                                     .next = next_listed };
    return usp_linear_evaluate(model, &input, steps, &metrics, &test_err);
}

static usp_string text_of(const char *text)
{
    return (usp_string){ text, strlen(text) };
}

static const char *key(const char *group, const char *name)
{
    static char text[128];
    snprintf(text, sizeof text, "%s/%s", group, name);
    return text;
}

/* It lasts until the next call. */
static const usp_tensor *weights_of(const char *name)
{
    usp_tensor_free(&results[15]);
    assert_ok(usp_linear_variable(model, name, &results[15], &test_err));
    return &results[15];
}

static usp_linear_batch recorded_batch(const char *name, const usp_linear_options *options,
                                       bool weighted, usp_linear_feature *features)
{
    features[0] = DENSE("size", recorded(key(name, "size")));
    features[1] = DENSE("color", recorded(key(name, "color")));
    features[1].indices = *recorded(key(name, "indices"));
    features[2] = DENSE("code", recorded(key(name, "code")));
    const int32_t *labels =
        recorded(key(name, options->classes == 3 ? "labels3" : "labels2"))->data;
    return (usp_linear_batch){ (size_t)features[0].values.shape[0], features, 3, labels,
                               weighted ? recorded(key(name, "weights"))->data : NULL };
}

/* Picks the rows of a column's weights in the recorder's order, and checks that no other is set. */
static void compare_buckets(const char *run, const char *name, const usp_column *column)
{
    static const char *const colors[] = { "red", "green", "blue", "grey" }, *const codes[] = {
        "0", "7", "42"
    };
    char variable[64];
    snprintf(variable, sizeof variable, "linear/%s/weights", name);
    const usp_tensor *table = weights_of(variable);
    usp_tensor picked = *recorded(key(run, name));
    float rows[12 * 3];
    size_t width = (size_t)table->shape[1];
    picked.data = rows;
    for (size_t i = 0; i < (size_t)picked.shape[0]; i++) {
        usp_string values[] = { text_of(picked.shape[0] == 3 ? codes[i] : colors[i % 4]),
                                text_of(codes[i / 4]) };
        float *row = (float *)table->data + (size_t)usp_column_bucket(column, values) * width;
        memcpy(rows + i * width, row, width * sizeof *row);
        memset(row, 0, width * sizeof *row);
    }
    assert_recorded_tensor(&picked, key(run, name), 2e-6);
    for (size_t i = 0; i < usp_tensor_count(table); i++)
        assert_true(number_at(table, i) == 0);
}

static void replay(const char *run, usp_linear_options options, bool weighted)
{
    const usp_column columns[] = { HASHED("color", 1000), HASHED("code", 1000),
                                   CROSS(1000, "color", "code"), REAL("size", 2) };
    options.columns = columns;
    options.column_count = 4;
    usp_linear_feature features[3][3];
    usp_linear_batch first = recorded_batch("batch0", &options, weighted, features[0]);
    usp_linear_batch second = recorded_batch("batch1", &options, weighted, features[1]);
    usp_linear_batch unseen = recorded_batch("batch2", &options, weighted, features[2]);
    assert_ok(open_in(run, &options));
    assert_ok(fit_on((usp_linear_batch[]){ first, first, first, second }, 4));
    assert_ok(open_in(run, &options));
    compare_buckets(run, "color", &columns[0]);
    compare_buckets(run, "code", &columns[1]);
    compare_buckets(run, "code_X_color", &columns[2]);
    assert_recorded_tensor(weights_of("linear/size/weights"), key(run, "size"), 2e-6);
    assert_recorded_tensor(weights_of("linear/bias_weight"), key(run, "bias"), 2e-6);

    assert_ok(evaluate_on(&unseen, 1, 0));
    assert_int_equal(metrics.count, number_at(recorded(key(run, "metrics")), 0));
    for (const usp_metric *m = metrics.items; m < metrics.items + metrics.count; m++) {
        char name[128];
        snprintf(name, sizeof name, "%s/metrics/%s", run, m->name);
        assert_recorded_tensor(&((usp_tensor){ USP_FLOAT64, .data = (void *)&m->value }), name,
                               2e-6);
    }
    float probabilities[16 * 3];
    int32_t classes[16];
    unseen.labels = NULL;
    assert_ok(usp_linear_predict_proba(model, &unseen, probabilities, &test_err));
    assert_ok(usp_linear_predict(model, &unseen, classes, &test_err));
    usp_tensor got = { USP_FLOAT32, 2, { 16, options.classes }, .data = probabilities };
    assert_recorded_tensor(&got, key(run, "probabilities"), 2e-6);
    got = (usp_tensor){ USP_INT32, 1, { 16 }, .data = classes };
    assert_recorded_tensor(&got, key(run, "classes"), 0);
}

static void fits_match_tensorflow(void **state)
{
    (void)state;
    recorded_load("tests/learn/linear.json");
    replay("plain", *OPTIONS(.classes = 2), false);
    replay("weighted", *OPTIONS(.classes = 2, .clip_norm = 0.25), true);
    replay("three", *OPTIONS(.classes = 3), true);
    replay("penalties", *OPTIONS(.classes = 3, .rate = 0.5, .l1 = 0.05, .l2 = 0.3), false);
    replay("sgd", *OPTIONS(.classes = 2, .optimizer = USP_LINEAR_SGD, .rate = 0.5), false);
}

static void ftrl_matches_tensorflow(void **state)
{
    (void)state;
    recorded_load("tests/learn/linear.json");
    usp_value *rate = usp_scalar(graph, USP_FLOAT32, 0.25), *table = NULL, *g = NULL;
    for (int dense = 0; dense < 2; dense++) {
        const char *name = dense ? "dense" : "sparse";
        table = usp_variable(graph, name, USP_FLOAT64, S(5, 2));
        usp_gradients(usp_square(usp_gather(table, recorded_input("ftrl/ids"))), USP_LIST(table),
                      &g);
        g = dense ? usp_add(g, usp_zeros_like(g)) : g;
        usp_ftrl_options options = { sizeof options, 0.375, 0.125, 0.5, dense ? -0.3 : -0.5 };
        usp_value *ftrl = usp_ftrl("ftrl", USP_LIST(table), USP_LIST(g), rate, &options);
        assert_ok(
            RUN(usp_assign(table, recorded_constant("ftrl/start")), usp_optimizer_reset(ftrl)));
        assert_ok(RUN(ftrl));
        assert_ok(RUN(ftrl));
        assert_ok(FETCH(table));
        assert_recorded_tensor(results, key("ftrl", name), 1e-7); /* its power is a float32 */
        assert_int_equal(usp_optimizer_state(ftrl).count, 2);
    }
    usp_list w = USP_LIST(table), gs = USP_LIST(g);
    assert_refused(usp_ftrl("a", w, gs, rate, &(usp_ftrl_options){ 0, -1, 0, 1, 0 }),
                   "not -1, 0, 1 and 0");
    assert_refused(usp_ftrl("a", w, gs, rate, &(usp_ftrl_options){ 0, 0, 0, 0, 0 }),
                   "not 0, 0, 0 and 0");
    assert_refused(usp_ftrl("a", w, gs, rate, &(usp_ftrl_options){ 0, 0, 0, 1, 1 }),
                   "not 0, 0, 1 and 1");
    assert_fails(RUN(usp_ftrl("a", w, gs, usp_zeros_like(rate), NULL)), USP_EINVAL,
                 "the rate is 0");
}

static void the_ops_keep_their_digits_and_check_their_inputs(void **state)
{
    (void)state;
#define F32(shape, ...) usp_constant(graph, TENSOR(USP_FLOAT32, shape, __VA_ARGS__))
#define I32(shape, ...) usp_constant(graph, TENSOR(USP_INT32, shape, __VA_ARGS__))
    usp_value *x = F32(S(3, 1), 50, 1e30, -1e30);
    assert_value(usp_class_losses(x, I32(S(3), 1, 0, 0)), "float32[3]", exp(-50), 1e30, 0);
    assert_value(usp_class_probabilities(x), "float32[3,2]", exp(-50), 1, 0, 1, 1, 0);
    assert_value(usp_sum_runs(x, I32(S(4), 0, 1, 1, 3)), "float32[3,1]", 50, 0, 0);
    assert_fails(FETCH(usp_class_losses(x, I32(S(3), 0, 2, 0))), USP_EINVAL, "label 1 is 2");
    assert_fails(FETCH(usp_sum_runs(x, I32(S(3), 0, 4, 3))), USP_EINVAL, "start 2 is 3");
    assert_fails(FETCH(usp_sum_runs(x, I32(S(2), 0, 4))), USP_EINVAL, "start 1 is 4");
    assert_refused(usp_class_losses(x, I32(S(2), 0, 0)), "float32[3,1] and int32[2]");
}

static void every_op_has_a_test(void **state)
{
    (void)state;
    assert_family_tested(usp_classifier_ops);
}

static void buckets_never_change(void **state)
{
    (void)state;
    const usp_column word = HASHED("word", 1 << 30), ab = CROSS(1 << 30, "a", "b"),
                     ba = CROSS(1 << 30, "b", "a");
    const usp_column keyed = usp_crossed_column(NAMES("a", "b"), 1 << 30, 1), real = REAL("x", 1);
    const usp_string xy[] = { text_of("x"), text_of("y"), text_of("x"), text_of("") };
    assert_int_equal(usp_column_bucket(&word, xy + 3), 0x2d06800538d394c2 % (1 << 30)); /* XXH3 */
    assert_int_equal(usp_column_bucket(&ab, xy), 51862033);
    assert_int_equal(usp_column_bucket(&ba, xy + 1), usp_column_bucket(&ab, xy));
    assert_int_not_equal(usp_column_bucket(&ba, xy), usp_column_bucket(&ab, xy));
    assert_int_not_equal(usp_column_bucket(&keyed, xy), usp_column_bucket(&ab, xy));
    assert_int_equal(usp_column_bucket(&real, xy), -1);
}

static void every_form_of_a_value_means_the_same(void **state)
{
    (void)state;
    assert_ok(open_in("forms", OPTIONS(COLUMNS(HASHED("a", 1000), CROSS(1000, "a", "a", "a")))));
    usp_linear_batch batch = { 3, FEATURES(DENSE("a", STRINGS("-9223372036854775808", "", "42"))),
                               .labels = (int32_t[]){ 0, 1, 1 } };
    assert_ok(fit_on(&batch, 1));
    float wanted[6], got[6];
    assert_ok(usp_linear_predict_proba(model, &batch, wanted, &test_err));
    assert_true(wanted[1] < wanted[3] && wanted[3] < wanted[5]);
    const usp_linear_feature forms[] = {
        DENSE("a", TENSOR(USP_INT64, S(3, 2), -1, -0x1p63, -1, -1, 42, -1)),
        SPARSE("a", TENSOR(USP_INT64, S(2), -0x1p63, 42), TENSOR(USP_INT64, S(2), 0, 2)),
    };
    for (batch.features = forms; batch.features < forms + 2; batch.features++) {
        assert_ok(usp_linear_predict_proba(model, &batch, got, &test_err));
        assert_memory_equal(got, wanted, sizeof got);
    }

    /* In the sparse form "" is a value. A batch may have no value at all. */
    const usp_linear_batch odd[] = {
        { 1, FEATURES(SPARSE("a", STRINGS(""), TENSOR(USP_INT64, S(1), 0))),
          .labels = batch.labels },
        { 1, FEATURES(DENSE("a", TENSOR(USP_INT32, S(1), -1))), .labels = batch.labels },
    };
    assert_ok(fit_on(odd, 2));
    assert_true(number_at(weights_of("linear/a/weights"), 0x2d06800538d394c2 % 1000) < 0);
    assert_ok(usp_linear_predict(model, &(usp_linear_batch){ 0 }, NULL, &test_err));
}

static void metrics_cover_all_batches_and_ties_go_to_the_lower_class(void **state)
{
    (void)state;
    const usp_linear_batch batches[] = {
        { 1, FEATURES(DENSE("a", STRINGS("x"))), (int32_t[]){ 1 }, (float[]){ 0 } },
        { 2, FEATURES(DENSE("a", STRINGS("x", "y"))), (int32_t[]){ 0, 1 }, (float[]){ 1, 2 } },
        { 1, FEATURES(DENSE("a", STRINGS("x"))), (int32_t[]){ 0 }, (float[]){ 5 } },
    };
    for (int32_t classes = 2; classes <= 3; classes++) {
        assert_ok(open_in(classes == 2 ? "tie2" : "tie3",
                          OPTIONS(COLUMNS(HASHED("a", 9)), .classes = classes)));
        assert_ok(fit_on(batches, 1)); /* which leaves every weight 0 */
        assert_ok(evaluate_on(batches, 3, 0));
        assert_true(usp_metric_value(metrics, "accuracy") == 0.75);
        assert_true(fabs(usp_metric_value(metrics, "loss") - log(classes)) < 1e-6);
        assert_true(classes == 2 ? fabs(usp_metric_value(metrics, "auc") - 0.5) < 1e-6
                                 : isnan(usp_metric_value(metrics, "auc")));
        assert_ok(evaluate_on(batches, 3, 2));
        assert_true(usp_metric_value(metrics, "accuracy") == 1.0 / 3);
        assert_fails(evaluate_on(batches, 1, 0), USP_EDATA, "none with a weight");
    }
}

#define assert_not_opened(status, text, ...) \
    (assert_fails(open_in("stored", OPTIONS(__VA_ARGS__)), status, text), assert_null(model))

static void wrong_options_are_refused(void **state)
{
    (void)state;
    char name[200] = { 0 };
    memset(name, 'n', sizeof name - 1);
    const usp_column a = HASHED("a", 10);
    assert_not_opened(USP_EINVAL, "1 to 1024 columns, not 0", .classes = 2);
    assert_not_opened(USP_EINVAL, "classes, not 1", COLUMNS(a), .classes = 1);
    assert_not_opened(USP_EINVAL, "'b': its number of buckets is 0", COLUMNS(a, HASHED("b", 0)));
    assert_not_opened(USP_EINVAL, "'b': its dimension is -1", COLUMNS(REAL("b", -1)));
    assert_not_opened(USP_EINVAL, "536870913 x 3 weights", COLUMNS(HASHED("b", 1 << 29)),
                      .classes = 3);
    assert_not_opened(USP_EINVAL, "column 1: a feature has no name", COLUMNS(a, HASHED(NULL, 1)));
    assert_not_opened(USP_EINVAL, "'a:b' has a colon", COLUMNS(HASHED("a:b", 1)));
    assert_not_opened(USP_EINVAL, "'\\xff'", COLUMNS(HASHED("\xff", 1)));
    assert_not_opened(USP_EINVAL, "255 bytes", COLUMNS(CROSS(1, name, name)));
    assert_not_opened(USP_EINVAL, "2 to 16 features, not 1", COLUMNS(CROSS(1, "a")));
    assert_not_opened(USP_EINVAL, "'a_X_b' comes twice",
                      COLUMNS(CROSS(1, "a", "b"), CROSS(2, "b", "a")));
    assert_not_opened(USP_EINVAL, "0 is not a kind", COLUMNS({ 0 }));
    assert_not_opened(USP_EINVAL, "clip_norm is nan", COLUMNS(a), .clip_norm = NAN);
    assert_not_opened(USP_EINVAL, "only for FTRL", COLUMNS(a), .optimizer = USP_LINEAR_ADAM,
                      .l1 = 1);
    assert_not_opened(USP_EINVAL, "threads is -1", COLUMNS(a), .threads = -1);
}

static void another_model_is_refused_by_name(void **state)
{
    (void)state;
    const usp_column a = HASHED("a", 10), cross = CROSS(10, "a", "é");
    const usp_linear_batch batch = { 1,
                                     FEATURES(DENSE("a", STRINGS("x")), DENSE("é", STRINGS("y"))),
                                     .labels = (int32_t[]){ 1 } };
    assert_ok(open_in("stored", OPTIONS(COLUMNS(a, cross))));
    assert_fails(evaluate_on(&batch, 1, 0), USP_ESTATE, "no model has been fitted");
    assert_fails(fit_on(&batch, 0), USP_EDATA, "no examples to fit");
    assert_fails(usp_linear_predict(model, &batch, &(int32_t){ 0 }, &test_err), USP_ESTATE,
                 "no model");
    assert_ok(fit_on(&batch, 1));
    assert_fails(usp_linear_variable(model, "b", results, &test_err), USP_EINVAL,
                 "no variable 'b'");

    assert_not_opened(USP_EMISMATCH, "has 2 classes, not 3", COLUMNS(a, cross), .classes = 3);
    assert_not_opened(USP_EMISMATCH, "'a_X_é', which is not among", COLUMNS(a));
    assert_not_opened(USP_EMISMATCH, "no column 'b'", COLUMNS(a, cross, REAL("b", 1)));
    assert_not_opened(USP_EMISMATCH,
                      "'a' was (hashed, 10 buckets), but is now (real, dimension 10)",
                      COLUMNS(REAL("a", 10), cross));
    assert_not_opened(USP_EMISMATCH, "hash key 7",
                      COLUMNS(a, usp_crossed_column(NAMES("é", "a"), 10, 7)));
    assert_ok(open_in("stored", OPTIONS(COLUMNS(cross, a), .optimizer = USP_LINEAR_SGD)));
    assert_fails(fit_on(&batch, 1), USP_EMISMATCH, "fitted with FTRL, not SGD");
    assert_ok(open_in("stored", OPTIONS(COLUMNS(cross, a), .l2 = 1)));
    assert_fails(fit_on(&batch, 1), USP_EMISMATCH, "began with l2 0, not 1");
    const usp_linear_input input = { .context = &(batch_list){ &batch, 1, 0 },
                                     .next = next_listed };
    assert_ok(usp_linear_fit(model, &input, &(usp_linear_fit_options){ .pass = 1 }, &test_err));
    assert_int_equal(usp_linear_step(model), 2);

    json_t *later = json_pack("{ss}", "linear-classifier", "2");
    assert_ok(usp_safetensors_write(scratch_path("stored/linear.safetensors"), later, NULL, 0,
                                    &test_err));
    json_decref(later);
    assert_not_opened(USP_EDATA, "of version 2", COLUMNS(a, cross));
    scratch_text("stored/linear.safetensors", "not a model");
    assert_not_opened(USP_EDATA, "linear.safetensors: damaged", COLUMNS(a, cross));
}

#define assert_bad_batch(text, ...) \
    assert_fails(fit_on(&(usp_linear_batch){ __VA_ARGS__ }, 1), USP_EINVAL, text)

static void a_bad_batch_is_named_and_teaches_nothing(void **state)
{
    (void)state;
    const usp_linear_feature a = DENSE("a", STRINGS("x", "y")),
                             x = DENSE("x", TENSOR(USP_INT8, S(2), 1, 2));
    const int32_t labels[] = { 0, 1 };
    const usp_linear_batch good = { 2, FEATURES(a, x), .labels = labels };
    assert_ok(open_in("bad", OPTIONS(COLUMNS(HASHED("a", 10), REAL("x", 1)))));
    assert_ok(fit_on(&good, 1));
    double weight = number_at(weights_of("linear/x/weights"), 0);

    assert_bad_batch("step 2: example 1 has the label 2, not 0 to 1", 2, FEATURES(a, x),
                     .labels = (int32_t[]){ 0, 2 });
    assert_bad_batch("example 0 has the weight -1", 2, FEATURES(a, x), labels, (float[]){ -1, 1 });
    assert_bad_batch("no labels", 2, FEATURES(a, x));
    assert_bad_batch("no examples", .labels = labels);
    assert_bad_batch("limit of 2^26", SIZE_MAX, .labels = labels);
    assert_bad_batch("no feature 'x'", 2, FEATURES(a), .labels = labels);
    assert_bad_batch("'a': it comes twice", 2, FEATURES(a, x, a), .labels = labels);
    const struct {
        const char *text;
        usp_linear_feature feature;
    } faults[] = {
        { "string[1], but the batch has 2", DENSE("a", STRINGS("x")) },
        { "hashed, not float32[2]", DENSE("a", TENSOR(USP_FLOAT32, S(2), 1, 2)) },
        { "'a': its values", { "a", .values = { USP_INT32, 1, .shape = { 2 } } } },
        { "index 1 is 0", SPARSE("a", &a.values, TENSOR(USP_INT64, S(2), 1, 0)) },
        { "index 0 is -1", SPARSE("a", &a.values, TENSOR(USP_INT64, S(2), -1, 0)) },
        { "index 1 is 2", SPARSE("a", &a.values, TENSOR(USP_INT64, S(2, 2), 0, 0, 2, 0)) },
        { "not string[2] and int64[1]", SPARSE("a", &a.values, TENSOR(USP_INT64, S(1), 0)) },
        { "[2,1], not float32[2,2]", DENSE("x", TENSOR(USP_FLOAT32, S(2, 2), 1, 2, 3, 4)) },
        { "example 1 has inf", DENSE("x", TENSOR(USP_FLOAT64, S(2), 1, 1e300)) },
    };
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        assert_bad_batch(faults[i].text, 2,
                         FEATURES(faults[i].feature, faults[i].feature.name[0] == 'a' ? x : a),
                         .labels = labels);

    const usp_linear_batch huge[] = {
        good, { 2, FEATURES(a, DENSE("x", TENSOR(USP_FLOAT32, S(2), 1e30, 0))), .labels = labels }
    };
    assert_fails(fit_on(huge, 2), USP_EDATA,
                 "step 3: ftrl/linear/x/weights/accumulator is not finite");
    assert_int_equal(usp_linear_step(model), 1);
    assert_true(number_at(weights_of("linear/x/weights"), 0) == weight);

    assert_ok(open_in("overflow", OPTIONS(COLUMNS(REAL("x", 1)), .optimizer = USP_LINEAR_SGD)));
    assert_ok(fit_on(huge, 2));
    assert_fails(evaluate_on(huge, 2, 0), USP_EINVAL,
                 "batch 2: example 0: its features are so large");
    usp_linear_batch wrong = huge[1];
    wrong.labels = (int32_t[]){ 1, 1 };
    assert_fails(fit_on(&wrong, 1), USP_EDATA, "step 3: the loss is not finite");
}

static void a_cross_that_explodes_is_refused(void **state)
{
    (void)state;
    static int32_t numbers[2000 * 256], labels[2000];
    usp_linear_feature features[] = {
        { "a", .values = { USP_INT32, 2, { 1, 256 }, .data = numbers } }, DENSE("b", STRINGS(""))
    };
    usp_linear_batch batch = { 1, features, 2, .labels = labels };
    assert_ok(open_in("cross", OPTIONS(COLUMNS(CROSS(10, "a", "a")))));
    assert_ok(fit_on(&batch, 1));
    features[0].values.shape[1] = 257;
    assert_fails(fit_on(&batch, 1), USP_EINVAL,
                 "'a_X_a': example 0 has 66049 combinations, over the limit of 65536");
    features[0].values.shape[0] = 1100;
    features[0].values.shape[1] = 256;
    assert_bad_batch("at example 1023, the batch's ids", 1100, features, 1, .labels = labels);

    /* 256^8 wraps to 0 in 64 bits, and an empty part leaves nothing to walk through. */
    features[0].values.shape[0] = 1;
    assert_ok(
        open_in("wraps", OPTIONS(COLUMNS(CROSS(10, "a", "a", "a", "a", "a", "a", "a", "a", "b")))));
    assert_ok(fit_on(&batch, 1));
    features[1] = DENSE("b", STRINGS("x"));
    assert_fails(fit_on(&batch, 1), USP_EINVAL, "e+19 combinations");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(fits_match_tensorflow),
        graph_test(ftrl_matches_tensorflow),
        graph_test(buckets_never_change),
        graph_test(every_form_of_a_value_means_the_same),
        graph_test(metrics_cover_all_batches_and_ties_go_to_the_lower_class),
        graph_test(wrong_options_are_refused),
        graph_test(another_model_is_refused_by_name),
        graph_test(a_bad_batch_is_named_and_teaches_nothing),
        graph_test(a_cross_that_explodes_is_refused),
        graph_test(the_ops_keep_their_digits_and_check_their_inputs),
        cmocka_unit_test(every_op_has_a_test),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    usp_linear_free(model);
    return failed + run_fit_tests();
}
