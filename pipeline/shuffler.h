/* The thread that fills a window with blocks and hands out its records in permuted order. */
#ifndef USP_PIPELINE_SHUFFLER_H
#define USP_PIPELINE_SHUFFLER_H

#include "pipeline/reading.h"

typedef struct usp_shuffler usp_shuffler;

/* The first window is handed out from the parcel that holds its record `first`. */
usp_status usp_shuffler_new(const usp_corpus *corpus, usp_reading *reading, usp_parcel_pool *pool,
                            uint64_t first, usp_shuffler **out, usp_error *err);

/* Free the coordinator first, if the thread was started. */
void usp_shuffler_free(usp_shuffler *shuffler);

usp_status usp_shuffler_start(usp_shuffler *shuffler, usp_coordinator *coordinator, usp_error *err);

/* As usp_reading_next(). Each window gives at least one parcel. */
usp_status usp_shuffler_next(usp_shuffler *shuffler, int64_t timeout_ms, usp_parcel **out,
                             usp_error *err);

#endif
