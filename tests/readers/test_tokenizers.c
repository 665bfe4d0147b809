/* Every set of word kernels against simple loops, and the Unicode helpers against utf8proc. */
#include <utf8proc.h>

#include "readers/tokenizers/unicode.h"
#include "readers/tokenizers/words.h"
#include "tests/support/support.h"

#define COUNT(array) (sizeof(array) / sizeof(array)[0])
#define BAD "\xEF\xBF\xBD"

static void append(usp_buffer *out, const void *data, size_t size)
{
    assert_true(usp_buffer_append(out, data, size));
}

static void set_text(usp_buffer *out, const char *text)
{
    out->size = 0;
    append(out, text, strlen(text));
}

static void append_character(usp_buffer *out, int32_t c)
{
    uint8_t bytes[4];
    append(out, bytes, (size_t)utf8proc_encode_char(c, bytes));
}

static void assert_text(const usp_buffer *got, const char *want)
{
    assert_int_equal(got->size, strlen(want));
    assert_memory_equal(got->data, want, got->size);
}

/* Words */

/* Word n is n in a few odd digits, before or after a filler, so many words are nearly alike. */
static void append_word(usp_buffer *out, size_t n)
{
    static const char *const digits[] = { "a", "\x01", "\x1F", "\x7F", "\u00A0", "\u00C9", "0" };
    size_t filler = n % 20;
    bool filler_first = n / 20 % 2;
    append(out, "____________________", filler_first ? filler : 0);
    for (size_t rest = n / 40 * 2 + filler_first + 1; rest; rest /= COUNT(digits))
        append(out, digits[rest % COUNT(digits)], strlen(digits[rest % COUNT(digits)]));
    append(out, "____________________", filler_first ? 0 : filler);
}

/* Word n has id n. With `markers`, <unk> and <eos> follow the words. */
static usp_vocab *make_vocab(size_t size, bool markers)
{
    usp_buffer lines = { 0 };
    for (size_t n = 0; n < size; n++) {
        append_word(&lines, n);
        append(&lines, "\n", 1);
    }
    append(&lines, "<unk>\n<eos>\n", markers ? 12 : 0);
    usp_vocab *vocab;
    assert_ok(usp_vocab_load(scratch_file("vocab", lines.data, lines.size), &vocab, &test_err));
    usp_buffer_clear(&lines);
    return vocab;
}

typedef struct token {
    uint32_t start;
    int32_t id;
} token;

static void check_word_kernels(const usp_word_kernels *kernels, const usp_vocab *vocab,
                               const usp_buffer *text, bool with_lf, const usp_buffer *expected)
{
    const token *want = (const token *)expected->data;
    size_t count = expected->size / sizeof *want;
    uint32_t size = (uint32_t)text->size;
    uint8_t *copy = malloc(size + USP_BUFFER_SLACK);
    uint32_t *tokens = malloc(count * sizeof *tokens + USP_BUFFER_SLACK);
    usp_word_map *map = malloc((size / 64 + 1) * sizeof *map);
    assert_true(copy && tokens && map);
    memcpy(copy, text->data, size);
    for (size_t i = 0; i < USP_BUFFER_SLACK; i++)
        copy[size + i] = (uint8_t) "\nx"[i % 2];

    assert_int_equal(kernels->find(copy, size, with_lf, tokens, NULL), count);
    assert_int_equal(kernels->find(copy, size, with_lf, tokens, map), count);
    for (uint32_t at = 0, before = 0; at <= size; at++) {
        assert_int_equal(usp_tokens_before(map, at), before);
        if (before < count && want[before].start == at)
            assert_int_equal(tokens[before++], at);
    }
    kernels->look_up(vocab, copy, tokens, count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal((int32_t)tokens[i], want[i].id);
    free(copy);
    free(tokens);
    free(map);
}

/* About half of the words are known. */
static void check_random_words(test_rng *rng, const usp_vocab *vocab, size_t known, bool markers)
{
    usp_buffer text = { 0 }, expected = { 0 };
    bool with_lf = rng_below(rng, 2), dense = rng_below(rng, 4) == 0;
    int32_t unk = markers ? (int32_t)known : -1, eos = markers ? unk + 1 : -1;
    size_t size = rng_below(rng, rng_below(rng, 3) ? 200 : 3000);
    set_text(&text, "");
    for (bool word = rng_below(rng, 2); text.size < size; word = !word && rng_below(rng, 4)) {
        token next = { (uint32_t)text.size, eos };
        size_t n = dense ? rng_below(rng, 3) * 20 : rng_below(rng, 2 * known);
        char space = " \n\n\t\v\f\r "[rng_below(rng, 8)];
        if (word) {
            append_word(&text, n);
            next.id = n < known ? (int32_t)n : unk;
        } else {
            append(&text, &space, 1);
        }
        if (word || (with_lf && space == '\n'))
            append(&expected, &next, sizeof next);
    }
    for (usp_level level = USP_LEVEL_PLAIN; level <= usp_cpu_level(); level++)
        check_word_kernels(usp_words_at(level), vocab, &text, with_lf, &expected);
    usp_buffer_clear(&text);
    usp_buffer_clear(&expected);
}

static void test_word_kernels(void **state)
{
    (void)state;
    static const size_t sizes[] = { 1, 2, 3, 17, 64, 300, 4096, 50000 };
    test_rng rng = { .seed = 1 };
    for (size_t i = 0; i < COUNT(sizes); i++) {
        bool markers = i % 3 != 1;
        usp_vocab *vocab = make_vocab(sizes[i], markers);
        for (int round = 0; round < 150; round++)
            check_random_words(&rng, vocab, sizes[i], markers);
        usp_vocab_free(vocab);
    }
}

/* UTF-8 */

static void test_mending_known_text(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "a\xF1\x80\x80\xE1\x80\xC2z\x80y\x80\xBFx", "a" BAD BAD BAD "z" BAD "y" BAD BAD "x" },
        { "\xC0\xAF\xE0\x80\xBF\xF0\x81\x82z", BAD BAD BAD BAD BAD BAD BAD BAD "z" },
        { "\xED\xA0\x80\xED\xBF\xBF\xED\xAFz", BAD BAD BAD BAD BAD BAD BAD BAD "z" },
        { "\xF4\x91\x92\x93\xFFz\x80\xBFy", BAD BAD BAD BAD BAD "z" BAD BAD "y" },
        { "\xE1\x80\xE2\xF0\x91\x92\xF1\xBFz", BAD BAD BAD BAD "z" },
        { "\xF0\x9F\x98", BAD },
        { "\xE0\xA0", BAD },
        { "\xF4\x8F\xBF\xBF\xEF\xBF\xBF\xC2\x80", "\xF4\x8F\xBF\xBF\xEF\xBF\xBF\xC2\x80" },
        { "", "" },
    };
    usp_buffer text = { 0 }, out = { 0 };
    for (size_t i = 0; i < COUNT(cases); i++) {
        set_text(&text, cases[i][0]);
        text.data[text.size] = 0x80; /* past the end, so it completes nothing */
        assert_true(usp_utf8_mend(text.data, text.size, &out));
        assert_text(&out, cases[i][1]);
    }
    text.size = 0;
    append(&text, "a\0\0b", 4);
    assert_true(usp_utf8_mend(text.data, text.size, &out));
    assert_text(&out, "a" BAD BAD "b");
    assert_int_equal(usp_utf8_check(text.data, text.size, false), 1);
    assert_int_equal(usp_utf8_check(text.data, text.size, true), 4);
    usp_buffer_clear(&text);
    usp_buffer_clear(&out);
}

