/* Makes jobs. */
#include "tests/pipeline/job_parts.h"

#include <inttypes.h>
#include <stdio.h>
#include <utf8proc.h>

void job_init(job *j, size_t block_size)
{
    *j = (job){ .corpus.block_size = block_size };
    usp_options_init(&j->corpus.options, sizeof j->corpus.options);
}

void job_free(job *j)
{
    ref_free(&j->corpus);
}

static bool is_converted(const usp_options *options)
{
    return options->encoding && !ref_is_raw(options);
}

/* Stores UTF-8 as UTF-16LE or ISO-8859-1, and gives the text that reading it back yields. In the
 * first an invalid byte is stored as a lone surrogate; the second has only the low 8 bits. */
static void encode(const char *encoding, const uint8_t *text, size_t size, usp_buffer *stored,
                   usp_buffer *decoded)
{
    for (size_t at = 0; at < size;) {
        int32_t c;
        ptrdiff_t length = utf8proc_iterate(text + at, (ptrdiff_t)(size - at), &c);
        at += length > 0 ? (size_t)length : 1;
        if (strcmp(encoding, "ISO-8859-1") == 0) {
            c &= 0xFF;
            append(stored, &(uint8_t){ (uint8_t)c }, 1);
        } else if (c > 0xFFFF) {
            uint16_t pair[] = { (uint16_t)(0xD7C0 + (c >> 10)), (uint16_t)(0xDC00 + (c & 0x3FF)) };
            append(stored, pair, sizeof pair);
        } else {
            append(stored, &(uint16_t){ c < 0 ? 0xDC00 : (uint16_t)c }, 2);
        }
        uint8_t bytes[4] = { 0xFF };
        append(decoded, bytes, c < 0 ? 1 : (size_t)utf8proc_encode_char(c, bytes));
    }
}

void job_add_file(job *j, test_variant variant, const void *text, size_t size, size_t piece)
{
    ref_corpus *corpus = &j->corpus;
    usp_buffer encoded = { 0 }, decoded = { 0 }, stored = { 0 };
    bool converted = is_converted(&corpus->options);
    if (converted) {
        encode(corpus->options.encoding, text, size, &encoded, &decoded);
        compress_bytes(variant, encoded.data, encoded.size, piece, &stored);
    } else {
        append(&decoded, text, size);
        compress_bytes(variant, text, size, piece, &stored);
    }
    char name[64];
    assert_true(corpus->file_count < REF_FILES);
    snprintf(name, sizeof name, "%zu.%s", corpus->file_count, variant_name(variant));
    /* Some file systems flush a file that is overwritten, which is slow. */
    remove(scratch_path(name));
    corpus->files[corpus->file_count++] = (ref_file){
        .path = scratch_file(name, stored.data, stored.size),
        .text = decoded.data,
        .size = decoded.size,
        .stored_size = stored.size,
        .plain = variant == VARIANT_PLAIN && !converted,
    };
    usp_buffer_clear(&encoded);
    usp_buffer_clear(&stored);
}

void job_add_sample(job *j, test_variant variant, size_t size, size_t piece)
{
    usp_buffer text = sample_text(j->corpus.file_count, size);
    job_add_file(j, variant, text.data, text.size, piece);
    usp_buffer_clear(&text);
}

void job_set_vocab(job *j, const char *const *words)
{
    usp_buffer lines = { 0 };
    append_text(&lines, "\uFEFF"); /* dropped, so that the first word may start with another */
    for (j->corpus.word_count = 0; *words; words++) {
        assert_true(j->corpus.word_count < REF_WORDS);
        j->corpus.words[j->corpus.word_count++] = *words;
        append_text(&lines, *words);
        append_text(&lines, "\n");
    }
    remove(scratch_path("vocab"));
    j->corpus.options.vocab = scratch_file("vocab", lines.data, lines.size);
    usp_buffer_clear(&lines);
}

/* Text */

