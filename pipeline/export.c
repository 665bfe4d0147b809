/* Data is synced, then the state is saved, then the .npy headers count the new data. So at any
 * moment a header is not ahead of the state, nor the state of the data. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "pipeline/export_format.h"
#include "pipeline/front_end.h"
#include "pipeline/overlap.h"
#include "pipeline/resume.h"
#include "src/core/error.h"
#include "src/core/file.h"
#include "src/core/sized.h"
#include "src/core/sync.h"

enum { SAVE_EVERY_MS = 2000, LONGEST_WAIT_MS = 100 };

struct usp_exporter {
    usp_exporter_options to;
    char output[PATH_MAX], state[PATH_MAX];
    usp_pipeline *pipeline;
    usp_export_files files;
    size_t first_made; /* the length of the first folder of `output` that was made here, or 0 */

    int64_t step;
    int64_t saved_ns;
    uint64_t saved_hash; /* of what the state file stands for */
    /* What must replace a closed state before the output grows. A finished job never needs it. */
    usp_bytes reopened;
    bool unmarked;     /* the state has no data by which to know the output */
    usp_error failure; /* of the pipeline */
    usp_error broken;  /* of writing, after which the output is behind the pipeline */
};

void usp_exporter_options_init(usp_exporter_options *to, size_t size)
{
    const usp_exporter_options defaults = { .size = size,
                                            .save_every_ms = SAVE_EVERY_MS,
                                            .steps = -1 };
    memset(to, 0, size);
    memcpy(to, &defaults, size < sizeof defaults ? size : sizeof defaults);
}

#define RANK_MARK "{rank}"

usp_status usp_rank_path(const char *flag, const char *pattern, const usp_options *options,
                         char *out, size_t capacity, usp_error *err)
{
    if (options->world > 1 && !strstr(pattern, RANK_MARK))
        return usp_fail(err, USP_EINVAL,
                        "with several ranks, %s must contain " RANK_MARK
                        ", so that each has its own file",
                        flag);
    size_t size = (size_t)snprintf(out, capacity, "%s", "");
    for (const char *at = pattern; *at && size < capacity;) {
        bool mark = strncmp(at, RANK_MARK, strlen(RANK_MARK)) == 0;
        size += (size_t)(mark ? snprintf(out + size, capacity - size, "%" PRId64, options->rank)
                              : snprintf(out + size, capacity - size, "%c", *at));
        at += mark ? strlen(RANK_MARK) : 1;
    }
    return size < capacity ? USP_OK : usp_fail(err, USP_EINVAL, "%s: the path is too long", flag);
}

/* Saving. */

static usp_status capture(const usp_exporter *exporter, usp_saved_outputs *outputs, bool closed,
                          usp_bytes *out, usp_error *err)
{
    for (size_t i = 0; i < outputs->count; i++)
        outputs->marks[i].closed = closed;
    usp_bytes_free(out);
    return usp_pipeline_capture(exporter->pipeline, outputs, out, err);
}

static usp_status store(usp_exporter *exporter, usp_bytes *state, usp_error *err)
{
    uint64_t hash = XXH3_64bits(state->data, state->size);
    usp_status st = hash == exporter->saved_hash
                        ? USP_OK
                        : usp_file_replace(exporter->state, state->data, state->size, err);
    exporter->saved_hash = hash;
    usp_bytes_free(state);
    return st;
}

static usp_status sync_outputs(const usp_exporter *exporter, usp_saved_outputs *outputs,
                               usp_error *err)
{
    const usp_export_files *files = &exporter->files;
    *outputs = (usp_saved_outputs){ .format = files->format, .count = files->count };
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < files->count; i++) {
        outputs->shown[i].name = usp_file_base_name(files->at[i].path);
        st = usp_sink_sync(files->at[i].sink, &outputs->marks[i], err);
    }
    return st;
}

