/* Every set of kernels that fill a batch, against simple loops. Every array has exactly the slack
 * that the kernels are promised, so a sanitizer sees any more. */
#include "queues/segments.h"

#include <unspool/saver.h>

#include "src/core/tensor.h"
#include "tests/support/support.h"

enum { MOST_ROWS = 150, MOST_SOURCES = 12 };

static const usp_segment_kernels *kernels_of(int round)
{
    return usp_segments_at((usp_level)(round % ((int)usp_cpu_level() + 1)));
}

static uint8_t *noise(test_rng *rng, size_t size)
{
    uint8_t *bytes = malloc(size);
    assert_non_null(bytes);
    uint64_t key = rng_below(rng, UINT64_MAX);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)usp_random(key, i);
    return bytes;
}

static usp_step_column random_column(test_rng *rng)
{
    static const int64_t pads[] = { 0, -1, -100, 0x0102030405060708 };
    static const usp_step_column shapes[] = {
        { .step_size = 4, .item_size = 4, .from_bytes = true },
        { .step_size = 4, .item_size = 4, .from_bytes = true },
        { .step_size = 4, .item_size = 4 },
        { .step_size = 4, .item_size = 4 },
        { .step_size = 4, .item_size = 2 },
        { .step_size = 1, .item_size = 1 },
        { .step_size = 24, .item_size = 8 },
    };
    usp_step_column column = shapes[rng_below(rng, sizeof shapes / sizeof *shapes)];
    column.index = rng_below(rng, 2);
    column.pad = &pads[rng_below(rng, 4)];
    return column;
}

/* Often on or next to a multiple of a vector. */
static size_t random_steps(test_rng *rng)
{
    return rng_below(rng, 2) ? 1 + rng_below(rng, 200)
                             : (8U << rng_below(rng, 5)) - 1 + rng_below(rng, 3);
}

typedef struct source {
    const uint8_t *arrays[2];
    uint32_t at;
} source;

static void make_source(test_rng *rng, const usp_step_column *column, size_t steps, source *out)
{
    *out = (source){ .at = (uint32_t)rng_below(rng, 40) };
    size_t stride = column->from_bytes ? 1 : column->step_size;
    out->arrays[column->index] = noise(rng, (out->at + steps) * stride + USP_BLOCK_SLACK);
}

static void assert_steps(const uint8_t *got, const usp_step_column *column, const source *from,
                         size_t steps)
{
    const uint8_t *array = from->arrays[column->index];
    if (!column->from_bytes)
        assert_memory_equal(got, array + from->at * column->step_size, steps * column->step_size);
    for (size_t i = 0; column->from_bytes && i < steps; i++)
        assert_int_equal(((const int32_t *)got)[i], array[from->at + i]);
}

static void assert_padding(const uint8_t *got, const usp_step_column *column, size_t steps)
{
    for (size_t at = 0; at < steps * column->step_size; at += column->item_size)
        assert_memory_equal(got + at, column->pad, column->item_size);
}

static void test_padded(void **state)
{
    (void)state;
    test_rng rng = { .seed = 1 };
    for (int round = 0; round < 3000; round++) {
        usp_step_column column = random_column(&rng);
        size_t count = 1 + rng_below(&rng, MOST_SOURCES), unroll = random_steps(&rng);
        source sources[MOST_SOURCES];
        usp_rest rows[MOST_SOURCES];
        for (size_t i = 0; i < count; i++) {
            size_t left = rng_below(&rng, 5) ? random_steps(&rng) : 0;
            make_source(&rng, &column, left, &sources[i]);
            rows[i] = (usp_rest){ sources[i].arrays, sources[i].at, (int32_t)left };
        }
        uint8_t *out = noise(&rng, count * unroll * column.step_size + USP_TENSOR_SLACK);
        kernels_of(round)->padded(out, &column, rows, count, unroll);
        for (size_t i = 0; i < count; i++) {
            size_t length = (size_t)rows[i].left < unroll ? (size_t)rows[i].left : unroll;
            const uint8_t *row = out + i * unroll * column.step_size;
            assert_steps(row, &column, &sources[i], length);
            assert_padding(row + length * column.step_size, &column, unroll - length);
            free((void *)sources[i].arrays[column.index]);
        }
        free(out);
    }
}

static void test_packed_and_positions(void **state)
{
    (void)state;
    test_rng rng = { .seed = 2 };
    for (int round = 0; round < 3000; round++) {
        usp_step_column column = random_column(&rng);
        size_t count = 1 + rng_below(&rng, MOST_SOURCES), end = 0;
        source sources[MOST_SOURCES];
        usp_piece pieces[MOST_SOURCES];
        bool brief = rng_below(&rng, 3) == 0; /* on both sides of the limits for staging as bytes */
        for (size_t i = 0; i < count; i++) {
            size_t length = rng_below(&rng, 4) ? random_steps(&rng) : 1;
            length = brief ? 1 + length % 66 : length;
            size_t to = end + (rng_below(&rng, 4) ? 0 : rng_below(&rng, 70));
            size_t position = brief                ? rng_below(&rng, 200)
                              : rng_below(&rng, 4) ? rng_below(&rng, 99)
                                                   : INT32_MAX - length;
            make_source(&rng, &column, length, &sources[i]);
            pieces[i] = (usp_piece){ sources[i].arrays, sources[i].at, (int32_t)length,
                                     (uint32_t)to, (int32_t)position };
            end = to + length;
        }
        uint8_t *out = noise(&rng, end * column.step_size + USP_TENSOR_SLACK);
        int32_t *positions = (int32_t *)noise(&rng, end * sizeof(int32_t) + USP_TENSOR_SLACK);
        kernels_of(round)->packed(out, &column, pieces, count);
        kernels_of(round)->positions(positions, pieces, count);
        for (size_t i = 0; i < count; i++) {
            const usp_piece *piece = &pieces[i];
            assert_steps(out + piece->to * column.step_size, &column, &sources[i],
                         (size_t)piece->length);
            for (int32_t step = 0; step < piece->length; step++)
                assert_int_equal(positions[piece->to + (uint32_t)step], piece->position + step);
            free((void *)sources[i].arrays[column.index]);
        }
        free(out);
        free(positions);
    }
}

