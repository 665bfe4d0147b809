/* For ops whose output's shape depends on the integers in an input. While building, those of a
 * constant are known, and so the shape may be. But a run may feed even a constant. */
#ifndef USP_OPS_SIZES_H
#define USP_OPS_SIZES_H

#include "ops/family.h"

/* Checks that an input is an int32 or int64 scalar of at least 0, and gives it: while building,
 * USP_ANY if it is not known. */
usp_status usp_size_input(const usp_call *call, size_t input, const char *what, int64_t *size,
                          usp_error *err);

/* Such a `shape` ends with this. In a run, the type must fit the one that was built. */
usp_status usp_settle(const usp_call *call, const usp_tensor *type, usp_error *err);

/* Such a `run` starts with this, since the executor skips `shape` where every size is known. */
usp_status usp_recheck(usp_call *call, usp_error *err);

#endif
