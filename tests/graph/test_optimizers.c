#include <jansson.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <unspool/optimizers.h>

#include "ops/update.h"
#include "src/core/cpu.h"
#include "tests/graph/fixture.h"

#define S USP_SHAPE
#define REAL(number) usp_scalar(graph, USP_FLOAT32, number)
#define F32(shape, ...) usp_constant(graph, TENSOR(USP_FLOAT32, shape, __VA_ARGS__))
#define I32(shape, ...) usp_constant(graph, TENSOR(USP_INT32, shape, __VA_ARGS__))

static usp_value *variable_of(const char *name, usp_value *initial)
{
    usp_shape shape = { .rank = initial->type.rank };
    memcpy(shape.sizes, initial->type.shape, sizeof shape.sizes);
    usp_value *variable = usp_variable(graph, name, initial->type.dtype, shape);
    assert_ok(RUN(usp_assign(variable, initial)));
    return variable;
}

static double number_in(const json_t *array, size_t i)
{
    assert_true(json_is_number(json_array_get(array, i)));
    return json_number_value(json_array_get(array, i));
}

static usp_tensor *tensor_in(const json_t *array, usp_dtype dtype, usp_shape shape)
{
    double numbers[32] = { 0 };
    for (size_t i = 0; i < json_array_size(array); i++)
        numbers[i] = number_in(array, i);
    return tensor_of(dtype, shape, numbers, json_array_size(array));
}

static void assert_recorded(const usp_tensor *got, const json_t *run, const char *key, size_t first,
                            usp_dtype dtype)
{
    for (size_t i = 0; i < usp_tensor_count(got); i++) {
        double want = number_in(json_object_get(run, key), first + i);
        if (!(fabs(number_at(got, i) - want) <= (dtype == USP_FLOAT32 ? 3e-6 : 1e-13)))
            fail_msg("%s[%zu] is %.17g, not %.17g", key, first + i, number_at(got, i), want);
    }
}

static void replay(const json_t *all, const json_t *recorded, usp_dtype dtype)
{
    usp_value *table = variable_of(
        NULL, usp_constant(graph, tensor_in(json_object_get(all, "table"), dtype, S(6, 3))));
    usp_value *weight = variable_of(
        NULL, usp_constant(graph, tensor_in(json_object_get(all, "weight"), dtype, S(3, 3))));
    usp_value *step = variable_of(NULL, usp_scalar(graph, USP_INT64, 0));
    usp_value *ids = usp_placeholder(graph, NULL, USP_INT32, S(USP_ANY)), *g[2];
    usp_value *y = usp_tanh(usp_matmul(usp_gather(table, ids), weight));
    usp_value *loss =
        usp_reduce_mean(usp_square(usp_sub(y, usp_scalar(graph, dtype, 0.5))), USP_ALL_AXES);

    usp_list weights = USP_LIST(table, weight), gradients = { g, 2 };
    usp_gradients(loss, weights, g);
    double limit = json_number_value(json_object_get(recorded, "limit"));
    usp_value *norm = limit > 0 ? usp_clip_by_global_norm(gradients, limit, g) : loss;
    usp_value *rate =
        usp_decayed_rate(json_number_value(json_object_get(recorded, "rate")), 0.5, step, 0, 2);
    const json_t *betas = json_object_get(recorded, "betas");
    usp_value *optimizer = usp_sgd(weights, gradients, rate);
    if (betas) {
        usp_adam_options options = { sizeof options, number_in(betas, 0), number_in(betas, 1),
                                     json_number_value(json_object_get(recorded, "epsilon")) };
        optimizer = usp_adam(usp_value_name(table), weights, gradients, rate, &options);
    }
    usp_value *tick = usp_assign_add(step, usp_scalar(graph, USP_INT64, 1));

    assert_ok(RUN(usp_optimizer_reset(optimizer)));
    const json_t *batches = json_object_get(all, "ids");
    for (size_t i = 0; i < json_array_size(batches); i++) {
        feed(ids, tensor_in(json_array_get(batches, i), USP_INT32, S(3)));
        assert_ok(run(USP_LIST(loss, norm), USP_LIST(optimizer, tick)));
        assert_recorded(&results[0], recorded, "losses", i, dtype);
        if (limit > 0)
            assert_recorded(&results[1], recorded, "norms", i, dtype);
    }
    assert_ok(FETCH(table, weight));
    assert_recorded(&results[0], recorded, "table", 0, dtype);
    assert_recorded(&results[1], recorded, "weight", 0, dtype);
}

