/* Checks what a pipeline would read. It stands where the feeder does, behind the reader threads,
 * and takes the files a group at a time, so that one that cannot be opened ends only its group. */
#include <inttypes.h>
#include <stdlib.h>

#include "pipeline/check.h"
#include "pipeline/check_padding.h"
#include "pipeline/custom.h"
#include "pipeline/expand.h"
#include "pipeline/faults.h"
#include "pipeline/reading.h"
#include "pipeline/shards.h"
#include "src/core/error.h"

enum { LARGEST_GROUP = 4096, LENGTHS_AT_ONCE = 2048, MOST_EMPTY_NAMED = 10 };

typedef struct stream_check {
    usp_checker *checker;
    usp_recipe recipe;
    usp_parcel_pool pool;
    usp_row_model *models[USP_CHECK_MAX_UNROLLS]; /* one for each of the report's unrolls */
    int64_t told;                                 /* bad records */

    int64_t empty_files;

    const usp_corpus *corpus; /* the group */
    size_t file;              /* in it, being read */
    struct {
        int64_t sequences_before, bad_records;
        bool begun, failed, warned;
    } of_file;
} stream_check;

static void add_unroll(usp_check_report *report, int64_t unroll)
{
    size_t at = 0;
    while (at < report->unroll_count && report->unrolls[at].unroll < unroll)
        at++;
    if (at < report->unroll_count && report->unrolls[at].unroll == unroll)
        return;
    memmove(report->unrolls + at + 1, report->unrolls + at,
            (report->unroll_count++ - at) * sizeof *report->unrolls);
    report->unrolls[at].unroll = unroll;
}

static usp_status choose_unrolls(stream_check *self, usp_error *err)
{
    const usp_check_options *given = &self->checker->given;
    usp_check_report *report = self->checker->report;
    const int64_t rows = self->recipe.options.batch_size, own = self->recipe.options.unroll;
    const int64_t most = INT32_MAX / rows, usual[] = { own / 4, own / 2, own * 2, own * 4 };
    if (given->unroll_count >= USP_CHECK_MAX_UNROLLS)
        return usp_fail(err, USP_EINVAL, "at most %d more unrolls can be measured, not %zu",
                        USP_CHECK_MAX_UNROLLS - 1, given->unroll_count);

    report->batch_size = rows;
    add_unroll(report, own);
    for (size_t i = 0; !given->unroll_count && i < sizeof usual / sizeof *usual; i++)
        if (usual[i] >= 1 && usual[i] <= most)
            add_unroll(report, usual[i]);
    for (size_t i = 0; i < given->unroll_count; i++) {
        if (given->unrolls[i] < 1 || given->unrolls[i] > most)
            return usp_fail(err, USP_EINVAL,
                            "with --batch-size %" PRId64 " an unroll is from 1 to %" PRId64
                            ", not %" PRId64,
                            rows, most, given->unrolls[i]);
        add_unroll(report, given->unrolls[i]);
    }
    for (size_t i = 0; i < report->unroll_count; i++)
        if (!(self->models[i] = usp_row_model_new(rows, report->unrolls[i].unroll)))
            return usp_no_memory(err);
    return USP_OK;
}

static const char *file_name(const stream_check *self)
{
    return self->corpus->inputs[self->file].path;
}

static usp_record_place place_of(const stream_check *self, const usp_parcel *parcel, size_t record,
                                 uint32_t lines_further)
{
    int64_t number = (int64_t)(parcel->number_base + usp_parcel_spans(parcel)[record].number);
    return usp_corpus_by_offset(self->corpus, self->file)
               ? (usp_record_place){ .line = -1, .offset = number }
               : (usp_record_place){ .line = number + lines_further, .offset = -1 };
}