/* clang-format off */
static const char *const known_words[] = {
    "a", "b", "t", "h", "e", "the", "cat", "seven_7", "eight__8", "nine____9", "twelve____12",
    "sixteen_______16", "thirteen___13", "a_word_that_is_longer_than_one_vector",
    "\u00E9", "caf\u00E9", "\u1EAD", "\uAC01", "\u00C5", "\u8A9E", "\u65E5\u672C\u8A9E",
    "\U0001F600", "\uFFFD", "\u0301", " ", "\t", "\u2002", "\u00A0", "a b", "\uFEFF",
};
enum { NOT_ASCII = 2 }; /* of these, the last */
static const char *const common_words[] = {
    "a", "b", "the", "the", "cat", "ca", "cats", "seven_7", "eight__8", "eight__9", "nine____9",
    "twelve____12", "twelve____123", "thirteen___13", "sixteen_______16", "sixteen_______17",
    "a_word_that_is_longer_than_one_vector", "a_word_that_is_longer_than_one_vectoR", "<unk>",
    "<eos>", "x", "a\x1F", "\x7F", "caf\u00E9", "it\u2019s",
};
static const char *const unicode_words[] = {
    "\u00E9", "e\u0301", "caf\u00E9", "cafe\u0301", "a\u0323\u0302", "a\u0302\u0323", "\u0301",
    "\u1100\u1161\u11A8", "\uAC00\u11A8", "\u212B", "\u0958", "\u65E5\u672C\u8A9E", "\U0001F600",
    "\uFEFF", "\uFFFD", "a\u200Bb", "\u00A0", "\u3000", "\u2000", "\u2028", "\xC2\x85", "\u1680",
    "a\u202Fb", "a\u205F\u0301", "\U0010FFFF",
};
static const char *const invalid_text[] = {
    "\xFF", "\x80", "\xC3", "\xE2\x82", "\xF0\x9F\x98", "\xC0\xAF", "\xE0\x80\x80", "\xED\xA0\x80",
    "\xF4\x90\x80\x80", "\x80\x80\x80\x80\x80\x80\x80", "\xEF\xBB", "",
};
static const char *const ints[] = {
    "0", "1", "7", "42", "-1", "+5", "-0", "007", "-100", "65536", "2147483647", "-2147483648",
    "00000000000000000000012",
};
static const char *const floats[] = {
    "0", "1.5", "-2.25", ".5", "5.", "+3", "-0.0", "1e3", "1E-2", "0.1", "16777217", "3.4e38",
    "1e-45", "1e-60", "0.333333333333333333333333333333333333333333333333333333333333333333333",
};
static const char *const odd_numbers[] = {
    "2147483648", "-2147483649", "18446744073709551617", "1.5", "1e39", "nan", "inf", "0x10", "1,5",
    "-", "+-1", ".", "1e", "e5", "1-2", "\u0661", "1\u00A02",
};
static const char *const spaces[] = { " ", " ", " ", " ", " ", " ", "  ", "\t", "\f", "\v" };
/* clang-format on */

/* Each number is the n of "one time in n", or 0 for never. */
typedef struct manner {
    test_rng *rng;
    const job *job;
    uint64_t line_end, crlf, blank_lines, bare, no_space, unicode, invalid, long_run;
    bool ascii_only; /* in the common words */
} manner;

static bool happens(const manner *m, uint64_t n)
{
    return n && one_in(m->rng, n);
}

static void append_line_end(const manner *m, usp_buffer *out)
{
    if (happens(m, m->crlf))
        append_text(out, "\r");
    append(out, &(uint8_t){ (uint8_t)m->job->corpus.options.delimiter }, 1);
}

static void append_word(const manner *m, usp_buffer *out)
{
    int64_t kind = m->job->corpus.options.tokens;
    if (happens(m, m->invalid)) {
        const char *text = PICK(m->rng, invalid_text);
        append(out, text, *text ? strlen(text) : 1);
    } else if (kind != USP_TOKENS_INTS && kind != USP_TOKENS_FLOATS) {
        bool unicode = happens(m, m->unicode);
        size_t common = COUNT(common_words) - (m->ascii_only ? NOT_ASCII : 0);
        append_text(out, unicode ? PICK(m->rng, unicode_words)
                                 : common_words[rng_below(m->rng, common)]);
    } else if (happens(m, m->invalid)) {
        append_text(out, PICK(m->rng, odd_numbers));
    } else {
        append_text(out, kind == USP_TOKENS_INTS ? PICK(m->rng, ints) : PICK(m->rng, floats));
    }
}

