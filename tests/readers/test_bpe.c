/* Each fast part of BPE against a plain one: the splitter against PCRE2, merging and the cache
 * against the rule as docs/bpe.md words it. */
#include "tests/support/support.h"

#include <jansson.h>

#include "readers/tokenizers/bpe.h"
#include "readers/tokenizers/bpe_split.h"
#include "readers/tokenizers/vocab.h"
#include "tests/support/failing.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

static int countdown; /* the allocation that brings it to 0 fails */

static bool fails_now(void)
{
    return countdown > 0 && --countdown == 0;
}

static void append(usp_buffer *text, const char *part)
{
    assert_true(usp_buffer_append(text, part, strlen(part)));
}

/* A text draws on few parts, so that long runs come up. More follows the end, to be ignored. */
static void draw_text(test_rng *rng, usp_buffer *text)
{
    static const char *const parts[] = {
        " ",      "a",      "'",      "s",      "\n",         "1",        "!",      "l",
        "re",     "ve",     "t",      "m",      "d",          "S",        "LL",     "\t",
        "\r",     "  ",     "the",    "@",      "[",          "`",        "{",      "/",
        ":",      "\x08",   "\x0e",   "\x1c",   "\x7f",       "é",        "字",     "😀",
        "𝒜",      "²",      "٣",      "’",      "ſ",          "\xc2\x85", "\u00a0", "\u180e",
        "\u2028", "\u3000", "\u0301", "\u1c89", "\U00010D40",
    };
    const char *chosen[16];
    size_t kinds = 1 + rng_below(rng, COUNT(chosen)), size = 0;
    for (size_t i = 0; i < kinds; i++) /* the first parts matter most */
        chosen[i] = parts[rng_below(rng, rng_below(rng, 2) ? 7 : COUNT(parts))];
    text->size = 0;
    for (uint64_t count = 4 + rng_below(rng, rng_below(rng, 8) ? 100 : 900); count--;) {
        append(text, chosen[rng_below(rng, kinds)]);
        size = count == 3 ? text->size : size;
    }
    text->size = size;
}

static void check_splitter(usp_word_splitter *split, usp_word_style style,
                           const usp_char_table *table, const usp_buffer *text,
                           const uint32_t *wanted)
{
    uint32_t ends[USP_SPLIT_ROOM];
    for (size_t at = 0, count; at < text->size; at = ends[count - 1], wanted += count) {
        count = split(style, table, text->data, text->size, at, ends);
        assert_in_range(count, 1, USP_SPLIT_ROOM);
        assert_memory_equal(ends, wanted, count * sizeof *ends);
    }
}

static void check_style(usp_word_style style)
{
    static usp_char_table table;
    static uint32_t wanted[4096];
    usp_char_table_fill(&table);
    pcre2_code *pattern;
    assert_ok(usp_pattern_compile(usp_word_patterns[style], false, &pattern, &test_err));
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    usp_buffer text = { 0 }, room = { 0 };
    for (uint64_t seed = 0; seed < 10000; seed += case_stride) {
        draw_text(&(test_rng){ .seed = seed }, &text);
        const uint8_t *aged = usp_bpe_age(&table, text.data, text.size, &room);
        for (size_t at = 0, count = 0; at < text.size; at = wanted[count++]) {
            assert_int_equal(pcre2_jit_match(pattern, aged, text.size, at, 0, match, NULL), 1);
            assert_int_equal(pcre2_get_ovector_pointer(match)[0], at);
            wanted[count] = (uint32_t)pcre2_get_ovector_pointer(match)[1];
        }
        check_splitter(usp_split_words_portable, style, &table, &text, wanted);
        check_splitter(usp_split_words_best(), style, &table, &text, wanted);
    }
    usp_buffer_clear(&text);
    usp_buffer_clear(&room);
    pcre2_match_data_free(match);
    pcre2_code_free(pattern);
}

static void test_the_splitters_cut_as_their_patterns_do(void **state)
{
    (void)state;
    for (int style = USP_WORDS_GPT2; style < USP_WORD_STYLES; style++)
        check_style((usp_word_style)style);
}

enum { LETTERS = 4, MOST_TOKENS = 64, LONGEST_WORD = 400 };

/* Over "abcd". Merges come in any order, may repeat, and may reach one token in several ways. */
typedef struct model {
    char names[MOST_TOKENS][32];
    int32_t size, ranks[MOST_TOKENS][MOST_TOKENS]; /* from 1 */
    usp_merge merges[MOST_TOKENS];
    size_t merge_count;
} model;

