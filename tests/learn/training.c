#include "tests/learn/training.h"

#include <dirent.h>
#include <stdio.h>

char happened[4096];

void note(const char *format, ...)
{
    size_t size = strlen(happened);
    va_list args;
    va_start(args, format);
    int more = vsnprintf(happened + size, sizeof happened - size, format, args);
    va_end(args);
    assert_true((size_t)more < sizeof happened - size);
}

void note_line(void *context, const char *line)
{
    (void)context;
    note("%s|", line);
}

static usp_status step_begin(void *self, int64_t step, usp_list *fetches, usp_error *err)
{
    (void)err;
    recorder *r = self;
    if (!r->brief)
        note("b%d ", (int)step);
    *fetches = (usp_list){ &r->fetch, r->fetch != NULL };
    return USP_OK;
}

static usp_status step_end(void *self, int64_t step, const usp_tensor *outputs, bool *stop,
                           usp_error *err)
{
    recorder *r = self;
    if (r->fail_at && step == r->fail_at)
        return usp_error_set(err, USP_END, "broke down");
    note("%s%d", r->brief ? "" : "e", (int)step);
    if (r->fetch)
        note("=%g", number_at(outputs, 0));
    note(" ");
    r->count++;
    *stop = r->stop_at && step == r->stop_at;
    return USP_OK;
}

static usp_status post_step(void *self, int64_t step, bool *stop, usp_error *err)
{
    (void)stop, (void)err;
    if (!((recorder *)self)->brief)
        note("p%d ", (int)step);
    return USP_OK;
}

static usp_status epoch_edge(void *self, int64_t epoch, usp_error *err)
{
    (void)self, (void)err;
    note("epoch%d ", (int)epoch);
    return USP_OK;
}

static usp_status save(void *self, usp_string *state, usp_error *err)
{
    (void)err;
    *state = (usp_string){ (const char *)&((recorder *)self)->count, sizeof(int64_t) };
    return USP_OK;
}

static usp_status restore(void *self, usp_string state, uint32_t version, usp_error *err)
{
    (void)err;
    recorder *r = self;
    assert_int_equal(state.size, sizeof r->count);
    memcpy(&r->count, state.data, state.size);
    r->restored_version = version;
    return USP_OK;
}

static void recorder_free(void *self)
{
    ((recorder *)self)->freed++;
}

const usp_monitor_hooks recorder_hooks = {
    .name = "recorder",
    .epoch_begin = epoch_edge,
    .epoch_end = epoch_edge,
    .step_begin = step_begin,
    .step_end = step_end,
    .post_step = post_step,
    .version = 2,
    .save = save,
    .restore = restore,
    .free = recorder_free,
};

static usp_status latest_checkpoint(void *context, int64_t *step, usp_error *err)
{
    (void)err;
    if (((model *)context)->checkpoint)
        *step = ((model *)context)->checkpoint;
    return USP_OK;
}

static usp_status evaluate(void *context, int64_t checkpoint, void *data, usp_metrics *out,
                           usp_error *err)
{
    model *m = context;
    if (m->broken)
        return usp_error_set(err, USP_EIO, "cannot evaluate");
    note("%s%d ", (const char *)data, (int)checkpoint);
    m->metrics[0] = (usp_metric){ "accuracy", -m->losses[checkpoint / 10] };
    m->metrics[1] = (usp_metric){ "loss", m->losses[checkpoint / 10] };
    *out = (usp_metrics){ m->metrics, 2 };
    return USP_OK;
}

static usp_status export_to(void *context, int64_t checkpoint, const char *folder, usp_error *err)
{
    char path[1024];
    assert_string_equal(listing_of(folder), "");
    (void)snprintf(path, sizeof path, "%s/weights%d", folder, (int)checkpoint);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fclose(file);
    if (((model *)context)->broken)
        return usp_error_set(err, USP_EIO, "cannot export");
    note("export%d ", (int)checkpoint);
    return USP_OK;
}

usp_trainee trainee_of(model *m, const char *model_dir)
{
    return (usp_trainee){ .model_dir = model_dir, m, latest_checkpoint, evaluate, export_to };
}

const char *listing_of(const char *folder)
{
    static char text[1024];
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    size_t size = 0;
    assert_true(count >= 2);
    text[0] = '\0';
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (name[strspn(name, ".")] && size < sizeof text)
            size += (size_t)snprintf(text + size, sizeof text - size, "%s ", name);
        free(entries[i]);
    }
    free(entries);
    return text;
}
