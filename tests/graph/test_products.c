/* The packed product against plain loops, the linear layer, and the sums that threads share. */
#include <math.h>
#include <unspool/nn.h>
#include <unspool/optimizers.h>

#include "ops/nn/kernels.h"
#include "tests/graph/fixture.h"

#define S USP_SHAPE

static test_rng rng = { .seed = 3 };

/* With nothing after it, so that the address sanitizer sees any read past the end. */
static float *random_floats(size_t count)
{
    float *x = malloc(count * sizeof *x);
    assert_non_null(x);
    for (size_t i = 0; i < count; i++)
        x[i] = (float)rng_below(&rng, 2001) / 1000 - 1;
    return x;
}

static void packing_matches_its_twin(void **state)
{
    (void)state;
    enum { MOST = 41, ROOM = MOST * 3 * USP_PANEL };
    for (size_t depth = 1; depth <= MOST; depth += 5) {
        for (size_t width = 1; width <= MOST; width++) {
            float *from = random_floats(depth * width), got[ROOM], want[ROOM];
            for (int turned = 0; turned < 2; turned++) {
                size_t k_stride = turned ? 1 : width, j_stride = turned ? depth : 1;
                memset(got, 1, sizeof got);
                memset(want, 1, sizeof want);
                usp_nn_kernels_for(USP_FLOAT32)->pack(got, from, depth, width, k_stride, j_stride);
                usp_nn_float32.pack(want, from, depth, width, k_stride, j_stride);
                assert_memory_equal(got, want, sizeof got);
            }
            free(from);
        }
    }
}

#if USP_HAVE_AVX2
static float plain_element(const usp_product *p, size_t i, size_t j)
{
    const float *a = p->a, *b = p->b;
    size_t stretches = (p->k + USP_PANEL_DEPTH - 1) / USP_PANEL_DEPTH;
    size_t depth = (p->k + stretches - 1) / stretches;
    float total = p->bias ? ((const float *)p->bias)[j] : 0;
    for (size_t first = 0; first < p->k; first += depth) {
        float sum = 0;
        for (size_t k = first; k < p->k && k < first + depth; k++)
            sum = fmaf(a[p->transpose_a ? k * p->m + i : i * p->k + k],
                       b[p->transpose_b ? j * p->k + k : k * p->n + j], sum);
        total += sum;
    }
    return total;
}

static void check_panels(usp_pool *pool, size_t m, size_t n, size_t k, int variant)
{
    float *a = random_floats(m * k), *b = random_floats(k * n), *c = random_floats(m * n);
    float *bias = variant % 3 ? random_floats(n) : NULL;
    usp_product p = { USP_FLOAT32, m, n, k, a, b, c, variant & 1, variant & 2, bias, NULL };
    float *packed = variant & 4 ? aligned_alloc(64, k * (n / USP_PANEL + 1) * 64) : NULL;
    if (packed)
        usp_panels_pack_all(&p, packed);
    p.packed_b = packed;
    void *room = aligned_alloc(64, usp_gemm_threads(pool, &p) * USP_PANELS_ROOM);
    assert_non_null(room);
    usp_panels_multiply(pool, &p, usp_patches_avx2, room);
    if (usp_cpu_avx512()) {
        p.c = random_floats(m * n);
        usp_panels_multiply(pool, &p, usp_patches_avx512, room);
        assert_memory_equal(p.c, c, m * n * sizeof *c);
        free(p.c);
    }
    for (size_t i = 0; i<m * n; i += m * n * k> 1000000 ? 11 : 1)
        if (c[i] != plain_element(&p, i / n, i % n))
            fail_msg("element %zu of %zu x %zu x %zu, variant %d", i, m, n, k, variant);
    free(a);
    free(b);
    free(c);
    free(bias);
    free(room);
    free(packed);
}

static void the_packed_product_has_the_bits_of_a_plain_loop(void **state)
{
    (void)state;
    static const size_t sizes[][3] = { { 1, 1, 1 },     { 6, 16, 3 },     { 48, 8, 256 },
                                       { 7, 17, 257 },  { 96, 24, 19 },   { 53, 39, 515 },
                                       { 13, 530, 20 }, { 811, 263, 21 }, { 32, 257, 300 },
                                       { 10, 48, 17 },  { 9, 103, 70 } };
    usp_pool *pool = NULL;
    assert_ok(usp_pool_new(1, &pool, &test_err));
    for (int threads = 1; usp_cpu_fma() && threads <= 3; threads += 2) {
        usp_pool_resize(pool, threads);
        for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
            for (int variant = 0; variant < 8; variant++)
                check_panels(pool, sizes[i][0], sizes[i][1], sizes[i][2], variant);
    }
    usp_pool_free(pool);
}
#endif

