/* Kernels that copy steps from inserted sequences into a batch. Each vectorised one has a plain
 * twin. They may read USP_BLOCK_SLACK bytes past a sequence and write USP_TENSOR_SLACK past a
 * batch's array. */
#ifndef USP_QUEUES_SEGMENTS_H
#define USP_QUEUES_SEGMENTS_H

#include <string.h>
#include <unspool/base.h>

#include "src/core/level.h"

/* What is left of a row's sequence: it goes on at step `at` of its arrays. */
typedef struct usp_rest {
    const uint8_t *const *arrays; /* one per named sequence */
    uint32_t at;
    int32_t left;
} usp_rest;

/* One value per row, all in one allocation, so that a batch takes them with one copy. */
typedef struct usp_row_facts {
    int64_t *insertion_index;
    uint64_t *number;
    uint32_t *prefix;
    int32_t *epoch, *total_length;
} usp_row_facts;

#define USP_ROW_FACTS_SIZE (2 * sizeof(int64_t) + 3 * sizeof(int32_t))

/* What the rows need of a run. A copy in a local stays in registers while rows are written. */
typedef struct usp_run_view {
    const uint8_t *const *arrays;
    const usp_span *spans;
    const uint32_t *prefixes;
    int64_t first_index;
    uint64_t number_base;
    uint32_t prefix;
    int32_t epoch;
} usp_run_view;

/* Puts a sequence at the start of a row whose prefix and epoch are already right. */
static inline void usp_row_reload(usp_rest *rest, const usp_row_facts *facts, size_t row,
                                  usp_run_view run, size_t index)
{
    const usp_span *span = &run.spans[index];
    rest[row].arrays = run.arrays;
    memcpy((char *)&rest[row] + offsetof(usp_rest, at), span,
           2 * sizeof(uint32_t)); /* and `left`, from `length` */
    facts->insertion_index[row] = run.first_index + (int64_t)index;
    facts->number[row] = run.number_base + span->number;
    facts->total_length[row] = (int32_t)span->length;
}

/* A stretch of one sequence in a packed batch. */
typedef struct usp_piece {
    const uint8_t *const *arrays;
    uint32_t at;
    int32_t length;
    uint32_t to;      /* its first step in the flattened batch */
    int32_t position; /* of that step in its sequence */
} usp_piece;

/* One named sequence. */
typedef struct usp_step_column {
    size_t index;     /* into `arrays` */
    size_t step_size; /* bytes, in the batch */
    size_t item_size;
    bool from_bytes;
    const void *pad; /* one item */
} usp_step_column;

/* Division by the unroll, for values under 2^31: n * magic >> shift. */
typedef struct usp_unroll {
    int32_t steps;
    uint32_t magic, shift;
} usp_unroll;

usp_unroll usp_unroll_of(int32_t steps);

/* What a padded batch says of each row's segment. */
typedef struct usp_segment_facts {
    int32_t *length, *sequence, *sequence_count;
} usp_segment_facts;

typedef struct usp_segment_kernels {
    /* Writes `unroll` steps for each row: as many as are left, then padding. */
    void (*padded)(uint8_t *out, const usp_step_column *column, const usp_rest *rows, size_t count,
                   size_t unroll);
    /* These two take pieces in rising order and may spoil what lies between; pad afterwards. */
    void (*packed)(uint8_t *out, const usp_step_column *column, const usp_piece *pieces,
                   size_t count);
    void (*positions)(int32_t *out, const usp_piece *pieces, size_t count);
    /* Describes each padded row's segment and moves the row past it. Bit r % 64 of ended[r / 64]
     * tells whether row r has nothing left. Returns the sum of the lengths. */
    int64_t (*advance)(usp_rest *rows, const int32_t *total_length, size_t count, usp_unroll unroll,
                       const usp_segment_facts *out, uint64_t *ended);
    /* Reloads row first + r for each bit r of `vacant`, with the run's sequences from `index` on.
     * The run has 64 of those or more, and there are `count` rows in all. Returns the next index.
     */
    size_t (*reload)(usp_rest *rows, const usp_row_facts *facts, size_t first, size_t count,
                     uint64_t vacant, const usp_run_view *run, size_t index);
} usp_segment_kernels;

const usp_segment_kernels *usp_segments_at(usp_level level);

void usp_pad_steps(uint8_t *out, const usp_step_column *column, size_t steps);

#endif
