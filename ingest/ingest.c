/* A job goes over the files in passes: a survey, then a visit to each file that has more. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "ingest/front_end.h"
#include "ingest/storage.h"
#include "ingest/verify.h"
#include "ingest/visit.h"
#include "pipeline/expand.h"
#include "src/core/error.h"
#include "src/core/file.h"
#include "src/core/sized.h"
#include "src/core/sync.h"

/* While it follows, looking again takes at most one part in PATIENCE of the time. */
enum { PATIENCE = 10, MOST_UPSETS = 8 };
static const int64_t SHORTEST_PAUSE = USP_SECOND / 20, QUIET_TIME = USP_SECOND;

struct usp_ingest {
    usp_settings settings;
    usp_ledger ledger;
    usp_storage store;
    usp_survey survey;
    usp_visit visit;
    int fd;            /* of the file being visited, or -1 */
    size_t turn;       /* of the next file in the survey's list */
    int64_t survey_at; /* when the next pass may start */
    bool upset;        /* a file changed under this pass, so another is due at once */
    int upsets;        /* such passes in a row */
    usp_error failure;
    usp_ingest_totals totals;

    usp_cancel *cancel;
    pthread_mutex_t mutex; /* only for waking a pause */
    pthread_cond_t cancelled;
};

static usp_ingest *new_job(void)
{
    usp_ingest *job = calloc(1, sizeof *job);
    if (job) {
        job->fd = -1;
        pthread_mutex_init(&job->mutex, NULL);
        usp_cond_init(&job->cancelled);
    }
    return job;
}

static void leave_file(usp_ingest *job)
{
    usp_visit_end(&job->visit);
    if (job->fd >= 0)
        close(job->fd);
    job->fd = -1;
}

void usp_ingest_free(usp_ingest *job)
{
    if (!job)
        return;
    leave_file(job);
    usp_visit_clear(&job->visit);
    usp_names_clear(&job->survey.paths);
    usp_buffer_clear(&job->survey.listed);
    usp_storage_clear(&job->store);
    usp_ledger_clear(&job->ledger);
    usp_recipe_clear(&job->settings.recipe);
    usp_cancel_free(job->cancel);
    pthread_cond_destroy(&job->cancelled);
    pthread_mutex_destroy(&job->mutex);
    free(job);
}

static size_t listed_count(const usp_ingest *job)
{
    return job->survey.listed.size / sizeof(size_t);
}

static size_t listed_at(const usp_ingest *job, size_t turn)
{
    return ((const size_t *)job->survey.listed.data)[turn];
}

static usp_status refuse_pipes(const usp_ingest *job, const char *flag, usp_error *err)
{
    for (size_t i = 0; job->survey.pipes && i < listed_count(job); i++) {
        const usp_entry *entry = usp_entry_at(&job->ledger, listed_at(job, i));
        if (!entry->stamp.regular)
            return usp_fail(err, USP_EINVAL,
                            "%s: a pipe can be read only once, so it cannot go with %s",
                            entry->path, flag);
    }
    return USP_OK;
}

static usp_status begin_pass(usp_ingest *job, usp_error *err)
{
    usp_survey *survey = &job->survey;
    int64_t began = usp_now_ns();
    usp_status st = usp_survey_run(survey, err);
    int64_t now = usp_now_ns(), pause = (now - began) * PATIENCE;
    job->survey_at = now + (pause > SHORTEST_PAUSE ? pause : SHORTEST_PAUSE);
    job->turn = 0;
    job->upsets = job->upset ? job->upsets + 1 : 0;
    job->upset = false;
    if (st == USP_OK && job->store.state)
        st = refuse_pipes(job, "--state", err);
    /* Reading a pipe is following it. */
    if (st == USP_OK && survey->pipes && survey->pipes == survey->paths.size / sizeof(char *))
        survey->follow = false;
    if (st == USP_OK && survey->follow)
        st = refuse_pipes(job, "--follow and other files", err);
    if (st != USP_OK)
        survey->listed.size = 0;
    return st;
}

