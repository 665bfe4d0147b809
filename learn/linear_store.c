/* One file holds the whole model and its fit, so one rename commits it. docs/linear.md lists its
 * contents. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "learn/linear.h"
#include "src/core/error.h"
#include "src/core/tensor.h"

#define VERSION_KEY "linear-classifier"
#define MODEL_VERSION "1"
#define COLUMN_PREFIX "column/"

enum { STEP, PASS, SETTINGS, MONITORS, POSITION, EXTRAS };

static const usp_named_tensor extras[EXTRAS] = {
    [STEP] = { "step", { .dtype = USP_INT64 } },
    [PASS] = { "pass", { .dtype = USP_INT64 } },
    [SETTINGS] = { "settings",
                   { .dtype = USP_FLOAT64, .rank = 1, .shape = { USP_LINEAR_SETTINGS } } },
    [MONITORS] = { "monitors", { .dtype = USP_UINT8, .rank = 1, .shape = { USP_ANY } } },
    [POSITION] = { "position", { .dtype = USP_UINT8, .rank = 1, .shape = { USP_ANY } } },
};

static const char *const optimizer_names[] = {
    [USP_LINEAR_FTRL] = "FTRL", [USP_LINEAR_SGD] = "SGD", [USP_LINEAR_ADAM] = "Adam"
};

const char *const usp_linear_setting_names[] = { "rate", "l1", "l2", "clip_norm" };

typedef struct entry {
    char key[sizeof COLUMN_PREFIX + USP_MAX_COLUMN_NAME], text[100];
} entry;

/* These words are part of the format. */
static entry describe(const usp_model_column *column)
{
    entry e;
    (void)snprintf(e.key, sizeof e.key, COLUMN_PREFIX "%s", column->name.text);
    if (column->kind == USP_COLUMN_REAL)
        (void)snprintf(e.text, sizeof e.text, "real, dimension %" PRId64, column->size);
    else if (column->kind == USP_COLUMN_HASHED)
        (void)snprintf(e.text, sizeof e.text, "hashed, %" PRId64 " buckets", column->size);
    else
        (void)snprintf(e.text, sizeof e.text,
                       "a cross of %zu, %" PRId64 " buckets, hash key %" PRIu64, column->part_count,
                       column->size, column->hash_key);
    return e;
}

#define DIFFERS(format, ...) usp_fail(err, USP_EMISMATCH, "%s: " format, c->path, __VA_ARGS__)

static usp_status compare_model(const usp_linear_classifier *c, json_t *metadata, usp_error *err)
{
    const usp_columns *columns = &c->columns;
    const char *version = usp_metadata_text(metadata, VERSION_KEY), *key;
    if (!version[0])
        return usp_fail(err, USP_EDATA, "%s: it is not a LinearClassifier", c->path);
    if (strcmp(version, MODEL_VERSION) != 0)
        return usp_fail(
            err, USP_EDATA,
            "%s: it is a LinearClassifier of version %.20s, but this unspool reads up to "
            "version " MODEL_VERSION,
            c->path, version);
    const char *classes = usp_metadata_text(metadata, "classes");
    if (strtoll(classes, NULL, 10) != columns->classes)
        return DIFFERS("the stored model has %s classes, not %" PRId32, classes, columns->classes);

    json_t *value;
    json_object_foreach (metadata, key, value) {
        if (strncmp(key, COLUMN_PREFIX, strlen(COLUMN_PREFIX)) != 0)
            continue;
        const char *name = key + strlen(COLUMN_PREFIX);
        if (!bsearch(name, columns->items, columns->count, sizeof *columns->items,
                     usp_compare_names))
            return DIFFERS("the stored model has the column '%s', which is not among those given",
                           name);
    }
    for (size_t i = 0; i < columns->count; i++) {
        entry now = describe(&columns->items[i]);
        const char *name = columns->items[i].name.text,
                   *then = usp_metadata_text(metadata, now.key);
        if (!then[0])
            return DIFFERS("the stored model has no column '%s'", name);
        if (strcmp(then, now.text) != 0)
            return DIFFERS("the column '%s' was (%s), but is now (%s)", name, then, now.text);
    }
    return USP_OK;
}

static usp_status find_extra(const usp_safetensors *file, size_t which, usp_tensor *out,
                             usp_error *err)
{
    return usp_safetensors_find(file, extras[which].name, &extras[which].tensor, out, err);
}

usp_status usp_linear_read(const usp_linear_classifier *c, usp_safetensors *file,
                           usp_linear_progress *progress, usp_error *err)
{
    usp_status st = usp_safetensors_read(c->path, file, err);
    if (st == USP_OK)
        st = compare_model(c, file->metadata, err);
    usp_tensor views[EXTRAS] = { 0 };
    for (size_t i = 0; st == USP_OK && i < EXTRAS; i++)
        if (i != POSITION || json_object_get(file->header, extras[i].name))
            st = find_extra(file, i, &views[i], err);
    if (st != USP_OK)
        return st;
    *progress = (usp_linear_progress){ *(const int64_t *)views[STEP].data,
                                       *(const int64_t *)views[PASS].data,
                                       { views[MONITORS].data, (size_t)views[MONITORS].shape[0] },
                                       { views[POSITION].data, (size_t)views[POSITION].shape[0] } };
    if (progress->step < 1 || progress->step > INT64_MAX / 2 || progress->pass < 0)
        return usp_fail(err, USP_EDATA, "%s: damaged: its step or pass is wrong", c->path);
    return USP_OK;
}

