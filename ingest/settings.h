/* What decides an ingestion job's records, checked; and what of it a resume must repeat. */
#ifndef USP_INGEST_SETTINGS_H
#define USP_INGEST_SETTINGS_H

#include <unspool/ingest.h>

#include "ingest/ledger.h"
#include "pipeline/recipe.h"
#include "readers/record_file.h"

typedef struct usp_settings {
    usp_recipe recipe;       /* for lines */
    usp_record_rules reader; /* its `holds_back` and `cancel` serve every kind */
} usp_settings;

/* Starts from zeros. Clear the recipe whether this succeeds or not. */
usp_status usp_settings_make(usp_settings *settings, const usp_options *text,
                             const usp_ingest_options *options, usp_error *err);

/* Lists them in a new ledger, or gives USP_EMISMATCH for the first that differs in a saved one. */
usp_status usp_settings_apply(const usp_settings *settings, const usp_ingest_options *options,
                              usp_ledger *ledger, const char *name, usp_error *err);

#endif