static usp_status copy_paths(usp_buffer *copies, const char *const *paths, size_t count,
                             usp_error *err)
{
    if (!count || !paths)
        return usp_fail(err, USP_EINVAL, "no input file given");
    for (size_t i = 0; i < count; i++) {
        if (!paths[i])
            return usp_fail(err, USP_EINVAL, "path %zu is NULL", i);
        char *copy = strdup(paths[i]);
        if (!copy || !usp_buffer_append(copies, &copy, sizeof copy)) {
            free(copy);
            return usp_no_memory(err);
        }
    }
    return USP_OK;
}

static usp_status open_job(usp_ingest *job, const char *const *paths, size_t path_count,
                           const usp_options *text, const usp_ingest_options *options,
                           usp_error *err)
{
    usp_status st = usp_cancel_new(true, &job->cancel, err);
    job->survey = (usp_survey){ .ledger = &job->ledger,
                                .recipe = &job->settings.recipe,
                                .cancel = job->cancel,
                                .follow = options->follow,
                                .reread = options->reread };
    job->visit.settings = &job->settings;
    job->visit.ledger = &job->ledger;
    if (st == USP_OK)
        st = copy_paths(&job->survey.paths, paths, path_count, err);
    if (st == USP_OK)
        st = usp_settings_make(&job->settings, text, options, err);
    job->settings.reader.cancel = job->cancel;
    if (st == USP_OK)
        st = usp_recipe_splitter(&job->settings.recipe, &job->visit.splitter, err);
    job->visit.splitter.keep_blank = true;
    if (st == USP_OK)
        st = usp_storage_open(&job->store, paths, path_count, options, &job->ledger, err);
    if (st == USP_OK)
        st = usp_settings_apply(&job->settings, options, &job->ledger,
                                options->state ? options->state : "the state", err);
    if (st == USP_OK)
        st = begin_pass(job, err);
    if (st == USP_OK && options->resume.data)
        st = refuse_pipes(job, "a state", err);
    return st == USP_OK ? usp_storage_start(&job->store, &job->ledger, err) : st;
}

usp_status usp_ingest_open(const char *const *paths, size_t path_count, const usp_options *text,
                           const usp_ingest_options *options, usp_ingest **out, usp_error *err)
{
    usp_ingest_options taken = { 0 };
    *out = NULL;
    usp_status st = USP_TAKE_SIZED(usp_ingest_options, reread, options, &taken, err);
    if (st != USP_OK)
        return st;
    usp_ingest *job = new_job();
    if (!job)
        return usp_no_memory(err);
    st = open_job(job, paths, path_count, text, &taken, err);
    if (st == USP_OK)
        *out = job;
    else
        usp_ingest_free(job);
    return st;
}

/* Nothing in a file says that it is complete, so one that is a record must have lain still. */
static bool is_restless(const usp_ingest *job, const usp_entry *entry)
{
    bool whole = job->settings.reader.options.kind == USP_READER_FILE ||
                 job->settings.recipe.rules.split == USP_SPLIT_FILE;
    if (!whole || !job->settings.reader.holds_back || !entry->stamp.regular)
        return false;
    int64_t age = usp_stamp_age(&entry->stamp);
    return age < QUIET_TIME && age > -QUIET_TIME;
}

static bool is_due(const usp_ingest *job, const usp_entry *entry)
{
    return entry->reach != USP_FINISHED &&
           !(entry->reach == USP_HELD && job->settings.reader.holds_back) &&
           entry->not_before <= usp_now_ns() && !is_restless(job, entry);
}

/* Whether a file that changed since the survey can be left to another pass. */
static bool put_off(usp_ingest *job)
{
    bool can = !job->survey.pipes && job->upsets < MOST_UPSETS;
    job->upset |= can;
    if (can)
        job->turn = listed_count(job); /* so that the files stay in order */
    return can;
}

