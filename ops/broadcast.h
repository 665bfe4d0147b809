/* Broadcasting: turns an element-wise op into calls of a loop over one run of elements. */
#ifndef USP_OPS_BROADCAST_H
#define USP_OPS_BROADCAST_H

#include "ops/family.h"

/* A table of loops by dtype may have, at this index, an AVX2 twin of the one for float32. */
#define USP_WIDE_LOOP 0

usp_loop *usp_loop_for(usp_loop *const *loops, usp_dtype dtype);

/* The `loop` of a row whose `detail` is such a table, by the dtype of its first input. */
usp_loop *usp_loop_of_input(const usp_node *node);
usp_loop *usp_loop_of_floats(const usp_node *node); /* for a row that can fail on integers */

/* Sets the rank and shape that the inputs broadcast to. */
usp_status usp_broadcast_shape(const usp_call *call, usp_error *err);
void usp_broadcast(const usp_call *call, usp_loop *loop);

/* For a row with two inputs whose `detail` is a table of loops by dtype. The output gets the
 * inputs' dtype. */
usp_status usp_binary_shape(const usp_call *call, usp_error *err);
usp_status usp_binary_run(usp_call *call, usp_error *err);
usp_status usp_divide_run(usp_call *call, usp_error *err); /* fails on an integer divisor of 0 */

/* Defines the loop `name`, where `formula` makes a result from `a` and `b`. The steps are spelled
 * out so that each case vectorises. */
#define USP_BINARY_CASE(type, result, formula, left, right) \
    for (size_t i = 0; i < count; i++) {                    \
        const type a = x[left], b = y[right];               \
        out[i] = (result)(formula);                         \
    }
#define USP_BINARY_LOOP(name, type, result, formula)      \
    static void name(const usp_strip *strip)              \
    {                                                     \
        typedef result element;                           \
        const size_t count = strip->count;                \
        const type *x = strip->in[0], *y = strip->in[1];  \
        element *out = strip->out;                        \
        if (strip->step[0] && strip->step[1]) {           \
            USP_BINARY_CASE(type, element, formula, i, i) \
        } else if (strip->step[0]) {                      \
            USP_BINARY_CASE(type, element, formula, i, 0) \
        } else {                                          \
            USP_BINARY_CASE(type, element, formula, 0, i) \
        }                                                 \
    }

#endif
