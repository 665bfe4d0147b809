/* The builders of a graph's nodes. <unspool/graph.h> says how they fail and who owns the result.
 *
 * Dtypes are never converted for you. A shape that cannot be checked while building is checked in
 * the run. A negative axis counts from the last. */
#ifndef UNSPOOL_OPS_H
#define UNSPOOL_OPS_H

#include <unspool/graph.h>
#include <unspool/pipeline.h>
#include <unspool/saver.h>

/* ---- Inputs and order ---- */

/* A tensor that each run which needs it must feed. `name` may be NULL. */
USP_API usp_value *usp_placeholder(usp_graph *graph, const char *name, usp_dtype dtype,
                                   usp_shape shape);

/* A copy of `tensor`, and one number, which an integer or bool dtype must be able to hold. */
USP_API usp_value *usp_constant(usp_graph *graph, const usp_tensor *tensor);
USP_API usp_value *usp_scalar(usp_graph *graph, usp_dtype dtype, double number);

/* `value`, once the dependencies have run. A variable is read again at that point. */
USP_API usp_value *usp_after(usp_list dependencies, usp_value *value);

/* A target that runs all of the dependencies. */
USP_API usp_value *usp_group(usp_graph *graph, usp_list dependencies);

/* ---- Variables ---- */

/* A tensor that lasts across the runs of one session, and has no value until it is assigned. All
 * its users in a run see the value from before that run's assignments. `name` may be NULL. */
USP_API usp_value *usp_variable(usp_graph *graph, const char *name, usp_dtype dtype,
                                usp_shape shape);

/* Set a variable or add to it, atomically, and yield its new value. Neither broadcasts. */
USP_API usp_value *usp_assign(usp_value *variable, usp_value *value);
USP_API usp_value *usp_assign_add(usp_value *variable, usp_value *value);

/* ---- Arithmetic ---- */

/* On numbers, broadcast as in NumPy. Integers wrap; their division rounds toward zero, and a zero
 * divisor fails the run. */
USP_API usp_value *usp_add(usp_value *a, usp_value *b);
USP_API usp_value *usp_sub(usp_value *a, usp_value *b);
USP_API usp_value *usp_mul(usp_value *a, usp_value *b);
USP_API usp_value *usp_div(usp_value *a, usp_value *b);

/* On numbers. The last two broadcast, and yield NaN if either side is NaN. */
USP_API usp_value *usp_neg(usp_value *x);
USP_API usp_value *usp_square(usp_value *x);
USP_API usp_value *usp_maximum(usp_value *a, usp_value *b);
USP_API usp_value *usp_minimum(usp_value *a, usp_value *b);

/* Zeros of the dtype and shape of `x`, which is numbers or bool. */
USP_API usp_value *usp_zeros_like(usp_value *x);

/* The sum of numbers, or the mean of floats, over one axis or all, which the result lacks. Floats
 * are summed in float64, in an order that only the shape decides. The mean of nothing is NaN. */
#define USP_ALL_AXES INT32_MIN
USP_API usp_value *usp_reduce_sum(usp_value *x, int axis);
USP_API usp_value *usp_reduce_mean(usp_value *x, int axis);

/* Zeroes each float of `x` with probability `rate`, a float scalar from 0 to 1, and divides the
 * others by 1 - rate. Which ones is a function of `seed`, `step` (an int32 or int64 scalar) and the
 * element's place. So give each dropout of a model its own seed. */
USP_API usp_value *usp_dropout(usp_value *x, usp_value *rate, uint64_t seed, usp_value *step);

/* On float32 and float64. */
USP_API usp_value *usp_sqrt(usp_value *x);
USP_API usp_value *usp_exp(usp_value *x);
USP_API usp_value *usp_log(usp_value *x);
USP_API usp_value *usp_tanh(usp_value *x);
USP_API usp_value *usp_sigmoid(usp_value *x);
USP_API usp_value *usp_relu(usp_value *x);

/* The product of two float32 or float64 matrices. The first one built sets OpenBLAS to one thread
 * for the whole process, because its results vary with the thread count. */
USP_API usp_value *usp_matmul(usp_value *a, usp_value *b);
USP_API usp_value *usp_matmul_transposed(usp_value *a, bool transpose_a, usp_value *b,
                                         bool transpose_b);

