/* ExportMonitor. Exports arrive and leave by renaming, so a numbered folder is always whole, and
 * the folders are all the state there is. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "learn/folder.h"
#include "learn/monitor.h"
#include "src/core/buffer.h"
#include "src/core/error.h"
#include "src/core/sized.h"

typedef struct exporter {
    char *given_dir;
    size_t keep;
    usp_trainee trainee;
    char *dir;
    char *temporary; /* one name, so that killed jobs leave no litter */
} exporter;

typedef struct export_name {
    char text[24];
} export_name;

static export_name name_of(int64_t step)
{
    export_name name;
    (void)snprintf(name.text, sizeof name.text, "%08" PRId64, step);
    return name;
}

static bool is_folder(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

static usp_status move(const char *from, const char *to, usp_error *err)
{
    if (rename(from, to) == 0)
        return USP_OK;
    return usp_fail_errno(err, to, "move a folder here");
}

static usp_status write_export(const exporter *e, int64_t checkpoint, const char *path,
                               usp_error *err)
{
    usp_status st = usp_folder_make(e->temporary, err);
    if (st == USP_OK)
        st = e->trainee.export_to(e->trainee.context, checkpoint, e->temporary, err);
    if (st == USP_OK)
        st = usp_folder_sync(e->temporary, err);
    if (st == USP_OK)
        st = move(e->temporary, path, err);
    if (st != USP_OK)
        usp_folder_remove(e->temporary, NULL);
    return st;
}

typedef struct listing {
    const char *dir;
    int64_t current;
    usp_buffer steps; /* of int64_t: the other exports */
} listing;

static usp_status note_export(void *context, const char *name, usp_error *err)
{
    listing *l = context;
    int64_t step = strtoll(name, NULL, 10);
    if (step < 0 || step == l->current || strcmp(name, name_of(step).text) != 0)
        return USP_OK;
    char *path = usp_path_join(l->dir, name);
    bool ok = path && (!is_folder(path) || usp_buffer_append(&l->steps, &step, sizeof step));
    free(path);
    return ok ? USP_OK : usp_no_memory(err);
}

static int highest_first(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a < b) - (a > b);
}

static usp_status remove_oldest(const exporter *e, int64_t current, usp_error *err)
{
    listing l = { .dir = e->dir, .current = current };
    usp_status st = usp_folder_list(e->dir, note_export, &l, err);
    int64_t *steps = (int64_t *)l.steps.data;
    size_t count = l.steps.size / sizeof *steps;
    if (count)
        qsort(steps, count, sizeof *steps, highest_first);
    for (size_t i = e->keep - 1; st == USP_OK && i < count; i++) {
        char *path = usp_path_join(e->dir, name_of(steps[i]).text);
        st = path ? move(path, e->temporary, err) : usp_no_memory(err);
        if (st == USP_OK)
            st = usp_folder_remove(e->temporary, err);
        free(path);
    }
    usp_buffer_clear(&l.steps);
    return st;
}

static usp_status export_latest(void *self, usp_error *err)
{
    const exporter *e = self;
    int64_t checkpoint = USP_NO_STEP;
    usp_status st = e->trainee.latest_checkpoint(e->trainee.context, &checkpoint, err);
    if (st != USP_OK || checkpoint < 0)
        return st;
    char *path = usp_path_join(e->dir, name_of(checkpoint).text);
    st = path ? usp_folder_remove(e->temporary, err) : usp_no_memory(err);
    if (st == USP_OK && !is_folder(path))
        st = write_export(e, checkpoint, path, err);
    free(path);
    return st == USP_OK ? remove_oldest(e, checkpoint, err) : st;
}

static usp_status post_step(void *self, int64_t step, bool *stop, usp_error *err)
{
    (void)step, (void)stop;
    return export_latest(self, err);
}

static usp_status begin(void *self, const usp_trainee *trainee, int64_t max_steps, usp_error *err)
{
    (void)max_steps;
    exporter *e = self;
    if (!trainee->latest_checkpoint || !trainee->export_to)
        return usp_fail(err, USP_EINVAL, "needs a trainee with latest_checkpoint and export_to");
    if (!e->given_dir && (!trainee->model_dir || !*trainee->model_dir))
        return usp_fail(err, USP_EINVAL, "needs an export_dir or a model_dir");
    e->trainee = *trainee;
    free(e->dir);
    free(e->temporary);
    e->dir = e->given_dir ? strdup(e->given_dir) : usp_path_join(trainee->model_dir, "export");
    e->temporary = e->dir ? usp_path_join(e->dir, ".export.unspool-tmp") : NULL;
    return e->temporary ? usp_folder_make(e->dir, err) : usp_no_memory(err);
}

static void exporter_free(void *self)
{
    exporter *e = self;
    free(e->given_dir);
    free(e->dir);
    free(e->temporary);
    free(e);
}

usp_status usp_export_monitor_new(const usp_export_monitor_options *given, usp_monitor **out,
                                  usp_error *err)
{
    static const usp_monitor_hooks hooks = { .name = "ExportMonitor",
                                             .begin = begin,
                                             .post_step = post_step,
                                             .end = export_latest,
                                             .free = exporter_free };
    *out = NULL;
    usp_export_monitor_options options = { 0 };
    usp_status st =
        USP_TAKE_SIZED(usp_export_monitor_options, exports_to_keep, given, &options, err);
    if (st != USP_OK)
        return st;
    exporter *e = calloc(1, sizeof *e);
    if (!e)
        return usp_no_memory(err);
    e->keep = options.exports_to_keep ? options.exports_to_keep : 5;
    e->given_dir = options.export_dir ? strdup(options.export_dir) : NULL;
    if (options.export_dir && !e->given_dir) {
        exporter_free(e);
        return usp_no_memory(err);
    }
    return usp_every_n_new(&hooks, e, usp_schedule_of(options.every_n, 1), out, err);
}
