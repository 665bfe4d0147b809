/* Prints the nanoseconds that a run of a small planned graph takes for each of its ops: a tiny GRU
 * cell of plain ops, with a feed and a fetch. */
#include <stdio.h>
#include <time.h>
#include <unspool/ops.h>

enum { WIDTH = 4, OPS = 16, RUNS = 200000 };

static usp_value *cell(usp_graph *graph, usp_value *x)
{
    float numbers[WIDTH * 2 * WIDTH];
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        numbers[i] = (float)i / 64;
    const usp_tensor wide = { USP_FLOAT32, 2, { WIDTH, 2 * (int64_t)WIDTH }, numbers, NULL };
    const usp_tensor square = { USP_FLOAT32, 2, { WIDTH, WIDTH }, numbers, NULL };
    const usp_tensor row = { USP_FLOAT32, 2, { 1, WIDTH }, numbers, NULL };
    usp_value *h = usp_constant(graph, &row), *gates[2];
    usp_split(usp_sigmoid(usp_matmul(usp_add(x, h), usp_constant(graph, &wide))), 1, 2, gates);
    usp_value *n =
        usp_tanh(usp_add(x, usp_matmul(usp_mul(gates[0], h), usp_constant(graph, &square))));
    usp_value *kept = usp_mul(gates[1], h),
              *rest = usp_sub(usp_scalar(graph, USP_FLOAT32, 1), gates[1]);
    usp_value *next = usp_add(kept, usp_mul(rest, n));
    return usp_reduce_sum(usp_square(usp_relu(usp_neg(next))), USP_ALL_AXES);
}

static double nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(void)
{
    usp_graph *graph = NULL;
    usp_session *session = NULL;
    usp_error err;
    usp_status st = usp_graph_new(&graph, &err);
    usp_value *x = usp_placeholder(graph, "x", USP_FLOAT32, USP_SHAPE(1, WIDTH));
    const usp_tensor input = { USP_FLOAT32, 2, { 1, WIDTH }, (float[WIDTH]){ 1, 2, 3, 4 }, NULL };
    const usp_run run = { &(usp_feed){ x, &input }, 1, .fetches = USP_LIST(cell(graph, x)) };
    usp_tensor result = { 0 };
    if (st == USP_OK)
        st = usp_session_new(graph, &session, &err);
    double start = 0;
    for (int i = 0; st == USP_OK && i <= RUNS; i++) {
        st = usp_session_run(session, &run, USP_FOREVER, &result, &err);
        start = i ? start : nanoseconds();
    }
    if (st == USP_OK)
        printf("%.1f\n", (nanoseconds() - start) / RUNS / OPS);
    else
        fprintf(stderr, "small_graph: %s\n", err.message);
    usp_tensor_free(&result);
    usp_session_free(session);
    usp_graph_free(graph);
    return st != USP_OK;
}
