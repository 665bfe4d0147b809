/* What a checkpoint holds, and the ones that a restore refuses. */
#include "tests/pipeline/job.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "pipeline/checkpoint.h"
#include "src/core/wire.h"

static const usp_format format = { "USPLCKPT", "checkpoint", 1 };

/* Rows from plain and compressed files, open lanes, and a state. */
static void make_job(job *j, bool shuffle)
{
    job_init(j, 64);
    j->has_state = true;
    usp_options *options = &j->corpus.options;
    options->batch_size = 4;
    options->unroll = 16;
    options->targets = true;
    options->shuffle = shuffle;
    options->shuffle_window = 192;
    job_add_sample(j, VARIANT_PLAIN, 600, 0);
    job_add_sample(j, VARIANT_GZIP, 600, 100);
    job_add_sample(j, VARIANT_LZ4_LINKED, 600, 100);
    ref_prepare(&j->corpus);
}

static usp_status restore(usp_pipeline *pipeline, const usp_bytes *bytes)
{
    return usp_pipeline_restore(pipeline, bytes->data, bytes->size, &test_err);
}

static void test_every_cut_and_flip_is_refused_and_changes_nothing(void **state)
{
    (void)state;
    job j;
    make_job(&j, true);
    run r = run_start(&j, 2);
    run_steps(&r, 10);
    run_mark mark = run_checkpoint(&r);
    uint8_t *bytes = mark.bytes.data;
    for (size_t i = 0; i < mark.bytes.size; i++) {
        void *start = malloc(i + !i); /* exact, so that a read past the cut shows */
        assert_non_null(start);
        assert_fails(restore(r.pipeline, &(usp_bytes){ memcpy(start, bytes, i), i }), USP_EDATA,
                     "damaged");
        free(start);
        for (int bit = 0; bit < 8; bit++) {
            bytes[i] ^= 1U << bit;
            assert_fails(restore(r.pipeline, &mark.bytes), USP_EDATA, "damaged");
            bytes[i] ^= 1U << bit;
        }
        if (i % 100 == 0)
            assert_int_equal(run_step(&r), USP_OK);
    }
    run_finish(&r, USP_END);
    usp_bytes_free(&mark.bytes);
    job_free(&j);
}

/* A body that makes some sense may be accepted, but its stream must then end. */
static bool try_body(usp_pipeline *pipeline, const usp_buffer *body, size_t size)
{
    usp_writer writer = { 0 };
    usp_bytes sealed;
    usp_put_raw(&writer, body->data, size);
    assert_ok(usp_seal(&format, &writer, &sealed, &test_err));
    usp_status st = restore(pipeline, &sealed);
    usp_bytes_free(&sealed);
    if (st != USP_OK) {
        assert_true(st == USP_EDATA || st == USP_EMISMATCH);
        return false;
    }
    for (int steps = 0; st == USP_OK; steps++) {
        usp_batch *batch;
        assert_true(steps < 200);
        assert_ok(usp_pipeline_checkpoint(pipeline, &sealed, &test_err));
        usp_bytes_free(&sealed);
        st = usp_pipeline_next(pipeline, PATIENCE_MS, &batch, &test_err);
        if (st != USP_OK)
            break;
        const usp_string *keys;
        assert_ok(usp_batch_key(batch, &keys, &test_err));
        assert_ok(usp_batch_save_state(batch, "h", usp_batch_state(batch, "h"), &test_err));
        usp_batch_release(batch);
    }
    assert_true(st == USP_END || st == USP_EDATA || st == USP_EMISMATCH);
    return true;
}

