/* Compares a pipeline with the reference. */
#include "tests/pipeline/job.h"

#include <inttypes.h>
#include <stdio.h>

#include "pipeline/stream.h"

enum { STATE_WIDTH = 2 };

static int64_t initial_state[STATE_WIDTH] = { 7, -7 };

static char warnings[8192];

static void add_warning(void *context, const char *message)
{
    size_t used = strlen(context);
    snprintf((char *)context + used, sizeof warnings - used, "%s\n", message);
}

const char *collect_warnings(usp_options *options)
{
    warnings[0] = '\0';
    options->warn = add_warning;
    options->warn_context = warnings;
    return warnings;
}

size_t count_of(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static usp_status widen_bytes(void *context, const usp_string *texts, size_t count,
                              const int32_t **ids, const size_t **lengths, usp_error *err)
{
    (void)context;
    (void)err;
    static usp_buffer all, sizes;
    all.size = sizes.size = 0;
    for (const usp_string *text = texts; text < texts + count; text++) {
        assert_true(usp_buffer_append(&sizes, &text->size, sizeof text->size) &&
                    usp_buffer_reserve(&all, text->size * sizeof **ids));
        for (size_t i = 0; i < text->size; i++, all.size += sizeof **ids)
            *(int32_t *)(all.data + all.size) = (uint8_t)text->data[i];
    }
    *ids = (const int32_t *)all.data;
    *lengths = (const size_t *)sizes.data;
    return USP_OK;
}

usp_pipeline *job_open(const job *j, int64_t threads)
{
    const ref_corpus *corpus = &j->corpus;
    const char *paths[REF_FILES];
    for (size_t i = 0; i < corpus->file_count; i++)
        paths[i] = corpus->files[i].path;
    usp_options options = corpus->options;
    options.threads = threads;
    if (j->custom) {
        options.tokens = USP_TOKENS_CUSTOM;
        options.tokenize = widen_bytes;
        options.end_token = '\n';
    }
    usp_pipeline *pipeline;
    if (corpus->block_size == REAL_BLOCK)
        assert_ok(usp_pipeline_open(paths, corpus->file_count, &options, &pipeline, &test_err));
    else
        assert_ok(usp_pipeline_open_blocks(paths, corpus->file_count, &options, corpus->block_size,
                                           &pipeline, &test_err));
    usp_tensor initial = { USP_INT64, 1, { STATE_WIDTH }, initial_state, NULL };
    if (j->has_state)
        assert_ok(usp_pipeline_add_state(pipeline, "h", &initial, &test_err));
    return pipeline;
}

run run_start(job *j, int64_t threads)
{
    return (run){ .job = j, .pipeline = job_open(j, threads) };
}

static void same(const run *r, const char *what, int64_t row, int64_t got, int64_t want)
{
    if (got != want)
        fail_msg("after %" PRId64 " batches, row %" PRId64 ": %s is %" PRId64 ", not %" PRId64,
                 r->place.steps, row, what, got, want);
}

static void same_key(const run *r, int64_t row, usp_string got, const char *want)
{
    if (got.size != strlen(want) || strcmp(got.data, want) != 0)
        fail_msg("after %" PRId64 " batches, row %" PRId64 ": key is \"%s\", not \"%s\"",
                 r->place.steps, row, got.data, want);
}

static void same_steps(const run *r, const char *what, int64_t row, const int32_t *matrix,
                       const int32_t *want)
{
    int64_t unroll = r->job->corpus.options.unroll;
    const int32_t *got = matrix + row * unroll;
    if (memcmp(got, want, (size_t)unroll * sizeof *got) != 0)
        for (int64_t step = 0; step < unroll; step++)
            same(r, what, row, got[step], want[step]);
}

static const int32_t *matrix_of(const usp_options *options, const usp_batch *batch,
                                const char *name)
{
    const usp_tensor *tensor = usp_batch_sequences(batch, name);
    assert_non_null(tensor);
    assert_int_equal(tensor->dtype, options->tokens == USP_TOKENS_FLOATS ? USP_FLOAT32 : USP_INT32);
    assert_int_equal(tensor->rank, 2);
    assert_int_equal(tensor->shape[0], options->batch_size / options->world);
    assert_int_equal(tensor->shape[1], options->unroll);
    return tensor->data;
}

void run_compare(const run *r, usp_batch *batch, const ref_batch *expected)
{
    const usp_options *options = &r->job->corpus.options;
    same(r, "step", 0, usp_batch_step(batch), r->place.steps - 1);
    const usp_string *keys, *next_keys = NULL;
    assert_ok(usp_batch_key(batch, &keys, &test_err));
    if (!options->pack)
        assert_ok(usp_batch_next_key(batch, &next_keys, &test_err));
    const int32_t *tokens = matrix_of(options, batch, "tokens");
    const int32_t *targets = options->targets ? matrix_of(options, batch, "targets") : NULL;
    assert_int_equal(usp_batch_sequences(batch, "targets") != NULL, options->targets);
    assert_int_equal(usp_batch_position(batch) != NULL, options->pack);

    for (int64_t i = 0; i < options->batch_size / options->world; i++) {
        const ref_segment *want = &expected->rows[i];
        same_key(r, i, keys[i], want->key);
        same(r, "insertion_index", i, usp_batch_insertion_index(batch)[i], want->insertion_index);
        same(r, "epoch", i, usp_batch_epoch(batch)[i], want->epoch);
        same(r, "length", i, usp_batch_length(batch)[i], want->length);
        same_steps(r, "a token", i, tokens, want->tokens);
        if (targets)
            same_steps(r, "a target", i, targets, want->targets);
        if (!next_keys) {
            same_steps(r, "a position", i, usp_batch_position(batch), want->position);
            continue;
        }
        same_key(r, i, next_keys[i], want->next_key);
        same(r, "sequence", i, usp_batch_sequence(batch)[i], want->sequence);
        same(r, "sequence_count", i, usp_batch_sequence_count(batch)[i], want->sequence_count);
        same(r, "total_length", i, usp_batch_total_length(batch)[i], want->total_length);
    }
}

/* What is saved for a row is the batch's step and the row's number. */
static void check_and_save_state(const run *r, usp_batch *batch, const ref_batch *expected)
{
    int64_t rows = r->job->corpus.options.batch_size, step = usp_batch_step(batch);
    const usp_tensor *state = usp_batch_state(batch, "h");
    assert_non_null(state);
    const int64_t(*got)[STATE_WIDTH] = state->data;
    int64_t saved[REF_ROWS][STATE_WIDTH];
    for (int64_t i = 0; i < rows; i++) {
        bool continues = expected->rows[i].continues;
        same(r, "state[0]", i, got[i][0], continues ? step - 1 : initial_state[0]);
        same(r, "state[1]", i, got[i][1], continues ? i : initial_state[1]);
        saved[i][0] = step;
        saved[i][1] = i;
    }
    usp_tensor value = { USP_INT64, 2, { rows, STATE_WIDTH }, saved, NULL };
    assert_ok(usp_batch_save_state(batch, "h", &value, &test_err));
}

static void same_error(const run *r, const ref_record *bad)
{
    const ref_corpus *corpus = &r->job->corpus;
    bool too_long = bad->length > (size_t)corpus->options.max_record;
    size_t line = too_long ? bad->line : bad->invalid_line ? bad->invalid_line : bad->unusable_line;
    char place[REF_KEY];
    snprintf(place, sizeof place, "%s:%zu:", corpus->files[bad->file].path, line);
    assert_fails(test_err.status, USP_ERECORD, place);
    assert_fails(test_err.status, USP_ERECORD,
                 too_long            ? "--max-record"
                 : bad->invalid_line ? "--encoding"
                                     : " --");
}

static void same_progress(const run *r, int64_t skipped, int64_t replaced)
{
    const usp_progress *got = usp_pipeline_progress(r->pipeline);
    same(r, "progress in steps", 0, got->steps, r->place.steps);
    same(r, "progress in sequences", 0, got->sequences, r->place.sequences);
    same(r, "progress in tokens", 0, got->tokens, r->place.tokens);
    same(r, "skipped", 0, got->skipped, skipped);
    same(r, "replaced", 0, got->replaced, replaced);
}

static usp_status next_batch(run *r, usp_batch **out)
{
    for (int tries = 0; r->impatient && tries < 20; tries++) {
        usp_status st = usp_pipeline_next(r->pipeline, tries % 10 == 9, out, &test_err);
        if (st != USP_ETIMEOUT)
            return st;
        r->timeouts++;
    }
    return usp_pipeline_next(r->pipeline, PATIENCE_MS, out, &test_err);
}

usp_status run_step(run *r)
{
    static ref_batch expected;
    usp_batch *batch;
    usp_status got = next_batch(r, &batch);
    if (got != USP_OK && got == r->accepted)
        return got;
    usp_status want = ref_next(&r->job->corpus, &r->place, &expected);
    if (got != want)
        fail_msg("after %" PRId64 " batches: status is %d, not %d: %s", r->place.steps, got, want,
                 got == USP_OK ? "" : test_err.message);
    if (got == USP_OK) {
        run_compare(r, batch, &expected);
        if (r->job->has_state)
            check_and_save_state(r, batch, &expected);
        usp_batch_release(batch);
    } else if (got == USP_ERECORD) {
        same_error(r, expected.bad);
    }
    same_progress(r, expected.skipped, expected.replaced);
    return got;
}

bool run_is_far_enough(const run *r)
{
    return r->job->corpus.options.epochs == 0 && r->place.epoch >= 4;
}

usp_status run_steps(run *r, int64_t most)
{
    usp_status st = USP_OK;
    for (int64_t i = 0; i < most && st == USP_OK && !run_is_far_enough(r); i++)
        st = run_step(r);
    return st;
}

void run_finish(run *r, usp_status last)
{
    assert_int_equal(run_steps(r, INT64_MAX), last);
    usp_pipeline_free(r->pipeline);
}

run_mark run_checkpoint(run *r)
{
    run_mark mark = { .place = r->place };
    assert_ok(usp_pipeline_checkpoint(r->pipeline, &mark.bytes, &test_err));
    return mark;
}

void run_restore(run *r, const run_mark *mark)
{
    assert_ok(usp_pipeline_restore(r->pipeline, mark->bytes.data, mark->bytes.size, &test_err));
    r->place = mark->place;
    same_progress(r, r->place.skipped, r->place.replaced);
}

void run_reopen(run *r, const run_mark *mark, int64_t threads)
{
    usp_pipeline_free(r->pipeline);
    r->pipeline = job_open(r->job, threads);
    run_restore(r, mark);
}
