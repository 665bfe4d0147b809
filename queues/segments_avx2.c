#include "queues/segments_private.h"

#if USP_HAVE_AVX2
#include <immintrin.h>

#define INLINE USP_AVX2 static inline __attribute__((always_inline))

enum { LANES = 8 };

#define TIMES_8(x) x, x, x, x, x, x, x, x
static const int32_t keep_first[2 * USP_GROUP] = { TIMES_8(TIMES_8(-1)) };

INLINE __m256i load_steps(const uint8_t *from, size_t step, bool bytes)
{
    return bytes ? _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(from + step)))
                 : _mm256_loadu_si256((const __m256i *)(from + step * 4));
}

INLINE void masked_group(int32_t *out, const uint8_t *from, size_t length, size_t width,
                         int32_t pad, bool bytes)
{
    const int32_t *masks = keep_first + USP_GROUP - length;
    __asm__("" : "+r"(masks)); /* or the compiler works out each of the addresses anew */
#pragma GCC unroll 8
    for (size_t i = 0; i < width; i += LANES) {
        __m256i mask = _mm256_loadu_si256((const __m256i *)(masks + i));
        __m256i steps = load_steps(from, i, bytes);
        steps = __builtin_constant_p(pad) && pad == 0
                    ? _mm256_and_si256(steps, mask)
                    : _mm256_blendv_epi8(_mm256_set1_epi32(pad), steps, mask);
        _mm256_storeu_si256((__m256i *)(out + i), steps);
    }
}

/* A whole group of bytes, padded with 0. Masking before widening takes a quarter of the loads. */
INLINE void masked_bytes(int32_t *out, const uint8_t *from, size_t length)
{
    const uint8_t *masks = (const uint8_t *)(keep_first + USP_GROUP) - length;
    const int32_t zeros = INT32_MIN | 0x808000; /* for a shuffle: the low byte, then three zeros */
    const __m256i first =
        _mm256_add_epi32(_mm256_set1_epi32(zeros), _mm256_setr_epi32(0, 1, 2, 3, 0, 1, 2, 3));
#pragma GCC unroll 2
    for (size_t i = 0; i < USP_GROUP; i += 32) {
        __m256i bytes = _mm256_and_si256(_mm256_loadu_si256((const __m256i *)(from + i)),
                                         _mm256_loadu_si256((const __m256i *)(masks + i)));
        bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
#pragma GCC unroll 4
        for (int part = 0; part < 4; part++)
            _mm256_storeu_si256(
                (__m256i *)(out + i) + part,
                _mm256_shuffle_epi8(bytes, _mm256_add_epi32(first, _mm256_set1_epi32(4 * part))));
    }
}

INLINE void masked_rows(int32_t *out, size_t index, const usp_rest *rows, size_t count,
                        size_t unroll, int32_t pad, bool bytes)
{
    size_t stride = bytes ? 1 : 4;
    for (const usp_rest *row = rows; row < rows + count; row++, out += unroll) {
        const uint8_t *from = row->arrays[index] + row->at * stride;
        size_t left = (size_t)row->left;
        __builtin_prefetch(from + USP_AHEAD);
        for (size_t done = 0; done < unroll; done += USP_GROUP) {
            size_t length = left < USP_GROUP ? left : USP_GROUP;
            if (unroll - done >= USP_GROUP && bytes && pad == 0)
                masked_bytes(out + done, from, length);
            else if (unroll - done >= USP_GROUP)
                masked_group(out + done, from, length, USP_GROUP, pad, bytes);
            else
                masked_group(out + done, from, length, unroll - done, pad, bytes);
            from += length * stride;
            left -= length;
        }
    }
}

INLINE void masked_rows_by_pad(int32_t *out, const usp_step_column *column, const usp_rest *rows,
                               size_t count, size_t unroll, bool bytes)
{
    int32_t pad;
    memcpy(&pad, column->pad, sizeof pad);
    if (pad == 0)
        masked_rows(out, column->index, rows, count, unroll, 0, bytes);
    else
        masked_rows(out, column->index, rows, count, unroll, pad, bytes);
}

