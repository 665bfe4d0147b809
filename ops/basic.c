/* Placeholders, constants, and ops that only order others. */
#include "ops/gradient.h"

enum { PLACEHOLDER, CONSTANT, AFTER, GROUP };

static usp_status constant_run(usp_call *call, usp_error *err)
{
    (void)err;
    call->out->data = ((const usp_tensor *)call->attrs)->data;
    return USP_OK;
}

static void constant_free(void *attrs)
{
    usp_tensor_free(attrs);
}

const usp_op usp_basic_ops[] = {
    [PLACEHOLDER] = { .name = "placeholder", .flags = USP_OP_FED | USP_OP_NO_GRAD },
    [CONSTANT] = { .name = "constant",
                   .flags = USP_OP_CONSTANT | USP_OP_BORROWS | USP_OP_NO_GRAD,
                   .run = constant_run,
                   .free_attrs = constant_free },
    [AFTER] = { .name = "after",
                .flags = USP_OP_PURE | USP_OP_VIEW,
                .shape = usp_shape_of_input,
                .grad = usp_grad_unchanged },
    [GROUP] = { .name = "group", .flags = USP_OP_NO_GRAD },
    { 0 },
};

usp_value *usp_placeholder(usp_graph *graph, const char *name, usp_dtype dtype, usp_shape shape)
{
    return usp_declare(&usp_basic_ops[PLACEHOLDER], graph, name, dtype, &shape);
}

usp_value *usp_constant(usp_graph *graph, const usp_tensor *tensor)
{
    usp_tensor copy;
    usp_error err;
    if (usp_tensor_copy(tensor, &copy, &err) != USP_OK)
        return usp_graph_fail(graph, "constant", &err);
    return usp_node_add(&(usp_node_spec){ .op = &usp_basic_ops[CONSTANT],
                                          .graph = graph,
                                          .type = copy,
                                          .attrs = &copy,
                                          .attrs_size = sizeof copy });
}

const usp_tensor *usp_constant_of(const usp_value *value)
{
    return value->node->op == &usp_basic_ops[CONSTANT] ? value->node->attrs : NULL;
}

usp_value *usp_scalar(usp_graph *graph, usp_dtype dtype, double number)
{
    if (!usp_dtype_size(dtype) || dtype == USP_STRING)
        return usp_graph_refuse(graph, "scalar", "takes a number or bool, not %s",
                                usp_dtype_name(dtype));
    union {
        double real;
        float single;
        int64_t whole;
    } element = { 0 };
    double back = 0;
    usp_tensor scalar = { .dtype = dtype, .data = &element };
    usp_cast_tensor(&(usp_tensor){ .dtype = USP_FLOAT64, .data = &number }, &scalar);
    usp_cast_tensor(&scalar, &(usp_tensor){ .dtype = USP_FLOAT64, .data = &back });
    /* 2^63 saturates to INT64_MAX, which rounds back to it. */
    if (!usp_is_float(dtype) && (back != number || number >= 0x1p63))
        return usp_graph_refuse(graph, "scalar", "%s cannot hold %g", usp_dtype_name(dtype),
                                number);
    return usp_constant(graph, &scalar);
}

usp_value *usp_after(usp_list dependencies, usp_value *value)
{
    if (usp_is_variable(value))
        return usp_read_after(dependencies, value);
    if (usp_is_handle(value))
        return usp_handle_after(dependencies, value);
    return usp_node_add(&(usp_node_spec){
        .op = &usp_basic_ops[AFTER], .inputs = USP_LIST(value), .controls = dependencies });
}

usp_value *usp_with_dependencies(usp_list dependencies, usp_value *value)
{
    return usp_after(dependencies, value);
}

usp_value *usp_group(usp_graph *graph, usp_list dependencies)
{
    return usp_node_add(
        &(usp_node_spec){ .op = &usp_basic_ops[GROUP], .graph = graph, .controls = dependencies });
}
