/* The parts of the forecast example. forecast.c puts them together. */
#ifndef FORECAST_H
#define FORECAST_H

#include <unspool/options.h>

/* ---- Series: forecast_series.c makes them, and forecast_read.c reads them ---- */

enum { SHORTEST = 4, MOST_VALUES = 10000000 };

typedef struct series {
    size_t start, length; /* in the set's values */
    uint64_t line;
} series;

typedef struct series_set {
    double *values;
    series *items;
    size_t count;
} series_set;

/* In (0, 1). Any state will do as a seed. */
double uniform(uint64_t *state);

usp_status make_series(size_t count, uint64_t *random, series_set *out, usp_error *err);

/* At least one series, and none shorter than SHORTEST. `options->warn` must be set. */
usp_status read_series(const char *path, const usp_options *options, series_set *out,
                       usp_error *err);

/* Also after those two fail. */
void free_series(series_set *set);

/* Where the first `percent` of a series ends. */
size_t split_at(const series *s, int percent);

/* A run of values. Those before `first` are only context, and are neither learnt nor scored. */
typedef struct piece {
    const double *values;
    size_t first, length;
} piece;

typedef struct piece_list {
    piece *items; /* yours to free() */
    size_t count;
    size_t targets; /* the sum of length - first */
} piece_list;

enum { CONTEXT = 256, LONGEST_PIECE = 1024 };

/* What lies between two percentages of each series. */
usp_status cut_pieces(const series_set *set, int from, int to, piece_list *out, usp_error *err);

/* ---- Normalisation: forecast_features.c ---- */

enum { FEATURES = 7, LONGEST_SEASON = 56, REMEMBERED = 128 };

/* A summary of the values so far. It gets them one at a time, so it cannot see the future. Start
 * with a zeroed one. */
typedef struct tracker {
    size_t seen, changes;
    size_t large, small; /* the latest changes, in a row, that the scale does not fit */
    double last, level;
    double scale; /* the size of a typical change; 0 until there has been one */
    double values[REMEMBERED];
    float moves[REMEMBERED];          /* changes, in units of the scale */
    float echoes[LONGEST_SEASON + 1]; /* their autocovariance at each lag */
} tracker;

/* Takes the next value, and yields the network's input, which has no unit and no offset. */
void track(tracker *t, double value, float features[FEATURES]);

/* ---- The network: forecast_model.c, and forecast_train.c for the last two ---- */

typedef struct model model;

usp_status model_new(uint64_t seed, model **out, usp_error *err);
void model_free(model *m);

/* Sums over forecasts of one step. A value that follows no change at all has none. */
typedef struct score {
    double count, loss;
    double covered;      /* values inside their 90% interval */
    double error, naive; /* absolute errors: of the median, and of repeating the last value */
} score;

/* One step of training on `rate`, from pieces that are drawn at random. The rows go on from the
 * last call, unless that had another list. */
usp_status model_learn(model *m, const piece_list *pieces, double rate, usp_error *err);

/* Scores every `stride`th piece. */
usp_status model_score(model *m, const piece_list *pieces, size_t stride, score *out,
                       usp_error *err);

/* Set the weights aside, or bring them back. */
usp_status model_keep(model *m, usp_error *err);
usp_status model_revert(model *m, usp_error *err);

/* Draws PATHS continuations of at least two values, into out[horizon][PATHS]. */
enum { PATHS = 1000 };
usp_status model_sample(model *m, const double *values, size_t length, size_t horizon, double *out,
                        usp_error *err);

usp_status train(model *m, const piece_list *pieces, int steps, usp_error *err);

/* Trains for up to `steps`, and ends with the weights that did best on `validation`: those after
 * step `*kept`, which may be 0. */
usp_status adapt(model *m, const piece_list *pieces, const piece_list *validation, int steps,
                 int *kept, usp_error *err);

/* ---- The chart: forecast_chart.c ---- */

enum { BANDS = 3, MEDIAN = BANDS, QUANTILES = 2 * BANDS + 1, LONGEST_HORIZON = 500 };

typedef struct fan {
    const double *values; /* the whole series */
    size_t length;
    size_t origin; /* the forecast was made from so many of them */
    size_t horizon;
    double quantiles[LONGEST_HORIZON][QUANTILES]; /* 5, 15, 25, 50, 75, 85 and 95% */
} fan;

/* Fills in the quantiles from paths[horizon][PATHS], which it sorts. */
void summarise(fan *f, double *paths);

/* The significant digits that tell the fan's values apart. */
int digits_for(const fan *f);

/* `name` may be any bytes. */
usp_status write_chart(const char *path, const fan *f, const char *name, uint64_t line,
                       usp_error *err);

#endif