/* How many bytes are right so far, by Unicode's table of well-formed sequences. */
static size_t well_formed_start(const uint8_t *text, size_t size, bool *whole)
{
    uint8_t lead = text[0];
    size_t need = lead < 0x80 ? 1 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4, have = 1;
    uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    bool leads = (lead > 0 && lead < 0x80) || (lead >= 0xC2 && lead <= 0xF4);
    for (; leads && have < need && have < size && text[have] >= low && text[have] <= high; have++) {
        low = 0x80;
        high = 0xBF;
    }
    *whole = leads && have == need;
    return have;
}

static void test_checking_and_mending_random_bytes(void **state)
{
    (void)state;
    static const uint8_t edges[] = { 0,    'a',  0x7F, 0x80, 0x80, 0x8F, 0x90, 0x9F,
                                     0xA0, 0xBF, 0xBF, 0xC0, 0xC1, 0xC2, 0xDF, 0xE0,
                                     0xE1, 0xED, 0xEF, 0xF0, 0xF1, 0xF4, 0xF5, 0xFF };
    test_rng rng = { .seed = 2 };
    usp_buffer text = { 0 }, want = { 0 }, out = { 0 };
    for (int round = 0; round < 30000; round++) {
        set_text(&text, "");
        set_text(&want, "");
        for (size_t plain = rng_below(&rng, 40); plain--;)
            append_character(&text, round % 2 ? 'x' : 0xE9);
        for (size_t count = rng_below(&rng, 9); count--;)
            append(&text, &edges[rng_below(&rng, COUNT(edges))], 1);
        size_t first_bad = text.size;
        for (size_t at = 0, size; at < text.size; at += size) {
            bool whole;
            size = well_formed_start(text.data + at, text.size - at, &whole);
            append(&want, whole ? (const char *)text.data + at : BAD, whole ? size : 3);
            first_bad = !whole && at < first_bad ? at : first_bad;
        }
        assert_int_equal(usp_utf8_check(text.data, text.size, false), first_bad);
        assert_true(usp_utf8_mend(text.data, text.size, &out));
        assert_int_equal(out.size, want.size);
        assert_memory_equal(out.data, want.data, want.size);
    }
    usp_buffer_clear(&text);
    usp_buffer_clear(&want);
    usp_buffer_clear(&out);
}

/* NFC and white space */

typedef struct buffers {
    usp_buffer text, out, scratch;
} buffers;

static int make_buffers(void **state)
{
    return !(*state = calloc(1, sizeof(buffers)));
}