static usp_status save_state(usp_exporter *exporter, bool closed, usp_error *err)
{
    usp_saved_outputs outputs;
    usp_bytes state = { 0 };
    closed |= exporter->reopened.data != NULL; /* nothing was written since it was closed */
    usp_status st = sync_outputs(exporter, &outputs, err);
    if (st == USP_OK && closed)
        st = capture(exporter, &outputs, false, &exporter->reopened, err);
    if (st == USP_OK)
        st = capture(exporter, &outputs, closed, &state, err);
    if (st != USP_OK)
        return st;
    exporter->unmarked = outputs.marks[0].size == outputs.marks[0].header;
    return store(exporter, &state, err);
}

static usp_status save(usp_exporter *exporter, bool closed, usp_error *err)
{
    const usp_export_files *files = &exporter->files;
    usp_status st = exporter->to.state ? save_state(exporter, closed, err) : USP_OK;
    for (const usp_export_file *file = files->at; st == USP_OK && file < files->at + files->count;
         file++) {
        st = usp_sink_settle(file->sink, err);
        if (st == USP_OK)
            st = usp_export_update_header(file, usp_sink_size(file->sink), err);
    }
    exporter->saved_ns = usp_now_ns();
    return st;
}

/* Opening. */

static usp_status take_options(usp_exporter *exporter, const usp_exporter_options *given,
                               usp_error *err)
{
    usp_exporter_options *to = &exporter->to;
    usp_exporter_options_init(to, sizeof *to);
    usp_status st = USP_TAKE_INITIALISED(usp_exporter_options, format_name, given, to, err);
    if (st != USP_OK)
        return st;
    const char *why =
        (unsigned)to->format > USP_EXPORT_CUSTOM                    ? "unknown export format"
        : (to->format == USP_EXPORT_CUSTOM) != (to->render != NULL) ? "render goes with "
                                                                      "USP_EXPORT_CUSTOM"
        : !to->output || !*to->output                               ? "the output needs a path"
        : to->state && (!*to->state || !strcmp(to->state, "-"))     ? "--state needs a file, not -"
        : to->save_every_ms < 0 ? "the time between saves cannot be negative"
                                : NULL;
    return why ? usp_fail(err, USP_EINVAL, "%s", why) : USP_OK;
}

static usp_status open_pipeline(usp_exporter *exporter, const char *const *paths, size_t path_count,
                                const usp_options *given, usp_error *err)
{
    usp_exporter_options *to = &exporter->to;
    usp_options options;
    usp_status st = usp_options_take(given, &options, err);
    if (st == USP_OK)
        st = usp_export_shape_stream(to, &options, err);
    if (st == USP_OK)
        st = usp_pipeline_open(paths, path_count, &options, &exporter->pipeline, err);
    if (st != USP_OK)
        return st;

    const usp_options *settled = usp_pipeline_get_options(exporter->pipeline);
    st = usp_rank_path("-o", to->output, settled, exporter->output, PATH_MAX, err);
    to->output = exporter->output;
    if (st != USP_OK || !to->state)
        return st;
    st = usp_rank_path("--state", to->state, settled, exporter->state, PATH_MAX, err);
    to->state = exporter->state;
    return st == USP_OK ? usp_pipeline_check_resumable(exporter->pipeline, err) : st;
}

static usp_status cannot(const char *path, const char *action, usp_error *err)
{
    usp_fail_errno(err, path, action);
    if (err)
        err->status = USP_EIO;
    return USP_EIO;
}

static usp_status make_folder(usp_exporter *exporter, usp_error *err)
{
    char path[PATH_MAX] = "";
    for (size_t size = 0; exporter->output[size];) {
        size += 1 + strcspn(exporter->output + size + 1, "/");
        memcpy(path, exporter->output, size);
        struct stat info;
        if (stat(path, &info) == 0 && S_ISDIR(info.st_mode))
            continue;
        if (mkdir(path, 0777) == 0)
            exporter->first_made = exporter->first_made ? exporter->first_made : size;
        else if (errno != EEXIST || stat(path, &info) != 0 || !S_ISDIR(info.st_mode))
            return cannot(path, "make a directory", err); /* unless another rank just did */
    }
    return USP_OK;
}

