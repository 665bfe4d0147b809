/* Seeded random graphs, in the fixture's graph, with work for every optimisation: constants,
 * repeats, chains, loops and gradients, and ops that fail on some feeds. */
#ifndef USP_TESTS_GRAPH_RANDOM_GRAPH_H
#define USP_TESTS_GRAPH_RANDOM_GRAPH_H

#include "tests/graph/fixture.h"

enum { MOST_VALUES = 256, MOST_FEEDS = 16, MOST_FETCHES = 6 };

typedef struct random_graph {
    uint64_t key, draws;
    int64_t rows, columns;
    usp_dtype dtype;
    int depth;
    usp_value *values[MOST_VALUES];
    size_t value_count;

    usp_value *variable, *start; /* `start` assigns it */
    usp_feed feeds[MOST_FEEDS];
    usp_tensor tensors[MOST_FEEDS];
    usp_value *fetches[MOST_FETCHES], *target;
    usp_run run;
} random_graph;

void random_graph_build(random_graph *g, uint64_t seed);

/* Draws new tensors for the feeds. Now and then their sizes do not agree. */
void random_graph_feed(random_graph *g);
void random_graph_clear(random_graph *g);

#endif
