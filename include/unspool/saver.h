/* The sequence-queueing state saver: whole sequences go in, and batches of `batch_size` rows by
 * `num_unroll` steps come out, each row with the state saved for it after the batch before.
 *
 * A sequence keeps its row until it ends. Before each batch, each row whose sequence has ended
 * takes the next one, lowest row first. After the close, rows go idle as the input runs out.
 *
 * Threads: every usp_saver call but usp_saver_free() may be made from any thread at any time. */
#ifndef UNSPOOL_SAVER_H
#define UNSPOOL_SAVER_H

#include <unspool/base.h>

typedef struct usp_saver usp_saver;
typedef struct usp_batch usp_batch;

/* A named sequence, context or state. */
typedef struct usp_field {
    const char *name;
    usp_dtype dtype;
    int rank; /* rank and shape of one step of a sequence, or of one row's context or state */
    int64_t shape[USP_MAX_RANK];
    /* Sequence: the one element to pad with. State: the whole initial value. NULL means zeros. */
    const void *fill;
    /* For an int32 sequence of rank 0: it is inserted as uint8 and widened in the batch. */
    bool from_bytes;
} usp_field;

typedef struct usp_saver_options {
    size_t size;
    int64_t batch_size;
    int64_t num_unroll;
    int64_t capacity; /* inserts wait while so many sequences wait for a row; 0 is no limit */
    bool pack;        /* start each sequence on the step after the last one; allows no context */
    const usp_field *sequences; /* at least one */
    size_t sequence_count;
    const usp_field *context;
    size_t context_count;
    const usp_field *states;
    size_t state_count;
    const char *const *key_prefixes; /* blocks need at least one; see usp_block */
    size_t key_prefix_count;
} usp_saver_options;

/* Ownership: yours until usp_saver_free(). Everything in `options` is copied.
 * Errors:    USP_EINVAL names the option or field; USP_ENOMEM. */
USP_API usp_status usp_saver_new(const usp_saver_options *options, usp_saver **out, usp_error *err);
USP_API void usp_saver_free(usp_saver *saver);

typedef struct usp_sequence {
    const char *key;             /* need not be unique */
    const usp_tensor *sequences; /* one per declared sequence, in order: [steps, ...] */
    const usp_tensor *context;   /* one per declared context, in order */
    /* How many of the last steps are your own padding. They are delivered as they are, but count
     * in neither `length` nor `total_length`. Packing leaves them out. */
    int64_t padding;
    int32_t epoch; /* passed through to the batch */
} usp_sequence;

/* Copies in one sequence, of any length. One with no steps is accepted and takes no row.
 * Errors: USP_EINVAL names the field and both shapes; USP_ETIMEOUT; USP_ECANCELLED after a close;
 *         USP_ENOMEM. A failed insert changes nothing. */
USP_API usp_status usp_saver_insert(usp_saver *saver, const usp_sequence *sequence,
                                    int64_t timeout_ms, usp_error *err);

/* The arrays of a block must be readable for this many bytes past each sequence. */
#define USP_BLOCK_SLACK 256

/* A span has 1 to INT32_MAX steps. Its key is its prefix, then `number_base + number`. */
typedef struct usp_block {
    const void *const *steps; /* one array per declared sequence, in order; they may overlap */
    const usp_span *spans;
    size_t count;
    const uint32_t *prefixes; /* for each span an index into `key_prefixes`, or NULL */
    uint32_t prefix;          /* the index for all spans, if `prefixes` is NULL */
    uint64_t number_base;
    int32_t epoch;
    void (*release)(void *owner); /* may be NULL; must not call this saver */
    void *owner;
} usp_block;

/* Inserts many sequences without copying or checking them, for a saver with no context. A block
 * goes in whole once there is room for one sequence.
 * Ownership: on success the arrays, `spans` and `prefixes` must last until `release` is called.
 * Errors:    as for usp_saver_insert(). `release` is not called after a failure. */
