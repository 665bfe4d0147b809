/* The textbook's log densities, the same for a number and for a vector of them. Each adds up the
 * sizes of its terms too, and gives up on an element where they have cancelled too far. They make
 * several passes over a strip, each short enough for the processor to overlap its turns.
 *
 * The including file has defined `vec`, which is LANES doubles; `truth`, what comparing two gives;
 * TARGET and INLINE, the functions' attributes; ESTIMATES, the name of the table; and the functions
 * used below. logs() and log1ps() may work in place, and give NaN unless the number whose logarithm
 * they take is from DBL_MIN to 1e300. start_log() and finish_log() are their two passes. */
#include "ops/probability/densities.h"

typedef double strip[USP_STRIP_POINTS] __attribute__((aligned(32)));

/* The count is never 0, and this form lets the compiler see that a strip gets written. */
#define FOR_LANES(count) for (size_t j = 0; j == 0 || j < (count); j += LANES)
#define GET(array) load((array) + j)
#define SET(array, value) store((array) + j, value)

/* ---- Special functions ---- */

#define SHIFT 8 /* takes an argument to where the asymptotic series have converged */

/* Gamma(x + SHIFT) / Gamma(x) */
INLINE vec rising(vec x)
{
    const vec ends = x * (x + 7);
    return ends * (ends + 6) * ((ends + 10) * (ends + 12));
}

/* r (c[0] + c[1] r^2 + ... + c[6] r^12) */
INLINE vec odd_series(vec r, const double c[7])
{
    const vec r2 = r * r, r4 = r2 * r2;
    vec sum = mul_add(r4, splat(c[6]), mul_add(r2, splat(c[5]), splat(c[4])));
    sum = mul_add(r4, sum, mul_add(r2, splat(c[3]), splat(c[2])));
    return r * mul_add(r4, sum, mul_add(r2, splat(c[1]), splat(c[0])));
}

/* The terms of a log-gamma are about as large as the result and this together. */
#define LOG_GAMMA_TERMS 64

TARGET static void log_gammas(size_t count, const double *x, double *out)
{
    static const double stirling[] = { 1.0 / 12,   -1.0 / 360,      1.0 / 1260, -1.0 / 1680,
                                       1.0 / 1188, -691.0 / 360360, 1.0 / 156 };
    strip shifted, steps;
    FOR_LANES (count) {
        SET(shifted, nan_unless(GET(x) > 0, GET(x) + SHIFT));
        SET(steps, rising(GET(x)));
    }
    logs(count, shifted, out);
    logs(count, steps, steps);
    FOR_LANES (count) {
        const vec y = GET(shifted);
        SET(out, mul_add(y - 0.5, GET(out), USP_LOG_ROOT_TWO_PI - y) - GET(steps) +
                     odd_series(1 / y, stirling));
    }
}

/* log(factor Gamma(df / 2 + 1/2) / Gamma(df / 2) / sqrt(pi)), whose terms are no larger than it and
 * 1 together. */
TARGET static void log_half_steps(size_t count, const double *df, const double *factor, double *out)
{
    static const double series[] = { -1.0 / 8,      1.0 / 192,      -1.0 / 640,      17.0 / 14336,
                                     -31.0 / 18432, 691.0 / 180224, -5461.0 / 425984 };
    FOR_LANES (count) {
        const vec x = 0.5 * GET(df);
        SET(out, rising(x) / rising(x + 0.5) * (sqrt_of((x + SHIFT) * M_1_PI) * GET(factor)));
    }
    logs(count, out, out);
    FOR_LANES (count)
        SET(out, GET(out) + odd_series(1 / (0.5 * GET(df) + SHIFT), series));
}

/* ---- Densities ---- */

/* What depends on the parameters alone is worked out first, and only once if they are repeated. */
typedef struct extent {
    size_t count, mask; /* element j's is at j & mask */
} extent;