static void test_changed_bodies_that_are_sealed_again(void **state)
{
    (void)state;
    static const struct {
        bool shuffle;
        int64_t steps;
    } cases[] = { { false, 5 }, { false, 17 }, { true, 14 } };
    for (size_t c = 0; c < COUNT(cases); c++) {
        job j;
        make_job(&j, cases[c].shuffle);
        run r = run_start(&j, 1);
        run_steps(&r, cases[c].steps);
        run_mark mark = run_checkpoint(&r);
        usp_buffer body = { 0 };
        uint32_t version;
        assert_ok(
            usp_unseal(&format, "", mark.bytes.data, mark.bytes.size, &body, &version, &test_err));
        assert_true(try_body(r.pipeline, &body, body.size));
        for (size_t i = 0; i < body.size; i += case_stride) {
            assert_false(try_body(r.pipeline, &body, i));
            uint8_t was = body.data[i];
            body.data[i] = (uint8_t)((int[]){ was + 1, was - 1, was ^ 0x10 })[rng_below(&j.rng, 3)];
            try_body(r.pipeline, &body, body.size);
            body.data[i] = was;
        }
        run_restore(&r, &mark);
        run_finish(&r, USP_END);
        usp_buffer_clear(&body);
        usp_bytes_free(&mark.bytes);
        job_free(&j);
    }
}

static void test_a_row_must_be_numbered_as_its_file_is(void **state)
{
    (void)state;
    for (int shuffle = 0; shuffle < 2; shuffle++) {
        job j;
        make_job(&j, shuffle);
        run r = run_start(&j, 1);
        usp_checkpoint *saved = NULL;
        do {
            usp_checkpoint_free(saved);
            assert_int_equal(run_step(&r), USP_OK);
            run_mark mark = run_checkpoint(&r);
            assert_ok(
                usp_checkpoint_decode("", mark.bytes.data, mark.bytes.size, &saved, &test_err));
            usp_bytes_free(&mark.bytes);
        } while (saved->rows[0].shown.insertion_index < 0 || saved->rows[0].shown.offset < 0);

        usp_bytes forged;
        saved->rows[0].shown.line = shuffle ? 1 << 30 : -1;
        assert_ok(usp_checkpoint_encode(saved, &forged, &test_err));
        assert_fails(restore(r.pipeline, &forged), USP_EMISMATCH, "no longer there");
        run_finish(&r, USP_END);
        usp_bytes_free(&forged);
        usp_checkpoint_free(saved);
        job_free(&j);
    }
}

static void test_a_later_version_is_refused(void **state)
{
    (void)state;
    usp_writer body = { 0 };
    usp_bytes sealed;
    usp_checkpoint *checkpoint;
    usp_put_text(&body, "anything");
    assert_ok(usp_seal(&(usp_format){ "USPLCKPT", "checkpoint", 2 }, &body, &sealed, &test_err));
    const char *path = scratch_file("later", sealed.data, sealed.size);
    assert_fails(usp_checkpoint_load(path, &checkpoint, &test_err), USP_EDATA, "version 2");
    usp_bytes_free(&sealed);
}

static void test_each_option_that_shapes_the_stream_must_stay(void **state)
{
    (void)state;
    static const char *const changes[][3] = {
        { "batch-size", "4", "5" },     { "unroll", "16", "17" },
        { "split", "line", "1K" },      { "targets", "true", "false" },
        { "pack", "false", "true" },    { "shuffle", "true", "false" },
        { "seed", "0", "1" },           { "shuffle-window", "192", "1M" },
        { "encoding", "utf-8", "raw" }, { "delimiter", "\\n", "\\t" },
        { "skip-header", "0", "1" },
    };
    job j;
    make_job(&j, true);
    run first = run_start(&j, 1);
    run_steps(&first, 3);
    run_mark mark = run_checkpoint(&first);
    usp_pipeline_free(first.pipeline);
    for (size_t i = 0; i < COUNT(changes); i++) {
        const char *name = changes[i][0];
        char message[128];
        snprintf(message, sizeof message, "--%s %s, but this run has --%s %s", name, changes[i][1],
                 name, changes[i][2]);
        job other = j;
        assert_ok(usp_options_set(&other.corpus.options, name, changes[i][2], &test_err));
        usp_pipeline *pipeline = job_open(&other, 1);
        assert_fails(restore(pipeline, &mark.bytes), USP_EMISMATCH, message);
        usp_pipeline_free(pipeline);
    }
    usp_bytes_free(&mark.bytes);
    job_free(&j);
}

static void flip_byte(const char *path, size_t offset)
{
    int fd = open(path, O_RDWR);
    uint8_t byte;
    assert_int_equal(pread(fd, &byte, 1, (off_t)offset), 1);
    byte ^= 1;
    assert_int_equal(pwrite(fd, &byte, 1, (off_t)offset), 1);
    close(fd);
}