static usp_status measure(stream_check *self, const usp_parcel *parcel, usp_error *err)
{
    usp_checker *checker = self->checker;
    usp_check_report *report = checker->report;
    const usp_span *spans = usp_parcel_spans(parcel);
    const size_t records = usp_record_count(&parcel->records);
    uint32_t lengths[LENGTHS_AT_ONCE], longest = (uint32_t)report->longest;
    size_t longest_at = records;
    for (size_t record = 0; record < records;) {
        size_t count = 0;
        int64_t tokens = 0;
        for (; record < records && count < LENGTHS_AT_ONCE; record++) {
            uint32_t length = spans[record].length;
            if (!length)
                continue;
            if (length > longest) {
                longest = length;
                longest_at = record;
            }
            usp_lengths_add(checker->lengths, length);
            tokens += lengths[count++] = length;
        }
        report->sequences += (int64_t)count;
        report->tokens += tokens;
        for (size_t i = 0; i < report->unroll_count; i++)
            usp_row_model_add(self->models[i], lengths, count);
    }
    return longest_at == records
               ? USP_OK
               : usp_checker_set_longest(checker, longest, file_name(self),
                                         place_of(self, parcel, longest_at, 0), err);
}

static bool within(int64_t count, int64_t limit)
{
    return limit <= 0 || count <= limit;
}

static usp_status tell_faults(stream_check *self, const usp_parcel *parcel, usp_error *err)
{
    usp_checker *checker = self->checker;
    const usp_check_options *given = &checker->given;
    usp_status st = USP_OK;
    for (size_t i = 0; st == USP_OK && i < usp_fault_count(&parcel->records); i++) {
        const usp_fault *fault = (const usp_fault *)parcel->records.faults.data + i;
        if (fault->kind == USP_FAULT_EMPTY)
            continue;
        checker->report->bad_records++;
        checker->report->replaced += fault->mended;
        self->of_file.bad_records++;
        if (!given->problem || !within(self->of_file.bad_records, given->most_records_per_file) ||
            !within(++self->told, given->most_records))
            continue;
        usp_error cause;
        usp_fault_explain(&self->recipe, &parcel->records, fault, &cause);
        st = usp_checker_bad_record(checker, file_name(self),
                                    place_of(self, parcel, fault->record, fault->line),
                                    cause.message, fault->mended, err);
    }
    return st;
}

/* An export that failed often leaves an empty file, which is otherwise sound. */
static void end_file(stream_check *self)
{
    if (self->of_file.begun && !self->of_file.failed && !self->of_file.bad_records &&
        self->of_file.sequences_before == self->checker->report->sequences &&
        ++self->empty_files <= MOST_EMPTY_NAMED)
        usp_warn(&self->recipe, "%s: the file gives no sequence", file_name(self));
    memset(&self->of_file, 0, sizeof self->of_file);
    self->of_file.sequences_before = self->checker->report->sequences;
}

/* USP_END after a stream has failed. */
static usp_status inspect(stream_check *self, usp_parcel *parcel, usp_error *err)
{
    if (parcel->task.block == 0)
        end_file(self);
    self->of_file.begun = true;
    self->file = parcel->task.file;
    if (self->of_file.failed) /* the threads go on with a plain file's other blocks */
        return USP_OK;

    if (parcel->notes.size && !self->of_file.warned) { /* unshuffled, there is only one kind */
        self->of_file.warned = true;
        usp_warn_of_cr(&self->recipe, file_name(self));
    }
    usp_status st =
        self->recipe.probe ? usp_custom_tokenize(&self->recipe, &parcel->records, err) : USP_OK;
    if (st == USP_OK)
        st = measure(self, parcel, err);
    if (st == USP_OK)
        st = tell_faults(self, parcel, err);
    if (st != USP_OK || parcel->error.status == USP_OK)
        return st;
    self->of_file.failed = true;
    st = usp_checker_bad_file(self->checker, file_name(self), &parcel->error, err);
    return st == USP_OK && parcel->task.kind == USP_TASK_STREAM ? USP_END : st;
}

/* Reads from the file `*next` to the group's end, or to a stream that fails. The threads stop at
 * such a one, before they have touched the next file. */
