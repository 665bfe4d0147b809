#include "ops/probability/variates.h"

#include <string.h>

/* Their sum is ln 2, and the first times any exponent is exact. */
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33

static double from_bits(uint64_t bits)
{
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* With x = 2^n m and m within a factor of root 2 from 1, log m = 2 atanh((m - 1) / (m + 1)). */
double usp_fixed_log(double x)
{
    const uint64_t root_half = UINT64_C(0x3fe6a09e667f3bcd);
    double n = 0;
    if (x < 0x1p-1022) {
        x *= 0x1p54;
        n = -54;
    }
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    int64_t exponent = (int64_t)(bits - root_half) >> 52;
    n += (double)exponent;
    double f = from_bits(bits - ((uint64_t)exponent << 52)) - 1, s = f / (2 + f);
    double z = s * s, z2 = z * z, z4 = z2 * z2;
    double low = (2.0 / 3 + z * (2.0 / 5)) + z2 * (2.0 / 7 + z * (2.0 / 9));
    double middle = (2.0 / 11 + z * (2.0 / 13)) + z2 * (2.0 / 15 + z * (2.0 / 17));
    double rest = z * (low + z4 * (middle + z4 * (2.0 / 19 + z * (2.0 / 21))));
    return n * LN2_HIGH + (f - (s * (f - rest) - n * LN2_LOW));
}

static double two_to(int64_t n)
{
    return from_bits((uint64_t)(n + 1023) << 52);
}

/* With x = n ln 2 + r and |r| at most ln 2 / 2, Taylor's series for exp r to the 13th power. */
double usp_fixed_exp(double x)
{
    if (!(fabs(x) < 750))
        return x < 0 ? 0 : x + INFINITY;
    double n = (x * 0x1.71547652b82fep0 + 0x1.8p52) - 0x1.8p52;
    double r = (x - n * LN2_HIGH) - n * LN2_LOW, r2 = r * r, r4 = r2 * r2;
    double low = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120));
    double middle = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880));
    double high =
        (1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600 + r * (1.0 / 6227020800));
    int64_t whole = (int64_t)n, half = whole / 2; /* 2^n itself may be out of range */
    return (1 + (r + r2 * (low + r4 * (middle + r4 * high)))) * two_to(half) * two_to(whole - half);
}

/* For a point that overhangs the next layer: the variate, or 0 if it is above the curve. */
static double at_edge(usp_dice *dice, uint64_t layer, double x)
{
    if (layer) {
        double low = usp_ziggurat_heights[layer], high = usp_ziggurat_heights[layer + 1];
        return low + usp_unit_variate(dice) * (high - low) < usp_fixed_exp(-0.5 * x * x) ? x : 0;
    }
    const double start = usp_ziggurat_widths[1];
    for (;;) {
        double beyond = -usp_fixed_log(usp_unit_variate(dice)) / start;
        if (-2 * usp_fixed_log(usp_unit_variate(dice)) > beyond * beyond)
            return copysign(start + beyond, x);
    }
}

static inline double normal(usp_dice *dice)
{
    double x = 0;
    while (x == 0) {
        uint64_t word = usp_throw(dice);
        if (!usp_ziggurat_point(word, &x))
            x = at_edge(dice, word % USP_ZIGGURAT_LAYERS, x);
    }
    return x;
}

double usp_normal_variate(usp_dice *dice)
{
    return normal(dice);
}

/* (log(1 + t) - t + t^2 / 2 - t^3 / 3) / t^2. Near 0 all the written terms cancel. */
static double log_remainder(double t)
{
    if (fabs(t) >= 0x1p-6)
        return (usp_fixed_log(1 + t) - t * (1 - t * (0.5 - t * (1.0 / 3)))) / (t * t);
    double sum = 0;
    for (int power = 12; power >= 4; power--)
        sum = 1.0 / power - t * sum;
    return -t * t * sum;
}

