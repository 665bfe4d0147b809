/* The state file and the output, which move together. */
#ifndef USP_INGEST_STORAGE_H
#define USP_INGEST_STORAGE_H

#include <unspool/ingest.h>

#include "ingest/ledger.h"

typedef struct usp_storage {
    char *state; /* NULL for none */
    char *lock_name;
    int lock;       /* only with `lock_name` */
    usp_sink *sink; /* NULL for no output */
    bool finished;
} usp_storage;

/* Takes the locks and fills the empty ledger from the state, if there is one. It starts from zeros;
 * clear it whether this succeeds or not. */
usp_status usp_storage_open(usp_storage *store, const char *const *paths, size_t path_count,
                            const usp_ingest_options *options, usp_ledger *ledger, usp_error *err);
void usp_storage_clear(usp_storage *store);

/* Cuts the output back and saves, so a path that cannot be written fails before any work. */
usp_status usp_storage_start(usp_storage *store, usp_ledger *ledger, usp_error *err);

usp_status usp_storage_save(usp_storage *store, usp_ledger *ledger, usp_error *err);

#endif