static void training_matches_pytorch(void **state)
{
    (void)state;
    char path[4096];
    const char *root = getenv("srcdir"); /* set by make check */
    snprintf(path, sizeof path, "%s/tests/graph/optimizers.json", root ? root : ".");
    json_t *all = json_load_file(path, 0, NULL);
    const json_t *runs = json_object_get(all, "runs");
    assert_int_equal(json_array_size(runs), 4);
    for (size_t i = 0; i < json_array_size(runs); i++) {
        replay(all, json_array_get(runs, i), USP_FLOAT64);
        replay(all, json_array_get(runs, i), USP_FLOAT32);
    }
    json_decref(all);
}

static void the_kernels_match_their_plain_twins(void **state)
{
    (void)state;
    enum { W, M, V, G, MOST = 70 };
    const usp_step_sizes sizes = { 0.7, 0.03, { 0.9, 0.999, 1e-8 }, .root = 0.4 };
    for (size_t count = 0; count <= MOST; count++) {
        float data[2][4][MOST];
        double squares[2];
        for (int fast = 0; fast < 2; fast++) {
            const usp_update_kernels *k =
                usp_update_kernels_for(USP_FLOAT32, fast && usp_cpu_avx2());
            float(*x)[MOST] = data[fast];
            test_rng rng = { .seed = count };
            for (size_t i = 0; i < MOST; i++) {
                for (int j = W; j <= G; j++)
                    x[j][i] = (float)rng_below(&rng, 9999) / 777 - (j == V ? 0.0F : 6.0F);
                if (i % 5 == 0)
                    x[M][i] = -(x[V][i] = 1e-38F);
            }
            k->adam(count, x[W], x[M], x[V], NULL, &sizes);
            for (size_t i = 0; i < count; i += 5)
                assert_true(x[M][i] == 0 && x[V][i] == 0);
            k->adam(count, x[W], x[M], x[V], x[G], &sizes);
            k->sgd(count, x[W], x[G], &sizes);
            squares[fast] = k->sum_squares(count, x[W]);
        }
        assert_memory_equal(data[0], data[1], sizeof data[0]);
        assert_true(squares[0] == squares[1]);
    }
}

static void clipping_sums_repeated_ids_first(void **state)
{
    (void)state;
    usp_value *table = usp_placeholder(graph, NULL, USP_FLOAT32, S(70000)), *g[2], *ids, *rows;
    usp_value *y =
        usp_mul(usp_gather(table, I32(S(4), 65536, 256, 65536, 1)), F32(S(4), 1, 4, 2, 0));
    usp_gradients(y, USP_LIST(table), g);
    g[1] = F32(S(1), 12);
    assert_value(usp_clip_by_global_norm((usp_list){ g, 2 }, 6.5, g), "float64[]", 13);
    assert_true(usp_sparse_parts(g[0], &ids, &rows));
    assert_value(ids, "int64[4]", 1, 256, 65536, 65536);
    assert_value(rows, "float32[4]", 0, 2, 1.5, 0);
    assert_value(usp_at(g[0], 0, 65536), "float32[]", 1.5);
    assert_value(g[1], "float32[1]", 6);
    assert_value(usp_clip_by_global_norm(USP_LIST(F32(S(2), 1, NAN)), 1, g), "float64[]", NAN);
    assert_value(g[0], "float32[2]", NAN, NAN);
}

static usp_status note_memory(usp_call *call, usp_error *err)
{
    (void)err;
    *(int64_t *)call->out->data = (int64_t)(intptr_t)call->in[0]->data;
    return USP_OK;
}