usp_status usp_linear_compare_training(const usp_linear_classifier *c, const usp_safetensors *file,
                                       bool same_pass, usp_error *err)
{
    const char *then = usp_metadata_text(file->metadata, "optimizer"),
               *now = optimizer_names[c->optimizer];
    if (strcmp(then, now) != 0)
        return DIFFERS("the stored model was fitted with %s, not %s", then, now);
    usp_tensor view;
    usp_status st = find_extra(file, SETTINGS, &view, err);
    for (size_t i = 0; st == USP_OK && same_pass && i < USP_LINEAR_SETTINGS; i++) {
        double stored = ((const double *)view.data)[i];
        if (stored != c->settings[i])
            return DIFFERS(
                "this pass began with %s %.15g, not %.15g; only a later pass may change it",
                usp_linear_setting_names[i], stored, c->settings[i]);
    }
    return st;
}

usp_status usp_linear_assign(const usp_linear_classifier *c, const usp_safetensors *file,
                             size_t count, usp_session *session, usp_error *err)
{
    usp_tensor *views = calloc(count, sizeof *views);
    usp_feed *feeds = calloc(count, sizeof *feeds);
    usp_status st = views && feeds ? USP_OK : usp_no_memory(err);
    for (size_t i = 0; st == USP_OK && i < count; i++) {
        usp_value *variable = c->variables[i];
        feeds[i] = (usp_feed){ variable, &views[i] };
        st = usp_safetensors_find(file, usp_value_name(variable), usp_value_type(variable),
                                  &views[i], err);
    }
    const usp_run run = { feeds, count, .targets = { c->loads, count } };
    if (st == USP_OK)
        st = usp_session_run(session, &run, USP_FOREVER, NULL, err);
    free(views);
    free(feeds);
    return st;
}

usp_status usp_linear_load(const usp_linear_classifier *c, usp_fitted *out, usp_error *err)
{
    usp_safetensors file;
    usp_linear_progress progress;
    usp_session *session = NULL;
    usp_status st = usp_linear_read(c, &file, &progress, err);
    if (st == USP_OK)
        st = usp_linear_session(c, &session, err);
    if (st == USP_OK)
        st = usp_linear_assign(c, &file, c->weight_count, session, err);
    usp_safetensors_clear(&file);
    if (st == USP_OK)
        *out = (usp_fitted){ session, progress.step };
    else
        usp_session_free(session);
    return st;
}

usp_status usp_linear_diverged(const usp_linear_classifier *c, int64_t step, const char *what,
                               usp_error *err)
{
    return usp_fail(err, USP_EDATA,
                    "%s: step %" PRId64
                    ": %s is not finite, so the fit has stopped and saved nothing "
                    "more; scale the real-valued features down, or try a lower rate or clip_norm",
                    c->folder, step, what);
}

/* A new object, or NULL when out of memory. */
static json_t *make_metadata(const usp_linear_classifier *c)
{
    json_t *all = json_pack("{ss ss so}", VERSION_KEY, MODEL_VERSION, "optimizer",
                            optimizer_names[c->optimizer], "classes",
                            json_sprintf("%" PRId32, c->columns.classes));
    for (size_t i = 0; all && i < c->columns.count; i++) {
        entry e = describe(&c->columns.items[i]);
        if (json_object_set_new(all, e.key, json_string(e.text)) != 0) {
            json_decref(all);
            return NULL;
        }
    }
    return all;
}

static usp_status write_file(const usp_linear_classifier *c, const usp_linear_progress *progress,
                             const usp_tensor *values, usp_named_tensor *named, usp_error *err)
{
    for (size_t i = 0; i < c->variable_count; i++) {
        named[i] = (usp_named_tensor){ usp_value_name(c->variables[i]), values[i] };
        if (!usp_all_finite(&values[i]))
            return usp_linear_diverged(c, progress->step, named[i].name, err);
    }
    const void *data[EXTRAS] = { &progress->step, &progress->pass, c->settings,
                                 progress->monitors.data, progress->position.data };
    usp_named_tensor *more = memcpy(named + c->variable_count, extras, sizeof extras);
    for (size_t i = 0; i < EXTRAS; i++)
        more[i].tensor.data = (void *)data[i];
    more[MONITORS].tensor.shape[0] = (int64_t)progress->monitors.size;
    more[POSITION].tensor.shape[0] = (int64_t)progress->position.size;
    size_t count = c->variable_count + (data[POSITION] ? EXTRAS : POSITION);
    json_t *metadata = make_metadata(c);
    usp_status st =
        metadata ? usp_safetensors_write(c->path, metadata, named, count, err) : usp_no_memory(err);
    json_decref(metadata);
    return st;
}

usp_status usp_linear_write(const usp_linear_classifier *c, const usp_linear_progress *progress,
                            usp_error *err)
{
    const usp_run run = { .fetches = { c->variables, c->variable_count } };
    usp_tensor *values = calloc(c->variable_count, sizeof *values);
    usp_named_tensor *named = calloc(c->variable_count + EXTRAS, sizeof *named);
    usp_status st = values && named
                        ? usp_session_run(c->fitted.session, &run, USP_FOREVER, values, err)
                        : usp_no_memory(err);
    if (st == USP_OK)
        st = write_file(c, progress, values, named, err);
    for (size_t i = 0; values && i < c->variable_count; i++)
        usp_tensor_free(&values[i]);
    free(values);
    free(named);
    return st;
}
