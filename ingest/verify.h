/* Holds an entry against its file as it is now: at `path`, and open as `fd` unless that is
 * negative. */
#ifndef USP_INGEST_VERIFY_H
#define USP_INGEST_VERIFY_H

#include "ingest/survey.h"

/* Whether the file still starts with the bytes that were read. */
usp_status usp_entry_holds(const usp_survey *survey, const usp_entry *entry, const char *path,
                           int fd, const usp_stamp *now, bool *holds, usp_error *err);

/* For one that does not: USP_EMISMATCH, or a warning if it may be read again. */
usp_status usp_entry_object(const usp_survey *survey, const usp_entry *entry, const char *path,
                            const usp_stamp *now, usp_error *err);

void usp_entry_start_over(usp_survey *survey, usp_entry *entry);

/* Accepts the file, which also claims the entry for this round of the survey. */
void usp_entry_restamp(usp_survey *survey, usp_entry *entry, const usp_stamp *now);

/* All of the above, as far as each applies. */
usp_status usp_entry_refresh(usp_survey *survey, usp_entry *entry, const char *path, int fd,
                             const usp_stamp *now, usp_error *err);

#endif
