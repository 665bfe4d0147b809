/* The reader's names, counters and saved state, and the turns that threads take on it. */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unspool/reader.h>
#include <xxhash.h>

#include "readers/record_file.h"
#include "readers/record_store.h"
#include "src/core/error.h"
#include "src/core/file.h"
#include "src/core/sync.h"

static const usp_format state_format = { .magic = "USPREADR",
                                         .kind = "reader state",
                                         .version = 1 };

/* The names that have been taken. */
typedef struct name_trail {
    uint64_t count;
    uint64_t hash; /* of their last components, in order */
} name_trail;

struct usp_reader {
    /* Fixed once the reader is made. */
    usp_record_rules rules;
    char *encoding;
    usp_cancel *cancel;
    usp_next_name *next_name; /* NULL for a list */
    void *context;
    char **paths;
    size_t path_count;

    /* The mutex guards only the two flags, so it is never held across a wait for input. */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool busy;   /* a thread has the turn */
    bool asking; /* a read is in the callback; until it is back, other reads get no turn */

    /* Only the thread that has the turn changes these; any may read the atomic ones. */
    usp_record_file *file;
    name_trail names;
    atomic_bool on_pipe;
    _Atomic int64_t records, work_units;
};

static usp_status new_reader(const usp_reader_options *options, usp_reader **out, usp_error *err)
{
    usp_record_rules rules;
    *out = NULL;
    usp_status st = usp_record_rules_init(&rules, options, err);
    if (st != USP_OK)
        return st;

    const char *encoding = rules.options.encoding;
    usp_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return usp_no_memory(err);
    pthread_mutex_init(&reader->mutex, NULL);
    usp_cond_init(&reader->changed);
    reader->encoding = encoding ? strdup(encoding) : NULL;
    bool copied = reader->encoding || !encoding;
    st = copied ? usp_cancel_new(true, &reader->cancel, err) : usp_no_memory(err);
    if (st != USP_OK) {
        usp_reader_free(reader);
        return st;
    }
    reader->rules = rules;
    reader->rules.options.encoding = reader->encoding;
    reader->rules.cancel = reader->cancel;
    *out = reader;
    return USP_OK;
}

usp_status usp_reader_new(usp_next_name *next_name, void *context,
                          const usp_reader_options *options, usp_reader **out, usp_error *err)
{
    *out = NULL;
    if (!next_name)
        return usp_fail(err, USP_EINVAL, "a reader needs a callback that names its files");
    usp_status st = new_reader(options, out, err);
    if (st == USP_OK) {
        (*out)->next_name = next_name;
        (*out)->context = context;
    }
    return st;
}

usp_status usp_reader_open(const char *const *paths, size_t path_count,
                           const usp_reader_options *options, usp_reader **out, usp_error *err)
{
    usp_reader *reader;
    *out = NULL;
    usp_status st = new_reader(options, &reader, err);
    if (st != USP_OK)
        return st;
    reader->paths = calloc(path_count ? path_count : 1, sizeof *reader->paths);
    bool ok = reader->paths != NULL;
    for (size_t i = 0; ok && i < path_count; i++) {
        reader->paths[reader->path_count++] = strdup(paths[i]);
        ok = reader->paths[i] != NULL;
    }
    if (!ok) {
        usp_reader_free(reader);
        return usp_no_memory(err);
    }
    *out = reader;
    return USP_OK;
}

void usp_reader_free(usp_reader *reader)
{
    if (!reader)
        return;
    usp_record_file_free(reader->file);
    for (size_t i = 0; reader->paths && i < reader->path_count; i++)
        free(reader->paths[i]);
    free(reader->paths);
    free(reader->encoding);
    usp_cancel_free(reader->cancel);
    pthread_cond_destroy(&reader->changed);
    pthread_mutex_destroy(&reader->mutex);
    free(reader);
}

static usp_status cancelled(usp_error *err)
{
    return usp_fail(err, USP_ECANCELLED, "the reader was cancelled");
}

static usp_status take_reading_turn(usp_reader *reader, usp_deadline *deadline, usp_error *err)
{
    usp_status st = USP_OK;
    pthread_mutex_lock(&reader->mutex);
    while (st == USP_OK) {
        if (usp_cancel_is_set(reader->cancel)) {
            st = cancelled(err);
        } else if (!reader->busy && !reader->asking) {
            reader->busy = true;
            break;
        } else if (!usp_cond_wait(&reader->changed, &reader->mutex, deadline)) {
            st = usp_fail(err, USP_ETIMEOUT, "timed out behind another thread's read");
        }
    }
    pthread_mutex_unlock(&reader->mutex);
    return st;
}

