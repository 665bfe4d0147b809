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

/* `value`, once the dependencies have run. A variable is read again at that point. The second
 * name is TensorFlow's for the same. */
USP_API usp_value *usp_after(usp_list dependencies, usp_value *value);
USP_API usp_value *usp_with_dependencies(usp_list dependencies, usp_value *value);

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

/* The same, but the quotient is rounded down, and the remainder has the sign of `b`. */
USP_API usp_value *usp_floor_div(usp_value *a, usp_value *b);
USP_API usp_value *usp_mod(usp_value *a, usp_value *b);

/* The sum, in order, of one or more tensors of numbers with one shape. */
USP_API usp_value *usp_add_n(usp_list terms);

/* On numbers. The last two broadcast, and yield NaN if either side is NaN. */
USP_API usp_value *usp_neg(usp_value *x);
USP_API usp_value *usp_square(usp_value *x);
USP_API usp_value *usp_maximum(usp_value *a, usp_value *b);
USP_API usp_value *usp_minimum(usp_value *a, usp_value *b);

/* On numbers. The sign is -1, 0, 1 or NaN. The bounds broadcast, and `low` wins if they cross. */
USP_API usp_value *usp_abs(usp_value *x);
USP_API usp_value *usp_sign(usp_value *x);
USP_API usp_value *usp_clip_by_value(usp_value *x, usp_value *low, usp_value *high);

/* Zeros or ones of the dtype and shape of `x`, which is numbers or bool. */
USP_API usp_value *usp_zeros_like(usp_value *x);
USP_API usp_value *usp_ones_like(usp_value *x);

/* The sum of numbers, or the mean of floats, over one axis or all, which the result lacks. Floats
 * are summed in float64, in an order that only the shape decides. The mean of nothing is NaN. */
#define USP_ALL_AXES INT32_MIN
USP_API usp_value *usp_reduce_sum(usp_value *x, int axis);
USP_API usp_value *usp_reduce_mean(usp_value *x, int axis);

/* Likewise, on numbers and then on bool. A NaN is both the greatest and the least, and elements
 * that tie share the gradient. Over nothing, the greatest is the dtype's least value. */
USP_API usp_value *usp_reduce_max(usp_value *x, int axis);
USP_API usp_value *usp_reduce_min(usp_value *x, int axis);
USP_API usp_value *usp_reduce_prod(usp_value *x, int axis);
USP_API usp_value *usp_reduce_all(usp_value *x, int axis);
USP_API usp_value *usp_reduce_any(usp_value *x, int axis);

/* The int64 index of the first greatest or least number. An empty axis is an error. */
USP_API usp_value *usp_argmax(usp_value *x, int axis);
USP_API usp_value *usp_argmin(usp_value *x, int axis);

/* The sum of each number and those before it along one axis. */
USP_API usp_value *usp_cumsum(usp_value *x, int axis);

/* On floats, over one axis or all. They are computed in float64, and do not overflow. */
USP_API usp_value *usp_reduce_logsumexp(usp_value *x, int axis);
USP_API usp_value *usp_softmax(usp_value *x, int axis);
USP_API usp_value *usp_log_softmax(usp_value *x, int axis);

/* Row i of the result is the sum of the parts of `x` whose int32 or int64 id is i, and the shape of
 * `x` starts with that of `ids`. `count`, an integer scalar, is the number of rows. A part with a
 * negative id is dropped, and an id of `count` or more fails the run. */
USP_API usp_value *usp_unsorted_segment_sum(usp_value *x, usp_value *ids, usp_value *count);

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
USP_API usp_value *usp_reciprocal(usp_value *x);
USP_API usp_value *usp_rsqrt(usp_value *x);
USP_API usp_value *usp_sin(usp_value *x);
USP_API usp_value *usp_cos(usp_value *x);
USP_API usp_value *usp_pow(usp_value *a, usp_value *b);