/* One thing repeated for about a block, or for several. */
static void append_long_run(const manner *m, usp_buffer *out)
{
    static const char *const units[] = { " ", " ", " ", "\r", "0", "1 ", "\u8A9E", "\u3000", "" };
    const char *unit = PICK(m->rng, units);
    int64_t block = (int64_t)m->job->corpus.block_size;
    int64_t size =
        one_in(m->rng, 2) ? block + between(m->rng, -4, 2) : between(m->rng, 1, 4 * block);
    for (size_t end = out->size + (size_t)size; out->size < end;) {
        if (*unit)
            append_text(out, unit);
        else
            append_line_end(m, out);
    }
    if (one_in(m->rng, 2))
        append_line_end(m, out);
}

static void append_gap(const manner *m, usp_buffer *out)
{
    if (happens(m, m->bare))
        append_text(out, one_in(m->rng, 2) ? "\r" : "\n");
    if (!happens(m, m->line_end)) {
        if (!happens(m, m->no_space))
            append_text(out, PICK(m->rng, spaces));
        return;
    }
    append_line_end(m, out);
    while (happens(m, m->blank_lines)) {
        if (one_in(m->rng, 3))
            append_text(out, PICK(m->rng, spaces));
        append_line_end(m, out);
    }
}

static void append_json_line(const manner *m, usp_buffer *out)
{
    usp_buffer words = { 0 };
    for (int64_t count = between(m->rng, 0, 8); count--;) {
        append_word(m, &words);
        append_text(&words, PICK(m->rng, spaces));
    }
    job_append_json(m->rng, &words, m->invalid, out);
    do
        append_line_end(m, out);
    while (happens(m, m->blank_lines));
    usp_buffer_clear(&words);
}

static void add_random_file(job *j, test_variant variant, int64_t most_bytes, uint64_t invalid)
{
    test_rng *rng = &j->rng;
    manner m = {
        .rng = rng,
        .job = j,
        .line_end = PICK(rng, ((uint64_t[]){ 1, 2, 3, 3, 6, 6, 20, 0 })),
        .crlf = PICK(rng, ((uint64_t[]){ 0, 0, 1, 3 })),
        .blank_lines = PICK(rng, ((uint64_t[]){ 0, 2, 2, 4, 10 })),
        .bare = PICK(rng, ((uint64_t[]){ 0, 0, 0, 10 })),
        .no_space = PICK(rng, ((uint64_t[]){ 0, 0, 0, 0, 5, 1 })),
        .unicode = PICK(rng, ((uint64_t[]){ 0, 0, 1, 3, 40 })),
        .invalid = one_in(rng, 3) ? 0 : invalid,
        .long_run = PICK(rng, ((uint64_t[]){ 0, 0, 8, 40 })),
        .ascii_only = one_in(rng, 2),
    };
    usp_buffer text = { 0 };
    size_t size = (size_t)(one_in(rng, 8) ? between(rng, 0, 1) : between(rng, 0, most_bytes));
    if (one_in(rng, 4))
        append_text(&text, "\uFEFF");
    if (one_in(rng, 4))
        append_gap(&m, &text);
    while (text.size < size) {
        if (j->corpus.options.field) {
            append_json_line(&m, &text);
        } else if (happens(&m, m.long_run)) {
            append_long_run(&m, &text);
        } else {
            append_word(&m, &text);
            append_gap(&m, &text);
        }
    }
    /* Often end on a block's edge, or next to it. */
    size_t past_edge = (text.size + (size_t)between(rng, 0, 4) / 2 - 1) % j->corpus.block_size;
    if (one_in(rng, 4) && past_edge < text.size)
        text.size -= past_edge;
    else if (one_in(rng, 2))
        append_line_end(&m, &text);
    size_t piece = one_in(rng, 2) ? 0 : text.size / (size_t)between(rng, 1, 6) + 1;
    job_add_file(j, variant, text.data, text.size, piece);
    usp_buffer_clear(&text);
}