/* Marsaglia and Tsang's method, which accepts 95% or more for a shape of at least 1. Its test is
 * rearranged to hold for the largest shapes: the chance is exp(x^2 log_remainder(t) / 3), and the
 * remainder is no less than -t^2 / (4 min(1, 1 + t)), which settles most cases with no logarithm.
 */
static inline double large_gamma(usp_dice *dice, double alpha)
{
    const double d = alpha - 1.0 / 3, c = (1.0 / 3) / sqrt(d);
    for (;;) {
        double x = normal(dice), u = usp_unit_variate(dice), t = c * x, root = 1 + t;
        double twice_least = 1 + root - fabs(t);
        if (6 * (1 - u) * twice_least > (x * t) * (x * t) ||
            (root > 0 && 3 * usp_fixed_log(u) < x * x * log_remainder(t)))
            return d * (root * root * root);
    }
}

/* A Gamma(alpha) is a Gamma(alpha + 1) times a uniform to the power of 1 / alpha. */
usp_gamma_parts usp_gamma_variate(usp_dice *dice, double alpha)
{
    bool small = alpha < 1;
    double factor = large_gamma(dice, alpha + small);
    return (usp_gamma_parts){ factor, small ? usp_fixed_log(usp_unit_variate(dice)) : 0 };
}

double usp_beta_variate(usp_dice *dice, double a, double b)
{
    usp_gamma_parts x = usp_gamma_variate(dice, a);
    usp_gamma_parts y = usp_gamma_variate(dice, b);
    if (a < 1 || b < 1) {
        double least = a < b ? a : b; /* or else both terms might be infinite */
        double lead = (x.power * (least / a) - y.power * (least / b)) / least;
        *(lead < 0 ? &x.factor : &y.factor) *= usp_fixed_exp(-fabs(lead));
    }
    double left = x.factor / 2, right = y.factor / 2; /* so that their sum is finite */
    return left / (left + right);
}

double usp_student_t_variate(usp_dice *dice, double df)
{
    double z = normal(dice);
    usp_gamma_parts g = usp_gamma_variate(dice, df / 2);
    if (df >= 2)
        return z * sqrt(df / 2 / g.factor);
    return z * (sqrt(df) / sqrt(2 * g.factor)) * usp_fixed_exp(-g.power / df);
}

#define FEW_SUCCESSES 32

/* By inversion, for a mean below FEW_SUCCESSES. */
static double small_binomial(usp_dice *dice, double trials, double chance)
{
    double miss = 1 - chance; /* the quotient makes up for its rounding */
    double log_miss = miss == 1 ? -chance : usp_fixed_log(miss) * (chance / (1 - miss));
    double mass = usp_fixed_exp(trials * log_miss), odds = chance / miss;
    double u = usp_unit_variate(dice), count = 0;
    while (u > mass && count < trials && mass > 0x1p-80) {
        u -= mass;
        mass *= (trials - count) * odds / (count + 1);
        count++;
    }
    return count;
}

/* The successes are the uniforms that fall below the chance, and the one of a given rank is a Beta.
 * Drawing that one at the mean leaves a problem whose mean is about the root of this one's: four
 * rounds are enough for 2^53 trials. */
double usp_binomial_variate(usp_dice *dice, double trials, double chance)
{
    double count = 0, sign = 1;
    while (trials * chance >= FEW_SUCCESSES) {
        double rank = floor(trials * chance), at = usp_beta_variate(dice, rank, trials - rank + 1);
        if (at <= chance) {
            count += sign * rank;
            trials -= rank;
            chance = (chance - at) / (1 - at);
            continue;
        }
        /* Nearly all those below it succeed, so their failures are counted. */
        trials = rank - 1;
        count += sign * trials;
        sign = -sign;
        chance = (at - chance) / at;
        if (chance > 0.5) {
            count += sign * trials;
            sign = -sign;
            chance = 1 - chance;
        }
    }
    return count + sign * small_binomial(dice, trials, chance);
}
