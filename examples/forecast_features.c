/* What the network sees of a series: its latest change, its distance from its level, and what it
 * did a season ago. All are in units of its recent changes, so one network suits any series. */
#include <math.h>

#include "examples/forecast.h"

#define SCALE_RATE 0.04
#define LEVEL_RATE 0.05
#define ECHO_RATE 0.01f
#define OUTLIER 8 /* times the scale: a larger change counts as this one */

/* Like x near 0, and bounded. */
static float squash(double x)
{
    return (float)(x / (1 + fabs(x) / 6));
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

void track(tracker *t, double value, float features[FEATURES])
{
    double change = t->seen++ ? value - t->last : 0;
    t->last = t->values[ago(t, 0)] = value;
    t->level += fmax(LEVEL_RATE, 1 / (double)t->seen) * (value - t->level);
    /* A flat stretch leaves the scale alone, which would otherwise sink to nothing. */
    if (change != 0) {
        double size = t->changes++ ? fmin(fabs(change), OUTLIER * t->scale) : fabs(change);
        t->scale += fmax(SCALE_RATE, 1 / (double)t->changes) * (size - t->scale);
    }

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
