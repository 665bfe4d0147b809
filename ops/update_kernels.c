/* An optimizer's step in one pass over its tensors. No kernel fuses a multiply with an add, so the
 * plain and the vectorised ones round alike. */
#include <float.h>
#include <math.h>

#include "ops/update.h"
#include "src/core/cpu.h"

#if USP_HAVE_AVX2
#include <immintrin.h>
#endif

#define LANES 16 /* partial sums of squares */

/* The moments of a row that gets no gradient would sink to subnormal numbers, which are many times
 * slower, and rounding would keep them there. So they become 0. */
#define PLAIN(type, suffix, least)                                                               \
    static void sgd_##type(size_t count, void *w, const void *g, const usp_step_sizes *sizes)    \
    {                                                                                            \
        const type scale = (type)sizes->scale, rate = (type)sizes->rate;                         \
        for (size_t i = 0; i < count; i++)                                                       \
            ((type *)w)[i] -= rate * (scale * ((const type *)g)[i]);                             \
    }                                                                                            \
    static void adam_##type(size_t count, void *w, void *m, void *v, const void *g,              \
                            const usp_step_sizes *sizes)                                         \
    {                                                                                            \
        const type scale = (type)sizes->scale, rate = (type)sizes->rate;                         \
        const type new1 = (type)(1 - sizes->adam.beta1), new2 = (type)(1 - sizes->adam.beta2);   \
        const type beta2 = (type)sizes->adam.beta2, epsilon = (type)sizes->adam.epsilon;         \
        const type unbias = (type)(1 / sizes->root);                                             \
        for (size_t i = 0; i < count; i++) {                                                     \
            type d = g ? scale * ((const type *)g)[i] : 0;                                       \
            type mean = ((type *)m)[i] + new1 * (d - ((type *)m)[i]);                            \
            type square = beta2 * ((type *)v)[i] + new2 * d * d;                                 \
            ((type *)m)[i] = mean = fabs##suffix(mean) < (least) ? 0 : mean;                     \
            ((type *)v)[i] = square = square < (least) ? 0 : square;                             \
            ((type *)w)[i] -= rate * mean / (sqrt##suffix(square) * unbias + epsilon);           \
        }                                                                                        \
    }                                                                                            \
    static double finish_squares_##type(double *lanes, const type *x, size_t done, size_t count) \
    {                                                                                            \
        double total = 0;                                                                        \
        for (size_t i = done; i < count; i++)                                                    \
            lanes[i % LANES] += (double)x[i] * x[i];                                             \
        for (size_t i = 0; i < LANES; i++)                                                       \
            total += lanes[i];                                                                   \
        return total;                                                                            \
    }                                                                                            \
    static double sum_squares_##type(size_t count, const void *x)                                \
    {                                                                                            \
        return finish_squares_##type((double[LANES]){ 0 }, x, 0, count);                         \
    }

PLAIN(float, f, FLT_MIN)
PLAIN(double, , DBL_MIN)

static double inverse_rate(double accumulator, const usp_step_sizes *sizes)
{
    double power = sizes->ftrl.power;
    return (power == -0.5 ? sqrt(accumulator) : pow(accumulator, -power)) / sizes->rate;
}

/* In float64, since the two inverse rates are nearly equal. It has no vectorised twin: its rows are
 * a few elements wide. */
#define FTRL(type)                                                                                 \
    static void ftrl_##type(size_t count, void *w, void *n, void *z, const void *g,                \
                            const usp_step_sizes *sizes)                                           \
    {                                                                                              \
        const double l1 = sizes->ftrl.l1, l2 = sizes->ftrl.l2;                                     \
        for (size_t i = 0; i < count; i++) {                                                       \
            double d = sizes->scale * ((const type *)g)[i], sum = ((type *)n)[i] + d * d;          \
            double before = inverse_rate(((type *)n)[i], sizes), after = inverse_rate(sum, sizes); \
            double linear = ((type *)z)[i] + d - (after - before) * ((type *)w)[i];                \
            double weight = (copysign(l1, linear) - linear) / (after + 2 * l2);                    \
            ((type *)n)[i] = (type)sum;                                                            \
            ((type *)z)[i] = (type)linear;                                                         \
            ((type *)w)[i] = fabs(linear) <= l1 ? 0 : (type)weight;                                \
        }                                                                                          \
    }

