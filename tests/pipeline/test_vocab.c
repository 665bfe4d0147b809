/* Loading, saving and building vocabularies. */
#include "tests/pipeline/job.h"

#include <stdio.h>
#include <sys/stat.h>

static void assert_tokens(const usp_vocab *vocab, const char *const *tokens)
{
    int32_t id = 0;
    for (; tokens[id]; id++) {
        usp_string token = usp_vocab_token(vocab, id);
        assert_int_equal(token.size, strlen(tokens[id]));
        assert_string_equal(token.data, tokens[id]);
        assert_int_equal(usp_vocab_find(vocab, token.data, token.size), id);
    }
    assert_int_equal(usp_vocab_size(vocab), id);
    assert_null(usp_vocab_token(vocab, id).data);
    assert_null(usp_vocab_token(vocab, -1).data);
    assert_int_equal(usp_vocab_find(vocab, "absent", 6), -1);
}

static void test_lines_are_tokens_and_survive_a_save(void **state)
{
    (void)state;
    static const struct {
        const char *text, *tokens[6];
    } cases[] = {
        { "a\nb", { "a", "b" } },
        { "a\nb\n\r\n\n", { "a", "b" } },
        { "\uFEFFa\r\n a\r\na \n\n\t\n", { "a", " a", "a ", "", "\t" } },
        { "e\u0301\n\u212B\n", { "\u00E9", "\u00C5" } },
        { "\uFEFF\uFEFF\n\r\r\na\rb\nc\r", { "\uFEFF", "\r", "a\rb", "c\r" } },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *path = scratch_text("vocab", cases[i].text);
        for (int round = 0; round < 2; round++) {
            usp_vocab *vocab;
            assert_ok(usp_vocab_load(path, &vocab, &test_err));
            assert_tokens(vocab, cases[i].tokens);
            assert_ok(usp_vocab_save(vocab, path, &test_err));
            assert_fails(usp_vocab_save(vocab, scratch_path("no/such"), &test_err), USP_EIO, "no/");
            usp_vocab_free(vocab);
        }
    }
}

static void test_wrong_vocabularies(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "", "empty" },
        { "a\nb\na\n", "vocab:3: 'a' is already on line 1" },
        { "\u00E9\ne\u0301\n", "vocab:2:" },
        { "a\r\na\n", "vocab:2:" },
        { "a\n\n\nb", "vocab:3:" },
        { "a\nb\xFF\n", "vocab:2: byte 0xFF" },
    };
    usp_vocab *vocab;
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_fails(usp_vocab_load(scratch_text("vocab", cases[i][0]), &vocab, &test_err),
                     USP_EDATA, cases[i][1]);
        assert_null(vocab);
    }
    assert_fails(usp_vocab_load(scratch_file("vocab", "a\0", 2), &vocab, &test_err), USP_EDATA,
                 "vocab:1: byte 0x00");
    assert_fails(usp_vocab_load(scratch_path("absent"), &vocab, &test_err), USP_ENOTFOUND,
                 "absent");
    assert_fails(usp_vocab_load(scratch_path(""), &vocab, &test_err), USP_EIO, "directory");
}

static void test_a_line_that_can_never_match_gets_a_warning(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        job j;
        job_init(&j, REAL_BLOCK);
        j.corpus.options.tokens = i & 1 ? USP_TOKENS_WORDS : USP_TOKENS_CHARS;
        job_set_vocab(&j, (const char *[]){ "<unk>", "\u00E9", i & 2 ? "a 12" : "a", NULL });
        job_add_file(&j, VARIANT_PLAIN, "a", 1, 0);
        const char *warnings = collect_warnings(&j.corpus.options);
        usp_pipeline *pipeline = job_open(&j, 1);
        assert_tokens(usp_pipeline_vocab(pipeline), j.corpus.words);
        assert_int_equal(count_of(warnings, "\n"), i / 2);
        assert_int_equal(count_of(warnings, "vocab:3: 'a 12'"), i / 2);
        usp_pipeline_free(pipeline);
        job_free(&j);
    }
}