static usp_status read_from(stream_check *self, size_t *next, usp_error *err)
{
    usp_checker *checker = self->checker;
    const usp_place start = { .order.lane_files = *next };
    const int64_t bytes_before = checker->report->bytes;
    usp_coordinator *coordinator = NULL;
    usp_reading *reading = NULL;
    usp_status st = usp_coordinator_new(&coordinator, err);
    if (st == USP_OK)
        st = usp_reading_new(self->corpus, &start, &self->pool, &reading, err);
    if (st == USP_OK)
        st = usp_reading_start(reading, coordinator, err);
    while (st == USP_OK) {
        usp_parcel *parcel;
        st = usp_reading_next(reading, usp_deadline_left(&checker->next_progress), &parcel, err);
        if (st == USP_OK) {
            bool ends = parcel->task.kind == USP_TASK_EPOCH_END;
            *next = ends ? self->corpus->count : parcel->task.file + 1;
            if (!ends)
                checker->report->bytes = bytes_before + parcel->bytes_read;
            st = ends ? USP_END : inspect(self, parcel, err);
            usp_parcel_release(parcel);
        }
        if (st == USP_OK || st == USP_ETIMEOUT)
            st = usp_checker_tick(checker, err);
    }
    usp_coordinator_free(coordinator);
    usp_reading_free(reading);
    return st == USP_END ? USP_OK : st;
}

static usp_status read_group(stream_check *self, const usp_corpus *corpus, usp_error *err)
{
    usp_check_report *report = self->checker->report;
    const int64_t bytes_before = report->bytes;
    usp_status st = USP_OK;
    self->corpus = corpus;
    for (size_t next = 0; st == USP_OK && next < corpus->count;)
        st = read_from(self, &next, err);
    if (st == USP_OK)
        end_file(self);
    if (!corpus->pipe) /* with the rest of those that were damaged */
        report->bytes = bytes_before + corpus->bytes;
    return st;
}

/* A group that cannot be opened is halved, down to the one file at fault, and grows again. */
static usp_status read_all(stream_check *self, usp_error *err)
{
    usp_checker *checker = self->checker;
    usp_status st = USP_OK;
    for (size_t at = 0, most = LARGEST_GROUP; st == USP_OK && at < checker->name_count;) {
        const char *const *names = (const char *const *)checker->names + at;
        usp_corpus *corpus;
        usp_error failure;
        size_t size = 0;
        while (size < most && at + size < checker->name_count &&
               usp_name_failure(names[size], &failure) == USP_OK)
            size++;
        if (size && usp_corpus_open(&self->recipe, names, size, &corpus, &failure) == USP_OK) {
            st = read_group(self, corpus, err);
            usp_corpus_free(corpus);
            at += size;
            most = 2 * most < LARGEST_GROUP ? 2 * most : LARGEST_GROUP;
        } else if (size > 1 && failure.status != USP_ENOMEM) {
            most = size / 2;
        } else {
            st = usp_checker_bad_file(checker, names[0], &failure, err);
            at++;
        }
        if (st == USP_OK)
            st = usp_checker_tick(checker, err);
    }
    return st;
}

/* Sizes that the job itself would refuse are refused, though no figure depends on them. */
static usp_status make_recipe(usp_recipe *recipe, usp_options options, usp_error *err)
{
    if (options.rank == USP_RANK_AUTO)
        options.rank = 0;
    usp_status st = usp_shards_settle(&options, err);
    options.shuffle = false;
    options.epochs = options.shards = options.world = 1;
    options.rank = 0;
    if (options.on_error == USP_ON_ERROR_SKIP) /* which gives the same records, but no causes */
        options.on_error = USP_ON_ERROR_STOP;
    return st == USP_OK ? usp_recipe_make(recipe, &options, USP_BLOCK_SIZE, err) : st;
}

usp_status usp_check_stream(usp_checker *checker, const usp_options *options, usp_error *err)
{
    usp_check_report *report = checker->report;
    stream_check self = { .checker = checker };
    usp_parcel_pool_init(&self.pool);
    usp_status st = make_recipe(&self.recipe, *options, err);
    if (st == USP_OK)
        st = choose_unrolls(&self, err);
    if (st == USP_OK)
        st = read_all(&self, err);
    int64_t unnamed = self.empty_files - MOST_EMPTY_NAMED;
    if (st == USP_OK && unnamed > 0)
        usp_warn(&self.recipe, "%" PRId64 " more %s no sequence", unnamed,
                 unnamed == 1 ? "file gives" : "files give");
    for (size_t i = 0; i < report->unroll_count; i++) {
        if (st == USP_OK)
            report->unrolls[i] = usp_row_model_cost(self.models[i], report->tokens);
        usp_row_model_free(self.models[i]);
    }
    usp_parcel_pool_clear(&self.pool);
    usp_recipe_clear(&self.recipe);
    return st;
}