static int64_t memory_of(usp_value *variable)
{
    static const usp_op op = { .name = "memory", .run = note_memory };
    assert_ok(FETCH(usp_node_add(&(usp_node_spec){
        .op = &op, .inputs = USP_LIST(variable), .type = { .dtype = USP_INT64 } })));
    return *(int64_t *)results->data;
}

static void an_update_is_in_place_unless_the_old_value_is_needed(void **state)
{
    (void)state;
    usp_value *table = variable_of("table", F32(S(3), 8, 16, 32)), *g;
    usp_value *ids =
        feed(usp_placeholder(graph, NULL, USP_INT32, S(2)), TENSOR(USP_INT32, S(2), 2, 2));
    usp_value *view = usp_reshape(table, S(3, 1)), *loss = usp_square(usp_gather(table, ids));
    usp_gradients(loss, USP_LIST(table), &g);
    usp_value *sgd = usp_sgd(USP_LIST(table), USP_LIST(g), REAL(0.125));
    int64_t memory = memory_of(table);
    assert_ok(run(USP_LIST(loss), USP_LIST(sgd)));
    assert_int_equal(memory_of(table), memory);
    assert_value(table, "float32[3]", 8, 16, 16);

    assert_ok(run(USP_LIST(view, usp_after(USP_LIST(sgd), table)), NOTHING));
    assert_tensor(&results[0], "float32[3,1]", 8, 16, 16);
    assert_tensor(&results[1], "float32[3]", 8, 16, 8);
    assert_int_not_equal(memory_of(table), memory);
    assert_ok(run(USP_LIST(usp_neg(table)), USP_LIST(sgd)));
    assert_tensor(results, "float32[3]", -8, -16, -8);
    assert_value(table, "float32[3]", 8, 16, 4);

    usp_gradients(usp_gather(table, ids), USP_LIST(table), &g);
    feed(ids, TENSOR(USP_INT32, S(2), 0, 3));
    assert_fails(RUN(usp_sgd(USP_LIST(table), USP_LIST(g), REAL(1))), USP_EINVAL, "id 3");
    assert_value(table, "float32[3]", 8, 16, 4);
}

static void every_tile_of_a_large_variable_is_updated(void **state)
{
    (void)state;
    enum { SIZE = 70001 };
    static double numbers[SIZE];
    for (int i = 0; i < SIZE; i++)
        numbers[i] = i % 3 ? i : -i - 1;
    usp_value *g = usp_constant(graph, tensor_of(USP_FLOAT32, S(SIZE), numbers, SIZE));
    usp_value *a = variable_of("a", g), *b = variable_of("b", usp_zeros_like(g));
    usp_value *adam = usp_adam("adam", USP_LIST(b), USP_LIST(g), REAL(1), NULL);
    assert_ok(RUN(usp_optimizer_reset(adam)));
    assert_ok(RUN(usp_sgd(USP_LIST(a), USP_LIST(g), REAL(2)), adam));
    assert_ok(FETCH(a, b));
    for (size_t i = 0; i < SIZE; i++) {
        assert_true(number_at(&results[0], i) == -numbers[i]);
        assert_true(fabs(number_at(&results[1], i) + copysign(1, numbers[i])) < 1e-5);
    }
}

enum { RACES = 200, WIDTH = 512 };

/* Each step takes 1 from every element, so a run that sees two values has seen half a step. */
static void *race(void *request)
{
    usp_tensor seen = { 0 };
    bool whole = true;
    for (int i = 0; whole && i < RACES; i++)
        whole =
            usp_session_run(session, request, 0, &seen, NULL) == USP_OK && number_at(&seen, 0) == 0;
    usp_tensor_free(&seen);
    return whole ? request : NULL;
}

