#include "pipeline/parcel.h"

#include <stdlib.h>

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
    pthread_mutex_destroy(&pool->lock);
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
