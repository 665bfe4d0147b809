/* A saver's position between two batches, for checkpoints. It must be fed by blocks only, and no
 * other thread may take a batch or save a state while its position is read or set. */
#ifndef USP_QUEUES_SAVER_RESUME_H
#define USP_QUEUES_SAVER_RESUME_H

#include <unspool/saver.h>

typedef struct usp_saver_totals {
    int64_t steps, sequences, tokens;
    bool drained; /* a batch went out with room for more input */
    /* The block of the last sequence taken, and how many of its sequences have been. The owner is
     * NULL if none was taken since the saver was made. */
    void *owner;
    size_t used;
} usp_saver_totals;

typedef struct usp_saver_row {
    int64_t insertion_index;
    int32_t epoch, done, total_length;
    uint32_t prefix;
    uint64_t number;
    void *owner;       /* of its block */
    size_t index;      /* in its block */
    const void *steps; /* those not yet handed out, in the first array */
} usp_saver_row;

usp_saver_totals usp_saver_get_totals(usp_saver *saver);

/* False if the row will take a new sequence next. */
bool usp_saver_get_row(const usp_saver *saver, size_t row, usp_saver_row *out);

/* The saved states, [batch_size, ...] each. USP_ESTATE if one is unsaved. */
usp_status usp_saver_get_states(usp_saver *saver, const usp_tensor **states, usp_error *err);

/* For a new saver: first the rows, then the rest. `block` has one span, the steps that are left of
 * the row's sequence, and is released as by usp_saver_insert_block(). */
usp_status usp_saver_set_row(usp_saver *saver, size_t row, const usp_block *block, int32_t done,
                             int64_t insertion_index, usp_error *err);
usp_status usp_saver_set_state(usp_saver *saver, size_t index, const usp_tensor *value,
                               usp_error *err);
void usp_saver_set_totals(usp_saver *saver, const usp_saver_totals *totals);

#endif