/* Some of these fail late, when the new rows are half filled. */
static void test_edits_that_a_resume_sees_leave_the_pipeline_as_it_was(void **state)
{
    (void)state;
    job j;
    job_init(&j, 4096);
    j.has_state = true;
    j.corpus.options.batch_size = 2;
    j.corpus.options.unroll = 500;
    j.corpus.options.split = 20000;
    job_add_sample(&j, VARIANT_PLAIN, 100000, 0);
    ref_prepare(&j.corpus);
    const ref_file *file = &j.corpus.files[0];
    run ahead = run_start(&j, 1);
    run_steps(&ahead, 55);
    run_mark mark = run_checkpoint(&ahead);
    const ref_row *rows = mark.place.rows;
    assert_true(rows[0].record && rows[1].record && mark.place.sequences == 4);
    usp_pipeline_free(ahead.pipeline);

    const size_t places[] = { 0,
                              4095,
                              file->records[4].start - 4096,
                              file->records[4].start - 2,
                              rows[0].record->start + (size_t)rows[0].done,
                              rows[1].record->start + (size_t)rows[1].done + 1023 };
    for (size_t i = 0; i < COUNT(places); i++) {
        run r = run_start(&j, 1);
        flip_byte(file->path, places[i]);
        assert_fails(restore(r.pipeline, &mark.bytes), USP_EMISMATCH, file->path);
        flip_byte(file->path, places[i]);
        run_finish(&r, USP_END);
    }
    usp_bytes_free(&mark.bytes);
    job_free(&j);
}

/* No sample covers a shuffled window, so this shows only once the window has been read again. */
static void test_an_edit_to_the_last_sequence_stops_the_next_batch(void **state)
{
    (void)state;
    enum { HEADER = 4096, LINE = 8 };
    char text[HEADER + 16 * LINE];
    memset(text, 'a', sizeof text);
    for (size_t end = HEADER; end <= sizeof text; end += LINE)
        text[end - 1] = '\n';
    const char *path = scratch_file("edited", text, sizeof text);
    usp_options options;
    usp_options_init(&options, sizeof options);
    options.batch_size = options.skip_header = 1;
    options.shuffle = true;

    usp_pipeline *pipeline;
    usp_batch *batch;
    usp_bytes bytes;
    assert_ok(usp_pipeline_open(&path, 1, &options, &pipeline, &test_err));
    assert_ok(usp_pipeline_next(pipeline, PATIENCE_MS, &batch, &test_err));
    usp_batch_release(batch);
    assert_ok(usp_pipeline_checkpoint(pipeline, &bytes, &test_err));
    usp_pipeline_free(pipeline);

    for (size_t start = HEADER; start < sizeof text; start += LINE)
        text[start] = 'b';
    scratch_file("edited", text, sizeof text);
    assert_ok(usp_pipeline_open(&path, 1, &options, &pipeline, &test_err));
    assert_ok(restore(pipeline, &bytes));
    for (int i = 0; i < 2; i++)
        assert_fails(usp_pipeline_next(pipeline, PATIENCE_MS, &batch, &test_err), USP_EMISMATCH,
                     path);
    usp_pipeline_free(pipeline);
    usp_bytes_free(&bytes);
}

