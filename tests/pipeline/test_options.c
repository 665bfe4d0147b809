/* The options table, and the options that a pipeline refuses. */
#include "tests/pipeline/job.h"

#include <stdio.h>

static usp_options defaults(void)
{
    usp_options options;
    usp_options_init(&options, sizeof options);
    return options;
}

static const char *printed(const usp_options *options, const char *name)
{
    static char text[256];
    size_t size = usp_options_get(options, name, text, sizeof text);
    assert_int_equal(size, strlen(text));
    return text;
}

static void test_the_table_and_its_defaults(void **state)
{
    (void)state;
    static const struct {
        const char *name, *value;
        bool shapes_stream;
    } rows[] = {
        { "batch-size", "32", true },      { "unroll", "64", true },
        { "split", "line", true },         { "field", "", true },
        { "tokens", "bytes", true },       { "vocab", "", true },
        { "values", "1", true },           { "targets", "false", true },
        { "end-token", "", true },         { "pack", "false", true },
        { "shuffle", "false", true },      { "seed", "0", true },
        { "shuffle-window", "64M", true }, { "epochs", "1", false },
        { "encoding", "", true },          { "delimiter", "\\n", true },
        { "skip-header", "0", true },      { "on-error", "stop", false },
        { "max-record", "256M", false },   { "threads", "0", false },
        { "shards", "1", true },           { "rank", "0", false },
        { "world", "1", false },
    };
    usp_options options = defaults();
    for (size_t i = 0; i < COUNT(rows); i++) {
        const usp_option_info *info = usp_option_at(i);
        assert_non_null(info);
        assert_string_equal(info->name, rows[i].name);
        assert_int_equal(info->shapes_stream, rows[i].shapes_stream);
        assert_int_equal(info->argument == NULL, strcmp(rows[i].value, "false") == 0);
        assert_string_equal(printed(&options, info->name), rows[i].value);
    }
    assert_null(usp_option_at(COUNT(rows)));
    assert_string_equal(printed(&options, "no-such"), "");
    char cut[3];
    assert_int_equal(usp_options_get(&options, "tokens", cut, sizeof cut), 5);
    assert_string_equal(cut, "by");
}

#define FIELD(name) offsetof(usp_options, name)

static void test_text_sets_the_field_and_prints_back(void **state)
{
    (void)state;
    static const struct {
        const char *name, *text, *printed;
        size_t field;
        int64_t value;
    } cases[] = {
        { "batch-size", "007", "7", FIELD(batch_size), 7 },
        { "unroll", "1024", "1024", FIELD(unroll), 1024 },
        { "split", "paragraph", "paragraph", FIELD(split), USP_SPLIT_PARAGRAPH },
        { "split", "file", "file", FIELD(split), USP_SPLIT_FILE },
        { "split", "16384", "16K", FIELD(split), 16384 },
        { "split", "1025", "1025", FIELD(split), 1025 },
        { "split", "3m", "3M", FIELD(split), 3 << 20 },
        { "tokens", "floats", "floats", FIELD(tokens), USP_TOKENS_FLOATS },
        { "end-token", "-2147483648", "-2147483648", FIELD(end_token), INT32_MIN },
        { "end-token", "", "", FIELD(end_token), USP_NO_TOKEN },
        { "seed", "18446744073709551615", "18446744073709551615", FIELD(seed), -1 },
        { "shuffle-window", "1024GiB", "1T", FIELD(shuffle_window), INT64_C(1) << 40 },
        { "epochs", "0", "0", FIELD(epochs), 0 },
        { "delimiter", "\\x0D", "\\r", FIELD(delimiter), '\r' },
        { "delimiter", "0", "0", FIELD(delimiter), '0' },
        { "delimiter", "\\0", "\\0", FIELD(delimiter), 0 },
        { "skip-header", "9223372036854775807", "9223372036854775807", FIELD(skip_header),
          INT64_MAX },
        { "on-error", "replace", "replace", FIELD(on_error), USP_ON_ERROR_REPLACE },
        { "max-record", "2GB", "2G", FIELD(max_record), INT64_C(2) << 30 },
        { "threads", "3", "3", FIELD(threads), 3 },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        usp_options options = defaults();
        assert_ok(usp_options_set(&options, cases[i].name, cases[i].text, &test_err));
        assert_memory_equal((char *)&options + cases[i].field, &cases[i].value, sizeof(int64_t));
        assert_string_equal(printed(&options, cases[i].name), cases[i].printed);
    }
    for (int64_t byte = 0; byte < 256; byte++) {
        usp_options from = defaults(), to = defaults();
        from.delimiter = byte;
        assert_ok(usp_options_set(&to, "delimiter", printed(&from, "delimiter"), &test_err));
        assert_int_equal(to.delimiter, byte);
    }
}

