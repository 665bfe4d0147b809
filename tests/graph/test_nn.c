/* The fused layers: against PyTorch, against their plain twins, and on any number of threads. */
#include <float.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <unspool/gradients.h>
#include <unspool/nn.h>

#include "ops/nn/kernels.h"
#include "src/core/tensor.h"
#include "tests/graph/fixture.h"

#define S USP_SHAPE

static test_rng rng = { .seed = 1 };

static usp_value *input(const usp_tensor *tensor)
{
    usp_shape unknown = S(USP_ANY, USP_ANY, USP_ANY);
    unknown.rank = tensor->rank;
    return feed(usp_placeholder(graph, NULL, tensor->dtype, unknown), tensor);
}

static double draw(double scale)
{
    return scale * ((double)rng_below(&rng, 1 << 16) / (1 << 15) - 1);
}

/* Floats are within `scale` of 0, and the same in both dtypes; integers are from 0 and below it. */
static usp_tensor *random_tensor(usp_dtype dtype, usp_shape shape, double scale)
{
    size_t count = 1;
    for (int i = 0; i < shape.rank; i++)
        count *= (size_t)shape.sizes[i];
    double *numbers = calloc(count + 1, sizeof *numbers);
    assert_non_null(numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = dtype == USP_INT32 ? (double)rng_below(&rng, (uint64_t)scale) : draw(scale);
    usp_tensor *tensor = tensor_of(dtype, shape, numbers, count);
    free(numbers);
    return tensor;
}

static void assert_near(const char *what, const usp_tensor *got, const usp_tensor *want,
                        double slack)
{
    assert_int_equal(got->rank, want->rank);
    assert_memory_equal(got->shape, want->shape, (size_t)got->rank * sizeof *got->shape);
    double largest = 1;
    for (size_t i = 0; i < usp_tensor_count(want); i++)
        largest = fmax(largest, fabs(number_at(want, i)));
    for (size_t i = 0; i < usp_tensor_count(want); i++)
        if (!(fabs(number_at(got, i) - number_at(want, i)) <= slack * largest))
            fail_msg("%s[%zu] is %.17g, not %.17g", what, i, number_at(got, i), number_at(want, i));
}

/* ---- PyTorch's values, from record_torch.py ---- */

static usp_tensor *recorded(const json_t *entry, usp_dtype float_dtype)
{
    const json_t *sizes = json_object_get(entry, "shape"), *data = json_object_get(entry, "data");
    usp_shape shape = { .rank = (int)json_array_size(sizes) };
    double numbers[128];
    assert_in_range(json_array_size(data), 1, 128);
    for (int i = 0; i < shape.rank; i++)
        shape.sizes[i] = json_integer_value(json_array_get(sizes, (size_t)i));
    for (size_t i = 0; i < json_array_size(data); i++)
        numbers[i] = json_number_value(json_array_get(data, i));
    usp_dtype dtype = json_is_integer(json_array_get(data, 0)) ? USP_INT32 : float_dtype;
    return tensor_of(dtype, shape, numbers, json_array_size(data));
}

typedef struct named {
    const char *names[16];
    usp_value *values[16];
    size_t count;
} named;

static void put(named *n, const char *name, usp_value *value)
{
    n->names[n->count] = name;
    n->values[n->count++] = value;
}

static usp_value *get(const named *n, const char *name)
{
    for (size_t i = 0; i < n->count; i++)
        if (strcmp(n->names[i], name) == 0)
            return n->values[i];
    return NULL;
}

static named apply(const char *op, const named *in)
{
    if (strcmp(op, "cross_entropy") == 0) {
        usp_loss loss = usp_softmax_cross_entropy(get(in, "logits"), get(in, "targets"));
        return (named){ { "sum", "mean" }, { loss.sum, usp_div(loss.sum, loss.count) }, 2 };
    }
#define GIVEN(field) .field = get(in, #field)
    usp_rnn_inputs inputs = { GIVEN(x),        GIVEN(weight_ih), GIVEN(weight_hh), GIVEN(bias_ih),
                              GIVEN(bias_hh),  GIVEN(h),         GIVEN(c),         GIVEN(length),
                              GIVEN(position), GIVEN(reset_h),   GIVEN(reset_c) };
    usp_rnn_outputs out = strcmp(op, "lstm") == 0 ? usp_lstm(&inputs) : usp_gru(&inputs);
    return (named){ { "y", "h", "c" }, { out.y, out.h, out.c }, out.c ? 3 : 2 };
}

static usp_value *flat_product(usp_value *a, usp_value *b)
{
    return usp_reshape(usp_mul(a, b), S(USP_ANY));
}

static void check_recorded(const json_t *record, usp_dtype dtype)
{
    named in = { 0 }, xs = { 0 };
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach (json_object_get(record, "inputs"), name, entry)
        put(&in, name, input(recorded(entry, dtype)));
    json_object_foreach (json_object_get(record, "gradients"), name, entry)
        put(&xs, name, get(&in, name));

    named out = apply(json_string_value(json_object_get(record, "op")), &in);
    usp_value *terms[3];
    for (size_t i = 0; i < out.count; i++) {
        entry = json_object_get(json_object_get(record, "factors"), out.names[i]);
        terms[i] = flat_product(out.values[i], input(recorded(entry, dtype)));
    }
    usp_gradients(usp_concat((usp_list){ terms, out.count }, 0), (usp_list){ xs.values, xs.count },
                  out.values + out.count);
    assert_ok(run((usp_list){ out.values, out.count + xs.count }, NOTHING));
    for (size_t i = 0; i < out.count + xs.count; i++) {
        name = i < out.count ? out.names[i] : xs.names[i - out.count];
        entry =
            json_object_get(json_object_get(record, i < out.count ? "outputs" : "gradients"), name);
        assert_int_equal(results[i].dtype, dtype);
        assert_near(name, &results[i], recorded(entry, USP_FLOAT64),
                    dtype == USP_FLOAT32 ? 1e-6 : 1e-12);
    }
}

static void outputs_and_gradients_match_pytorch(void **state)
{
    (void)state;
    char path[4096];
    const char *root = getenv("srcdir"); /* set by make check */
    snprintf(path, sizeof path, "%s/tests/graph/torch_values.json", root ? root : "..");
    json_t *file = json_load_file(path, 0, NULL), *cases = json_object_get(file, "cases");
    assert_int_equal(json_array_size(cases), 10);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        check_recorded(json_array_get(cases, i), USP_FLOAT32);
        check_recorded(json_array_get(cases, i), USP_FLOAT64);
    }
    json_decref(file);
}