static void test_states_must_be_the_same(void **state)
{
    (void)state;
    static int64_t zeros[3];
    static const struct {
        const char *names[2];
        usp_tensor initial;
        const char *message;
    } cases[] = {
        { { NULL }, { 0 }, "state 'h'" },
        { { "c" }, { USP_INT64, 1, { 2 }, zeros, NULL }, "state 'h'" },
        { { "h", "c" }, { USP_INT64, 1, { 2 }, zeros, NULL }, "no state 'c'" },
        { { "h" }, { USP_INT64, 1, { 3 }, zeros, NULL }, "state 'h'" },
        { { "h" }, { USP_FLOAT64, 1, { 2 }, zeros, NULL }, "float64" },
    };
    job j;
    make_job(&j, false);
    run first = run_start(&j, 1);
    run_steps(&first, 3);
    run_mark mark = run_checkpoint(&first);
    assert_fails(usp_pipeline_add_state(first.pipeline, "c", &cases[1].initial, &test_err),
                 USP_ESTATE, "before the first batch");
    usp_pipeline_free(first.pipeline);
    j.has_state = false;
    for (size_t i = 0; i < COUNT(cases); i++) {
        usp_pipeline *pipeline = job_open(&j, 1);
        for (size_t k = 0; k < 2 && cases[i].names[k]; k++)
            assert_ok(
                usp_pipeline_add_state(pipeline, cases[i].names[k], &cases[i].initial, &test_err));
        assert_fails(restore(pipeline, &mark.bytes), USP_EMISMATCH, cases[i].message);
        usp_pipeline_free(pipeline);
    }
    usp_bytes_free(&mark.bytes);
    job_free(&j);
}

static usp_pipeline *open_with_text_state(const job *j)
{
    usp_pipeline *pipeline = job_open(j, 1);
    usp_tensor initial = { .dtype = USP_STRING, .data = &(usp_string){ "new", 3 } };
    assert_ok(usp_pipeline_add_state(pipeline, "text", &initial, &test_err));
    assert_fails(usp_pipeline_add_state(pipeline, "text", &initial, &test_err), USP_EINVAL, "text");
    return pipeline;
}

static void test_a_state_of_strings_goes_through_a_file(void **state)
{
    (void)state;
    job j;
    job_init(&j, REAL_BLOCK);
    j.corpus.options.batch_size = j.corpus.options.unroll = 2;
    job_add_file(&j, VARIANT_PLAIN, "ab\ncdef\ngh\n", 11, 0);
    const char *path = scratch_path("job.state");
    usp_pipeline *pipeline = open_with_text_state(&j);
    assert_fails(usp_pipeline_load(pipeline, path, &test_err), USP_ENOTFOUND, path);

    usp_batch *batch, *none;
    assert_ok(usp_pipeline_next(pipeline, PATIENCE_MS, &batch, &test_err));
    assert_fails(usp_pipeline_save(pipeline, path, &test_err), USP_ESTATE, "text");
    assert_fails(usp_pipeline_next(pipeline, PATIENCE_MS, &none, &test_err), USP_ESTATE, "text");
    usp_string texts[] = { { "ended", 5 }, { "a\0b", 3 } };
    usp_tensor value = { USP_STRING, 1, { 2 }, texts, NULL };
    assert_ok(usp_batch_save_state(batch, "text", &value, &test_err));
    usp_batch_release(batch);
    assert_fails(usp_pipeline_save(pipeline, scratch_path("no/such"), &test_err), USP_EIO, "no/");
    assert_ok(usp_pipeline_save(pipeline, path, &test_err));
    usp_pipeline_free(pipeline);

    pipeline = open_with_text_state(&j);
    assert_ok(usp_pipeline_load(pipeline, path, &test_err));
    assert_ok(usp_pipeline_next(pipeline, PATIENCE_MS, &batch, &test_err));
    const usp_string *got = usp_batch_state(batch, "text")->data;
    assert_string_equal(got[0].data, "new");
    assert_int_equal(got[1].size, 3);
    assert_memory_equal(got[1].data, "a\0b", 4);
    usp_batch_release(batch);
    usp_pipeline_free(pipeline);
    job_free(&j);
}

static void check_shown_row(const job *j, const usp_checkpoint_row *got, const ref_row *want)
{
    const ref_record *record = want->record;
    assert_int_equal(got->insertion_index, record ? want->insertion_index : -1);
    if (!record)
        return;
    assert_int_equal(got->file, record->file);
    assert_int_equal(got->line, ref_key_is_offset(&j->corpus, record) ? -1 : (int64_t)record->line);
    assert_int_equal(got->offset,
                     j->corpus.files[record->file].plain ? (int64_t)record->start : -1);
    assert_int_equal(got->epoch, want->epoch);
    assert_int_equal(got->done, want->done);
}