static void copy_through_text(job *j)
{
    char texts[32][256];
    job copy = *j;
    copy.corpus.options = defaults();
    for (size_t i = 0; usp_option_at(i); i++) {
        const char *name = usp_option_at(i)->name;
        assert_true(i < COUNT(texts));
        usp_options_get(&j->corpus.options, name, texts[i], sizeof texts[i]);
        assert_ok(usp_options_set(&copy.corpus.options, name, texts[i], &test_err));
    }
    run r = { .job = j, .pipeline = job_open(&copy, 1) };
    run_steps(&r, 20);
    usp_pipeline_free(r.pipeline);
}

static void test_printed_options_give_the_same_stream(void **state)
{
    (void)state;
    for_random_jobs(500000, 100, copy_through_text);
}

static void test_wrong_text_is_refused_and_changes_nothing(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "batch-size", "0" },
        { "batch-size", "-1" },
        { "batch-size", "" },
        { "batch-size", " 1" },
        { "batch-size", "1 " },
        { "batch-size", "1K" },
        { "batch-size", "0x10" },
        { "unroll", "2147483648" },
        { "unroll", "1.5" },
        { "split", "0" },
        { "split", "-1" },
        { "split", "lines" },
        { "split", "K" },
        { "split", "1KK" },
        { "split", "1 K" },
        { "split", "2G" },
        { "tokens", "0" },
        { "tokens", "Words" },
        { "pack", "1" },
        { "pack", "" },
        { "end-token", "2147483648" },
        { "end-token", "-" },
        { "seed", "-1" },
        { "seed", "18446744073709551616" },
        { "epochs", "-1" },
        { "delimiter", "" },
        { "delimiter", "ab" },
        { "delimiter", "\\x1" },
        { "delimiter", "\\xZZ" },
        { "delimiter", "\u00E9" },
        { "on-error", "ignore" },
        { "max-record", "2049M" },
        { "threads", "100000" },
        { "shuffle-window", "16777217T" },
        { "skip-header", "9223372036854775808" },
        { "no-such", "1" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        usp_options options = defaults(), before = defaults();
        char flag[64], was[64];
        snprintf(flag, sizeof flag, "--%s", cases[i][0]);
        usp_options_get(&before, cases[i][0], was, sizeof was);
        assert_fails(usp_options_set(&options, cases[i][0], cases[i][1], &test_err), USP_EINVAL,
                     flag);
        assert_string_equal(printed(&options, cases[i][0]), was);
    }
}

static usp_status try_open(const usp_options *options)
{
    const char *path = scratch_text("text", "1 2\n");
    usp_pipeline *pipeline;
    usp_status st = usp_pipeline_open(&path, 1, options, &pipeline, &test_err);
    assert_int_equal(pipeline != NULL, st == USP_OK);
    usp_pipeline_free(pipeline);
    return st;
}