static void draw_model(test_rng *rng, model *m)
{
    *m = (model){ .names = { "a", "b", "c", "d" }, .size = LETTERS };
    for (uint64_t tries = 1 + rng_below(rng, MOST_TOKENS - LETTERS); tries--;) {
        usp_merge merge = { (int32_t)rng_below(rng, 1 + rng_below(rng, (uint64_t)m->size)),
                            (int32_t)rng_below(rng, 1 + rng_below(rng, (uint64_t)m->size)), 0 };
        char name[64];
        if (snprintf(name, sizeof name, "%s%s", m->names[merge.left], m->names[merge.right]) > 31)
            continue;
        while (merge.merged < m->size && strcmp(m->names[merge.merged], name) != 0)
            merge.merged++;
        memcpy(m->names[merge.merged], name, sizeof *m->names);
        m->size += merge.merged == m->size;
        size_t to = rng_below(rng, 4) ? m->merge_count : rng_below(rng, m->merge_count + 1);
        m->merges[m->merge_count++] = m->merges[to];
        m->merges[to] = merge;
    }
    for (size_t i = 0; i < m->merge_count; i++)
        m->ranks[m->merges[i].left][m->merges[i].right] = (int32_t)i + 1;
}

static const char *write_model(const model *m, const char *pre_tokenizer, const char *added)
{
    json_t *vocab = json_object(), *merges = json_array();
    for (int32_t id = 0; id < m->size; id++)
        json_object_set_new(vocab, m->names[id], json_integer(id));
    for (size_t i = 0; i < m->merge_count; i++)
        json_array_append_new(
            merges, json_pack("[ss]", m->names[m->merges[i].left], m->names[m->merges[i].right]));
    json_t *file =
        json_pack("{s{so so} s{ss} so so}", "model", "vocab", vocab, "merges", merges, "normalizer",
                  "type", "NFC", "pre_tokenizer", json_loads(pre_tokenizer, 0, NULL),
                  "added_tokens", json_loads(added, 0, NULL));
    const char *path = scratch_path("tokenizer.json");
    assert_int_equal(json_dump_file(file, path, 0), 0);
    json_decref(file);
    return path;
}

#define BYTE_LEVEL "{\"type\": \"ByteLevel\", \"add_prefix_space\": true, \"use_regex\": false}"

static size_t merge_plainly(const model *m, int32_t *ids, size_t count)
{
    for (;; count--) {
        size_t best = 0;
        int32_t least = INT32_MAX;
        for (size_t i = 0; i + 1 < count; i++) {
            int32_t rank = m->ranks[ids[i]][ids[i + 1]];
            if (rank && rank < least) {
                least = rank;
                best = i;
            }
        }
        if (least == INT32_MAX)
            return count;
        memmove(ids + best, ids + best + 1, (count - best - 1) * sizeof *ids);
        ids[best] = m->merges[least - 1].merged;
    }
}

/* Words come again and share their starts, so the cache is both hit and nearly hit. */
static void check_words(test_rng *rng, const model *m, usp_tokenizer *tokenizer, int count)
{
    static uint8_t text[LONGEST_WORD + USP_BUFFER_SLACK];
    int32_t wanted[LONGEST_WORD];
    usp_buffer steps = { 0 };
    memset(text, 'a', sizeof text);
    while (count--) {
        size_t size = 1 + rng_below(rng, rng_below(rng, 16) ? 70 : LONGEST_WORD);
        if (rng_below(rng, 4) == 0)
            for (size_t i = rng_below(rng, size), letters = 1 + rng_below(rng, LETTERS); i < size;
                 i++)
                text[i] = (uint8_t)('a' + rng_below(rng, letters));
        for (size_t i = 0; i < size; i++)
            wanted[i] = text[i] - 'a';
        steps.size = 0;
        assert_int_equal(usp_tokenize(tokenizer, text, size, true, &steps), USP_FAULT_NONE);
        assert_int_equal(steps.size, merge_plainly(m, wanted, size) * sizeof *wanted);
        assert_memory_equal(steps.data, wanted, steps.size);
    }
    usp_buffer_clear(&steps);
}

static void test_words_are_merged_by_rank_and_then_from_the_left(void **state)
{
    (void)state;
    static model m;
    for (uint64_t seed = 0; seed < 24; seed += case_stride) {
        test_rng rng = { .seed = seed };
        draw_model(&rng, &m);
        usp_vocab *vocab;
        assert_ok(usp_vocab_load_bpe(write_model(&m, BYTE_LEVEL, "[]"), &vocab, &test_err));
        usp_tokenizer tokenizer = { .kind = USP_TOKENS_BPE, .vocab = vocab };
        assert_true(usp_tokenizer_init(&tokenizer));
        check_words(&rng, &m, &tokenizer, seed ? 1000 : 60000); /* the first fills the ring */
        usp_tokenizer_clear(&tokenizer);
        usp_vocab_free(vocab);
    }
}

static const model doubling = { .names = { "a", "aa", "aaaa", "b" },
                                .size = 4,
                                .merges = { { 0, 0, 1 }, { 1, 1, 2 } },
                                .merge_count = 2 };

