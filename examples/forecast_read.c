/* A user's series, read through a pipeline: one a line, or one number a line. */
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unspool/pipeline.h>

#include "examples/forecast.h"

/* A buffer that only grows. */
typedef struct buffer {
    void *data;
    size_t size, capacity; /* in bytes */
} buffer;

/* Adds room for `size` bytes and yields it, or NULL. */
static void *extend(buffer *b, size_t size)
{
    if (!b->data || size > b->capacity - b->size) {
        size_t capacity = 2 * (b->size + size) + 64;
        void *data = realloc(b->data, capacity);
        if (!data)
            return NULL;
        b->data = data;
        b->capacity = capacity;
    }
    b->size += size;
    return (char *)b->data + b->size - size;
}

typedef struct reading {
    const char *path;
    bool regular; /* so it can be read twice */
    usp_options options;
    series_set *set;
    buffer values, items, text;
    size_t next; /* the series that the second reading has reached */
    int64_t skipped;
} reading;

/* A segment of one record. */
typedef struct segment {
    const void *tokens;
    size_t length;
    bool first, last;
    uint64_t line;
} segment;

typedef usp_status segment_fn(reading *r, const segment *s, usp_error *err);

static usp_status no_memory(const reading *r, usp_error *err)
{
    return usp_error_set(err, USP_ENOMEM, "%s: out of memory", r->path);
}

static usp_status each_segment(reading *r, segment_fn *take, usp_error *err)
{
    usp_pipeline *pipeline = NULL;
    usp_batch *batch;
    usp_status st = usp_pipeline_open(&r->path, 1, &r->options, &pipeline, err);
    while (st == USP_OK && (st = usp_pipeline_next(pipeline, USP_FOREVER, &batch, err)) == USP_OK) {
        const usp_string *key; /* "00000_of_00002:PATH:LINE" */
        st = usp_batch_key(batch, &key, err);
        if (st == USP_OK) {
            int32_t number = *usp_batch_sequence(batch);
            segment s = { usp_batch_sequences(batch, "tokens")->data,
                          (size_t)*usp_batch_length(batch), number == 0,
                          number + 1 == *usp_batch_sequence_count(batch),
                          strtoull(strrchr(key->data, ':') + 1, NULL, 10) };
            st = take(r, &s, err);
        }
        usp_batch_release(batch);
    }
    if (st == USP_END)
        r->skipped = usp_pipeline_progress(pipeline)->skipped;
    usp_pipeline_free(pipeline);
    return st == USP_END ? USP_OK : st;
}

static usp_status take_floats(reading *r, const segment *s, usp_error *err)
{
    series_set *set = r->set;
    size_t start = r->values.size / sizeof(double);
    if (start + s->length > MOST_VALUES)
        return usp_error_set(err, USP_EINVAL, "%s: more than %d numbers; give a part of them",
                             r->path, MOST_VALUES);
    if (!extend(&r->values, s->length * sizeof(double)))
        return no_memory(r, err);
    set->values = r->values.data;
    if (s->first) {
        if (!extend(&r->items, sizeof(series)))
            return no_memory(r, err);
        set->items = r->items.data;
        set->items[set->count++] = (series){ start, 0, s->line };
    }
    for (size_t i = 0; i < s->length; i++)
        set->values[start + i] = ((const float *)s->tokens)[i];
    set->items[set->count - 1].length += s->length;
    return USP_OK;
}

static double rounding_of(double value)
{
    return fmax(fabs(value), FLT_MIN) * FLT_EPSILON;
}

/* Replaces a series, which has passed the pipeline's checks, with its text's full precision. */
static usp_status take_text(reading *r, const segment *s, usp_error *err)
{
    if (r->next == r->set->count || r->set->items[r->next].line != s->line)
        return USP_OK; /* a record that was skipped */
    char *room = extend(&r->text, s->length + s->last);
    if (!room)
        return no_memory(r, err);
    for (size_t i = 0; i < s->length; i++)
        room[i] = (char)((const int32_t *)s->tokens)[i];
    if (!s->last)
        return USP_OK;

    room[s->length] = '\0';
    r->text.size = 0;
    const series *item = &r->set->items[r->next++];
    char *at = r->text.data;
    for (double *value = r->set->values + item->start, *end = value + item->length; value < end;
         value++) {
        double exact = strtod(at, &at);
        if (!(fabs(exact - *value) <= rounding_of(*value)))
            return usp_error_set(err, USP_EMISMATCH, "%s: it changed while it was read", r->path);
        *value = exact;
    }
    return USP_OK;
}

