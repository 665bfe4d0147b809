/* Finding files, files that are damaged or change under a job, and warnings. */
#include "tests/pipeline/job.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline/stream.h"

static usp_status open_paths(const char *const *paths, usp_pipeline **out)
{
    usp_options options;
    usp_options_init(&options, sizeof options);
    options.pack = true;
    options.batch_size = options.unroll = 1;
    size_t count = 0;
    while (paths[count])
        count++;
    return usp_pipeline_open(paths, count, &options, out, &test_err);
}

/* Every batch's key, with a space after it. Frees the pipeline. */
static const char *keys_of(usp_pipeline *pipeline)
{
    static char all[1024];
    char *end = all;
    usp_batch *batch;
    usp_status st;
    while ((st = usp_pipeline_next(pipeline, PATIENCE_MS, &batch, &test_err)) == USP_OK) {
        const usp_string *key;
        assert_ok(usp_batch_key(batch, &key, &test_err));
        assert_true(end + key->size + 2 < all + sizeof all);
        end = stpcpy(stpcpy(end, key->data), " ");
        usp_batch_release(batch);
    }
    assert_int_equal(st, USP_END);
    usp_pipeline_free(pipeline);
    return all;
}

static int make_tree(void **state)
{
    (void)state;
    static const char *const folders[] = { "d", "d/a", "d/.git", "empty", "loop", "elsewhere" };
    static const char *const files[] = { "d/b",      "d/B",  "d/a.txt", "d/a/z",
                                         "d/\u00E9", "d/10", "d/9",     "d/.hidden",
                                         "d/.git/x", "x[1]", "x1",      "x2" };
    for (size_t i = 0; i < COUNT(folders); i++)
        assert_int_equal(mkdir(scratch_path(folders[i]), 0700), 0);
    for (size_t i = 0; i < COUNT(files); i++)
        scratch_text(files[i], "x\n");
    assert_int_equal(mkfifo(scratch_path("d/fifo"), 0600), 0);
    assert_int_equal(symlink("../x1", scratch_path("d/link")), 0);
    assert_int_equal(symlink(".", scratch_path("loop/again")), 0);
    return chdir(scratch_path(""));
}

static void test_paths_expand_in_byte_order(void **state)
{
    (void)state;
    static const struct {
        const char *paths[4], *keys;
    } cases[] = {
        { { "x2", "x1", "./x2" }, "x2:1 x1:1 ./x2:1 " },
        { { "d" }, "d/10:1 d/9:1 d/B:1 d/a.txt:1 d/a/z:1 d/b:1 d/link:1 d/\u00E9:1 " },
        { { "x2", "d/a/", "x1" }, "x2:1 d/a/z:1 x1:1 " },
        { { "d/[abB]*" }, "d/B:1 d/a.txt:1 d/a/z:1 d/b:1 " },
        { { "x?", "*/*/z" }, "x1:1 x2:1 d/a/z:1 " },
        { { "x[1]", "x[2]" }, "x[1]:1 x2:1 " },
        { { "d/.hidden", "d/.git" }, "d/.hidden:1 d/.git/x:1 " },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        usp_pipeline *pipeline;
        assert_ok(open_paths(cases[i].paths, &pipeline));
        assert_string_equal(keys_of(pipeline), cases[i].keys);
    }
}

static void test_paths_that_give_no_file(void **state)
{
    (void)state;
    usp_pipeline *pipeline;
    static const char *const absent[] = { "nothing", "no*thing", "nowhere/*", "empty", "emp*", "" };
    for (size_t i = 0; i < COUNT(absent); i++) {
        assert_fails(open_paths((const char *[]){ "x1", absent[i], NULL }, &pipeline),
                     USP_ENOTFOUND, absent[i]);
        assert_null(pipeline);
    }
    assert_fails(open_paths((const char *[]){ NULL }, &pipeline), USP_EINVAL, "no input");
    assert_fails(open_paths((const char *[]){ "loop", NULL }, &pipeline), USP_EIO, "loop/again");
}

static void test_relative_paths_survive_a_change_of_directory(void **state)
{
    (void)state;
    usp_pipeline *pipeline;
    assert_ok(open_paths((const char *[]){ "x1", "d/a", NULL }, &pipeline));
    assert_int_equal(chdir("elsewhere"), 0);
    const char *keys = keys_of(pipeline);
    assert_int_equal(chdir(".."), 0);
    assert_string_equal(keys, "x1:1 d/a/z:1 ");
}

