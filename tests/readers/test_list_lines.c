/* Chunks of lines give the same records at every level of the kernels. */
#include "readers/records.h"
#include "tests/support/support.h"

enum { LEAD = 8 }; /* bytes before a chunk in its storage */

static void append(usp_buffer *text, const char *part)
{
    assert_true(usp_buffer_append(text, part, strlen(part)));
}

/* Mostly short lines, whose last bytes often leave it open whether they are blank. */
static void make_text(test_rng *rng, uint8_t delimiter, usp_buffer *text)
{
    static const char *const parts[] = { " ",  " ", "\t", "    ", "\x01",
                                         "\r", "a", "b ", "word", "\xC3\xA9" };
    const uint64_t crlf = rng_below(rng, 3), kinds = 5 + rng_below(rng, 6);
    text->size = 0;
    append(text, rng_below(rng, 4) ? "" : "\xEF\xBB\xBF");
    for (size_t lines = 1 + rng_below(rng, 200); lines--;) {
        for (size_t n = rng_below(rng, rng_below(rng, 60) ? 6 : 90); n--;)
            append(text, parts[rng_below(rng, kinds)]);
        append(text, rng_below(rng, 2) < crlf ? "\r" : "");
        assert_true(usp_buffer_append(text, &delimiter, 1));
    }
    append(text, rng_below(rng, 2) ? "" : "end\r");
}

static void split(usp_splitter splitter, usp_chunk chunk, const usp_buffer *text, bool by_offset,
                  usp_records *out)
{
    assert_true(usp_tokenizer_init(&splitter.tokenizer));
    splitter.tokenizer.words = usp_words_at(splitter.level);
    assert_true(usp_buffer_reserve(&chunk.storage, LEAD + text->size));
    memset(chunk.storage.data, '\n', chunk.storage.capacity + USP_BUFFER_SLACK);
    chunk.data = memcpy(chunk.storage.data + LEAD, text->data, text->size);
    chunk.size = chunk.counted = text->size;
    assert_int_equal(usp_split_chunk(&splitter, &chunk, by_offset, out, NULL), USP_OK);
    usp_chunk_clear(&chunk);
    usp_splitter_clear(&splitter);
}

static void assert_same(const usp_buffer *got, const usp_buffer *want)
{
    assert_int_equal(got->size, want->size);
    if (want->size)
        assert_memory_equal(got->data, want->data, want->size);
}

static void test_every_level(void **state)
{
    (void)state;
    static const char words_known[] = "<unk>\n<eos>\na\nb\nab\nword\n";
    usp_vocab *vocab;
    assert_ok(
        usp_vocab_load(scratch_file("vocab", words_known, strlen(words_known)), &vocab, &test_err));
    test_rng rng = { .seed = 1 };
    usp_buffer text = { 0 };
    size_t records = 0;
    for (int round = 0; round < 3000; round++) {
        const bool words = round % 3 == 0, targets = rng_below(&rng, 2),
                   by_offset = rng_below(&rng, 2);
        usp_splitter splitter = {
            .rules = { .split = USP_SPLIT_LINE,
                       .delimiter = rng_below(&rng, 5) ? '\n' : '|',
                       .max_record = rng_below(&rng, 4) ? 1000 : 100 + rng_below(&rng, 100),
                       .block_size =
                           rng_below(&rng, 2) ? USP_BLOCK_SIZE : 20 + rng_below(&rng, 200) },
            .keep_blank = !words && !targets && rng_below(&rng, 2),
            .targets = targets,
            .end_token = words ? vocab->eos : '\n',
            .tokenizer = { .kind = words ? USP_TOKENS_WORDS : USP_TOKENS_BYTES,
                           .vocab = words ? vocab : NULL },
        };
        /* Often just under 2^32, so that the numbers carry. */
        const uint64_t far = (UINT64_C(1) << 32) - rng_below(&rng, 200);
        const usp_chunk chunk = { .offset = rng_below(&rng, 2) * far,
                                  .lines_before = rng_below(&rng, 2) * far,
                                  .tail = USP_TAIL_WHOLE };
        make_text(&rng, splitter.rules.delimiter, &text);

        usp_records want = { 0 };
        split(splitter, chunk, &text, by_offset, &want);
        while (splitter.level++ < usp_cpu_level()) {
            usp_records got = { 0 };
            split(splitter, chunk, &text, by_offset, &got);
            assert_same(&got.records, &want.records);
            assert_same(&got.offsets, &want.offsets);
            assert_same(&got.steps, &want.steps);
            assert_int_equal(usp_fault_count(&got), usp_fault_count(&want));
            assert_int_equal(got.lines, want.lines);
            assert_int_equal(got.bare_cr, want.bare_cr);
            usp_records_clear(&got);
        }
        records += usp_record_count(&want);
        usp_records_clear(&want);
    }
    assert_true(records > 100000);
    usp_buffer_clear(&text);
    usp_vocab_free(vocab);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(test_every_level) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