static int free_buffers(void **state)
{
    buffers *b = *state;
    usp_buffer_clear(&b->text);
    usp_buffer_clear(&b->out);
    usp_buffer_clear(&b->scratch);
    free(b);
    return 0;
}

static usp_status normalise(buffers *b)
{
    size_t at;
    return usp_nfc(b->text.data, b->text.size, &b->out, &b->scratch, &at);
}

static void assert_as_utf8proc(buffers *b)
{
    b->text.data[b->text.size] = 0;
    uint8_t *want = utf8proc_NFC(b->text.data);
    assert_non_null(want);
    assert_int_equal(normalise(b), USP_OK);
    assert_text(&b->out, (const char *)want);
    free(want);
}

static void test_known_normal_forms(void **state)
{
    static const char *const cases[][2] = {
        { "", "" },
        { "plain", "plain" },
        { "cafe\u0301 \u212B \u2126", "caf\u00E9 \u00C5 \u03A9" },
        { "\u1E0B\u0323", "\u1E0D\u0307" },
        { "q\u0307\u0323", "q\u0323\u0307" },
        { "\u00EA\u0323", "\u1EC7" },
        { "\u0301a", "\u0301a" },
        { "=\u0338", "\u2260" },
        { "\u0958\uFB01", "\u0915\u093C\uFB01" },
        { "\u1100\u1161\u11A8", "\uAC01" },
        { "\uAC00\u11A7", "\uAC00\u11A7" },
        { "\u1100\u1161\u11A7\u11A8", "\uAC00\u11A7\u11A8" },
        { "\U0001D160", "\U0001D158\U0001D165\U0001D16E" },
    };
    buffers *b = *state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        set_text(&b->text, cases[i][0]);
        assert_int_equal(normalise(b), USP_OK);
        assert_text(&b->out, cases[i][1]);
    }
}

static void test_random_text_is_normalised_as_utf8proc_does(void **state)
{
    static const int32_t characters[] = {
        'a',    'e',    'A',    ' ',    '\n',   '<',    0xA8,   0xC5,    0xEA,   0x1A1,  0x2FF,
        0x300,  0x301,  0x302,  0x308,  0x31B,  0x323,  0x327,  0x338,   0x344,  0x345,  0x390,
        0x3B1,  0x93C,  0x958,  0x9BE,  0x9C7,  0xF73,  0x1100, 0x1161,  0x11A8, 0x1E0B, 0x1F82,
        0x2000, 0x212B, 0x304B, 0x3099, 0xAC00, 0xFB2C, 0xFEFF, 0x1D160,
    };
    buffers *b = *state;
    test_rng rng = { .seed = 3 };
    for (int round = 0; round < 20000; round++) {
        set_text(&b->text, &"a start that is longer than a vector"[rng_below(&rng, 37)]);
        for (size_t count = rng_below(&rng, 12); count--;)
            append_character(&b->text, characters[rng_below(&rng, COUNT(characters))]);
        assert_as_utf8proc(b);
    }
}

static bool is_unicode_space(int32_t c)
{
    return c == 0x85 || c == 0xA0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200A) || c == 0x2028 ||
           c == 0x2029 || c == 0x202F || c == 0x205F || c == 0x3000;
}

static void test_each_character_after_a_letter(void **state)
{
    buffers *b = *state;
    for (int32_t c = 0x80; c <= 0x10FFFF; c += c < 0x20000 ? 1 : 97) {
        if (!utf8proc_codepoint_valid(c))
            continue;
        set_text(&b->text, "e");
        append_character(&b->text, c);
        assert_as_utf8proc(b);
        size_t size = b->text.size;
        if (usp_is_simple_text(b->text.data, size)) {
            assert_text(&b->out, (const char *)b->text.data);
            assert_false(is_unicode_space(c) || utf8proc_get_property(c)->combining_class);
        }
        usp_blank_out_spaces(b->text.data, size);
        assert_int_equal(strspn((const char *)b->text.data + 1, " "),
                         is_unicode_space(c) ? size - 1 : 0);
    }
}

static void test_the_limit_on_combining_marks(void **state)
{
    buffers *b = *state;
    set_text(&b->text, "");
    for (int i = 0; i < 2 * USP_MOST_MARKS; i++) {
        if (i % USP_MOST_MARKS == 0)
            append_character(&b->text, 0x3B1);
        append_character(&b->text, i % 2 ? 0x301 : 0x323);
    }
    assert_as_utf8proc(b);
    append_character(&b->text, 0x301);
    assert_int_equal(normalise(b), USP_ERECORD);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_word_kernels),
        cmocka_unit_test(test_mending_known_text),
        cmocka_unit_test(test_checking_and_mending_random_bytes),
        cmocka_unit_test(test_known_normal_forms),
        cmocka_unit_test(test_random_text_is_normalised_as_utf8proc_does),
        cmocka_unit_test(test_each_character_after_a_letter),
        cmocka_unit_test(test_the_limit_on_combining_marks),
    };
    return cmocka_run_group_tests(tests, make_buffers, free_buffers);
}