static usp_buffer read_file(const ref_file *file)
{
    usp_buffer stored = { 0 };
    FILE *in = fopen(file->path, "rb");
    assert_non_null(in);
    assert_true(usp_buffer_reserve(&stored, file->stored_size));
    stored.size = fread(stored.data, 1, file->stored_size, in);
    fclose(in);
    return stored;
}

static void write_file(const ref_file *file, const void *data, size_t size)
{
    remove(file->path);
    scratch_file(strrchr(file->path, '/') + 1, data, size);
}

static void make_job(job *j, test_variant variant, bool shuffle)
{
    job_init(j, 64);
    j->has_state = true;
    usp_options *options = &j->corpus.options;
    options->batch_size = 3;
    options->unroll = 32;
    options->shuffle = shuffle;
    options->shuffle_window = 128;
    for (int i = 0; i < 3; i++)
        job_add_sample(j, variant, 2000, 300);
    ref_prepare(&j->corpus);
}

/* The batches before the error are right, and once the file is back the job can go on. */
static void test_a_file_that_changes_before_its_turn(void **state)
{
    (void)state;
    enum { SHRINKS, VANISHES, IS_REPLACED, WAYS };
    static const char *const causes[] = { "shrank", "removed", "replaced" };
    for (int i = 0; i < 4 * WAYS; i++) {
        int way = i / 4;
        job j;
        make_job(&j, i & 1 ? VARIANT_GZIP : VARIANT_PLAIN, i & 2);
        const ref_file *file = &j.corpus.files[1];
        usp_buffer stored = read_file(file);
        run r = run_start(&j, 2);
        r.accepted = way == VANISHES ? USP_EIO : USP_EDATA;
        assert_int_equal(rename(file->path, "aside"), 0);
        stored.data[stored.size - 1] ^= 1;
        if (way != VANISHES)
            write_file(file, stored.data, stored.size - (way == SHRINKS));

        assert_fails(run_steps(&r, INT64_MAX), r.accepted, file->path);
        assert_fails(run_step(&r), r.accepted, causes[way]);
        assert_true(j.corpus.options.shuffle || r.place.tokens > 1500);
        run_mark mark = run_checkpoint(&r);
        assert_int_equal(rename("aside", file->path), 0);
        run_reopen(&r, &mark, 1);
        run_finish(&r, USP_END);
        usp_bytes_free(&mark.bytes);
        usp_buffer_clear(&stored);
        job_free(&j);
    }
}

static void test_a_file_that_shrinks_while_it_is_read(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        job j;
        job_init(&j, 2048);
        j.corpus.options.batch_size = REF_ROWS;
        j.corpus.options.split = i == 2 ? 700 : USP_SPLIT_LINE;
        j.corpus.options.shuffle = i == 3;
        j.corpus.options.shuffle_window = 4096;
        job_add_sample(&j, i == 1 ? VARIANT_LZ4_LEGACY : VARIANT_PLAIN, 600000, 1000);
        ref_prepare(&j.corpus);
        const ref_file *file = &j.corpus.files[0];
        run r = run_start(&j, 2);
        r.accepted = USP_EDATA;
        assert_int_equal(run_steps(&r, 3), USP_OK);
        assert_int_equal(truncate(file->path, (off_t)file->stored_size * 3 / 4), 0);
        run_finish(&r, USP_EDATA);
        assert_fails(test_err.status, USP_EDATA, file->path);
        assert_fails(test_err.status, USP_EDATA, "shrank");
        job_free(&j);
    }
}

static void append_to(const ref_file *file, const char *text)
{
    FILE *out = fopen(file->path, "ab");
    assert_non_null(out);
    fputs(text, out);
    assert_int_equal(fclose(out), 0);
}

static void test_a_file_that_grows_is_read_to_its_first_size(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        job j;
        make_job(&j, i & 1 ? VARIANT_ZSTD : VARIANT_PLAIN, i & 2);
        j.corpus.options.epochs = 2;
        const char *warnings = collect_warnings(&j.corpus.options);
        run r = run_start(&j, 2);
        append_to(&j.corpus.files[0], "more\n");
        run_steps(&r, 30);
        run_mark mark = run_checkpoint(&r);
        assert_int_equal(count_of(warnings, "grown"), 0);
        append_to(&j.corpus.files[2], "and more\n");
        run_reopen(&r, &mark, 2);
        assert_int_equal(count_of(warnings, "the file has grown"), 2);
        usp_bytes_free(&mark.bytes);

        run_steps(&r, 30);
        mark = run_checkpoint(&r);
        run_reopen(&r, &mark, 1);
        run_finish(&r, USP_END);
        usp_bytes_free(&mark.bytes);
        job_free(&j);
    }
}