FTRL(float)
FTRL(double)

#if USP_HAVE_AVX2
USP_AVX2 static inline __m256 all(double x)
{
    return _mm256_set1_ps((float)x);
}

USP_AVX2 static inline __m256 flushed(__m256 x, __m256 size)
{
    return _mm256_andnot_ps(_mm256_cmp_ps(size, all(FLT_MIN), _CMP_LT_OQ), x);
}

USP_AVX2 static void sgd_avx2(size_t count, void *weights, const void *gradient,
                              const usp_step_sizes *sizes)
{
    const __m256 scale = all(sizes->scale), rate = all(sizes->rate);
    const float *g = gradient;
    float *w = weights;
    size_t i = 0;
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps(w + i, _mm256_loadu_ps(w + i) - rate * (scale * _mm256_loadu_ps(g + i)));
    sgd_float(count - i, w + i, g + i, sizes);
}

USP_AVX2 static void adam_avx2(size_t count, void *weights, void *means, void *squares,
                               const void *gradient, const usp_step_sizes *sizes)
{
    const __m256 scale = all(sizes->scale), rate = all(sizes->rate);
    const __m256 new1 = all(1 - sizes->adam.beta1), new2 = all(1 - sizes->adam.beta2);
    const __m256 beta2 = all(sizes->adam.beta2), epsilon = all(sizes->adam.epsilon);
    const __m256 unbias = all(1 / sizes->root);
    const float *g = gradient;
    float *w = weights, *m = means, *v = squares;
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256 d = all(0), mean = _mm256_loadu_ps(m + i);
        if (g)
            d = scale * _mm256_loadu_ps(g + i);
        __m256 square = beta2 * _mm256_loadu_ps(v + i) + new2 * d * d;
        mean += new1 * (d - mean);
        mean = flushed(mean, _mm256_andnot_ps(all(-0.0), mean));
        square = flushed(square, square);
        _mm256_storeu_ps(m + i, mean);
        _mm256_storeu_ps(v + i, square);
        __m256 step = rate * mean / (_mm256_sqrt_ps(square) * unbias + epsilon);
        _mm256_storeu_ps(w + i, _mm256_loadu_ps(w + i) - step);
    }
    adam_float(count - i, w + i, m + i, v + i, g ? g + i : NULL, sizes);
}

USP_AVX2 static double sum_squares_avx2(size_t count, const void *data)
{
    const float *x = data;
    __m256d sums[LANES / 4] = { 0 };
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
#pragma GCC unroll 4
        for (size_t j = 0; j < LANES / 4; j++) {
            __m256d wide = _mm256_cvtps_pd(_mm_loadu_ps(x + i + 4 * j));
            sums[j] += wide * wide;
        }
    }
    double lanes[LANES];
    for (size_t j = 0; j < LANES / 4; j++)
        _mm256_storeu_pd(lanes + 4 * j, sums[j]);
    return finish_squares_float(lanes, x, i, count);
}
#endif

const usp_update_kernels *usp_update_kernels_for(usp_dtype dtype, bool avx2)
{
    static const usp_update_kernels single = { sgd_float, adam_float, ftrl_float,
                                               sum_squares_float };
    static const usp_update_kernels wide = { sgd_double, adam_double, ftrl_double,
                                             sum_squares_double };
#if USP_HAVE_AVX2
    static const usp_update_kernels vectorised = { sgd_avx2, adam_avx2, ftrl_float,
                                                   sum_squares_avx2 };
    if (avx2 && dtype == USP_FLOAT32)
        return &vectorised;
#else
    (void)avx2;
#endif
    return dtype == USP_FLOAT32 ? &single : &wide;
}
