#include "readers/scan.h"

#include <string.h>

static size_t unusual_plain(const uint8_t *text, size_t size)
{
    const uint64_t ones = UINT64_C(0x0101010101010101), highs = ones << 7;
    size_t i = 0;
    for (uint64_t word; i + sizeof word <= size; i += sizeof word) {
        memcpy(&word, text + i, sizeof word);
        if ((word | (word - ones)) & highs)
            break;
    }
    while (i < size && (int8_t)text[i] > 0)
        i++;
    return i;
}

static size_t lines_plain(const uint8_t *text, size_t size, uint8_t delimiter, uint32_t base,
                          uint32_t *ends, unsigned *seen)
{
    size_t count = 0;
    const uint8_t *end = text + size;
    for (const uint8_t *at = text; (at = memchr(at, delimiter, (size_t)(end - at))); at++)
        ends[count++] = base + (uint32_t)(at - text);
    *seen |= (unusual_plain(text, size) < size ? USP_SAW_UNUSUAL : 0) |
             (memchr(text, '\r', size) ? USP_SAW_CR : 0);
    return count;
}

static size_t count_plain(const uint8_t *text, size_t size, uint8_t byte)
{
    size_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += text[i] == byte;
    return count;
}

static size_t bare_cr_plain(const uint8_t *text, size_t size)
{
    const uint8_t *end = text + size;
    for (const uint8_t *at = text; (at = memchr(at, '\r', (size_t)(end - at))); at++)
        if (at + 1 == end || at[1] != '\n')
            return (size_t)(at - text);
    return size;
}

static const usp_scanner scanner_plain = { lines_plain, count_plain, unusual_plain, bare_cr_plain };

#if USP_HAVE_AVX2
#include <immintrin.h>

USP_AVX2 static inline __m256i load(const uint8_t *text)
{
    return _mm256_loadu_si256((const __m256i *)text);
}

USP_AVX2 static inline uint32_t equal(__m256i bytes, uint8_t byte)
{
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8((char)byte)));
}

/* As signed bytes, NUL and everything outside ASCII are the ones under 1. */
USP_AVX2 static inline uint32_t under_one(__m256i bytes)
{
    return (uint32_t)_mm256_movemask_epi8(_mm256_cmpgt_epi8(_mm256_set1_epi8(1), bytes));
}

/* Writing `always` entries whether or not they are needed beats a mispredicted branch. */
USP_AVX2 static inline __attribute__((always_inline)) uint32_t *
scan_wide(const uint8_t *text, size_t size, uint8_t delimiter, uint32_t base, uint32_t *ends,
          unsigned *seen, int always)
{
    const __m256i cr = _mm256_set1_epi8('\r');
    __m256i lowest = cr, crs = _mm256_setzero_si256();
    for (const uint8_t *end = text + size; text < end; text += 64, base += 64) {
        __m256i low = load(text), high = load(text + 32);
        uint64_t found = equal(low, delimiter) | (uint64_t)equal(high, delimiter) << 32;
        lowest = _mm256_min_epi8(lowest, _mm256_min_epi8(low, high));
        crs = _mm256_or_si256(
            crs, _mm256_or_si256(_mm256_cmpeq_epi8(low, cr), _mm256_cmpeq_epi8(high, cr)));
        uint32_t *next = ends + _mm_popcnt_u64(found);
        do {
#pragma GCC unroll 8
            for (int i = 0; i < always; i++) {
                /* volatile, or the compiler gathers these into a vector at twice the cost */
                ((volatile uint32_t *)ends)[i] = base + (uint32_t)_tzcnt_u64(found);
                found = _blsr_u64(found);
            }
            ends += always;
        } while (__builtin_expect(found != 0, 0));
        ends = next;
    }
    *seen |=
        (under_one(lowest) ? USP_SAW_UNUSUAL : 0) | (_mm256_movemask_epi8(crs) ? USP_SAW_CR : 0);
    return ends;
}

USP_AVX2 static size_t lines_avx2(const uint8_t *text, size_t size, uint8_t delimiter,
                                  uint32_t base, uint32_t *ends, unsigned *seen)
{
    /* A sample tells how close together the line ends are. */
    size_t wide = size - size % 64, sample = wide < 2048 ? wide : 2048;
    uint32_t *at = scan_wide(text, sample, delimiter, base, ends, seen, 4);
    uint32_t from = base + (uint32_t)sample;
    if ((size_t)(at - ends) * 96 < sample)
        at = scan_wide(text + sample, wide - sample, delimiter, from, at, seen, 2);
    else
        at = scan_wide(text + sample, wide - sample, delimiter, from, at, seen, 5);
    if (wide < size)
        at += lines_plain(text + wide, size - wide, delimiter, base + (uint32_t)wide, at, seen);
    return (size_t)(at - ends);
}

USP_AVX2 static size_t count_avx2(const uint8_t *text, size_t size, uint8_t byte)
{
    size_t count = 0, i = 0;
    for (; i + 32 <= size; i += 32)
        count += (size_t)_mm_popcnt_u32(equal(load(text + i), byte));
    return count + count_plain(text + i, size - i, byte);
}

USP_AVX2 static size_t unusual_avx2(const uint8_t *text, size_t size)
{
    for (size_t i = 0; i < size; i += 32) {
        uint32_t found = under_one(load(text + i));
        if (found)
            return i + _tzcnt_u32(found) < size ? i + _tzcnt_u32(found) : size;
    }
    return size;
}

