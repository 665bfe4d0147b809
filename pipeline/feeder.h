/* The consumer's end of the threads. It walks each parcel, deals with bad records as their turn
 * comes, and gives out the stretches of good ones between them. */
#ifndef USP_PIPELINE_FEEDER_H
#define USP_PIPELINE_FEEDER_H

#include "pipeline/shuffler.h"

/* Where a job stands: just after the last sequence that was given a row. Zeros are the start. */
typedef struct usp_position {
    usp_place start; /* of that sequence's window */
    usp_order end;
    uint64_t used; /* records of the window up to there */
    uint64_t hash; /* of the sequence, to see that a resume finds the same one */
    /* Its file, and for an unshuffled plain one the offset of the next record; else 0. */
    uint64_t file, offset;
    int64_t skipped, replaced;
} usp_position;

/* `to` starts as zeros. */
void usp_position_copy(usp_position *to, const usp_position *from);

/* Consecutive records of a parcel, all with a sequence. */
typedef struct usp_stretch {
    usp_parcel *parcel; /* holds a reference */
    size_t first, count;
    int64_t skipped, replaced; /* up to and including these records */
} usp_stretch;

void usp_stretch_free(void *item); /* a stretch, or NULL */

/* The position after the first `used` records, 1 or more, of a stretch. `out` starts as zeros. */
void usp_stretch_position(const usp_stretch *stretch, size_t used, const usp_corpus *corpus,
                          usp_position *out);

/* Where a record of a plain file starts. */
uint64_t usp_record_offset(const usp_parcel *parcel, size_t record, const usp_corpus *corpus);

/* A hash of the first few of `count` steps. */
uint64_t usp_steps_hash(const usp_recipe *recipe, const void *steps, size_t count, uint64_t seed);

typedef struct usp_feeder {
    usp_corpus view; /* the shard's */
    const usp_corpus *corpus;
    usp_parcel_pool pool;
    usp_coordinator *coordinator;
    usp_reading *reading; /* NULL until the first stretch is asked for */
    usp_shuffler *shuffler;
    usp_position origin;

    usp_parcel *parcel;
    size_t next, next_fault;
    bool untokenized; /* the parcel awaits the caller's tokenizer */
    bool found_origin, epoch_had_sequence, warned_of_empty;
    int64_t empty_epochs; /* in a row */
    int64_t skipped, replaced, epoch, bytes_read;
    int64_t skips_in_a_row;
    size_t skip_file; /* of one of those, and why it was bad */
    usp_error skip_cause;
    usp_error outcome; /* once the input has ended or failed */
} usp_feeder;

/* Free the feeder only after every stretch. */
usp_status usp_feeder_new(const usp_corpus *corpus, size_t shard, usp_feeder **out, usp_error *err);
void usp_feeder_free(usp_feeder *feeder);

/* Before the first stretch. */
void usp_feeder_set_origin(usp_feeder *feeder, const usp_position *origin);

/* Starts the threads now, unless that is done or the input has ended. A failure waits for the
 * first stretch. */
void usp_feeder_start(usp_feeder *feeder);

/* USP_END after the last stretch. Anything but USP_ETIMEOUT, or an error of the caller's tokenizer,
 * repeats on later calls. */
usp_status usp_feeder_next(usp_feeder *feeder, int64_t timeout_ms, usp_stretch **out,
                           usp_error *err);

/* Any thread may call this. */
void usp_feeder_cancel(usp_feeder *feeder);

#endif
