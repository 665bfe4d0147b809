#include "ops/probability/draw_kernels.h"

#include <float.h>

#include "ops/probability/special.h"
#include "ops/probability/variates.h"
#include "src/core/cpu.h"

#if USP_HAVE_AVX2
#include <immintrin.h>
#endif

/* A scale of 0, as a softplus may round to, gives the location. */
static bool is_placed(double mu, double sigma)
{
    return fabs(mu) <= DBL_MAX && sigma >= 0 && sigma <= DBL_MAX;
}

static double within(double x, double least, double most)
{
    x = x > least ? x : least;
    return x < most ? x : most;
}

/* What a draw is held to, so that it is still inside the support when rounded to its dtype. */
typedef struct limits {
    double least, most, below_one;
} limits;

static limits limits_of(const usp_points *p)
{
    return p->single ? (limits){ FLT_MIN, FLT_MAX, 1 - FLT_EPSILON / 2 }
                     : (limits){ DBL_MIN, DBL_MAX, 1 - DBL_EPSILON / 2 };
}

__attribute__((noinline)) static double any_normal(const usp_points *p, size_t i)
{
    usp_dice dice = usp_dice_for(p->key, p->first + i);
    const double mu = p->in[0][i], sigma = p->in[1][i], most = limits_of(p).most;
    return is_placed(mu, sigma) ? within(mu + sigma * usp_normal_variate(&dice), -most, most) : NAN;
}

/* A result in range shows that both parameters are finite. */
static void plain_normals(const usp_points *points, size_t from)
{
    const usp_points p = *points;
    const double most = limits_of(&p).most;
    for (size_t i = from; i < p.count; i++) {
        double z;
        bool easy = usp_ziggurat_point(usp_dice_for(p.key, p.first + i).first, &z);
        double sigma = p.in[1][i], x = p.in[0][i] + sigma * z;
        p.out[0][i] = easy && sigma >= 0 && fabs(x) <= most ? x : any_normal(points, i);
    }
}

#if USP_HAVE_AVX2
/* A layer's width and the next one's, for two words. */
USP_AVX2 static inline __m256d widths_for(uint64_t low, uint64_t high)
{
    return _mm256_loadu2_m128d(&usp_ziggurat_widths[high % USP_ZIGGURAT_LAYERS],
                               &usp_ziggurat_widths[low % USP_ZIGGURAT_LAYERS]);
}

/* The same bits, four at a time, with the hard ones left until last. Returns how many it made. */
USP_AVX2 static size_t wide_normals(const usp_points *points)
{
    const usp_points p = *points;
    const size_t count = p.count / 4 * 4;
    const __m256d most = _mm256_set1_pd(limits_of(&p).most), sign = _mm256_set1_pd(-0.0);
    uint64_t words[USP_STRIP_POINTS], hard[USP_STRIP_POINTS / 64] = { 0 };
    for (size_t i = 0; i < count; i += 4)
        for (size_t lane = 0; lane < 4; lane++)
            words[i + lane] = usp_dice_for(p.key, p.first + i + lane).first;
    for (size_t i = 0; i < count; i += 4) {
        __m256d even = widths_for(words[i], words[i + 2]);
        __m256d odd = widths_for(words[i + 1], words[i + 3]);
        /* The top 52 bits, signed, become a number from 2 to 4. */
        __m256i top = _mm256_srli_epi64(_mm256_loadu_si256((const __m256i *)&words[i]), 12);
        __m256d share = (_mm256_xor_pd((__m256d)top, _mm256_set1_pd(3)) - 3) + 0x1p-52;
        __m256d z = share * _mm256_unpacklo_pd(even, odd), sigma = _mm256_loadu_pd(&p.in[1][i]);
        __m256d x = _mm256_loadu_pd(&p.in[0][i]) + sigma * z;
        __m256i easy = (_mm256_andnot_pd(sign, z) < _mm256_unpackhi_pd(even, odd)) & (sigma >= 0) &
                       (_mm256_andnot_pd(sign, x) <= most);
        _mm256_storeu_pd(&p.out[0][i], x);
        hard[i / 64] |= (uint64_t)(_mm256_movemask_pd((__m256d)easy) ^ 15) << i % 64;
    }
    for (size_t block = 0; block < USP_STRIP_POINTS / 64; block++)
        for (uint64_t left = hard[block]; left; left &= left - 1) {
            size_t i = 64 * block + (size_t)__builtin_ctzll(left);
            p.out[0][i] = any_normal(points, i);
        }
    return count;
}
#endif

