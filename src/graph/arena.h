/* Memory whose size only a run can tell. Blocks are kept by size, so a run that repeats an earlier
 * one allocates nothing. */
#ifndef USP_GRAPH_ARENA_H
#define USP_GRAPH_ARENA_H

#include "src/graph/op.h"

#define USP_ARENA_CLASSES 256

/* Starts as zeros. */
struct usp_arena {
    struct usp_arena_block *used, *spare[USP_ARENA_CLASSES];
};

void usp_arena_reclaim(usp_arena *arena); /* frees every block, for the next run */
void usp_arena_clear(usp_arena *arena);

#endif