/* Whether rounding to float32 may be more than a thousandth of the mean change. */
static bool is_coarse(const double *values, size_t length)
{
    double changes = 0, rounding = 0;
    for (size_t i = 1; i < length; i++) {
        changes += fabs(values[i] - values[i - 1]);
        rounding += rounding_of(values[i]);
    }
    return changes < 1000 * rounding;
}

static void warn(const reading *r, const char *what, size_t count)
{
    usp_error note;
    usp_error_set(&note, USP_OK, "%s: %s: %zu", r->path, what, count);
    if (count)
        r->options.warn(r->options.warn_context, note.message);
}

/* A pipeline's floats have 7 digits, in which 1e9 + 1 is 1e9. */
static usp_status refine(reading *r, bool one_series, usp_error *err)
{
    const series_set *set = r->set;
    size_t coarse = one_series && is_coarse(set->values, set->count);
    for (size_t i = 0; i < set->count; i++)
        coarse += is_coarse(set->values + set->items[i].start, set->items[i].length);
    if (!coarse || !r->regular) {
        warn(r, "only a regular file is read to over 7 digits; series that may need more", coarse);
        return USP_OK;
    }
    reading again = *r;
    again.options.tokens = USP_TOKENS_BYTES;
    again.options.warn = NULL;
    usp_status st = each_segment(&again, take_text, err);
    free(again.text.data);
    return st;
}

/* A pipeline would also take a folder or a pattern, and run their files together. */
static usp_status find_file(reading *r, usp_error *err)
{
    struct stat file;
    if (!strcmp(r->path, "-"))
        return USP_OK;
    if (stat(r->path, &file))
        return usp_error_set(err, USP_EIO, "%s: %s", r->path, strerror(errno));
    if (S_ISDIR(file.st_mode))
        return usp_error_set(err, USP_EINVAL, "%s: it is a folder; give one file", r->path);
    r->regular = S_ISREG(file.st_mode);
    return USP_OK;
}

/* A column with holes and a table both read without an error, but seldom as they were meant. */
static void question_layout(const reading *r, bool one_series)
{
    const series *items = r->set->items;
    size_t count = r->set->count, alike = 0;
    if (r->options.split != USP_SPLIT_LINE)
        return;
    if (one_series) {
        warn(r, "the series closes over lines with no value, which shifts a season",
             (size_t)(items[count - 1].line - items[0].line) + 1 - count);
        return;
    }
    for (size_t i = 0; i < count; i++)
        alike += items[i].length == items[0].length;
    if (alike == count && count > items[0].length && items[0].length >= SHORTEST)
        warn(r, "each line is read as a series; if this is a table, cut out one of its columns",
             items[0].length);
}

usp_status read_series(const char *path, const usp_options *options, series_set *out,
                       usp_error *err)
{
    reading r = { .path = path, .options = *options, .set = out };
    r.options.tokens = USP_TOKENS_FLOATS;
    r.options.batch_size = 1; /* so the records come one after another */
    *out = (series_set){ 0 };
    usp_status st = find_file(&r, err);
    if (st == USP_OK)
        st = each_segment(&r, take_floats, err);
    if (st != USP_OK)
        return st;
    if (!out->count)
        return usp_error_set(err, USP_EDATA, "%s: it has no numbers", path);
    warn(&r, "bad records left out", (size_t)r.skipped);

    bool one_series = r.values.size / sizeof(double) == out->count;
    question_layout(&r, one_series);
    st = refine(&r, one_series, err);
    if (st != USP_OK)
        return st;
    if (one_series) {
        out->items[0].length = out->count;
        out->count = 1;
    }

    size_t kept = 0, longest = 0;
    for (size_t i = 0; i < out->count; i++) {
        longest = out->items[i].length > longest ? out->items[i].length : longest;
        if (out->items[i].length >= SHORTEST)
            out->items[kept++] = out->items[i];
    }
    if (!kept)
        return usp_error_set(err, USP_EDATA,
                             "%s: a series needs %d numbers, and the longest has %zu; write one "
                             "series a line, or one number a line",
                             path, SHORTEST, longest);
    warn(&r, "series left out as too short", out->count - kept);
    out->count = kept;
    return USP_OK;
}