static void test_a_resume_compares_content_and_not_the_name(void **state)
{
    (void)state;
    job j;
    job_init(&j, 64);
    j.corpus.options.batch_size = 2;
    j.corpus.options.tokens = USP_TOKENS_CHARS;
    job_set_vocab(&j, (const char *[]){ "<unk>", "a", "b", NULL });
    job_add_sample(&j, VARIANT_PLAIN, 600, 0);
    ref_prepare(&j.corpus);
    run r = run_start(&j, 1);
    run_steps(&r, 2);
    run_mark mark = run_checkpoint(&r);

    j.corpus.options.vocab = scratch_text("vocab", "<unk>\nb\na\n");
    usp_pipeline *other = job_open(&j, 1);
    assert_fails(usp_pipeline_restore(other, mark.bytes.data, mark.bytes.size, &test_err),
                 USP_EMISMATCH, "--vocab");
    usp_pipeline_free(other);
    j.corpus.options.vocab = scratch_text("renamed", "<unk>\r\na\r\nb");
    run_reopen(&r, &mark, 1);
    run_finish(&r, USP_END);
    usp_bytes_free(&mark.bytes);
    job_free(&j);
}

typedef struct reports {
    usp_progress last;
    bool go_on;
} reports;

static bool note(void *context, const usp_progress *progress)
{
    reports *seen = context;
    seen->last = *progress;
    return seen->go_on;
}

static usp_status build(const char *path, const usp_options *options, int64_t size, reports *seen,
                        usp_vocab **out)
{
    return usp_vocab_build(&path, 1, options, size, seen ? note : NULL, seen, out, &test_err);
}

static usp_options options_for(int64_t tokens)
{
    usp_options options;
    usp_options_init(&options, sizeof options);
    options.tokens = tokens;
    return options;
}

static void test_building_from_known_text(void **state)
{
    (void)state;
    static const struct {
        int64_t tokens, split, size;
        const char *text, *want[8];
    } cases[] = {
        { USP_TOKENS_WORDS,
          USP_SPLIT_LINE,
          0,
          "b a <eos> c\u3000c\r\n<unk> B \u00E9 e\u0301\n",
          { "<unk>", "<eos>", "c", "\u00E9", "B", "a", "b" } },
        { USP_TOKENS_WORDS,
          USP_SPLIT_FILE,
          4,
          "<unk> <unk> <unk> z\nz y x",
          { "<unk>", "<eos>", "z", "x" } },
        { USP_TOKENS_WORDS, USP_SPLIT_LINE, 2, "a", { "<unk>", "<eos>" } },
        { USP_TOKENS_WORDS, USP_SPLIT_LINE, 9, "", { "<unk>", "<eos>" } },
        { USP_TOKENS_CHARS,
          USP_SPLIT_PARAGRAPH,
          0,
          "\uFEFFb a\r\ne\u0301b\n\t\t\t\n",
          { "<unk>", "<eos>", "b", " ", "a", "\u00E9" } },
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        usp_options options = options_for(cases[i].tokens);
        options.split = cases[i].split;
        usp_vocab *vocab;
        assert_ok(
            build(scratch_text("text", cases[i].text), &options, cases[i].size, NULL, &vocab));
        assert_tokens(vocab, cases[i].want);
        usp_vocab_free(vocab);
    }
}

