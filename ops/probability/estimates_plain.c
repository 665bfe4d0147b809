/* The portable estimates, a number at a time. */
#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>

typedef double vec;
typedef bool truth;
#define LANES 1
#define TARGET
#define INLINE static inline
#define ESTIMATES usp_estimates_plain
#define ALL_TRUE true

#define splat(x) (x)
#define mul_add(a, b, c) ((a) * (b) + (c))
#define abs_of fabs
#define sqrt_of sqrt
#define all_of(holds) (holds)
#define load(from) (*(from))
#define store(to, x) (*(to) = (x))
#define load_single(from) ((double)*(from))
#define store_single(to, x) (*(to) = (float)(x))

static vec nan_unless(truth holds, vec x)
{
    return holds ? x : NAN;
}

static void logs(size_t count, const double *x, double *out)
{
    for (size_t i = 0; i < count; i++)
        out[i] = x[i] >= DBL_MIN && x[i] <= 1e300 ? log(x[i]) : NAN;
}

static void log1ps(size_t count, const double *x, double *out)
{
    for (size_t i = 0; i < count; i++)
        out[i] = x[i] > -1 && x[i] <= 1e300 ? log1p(x[i]) : NAN;
}

typedef struct log_parts {
    vec n, s;
} log_parts;

static log_parts start_log(vec x, bool plus_one)
{
    return (log_parts){ 0, !isfinite(x) ? NAN : plus_one ? log1p(x) : log(x) };
}

static vec finish_log(vec n, vec s)
{
    (void)n;
    return s;
}

#include "ops/probability/estimates.h"
