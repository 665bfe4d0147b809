/* Checks what a usp_reader would read. Each thread takes a whole file at a time, and a block queue
 * puts what they found back in order. */
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "pipeline/check.h"
#include "pipeline/expand.h"
#include "pipeline/options.h"
#include "pipeline/reading.h"
#include "queues/block_queue.h"
#include "src/core/error.h"

enum { RECORDS_AT_ONCE = 4096, FILES_AHEAD = 64 };

typedef struct finding {
    int64_t records, bytes;
    uint32_t longest;
    int64_t longest_place;
    usp_error failure; /* USP_END if there was none */
} finding;

typedef struct reader_check reader_check;

typedef struct worker {
    reader_check *check;
    usp_reader *reader;
    const char *next_name; /* until the reader has taken it */
    usp_record_list list;
    usp_lengths lengths;
} worker;

struct reader_check {
    usp_checker *checker;
    usp_block_queue *queue; /* a finding's number is its file's */
    _Atomic int64_t bytes_read;
    worker *workers;
    size_t worker_count;
};

static usp_status give_name(void *context, int64_t index, int64_t timeout_ms, const char **name,
                            usp_error *err)
{
    (void)index, (void)timeout_ms, (void)err;
    worker *self = context;
    *name = self->next_name;
    self->next_name = NULL;
    return *name ? USP_OK : USP_END;
}

static void measure(worker *self, finding *found)
{
    for (size_t i = 0; i < self->list.count; i++) {
        uint32_t length = (uint32_t)self->list.values[i].size;
        if (length > found->longest || !found->records) {
            found->longest = length;
            found->longest_place = usp_record_list_place(&self->list, i);
        }
        found->records++;
        found->bytes += length;
        usp_lengths_add(&self->lengths, length);
    }
}

/* A reader does not say how far it is in the stored bytes, so the records' stand in until the end.
 */
static void read_file(worker *self, const char *name, finding *found)
{
    struct stat info;
    bool sized = strcmp(name, "-") != 0 && stat(name, &info) == 0 && S_ISREG(info.st_mode);
    int64_t counted = 0;
    self->next_name = name;
    for (bool more = true; more;) {
        more = usp_reader_read_up_to(self->reader, RECORDS_AT_ONCE, USP_FOREVER, &self->list,
                                     &found->failure) == USP_OK;
        measure(self, found);
        int64_t now = sized && (!more || found->bytes > info.st_size) ? info.st_size : found->bytes;
        self->check->bytes_read += now - counted;
        counted = now;
    }
}

static usp_status step(void *context, usp_error *err)
{
    worker *self = context;
    const usp_checker *checker = self->check->checker;
    uint64_t file;
    if (usp_block_queue_reserve(self->check->queue, USP_FOREVER, &file, NULL) != USP_OK ||
        file >= checker->name_count)
        return USP_END;
    finding *found = calloc(1, sizeof *found);
    if (!found)
        return usp_no_memory(err);
    const char *name = checker->names[file];
    if (usp_name_failure(name, &found->failure) == USP_OK)
        read_file(self, name, found);
    usp_status st = usp_block_queue_put(self->check->queue, file, found, err);
    if (st != USP_OK)
        free(found);
    return st;
}

static void stop(void *context, const usp_error *cause)
{
    const reader_check *check = context;
    usp_block_queue_cancel(check->queue, cause);
    for (size_t i = 0; i < check->worker_count; i++)
        usp_reader_cancel(check->workers[i].reader);
}

static usp_status add_finding(reader_check *check, const char *name, const finding *found,
                              usp_error *err)
{
    usp_checker *checker = check->checker;
    usp_check_report *report = checker->report;
    usp_status st = USP_OK;
    if (found->records && (found->longest > report->longest || !report->sequences))
        st = usp_checker_set_longest(checker, found->longest, name,
                                     usp_checker_place(checker, found->longest_place), err);
    report->sequences += found->records;
    report->tokens += found->bytes;
    return st != USP_OK || found->failure.status == USP_END
               ? st
               : usp_checker_bad_file(checker, name, &found->failure, err);
}

