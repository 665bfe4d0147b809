/* The op table, one part per family, and what the families share. */
#ifndef USP_OPS_FAMILY_H
#define USP_OPS_FAMILY_H

#include <unspool/ops.h>

#include "src/core/error.h"
#include "src/core/tensor.h"
#include "src/graph/node.h"

/* Each ends with a row that has no name, and the list of them with NULL. */
extern const usp_op usp_activation_ops[], usp_arithmetic_ops[], usp_arrange_ops[], usp_array_ops[],
    usp_assertion_ops[], usp_basic_ops[], usp_bernoulli_ops[], usp_bytes_ops[], usp_cast_ops[],
    usp_cholesky_ops[], usp_classifier_ops[], usp_compare_ops[], usp_control_ops[],
    usp_cross_entropy_ops[], usp_densify_ops[], usp_density_ops[], usp_divergence_ops[],
    usp_domain_ops[], usp_draw_ops[], usp_dropout_ops[], usp_fold_ops[], usp_function_ops[],
    usp_gradient_ops[], usp_handle_ops[], usp_image_ops[], usp_insert_ops[], usp_logic_ops[],
    usp_math_ops[], usp_matmul_ops[], usp_matrix_ops[], usp_parse_ops[], usp_piecewise_ops[],
    usp_pointwise_ops[], usp_quantized_ops[], usp_queue_ops[], usp_reader_ops[],
    usp_recurrent_ops[], usp_reduce_ops[], usp_segment_ops[], usp_session_tensor_ops[],
    usp_size_list_ops[], usp_size_ops[], usp_softmax_ops[], usp_sparse_ops[], usp_special_ops[],
    usp_stack_ops[], usp_stream_ops[], usp_summary_ops[], usp_tail_ops[], usp_tensor_array_ops[],
    usp_transpose_ops[], usp_triangular_ops[], usp_update_ops[], usp_variable_ops[],
    usp_vectorwise_ops[];
extern const usp_op *const usp_op_families[];

static inline double usp_real_at(const usp_tensor *x, size_t i)
{
    return x->dtype == USP_FLOAT32 ? ((const float *)x->data)[i] : ((const double *)x->data)[i];
}

#define USP_DTYPE_LIMIT (USP_STRING + 1) /* the size of a table by dtype */

/* X(dtype, C type, extra) for each dtype of a kind. */
#define USP_EACH_FLOAT(X, extra) X(USP_FLOAT32, float, extra) X(USP_FLOAT64, double, extra)
#define USP_EACH_INTEGER(X, extra) \
    X(USP_INT8, int8_t, extra)     \
    X(USP_UINT8, uint8_t, extra)   \
    X(USP_INT16, int16_t, extra)   \
    X(USP_INT32, int32_t, extra)   \
    X(USP_INT64, int64_t, extra)
#define USP_EACH_NUMBER(X, extra) USP_EACH_FLOAT(X, extra) USP_EACH_INTEGER(X, extra)

/* An X that makes the table entry for the function name_type. */
#define USP_BY_DTYPE(dtype, type, name) [dtype] = name##_##type,

static inline bool usp_is_float(usp_dtype dtype)
{
    return dtype == USP_FLOAT32 || dtype == USP_FLOAT64;
}

static inline bool usp_is_index(usp_dtype dtype)
{
    return dtype == USP_INT32 || dtype == USP_INT64;
}

/* USP_EINVAL, with "what: A and B" or "takes WANTED, not A". */
static inline usp_status usp_mismatch(const char *what, const usp_tensor *a, const usp_tensor *b,
                                      usp_error *err)
{
    return usp_fail(err, USP_EINVAL, "%s: %s and %s", what, usp_tensor_text(a).text,
                    usp_tensor_text(b).text);
}

static inline usp_status usp_wrong_type(const char *wanted, const usp_tensor *got, usp_error *err)
{
    return usp_fail(err, USP_EINVAL, "takes %s, not %s", wanted, usp_tensor_text(got).text);
}

bool usp_is_utf8(const char *text);

/* Adds a node that has only inputs. */
usp_value *usp_apply(const usp_op *op, usp_list inputs);

/* Adds a node that has only a name and a type from the user. */
usp_value *usp_declare(const usp_op *op, usp_graph *graph, const char *name, usp_dtype dtype,
                       const usp_shape *shape);

/* The `shape` of an op whose output is like its first input. */
usp_status usp_shape_of_input(const usp_call *call, usp_error *err);

/* Kernels that other families use. The tensors have one shape, and dtypes that the op takes. */
void usp_add_tensors(const usp_tensor *a, const usp_tensor *b, const usp_tensor *out);
void usp_cast_tensor(const usp_tensor *x, const usp_tensor *out);

/* Copies the first element to all the others. */
void usp_repeat_first(const usp_tensor *tensor);

/* Adds a row of `width` numbers to another. */
void usp_add_row(const usp_tensor *to, size_t to_row, const usp_tensor *from, size_t from_row,
                 size_t width);

/* Writes the sums of `x` over an axis, which is not negative, to the call's output. */
void usp_sum_axis(const usp_call *call, const usp_tensor *x, int axis);

/* A constant's tensor, or NULL for any other value. */
const usp_tensor *usp_constant_of(const usp_value *value);

/* For usp_after(), which reads a variable again. */
bool usp_is_variable(const usp_value *value);
usp_value *usp_read_after(usp_list dependencies, usp_value *variable);

/* The same for a queue or a reader, whose ops it puts after the dependencies. */
bool usp_is_handle(const usp_value *value);
usp_value *usp_handle_after(usp_list dependencies, usp_value *handle);

/* For an op that changes variables of numbers in place: its `handle_count` first inputs are
 * references to different ones, oldest first. Between lock and unlock it may write to `values`, one
 * per reference, which no run is reading. After a failure nothing is locked. */
usp_value *usp_reference(usp_value *variable);
usp_status usp_variables_lock(const usp_call *call, usp_tensor *values, usp_error *err);
void usp_variables_unlock(const usp_call *call);

#endif