USP_AVX2 static void padded_avx2(uint8_t *out, const usp_step_column *column, const usp_rest *rows,
                                 size_t count, size_t unroll)
{
    if (column->from_bytes && unroll == USP_GROUP)
        masked_rows_by_pad((int32_t *)out, column, rows, count, USP_GROUP, true);
    else if (column->from_bytes)
        masked_rows_by_pad((int32_t *)out, column, rows, count, unroll, true);
    else if (usp_has_word_steps(column))
        masked_rows_by_pad((int32_t *)out, column, rows, count, unroll, false);
    else
        usp_padded_plain(out, column, rows, count, unroll);
}

INLINE void copy_pieces(int32_t *out, size_t index, const usp_piece *pieces, size_t count,
                        bool bytes)
{
    for (const usp_piece *piece = pieces; piece < pieces + count; piece++) {
        const uint8_t *from = piece->arrays[index] + (size_t)piece->at * (bytes ? 1 : 4);
        int32_t *to = out + piece->to;
        for (size_t done = 0, length = (size_t)piece->length; done < length; done += USP_GROUP)
#pragma GCC unroll 8
            for (size_t i = 0; i < USP_GROUP; i += LANES)
                _mm256_storeu_si256((__m256i *)(to + done + i), load_steps(from, done + i, bytes));
    }
}

INLINE void widen_staged(int32_t *out, size_t steps)
{
    const uint8_t *staged = (const uint8_t *)out + 3 * steps;
#pragma GCC unroll 8
    for (size_t i = 0; i < steps; i += LANES)
        _mm256_storeu_si256((__m256i *)(out + i), load_steps(staged, i, true));
}

INLINE void stage_bytes(uint8_t *staged, size_t index, const usp_piece *pieces, size_t count)
{
    for (const usp_piece *piece = pieces; piece < pieces + count; piece++) {
        const __m256i *from = (const __m256i *)(piece->arrays[index] + piece->at);
        __m256i *to = (__m256i *)(staged + piece->to);
        __builtin_prefetch((const uint8_t *)from + USP_AHEAD);
        for (int32_t left = piece->length; left > 0; left -= USP_GROUP) {
            _mm256_storeu_si256(to++, _mm256_loadu_si256(from++));
            _mm256_storeu_si256(to++, _mm256_loadu_si256(from++));
        }
    }
}

USP_AVX2 void usp_packed_avx2(uint8_t *out, const usp_step_column *column, const usp_piece *pieces,
                              size_t count)
{
    size_t steps = usp_steps_to_stage(pieces, count);
    if (column->from_bytes && steps) {
        stage_bytes(out + 3 * steps, column->index, pieces, count);
        widen_staged((int32_t *)out, steps);
    } else if (column->from_bytes) {
        copy_pieces((int32_t *)out, column->index, pieces, count, true);
    } else if (usp_has_word_steps(column)) {
        copy_pieces((int32_t *)out, column->index, pieces, count, false);
    } else {
        usp_packed_plain(out, column, pieces, count);
    }
}

/* False as soon as a position does not fit a byte. */
INLINE bool stage_positions(uint8_t *staged, const usp_piece *pieces, size_t count)
{
    const __m256i first = _mm256_setr_epi64x(0x0706050403020100, 0x0F0E0D0C0B0A0908,
                                             0x1716151413121110, 0x1F1E1D1C1B1A1918);
    for (const usp_piece *piece = pieces; piece < pieces + count; piece++) {
        if (piece->position > UINT8_MAX - piece->length)
            return false;
        __m256i steps = _mm256_add_epi8(first, _mm256_set1_epi8((char)piece->position));
        __m256i *to = (__m256i *)(staged + piece->to);
        for (int32_t left = piece->length; left > 0; left -= USP_GROUP) {
            _mm256_storeu_si256(to++, steps);
            _mm256_storeu_si256(to++, _mm256_add_epi8(steps, _mm256_set1_epi8(USP_GROUP / 2)));
            steps = _mm256_add_epi8(steps, _mm256_set1_epi8(USP_GROUP));
        }
    }
    return true;
}

