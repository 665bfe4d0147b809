#include "readers/tokenizers/words.h"

#include "src/core/cpu.h"

static int32_t find_long(const usp_vocab *vocab, const uint8_t *word, size_t size)
{
    int32_t id = usp_word_table_find(&vocab->table, word, size);
    return id < 0 ? vocab->unk : id;
}

size_t usp_words_plain(const usp_vocab *vocab, const uint8_t *text, size_t size, int32_t *ids)
{
    size_t count = 0;
    for (size_t at = 0, length; (length = usp_next_word(text, size, &at)); at += length)
        ids[count++] =
            length > USP_SHORT_WORD
                ? find_long(vocab, text + at, length)
                : usp_short_words_find(&vocab->short_words, text + at, length, vocab->unk);
    return count;
}

#if USP_HAVE_AVX2
#include <immintrin.h>

/* A byte is white space if it equals the entry for its low four bits. */
#define SPACES ' ', 0, 0, 0, 0, 0, 0, 0, 0, '\t', '\n', '\v', '\f', '\r', 0, 0

USP_AVX2 static inline uint32_t spaces_in_32(const uint8_t *text)
{
    __m256i bytes = _mm256_loadu_si256((const __m256i *)text);
    __m256i expected = _mm256_shuffle_epi8(_mm256_setr_epi8(SPACES, SPACES), bytes);
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(expected, bytes));
}

USP_AVX2 static inline uint32_t spaces_in_16(const uint8_t *text)
{
    __m128i bytes = _mm_loadu_si128((const __m128i *)text);
    __m128i expected = _mm_shuffle_epi8(_mm_setr_epi8(SPACES), bytes);
    return (uint32_t)_mm_movemask_epi8(_mm_cmpeq_epi8(expected, bytes));
}

__attribute__((noinline)) static int32_t find_long_at(const usp_vocab *vocab, const uint8_t *word)
{
    size_t size = USP_SHORT_WORD;
    while (!usp_is_space(word[size]))
        size++;
    return find_long(vocab, word, size);
}

USP_AVX2 static size_t words_avx2(const usp_vocab *vocab, const uint8_t *text, size_t size,
                                  int32_t *ids)
{
    const usp_short_words index = vocab->short_words;
    const int32_t unknown = vocab->unk;
    int32_t *out = ids;
    uint64_t after_space = 1;
    for (const uint8_t *end = text + size; text < end; text += 64) {
        uint64_t spaces = spaces_in_32(text) | (uint64_t)spaces_in_32(text + 32) << 32;
        uint64_t starts = ~spaces & (spaces << 1 | after_space);
        after_space = spaces >> 63;
        starts = _bzhi_u64(starts, end - text < 64 ? (unsigned)(end - text) : 64);
        for (; starts; starts = _blsr_u64(starts)) {
            const uint8_t *word = text + _tzcnt_u64(starts);
            size_t length = _tzcnt_u32(spaces_in_16(word));
            *out++ = __builtin_expect(length > USP_SHORT_WORD, 0)
                         ? find_long_at(vocab, word)
                         : usp_short_words_find(&index, word, length, unknown);
        }
    }
    return (size_t)(out - ids);
}
#endif

usp_words_kernel *usp_words_best(void)
{
#if USP_HAVE_AVX2
    if (usp_cpu_avx2())
        return words_avx2;
#endif
    return usp_words_plain;
}