USP_API usp_status usp_saver_insert_block(usp_saver *saver, const usp_block *block,
                                          int64_t timeout_ms, usp_error *err);

/* Waits until every row can be filled or the saver is closed, then assembles the next batch.
 * Ownership: yours until usp_batch_release(), even after the saver is freed.
 * Errors:    USP_ESTATE names a state that was not saved for the batch before; USP_ETIMEOUT;
 *            USP_END once all rows are idle; the cause of a cancel; USP_ENOMEM. */
USP_API usp_status usp_saver_next(usp_saver *saver, int64_t timeout_ms, usp_batch **out,
                                  usp_error *err);

/* Ends the input. Everything inserted, or waiting to be, is delivered in full. Never waits. */
USP_API void usp_saver_close(usp_saver *saver);

/* Ends every wait, even after a close. Inserts and saves then get USP_ECANCELLED. The consumer
 * gets `cause`, or USP_ECANCELLED if that is NULL, so this never looks like the end of input. */
USP_API void usp_saver_cancel(usp_saver *saver, const usp_error *cause);

/* The options that the saver was made with. They last as long as it does. */
USP_API const usp_saver_options *usp_saver_get_options(const usp_saver *saver);

/* A batch owns its memory. What the calls below return lasts until the batch is released, and
 * releasing NULL does nothing.
 * Threads: any thread may read, save to or release a batch. Keeping one never blocks the stream. */
USP_API void usp_batch_release(usp_batch *batch);

USP_API int64_t usp_batch_step(const usp_batch *batch); /* batches made before this one */
USP_API int64_t usp_batch_size(const usp_batch *batch);
USP_API int64_t usp_batch_num_unroll(const usp_batch *batch);

/* One value per row. An idle row has -1 for insertion_index and epoch, and 0 for the rest. In a
 * packed batch, insertion_index and epoch describe the row's first step, and the last three are
 * NULL. */
USP_API const int32_t *usp_batch_length(const usp_batch *batch);
USP_API const int64_t *usp_batch_insertion_index(const usp_batch *batch);
USP_API const int32_t *usp_batch_epoch(const usp_batch *batch);
USP_API const int32_t *usp_batch_total_length(const usp_batch *batch);
USP_API const int32_t *usp_batch_sequence(const usp_batch *batch); /* segment number, from 0 */
USP_API const int32_t *usp_batch_sequence_count(const usp_batch *batch);

/* [batch_size][num_unroll]: a step's index in its sequence, -1 on padding. NULL unless packed. */
USP_API const int32_t *usp_batch_position(const usp_batch *batch);

/* One string per row, formatted on first request: "00001_of_00003:KEY", and for next_key the key
 * of the following segment or "STOP:KEY". An idle row has "". A packed batch has the plain KEY.
 * Errors: USP_EINVAL for next_key of a packed batch; USP_ENOMEM. */
USP_API usp_status usp_batch_key(usp_batch *batch, const usp_string **keys, usp_error *err);
USP_API usp_status usp_batch_next_key(usp_batch *batch, const usp_string **keys, usp_error *err);

/* By name, or NULL if there is no such field. Sequences are [batch_size, num_unroll, ...], the
 * others [batch_size, ...]. A row's state is the initial value if its first step starts a sequence
 * or it is idle, and otherwise what was saved for the batch before. */
USP_API const usp_tensor *usp_batch_sequences(const usp_batch *batch, const char *name);
USP_API const usp_tensor *usp_batch_context(const usp_batch *batch, const char *name);
USP_API const usp_tensor *usp_batch_state(const usp_batch *batch, const char *name);

/* Copies in the state after this batch, [batch_size, ...]. Saving again replaces it.
 * Errors: USP_EINVAL for an unknown name or a wrong dtype or shape; USP_ESTATE if a later batch
 *         was taken; USP_ECANCELLED if the saver was cancelled or freed; USP_ENOMEM. */
USP_API usp_status usp_batch_save_state(usp_batch *batch, const char *name, const usp_tensor *value,
                                        usp_error *err);

#endif
