/* Seeded series with seasons, cycles, trends and noise, and cutting series into pieces. */
#include <math.h>
#include <stdlib.h>

#include "examples/forecast.h"

#define TAU 6.283185307179586

enum { SHORTEST_MADE = 24, LONGEST_MADE = 700, LONGEST_PERIOD = 30 };

double uniform(uint64_t *state) /* SplitMix64 */
{
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return ((double)((z ^ z >> 31) >> 12) + 0.5) * 0x1p-52;
}

static double between(uint64_t *random, double low, double high)
{
    return low + (high - low) * uniform(random);
}

static double normal(uint64_t *random)
{
    double radius = sqrt(-2 * log(uniform(random)));
    return radius * cos(TAU * uniform(random));
}

/* A part that only some series have: 0, or a size that is uniform in its logarithm. */
static double sometimes(uint64_t *random, double chance, double low, double high)
{
    return uniform(random) < chance ? exp(between(random, log(low), log(high))) : 0;
}

static void make_one(uint64_t *random, double *values, size_t length)
{
    double season[LONGEST_PERIOD] = { 0 };
    size_t period = 4 + (size_t)between(random, 0, LONGEST_PERIOD - 3);
    double wave = sometimes(random, 0.5, 2, 15), pattern = wave * sometimes(random, 0.6, 0.1, 1);
    double phase = between(random, 0, TAU);
    for (size_t i = 0; i < period; i++)
        season[i] = wave * sin(phase + TAU * (double)i / (double)period) + pattern * normal(random);

    double slope = sometimes(random, 0.6, 0.03, 3), bend = sometimes(random, 0.3, 0.01, 0.3);
    slope *= normal(random);
    double walk = sometimes(random, 0.6, 0.1, 5), shocks = sometimes(random, 0.5, 0.01, 0.08);
    double memory = between(random, -0.2, 0.9), unit = sometimes(random, 1, 0.01, 1000);
    double level = between(random, 0, 300), noise = 0;

    /* A cycle, unlike a season, need not last a whole number of steps, nor keep its pace. */
    double cycle = sometimes(random, 0.5, 2, 50), drift = sometimes(random, 0.7, 0.01, 0.3);
    double pace = TAU / sometimes(random, 1, 6, 60);
    for (size_t t = 0, i = 0; t < length; t++, i = i + 1 < period ? i + 1 : 0) {
        double size = uniform(random) < shocks ? 4 : 1;
        slope += bend * normal(random);
        level += slope + size * walk * normal(random);
        noise = memory * noise + size * normal(random);
        phase += pace * (1 + drift * normal(random));
        values[t] = unit * (level + season[i] + cycle * sin(phase) + noise);
    }
}

usp_status make_series(size_t count, uint64_t *random, series_set *out, usp_error *err)
{
    *out = (series_set){ calloc(count * LONGEST_MADE, sizeof(double)),
                         calloc(count, sizeof(series)), count };
    if (!out->values || !out->items)
        return usp_error_set(err, USP_ENOMEM, "out of memory");
    for (size_t i = 0; i < count; i++) {
        size_t length = (size_t)sometimes(random, 1, SHORTEST_MADE, LONGEST_MADE);
        out->items[i] = (series){ i * LONGEST_MADE, length, i + 1 };
        make_one(random, out->values + i * LONGEST_MADE, length);
    }
    return USP_OK;
}

void free_series(series_set *set)
{
    free(set->values);
    free(set->items);
}

size_t split_at(const series *s, int percent)
{
    return s->length * (size_t)percent / 100;
}

usp_status cut_pieces(const series_set *set, int from, int to, piece_list *out, usp_error *err)
{
    const size_t stride = LONGEST_PIECE - CONTEXT;
    size_t most = 1;
    for (size_t i = 0; i < set->count; i++)
        most += set->items[i].length / stride + 1;
    *out = (piece_list){ .items = calloc(most, sizeof(piece)) };
    if (!out->items)
        return usp_error_set(err, USP_ENOMEM, "out of memory");

    for (size_t i = 0; i < set->count; i++) {
        const series *s = &set->items[i];
        size_t first = split_at(s, from), last = split_at(s, to);
        for (first = first ? first : 1; first < last; first += stride) {
            size_t start = first > CONTEXT ? first - CONTEXT : 0;
            size_t end = first + stride < last ? first + stride : last;
            out->items[out->count++] =
                (piece){ set->values + s->start + start, first - start, end - start };
            out->targets += end - first;
        }
    }
    return USP_OK;
}