/* Options */

static void set_random_vocab(job *j)
{
    const char *words[REF_WORDS] = { 0 };
    size_t count = 0;
    for (size_t i = 0; i < COUNT(known_words); i++)
        if (i == 0 || !one_in(&j->rng, 8))
            words[count++] = known_words[i];
    if (!one_in(&j->rng, 8))
        words[count++] = "<unk>";
    if (j->corpus.options.targets || !one_in(&j->rng, 8))
        words[count++] = "<eos>";
    for (size_t i = 0; i < count; i++) {
        size_t other = rng_below(&j->rng, i + 1);
        const char *was = words[i];
        words[i] = words[other];
        words[other] = was;
    }
    job_set_vocab(j, words);
}

int64_t job_random_max_record(job *j)
{
    int64_t block = (int64_t)j->corpus.block_size;
    return PICK(&j->rng, ((int64_t[]){ 256 << 20, 256 << 20, 1 << 20, 1 << 20, block - 1, block,
                                       between(&j->rng, 1, 30), between(&j->rng, 1, 4 * block) }));
}

static void set_random_options(job *j)
{
    test_rng *rng = &j->rng;
    usp_options *o = &j->corpus.options;
    int64_t block = (int64_t)j->corpus.block_size;
    o->batch_size = between(rng, 1, REF_ROWS);
    o->unroll = between(rng, 1, PICK(rng, ((int64_t[]){ 4, 20, 20, 80 })));
    o->split = PICK(rng, ((int64_t[]){ USP_SPLIT_LINE, USP_SPLIT_LINE, USP_SPLIT_LINE,
                                       USP_SPLIT_PARAGRAPH, USP_SPLIT_PARAGRAPH, USP_SPLIT_FILE,
                                       between(rng, 1, 6), between(rng, 1, block),
                                       between(rng, 1, 4 * block), block * between(rng, 1, 3) }));
    o->tokens = PICK(rng, ((int64_t[]){ USP_TOKENS_BYTES, USP_TOKENS_BYTES, USP_TOKENS_BYTES,
                                        USP_TOKENS_CHARS, USP_TOKENS_WORDS, USP_TOKENS_WORDS,
                                        USP_TOKENS_INTS, USP_TOKENS_FLOATS }));
    o->targets = one_in(rng, 2);
    o->pack = one_in(rng, 2);
    o->shuffle = one_in(rng, 2);
    o->seed = one_in(rng, 2) ? rng_below(rng, 3) : rng_below(rng, UINT64_MAX);
    o->shuffle_window = between(rng, 1, block * PICK(rng, ((int64_t[]){ 2, 5, 5, 12, 100 })));
    o->epochs = PICK(rng, ((int64_t[]){ 1, 1, 1, 2, 2, 3, 0 }));
    if (!o->epochs && o->pack)
        o->unroll = between(rng, 1, 8); /* or one batch might take hundreds of epochs */
    o->skip_header = one_in(rng, 4) ? between(rng, 1, PICK(rng, ((int64_t[]){ 2, 30 }))) : 0;
    o->on_error = between(rng, USP_ON_ERROR_STOP, USP_ON_ERROR_REPLACE);
    if (o->on_error != USP_ON_ERROR_STOP || one_in(rng, 3))
        o->max_record = job_random_max_record(j);

    bool has_vocab = o->tokens == USP_TOKENS_CHARS || o->tokens == USP_TOKENS_WORDS;
    if (has_vocab)
        set_random_vocab(j);
    if (o->tokens == USP_TOKENS_INTS && o->targets)
        o->end_token = between(rng, 0, 70000);
    if (one_in(rng, 8))
        o->encoding = one_in(rng, 3) ? "ISO-8859-1" : "UTF-16LE";
    else if (!has_vocab && one_in(rng, 5))
        o->encoding = "raw";
    if (one_in(rng, 5))
        o->delimiter = PICK(rng, ((int64_t[]){ '\r', '\t', 0, '|', ref_is_raw(o) ? 0xA9 : ' ' }));
    j->has_state = one_in(rng, 2);
    j->custom = o->tokens == USP_TOKENS_BYTES && !ref_is_raw(o) && rng->seed % 3 == 0;
}