INLINE extent extent_of(const usp_points *p, bool same)
{
    return same ? (extent){ 1, 0 } : (extent){ p->count, SIZE_MAX };
}

#define FIXED(array) load((array) + (j & fixed.mask))
#define IN(k) GET(p.in[k])

/* False where a few roundings of `size` would show. */
INLINE truth is_sound(vec result, vec size, bool single)
{
    return abs_of(result) > size * (single ? 0x1p-26 : 0x1p-17);
}

/* These store the elements from j on. */
INLINE truth put(const usp_points *p, size_t j, vec result, vec size)
{
    const truth sound = is_sound(result, size, p->single);
    SET(p->out[0], nan_unless(sound, result));
    return sound;
}

INLINE truth put_single(float *out, size_t j, vec result, vec size)
{
    store_single(out + j, result);
    return is_sound(result, size, true);
}

INLINE void normal_constants(size_t count, const double *sigma, double *scale, double *peak)
{
    logs(count, sigma, peak);
    FOR_LANES (count) {
        SET(scale, M_SQRT1_2 / GET(sigma));
        SET(peak, -USP_LOG_ROOT_TWO_PI - GET(peak));
    }
}

TARGET static bool normal(const usp_points *points)
{
    const usp_points p = *points;
    const extent fixed = extent_of(&p, p.same[1]);
    strip scale, peak;
    normal_constants(fixed.count, p.in[1], scale, peak);
    truth sound = ALL_TRUE;
    FOR_LANES (p.count) {
        const vec w = (IN(2) - IN(0)) * FIXED(scale), fall = w * w;
        sound &= put(&p, j, FIXED(peak) - fall, fall + 1);
    }
    return all_of(sound);
}

TARGET static bool normal_shortcut(const double *params, const float *x, float *out, size_t count)
{
    double sigma[LANES], scales[LANES], peaks[LANES];
    store(sigma, splat(params[1]));
    normal_constants(1, sigma, scales, peaks);
    const vec mu = splat(params[0]), scale = load(scales), peak = load(peaks);
    truth sound = ALL_TRUE;
    FOR_LANES (count) {
        const vec w = (load_single(x + j) - mu) * scale, fall = w * w;
        sound &= put_single(out, j, peak - fall, fall + 1);
    }
    return all_of(sound);
}

INLINE void student_t_constants(size_t count, const double *df, const double *sigma, double *scale,
                                double *peak)
{
    FOR_LANES (count) {
        /* Within these limits no product leaves the normal numbers. */
        const vec width = GET(sigma) * sqrt_of(GET(df));
        SET(scale, nan_unless((GET(df) > 1e-30) & (width > 1e-250) & (width < 1e250), 1 / width));
    }
    log_half_steps(count, df, scale, peak);
}

TARGET static bool student_t(const usp_points *points)
{
    const usp_points p = *points;
    const extent fixed = extent_of(&p, p.same[0] && p.same[2]);
    strip scale, peak, decay;
    student_t_constants(fixed.count, p.in[0], p.in[2], scale, peak);
    FOR_LANES (p.count) {
        const vec w = (IN(3) - IN(1)) * FIXED(scale);
        SET(decay, w * w);
    }
    log1ps(p.count, decay, decay);
    truth sound = ALL_TRUE;
    FOR_LANES (p.count) {
        const vec power = 0.5 * (IN(0) + 1);
        sound &= put(&p, j, mul_add(-power, GET(decay), FIXED(peak)), power * GET(decay) + 8);
    }
    return all_of(sound);
}

/* The parameters, and a strip whose logarithms have been started. */
typedef struct student_t_work {
    vec mu, scale, power, peak, least;
    double *n, *s;
} student_t_work;

INLINE void start_student_t(const student_t_work *t, const float *x, size_t j)
{
    const vec w = (load_single(x + j) - t->mu) * t->scale;
    const log_parts parts = start_log(w * w, true); /* below 1e200, for any floats */
    SET(t->n, parts.n);
    SET(t->s, parts.s);
}

