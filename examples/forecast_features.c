/* What the network sees of a series: its latest change, its distance from its level, and what it
 * did a season ago. All are in units of its recent changes, so one network suits any series. */
#include <math.h>

#include "examples/forecast.h"

#define SCALE_RATE 0.04
#define LEVEL_RATE 0.05
#define ECHO_RATE 0.01f

/* In units of the scale. */
#define OUTLIER 8 /* a larger change counts as this one */
#define NEGLIGIBLE 0.01
#define FURTHEST 24 /* that the level lags, so it soon forgets a spike */

enum { NEW_REGIME = 4 }; /* outliers or negligible changes in a row; a spike makes two */

/* Like x near 0, and bounded. */
static float squash(double x)
{
    return (float)copysign(6 - 36 / (6 + fabs(x)), x);
}

static size_t ago(const tracker *t, size_t steps)
{
    return (t->seen - steps) % REMEMBERED;
}

/* Adds the latest move to the echoes, and yields the lag at which the moves repeat best. */
static size_t find_season(tracker *t)
{
    float move = t->moves[ago(t, 0)];
    size_t best = 2;
    for (size_t lag = 0; lag <= LONGEST_SEASON; lag++) {
        t->echoes[lag] += ECHO_RATE * (move * t->moves[ago(t, lag)] - t->echoes[lag]);
        if (lag > 2 && t->echoes[lag] > t->echoes[best])
            best = lag;
    }
    return best;
}

static void rescale(tracker *t, double size)
{
    t->large = size > OUTLIER * t->scale ? t->large + 1 : 0;
    t->small = size < NEGLIGIBLE * t->scale ? t->small + 1 : 0;
    if (!t->changes || t->large == NEW_REGIME || t->small == NEW_REGIME) {
        t->scale = size;
        t->changes = t->large = t->small = 0;
    }
    t->changes++;
    t->scale +=
        fmax(SCALE_RATE, 1 / (double)t->changes) * (fmin(size, OUTLIER * t->scale) - t->scale);
}

void track(tracker *t, double value, float features[FEATURES])
{
    double change = t->seen++ ? value - t->last : 0;
    t->last = t->values[ago(t, 0)] = value;
    t->level += fmax(LEVEL_RATE, 1 / (double)t->seen) * (value - t->level);
    /* A flat stretch leaves the scale alone, which would otherwise sink to nothing. */
    if (change != 0)
        rescale(t, fabs(change));
    t->level = fmax(value - FURTHEST * t->scale, fmin(t->level, value + FURTHEST * t->scale));

    double unit = t->scale > 0 ? t->scale : 1;
    t->moves[ago(t, 0)] = squash(change / unit);
    size_t season = find_season(t);
    float strength = t->echoes[season] > 0 ? t->echoes[season] / (t->echoes[0] + 0.05f) : 0;
    double before = t->seen >= season ? t->values[ago(t, season - 1)] : value;

    features[0] = t->moves[ago(t, 0)];
    features[1] = squash((value - t->level) / unit) / 2;
    features[2] = 2 / (float)(t->changes + 1);
    features[3] = strength;
    features[4] = strength * t->moves[ago(t, season - 1)];
    features[5] = strength * t->moves[ago(t, 2 * season - 1)];
    features[6] = strength * squash((before - value) / unit);
}