/* ---- A model that is large enough to be shared among threads, with sizes that fit no vector ----
 */

enum { BATCH = 23, STEPS = 6, FEATURES = 59, HIDDEN = 91, CLASSES = 531 };

typedef struct model {
    usp_value *fetches[16];
    size_t count;
} model;

static model model_of(bool lstm, usp_dtype dtype, int64_t batch, int64_t steps)
{
    rng.count = 0;
    int64_t gates = (lstm ? 4 : 3) * (int64_t)HIDDEN;
    const usp_shape shapes[] = { S(HIDDEN, CLASSES), S(batch, steps, FEATURES),
                                 S(gates, FEATURES), S(gates, HIDDEN),
                                 S(gates),           S(gates),
                                 S(batch, HIDDEN),   S(HIDDEN),
                                 S(batch, HIDDEN),   S(HIDDEN) };
    usp_value *xs[10] = { 0 };
    size_t count = lstm ? 10 : 8;
    for (size_t i = 0; i < count; i++)
        xs[i] = input(random_tensor(dtype, shapes[i], i == 1 ? 2 : 0.25));
    usp_rnn_inputs in = {
        xs[1],      xs[2],           xs[3], xs[4], xs[5], .h = xs[6], .reset_h = xs[7],
        .c = xs[8], .reset_c = xs[9]
    };
    in.length = input(random_tensor(USP_INT32, S(batch), (double)steps + 1));
    in.position = input(random_tensor(USP_INT32, S(batch, steps), 4));
    usp_rnn_outputs out = lstm ? usp_lstm(&in) : usp_gru(&in);
    usp_value *logits = usp_matmul(usp_reshape(out.y, S(batch * steps, HIDDEN)), xs[0]);
    usp_loss loss = usp_softmax_cross_entropy(
        logits, input(random_tensor(USP_INT32, S(batch * steps), CLASSES)));
    model m = { { loss.sum, out.y, out.h }, 3 + count };
    usp_gradients(loss.sum, (usp_list){ xs, count }, m.fetches + 3);
    return m;
}