USP_AVX2 void usp_positions_avx2(int32_t *out, const usp_piece *pieces, size_t count)
{
    size_t staged = usp_steps_to_stage(pieces, count);
    if (staged && stage_positions((uint8_t *)out + 3 * staged, pieces, count)) {
        widen_staged(out, staged);
        return;
    }
    for (const usp_piece *piece = pieces; piece < pieces + count; piece++) {
        __m256i steps = _mm256_add_epi32(_mm256_set1_epi32(piece->position),
                                         _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        int32_t *to = out + piece->to;
        for (size_t done = 0, length = (size_t)piece->length; done < length; done += USP_GROUP)
#pragma GCC unroll 8
            for (size_t i = 0; i < USP_GROUP; i += LANES) {
                _mm256_storeu_si256((__m256i *)(to + done + i), steps);
                steps = _mm256_add_epi32(steps, _mm256_set1_epi32(LANES));
            }
    }
}

INLINE __m256i divide_8(__m256i steps, usp_unroll unroll)
{
    __m256i magic = _mm256_set1_epi64x(unroll.magic), shift = _mm256_set1_epi64x(unroll.shift);
    __m256i even = _mm256_srlv_epi64(_mm256_mul_epu32(steps, magic), shift);
    __m256i odd = _mm256_srlv_epi64(_mm256_mul_epu32(_mm256_srli_epi64(steps, 32), magic), shift);
    return _mm256_blend_epi32(even, _mm256_slli_epi64(odd, 32), 0xAA);
}

/* Moves two rows on, and returns them as they were. */
INLINE __m256i advance_2(usp_rest *rows, __m256i unroll)
{
    _Static_assert(sizeof *rows == 16 && offsetof(usp_rest, left) == 12, "two rows to a vector");
    __m256i before = _mm256_loadu_si256((const __m256i *)rows);
    __m256i length = _mm256_shuffle_epi32(_mm256_min_epi32(before, unroll), 0xFF);
    __m256i change = _mm256_sign_epi32(length, _mm256_setr_epi32(0, 0, 1, -1, 0, 0, 1, -1));
    _mm256_storeu_si256((__m256i *)rows, _mm256_add_epi32(before, change));
    return before;
}

USP_AVX2 int64_t usp_advance_avx2(usp_rest *rows, const int32_t *total_length, size_t count,
                                  usp_unroll unroll, const usp_segment_facts *facts,
                                  uint64_t *ended)
{
    const usp_segment_facts out = *facts;
    const __m256i steps = _mm256_set1_epi32(unroll.steps), one = _mm256_set1_epi32(1);
    __m256i sums = _mm256_setzero_si256(); /* a whole batch has fewer than 2^31 steps */
    uint64_t bits = 0;
    size_t row = 0;
    for (; row + LANES <= count; row += LANES) {
        __m256i a = advance_2(rows + row, steps), b = advance_2(rows + row + 2, steps);
        __m256i c = advance_2(rows + row + 4, steps), d = advance_2(rows + row + 6, steps);
        __m256i left = _mm256_permutevar8x32_epi32(
            _mm256_unpackhi_epi64(_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d)),
            _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        __m256i length = _mm256_min_epi32(left, steps);
        __m256i total = _mm256_loadu_si256((const __m256i *)(total_length + row));
        __m256i live = _mm256_min_epi32(total, one);
        _mm256_storeu_si256((__m256i *)(out.length + row), length);
        _mm256_storeu_si256((__m256i *)(out.sequence + row),
                            divide_8(_mm256_sub_epi32(total, left), unroll));
        _mm256_storeu_si256(
            (__m256i *)(out.sequence_count + row),
            _mm256_add_epi32(divide_8(_mm256_sub_epi32(total, live), unroll), live));
        sums = _mm256_add_epi32(sums, length);
        uint64_t done =
            (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(left, length)));
        ended[row / 64] = bits = (row % 64 ? bits : 0) | done << row % 64;
    }
    __m128i sum = _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
    sum = _mm_hadd_epi32(sum, sum);
    int64_t tokens = _mm_cvtsi128_si32(_mm_hadd_epi32(sum, sum));
    return row == count
               ? tokens
               : tokens + usp_advance_from(row, rows, total_length, count, unroll, facts, ended);
}

const usp_segment_kernels usp_segments_avx2 = { padded_avx2, usp_packed_avx2, usp_positions_avx2,
                                                usp_advance_avx2, usp_reload_plain };
#endif
