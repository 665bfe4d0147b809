#include "pipeline/parcel.h"

#include <stdlib.h>
#include <sys/mman.h>

#define HUGE_PAGE ((size_t)2 << 20)

void usp_place_copy(usp_place *to, const usp_place *from)
{
    usp_place_clear(to);
    *to = *from;
    for (int i = 0; i < USP_LANES; i++)
        usp_point_ref(to->lanes[i].point);
}

void usp_place_clear(usp_place *place)
{
    for (int i = 0; i < USP_LANES; i++)
        usp_point_unref(place->lanes[i].point);
    *place = (usp_place){ 0 };
}

void usp_parcel_pool_init(usp_parcel_pool *pool)
{
    pthread_mutex_init(&pool->lock, NULL);
    pool->spare = NULL;
    pool->slab = NULL;
}

void usp_parcel_pool_clear(usp_parcel_pool *pool)
{
    while (pool->spare) {
        usp_parcel *parcel = pool->spare;
        pool->spare = parcel->next_spare;
        usp_records_clear(&parcel->records);
        usp_buffer_clear(&parcel->notes);
        usp_buffer_clear(&parcel->files);
        free(parcel);
    }
    free(pool->slab);
    pthread_mutex_destroy(&pool->lock);
}

static size_t share_size(size_t capacity)
{
    return capacity ? (capacity + USP_BUFFER_SLACK + 63) / 64 * 64 : 0;
}

static usp_buffer lend(uint8_t **at, size_t capacity)
{
    usp_buffer buffer = { .data = capacity ? *at : NULL,
                          .capacity = capacity,
                          .lent = capacity > 0 };
    *at += share_size(capacity);
    return buffer;
}

void usp_parcel_pool_stock(usp_parcel_pool *pool, size_t count, size_t steps, size_t records,
                           bool files)
{
    size_t spans = records * sizeof(usp_span), numbers = files ? records * sizeof(uint32_t) : 0;
    size_t size = count * (share_size(steps) + share_size(spans) + share_size(numbers));
    if (pool->slab || size < 2 * HUGE_PAGE || posix_memalign(&pool->slab, HUGE_PAGE, size) != 0)
        return;
    madvise(pool->slab, size, MADV_HUGEPAGE);
    uint8_t *at = pool->slab;
    for (usp_parcel *parcel; count-- && (parcel = calloc(1, sizeof *parcel));) {
        parcel->pool = pool;
        parcel->references = 1;
        parcel->records.steps = lend(&at, steps);
        parcel->records.records = lend(&at, spans);
        parcel->files = lend(&at, numbers);
        usp_parcel_release(parcel);
    }
}

usp_parcel *usp_parcel_get(usp_parcel_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    usp_parcel *parcel = pool->spare;
    if (parcel)
        pool->spare = parcel->next_spare;
    pthread_mutex_unlock(&pool->lock);
    if (!parcel)
        parcel = calloc(1, sizeof *parcel);
    if (parcel) {
        parcel->pool = pool;
        parcel->references = 1;
    }
    return parcel;
}

void usp_parcel_release(void *item)
{
    usp_parcel *parcel = item;
    if (!parcel || --parcel->references)
        return;
    usp_records_reset(&parcel->records);
    usp_point_unref(parcel->after.point);
    usp_place_clear(&parcel->start);
    parcel->task = (usp_task){ 0 };
    parcel->after = (usp_lane_place){ 0 };
    parcel->ends_file = false;
    parcel->error.status = USP_OK;
    parcel->number_base = parcel->first = parcel->notes.size = parcel->files.size = 0;

    usp_parcel_pool *pool = parcel->pool;
    pthread_mutex_lock(&pool->lock);
    parcel->next_spare = pool->spare;
    pool->spare = parcel;
    pthread_mutex_unlock(&pool->lock);
}