/* Whatever the split, no record is made of the text that was cut off in its middle. */
static void cut_a_compressed_file(job *j)
{
    ref_file *file = &j->corpus.files[rng_below(&j->rng, j->corpus.file_count)];
    const char *variant = strrchr(file->path, '.') + 1;
    bool one_frame = strcmp(variant, "gzip") == 0 || strcmp(variant, "zstd") == 0 ||
                     strcmp(variant, "lz4-linked") == 0;
    /* A .npy file whose header is cut does not open. */
    if (!one_frame || j->corpus.options.shuffle || file->header)
        return;
    size_t size = 4 + rng_below(&j->rng, file->stored_size - 4);
    assert_int_equal(truncate(file->path, (off_t)size), 0);
    run r = run_start(j, 2);
    r.accepted = USP_EDATA;
    usp_status st = run_steps(&r, INT64_MAX);
    if (st != USP_ERECORD)
        assert_fails(st, USP_EDATA, file->path);

    run_mark mark = run_checkpoint(&r);
    run_reopen(&r, &mark, 1);
    run_finish(&r, st);
    assert_int_equal(r.place.steps, mark.place.steps);
    usp_bytes_free(&mark.bytes);
}

static void test_a_cut_compressed_file_always_stops_the_job(void **state)
{
    (void)state;
    for_random_jobs(600000, 1500, cut_a_compressed_file);
}

static int64_t records_before_damage(const char *path, uint64_t block_size)
{
    usp_options options;
    usp_options_init(&options, sizeof options);
    options.tokens = USP_TOKENS_UINT16;
    options.split = options.unroll = 24;
    options.batch_size = options.threads = 1;
    usp_pipeline *pipeline;
    usp_batch *batch;
    usp_status st;
    int64_t count = 0;
    assert_ok(usp_pipeline_open_blocks(&path, 1, &options, block_size, &pipeline, &test_err));
    for (; (st = usp_pipeline_next(pipeline, PATIENCE_MS, &batch, &test_err)) == USP_OK; count++)
        usp_batch_release(batch);
    assert_fails(st, USP_EDATA, "cut short");
    usp_pipeline_free(pipeline);
    return count;
}

static void test_reading_ahead_does_not_change_what_comes_before_damage(void **state)
{
    (void)state;
    uint8_t ids[300];
    memset(ids, 1, sizeof ids);
    for (size_t size = 250; size < sizeof ids; size++) {
        usp_buffer packed = { 0 };
        compress_bytes(VARIANT_GZIP, ids, size, 0, &packed);
        const char *path = scratch_file("ids.gz", packed.data, packed.size - 1);
        assert_int_equal(records_before_damage(path, 128), records_before_damage(path, 4096));
        usp_buffer_clear(&packed);
    }
}

static void test_a_wrong_checksum_shows_after_a_resume_too(void **state)
{
    (void)state;
    static const test_variant variants[] = { VARIANT_GZIP, VARIANT_LZ4_LINKED, VARIANT_ZSTD };
    for (size_t i = 0; i < 2 * COUNT(variants); i++) {
        job j;
        job_init(&j, REAL_BLOCK);
        usp_options *options = &j.corpus.options;
        options->batch_size = REF_ROWS;
        options->unroll = REF_UNROLL;
        options->pack = true;
        options->on_error = USP_ON_ERROR_SKIP;
        options->shuffle = i % 2;
        options->shuffle_window = REAL_BLOCK;
        job_add_sample(&j, variants[i / 2], 3 * REAL_BLOCK + 9000, 50000);
        ref_prepare(&j.corpus);
        usp_buffer stored = read_file(&j.corpus.files[0]);
        stored.data[stored.size - (variants[i / 2] == VARIANT_GZIP ? 5 : 1)] ^= 1;
        write_file(&j.corpus.files[0], stored.data, stored.size);
        run r = run_start(&j, 2);
        assert_int_equal(run_steps(&r, 150), USP_OK);
        run_mark mark = run_checkpoint(&r);
        run_reopen(&r, &mark, 2);
        r.accepted = USP_EDATA;
        run_finish(&r, USP_EDATA);
        usp_bytes_free(&mark.bytes);
        usp_buffer_clear(&stored);
        job_free(&j);
    }
}

