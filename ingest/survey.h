/* Lists the files again, and finds each one's entry in the ledger or makes one. */
#ifndef USP_INGEST_SURVEY_H
#define USP_INGEST_SURVEY_H

#include "ingest/ledger.h"
#include "pipeline/recipe.h"

typedef struct usp_survey {
    usp_ledger *ledger;
    const usp_recipe *recipe;
    const usp_cancel *cancel;
    usp_buffer paths; /* char *, as the caller gave them */
    bool follow, reread;

    uint64_t round, last_whole; /* counting from 1; the last that did not fail */
    usp_buffer listed;          /* size_t: the entry of each file, in reading order */
    size_t pipes;               /* among them */
} usp_survey;

/* USP_EMISMATCH names a file that was truncated or replaced. After any failure the ledger is still
 * true, but `listed` is not to be used. */
usp_status usp_survey_run(usp_survey *survey, usp_error *err);

#endif
