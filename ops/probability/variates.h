/* Random numbers of the standard distributions, by exact methods. Seeded draws depend on every bit
 * here, so nothing calls the C library's exp or log, whose last bits vary with CPU and release. */
#ifndef USP_OPS_PROBABILITY_VARIATES_H
#define USP_OPS_PROBABILITY_VARIATES_H

#include <math.h>
#include <stdbool.h>

#include "src/core/random.h"

#ifdef __clang__ /* GCC never fuses a product and a sum in ISO C */
#pragma STDC FP_CONTRACT OFF
#endif

/* Good to a few units in the last place. The logarithm is of a positive finite number. */
double usp_fixed_log(double x);
double usp_fixed_exp(double x);

/* One element's random words, so that what it rejects moves no other element. The first is the
 * key's draw for that place, and is itself the key of the rest. */
typedef struct usp_dice {
    uint64_t first, thrown;
} usp_dice;

static inline usp_dice usp_dice_for(uint64_t key, uint64_t place)
{
    return (usp_dice){ usp_random(key, place), 0 };
}

static inline uint64_t usp_throw(usp_dice *dice)
{
    uint64_t n = dice->thrown++;
    return n ? usp_random(dice->first, n) : dice->first;
}

/* Strictly between 0 and 1. */
static inline double usp_unit_variate(usp_dice *dice)
{
    return (double)(int64_t)(usp_throw(dice) >> 11 | 1) * 0x1p-53;
}

/* Marsaglia and Tsang's ziggurat: rectangles of equal area that cover exp(-x^2 / 2). Layer i has
 * width i, and lies between heights i and i + 1. The lowest one's overhang stands for the tail. */
#define USP_ZIGGURAT_LAYERS 256
extern const double usp_ziggurat_widths[USP_ZIGGURAT_LAYERS + 1];
extern const double usp_ziggurat_heights[USP_ZIGGURAT_LAYERS + 1];

/* A point of a layer, from different bits of one word. Returns whether the next layer covers it, as
 * for 98.5% of words. Then it is the normal variate of dice whose next word that is. */
static inline bool usp_ziggurat_point(uint64_t word, double *x)
{
    const double *width = &usp_ziggurat_widths[word % USP_ZIGGURAT_LAYERS];
    *x = (double)((int64_t)word >> 11 | 1) * 0x1p-52 * width[0];
    return __builtin_expect(fabs(*x) < width[1], 1);
}

double usp_normal_variate(usp_dice *dice); /* never 0 */

/* A Gamma(alpha, 1) is factor * exp(power / alpha), which for a small alpha no float can hold. The
 * factor is positive and finite. The power is 0 for an alpha of 1 or more, and else below 0. */
typedef struct usp_gamma_parts {
    double factor, power;
} usp_gamma_parts;

/* Shapes are positive and finite. */
usp_gamma_parts usp_gamma_variate(usp_dice *dice, double alpha);
double usp_beta_variate(usp_dice *dice, double a, double b); /* may round to 0 or 1 */
double usp_student_t_variate(usp_dice *dice, double df);     /* may overflow */

/* The successes in a whole number of trials. The chance is from 0 to 1/2. */
double usp_binomial_variate(usp_dice *dice, double trials, double chance);

#endif
