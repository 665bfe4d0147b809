/* What the command and the Python package need of ingestion beyond the public API. It is not
 * installed or exported. */
#ifndef USP_INGEST_FRONT_END_H
#define USP_INGEST_FRONT_END_H

#include <stdbool.h>

/* Whether a row of the options table applies to ingestion. The others are ignored. */
bool usp_ingest_takes(const char *option);

#endif
