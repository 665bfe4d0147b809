/* Kernels that copy steps from inserted sequences into a batch. Each vectorised one has a plain
 * twin. They may read USP_BLOCK_SLACK bytes past a sequence and write USP_TENSOR_SLACK past a
 * batch's array. */
#ifndef USP_QUEUES_SEGMENTS_H
#define USP_QUEUES_SEGMENTS_H

#include <unspool/base.h>

/* What is left of a row's sequence: it goes on at step `at` of its arrays. */
typedef struct usp_rest {
    const uint8_t *const *arrays; /* one per named sequence */
    uint32_t at;
    int32_t left;
} usp_rest;

/* A stretch of one sequence in a packed batch. */
typedef struct usp_piece {
    const uint8_t *const *arrays;
    uint32_t at;
    int32_t length;
    uint32_t to;      /* its first step in the flattened batch */
    int32_t position; /* of that step in its sequence */
} usp_piece;

/* One named sequence. */
typedef struct usp_column {
    size_t index;     /* into `arrays` */
    size_t step_size; /* bytes, in the batch */
    size_t item_size;
    bool from_bytes;
    const void *pad; /* one item */
} usp_column;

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
    void (*padded)(uint8_t *out, const usp_column *column, const usp_rest *rows, size_t count,
                   size_t unroll);
    /* These two take pieces in rising order and may spoil what lies between; pad afterwards. */
    void (*packed)(uint8_t *out, const usp_column *column, const usp_piece *pieces, size_t count);
    void (*positions)(int32_t *out, const usp_piece *pieces, size_t count);
    /* Describes each padded row's segment and moves the row past it. Bit r % 64 of ended[r / 64]
     * tells whether row r has nothing left. Returns the sum of the lengths. */
    int64_t (*advance)(usp_rest *rows, const int32_t *total_length, size_t count, usp_unroll unroll,
                       const usp_segment_facts *out, uint64_t *ended);
} usp_segment_kernels;

extern const usp_segment_kernels usp_segments_plain;

/* The fastest that this CPU runs. */
const usp_segment_kernels *usp_segments_best(void);

void usp_pad_steps(uint8_t *out, const usp_column *column, size_t steps);

#endif
