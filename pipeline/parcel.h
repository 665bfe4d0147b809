/* What the threads pass along: a block's records, and the place in the input that they came from.
 */
#ifndef USP_PIPELINE_PARCEL_H
#define USP_PIPELINE_PARCEL_H

#include <pthread.h>

#include "pipeline/order.h"

/* How far a lane's file has been read. */
typedef struct usp_lane_place {
    usp_cursor cursor;
    usp_point *point;  /* holds a reference */
    uint64_t consumed; /* stored bytes */
    uint64_t lines;
} usp_lane_place;

/* A place between two blocks, where reading can start. All zeros is the start of a job. */
typedef struct usp_place {
    usp_order order;
    usp_lane_place lanes[USP_LANES];
    int64_t bytes_read; /* in this epoch */
} usp_place;

void usp_place_copy(usp_place *to, const usp_place *from);
void usp_place_clear(usp_place *place);

typedef struct usp_note {
    enum { USP_NOTE_BARE_CR, USP_NOTE_LOCAL_SHUFFLE } kind;
    size_t file;
} usp_note;

typedef struct usp_parcel_pool usp_parcel_pool;

/* A window is what is permuted as one. Without shuffling, each block is a window. */
typedef struct usp_parcel {
    usp_parcel_pool *pool;
    struct usp_parcel *next_spare;
    size_t references; /* counted by the one thread that holds it */

    /* From a reader thread. */
    usp_task task;
    usp_records records;
    usp_lane_place after; /* for a stream; `lines` is unused */
    bool ends_file;
    usp_error error; /* what comes after the records, unless its status is USP_OK */

    /* Added once the parcels are in order. */
    uint64_t number_base;
    usp_buffer notes;   /* usp_note */
    usp_place start;    /* of its window */
    usp_order end;      /* of its window */
    uint64_t first;     /* the index of its first record in the window */
    int64_t bytes_read; /* for progress */
    usp_buffer files;   /* after shuffling, a uint32_t per record in place of task.file */
} usp_parcel;

/* Reuses parcels with their memory. Any thread may get and release. */
struct usp_parcel_pool {
    pthread_mutex_t lock;
    usp_parcel *spare;
    void *slab;
};

void usp_parcel_pool_init(usp_parcel_pool *pool);
void usp_parcel_pool_clear(usp_parcel_pool *pool); /* once all parcels are back */

/* Once, adds parcels with room for so many bytes of steps and so many records, all in huge pages if
 * the system has them. Touching a window's worth of small pages costs more than shuffling it.
 * This is only an optimisation, so running out of memory is not reported. */
void usp_parcel_pool_stock(usp_parcel_pool *pool, size_t count, size_t steps, size_t records,
                           bool files);

/* An empty parcel with one reference, or NULL when out of memory. */
usp_parcel *usp_parcel_get(usp_parcel_pool *pool);
void usp_parcel_release(void *item); /* a parcel, or NULL */

static inline size_t usp_parcel_file(const usp_parcel *parcel, size_t record)
{
    return parcel->files.size ? ((const uint32_t *)parcel->files.data)[record] : parcel->task.file;
}

static inline usp_span *usp_parcel_spans(const usp_parcel *parcel)
{
    return (usp_span *)parcel->records.records.data;
}

#endif