/* Small integers, so that every sum is exact. */
static usp_tensor *integers(usp_dtype dtype, usp_shape shape)
{
    static double numbers[150000];
    size_t count = (size_t)(shape.sizes[0] * (shape.rank > 1 ? shape.sizes[1] : 1));
    assert_true(count <= sizeof numbers / sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        numbers[i] = (double)rng_below(&rng, 19) - 9;
    return tensor_of(dtype, shape, numbers, count);
}

static void linear_is_a_product_and_a_sum(void **state)
{
    (void)state;
    static const int64_t sizes[][3] = { { 2, 3, 4 }, { 2, 3, 0 }, { 70, 1030, 30 } };
    for (size_t i = 0; i < 2 * sizeof sizes / sizeof *sizes; i++) {
        usp_dtype dtype = i % 2 ? USP_FLOAT64 : USP_FLOAT32;
        const int64_t m = sizes[i / 2][0], n = sizes[i / 2][1], k = sizes[i / 2][2];
        usp_value *x = usp_constant(graph, integers(dtype, S(m, k)));
        usp_value *w = usp_constant(graph, integers(dtype, S(n, k)));
        usp_value *bias = usp_constant(graph, integers(dtype, S(n)));
        assert_ok(
            FETCH(usp_linear(x, w, bias), usp_add(usp_matmul_transposed(x, false, w, true), bias)));
        for (size_t at = 0; at < (size_t)(m * n); at++)
            assert_true(number_at(&results[0], at) == number_at(&results[1], at));
    }
    usp_value *w = usp_constant(graph, integers(USP_FLOAT32, S(3, 2)));
    assert_null(usp_linear(w, w, usp_constant(graph, integers(USP_FLOAT32, S(2)))));
    assert_fails(usp_graph_check(graph, &test_err), USP_EINVAL,
                 "each row of the weight: float32[3,2] and float32[2]");
}

/* Whatever is left of a row after whole vectors, since some such columns are multiplied apart. */
static void small_products_are_exact_at_every_width(void **state)
{
    (void)state;
    enum { M = 3, K = 33 };
    for (int64_t trial = 2; trial < 2 * (int64_t)26; trial++) {
        usp_dtype dtype = trial % 2 ? USP_FLOAT64 : USP_FLOAT32;
        const size_t n = (size_t)trial / 2;
        const usp_tensor a = *integers(dtype, S(M, K)), b = *integers(dtype, S(K, trial / 2));
        assert_ok(FETCH(usp_matmul(usp_constant(graph, &a), usp_constant(graph, &b))));
        for (size_t at = 0; at < M * n; at++) {
            double sum = 0;
            for (size_t k = 0; k < K; k++)
                sum += number_at(&a, at / n * K + k) * number_at(&b, k * n + at % n);
            assert_true(number_at(&results[0], at) == sum);
        }
    }
}

static void large_sums_are_put_together_from_tiles(void **state)
{
    (void)state;
    enum { ROWS = 67, COLUMNS = 2100 };
    const usp_tensor *t = integers(USP_FLOAT32, S(ROWS, COLUMNS));
    usp_value *x = usp_constant(graph, t), *clipped = NULL;
    assert_ok(usp_session_set_threads(session, 3, &test_err));
    assert_ok(FETCH(usp_reduce_sum(x, 0), usp_reduce_sum(x, 1),
                    usp_clip_by_global_norm(USP_LIST(x), 1, &clipped)));
    double down[COLUMNS] = { 0 }, across[ROWS] = { 0 }, squares = 0;
    for (size_t i = 0; i < (size_t)ROWS * COLUMNS; i++) {
        down[i % COLUMNS] += number_at(t, i);
        across[i / COLUMNS] += number_at(t, i);
        squares += number_at(t, i) * number_at(t, i);
    }
    for (size_t i = 0; i < COLUMNS; i++)
        assert_true(number_at(&results[0], i) == down[i]);
    for (size_t i = 0; i < ROWS; i++)
        assert_true(number_at(&results[1], i) == across[i]);
    assert_true(number_at(&results[2], 0) == sqrt(squares));
}

/* The gradient takes the logits' memory only in the first run. */
static void logits_that_are_still_needed_are_kept(void **state)
{
    (void)state;
    usp_value *logits = usp_neg(usp_constant(graph, TENSOR(USP_FLOAT32, S(1, 2), 3, 3))),
              *gradient = NULL;
    usp_loss loss =
        usp_softmax_cross_entropy(logits, usp_constant(graph, TENSOR(USP_INT32, S(1), 1)));
    usp_gradients(loss.sum, USP_LIST(logits), &gradient);
    assert_value(gradient, "float32[1,2]", 0.5, -0.5);
    assert_value(usp_add(gradient, logits), "float32[1,2]", -2.5, -3.5);
    assert_ok(FETCH(usp_reshape(logits, S(2)), gradient));
    assert_tensor(results, "float32[2]", -3, -3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packing_matches_its_twin),
#if USP_HAVE_AVX2
        cmocka_unit_test(the_packed_product_has_the_bits_of_a_plain_loop),
#endif
        graph_test(linear_is_a_product_and_a_sum),
        graph_test(small_products_are_exact_at_every_width),
        graph_test(large_sums_are_put_together_from_tiles),
        graph_test(logits_that_are_still_needed_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
