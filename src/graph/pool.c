/* Tiles are claimed one at a time, and a caller waits only for those that another thread has begun.
 * So a thread that is asleep, has no core or could not be started holds nobody up. */
#include "src/graph/pool.h"

#include <stdlib.h>

#include "src/core/cpu.h"
#include "src/core/error.h"
#include "src/core/size.h"

/* Enough to last through the small ops between two products of a cell, so that the helpers do not
 * sleep and wake at each of its steps. */
#define SPIN_NS 100000

/* A spin is in vain when the thread that it waits for has no core, and worse when that thread needs
 * this very one. So after a few such in a row, ever more waits sleep at once. */
enum { FREE_MISSES = 2, MOST_SKIPS_LOG2 = 6 };

typedef struct backoff {
    int misses, skips;
} backoff;

typedef struct loop {
    struct loop *next;
    usp_tile_work *work;
    void *context;
    size_t count, claimed;
    atomic_size_t done;
} loop;

struct usp_pool {
    int threads;          /* the shares into which work is cut */
    int most_running;     /* the threads that take them, a caller included */
    pthread_mutex_t lock; /* guards the rest, and the loops; atomics may be read without it */
    pthread_cond_t posted, finished;
    loop *open; /* those with unclaimed tiles, oldest first */
    atomic_size_t posts;
    backoff callers;
    bool stopping;
    int started;
    pthread_t helpers[USP_MAX_THREADS - 1];
};

/* Gives up the lock while it spins. */
static void spin_until(usp_pool *pool, backoff *b, const atomic_size_t *counter, size_t value)
{
    if (b->skips) {
        b->skips--;
        return;
    }
    pthread_mutex_unlock(&pool->lock);
    int64_t end = usp_now_ns() + SPIN_NS;
    bool in_time = true;
    while (in_time && atomic_load_explicit(counter, memory_order_relaxed) < value) {
        usp_cpu_relax();
        in_time = usp_now_ns() < end;
    }
    pthread_mutex_lock(&pool->lock);
    b->misses = in_time ? 0 : b->misses + (b->misses < FREE_MISSES + MOST_SKIPS_LOG2);
    b->skips = b->misses > FREE_MISSES ? 1 << (b->misses - FREE_MISSES) : 0;
}

static loop **link_to(usp_pool *pool, const loop *target)
{
    loop **link = &pool->open;
    while (*link != target)
        link = &(*link)->next;
    return link;
}

/* Gives up the lock while it works. */
static void run_tile(usp_pool *pool, loop *l)
{
    size_t tile = l->claimed++;
    if (l->claimed == l->count)
        *link_to(pool, l) = l->next;
    pthread_mutex_unlock(&pool->lock);
    l->work(l->context, tile);
    pthread_mutex_lock(&pool->lock);
    if (++l->done == l->count)
        pthread_cond_broadcast(&pool->finished);
}

static void *help(void *argument)
{
    usp_pool *pool = argument;
    backoff own = { 0 };
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        while (pool->open)
            run_tile(pool, pool->open);
        size_t seen = pool->posts;
        spin_until(pool, &own, &pool->posts, seen + 1);
        if (pool->posts == seen && !pool->stopping)
            pthread_cond_wait(&pool->posted, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void post(usp_pool *pool, loop *l)
{
    int wanted = (int)usp_least(l->count, (size_t)pool->most_running) - 1;
    *link_to(pool, NULL) = l;
    pool->posts++;
    for (int i = 0; i < wanted && i < pool->started; i++)
        pthread_cond_signal(&pool->posted);
    while (pool->started < wanted &&
           usp_thread_start(&pool->helpers[pool->started], help, pool, NULL) == USP_OK)
        pool->started++;
}

void usp_pool_for(usp_pool *pool, size_t count, usp_tile_work *work, void *context)
{
    if (count < 2 || pool->most_running < 2) {
        for (size_t tile = 0; tile < count; tile++)
            work(context, tile);
        return;
    }
    loop l = { .work = work, .context = context, .count = count };
    pthread_mutex_lock(&pool->lock);
    post(pool, &l);
    while (l.claimed < count)
        run_tile(pool, &l);
    if (l.done < count)
        spin_until(pool, &pool->callers, &l.done, count);
    while (l.done < count)
        pthread_cond_wait(&pool->finished, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

void usp_pool_resize(usp_pool *pool, int threads)
{
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->posted);
    pthread_mutex_unlock(&pool->lock);
    while (pool->started)
        pthread_join(pool->helpers[--pool->started], NULL);
    pool->stopping = false;

    /* A thread with no core only has to be woken, and small shares are slow. */
    uint64_t cores = usp_least((uint64_t)usp_cpu_count(), USP_MAX_THREADS);
    pool->threads = (int)usp_least(threads ? (uint64_t)threads : cores, 2 * cores);
    pool->most_running = (int)usp_least((uint64_t)pool->threads, cores);
}

int usp_pool_threads(const usp_pool *pool)
{
    return pool->threads;
}

usp_status usp_pool_new(int threads, usp_pool **out, usp_error *err)
{
    usp_pool *pool = calloc(1, sizeof *pool);
    *out = pool;
    if (!pool)
        return usp_no_memory(err);
    pthread_mutex_init(&pool->lock, NULL);
    usp_cond_init(&pool->posted);
    usp_cond_init(&pool->finished);
    usp_pool_resize(pool, threads);
    return USP_OK;
}

void usp_pool_free(usp_pool *pool)
{
    if (!pool)
        return;
    usp_pool_resize(pool, 1);
    pthread_cond_destroy(&pool->posted);
    pthread_cond_destroy(&pool->finished);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}
