/* For ops whose output's shape depends on the integers in an input. While building, those of a
 * constant are known, and so the shape may be. But a run may feed even a constant. */
#ifndef USP_OPS_SIZES_H
#define USP_OPS_SIZES_H

#include "ops/family.h"

/* Checks that an input is an int32 or int64 scalar of at least 0, and gives it: while building,
 * USP_ANY if it is not known. */
usp_status usp_size_input(const usp_call *call, size_t input, const char *what, int64_t *size,
                          usp_error *err);

/* Input 0's dtype with the sizes in another input, none of which may be below `least`. */
usp_status usp_sizes_input(const usp_call *call, size_t input, int64_t least, usp_tensor *type,
                           usp_error *err);

/* Such a `shape` ends with this. In a run, the type must fit the one that was built. */
usp_status usp_settle(const usp_call *call, const usp_tensor *type, usp_error *err);

/* Such a `run` starts with this, since the executor skips `shape` where every size is known. */
usp_status usp_recheck(usp_call *call, usp_error *err);

/* Element `i` of int32 or int64, if building can tell. The second is for the ops below. */
bool usp_known_integer(const usp_value *value, size_t i, int64_t *number);
bool usp_listed_size(const usp_value *value, size_t i, int64_t *size);

/* What building knows of the result of one of those. */
usp_shape usp_known_sizes(const usp_value *sizes);

/* As int64 vectors: the sizes of `count` axes of `x`, and of all but its last `drop`. */
usp_value *usp_sizes_of(usp_value *x, int first, int count);
usp_value *usp_leading_sizes(usp_value *x, int drop);

/* Likewise, from two int32 or int64 vectors, or scalars that stand for vectors of one: the first
 * and then the second; what they broadcast to; and either, after a check that they are equal. */
usp_value *usp_join_sizes(usp_value *a, usp_value *b);
usp_value *usp_broadcast_sizes(usp_value *a, usp_value *b);
usp_value *usp_equal_sizes(usp_value *a, usp_value *b);

#endif
