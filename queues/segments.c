#include "queues/segments.h"

#include <string.h>
#include <unspool/saver.h>

#include "src/core/cpu.h"

void usp_pad_steps(uint8_t *out, const usp_column *column, size_t steps)
{
    size_t size = steps * column->step_size, done = column->item_size;
    const uint8_t *pad = column->pad;
    if (!size)
        return;
    if (memcmp(pad, pad + 1, done - 1) == 0) {
        memset(out, pad[0], size);
        return;
    }
    memcpy(out, pad, done);
    for (; done < size; done *= 2)
        memcpy(out + done, out, done < size - done ? done : size - done);
}

static void copy_steps(uint8_t *restrict out, const usp_column *column,
                       const uint8_t *restrict from, size_t at, size_t steps)
{
    if (!column->from_bytes) {
        memcpy(out, from + at * column->step_size, steps * column->step_size);
        return;
    }
    /* A fixed count, which the compiler turns into whatever vectors the baseline CPU has. */
    enum { GROUP = 16 };
    for (size_t done = 0; done < steps; done += GROUP)
        for (size_t i = 0; i < GROUP; i++)
            ((int32_t *)out)[done + i] = from[at + done + i];
}

static void padded_plain(uint8_t *out, const usp_column *column, const usp_rest *rows, size_t count,
                         size_t unroll)
{
    for (const usp_rest *row = rows; row < rows + count; row++) {
        size_t length = (size_t)row->left < unroll ? (size_t)row->left : unroll;
        copy_steps(out, column, row->arrays[column->index], row->at, length);
        usp_pad_steps(out + length * column->step_size, column, unroll - length);
        out += unroll * column->step_size;
    }
}

static void packed_plain(uint8_t *out, const usp_column *column, const usp_piece *pieces,
                         size_t count)
{
    for (const usp_piece *piece = pieces; piece < pieces + count; piece++)
        copy_steps(out + piece->to * column->step_size, column, piece->arrays[column->index],
                   piece->at, (size_t)piece->length);
}

static void positions_plain(int32_t *out, const usp_piece *pieces, size_t count)
{
    for (const usp_piece *piece = pieces; piece < pieces + count; piece++)
        for (int32_t i = 0; i < piece->length; i++)
            out[piece->to + (uint32_t)i] = piece->position + i;
}

const usp_segment_kernels usp_segments_plain = { padded_plain, packed_plain, positions_plain };

#if USP_HAVE_AVX2
#include <immintrin.h>

#define INLINE USP_AVX2 static inline __attribute__((always_inline))

/* Steps go in groups of up to 64 with no branch on their number, which varies at random. */
enum { LANES = 8, GROUP = 64 };
_Static_assert(GROUP * sizeof(int32_t) <= USP_BLOCK_SLACK, "a group may start at the last step");

#define TIMES_8(x) x, x, x, x, x, x, x, x
static const int32_t keep_first[2 * GROUP] = { TIMES_8(TIMES_8(-1)) };

INLINE __m256i load_steps(const uint8_t *from, size_t step, bool bytes)
{
    return bytes ? _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(from + step)))
                 : _mm256_loadu_si256((const __m256i *)(from + step * 4));
}

INLINE void masked_group(int32_t *out, const uint8_t *from, size_t length, size_t width,
                         int32_t pad, bool bytes)
{
    const int32_t *masks = keep_first + GROUP - length;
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

INLINE void masked_rows(int32_t *out, size_t index, const usp_rest *rows, size_t count,
                        size_t unroll, int32_t pad, bool bytes)
{
    size_t stride = bytes ? 1 : 4;
    for (const usp_rest *row = rows; row < rows + count; row++, out += unroll) {
        const uint8_t *from = row->arrays[index] + row->at * stride;
        size_t left = (size_t)row->left;
        __builtin_prefetch(from + 256 * stride);
        for (size_t done = 0; done < unroll; done += GROUP) {
            size_t length = left < GROUP ? left : GROUP;
            if (unroll - done >= GROUP)
                masked_group(out + done, from, length, GROUP, pad, bytes);
            else
                masked_group(out + done, from, length, unroll - done, pad, bytes);
            from += length * stride;
            left -= length;
        }
    }
}

INLINE void masked_rows_by_pad(int32_t *out, const usp_column *column, const usp_rest *rows,
                               size_t count, size_t unroll, bool bytes)
{
    int32_t pad;
    memcpy(&pad, column->pad, sizeof pad);
    if (pad == 0)
        masked_rows(out, column->index, rows, count, unroll, 0, bytes);
    else
        masked_rows(out, column->index, rows, count, unroll, pad, bytes);
}

static bool has_word_steps(const usp_column *column)
{
    return column->step_size == 4 && column->item_size == 4;
}

USP_AVX2 static void padded_avx2(uint8_t *out, const usp_column *column, const usp_rest *rows,
                                 size_t count, size_t unroll)
{
    if (column->from_bytes && unroll == GROUP)
        masked_rows_by_pad((int32_t *)out, column, rows, count, GROUP, true);
    else if (column->from_bytes)
        masked_rows_by_pad((int32_t *)out, column, rows, count, unroll, true);
    else if (has_word_steps(column))
        masked_rows_by_pad((int32_t *)out, column, rows, count, unroll, false);
    else
        padded_plain(out, column, rows, count, unroll);
}

INLINE void copy_pieces(int32_t *out, size_t index, const usp_piece *pieces, size_t count,
                        bool bytes)
{
    for (const usp_piece *piece = pieces; piece < pieces + count; piece++) {
        const uint8_t *from = piece->arrays[index] + (size_t)piece->at * (bytes ? 1 : 4);
        int32_t *to = out + piece->to;
        for (size_t done = 0, length = (size_t)piece->length; done < length; done += GROUP)
#pragma GCC unroll 8
            for (size_t i = 0; i < GROUP; i += LANES)
                _mm256_storeu_si256((__m256i *)(to + done + i), load_steps(from, done + i, bytes));
    }
}

USP_AVX2 static void packed_avx2(uint8_t *out, const usp_column *column, const usp_piece *pieces,
                                 size_t count)
{
    if (column->from_bytes)
        copy_pieces((int32_t *)out, column->index, pieces, count, true);
    else if (has_word_steps(column))
        copy_pieces((int32_t *)out, column->index, pieces, count, false);
    else
        packed_plain(out, column, pieces, count);
}

USP_AVX2 static void positions_avx2(int32_t *out, const usp_piece *pieces, size_t count)
{
    for (const usp_piece *piece = pieces; piece < pieces + count; piece++) {
        __m256i steps = _mm256_add_epi32(_mm256_set1_epi32(piece->position),
                                         _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
        int32_t *to = out + piece->to;
        for (size_t done = 0, length = (size_t)piece->length; done < length; done += GROUP)
#pragma GCC unroll 8
            for (size_t i = 0; i < GROUP; i += LANES) {
                _mm256_storeu_si256((__m256i *)(to + done + i), steps);
                steps = _mm256_add_epi32(steps, _mm256_set1_epi32(LANES));
            }
    }
}

static const usp_segment_kernels segments_avx2 = { padded_avx2, packed_avx2, positions_avx2 };
#endif

const usp_segment_kernels *usp_segments_best(void)
{
#if USP_HAVE_AVX2
    if (usp_cpu_avx2())
        return &segments_avx2;
#endif
    return &usp_segments_plain;
}