static usp_status gather(reader_check *check, usp_error *err)
{
    usp_checker *checker = check->checker;
    usp_status st = USP_OK;
    for (size_t file = 0; st == USP_OK && file < checker->name_count;) {
        void *found = NULL;
        st = usp_block_queue_take(check->queue, usp_deadline_left(&checker->next_progress), &found,
                                  err);
        checker->report->bytes = check->bytes_read;
        if (st == USP_OK)
            st = add_finding(check, checker->names[file++], found, err);
        free(found);
        if (st == USP_OK || st == USP_ETIMEOUT)
            st = usp_checker_tick(checker, err);
    }
    return st;
}

/* A flag that would do nothing is refused, so that nobody takes it to have been checked. */
static usp_status refuse_stream_options(const usp_options *options, usp_error *err)
{
    static const char *const taken[] = { "encoding", "skip-header", "max-record", "threads", NULL };
    usp_options defaults;
    usp_options_init(&defaults, sizeof defaults);
    const usp_option_info *option;
    for (size_t i = 0; (option = usp_option_at(i)); i++) {
        const char *const *name = taken;
        while (*name && strcmp(*name, option->name) != 0)
            name++;
        char given[64], usual[64];
        usp_options_get(options, option->name, given, sizeof given);
        usp_options_get(&defaults, option->name, usual, sizeof usual);
        if (!*name && strcmp(given, usual) != 0)
            return usp_fail(err, USP_EINVAL, "--%s is for a stream of batches, not for a reader",
                            option->name);
    }
    return USP_OK;
}

static usp_status prepare(reader_check *check, const usp_options *options, usp_error *err)
{
    usp_checker *checker = check->checker;
    if (checker->given.unroll_count)
        return usp_fail(err, USP_EINVAL, "unrolls are for a stream of batches, not for a reader");
    if (usp_options_raw(options))
        return usp_fail(err, USP_EINVAL, "a reader checks no text, so it takes no --encoding raw");
    checker->reader = (usp_reader_options){ .max_record = options->max_record,
                                            .skip_header_lines = options->skip_header,
                                            .encoding = options->encoding };
    usp_status st = usp_reader_options_parse(&checker->reader, checker->given.reader, err);
    if (st == USP_OK)
        st = refuse_stream_options(options, err);
    if (st != USP_OK)
        return st;

    size_t count = usp_reading_threads(options);
    count = count < checker->name_count ? count : checker->name_count;
    check->workers = calloc(count, sizeof *check->workers);
    st = check->workers ? usp_block_queue_new(count + FILES_AHEAD, free, &check->queue, err)
                        : usp_no_memory(err);
    while (st == USP_OK && check->worker_count < count) {
        worker *self = &check->workers[check->worker_count++];
        self->check = check;
        st = usp_reader_new(give_name, self, &checker->reader, &self->reader, err);
    }
    return st;
}

usp_status usp_check_with_reader(usp_checker *checker, const usp_options *options, usp_error *err)
{
    reader_check check = { .checker = checker };
    usp_coordinator *coordinator = NULL;
    usp_status st = prepare(&check, options, err);
    if (st == USP_OK)
        st = usp_coordinator_new(&coordinator, err);
    if (st == USP_OK)
        st = usp_coordinator_on_stop(coordinator, stop, &check, err);
    for (size_t i = 0; st == USP_OK && i < check.worker_count; i++)
        st = usp_coordinator_start(coordinator, step, &check.workers[i], err);
    if (st == USP_OK)
        st = gather(&check, err);
    usp_coordinator_free(coordinator);

    for (size_t i = 0; i < check.worker_count; i++) {
        usp_lengths_merge(checker->lengths, &check.workers[i].lengths);
        usp_record_list_free(&check.workers[i].list);
        usp_reader_free(check.workers[i].reader);
    }
    usp_block_queue_free(check.queue);
    free(check.workers);
    return st;
}
