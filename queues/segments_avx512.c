#include "queues/segments_private.h"

#if USP_HAVE_AVX2
#include <immintrin.h>

#define WIDE USP_AVX512 static inline __attribute__((always_inline))

/* Up to USP_GROUP steps of a row, of which the first `length` are real. */
WIDE void put_group(int32_t *out, const uint8_t *from, size_t length, size_t width, __m512i pad,
                    bool bytes)
{
    const uint64_t real = _bzhi_u64(UINT64_MAX, (unsigned)length);
#pragma GCC unroll 4
    for (size_t i = 0; i < width; i += 16) {
        const __mmask16 part = (__mmask16)(real >> i);
        _mm512_storeu_si512(
            out + i, bytes ? _mm512_mask_cvtepu8_epi32(pad, part,
                                                       _mm_loadu_si128((const __m128i *)(from + i)))
                           : _mm512_mask_loadu_epi32(pad, part, from + 4 * i));
    }
}

/* A whole group of bytes, padded with 0, for which one mask will do. */
WIDE void put_bytes(int32_t *out, const uint8_t *from, size_t length)
{
    const __m512i first = _mm512_broadcast_i32x4(
        _mm_add_epi32(_mm_set1_epi32(INT32_MIN | 0x808000), _mm_setr_epi32(0, 1, 2, 3)));
    __m512i bytes = _mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
        _mm512_maskz_loadu_epi8(_bzhi_u64(UINT64_MAX, (unsigned)length), from));
#pragma GCC unroll 4
    for (int part = 0; part < 4; part++)
        _mm512_storeu_si512(
            (__m512i *)out + part,
            _mm512_shuffle_epi8(bytes, _mm512_add_epi32(first, _mm512_set1_epi32(4 * part))));
}

WIDE void put_rows(int32_t *out, const usp_step_column *column, const usp_rest *rows, size_t count,
                   size_t unroll, bool bytes, bool zeros)
{
    const size_t stride = bytes ? 1 : 4, index = column->index;
    const __m512i pad = _mm512_broadcastd_epi32(_mm_loadu_si32(column->pad));
    for (const usp_rest *row = rows; row < rows + count; row++, out += unroll) {
        const uint8_t *from = row->arrays[index] + row->at * stride;
        size_t left = (size_t)row->left;
        __builtin_prefetch(from + USP_AHEAD);
        for (size_t done = 0; done < unroll; done += USP_GROUP) {
            size_t length = left < USP_GROUP ? left : USP_GROUP;
            if (unroll - done >= USP_GROUP && bytes && zeros)
                put_bytes(out + done, from, length);
            else if (unroll - done >= USP_GROUP)
                put_group(out + done, from, length, USP_GROUP, pad, bytes);
            else
                put_group(out + done, from, length, unroll - done, pad, bytes);
            from += length * stride;
            left -= length;
        }
    }
}

USP_AVX512 static void padded_avx512(uint8_t *out, const usp_step_column *column,
                                     const usp_rest *rows, size_t count, size_t unroll)
{
    const bool zeros = column->from_bytes && memcmp(column->pad, &(int32_t){ 0 }, 4) == 0;
    if (zeros && unroll == USP_GROUP)
        put_rows((int32_t *)out, column, rows, count, USP_GROUP, true, true);
    else if (column->from_bytes)
        put_rows((int32_t *)out, column, rows, count, unroll, true, zeros);
    else if (usp_has_word_steps(column))
        put_rows((int32_t *)out, column, rows, count, unroll, false, false);
    else
        usp_padded_plain(out, column, rows, count, unroll);
}

WIDE void widen_staged_16(int32_t *out, size_t steps)
{
    const uint8_t *staged = (const uint8_t *)out + 3 * steps;
#pragma GCC unroll 8
    for (size_t i = 0; i < steps; i += 16)
        _mm512_storeu_si512(out + i,
                            _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)(staged + i))));
}

