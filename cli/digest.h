/* One XXH3-128 over the lengths and matrices of many batches. */
#ifndef CLI_DIGEST_H
#define CLI_DIGEST_H

#include <unspool/saver.h>
#include <xxhash.h>

/* Free it with XXH3_freeState(). */
usp_status digest_new(XXH3_state_t **out, usp_error *err);
void digest_add(XXH3_state_t *digest, const usp_batch *batch);

/* Adds 32 hex digits and a newline to standard output. */
void digest_print(const XXH3_state_t *digest);

#endif
