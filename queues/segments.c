#include "queues/segments_private.h"

void usp_pad_steps(uint8_t *out, const usp_step_column *column, size_t steps)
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

static void copy_steps(uint8_t *restrict out, const usp_step_column *column,
                       const uint8_t *restrict from, size_t at, size_t steps)
{
    if (!column->from_bytes) {
        memcpy(out, from + at * column->step_size, steps * column->step_size);
        return;
    }
    /* A fixed count, which the compiler turns into whatever vectors the baseline CPU has. */
    enum { USP_GROUP = 16 };
    for (size_t done = 0; done < steps; done += USP_GROUP)
        for (size_t i = 0; i < USP_GROUP; i++)
            ((int32_t *)out)[done + i] = from[at + done + i];
}

void usp_padded_plain(uint8_t *out, const usp_step_column *column, const usp_rest *rows,
                      size_t count, size_t unroll)
{
    for (const usp_rest *row = rows; row < rows + count; row++) {
        size_t length = (size_t)row->left < unroll ? (size_t)row->left : unroll;
        copy_steps(out, column, row->arrays[column->index], row->at, length);
        usp_pad_steps(out + length * column->step_size, column, unroll - length);
        out += unroll * column->step_size;
    }
}

void usp_packed_plain(uint8_t *out, const usp_step_column *column, const usp_piece *pieces,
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

usp_unroll usp_unroll_of(int32_t steps)
{
    uint32_t shift = 31;
    while (UINT64_C(1) << (shift - 31) < (uint64_t)steps)
        shift++;
    return (usp_unroll){ steps, (uint32_t)(((UINT64_C(1) << shift) - 1) / (uint64_t)steps + 1),
                         shift };
}

static int32_t divide(int32_t steps, usp_unroll unroll)
{
    return (int32_t)((uint64_t)steps * unroll.magic >> unroll.shift);
}

int64_t usp_advance_from(size_t first, usp_rest *rows, const int32_t *total_length, size_t count,
                         usp_unroll unroll, const usp_segment_facts *out, uint64_t *ended)
{
    int64_t tokens = 0;
    for (size_t row = first; row < count; row++) {
        int32_t left = rows[row].left, total = total_length[row];
        int32_t length = left < unroll.steps ? left : unroll.steps;
        out->length[row] = length;
        out->sequence[row] = divide(total - left, unroll);
        out->sequence_count[row] = total ? divide(total - 1, unroll) + 1 : 0;
        rows[row].at += (uint32_t)length;
        rows[row].left -= length;
        ended[row / 64] = (row % 64 ? ended[row / 64] : 0) | (uint64_t)(left == length) << row % 64;
        tokens += length;
    }
    return tokens;
}

static int64_t advance_plain(usp_rest *rows, const int32_t *total_length, size_t count,
                             usp_unroll unroll, const usp_segment_facts *out, uint64_t *ended)
{
    return usp_advance_from(0, rows, total_length, count, unroll, out, ended);
}

size_t usp_reload_plain(usp_rest *rows, const usp_row_facts *facts, size_t first, size_t count,
                        uint64_t vacant, const usp_run_view *run, size_t index)
{
    const usp_row_facts to = *facts;
    const usp_run_view from = *run;
    (void)count;
    for (; vacant; vacant &= vacant - 1)
        usp_row_reload(rows, &to, first + (unsigned)__builtin_ctzll(vacant), from, index++);
    return index;
}

static const usp_segment_kernels segments_plain = { usp_padded_plain, usp_packed_plain,
                                                    positions_plain, advance_plain,
                                                    usp_reload_plain };

const usp_segment_kernels *usp_segments_at(usp_level level)
{
#if USP_HAVE_AVX2
    if (level != USP_LEVEL_PLAIN)
        return level == USP_LEVEL_AVX2 ? &usp_segments_avx2 : &usp_segments_avx512;
#endif
    (void)level;
    return &segments_plain;
}