/* After a refusal. A folder with anything in it stays. */
static void unmake_folder(usp_exporter *exporter)
{
    for (size_t size = strlen(exporter->output);
         exporter->first_made && size >= exporter->first_made; size--) {
        if (exporter->output[size] && exporter->output[size] != '/')
            continue;
        exporter->output[size] = '\0';
        rmdir(exporter->output);
    }
}

static usp_status lock_outputs(usp_exporter *exporter, const char *const *paths, size_t path_count,
                               const char *resume_from, usp_error *err)
{
    usp_export_files *files = &exporter->files;
    usp_target targets[USP_MAX_OUTPUTS + 1];
    for (size_t i = 0; i < files->count; i++)
        targets[i] = (usp_target){ "-o", files->at[i].path };
    targets[files->count] = (usp_target){ "--state", exporter->to.state };
    usp_status st = usp_check_targets(targets, files->count + 1, paths, path_count,
                                      usp_pipeline_get_options(exporter->pipeline)->vocab, err);
    if (st == USP_OK && resume_from)
        st = usp_check_targets(targets, files->count, &resume_from, 1, NULL, err);

    for (usp_export_file *file = files->at; st == USP_OK && file < files->at + files->count;
         file++) {
        st = usp_sink_open(file->path, exporter->to.state != NULL, &file->sink, err);
        if (st == USP_OK && file->dtype && !usp_sink_is_file(file->sink))
            st = usp_fail(err, USP_EINVAL, "%s: an .npy output must be a regular file", file->path);
        if (st == USP_OK && exporter->to.format == USP_EXPORT_TOKENS &&
            usp_sink_is_terminal(file->sink))
            st = usp_fail(err, USP_EINVAL, "a token file is not for a terminal: name a file");
    }
    return st;
}

static usp_status check_same_job(const usp_exporter *exporter, const usp_checkpoint *own,
                                 const usp_checkpoint *given, usp_error *err)
{
    const char *state = exporter->state, *format = exporter->files.format;
    int64_t world = usp_pipeline_get_options(exporter->pipeline)->world;
    if (!own->outputs.count)
        return usp_fail(err, USP_EMISMATCH,
                        "%s: saved by a job that had no output file, so %s cannot go on from it",
                        state, exporter->output);
    if (strcmp(own->outputs.format, format) != 0)
        return usp_fail(
            err, USP_EMISMATCH,
            "%s: saved by a job that writes %s, but this run writes %s; remove it to start again",
            state, own->outputs.format, format);
    if (own->options.world != world)
        return usp_fail(err, USP_EMISMATCH,
                        "%s: saved with --world %" PRId64 ", but this run has --world %" PRId64
                        ", which needs new outputs and new states",
                        state, own->options.world, world);
    if (given && given->progress.steps > own->progress.steps)
        return usp_fail(err, USP_EMISMATCH,
                        "%s: --resume-from has got further, so %s would lack steps; choose a new "
                        "output and a new state",
                        state, exporter->output);
    return USP_OK;
}