/* log(1 + x), exp(x) - 1 and log(1 + exp(x)), on floats, to full precision in the tails. */
USP_API usp_value *usp_log1p(usp_value *x);
USP_API usp_value *usp_expm1(usp_value *x);
USP_API usp_value *usp_softplus(usp_value *x);

/* On floats, computed in float64. lgamma is log |Gamma(x)|, and digamma its slope. lbeta is
 * lgamma(a) + lgamma(b) - lgamma(a + b) for positive numbers, precise also where one is large.
 * xlogy is x log y, but 0 where x is 0. */
USP_API usp_value *usp_lgamma(usp_value *x);
USP_API usp_value *usp_digamma(usp_value *x);
USP_API usp_value *usp_lbeta(usp_value *a, usp_value *b);
USP_API usp_value *usp_erf(usp_value *x);
USP_API usp_value *usp_erfc(usp_value *x);
USP_API usp_value *usp_xlogy(usp_value *x, usp_value *y);

/* On floats. A half rounds to the even side. The gradient is 0. */
USP_API usp_value *usp_floor(usp_value *x);
USP_API usp_value *usp_ceil(usp_value *x);
USP_API usp_value *usp_round(usp_value *x);

/* The product of two float32 or float64 matrices. The first one built sets OpenBLAS to one thread
 * for the whole process, because its results vary with the thread count. */
USP_API usp_value *usp_matmul(usp_value *a, usp_value *b);
USP_API usp_value *usp_matmul_transposed(usp_value *a, bool transpose_a, usp_value *b,
                                         bool transpose_b);

/* The same for each pair of matrices in the last two axes. The other axes must agree. */
USP_API usp_value *usp_batch_matmul(usp_value *a, bool transpose_a, usp_value *b, bool transpose_b);

/* For each symmetric matrix [..., k, k], the lower triangular L for which it is L L'. Elements
 * above the diagonal are not read, and their gradient is 0. A matrix that is not positive definite,
 * or not finite, fails the run. */
USP_API usp_value *usp_cholesky(usp_value *a);

/* The x for which L x, or L' x, is `b` [..., k, m]. L is the lower triangle of `lower` [..., k, k],
 * and a 0 on its diagonal fails the run. The other axes broadcast. */
USP_API usp_value *usp_triangular_solve(usp_value *lower, bool transpose, usp_value *b);

/* Broadcast, and yield bool. The first two take any dtype, and the others numbers. */
USP_API usp_value *usp_equal(usp_value *a, usp_value *b);
USP_API usp_value *usp_not_equal(usp_value *a, usp_value *b);
USP_API usp_value *usp_less(usp_value *a, usp_value *b);
USP_API usp_value *usp_less_equal(usp_value *a, usp_value *b);
USP_API usp_value *usp_greater(usp_value *a, usp_value *b);
USP_API usp_value *usp_greater_equal(usp_value *a, usp_value *b);

/* On bool. They broadcast, and both sides are computed. */
USP_API usp_value *usp_logical_not(usp_value *x);
USP_API usp_value *usp_logical_and(usp_value *a, usp_value *b);
USP_API usp_value *usp_logical_or(usp_value *a, usp_value *b);
USP_API usp_value *usp_logical_xor(usp_value *a, usp_value *b);

/* From floats to bool. */
USP_API usp_value *usp_is_nan(usp_value *x);
USP_API usp_value *usp_is_inf(usp_value *x);
USP_API usp_value *usp_is_finite(usp_value *x);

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

/* Add an axis of size 1, which is `axis` of the result, or remove one. Where every size is known,
 * USP_ALL_AXES removes them all. */
USP_API usp_value *usp_expand_dims(usp_value *x, int axis);
USP_API usp_value *usp_squeeze(usp_value *x, int axis);

/* Joins one or more tensors of one shape along a new axis. The reverse takes an axis of size
 * `count`, and stores the parts as usp_split() does. */
