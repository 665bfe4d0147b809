#include "readers/tokenizers/bpe_split.h"

#include "src/core/cpu.h"

static inline unsigned class_at(const usp_char_table *table, const uint8_t *at)
{
    return usp_char_traits(table, at) & USP_CHAR_CLASS;
}

/* The length of 's, 't, 're, 've, 'm, 'll or 'd at an apostrophe, or 0. */
static inline size_t contraction(const uint8_t *at, size_t left)
{
    if (left > 1 && (at[1] == 's' || at[1] == 't' || at[1] == 'm' || at[1] == 'd'))
        return 2;
    if (left > 2 && (at[1] == 'l' ? at[2] == 'l' : (at[1] == 'r' || at[1] == 'v') && at[2] == 'e'))
        return 3;
    return 0;
}

static size_t word_end(const usp_char_table *table, const uint8_t *text, size_t size, size_t at)
{
    size_t length = text[at] == '\'' ? contraction(text + at, size - at) : 0;
    if (length)
        return at + length;
    unsigned kind = class_at(table, text + at + (text[at] == ' ' && at + 1 < size));
    size_t last = at, end = at + usp_utf8_length(text[at]);
    for (; end < size && class_at(table, text + end) == kind; end += usp_utf8_length(text[end]))
        last = end;
    /* White space before other text leaves its last character to the next word. */
    return kind == USP_CHAR_SPACE && end < size && last > at ? last : end;
}

size_t usp_gpt2_split_portable(const usp_char_table *table, const uint8_t *text, size_t size,
                               size_t at, uint32_t *ends)
{
    size_t count = 0;
    while (at < size && count < USP_SPLIT_ROOM)
        ends[count++] = (uint32_t)(at = word_end(table, text, size, at));
    return count;
}

#if USP_HAVE_AVX2
#include <immintrin.h>

/* One bit for each of 64 bytes that begin with a word. */
typedef struct window {
    uint64_t letter, number, white, space, apostrophe, lead;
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

USP_AVX2 static inline void add_half(window *w, const uint8_t *text, int shift)
{
    __m256i bytes = _mm256_loadu_si256((const __m256i *)(text + shift));
    w->letter |= within(_mm256_or_si256(bytes, _mm256_set1_epi8(0x20)), 'a', 'z') << shift;
    w->number |= within(bytes, '0', '9') << shift;
    w->white |= within(bytes, '\t', '\r') << shift;
    w->space |= equal(bytes, ' ') << shift;
    w->apostrophe |= equal(bytes, '\'') << shift;
    w->lead |= within(bytes, 0xC0, 0xFF) << shift;
}

/* The bytes after the first where a word starts or the text ends, as far as 64 bytes can tell. */
USP_AVX2 static inline uint64_t find_starts(const usp_char_table *table, const uint8_t *text,
                                            size_t left)
{
    window w = { 0 };
    add_half(&w, text, 0);
    add_half(&w, text, 32);
    uint64_t end = left < 64 ? (uint64_t)1 << left : 0, inside = end - 1;
    w.white |= w.space;
    uint64_t last_white = w.white & ~(w.white >> 1), wide_white = 0;
    for (uint64_t leads = w.lead & inside; leads; leads = _blsr_u64(leads)) {
        size_t at = _tzcnt_u64(leads);
        unsigned kind = class_at(table, text + at);
        uint64_t bytes = (((uint64_t)1 << usp_utf8_length(text[at])) - 1) << at;
        w.letter |= kind == USP_CHAR_LETTER ? bytes : 0;
        w.number |= kind == USP_CHAR_NUMBER ? bytes : 0;
        wide_white |= kind == USP_CHAR_SPACE ? bytes : 0;
    }
    /* White space outside ASCII is left to word_end(), and so is the byte before it. */
    uint64_t known = end && !wide_white ? UINT64_MAX : (~wide_white & (wide_white - 1)) >> 1;

    uint64_t changes =
        (w.letter ^ w.letter << 1) | (w.number ^ w.number << 1) | (w.white ^ w.white << 1);
    uint64_t starts = (changes & ~(w.space << 1)) | (last_white & inside >> 1) | 1;
    for (uint64_t marks = w.apostrophe & starts & inside; marks; marks = _blsr_u64(marks)) {
        size_t at = _tzcnt_u64(marks), length = contraction(text + at, left - at);
        if (length)
            starts = (starts & ~((uint64_t)2 << at)) | (uint64_t)1 << length << at;
    }
    return ((starts & inside) | end) & known & ~(uint64_t)1;
}

USP_AVX2 static size_t split_avx2(const usp_char_table *table, const uint8_t *text, size_t size,
                                  size_t at, uint32_t *ends)
{
    size_t count = 0;
    for (; at < size && count <= USP_SPLIT_ROOM - 64; at = ends[count - 1]) {
        uint64_t starts = find_starts(table, text + at, size - at);
        if (!starts) {
            ends[count++] = (uint32_t)word_end(table, text, size, at);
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

usp_word_splitter *usp_gpt2_split_best(void)
{
#if USP_HAVE_AVX2
    if (usp_cpu_avx2())
        return split_avx2;
#endif
    return usp_gpt2_split_portable;
}