USP_AVX512 static void packed_avx512(uint8_t *out, const usp_step_column *column,
                                     const usp_piece *pieces, size_t count)
{
    const size_t steps = usp_steps_to_stage(pieces, count), index = column->index;
    if (!column->from_bytes || !steps) {
        usp_packed_avx2(out, column, pieces, count);
        return;
    }
    for (const usp_piece *piece = pieces; piece < pieces + count; piece++) {
        const uint8_t *from = piece->arrays[index] + piece->at;
        uint8_t *to = out + 3 * steps + piece->to;
        __builtin_prefetch(from + USP_AHEAD);
        _mm512_storeu_si512(to, _mm512_loadu_si512(from));
        for (size_t done = USP_GROUP; __builtin_expect(done < (size_t)piece->length, 0);
             done += USP_GROUP)
            _mm512_storeu_si512(to + done, _mm512_loadu_si512(from + done));
    }
    widen_staged_16((int32_t *)out, steps);
}

USP_AVX512 static void positions_avx512(int32_t *out, const usp_piece *pieces, size_t count)
{
    const __m512i first = _mm512_setr_epi64(
        0x0706050403020100, 0x0F0E0D0C0B0A0908, 0x1716151413121110, 0x1F1E1D1C1B1A1918,
        0x2726252423222120, 0x2F2E2D2C2B2A2928, 0x3736353433323130, 0x3F3E3D3C3B3A3938);
    const size_t steps = usp_steps_to_stage(pieces, count);
    uint8_t *staged = (uint8_t *)out + 3 * steps;
    const usp_piece *piece = pieces;
    for (; steps && piece < pieces + count && piece->length <= USP_GROUP &&
           piece->position <= UINT8_MAX - piece->length;
         piece++)
        _mm512_storeu_si512(staged + piece->to,
                            _mm512_add_epi8(first, _mm512_set1_epi8((char)piece->position)));
    if (piece == pieces + count)
        widen_staged_16(out, steps);
    else
        usp_positions_avx2(out, pieces, count);
}

/* Not a masked store, which the loads that follow would have to wait for. */
USP_AVX512 static inline void replace_8(void *old, __mmask8 which, __m512i fresh)
{
    _mm512_storeu_si512(old, _mm512_mask_mov_epi64(_mm512_loadu_si512(old), which, fresh));
}

USP_AVX512 static size_t reload_avx512(usp_rest *rows, const usp_row_facts *facts, size_t first,
                                       size_t count, uint64_t vacant, const usp_run_view *run,
                                       size_t index)
{
    const usp_row_facts to = *facts;
    const usp_run_view from = *run;
    const __m512i arrays = _mm512_set1_epi64((intptr_t)from.arrays), one = _mm512_set1_epi64(1);
    const size_t end = count - first < 64 ? count : first + 64;
    for (; first + 8 <= end; first += 8, vacant >>= 8) {
        const __mmask8 which = (__mmask8)vacant;
        __m512i nth = _mm512_maskz_expand_epi64(which, _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7));
        __m512i word = _mm512_add_epi64(nth, nth);
        __m512i low = _mm512_loadu_si512(from.spans + index);
        __m512i high = _mm512_loadu_si512(from.spans + index + 4);
        __m512i places = _mm512_permutex2var_epi64(low, word, high); /* start and length */
        __m512i numbers = _mm512_permutex2var_epi64(low, _mm512_add_epi64(word, one), high);
        replace_8(to.insertion_index + first, which,
                  _mm512_add_epi64(nth, _mm512_set1_epi64(from.first_index + (int64_t)index)));
        replace_8(to.number + first, which,
                  _mm512_add_epi64(numbers, _mm512_set1_epi64((int64_t)from.number_base)));
        __m256i *totals = (__m256i *)(to.total_length + first);
        _mm256_storeu_si256(totals, _mm512_mask_cvtepi64_epi32(_mm256_loadu_si256(totals), which,
                                                               _mm512_srli_epi64(places, 32)));
        unsigned twice = _pdep_u32(which, 0x5555) * 3;
        replace_8(
            rows + first, (__mmask8)twice,
            _mm512_permutex2var_epi64(places, _mm512_setr_epi64(8, 0, 8, 1, 8, 2, 8, 3), arrays));
        replace_8(
            rows + first + 4, (__mmask8)(twice >> 8),
            _mm512_permutex2var_epi64(places, _mm512_setr_epi64(8, 4, 8, 5, 8, 6, 8, 7), arrays));
        index += (size_t)_mm_popcnt_u32(which);
    }
    return vacant ? usp_reload_plain(rows, facts, first, count, vacant, run, index) : index;
}

const usp_segment_kernels usp_segments_avx512 = { padded_avx512, packed_avx512, positions_avx512,
                                                  usp_advance_avx2, reload_avx512 };
#endif