static void concurrent_runs_see_whole_steps(void **state)
{
    (void)state;
    usp_value *w = usp_variable(graph, "w", USP_FLOAT32, S(WIDTH));
    assert_ok(RUN(usp_assign(w, usp_zeros_like(w))));
    usp_value *spread = usp_reduce_sum(usp_square(usp_sub(w, usp_at(w, 0, 0))), 0);
    usp_value *sgd = usp_sgd(USP_LIST(w), USP_LIST(usp_fill_like(w, 1)), REAL(1));
    usp_run request = { .fetches = USP_LIST(spread), .targets = USP_LIST(sgd) };
    pthread_t thread;
    void *theirs = NULL;
    assert_int_equal(pthread_create(&thread, NULL, race, &request), 0);
    void *ours = race(&request);
    pthread_join(thread, &theirs);
    assert_true(ours && theirs);
    assert_value(usp_reduce_mean(w, 0), "float32[]", -2 * RACES);
}

static usp_value *random_variable(const char *name, test_rng *rng, int64_t rows, int64_t columns)
{
    double numbers[256];
    for (int64_t i = 0; i < rows * columns; i++)
        numbers[i] = (double)rng_below(rng, 1000) / 1000 - 0.5;
    return variable_of(name, usp_constant(graph, tensor_of(USP_FLOAT32, S(rows, columns), numbers,
                                                           (size_t)(rows * columns))));
}

/* The parity of three bits, which a recurrent cell can tell only by remembering. */
static void a_model_learns_and_resumes_exactly(void **state)
{
    (void)state;
    test_rng rng = { .seed = 3 };
    usp_value *table = random_variable("table", &rng, 2, 16), *g[3];
    usp_value *loop = random_variable("loop", &rng, 16, 16),
              *out = random_variable("out", &rng, 16, 1);
    usp_value *step = variable_of("step", usp_scalar(graph, USP_INT64, 0)), *drop = REAL(0.05);
    usp_value *bits =
        I32(S(3, 8), 0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1, 0, 1, 0, 1, 0, 1, 0, 1);
    usp_value *h = usp_tanh(usp_gather(table, usp_at(bits, 0, 0)));
    for (int t = 1; t < 3; t++)
        h = usp_tanh(usp_add(usp_gather(table, usp_at(bits, 0, t)), usp_matmul(h, loop)));
    usp_value *error = usp_sub(usp_matmul(usp_dropout(h, drop, 1, step), out),
                               F32(S(8, 1), -1, 1, 1, -1, 1, -1, -1, 1));
    usp_value *loss = usp_reduce_mean(usp_square(error), USP_ALL_AXES);
    usp_list weights = USP_LIST(table, loop, out), gradients = { g, 3 };
    usp_gradients(loss, weights, g);
    usp_clip_by_global_norm(gradients, 1, g);
    usp_value *adam =
        usp_adam("adam", weights, gradients, usp_decayed_rate(0.03, 0.5, step, 100, 50), NULL);
    usp_list train = USP_LIST(adam, usp_assign_add(step, usp_scalar(graph, USP_INT64, 1)));

    usp_list kept = usp_optimizer_state(adam);
    assert_int_equal(kept.count, 7);
    assert_string_equal(usp_value_name(kept.items[0]), "adam/step");
    assert_string_equal(usp_value_name(kept.items[3]), "adam/loop/exp_avg");
    assert_string_equal(usp_value_name(kept.items[6]), "adam/out/exp_avg_sq");
    usp_value *all[11] = { table, loop, out, step }, *restores[11];
    memcpy(all + 4, kept.items, kept.count * sizeof(usp_value *));

    assert_fails(RUN(adam), USP_ESTATE, "'adam/step' has not been assigned");
    assert_ok(run(USP_LIST(loss), USP_LIST(usp_optimizer_reset(adam))));
    assert_true(number_at(results, 0) > 0.8);
    for (int i = 0; i < 100; i++)
        assert_ok(run(NOTHING, train));
    assert_ok(run((usp_list){ all, 11 }, NOTHING));
    for (size_t i = 0; i < 11; i++)
        restores[i] = usp_assign(all[i], usp_constant(graph, &results[i]));

    float ends[2][16 * 16];
    for (int resumed = 0; resumed < 2; resumed++) {
        for (int i = 0; i < 200; i++)
            assert_ok(run(NOTHING, train));
        assert_ok(FETCH(loop));
        memcpy(ends[resumed], results->data, sizeof ends[0]);
        if (resumed)
            break;
        usp_session_free(session);
        assert_ok(usp_session_new(graph, &session, &test_err));
        assert_ok(run(NOTHING, (usp_list){ restores, 11 }));
    }
    assert_memory_equal(ends[0], ends[1], sizeof ends[0]);
    feed(drop, TENSOR(USP_FLOAT32, USP_SCALAR, 0));
    assert_ok(FETCH(loss));
    assert_true(number_at(results, 0) < 0.02);
}