/* Every file is checked before any is cut. */
static usp_status resume(usp_exporter *exporter, const usp_checkpoint *own, usp_error *err)
{
    const usp_export_files *files = &exporter->files;
    const usp_sink_mark *marks = own->outputs.marks;
    usp_status st = usp_pipeline_resume(exporter->pipeline, own, exporter->state, err);
    if (st == USP_OK && own->outputs.count != files->count)
        st = usp_fail(err, USP_EDATA, "%s: damaged checkpoint: it has other outputs",
                      exporter->state);
    for (size_t i = 0; st == USP_OK && i < files->count; i++) {
        st = usp_sink_check(files->at[i].sink, &marks[i], exporter->state, err);
        if (st == USP_OK)
            st = usp_export_check_header(&files->at[i], exporter->state, err);
    }
    /* The header goes first, since with an older copy of the state it is ahead. */
    for (size_t i = 0; st == USP_OK && i < files->count; i++) {
        st = usp_export_update_header(&files->at[i], marks[i].size, err);
        if (st == USP_OK)
            st = usp_sink_start(files->at[i].sink, &marks[i], exporter->state, err);
    }

    usp_saved_outputs outputs;
    usp_bytes state = { 0 };
    if (st == USP_OK)
        st = sync_outputs(exporter, &outputs, err);
    if (st == USP_OK && marks[0].closed)
        st = capture(exporter, &outputs, false, &exporter->reopened, err);
    if (st == USP_OK)
        st = capture(exporter, &outputs, marks[0].closed, &state, err);
    exporter->saved_hash = XXH3_64bits(state.data, state.size);
    exporter->unmarked = marks[0].size == marks[0].header;
    usp_bytes_free(&state);
    return st;
}

/* An earlier output is not emptied for a job whose state plainly cannot be saved. */
static usp_status check_state_folder(const char *state, usp_error *err)
{
    char folder[PATH_MAX + 1];
    (void)snprintf(folder, sizeof folder, "%.*s.", (int)(usp_file_base_name(state) - state), state);
    return access(folder, W_OK | X_OK) == 0 ? USP_OK : cannot(state, "write", err);
}

static usp_status begin(usp_exporter *exporter, usp_error *err)
{
    const usp_export_files *files = &exporter->files;
    usp_status st = exporter->to.state ? check_state_folder(exporter->state, err) : USP_OK;
    if (st == USP_OK && exporter->to.format == USP_EXPORT_ARRAYS)
        st = usp_export_check_folder(exporter->output, files, err);
    for (size_t i = 0; st == USP_OK && i < files->count; i++) {
        st = usp_sink_start(files->at[i].sink, NULL, NULL, err);
        if (st == USP_OK)
            st = usp_export_begin_header(&files->at[i], err);
    }
    return st == USP_OK ? save(exporter, false, err) : st;
}

static usp_status start(usp_exporter *exporter, const char *resume_from, usp_error *err)
{
    usp_checkpoint *own = NULL, *given = NULL;
    usp_status st = resume_from ? usp_checkpoint_load(resume_from, &given, err) : USP_OK;
    if (st == USP_OK && exporter->to.state) {
        st = usp_checkpoint_load(exporter->state, &own, err);
        st = st == USP_ENOTFOUND ? USP_OK : st;
    }
    if (st == USP_OK && own)
        st = check_same_job(exporter, own, given, err);
    else if (st == USP_OK && given)
        st = usp_pipeline_resume(exporter->pipeline, given, resume_from, err);
    if (st == USP_OK)
        st = own ? resume(exporter, own, err) : begin(exporter, err);
    usp_checkpoint_free(own);
    usp_checkpoint_free(given);
    exporter->step = usp_pipeline_progress(exporter->pipeline)->steps;
    exporter->saved_ns = usp_now_ns();
    return st;
}

usp_status usp_exporter_open(const char *const *paths, size_t path_count,
                             const usp_options *options, const usp_exporter_options *to,
                             usp_exporter **out, usp_error *err)
{
    usp_exporter *exporter = calloc(1, sizeof *exporter);
    *out = NULL;
    if (!exporter)
        return usp_no_memory(err);
    usp_status st = take_options(exporter, to, err);
    if (st == USP_OK)
        st = open_pipeline(exporter, paths, path_count, options, err);
    if (st == USP_OK)
        st = usp_export_plan(&exporter->to, exporter->pipeline, &exporter->files, err);
    if (st == USP_OK && to->format == USP_EXPORT_ARRAYS)
        st = make_folder(exporter, err);
    if (st == USP_OK)
        st = lock_outputs(exporter, paths, path_count, to->resume_from, err);
    if (st == USP_OK)
        st = start(exporter, to->resume_from, err);
    if (st != USP_OK) {
        unmake_folder(exporter);
        usp_exporter_free(exporter);
        return st;
    }
    exporter->to.resume_from = NULL;
    exporter->to.format_name = exporter->files.format;
    *out = exporter;
    return USP_OK;
}