/* Returns whether a read is in the callback, which is to be passed on to end_turn(). */
static bool take_turn(usp_reader *reader)
{
    pthread_mutex_lock(&reader->mutex);
    while (reader->busy)
        pthread_cond_wait(&reader->changed, &reader->mutex);
    reader->busy = true;
    bool asking = reader->asking;
    pthread_mutex_unlock(&reader->mutex);
    return asking;
}

static void end_turn(usp_reader *reader, bool asking)
{
    pthread_mutex_lock(&reader->mutex);
    reader->busy = false;
    reader->asking = asking;
    pthread_cond_broadcast(&reader->changed);
    pthread_mutex_unlock(&reader->mutex);
}

void usp_reader_cancel(usp_reader *reader)
{
    usp_cancel_set(reader->cancel);
    pthread_mutex_lock(&reader->mutex);
    pthread_cond_broadcast(&reader->changed);
    pthread_mutex_unlock(&reader->mutex);
}

static void set_file(usp_reader *reader, usp_record_file *file)
{
    usp_record_file_free(reader->file);
    reader->file = file;
    reader->on_pipe = file && usp_record_file_is_pipe(file);
}

static void extend_trail(name_trail *trail, const char *name)
{
    const char *base = usp_file_base_name(name);
    trail->hash = XXH3_64bits_withSeed(base, strlen(base), trail->hash);
    trail->count++;
}

/* The turn is free meanwhile, so that a callback that waits does not hold up a save or a reset. */
static usp_status ask_for_name(usp_reader *reader, int64_t timeout_ms, const char **name,
                               usp_error *err)
{
    int64_t index = (int64_t)reader->names.count;
    usp_error failure = { 0 };
    end_turn(reader, true);
    usp_status st = reader->next_name(reader->context, index, timeout_ms, name, &failure);
    take_turn(reader);

    if (st == USP_OK)
        return *name ? USP_OK : usp_fail(err, USP_EINVAL, "the callback gave NULL as a file name");
    const char *fallback = st == USP_END        ? "there are no more files"
                           : st == USP_ETIMEOUT ? "timed out waiting for a file name"
                                                : "the callback gave no file name";
    return usp_fail(err, st, "%s", failure.message[0] ? failure.message : fallback);
}

static usp_status open_next_file(usp_reader *reader, usp_deadline *deadline, usp_error *err)
{
    const char *name = NULL;
    usp_status st = USP_OK;
    if (reader->next_name)
        st = ask_for_name(reader, usp_deadline_left(deadline), &name, err);
    else if (reader->names.count < reader->path_count)
        name = reader->paths[reader->names.count];
    else
        st = usp_fail(err, USP_END, "there are no more files");
    if (st != USP_OK)
        return st;

    extend_trail(&reader->names, name);
    usp_record_file *file;
    st = usp_record_file_open(name, &reader->rules, &file, err);
    if (st == USP_ENOMEM)
        return usp_fail(err, USP_ENOMEM, "%s: out of memory", name);
    set_file(reader, file);
    return st;
}

static usp_status read_records(usp_reader *reader, size_t most, usp_deadline *deadline,
                               usp_record_list *out, usp_error *err)
{
    for (;;) {
        usp_status st = reader->file ? USP_OK : open_next_file(reader, deadline, err);
        if (st != USP_OK)
            return st;
        st = usp_record_file_take(reader->file, most, out, err);
        size_t count = out->count;
        reader->records += (int64_t)count;
        if (st == USP_END)
            reader->work_units++;
        if (st != USP_OK && st != USP_ECANCELLED)
            set_file(reader, NULL);
        if (count || st != USP_END)
            return count ? USP_OK : st;

        /* A callback could name empty files without end. */
        if (usp_cancel_is_set(reader->cancel))
            return cancelled(err);
        if (deadline->timeout_ms > 0 && usp_deadline_left(deadline) == 0)
            return usp_fail(err, USP_ETIMEOUT, "timed out among files that have no records");
    }
}

usp_status usp_reader_read_up_to(usp_reader *reader, size_t most, int64_t timeout_ms,
                                 usp_record_list *out, usp_error *err)
{
    if (!usp_record_list_begin(out))
        return usp_no_memory(err);
    if (most == 0)
        return usp_fail(err, USP_EINVAL, "a read must ask for at least one record");

    usp_deadline deadline = { .timeout_ms = timeout_ms };
    usp_status st = take_reading_turn(reader, &deadline, err);
    if (st != USP_OK)
        return st;
    st = read_records(reader, most, &deadline, out, err);
    end_turn(reader, false);
    return st;
}

