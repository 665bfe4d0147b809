/* What the saver's files share. One lock guards a saver and its spare batches. */
#ifndef USP_QUEUES_SAVER_PRIVATE_H
#define USP_QUEUES_SAVER_PRIVATE_H

#include <string.h>
#include <unspool/saver.h>

#include "queues/segments.h"
#include "src/core/buffer.h"
#include "src/core/sync.h"
#include "src/core/tensor.h"

/* In place of a prefix: the key is a string of its own. */
#define USP_OWN_KEY UINT32_MAX

/* The sequences of one insert. */
typedef struct usp_run {
    struct usp_run *next;
    usp_block block;
    int64_t first_index; /* the insertion index of block.spans[0] */
    bool in_use;         /* scratch for the sweep */

    /* For a single sequence, which the run owns. */
    char *key;
    usp_tensor *tensors; /* the sequences, then the context */
    int32_t padding;
    usp_span span;

    const uint8_t *arrays[];
} usp_run;

static inline usp_run *usp_run_of(const uint8_t *const *arrays)
{
    return (usp_run *)((const char *)arrays - offsetof(usp_run, arrays));
}

/* The next sequence is spans[index] of `run`, or the first of the following run. */
typedef struct usp_run_cursor {
    usp_run *run;
    size_t index;
} usp_run_cursor;

bool usp_row_facts_new(usp_row_facts *facts, size_t rows);

/* The next packed batch, as far as the input has allowed. It changes no row until it is whole, so
 * a wait can be given up at any point. */
typedef struct usp_plan {
    usp_buffer pieces;
    size_t row;
    uint32_t filled;
    usp_run_cursor cursor;
    struct usp_planned_row {
        /* The sequences that begin in the row at its first step, and last; else `run` is NULL. */
        usp_run_cursor first, last;
        int32_t length;
        int32_t last_steps; /* how much of the sequence at the row's end is handed out */
    } * rows;
} usp_plan;

struct usp_saver {
    /* Fixed at creation. */
    usp_saver_options options;
    usp_field *fields; /* sequences, context, states */
    usp_tensor *fills; /* one per field */
    usp_tensor prefixes;
    usp_step_column *columns;
    const usp_segment_kernels *kernels;
    size_t rows, unroll;
    usp_unroll divisor;
    usp_run *idle; /* what an idle row points at */

    pthread_mutex_t lock;
    pthread_cond_t room, ready;
    size_t references; /* the owner and each batch that is out */
    bool closed, cancelled;
    usp_error cause;
    size_t blocked_inserts;

    usp_run *passed; /* runs before the cursor that rows may still point into */
    usp_run_cursor cursor;
    usp_run *newest;
    int64_t inserted, taken;
    int64_t claimed; /* `taken`, plus those that the next batch already has a place for */
    bool has_singles;

    usp_rest *rest;
    usp_row_facts facts;
    uint64_t *vacant; /* padded: a bit for each row whose sequence has ended */
    size_t vacant_count;
    bool alike; /* padded: all rows have the same prefix and epoch */
    usp_plan plan;
    int64_t steps, tokens;
    bool drained; /* a batch went out with room for more input */

    usp_tensor *saved; /* per state, [rows, ...] */
    bool *unsaved;
    usp_batch *spare;
    size_t spare_count;
};

struct usp_batch {
    usp_saver *saver;
    usp_batch *next_spare;
    int64_t step;
    usp_segment_facts segments; /* one allocation; a packed batch uses only the lengths */
    usp_row_facts facts;
    usp_tensor position;
    usp_tensor own_keys;
    struct usp_key_list {
        bool ready;
        usp_buffer strings; /* a usp_string per row, then their bytes */
    } keys, next_keys;
    usp_tensor tensors[]; /* one per field */
};

static inline size_t usp_field_count(const usp_saver *saver)
{
    const usp_saver_options *options = &saver->options;
    return options->sequence_count + options->context_count + options->state_count;
}

/* The field's shape after `lead` more axes, with no data. */
usp_tensor usp_field_shape(const usp_field *field, int lead, int64_t first, int64_t second);

/* Copies and checks the options; usp_saver_drop_options() accepts a half-done copy. */
usp_status usp_saver_copy_options(usp_saver *saver, const usp_saver_options *options,
                                  usp_error *err);
void usp_saver_drop_options(usp_saver *saver);

/* A run for the block, which may be NULL for an empty one. */
usp_run *usp_run_new(const usp_saver *saver, const usp_block *block);
void usp_run_free(const usp_saver *saver, usp_run *run);

/* The lock is held for all of these. */
usp_status usp_saver_check_saved(const usp_saver *saver, usp_error *err);
void usp_saver_unlock_and_unref(usp_saver *saver);
usp_status usp_saver_wait_for_input(usp_saver *saver, int64_t timeout_ms, usp_error *err);
/* After that has succeeded; or has returned USP_END, for a batch of idle rows. */
usp_status usp_saver_make_batch(usp_saver *saver, usp_batch **out, usp_error *err);
void usp_saver_hand_out(usp_saver *saver, usp_batch *batch);
usp_status usp_batch_get(usp_saver *saver, usp_batch **out, usp_error *err);
void usp_batch_free(usp_batch *batch);

/* Notes which rows have nothing left. */
void usp_saver_find_vacant(usp_saver *saver);

static inline usp_run_view usp_view_of(const usp_run *run)
{
    const usp_block *block = &run->block;
    return (usp_run_view){ run->arrays,        block->spans,  block->prefixes, run->first_index,
                           block->number_base, block->prefix, block->epoch };
}

/* Puts a sequence at the start of any row. */
static inline void usp_row_load(usp_rest *rest, const usp_row_facts *facts, size_t row,
                                usp_run_view run, size_t index)
{
    usp_row_reload(rest, facts, row, run, index);
    facts->prefix[row] = run.prefixes ? run.prefixes[index] : run.prefix;
    facts->epoch[row] = run.epoch;
}

#endif
