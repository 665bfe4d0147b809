/* The textbook's log densities, the same for a number and for a vector of them. Each adds up the
 * sizes of its terms too, and gives up on an element where they have cancelled too far.
 *
 * The including file has defined `vec`, which is LANES doubles; `truth`, what comparing two gives;
 * TARGET and INLINE, the functions' attributes; ESTIMATES, the name of the table; and the functions
 * used below. log_of() and log1p_of() are NaN unless the number whose logarithm they take is from
 * DBL_MIN to 1e300. */
#include "ops/probability/densities.h"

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
    const vec square = r * r;
    vec sum = splat(c[6]);
#pragma GCC unroll 6
    for (int i = 5; i >= 0; i--)
        sum = mul_add(sum, square, splat(c[i]));
    return sum * r;
}

/* The terms of this are about as large as the result and LOG_GAMMA_TERMS together. */
#define LOG_GAMMA_TERMS 64

INLINE vec log_gamma_of(vec x)
{
    static const double stirling[] = { 1.0 / 12,   -1.0 / 360,      1.0 / 1260, -1.0 / 1680,
                                       1.0 / 1188, -691.0 / 360360, 1.0 / 156 };
    const vec y = nan_unless(x > 0, x) + SHIFT;
    return mul_add(y - 0.5, log_of(y), USP_LOG_ROOT_TWO_PI - y) + odd_series(1 / y, stirling) -
           log_of(rising(x));
}

/* log(factor Gamma(x + 1/2) / Gamma(x)), whose terms are no larger than it and 1. */
INLINE vec log_half_step(vec x, vec factor)
{
    static const double series[] = { -1.0 / 8,      1.0 / 192,      -1.0 / 640,      17.0 / 14336,
                                     -31.0 / 18432, 691.0 / 180224, -5461.0 / 425984 };
    const vec y = x + SHIFT;
    return log_of(rising(x) / rising(x + 0.5) * sqrt_of(y) * factor) + odd_series(1 / y, series);
}

/* ---- Strips ---- */

/* What depends on the parameters alone is worked out first, and only once if they are repeated. */
typedef struct fixed_part {
    size_t count, mask; /* element j's is at j & mask */
    double value[USP_STRIP_POINTS], size[USP_STRIP_POINTS];
} fixed_part;

INLINE void start_fixed(fixed_part *fixed, const usp_points *p, bool same)
{
    fixed->count = same ? 1 : p->count;
    fixed->mask = same ? 0 : SIZE_MAX;
}

#define SET(array, value) store((array) + j, value)
#define FIXED(array) load((array) + (j & fixed.mask))
#define IN(k) load(p.in[k] + j)

/* Stores the elements from j on, or NaN where a few roundings of `size` would show. */
INLINE truth put(const usp_points *p, size_t j, vec result, vec size)
{
    const truth sound = abs_of(result) > size * (p->single ? 0x1p-26 : 0x1p-17);
    store(p->out[0] + j, nan_unless(sound, result));
    return sound;
}

TARGET static bool normal(const usp_points *points)
{
    const usp_points p = *points;
    fixed_part fixed;
    start_fixed(&fixed, &p, p.same[1]);
    for (size_t j = 0; j < fixed.count; j += LANES)
        SET(fixed.value, -USP_LOG_ROOT_TWO_PI - log_of(IN(1)));
    truth sound = ALL_TRUE;
    for (size_t j = 0; j < p.count; j += LANES) {
        const vec z = (IN(2) - IN(0)) / IN(1), fall = 0.5 * z * z;
        sound &= put(&p, j, FIXED(fixed.value) - fall, fall + 1);
    }
    return all_of(sound);
}

TARGET static bool student_t(const usp_points *points)
{
    const usp_points p = *points;
    fixed_part fixed;
    double scales[USP_STRIP_POINTS];
    start_fixed(&fixed, &p, p.same[0] && p.same[2]);
    for (size_t j = 0; j < fixed.count; j += LANES) {
        /* Within these limits no product leaves the normal numbers. */
        const vec df = IN(0), width = IN(2) * sqrt_of(df);
        const vec scale = nan_unless((df > 1e-30) & (width > 1e-250) & (width < 1e250), 1 / width);
        SET(scales, scale);
        SET(fixed.value, log_half_step(0.5 * df, scale * (0.5 * M_2_SQRTPI)));
    }
    truth sound = ALL_TRUE;
    for (size_t j = 0; j < p.count; j += LANES) {
        const vec w = (IN(3) - IN(1)) * FIXED(scales);
        const vec fall = mul_add(IN(0), splat(0.5), splat(0.5)) * log1p_of(w * w);
        sound &= put(&p, j, FIXED(fixed.value) - fall, fall + 8);
    }
    return all_of(sound);
}

TARGET static bool gamma_density(const usp_points *points)
{
    const usp_points p = *points;
    fixed_part fixed;
    start_fixed(&fixed, &p, p.same[0] && p.same[1]);
    for (size_t j = 0; j < fixed.count; j += LANES)
        SET(fixed.value, log_gamma_of(IN(0)));
    for (size_t j = 0; j < fixed.count; j += LANES) {
        const vec power = IN(0) * log_of(IN(1)), log_gamma = FIXED(fixed.value);
        SET(fixed.value, power - log_gamma);
        SET(fixed.size, abs_of(power) + abs_of(log_gamma) + LOG_GAMMA_TERMS);
    }
    truth sound = ALL_TRUE;
    for (size_t j = 0; j < p.count; j += LANES) {
        const vec x = IN(2), power = (IN(0) - 1) * log_of(x), fall = IN(1) * x;
        sound &=
            put(&p, j, FIXED(fixed.value) + power - fall, FIXED(fixed.size) + abs_of(power) + fall);
    }
    return all_of(sound);
}

TARGET static bool beta_density(const usp_points *points)
{
    const usp_points p = *points;
    fixed_part fixed;
    start_fixed(&fixed, &p, p.same[0] && p.same[1]);
    for (size_t j = 0; j < fixed.count; j += LANES) {
        const vec log_gamma = log_gamma_of(IN(0) + IN(1));
        SET(fixed.value, log_gamma);
        SET(fixed.size, abs_of(log_gamma) + 3 * LOG_GAMMA_TERMS);
    }
    for (int k = 0; k < 2; k++)
        for (size_t j = 0; j < fixed.count; j += LANES) {
            const vec log_gamma = log_gamma_of(IN(k));
            SET(fixed.value, FIXED(fixed.value) - log_gamma);
            SET(fixed.size, FIXED(fixed.size) + abs_of(log_gamma));
        }
    truth sound = ALL_TRUE;
    for (size_t j = 0; j < p.count; j += LANES) {
        const vec x = IN(2), left = (IN(0) - 1) * log_of(x), right = (IN(1) - 1) * log1p_of(-x);
        sound &= put(&p, j, FIXED(fixed.value) + left + right,
                     FIXED(fixed.size) + abs_of(left) + abs_of(right));
    }
    return all_of(sound);
}

const usp_density_estimates ESTIMATES = { normal, student_t, gamma_density, beta_density };
