/* The session's threads, and the matrix product on them. */
#include <unistd.h>

#include "src/core/cpu.h"
#include "src/graph/node.h"
#include "src/graph/pool.h"
#include "tests/graph/fixture.h"

#define S USP_SHAPE

enum { CALLERS = 3, LOOPS = 300, MOST_TILES = 9 };

static int cores = 16;

int __wrap_usp_cpu_count(void);
int __wrap_usp_cpu_count(void)
{
    return cores;
}

typedef struct caller {
    pthread_t thread;
    usp_pool *pool;
    int visits[MOST_TILES], wrong;
} caller;

static void visit(void *context, size_t tile)
{
    ((caller *)context)->visits[tile]++;
}

static void *call_loops(void *argument)
{
    caller *c = argument;
    for (size_t i = 0; i < LOOPS; i++) {
        memset(c->visits, 0, sizeof c->visits);
        usp_pool_for(c->pool, i % MOST_TILES, visit, c);
        for (size_t tile = 0; tile < MOST_TILES; tile++)
            c->wrong += c->visits[tile] != (tile < i % MOST_TILES);
    }
    return NULL;
}

static void concurrent_loops_run_each_tile_once(void **state)
{
    (void)state;
    usp_pool *pool = NULL;
    assert_ok(usp_pool_new(0, &pool, &test_err));
    for (int threads = 1; threads <= 16; threads *= 2) {
        caller callers[CALLERS];
        usp_pool_resize(pool, threads);
        for (size_t i = 0; i < CALLERS; i++) {
            callers[i] = (caller){ .pool = pool };
            assert_ok(usp_thread_start(&callers[i].thread, call_loops, &callers[i], &test_err));
        }
        for (size_t i = 0; i < CALLERS; i++)
            pthread_join(callers[i].thread, NULL);
        for (size_t i = 0; i < CALLERS; i++)
            assert_int_equal(callers[i].wrong, 0);
    }
    usp_pool_free(pool);
}

static void meet(void *barrier, size_t tile)
{
    (void)tile;
    pthread_barrier_wait(barrier);
}

/* It ends only if 5 tiles run at once. */
static usp_status meeting_run(usp_call *call, usp_error *err)
{
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 5);
    usp_call_parallel(call, 5, meet, &barrier);
    pthread_barrier_destroy(&barrier);
    return usp_session_set_threads(session, 1, err);
}

static void a_session_has_the_threads_that_it_is_given(void **state)
{
    (void)state;
    static const usp_op meeting = { .name = "meeting", .run = meeting_run };
    usp_value *target = usp_node_add(&(usp_node_spec){ .op = &meeting, .graph = graph });
    assert_ok(usp_session_set_threads(session, 5, &test_err));
    assert_fails(usp_session_set_threads(session, -1, &test_err), USP_EINVAL, "not -1");
    assert_fails(usp_session_set_threads(session, 257, &test_err), USP_EINVAL, "0 to 256");
    for (int i = 0; i < 3; i++) {
        assert_fails(RUN(target), USP_ESTATE, "cannot change during a run");
        usleep(2000); /* the threads fall asleep */
    }
}

static void count_thread(void *context, size_t tile)
{
    static _Thread_local bool counted;
    (void)tile;
    atomic_fetch_add((atomic_int *)context, !counted);
    counted = true;
    usleep(500); /* so that any other thread gets a tile */
}

static void no_more_threads_run_than_there_are_cores(void **state)
{
    (void)state;
    atomic_int threads = 0;
    usp_pool *pool = NULL;
    cores = 3;
    assert_ok(usp_pool_new(64, &pool, &test_err));
    cores = 16;
    assert_int_equal(usp_pool_threads(pool), 6);
    usp_pool_for(pool, 64, count_thread, &threads);
    usp_pool_free(pool);
    assert_in_range(threads, 1, 3);
}

/* For the threads that have set this, the clock leaps, so that a spin reads it twice and fails. */
static _Thread_local atomic_int *leaps;

int64_t __real_usp_now_ns(void);
int64_t __wrap_usp_now_ns(void);
int64_t __wrap_usp_now_ns(void)
{
    return leaps ? atomic_fetch_add(leaps, 1) * INT64_C(1000000000) : __real_usp_now_ns();
}

typedef struct watch {
    pthread_t caller;
    pthread_barrier_t barrier;
    atomic_int leaps;
} watch;

static void watch_the_helper(void *context, size_t tile)
{
    watch *w = context;
    if (!pthread_equal(pthread_self(), w->caller))
        leaps = &w->leaps;
    meet(&w->barrier, tile);
}

