#include "readers/tokenizers/bpe_split.h"

#include "src/core/cpu.h"

#define LLAMA_PATTERN(numbers)                                            \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" numbers \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

const char *const usp_word_patterns[USP_WORD_STYLES] = {
    [USP_WORDS_GPT2] =
        "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+",
    [USP_WORDS_LLAMA3] = LLAMA_PATTERN("\\p{N}{1,3}"),
    [USP_WORDS_QWEN2] = LLAMA_PATTERN("\\p{N}"),
};

/* A text from the start of a word on. No pattern looks behind that. */
typedef struct rest {
    const usp_char_table *table;
    const uint8_t *text;
    size_t size;
} rest;

static inline unsigned class_at(rest r, size_t at)
{
    return usp_char_traits(r.table, r.text + at) & USP_CHAR_CLASS;
}

static inline bool is_line_end(uint8_t byte)
{
    return byte == '\n' || byte == '\r';
}

/* The length of 's, 't, 're, 've, 'm, 'll or 'd at an apostrophe, or 0. */
static inline size_t contraction(rest r, size_t at, bool any_case)
{
    size_t left = r.size - at;
    int fold = any_case ? 0x20 : 0;
    int a = left > 1 ? r.text[at + 1] | fold : 0, b = left > 2 ? r.text[at + 2] | fold : 0;
    if (a == 's' || a == 't' || a == 'm' || a == 'd')
        return 2;
    if (a == 'l' ? b == 'l' : (a == 'r' || a == 'v') && b == 'e')
        return 3;
    return any_case && left > 2 && usp_char_at(r.text + at + 1) == 0x17F ? 3 : 0; /* long s */
}

static inline size_t run_end(rest r, size_t at, unsigned kind)
{
    while (at < r.size && class_at(r, at) == kind)
        at += usp_utf8_length(r.text[at]);
    return at;
}

/* White space before other text leaves its last character to the next word. */
static size_t white_end(rest r, bool at_line_end)
{
    size_t end = run_end(r, 0, USP_CHAR_SPACE), last = end - 1;
    for (size_t at = end; at_line_end && at; at--)
        if (is_line_end(r.text[at - 1]))
            return at;
    while ((r.text[last] & 0xC0) == 0x80)
        last--;
    return end < r.size && last ? last : end;
}

static size_t gpt2_word(rest r)
{
    size_t second = r.text[0] == ' ' && r.size > 1;
    unsigned kind = class_at(r, second);
    return kind == USP_CHAR_SPACE ? white_end(r, false) : run_end(r, second, kind);
}

static size_t llama_word(rest r, int most_digits)
{
    unsigned first = class_at(r, 0);
    size_t end = usp_utf8_length(r.text[0]);
    if (first == USP_CHAR_NUMBER) {
        while (--most_digits && end < r.size && class_at(r, end) == USP_CHAR_NUMBER)
            end += usp_utf8_length(r.text[end]);
        return end;
    }
    unsigned second = end < r.size ? class_at(r, end) : USP_CHAR_SPACE;
    if (first == USP_CHAR_LETTER || (second == USP_CHAR_LETTER && !is_line_end(r.text[0])))
        return run_end(r, end, USP_CHAR_LETTER);
    if (first == USP_CHAR_SPACE && (r.text[0] != ' ' || second != USP_CHAR_OTHER))
        return white_end(r, true);
    for (end = run_end(r, end, USP_CHAR_OTHER); end < r.size && is_line_end(r.text[end]);)
        end++;
    return end;
}

static size_t word_length(usp_word_style style, rest r)
{
    size_t length = r.text[0] == '\'' ? contraction(r, 0, style != USP_WORDS_GPT2) : 0;
    if (length)
        return length;
    return style == USP_WORDS_GPT2 ? gpt2_word(r) : llama_word(r, style == USP_WORDS_QWEN2 ? 1 : 3);
}

size_t usp_split_words_portable(usp_word_style style, const usp_char_table *table,
                                const uint8_t *text, size_t size, size_t at, uint32_t *ends)
{
    size_t count = 0;
    while (at < size && count < USP_SPLIT_ROOM)
        ends[count++] = (uint32_t)(at += word_length(style, (rest){ table, text + at, size - at }));
    return count;
}

#if USP_HAVE_AVX2
#include <immintrin.h>

/* One bit for each of the next 64 bytes. Every byte of a character has the character's class. */
typedef struct window {
    uint64_t letter, number, white, space, line_end, apostrophe;
    uint64_t lead, trail; /* the first and the other bytes of characters outside ASCII */
    uint64_t inside;      /* the text */
    uint64_t known;       /* where the window can tell whether a word starts */
} window;

USP_AVX2 static inline uint64_t within(__m256i bytes, int first, int last)
{
    __m256i moved = _mm256_add_epi8(bytes, _mm256_set1_epi8((char)(0x80 - first)));
    __m256i bound = _mm256_set1_epi8((char)(0x80 + last - first + 1));
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpgt_epi8(bound, moved));
}

USP_AVX2 static inline uint64_t equal(__m256i bytes, char to)
{
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(to)));
}

#define INLINED USP_AVX2 static inline __attribute__((always_inline))

