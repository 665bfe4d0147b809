/* Memory for handles that belong to a graph. */
#include <stdlib.h>

#include "src/graph/node.h"

struct usp_kept {
    struct usp_kept *older;
    const void *kind;
    max_align_t memory[];
};

void *usp_graph_keep(usp_graph *graph, const void *kind, size_t size)
{
    struct usp_kept *kept = calloc(1, sizeof *kept + size);
    if (!kept)
        return usp_graph_no_memory(graph, "graph");
    kept->kind = kind;
    pthread_mutex_lock(&graph->lock);
    kept->older = graph->kept;
    graph->kept = kept;
    pthread_mutex_unlock(&graph->lock);
    return kept->memory;
}

void *usp_graph_kept(usp_graph *graph, const void *kind, void *previous)
{
    struct usp_kept *kept = graph->kept;
    if (previous)
        kept = ((struct usp_kept *)((char *)previous - offsetof(struct usp_kept, memory)))->older;
    while (kept && kept->kind != kind)
        kept = kept->older;
    return kept ? kept->memory : NULL;
}

void usp_graph_free_kept(usp_graph *graph)
{
    while (graph->kept) {
        struct usp_kept *kept = graph->kept;
        graph->kept = kept->older;
        free(kept);
    }
}
