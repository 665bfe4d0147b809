#include "ingest/storage.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline/overlap.h"
#include "src/core/error.h"
#include "src/core/file.h"

/* The state is replaced at each save, so the lock is on a hidden file beside it. */
static char *name_lock(const char *state)
{
    char *real = realpath(state, NULL), *name;
    if (!real && errno == ENOMEM)
        return NULL;
    const char *path = real ? real : state, *base = usp_file_base_name(path);
    if (asprintf(&name, "%.*s.%.200s.unspool-lock", (int)(base - path), path, base) < 0)
        name = NULL;
    free(real);
    return name;
}

/* Its holder removes the file as it leaves, so one that is no longer there does not count. */
static usp_status lock_file(const char *name, const char *state, int *out, usp_error *err)
{
    for (;;) {
        int fd = open(name, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
        if (fd < 0)
            return usp_fail_write(err, state);
        struct stat held;
        usp_status st = USP_OK;
        if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno != ENOSYS && errno != EOPNOTSUPP)
            st = errno == EWOULDBLOCK
                     ? usp_fail(err, USP_ESTATE, "%s: another run is using this state", state)
                     : usp_fail_write(err, state);
        if (st == USP_OK && (fstat(fd, &held) != 0 || held.st_nlink)) {
            *out = fd;
            return USP_OK;
        }
        close(fd);
        if (st != USP_OK)
            return st;
    }
}

/* Absolute, so that the caller may change its directory. */
static char *anchored(const char *path)
{
    char *here = *path == '/' ? NULL : getcwd(NULL, 0), *whole;
    if (*path != '/' && !here && errno == ENOMEM)
        return NULL;
    if (asprintf(&whole, "%s%s%s", here ? here : "", here ? "/" : "", path) < 0)
        whole = NULL;
    free(here);
    return whole;
}

static usp_status lock_state(usp_storage *store, const char *state, usp_error *err)
{
    store->state = anchored(state);
    char *name = store->state ? name_lock(store->state) : NULL;
    usp_status st = name ? lock_file(name, state, &store->lock, err) : usp_no_memory(err);
    if (st == USP_OK)
        store->lock_name = name;
    else
        free(name);
    return st;
}

usp_status usp_storage_open(usp_storage *store, const char *const *paths, size_t path_count,
                            const usp_ingest_options *options, usp_ledger *ledger, usp_error *err)
{
    const char *state = options->state;
    if (options->resume.data && (state || options->output))
        return usp_fail(err, USP_EINVAL, "a state in memory cannot go with %s",
                        state ? "a state file" : "an output");
    if (state && (!*state || strcmp(state, "-") == 0))
        return usp_fail(err, USP_EINVAL, "--state needs a file, not '%s'", state);
    if (options->resume.data)
        return usp_ledger_decode(ledger, "the state", &options->resume, err);

    const usp_target targets[] = { { "--state", state }, { "-o", options->output } };
    usp_status st = USP_OK;
    if (state || options->output)
        st = usp_check_targets(targets, 2, paths, path_count, NULL, err);
    if (st == USP_OK && state)
        st = lock_state(store, state, err);
    if (st == USP_OK && options->output)
        st = usp_sink_open(options->output, state != NULL, &store->sink, err);
    if (st == USP_OK && state &&
        (st = usp_ledger_decode(ledger, state, NULL, err)) == USP_ENOTFOUND)
        st = USP_OK;
    return st;
}

void usp_storage_clear(usp_storage *store)
{
    usp_sink_free(store->sink);
    if (store->lock_name) {
        unlink(store->lock_name);
        close(store->lock);
    }
    free(store->lock_name);
    free(store->state);
}

usp_status usp_storage_start(usp_storage *store, usp_ledger *ledger, usp_error *err)
{
    usp_status st = USP_OK;
    bool resumed = ledger->has_output && ledger->output.size;
    if (store->sink)
        st = usp_sink_start(store->sink, resumed ? &ledger->output : NULL, store->state, err);
    ledger->dirty |= access(store->state ? store->state : "", F_OK) != 0;
    return st == USP_OK && store->state ? usp_storage_save(store, ledger, err) : st;
}

usp_status usp_storage_save(usp_storage *store, usp_ledger *ledger, usp_error *err)
{
    if (!store->state)
        return usp_fail(err, USP_ESTATE, "the job has no state file to commit to");
    usp_status st = USP_OK;
    if (store->sink) {
        ledger->dirty |= !ledger->has_output || ledger->output.closed != store->finished ||
                         ledger->output.size != usp_sink_size(store->sink);
        /* Even with nothing new, since this is what repeats the failure of a write. */
        st = ledger->dirty ? usp_sink_sync(store->sink, &ledger->output, err)
                           : usp_sink_flush(store->sink, err);
        ledger->has_output = true;
        ledger->output.closed = store->finished;
    }
    if (st != USP_OK || !ledger->dirty)
        return st;

    usp_bytes bytes;
    st = usp_ledger_encode(ledger, &bytes, err);
    if (st == USP_OK)
        st = usp_file_replace(store->state, bytes.data, bytes.size, err);
    usp_bytes_free(&bytes);
    ledger->dirty = st != USP_OK;
    return st;
}