static void the_rate_decays_in_stairs(void **state)
{
    (void)state;
    static const double counts[] = { -5, 3, 4, 5, 8 }, rates[] = { 8, 8, 8, 4, 2 };
    for (size_t i = 0; i < 5; i++)
        assert_value(usp_decayed_rate(8, 0.5, I32(USP_SCALAR, counts[i]), 3, 2), "float64[]",
                     rates[i]);
}

static void bad_arguments_are_refused(void **state)
{
    (void)state;
    usp_value *w = usp_variable(graph, "w", USP_FLOAT32, S(2)), *g = F32(S(2), 1, 2), *out = g;
    usp_value *open = usp_variable(graph, "open", USP_FLOAT32, S(USP_ANY)), *n = I32(USP_SCALAR, 1);
    usp_list ws = USP_LIST(w), gs = USP_LIST(g);
    assert_refused(usp_sgd(gs, gs, REAL(1)), "is not a variable");
    assert_refused(usp_sgd(USP_LIST(open), gs, REAL(1)),
                   "'open' is not float32 or float64 with known");
    assert_refused(usp_sgd(USP_LIST(w, w), USP_LIST(g, g), REAL(1)), "'w' is listed twice");
    assert_refused(usp_sgd(ws, USP_LIST(g, g), REAL(1)), "not 2 for 1");
    assert_refused(usp_sgd(USP_LIST(NULL), gs, REAL(1)), "variable 0 is NULL");
    assert_refused(usp_sgd(ws, USP_LIST(NULL), REAL(1)), "NULL");
    assert_refused(usp_sgd(ws, gs, n), "the rate is not");
    assert_refused(usp_sgd(ws, USP_LIST(REAL(1)), REAL(1)),
                   "'w' is float32[2], but its gradient is float32[]");
    assert_refused(usp_adam("a", ws, gs, REAL(1), &(usp_adam_options){ 0, 1, 0.5, 1 }),
                   "not 1, 0.5 and 1");
    assert_non_null(usp_adam("a", ws, gs, REAL(1), NULL));
    assert_refused(usp_adam("a", ws, gs, REAL(1), NULL), "'a/step' is taken");
    assert_refused(usp_optimizer_reset(w), "'w' is not an optimizer");
    assert_refused(usp_clip_by_global_norm(gs, 0, &out), "the limit 0");
    assert_null(out);
    assert_refused(usp_clip_by_global_norm(USP_LIST(n), 1, &out), "not int32[]");
    assert_refused(usp_decayed_rate(1, 0.5, n, 0, 0), "`every` is 0");
    assert_refused(usp_decayed_rate(1, NAN, n, 0, 1), "factor nan");
    assert_refused(usp_decayed_rate(1, 0.5, g, 0, 1), "not float32[2]");
    assert_fails(RUN(usp_sgd(ws, gs, REAL(1))), USP_ESTATE, "'w' has not been assigned");
    assert_fails(RUN(usp_sgd(ws, gs, REAL(-1))), USP_EINVAL, "the rate -1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        graph_test(training_matches_pytorch),
        graph_test(the_kernels_match_their_plain_twins),
        graph_test(clipping_sums_repeated_ids_first),
        graph_test(an_update_is_in_place_unless_the_old_value_is_needed),
        graph_test(every_tile_of_a_large_variable_is_updated),
        graph_test(concurrent_runs_see_whole_steps),
        graph_test(a_model_learns_and_resumes_exactly),
        graph_test(the_rate_decays_in_stairs),
        graph_test(bad_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
