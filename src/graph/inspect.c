/* What users may see of a node. */
#include <unspool/editor.h>

#include "src/graph/node.h"

const char *usp_op_type(const usp_value *op)
{
    return op ? op->node->op->name : NULL;
}

usp_list usp_op_inputs(const usp_value *op)
{
    return op ? (usp_list){ op->node->inputs, op->node->input_count } : (usp_list){ 0 };
}

usp_list usp_op_control_inputs(const usp_value *op)
{
    if (!op)
        return (usp_list){ 0 };
    return (usp_list){ op->node->inputs + op->node->input_count, op->node->control_count };
}

size_t usp_op_output_count(const usp_value *op)
{
    return op ? op->node->output_count : 0;
}

usp_value *usp_op_output(const usp_value *op, size_t index)
{
    return index < usp_op_output_count(op) ? usp_output(op->node, index) : NULL;
}

usp_value *usp_op_owner(const usp_value *op)
{
    return op && op->node->owner != op->node ? usp_output(op->node->owner, 0) : NULL;
}

size_t usp_value_index(const usp_value *value)
{
    return value ? value->index : 0;
}

usp_graph *usp_value_graph(const usp_value *value)
{
    return value ? value->node->graph : NULL;
}
