/* Prints the milliseconds that log_prob and sample take on a million elements, on two threads, for
 * all families or for those named. loops/distributions_torch.py does the same with PyTorch. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unspool/distributions.h>

enum { ELEMENTS = 1000000, THREADS = 2, WARM_UP_MS = 100, RUNS = 7 };

/* Numbers are spread evenly over this. A scalar is the middle. */
typedef struct range {
    const char *name;
    double low, high;
} range;

typedef struct family_case {
    usp_family family;
    range inputs[1 + USP_MAX_PARAMS]; /* x, and then the parameters */
} family_case;

static const family_case cases[] = {
    { USP_NORMAL, { { "x", -4, 4 }, { "mu", -1, 2 }, { "sigma", 0.5, 2 } } },
    { USP_STUDENT_T, { { "x", -4, 4 }, { "df", 1, 10 }, { "mu", -1, 2 }, { "sigma", 0.5, 2 } } },
    { USP_GAMMA, { { "x", 0.01, 8 }, { "alpha", 0.2, 5 }, { "beta", 0.5, 2 } } },
    { USP_BETA, { { "x", 0.01, 0.99 }, { "a", 0.2, 5 }, { "b", 0.2, 7 } } },
};

static usp_status fill(range of, usp_dtype dtype, int rank, usp_tensor *out, usp_error *err)
{
    static unsigned short seed[3] = { 1, 2, 3 };
    usp_status st = usp_tensor_new(dtype, rank, (int64_t[]){ ELEMENTS }, out, err);
    for (size_t i = 0; st == USP_OK && i < (rank ? ELEMENTS : 1); i++) {
        double share = rank ? erand48(seed) : 0.5;
        double x = of.low + share * (of.high - of.low);
        if (dtype == USP_FLOAT32)
            ((float *)out->data)[i] = (float)x;
        else
            ((double *)out->data)[i] = x;
    }
    return st;
}

static double milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static usp_status median_time(usp_session *session, const usp_run *run, double *median,
                              usp_error *err)
{
    double times[RUNS] = { 0 };
    usp_tensor result = { 0 };
    usp_status st = USP_OK;
    /* The kernel takes a while to move a new thread to a core of its own. */
    for (double end = milliseconds() + WARM_UP_MS; st == USP_OK && milliseconds() < end;)
        st = usp_session_run(session, run, USP_FOREVER, &result, err);
    for (int i = 0; st == USP_OK && i < RUNS; i++) {
        double start = milliseconds();
        st = usp_session_run(session, run, USP_FOREVER, &result, err);
        times[i] = milliseconds() - start;
    }
    usp_tensor_free(&result);
    qsort(times, RUNS, sizeof *times, ascending);
    *median = times[RUNS / 2];
    return st;
}

/* All inputs are fed, so that the session can fold nothing. `rank` is the parameters'. */
static usp_status measure(const family_case *c, usp_dtype dtype, int rank, usp_error *err)
{
    usp_graph *graph = NULL;
    usp_session *session = NULL;
    usp_tensor tensors[1 + USP_MAX_PARAMS] = { 0 };
    usp_feed feeds[1 + USP_MAX_PARAMS] = { 0 };
    usp_param inputs[1 + USP_MAX_PARAMS] = { 0 };
    size_t count = 0;
    usp_status st = usp_graph_new(&graph, err);
    for (; st == USP_OK && count <= USP_MAX_PARAMS && c->inputs[count].name; count++) {
        const usp_shape shape = { count ? rank : 1, { ELEMENTS } };
        usp_value *input = usp_placeholder(graph, NULL, dtype, shape);
        inputs[count] = (usp_param){ c->inputs[count].name, input };
        feeds[count] = (usp_feed){ input, &tensors[count] };
        st = fill(c->inputs[count], dtype, shape.rank, &tensors[count], err);
    }
    if (st == USP_OK)
        st = usp_session_new(graph, &session, err);
    if (st == USP_OK)
        st = usp_session_set_threads(session, THREADS, err);
    for (int sample = 0; st == USP_OK && sample < 2; sample++) {
        const usp_distribution *d =
            usp_distribution_of(graph, c->family, (usp_params){ inputs + 1, count - 1 }, 0);
        usp_value *sizes = usp_sizes(graph, (usp_shape){ 1 - rank, { ELEMENTS } });
        usp_value *y = sample ? usp_sample_n(d, sizes, 1, NULL) : usp_log_prob(d, inputs[0].value);
        double median;
        st = median_time(session, &(usp_run){ feeds, count, .fetches = USP_LIST(y) }, &median, err);
        if (st == USP_OK)
            printf("%s %s %s %s %.4f\n", usp_family_name(c->family), sample ? "sample" : "log_prob",
                   usp_dtype_name(dtype), rank ? "tensor" : "scalar", median);
    }
    for (size_t i = 0; i < count; i++)
        usp_tensor_free(&tensors[i]);
    usp_session_free(session);
    usp_graph_free(graph);
    return st;
}

int main(int argc, char **argv)
{
    for (const family_case *c = cases; c < cases + sizeof cases / sizeof *cases; c++) {
        bool wanted = argc == 1;
        for (int i = 1; i < argc; i++)
            wanted |= strcmp(argv[i], usp_family_name(c->family)) == 0;
        for (int i = 0; wanted && i < 4; i++) {
            usp_error err;
            if (measure(c, i / 2 ? USP_FLOAT64 : USP_FLOAT32, 1 - i % 2, &err) != USP_OK) {
                fprintf(stderr, "distributions: %s\n", err.message);
                return 1;
            }
        }
    }
    return 0;
}