INLINED void add_half(window *w, const uint8_t *text, int shift)
{
    __m256i bytes = _mm256_loadu_si256((const __m256i *)(text + shift));
    w->letter |= within(_mm256_or_si256(bytes, _mm256_set1_epi8(0x20)), 'a', 'z') << shift;
    w->number |= within(bytes, '0', '9') << shift;
    w->white |= within(bytes, '\t', '\r') << shift;
    w->space |= equal(bytes, ' ') << shift;
    w->line_end |= (equal(bytes, '\n') | equal(bytes, '\r')) << shift;
    w->apostrophe |= equal(bytes, '\'') << shift;
    w->lead |= within(bytes, 0xC0, 0xFF) << shift;
    w->trail |= within(bytes, 0x80, 0xBF) << shift;
}

/* The bits after the runs of `run` that start at `from`; a bit that starts none stays. */
static inline uint64_t past(uint64_t from, uint64_t run)
{
    return (from + run) & ~run;
}

INLINED window look_at(rest r)
{
    window w = { .inside = r.size < 64 ? ((uint64_t)1 << r.size) - 1 : UINT64_MAX };
    add_half(&w, r.text, 0);
    add_half(&w, r.text, 32);
    w.white = (w.white | w.space) & w.inside;
    w.line_end &= w.inside;
    /* Numbers and white space outside ASCII are rare, and left to word_length(). */
    uint64_t rare = 0;
    for (uint64_t leads = w.lead & w.inside; leads; leads = _blsr_u64(leads)) {
        size_t at = _tzcnt_u64(leads);
        unsigned kind = class_at(r, at);
        uint64_t bytes = (((uint64_t)1 << usp_utf8_length(r.text[at])) - 1) << at;
        w.letter |= bytes & -(uint64_t)(kind == USP_CHAR_LETTER);
        rare |= bytes & -(uint64_t)(kind >= USP_CHAR_NUMBER);
    }
    /* Whether a word starts at a byte may depend on the next one. */
    w.known = r.size < 64 && !rare ? UINT64_MAX : (~rare & (rare - 1)) >> 1;
    return w;
}

static inline uint64_t firsts(uint64_t runs)
{
    return runs & ~(runs << 1);
}

static inline uint64_t last_white_before_text(const window *w)
{
    return w->white & ~(w->white >> 1) & w->inside >> 1;
}

INLINED uint64_t gpt2_starts(const window *w)
{
    uint64_t changes =
        (w->letter ^ w->letter << 1) | (w->number ^ w->number << 1) | (w->white ^ w->white << 1);
    return (changes & ~(w->space << 1)) | last_white_before_text(w);
}

INLINED uint64_t llama_starts(window *w, bool each_digit)
{
    uint64_t other = ~(w->letter | w->number | w->white), blank = w->white & ~w->line_end;
    uint64_t signs = firsts(other) & ~(w->space << 1);
    uint64_t prefixed = blank << 1 | past(signs << 1, w->trail);
    uint64_t after_signs = w->line_end & ~(w->line_end + (other << 1 & w->line_end));
    uint64_t starts = signs | (firsts(w->letter) & ~prefixed) | firsts(w->white & ~after_signs) |
                      (last_white_before_text(w) & blank);

    uint64_t fourth = w->number & w->number << 1 & w->number << 2;
    for (uint64_t digits = each_digit ? w->number : firsts(w->number); digits & ~starts;
         digits = digits << 3 & fourth)
        starts |= digits;

    /* White space is cut after its last line end. */
    for (uint64_t cuts = blank & w->line_end << 1; cuts; cuts = _blsr_u64(cuts)) {
        uint64_t cut = _blsi_u64(cuts), next = past(cut, blank);
        if (!(next & w->known))
            w->known &= cut - 1;
        starts |= next & w->line_end ? 0 : cut;
    }
    return starts;
}

/* The bytes after the first where a word starts or the text ends, as far as one window can tell. */
INLINED uint64_t find_starts(usp_word_style style, rest r)
{
    window w = look_at(r);
    bool gpt2 = style == USP_WORDS_GPT2;
    uint64_t starts = 1 | (gpt2 ? gpt2_starts(&w) : llama_starts(&w, style == USP_WORDS_QWEN2));
    for (uint64_t marks = w.apostrophe & starts & w.inside; marks; marks = _blsr_u64(marks)) {
        size_t at = _tzcnt_u64(marks), length = contraction(r, at, !gpt2);
        if (length)
            starts = (starts & ~((uint64_t)2 << at)) | (uint64_t)1 << length << at;
    }
    return ((starts & w.inside) | (w.inside + 1)) & w.known & ~(uint64_t)1;
}

USP_AVX2 static size_t split_avx2(usp_word_style style, const usp_char_table *table,
                                  const uint8_t *text, size_t size, size_t at, uint32_t *ends)
{
    size_t count = 0;
    for (; at < size && count <= USP_SPLIT_ROOM - 64; at = ends[count - 1]) {
        rest r = { table, text + at, size - at };
        uint64_t starts =
            style == USP_WORDS_GPT2 ? find_starts(USP_WORDS_GPT2, r) : find_starts(style, r);
        if (!starts) {
            ends[count++] = (uint32_t)(at + word_length(style, r));
            continue;
        }
        uint32_t *to = ends + count;
        count += (size_t)_mm_popcnt_u64(starts);
        do { /* 16 at a time, which spares the branch most of its wrong guesses */
#pragma GCC unroll 16
            for (int i = 0; i < 16; i++, starts = _blsr_u64(starts))
                *to++ = (uint32_t)(at + _tzcnt_u64(starts));
        } while (starts);
    }
    return count;
}
#endif

usp_word_splitter *usp_split_words_best(void)
{
#if USP_HAVE_AVX2
    if (usp_cpu_avx2())
        return split_avx2;
#endif
    return usp_split_words_portable;
}