static void run_and_keep(const model *m, usp_tensor *kept)
{
    assert_ok(run((usp_list){ m->fetches, m->count }, NOTHING));
    memcpy(kept, results, sizeof results);
    memset(results, 0, sizeof results);
}

static void free_all(usp_tensor *kept)
{
    for (size_t i = 0; i < 16; i++)
        usp_tensor_free(&kept[i]);
}

static void any_thread_count_gives_the_same_bits(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        model m = model_of(i % 2, i / 2 ? USP_FLOAT32 : USP_FLOAT64, BATCH, STEPS);
        usp_tensor alone[16], shared[16];
        assert_ok(usp_session_set_threads(session, 1, &test_err));
        run_and_keep(&m, alone);
        for (int threads = 2; threads <= 4; threads++) {
            assert_ok(usp_session_set_threads(session, threads, &test_err));
            run_and_keep(&m, shared);
            for (size_t k = 0; k < m.count; k++)
                assert_memory_equal(shared[k].data, alone[k].data, usp_tensor_bytes(&alone[k]));
            free_all(shared);
        }
        free_all(alone);
    }
}

/* The float64 kernels are always the plain ones. */
static void float32_follows_float64(void **state)
{
    (void)state;
    for (int lstm = 0; lstm < 2; lstm++) {
        model narrow = model_of(lstm, USP_FLOAT32, BATCH, STEPS);
        model wide = model_of(lstm, USP_FLOAT64, BATCH, STEPS);
        usp_tensor got[16], want[16];
        run_and_keep(&narrow, got);
        run_and_keep(&wide, want);
        for (size_t k = 0; k < wide.count; k++)
            assert_near(usp_value_name(wide.fetches[k]), &got[k], &want[k], 1e-5);
        free_all(got);
        free_all(want);
    }
}

static void an_empty_segment_has_zero_gradients(void **state)
{
    (void)state;
    for (int64_t batch = 0; batch <= 2; batch += 2) {
        model m = model_of(true, USP_FLOAT32, batch, 2 - batch);
        assert_ok(run((usp_list){ m.fetches, m.count }, NOTHING));
        for (size_t k = 0; k < m.count; k++)
            for (size_t i = 0; k != 2 && i < usp_tensor_count(&results[k]); i++)
                assert_true(number_at(&results[k], i) == 0);
    }
}

/* ---- The kernels that this CPU uses, against the plain ones ---- */

static void the_step_product_matches_its_twin(void **state)
{
    (void)state;
    enum { DEPTH = 520, PANELS = 3, ROWS = 14, STRIDE = 528 };
    static float a[ROWS * STRIDE], b[PANELS * DEPTH * USP_PANEL], c[2][ROWS * STRIDE];
    static const size_t rows[] = { 13, 0, 2, 3, 5, 4, 6, 7, 9, 8, 10, 11, 12 };
    /* Small integers, whose sums are exact with or without FMA. */
    for (size_t i = 0; i < sizeof a / sizeof *a; i++)
        a[i] = (float)round(draw(8));
    for (size_t i = 0; i < sizeof b / sizeof *b; i++)
        b[i] = (float)round(draw(8));
    for (size_t count = 0; count < ROWS; count++) {
        usp_step_product p = { a, b, c[0], DEPTH, PANELS, STRIDE, rows, count };
        usp_nn_float32.multiply(&p);
        p.c = c[1];
        usp_nn_kernels_for(USP_FLOAT32)->multiply(&p);
        assert_memory_equal(c[0], c[1], sizeof c[0]);
    }
}

static void assert_within_ulps(const char *what, float x, float got, double want)
{
    double ulp = want == 0 ? 0 : ldexp(FLT_EPSILON, ilogb(want));
    bool vanishes = fabs(want) < 2e-38 && fabsf(got) < 2e-38F;
    if (isnan(want) ? !isnan(got) : !vanishes && !(fabs(got - want) <= 3 * ulp))
        fail_msg("%s(%a) is %a, not %a", what, x, got, want);
}

