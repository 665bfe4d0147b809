/* Every sequence passes through here once for each unroll, on one thread, so the loops avoid
 * branches that depend on a length. */
#include "pipeline/check_padding.h"

#include <stdlib.h>

enum { CALENDAR = 2048, GROUP = 64 };

/* Without packing it does not matter which row a sequence gets, only when. So a calendar counts the
 * rows that come free before each of the next batches. */
typedef struct padded_rows {
    uint64_t batch; /* being filled */
    uint32_t idle;  /* rows that it still has */
    uint32_t freed[CALENDAR];
    uint64_t *later; /* the batches before which rows come free that are beyond the calendar */
    size_t later_count;
} padded_rows;

/* With packing it matters, since rows are filled in order. They are visited a group at a time. */
typedef struct packed_rows {
    uint64_t *ends;  /* per row, the step after its last sequence, counted from the first batch */
    uint64_t limit;  /* the same for the batch being filled */
    size_t next_row; /* the first that is in no group yet */
    /* The rows of the group that have room, and their ends. One more is read, and not used. */
    uint32_t open[GROUP + 1];
    uint64_t open_ends[GROUP + 1];
    size_t at, count;
} packed_rows;

struct usp_row_model {
    uint64_t rows, unroll;
    uint64_t reciprocal; /* 2^63 / unroll, rounded up: divides exactly what is under 2^31 */
    padded_rows padded;
    packed_rows packed;
};

usp_row_model *usp_row_model_new(int64_t rows, int64_t unroll)
{
    usp_row_model *model = calloc(1, sizeof *model);
    if (!model)
        return NULL;
    model->rows = (uint64_t)rows;
    model->unroll = model->packed.limit = (uint64_t)unroll;
    model->reciprocal = (UINT64_C(1) << 63) / model->unroll + 1;
    model->padded.idle = (uint32_t)rows;
    model->padded.later = calloc(model->rows, sizeof(uint64_t));
    model->packed.ends = calloc(model->rows, sizeof(uint64_t));
    if (model->padded.later && model->packed.ends)
        return model;
    usp_row_model_free(model);
    return NULL;
}

void usp_row_model_free(usp_row_model *model)
{
    if (!model)
        return;
    free(model->padded.later);
    free(model->packed.ends);
    free(model);
}

static void turn_calendar(padded_rows *rows, uint64_t batch)
{
    size_t kept = 0;
    for (size_t i = 0; i < rows->later_count; i++) {
        if (rows->later[i] - batch < CALENDAR)
            rows->freed[rows->later[i] % CALENDAR]++;
        else
            rows->later[kept++] = rows->later[i];
    }
    rows->later_count = kept;
}

static void add_padded(usp_row_model *model, const uint32_t *lengths, size_t count)
{
    padded_rows *rows = &model->padded;
    const uint64_t reciprocal = model->reciprocal;
    uint64_t batch = rows->batch;
    uint32_t idle = rows->idle;
    for (size_t i = 0; i < count; i++, idle--) {
        while (!idle) {
            if (++batch % CALENDAR == 0)
                turn_calendar(rows, batch);
            idle = rows->freed[batch % CALENDAR];
            rows->freed[batch % CALENDAR] = 0;
        }
        uint64_t twice = 2 * (uint64_t)(lengths[i] - 1);
        uint64_t segments = (uint64_t)((__uint128_t)twice * reciprocal >> 64) + 1;
        if (segments < CALENDAR)
            rows->freed[(batch + segments) % CALENDAR]++;
        else
            rows->later[rows->later_count++] = batch + segments;
    }
    rows->batch = batch;
    rows->idle = idle;
}

static uint64_t padded_batches(const padded_rows *rows)
{
    uint64_t last = 0;
    for (uint64_t batch = rows->batch + 1; batch < rows->batch + CALENDAR; batch++)
        if (rows->freed[batch % CALENDAR])
            last = batch;
    for (size_t i = 0; i < rows->later_count; i++)
        if (rows->later[i] > last)
            last = rows->later[i];
    return last;
}

static void open_next_group(usp_row_model *model)
{
    packed_rows *rows = &model->packed;
    if (rows->next_row == model->rows) {
        rows->next_row = 0;
        rows->limit += model->unroll;
    }
    const uint64_t limit = rows->limit, *ends = rows->ends;
    size_t row = rows->next_row, count = 0;
    const size_t last = model->rows - row < GROUP ? model->rows : row + GROUP;
    for (; row < last; row++) {
        uint64_t end = ends[row];
        rows->open[count] = (uint32_t)row;
        rows->open_ends[count] = end;
        count += end < limit;
    }
    rows->next_row = last;
    rows->at = 0;
    rows->count = count;
}

static void add_packed(usp_row_model *model, const uint32_t *lengths, size_t count)
{
    packed_rows *rows = &model->packed;
    for (size_t i = 0; i < count;) {
        while (rows->at == rows->count)
            open_next_group(model);
        const uint64_t limit = rows->limit;
        const size_t open = rows->count;
        size_t at = rows->at;
        uint64_t *ends = rows->ends, end = ends[rows->open[at]];
        while (i < count && at < open) {
            end += lengths[i++];
            ends[rows->open[at]] = end;
            uint64_t full = end >= limit;
            end ^= (end ^ rows->open_ends[at + 1]) & -full;
            at += full;
        }
        rows->at = at;
    }
}

static uint64_t packed_batches(const usp_row_model *model)
{
    const packed_rows *rows = &model->packed;
    uint64_t last = 0;
    for (size_t row = 0; row < model->rows && rows->ends[row]; row++)
        if (rows->ends[row] > last)
            last = rows->ends[row];
    return (last + model->unroll - 1) / model->unroll;
}

void usp_row_model_add(usp_row_model *model, const uint32_t *lengths, size_t count)
{
    add_padded(model, lengths, count);
    add_packed(model, lengths, count);
}

static usp_padding padding_of(const usp_row_model *model, uint64_t batches, int64_t tokens)
{
    int64_t steps;
    if (__builtin_mul_overflow(batches, model->rows * model->unroll, &steps))
        steps = INT64_MAX;
    return (usp_padding){ .batches = (int64_t)batches,
                          .padding = steps - tokens,
                          .waste = steps ? (double)(steps - tokens) / (double)steps : 0 };
}

usp_unroll_cost usp_row_model_cost(const usp_row_model *model, int64_t tokens)
{
    return (usp_unroll_cost){ .unroll = (int64_t)model->unroll,
                              .padded = padding_of(model, padded_batches(&model->padded), tokens),
                              .packed = padding_of(model, packed_batches(model), tokens) };
}