static void look_inside(job *j)
{
    run r = run_start(j, 1);
    run_steps(&r, (int64_t)rng_below(&j->rng, 12));
    run_mark mark = run_checkpoint(&r);
    usp_pipeline_free(r.pipeline);
    usp_checkpoint *checkpoint;
    remove(scratch_path("shown"));
    assert_ok(usp_checkpoint_load(scratch_file("shown", mark.bytes.data, mark.bytes.size),
                                  &checkpoint, &test_err));
    assert_int_equal(usp_checkpoint_version(checkpoint), 1);
    assert_int_equal(usp_checkpoint_drained(checkpoint), r.place.drained);
    assert_int_equal(usp_checkpoint_get_options(checkpoint)->seed, j->corpus.options.seed);
    const usp_progress *progress = usp_checkpoint_progress(checkpoint);
    assert_int_equal(progress->steps, r.place.steps);
    assert_int_equal(progress->skipped, r.place.skipped);
    assert_in_range(progress->bytes_read, 0, progress->bytes_total);

    size_t i;
    for (i = 0; usp_checkpoint_file_at(checkpoint, i); i++) {
        const usp_checkpoint_file *file = usp_checkpoint_file_at(checkpoint, i);
        assert_string_equal(file->name, strrchr(j->corpus.files[i].path, '/') + 1);
        assert_int_equal(file->size, j->corpus.files[i].stored_size);
    }
    assert_int_equal(i, j->corpus.file_count);
    for (i = 0; usp_checkpoint_row_at(checkpoint, i); i++)
        check_shown_row(j, usp_checkpoint_row_at(checkpoint, i), &r.place.rows[i]);
    assert_int_equal(i, j->corpus.options.batch_size);
    assert_int_equal(usp_checkpoint_state_at(checkpoint, 0, NULL) != NULL, j->has_state);
    usp_checkpoint_free(checkpoint);
    usp_bytes_free(&mark.bytes);
}

static void test_what_a_checkpoint_shows(void **state)
{
    (void)state;
    for_random_jobs(400000, 100, look_inside);
}

static void test_size_does_not_follow_the_window(void **state)
{
    (void)state;
    static const test_variant variants[] = { VARIANT_PLAIN, VARIANT_GZIP, VARIANT_LZ4_LINKED };
    for (size_t i = 0; i < 2 * COUNT(variants); i++) {
        job j;
        job_init(&j, REAL_BLOCK);
        j.corpus.options.pack = true;
        j.corpus.options.unroll = 4096;
        j.corpus.options.shuffle = i % 2;
        j.corpus.options.shuffle_window = 3 * REAL_BLOCK;
        job_add_sample(&j, variants[i / 2], 5 * REAL_BLOCK, 60000);
        usp_pipeline *pipeline = job_open(&j, 2);
        usp_batch *batch;
        usp_status st;
        while ((st = usp_pipeline_next(pipeline, PATIENCE_MS, &batch, &test_err)) == USP_OK) {
            usp_bytes bytes;
            assert_ok(usp_pipeline_checkpoint(pipeline, &bytes, &test_err));
            assert_in_range(bytes.size, 1, variants[i / 2] == VARIANT_PLAIN ? 8000 : 80000);
            usp_bytes_free(&bytes);
            usp_batch_release(batch);
        }
        assert_int_equal(st, USP_END);
        usp_pipeline_free(pipeline);
        job_free(&j);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_cut_and_flip_is_refused_and_changes_nothing),
        cmocka_unit_test(test_changed_bodies_that_are_sealed_again),
        cmocka_unit_test(test_a_row_must_be_numbered_as_its_file_is),
        cmocka_unit_test(test_a_later_version_is_refused),
        cmocka_unit_test(test_each_option_that_shapes_the_stream_must_stay),
        cmocka_unit_test(test_edits_that_a_resume_sees_leave_the_pipeline_as_it_was),
        cmocka_unit_test(test_an_edit_to_the_last_sequence_stops_the_next_batch),
        cmocka_unit_test(test_states_must_be_the_same),
        cmocka_unit_test(test_a_state_of_strings_goes_through_a_file),
        cmocka_unit_test_teardown(test_what_a_checkpoint_shows, job_report),
        cmocka_unit_test(test_size_does_not_follow_the_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
