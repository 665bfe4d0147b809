/* For a row with one input whose `detail` is a table of element-wise loops by dtype. */
#ifndef USP_OPS_UNARY_H
#define USP_OPS_UNARY_H

#include "ops/broadcast.h"

usp_status usp_unary_shape(const usp_call *call, usp_error *err);
usp_status usp_unary_run(usp_call *call, usp_error *err);

/* Defines the loop name_type, where `formula` makes a result from `x`. */
#define USP_UNARY_LOOP(name, type, formula)            \
    static void name##_##type(const usp_strip *strip)  \
    {                                                  \
        const usp_strip s = *strip;                    \
        for (size_t i = 0; i < s.count; i++) {         \
            const type x = ((const type *)s.in[0])[i]; \
            ((type *)s.out)[i] = (type)(formula);      \
        }                                              \
    }

#endif