/* In quadratic time this would outlast the test's limit. */
static void test_a_long_word(void **state)
{
    (void)state;
    enum { SIZE = (1 << 20) + 3 };
    static char text[SIZE];
    usp_vocab *vocab;
    usp_tensor ids;
    assert_ok(usp_vocab_load_bpe(write_model(&doubling, BYTE_LEVEL, "[]"), &vocab, &test_err));
    assert_ok(
        usp_text_tokens(USP_TOKENS_BPE, vocab, memset(text, 'a', SIZE), SIZE, &ids, &test_err));
    assert_int_equal(ids.shape[0], SIZE / 4 + 2);
    for (int32_t i = 0; i < ids.shape[0]; i++)
        assert_int_equal(((int32_t *)ids.data)[i], i < SIZE / 4 ? 2 : SIZE / 4 + 1 - i);
    usp_tensor_free(&ids);
    usp_vocab_free(vocab);
}

static void test_the_vocabulary_has_each_ids_bytes(void **state)
{
    (void)state;
    const char *path = scratch_text(
        "gaps.json",
        "{\"model\": {\"vocab\": {\"  \": 0, \"ĠĠ\": 1, \"Ã\": 2, \"Ā\": 5}, \"merges\": []},"
        "\"pre_tokenizer\": " BYTE_LEVEL ","
        "\"added_tokens\": [{\"content\": \"</s>\", \"special\": true}]}");
    static const usp_string wanted[] = { { "  ", 2 }, { "  ", 2 },   { "\xC3", 1 },
                                         { "", 0 },   { "</s>", 4 }, { "\0", 1 } };
    usp_vocab *vocab, *copy, *words;
    assert_ok(usp_vocab_load_bpe(path, &vocab, &test_err));
    assert_int_equal(usp_vocab_size(vocab), COUNT(wanted));
    for (int32_t id = 0; id < usp_vocab_size(vocab); id++) {
        assert_int_equal(usp_vocab_token(vocab, id).size, wanted[id].size);
        assert_memory_equal(usp_vocab_token(vocab, id).data, wanted[id].data, wanted[id].size + 1);
    }
    assert_null(usp_vocab_token(vocab, COUNT(wanted)).data);
    assert_int_equal(usp_vocab_find(vocab, "  ", 2), 1);
    assert_int_equal(usp_vocab_find(vocab, "</s>", 4), vocab->eos);
    assert_int_equal(usp_vocab_find(vocab, "a", 1), -1);

    assert_ok(usp_vocab_save(vocab, scratch_path("copy.json"), &test_err));
    assert_ok(usp_vocab_load_bpe(scratch_path("copy.json"), &copy, &test_err));
    assert_int_equal(usp_vocab_digest(copy), usp_vocab_digest(vocab));

    usp_tensor ids;
    assert_ok(usp_vocab_load(path, &words, &test_err));
    assert_fails(usp_text_tokens(USP_TOKENS_BPE, words, "a", 1, &ids, &test_err), USP_EINVAL,
                 "tokenizer.json");
    assert_fails(usp_text_tokens(USP_TOKENS_WORDS, vocab, "a", 1, &ids, &test_err), USP_EINVAL,
                 "a line");
    assert_fails(usp_text_tokens(USP_TOKENS_BPE, vocab, "\xC3", 1, &ids, &test_err), USP_ERECORD,
                 "UTF-8");
    usp_vocab_free(vocab);
    usp_vocab_free(copy);
    usp_vocab_free(words);
}

static void test_any_allocation_may_fail(void **state)
{
    (void)state;
    const char *path = write_model(&doubling,
                                   "{\"type\": \"Sequence\", \"pretokenizers\": [{\"type\": "
                                   "\"Split\", \"behavior\": \"Isolated\","
                                   "\"pattern\": {\"Regex\": \"a+\"}}, " BYTE_LEVEL "]}",
                                   "[{\"content\": \"e\u0301\"}]");
    char text[80] = "b\u1c89e\u0301";
    memset(text + strlen(text), 'a', 64);
    int32_t wanted[18] = { 3, 4 };
    for (size_t i = 2; i < COUNT(wanted); i++)
        wanted[i] = 2;
    int failing = 0;
    do {
        usp_vocab *vocab;
        usp_tensor ids = { 0 };
        countdown = ++failing;
        usp_status st = usp_vocab_load_bpe(path, &vocab, &test_err);
        if (st == USP_OK)
            st = usp_text_tokens(USP_TOKENS_BPE, vocab, text, strlen(text), &ids, &test_err);
        assert_int_equal(st, countdown ? USP_OK : USP_ENOMEM);
        if (st == USP_OK) {
            assert_int_equal(ids.shape[0], COUNT(wanted));
            assert_memory_equal(ids.data, wanted, sizeof wanted);
        }
        usp_tensor_free(&ids);
        usp_vocab_free(vocab);
    } while (!countdown);
    countdown = 0;
    assert_true(failing > 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_splitters_cut_as_their_patterns_do),
        cmocka_unit_test(test_words_are_merged_by_rank_and_then_from_the_left),
        cmocka_unit_test(test_a_long_word),
        cmocka_unit_test(test_the_vocabulary_has_each_ids_bytes),
        cmocka_unit_test(test_any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