void usp_exporter_free(usp_exporter *exporter)
{
    if (!exporter)
        return;
    usp_pipeline_free(exporter->pipeline);
    usp_export_files_clear(&exporter->files);
    usp_bytes_free(&exporter->reopened);
    free(exporter);
}

/* Running. */

static usp_status note_broken(usp_exporter *exporter, usp_status st, usp_error *err)
{
    exporter->broken.status = st;
    return st == USP_OK ? USP_OK : usp_repeat(err, &exporter->broken);
}

usp_status usp_exporter_commit(usp_exporter *exporter, usp_error *err)
{
    usp_status st = exporter->broken.status;
    /* What came just before damage to a file may be wrong itself, so no state vouches for it. */
    if (st == USP_OK && exporter->to.state && exporter->failure.status == USP_EDATA)
        return USP_OK;
    return note_broken(exporter, st == USP_OK ? save(exporter, true, &exporter->broken) : st, err);
}

static usp_status fail(usp_exporter *exporter, usp_error *err)
{
    usp_error *failure = &exporter->failure, later;
    bool wanted = failure->status == USP_ERECORD || !exporter->to.state;
    if (wanted && usp_exporter_commit(exporter, &later) != USP_OK)
        usp_error_set(failure, later.status, "%s; then %s", failure->message, later.message);
    return usp_repeat(err, failure);
}

static usp_status write_batch(usp_exporter *exporter, usp_batch *batch, usp_error *err)
{
    usp_status st = exporter->reopened.data ? store(exporter, &exporter->reopened, err) : USP_OK;
    if (st == USP_OK)
        st = usp_export_batch(&exporter->to, &exporter->files, batch, err);
    usp_batch_release(batch);
    exporter->step++;
    return st == USP_OK && exporter->unmarked && usp_sink_holds_data(exporter->files.at[0].sink)
               ? save(exporter, false, err)
               : st;
}

usp_status usp_exporter_run(usp_exporter *exporter, int64_t timeout_ms, usp_error *err)
{
    usp_error *broken = &exporter->broken;
    if (exporter->failure.status != USP_OK || broken->status != USP_OK)
        return usp_repeat(err, exporter->failure.status != USP_OK ? &exporter->failure : broken);

    usp_deadline deadline = { .timeout_ms = timeout_ms };
    int64_t left = usp_deadline_left(&deadline);
    while (exporter->to.steps < 0 || exporter->step < exporter->to.steps) {
        usp_batch *batch;
        usp_error cause;
        int64_t wait = left < 0 || left > LONGEST_WAIT_MS ? LONGEST_WAIT_MS : left;
        usp_status st = usp_pipeline_next(exporter->pipeline, wait, &batch, &cause);
        if (st == USP_END)
            break;
        if (st != USP_OK && st != USP_ETIMEOUT) {
            exporter->failure = cause;
            return fail(exporter, err);
        }
        st = st == USP_OK ? write_batch(exporter, batch, broken) : USP_OK;
        if (st == USP_OK &&
            (usp_now_ns() - exporter->saved_ns) / 1000000 >= exporter->to.save_every_ms)
            st = save(exporter, false, broken);
        if (st != USP_OK)
            return note_broken(exporter, st, err);
        left = usp_deadline_left(&deadline);
        if (!left)
            return usp_fail(err, USP_ETIMEOUT, "the export is not complete yet");
    }
    return usp_exporter_commit(exporter, err);
}

const usp_progress *usp_exporter_progress(usp_exporter *exporter)
{
    return usp_pipeline_progress(exporter->pipeline);
}

const usp_exporter_options *usp_exporter_get_options(const usp_exporter *exporter)
{
    return &exporter->to;
}
