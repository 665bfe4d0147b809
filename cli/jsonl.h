/* A batch as one line of JSON. */
#ifndef CLI_JSONL_H
#define CLI_JSONL_H

#include <unspool/saver.h>

/* Adds a whole line to the output or, on failure, nothing that could be written. */
usp_status jsonl_gather(usp_batch *batch, usp_error *err);

#endif