static void test_options_that_do_not_go_together(void **state)
{
    (void)state;
    const char *vocab = scratch_text("vocab", "a\n");
    const struct {
        const char *settings[6];
        usp_status status;
        const char *message;
    } cases[] = {
        { { "tokens", "words" }, USP_EINVAL, "--vocab" },
        { { "vocab", vocab }, USP_EINVAL, "--tokens" },
        { { "tokens", "chars", "vocab", vocab, "encoding", "raw" }, USP_EINVAL, "raw" },
        { { "tokens", "words", "vocab", vocab, "targets", "true" }, USP_EDATA, "<eos>" },
        { { "tokens", "words", "vocab", "no/such" }, USP_ENOTFOUND, "no/such" },
        { { "tokens", "ints", "targets", "true" }, USP_EINVAL, "--end-token" },
        { { "tokens", "floats", "end-token", "0" }, USP_EINVAL, "--end-token" },
        { { "delimiter", "\\x80" }, USP_EINVAL, "--delimiter" },
        { { "encoding", "no-such" }, USP_EINVAL, "no-such" },
        { { "batch-size", "65536", "unroll", "32768" }, USP_EINVAL, "--unroll" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        usp_options options = defaults();
        const char *const *settings = cases[i].settings;
        for (size_t k = 0; k < COUNT(cases[i].settings) && settings[k]; k += 2)
            assert_ok(usp_options_set(&options, settings[k], settings[k + 1], &test_err));
        assert_fails(try_open(&options), cases[i].status, cases[i].message);
    }
}

static void test_a_struct_is_checked_like_text(void **state)
{
    (void)state;
    static const struct {
        size_t field;
        int64_t value;
        const char *message;
    } cases[] = {
        { FIELD(batch_size), 0, "--batch-size" },
        { FIELD(unroll), 0, "--unroll" },
        { FIELD(split), -4, "--split" },
        { FIELD(tokens), 5, "--tokens" },
        { FIELD(shuffle_window), 0, "--shuffle-window" },
        { FIELD(epochs), -1, "--epochs" },
        { FIELD(delimiter), 256, "--delimiter" },
        { FIELD(skip_header), -1, "--skip-header" },
        { FIELD(on_error), 3, "--on-error" },
        { FIELD(max_record), 0, "--max-record" },
        { FIELD(threads), -1, "--threads" },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        usp_options options = defaults();
        memcpy((char *)&options + cases[i].field, &cases[i].value, sizeof(int64_t));
        assert_fails(try_open(&options), USP_EINVAL, cases[i].message);
    }
    assert_fails(try_open(&(usp_options){ 0 }), USP_EINVAL, "usp_options_init");
}

static void test_the_options_are_copied(void **state)
{
    (void)state;
    job j;
    job_init(&j, 64);
    char *encoding = strdup("UTF-16LE");
    j.corpus.options.encoding = encoding;
    j.corpus.options.batch_size = 2;
    job_add_sample(&j, VARIANT_PLAIN, 500, 0);
    ref_prepare(&j.corpus);
    run r = run_start(&j, 0);
    j.corpus.options.encoding = "UTF-16LE";
    memset(encoding, 'x', 8);
    free(encoding);
    run_finish(&r, USP_END);
    job_free(&j);
}

static void test_utf8_by_name_is_no_conversion(void **state)
{
    (void)state;
    job j;
    job_init(&j, 64);
    j.corpus.options.batch_size = 2;
    j.corpus.options.shuffle = true;
    job_add_sample(&j, VARIANT_PLAIN, 500, 0);
    ref_prepare(&j.corpus);
    run r = run_start(&j, 1);
    run_steps(&r, 2);
    run_mark mark = run_checkpoint(&r);
    j.corpus.options.encoding = "UTF-8";
    run_reopen(&r, &mark, 1);
    run_finish(&r, USP_END);
    usp_bytes_free(&mark.bytes);
    job_free(&j);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_table_and_its_defaults),
        cmocka_unit_test(test_text_sets_the_field_and_prints_back),
        cmocka_unit_test_teardown(test_printed_options_give_the_same_stream, job_report),
        cmocka_unit_test(test_wrong_text_is_refused_and_changes_nothing),
        cmocka_unit_test(test_options_that_do_not_go_together),
        cmocka_unit_test(test_a_struct_is_checked_like_text),
        cmocka_unit_test(test_the_options_are_copied),
        cmocka_unit_test(test_utf8_by_name_is_no_conversion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
