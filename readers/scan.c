#include "readers/scan.h"

#include <string.h>

#include "src/core/cpu.h"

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

const usp_scanner usp_scanner_plain = { lines_plain, count_plain, unusual_plain, bare_cr_plain };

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
#endif

const usp_scanner *usp_scanner_best(void)
{
#if USP_HAVE_AVX2
    if (usp_cpu_avx2())
        return &scanner_avx2;
#endif
    return &usp_scanner_plain;
}