/* USP_END if the file is put off. */
static usp_status enter_file(usp_ingest *job, size_t index, usp_error *err)
{
    usp_entry *entry = usp_entry_at(&job->ledger, index);
    usp_stamp now = { 0 };
    int64_t size;
    usp_status st = usp_file_open(AT_FDCWD, entry->path, &job->fd, &size, err);
    if (st != USP_OK)
        return st == USP_ENOTFOUND && (job->survey.follow || put_off(job)) ? USP_END : st;
    if (!entry->stamp.regular)
        return usp_visit_begin(&job->visit, entry, job->fd, USP_SIZE_OF_PIPE, err);

    if (!usp_stamp_take(entry->path, job->fd, &now))
        return usp_fail_errno(err, entry->path, "open");
    if (!usp_same_inode(&now, &entry->stamp) && put_off(job))
        return USP_END;
    st = usp_entry_refresh(&job->survey, entry, entry->path, job->fd, &now, err);
    return st == USP_OK ? usp_visit_begin(&job->visit, entry, job->fd, (int64_t)now.size, err) : st;
}

/* Takes what the file has next, or leaves it. The chunk may be empty. */
static usp_status read_on(usp_ingest *job, size_t most, usp_ingest_chunk *out, usp_error *err)
{
    usp_stamp now;
    usp_status st = USP_OK;
    if (!job->visit.entry) {
        size_t index = listed_at(job, job->turn++);
        if (!is_due(job, usp_entry_at(&job->ledger, index)))
            return USP_OK;
        st = enter_file(job, index, err);
    }
    if (st == USP_OK)
        st = usp_visit_take(&job->visit, most, out, err);
    if (st == USP_OK)
        return st;

    usp_entry *entry = job->visit.entry;
    if (entry && st == USP_EDATA && usp_stamp_take(entry->path, job->fd, &now) &&
        (int64_t)now.size < job->visit.size && put_off(job))
        st = USP_END; /* the survey decides what a file that shrinks means */
    else if (entry && job->survey.follow)
        entry->not_before = usp_now_ns() + job->visit.overhead * PATIENCE;
    leave_file(job);
    return st == USP_END ? USP_OK : st;
}

/* Whether it is time for the next pass. */
static bool pause_until_survey(usp_ingest *job, usp_deadline *deadline)
{
    int64_t left = usp_deadline_left(deadline),
            due = (job->survey_at - usp_now_ns() + 999999) / 1000000;
    if (due <= 0)
        return true;
    usp_deadline pause = { .timeout_ms = left >= 0 && left < due ? left : due };
    pthread_mutex_lock(&job->mutex);
    while (!usp_cancel_is_set(job->cancel) && usp_cond_wait(&job->cancelled, &job->mutex, &pause))
        ;
    pthread_mutex_unlock(&job->mutex);
    return false;
}

static usp_status advance(usp_ingest *job, size_t most, usp_deadline *deadline,
                          usp_ingest_chunk *out, usp_error *err)
{
    for (bool surveyed = false;;) {
        usp_status st = USP_OK;
        bool idle = false;
        if (usp_cancel_is_set(job->cancel))
            return usp_fail(err, USP_ECANCELLED, "the job was cancelled");
        if (job->visit.entry || job->turn < listed_count(job)) {
            st = read_on(job, most, out, err);
        } else if (!job->upset && !job->survey.follow) {
            return usp_fail(err, USP_END, "the files have ended");
        } else if (job->upset ||
                   (!(surveyed && !deadline->timeout_ms) && pause_until_survey(job, deadline))) {
            st = begin_pass(job, err);
            surveyed = true;
        } else {
            idle = true;
        }
        if (st != USP_OK || out->count)
            return st;
        if ((idle || deadline->timeout_ms) && !usp_deadline_left(deadline))
            return usp_fail(err, USP_ETIMEOUT, "no record came in time");
    }
}

usp_status usp_ingest_next(usp_ingest *job, size_t most, int64_t timeout_ms, usp_ingest_chunk *out,
                           usp_error *err)
{
    *out = (usp_ingest_chunk){ 0 };
    if (!most)
        return usp_fail(err, USP_EINVAL, "at least 1 record must be asked for");
    if (job->failure.status != USP_OK)
        return usp_repeat(err, &job->failure);
    usp_error cause;
    usp_status st = advance(job, most, &(usp_deadline){ .timeout_ms = timeout_ms }, out, &cause);
    if (st == USP_OK)
        return st;
    cause.status = st;
    if (st != USP_ETIMEOUT)
        job->failure = cause;
    return usp_repeat(err, &cause);
}

