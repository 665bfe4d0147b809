/* The reader threads, and the queue that puts their blocks back in order. */
#ifndef USP_PIPELINE_READING_H
#define USP_PIPELINE_READING_H

#include <unspool/coordinator.h>

#include "pipeline/parcel.h"

typedef struct usp_reading usp_reading;

/* How many readers each shard gets. */
size_t usp_reading_threads(const usp_options *options);

usp_status usp_reading_new(const usp_corpus *corpus, const usp_place *start, usp_parcel_pool *pool,
                           usp_reading **out, usp_error *err);

/* First free the coordinator, if the threads were started, and release the parcels. */
void usp_reading_free(usp_reading *reading);

usp_status usp_reading_start(usp_reading *reading, usp_coordinator *coordinator, usp_error *err);

/* The next block or end of an epoch, as its own window; USP_END after the last. One caller only. */
usp_status usp_reading_next(usp_reading *reading, int64_t timeout_ms, usp_parcel **out,
                            usp_error *err);

/* Adds up the threads' token counts, once they have ended. False when out of memory. */
bool usp_reading_counts(usp_reading *reading, const usp_word_table **counts);

#endif
