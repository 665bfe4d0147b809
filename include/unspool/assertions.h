/* Checks that are part of a graph. Each is a target, so only a run that needs it makes it:
 *
 *     x = usp_with_dependencies(USP_LIST(usp_assert_positive(x, NULL)), x);
 *
 * A check that does not hold fails the run with USP_EINVAL. <unspool/graph.h> says how builders
 * fail and who owns the result. */
#ifndef UNSPOOL_ASSERTIONS_H
#define UNSPOOL_ASSERTIONS_H

#include <unspool/ops.h>

/* What the error shows. NULL, like all zeros, gives the first pair of elements that fails, and each
 * operand's name and first three elements. */
typedef struct usp_assert_options {
    size_t size;
    const char *message; /* goes first */
    usp_list data;       /* tensors to show in place of the message and the operands */
    int64_t summarize;   /* elements to show of each: 0 is three, and less than 0 all that fit */
} usp_assert_options;

/* Every element of a bool tensor is true. */
USP_API usp_value *usp_assert(usp_value *condition, const usp_assert_options *options);

/* The comparison holds for every element, as it does if there is none. NaN fails all but
 * none_equal. The operands are those of usp_equal(), usp_less() and so on. */
USP_API usp_value *usp_assert_equal(usp_value *x, usp_value *y, const usp_assert_options *options);
USP_API usp_value *usp_assert_none_equal(usp_value *x, usp_value *y,
                                         const usp_assert_options *options);
USP_API usp_value *usp_assert_less(usp_value *x, usp_value *y, const usp_assert_options *options);
USP_API usp_value *usp_assert_less_equal(usp_value *x, usp_value *y,
                                         const usp_assert_options *options);
USP_API usp_value *usp_assert_greater(usp_value *x, usp_value *y,
                                      const usp_assert_options *options);
USP_API usp_value *usp_assert_greater_equal(usp_value *x, usp_value *y,
                                            const usp_assert_options *options);

/* The same, with 0 for y. */
USP_API usp_value *usp_assert_negative(usp_value *x, const usp_assert_options *options);
USP_API usp_value *usp_assert_non_positive(usp_value *x, const usp_assert_options *options);
USP_API usp_value *usp_assert_positive(usp_value *x, const usp_assert_options *options);
USP_API usp_value *usp_assert_non_negative(usp_value *x, const usp_assert_options *options);

/* These fail while building, or else yield a target that does nothing. `message` may be NULL. */
USP_API usp_value *usp_assert_type(usp_value *x, usp_dtype dtype, const char *message);
USP_API usp_value *usp_assert_rank(usp_value *x, int rank, const char *message);

#endif
