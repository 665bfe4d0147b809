/* A session's threads, and the scratch memory of a run. */
#ifndef USP_GRAPH_POOL_H
#define USP_GRAPH_POOL_H

#include "src/graph/op.h"

/* `threads` counts the caller of usp_pool_for(). The others start when there is work for them.
 * 0 means one for each core. */
usp_status usp_pool_new(int threads, usp_pool **out, usp_error *err);
void usp_pool_free(usp_pool *pool);

/* Stops the threads, and allows `threads` from then on. No loop may be in progress. */
void usp_pool_resize(usp_pool *pool, int threads);
int usp_pool_threads(const usp_pool *pool);

/* Calls `work` once for each tile below `count`, in any order and on any thread, and returns when
 * all are done. What a tile computes must not depend on the thread count. Any number of threads may
 * call this at once; each works on its own loop, so none waits for another's. */
typedef void usp_tile_work(void *context, size_t tile);
void usp_pool_for(usp_pool *pool, size_t count, usp_tile_work *work, void *context);

static inline void usp_call_parallel(const usp_call *call, size_t count, usp_tile_work *work,
                                     void *context)
{
    usp_pool_for(call->run->pool, count, work, context);
}

/* Memory aligned like a tensor's, with any content, that lasts until the op's `run` returns or asks
 * again. It is kept for later ops and runs, so only growth allocates. */
usp_status usp_call_scratch(const usp_call *call, size_t bytes, void **out, usp_error *err);

/* The same kind of memory, which lasts until it is freed or the run ends. An op in a loop runs many
 * times, so it frees in `release` what its outputs point at. The room is at least what was asked.
 */
usp_status usp_call_alloc(const usp_call *call, size_t bytes, void **out, usp_error *err);
void usp_call_free(const usp_call *call, void *memory); /* may be NULL */
size_t usp_call_room(const void *memory);

/* A deep copy, whose `data` is from usp_call_alloc(). */
usp_status usp_call_copy(const usp_call *call, const usp_tensor *from, usp_tensor *to,
                         usp_error *err);

#endif