usp_status usp_reader_read(usp_reader *reader, int64_t timeout_ms, usp_record_list *out,
                           usp_error *err)
{
    return usp_reader_read_up_to(reader, 1, timeout_ms, out, err);
}

int64_t usp_reader_num_records_produced(const usp_reader *reader)
{
    return reader->records;
}

int64_t usp_reader_num_work_units_completed(const usp_reader *reader)
{
    return reader->work_units;
}

void usp_reader_reset(usp_reader *reader)
{
    bool asking = take_turn(reader);
    set_file(reader, NULL);
    reader->records = 0;
    reader->work_units = 0;
    end_turn(reader, asking);
}

bool usp_reader_supports_serialize(const usp_reader *reader)
{
    return !reader->on_pipe;
}

usp_status usp_reader_serialize_state(usp_reader *reader, usp_bytes *out, usp_error *err)
{
    usp_writer body = { 0 };
    usp_record_rules_save(&reader->rules, &body);

    bool asking = take_turn(reader);
    usp_put_u64(&body, (uint64_t)reader->records);
    usp_put_u64(&body, (uint64_t)reader->work_units);
    usp_put_u64(&body, reader->names.count);
    usp_put_u64(&body, reader->names.hash);
    usp_put_u8(&body, reader->file != NULL);
    usp_status st = reader->file ? usp_record_file_save(reader->file, &body, err) : USP_OK;
    end_turn(reader, asking);

    if (st == USP_OK)
        return usp_seal(&state_format, &body, out, err);
    usp_buffer_clear(&body.buffer);
    *out = (usp_bytes){ 0 };
    return st;
}

/* All of a state between the options and the open file. */
typedef struct saved_state {
    int64_t records, work_units;
    name_trail names;
    uint8_t has_file;
} saved_state;

static saved_state parse_state(usp_parser *in)
{
    const uint64_t most = INT64_MAX / 2; /* leaves room to count on */
    saved_state saved = { .records = (int64_t)usp_get_at_most(in, most) };
    saved.work_units = (int64_t)usp_get_at_most(in, most);
    saved.names.count = usp_get_at_most(in, most);
    saved.names.hash = usp_get_u64(in);
    saved.has_file = usp_get_u8(in);
    in->failed |= saved.has_file ? saved.has_file > 1 || !saved.names.count : in->left > 0;
    return saved;
}

static usp_status check_names(const usp_reader *reader, const saved_state *saved, usp_error *err)
{
    if (reader->next_name)
        return USP_OK;

    name_trail ours = { 0 };
    while (ours.count < saved->names.count && ours.count < reader->path_count)
        extend_trail(&ours, reader->paths[ours.count]);
    if (ours.count != saved->names.count || ours.hash != saved->names.hash)
        return usp_fail(err, USP_EMISMATCH,
                        "the list does not start with the %" PRIu64
                        " file name(s) that had been taken when the state was saved",
                        saved->names.count);
    return USP_OK;
}

/* Does all that can fail, and touches nothing in the reader. */
static usp_status prepare(const usp_reader *reader, const usp_buffer *body, saved_state *saved,
                          usp_record_file **file, usp_error *err)
{
    usp_parser in = { .at = body->data, .left = body->size };
    usp_status st = usp_record_rules_match(&reader->rules, &in, err);
    *saved = parse_state(&in);
    if (st == USP_OK && !in.failed)
        st = check_names(reader, saved, err);
    if (st == USP_OK && !in.failed && saved->has_file) {
        const char *name = reader->next_name ? NULL : reader->paths[saved->names.count - 1];
        st = usp_record_file_restore(&in, name, &reader->rules, file, err);
    }
    if (st == USP_OK && in.failed)
        return usp_fail(err, USP_EDATA, "restore: damaged reader state: its fields make no sense");
    return st;
}

usp_status usp_reader_restore_state(usp_reader *reader, const void *data, size_t size,
                                    usp_error *err)
{
    usp_buffer body = { 0 };
    uint32_t version;
    saved_state saved;
    usp_record_file *file = NULL;
    usp_status st = usp_unseal(&state_format, "restore", data, size, &body, &version, err);
    if (st == USP_OK)
        st = prepare(reader, &body, &saved, &file, err);
    usp_buffer_clear(&body);
    if (st != USP_OK)
        return st;

    bool asking = take_turn(reader);
    if (asking) {
        usp_record_file_free(file);
        st = usp_fail(err, USP_ESTATE, "cannot restore while a read is waiting for a file name");
    } else {
        set_file(reader, file);
        reader->names = saved.names;
        reader->records = saved.records;
        reader->work_units = saved.work_units;
    }
    end_turn(reader, asking);
    return st;
}