void usp_ingest_cancel(usp_ingest *job)
{
    pthread_mutex_lock(&job->mutex);
    usp_cancel_set(job->cancel);
    pthread_cond_broadcast(&job->cancelled);
    pthread_mutex_unlock(&job->mutex);
}

usp_status usp_ingest_write(usp_ingest *job, const void *data, size_t size, usp_error *err)
{
    if (!job->store.sink || job->store.finished)
        return usp_fail(err, USP_ESTATE, "the job %s",
                        job->store.sink ? "has finished" : "has no output");
    usp_status st = usp_sink_write(job->store.sink, data, size, err);
    return st == USP_OK ? usp_sink_flush(job->store.sink, err) : st;
}

usp_status usp_ingest_commit(usp_ingest *job, usp_error *err)
{
    return usp_storage_save(&job->store, &job->ledger, err);
}

usp_status usp_ingest_finish(usp_ingest *job, usp_error *err)
{
    job->store.finished = true;
    return usp_ingest_commit(job, err);
}

usp_status usp_ingest_state(usp_ingest *job, usp_bytes *out, usp_error *err)
{
    *out = (usp_bytes){ 0 };
    if (job->store.sink)
        return usp_fail(err, USP_EINVAL, "a job with an output keeps its state in a file");
    usp_status st = refuse_pipes(job, "a state", err);
    return st == USP_OK ? usp_ledger_encode(&job->ledger, out, err) : st;
}

const usp_ingest_totals *usp_ingest_progress(usp_ingest *job)
{
    const usp_ledger *ledger = &job->ledger;
    usp_ingest_totals totals = { .records = (int64_t)ledger->records,
                                 .skipped = (int64_t)ledger->skipped,
                                 .replaced = (int64_t)ledger->replaced,
                                 .amended = (int64_t)ledger->amended,
                                 .output_size =
                                     ledger->has_output ? (int64_t)ledger->output.size : -1 };
    for (size_t i = 0; i < listed_count(job); i++) {
        const usp_entry *entry = usp_entry_at(ledger, listed_at(job, i));
        totals.held +=
            entry->reach == USP_HELD || (entry->reach == USP_HAS_MORE && is_restless(job, entry));
        totals.bytes_read +=
            (int64_t)(entry->reach == USP_FINISHED ? entry->stamp.size : entry->print.size);
        totals.bytes_total += (int64_t)entry->stamp.size;
    }
    totals.bytes_total = job->survey.pipes ? -1 : totals.bytes_total;
    job->totals = totals;
    return &job->totals;
}

usp_status usp_ingest_inspect(const char *path, usp_ingest **out, usp_error *err)
{
    *out = NULL;
    if (access(path, F_OK) != 0)
        return usp_fail_errno(err, path, "open");
    if (!usp_is_ledger(path))
        return usp_fail(err, USP_EMISMATCH, "%s: not an unspool ingestion state", path);
    usp_ingest *job = new_job();
    usp_status st = job ? usp_ledger_decode(&job->ledger, path, NULL, err) : usp_no_memory(err);
    if (st != USP_OK) {
        usp_ingest_free(job);
        return st;
    }
    usp_error_set(&job->failure, USP_ESTATE, "%s: the state was opened only to be looked at", path);
    *out = job;
    return USP_OK;
}

bool usp_ingest_setting_at(const usp_ingest *job, size_t index, const char **name,
                           const char **value)
{
    return usp_ledger_setting_at(&job->ledger, index, name, value);
}

bool usp_ingest_file_at(const usp_ingest *job, size_t index, usp_ingest_file *out)
{
    if (index >= usp_entry_count(&job->ledger))
        return false;
    const usp_entry *entry = usp_entry_at(&job->ledger, index);
    *out =
        (usp_ingest_file){ .path = entry->path,
                           .size = (int64_t)entry->stamp.size,
                           .passed = (int64_t)entry->mark.number + (entry->open != USP_NONE_OPEN),
                           .finished = entry->reach == USP_FINISHED };
    return true;
}