static void test_the_warning_of_a_local_shuffle(void **state)
{
    (void)state;
    static const struct {
        test_variant variant;
        int64_t window;
        size_t warnings;
    } cases[] = { { VARIANT_PLAIN, 128, 0 },
                  { VARIANT_GZIP, 2000, 0 },
                  { VARIANT_GZIP, 128, 1 },
                  { VARIANT_ZSTD, 400, 1 } };
    for (size_t i = 0; i < COUNT(cases); i++) {
        job j;
        make_job(&j, cases[i].variant, true);
        j.corpus.options.shuffle_window = cases[i].window;
        j.corpus.options.epochs = 2;
        const char *warnings = collect_warnings(&j.corpus.options);
        run r = run_start(&j, 2);
        run_finish(&r, USP_END);
        assert_int_equal(count_of(warnings, "\n"), cases[i].warnings);
        assert_int_equal(count_of(warnings, "--shuffle-window"), cases[i].warnings);
        job_free(&j);
    }
}

static void test_progress_in_bytes(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        job j;
        make_job(&j, i & 1 ? VARIANT_LZ4_LINKED : VARIANT_PLAIN, i & 2);
        int64_t total = 0, before = 0;
        for (size_t f = 0; f < j.corpus.file_count; f++)
            total += (int64_t)j.corpus.files[f].stored_size;
        run r = run_start(&j, 2);
        while (run_step(&r) == USP_OK) {
            const usp_progress *progress = usp_pipeline_progress(r.pipeline);
            assert_int_equal(progress->bytes_total, total);
            assert_int_equal(progress->epoch, 0);
            assert_in_range(progress->bytes_read, before, total);
            before = progress->bytes_read;
        }
        assert_int_equal(before, total);
        usp_pipeline_free(r.pipeline);
        job_free(&j);
    }
}

static size_t open_descriptors(void)
{
    DIR *list = opendir("/proc/self/fd");
    size_t count = 0;
    assert_non_null(list);
    while (readdir(list))
        count++;
    closedir(list);
    return count;
}

static void test_batches_outlive_the_pipeline_and_hold_no_file(void **state)
{
    (void)state;
    enum { KEPT = 60 };
    static ref_batch expected;
    size_t descriptors = open_descriptors();
    for (int i = 0; i < 4; i++) {
        job j;
        make_job(&j, i & 1 ? VARIANT_GZIP : VARIANT_PLAIN, i & 2);
        j.has_state = false;
        usp_pipeline *pipeline = job_open(&j, 2);
        usp_batch *batches[KEPT];
        for (int k = 0; k < KEPT; k++)
            assert_ok(usp_pipeline_next(pipeline, PATIENCE_MS, &batches[k], &test_err));
        usp_pipeline_free(pipeline);
        assert_int_equal(open_descriptors(), descriptors);

        run r = { .job = &j };
        for (int k = 0; k < KEPT; k++) {
            assert_int_equal(ref_next(&j.corpus, &r.place, &expected), USP_OK);
            run_compare(&r, batches[k], &expected);
            usp_batch_release(batches[k]);
        }
        job_free(&j);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_paths_expand_in_byte_order),
        cmocka_unit_test(test_paths_that_give_no_file),
        cmocka_unit_test(test_relative_paths_survive_a_change_of_directory),
        cmocka_unit_test(test_a_file_that_changes_before_its_turn),
        cmocka_unit_test(test_a_file_that_shrinks_while_it_is_read),
        cmocka_unit_test(test_a_file_that_grows_is_read_to_its_first_size),
        cmocka_unit_test_teardown(test_a_cut_compressed_file_always_stops_the_job, job_report),
        cmocka_unit_test(test_reading_ahead_does_not_change_what_comes_before_damage),
        cmocka_unit_test(test_a_wrong_checksum_shows_after_a_resume_too),
        cmocka_unit_test(test_the_warning_of_a_local_shuffle),
        cmocka_unit_test(test_progress_in_bytes),
        cmocka_unit_test(test_batches_outlive_the_pipeline_and_hold_no_file),
    };
    return cmocka_run_group_tests(tests, make_tree, NULL);
}