USP_AVX2 static size_t bare_cr_avx2(const uint8_t *text, size_t size)
{
    size_t i = 0;
    for (; i + 33 <= size; i += 32) {
        uint32_t found = equal(load(text + i), '\r') & ~equal(load(text + i + 1), '\n');
        if (found)
            return i + _tzcnt_u32(found);
    }
    return i + bare_cr_plain(text + i, size - i);
}

static const usp_scanner scanner_avx2 = { lines_avx2, count_avx2, unusual_avx2, bare_cr_avx2 };

enum { STRETCH = 512 }; /* bytes of text whose marks, one bit for each, fill a vector */

/* Lists the set bits of a stretch, four from each 32 at once. NULL if some 32 have more. */
USP_AVX512 static inline uint32_t *list_marks(const uint64_t *marks, uint32_t base, uint32_t *ends)
{
    /* As a float, a lone bit has its place plus 127 for an exponent, and no bit has 0. */
    __m512i bits = _mm512_load_si512(marks), exponents = _mm512_setzero_si512();
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        __m512i below = _mm512_sub_epi32(bits, _mm512_set1_epi32(1));
        __m512i lowest = _mm512_castps_si512(_mm512_cvtepu32_ps(_mm512_andnot_si512(below, bits)));
        exponents = _mm512_or_si512(exponents, i < 3 ? _mm512_srli_epi32(lowest, 23 - 8 * i)
                                                     : _mm512_slli_epi32(lowest, 1));
        bits = _mm512_and_si512(bits, below);
    }
    if (_mm512_test_epi32_mask(bits, bits))
        return NULL;

    __m512i starts = _mm512_add_epi32(
        _mm512_set1_epi32((int)(base - 127)),
        _mm512_setr_epi32(0, 0, 0, 0, 32, 32, 32, 32, 64, 64, 64, 64, 96, 96, 96, 96));
    uint64_t found = _mm512_test_epi8_mask(exponents, exponents);
    const __m128i parts[4] = { _mm512_castsi512_si128(exponents),
                               _mm512_extracti32x4_epi32(exponents, 1),
                               _mm512_extracti32x4_epi32(exponents, 2),
                               _mm512_extracti32x4_epi32(exponents, 3) };
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++, found >>= 16) {
        __m512i places = _mm512_add_epi32(_mm512_cvtepu8_epi32(parts[i]), starts);
        _mm512_storeu_si512(ends, _mm512_mask_compress_epi32(places, (__mmask16)found, places));
        ends += _mm_popcnt_u32((uint16_t)found);
        starts = _mm512_add_epi32(starts, _mm512_set1_epi32(STRETCH / 4));
    }
    return ends;
}

/* Marks a few stretches before it lists any, since a vector cannot be loaded at once from eight
 * stores that are still under way. */
USP_AVX512 static size_t lines_avx512(const uint8_t *text, size_t size, uint8_t delimiter,
                                      uint32_t base, uint32_t *ends, unsigned *seen)
{
    enum { TILE = 4 * STRETCH };
    const __m512i delimiters = _mm512_set1_epi8((char)delimiter), cr = _mm512_set1_epi8('\r');
    __m512i lowest = cr;
    __mmask64 no_cr = UINT64_MAX;
    size_t done = -(uintptr_t)text % 64 < size ? -(uintptr_t)text % 64 : size;
    uint32_t *at = ends + lines_plain(text, done, delimiter, base, ends, seen);
    for (; done + TILE <= size; done += TILE) {
        _Alignas(64) uint64_t marks[TILE / 64];
#pragma GCC unroll 8
        for (size_t i = 0; i < TILE / 64; i++) {
            __builtin_prefetch(text + done + 64 * i + TILE);
            __m512i bytes = _mm512_load_si512(text + done + 64 * i);
            marks[i] = _mm512_cmpeq_epi8_mask(bytes, delimiters);
            lowest = _mm512_min_epi8(lowest, bytes);
            no_cr = _mm512_mask_cmpneq_epi8_mask(no_cr, bytes, cr);
        }
        for (size_t i = 0; i < TILE; i += STRETCH) {
            uint32_t from = base + (uint32_t)(done + i),
                     *next = list_marks(marks + i / 64, from, at);
            at = next ? next : scan_wide(text + done + i, STRETCH, delimiter, from, at, seen, 5);
        }
    }
    *seen |= (_mm512_cmplt_epi8_mask(lowest, _mm512_set1_epi8(1)) ? USP_SAW_UNUSUAL : 0) |
             (~no_cr ? USP_SAW_CR : 0);
    at += lines_avx2(text + done, size - done, delimiter, base + (uint32_t)done, at, seen);
    return (size_t)(at - ends);
}

static const usp_scanner scanner_avx512 = { lines_avx512, count_avx2, unusual_avx2, bare_cr_avx2 };
#endif

const usp_scanner *usp_scanner_at(usp_level level)
{
#if USP_HAVE_AVX2
    if (level != USP_LEVEL_PLAIN)
        return level == USP_LEVEL_AVX2 ? &scanner_avx2 : &scanner_avx512;
#endif
    (void)level;
    return &scanner_plain;
}
