/* What loops, branches and their gradients share. */
#ifndef USP_OPS_CONTROL_CONTROL_H
#define USP_OPS_CONTROL_CONTROL_H

#include <unspool/control.h>

#include "ops/gradient.h"
#include "src/graph/pool.h"
#include "src/graph/region.h"

enum { USP_ROW_WHILE, USP_ROW_COND, USP_ROW_UNWIND, USP_ROW_WITH_SHAPE };

/* A loop's regions. Its body comes first, so that a tape means the same for a loop and a branch. */
enum { USP_LOOP_BODY, USP_LOOP_CONDITION };

/* What one execution of a region saved. A tape is its last record, and lasts as long as the run. */
typedef struct usp_tape_record {
    const struct usp_tape_record *previous;
    size_t region;
    size_t number; /* from 0 */
    usp_tensor saved[];
} usp_tape_record;

static inline size_t usp_result_count(const usp_region *region)
{
    return usp_list_of(&region->results).count;
}

/* The graph of some tensors; or NULL, with the error in it if there is one. */
usp_graph *usp_graph_of_tensors(const char *what, usp_list values);

/* `x` with the static type of `like`. */
usp_value *usp_as_type_of(usp_value *x, const usp_value *like);

/* Makes each of the call's first `count` outputs a copy of its input. */
usp_status usp_carry_in(usp_call *call, size_t first_input, size_t count, usp_error *err);

/* Replaces those outputs, which the body had as its first arguments, with its first results. */
usp_status usp_carry_on(usp_call *call, usp_frame *body, size_t count, usp_error *err);

/* The op that runs gradients along a tape, from its end. */
usp_status usp_unwind_shape(const usp_call *call, usp_error *err);
usp_status usp_unwind_run(usp_call *call, usp_error *err);

/* Its inputs are the tape, and then the starting value of each output. The outputs are those that
 * go from one iteration to the next, and then for each region those that its results are joined to
 * along the first axis, and those that they are added to. */
typedef struct usp_unwinding {
    size_t carried, joined[USP_MOST_REGIONS];
} usp_unwinding;

void usp_control_grad(const usp_grad_call *call);

#endif