/* Of any order of magnitude up to `most`, and often that very number. */
static int32_t random_count(test_rng *rng, int32_t most)
{
    uint64_t value = 1 + rng_below(rng, UINT64_C(1) << rng_below(rng, 34));
    return value < (uint64_t)most ? (int32_t)value : most;
}

static void test_advance(void **state)
{
    (void)state;
    test_rng rng = { .seed = 3 };
    for (int round = 0; round < 3000; round++) {
        size_t count = 1 + rng_below(&rng, rng_below(&rng, 2) ? 9 : MOST_ROWS);
        int32_t unroll = random_count(&rng, INT32_MAX / (int32_t)count);
        int32_t totals[MOST_ROWS], length[MOST_ROWS], sequence[MOST_ROWS], segments[MOST_ROWS];
        usp_rest rows[MOST_ROWS], before[MOST_ROWS];
        uint64_t ended[MOST_ROWS / 64 + 1];
        const uint8_t *arrays[1] = { NULL };
        memset(ended, 0xA5, sizeof ended);
        for (size_t i = 0; i < count; i++) {
            totals[i] = rng_below(&rng, 8) ? random_count(&rng, INT32_MAX) : 0;
            if (totals[i] > unroll && rng_below(&rng, 3) == 0)
                totals[i] -= totals[i] % unroll;
            int32_t done = totals[i] - random_count(&rng, totals[i]);
            done -= done % unroll;
            before[i] = rows[i] = (usp_rest){ arrays, (uint32_t)done + 5, totals[i] - done };
        }
        const usp_segment_facts facts = { length, sequence, segments };
        int64_t sum =
            kernels_of(round)->advance(rows, totals, count, usp_unroll_of(unroll), &facts, ended);
        for (size_t i = 0; i < count; i++) {
            int32_t steps = before[i].left < unroll ? before[i].left : unroll;
            assert_int_equal(length[i], steps);
            assert_int_equal(sequence[i], (totals[i] - before[i].left) / unroll);
            assert_int_equal(segments[i], ((int64_t)totals[i] + unroll - 1) / unroll);
            assert_ptr_equal(rows[i].arrays, arrays);
            assert_int_equal(rows[i].at, before[i].at + (uint32_t)steps);
            assert_int_equal(rows[i].left, before[i].left - steps);
            assert_int_equal(ended[i / 64] >> i % 64 & 1, rows[i].left == 0);
            sum -= steps;
        }
        assert_int_equal(sum, 0);
        assert_int_equal(ended[(count - 1) / 64] >> (count - 1) % 64 >> 1, 0);
    }
}

static void test_reload(void **state)
{
    (void)state;
    test_rng rng = { .seed = 4 };
    for (int round = 0; round < 3000; round++) {
        size_t count = 1 + rng_below(&rng, MOST_ROWS), first = rng_below(&rng, count) / 64 * 64;
        size_t index = rng_below(&rng, 9), size = count * (sizeof(usp_rest) + USP_ROW_FACTS_SIZE);
        uint64_t vacant = 0, odds = rng_below(&rng, 5);
        for (size_t row = first; row < count && row < first + 64; row++)
            vacant |= (uint64_t)(rng_below(&rng, 4) < odds) << row % 64;
        const uint8_t *arrays[1] = { NULL };
        usp_span *spans = (usp_span *)noise(&rng, (index + 64) * sizeof *spans);
        const usp_run_view run = { .arrays = arrays,
                                   .spans = spans,
                                   .first_index = (int64_t)rng_below(&rng, INT64_MAX / 2),
                                   .number_base = rng_below(&rng, UINT64_MAX) };

        uint8_t *memory[2] = { noise(&rng, size), noise(&rng, size) };
        memcpy(memory[1], memory[0], size);
        usp_rest *rows[2];
        usp_row_facts facts[2];
        for (int i = 0; i < 2; i++) {
            rows[i] = (usp_rest *)memory[i];
            facts[i].insertion_index = (int64_t *)(rows[i] + count);
            facts[i].number = (uint64_t *)(facts[i].insertion_index + count);
            facts[i].prefix = (uint32_t *)(facts[i].number + count);
            facts[i].epoch = (int32_t *)(facts[i].prefix + count);
            facts[i].total_length = facts[i].epoch + count;
        }
        size_t next = kernels_of(round)->reload(rows[0], facts, first, count, vacant, &run, index);
        for (size_t row = first; vacant; row++, vacant >>= 1) {
            if (!(vacant & 1))
                continue;
            rows[1][row] = (usp_rest){ arrays, spans[index].start, (int32_t)spans[index].length };
            facts[1].total_length[row] = (int32_t)spans[index].length;
            facts[1].number[row] = run.number_base + spans[index].number;
            facts[1].insertion_index[row] = run.first_index + (int64_t)index++;
        }
        assert_int_equal(next, index);
        assert_memory_equal(memory[0], memory[1], size);
        free(memory[0]);
        free(memory[1]);
        free(spans);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_padded),
        cmocka_unit_test(test_packed_and_positions),
        cmocka_unit_test(test_advance),
        cmocka_unit_test(test_reload),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
