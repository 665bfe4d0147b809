/* What test_gradients.c checks against finite differences. Each row of the op table with a `grad`
 * needs a case; each backward row must be made by some case, or have an exemption. */
#ifndef USP_TESTS_GRAPH_GRADIENT_CASES_H
#define USP_TESTS_GRAPH_GRADIENT_CASES_H

#include "tests/graph/fixture.h"

#define MOST_CASE_INPUTS 9

/* `build` gets one float64 input per shape, of numbers from -1 to 1, and yields one float64 tensor.
 * It is called twice: with the sizes known while building, and with none known. */
typedef struct gradient_case {
    const char *row;
    usp_value *(*build)(usp_value **x);
    size_t input_count;
    usp_shape shapes[MOST_CASE_INPUTS];
} gradient_case;

typedef struct gradient_exemption {
    const char *row, *reason;
} gradient_exemption;

/* Each ends with an entry that has no row. */
extern const gradient_case control_gradient_cases[], discrete_gradient_cases[],
    draw_gradient_cases[], gradient_cases[], kl_gradient_cases[], scalar_gradient_cases[],
    special_gradient_cases[], vector_gradient_cases[];
extern const gradient_exemption gradient_exemptions[];

#endif
