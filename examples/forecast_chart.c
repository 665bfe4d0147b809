/* A fan chart in SVG: the history, the forecast's bands and median, and what really came next. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "examples/forecast.h"

enum { WIDTH = 900, HEIGHT = 460, TOP = 76, BOTTOM = 404, RIGHT = 870, LONGEST_NAME = 60 };
enum { TITLE_LEFT = 12, DIGIT_WIDTH = 8 };

/* From the widest. Each is centred on the median. */
static const struct {
    int percent;
    const char *colour;
} bands[BANDS] = { { 90, "#d3e4f4" }, { 70, "#a9cbe9" }, { 50, "#79aedb" } };

#define HISTORY_STYLE "stroke='#222' stroke-width='1.5'"
#define MEDIAN_STYLE "stroke='#0b4f8a' stroke-width='2'"
#define ACTUAL_STYLE "stroke='#d95f02' stroke-width='1.5' stroke-dasharray='5 2'"

static int compare(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

void summarise(fan *f, double *paths)
{
    for (size_t step = 0; step < f->horizon; step++, paths += PATHS) {
        qsort(paths, PATHS, sizeof *paths, compare);
        f->quantiles[step][MEDIAN] = paths[PATHS / 2];
        for (int i = 0; i < BANDS; i++) {
            int outside = PATHS * (100 - bands[i].percent) / 200;
            f->quantiles[step][i] = paths[outside];
            f->quantiles[step][QUANTILES - 1 - i] = paths[PATHS - 1 - outside];
        }
    }
}

/* To show differences of `step` in numbers up to `size`, and whole numbers in full. */
static int digits(double size, double step)
{
    double needed = floor(log10(size)) - floor(log10(step)) + 1;
    return (int)fmin(fmax(needed, 6), 17);
}

int digits_for(const fan *f)
{
    const double *first = f->quantiles[0];
    double width = first[QUANTILES - 1] - first[0];
    return width > 0 ? digits(fabs(first[MEDIAN]) + width, width / 100) : 15;
}

/* Steps count from 1, so step n is values[n - 1]. */
typedef struct plot {
    FILE *file;
    const fan *fan;
    size_t first, last; /* the steps shown */
    size_t last_known;
    double low, high, tick;
    int left, digits;
} plot;

static double x_of(const plot *p, size_t step)
{
    return p->left + (RIGHT - p->left) * (double)(step - p->first) / (double)(p->last - p->first);
}

static double y_of(const plot *p, double value)
{
    return BOTTOM - (BOTTOM - TOP) * ((value - p->low) / (p->high - p->low));
}

/* 1, 2 or 5 times a power of ten, of which `range` holds at most `most`. */
static double round_step(double range, int most)
{
    double power = pow(10, floor(log10(range / most))), rest = range / most / power;
    return power * (rest > 5 ? 10 : rest > 2 ? 5 : rest > 1 ? 2 : 1);
}

static int64_t first_tick(const plot *p)
{
    return (int64_t)ceil(p->low / p->tick);
}

/* In characters, with its sign, point and exponent. */
static int longest_label(const plot *p)
{
    int longest = 0;
    for (int64_t i = first_tick(p); (double)i * p->tick <= p->high; i++) {
        int length = snprintf(NULL, 0, "%.*g", p->digits, (double)i * p->tick);
        longest = length > longest ? length : longest;
    }
    return longest;
}

static plot lay_out(const fan *f)
{
    size_t history = f->horizon > 25 ? 4 * f->horizon : 100;
    plot p = { .fan = f, .last = f->origin + f->horizon, .low = INFINITY, .high = -INFINITY };
    p.first = f->origin > history ? f->origin - history : 1;
    p.last_known = f->length < p.last ? f->length : p.last;
    for (size_t step = p.first; step <= p.last_known; step++) {
        p.low = fmin(p.low, f->values[step - 1]);
        p.high = fmax(p.high, f->values[step - 1]);
    }
    for (size_t i = 0; i < f->horizon; i++) {
        p.low = fmin(p.low, f->quantiles[i][0]);
        p.high = fmax(p.high, f->quantiles[i][QUANTILES - 1]);
    }

    /* The least margin keeps the ticks apart as doubles. */
    double size = fmax(fabs(p.low), fabs(p.high));
    double margin = p.high > p.low ? (p.high - p.low) / 25 : size > 0 ? size / 10 : 1;
    margin = fmax(margin, fmax(size * 1e-14, 1e-300));
    p.low -= margin;
    p.high += margin;
    p.tick = round_step(p.high - p.low, 8);
    p.digits = digits(size + margin, p.tick);
    p.left = 40 + DIGIT_WIDTH * longest_label(&p);
    return p;
}

static void draw_axes(const plot *p)
{
    fputs("<g id='y-axis' text-anchor='end'>\n", p->file);
    for (int64_t i = first_tick(p); (double)i * p->tick <= p->high; i++) {
        double value = (double)i * p->tick, y = y_of(p, value);
        fprintf(p->file, "<path d='M%d %.1fH%d' stroke='#e4e4e4'/>\n", p->left, y, RIGHT);
        fprintf(p->file, "<text x='%d' y='%.1f' dy='4'>%.*g</text>\n", p->left - 8, y, p->digits,
                value);
    }
    fputs("</g>\n<g id='x-axis' text-anchor='middle'>\n", p->file);
    size_t every = (size_t)fmax(1, round_step((double)(p->last - p->first), 10));
    for (size_t step = (p->first + every - 1) / every * every; step <= p->last; step += every) {
        fprintf(p->file, "<path d='M%.1f %dv5' stroke='#666'/>\n", x_of(p, step), BOTTOM);
        fprintf(p->file, "<text x='%.1f' y='%d'>%zu</text>\n", x_of(p, step), BOTTOM + 20, step);
    }
    fprintf(p->file,
            "</g>\n<path d='M%d %dV%dH%d' fill='none' stroke='#666'/>\n"
            "<path d='M%.1f %dV%d' stroke='#999' stroke-dasharray='2 3'/>\n"
            "<text x='%d' y='%d' text-anchor='middle'>step</text>\n"
            "<text transform='translate(18 %d) rotate(-90)' text-anchor='middle'>value</text>\n",
            p->left, TOP, BOTTOM, RIGHT, x_of(p, p->fan->origin), TOP, BOTTOM,
            (p->left + RIGHT) / 2, BOTTOM + 42, (TOP + BOTTOM) / 2);
}

static void put_point(const plot *p, size_t step, double value)
{
    fprintf(p->file, "%.1f,%.1f ", x_of(p, step), y_of(p, value));
}

/* The fan opens from the last value that the forecast knew. */
static void put_quantile(const plot *p, int quantile, bool backwards)
{
    const fan *f = p->fan;
    for (size_t i = 0; i <= f->horizon; i++) {
        size_t ahead = backwards ? f->horizon - i : i;
        put_point(p, f->origin + ahead,
                  ahead ? f->quantiles[ahead - 1][quantile] : f->values[f->origin - 1]);
    }
}

static void draw_values(const plot *p, const char *id, const char *style, size_t from, size_t to)
{
    fprintf(p->file, "<polyline id='%s' fill='none' %s points='", id, style);
    for (size_t step = from; step <= to; step++)
        put_point(p, step, p->fan->values[step - 1]);
    fputs("'/>\n", p->file);
}

static void draw_series(const plot *p)
{
    for (int i = 0; i < BANDS; i++) {
        fprintf(p->file, "<polygon id='band-%d' fill='%s' points='", bands[i].percent,
                bands[i].colour);
        put_quantile(p, i, false);
        put_quantile(p, QUANTILES - 1 - i, true);
        fputs("'/>\n", p->file);
    }
    fputs("<polyline id='median' fill='none' " MEDIAN_STYLE " points='", p->file);
    put_quantile(p, MEDIAN, false);
    fputs("'/>\n", p->file);
    draw_values(p, "history", HISTORY_STYLE, p->first, p->fan->origin);
    if (p->last_known > p->fan->origin)
        draw_values(p, "actual", ACTUAL_STYLE, p->fan->origin, p->last_known);
}

static void draw_key(const plot *p, int *x, const char *style, const char *label)
{
    fprintf(p->file, "<path d='M%d 56h22' %s/><text x='%d' y='60'>%s</text>\n", *x, style, *x + 28,
            label);
    *x += 46 + 7 * (int)strlen(label);
}

static void draw_legend(const plot *p)
{
    int x = p->left;
    fputs("<g id='legend'>\n", p->file);
    draw_key(p, &x, HISTORY_STYLE, "history");
    if (p->last_known > p->fan->origin)
        draw_key(p, &x, ACTUAL_STYLE, "actual");
    draw_key(p, &x, MEDIAN_STYLE, "median");
    for (int i = BANDS - 1; i >= 0; i--) {
        char style[64], label[32];
        snprintf(style, sizeof style, "stroke='%s' stroke-width='12'", bands[i].colour);
        snprintf(label, sizeof label, "%d%% band", bands[i].percent);
        draw_key(p, &x, style, label);
    }
    fputs("</g>\n", p->file);
}

/* The end of `name`, as text in XML. */
static void put_name(FILE *file, const char *name)
{
    if (strlen(name) > LONGEST_NAME) {
        name += strlen(name) - LONGEST_NAME;
        for (int i = 0; i < 3 && (*name & 0xc0) == 0x80; i++)
            name++;
        fputs("…", file);
    }
    char text[4 * LONGEST_NAME + 1];
    usp_escape(name, strlen(name), text, sizeof text);
    for (const char *c = text; *c; c++) {
        if (*c == '<' || *c == '>' || *c == '&') {
            fprintf(file, "&#%d;", *c);
        } else if (!strncmp(c, "\xef\xbf\xbe", 3) || !strncmp(c, "\xef\xbf\xbf", 3)) {
            fputs(c[2] == '\xbe' ? "\\ufffe" : "\\uffff", file); /* XML forbids these two */
            c += 2;
        } else {
            fputc(*c, file);
        }
    }
}

usp_status write_chart(const char *path, const fan *f, const char *name, uint64_t line,
                       usp_error *err)
{
    plot p = lay_out(f);
    p.file = fopen(path, "w");
    if (!p.file)
        return usp_error_set(err, USP_EIO, "%s: %s", path, strerror(errno));
    fprintf(p.file,
            "<?xml version='1.0' encoding='UTF-8'?>\n"
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='12' fill='#333' stroke-linejoin='round'>\n"
            "<rect width='100%%' height='100%%' fill='#fff'/>\n"
            "<text id='title' x='%d' y='30' font-size='16'>",
            WIDTH, HEIGHT, WIDTH, HEIGHT, TITLE_LEFT);
    put_name(p.file, name);
    if (line)
        fprintf(p.file, ":%" PRIu64, line);
    fprintf(p.file, ", forecast from step %zu</text>\n", f->origin);
    draw_legend(&p);
    draw_axes(&p);
    draw_series(&p);
    fputs("</svg>\n", p.file);

    bool failed = ferror(p.file);
    if (!fclose(p.file) && !failed)
        return USP_OK;
    usp_status st = usp_error_set(err, USP_EIO, "%s: %s", path, strerror(errno));
    struct stat file;
    if (!lstat(path, &file) && S_ISREG(file.st_mode)) /* half a chart is of no use */
        remove(path);
    return st;
}