/* So that a large job has few of them. */
static void use_large_batches(job *j)
{
    usp_options *o = &j->corpus.options;
    o->batch_size = REF_ROWS;
    o->unroll = between(&j->rng, REF_UNROLL / 2, REF_UNROLL);
    o->epochs = 1;
    if (o->split > 0)
        o->split += 104;
    o->pack |= o->split != USP_SPLIT_FILE && o->split < 4096;
}

void job_random(job *j, uint64_t seed)
{
    test_rng first = { .seed = seed };
    job_init(j, (size_t)between(&first, 8, PICK(&first, ((int64_t[]){ 12, 40, 40, 120, 500 }))));
    j->rng = first;
    bool large = seed >= LARGE_JOBS;
    if (large)
        j->corpus.block_size = REAL_BLOCK;
    set_random_options(j);
    bool token_files = seed % 11 < 2;
    if (token_files)
        job_use_token_files(j);
    if (seed % 11 == 2)
        job_use_json_lines(j);

    test_rng *rng = &j->rng;
    int64_t files = one_in(rng, 3) ? between(rng, 5, REF_FILES) : between(rng, 1, 3);
    int64_t most_bytes = (400 + 20 * (int64_t)j->corpus.block_size) / (files + 1);
    if (large) {
        files = between(rng, 1, 2);
        most_bytes = 3 * REAL_BLOCK;
        use_large_batches(j);
    }
    uint64_t plain_thirds = rng_below(rng, 4);
    uint64_t invalid = PICK(rng, ((uint64_t[]){ 0, 5, 30, 200 }));
    if (j->corpus.options.on_error == USP_ON_ERROR_STOP)
        invalid = one_in(rng, 3) ? 60 : 0;
    for (int64_t i = 0; i < files; i++) {
        bool plain = rng_below(rng, 3) < plain_thirds;
        test_variant variant = plain ? VARIANT_PLAIN : between(rng, 1, VARIANT_COUNT - 1);
        (token_files ? job_add_token_file : add_random_file)(j, variant, most_bytes, invalid);
    }
    ref_prepare(&j->corpus);
}

static job current;
static bool running;

static uint64_t number_from(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

void for_random_jobs(uint64_t first, uint64_t count, void (*test)(job *j))
{
    first = number_from("UNSPOOL_TEST_SEED", first);
    count = number_from("UNSPOOL_TEST_JOBS", count);
    for (uint64_t seed = first; seed < first + count; seed += case_stride) {
        job_random(&current, seed);
        running = true;
        test(&current);
        running = false;
        job_free(&current);
    }
}

int job_report(void **state)
{
    (void)state;
    if (!running)
        return 0;
    running = false;
    const ref_corpus *corpus = &current.corpus;
    print_error("UNSPOOL_TEST_SEED=%" PRIu64 ", blocks of %zu:", current.rng.seed,
                corpus->block_size);
    char text[900];
    for (size_t i = 0; usp_option_at(i); i++)
        if (usp_options_get(&corpus->options, usp_option_at(i)->name, text, sizeof text))
            print_error(" %s=%s", usp_option_at(i)->name, text);
    for (const ref_file *f = corpus->files; f < corpus->files + corpus->file_count; f++) {
        usp_escape(f->size ? (const char *)f->text : "", f->size, text, sizeof text);
        print_error("\n%s, %zu bytes: \"%s\"", strrchr(f->path, '/') + 1, f->size, text);
    }
    print_error("\n");
    return 0;
}
