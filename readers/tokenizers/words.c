#include "readers/tokenizers/words.h"

#include "src/core/cpu.h"

static size_t word_size(const uint8_t *word)
{
    size_t size = 0;
    while (!usp_is_space(word[size]))
        size++;
    return size;
}

__attribute__((noinline)) static int32_t find_long(const usp_vocab *vocab, const uint8_t *word)
{
    int32_t id = usp_word_table_find(&vocab->table, word, word_size(word));
    return id < 0 ? vocab->unk : id;
}

static size_t find_plain(const uint8_t *text, uint32_t size, bool with_lf, uint32_t *starts,
                         usp_word_map *map)
{
    size_t count = 0;
    bool after_space = true;
    for (size_t from = 0; from <= size; from += 64) {
        usp_word_map part = { .before = count };
        for (size_t at = from; at < size && at < from + 64; at++) {
            bool space = usp_is_space(text[at]);
            bool start = (after_space & !space) | (with_lf & (text[at] == '\n'));
            after_space = space;
            part.starts |= (uint64_t)start << (at - from);
            starts[count] = (uint32_t)at;
            count += start;
        }
        if (map)
            *map++ = part;
    }
    return count;
}

static void look_up_plain(const usp_vocab *vocab, const uint8_t *text, uint32_t *tokens,
                          size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const uint8_t *word = text + tokens[i];
        int32_t id = usp_short_words_find(&vocab->short_words, word, word_size(word), vocab->unk);
        tokens[i] = (uint32_t)(id == USP_LONG_WORD ? find_long(vocab, word) : id);
    }
}

const usp_word_kernels usp_words_plain = { find_plain, look_up_plain };

#if USP_HAVE_AVX2
#include <immintrin.h>

/* A byte is white space if it equals the entry for its low four bits. */
#define SPACES ' ', 0, 0, 0, 0, 0, 0, 0, 0, '\t', '\n', '\v', '\f', '\r', 0, 0

USP_AVX2 static inline uint64_t equal_64(__m256i low, __m256i high, __m256i to_low, __m256i to_high)
{
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(low, to_low)) |
           (uint64_t)(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(high, to_high)) << 32;
}

/* Writes `count` starts whether or not there are so many, and returns the bits left. */
USP_AVX2 static inline uint64_t put_starts(uint32_t *starts, uint64_t bits, uint32_t base,
                                           int count)
{
#pragma GCC unroll 16
    for (int i = 0; i < count; i++) {
        /* volatile, or the compiler gathers these into a vector at twice the cost */
        ((volatile uint32_t *)starts)[i] = base + (uint32_t)_tzcnt_u64(bits);
        bits = _blsr_u64(bits);
    }
    return bits;
}

USP_AVX2 static size_t find_avx2(const uint8_t *text, uint32_t size, bool with_lf, uint32_t *starts,
                                 usp_word_map *map)
{
    enum { USUAL = 15, MORE = 4 }; /* tokens in 64 bytes of prose */
    const __m256i table = _mm256_setr_epi8(SPACES, SPACES), lf = _mm256_set1_epi8('\n');
    uint64_t after_space = 1;
    size_t count = 0;
    for (size_t at = 0; at <= size; at += 64) {
        __m256i low = _mm256_loadu_si256((const __m256i *)(text + at));
        __m256i high = _mm256_loadu_si256((const __m256i *)(text + at + 32));
        uint64_t spaces =
            equal_64(low, high, _mm256_shuffle_epi8(table, low), _mm256_shuffle_epi8(table, high));
        uint64_t bits = ~spaces & (spaces << 1 | after_space);
        after_space = spaces >> 63;
        if (with_lf)
            bits |= equal_64(low, high, lf, lf);
        if (size - at < 64)
            bits = _bzhi_u64(bits, (unsigned)(size - at));
        if (map)
            *map++ = (usp_word_map){ bits, count };

        uint32_t *out = starts + count;
        count += (size_t)_mm_popcnt_u64(bits);
        bits = put_starts(out, bits, (uint32_t)at, USUAL);
        for (out += USUAL; bits; out += MORE)
            bits = put_starts(out, bits, (uint32_t)at, MORE);
    }
    return count;
}

USP_AVX2 static inline void load_key(const uint8_t *word, usp_short_word *key)
{
    __m128i bytes = _mm_loadu_si128((const __m128i *)word);
    __m128i spaces = _mm_cmpeq_epi8(_mm_shuffle_epi8(_mm_setr_epi8(SPACES), bytes), bytes);
    const struct usp_key_mask *mask =
        &usp_key_masks[_tzcnt_u32((uint32_t)_mm_movemask_epi8(spaces) | 2U << USP_SHORT_WORD)];
    bytes = _mm_and_si128(bytes, _mm_loadu_si128((const __m128i *)&mask->keep));
    _mm_storeu_si128((__m128i *)key,
                     _mm_or_si128(bytes, _mm_loadu_si128((const __m128i *)&mask->set)));
}

/* A look-up is one long chain of loads. Cut into three loops, many more of them overlap. */
USP_AVX2 static void look_up_avx2(const usp_vocab *vocab, const uint8_t *text, uint32_t *tokens,
                                  size_t count)
{
    enum { TILE = 128 };
    const usp_short_words index = vocab->short_words;
    const int32_t unknown = vocab->unk;
    usp_short_word keys[TILE];
    const usp_short_word *slots[TILE];
    for (size_t size; count; count -= size, tokens += size) {
        size = count < TILE ? count : TILE;
#pragma GCC unroll 4
        for (size_t i = 0; i < size; i++)
            load_key(text + tokens[i], &keys[i]);
#pragma GCC unroll 4
        for (size_t i = 0; i < size; i++)
            slots[i] = usp_short_words_probe(&index, keys[i]);
#pragma GCC unroll 4
        for (size_t i = 0; i < size; i++) {
            int32_t id = usp_short_word_id(slots[i], keys[i], unknown);
            if (__builtin_expect(id == USP_LONG_WORD, 0))
                id = find_long(vocab, text + tokens[i]);
            tokens[i] = (uint32_t)id;
        }
    }
}

static const usp_word_kernels words_avx2 = { find_avx2, look_up_avx2 };
#endif

const usp_word_kernels *usp_words_best(void)
{
#if USP_HAVE_AVX2
    if (usp_cpu_avx2())
        return &words_avx2;
#endif
    return &usp_words_plain;
}