void usp_normal_draws(const usp_points *points)
{
    size_t done = 0;
#if USP_HAVE_AVX2
    done = usp_cpu_avx2() ? wide_normals(points) : 0;
#endif
    plain_normals(points, done);
}

static double uniform_between(double a, double b, double u, bool single)
{
    if (!(a <= b && a >= -DBL_MAX && b <= DBL_MAX))
        return NAN;
    double x = b - a <= DBL_MAX ? a + u * (b - a) : (1 - u) * a + u * b;
    if (single)
        return (float)x < b ? x : nextafterf((float)b, (float)a);
    return x < b ? x : nextafter(b, a);
}

void usp_uniform_draws(const usp_points *points)
{
    const usp_points p = *points;
    for (size_t i = 0; i < p.count; i++) {
        usp_dice dice = usp_dice_for(p.key, p.first + i);
        p.out[0][i] = uniform_between(p.in[0][i], p.in[1][i], usp_unit_variate(&dice), p.single);
    }
}

void usp_student_t_draws(const usp_points *points)
{
    const usp_points p = *points;
    const double most = limits_of(&p).most;
    for (size_t i = 0; i < p.count; i++) {
        double df = p.in[0][i], mu = p.in[1][i], sigma = p.in[2][i], x = NAN;
        if (usp_is_positive(df) && is_placed(mu, sigma)) {
            usp_dice dice = usp_dice_for(p.key, p.first + i);
            double t = usp_student_t_variate(&dice, df);
            x = sigma > 0 ? within(mu + sigma * t, -most, most) : mu;
        }
        p.out[0][i] = x;
    }
}

static double gamma_at_rate(usp_gamma_parts g, double alpha, double beta)
{
    if (g.power == 0)
        return g.factor / beta;
    double exponent = g.power / alpha;
    if (exponent > -500)
        return g.factor * usp_fixed_exp(exponent) / beta;
    return g.factor *
           usp_fixed_exp(exponent - usp_fixed_log(beta)); /* the rate may bring it back */
}

void usp_gamma_draws(const usp_points *points)
{
    const usp_points p = *points;
    const limits limit = limits_of(&p);
    for (size_t i = 0; i < p.count; i++) {
        double alpha = p.in[0][i], beta = p.in[1][i], x = NAN;
        if (usp_is_positive(alpha) && usp_is_positive(beta)) {
            usp_dice dice = usp_dice_for(p.key, p.first + i);
            x = gamma_at_rate(usp_gamma_variate(&dice, alpha), alpha, beta);
            x = within(x, limit.least, limit.most);
        }
        p.out[0][i] = x;
    }
}

void usp_log_gamma_draws(const usp_points *points)
{
    const usp_points p = *points;
    const double most = limits_of(&p).most;
    for (size_t i = 0; i < p.count; i++) {
        double alpha = p.in[0][i], x = NAN;
        if (usp_is_positive(alpha)) {
            usp_dice dice = usp_dice_for(p.key, p.first + i);
            usp_gamma_parts g = usp_gamma_variate(&dice, alpha);
            x = within(usp_fixed_log(g.factor) + g.power / alpha, -most, most);
        }
        p.out[0][i] = x;
    }
}

void usp_beta_draws(const usp_points *points)
{
    const usp_points p = *points;
    const limits limit = limits_of(&p);
    for (size_t i = 0; i < p.count; i++) {
        double a = p.in[0][i], b = p.in[1][i], x = NAN;
        if (usp_is_positive(a) && usp_is_positive(b)) {
            usp_dice dice = usp_dice_for(p.key, p.first + i);
            x = within(usp_beta_variate(&dice, a, b), limit.least, limit.below_one);
        }
        p.out[0][i] = x;
    }
}