static void a_thread_that_spins_in_vain_gives_it_up(void **state)
{
    (void)state;
    watch w = { .caller = pthread_self() };
    usp_pool *pool = NULL;
    pthread_barrier_init(&w.barrier, NULL, 2);
    assert_ok(usp_pool_new(2, &pool, &test_err));
    for (int i = 0; i < LOOPS; i++) {
        usp_pool_for(pool, 2, watch_the_helper, &w);
        usleep(100);
    }
    usp_pool_free(pool);
    pthread_barrier_destroy(&w.barrier);
    assert_in_range(w.leaps / 2, 1, LOOPS / 2); /* 12, unless work came before it looked */
}

/* Small integers, so that every sum is exact. */
static void check_product(usp_dtype dtype, int64_t m, int64_t n, bool ta, bool tb)
{
    enum { K = 7, MOST = 1100 };
    static double a[MOST * K], b[MOST * K];
    test_rng rng = { .seed = (uint64_t)m };
    for (size_t i = 0; i < sizeof a / sizeof *a; i++) {
        a[i] = (double)rng_below(&rng, 100);
        b[i] = (double)rng_below(&rng, 100);
    }
    usp_tensor *left = tensor_of(dtype, ta ? S(K, m) : S(m, K), a, (size_t)m * K);
    usp_tensor *right = tensor_of(dtype, tb ? S(n, K) : S(K, n), b, (size_t)n * K);
    assert_ok(FETCH(
        usp_matmul_transposed(usp_constant(graph, left), ta, usp_constant(graph, right), tb)));
    for (int64_t i = 0; i < m; i++) {
        for (int64_t j = i % 5; j < n; j += 5) {
            double sum = 0;
            for (int64_t k = 0; k < K; k++)
                sum += a[ta ? k * m + i : i * K + k] * b[tb ? j * K + k : k * n + j];
            assert_true(number_at(results, (size_t)(i * n + j)) == sum);
        }
    }
}

static void a_large_product_is_put_together_from_tiles(void **state)
{
    (void)state;
    assert_ok(usp_session_set_threads(session, 3, &test_err));
    for (int i = 0; i < 4; i++) {
        check_product(USP_FLOAT32, 1031 + i, 1027, i & 1, i & 2);
        check_product(USP_FLOAT64, 551, 529 + i, i & 1, i & 2);
    }
}

enum { SIDE = 130 };

typedef struct runner {
    pthread_t thread;
    usp_value *x, *product;
    float number;
    int wrong;
    float in[SIDE * SIDE], out[SIDE * SIDE];
} runner;

static void *run_products(void *argument)
{
    runner *r = argument;
    usp_tensor in = { .dtype = USP_FLOAT32, .rank = 2, .shape = { SIDE, SIDE }, .data = r->in };
    usp_tensor out = { .dtype = USP_FLOAT32, .rank = 2, .shape = { SIDE, SIDE }, .data = r->out };
    usp_run request = { &(usp_feed){ r->x, &in }, 1, .fetches = USP_LIST(r->product) };
    for (int turn = 0; turn < 10; turn++) {
        r->number++;
        for (int i = 0; i < SIDE * SIDE; i++)
            r->in[i] = r->number;
        r->wrong += usp_session_run(session, &request, 0, &out, NULL) != USP_OK;
        for (int i = 0; i < SIDE * SIDE; i++)
            r->wrong += r->out[i] != SIDE * r->number * r->number;
    }
    return NULL;
}

static void concurrent_runs_share_the_threads(void **state)
{
    (void)state;
    static runner runners[CALLERS];
    usp_value *x = usp_placeholder(graph, "x", USP_FLOAT32, S(SIDE, SIDE));
    usp_value *product = usp_matmul(x, x);
    assert_ok(usp_session_set_threads(session, 3, &test_err));
    for (int i = 0; i < CALLERS; i++) {
        runners[i] = (runner){ .x = x, .product = product, .number = 10 * (float)i };
        assert_ok(usp_thread_start(&runners[i].thread, run_products, &runners[i], &test_err));
    }
    for (int i = 0; i < CALLERS; i++)
        pthread_join(runners[i].thread, NULL);
    for (int i = 0; i < CALLERS; i++)
        assert_int_equal(runners[i].wrong, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(concurrent_loops_run_each_tile_once),
        graph_test(a_session_has_the_threads_that_it_is_given),
        cmocka_unit_test(no_more_threads_run_than_there_are_cores),
        cmocka_unit_test(a_thread_that_spins_in_vain_gives_it_up),
        graph_test(a_large_product_is_put_together_from_tiles),
        graph_test(concurrent_runs_share_the_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
