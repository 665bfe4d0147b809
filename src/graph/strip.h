/* The inner loop of an element-wise op. An element's result depends on its own operands alone: not
 * on the strip's length, the steps, or its place, even if it is a NaN. */
#ifndef USP_GRAPH_STRIP_H
#define USP_GRAPH_STRIP_H

#include <stddef.h>

#define USP_MAX_OPERANDS 3

typedef struct usp_strip {
    size_t count;
    void *out;
    const void *in[USP_MAX_OPERANDS];
    size_t step[USP_MAX_OPERANDS]; /* in elements: 1, or 0 to repeat one, but never all 0 */
    const struct usp_node *node;   /* set for a row's `loop` in a chain */
} usp_strip;

typedef void usp_loop(const usp_strip *strip);

#endif