static void test_building_with_bad_records_and_wrong_options(void **state)
{
    (void)state;
    const char *path = scratch_text("text", "a b b\nlost lost \xFF\n");
    usp_options options = options_for(USP_TOKENS_WORDS);
    usp_vocab *vocab;
    reports seen = { .go_on = true };
    assert_fails(build(path, &options, 0, NULL, &vocab), USP_ERECORD, "text:2:");
    assert_fails(build(path, &options, 1, NULL, &vocab), USP_EINVAL, "--size");

    options.on_error = USP_ON_ERROR_SKIP;
    options.epochs = 0;
    options.shuffle = options.targets = true;
    assert_ok(build(path, &options, 0, &seen, &vocab));
    assert_tokens(vocab, (const char *[]){ "<unk>", "<eos>", "b", "a", NULL });
    assert_int_equal(seen.last.skipped, 1);
    assert_int_equal(seen.last.tokens, 3);
    usp_vocab_free(vocab);

    options.on_error = USP_ON_ERROR_REPLACE;
    assert_ok(build(path, &options, 0, &seen, &vocab));
    assert_tokens(vocab, (const char *[]){ "<unk>", "<eos>", "b", "lost", "a", "\uFFFD", NULL });
    assert_int_equal(seen.last.replaced, 1);
    usp_vocab_free(vocab);

    options = options_for(USP_TOKENS_BYTES);
    assert_fails(build(path, &options, 0, NULL, &vocab), USP_EINVAL, "--tokens");
}

static void test_the_report_can_stop_a_build_that_waits(void **state)
{
    (void)state;
    assert_int_equal(mkfifo(scratch_path("silent"), 0600), 0);
    usp_options options = options_for(USP_TOKENS_CHARS);
    usp_vocab *vocab;
    reports seen = { .go_on = false };
    assert_int_equal(build(scratch_path("silent"), &options, 0, &seen, &vocab), USP_ECANCELLED);
    assert_int_equal(seen.last.bytes_total, -1);
    assert_null(vocab);
}

/* Word n comes n times, and its twin as often, spread over many blocks. */
static void test_counts_from_several_threads_add_up(void **state)
{
    (void)state;
    enum { WORDS = 400 };
    usp_buffer text = { 0 };
    char word[64];
    for (int round = 1; round <= WORDS; round++) {
        for (int n = round; n <= WORDS; n++) {
            int size =
                snprintf(word, sizeof word, "b%d a_longer_twin_%d%c", n, n, n % 7 ? ' ' : '\n');
            assert_true(usp_buffer_append(&text, word, (size_t)size));
        }
    }
    assert_true(text.size > 4 * REAL_BLOCK);
    for (int64_t threads = 1; threads <= 4; threads += 3) {
        test_variant variant = threads == 1 ? VARIANT_LZ4_LINKED : VARIANT_PLAIN;
        usp_options options = options_for(USP_TOKENS_WORDS);
        options.threads = threads;
        usp_vocab *vocab;
        reports seen = { .go_on = true };
        assert_ok(build(compressed_file("many", variant, text.data, text.size, 0), &options, 0,
                        &seen, &vocab));
        assert_int_equal(seen.last.tokens, WORDS * (WORDS + 1));
        assert_int_equal(seen.last.bytes_read, seen.last.bytes_total);
        assert_int_equal(usp_vocab_size(vocab), 2 + 2 * WORDS);
        for (int i = 0; i < 2 * WORDS; i++) {
            snprintf(word, sizeof word, "%s%d", i % 2 ? "b" : "a_longer_twin_", WORDS - i / 2);
            assert_string_equal(usp_vocab_token(vocab, 2 + i).data, word);
        }
        usp_vocab_free(vocab);
    }
    usp_buffer_clear(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lines_are_tokens_and_survive_a_save),
        cmocka_unit_test(test_wrong_vocabularies),
        cmocka_unit_test(test_a_line_that_can_never_match_gets_a_warning),
        cmocka_unit_test(test_a_resume_compares_content_and_not_the_name),
        cmocka_unit_test(test_building_from_known_text),
        cmocka_unit_test(test_building_with_bad_records_and_wrong_options),
        cmocka_unit_test(test_the_report_can_stop_a_build_that_waits),
        cmocka_unit_test(test_counts_from_several_threads_add_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