/* With nothing added to them, an LSTM's gates are the sigmoid and tanh of their inputs. */
static void exp_sigmoid_and_tanh_are_within_3_ulp(void **state)
{
    (void)state;
    enum { N = 20003 };
    static float x[N] = { 0, INFINITY, -INFINITY, NAN, FLT_MAX, -FLT_MAX, FLT_MIN, -87, 88.8F };
    static float gates[4][N], zeros[4][N], memo[N], h[N], c[N];
    for (size_t i = 9; i < N; i++)
        x[i] = (float)(draw(1) * exp2(draw(i % 4 ? 4 : 16) + 2));
    const usp_nn_kernels *both[] = { usp_nn_kernels_for(USP_FLOAT32), &usp_nn_float32 };
    for (size_t k = 0; k < 2; k++) {
        for (size_t i = 0; i < N; i++) {
            gates[0][i] = gates[2][i] = x[i];
            gates[1][i] = gates[3][i] = -fabsf(x[i]);
        }
        both[k]->scaled_exp(memo, gates[1], N, 0, 1);
        for (size_t i = 0; i < N; i++)
            assert_within_ulps("exp", gates[1][i], memo[i], exp((double)gates[1][i]));
        both[k]->lstm(&(usp_cell_step){ N, gates, zeros, zeros, memo, h, c });
        for (size_t i = 0; i < N; i++) {
            assert_within_ulps("sigmoid", x[i], gates[0][i], 1 / (1 + exp(-(double)x[i])));
            assert_within_ulps("tanh", x[i], gates[2][i], tanh((double)x[i]));
        }
    }
}

#if USP_HAVE_AVX2
enum { WIDEST = 300, LONG_ROW = 4 * WIDEST, STEP_ROWS = 9 };

/* Every kernel in turn, each on what the last has left. */
static void run_kernels(const usp_nn_kernels *k, float (*x)[LONG_ROW], size_t n,
                        const float *packed)
{
    static const size_t rows[STEP_ROWS] = { 8, 0, 1, 2, 3, 4, 5, 6, 7 };
    k->multiply(&(usp_step_product){ x[0], packed, x[0] + WIDEST, n, 3, LONG_ROW, rows,
                                     n % STEP_ROWS + 1 });
    k->lstm(&(usp_cell_step){ n, x[0], x[1], x[2], x[3], x[4], x[5] });
    k->lstm_back(&(usp_cell_step_back){ n, x[0], x[3], x[4], x[6], x[7], x[8], x[9] });
    k->gru(&(usp_cell_step){ n, x[10], x[8], x[2], x[11], x[4], NULL });
    k->gru_back(&(usp_cell_step_back){ n, x[10], x[11], x[5], x[7], NULL, x[12], x[13] });
    k->add(x[1], x[13], n);
    usp_softmax_scale scale = k->softmax_scale(x[2], 3 * n);
    memcpy(x[14], &scale, sizeof scale);
    k->scaled_exp(x[15], x[2], 3 * n, scale.max, 1 / scale.sum);
    k->sigmoid(n, x[16], x[17]);
    k->tanh(n, x[16], x[16]);
}

static void avx512_gives_the_bits_of_avx2(void **state)
{
    (void)state;
    static const float odd[] = { -0.0F, INFINITY, -INFINITY, NAN, FLT_MAX, -87, -87.1F, 1e-40F };
    static float x[2][18][LONG_ROW], packed[3 * WIDEST * USP_PANEL];
    for (size_t i = 0; i < sizeof packed / sizeof *packed; i++)
        packed[i] = (float)draw(0.3);
    for (size_t n = 1; usp_cpu_avx512() && n <= WIDEST; n += 1 + n / 5) {
        for (size_t i = 0; i < sizeof *x / sizeof(float); i++)
            x[0][i / LONG_ROW][i % LONG_ROW] = (float)draw(5.1);
        memcpy(x[0][16], odd, sizeof odd);
        memcpy(x[1], x[0], sizeof *x);
        run_kernels(&usp_nn_float32_fma, x[0], n, packed);
        run_kernels(&usp_nn_float32_avx512, x[1], n, packed);
        assert_memory_equal(x[0], x[1], sizeof *x);
    }
}
#endif

/* ---- Odd and bad input ---- */

