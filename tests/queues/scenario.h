/* A saver's options and input, drawn from a seed, and a plain reference for the batches. */
#ifndef USP_TESTS_QUEUES_SCENARIO_H
#define USP_TESTS_QUEUES_SCENARIO_H

#include <stdatomic.h>
#include <unspool/saver.h>

#include "tests/support/support.h"

enum { MOST_FIELDS = 3, MOST_SEQUENCES = 48, MOST_ROWS = 9 };

typedef struct sample {
    char key[48];
    int64_t steps, padding;
    int32_t epoch;
    usp_tensor sequences[MOST_FIELDS], context[MOST_FIELDS];
} sample;

/* One insert: a single sequence or a block of them. */
typedef struct parcel {
    size_t first, count;
    bool is_block;
    usp_block block;
    void *arrays[MOST_FIELDS];
    usp_span *spans;
    uint32_t *prefixes;
    atomic_int releases;
} parcel;

typedef struct scenario {
    uint64_t seed;
    usp_saver_options options;
    usp_field sequences[MOST_FIELDS], context[MOST_FIELDS], states[MOST_FIELDS];
    usp_tensor pads[MOST_FIELDS], initial[MOST_FIELDS];
    sample samples[MOST_SEQUENCES];
    parcel parcels[MOST_SEQUENCES];
    size_t sample_count, parcel_count;
} scenario;

scenario *scenario_new(uint64_t seed, bool pack);

/* After the saver is freed. Checks that every block was released once. */
void scenario_free(scenario *s);

usp_status scenario_insert(const scenario *s, usp_saver *saver, size_t parcel, int64_t timeout_ms,
                           usp_error *err);

/* The value to save for a state after a batch. */
usp_tensor scenario_state(const scenario *s, size_t state, int64_t step);

/* What one step of one row holds. */
typedef struct cell {
    const sample *sample; /* NULL on padding */
    int64_t at, insertion_index;
} cell;

typedef struct reference {
    size_t batch_count;
    cell *cells; /* [batch][row][step] */
    /* Per batch, how many samples must be in before it can be made; SIZE_MAX if it needs the close.
     */
    size_t *needs;
} reference;

reference reference_new(const scenario *s);
void reference_free(reference *r);

/* Checks everything that a batch can be asked. */
void reference_check(const reference *r, const scenario *s, int64_t step, usp_batch *batch);

#endif