USP_API usp_value *usp_stack(usp_list parts, int axis);
USP_API void usp_unstack(usp_value *x, int axis, size_t count, usp_value **parts);

/* Adds entries of zeros, false or empty strings to both ends of an axis. */
USP_API usp_value *usp_pad(usp_value *x, int axis, int64_t before, int64_t after);

/* Reverse a whole axis, or the first lengths[row] steps of each row: int32 or int64, from 0 to the
 * number of steps. */
USP_API usp_value *usp_reverse(usp_value *x, int axis);
USP_API usp_value *usp_reverse_sequence(usp_value *x, usp_value *lengths, int time_axis,
                                        int batch_axis);

/* From [..., n] to [..., n, n], with zeros off the diagonals, and back. */
USP_API usp_value *usp_matrix_diag(usp_value *x);
USP_API usp_value *usp_matrix_diag_part(usp_value *x);

/* The middle of [height, width, depth] or of a batch of those, for a fraction above 0 and at
 * most 1. A height or width n loses trunc((n - n * fraction) / 2) at each end. */
USP_API usp_value *usp_central_crop(usp_value *image, double fraction);

/* Adds a last axis of `depth` numbers or bools, with a 1 at each int32 or int64 id. An id that is
 * not below `depth`, or is negative, gets only zeros. */
USP_API usp_value *usp_one_hot(usp_value *ids, int64_t depth, usp_dtype dtype);

/* ---- Sizes as values ----
 *
 * A size is an int32 or int64 scalar, and `sizes` a vector of them whose length is known while
 * building. The result's static shape has those that come from a constant or usp_shape_of(), or
 * from a usp_stack() of constants and other scalars. */

/* All the sizes of `x`, and the size of one axis or, for USP_ALL_AXES, the count of elements. They
 * are int32, and a larger size fails the run. What building knows is a constant. */
USP_API usp_value *usp_shape_of(usp_value *x);
USP_API usp_value *usp_size_of(usp_value *x, int axis);

/* A constant for `sizes`. */
USP_API usp_value *usp_sizes(usp_graph *graph, usp_shape shape);

/* A tensor of that shape. */
USP_API usp_value *usp_fill(usp_value *sizes, usp_value *scalar);
USP_API usp_value *usp_zeros(usp_value *sizes, usp_dtype dtype);
USP_API usp_value *usp_ones(usp_value *sizes, usp_dtype dtype);
USP_API usp_value *usp_broadcast_to(usp_value *x, usp_value *sizes);

/* As usp_reshape() and usp_slice(), but a slice's size is never USP_ANY. */
USP_API usp_value *usp_reshape_to(usp_value *x, usp_value *sizes);
USP_API usp_value *usp_slice_from(usp_value *x, int axis, usp_value *start, usp_value *size);

/* `count` copies of `x`, joined along `axis`. */
USP_API usp_value *usp_tile(usp_value *x, int axis, usp_value *count);

/* start, start + delta... up to but without `limit`: scalars of one dtype, int32, int64, float32 or
 * float64. A delta of 0, or one that leads away from the limit, is an error. It has no gradient. */
USP_API usp_value *usp_range(usp_value *start, usp_value *limit, usp_value *delta);

/* Adds to `lengths` a last axis of `width` bools, of which the first `length` are true. */
USP_API usp_value *usp_sequence_mask(usp_value *lengths, usp_value *width);

/* ---- Bytes ---- */

/* For each string, web-safe base64: the last two digits are '-' and '_'. Decoding takes complete
 * padding or none, ignores spare bits, and fails the run on any other byte, white space too. */
USP_API usp_value *usp_encode_base64(usp_value *bytes, bool pad);
USP_API usp_value *usp_decode_base64(usp_value *text);

/* Each string as numbers, in a new last axis. They must have one length, of whole numbers. */
USP_API usp_value *usp_decode_raw(usp_value *bytes, usp_dtype dtype, bool little_endian);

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