static void cross_entropy_takes_odd_logits_and_refuses_bad_targets(void **state)
{
    (void)state;
    usp_value *logits = input(TENSOR(USP_FLOAT32, S(2, 3), 5, -INFINITY, 5, 1, NAN, 2));
    usp_value *targets = input(TENSOR(USP_INT32, S(2), 2, -100)), *gradient = NULL;
    usp_loss loss = usp_softmax_cross_entropy(logits, targets);
    usp_gradients(loss.sum, USP_LIST(logits), &gradient);
    assert_value(loss.sum, "float32[]", log(2));
    assert_value(loss.count, "float32[]", 1);
    assert_value(gradient, "float32[2,3]", 0.5, 0, -0.5, 0, 0, 0);
    feed(targets, TENSOR(USP_INT32, S(2), 1, -100));
    assert_value(loss.sum, "float32[]", INFINITY);
    feed(targets, TENSOR(USP_INT32, S(2), 0, 0));
    assert_value(loss.sum, "float32[]", NAN);
    feed(targets, TENSOR(USP_INT32, S(2), -100, -100));
    assert_value(loss.sum, "float32[]", 0);
    assert_value(loss.count, "float32[]", 0);

    feed(targets, TENSOR(USP_INT32, S(2), 0, 3));
    assert_fails(FETCH(loss.sum), USP_EINVAL, "target 1 is 3, not 0 to 2 or -100");
    feed(targets, TENSOR(USP_INT32, S(2), -1, 0));
    assert_fails(FETCH(gradient), USP_EINVAL, "target 0 is -1");
    feed(targets, TENSOR(USP_INT32, S(1), 0));
    assert_fails(FETCH(loss.sum), USP_EINVAL, "float32[2,3] and int32[1]");
    assert_refused(usp_softmax_cross_entropy(logits, logits).sum, "int32 targets");
    assert_refused(usp_softmax_cross_entropy(usp_slice(logits, 1, 0, 0), targets).count,
                   "one class");
}

static usp_value *constant(usp_dtype dtype, usp_shape shape)
{
    return usp_constant(graph, random_tensor(dtype, shape, 1));
}

static void a_layer_names_both_sides_of_a_mismatch(void **state)
{
    (void)state;
    usp_value *bias = constant(USP_FLOAT32, S(12));
    const usp_rnn_inputs good = { .x = constant(USP_FLOAT32, S(2, 5, 7)),
                                  .weight_ih = constant(USP_FLOAT32, S(12, 7)),
                                  .weight_hh = constant(USP_FLOAT32, S(12, 3)),
                                  .bias_ih = bias,
                                  .bias_hh = bias };
    assert_string_equal(type_of(usp_lstm(&good).y), "float32[2,5,3]");
    assert_refused(usp_gru(&good).y,
                   "gru: weight_ih is float32[12,7], but 3 gates of 3 need 9 rows");

    usp_rnn_inputs in = good;
    in.c = constant(USP_FLOAT32, S(2, 4));
    assert_refused(usp_lstm(&in).h,
                   "hidden sizes differ: weight_hh is float32[12,3] and c is float32[2,4]");
    assert_refused(usp_gru(&in).h, "takes no c");
    in.c = constant(USP_FLOAT64, S(2, 3));
    assert_refused(usp_lstm(&in).c, "dtypes differ: x is float32[2,5,7] and c is float64[2,3]");
    in = good;
    in.bias_hh = NULL;
    assert_refused(usp_lstm(&in).y, "input 4 is NULL");
    in = good;
    in.position = constant(USP_INT32, S(2));
    assert_refused(usp_lstm(&in).y, "position must be int32 of rank 2, not int32[2]");

    in = good;
    in.length = input(TENSOR(USP_INT32, S(2), 5, 6));
    usp_value *y = usp_lstm(&in).y;
    assert_fails(FETCH(y), USP_EINVAL, "row 1 has length 6, not 0 to 5");
    feed(in.length, TENSOR(USP_INT32, S(2), -1, 0));
    assert_fails(FETCH(y), USP_EINVAL, "row 0 has length -1");
    feed(in.length, TENSOR(USP_INT32, S(1), 1));
    assert_fails(FETCH(y), USP_EINVAL, "batch sizes differ: x is float32[2,5,7] and length is");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(outputs_and_gradients_match_pytorch),
        graph_test(any_thread_count_gives_the_same_bits),
        graph_test(float32_follows_float64),
        graph_test(an_empty_segment_has_zero_gradients),
        cmocka_unit_test(the_step_product_matches_its_twin),
        cmocka_unit_test(exp_sigmoid_and_tanh_are_within_3_ulp),
#if USP_HAVE_AVX2
        cmocka_unit_test(avx512_gives_the_bits_of_avx2),
#endif
        graph_test(cross_entropy_takes_odd_logits_and_refuses_bad_targets),
        graph_test(a_layer_names_both_sides_of_a_mismatch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
