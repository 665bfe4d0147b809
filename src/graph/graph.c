/* The graph itself: its lifetime, its first error and its names. */
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "src/core/error.h"
#include "src/graph/attrs.h"
#include "src/graph/region.h"

typedef struct name_entry {
    const char *text;
    size_t size;
    usp_node *node;
} name_entry;

usp_status usp_graph_new(usp_graph **out, usp_error *err)
{
    usp_graph *graph = calloc(1, sizeof *graph);
    *out = graph;
    if (!graph)
        return usp_no_memory(err);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&graph->lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
    return USP_OK;
}

void usp_graph_free(usp_graph *graph)
{
    if (!graph)
        return;
    for (size_t i = 0; i < graph->node_count; i++) {
        usp_node *node = graph->nodes[i];
        usp_attrs_drop(node->attrs, node->op->free_attrs);
        free(node->inputs);
        free(node);
    }
    usp_regions_free(graph);
    usp_graph_free_kept(graph);
    free(graph->nodes);
    tdestroy(graph->names, free);
    pthread_mutex_destroy(&graph->lock);
    free(graph);
}

usp_status usp_graph_check(usp_graph *graph, usp_error *err)
{
    if (!graph)
        return usp_fail(err, USP_EINVAL, "no graph given");
    pthread_mutex_lock(&graph->lock);
    usp_status st = graph->error.status == USP_OK ? USP_OK : usp_repeat(err, &graph->error);
    graph->error.status = USP_OK;
    pthread_mutex_unlock(&graph->lock);
    return st;
}

usp_value *usp_graph_fail(usp_graph *graph, const char *what, const usp_error *cause)
{
    if (!graph)
        return NULL;
    pthread_mutex_lock(&graph->lock);
    if (graph->error.status == USP_OK)
        usp_error_set(&graph->error, cause->status, "%s: %s", what, cause->message);
    pthread_mutex_unlock(&graph->lock);
    return NULL;
}

usp_value *usp_graph_no_memory(usp_graph *graph, const char *what)
{
    usp_error err;
    usp_no_memory(&err);
    return usp_graph_fail(graph, what, &err);
}

usp_value *usp_graph_refuse(usp_graph *graph, const char *what, const char *format, ...)
{
    usp_error cause = { .status = USP_EINVAL };
    va_list args;
    va_start(args, format);
    (void)vsnprintf(cause.message, sizeof cause.message, format, args);
    va_end(args);
    return usp_graph_fail(graph, what, &cause);
}

usp_status usp_node_blame(const usp_node *node, usp_status status, usp_error *err)
{
    if (err && !(node->op->flags & USP_OP_ANONYMOUS))
        usp_error_set(err, status, "%s '%s': %s", node->op->name, node->name, err->message);
    return status;
}

static int compare_names(const void *left, const void *right)
{
    const name_entry *a = left, *b = right;
    if (a->size != b->size)
        return a->size < b->size ? -1 : 1;
    return memcmp(a->text, b->text, a->size);
}

static const name_entry *find_name(const usp_graph *graph, const char *text, size_t size)
{
    name_entry key = { .text = text, .size = size };
    name_entry *const *found = tfind(&key, &graph->names, compare_names);
    return found ? *found : NULL;
}

bool usp_graph_has_name(const usp_graph *graph, const char *name)
{
    return find_name(graph, name, strlen(name)) != NULL;
}

usp_status usp_node_name(usp_node *node, const char *name, usp_error *err)
{
    usp_graph *graph = node->graph;
    char fresh[96];
    if (!name) {
        size_t number = node->id;
        do
            (void)snprintf(fresh, sizeof fresh, "%s_%zu", node->op->name, number++);
        while (find_name(graph, fresh, strlen(fresh)));
        name = fresh;
    }
    size_t size = strlen(name);
    if (!size || strchr(name, ':'))
        return usp_fail(err, USP_EINVAL, "the name '%s' is empty or has a ':'", name);

    const name_entry *taken = find_name(graph, name, size);
    if (taken && taken->node != node)
        return usp_fail(err, USP_EINVAL, "the name '%s' is taken", name);
    if (taken) {
        node->name = taken->text;
        return USP_OK;
    }

    name_entry *entry = malloc(sizeof *entry + size + 1);
    if (!entry)
        return usp_no_memory(err);
    *entry = (name_entry){ memcpy(entry + 1, name, size + 1), size, node };
    if (!tsearch(entry, &graph->names, compare_names)) {
        free(entry);
        return usp_no_memory(err);
    }
    node->name = entry->text;
    return USP_OK;
}

usp_value *usp_named(const char *name, usp_value *value)
{
    if (!value)
        return NULL;
    usp_node *node = value->node;
    usp_error err;
    pthread_mutex_lock(&node->graph->lock);
    usp_status st = usp_node_name(node, name ? name : "", &err);
    pthread_mutex_unlock(&node->graph->lock);
    return st == USP_OK ? value : usp_graph_fail(node->graph, node->op->name, &err);
}

usp_value *usp_graph_find(usp_graph *graph, const char *name)
{
    if (!graph || !name)
        return usp_graph_refuse(graph, "find", "no name given");
    size_t size = strcspn(name, ":");
    pthread_mutex_lock(&graph->lock);
    const name_entry *entry = find_name(graph, name, size);
    pthread_mutex_unlock(&graph->lock);
    if (!entry)
        return usp_graph_refuse(graph, "find", "no node is named '%s'", name);
    if (!name[size])
        return entry->node->outputs;

    const char *digits = name + size + 1;
    unsigned long long index = strtoull(digits, NULL, 10);
    if (!*digits || digits[strspn(digits, "0123456789")] || index >= entry->node->output_count)
        return usp_graph_refuse(graph, "find", "there is no output '%s': the node has %zu", name,
                                entry->node->output_count);
    return &entry->node->outputs[index];
}

const char *usp_value_name(const usp_value *value)
{
    return value ? value->node->name : NULL;
}

const usp_tensor *usp_value_type(const usp_value *value)
{
    return value ? &value->type : NULL;
}