/* Broadcast, and yield bool. The first two take any dtype, and the others numbers. */
USP_API usp_value *usp_equal(usp_value *a, usp_value *b);
USP_API usp_value *usp_not_equal(usp_value *a, usp_value *b);
USP_API usp_value *usp_less(usp_value *a, usp_value *b);
USP_API usp_value *usp_less_equal(usp_value *a, usp_value *b);
USP_API usp_value *usp_greater(usp_value *a, usp_value *b);
USP_API usp_value *usp_greater_equal(usp_value *a, usp_value *b);

/* condition ? a : b for each element. All three broadcast, and both sides are computed. */
USP_API usp_value *usp_select(usp_value *condition, usp_value *a, usp_value *b);

/* Between numbers and bool. Integers wrap. A float becomes an integer by rounding toward zero and
 * saturating, and NaN becomes 0. Whatever is not 0 becomes true. */
USP_API usp_value *usp_cast(usp_value *x, usp_dtype dtype);

/* ---- Arrays, of any dtype ---- */

/* table[id] for each int32 or int64 id: the shape is that of `ids`, then that of one row. An id
 * that is not a row of the table fails the run. */
USP_API usp_value *usp_gather(usp_value *table, usp_value *ids);

/* Along `axis`: `size` entries from `start`, or the rest for USP_ANY; one entry, without the axis;
 * `count` equal parts (at most 65,536), stored in `parts`, which are all NULL after a failure. */
USP_API usp_value *usp_slice(usp_value *x, int axis, int64_t start, int64_t size);
USP_API usp_value *usp_at(usp_value *x, int axis, int64_t index);
USP_API void usp_split(usp_value *x, int axis, size_t count, usp_value **parts);

/* Joins one or more tensors whose other axes agree. */
USP_API usp_value *usp_concat(usp_list parts, int axis);

/* The same elements in another shape, of which one size may be USP_ANY. */
USP_API usp_value *usp_reshape(usp_value *x, usp_shape shape);

/* Axis i of the result is axis axes[i] of `x`. NULL reverses the axes. */
USP_API usp_value *usp_transpose(usp_value *x, const int *axes);

/* ---- Streams ---- */

/* The next batch, the same for all its users in a run. A graph has one such node per source, and
 * runs that need it take turns, even those of different sessions.
 *
 * - After a failed run, the next one gets the same batch.
 * - While a state is unsaved, a run that saves it gets the same batch, and any other USP_ESTATE.
 * - A run that would save the states of a batch which no run has read gets USP_ESTATE. To read a
 *   batch is to fetch or assign something that was computed from it.
 *
 * Ownership: the source must outlive the runs and builders that use it. Declare a pipeline's states
 *            first, and call nothing but usp_pipeline_cancel() on it while they do. */
USP_API usp_value *usp_saver_batch(usp_graph *graph, usp_saver *saver);
USP_API usp_value *usp_pipeline_batch(usp_graph *graph, usp_pipeline *pipeline);

/* The batch's fields, as <unspool/saver.h> describes them. Asking for one that the stream lacks
 * fails while building. */
USP_API usp_value *usp_sequences_of(usp_value *batch, const char *name);
USP_API usp_value *usp_context_of(usp_value *batch, const char *name);
USP_API usp_value *usp_state_of(usp_value *batch, const char *name);
USP_API usp_value *usp_length_of(usp_value *batch);
USP_API usp_value *usp_total_length_of(usp_value *batch);
USP_API usp_value *usp_sequence_of(usp_value *batch);
USP_API usp_value *usp_sequence_count_of(usp_value *batch);
USP_API usp_value *usp_insertion_index_of(usp_value *batch);
USP_API usp_value *usp_epoch_of(usp_value *batch);
USP_API usp_value *usp_position_of(usp_value *batch);
USP_API usp_value *usp_key_of(usp_value *batch);
USP_API usp_value *usp_next_key_of(usp_value *batch);

/* A target that saves the state after this batch, once the rest of the run has succeeded. */
USP_API usp_value *usp_save_state(usp_value *batch, const char *name, usp_value *value);

#endif