INLINE truth finish_student_t(const student_t_work *t, float *out, size_t j)
{
    const vec result = mul_add(-t->power, finish_log(GET(t->n), GET(t->s)), t->peak);
    store_single(out + j, result);
    return abs_of(result) > t->least;
}

TARGET static bool student_t_shortcut(const double *params, const float *x, float *out,
                                      size_t count)
{
    double df[LANES], sigma[LANES], scales[LANES], peaks[LANES];
    store(df, splat(params[0]));
    store(sigma, splat(params[2]));
    student_t_constants(1, df, sigma, scales, peaks);
    strip n, s;

    /* The fall is at most |peak| + |result|, so `least` is stricter than is_sound(). */
    const student_t_work t = { .mu = splat(params[1]),
                               .scale = load(scales),
                               .power = 0.5 * (load(df) + 1),
                               .peak = load(peaks),
                               .least = (abs_of(load(peaks)) + 8) * 0x1.1p-26,
                               .n = n,
                               .s = s };
    const size_t step = USP_STRIP_POINTS;
    truth sound = ALL_TRUE;

    /* One strip is finished as the next is started, so that the products overlap the divisions. */
    FOR_LANES (step)
        start_student_t(&t, x, j);
    for (size_t next = step; next < count; next += step)
        FOR_LANES (step) {
            sound &= finish_student_t(&t, out + next - step, j);
            start_student_t(&t, x + next, j);
        }
    FOR_LANES (step)
        sound &= finish_student_t(&t, out + count - step, j);
    return all_of(sound);
}

TARGET static bool gamma_density(const usp_points *points)
{
    const usp_points p = *points;
    const extent fixed = extent_of(&p, p.same[0] && p.same[1]);
    strip log_gamma, log_beta, log_x;
    log_gammas(fixed.count, p.in[0], log_gamma);
    logs(fixed.count, p.in[1], log_beta);
    logs(p.count, p.in[2], log_x);
    truth sound = ALL_TRUE;
    FOR_LANES (p.count) {
        const vec of_beta = IN(0) * FIXED(log_beta), of_x = (IN(0) - 1) * GET(log_x);
        const vec scale = FIXED(log_gamma), fall = IN(1) * IN(2);
        sound &= put(&p, j, (of_beta + of_x) - (scale + fall),
                     (abs_of(of_beta) + abs_of(of_x)) + (abs_of(scale) + fall + LOG_GAMMA_TERMS));
    }
    return all_of(sound);
}

TARGET static bool beta_density(const usp_points *points)
{
    const usp_points p = *points;
    const extent fixed = extent_of(&p, p.same[0] && p.same[1]);
    strip of_a, of_b, scale, size, log_x, log_rest;
    log_gammas(fixed.count, p.in[0], of_a);
    log_gammas(fixed.count, p.in[1], of_b);
    FOR_LANES (fixed.count)
        SET(scale, IN(0) + IN(1));
    log_gammas(fixed.count, scale, scale);
    FOR_LANES (fixed.count) {
        SET(size, abs_of(GET(scale)) + abs_of(GET(of_a)) + abs_of(GET(of_b)) + 3 * LOG_GAMMA_TERMS);
        SET(scale, GET(scale) - GET(of_a) - GET(of_b));
    }
    logs(p.count, p.in[2], log_x);
    FOR_LANES (p.count)
        SET(log_rest, -IN(2));
    log1ps(p.count, log_rest, log_rest);
    truth sound = ALL_TRUE;
    FOR_LANES (p.count) {
        const vec left = (IN(0) - 1) * GET(log_x), right = (IN(1) - 1) * GET(log_rest);
        sound &=
            put(&p, j, FIXED(scale) + left + right, FIXED(size) + abs_of(left) + abs_of(right));
    }
    return all_of(sound);
}

const usp_density_estimates ESTIMATES = { normal,       student_t,       gamma_density,
                                          beta_density, normal_shortcut, student_t_shortcut };
