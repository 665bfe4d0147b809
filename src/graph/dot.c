/* Writes a graph in Graphviz's DOT language. Nodes go by id, so names appear only in labels. */
#include <stdarg.h>
#include <stdio.h>

#include "src/core/buffer.h"
#include "src/core/error.h"
#include "src/core/tensor.h"
#include "src/graph/region.h"

#define LONGEST_NAME 256 /* shown; Graphviz refuses very long strings and very wide nodes */

typedef struct writer {
    usp_buffer text;
    bool failed;
} writer;

__attribute__((format(printf, 2, 3))) static void put(writer *w, const char *format, ...)
{
    char piece[sizeof(usp_shape_name) + 128];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(piece, sizeof piece, format, args);
    va_end(args);
    w->failed |= !usp_buffer_append(&w->text, piece, strlen(piece));
}

/* In a label, a backslash starts an escape and an ampersand an entity. */
static void put_name(writer *w, const char *name)
{
    char shown[LONGEST_NAME + 1];
    size_t size = usp_escape(name, strlen(name), shown, sizeof shown);
    for (const char *c = shown; *c; c++) {
        if (*c == '&')
            put(w, "&amp;");
        else
            put(w, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    }
    if (size >= sizeof shown)
        put(w, "...");
}

static void put_border(writer *w, const usp_node *node, const usp_region *region)
{
    usp_list results = usp_list_of(&region->results);
    for (size_t i = 0; i < usp_argument_count(region); i++) {
        const usp_argument *argument = usp_argument_at(region, i);
        put(w, "  n%zu -> n%zu [color=blue];\n",
            (argument->source ? argument->source->node : node)->id, argument->value->node->id);
    }
    for (size_t i = 0; i < results.count; i++)
        put(w, "  n%zu -> n%zu [color=blue];\n", results.items[i]->node->id, node->id);
}

static void put_node(writer *w, const usp_node *node)
{
    put(w, "  n%zu [label=\"", node->id);
    put_name(w, node->name);
    put(w, "\\n%s", node->op->name);
    if (node->output_count == 1 && usp_is_tensor(node->outputs))
        put(w, " %s", usp_tensor_text(&node->outputs[0].type).text);
    put(w, "\"];\n");

    for (size_t i = 0; i < node->input_count + node->control_count; i++) {
        const usp_value *from = node->inputs[i];
        put(w, "  n%zu -> n%zu", from->node->id, node->id);
        if (i >= node->input_count)
            put(w, " [style=dashed]");
        else if (from->node->output_count > 1)
            put(w, " [label=\":%zu %s\"]", from->index,
                usp_is_tensor(from) ? usp_tensor_text(&from->type).text : "");
        put(w, ";\n");
    }
    for (size_t r = 0; r < USP_MOST_REGIONS && node->regions[r]; r++)
        put_border(w, node, node->regions[r]);
    if (node->owner != node && node->op != &usp_argument_op)
        put(w, "  n%zu -> n%zu [style=dotted];\n", node->owner->id, node->id);
}

usp_status usp_graph_to_dot(usp_graph *graph, usp_bytes *out, usp_error *err)
{
    *out = (usp_bytes){ 0 };
    if (!graph)
        return usp_fail(err, USP_EINVAL, "no graph given");
    writer w = { 0 };
    put(&w, "digraph unspool {\n  node [shape=box];\n");
    pthread_mutex_lock(&graph->lock);
    for (size_t id = 0; id < graph->node_count && !w.failed; id++)
        put_node(&w, graph->nodes[id]);
    pthread_mutex_unlock(&graph->lock);
    put(&w, "}\n");
    if (w.failed || !usp_buffer_append(&w.text, "", 1)) {
        usp_buffer_clear(&w.text);
        return usp_no_memory(err);
    }
    *out = (usp_bytes){ .data = w.text.data, .size = w.text.size - 1 };
    return USP_OK;
}
