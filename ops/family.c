#include "ops/family.h"

#include <utf8proc.h>

const usp_op *const usp_op_families[] = {
    usp_activation_ops,    usp_arithmetic_ops,   usp_array_ops,    usp_basic_ops,
    usp_cast_ops,          usp_compare_ops,      usp_matmul_ops,   usp_stream_ops,
    usp_variable_ops,      usp_bernoulli_ops,    usp_domain_ops,   usp_pointwise_ops,
    usp_quantized_ops,     usp_size_list_ops,    usp_dropout_ops,  usp_draw_ops,
    usp_gradient_ops,      usp_math_ops,         usp_reduce_ops,   usp_sparse_ops,
    usp_transpose_ops,     usp_update_ops,       usp_handle_ops,   usp_queue_ops,
    usp_reader_ops,        usp_summary_ops,      usp_densify_ops,  usp_divergence_ops,
    usp_density_ops,       usp_insert_ops,       usp_parse_ops,    usp_recurrent_ops,
    usp_cross_entropy_ops, usp_classifier_ops,   usp_special_ops,  usp_tail_ops,
    usp_control_ops,       usp_tensor_array_ops, usp_arrange_ops,  usp_assertion_ops,
    usp_bytes_ops,         usp_fold_ops,         usp_function_ops, usp_image_ops,
    usp_logic_ops,         usp_matrix_ops,       usp_cholesky_ops, usp_triangular_ops,
    usp_vectorwise_ops,    usp_piecewise_ops,    usp_segment_ops,  usp_session_tensor_ops,
    usp_size_ops,          usp_softmax_ops,      usp_stack_ops,    NULL,
};

usp_value *usp_apply(const usp_op *op, usp_list inputs)
{
    return usp_node_add(&(usp_node_spec){ .op = op, .inputs = inputs });
}

usp_value *usp_declare(const usp_op *op, usp_graph *graph, const char *name, usp_dtype dtype,
                       const usp_shape *shape)
{
    if (!usp_dtype_size(dtype))
        return usp_graph_refuse(graph, op->name, "%d is not a dtype", (int)dtype);
    usp_node_spec spec = {
        .op = op, .graph = graph, .name = name, .type = { .dtype = dtype, .rank = shape->rank }
    };
    memcpy(spec.type.shape, shape->sizes, sizeof shape->sizes);
    return usp_node_add(&spec);
}

usp_status usp_shape_of_input(const usp_call *call, usp_error *err)
{
    (void)err;
    *call->out = *call->in[0];
    return USP_OK;
}

bool usp_is_utf8(const char *text)
{
    utf8proc_int32_t code = 0;
    for (utf8proc_ssize_t size = 0; *text; text += size) {
        size = utf8proc_iterate((const uint8_t *)text, (utf8proc_ssize_t)strnlen(text, 4), &code);
        if (size < 0)
            return false;
    }
    return true;
}

void usp_repeat_first(const usp_tensor *tensor)
{
    char *data = tensor->data;
    size_t bytes = usp_tensor_bytes(tensor);
    for (size_t done = usp_dtype_size(tensor->dtype); done < bytes; done *= 2)
        memcpy(data + done, data, done < bytes - done ? done : bytes - done);
}
